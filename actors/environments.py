"""The one shape in which an actor sees any kind of environment."""

from dataclasses import dataclass
from typing import Protocol

from qfleet.core.spaces import Array, Spaces


@dataclass(frozen=True)
class Outcome:
    """What one step did, in each environment. One that ended has already been reset."""

    reward: Array  # as the player sees it
    terminal: Array  # nothing after this step adds to a return
    ended: Array  # the episode is over, by termination or by truncation
    successor: Array  # the observation that the action led to
    observation: Array  # the one to act on next: the successor, or a new episode's first


class Environments(Protocol):
    """A vector of environments. Actions are counted from 0."""

    def reset(self, seeds: Array) -> Array: ...

    def step(self, actions: Array) -> Outcome: ...

    def close(self) -> None: ...


class Task(Protocol):
    """What a TARGET names, checked and ready to be sent to a worker."""

    @property
    def name(self) -> str: ...

    @property
    def spaces(self) -> Spaces: ...

    @property
    def solved_score(self) -> float | None:
        """The score at which the environment's authors call it solved."""

    @property
    def max_episode_steps(self) -> int | None: ...

    def open(self, count: int) -> Environments: ...
