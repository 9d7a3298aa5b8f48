"""The board: the small state that a run's roles share. Experience never passes through it."""

from typing import Protocol

from qfleet.core.board.messages import Evaluation, Orders, Report, View, Weights


class Board(Protocol):
    """Every call returns at once: nobody waits inside the board."""

    def check_in(self, report: Report) -> View:
        """Replace a role's report, and see the run as it now stands."""

    def publish_weights(self, weights: Weights) -> None: ...

    def weights(self) -> Weights | None:
        """The newest version."""

    def post_evaluation(self, evaluation: Evaluation) -> None: ...

    def give_orders(self, orders: Orders) -> None: ...

    def collect(self) -> tuple[list[Report], list[Evaluation]]:
        """For the supervisor: every role's report, and the evaluations not yet collected."""

    def clear(self) -> None:
        """Forget this run."""
