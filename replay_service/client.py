"""Makes any number of shards look like one replay memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qfleet.core.errors import UnreachableError
from qfleet.core.experience import Chunk, Sample
from qfleet.core.frames import BlockSet, FrameTable
from qfleet.core.protocols import Pending
from qfleet.core.spaces import Array
from qfleet.replay_service.links import ShardLink
from qfleet.replay_service.shard import (
    FIRST_PRIORITY,
    IDS_PER_SHARD,
    Draw,
    Priorities,
    Shard,
    ShardStatus,
    Stamp,
)
from qfleet.replay_service.transitions import stack_ids

_LEAST_PRIORITY = 1e-6  # so that a transition with no error can still be drawn


def shard_statuses(shards: Sequence[ShardLink]) -> list[ShardStatus]:
    replies = [shard.call(Shard.status) for shard in shards]
    return [reply.result() for reply in replies]


class ReplayInserter:
    """An actor's side: its chunks go to each shard in turn."""

    def __init__(self, shards: Sequence[ShardLink], actor: int, incarnation: int) -> None:
        self._shards = shards
        self._stamp = Stamp(actor, incarnation, 0)

    def insert(self, chunk: Chunk) -> None:
        """Returns once a shard has the chunk, so what is counted as inserted can be sampled.

        After a failure the same shard gets the same stamp, so a chunk cannot count twice.
        """
        stamp = self._stamp
        shard = self._shards[(stamp.actor + stamp.number) % len(self._shards)]
        shard.call(Shard.insert, chunk, stamp).result()
        self._stamp = stamp._replace(number=stamp.number + 1)


def _held_of(shard: ShardStatus, held: Array | None) -> BlockSet | None:
    return None if held is None else BlockSet.of(held[held // IDS_PER_SHARD == shard.incarnation])


@dataclass(frozen=True)
class _Fetch:
    result: Callable[[], list[Sample]]


class ReplayClient:
    """The learner's side. P(i) = pᵢ^α / Σp^α: a draw picks a shard by mass, then a transition.

    Masses are those of each shard's last reply. Importance weights use the probability that the
    draw really had, so they stay exact while the masses move.
    """

    def __init__(
        self,
        shards: Sequence[ShardLink],
        stack: int,
        beta: float,
        rng: np.random.Generator,
        incarnation: int = 0,
        beta_rise: float = 0,
    ) -> None:
        """β goes up by `beta_rise` with each batch, as far as 1."""
        self._shards = shards
        self._stack = stack
        self._beta, self._beta_rise = beta, beta_rise
        self._rng = rng
        self._incarnation = incarnation
        self._statuses: list[ShardStatus] = []
        self._highest_priority = FIRST_PRIORITY

    def sample(
        self,
        batches: int,
        batch_size: int,
        errors: tuple[Array, Array] | None = None,
        held: Array | None = None,
    ) -> Pending[list[Sample]]:
        # A shard that was empty may have been filled since.
        if not (self._statuses and all(status.mass for status in self._statuses)):
            self._statuses = shard_statuses(self._shards)
        masses = np.array([status.mass for status in self._statuses])
        if not masses.any():
            raise UnreachableError("Replay is empty.")
        shares = masses / masses.sum()
        counts = self._rng.multinomial(batches * batch_size, shares)
        replies = [
            shard.call(Shard.exchange, priorities, int(count), _held_of(status, held))
            for shard, status, priorities, count in zip(
                self._shards, self._statuses, self._route(errors), counts, strict=True
            )
        ]
        return _Fetch(partial(self._merge, replies, shares, (batches, batch_size)))

    def _route(self, errors: tuple[Array, Array] | None) -> list[Priorities]:
        keys, values = errors or (np.empty(0, np.int64), np.empty(0))
        values = np.abs(values).astype(np.float64) + _LEAST_PRIORITY
        known = max(self._highest_priority, *(status.new_priority for status in self._statuses))
        highest = self._highest_priority = float(values.max(initial=known))
        owned = [keys // IDS_PER_SHARD == status.incarnation for status in self._statuses]
        return [Priorities(keys[own], values[own], highest, self._incarnation) for own in owned]

    def _merge(
        self,
        replies: list[Pending[tuple[Draw | None, ShardStatus]]],
        shares: Array,
        shape: tuple[int, int],
    ) -> list[Sample]:
        answers = [reply.result() for reply in replies]
        self._statuses = [status for _, status in answers]
        in_order = np.argsort([status.incarnation for status in self._statuses])  # of their ids
        drawn = [(draw, shares[i]) for i in in_order if (draw := answers[i][0])]
        if sum(len(draw.keys) for draw, _ in drawn) < shape[0] * shape[1]:
            raise UnreachableError("A shard has come back empty.")
        keys = np.concatenate([draw.keys for draw, _ in drawn])
        transitions = np.concatenate([draw.transitions for draw, _ in drawn])
        # (N · P)^-β, where N cancels as each batch is divided by its largest.
        weights = (
            np.concatenate([share * draw.probabilities for draw, share in drawn]) ** -self._beta
        )
        self._beta = min(self._beta + shape[0] * self._beta_rise, 1)
        whole = Sample(
            keys,
            stack_ids(transitions, self._stack),
            transitions["action"],
            transitions["reward"],
            transitions["discount"],
            weights.astype(np.float32),
            FrameTable.join([draw.frames for draw, _ in drawn]),
        )
        samples = map(whole.rows, self._rng.permutation(len(keys)).reshape(shape))
        return [replace(sample, weight=sample.weight / sample.weight.max()) for sample in samples]
