"""Shared inference, over real sockets."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from qfleet.actors import shared_inference
from qfleet.actors.shared_inference import SharedInference
from qfleet.core.policy import Policy
from qfleet.core.settings import NetworkSettings
from qfleet.learner.graphs import RECORDING
from qfleet.learner.inference_server import InferenceServer
from tests.parts import Bench, plain, step_until_idle

SPACES = plain((40, 40), "uint8", 3, stack=4, layout="hw")


def policy(seed):
    torch.manual_seed(seed)
    made = Policy(SPACES, NetworkSettings(torso="small"))
    made.network.encoder.scale.fill_(1 / 64)
    return made


def pictures(count, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, 4, 40, 40), dtype=np.uint8)


def assert_answers_as(client, expected, observations):
    got = client.q_values_packed(observations)
    np.testing.assert_allclose(got, expected.q_values_packed(observations), atol=1e-3)


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    monkeypatch.setattr(shared_inference, "_RETRY_SECONDS", 0)


@pytest.fixture
def here():
    """The test's own folder, by a path that is short enough for a socket."""
    return Path()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("recorded_rows", [0, 6])
def test_each_of_many_actors_gets_its_own_values_from_the_latest_weights(
    here, device, recorded_rows, monkeypatch
):
    monkeypatch.setattr(shared_inference, "_ANSWER_SECONDS", 60)  # a GPU's first pass is slow
    served, own = policy(0), policy(0)
    served.network.to(device)

    def act(actor, expected):
        with closing(SharedInference(own, 8, here)) as client:
            for step in range(10):
                assert_answers_as(client, expected, pictures(1 + step % 8, 10 * actor + step))

    with (
        closing(InferenceServer(served, here, recorded_rows)) as server,
        ThreadPoolExecutor(4) as actors,
    ):
        for published in (policy(1), policy(2)):
            server.follow(published.network.dump_weights())
            list(actors.map(act, range(4), [published] * 4))


def test_an_actor_uses_its_own_policy_while_no_learner_answers(here):
    own, published = policy(0), policy(1)
    with closing(SharedInference(own, 2, here)) as client:
        for _ in range(2):
            assert_answers_as(client, own, pictures(2))
            with closing(InferenceServer(policy(0), here)) as server:
                server.follow(published.network.dump_weights())
                assert_answers_as(client, published, pictures(2))
                client._line.settimeout(0.05)
                with RECORDING:  # which holds the server up
                    assert_answers_as(client, own, pictures(2, seed=1))
                assert_answers_as(client, published, pictures(2, seed=2))


def test_a_failure_of_the_server_fails_the_learner(here):
    own = policy(0)
    with closing(InferenceServer(policy(0), here)) as server:
        server.follow(b"not weights")
        with closing(SharedInference(own, 2, here)) as client:
            assert_answers_as(client, own, pictures(2))
        server._serving.exception()
        with pytest.raises(Exception, match="header"):
            server.follow(b"")


def test_an_actor_of_a_run_acts_through_its_learner(here):
    settings = {"replay.warmup": 200, "fleet.shared_inference": True}
    with Bench(here, "Taxi-v4", settings) as bench:
        actor = bench.role("actor")
        step_until_idle(actor)
        step_until_idle(bench.role("learner"))
        actor._policy.q_values_packed = None  # so that using its own would fail
        before = bench.reports()["actor 0"].counts.env_steps
        step_until_idle(actor)
        assert bench.reports()["actor 0"].counts.env_steps > before
