import copy

import numpy as np
import pytest
import safetensors.torch
import torch

from qfleet.config.choices import flatten
from qfleet.core.board.messages import Activity, Counts
from qfleet.core.experience import Sample
from qfleet.core.frames import FrameTable
from qfleet.core.network import QNetwork
from qfleet.core.settings import NetworkSettings
from qfleet.learner.losses import squared
from qfleet.learner.target import TargetNetwork
from qfleet.replay_service.client import shard_statuses
from tests.parts import NUMBERS, Bench, step_until_idle

SMALL = {"replay.warmup": 200, "learner.batch_size": 16, "learner.target_sync_updates": 5}


def followed_bias(period, tau):
    """The target's bias after each update, as the online network's stays at 8."""
    online = QNetwork(NUMBERS, NetworkSettings(torso="linear"))
    target = TargetNetwork(online, "bf16", period, tau)
    online.head.linear.bias.data.fill_(8.0)
    return [target.follow(n) or target.working.head.linear.bias[0].item() for n in (1, 2, 3)]


def test_a_hard_sync_copies_once_a_period():
    assert followed_bias(period=2, tau=1.0) == [0, 8, 8]


def test_polyak_averaging_moves_at_every_update():
    assert followed_bias(period=2, tau=0.5) == [4, 6, 7]


def warmed_up(bench):
    step_until_idle(bench.role("actor"))
    return bench.role("learner")


def is_published(bench, network):
    published = safetensors.torch.load(bench.board.weights().data)
    return all(
        torch.equal(published[name], own.cpu()) for name, own in network.state_dict().items()
    )


@pytest.mark.parametrize("broadcast", ["target", "online"])
def test_each_sync_publishes_a_new_version_of_the_chosen_network(tmp_path, broadcast):
    settings = SMALL | {"learner.target_tau": 0.1, "learner.broadcast": broadcast}
    with Bench(tmp_path, "CartPole-v1", settings) as bench:
        learner, versions = warmed_up(bench), []
        for _ in range(10):
            assert learner.step() is Activity.WORKING
            versions.append(bench.board.weights().version)
        assert versions == [1, 1, 1, 1, 2, 2, 2, 2, 2, 3]
        assert is_published(bench, learner._target.exact) == (broadcast == "target")
        assert is_published(bench, learner._online.exact) == (broadcast == "online")


@pytest.mark.parametrize(("tau", "network"), [(1, "_online"), (0.1, "_target")])
def test_the_last_weights_are_the_online_networks_or_else_their_average(tmp_path, tau, network):
    with Bench(
        tmp_path, "CartPole-v1", SMALL | {"limits.updates": 7, "learner.target_tau": tau}
    ) as bench:
        learner = warmed_up(bench)
        assert step_until_idle(learner) is Activity.WAITING
        bench.order(stop=True)
        assert learner.step() is Activity.DONE
        assert (bench.board.weights().last, bench.board.weights().updates) == (True, 7)
        assert is_published(bench, getattr(learner, network).exact)


def test_the_first_weights_carry_a_normaliser_fitted_to_the_warm_up(tmp_path):
    with Bench(tmp_path, "tests.envs:Counter-v0", SMALL | {"env.kwargs.length": 2}) as bench:
        warmed_up(bench).step()
        published = safetensors.torch.load(bench.board.weights().data)
    # Observations are 0 and 1 in turn.
    assert published["encoder.mean"].item() == pytest.approx(0.5, abs=0.06)
    assert published["encoder.scale"].item() == pytest.approx(2, abs=0.06)


def test_errors_reach_the_shard_as_priorities(tmp_path):
    settings = SMALL | {
        "replay.alpha": 1,
        "env.kwargs.length": 1,
        "env.kwargs.pay": 50,
        "learner.value_unit": 1,
    }
    with Bench(tmp_path, "tests.envs:Counter-v0", settings) as bench:
        learner = warmed_up(bench)
        [before] = shard_statuses(bench.shards)
        step_until_idle(learner)
        [after] = shard_statuses(bench.shards)
    assert before.mass == before.transitions  # a priority of 1 each
    assert 20 < after.mass / after.transitions <= 51  # most are now near the error of 50


def gradient_after_update(tmp_path, weight, max_norm):
    """Two terminal transitions, one for each action, whose errors are far beyond Huber's 1."""
    settings = {"network.torso": "linear", "network.dueling": False, "algorithm.loss": "huber"}
    frames = FrameTable(np.arange(1), np.zeros((1, 4), np.float32))
    reward, discount, weight = np.float32([[9, 9], [0, 0], weight])
    both = np.arange(2)
    sample = Sample(both, np.zeros((2, 2, 1), int), both, reward, discount, weight, frames)
    with Bench(
        tmp_path, "CartPole-v1", settings | {"learner.max_gradient_norm": max_norm}
    ) as bench:
        learner = bench.role("learner")
        learner._update(sample)
        return learner._online.exact.head.linear.bias.grad.tolist()


def test_importance_weights_scale_each_samples_gradient(tmp_path):
    assert gradient_after_update(tmp_path, [0.6, 0.8], 10) == pytest.approx([-0.3, -0.4])


def test_the_learning_rate_falls_in_a_straight_line_and_then_stays(tmp_path):
    falling = {"learning_rate": 0.01, "learning_rate_end_share": 0.2}
    falling["learning_rate_decay_updates"] = 4
    with Bench(tmp_path, "CartPole-v1", SMALL | flatten({"learner": falling})) as bench:
        learner, rates = warmed_up(bench), []
        for _ in range(6):
            learner.step()
            rates.append(learner._optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([0.01, 0.008, 0.006, 0.004, 0.002, 0.002])


def test_the_gradient_is_clipped_to_its_norm(tmp_path):
    clipped = gradient_after_update(tmp_path, [0.6, 0.8], 0.05)
    assert clipped == pytest.approx([-0.03, -0.04], rel=1e-4)


@pytest.mark.parametrize(
    ("slices", "precision", "tolerance"), [(1, "fp32", 1e-4), (3, "fp32", 1e-4), (2, "bf16", 0.1)]
)
def test_slices_and_rounding_follow_a_plain_training_loop(tmp_path, slices, precision, tolerance):
    settings = {"learner.slices": slices, "learner.precision": precision, "learner.adam_epsilon": 1}
    pictures = {"env.kwargs.shape": [4, 40, 40], "learner.learning_rate": 0.01}
    with Bench(tmp_path, "tests.envs:Lamp-v0", SMALL | settings | pictures) as bench:
        learner = warmed_up(bench)
        learner._check_in()
        plain, start = (copy.deepcopy(learner._online.exact) for _ in range(2))
        optimizer = torch.optim.Adam(plain.parameters(), 0.01, eps=1)
        for sample in list(learner._feed._arrived)[:3]:
            batch = learner._feed.to_device(sample)
            loss = squared(batch, plain, start, settings=bench.job.settings.algorithm)
            optimizer.zero_grad()
            (loss.per_sample * batch.weight).mean().backward()
            optimizer.step()
            priority = learner._update(sample)
            torch.testing.assert_close(priority, loss.priority, rtol=0, atol=tolerance)
    first, expected, got = (
        torch.cat([parameter.detach().flatten() for parameter in network.parameters()])
        for network in (start, plain, learner._online.exact)
    )
    assert (got - expected).norm() < tolerance * (expected - first).norm()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_learner_made_from_a_state_makes_the_updates_that_the_first_would_have(
    tmp_path, monkeypatch, device
):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)  # or its sums vary in order
    falling = {"learner.learning_rate_end_share": 0.1, "learner.learning_rate_decay_updates": 9}
    settings = SMALL | falling | {"env.kwargs.shape": [4, 40, 40], "learner.target_tau": 0.1}
    settings |= {"learner.device": device, "learner.frame_cache": False}  # the two share samples
    with Bench(tmp_path, "tests.envs:Lamp-v0", settings) as bench:
        first = warmed_up(bench)
        for _ in range(3):
            first.step()
        first._post_state()
        state = bench.board.learner_state()
        counts = Counts(updates=state.updates, samples=state.samples)
        second = bench.role("learner", state=state.data, incarnation=1, counts=counts)
        for sample in first._feed._replay.sample(2, 16).result():
            first._update(sample)
            second._update(sample)
        torch.testing.assert_close(
            first._online.exact.state_dict(), second._online.exact.state_dict()
        )
        assert (state.updates, second._samples) == (3, 80)
        second.step()
        assert bench.board.weights().incarnation == 1


def test_diverged_weights_fail_the_learner_and_are_never_published(tmp_path):
    settings = SMALL | {"learner.learning_rate": 1e38, "network.torso": "linear"}
    with Bench(tmp_path, "CartPole-v1", settings) as bench:
        with pytest.raises(FloatingPointError, match="learning_rate"):
            step_until_idle(warmed_up(bench))
        published = safetensors.torch.load(bench.board.weights().data)
    assert all(tensor.isfinite().all() for tensor in published.values())
