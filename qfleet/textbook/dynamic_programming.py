"""Exact answers from a model: values, best policies, and where a policy spends its time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.textbook.model import HasModel, Model, check_gamma, never_ends

_TOLERANCE = 1e-9  # of a value
_MOST_SWEEPS = 500_000
_MOST_STATES_SOLVED = 2000  # as a dense system; more are swept
_TIE = 1e-10  # of the largest value
_GROWTH_SWEEPS = 1000


@dataclass(frozen=True)
class Solution:
    q: Array  # [states, actions]
    v: Array  # [states]
    policy: Array  # [states]: an action that is greedy in q


def policy_evaluation(env: HasModel, policy: ArrayLike | None, gamma: float) -> Solution:
    """v = r_π + γ · P_π v. Its `policy` is the greedy one, a step of improvement on this."""
    model = _checked(env, gamma)
    chain = model.under(policy)
    ends = (
        _check_ends(chain, "under this policy some never do")
        if gamma == 1
        else np.ones(model.states, bool)
    )
    if model.states > _MOST_STATES_SOLVED:
        v = _sweep(lambda v: chain.backup(v, gamma)[:, 0], model.states, gamma)
    else:
        system = np.eye(model.states)
        np.add.at(
            system, (chain.pair, chain.next_state), -gamma * chain.probability * ends[chain.pair]
        )
        v = np.linalg.solve(system, chain.reward[:, 0])
    return _solution(model, v, gamma)


def policy_iteration(env: HasModel, gamma: float) -> Solution:
    """Evaluate, act greedily, and repeat until no value rises."""
    model = _checked(env, gamma)
    now = policy_evaluation(model, None, gamma)
    while True:
        better = policy_evaluation(model, now.policy, gamma)
        if (better.v - now.v).max() <= max(_tie(better.v), 2 * _TOLERANCE):
            return better
        now = better


def value_iteration(env: HasModel, gamma: float) -> Solution:
    """v ← maxₐ (r + γ · P v), until it stays."""
    model = _checked(env, gamma)
    if gamma == 1:
        _check_ends(model, "from some states none can")
    return _solution(
        model, _sweep(lambda v: model.backup(v, gamma).max(axis=1), model.states, gamma), gamma
    )


def stationary_distribution(env: HasModel, policy: ArrayLike | None = None) -> Array:
    """d = d · P_π: the share of its time that a policy spends in each state, over many episodes."""
    chain = Model.of(env).under(policy)
    if chain.start is None and chain.ending.any():
        raise BadInputError(
            "Episodes end, so the environment needs `initial_state_distrib`: where they begin."
        )
    start = (
        np.full(chain.states, 1 / chain.states) if chain.start is None else np.asarray(chain.start)
    )

    def step(d: Array) -> Array:
        moved = np.bincount(chain.next_state, chain.probability * d[chain.pair], chain.states)
        # Staying put half the time changes no share, and makes a cycle settle.
        return np.asarray((d + moved + (d @ chain.ending[:, 0]) * start) / 2)

    return _sweep(step, start, 1)


def mean_squared_value_error(
    env: HasModel, policy: ArrayLike | None, gamma: float, estimate: ArrayLike
) -> Array:
    """Σ d(s) · (v_π(s) − v̂(s))², for values [states] or several rows of them."""
    model, values = Model.of(env), np.asarray(estimate)
    if values.shape[-1:] != (model.states,):
        raise BadInputError(
            f"The estimate has the shape {values.shape}, for {model.states} states."
        )
    errors = policy_evaluation(model, policy, gamma).v - values
    return errors**2 @ stationary_distribution(model, policy)  # type: ignore[no-any-return]


def _checked(env: HasModel, gamma: float) -> Model:
    check_gamma(gamma)
    model = Model.of(env)
    if gamma == 1 and not model.ending.any():
        raise never_ends("in this task none does")
    return model


def _check_ends(model: Model, what: str) -> Array:
    """Which states can reach an end. One that cannot is worth 0, if it never pays."""
    ends = model.ways_out() >= 0
    if model.reward[~ends].any():
        raise never_ends(what)
    return ends


def _sweep(backup: Callable[[Array], Array], first: Array | int, gamma: float) -> Array:
    """A change of Δ leaves an error of Δ · γ / (1 − γ) at most. At γ = 1 there is no such bound."""
    v, earlier_change = np.zeros(first) if isinstance(first, int) else first, np.inf
    enough = _TOLERANCE * max(1 - gamma, 1e-4)
    for sweep in range(1, _MOST_SWEEPS):
        v, before = backup(v), v
        change = np.abs(v - before).max()
        if change <= enough or (sweep % 64 == 0 and change <= 4 * np.spacing(np.abs(v).max())):
            return v
        if sweep % max(_GROWTH_SWEEPS, 2 * len(v)) == 0:  # longer than any path
            if gamma == 1 and change >= earlier_change * (1 - 1e-9) and (v > before).any():
                raise never_ends("here a loop that pays can go on for ever")
            earlier_change = change
    raise BadInputError(
        f"The values have not settled in {_MOST_SWEEPS:,} sweeps.\nUse a lower gamma."
    )


def _solution(model: Model, v: Array, gamma: float) -> Solution:
    q = np.ascontiguousarray(model.backup(v, gamma))
    is_best = q >= q.max(axis=1, keepdims=True) - _tie(v)
    policy = is_best.argmax(axis=1)
    if gamma == 1:  # walking into a wall for ever may look as good as walking out
        way = model.ways_out(is_best)
        policy = np.where(way >= 0, way, policy)
    return Solution(q, v, policy)


def _tie(v: Array) -> float:
    return _TIE * float(np.abs(v).max())
