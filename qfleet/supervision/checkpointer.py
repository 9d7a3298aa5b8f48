"""Decides when to checkpoint, and gathers what the keeper is to write."""

import math

from qfleet.checkpoints.keeper import Keeper, RoleStates
from qfleet.config.choices import to_toml
from qfleet.core.board.messages import LEARNER, LearnerState
from qfleet.run_directory import RunDirectory
from qfleet.runtimes import Runtime
from qfleet.storage.manifest import Standing
from qfleet.supervision.fleet import Fleet
from qfleet.supervision.tally import Tally

_FIRST_SECONDS = 10.0


class Checkpointer:
    def __init__(
        self, keeper: Keeper, runtime: Runtime, fleet: Fleet, tally: Tally, directory: RunDirectory
    ) -> None:
        self._settings = directory.job.settings.checkpoint
        self._keeper, self._runtime, self._fleet = keeper, runtime, fleet
        self._tally, self._directory = tally, directory
        self._due_at, self._wants_state = math.inf, False

    def begin(self) -> None:
        self._due_at = self._tally.seconds + min(_FIRST_SECONDS, self._settings.every_seconds)

    def write_if_due(self) -> None:
        """The learner is asked for its state, and the rest is written once it has posted that."""
        fleet, now = self._fleet, self._tally.seconds
        if self._keeper.busy or not (fleet.whole and self._settings.keep):
            return
        asked = fleet.briefing.orders.states_asked
        if self._wants_state and self._tally.reports[LEARNER].figures.get("states_posted") == asked:
            self._wants_state = False
            with fleet.surviving():
                if state := self._runtime.board.learner_state():
                    states = RoleStates(state, self._runtime.board.rule_states())
                    self._keeper.write(self._standing(), states, self._runtime.shards)
        elif now >= self._due_at and not self._wants_state:
            self._wants_state, self._due_at = True, now + self._settings.every_seconds
            fleet.briefing.order(states_asked=asked + 1)

    def write_now(self, state: LearnerState, finished: str | None, score_met: float | None) -> bool:
        """Waits for it. False if it could not be made."""
        if not self._settings.keep:
            return True
        standing, rules = self._standing(finished, score_met), {}
        with self._fleet.surviving():
            rules = self._runtime.board.rule_states()
        return self._keeper.write(standing, RoleStates(state, rules), self._runtime.shards).result()

    def _standing(self, finished: str | None = None, score_met: float | None = None) -> Standing:
        job = self._directory.job
        return Standing(
            run_id=self._directory.run_id,
            config=to_toml(job.settings),
            planned=job.planned,
            spaces=job.task.spaces,
            totals=self._tally.carried(),
            incarnations=dict(self._fleet.incarnations.next),
            finished=finished,
            score_met=score_met,
        )
