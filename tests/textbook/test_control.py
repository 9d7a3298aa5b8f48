import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete, Tuple
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

from qfleet import BadInputError
from qfleet import textbook as tb
from qfleet.lessons import LESSONS
from tests.end_to_end.commands import qfleet
from tests.envs import Loop
from tests.machine import ROOT
from tests.problems import Door


@pytest.mark.parametrize(
    ("method", "hall"),
    [
        (tb.q_learning, 3),  # the best is 9 a quarter of the time, and else 1
        (tb.double_q_learning, 3),
        (tb.sarsa, 0.25 * (0.5 * 9 + 0.5 * 10 / 3) + 0.75 * (0.5 + 0.25)),  # half of it at random
        (tb.expected_sarsa, 0.25 * (0.5 * 9 + 0.5 * 10 / 3) + 0.75 * (0.5 + 0.25)),
        (tb.monte_carlo_control, 0.25 * (0.5 * 9 + 0.5 * 10 / 3) + 0.75 * (0.5 + 0.25)),
    ],
)
def test_each_method_learns_its_own_policys_values_and_obeys_masks(method, hall):
    learned = method(Door(), 6000, 1, alpha=tb.harmonic_decay(0.5, 10), epsilon=0.5)
    assert learned.q[0, 1] == pytest.approx(hall, rel=0.1)
    assert (learned(1), learned(1, [1, 1, 0])) == (2, 1)


def test_q_learning_finds_the_values_of_an_endless_task_with_its_own_numbers():
    learned = tb.q_learning(Loop(), 2000, 0.9, alpha=0.5, epsilon=1, most_steps=4)
    np.testing.assert_allclose(learned.q, Loop.optimal_q(0.9), rtol=1e-3)
    assert [learned(state) for state in range(10, 15)] == list(
        Loop.optimal_q(0.9).argmax(axis=1) - 1
    )


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (tb.linear_decay(1, 0.2, episodes=2), [1, 0.6, 0.2, 0.2]),
        (tb.exponential_decay(1, 0.5, least=0.2), [1, 0.5, 0.25, 0.2]),
        (tb.harmonic_decay(1), [1, 1 / 2, 1 / 3, 1 / 4]),
    ],
)
def test_schedules_worked_on_paper(schedule, values):
    assert list(map(schedule, range(4))) == pytest.approx(values)


def test_weights_that_would_overflow_are_marked_and_a_task_with_no_end_is_refused():
    learned = tb.q_learning(tb.WindyGridworld(), 100, 0.9, alpha=50)
    assert (learned.diverged, np.isfinite(learned.w).all()) == (True, True)
    with pytest.raises(BadInputError, match="discount of 1"):
        tb.sarsa(tb.Baird(), 2, 1, most_steps=50)
    with pytest.raises(BadInputError, match="Give features"):
        tb.sarsa(gymnasium.make("CartPole-v1"), 1, 1)


@pytest.mark.parametrize(("scale", "alpha", "diverged"), [(1, 0.3, True), (1e-6, 0.03e12, False)])
def test_weights_are_marked_by_the_values_that_they_give(scale, alpha, diverged):
    env = gymnasium.make("MountainCar-v0")
    tiles = tb.TileCoding(env.observation_space.low, env.observation_space.high)
    learned = tb.sarsa(env, 10, 0.99, features=lambda state: scale * tiles(state), alpha=alpha)
    assert (learned.diverged, len(learned.returns)) == (diverged, 10)


@pytest.mark.parametrize(
    "space",
    [Tuple([Discrete(2, start=5), Discrete(3, start=-1)]), MultiDiscrete([2, 3], start=[5, -1])],
)
def test_a_state_of_several_integers_has_one_row_of_the_table(space):
    env = gymnasium.wrappers.TransformObservation(Door(), lambda room: (room + 5, room - 1), space)
    learned = tb.monte_carlo_control(env, 200, 1, alpha=1, epsilon=1)
    assert (learned.q.shape, learned.q[1 * 3 + 1].tolist()) == ((6, 3), [0, 1, 9])


def test_fitted_q_iteration_with_one_tree_is_value_iteration():
    env = tb.WindyGridworld()
    every = [(s, a, r, after, ends) for s in env.P for a, [(_, after, r, ends)] in env.P[s].items()]
    data = tb.Transitions(*zip(*every, strict=True))
    fitted = tb.fitted_q_iteration(data, DecisionTreeRegressor(), 1, 20)
    assert fitted.values(range(70)) == pytest.approx(tb.value_iteration(env, 1).q)


def test_fitted_q_iteration_that_runs_away_is_marked():
    """Tsitsiklis and Van Roy's w and 2w: the fit of 1 → 2γw and 2 → 2γw is 1.2 · γ · w."""
    data = tb.Transitions([1, 2], [0, 0], [1, 1], [2, 2], [False, False])
    assert tb.fitted_q_iteration(data, LinearRegression(fit_intercept=False), 0.99, 200).diverged


def test_trees_learn_cartpole_from_random_play():
    command = [sys.executable, ROOT / "examples/fitted_q.py", "0", "100"]
    assert float(subprocess.check_output(command, text=True).split()[-1]) >= 66  # random play: 22


def rows(name, **options):
    return [list(row.values())[1:] for row in LESSONS[name](**options).rows]


def test_sarsa_finds_the_windy_gridworlds_shortest_ways_through_the_command():
    done = qfleet("textbook", "Windy", "--json", "--plot", "windy.svg")
    assert [row["greedy_steps"] for row in json.loads(done.stdout)["rows"]] == [15, 7]
    assert "Episodes finished" in Path("windy.svg").read_text()
    assert [line.split()[0] for line in qfleet("textbook").stdout.splitlines()] == list(LESSONS)
    assert "off-policy TD   114.4  6.85   335" in qfleet("textbook", "baird").stdout


def test_on_the_cliff_q_learning_has_the_best_path_and_sarsa_the_better_returns():
    sarsa, _, q_learning = rows("cliff")
    assert q_learning == [pytest.approx(-51, abs=4), -13]
    assert sarsa[0] == pytest.approx(-25, abs=4)


def test_mountain_car_takes_120_to_140_steps_by_episode_500():
    assert 120 <= np.mean([late for _, late in rows("mountain-car")]) <= 140


def test_double_q_learning_goes_left_half_as_often():
    (_, single), (_, double) = rows("max-bias")
    assert (single, double) == (pytest.approx(13, abs=3), pytest.approx(7, abs=2))


def test_sampled_methods_come_near_the_random_walks_exact_answers():
    errors = np.ravel(rows("random-walk"))
    assert errors == pytest.approx([0.0544] * 3 + [0.1167] * 3, abs=0.02)


def test_stabilizers_runs_the_service_four_ways():
    lesson = LESSONS["stabilizers"](steps=400, seeds=1)
    assert [row["DQN_with"].count("no ") for row in lesson.rows] == [0, 1, 1, 2]
    assert len({tuple(scores) for _, scores in lesson.curves.values()}) == 4
