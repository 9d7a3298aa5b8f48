"""The board on a Redis server. Values are JSON and safetensors, never pickles."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import redis
from pydantic import TypeAdapter

from qfleet.core.board.messages import (
    MOST_WAITING_EVALUATIONS,
    Counts,
    Evaluation,
    Orders,
    Report,
    View,
    Weights,
)
from qfleet.core.errors import BadInputError, RunFailedError

_KEYS = ("reports", "counts", "weights", "version", "evaluations", "orders")
_KEEP_SECONDS = 7 * 86_400  # so that a killed run's keys do not stay for ever
_TIMEOUT_SECONDS = 30
_CONNECT_SECONDS = 5

_REPORT = TypeAdapter(Report)
_ORDERS = TypeAdapter(Orders)
_WEIGHTS = TypeAdapter(Weights)
_EVALUATION = TypeAdapter(Evaluation)


def check_reachable(url: str) -> None:
    """Messages never repeat the URL, which may hold a password."""
    try:
        client = _connect(url, _CONNECT_SECONDS)
        client.ping()
    except (ValueError, TypeError) as error:
        raise BadInputError(
            "--redis takes a URL, such as redis://127.0.0.1:6379 or redis://:PASSWORD@HOST:PORT."
        ) from error
    except redis.RedisError as error:
        raise BadInputError(
            f"Cannot use Redis: {error}\n"
            "Start the server or correct the URL. Without --redis, no server is needed."
        ) from error
    client.close()


def _connect(url: str, timeout_seconds: float) -> redis.Redis:
    return redis.Redis.from_url(
        url, socket_timeout=timeout_seconds, socket_connect_timeout=_CONNECT_SECONDS
    )


class RedisBoard:
    def __init__(self, url: str, run_id: str) -> None:
        self._address = (url, run_id)
        self._client = _connect(url, _TIMEOUT_SECONDS)
        self._key = {name: f"qfleet:{run_id}:{name}" for name in _KEYS}

    def __reduce__(self) -> tuple[type["RedisBoard"], tuple[str, str]]:
        """A copy in another process makes its own connection."""
        return RedisBoard, self._address

    def check_in(self, report: Report) -> View:
        key = self._key
        with self._transaction("reports", "counts") as (pipe, replies):
            pipe.hset(key["reports"], report.name, _REPORT.dump_json(report))
            pipe.hset(key["counts"], report.name, json.dumps(report.counts))
            pipe.hvals(key["counts"]).get(key["version"]).get(key["orders"])
        counts, version, orders = replies[2:5]
        totals = Counts.total(json.loads(b"[%b]" % b",".join(counts)))
        return View(totals, int(version or 0), _ORDERS.validate_json(orders or "{}"))

    def publish_weights(self, weights: Weights) -> None:
        header = _WEIGHTS.dump_json(replace(weights, data=b""))
        with self._transaction("weights", "version") as (pipe, _):
            pipe.set(self._key["weights"], header + b"\n" + weights.data)
            pipe.set(self._key["version"], weights.version)

    def weights(self) -> Weights | None:
        with self._transaction() as (pipe, replies):
            pipe.get(self._key["weights"])
        if replies[0] is None:
            return None
        header, data = replies[0].split(b"\n", 1)
        return replace(_WEIGHTS.validate_json(header), data=data)

    def post_evaluation(self, evaluation: Evaluation) -> None:
        weights = evaluation.weights
        header = _EVALUATION.dump_json(replace(evaluation, weights=replace(weights, data=b"")))
        with self._transaction("evaluations") as (pipe, _):
            pipe.rpush(self._key["evaluations"], header + b"\n" + weights.data)
            pipe.ltrim(self._key["evaluations"], -MOST_WAITING_EVALUATIONS, -1)

    def give_orders(self, orders: Orders) -> None:
        with self._transaction("orders") as (pipe, _):
            pipe.set(self._key["orders"], _ORDERS.dump_json(orders))

    def collect(self) -> tuple[list[Report], list[Evaluation]]:
        key = self._key
        with self._transaction() as (pipe, replies):
            pipe.hvals(key["reports"]).lrange(key["evaluations"], 0, -1).delete(key["evaluations"])
        evaluations = []
        for value in replies[1]:
            header, data = value.split(b"\n", 1)
            bare = _EVALUATION.validate_json(header)
            evaluations.append(replace(bare, weights=replace(bare.weights, data=data)))
        return [_REPORT.validate_json(report) for report in replies[0]], evaluations

    def clear(self) -> None:
        with self._transaction() as (pipe, _):
            pipe.delete(*self._key.values())
        self._client.close()

    @contextmanager
    def _transaction(self, *written: str) -> Iterator[tuple[Any, list[Any]]]:
        """Commands queued on the pipe go in one round trip. The list then holds their replies."""
        pipe = self._client.pipeline()
        replies: list[Any] = []
        yield pipe, replies
        for name in written:
            pipe.expire(self._key[name], _KEEP_SECONDS)
        try:
            replies += pipe.execute()
        except redis.RedisError as error:
            raise RunFailedError(f"The board on Redis failed: {error}") from error
