"""One shard of the replay memory: it holds chunks, samples by priority and evicts the oldest."""

import os
import socket
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qfleet.core.errors import UnreachableError
from qfleet.core.experience import Chunk
from qfleet.core.frames import BlockSet, FrameCodec, FrameTable
from qfleet.core.settings import AlgorithmSettings
from qfleet.core.spaces import Array, Spaces
from qfleet.replay_service.ring import Ring
from qfleet.replay_service.samplers import PrioritizedSampler, Sampler, UniformSampler
from qfleet.replay_service.segments import Segment
from qfleet.replay_service.transitions import build_transitions, shifted, stack_ids

# Incarnation i numbers its keys and blocks from i * IDS_PER_SHARD, so no id is ever used twice.
IDS_PER_SHARD = 2**40
FIRST_PRIORITY = 1.0
_SEGMENT_BYTES = 16 * 2**20  # so that an export holds up other calls only briefly


class Stamp(NamedTuple):
    """Which chunk this is. An actor's stamps only ever rise."""

    actor: int
    incarnation: int
    number: int


@dataclass(frozen=True)
class Priorities:
    keys: Array
    values: Array
    for_new: float  # the fleet-wide priority of transitions that have not been sampled
    learner: int  # its incarnation


@dataclass(frozen=True)
class Draw:
    keys: Array
    probabilities: Array  # within this shard
    transitions: Array
    frames: FrameTable


@dataclass(frozen=True)
class ShardStatus:
    incarnation: int
    transitions: int
    capacity: int
    bytes: int
    mass: float
    new_priority: float
    host: str
    pid: int


@dataclass(frozen=True)
class Export:
    held: range
    keys: range  # of the segment
    segment: Segment | None
    priorities: Array | None  # of all that is held, once the segment reaches its end


class Shard:
    """It takes no chunk and gives no sample until it is opened, so that it is restored first."""

    def __init__(
        self,
        incarnation: int,
        capacity: int,
        alpha: float,
        spaces: Spaces,
        algorithm: AlgorithmSettings,
        rng: np.random.Generator,
    ) -> None:
        self._incarnation = incarnation
        self._capacity = capacity
        self._alpha = alpha
        self._spaces = spaces
        self._algorithm = algorithm
        self._rng = rng
        self._codec = FrameCodec(spaces)
        self._transitions = Ring(incarnation * IDS_PER_SHARD)
        self._blocks = Ring(incarnation * IDS_PER_SHARD)
        self._compressed_bytes = 0
        self._sampler: Sampler = PrioritizedSampler(capacity) if alpha else UniformSampler()
        self._new_priority = FIRST_PRIORITY
        self._stamps: dict[int, Stamp] = {}
        self._learner = 0
        self._is_open = False

    def restore(self, segment: Segment, priorities: Array | None) -> range:
        """Returns the keys that the transitions now have."""
        if priorities is not None:
            self._new_priority = max(self._new_priority, float(priorities.max()))
        return self._append(segment, self._new_priority if priorities is None else priorities)

    def open(self) -> None:
        self._is_open = True

    def insert(self, chunk: Chunk, stamp: Stamp) -> None:
        """A chunk that comes twice, or from an actor that has been replaced, is passed over."""
        self._check_open()
        if stamp.actor not in self._stamps or stamp > self._stamps[stamp.actor]:
            self._stamps[stamp.actor] = stamp
            transitions = build_transitions(chunk.steps, self._algorithm)
            self._append(Segment(transitions, chunk.blocks), self._new_priority)

    def exchange(
        self, priorities: Priorities, count: int, sent: BlockSet | None = None
    ) -> tuple[Draw | None, ShardStatus]:
        """Take new priorities, then draw. One call does both, since calls are dear.

        The draw leaves out the blocks that were `sent` before.
        """
        self._check_open()
        if priorities.learner >= self._learner:
            self._learner, keys = priorities.learner, priorities.keys
            held = (keys >= self._held.start) & (keys < self._held.stop)
            self._sampler.set_mass(keys[held], priorities.values[held] ** self._alpha)
            self._new_priority = max(self._new_priority, priorities.for_new)
        return self._draw(count, sent) if count and self._held else None, self.status()

    def export(self, first_key: int) -> Export:
        """The next segment from this key on, or from the oldest that is still held."""
        self._check_open()
        held = self._held
        count = max(_SEGMENT_BYTES * len(held) // max(self.status().bytes, 1), 1)
        start = max(first_key, held.start)
        keys, segment, priorities = range(start, min(start + count, held.stop)), None, None
        if keys:
            transitions = self._transitions[np.arange(keys.start, keys.stop)]
            segment = Segment.cut(transitions, self._blocks, self._spaces)
        if self._alpha and keys.stop == held.stop:
            mass = self._sampler.mass(np.arange(held.start, held.stop))
            priorities = (mass ** (1 / self._alpha)).astype(np.float32)
        return Export(held, keys, segment, priorities)

    def status(self) -> ShardStatus:
        size = len(self._transitions)
        index_bytes = self._transitions.nbytes + size * self._sampler.bytes_per_transition
        return ShardStatus(
            incarnation=self._incarnation,
            transitions=size,
            capacity=self._capacity,
            bytes=index_bytes + self._blocks.nbytes + self._compressed_bytes,
            mass=self._sampler.total_mass(self._held),
            new_priority=self._new_priority,
            host=socket.gethostname(),
            pid=os.getpid(),
        )

    @property
    def _held(self) -> range:
        return range(self._transitions.start, self._transitions.end)

    def _check_open(self) -> None:
        if not self._is_open:
            raise UnreachableError("A shard is being restored.")

    def _append(self, segment: Segment, priority: Array | float) -> range:
        first_key = self._transitions.end
        first_frame = self._blocks.end * self._codec.frames_per_block
        self._blocks.append(segment.blocks)
        self._compressed_bytes += self._heap_bytes(segment.blocks)
        keys = self._transitions.append(shifted(segment.transitions, first_frame))
        self._sampler.set_mass(keys, priority**self._alpha)
        self._evict()
        return range(first_key, self._transitions.end)

    def _draw(self, count: int, sent: BlockSet | None) -> Draw:
        keys, probabilities = self._sampler.draw(self._held, count, self._rng)
        transitions = self._transitions[keys]
        block_ids = self._codec.blocks_of(stack_ids(transitions, self._spaces.stack))
        block_ids = sent.lacking(block_ids) if sent else block_ids
        frames = FrameTable(block_ids, self._blocks[block_ids])
        return Draw(keys, probabilities, transitions, frames)

    def _evict(self) -> None:
        self._transitions.drop_before(self._transitions.end - self._capacity)
        oldest_frame = self._transitions[np.array(self._transitions.start)]["frame"]
        dropped = self._blocks.drop_before(int(oldest_frame) // self._codec.frames_per_block)
        self._compressed_bytes -= self._heap_bytes(dropped)

    def _heap_bytes(self, blocks: Array) -> int:
        return sum(map(sys.getsizeof, blocks)) if self._codec.compresses else 0
