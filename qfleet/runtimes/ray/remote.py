"""Calls to other processes. Each has a deadline, and a failure names the role that failed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from qfleet.core.board.heartbeat import STARTING_ALLOWANCE
from qfleet.core.errors import RunFailedError, UnreachableError

_READ_BYTES, _SHOWN_BYTES = 2**18, 4000  # of the end of a log
# How the report of `faulthandler` begins, and its last line.
_CRASH, _CRASH_END = b"Fatal Python error", b"Extension modules"


@dataclass
class Remote:
    """A role in another process. To a `Server` with a shard, it is a ShardLink.

    It finds the role by name, and again after a death, so it follows the role through restarts.
    """

    name: str
    namespace: str
    log: Path
    deadline_seconds: float
    handle: Any = field(default=None, init=False)
    has_answered: bool = field(default=False, init=False)

    def __reduce__(self) -> tuple[type[Remote], tuple[object, ...]]:
        return Remote, (self.name, self.namespace, self.log, self.deadline_seconds)

    def find(self) -> Any:
        """The actor that has the name now, if any."""
        try:
            return ray.get_actor(self.name, self.namespace)
        except ValueError:
            return None

    def follow(self, handle: Any) -> None:
        self.handle, self.has_answered = handle, False

    def call(self, method: Callable[..., Any] | str, *args: Any, **kwargs: Any) -> Reply:
        if (handle := self.handle) is None:
            if (handle := self.find()) is None:
                raise UnreachableError(f"{self.name} is not running.", self.name)
            self.follow(handle)
        name = method if isinstance(method, str) else method.__name__
        return Reply(self, handle, handle.call.remote(name, *args, **kwargs))

    def last_words(self) -> str:
        """The end of its log. A crash is shown from its start, where its cause is."""
        if not self.log.exists():
            return ""
        with self.log.open("rb") as file:
            file.seek(max(self.log.stat().st_size - _READ_BYTES, 0))
            end = file.read()
        has_crashed = end.rstrip().rpartition(b"\n")[2].startswith(_CRASH_END)
        start = end.rfind(_CRASH) if has_crashed else -_SHOWN_BYTES
        return end[start:][:_SHOWN_BYTES].decode(errors="replace")


@dataclass(frozen=True)
class Reply:
    remote: Remote
    handle: Any
    ref: ray.ObjectRef[Any]

    def result(self) -> Any:
        remote, name = self.remote, self.remote.name
        deadline = remote.deadline_seconds * (1 if remote.has_answered else STARTING_ALLOWANCE)
        try:
            answer = ray.get(self.ref, timeout=deadline)
        except RayTaskError as error:  # the host has named the culprit
            known = isinstance(error.cause, RunFailedError)
            raise (error.cause if known else UnreachableError(str(error), name)) from None
        except GetTimeoutError:
            raise UnreachableError(f"{name} has not answered for {deadline:.0f} s.", name) from None
        except RayError as error:
            if remote.handle is self.handle:
                remote.follow(None)
            raise UnreachableError(f"{name} died.\n{remote.last_words() or error}", name) from None
        remote.has_answered = True
        return answer


class RemoteBoard:
    """Forwards each call to the board's process, and waits for the answer."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        return lambda *args: self._remote.call(method, *args).result()
