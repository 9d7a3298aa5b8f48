"""Sets the values that an actor's network predicts beside the returns that it then earns."""

import math

import numpy as np

from qfleet.actors.environments import Outcome
from qfleet.core.spaces import Array

_HORIZONS_REMEMBERED = 5


class Earnings:
    """Running means of Q(sₜ, aₜ) and of Gₜ = Σₖ γᵏ rₜ₊ₖ, over the recent steps t.

    No step is stored. A reward counts towards the return of every earlier step of its episode, in
    all with the weight 1 + γ + γ² + …, and that sum is kept as a trace.
    """

    def __init__(self, envs: int, gamma: float, horizon: float) -> None:
        self._gamma = gamma
        self._memory = (1 - 1 / (_HORIZONS_REMEMBERED * horizon)) ** (1 / envs)  # for each step
        self._trace = np.zeros(envs)
        self._predicted = self._earned = self._steps = 0.0
        self._lowest, self._highest = math.inf, -math.inf

    def record(self, predicted: Array, reward: Array, outcome: Outcome) -> None:
        """`reward` is the one that the learner sees. With no weights, a prediction is NaN."""
        rewards, all_predicted = reward.tolist(), sum(predicted.tolist())
        self._lowest, self._highest = min(self._lowest, *rewards), max(self._highest, *rewards)
        if math.isnan(all_predicted):
            return
        trace, memory = self._gamma * self._trace[outcome.envs] + 1, self._memory ** len(rewards)
        # At a time limit the rest of the return is unknown, so the prediction stands in for it.
        earned = np.where(outcome.ended > outcome.terminal, predicted, reward)
        self._predicted = memory * self._predicted + all_predicted
        self._earned = memory * self._earned + float(trace @ earned)
        self._steps = memory * self._steps + len(trace)
        self._trace[outcome.envs] = trace * ~(outcome.ended | outcome.terminal)

    def figures(self) -> dict[str, float]:
        if self._lowest > self._highest:
            return {}
        figures = {"reward_min": self._lowest, "reward_max": self._highest}
        if self._steps:
            figures["q_predicted"] = self._predicted / self._steps
            figures["return_earned"] = self._earned / self._steps
        return figures
