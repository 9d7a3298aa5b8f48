"""The supervisor: watches a run, keeps its files, and ends it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from qfleet.config.resolve import Job
from qfleet.core.board.messages import Evaluation, Orders
from qfleet.core.errors import RunFailedError
from qfleet.diagnosis import MEMORY_SECONDS, diagnose, with_latest_progress
from qfleet.diagnosis.window import Window
from qfleet.goal import Goal
from qfleet.replay_service.client import shard_statuses
from qfleet.run_directory import RunDirectory
from qfleet.run_files import BEST, LATEST, as_text
from qfleet.runtimes import Runtime
from qfleet.runtimes.wiring import limiter, working_roles
from qfleet.signals import StopSignals
from qfleet.summary import Finding, State, Summary
from qfleet.tally import Tally
from qfleet.watchdog import Watchdog

_SUMMARY_SECONDS = 2.0
_SAVE_SECONDS = 10.0
_REPLAY_SHARE_OF_MEMORY = 0.8
_GRACE_SECONDS = 20.0  # after a signal: schedulers commonly kill at 30


class Supervisor:
    def __init__(
        self,
        job: Job,
        directory: RunDirectory,
        signals: StopSignals,
        started_at: float,
        monitor_url: str | None,
        readers: Sequence[Callable[[Summary], None]],
        on_message: Callable[[str], None],
    ) -> None:
        self._settings = settings = job.settings
        self._memory_bytes = job.hardware.memory_bytes
        self._directory, self._signals = directory, signals
        self._monitor_url, self._readers, self._on_message = monitor_url, readers, on_message
        self._tally = Tally(job, started_at)
        self._recent, self._diagnosis = Window(), list[Finding]()
        self._names = [f"{role} {index}" for role, index in working_roles(settings)]
        self._watchdog = Watchdog(self._names, settings.fleet.silence_seconds, self._tally.seconds)
        self._limiter = limiter(settings)
        self._goal = None if settings.limits.score is None else Goal(settings.limits.score)
        self._winner: Evaluation | None = None
        self._orders = Orders()
        self._has_cut_short = False
        self._next_summary = self._next_save = 0.0
        self._record(self._summary("starting"))

    def run(self, runtime: Runtime) -> tuple[State, str]:
        """Returns how the run ended and why, with its weights saved."""
        while (reason := self._reason_to_end()) is None:
            self._tick(runtime)
        if self._running:
            self._summary("running")  # for a diagnosis that is up to date
            self._wind_down(runtime, reason)
        self._tally.shards = shard_statuses(runtime.shards)
        if self._signals.received and not self._winner:
            return "stopped", f"was stopped by {self._signals.received.name}"
        return "finished", reason

    def end(self, state: State, reason: str) -> Summary:
        self._directory.log(reason)
        last = self._summary(state).ending(state, as_text(reason))
        return self._record(with_latest_progress(last, self._settings))

    def _summary(self, state: State) -> Summary:
        summary = self._tally.summary(state, self._watchdog.overdue)
        if state == "running" and not self._orders.stop:  # as a run winds down, every role waits
            self._recent = self._recent.then(summary).last(MEMORY_SECONDS)
            self._diagnosis = diagnose(self._recent, self._settings)
        name, url = self._directory.name, self._monitor_url
        return replace(summary, name=name, monitor_url=url, diagnosis=self._diagnosis)

    def _record(self, summary: Summary) -> Summary:
        self._directory.write_summary(summary)
        for reader in self._readers:
            reader(summary)
        return summary

    @property
    def _running(self) -> bool:
        return len(self._tally.reports) == len(self._names)

    def _reason_to_end(self) -> str | None:
        limits, totals = self._settings.limits, self._tally.totals
        if self._winner:
            return f"reached a score of {limits.score:g}"
        if self._signals.received:
            return f"got {self._signals.received.name}"
        if not self._running:
            return None
        if limits.seconds and self._tally.seconds >= limits.seconds:
            return f"reached {limits.seconds:g} seconds"
        if limits.updates and totals.updates >= limits.updates:
            return f"reached {limits.updates:,} updates"
        if self._tally.done("actor") and totals.updates >= self._limiter.updates_earned(totals):
            return f"reached {limits.steps:,} steps"
        return None

    def _wind_down(self, runtime: Runtime, reason: str) -> None:
        """Lets every role end in good order. Weights that met the score are already the last."""
        if not self._winner:
            self._on_message(f"Ending: {reason}. Saving and evaluating the last weights.")
        self._give(runtime, replace(self._orders, stop=True, evaluate_last=not self._winner))
        deadline = math.inf
        for role in ("learner", "actor", "evaluator"):
            while not self._tally.done(role) and self._tally.seconds < deadline:
                self._tick(runtime)
                if self._signals.received or self._winner:
                    deadline = min(deadline, self._tally.seconds + _GRACE_SECONDS)
            if role == "learner":
                self._save_latest(runtime)
        if not (self._winner or self._tally.done("evaluator")):
            self._on_message("There was no time to evaluate them: use `qfleet eval --latest`.")

    def _tick(self, runtime: Runtime) -> None:
        runtime.advance(lambda: self._summarize_if_due(runtime))
        reports, evaluations = runtime.board.collect()
        tally = self._tally
        tally.take(reports)
        self._watchdog.check(tally.reports, tally.seconds)
        for evaluation in evaluations:
            if not self._winner:
                self._take_evaluation(evaluation)
        training = tally.return_mean
        if self._goal and training is not None and self._goal.worth_a_look(training):
            asked = self._orders.evaluations_asked + 1
            self._give(runtime, replace(self._orders, evaluations_asked=asked))
        if tally.seconds >= self._next_save and tally.totals.updates:
            self._next_save = tally.seconds + _SAVE_SECONDS
            self._save_latest(runtime)
        self._summarize_if_due(runtime)

    def _summarize_if_due(self, runtime: Runtime) -> None:
        tally = self._tally
        if tally.seconds >= self._next_summary:
            self._next_summary = tally.seconds + _SUMMARY_SECONDS
            tally.shards = shard_statuses(runtime.shards)
            self._record(self._summary("running" if self._running else "starting"))
            self._check_memory()

    def _check_memory(self) -> None:
        """How well frames compress is known only once there are some."""
        replay, shards = self._settings.replay, self._tally.shards
        if (held := sum(shard.transitions for shard in shards)) < replay.warmup:
            return
        each = sum(shard.bytes for shard in shards) / held
        needed = each * min(replay.capacity, self._settings.limits.steps or math.inf)
        if needed > (room := self._memory_bytes * _REPLAY_SHARE_OF_MEMORY):
            raise RunFailedError(
                f"At {each:,.0f} bytes a transition, replay would grow to {needed / 2**30:,.1f} "
                f"GiB, and there is room for {room / 2**30:,.1f}.\n"
                f"Lower replay.capacity to {int(0.9 * room / each):,} or less."
            )

    def _take_evaluation(self, evaluation: Evaluation) -> None:
        tally, weights = self._tally, evaluation.weights
        self._directory.write_evaluation(evaluation, round(tally.seconds, 3))
        tally.eval_return_mean = evaluation.mean
        if self._goal and not self._orders.stop and self._goal.met_by(evaluation):
            self._winner = evaluation  # the run ends on these weights, whatever came after them
            self._directory.write_policy(LATEST, weights)
        best = tally.best_eval_return_mean
        if best is None or evaluation.mean >= best or self._winner:
            tally.best_eval_return_mean = evaluation.mean
            self._directory.write_policy(BEST, weights)
        if cut := sum(episode.cut_short for episode in evaluation.episodes):
            tell = self._directory.log if self._has_cut_short else self._on_message  # shown once
            tell(f"{cut} evaluation episodes hit eval.max_episode_steps.")
            self._has_cut_short = True

    def _save_latest(self, runtime: Runtime) -> None:
        """Until something has been evaluated, the latest weights are also the best there are."""
        if not self._winner and (weights := runtime.board.weights()):
            self._directory.write_policy(LATEST, weights)
            if self._tally.best_eval_return_mean is None:
                self._directory.write_policy(BEST, weights)

    def _give(self, runtime: Runtime, orders: Orders) -> None:
        self._orders = orders
        runtime.board.give_orders(orders)
