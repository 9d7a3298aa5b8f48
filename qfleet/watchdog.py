"""Finds a role that has hung. Waiting is not a hang, and nor is slowness: only silence is."""

from collections.abc import Iterable, Mapping

from qfleet.core.board.heartbeat import STARTING_ALLOWANCE
from qfleet.core.board.messages import Activity, Report
from qfleet.core.errors import RunFailedError

_SLOW_STEP_ALLOWANCE = 10
_LONGEST_TICK_SECONDS = 1.0  # a longer gap is the supervisor's own: Ctrl-Z, say
OVERDUE_SHARE = 0.25  # of the silence that is allowed: from here on it is worth a warning


class Watchdog:
    def __init__(self, names: Iterable[str], silence_seconds: float, now: float) -> None:
        self._silence_seconds = silence_seconds
        self._beats = dict.fromkeys(names, 0)
        self._silent_seconds = dict.fromkeys(self._beats, 0.0)
        self._now = now
        self.overdue: set[str] = set()

    def check(self, reports: Mapping[str, Report], now: float) -> None:
        tick, self._now = min(now - self._now, _LONGEST_TICK_SECONDS), now
        self.overdue = set()
        for name in self._beats:
            self._silent_seconds[name] += tick
            allowed = self._silence_seconds * STARTING_ALLOWANCE
            if report := reports.get(name):
                if report.beat != self._beats[name] or report.activity is Activity.DONE:
                    self._beats[name], self._silent_seconds[name] = report.beat, 0.0
                if any(report.counts):
                    allowed = self._silence_seconds
                allowed = max(allowed, report.longest_step_seconds * _SLOW_STEP_ALLOWANCE)
            if self._silent_seconds[name] > allowed * OVERDUE_SHARE:
                self.overdue.add(name)
            if self._silent_seconds[name] > allowed:
                raise RunFailedError(
                    f"{name} has been silent for {allowed:.0f} s, so it has hung.\n"
                    "If one step can take that long, raise fleet.silence_seconds."
                )
