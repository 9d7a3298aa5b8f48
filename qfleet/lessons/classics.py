"""Six experiments from Sutton and Barto's book. The first line of each says what it shows."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from qfleet import textbook as tb
from qfleet.core.spaces import Array
from qfleet.lessons.lesson import Lesson


def windy() -> Lesson:
    """SARSA finds its way across a windy grid, and sooner with king's moves."""
    rows, curves = [], {}
    for name, kings_moves in (("four moves", False), ("king's moves", True)):
        env = tb.WindyGridworld(kings_moves)
        falling = {"alpha": 0.5, "epsilon": tb.linear_decay(0.1, 0, 1500)}
        learned = tb.sarsa(env, 2000, 1, **falling)  # type: ignore[arg-type]
        best = -tb.value_iteration(env, 1).v[env.START]
        rows.append(
            {"task": name, "fewest_steps": best, "greedy_steps": -_greedy_return(env, learned)}
        )
        curves[name] = learned.lengths[:170].cumsum(), np.arange(1, 171)
    method = "2,000 episodes at α 0.5, as ε falls from 0.1 to 0. The fewest are by value iteration."
    return Lesson(method, rows, ("Steps", "Episodes finished"), dict(curves))


def cliff() -> Lesson:
    """Q-learning finds the best path, and SARSA earns more while it explores."""
    env, rows, curves = gym.make("CliffWalking-v1").unwrapped, [], {}
    for name, method in (
        ("SARSA", tb.sarsa),
        ("expected SARSA", tb.expected_sarsa),
        ("Q-learning", tb.q_learning),
    ):
        runs = [method(env, 500, 1, alpha=0.5, epsilon=0.1, seed=seed) for seed in range(8)]
        returns = np.mean([run.returns for run in runs], axis=0)
        greedy = float(np.median([_greedy_return(env, run) for run in runs]))
        rows.append(
            {
                "method": name,
                "return_while_exploring": returns[100:].mean(),
                "greedy_return": greedy,
            }
        )
        curves[name] = _smoothed(returns[30:], 20, first=30)
    how = "8 runs at α 0.5 and ε 0.1. The mean of episodes 101 to 500, and the median greedy path."
    return Lesson(how, rows, ("Episode", "Return while exploring"), curves)


def baird() -> Lesson:
    """Off-policy TD with features diverges, and TDC does not."""
    env, rows, curves = tb.Baird(), [], {}
    for name, behaviour, beta in (
        ("off-policy TD", env.BEHAVIOUR, None),
        ("off-policy TDC", env.BEHAVIOUR, 0.05),
        ("on-policy TD", env.TARGET, None),
    ):
        first = [1, 1, 1, 1, 1, 1, 10, 1]
        w = tb.expected_td(
            env, env.TARGET, env.FEATURES, 0.99, 0.01, 1000, behaviour=behaviour, beta=beta, w=first
        ).history
        rows.append({"method": name, "w1": w[-1, 0], "w7": w[-1, 6], "w8": w[-1, 7]})
        curves[name] = np.arange(len(w)), np.linalg.norm(w, axis=1)
    method = "1,000 expected sweeps at γ 0.99 and α 0.01. Every true value is 0."
    return Lesson(method, rows, ("Sweep", "Length of w"), dict(curves), logarithmic=True)


def random_walk() -> Lesson:
    """With too few features, Monte Carlo ends at the least error and TD ends further off."""
    env, groups = tb.RandomWalk(), tb.Aggregation(1000, 10)
    model, episodes = tb.Model.of(env), tb.rollouts(env, None, 3000)
    best, fixed = tb.projection(model, None, groups, 1), tb.td_fixed_point(model, None, groups, 1)
    estimates = {
        "least possible": best,
        "batch least squares": tb.least_squares(episodes, groups, 1),
        "Monte Carlo": tb.monte_carlo(
            episodes, groups, 1, tb.harmonic_decay(0.005, 50), first_visit=False
        ),
        "TD's fixed point": fixed,
        "LSTD": tb.lstd(episodes, groups, 1),
        "TD(0)": tb.td0(episodes, groups, 1, tb.harmonic_decay(0.05, 200)),
    }
    values = {name: estimate.table(1000) for name, estimate in estimates.items()}
    errors = tb.mean_squared_value_error(model, None, 1, list(values.values()))
    rows = [
        {"method": name, "root_MSVE": error**0.5}
        for name, error in zip(values, errors, strict=True)
    ]
    shown = {
        "true": tb.policy_evaluation(model, None, 1).v,
        **{k: values[k] for k in ("Monte Carlo", "TD(0)")},
    }
    curves = {name: (np.arange(1000), v) for name, v in shown.items()}
    return Lesson(
        "1,000 states in 10 groups, and the same 3,000 episodes for each.",
        rows,
        ("State", "Value"),
        dict(curves),
    )


def mountain_car() -> Lesson:
    """Tile coding lets SARSA learn where states are continuous."""
    env: Any = gym.make("MountainCar-v0").unwrapped
    tiles = tb.TileCoding(env.observation_space.low, env.observation_space.high, tilings=8)
    runs = [
        tb.sarsa(env, 500, 1, features=tiles, alpha=0.2 / 8, epsilon=0, seed=seed)
        for seed in range(3)
    ]
    rows = [
        {
            "seed": seed,
            "steps_in_episode_1": int(run.lengths[0]),
            "steps_in_episodes_401_to_500": run.lengths[400:].mean(),
        }
        for seed, run in enumerate(runs)
    ]
    curves = {"mean of 3 seeds": _smoothed(np.mean([run.lengths for run in runs], axis=0), 5)}
    method = "8 tilings, α 0.2 / 8, no time limit, and ε 0: values start too high, so it explores."
    return Lesson(method, rows, ("Episode", "Steps"), curves, logarithmic=True)


def max_bias() -> Lesson:
    """The maximum of noisy estimates is too high, and double Q-learning is not fooled."""
    env, rows, curves = tb.MaximizationBias(), [], {}
    for name, method in (
        ("Q-learning", tb.q_learning),
        ("double Q-learning", tb.double_q_learning),
    ):
        runs = (method(env, 330, 1, alpha=0.1, epsilon=0.1, seed=seed) for seed in range(250))
        left = 100 * np.mean([run.first_actions == env.LEFT for run in runs], axis=0)
        curves[name] = _, y = _smoothed(left, 10)
        rows.append(
            {
                "method": name,
                "most_%_left": np.asarray(y).max(),
                "%_left_at_episode_300": left[270:].mean(),
            }
        )
    how = (
        "250 runs at α 0.1 and ε 0.1, where the best is 5%. Episode 300 is the mean of 271 to 330."
    )
    return Lesson(how, rows, ("Episode", "% that go left"), curves)


def _greedy_return(env: gym.Env[Any, Any], policy: Callable[[Any], int]) -> float:
    [episode] = tb.rollouts(env, policy, 1, most_steps=200)
    return sum(episode.rewards)


def _smoothed(values: Array, window: int, first: int = 0) -> tuple[ArrayLike, ArrayLike]:
    means = np.convolve(values, np.ones(window) / window, "valid")
    return first + (window + 1) / 2 + np.arange(len(means)), means
