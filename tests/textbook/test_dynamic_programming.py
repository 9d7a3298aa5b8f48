import subprocess
import sys
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.textbook import random_model
from qfleet import BadInputError
from qfleet import textbook as tb

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi-"))
BOTH = pytest.mark.parametrize("solve", [tb.value_iteration, tb.policy_iteration])


def naive_q(table, v, gamma):
    return [
        [sum(p * (r + gamma * v[s] * (not end)) for p, s, r, end in each) for each in row.values()]
        for row in table.values()
    ]


def assert_agree(env, gamma):
    by_value, by_policy = tb.value_iteration(env, gamma), tb.policy_iteration(env, gamma)
    np.testing.assert_allclose(by_value.q, by_policy.q, rtol=0, atol=1e-6)
    table = getattr(env, "unwrapped", env).P
    np.testing.assert_allclose(naive_q(table, by_value.q.max(axis=1), gamma), by_value.q, atol=1e-7)
    achieved = tb.policy_evaluation(env, by_value.policy, gamma).v
    np.testing.assert_allclose(achieved, by_policy.v, rtol=0, atol=1e-6)


@pytest.mark.parametrize("gamma", [0, 0.99, 1])
@pytest.mark.parametrize("name", ["FrozenLake-v1", "FrozenLake8x8-v1", TAXI, "CliffWalking-v1"])
def test_value_and_policy_iteration_agree_on_gymnasiums_tasks(name, gamma):
    assert_agree(gymnasium.make(name), gamma)


@given(st.integers(1, 30), st.integers(1, 4), st.sampled_from([0.5, 0.95]), st.integers(0, 99))
def test_value_and_policy_iteration_agree_on_random_models(states, actions, gamma, seed):
    assert_agree(random_model(states, actions, seed), gamma)


def test_a_model_too_large_to_solve_at_once_is_swept_to_the_same_answer():
    assert_agree(random_model(2500, 2, 0), 0.9)


@BOTH
@pytest.mark.parametrize(
    ("name", "steps"), [("WindyGridworld-v0", 15), ("WindyGridworldKings-v0", 7)]
)
def test_the_windy_gridworlds_shortest_ways(solve, name, steps):
    env = gymnasium.make(name)
    solution = solve(env, 1)
    [episode] = tb.rollouts(env, solution.policy, 1)
    assert (solution.v[30], len(episode.actions), episode.states[-1]) == (
        pytest.approx(-steps),
        steps,
        37,
    )


def chain(*rows, start=None):
    return SimpleNamespace(P=[[row] for row in rows], initial_state_distrib=start)


def test_stationary_distributions_worked_on_paper():
    cycle = chain([(1, 1, 0, False)], [(1, 0, 0, False)], start=[1, 0])
    assert tb.stationary_distribution(cycle) == pytest.approx([1 / 2, 1 / 2])
    # One step in state 0, and then four in state 1 on average.
    episodic = chain([(1, 1, 0, False)], [(0.75, 1, 1, False), (0.25, 1, 1, True)], start=[1, 0])
    assert tb.stationary_distribution(episodic) == pytest.approx([1 / 5, 4 / 5])
    assert tb.mean_squared_value_error(episodic, None, 1, [9, 4]) == pytest.approx(25 / 5)
    assert tb.stationary_distribution(tb.Baird(), tb.Baird.BEHAVIOUR) == pytest.approx([1 / 7] * 7)


@BOTH
@pytest.mark.parametrize(
    ("env", "gamma", "words"),
    [
        (gymnasium.make("CartPole-v1"), 0.9, "CartPoleEnv has no model"),
        (chain([(0.5, 0, 0, False)]), 0.9, "do not add up to 1"),
        (chain([(1, 3, 0, False)]), 0.9, "next states"),
        (chain([(1, 0, np.nan, False)]), 0.9, "not all finite"),
        (tb.Baird(), 1.5, "from 0 to 1"),
        (tb.Baird(), 1, "discount of 1"),
        (chain([(1, 0, 1, False)]), 1, "discount of 1"),
        (SimpleNamespace(P=[[[(1, 0, 1, False)], [(1, 0, 0, True)]]]), 1, "discount of 1"),
    ],
)
def test_what_has_no_answer_is_refused(solve, env, gamma, words):
    with pytest.raises(BadInputError, match=words):
        solve(env, gamma)


def test_the_textbook_loads_neither_pytorch_nor_ray():
    code = "import sys, qfleet; qfleet.textbook.value_iteration; print(*sys.modules)"
    assert not {"torch", "ray"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
