"""The board as a plain object, which a runtime hosts. Nothing needs installing."""

from collections import deque

from qfleet.core.board.messages import (
    MOST_WAITING_EVALUATIONS,
    Counts,
    Evaluation,
    Orders,
    Report,
    View,
    Weights,
)


class EmbeddedBoard:
    def __init__(self) -> None:
        self.clear()

    def check_in(self, report: Report) -> View:
        self._reports[report.name] = report
        totals = Counts.total(each.counts for each in self._reports.values())
        return View(totals, self._weights.version if self._weights else 0, self._orders)

    def publish_weights(self, weights: Weights) -> None:
        self._weights: Weights | None = weights

    def weights(self) -> Weights | None:
        return self._weights

    def post_evaluation(self, evaluation: Evaluation) -> None:
        self._evaluations.append(evaluation)

    def give_orders(self, orders: Orders) -> None:
        self._orders = orders

    def collect(self) -> tuple[list[Report], list[Evaluation]]:
        evaluations = list(self._evaluations)
        self._evaluations.clear()
        return list(self._reports.values()), evaluations

    def clear(self) -> None:
        self._reports: dict[str, Report] = {}
        self._evaluations: deque[Evaluation] = deque(maxlen=MOST_WAITING_EVALUATIONS)
        self._weights = None
        self._orders = Orders()
