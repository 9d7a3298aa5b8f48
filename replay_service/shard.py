"""One shard of the replay memory: it holds chunks, samples by priority and evicts the oldest."""

import os
import socket
import sys
from dataclasses import dataclass

import numpy as np

from qfleet.core.experience import Chunk
from qfleet.core.frames import FrameCodec, FrameTable
from qfleet.core.settings import AlgorithmSettings
from qfleet.core.spaces import Array, Spaces
from qfleet.replay_service.ring import Ring
from qfleet.replay_service.samplers import PrioritizedSampler, Sampler, UniformSampler
from qfleet.replay_service.transitions import build_transitions, stack_ids

# Shard i numbers its keys and blocks from i * IDS_PER_SHARD, so ids are unique across the fleet.
IDS_PER_SHARD = 2**44
FIRST_PRIORITY = 1.0


@dataclass(frozen=True)
class Priorities:
    keys: Array
    values: Array
    for_new: float  # the fleet-wide priority of transitions that have not been sampled


@dataclass(frozen=True)
class Draw:
    keys: Array
    probabilities: Array  # within this shard
    transitions: Array
    frames: FrameTable


@dataclass(frozen=True)
class ShardStatus:
    transitions: int
    capacity: int
    bytes: int
    mass: float
    host: str
    pid: int


class Shard:
    def __init__(
        self,
        index: int,
        capacity: int,
        alpha: float,
        spaces: Spaces,
        algorithm: AlgorithmSettings,
        rng: np.random.Generator,
    ) -> None:
        self._capacity = capacity
        self._alpha = alpha
        self._stack = spaces.stack
        self._algorithm = algorithm
        self._rng = rng
        self._codec = FrameCodec(spaces)
        self._transitions = Ring(index * IDS_PER_SHARD)
        self._blocks = Ring(index * IDS_PER_SHARD)
        self._compressed_bytes = 0
        self._sampler: Sampler = PrioritizedSampler(capacity) if alpha else UniformSampler()
        self._new_priority = FIRST_PRIORITY

    def insert(self, chunk: Chunk) -> None:
        first_frame = self._blocks.end * self._codec.frames_per_block
        self._blocks.append(chunk.blocks)
        self._compressed_bytes += self._heap_bytes(chunk.blocks)
        keys = self._transitions.append(
            build_transitions(chunk.steps, first_frame, self._algorithm)
        )
        self._sampler.set_mass(keys, self._new_priority**self._alpha)
        self._evict()

    def exchange(self, priorities: Priorities, count: int) -> tuple[Draw | None, ShardStatus]:
        """Take new priorities, then draw. One call does both, since calls are dear."""
        held = priorities.keys >= self._transitions.start
        self._sampler.set_mass(priorities.keys[held], priorities.values[held] ** self._alpha)
        self._new_priority = priorities.for_new
        return self._draw(count) if count else None, self.status()

    def status(self) -> ShardStatus:
        size = len(self._transitions)
        index_bytes = self._transitions.nbytes + size * self._sampler.bytes_per_transition
        return ShardStatus(
            transitions=size,
            capacity=self._capacity,
            bytes=index_bytes + self._blocks.nbytes + self._compressed_bytes,
            mass=self._sampler.total_mass(self._held),
            host=socket.gethostname(),
            pid=os.getpid(),
        )

    @property
    def _held(self) -> range:
        return range(self._transitions.start, self._transitions.end)

    def _draw(self, count: int) -> Draw:
        keys, probabilities = self._sampler.draw(self._held, count, self._rng)
        transitions = self._transitions[keys]
        block_ids = self._codec.blocks_of(stack_ids(transitions, self._stack))
        frames = FrameTable(block_ids, self._blocks[block_ids])
        return Draw(keys, probabilities, transitions, frames)

    def _evict(self) -> None:
        self._transitions.drop_before(self._transitions.end - self._capacity)
        oldest_frame = self._transitions[np.array(self._transitions.start)]["frame"]
        dropped = self._blocks.drop_before(int(oldest_frame) // self._codec.frames_per_block)
        self._compressed_bytes -= self._heap_bytes(dropped)

    def _heap_bytes(self, blocks: Array) -> int:
        return sum(map(sys.getsizeof, blocks)) if self._codec.compresses else 0
