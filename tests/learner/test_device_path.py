"""What a GPU's learner does differently, against the plain path. All but CUDA runs on a CPU."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qfleet.config.resolve import resolve
from qfleet.core.errors import BadInputError
from qfleet.core.frames import BlockSet, FrameCodec, FrameTable
from qfleet.core.network import QNetwork
from qfleet.learner.batch import Batch
from qfleet.learner.frame_cache import FrameCache
from qfleet.learner.losses import build_loss
from qfleet.learner.transfers import Download, Uploader
from qfleet.replay_service.client import shard_statuses
from tests.parts import Bench, plain, step_until_idle

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
PLAIN = {"learner.frame_cache": False, "learner.cuda_graph": False}
TUNED = {"learner.frame_cache": True, "learner.cuda_graph": True}
PONG = {
    "replay.warmup": 400,
    "replay.samples_per_insert": 8,
    "fleet.actors": 1,
    "fleet.shards": 2,
    "fleet.envs_per_actor": 2,
    "fleet.chunk_steps": 50,
    "fleet.shared_inference": False,
    "learner.slices": 1,
    "learner.batch_size": 16,
    "learner.batches_per_fetch": 3,
    "learner.learning_rate": 1e-4,
    "learner.learning_rate_decay_updates": 8,
    "learner.target_sync_updates": 4,
    "limits.updates": 12,
}


def losses(directory, settings):
    directory.mkdir()
    with Bench(directory, "pong", PONG | settings) as bench:
        step_until_idle(bench.role("actor"))
        learner, found = bench.role("learner"), []
        for _ in range(12):
            learner.step()
            found.append(learner._figures.latest["loss"].item())
        return found


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "fp32", 1e-4),
        pytest.param("cuda", "fp32", 0.02, marks=pytest.mark.gpu),
        pytest.param("cuda", "bf16", 0.15, marks=pytest.mark.gpu),
    ],
)
def test_the_tuned_path_has_the_losses_of_the_plain_one_on_a_cpu(
    tmp_path, device, precision, tolerance
):
    same = {"replay.alpha": 0}  # so that rounding cannot change what is drawn
    expected = losses(tmp_path / "plain", same | PLAIN | {"learner.precision": "fp32"})
    own = {"learner.device": device, "learner.precision": precision}
    assert losses(tmp_path / "tuned", same | TUNED | own) == pytest.approx(expected, rel=tolerance)
    assert len(set(expected)) == len(expected)


@pytest.mark.parametrize("device", DEVICES)
def test_each_block_is_sent_once_and_priorities_come_back(tmp_path, device):
    settings = PONG | TUNED | {"learner.device": device, "limits.updates": 40}
    with Bench(tmp_path, "pong", settings) as bench:
        step_until_idle(bench.role("actor"))
        learner, sent = bench.role("learner"), []
        admit = learner._feed._cache.admit
        learner._feed._cache.admit = lambda ids, table: (
            sent.extend(table.block_ids),
            admit(ids, table),
        )
        step_until_idle(learner)
        shards = shard_statuses(bench.shards)
    assert len(sent) == len(set(sent)) > 20
    assert all(shard.mass < 0.8 * shard.transitions for shard in shards)  # each began at 1


def fetches_through_a_cache(device, frames_held, dtype, seed):
    codec, rng = FrameCodec(plain((40, 40), dtype, stack=4)), np.random.default_rng(seed)
    frames = rng.integers(2**16, size=(320, 40, 40)).astype(dtype)
    blocks, cache = codec.pack(frames), FrameCache(codec, frames_held, Uploader(device))
    for _ in range(12):
        ids = rng.integers(317, size=(2, rng.integers(1, 6), 1)) + np.arange(4)
        sent = BlockSet.of(cache.block_ids).lacking(codec.blocks_of(ids))
        cache.admit(ids, FrameTable(sent, blocks[sent]))
        assert np.array_equal(cache.stacks(ids).cpu(), frames[ids])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("frames_held", [0, 50, 200, 1000])
def test_a_cache_of_any_size_gives_the_very_frames(device, frames_held):
    for seed, dtype in enumerate(["uint8", "uint16", "uint32", "float32", "bool"]):
        fetches_through_a_cache(torch.device(device), frames_held, dtype, seed)


@given(st.sets(st.integers(0, 40)), st.lists(st.integers(-20, 70)))
def test_a_block_set_is_a_set(held, asked):
    blocks = BlockSet.of(np.array(sorted(held), np.int64) + 2**41)
    lacking = blocks.lacking(np.array(asked, np.int64) + 2**41) - 2**41
    assert lacking.tolist() == [each for each in asked if each not in held]


def test_errors_that_a_busy_device_has_not_given_yet_ride_on_the_next_fetch(tmp_path, monkeypatch):
    monkeypatch.setattr(Download, "has_arrived", False)
    settings = {"replay.warmup": 200, "learner.batch_size": 4, "learner.batches_per_fetch": 1}
    with Bench(tmp_path, "CartPole-v1", settings) as bench:
        step_until_idle(bench.role("actor"))
        learner, sent, served = bench.role("learner"), [], []
        feed, sample = learner._feed, learner._feed._replay.sample
        learner.step()
        feed._replay.sample = lambda *given: (sent.append(given[2]), sample(*given))[1]
        for _ in range(4):
            served.append(feed._served_keys[-1].tolist())
            learner.step()
    assert [errors and errors[0].tolist() for errors in sent] == [None, *served[:3]]


@pytest.mark.parametrize("head", ["scalar", "c51", "qr", "iqn"])
@pytest.mark.parametrize(("target", "munchausen"), [("pong", False), ("Taxi-v4", True)])
def test_no_built_in_loss_reads_a_value_on_the_host(head, target, munchausen):
    """A graph could not record that. Tensors with no values raise at any such read."""
    family = {"network.head": head, "algorithm.munchausen": munchausen, "network.noisy": True}
    job = resolve(target, family | {"network.value_rescaling": True})
    spaces = job.task.spaces
    network = QNetwork(spaces, job.settings.network).to("meta")
    parts = spaces.split(spaces.blank(5))
    observation = {name: torch.from_numpy(each).to("meta") for name, each in parts.items()}
    ones = torch.ones(5, device="meta")
    batch = Batch(observation, ones.long(), ones, ones, observation, ones)
    loss = build_loss(job.settings.algorithm)(batch, network, network)
    loss.per_sample.sum().backward()
    assert all(each.is_meta for each in (loss.priority, *loss.metrics.values()))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learner.frame_cache": True}, "1 KiB or more"),
        ({"learner.cuda_graph": True, "learner.optimizer": "sgd"}, "adam or adamw"),
        ({"fleet.shared_inference": True, "runtime": "inline"}, "unrepeatable"),
    ],
)
def test_a_path_that_cannot_work_is_refused(settings, cause):
    with pytest.raises(BadInputError, match=cause):
        resolve("CartPole-v1", settings)
