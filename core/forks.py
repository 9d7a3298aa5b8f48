"""Keeps a forked simulator from holding what must end with this process."""

import os
import weakref
from typing import Protocol


class _Closable(Protocol):
    def close(self) -> None: ...


_HELD: weakref.WeakSet[_Closable] = weakref.WeakSet()


def closed_in_forks[Held: _Closable](held: Held) -> Held:
    """A lock, a port or a pipe stays open for as long as any copy of it does."""
    _HELD.add(held)
    return held


def _close_all() -> None:
    for held in list(_HELD):
        held.close()


os.register_at_fork(after_in_child=_close_all)
