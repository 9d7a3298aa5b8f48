"""Fitted Q-iteration: value iteration on fixed transitions, with any regressor as the table."""

import copy
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.textbook.episodes import Endings, Transitions, parts_of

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

    def __call__(self, state: Any) -> int:
        return self.best_of(state, self.actions)

    def best_of(self, state: Any, actions: Array) -> int:
        """If the data has none of them, the first."""
        q = dict(zip(self.actions, self.values([state])[0], strict=True))
        return int(max(actions, key=lambda action: q.get(action, -np.inf)))

    def values(self, states: Any) -> Array:
        """[n, actions]"""
        rows = _rows(states)
        return np.column_stack([each.predict(rows) for each in self.regressors])


def fitted_q_iteration(
    transitions: Transitions, regressor: Regressor, gamma: float, iterations: int
) -> FittedQ:
    """Fits q(s, a) to r + γ · max q(s', ·), again and again (Ernst et al. 2005).

    `regressor` is never changed: each fit is of a fresh copy.
    """
    data = _checked(transitions, regressor, gamma, iterations)
    actions, states, targets = np.unique(data.actions), data.observations, data.rewards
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


def _rows(states: Any) -> Array:
    if isinstance(states, np.ndarray) and states.dtype != object:
        return states.astype(float, copy=False).reshape(len(states), -1)
    return np.hstack(
        [part.astype(float).reshape(len(part), -1) for part in parts_of(states).values()]
    )


def _checked(
    transitions: Transitions, regressor: Any, gamma: float, iterations: int
) -> Transitions:
    if isinstance(regressor, type) or not (
        hasattr(regressor, "fit") and hasattr(regressor, "predict")
    ):
        raise BadInputError(
            "The regressor is an object with `fit` and `predict`, such as DecisionTreeRegressor()."
        )
    data = Transitions(**{name: _read(name, rows) for name, rows in transitions._asdict().items()})
    for name, values in data._asdict().items():
        if len(values) != len(data.actions) or not np.isfinite(values).all():
            raise BadInputError(
                f"{name} needs a finite row for each of {len(data.actions)} actions."
            )
    if data.observations.shape != data.next_observations.shape:
        raise BadInputError("observations and next_observations differ in size.")
    if iterations < 1:
        raise BadInputError("Make one iteration or more.")
    endings = Endings(gamma)
    endings.see(len(data.actions), bool(data.terminations.any()))
    endings.conclude()
    return data


def _read(name: str, given: Any) -> Array:
    """States as [n, numbers], and the rest as [n]."""
    try:
        rows = _rows(given)
    except (LookupError, TypeError, ValueError) as error:
        raise BadInputError(f"{name} needs one row of numbers or more, all of one size.") from error
    if name.endswith("observations"):
        return rows
    if rows.shape[1] != 1:
        raise BadInputError(f"{name} needs one number in each row, not {rows.shape[1]}.")
    return np.ravel(given)
