"""Runtimes: they put the roles somewhere and keep them stepping. They hold no training logic."""

from collections.abc import Callable, Sequence
from typing import Protocol

from qfleet.core.board import Board
from qfleet.core.board.messages import Report
from qfleet.core.errors import RoleFailedError
from qfleet.replay_service.links import ShardLink


class Runtime(Protocol):
    """It restarts nothing by itself. Its board and its links always lead to the latest start."""

    @property
    def board(self) -> Board: ...

    @property
    def hosts_board(self) -> bool:
        """Whether the board is a role of this run, unlike a Redis server."""

    @property
    def shards(self) -> Sequence[ShardLink]: ...

    def board_process(self) -> tuple[str, int] | None:
        """Its host and pid, if it has a process of this run's."""

    def has_room_for(self, role: str) -> bool:
        """False while a cluster has no node that suits it."""

    def start(self, first: Report, state: bytes | None = None) -> None:
        """Begin an incarnation of a role, and do not wait for it. `state` is an earlier one's."""

    def end(self, name: str, process: tuple[str, int] | None = None) -> None:
        """Be rid of a role, whatever it is doing. `process` is its host and pid, if it failed."""

    def advance(self, meanwhile: Callable[[], None]) -> list[Report | RoleFailedError]:
        """Let the roles work for a moment, and call `meanwhile` now and then if that takes long.

        For each work loop that has ended, gives its last report or its failure.
        """
