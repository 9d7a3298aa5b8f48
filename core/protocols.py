"""What roles ask of each other, and what a runtime asks of a role."""

from typing import Protocol

from qfleet.core.board.messages import Activity, Counts, Orders
from qfleet.core.errors import UnreachableError
from qfleet.core.experience import Chunk, Sample
from qfleet.core.spaces import Array


class Pending[T](Protocol):
    """An answer that may still be on its way."""

    def result(self) -> T: ...


class Role(Protocol):
    """An actor, the learner or the evaluator."""

    def step(self) -> Activity:
        """Do a little work, or say at once that there is none. Never sleep.

        An UnreachableError must leave the role able to try again.
        """

    def close(self) -> None: ...


class Limiter(Protocol):
    """Holds the replay ratio, from what is on the board alone."""

    def may_insert(self, totals: Counts, orders: Orders) -> bool: ...

    def updates_earned(self, totals: Counts, orders: Orders) -> int: ...


class ReplayWriter(Protocol):
    def insert(self, chunk: Chunk) -> None: ...


class ReplayReader(Protocol):
    def sample(
        self,
        batches: int,
        batch_size: int,
        errors: tuple[Array, Array] | None = None,
        held: Array | None = None,
    ) -> Pending[list[Sample]]:
        """`errors` are the keys of earlier samples and their errors, which become priorities.

        `held` are the ids, ascending, of blocks of frames that need not be sent.
        """


def take_step(role: Role) -> Activity:
    """A role that cannot reach a shard or the board waits for the supervisor to replace it."""
    try:
        return role.step()
    except UnreachableError:
        return Activity.WAITING
