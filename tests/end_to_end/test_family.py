"""The DQN family, plug-ins and presets, in whole runs."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from scipy.stats import wasserstein_distance

import qfleet
from qfleet.presets import FILES
from tests.end_to_end.commands import lines
from tests.machine import ROOT
from tests.problems import Coins, Endless

QUIET = {"quiet": True, "monitor": "off", "run_dir": "run"}
INLINE = {"runtime": "inline", "eval.episodes": 1, "replay.warmup": 200}


@pytest.mark.parametrize("head", ["scalar", "c51", "qr", "iqn"])
def test_each_head_learns_the_known_returns_with_masks_priorities_a_resume_and_export(head):
    settings = INLINE | {
        "network": {"head": head, "mlp_units": 64},
        "algorithm": {"gamma": 0.5, "n_step": 2},
        "exploration": {"epsilon_end": 0.8, "decay_steps": 1000},
        "learner": {"learning_rate": 0.005, "learning_rate_decay_updates": 1800},
        "learner.learning_rate_end_share": 0.02,
        "replay": {"alpha": 0.5, "beta": 1, "samples_per_insert": 4, "capacity": 24_000},
        "fleet.envs_per_actor": 32,
    }
    qfleet.train(Coins, updates=500, actors=2, shards=2, settings=settings, **QUIET)
    policy, mask = qfleet.load(qfleet.resume("run", updates=2000), latest=True), [1, 1, 0]
    q = policy.q_values_batch([0, 1], [mask, mask])
    np.testing.assert_allclose(q, [[2, 3, -np.inf], [1, 2, -np.inf]], rtol=0.05)
    if head != "scalar":
        values, probabilities = policy.distribution(0)
        for action, returns in enumerate(([1, 3], [0, 2, 4, 6])):
            # A prediction with the right mean and no spread would be off by 1 and by 2.
            assert wasserstein_distance(values[action], returns, probabilities[action]) < 0.3 * (
                1 + action
            )
    qfleet.export("run", "policy.onnx", latest=True)
    inputs = {"observation": np.arange(2), "action_mask": np.array([mask, mask], bool)}
    actions, exported = onnxruntime.InferenceSession("policy.onnx").run(None, inputs)
    np.testing.assert_allclose(exported, q, rtol=1e-4)
    assert actions.tolist() == [policy.act(0, mask), policy.act(1, mask)] == [1, 1]


@pytest.mark.parametrize(
    "family",
    [
        {
            "network": {"head": "c51", "noisy": True, "value_rescaling": True},
            "algorithm.munchausen": True,
        },
        {
            "network": {"head": "iqn", "noisy": True, "value_rescaling": True},
            "learner.optimizer": "adamw",
        },
        {"network.head": "qr", "algorithm.munchausen": True, "exploration.rule": "boltzmann"},
        {"learner": {"optimizer": "sgd", "kwargs": {"momentum": 0.9}, "learning_rate": 0.01}},
    ],
)
def test_members_of_the_family_combine(family):
    settings = INLINE | family | {"replay.alpha": 0.5, "learner.target_tau": 0.1}
    qfleet.train("tests.problems:Door", updates=100, settings=settings, **QUIET)
    policy = qfleet.load(qfleet.resume("run", updates=200, trust_code=True), latest=True)
    assert [policy.act(1, [1, 1, third]) for third in (0, 1)] == [1, 2]
    assert policy.q_values(1).tolist() == policy.q_values(1).tolist()  # the noise is off


class Raise(Endless):
    """Its pay goes from 1 to 3, well after the warm-up."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 1 if self.steps < 400 else 3, *rest


def test_c51s_support_follows_the_task_or_says_that_it_clips(capsys, monkeypatch):
    monkeypatch.setattr("qfleet.supervision.supervisor._SUMMARY_SECONDS", 0)
    settings = INLINE | {"network.head": "c51", "algorithm.gamma": 0.5, "replay.capacity": 400}
    settings |= {"fleet.envs_per_actor": 1, "eval.max_episode_steps": 1, "learner.target_tau": 0.2}
    run = qfleet.train(Raise, updates=300, settings=settings)
    np.testing.assert_allclose(qfleet.load(run, latest=True).q_values([0, 0]), 6, rtol=0.05)
    assert np.nanmax(run.history["clipped_share"]) == 0
    qfleet.train(Raise, updates=100, settings=settings | {"network.v_min": 0, "network.v_max": 2})
    assert capsys.readouterr().out.count("fall outside its support") == 1
    wider = {"network.v_min": 0, "network.v_max": 8, "learner.warm_start": str(run.directory)}
    run = qfleet.train(Raise, updates=1, settings=settings | wider)
    assert qfleet.load(run, latest=True).distribution([0, 0])[0].max() == pytest.approx(8)


def test_plug_ins_report_their_metrics_and_a_resume_gives_them_back_their_state():
    settings = {
        "algorithm": {"loss": "tests.plugins:Baseline", "kwargs": {"step": 2}},
        "exploration.rule": f"{ROOT}/examples/custom_exploration.py:CountBonus",
        "learner.learning_rate": 0.02,
        "replay.warmup": 200,
    }
    first = qfleet.train(Coins, steps=4000, settings=settings, **QUIET).summary
    with pytest.raises(qfleet.BadInputError, match=r"(?s)Baseline.*--trust-code"):
        qfleet.resume("run")
    for fixed in ({"fleet.envs_per_actor": 3}, {"learner.kwargs.amsgrad": True}):
        with pytest.raises(qfleet.BadInputError, match="cannot go on with other values"):
            qfleet.resume("run", trust_code=True, settings=fixed)
    run = qfleet.resume("run", steps=5000, trust_code=True, settings={"runtime": "inline"})
    before, after = first.plugin_metrics, run.summary.plugin_metrics
    assert set(after) == {"seen", "<b>mean</b>", "choices_made", "share_tried"}
    assert after["seen"] == 2 * run.summary.updates == run.history["plugin/seen"][-1]
    assert after["choices_made"] == before["choices_made"] + 1000
    assert 2 < after["<b>mean</b>"] < 4  # a return is of one or two tosses, each worth 2
    commands = lines("provenance.jsonl")
    assert [each["seed"] for each in commands] == [0, 0]
    assert {"qfleet", "torch", "gymnasium", "python"} < set(commands[0]["versions"])
    assert set(commands[0]["source_sha256"]) == {"env.id", "algorithm.loss", "exploration.rule"}


@pytest.mark.parametrize("name", FILES)
def test_every_preset_trains_checkpoints_and_resumes_on_atari(name):
    """With a short warm-up, small batches and few environments, and all else as published."""
    smaller = {"learner.batch_size": 8, "replay.samples_per_insert": 1, "replay.warmup": 32}
    smaller |= {"fleet.actors": 1, "fleet.envs_per_actor": 2, "fleet.chunk_steps": 8}
    settings = INLINE | smaller | {"eval.max_episode_steps": 3}
    qfleet.train("pong", preset=name, updates=2, settings=settings, **QUIET)
    before = qfleet.load("run", latest=True).network.head.linear.weight
    run = qfleet.resume("run", updates=4, quiet=True, monitor="off")
    assert (run.summary.updates, run.settings.based_on) == (4, name)
    change = (qfleet.load(run, latest=True).network.head.linear.weight - before).abs().max()
    assert 0 < change < 0.01


def test_a_fixed_protocol_misses_no_point_though_the_evaluator_is_slow():
    class SlowToScore(Endless):
        def __init__(self, index):
            super().__init__(sleep=0.1 * (index == 0))

    settings = {"env": {"max_episode_steps": 8, "threads": False}, "replay.warmup": 500}
    settings |= {"eval": {"every_steps": 1000, "episodes": 1}, "fleet.chunk_steps": 16}
    qfleet.train(SlowToScore, steps=6000, settings=settings, **QUIET)
    *earlier, last = lines("evaluations.jsonl")
    assert [each["due_steps"] for each in earlier] == [1000, 2000, 3000, 4000, 5000]
    assert all(each["env_steps"] <= each["due_steps"] + 256 for each in earlier)
    assert (last["last"], last["env_steps"], last["due_steps"]) == (True, 6000, 6000)
    assert json.loads(Path("run/summary.json").read_text())["last_eval_return_mean"] == 8
