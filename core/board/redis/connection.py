"""A connection to Redis. Messages never repeat its URL, which may hold a password."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import redis

from qfleet.core.board.messages import BOARD
from qfleet.core.errors import BadInputError, UnreachableError

KEEP_SECONDS = 7 * 86_400  # so that no run's keys stay for ever
BRIEF_SECONDS = 5


def connect(url: str, timeout_seconds: float) -> redis.Redis:
    return redis.Redis.from_url(
        url, socket_timeout=timeout_seconds, socket_connect_timeout=BRIEF_SECONDS
    )


def check_reachable(url: str) -> None:
    try:
        client = connect(url, BRIEF_SECONDS)
        client.ping()
    except (ValueError, TypeError) as error:
        raise BadInputError(
            "A Redis URL looks like redis://127.0.0.1:6379 or redis://:PASSWORD@HOST:PORT."
        ) from error
    except redis.RedisError as error:
        raise BadInputError(
            f"Cannot use Redis: {error}\n"
            "Start the server or correct the URL. On one machine, no server is needed."
        ) from error
    client.close()


@contextmanager
def transaction(client: redis.Redis, *written: str) -> Iterator[tuple[Any, list[Any]]]:
    """Commands queued on the pipe go in one round trip. The list then holds their replies."""
    pipe = client.pipeline()
    replies: list[Any] = []
    yield pipe, replies
    for key in written:
        pipe.expire(key, KEEP_SECONDS)
    try:
        replies += pipe.execute()
    except redis.RedisError as error:
        raise UnreachableError(f"Redis failed: {error}", BOARD) from error
