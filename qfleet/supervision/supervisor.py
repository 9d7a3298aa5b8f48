"""The supervisor: watches a run, checkpoints it, takes commands for it, and ends it."""

import math
from collections.abc import Callable

from qfleet import commands
from qfleet.callback import Callback
from qfleet.checkpoints.keeper import Keeper
from qfleet.config.checks import check_replay_fits
from qfleet.config.instances import Instances
from qfleet.config.resolve import with_actors
from qfleet.core.board.messages import Activity, LearnerState
from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.run_directory import RunDirectory
from qfleet.runtimes import Runtime
from qfleet.runtimes.wiring import limiter
from qfleet.signals import StopSignals
from qfleet.summary import State
from qfleet.supervision.checkpointer import Checkpointer
from qfleet.supervision.fleet import Fleet
from qfleet.supervision.incarnations import Incarnations
from qfleet.supervision.referee import Referee
from qfleet.supervision.reporter import Reporter
from qfleet.supervision.tally import Tally

_SUMMARY_SECONDS = 2.0
_SAVE_SECONDS = 10.0
_GRACE_SECONDS = 20.0  # after a signal: schedulers commonly kill at 30
_LAST_CHUNK_SECONDS = 5.0
_LAST_TRIES = 2
_MIRROR_SECONDS = 120.0


class Supervisor:
    def __init__(
        self,
        runtime: Runtime,
        directory: RunDirectory,
        keeper: Keeper,
        tally: Tally,
        reporter: Reporter,
        signals: StopSignals,
        callback: Callback,
        say: Callable[[str], None],
    ) -> None:
        self._settings = settings = directory.job.settings
        self._runtime, self._directory, self._keeper = runtime, directory, keeper
        self._tally, self._reporter, self._signals, self._say = tally, reporter, signals, say
        self._callback = callback
        started = keeper.latest.incarnations if keeper.latest else {}
        incarnations = Incarnations(directory.path, started)
        self._fleet = Fleet(settings, runtime, tally, keeper, incarnations, say)
        self._briefing = self._fleet.briefing
        self._briefing.order(hold_evaluations=Instances(settings).take_turns)
        self._checkpointer = Checkpointer(keeper, runtime, self._fleet, tally, directory)
        self._referee = Referee(directory, tally, say)
        self._under_way = self._running = self._told_to_stop = False
        self._next_summary = self._next_save = 0.0
        self._deadline = math.inf

    def run(self) -> tuple[State, str]:
        """Returns how the run ended and why, with its weights saved and a checkpoint written."""
        while (reason := self._reason_to_end()) is None:
            self._tick()
            self._checkpointer.write_if_due()
        finished = bool(self._referee.winner or not self._stopper)
        if self._under_way:
            self._wind_down(reason, finished)
        self._fleet.look_at_shards()
        if trouble := self._directory.trouble or self._keeper.trouble:
            raise RunFailedError(f"It {reason}, but not all of it is saved. {trouble}")
        return "finished" if finished else "stopped", reason

    @property
    def _stopper(self) -> str | None:
        if self._signals.received:
            return self._signals.received.name
        if self._callback.wants_to_stop:
            return "the callback"
        return "`qfleet stop`" if self._told_to_stop else None

    def _reason_to_end(self) -> str | None:
        limits, tally, orders = self._settings.limits, self._tally, self._briefing.orders
        if self._referee.winner:
            return f"reached a score of {limits.score:g}"
        if self._stopper:
            return f"was stopped by {self._stopper}"
        if not self._under_way:
            return None
        if limits.seconds and tally.command_seconds >= limits.seconds:
            return f"reached {limits.seconds:g} seconds"
        if limits.updates and tally.totals.updates >= limits.updates:
            return f"reached {limits.updates:,} updates"
        earned = limiter(self._settings).updates_earned(tally.totals, orders)
        if limits.steps and tally.done("actor") and tally.totals.updates >= earned:
            return f"reached {limits.steps:,} steps"
        return None

    def _wind_down(self, reason: str, finished: bool) -> None:
        """The checkpoint comes first. Weights that met the score are already the last."""
        winner, tally = self._referee.winner, self._tally
        self._summarize()
        if not winner:
            scoring = " and evaluating" * bool(self._settings.env.id)
            self._say(f"Ending: it {reason}. Saving{scoring} the last weights.")
        self._briefing.order(
            stop=True, hurry=bool(winner or not finished), evaluate_last=not winner
        )
        self._wait_for(lambda: tally.done("learner"))
        if (state := self._last_state()) is None:
            lost = "The learner's last work is lost. The checkpoint before it stands."
            if finished and not winner:
                raise RunFailedError(f"{lost}\nResume the run to finish it.")
            self._say(lost)
            return
        soon = tally.seconds + _LAST_CHUNK_SECONDS
        self._wait_for(lambda: tally.done("actor") or tally.seconds > soon)
        self._last_checkpoint(state, finished=reason if winner else None)
        self._wait_for(
            lambda: (
                self._briefing.has_lost_the_end or (tally.done("actor") and tally.done("evaluator"))
            )
        )
        if not (winner or tally.done("evaluator")):
            self._say("They could not be evaluated in time: use `qfleet eval --latest`.")
        if not winner and (finished or tally.done("evaluator")):  # it adds little but the outcome
            self._last_checkpoint(state, finished=reason if finished else None)
        if mirror := self._keeper.mirror:
            until = min(self._deadline, tally.seconds + _MIRROR_SECONDS)
            if not mirror.caught_up(max(until - tally.seconds, 1)):
                self._say("The mirror lacks the last checkpoint. The run directory has it.")

    def _last_state(self) -> LearnerState | None:
        """Also saves the last weights. None if either did not get here from the learner."""
        if self._tally.done("learner") and not self._briefing.has_lost_the_end:
            with self._fleet.surviving():
                if (weights := self._runtime.board.weights()) and weights.last:
                    self._referee.take_latest(weights)
                    return self._runtime.board.learner_state()
        return None

    def _wait_for(self, condition: Callable[[], bool]) -> None:
        while not condition() and self._tally.seconds < self._deadline:
            self._tick()
            if self._signals.received or self._referee.winner:
                self._deadline = min(self._deadline, self._tally.seconds + _GRACE_SECONDS)

    def _tick(self) -> None:
        fleet, tally = self._fleet, self._tally
        for evaluation in fleet.tend(self._summarize_if_due):
            self._referee.take_evaluation(evaluation, ending=self._briefing.orders.stop)
        if not self._running:  # one slow starter must not hold up checkpoints and limits
            heard = [
                each.role
                for each in tally.reports.values()
                if each.beat or each.activity is Activity.DONE
            ]
            self._running = len(heard) == len(tally.reports)
            if not self._under_way and {"actor", "learner"} <= set(heard):
                self._under_way = True
                self._checkpointer.begin()
        if self._briefing.orders.hold_evaluations and tally.done("actor"):
            self._briefing.order(hold_evaluations=False)
        if self._referee.wants_a_look():
            self._briefing.order(evaluations_asked=self._briefing.orders.evaluations_asked + 1)
        if tally.seconds >= self._next_save and tally.totals.updates and self._under_way:
            self._save_latest()
        self._take_commands()
        self._summarize_if_due()

    def _save_latest(self) -> None:
        self._next_save = self._tally.seconds + _SAVE_SECONDS
        if self._fleet.whole:
            with self._fleet.surviving():
                self._referee.take_latest(self._runtime.board.weights())

    def _take_commands(self) -> None:
        for received in commands.receive(self._directory.path):
            self._told_to_stop |= received.command.stop
            if (actors := received.command.actors) is not None:
                try:
                    self._directory.reconfigure(with_actors(self._directory.job, actors))
                except BadInputError as error:
                    received.refuse(str(error))
                else:
                    self._say(f"Scaling from {self._briefing.orders.actors} to {actors} actors.")
                    self._fleet.scale(actors)

    def _last_checkpoint(self, state: LearnerState, finished: str | None) -> None:
        score = self._settings.limits.score if self._referee.winner else None
        for _ in range(_LAST_TRIES):  # a shard that fails meanwhile comes back
            self._wait_for(lambda: self._fleet.has_shards)
            if self._checkpointer.write_now(state, finished, score):
                return
            self._fleet.look_at_shards()
        self._say("There is no checkpoint of the run's last moments.")

    def _summarize_if_due(self) -> None:
        if self._tally.seconds >= self._next_summary:
            self._summarize()

    def _summarize(self) -> None:
        fleet, tally, latest = self._fleet, self._tally, self._keeper.latest
        self._next_summary = tally.seconds + _SUMMARY_SECONDS
        fleet.look_at_shards()
        self._directory.trim_logs()
        tally.orders = self._briefing.orders
        tally.checkpoint = latest.totals if latest else None
        mirror = self._keeper.mirror
        tally.trouble = (
            self._directory.trouble or self._keeper.trouble or (mirror.trouble if mirror else None)
        )
        judge = (
            self._running and not self._briefing.orders.stop
        )  # as a run winds down, every role waits
        self._reporter.report(
            "running" if self._running else "starting", fleet.watchdog.overdue, judge=judge
        )
        check_replay_fits(self._settings, self._directory.job.hardware, tally.shards)
