"""Lets the actors on one machine share one fetch of each version of the weights."""

import fcntl
import struct
from pathlib import Path

from qfleet.core import scratch
from qfleet.core.board import Board

_HEADER = struct.Struct("qq")  # the version, and the updates behind it


class NodeCache:
    """One file holds the newest version that any actor on this machine has fetched."""

    def __init__(self, board: Board, directory: Path) -> None:
        scratch.claim(directory)
        self._board = board
        self._file = directory / "weights"
        self.version = self.updates = 0  # of the weights last returned

    def poll(self, published_version: int) -> bytes | None:
        """Weights that are newer than the last returned, if they can be had without waiting."""
        if published_version <= self.version:
            return None
        if self._cached_version() < published_version:
            self._fetch(published_version)
        if self._cached_version() <= self.version:
            return None
        content = self._file.read_bytes()
        self.version, self.updates = _HEADER.unpack_from(content)
        return content[_HEADER.size :]

    def _cached_version(self) -> int:
        if not self._file.exists():
            return 0
        with self._file.open("rb") as file:
            return int(_HEADER.unpack(file.read(_HEADER.size))[0])

    def _fetch(self, version: int) -> None:
        with self._file.with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return  # a neighbour is fetching
            if self._cached_version() < version and (weights := self._board.weights()):
                partial = self._file.with_suffix(".partial")
                partial.write_bytes(_HEADER.pack(weights.version, weights.updates) + weights.data)
                partial.replace(self._file)
