"""The one shape in which an actor sees any kind of environment."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from qfleet.core.parcel import Source
from qfleet.core.spaces import Array, Spaces


@dataclass(frozen=True)
class Outcome:
    """What one step did, in some of a vector's environments. One that ended has been reset."""

    envs: Array  # which ones, counted from 0
    reward: Array  # as the player sees it
    terminal: Array  # nothing after this step adds to a return
    ended: Array  # the episode is over, by termination or by truncation
    successor: Array  # the observation that the action led to
    observation: Array  # the one to act on next: the successor, or a new episode's first


class Environments(Protocol):
    """A vector of environments. Actions are counted from 0, and observations are packed."""

    def reset(self, seeds: Array) -> Array: ...

    def send(self, actions: Array) -> None:
        """One for each environment that the last `reset` or `receive` gave an observation of."""

    def receive(self) -> Outcome:
        """Waits for at least one environment. The rest go on with the actions that they have."""

    def close(self) -> None: ...


class Drawn(Environments, Protocol):
    frames_per_second: float | None

    def render(self) -> Array:
        """A picture of the first environment."""


@dataclass(frozen=True)
class Traits:
    """What is known of an environment beside its spaces. The costs are for one instance."""

    solved_score: float | None = None  # at which its authors call it solved
    max_episode_steps: int | None = None
    indexed: bool = False  # its factory takes an `index`
    renders: bool = False  # to an array
    controls: tuple[tuple[bool, ...], ...] = ()  # which of them each action presses, if known
    cpu_seconds: float = 0  # of a step; 0 where that is small beside the rest of the work
    waiting_seconds: float = 0  # likewise
    frame_bytes: int = 0  # as replay would hold it; 0 where that is not known
    process_bytes: int = 0  # the memory of the programs that it starts
    constants: tuple[str, ...] = ()  # parts of its observations that are text, and left out
    sources: Mapping[str, Source] = field(default_factory=dict)  # what it imports as it is made


class Task(Protocol):
    """What a TARGET names, checked and ready to be sent to a worker."""

    @property
    def name(self) -> str: ...

    @property
    def spaces(self) -> Spaces: ...

    @property
    def traits(self) -> Traits: ...

    def open(self, indexes: range, patience_seconds: float = math.inf) -> Environments:
        """No two instances that are open at once have the same index.

        Where the others go on without it, one that takes longer than the patience has hung.
        """

    def open_drawn(self, index: int) -> Drawn: ...
