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


def open_lake(size):
    cells = "S" + "F" * (size**2 - 2) + "G"
    rows = [cells[start : start + size] for start in range(0, size**2, size)]
    return gymnasium.make("FrozenLake-v1", desc=rows, is_slippery=False).unwrapped


def costly_grid(size, slip=0.0):
    """Each step costs 1 until the far corner. A slip is a move in any direction."""

    def outcomes(state, action):
        row, column = divmod(state, size)
        for move, (down, right) in enumerate([(-1, 0), (0, 1), (1, 0), (0, -1)]):
            after = min(max(row + down, 0), size - 1) * size + min(max(column + right, 0), size - 1)
            yield slip / 4 + (1 - slip) * (move == action), after, -1, after == size**2 - 1

    rows = ({action: list(outcomes(s, action)) for action in range(4)} for s in range(size**2))
    return SimpleNamespace(P=dict(enumerate(rows)))


@BOTH
@pytest.mark.parametrize(("size", "gamma"), [(20, 0.5), (20, 0.05), (100, 0.9)])
def test_a_reward_that_is_far_away_is_still_walked_to(solve, size, gamma):
    env, steps = open_lake(size), 2 * size - 2
    solution = solve(env, gamma)
    assert solution.v[0] == pytest.approx(gamma ** (steps - 1), rel=1e-6, abs=0)
    assert tb.rollouts(env, solution.policy, 1, most_steps=steps)[0].terminated


@BOTH
def test_a_huge_value_elsewhere_does_not_make_two_actions_look_alike(solve):
    rewards = [[1, 1.001, -1e12], [1e12] * 3]
    env = SimpleNamespace(P=[[[(1, 0, reward, True)] for reward in row] for row in rewards])
    assert solve(env, 0.9).policy[0] == 1


WAIT, ON = [(1, 0, 0, False)], [(1, 1, 1, False)]


@BOTH
@pytest.mark.parametrize(
    ("table", "v"),
    [
        ([[WAIT, ON], [[(1, 1, -0.5, True)]] * 2], [0.5, -0.5]),
        ([[WAIT, ON], [[(1, 1, -2, True)]] * 2], [-1, -2]),
        ([[WAIT, [(1, 0, -1, True)]]], [-1]),
        ([[ON, [(1, 0, -5, True)]], [[(1, 0, -1, False)], [(1, 0, -5, True)]]], [-4, -5]),
        ([[WAIT, ON, [(1, 0, 0, True)]], [[(1, 1, 0, False)]] * 3], [1, 0]),
    ],
)
def test_with_no_discount_the_answer_is_the_best_policy_that_ends(solve, table, v):
    solution = solve(env := SimpleNamespace(P=table), 1)
    assert solution.v == pytest.approx(v)
    assert tb.policy_evaluation(env, solution.policy, 1).v == pytest.approx(v)


@BOTH
def test_a_large_grid_with_no_discount_costs_its_shortest_way(solve):
    assert solve(costly_grid(50), 1).v[0] == pytest.approx(-98)


def test_value_and_policy_iteration_agree_where_any_action_may_slip_towards_the_end():
    assert_agree(costly_grid(15, slip=0.1), 1)


def test_no_policy_means_uniform_among_the_allowed_actions_with_a_model_and_without():
    env = tb.MaximizationBias()
    assert tb.policy_evaluation(env, None, 1).v == pytest.approx([-0.05, -0.1])
    assert tb.stationary_distribution(env) == pytest.approx([2 / 3, 1 / 3])
    left = np.eye(10)[[env.LEFT] * 2]
    ratios = {tuple(each.ratios) for each in tb.rollouts(env, None, 200, target=left)}
    assert ratios == {(0,), (2, 0), (2, 10)}
    with pytest.raises(BadInputError, match="never tries"):
        tb.rollouts(env, None, 1, target=[5, 5])


@pytest.mark.parametrize("counts", [(1, 2), (2, 1)])
def test_states_that_differ_in_their_actions_are_refused(counts):
    with pytest.raises(BadInputError, match=f"^In the model.*state 1 has {counts[1]}"):
        tb.Model.of(SimpleNamespace(P=[[WAIT] * count for count in counts]))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: reward - 1),
        lambda env: gymnasium.wrappers.TransformAction(env, lambda action: 3 - action, None),
        gymnasium.wrappers.FlattenObservation,
        gymnasium.wrappers.NormalizeReward,
    ],
)
def test_a_wrapper_that_the_model_would_not_show_is_refused(wrap):
    env = wrap(gymnasium.make("FrozenLake-v1"))
    with pytest.raises(BadInputError, match=type(env).__name__):
        tb.Model.of(gymnasium.wrappers.TimeLimit(env, 10))


@BOTH
def test_a_loop_that_pays_is_refused_though_a_free_one_lies_on_it(solve):
    table = [[ON, [(1, 0, 0, True)]], [[(1, 1, 0, False)], [(1, 0, 0, False)]]]
    with pytest.raises(BadInputError, match="a loop that pays"):
        solve(SimpleNamespace(P=table), 1)
