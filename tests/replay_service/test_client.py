import numpy as np
import pytest
from scipy.stats import chisquare

from qfleet.core.errors import UnreachableError
from qfleet.core.frames import FrameCodec
from qfleet.replay_service.client import ReplayClient, ReplayInserter, shard_statuses
from qfleet.replay_service.links import DirectLink
from qfleet.replay_service.shard import IDS_PER_SHARD, Shard
from tests.parts import NUMBERS, numbered_chunk, numbers_shard, stamp

BETA = 0.4


def memory(sizes, alpha):
    """A client, its shards, and the keys of transitions whose rewards are 0, 1, 2, …"""
    links = [DirectLink(numbers_shard(index, alpha=alpha)) for index in range(len(sizes))]
    keys = []
    for index, size in enumerate(sizes):
        if size:
            links[index].call(Shard.insert, numbered_chunk(len(keys), size), stamp())
            keys += range(index * IDS_PER_SHARD, index * IDS_PER_SHARD + size)
    return ReplayClient(links, 1, BETA, np.random.default_rng(7)), links, np.array(keys)


def counts(samples, size):
    return np.bincount(np.concatenate([s.reward for s in samples]).astype(int), minlength=size)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 1.0])
def test_sampling_over_unevenly_filled_shards_follows_the_priorities(alpha):
    client, _, keys = memory([3, 0, 90, 27], alpha)
    errors = np.random.default_rng(1).uniform(0.1, 3, 120)
    errors[:3] *= 20  # the smallest shard holds the largest priorities
    client.sample(1, 1, (keys, errors)).result()  # which carries them to the shards

    samples = client.sample(400, 250).result()

    probability = errors**alpha / (errors**alpha).sum()
    assert chisquare(counts(samples, 120), probability * 100_000).pvalue > 0.01
    assert chisquare(counts(samples[:100], 120), probability * 25_000).pvalue > 0.01
    for sample in samples[:5]:
        weight = (120 * probability[sample.reward.astype(int)]) ** -BETA
        np.testing.assert_allclose(sample.weight, weight / weight.max(), rtol=1e-4)


def test_weights_use_the_probability_that_a_draw_really_had_while_masses_move():
    client, _, keys = memory([2, 2], alpha=1.0)
    client.sample(1, 1).result()

    [sample] = client.sample(1, 20_000, (keys, np.array([30.0, 10.0, 1.0, 1.0]))).result()

    # The shards still had even shares, and the first split its own 3 to 1.
    probability = np.array([3 / 8, 1 / 8, 1 / 4, 1 / 4])
    assert chisquare(counts([sample], 4), probability * 20_000).pvalue > 0.01
    weight = (probability / probability.min()) ** -BETA
    np.testing.assert_allclose(sample.weight, weight[sample.reward.astype(int)], rtol=1e-4)


def test_new_transitions_get_the_highest_priority_of_the_whole_fleet():
    client, links, keys = memory([2, 2], alpha=1.0)
    client.sample(1, 1, (keys[:1], np.array([50.0]))).result()
    links[1].call(Shard.insert, numbered_chunk(4, 1), stamp())
    assert shard_statuses(links)[1].mass == pytest.approx(1 + 1 + 50)


def test_inserts_go_to_each_shard_in_turn_and_are_sampled_at_once():
    client, links, _ = memory([0, 0, 0], alpha=0.0)
    inserter = ReplayInserter(links, actor=0, incarnation=0)
    for first in range(0, 30, 10):
        inserter.insert(numbered_chunk(first, 10))
        assert counts(client.sample(1, 1000).result(), first + 10).all()
    assert [status.transitions for status in shard_statuses(links)] == [10, 10, 10]


def test_sampling_goes_on_rightly_after_a_shard_is_replaced():
    client, links, keys = memory([50, 50], alpha=1.0)
    client.sample(1, 1).result()
    links[0] = DirectLink(numbers_shard(index=2, alpha=1.0))  # its ids now come after the other's
    with pytest.raises(UnreachableError):
        client.sample(1, 100, (keys, np.full(100, 2.0))).result()
    links[0].call(Shard.insert, numbered_chunk(0, 50), stamp())
    [sample] = client.sample(1, 20_000).result()
    assert chisquare(counts([sample], 100)).pvalue > 0.01  # the new ones got the highest, 2
    assert (
        FrameCodec(NUMBERS).unpack(sample.frames, sample.frame_ids)[0, :, 0] == sample.reward
    ).all()
