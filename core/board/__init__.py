"""The board: the small state that a run's roles share. Experience never passes through it."""

from typing import Protocol

from qfleet.core.board.messages import (
    Collected,
    Evaluation,
    LearnerState,
    Orders,
    Report,
    View,
    Weights,
)


class Board(Protocol):
    """Every call returns at once: nobody waits inside the board.

    It heeds only the newest incarnation of each role that it has heard of. Any call raises
    UnreachableError while the board is down.
    """

    def check_in(self, report: Report) -> View:
        """Replace a role's report, and see the run as it now stands.

        A board with no orders is new, or has lost its memory. Its totals would be wrong, so it
        counts as down until the supervisor has filled it.
        """

    def publish_weights(self, weights: Weights) -> None: ...

    def weights(self) -> Weights | None:
        """The newest version."""

    def post_state(self, state: LearnerState) -> None: ...

    def learner_state(self) -> LearnerState | None: ...

    def post_rule_state(self, actor: int, incarnation: int, data: bytes) -> None:
        """What an actor's exploration rule has to remember."""

    def rule_states(self) -> dict[int, bytes]:
        """By actor."""

    def post_evaluation(self, evaluation: Evaluation) -> None: ...

    def give_orders(self, orders: Orders, admitted: list[Report]) -> None:
        """For the supervisor. Each report takes the place of an earlier incarnation's."""

    def collect(self) -> Collected:
        """For the supervisor. An evaluation is collected only once."""

    def clear(self) -> None:
        """Forget this run."""
