"""Makes any number of shards look like one replay memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qfleet.core.experience import Chunk, Sample
from qfleet.core.frames import FrameTable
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
)
from qfleet.replay_service.transitions import stack_ids

_LEAST_PRIORITY = 1e-6  # so that a transition with no error can still be drawn


def shard_statuses(shards: Sequence[ShardLink]) -> list[ShardStatus]:
    replies = [shard.call(Shard.status) for shard in shards]
    return [reply.result() for reply in replies]


@dataclass(frozen=True)
class _Fetch:
    result: Callable[[], list[Sample]]


class ReplayClient:
    """P(i) = pᵢ^α / Σp^α over all shards: a draw picks a shard by its mass, then a transition.

    Masses are those of each shard's last reply. Importance weights use the probability that the
    draw really had, so they stay exact while the masses move.
    """

    def __init__(
        self,
        shards: Sequence[ShardLink],
        stack: int,
        beta: float,
        rng: np.random.Generator,
        first_shard: int = 0,
    ) -> None:
        self._shards = shards
        self._stack = stack
        self._beta = beta
        self._rng = rng
        self._turn = first_shard
        self._masses = np.zeros(len(shards))
        self._highest_priority = FIRST_PRIORITY
        self._keys, self._priorities = np.empty(0, np.int64), np.empty(0)

    def insert(self, chunk: Chunk) -> None:
        """Returns once a shard has the chunk, so what is counted as inserted can be sampled."""
        self._shards[self._turn % len(self._shards)].call(Shard.insert, chunk).result()
        self._turn += 1

    def reprioritize(self, keys: Array, errors: Array) -> None:
        priorities = np.abs(errors).astype(np.float64) + _LEAST_PRIORITY
        self._highest_priority = float(priorities.max(initial=self._highest_priority))
        self._keys = np.concatenate([self._keys, keys])
        self._priorities = np.concatenate([self._priorities, priorities])

    def sample(self, batches: int, batch_size: int) -> Pending[list[Sample]]:
        if not self._masses.all():  # a shard that was empty may have been filled since
            self._masses[:] = [status.mass for status in shard_statuses(self._shards)]
        shares = self._masses / self._masses.sum()
        counts = self._rng.multinomial(batches * batch_size, shares)
        owners = self._keys // IDS_PER_SHARD
        replies = []
        for index, shard in enumerate(self._shards):
            own = owners == index
            priorities = Priorities(self._keys[own], self._priorities[own], self._highest_priority)
            replies.append(shard.call(Shard.exchange, priorities, int(counts[index])))
        self._keys, self._priorities = self._keys[:0], self._priorities[:0]
        return _Fetch(partial(self._merge, replies, shares, batches))

    def _merge(
        self, replies: list[Pending[tuple[Draw | None, ShardStatus]]], shares: Array, batches: int
    ) -> list[Sample]:
        answers = [reply.result() for reply in replies]
        self._masses[:] = [status.mass for _, status in answers]
        draws = [draw for draw, _ in answers if draw]
        keys = np.concatenate([draw.keys for draw in draws])
        within_shard = np.concatenate([draw.probabilities for draw in draws])
        # (N · P)^-β, where N cancels as each batch is divided by its largest.
        weights = (shares[keys // IDS_PER_SHARD] * within_shard) ** -self._beta
        transitions = np.concatenate([draw.transitions for draw in draws])
        drawn = Sample(
            keys,
            stack_ids(transitions, self._stack),
            transitions["action"],
            transitions["reward"],
            transitions["discount"],
            weights.astype(np.float32),
            FrameTable.join([draw.frames for draw in draws]),
        )
        samples = map(drawn.rows, self._rng.permutation(len(keys)).reshape(batches, -1))
        return [replace(sample, weight=sample.weight / sample.weight.max()) for sample in samples]
