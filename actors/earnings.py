"""Sets the values that an actor's network predicts beside the returns that it then earns."""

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
        self._memory = 1 - 1 / (_HORIZONS_REMEMBERED * horizon)
        self._envs = np.arange(envs)
        self._trace = np.zeros(envs)
        self._predicted = self._earned = self._steps = 0.0
        self._lowest, self._highest = np.full(envs, np.inf), np.full(envs, -np.inf)

    def record(self, q: Array | None, actions: Array, reward: Array, outcome: Outcome) -> None:
        """`reward` is the one that the learner sees. `q` is None while there are no weights."""
        np.minimum(self._lowest, reward, out=self._lowest)
        np.maximum(self._highest, reward, out=self._highest)
        if q is None:
            return
        predicted = q[self._envs, actions]
        trace = self._trace = self._gamma * self._trace + 1
        # At a time limit the rest of the return is unknown, so the prediction stands in for it.
        earned = np.where(outcome.ended > outcome.terminal, predicted, reward)
        self._predicted = self._memory * self._predicted + sum(predicted.tolist())
        self._earned = self._memory * self._earned + float(trace @ earned)
        self._steps = self._memory * self._steps + len(trace)
        trace[outcome.ended | outcome.terminal] = 0

    def figures(self) -> dict[str, float]:
        lowest, highest = float(self._lowest.min()), float(self._highest.max())
        if lowest > highest:
            return {}
        figures = {"reward_min": lowest, "reward_max": highest}
        if self._steps:
            figures["q_predicted"] = self._predicted / self._steps
            figures["return_earned"] = self._earned / self._steps
        return figures
