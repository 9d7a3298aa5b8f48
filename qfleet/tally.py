"""Gathers the roles' reports into a run's figures."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection
from statistics import fmean

import psutil

from qfleet.config.resolve import Job
from qfleet.core.board.messages import RECENT_EPISODES, Activity, Counts, Report
from qfleet.meters import Meters, one_per_process
from qfleet.replay_service.shard import ShardStatus
from qfleet.summary import RoleSummary, ShardSummary, State, Summary


class Tally:
    """Follows the reports as they come."""

    def __init__(self, job: Job, started_at: float) -> None:
        self.reports: dict[str, Report] = {}
        self.totals = Counts()
        self.shards: list[ShardStatus] = []
        self.eval_return_mean: float | None = None
        self.best_eval_return_mean: float | None = None
        self._settings, self._hardware = job.settings, job.hardware
        self._started_at = started_at
        self._meters = Meters()
        self._returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        self._first_return_mean: float | None = None
        # Time and steps when the warm-up ended, and when the steps last moved.
        self._first_mark: tuple[float, int] | None = None
        self._last_mark = (0.0, 0)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started_at

    @property
    def return_mean(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    def done(self, role: str) -> bool:
        own = [report for report in self.reports.values() if report.role == role]
        return bool(own) and all(report.activity is Activity.DONE for report in own)

    def take(self, reports: list[Report]) -> None:
        for report in reports:
            known = self.reports.get(report.name)
            if new := report.counts.episodes - (known.counts.episodes if known else 0):
                self._returns.extend(report.recent_returns[-new:])
            self.reports[report.name] = report
        if self._first_return_mean is None and len(self._returns) == RECENT_EPISODES:
            self._first_return_mean = self.return_mean
        warming_up = not self.totals.updates
        self.totals = Counts.total(report.counts for report in self.reports.values())
        if warming_up and self.totals.updates:  # the learner's wait for it says nothing of speed
            self._meters.restart(self.reports)
        if self.totals.env_steps > self._last_mark[1]:
            self._last_mark = (self.seconds, self.totals.env_steps)
            if self.totals.updates and self._first_mark is None:
                self._first_mark = self._last_mark

    def summary(self, state: State, silent: Collection[str]) -> Summary:
        """`silent` names the roles whose heartbeats are overdue."""
        settings, totals, meters = self._settings, self.totals, self._meters
        meters.read(self.reports)
        cores_in_use = meters.cores_in_use()
        learned_from = max(totals.inserts - settings.replay.warmup, 1)
        replay_bytes = sum(shard.bytes for shard in self.shards)
        roles_bytes = sum(each.memory_bytes for each in one_per_process(self.reports.values()))
        if settings.runtime == "inline":  # the shards are in that process too
            roles_bytes = max(roles_bytes - replay_bytes, 0)
        unused_bytes = max(self._hardware.memory_bytes - roles_bytes - replay_bytes, 0)
        return Summary(
            state=state,
            seconds=round(self.seconds, 3),
            seconds_left=_short(self._seconds_left()) if state == "running" else None,
            **totals._asdict(),
            terminations=int(self._figure("terminations", sum) or 0),
            steps_per_second=self._steps_per_second(),
            recent_steps_per_second=_short(meters.total("actor", "env_steps")),
            recent_updates_per_second=_short(meters.total("learner", "updates")),
            replay_ratio=_short(totals.samples / learned_from) if totals.samples else None,
            return_mean=self.return_mean,
            first_return_mean=self._first_return_mean,
            eval_return_mean=self.eval_return_mean,
            best_eval_return_mean=self.best_eval_return_mean,
            reward_min=self._figure("reward_min", min),
            reward_max=self._figure("reward_max", max),
            q_predicted=_short(self._figure("q_predicted")),
            return_earned=_short(self._figure("return_earned")),
            q_mean=_short(self._figure("q_mean")),
            loss=_short(self._figure("loss")),
            epsilon=_short(self._figure("epsilon")),
            weights_lag_updates=self._figure("weights_lag_updates", max),
            actor_waiting_share=_short(meters.share("actor", "waiting_seconds")),
            actor_environment_share=_short(meters.share("actor", "environment_seconds")),
            actor_replay_share=_short(meters.share("actor", "replay_seconds")),
            learner_waiting_share=_short(meters.share("learner", "waiting_seconds")),
            learner_replay_share=_short(meters.share("learner", "replay_seconds")),
            cpu_share=_short(cores_in_use and cores_in_use / self._hardware.cores),
            replay_transitions=sum(shard.transitions for shard in self.shards),
            replay_bytes=replay_bytes,
            roles_memory_bytes=roles_bytes or None,
            available_memory_bytes=min(psutil.virtual_memory().available, unused_bytes),
            env_id=settings.env.id,
            written_at=round(time.time(), 3),
            goal_score=settings.limits.score,
            samples_per_insert=settings.replay.samples_per_insert,
            silence_seconds=settings.fleet.silence_seconds,
            roles=self._roles(silent),
            shards=[
                ShardSummary(index, shard.transitions, shard.capacity, shard.bytes)
                for index, shard in enumerate(self.shards)
            ],
        )

    def _roles(self, silent: Collection[str]) -> list[RoleSummary]:
        working = [
            RoleSummary(
                report.role,
                report.index,
                report.host,
                report.pid,
                waiting_seconds=round(report.meters.get("waiting_seconds", 0), 2),
                activity="silent" if report.name in silent else report.activity.value,
                waiting_share=_short(self._meters.rate(report.name, "waiting_seconds")),
                memory_bytes=report.memory_bytes,
                weights_lag_updates=report.figures.get("weights_lag_updates"),
            )
            for report in sorted(self.reports.values(), key=lambda each: (each.role, each.index))
        ]
        return working + [RoleSummary("shard", i, s.host, s.pid) for i, s in enumerate(self.shards)]

    def _steps_per_second(self) -> float | None:
        if self._first_mark in (None, self._last_mark):
            return None
        assert self._first_mark is not None
        (start, first_steps), (end, last_steps) = self._first_mark, self._last_mark
        return round((last_steps - first_steps) / (end - start), 1)

    def _seconds_left(self) -> float | None:
        settings, totals = self._settings, self.totals
        limits = settings.limits
        left = [limits.seconds - self.seconds] if limits.seconds else []
        if speed := self._steps_per_second():
            if limits.steps:
                left.append((limits.steps - totals.env_steps) / speed)
            if limits.updates:
                steps_each = settings.learner.batch_size / settings.replay.samples_per_insert
                left.append((limits.updates - totals.updates) * steps_each / speed)
        return max(min(left), 0) if left else None

    def _figure(self, name: str, combine: Callable[[list[float]], float] = fmean) -> float | None:
        values = [each.figures[name] for each in self.reports.values() if name in each.figures]
        return combine(values) if values else None


def _short(value: float | None) -> float | None:
    """A long run's metrics would be mostly digits that mean nothing. JSON has no infinity."""
    return float(f"{value:.5g}") if value is not None and math.isfinite(value) else None
