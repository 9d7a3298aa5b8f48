"""Runtimes: they put the roles somewhere and keep them stepping. They hold no training logic."""

from collections.abc import Callable, Sequence
from typing import Protocol

from qfleet.core.board import Board
from qfleet.replay_service.links import ShardLink


class Runtime(Protocol):
    @property
    def board(self) -> Board: ...

    @property
    def shards(self) -> Sequence[ShardLink]: ...

    def advance(self, meanwhile: Callable[[], None]) -> None:
        """Let the roles work for a moment, and call `meanwhile` now and then if that takes long.

        Raises RunFailedError if a role has failed.
        """
