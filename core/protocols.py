"""What roles ask of each other, and what a runtime asks of a role."""

from typing import Protocol, TypeVar

from qfleet.core.board.messages import Activity, Counts
from qfleet.core.experience import Chunk, Sample
from qfleet.core.spaces import Array

T_co = TypeVar("T_co", covariant=True)


class Pending(Protocol[T_co]):
    """An answer that may still be on its way."""

    def result(self) -> T_co: ...


class Role(Protocol):
    """An actor, the learner or the evaluator."""

    def step(self) -> Activity:
        """Do a little work, or say at once that there is none. Never sleep."""

    def close(self) -> None: ...


class Limiter(Protocol):
    """Holds the replay ratio, from the fleet's totals alone."""

    def may_insert(self, totals: Counts) -> bool: ...

    def updates_earned(self, totals: Counts) -> int: ...


class ReplayWriter(Protocol):
    def insert(self, chunk: Chunk) -> None: ...


class ReplayReader(Protocol):
    def sample(self, batches: int, batch_size: int) -> Pending[list[Sample]]: ...

    def reprioritize(self, keys: Array, errors: Array) -> None:
        """Takes effect with the next `sample`."""
