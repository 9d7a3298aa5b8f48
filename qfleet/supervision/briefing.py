"""Keeps the board up to date with the supervisor's orders, and fills it again when it is lost."""

from dataclasses import replace
from typing import Any

from qfleet.core.board.messages import Evaluation, Orders
from qfleet.runtimes import Runtime
from qfleet.supervision.tally import Tally


class Briefing:
    """Its calls to the board raise UnreachableError, and may simply be made again."""

    def __init__(self, runtime: Runtime, tally: Tally, actors: int) -> None:
        self.orders = Orders(actors=actors)
        self.has_lost_the_end = False  # the learner's last weights and state are gone
        self._runtime, self._tally = runtime, tally
        self._given: Orders | None = None
        self._unadmitted: set[str] = set()  # roles whose incarnation the board has yet to hear of

    @property
    def is_briefed(self) -> bool:
        return self._given is not None

    def order(self, **changes: Any) -> None:
        self.orders = replace(self.orders, number=self.orders.number + 1, **changes)

    def admit(self, name: str) -> None:
        self._unadmitted.add(name)
        self.order()

    def give(self) -> None:
        if self.orders != self._given:
            admitted = [self._tally.reports[name] for name in self._unadmitted]
            self._runtime.board.give_orders(self.orders, admitted)
            if self._given is None:
                self._tally.board_process = self._runtime.board_process()
            self._given, self._unadmitted = self.orders, set()

    def collect(self) -> list[Evaluation]:
        reports, evaluations, orders = self._runtime.board.collect()
        self._tally.take(reports)
        if orders != self._given:  # it has been restarted, empty or from an old snapshot
            self.begin_again()
        return evaluations

    def begin_again(self) -> None:
        """A learner that is still there publishes its weights again. One that has ended cannot."""
        self._given, self._unadmitted = None, set(self._tally.reports)
        self.has_lost_the_end |= self.orders.stop and self._tally.done("learner")
