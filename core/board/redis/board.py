"""The board on a Redis server."""

import json
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from qfleet.core.board.messages import (
    BOARD,
    LEARNER,
    MOST_WAITING_EVALUATIONS,
    Collected,
    Counts,
    Evaluation,
    LearnerState,
    Orders,
    Report,
    View,
    Weights,
)
from qfleet.core.board.redis.connection import connect, transaction
from qfleet.core.errors import UnreachableError

_STANDING = ("reports", "counts", "totals", "orders")
_KEYS = (*_STANDING, "weights", "version", "state", "rule_states", "evaluations")
_TIMEOUT_SECONDS = 15

# In the hash `counts`, a role has its incarnation and then its counts, as a JSON list. A report is
# stored if its incarnation is ahead of that one by `lead` or more. Roles, whose lead is 0, must
# find orders. The reply is whether it was stored, and the totals.
_STORE_REPORT = """
local reports, counts, totals, orders = unpack(KEYS)
local name, report, lead = ARGV[1], ARGV[2], tonumber(ARGV[4])
if lead == 0 and redis.call('EXISTS', orders) == 0 then return {0, {}} end
local old, new = cjson.decode(redis.call('HGET', counts, name) or '[-1]'), cjson.decode(ARGV[3])
local stored, sums = new[1] >= old[1] + lead, {}
for i = 2, #new do
  local change = stored and new[i] - (old[i] or 0) or 0
  sums[i - 1] = redis.call('HINCRBY', totals, i, string.format('%d', change))
end
if stored then
  redis.call('HSET', reports, name, report)
  redis.call('HSET', counts, name, ARGV[3])
end
return {stored and 1 or 0, sums}
"""
# These write for a role, unless a later incarnation has taken its place.
_IF_CURRENT = """
local current = cjson.decode(redis.call('HGET', KEYS[1], ARGV[1]) or '[-1]')[1]
if tonumber(ARGV[2]) < current then return end
"""
_SET_IF_CURRENT = _IF_CURRENT + "for i = 2, #KEYS do redis.call('SET', KEYS[i], ARGV[i + 1]) end"
_HSET_IF_CURRENT = _IF_CURRENT + "redis.call('HSET', KEYS[2], ARGV[3], ARGV[4])"

_REPORT = TypeAdapter(Report)
_ORDERS = TypeAdapter(Orders)
_EVALUATION = TypeAdapter(Evaluation)
_HEADERS: dict[type, TypeAdapter[Any]] = {
    each: TypeAdapter(each) for each in (Weights, LearnerState)
}


class RedisBoard:
    def __init__(self, url: str, run_id: str) -> None:
        self._address = (url, run_id)
        self._client = connect(url, _TIMEOUT_SECONDS)
        self._key = {name: f"qfleet:{run_id}:{name}" for name in _KEYS}

    def __reduce__(self) -> tuple[type[RedisBoard], tuple[str, str]]:
        """A copy in another process makes its own connection."""
        return RedisBoard, self._address

    def check_in(self, report: Report) -> View:
        with self._transaction(*_STANDING) as (pipe, replies):
            self._store(pipe, report, lead=0)
            pipe.get(self._key["version"]).get(self._key["orders"])
        (stored, totals), version, orders = replies[:3]
        if orders is None:
            raise UnreachableError("The board has no orders yet.", BOARD)
        return View(Counts(*totals), int(version or 0), _ORDERS.validate_json(orders), not stored)

    def publish_weights(self, weights: Weights) -> None:
        self._set_for_learner(weights.incarnation, weights=_pack(weights), version=weights.version)

    def weights(self) -> Weights | None:
        return self._get("weights", Weights)

    def post_state(self, state: LearnerState) -> None:
        self._set_for_learner(state.incarnation, state=_pack(state))

    def learner_state(self) -> LearnerState | None:
        return self._get("state", LearnerState)

    def post_rule_state(self, actor: int, incarnation: int, data: bytes) -> None:
        keys = self._key["counts"], self._key["rule_states"]
        with self._transaction("rule_states") as (pipe, _):
            pipe.eval(_HSET_IF_CURRENT, 2, *keys, f"actor {actor}", incarnation, actor, data)

    def rule_states(self) -> dict[int, bytes]:
        with self._transaction() as (pipe, replies):
            pipe.hgetall(self._key["rule_states"])
        return {int(actor): data for actor, data in replies[0].items()}

    def post_evaluation(self, evaluation: Evaluation) -> None:
        weights = evaluation.weights
        header = _EVALUATION.dump_json(replace(evaluation, weights=replace(weights, data=b"")))
        with self._transaction("evaluations") as (pipe, _):
            pipe.rpush(self._key["evaluations"], header + b"\n" + weights.data)
            pipe.ltrim(self._key["evaluations"], -MOST_WAITING_EVALUATIONS, -1)

    def give_orders(self, orders: Orders, admitted: list[Report]) -> None:
        with self._transaction(*_STANDING) as (pipe, _):
            for report in admitted:
                self._store(pipe, report, lead=1)
            pipe.set(self._key["orders"], _ORDERS.dump_json(orders))

    def collect(self) -> Collected:
        key = self._key
        with self._transaction() as (pipe, replies):
            pipe.hvals(key["reports"]).lrange(key["evaluations"], 0, -1).get(key["orders"])
            pipe.delete(key["evaluations"])
        evaluations = []
        for value in replies[1]:
            header, data = value.split(b"\n", 1)
            bare = _EVALUATION.validate_json(header)
            evaluations.append(replace(bare, weights=replace(bare.weights, data=data)))
        reports = [_REPORT.validate_json(report) for report in replies[0]]
        return Collected(reports, evaluations, replies[2] and _ORDERS.validate_json(replies[2]))

    def clear(self) -> None:
        with self._transaction() as (pipe, _):
            pipe.delete(*self._key.values())
        self._client.close()

    def _store(self, pipe: Any, report: Report, lead: int) -> None:
        keys, counts = (
            map(self._key.get, _STANDING),
            json.dumps([report.incarnation, *report.counts]),
        )
        arguments = report.name, _REPORT.dump_json(report), counts, lead
        pipe.eval(_STORE_REPORT, len(_STANDING), *keys, *arguments)

    def _set_for_learner(self, incarnation: int, **values: bytes | int) -> None:
        keys = [self._key[name] for name in ("counts", *values)]
        with self._transaction(*values) as (pipe, _):
            pipe.eval(_SET_IF_CURRENT, len(keys), *keys, LEARNER, incarnation, *values.values())

    def _get[T: (Weights, LearnerState)](self, name: str, kind: type[T]) -> T | None:
        with self._transaction() as (pipe, replies):
            pipe.get(self._key[name])
        if replies[0] is None:
            return None
        header, data = replies[0].split(b"\n", 1)
        bare: T = _HEADERS[kind].validate_json(header)
        return replace(bare, data=data)

    def _transaction(self, *written: str) -> AbstractContextManager[tuple[Any, list[Any]]]:
        return transaction(self._client, *(self._key[name] for name in written))


def _pack(message: Weights | LearnerState) -> bytes:
    return _HEADERS[type(message)].dump_json(replace(message, data=b"")) + b"\n" + message.data
