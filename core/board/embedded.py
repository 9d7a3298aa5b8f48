"""The board as a plain object, which a runtime hosts. Nothing needs installing."""

import operator
import os
import socket
from collections import deque

from qfleet.core.board.messages import (
    BOARD,
    LEARNER,
    MOST_WAITING_EVALUATIONS,
    Collected,
    Counts,
    Evaluation,
    LearnerState,
    Orders,
    Report,
    View,
    Weights,
)
from qfleet.core.errors import UnreachableError


class EmbeddedBoard:
    def __init__(self) -> None:
        self.clear()

    def check_in(self, report: Report) -> View:
        if self._orders is None:
            raise UnreachableError("The board has no orders yet.", BOARD)
        replaced = report.incarnation < self._incarnation(report.name)
        if not replaced:
            self._store(report)
        version = self._weights.version if self._weights else 0
        return View(self._totals, version, self._orders, replaced)

    def publish_weights(self, weights: Weights) -> None:
        if weights.incarnation >= self._incarnation(LEARNER):
            self._weights: Weights | None = weights

    def weights(self) -> Weights | None:
        return self._weights

    def post_state(self, state: LearnerState) -> None:
        if state.incarnation >= self._incarnation(LEARNER):
            self._state: LearnerState | None = state

    def learner_state(self) -> LearnerState | None:
        return self._state

    def post_rule_state(self, actor: int, incarnation: int, data: bytes) -> None:
        if incarnation >= self._incarnation(f"actor {actor}"):
            self._rule_states[actor] = data

    def rule_states(self) -> dict[int, bytes]:
        return dict(self._rule_states)

    def post_evaluation(self, evaluation: Evaluation) -> None:
        self._evaluations.append(evaluation)

    def give_orders(self, orders: Orders, admitted: list[Report]) -> None:
        for report in admitted:
            if report.incarnation > self._incarnation(report.name):
                self._store(report)
        self._orders: Orders | None = orders

    def collect(self) -> Collected:
        evaluations = list(self._evaluations)
        self._evaluations.clear()
        return Collected(list(self._reports.values()), evaluations, self._orders)

    def clear(self) -> None:
        self._reports: dict[str, Report] = {}
        self._totals = Counts()
        self._rule_states: dict[int, bytes] = {}
        self._evaluations: deque[Evaluation] = deque(maxlen=MOST_WAITING_EVALUATIONS)
        self._weights = self._state = self._orders = None

    def process(self) -> tuple[str, int]:
        return socket.gethostname(), os.getpid()

    def _incarnation(self, name: str) -> int:
        return self._reports[name].incarnation if name in self._reports else -1

    def _store(self, report: Report) -> None:
        before = self._reports[report.name].counts if report.name in self._reports else Counts()
        self._totals = Counts.total(
            [self._totals, map(operator.sub, report.counts, before, strict=True)]
        )
        self._reports[report.name] = report
