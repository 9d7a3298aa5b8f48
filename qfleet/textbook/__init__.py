"""The methods that lead up to DQN, in NumPy on Gymnasium environments. It loads no PyTorch or Ray.

Importing it registers its environments.
"""

from qfleet.textbook.control import (
    Control,
    double_q_learning,
    expected_sarsa,
    monte_carlo_control,
    q_learning,
    sarsa,
)
from qfleet.textbook.dynamic_programming import (
    Solution,
    mean_squared_value_error,
    policy_evaluation,
    policy_iteration,
    stationary_distribution,
    value_iteration,
)
from qfleet.textbook.environments import Baird, MaximizationBias, RandomWalk, WindyGridworld
from qfleet.textbook.episodes import Episode, Transitions, rollouts
from qfleet.textbook.features import Aggregation, OneHot, Polynomial, Radial, TileCoding
from qfleet.textbook.fitted import FittedQ, fitted_q_iteration
from qfleet.textbook.model import Model
from qfleet.textbook.prediction import (
    Estimate,
    expected_td,
    least_squares,
    lstd,
    monte_carlo,
    projection,
    td0,
    td_fixed_point,
    tdc,
)
from qfleet.textbook.schedules import exponential_decay, harmonic_decay, linear_decay

__all__ = [
    "Aggregation",
    "Baird",
    "Control",
    "Episode",
    "Estimate",
    "FittedQ",
    "MaximizationBias",
    "Model",
    "OneHot",
    "Polynomial",
    "Radial",
    "RandomWalk",
    "Solution",
    "TileCoding",
    "Transitions",
    "WindyGridworld",
    "double_q_learning",
    "expected_sarsa",
    "expected_td",
    "exponential_decay",
    "fitted_q_iteration",
    "harmonic_decay",
    "least_squares",
    "linear_decay",
    "lstd",
    "mean_squared_value_error",
    "monte_carlo",
    "monte_carlo_control",
    "policy_evaluation",
    "policy_iteration",
    "projection",
    "q_learning",
    "rollouts",
    "sarsa",
    "stationary_distribution",
    "td0",
    "td_fixed_point",
    "tdc",
    "value_iteration",
]
