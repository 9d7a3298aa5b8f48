"""Finds a role that has hung. Waiting is not a hang, and nor is slowness: only silence is."""

from collections.abc import Mapping

from qfleet.core.board.heartbeat import OVERDUE_SHARE, SLOW_STEP_ALLOWANCE, STARTING_ALLOWANCE
from qfleet.core.board.messages import Activity, Report
from qfleet.core.errors import RoleFailedError

_LONGEST_TICK_SECONDS = 1.0  # a longer gap is the supervisor's own: Ctrl-Z, say


class Watchdog:
    def __init__(self, silence_seconds: float, now: float) -> None:
        self._silence_seconds = silence_seconds
        self._beats: dict[str, tuple[int, int]] = {}
        self._silent_seconds: dict[str, float] = {}
        self._now = now
        self.overdue: set[str] = set()

    def hung(self, reports: Mapping[str, Report], now: float) -> list[RoleFailedError]:
        tick, self._now = min(now - self._now, _LONGEST_TICK_SECONDS), now
        self.overdue, failures = set(), []
        for name, report in reports.items():
            beat = report.incarnation, report.beat
            heard = beat != self._beats.get(name) or report.activity is Activity.DONE
            silent = 0.0 if heard else self._silent_seconds[name] + tick
            self._beats[name], self._silent_seconds[name] = beat, silent
            allowed = self._allowed_seconds(report)
            if silent > allowed:
                failures.append(RoleFailedError(_describe(report, allowed), name))
            elif silent > allowed * OVERDUE_SHARE:
                self.overdue.add(name)
        return failures

    def _allowed_seconds(self, report: Report) -> float:
        """More until its first work is done, which may compile. The evaluator beats meanwhile."""
        has_worked = report.meters.keys() & {"env_steps", "updates"}
        settled = has_worked or (report.beat and report.role == "evaluator")
        allowed = self._silence_seconds * (1 if settled else STARTING_ALLOWANCE)
        return max(allowed, report.longest_step_seconds * SLOW_STEP_ALLOWANCE)


def _describe(report: Report, seconds: float) -> str:
    if not report.beat:
        return (
            f"{report.name} has not started in {seconds:.0f} s, so it has hung.\n"
            "If a start can take that long, raise fleet.silence_seconds."
        )
    return (
        f"{report.name} has been silent for {seconds:.0f} s, so it has hung.\n"
        "If one step can take that long, raise fleet.silence_seconds."
    )
