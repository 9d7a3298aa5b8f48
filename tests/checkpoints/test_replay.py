"""Replay through a store and back, against what the shards themselves hold."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qfleet.checkpoints.replay import restore_shards, save_shard
from qfleet.core.experience import Chunk
from qfleet.core.frames import FrameCodec, FrameTable
from qfleet.core.settings import AlgorithmSettings
from qfleet.replay_service.links import DirectLink
from qfleet.replay_service.shard import Priorities, Shard
from qfleet.replay_service.transitions import stack_ids
from qfleet.storage.store import Store
from tests.parts import NUMBERS, numbered_chunk, plain, stamp

STACKS = plain((32, 32), "uint8", stack=4)


class Memory:
    """Transition i has the reward i, the priority i + 1, and frames numbered from i on."""

    def __init__(self, spaces, shards, capacity, first_incarnation=0):
        self.spaces, self.codec, self.inserted = spaces, FrameCodec(spaces), 0
        algorithm, rng = AlgorithmSettings(n_step=1), np.random.default_rng(0)
        self.shards = [
            Shard(first_incarnation + i, (capacity + i) // shards, 0.5, spaces, algorithm, rng)
            for i in range(shards)
        ]
        self.links = list(map(DirectLink, self.shards))
        for shard in self.shards:
            shard.open()

    def insert(self, index, count):
        shard, first = self.shards[index % len(self.shards)], self.inserted
        numbers = np.arange(first, first + count + self.spaces.stack).astype(self.spaces.dtype)
        frames = np.multiply.outer(numbers, np.ones(self.spaces.frame_shape, numbers.dtype))
        shard.insert(Chunk(numbered_chunk(first, count).steps, self.codec.pack(frames)), stamp())
        keys = np.array(shard._held)
        shard.exchange(Priorities(keys, shard._transitions[keys]["reward"] + 1, 1, 0), 0)
        self.inserted += count

    def contents(self):
        found = []
        for shard in self.shards:
            if len(keys := np.array(shard._held)):
                transitions = shard._transitions[keys]
                frame_ids = stack_ids(transitions, self.spaces.stack)
                blocks = self.codec.blocks_of(frame_ids)
                s, next_s = self.codec.unpack(FrameTable(blocks, shard._blocks[blocks]), frame_ids)
                priorities = (shard._sampler.mass(keys) ** 2).round(2)
                found += zip(
                    transitions["reward"],
                    priorities,
                    map(bytes, s),
                    map(bytes, next_s),
                    strict=True,
                )
        return sorted(found)

    def save(self, store, stored):
        saved = [
            save_shard(link, stored.get(i, []), store.put) for i, link in enumerate(self.links)
        ]
        stored |= {i: own for i, (_, own) in enumerate(saved)}
        return SimpleNamespace(shards=[part for part, _ in saved], spaces=self.spaces)


@settings(max_examples=40)
@given(
    spaces=st.sampled_from([NUMBERS, STACKS]),
    shards=st.lists(st.integers(1, 4), min_size=3, max_size=3),
    capacity=st.integers(4, 150),
    rounds=st.lists(st.lists(st.integers(1, 40), max_size=5), min_size=1, max_size=3),
)
def test_any_number_of_shards_gets_back_the_very_transitions_and_priorities(
    tmp_path_factory, spaces, shards, capacity, rounds
):
    store, stored = Store.local(tmp_path_factory.mktemp("store")), {}
    memory = Memory(spaces, shards[0], capacity)
    for life, count in enumerate(shards[1:], 1):
        for sizes in rounds:
            for index, size in enumerate(sizes):
                memory.insert(index, size)
            manifest = memory.save(store, stored)
        before, memory = memory, Memory(spaces, count, capacity, first_incarnation=10 * life)
        stored, lost = restore_shards(store, manifest, memory.links, range(count))
        assert (memory.contents(), lost) == (before.contents(), 0)
        memory.inserted = before.inserted


def test_a_checkpoint_writes_only_what_is_new_even_after_a_restore(tmp_path):
    store, stored, memory = Store.local(tmp_path), {}, Memory(NUMBERS, 1, 100)
    objects = []
    for _ in range(3):
        memory.insert(0, 40)
        manifest = memory.save(store, stored)
        objects.append([piece.object for piece in manifest.shards[0].pieces])
    assert [(p.skip, p.count) for p in manifest.shards[0].pieces] == [(20, 20), (0, 40), (0, 40)]
    assert (objects[2][:1], objects[2][:2]) == (objects[0], objects[1])
    again = Memory(NUMBERS, 1, 100, first_incarnation=1)
    stored, _ = restore_shards(store, manifest, again.links, [0])
    assert again.save(store, stored).shards[0].pieces == manifest.shards[0].pieces


def test_a_shard_that_works_on_during_a_checkpoint_is_saved_as_of_one_moment(tmp_path, monkeypatch):
    monkeypatch.setattr("qfleet.replay_service.shard._SEGMENT_BYTES", 1500)
    store, memory, moments = Store.local(tmp_path), Memory(NUMBERS, 1, 200), []
    memory.insert(0, 200)

    def put_as_chunks_come(data):
        moments.append(memory.contents())
        memory.insert(0, 9)
        return store.put(data)

    part, _ = save_shard(memory.links[0], [], put_as_chunks_come)
    again = Memory(NUMBERS, 1, 200)
    restore_shards(store, SimpleNamespace(shards=[part], spaces=NUMBERS), again.links, [0])
    assert len(moments) > 8
    assert again.contents() == moments[-2]  # the last is of writing the priorities


@pytest.mark.parametrize("shards", [1, 3])
def test_a_smaller_capacity_keeps_the_newest(tmp_path, shards):
    store, memory, smaller = (
        Store.local(tmp_path),
        Memory(NUMBERS, 1, 90),
        Memory(NUMBERS, shards, 30),
    )
    stored = {}
    for _ in range(3):
        memory.insert(0, 30)
        manifest = memory.save(store, stored)
    restore_shards(store, manifest, smaller.links, range(shards))
    assert smaller.contents() == memory.contents()[60:]
