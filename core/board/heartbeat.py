"""A role's line to the board: it says how it is doing, and hears how the run is."""

import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from qfleet.core import linux
from qfleet.core.board import Board
from qfleet.core.board.messages import Activity, Counts, Report, View
from qfleet.core.errors import RoleFailedError, UnreachableError

# Times the usual deadline, for imports, environments and compilation before a role's first work.
STARTING_ALLOWANCE = 5
SLOW_STEP_ALLOWANCE = 10  # times the longest step so far, which is no hang
OVERDUE_SHARE = 0.25  # of the silence that is allowed: from here on it is worth a warning
_BEAT_SECONDS = 1.0


class Heartbeat:
    """It has no thread of its own, so a role that is stuck falls silent.

    Meters are running totals for people to look at: time spent on something, or work done. Unlike
    counts, they go out with any beat, at moments that no seed fixes, so no role may act on them.
    """

    def __init__(self, board: Board, first: Report) -> None:
        self._board = board
        self.report = replace(first, host=socket.gethostname(), pid=os.getpid())
        self._activity = Activity.WORKING
        self._longest_step_seconds = 0.0
        self._born_at = self._beat_at = self._posted_at = time.monotonic()
        self._heard_at = self._weighed_at = self._born_at
        self._memory_bytes = linux.own_memory_bytes()
        self.meters: defaultdict[str, float] = defaultdict(float)
        self._view = View()
        self._on_beat: Callable[[], None] = lambda: None

    @property
    def unheard_seconds(self) -> float:
        """How long the board has not answered."""
        return time.monotonic() - self._heard_at

    def check_in(
        self,
        counts: Counts,
        figures: dict[str, float] | None = None,
        recent_returns: Iterable[float] = (),
    ) -> View:
        """Report new totals, and get a fresh view."""
        self.report = replace(
            self.report, counts=counts, figures=figures or {}, recent_returns=tuple(recent_returns)
        )
        return self._post()

    def beat(self, activity: Activity) -> View:
        """Account for the time since the last beat. The view may be a second old."""
        now = time.monotonic()
        seconds, self._beat_at, self._activity = now - self._beat_at, now, activity
        if activity is Activity.WAITING:
            self.meters["waiting_seconds"] += seconds
        else:
            self._longest_step_seconds = max(self._longest_step_seconds, seconds)
        if activity is Activity.DONE or now - self._posted_at >= _BEAT_SECONDS:
            with suppress(UnreachableError):
                self._post()
            self._on_beat()
        return self._view

    def resume(self, on_beat: Callable[[], None] = lambda: None) -> None:
        """The time since the last beat was not work. `on_beat` is called about once a second."""
        self._on_beat = on_beat
        now = time.monotonic()
        self.meters["waiting_seconds"] += now - self._beat_at
        self._beat_at = now

    @contextmanager
    def timing(self, meter: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.meters[meter] += time.monotonic() - started

    def _post(self) -> View:
        now = time.monotonic()
        if now - self._weighed_at >= _BEAT_SECONDS:
            self._memory_bytes, self._weighed_at = linux.own_memory_bytes(), now
        self.meters.update(seconds=now - self._born_at, cpu_seconds=time.process_time())
        self.report = replace(
            self.report,
            beat=self.report.beat + 1,
            activity=self._activity,
            longest_step_seconds=self._longest_step_seconds,
            memory_bytes=self._memory_bytes,
            meters=dict(self.meters),
        )
        self._posted_at = now
        self._view = self._board.check_in(self.report)
        self._heard_at = time.monotonic()
        if self._view.replaced:
            raise RoleFailedError(f"{self.report.name} has been replaced.", self.report.name)
        return self._view
