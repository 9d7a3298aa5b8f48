"""Copies of what runs say of themselves, for monitors on other machines. They outlast the runs."""

import time
from typing import NamedTuple

from qfleet.core.board.redis.connection import BRIEF_SECONDS, KEEP_SECONDS, connect, transaction

LEASE_SECONDS = 15
_INDEX = "qfleet:runs"  # ids, by when each was last written


class Copy(NamedTuple):
    run_id: str
    summary: bytes
    leased: bool  # its command has been heard from lately


class RedisCopies:
    def __init__(self, url: str) -> None:
        self._client = connect(url, BRIEF_SECONDS)

    def write(self, run_id: str, summary: bytes, curves: bytes, picture: bytes) -> None:
        """It is whole each time, so a server that has lost its data needs nothing more."""
        now, key = time.time(), _key(run_id, "copy")
        with transaction(self._client, key, _INDEX) as (pipe, _):
            pipe.hset(key, mapping={"summary": summary, "curves": curves, "picture": picture})
            pipe.set(_key(run_id, "lease"), 1, ex=LEASE_SECONDS)
            pipe.zadd(_INDEX, {run_id: now}).zremrangebyscore(_INDEX, 0, now - KEEP_SECONDS)

    def newest(self, count: int) -> list[Copy]:
        with transaction(self._client) as (pipe, replies):
            pipe.zrevrange(_INDEX, 0, count - 1)
        ids = [run_id.decode() for run_id in replies[0]]
        with transaction(self._client) as (pipe, replies):
            for run_id in ids:
                pipe.hget(_key(run_id, "copy"), "summary").exists(_key(run_id, "lease"))
        copies = map(Copy, ids, replies[::2], map(bool, replies[1::2]), strict=True)
        return [copy for copy in copies if copy.summary]

    def read(self, run_id: str, part: str) -> bytes:
        with transaction(self._client) as (pipe, replies):
            pipe.hget(_key(run_id, "copy"), part)
        return replies[0] or b""

    def close(self) -> None:
        self._client.close()


def _key(run_id: str, name: str) -> str:
    return f"qfleet:{run_id}:{name}"
