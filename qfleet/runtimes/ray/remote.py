"""Calls to other processes. Each has a deadline, and a failure names the role that failed."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from qfleet.core.errors import RunFailedError

_LAST_WORDS_BYTES = 4000


@dataclass(frozen=True)
class Remote:
    """A role in another process. To a `Server` with a shard, it is a ShardLink."""

    name: str
    handle: Any
    log: Path
    deadline_seconds: float

    def call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> "Reply":
        return Reply(self, self.handle.call.remote(method.__name__, *args, **kwargs))

    def last_words(self) -> str:
        if not self.log.exists():
            return ""
        with self.log.open("rb") as file:
            file.seek(max(self.log.stat().st_size - _LAST_WORDS_BYTES, 0))
            return file.read().decode(errors="replace")


@dataclass(frozen=True)
class Reply:
    remote: Remote
    ref: "ray.ObjectRef[Any]"

    def result(self) -> Any:
        name, deadline = self.remote.name, self.remote.deadline_seconds
        try:
            return ray.get(self.ref, timeout=deadline)
        except RayTaskError as error:
            raise RunFailedError(str(error.cause)) from None  # the host has named the culprit
        except GetTimeoutError:
            raise RunFailedError(f"{name} has not answered for {deadline:.0f} s.") from None
        except RayError as error:
            raise RunFailedError(f"{name} died.\n{self.remote.last_words() or error}") from None


class RemoteBoard:
    """Forwards each call to the board's process, and waits for the answer."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        remote = self._remote
        return lambda *args: Reply(remote, remote.handle.call.remote(method, *args)).result()
