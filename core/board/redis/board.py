"""The board on a Redis server."""

import json
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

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
from qfleet.core.board.redis.connection import connect, transaction

_KEYS = ("reports", "counts", "weights", "version", "evaluations", "orders")
_TIMEOUT_SECONDS = 30

_REPORT = TypeAdapter(Report)
_ORDERS = TypeAdapter(Orders)
_WEIGHTS = TypeAdapter(Weights)
_EVALUATION = TypeAdapter(Evaluation)


class RedisBoard:
    def __init__(self, url: str, run_id: str) -> None:
        self._address = (url, run_id)
        self._client = connect(url, _TIMEOUT_SECONDS)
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

    def _transaction(self, *written: str) -> AbstractContextManager[tuple[Any, list[Any]]]:
        return transaction(self._client, *(self._key[name] for name in written))
