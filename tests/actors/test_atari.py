"""Real ALE, and what qfleet assumes of it."""

from contextlib import closing

import gymnasium
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium.wrappers import AtariPreprocessing

import qfleet
from qfleet.actors.tasks import find_task
from qfleet.core.settings import EnvSettings


def play(game, steps, envs=1, choose=None, seed=0, **settings):
    task, rng = find_task(EnvSettings(id=game, **settings)), np.random.default_rng(0)
    with closing(task.open(range(envs))) as vector:
        observation = vector.reset(np.arange(envs) + seed)
        for _ in range(steps):
            actions = rng.integers(task.spaces.actions.count, size=envs)
            vector.send(actions if choose is None else np.full(envs, choose))
            outcome = vector.receive()
            yield observation, actions, outcome
            observation = outcome.observation


@pytest.mark.parametrize(
    "name", ["ms_pacman", "MsPacman", "ale_py:ALE/MsPacman-v5", "ALE/MsPacman-v5", "ms-pacman "]
)
def test_a_game_is_found_as_people_spell_it(name):
    task = find_task(EnvSettings(id=name))
    assert (task.name, task.spaces.actions.count, task.rules.sticky_actions) == (
        "ms_pacman",
        9,
        0.25,
    )


def test_each_successor_is_its_stack_moved_on_by_one_frame_even_as_a_game_ends():
    ends = 0
    for observation, _, outcome in play("breakout", 500, envs=3):
        assert (outcome.successor[:, :3] == observation[:, 1:]).all()
        assert not outcome.observation[outcome.ended, :3].any()  # a new game starts afresh
        ends += outcome.ended.sum()
    assert ends >= 3


def test_the_frame_limit_truncates_and_frames_are_skipped_once():
    kwargs = {"max_num_frames_per_episode": 400}
    outcomes = [outcome for *_, outcome in play("pong", 200, kwargs=kwargs)]
    assert [t + 1 for t, outcome in enumerate(outcomes) if outcome.ended[0]] == [100, 200]
    assert not any(outcome.terminal[0] for outcome in outcomes)


@pytest.mark.parametrize(("life_ends_return", "terminals"), [(True, 5), (False, 1)])
def test_a_lost_life_may_end_a_return_but_never_the_game(life_ends_return, terminals):
    seen = 0
    for *_, outcome in play("breakout", 2000, choose=1, life_ends_return=life_ends_return):
        seen += outcome.terminal[0]
        if outcome.ended[0]:
            break
    assert seen == terminals


def test_sticky_actions_are_on_unless_turned_off():
    def last_screen(seed, **settings):
        *_, (_, _, outcome) = play("pong", 60, seed=seed, kwargs={"noop_max": 0}, **settings)
        return outcome.successor.tobytes()

    assert last_screen(1) != last_screen(2)
    assert last_screen(1, sticky_actions=0) == last_screen(2, sticky_actions=0)


def test_rewards_and_pictures_are_those_of_gymnasiums_own_wrappers():
    raw = gymnasium.make("ALE/MsPacman-v5", frameskip=1, repeat_action_probability=0)
    twin, rewards = AtariPreprocessing(raw, noop_max=0), set()
    twin.reset(seed=0)
    for _, actions, outcome in play("ms_pacman", 300, sticky_actions=0, kwargs={"noop_max": 0}):
        frame, reward, *_ = twin.step(actions[0])
        assert outcome.reward[0] == reward
        assert np.abs(outcome.successor[0, -1].astype(int) - frame).max() <= 1
        rewards.add(reward)
    assert 10 in rewards


@pytest.mark.parametrize(
    ("game", "kwargs"),
    [
        ("breakout", {"use_fire_reset": True}),
        ("enduro", {"full_action_space": True}),
        ("carnival", {}),
    ],
)
def test_every_byte_and_ending_is_that_of_ales_own_vector_environment(game, kwargs):
    kwargs = {"noop_max": 0, "use_fire_reset": False} | kwargs
    twin = AtariVectorEnv(
        game, 1, reward_clipping=False, autoreset_mode="SameStep", num_threads=1, **kwargs
    )
    expected, _ = twin.reset(seed=0)
    for observation, actions, outcome in play(
        game, 400, sticky_actions=0, life_ends_return=False, kwargs=kwargs
    ):
        assert np.array_equal(observation, expected)
        expected, reward, terminal, *_ = twin.step(actions)
        assert (outcome.reward, outcome.terminal, outcome.ended) == (reward, terminal, terminal)
    twin.close()


def test_an_episode_that_is_cut_short_ends_on_its_true_last_screen():
    same = {"sticky_actions": 0, "kwargs": {"noop_max": 0}}
    *_, (_, _, cut) = play("pong", 50, max_episode_steps=50, **same)
    *_, (_, _, going_on) = play("pong", 50, **same)
    assert (cut.ended[0], going_on.ended[0]) == (True, False)
    assert np.array_equal(cut.successor, going_on.successor)


def test_a_trained_policy_keeps_which_actions_share_a_control():
    settings = {"runtime": "inline", "replay.warmup": 200, "eval.max_episode_steps": 1}
    run = qfleet.train("pong", updates=1, settings=settings, monitor="off", quiet=True)
    # NOOP, FIRE, RIGHT, LEFT, RIGHTFIRE and LEFTFIRE are a table of 3 by 2. Its nearest sum is a
    # row's mean, plus a column's, less the whole one's.
    stick, fire = np.array([0, 0, 1, 2, 1, 2]), np.array([0, 1, 0, 0, 1, 1])
    onto_sums = np.equal.outer(stick, stick) / 2 + np.equal.outer(fire, fire) / 3 - 1 / 6
    sharing = qfleet.load(run.directory).network.head.sharing
    np.testing.assert_allclose(sharing, 0.3 * np.eye(6) + 0.9 * onto_sums, atol=1e-6)
