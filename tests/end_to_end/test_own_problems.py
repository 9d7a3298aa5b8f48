"""Whatever its spaces, a user's problem is learned with the right answer, and its policy ships."""

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.vector.utils import concatenate, create_empty_array
from gymnasium.wrappers import FrameStackObservation

import qfleet
from benchmarks.wrappers import wrapped
from qfleet.core.observations import look_up
from tests import torsos
from tests.problems import ANSWERS, SIGHTS, Door, Endless, Gamble, Quiz

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
QUICK = {
    "runtime": "inline",
    "replay.warmup": 200,
    "learner.batch_size": 32,
    "learner.target_sync_updates": 10,
    "learner.target_tau": 0.2,
    "eval.episodes": 2,
    "checkpoint.keep": 0,
}


def trained(factory, updates=100, **settings):
    options = {"updates": updates, "quiet": True, "monitor": "off"}
    return qfleet.train(factory, settings=QUICK | settings, **options)


def assert_passes(run, env):
    policy = qfleet.load(run, latest=True)
    for seed in range(6):
        assert env.step(policy.act(env.reset(seed=seed)[0]))[1] == 1


@pytest.mark.parametrize("sight", SIGHTS)
def test_any_observation_is_learned_from(sight):
    assert_passes(trained(lambda: Quiz(sight), updates=50), Quiz(sight))


@pytest.mark.parametrize("answers", ANSWERS)
def test_any_discrete_actions_are_mapped_both_ways(answers):
    run, env = trained(lambda: Quiz(answers=answers)), Quiz(answers=answers)
    assert_passes(run, env)
    policy = qfleet.load(run, latest=True)
    best = policy.q_values_batch([-1, 0]).argmax(axis=1)
    assert policy.spaces.actions.table[best].tolist() == env.answers


@pytest.mark.parametrize("where", ["info", "observation", "method"])
def test_masks_are_obeyed_in_exploring_in_the_targets_max_and_by_the_saved_policy(where):
    """A masked action would fail the run. Unmasked, the target would make the hall worth 4.5."""
    settings = {"algorithm": {"gamma": 0.5, "n_step": 1}, "fleet.max_restarts": 0}
    run, env = trained(lambda: Door(where), 1200, **settings), Door(where)
    policy, given = qfleet.load(run, latest=True), where != "observation"

    def seen(room, mask):
        return env.enter(room, mask)[0], mask if given else None

    expected = [-np.inf, pytest.approx(1.5, rel=0.25), -np.inf]
    assert policy.q_values(*seen(0, [0, 1, 0])).tolist() == expected
    assert [policy.act(*seen(1, [1, 1, third])) for third in (0, 1)] == [1, 2]
    if given:
        with pytest.raises(qfleet.BadInputError, match="action_mask"):
            policy.act(1)


def test_a_time_limit_on_an_endless_task_leaves_its_value_at_ten():
    settings = {"env.max_episode_steps": 3, "algorithm.gamma": 0.9}
    run = trained(Endless, 600, **settings)
    np.testing.assert_allclose(qfleet.load(run, latest=True).q_values([0, 0]), 10, rtol=0.02)
    assert qfleet.evaluate(run, episodes=2).returns == [3, 3]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_rewards_of_any_size_are_learned_as_their_mean(unit):
    """Clipping, or Huber's loss, would make the sure 5 look better than the gamble's 10."""
    settings = {"replay.warmup": 20_000, "learner.batch_size": 1024}
    decay = {"learner.learning_rate_decay_updates": 100, "network.mlp_units": 32}
    run = trained(lambda: Gamble(unit), 400, **settings, **decay, fleet={"envs_per_actor": 64})
    q = qfleet.load(run, latest=True).q_values(0)
    np.testing.assert_allclose(q, [5 * unit, 10 * unit], rtol=0.15)


def test_a_torso_of_ones_own_learns_and_is_imported_only_with_consent(monkeypatch):
    own = {"torso": torsos.awkward, "kwargs": {"units": 12}}
    run = trained(lambda: Quiz("grid"), network=own)
    assert_passes(run, Quiz("grid"))
    policy = qfleet.load(run, latest=True)
    assert policy.network.head.linear.in_features == 12
    assert policy.network.torso.module[3].running_mean.any()
    monkeypatch.setattr("qfleet.core.factories.GIVEN", {})  # as in another process
    with pytest.raises(qfleet.BadInputError, match=r"tests\.torsos:awkward.*trust_code=True"):
        qfleet.load(run)
    grid = SIGHTS["grid"][1](0)
    for consent in ({"trust_code": True}, {"torso": torsos.awkward}):
        again = qfleet.load(run, latest=True, **consent)
        assert again.q_values(grid).tolist() == policy.q_values(grid).tolist()


def test_a_torso_gets_the_parts_of_an_observation_by_name():
    sight = "picture in a dictionary"
    assert_passes(trained(lambda: Quiz(sight), network={"torso": torsos.ByName}), Quiz(sight))


def test_a_warm_start_plays_with_the_saved_policy_from_its_first_step():
    first = trained(Quiz, network={"mlp_units": 24})
    frozen = {"learner.warm_start": first, "learner.learning_rate": 1e-12}
    second = trained(Quiz, updates=1, **frozen)
    weights = [qfleet.load(run).network.state_dict() for run in (first, second)]
    torch.testing.assert_close(*weights)
    assert second.summary.first_return_mean >= 0.8  # random play earns 0.5
    with pytest.raises(qfleet.BadInputError, match="other spaces"):
        trained(Endless, **frozen)
    with pytest.raises(qfleet.BadInputError, match="do not fit the network"):
        trained(Quiz, **frozen, network={"mlp_units": 25})


def real_observations(env, count):
    env.action_space.seed(0)
    observation, info = env.reset(seed=0)
    for _ in range(count):
        yield observation, info.get("action_mask")
        action = env.action_space.sample(info.get("action_mask"))
        observation, _, terminated, truncated, info = env.step(action)
        if terminated or truncated:
            observation, info = env.reset()


@pytest.mark.parametrize(
    ("target", "settings", "make"),
    [
        (TAXI, {}, lambda: gymnasium.make(TAXI)),
        (
            "pong",
            {"eval.max_episode_steps": 1, "fleet.envs_per_actor": 2},
            lambda: wrapped("pong", 0.25),
        ),
        (
            lambda: Quiz("beside pictures", "multi-discrete"),
            {"env.frame_stack": 2},
            lambda: FrameStackObservation(Quiz("beside pictures", "multi-discrete"), 2),
        ),
        (lambda: Quiz("billions"), {}, lambda: Quiz("billions")),
    ],
    ids=["masked", "atari", "stacked parts", "float64"],
)
def test_onnxruntime_takes_the_actions_that_the_policy_does(tmp_path, target, settings, make):
    run, env = trained(target, 20, **settings), make()
    qfleet.export(run, "out/policy.onnx")
    policy, session = qfleet.load(run), onnxruntime.InferenceSession("out/policy.onnx")
    observations, masks = zip(*real_observations(env, 1000), strict=True)
    space = env.observation_space
    batch = concatenate(space, observations, create_empty_array(space, 1000))
    inputs = {
        each.name: np.array(masks, bool)
        if each.name == "action_mask"
        else look_up(batch, each.name.split(".")[1:])
        for each in session.get_inputs()
    }
    actions, q = session.run(["action", "q_values"], inputs)
    assert np.array_equal(actions, list(map(policy.act, observations, masks, strict=True)))
    expected = policy.q_values_batch(batch, inputs.get("action_mask"))
    np.testing.assert_allclose(q, expected, rtol=1e-3, atol=1e-4)
    one = session.run(["action"], {name: each[:1] for name, each in inputs.items()})[0]
    assert np.array_equal(one, actions[:1])
    assert torch.__path__[0].encode() not in (tmp_path / "out/policy.onnx").read_bytes()
