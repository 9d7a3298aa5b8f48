import os
import subprocess
import sys

import pytest

from qfleet.config.hardware import Hardware, Node
from qfleet.config.resolve import resolve
from tests.machine import ROOT, need_program

PICTURES = {"env.kwargs.shape": [84, 84, 4], "learner.device": "cpu"}


def planned(cores, target="tests.envs:Lamp-v0", choices=PICTURES):
    return resolve(target, choices, Hardware(cores, 2**40)).settings


@pytest.mark.parametrize("cores", [2, 4, 8, 16])
def test_images_use_every_core_and_no_more(cores):
    settings = planned(cores, "pong", {})  # whose cost is not measured
    assert settings.fleet.actors + settings.learner.threads == cores


@pytest.mark.parametrize(
    ("target", "network"),
    [("pong", {"network.torso": "nature"}), ("CartPole-v1", {"network.mlp_units": 1024})],
)
def test_a_learner_that_has_most_of_the_work_gets_every_core(target, network):
    settings = planned(
        2, target, network | {"replay.samples_per_insert": 8, "learner.device": "cpu"}
    )
    assert (settings.learner.slices, settings.learner.threads, settings.fleet.actors) == (2, 1, 1)


@pytest.mark.parametrize("actors", [1, 4, 64, 1000])
def test_what_is_in_flight_stays_small_beside_the_warm_up_as_the_fleet_grows(actors):
    settings = planned(64, "CartPole-v1", {"fleet.actors": actors})
    fleet = settings.fleet
    assert fleet.actors * fleet.envs_per_actor * fleet.chunk_steps <= settings.replay.warmup / 2
    assert settings.replay.warmup <= settings.replay.capacity / 2


def test_the_default_warm_up_fits_a_small_capacity():
    assert planned(2, "CartPole-v1", {"replay.capacity": 600}).replay.warmup == 300


def test_a_limit_that_is_given_replaces_the_default_ones():
    assert planned(2, "CartPole-v1", {}).limits.score == 475
    limits = planned(2, "CartPole-v1", {"limits.updates": 5}).limits
    assert limits.model_dump(exclude_none=True) == {"updates": 5}


def test_affinity_limits_the_cores():
    need_program("taskset")
    code = "from qfleet.config.hardware import Hardware; print(Hardware.detect().cores)"
    command = ["taskset", "-c", str(min(os.sched_getaffinity(0))), sys.executable, "-c", code]
    assert subprocess.check_output(command, text=True) == "1\n"


def on_a_gpu_host(target, choices):
    host = Node("gpu", "", 16, 1, 2**37)
    return resolve(target, choices, Hardware(16, 2**37, (host,), learner_has_bf16=True)).settings


def test_a_gpu_host_gives_its_cores_to_the_emulator_and_the_rest_to_the_gpu():
    settings = on_a_gpu_host("pong", {})
    learner, fleet = settings.learner, settings.fleet
    assert (fleet.actors, fleet.envs_per_actor, learner.batch_size) == (14, 32, 512)
    assert (learner.frame_cache, learner.cuda_graph, fleet.shared_inference) == (True, True, True)
    assert fleet.actors * fleet.envs_per_actor * fleet.chunk_steps <= settings.replay.warmup / 4


@pytest.mark.parametrize("limit", [{"steps": 50_000}, {"updates": 1000}, {"seconds": 30}])
def test_a_users_loss_is_never_recorded_as_a_graph_and_a_short_run_still_learns(limit):
    loss = f"{ROOT}/examples/custom_loss.py:dqn_reg"
    limits = {f"limits.{unit}": count for unit, count in limit.items()}
    settings = on_a_gpu_host("pong", {"algorithm.loss": loss, **limits})
    assert (settings.learner.cuda_graph, settings.learner.frame_cache) == (False, True)
    assert settings.replay.warmup <= 10_000


@pytest.mark.parametrize(
    ("target", "is_brisk"),
    [("CartPole-v1", True), ("FrozenLake-v1", False), ("tests.envs:Slow-v0", False)],
)
def test_only_cheap_vectors_get_the_brisk_recipe(target, is_brisk):
    assert (resolve(target, {}).settings.learner.target_tau > 0.1) == is_brisk
