"""Gathers the roles' reports into a run's figures."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Collection
from statistics import fmean

import psutil

from qfleet.config.resolve import Job
from qfleet.core.board.messages import BOARD, RECENT_EPISODES, Activity, Counts, Orders, Report
from qfleet.core.plugins import OWN_METRIC
from qfleet.replay_service.shard import ShardStatus
from qfleet.summary import RoleSummary, ShardSummary, State, Summary, Totals
from qfleet.supervision.meters import Meters, one_per_process


class Tally:
    """Follows the reports as they come."""

    def __init__(self, job: Job, started_at: float, past: Totals) -> None:
        """`started_at` is the `time.monotonic` at which this command began."""
        self.reports: dict[str, Report] = {}
        self.totals = Counts(**past.counts)
        self.shards: list[ShardStatus] = []
        self.board_process: tuple[str, int] | None = None  # its host and pid, if it has one
        self.restarts = Counter[str]()
        self.orders = Orders(actors=job.settings.fleet.actors)
        self.checkpoint: Totals | None = None
        self.trouble: str | None = None
        self.eval_return_mean = past.eval_return_mean
        self.best_eval_return_mean = past.best_eval_return_mean
        self.last_eval_return_mean: float | None = None
        self._settings, self._hardware = job.settings, job.hardware
        self._started_at, self._past_seconds = started_at, past.seconds
        self._meters = Meters()
        self._returns = deque(past.recent_returns, maxlen=RECENT_EPISODES)
        self._first_return_mean, self._reward_range = past.first_return_mean, past.reward_range
        self._is_learning = False
        # Time and steps when this command's learning began, and when the steps last moved.
        self._first_mark: tuple[float, int] | None = None
        self._last_mark = (0.0, self.totals.env_steps)

    @property
    def command_seconds(self) -> float:
        return time.monotonic() - self._started_at

    @property
    def seconds(self) -> float:
        return self._past_seconds + self.command_seconds

    @property
    def return_mean(self) -> float | None:
        return fmean(self._returns) if self._returns else None

    def done(self, role: str) -> bool:
        own = [report for report in self.reports.values() if report.role == role]
        return all(report.activity is Activity.DONE for report in own)

    def take(self, reports: list[Report]) -> None:
        """One that is older than what is known of its role is passed over."""
        for report in reports:
            known = self.reports.get(report.name, report)
            if (report.incarnation, report.beat) >= (known.incarnation, known.beat):
                if (new := report.counts.episodes - known.counts.episodes) > 0:
                    self._returns.extend(report.recent_returns[-new:])
                self._widen_reward_range(report.figures)
                self.reports[report.name] = report
        if self._first_return_mean is None and len(self._returns) == RECENT_EPISODES:
            self._first_return_mean = self.return_mean
        self.totals = Counts.total(report.counts for report in self.reports.values())
        if not self._is_learning and any("updates" in each.meters for each in reports):
            self._is_learning = True
            self._meters.restart(self._at_work())  # the learner's first wait says nothing of speed
        if self.totals.env_steps > self._last_mark[1]:
            self._last_mark = (self.seconds, self.totals.env_steps)
            if self._is_learning and self._first_mark is None:
                self._first_mark = self._last_mark

    def process_of(self, name: str) -> tuple[str, int] | None:
        """A role's host and pid, as last heard."""
        known = {f"{each.role} {each.index}": (each.host, each.pid) for each in self._roles(())}
        return known.get(name)

    def carried(self) -> Totals:
        return Totals(
            self.totals._asdict(),
            round(self.seconds, 3),
            tuple(self._returns),
            self._first_return_mean,
            self.eval_return_mean,
            self.best_eval_return_mean,
            self._reward_range,
        )

    def summary(self, state: State, silent: Collection[str]) -> Summary:
        """`silent` names the roles whose heartbeats are overdue."""
        settings, totals, meters = self._settings, self.totals, self._meters
        meters.read(self._at_work())
        cores_in_use = meters.cores_in_use()
        orders, checkpoint, rewards = self.orders, self.checkpoint, self._reward_range
        samples = (totals.updates - orders.origin_updates) * settings.learner.batch_size
        inserts = totals.inserts - orders.origin_inserts
        replay_bytes = sum(shard.bytes for shard in self.shards)
        roles_bytes = sum(each.memory_bytes for each in one_per_process(self._at_work().values()))
        if settings.runtime == "inline":  # the shards are in that process too
            roles_bytes = max(roles_bytes - replay_bytes, 0)
        unused_bytes = max(self._hardware.memory_bytes - roles_bytes - replay_bytes, 0)
        if not self._hardware.nodes:
            unused_bytes = min(psutil.virtual_memory().available, unused_bytes)
        return Summary(
            state=state,
            seconds=round(self.seconds, 3),
            seconds_left=_short(self._seconds_left()) if state == "running" else None,
            **totals._asdict(),
            steps_per_second=self._steps_per_second(),
            recent_steps_per_second=_short(meters.total("actor", "env_steps")),
            recent_updates_per_second=_short(meters.total("learner", "updates")),
            replay_ratio=_short(samples / inserts) if min(samples, inserts) > 0 else None,
            return_mean=self.return_mean,
            first_return_mean=self._first_return_mean,
            eval_return_mean=self.eval_return_mean,
            best_eval_return_mean=self.best_eval_return_mean,
            last_eval_return_mean=self.last_eval_return_mean,
            reward_min=rewards[0] if rewards else None,
            reward_max=rewards[1] if rewards else None,
            q_predicted=_short(self._figure("q_predicted")),
            return_earned=_short(self._figure("return_earned")),
            q_mean=_short(self._figure("q_mean")),
            loss=_short(self._figure("loss")),
            clipped_share=_short(self._figure("clipped_share")),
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
            checkpoint_age_seconds=_short(self.seconds - checkpoint.seconds)
            if checkpoint
            else None,
            checkpoint_env_steps=checkpoint.counts["env_steps"] if checkpoint else None,
            available_memory_bytes=unused_bytes,
            plugin_metrics=self._plugin_metrics(),
            trouble=self.trouble,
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
                self.restarts[report.name],
                report.incarnation,
                waiting_seconds=round(report.meters.get("waiting_seconds", 0), 2),
                activity="silent" if report.name in silent else report.activity.value,
                waiting_share=_short(self._meters.rate(report.name, "waiting_seconds")),
                memory_bytes=report.memory_bytes,
                weights_lag_updates=report.figures.get("weights_lag_updates"),
            )
            for report in sorted(self._at_work().values(), key=lambda each: (each.role, each.index))
        ]
        if self.board_process:
            working.append(RoleSummary("board", 0, *self.board_process, self.restarts[BOARD]))
        return working + [
            RoleSummary("shard", i, s.host, s.pid, self.restarts[f"shard {i}"], s.incarnation)
            for i, s in enumerate(self.shards)
        ]

    def _at_work(self) -> dict[str, Report]:
        """Not those that have yet to start, and not retired actors."""
        return {
            name: report
            for name, report in self.reports.items()
            if report.beat and (report.role != "actor" or report.index < self.orders.actors)
        }

    def _widen_reward_range(self, figures: dict[str, float]) -> None:
        if "reward_min" in figures:
            seen = [figures["reward_min"], figures["reward_max"], *(self._reward_range or ())]
            self._reward_range = min(seen), max(seen)

    def _steps_per_second(self) -> float | None:
        if self._first_mark in (None, self._last_mark):
            return None
        assert self._first_mark is not None
        (start, first_steps), (end, last_steps) = self._first_mark, self._last_mark
        return round((last_steps - first_steps) / (end - start), 1)

    def _seconds_left(self) -> float | None:
        settings, totals = self._settings, self.totals
        limits = settings.limits
        left = [limits.seconds - self.command_seconds] if limits.seconds else []
        if speed := self._steps_per_second():
            if limits.steps:
                left.append((limits.steps - totals.env_steps) / speed)
            if limits.updates:
                steps_each = settings.learner.batch_size / settings.replay.samples_per_insert
                left.append((limits.updates - totals.updates) * steps_each / speed)
        return max(min(left), 0) if left else None

    def _plugin_metrics(self) -> dict[str, float]:
        names = {name for each in self._at_work().values() for name in each.figures}
        own = sorted(name for name in names if name.startswith(OWN_METRIC))
        return {name.removeprefix(OWN_METRIC): _short(self._figure(name)) or 0.0 for name in own}

    def _figure(self, name: str, combine: Callable[[list[float]], float] = fmean) -> float | None:
        values = [each.figures[name] for each in self._at_work().values() if name in each.figures]
        return combine(values) if values else None


def _short(value: float | None) -> float | None:
    """A long run's metrics would be mostly digits that mean nothing. JSON has no infinity."""
    return float(f"{value:.5g}") if value is not None and math.isfinite(value) else None
