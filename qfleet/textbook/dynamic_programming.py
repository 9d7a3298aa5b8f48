"""Exact answers from a model: values, best policies, and where a policy spends its time."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.textbook.model import HasModel, Model, check_gamma, never_ends

_TOLERANCE = 1e-9  # of a value, or as a share of one that is below 1
_MOST_SWEEPS = 500_000
_MOST_STATES_SOLVED = 2000  # as a dense system; more are swept
_TIE = 1e-10  # as a share of the values compared
_GROWTH_SWEEPS = 1000
_PAYING_LOOP = "here a loop that pays can go on for ever"


@dataclass(frozen=True)
class Solution:
    q: Array  # [states, actions]
    v: Array  # [states]
    policy: Array  # [states]: an action that is greedy in q


def policy_evaluation(env: HasModel, policy: ArrayLike | None, gamma: float) -> Solution:
    """v = r_π + γ · P_π v. Its `policy` is the greedy one, a step of improvement on this."""
    model = _checked(env, gamma)
    return _solution(model, _values(model.under(policy), gamma), gamma)


def policy_iteration(env: HasModel, gamma: float) -> Solution:
    """Evaluate, act greedily, and repeat until no value rises. At γ = 1, the best that ends."""
    model = _solvable(env, gamma)
    now = policy_evaluation(model, model.ways_out() if gamma == 1 else None, gamma)
    highest = now.v
    while True:
        if gamma == 1 and (model.under(now.policy).ways_out() < 0).any():
            raise never_ends(_PAYING_LOOP)  # nothing else beats every way out
        now = policy_evaluation(model, now.policy, gamma)
        size = np.abs(now.v)
        if (now.v - highest <= np.maximum(_TIE * size, 2 * _TOLERANCE * size.clip(max=1))).all():
            return now
        highest = np.maximum(highest, now.v)


def value_iteration(env: HasModel, gamma: float) -> Solution:
    """v ← maxₐ (r + γ · P v), until it stays. At γ = 1, the values of the best policy that ends."""
    model = _solvable(env, gamma)
    v = np.zeros(model.states)
    if gamma == 1 and (model.reward[model.ending == 0] >= 0).any():
        # A loop that costs nothing would keep a value that is too high, so come from below.
        v = _values(model.under(model.ways_out()), gamma)
    return _solution(model, _sweep(lambda v: model.backup(v, gamma).max(axis=1), v, gamma), gamma)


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


def _solvable(env: HasModel, gamma: float) -> Model:
    model = _checked(env, gamma)
    return _ended(model, "from some states none can") if gamma == 1 else model


def _ended(model: Model, what: str) -> Model:
    """A state from which nothing pays or ends is as good as an end. Every state must reach one."""
    idle = replace(model, ending=model.ending + np.abs(model.reward)).ways_out() < 0
    on = ~idle[model.pair % model.states]
    ended = replace(
        model,
        ending=np.where(idle[:, np.newaxis], 1, model.ending),
        pair=model.pair[on],
        next_state=model.next_state[on],
        probability=model.probability[on],
    )
    if (ended.ways_out() < 0).any():
        raise never_ends(what)
    return ended


def _values(chain: Model, gamma: float) -> Array:
    if gamma == 1:
        chain = _ended(chain, "under this policy some never do")
    if chain.states > _MOST_STATES_SOLVED:
        return _sweep(lambda v: chain.backup(v, gamma)[:, 0], np.zeros(chain.states), gamma)
    system = np.eye(chain.states)
    np.add.at(system, (chain.pair, chain.next_state), -gamma * chain.probability)
    return np.linalg.solve(system, chain.reward[:, 0])


def _sweep(backup: Callable[[Array], Array], v: Array, gamma: float) -> Array:
    """A change of Δ leaves an error of Δ · γ / (1 − γ) at most. At γ = 1 there is no such bound.

    Far from any reward values are tiny, so each must also settle as a share of itself. One that
    fades to 0 never does, and is waited for no longer than any path is long.
    """
    enough, earlier_change = _TOLERANCE * max(1 - gamma, 1e-4), np.inf
    past_any_path = max(_GROWTH_SWEEPS, 2 * len(v))
    for sweep in range(1, _MOST_SWEEPS):
        v, before = backup(v), v
        change = (changes := np.abs(v - before)).max()
        if change <= enough or (sweep % 64 == 0 and change <= 4 * np.spacing(np.abs(v).max())):
            if sweep >= past_any_path or (changes <= _TOLERANCE * np.abs(v)).all():
                return v
        elif sweep % past_any_path == 0:
            if gamma == 1 and change >= earlier_change * (1 - 1e-9) and (v > before).any():
                raise never_ends(_PAYING_LOOP)
            earlier_change = change
    raise BadInputError(
        f"The values have not settled in {_MOST_SWEEPS:,} sweeps.\nUse a lower gamma."
    )


def _solution(model: Model, v: Array, gamma: float) -> Solution:
    q = np.ascontiguousarray(model.backup(v, gamma))
    margin = _TIE * (np.abs(model.reward) + gamma * model.expected_next(np.abs(v)))
    is_best = q + margin >= (q - margin).max(axis=1, keepdims=True)
    way = model.ways_out(is_best)  # walking into a wall for ever may look as good as walking out
    return Solution(q, v, np.where(way >= 0, way, is_best.argmax(axis=1)))
