"""A role's line to the board: it says how it is doing, and hears how the run is."""

import os
import socket
import time
from collections.abc import Iterable
from dataclasses import replace

from qfleet.core.board import Board
from qfleet.core.board.messages import Activity, Counts, Report, View

# Times the usual deadline, for imports, environments and compilation before a role's first work.
STARTING_ALLOWANCE = 5
_BEAT_SECONDS = 1.0


class Heartbeat:
    """It has no thread of its own, so a role that is stuck falls silent."""

    def __init__(self, board: Board, role: str, index: int = 0) -> None:
        self._board = board
        self._report = Report(role, index, socket.gethostname(), os.getpid())
        self._activity = Activity.WORKING
        self._waiting_seconds = self._longest_step_seconds = 0.0
        self._beat_at = self._posted_at = time.monotonic()
        self._view = View()

    def check_in(
        self,
        counts: Counts,
        figures: dict[str, float] | None = None,
        recent_returns: Iterable[float] = (),
    ) -> View:
        """Report new totals, and get a fresh view."""
        self._report = replace(
            self._report, counts=counts, figures=figures or {}, recent_returns=tuple(recent_returns)
        )
        return self._post()

    def beat(self, activity: Activity) -> View:
        """Account for the time since the last beat. The view may be a second old."""
        now = time.monotonic()
        seconds, self._beat_at, self._activity = now - self._beat_at, now, activity
        if activity is Activity.WAITING:
            self._waiting_seconds += seconds
        else:
            self._longest_step_seconds = max(self._longest_step_seconds, seconds)
        if activity is Activity.DONE or now - self._posted_at >= _BEAT_SECONDS:
            return self._post()
        return self._view

    def _post(self) -> View:
        self._report = replace(
            self._report,
            beat=self._report.beat + 1,
            activity=self._activity,
            waiting_seconds=self._waiting_seconds,
            longest_step_seconds=self._longest_step_seconds,
        )
        self._view = self._board.check_in(self._report)
        self._posted_at = time.monotonic()
        return self._view
