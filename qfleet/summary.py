"""A run's figures at one moment, gathered from the roles' reports."""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, TypeAlias

from qfleet.core.board.messages import RECENT_EPISODES, Activity, Counts, Report
from qfleet.replay_service.shard import ShardStatus

State: TypeAlias = Literal["starting", "running", "finished", "stopped", "failed"]


@dataclass(frozen=True)
class RoleSummary:
    role: str
    index: int
    host: str
    pid: int
    restarts: int = 0
    waiting_seconds: float | None = None


@dataclass(frozen=True)
class Summary:
    """`summary.json`. A figure that does not exist yet is None."""

    state: State
    reason: str | None  # why the run ended
    seconds: float
    env_steps: int
    inserts: int
    updates: int
    samples: int
    episodes: int
    steps_per_second: float | None
    return_mean: float | None
    eval_return_mean: float | None
    best_eval_return_mean: float | None
    epsilon: float | None
    loss: float | None
    q_mean: float | None
    replay_transitions: int
    replay_bytes: int
    roles: list[RoleSummary]
    monitor_url: str | None = None


class Tally:
    """Follows the reports as they come."""

    def __init__(self, started_at: float) -> None:
        self.reports: dict[str, Report] = {}
        self.totals = Counts()
        self.shards: list[ShardStatus] = []
        self.eval_return_mean: float | None = None
        self.best_eval_return_mean: float | None = None
        self._started_at = started_at
        self._returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        # Time and steps when the warm-up ended, and when the steps last moved.
        self._first_mark: tuple[float, int] | None = None
        self._last_mark = (0.0, 0)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started_at

    @property
    def return_mean(self) -> float | None:
        return _mean(self._returns)

    def done(self, role: str) -> bool:
        own = [report for report in self.reports.values() if report.role == role]
        return bool(own) and all(report.activity is Activity.DONE for report in own)

    def take(self, reports: list[Report]) -> None:
        for report in reports:
            known = self.reports.get(report.name)
            if new := report.counts.episodes - (known.counts.episodes if known else 0):
                self._returns.extend(report.recent_returns[-new:])
            self.reports[report.name] = report
        self.totals = Counts.total(report.counts for report in self.reports.values())
        if self.totals.env_steps > self._last_mark[1]:
            self._last_mark = (self.seconds, self.totals.env_steps)
            if self.totals.updates and self._first_mark is None:
                self._first_mark = self._last_mark

    def summary(self, state: State, reason: str | None) -> Summary:
        roles = [
            RoleSummary(r.role, r.index, r.host, r.pid, waiting_seconds=round(r.waiting_seconds, 2))
            for r in sorted(self.reports.values(), key=lambda report: (report.role, report.index))
        ]
        roles += [RoleSummary("shard", i, s.host, s.pid) for i, s in enumerate(self.shards)]
        return Summary(
            state=state,
            reason=reason,
            seconds=round(self.seconds, 3),
            **self.totals._asdict(),
            steps_per_second=self._steps_per_second(),
            return_mean=self.return_mean,
            eval_return_mean=self.eval_return_mean,
            best_eval_return_mean=self.best_eval_return_mean,
            epsilon=self._figure("epsilon"),
            loss=self._figure("loss"),
            q_mean=self._figure("q_mean"),
            replay_transitions=sum(shard.transitions for shard in self.shards),
            replay_bytes=sum(shard.bytes for shard in self.shards),
            roles=roles,
        )

    def _steps_per_second(self) -> float | None:
        if self._first_mark in (None, self._last_mark):
            return None
        assert self._first_mark is not None
        (start, first_steps), (end, last_steps) = self._first_mark, self._last_mark
        return round((last_steps - first_steps) / (end - start), 1)

    def _figure(self, name: str) -> float | None:
        return _mean(r.figures[name] for r in self.reports.values() if name in r.figures)


def _mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return fmean(listed) if listed else None
