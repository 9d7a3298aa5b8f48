"""How the client reaches a shard, wherever the shard is."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Concatenate, Protocol

from qfleet.core.protocols import Pending
from qfleet.replay_service.shard import Shard


class ShardLink(Protocol):
    def call[**P, T](
        self, method: Callable[Concatenate[Shard, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Pending[T]:
        """Start a call, as in `link.call(Shard.insert, chunk)`. Calls run in order."""


class DirectLink:
    """To a shard in this process."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        self._lock = threading.Lock()  # checkpoints are written on a thread

    def call[**P, T](
        self, method: Callable[Concatenate[Shard, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Pending[T]:
        answer: Future[T] = Future()
        with self._lock:
            answer.set_result(method(self._shard, *args, **kwargs))
        return answer
