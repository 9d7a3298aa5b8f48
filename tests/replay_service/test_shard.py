import tracemalloc

import numpy as np
import pytest

from qfleet.core.experience import Chunk
from qfleet.core.frames import FrameCodec
from qfleet.core.settings import AlgorithmSettings
from qfleet.replay_service.shard import IDS_PER_SHARD, Priorities, Shard, Stamp
from qfleet.replay_service.transitions import stack_ids
from tests.parts import NUMBERS, numbered_chunk, numbers_shard, plain, stamp


def priorities(keys=(), values=(), for_new=1.0, learner=0):
    return Priorities(np.array(keys, np.int64), np.array(values, float), for_new, learner)


@pytest.mark.parametrize("alpha", [0.0, 0.5])
@pytest.mark.parametrize("chunk_size", [7, 25])
def test_a_full_shard_holds_just_the_newest_transitions_with_their_frames(alpha, chunk_size):
    shard = numbers_shard(index=3, capacity=10, alpha=alpha)
    for first in range(0, 175, chunk_size):
        shard.insert(numbered_chunk(first, chunk_size), stamp())
    draw, status = shard.exchange(priorities(), 500)
    s, next_s = FrameCodec(NUMBERS).unpack(draw.frames, stack_ids(draw.transitions, 1))[..., 0]
    assert status.transitions == 10
    assert set(s) == set(range(165, 175))
    assert (draw.transitions["reward"] == s).all()
    assert (next_s == s + 1).all()


def test_a_priority_for_an_evicted_key_does_not_land_on_its_successor():
    shard = numbers_shard(capacity=4, alpha=1.0)
    shard.insert(numbered_chunk(0, 6), stamp())  # keys 2 to 5 remain, and 4 has the slot that 0 had
    _, status = shard.exchange(priorities([0, 3], [1000, 5]), 0)
    assert status.mass == 1 + 5 + 1 + 1


def test_a_chunk_counts_once_and_none_counts_from_an_actor_that_was_replaced():
    shard, sizes = numbers_shard(), []
    for each in [(0, 0, 0), (0, 0, 0), (1, 1, 0), (0, 2, 0), (0, 0, 1), (0, 2, 1)]:
        shard.insert(numbered_chunk(0, 1), Stamp(*each))
        sizes.append(shard.status().transitions)
    assert sizes == [1, 1, 2, 3, 3, 4]


def test_priorities_for_an_earlier_shard_or_from_an_earlier_learner_are_dropped():
    shard = numbers_shard(index=1, capacity=4, alpha=1.0)
    shard.insert(numbered_chunk(0, 2), stamp())
    shard.exchange(priorities([0, IDS_PER_SHARD], [100, 5], learner=1), 0)
    _, status = shard.exchange(priorities([IDS_PER_SHARD + 1], [1000], 1000, learner=0), 0)
    assert (status.mass, status.new_priority) == (5 + 1, 1)


def test_memory_is_flat_once_full_and_the_bytes_reported_are_the_bytes_held():
    spaces = plain((64, 64), "uint8")
    rng, codec, steps = np.random.default_rng(0), FrameCodec(spaces), numbered_chunk(0, 63).steps
    frames = np.zeros((64, 64, 64), np.uint8)
    frames[:, :4] = rng.integers(256, size=(64, 4, 64))
    tracemalloc.start()
    shard, held = Shard(0, 8192, 0.5, spaces, AlgorithmSettings(), rng), []
    shard.open()
    for _ in range(3):
        for _ in range(200):
            shard.insert(Chunk(steps, codec.pack(frames)), stamp())
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[2] == pytest.approx(held[0], rel=0.02)
    assert shard.status().bytes == pytest.approx(held[2], rel=0.03)
