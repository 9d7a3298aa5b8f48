"""Fitted Q-iteration: value iteration on fixed transitions, with any regressor as the table."""

import copy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.textbook.episodes import Endings, Transitions

_GROWTH = 100  # times the largest return that the rewards allow


class Regressor(Protocol):
    def fit(self, inputs: Array, targets: Array, /) -> Any: ...

    def predict(self, inputs: Array, /) -> ArrayLike: ...


@dataclass(frozen=True)
class FittedQ:
    """As a function of a state, it is the greedy policy among the actions that the data has."""

    actions: Array
    regressors: list[Regressor]  # one for each
    diverged: bool = False

    def __call__(self, state: ArrayLike) -> int:
        return int(self.actions[self.values(np.array([state]))[0].argmax()])

    def values(self, states: ArrayLike) -> Array:
        """[n, actions]"""
        return np.column_stack([each.predict(_rows(states)) for each in self.regressors])


def fitted_q_iteration(
    transitions: Transitions, regressor: Regressor, gamma: float, iterations: int
) -> FittedQ:
    """Fits q(s, a) to r + γ · max q(s', ·), again and again (Ernst et al. 2005).

    `regressor` is never changed: each fit is of a fresh copy.
    """
    data = _checked(transitions, regressor, gamma, iterations)
    actions, states, targets = np.unique(data.actions), _rows(data.observations), data.rewards
    largest = _GROWTH * (np.abs(data.rewards).max() + 1) * iterations
    for _ in range(iterations):
        q = FittedQ(actions, [copy.deepcopy(regressor) for _ in actions])
        for action, own in zip(actions, q.regressors, strict=True):
            own.fit(states[data.actions == action], targets[data.actions == action])
        best = q.values(data.next_observations).max(axis=1)
        if not np.abs(best).max() <= largest:
            return FittedQ(actions, q.regressors, diverged=True)
        targets = data.rewards + gamma * np.where(data.terminations, 0, best)
    return q


def _rows(states: ArrayLike) -> Array:
    return (array := np.asarray(states, float)).reshape(len(array), -1)


def _checked(
    transitions: Transitions, regressor: Any, gamma: float, iterations: int
) -> Transitions:
    if isinstance(regressor, type) or not (
        hasattr(regressor, "fit") and hasattr(regressor, "predict")
    ):
        raise BadInputError(
            "The regressor is an object with `fit` and `predict`, such as DecisionTreeRegressor()."
        )
    data, endings = Transitions(*map(np.asarray, transitions)), Endings(gamma)
    for name, values in data._asdict().items():
        if len(values) != len(data.actions) or not len(values) or not np.isfinite(values).all():
            raise BadInputError(
                f"{name} needs a finite row for each of {len(data.actions)} actions."
            )
    if iterations < 1:
        raise BadInputError("Make one iteration or more.")
    endings.see(len(data.actions), bool(data.terminations.any()))
    endings.conclude()
    return data
