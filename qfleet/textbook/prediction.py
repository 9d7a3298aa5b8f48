"""Prediction: a policy's values as v̂(s) = w·x(s), from its episodes or from a model."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.textbook.dynamic_programming import policy_evaluation, stationary_distribution
from qfleet.textbook.episodes import Endings, Episode
from qfleet.textbook.features import Checked, Features
from qfleet.textbook.model import HasModel, Model
from qfleet.textbook.schedules import Schedule, value_at
from qfleet.textbook.updates import DivergedError, Growth, gradient_step, tdc_step

_KEPT_WEIGHTS = 2**22  # numbers in a history, beyond which it is thinned


@dataclass(frozen=True)
class Estimate:
    w: Array
    features: Checked
    history: Array  # w at the start and after each episode or sweep; thinned if that is very many
    diverged: bool = False

    def __call__(self, state: Any) -> float:
        return float(self.features(state) @ self.w)

    def table(self, states: int) -> Array:
        return np.asarray(self.features.of_all(range(states)) @ self.w)


def monte_carlo(
    episodes: Iterable[Episode],
    features: Features,
    gamma: float,
    alpha: Schedule,
    *,
    first_visit: bool = True,
    w: ArrayLike | None = None,
) -> Estimate:
    """The target is the return G, at a state's first visit in an episode or at every one."""

    def learn(w: Array, episode: Episode, xs: Array, number: int) -> None:
        step, returns = (
            value_at(alpha, number, "alpha"),
            _on_policy(episode).returns(gamma, xs[-1] @ w),
        )
        for t in first_visits(episode.states[:-1]) if first_visit else range(len(returns)):
            gradient_step(w, xs[t], returns[t], step)

    return _by_episodes(learn, episodes, features, gamma, w)


def td0(
    episodes: Iterable[Episode],
    features: Features,
    gamma: float,
    alpha: Schedule,
    *,
    w: ArrayLike | None = None,
) -> Estimate:
    """The target is r + γ · w·x'. Off-policy, each step is scaled by its ratio, and may diverge."""

    def learn(w: Array, episode: Episode, xs: Array, number: int) -> None:
        step = value_at(alpha, number, "alpha")
        for x, reward, next_x, ratio in zip(*_steps(episode, xs, gamma), strict=True):
            gradient_step(w, x, reward + next_x @ w, step * ratio)

    return _by_episodes(learn, episodes, features, gamma, w)


def tdc(
    episodes: Iterable[Episode],
    features: Features,
    gamma: float,
    alpha: Schedule,
    beta: Schedule,
    *,
    w: ArrayLike | None = None,
) -> Estimate:
    """It goes to TD's fixed point, off-policy too. β should be well above α."""
    helper: list[Array] = []

    def learn(w: Array, episode: Episode, xs: Array, number: int) -> None:
        helper[:] = helper or [np.zeros_like(w)]
        slow, fast = value_at(alpha, number, "alpha"), value_at(beta, number, "beta")
        for x, reward, next_x, ratio in zip(*_steps(episode, xs, gamma), strict=True):
            tdc_step(w, helper[0], x, reward, next_x, slow * ratio, fast * ratio)

    return _by_episodes(learn, episodes, features, gamma, w)


def least_squares(episodes: Iterable[Episode], features: Features, gamma: float) -> Estimate:
    """Batch Monte Carlo: w = (XᵀX)⁻¹ XᵀG. An episode that was cut short ends on its estimate."""
    x = Checked(features)

    def equations(episode: Episode) -> tuple[Array, Array, Array]:
        xs = x.of_all(episode.states)
        discounts = gamma ** np.arange(len(xs) - 1, 0, -1) * (not episode.terminated)
        return xs[:-1], np.array(_on_policy(episode).returns(gamma)), np.outer(discounts, xs[-1])

    return _solve(x, ((*equations(episode), 1.0) for episode in _ending(episodes, gamma)))


def lstd(episodes: Iterable[Episode], features: Features, gamma: float) -> Estimate:
    """Batch TD: w = (Σ x (x − γx')ᵀ)⁻¹ Σ x r."""
    x = Checked(features)
    return _solve(
        x, (_steps(each, x.of_all(each.states), gamma) for each in _ending(episodes, gamma))
    )


def projection(
    env: HasModel, policy: ArrayLike | None, features: Features, gamma: float
) -> Estimate:
    """The weights with the least mean squared value error: where Monte Carlo ends up."""
    model, x = Model.of(env), Checked(features)
    xs, v = x.of_all(range(model.states)), policy_evaluation(model, policy, gamma).v
    return _solve(x, [(xs, v, 0 * xs, stationary_distribution(model, policy))])


def td_fixed_point(
    env: HasModel, policy: ArrayLike | None, features: Features, gamma: float
) -> Estimate:
    """Where on-policy TD(0) ends up."""
    x = Checked(features)
    return _solve(x, [_expected_steps(Model.of(env), policy, policy, x, gamma)])


def expected_td(
    env: HasModel,
    policy: ArrayLike | None,
    features: Features,
    gamma: float,
    alpha: float,
    sweeps: int,
    *,
    behaviour: ArrayLike | None = None,
    beta: float | None = None,
    w: ArrayLike | None = None,
) -> Estimate:
    """TD(0) with no sampling, or with a `beta` TDC, over the states that `behaviour` meets."""
    x, seen_by = (
        Checked(features, None if w is None else np.size(w)),
        policy if behaviour is None else behaviour,
    )
    xs, rewards, next_xs, shares = _expected_steps(Model.of(env), policy, seen_by, x, gamma)
    weights, helper = _first_weights(w, xs), np.zeros(xs.shape[1])

    def sweep() -> Iterator[ArrayLike]:
        for _ in range(sweeps):
            if beta is None:
                gradient_step(weights, xs, rewards + next_xs @ weights, alpha * shares)
            else:
                tdc_step(weights, helper, xs, rewards, next_xs, alpha * shares, beta * shares)
            yield rewards

    return _recorded(sweep(), weights, x, gamma)


def first_visits(keys: Iterable[Any]) -> list[int]:
    """The times at which each is first seen."""
    firsts: dict[Any, int] = {}
    for t, key in enumerate(keys):
        firsts.setdefault(_plain(key), t)
    return list(firsts.values())


def _plain(state: Any) -> Hashable:
    """Equal for equal states, whether they hold Python's numbers or NumPy's."""
    if isinstance(state, np.ndarray | np.generic):
        state = state.tolist()
    if isinstance(state, Mapping):
        return frozenset((key, _plain(part)) for key, part in state.items())
    if isinstance(state, list | tuple):
        return tuple(map(_plain, state))
    return state if isinstance(state, int | float) else repr(state)


def _steps(episode: Episode, xs: Array, gamma: float) -> tuple[Array, Array, Array, Array]:
    """x, r, γ · x' and the ratio, for each step."""
    next_xs = gamma * xs[1:]
    next_xs[-1] *= not episode.terminated
    ratios = np.ones(len(next_xs)) if episode.ratios is None else np.array(episode.ratios)
    return xs[:-1], np.array(episode.rewards, float), next_xs, ratios


def _expected_steps(
    model: Model, policy: ArrayLike | None, seen_by: ArrayLike | None, x: Checked, gamma: float
) -> tuple[Array, Array, Array, Array]:
    """The same for each state, in expectation, with its share of the time."""
    chain, xs, endings = model.under(policy), x.of_all(range(model.states)), Endings(gamma)
    endings.see(0, bool(chain.ending.any()))
    endings.conclude()
    next_xs = np.column_stack([chain.expected_next(column) for column in xs.T])
    return xs, chain.reward[:, 0], gamma * next_xs, stationary_distribution(model, seen_by)


def _solve(x: Checked, parts: Iterable[tuple[Array, Array, Array, Any]]) -> Estimate:
    """The w at which no update w·x → r + w·x' is left, on the whole.

    Each feature is scaled to a largest size of 1, or else rounding would lose the small ones.
    """
    a: Any = 0
    b: Any = 0
    for xs, rewards, next_xs, weights in parts:
        a, b = a + (xs.T * weights) @ (xs - next_xs), b + (xs.T * weights) @ rewards
    scale = np.where(x.largest, x.largest, 1)
    w = np.linalg.lstsq(a / np.outer(scale, scale), b / scale)[0] / scale
    return Estimate(w, x, w[np.newaxis])


def _by_episodes(
    learn: Callable[[Array, Episode, Array, int], None],
    episodes: Iterable[Episode],
    features: Features,
    gamma: float,
    w: ArrayLike | None,
) -> Estimate:
    x, listed = Checked(features, None if w is None else np.size(w)), _ending(episodes, gamma)
    weights = _first_weights(w, x.of_all(listed[0].states[:1]))

    def each() -> Iterator[ArrayLike]:
        for number, episode in enumerate(listed):
            learn(weights, episode, x.of_all(episode.states), number)
            yield episode.rewards

    return _recorded(each(), weights, x, gamma)


def _recorded(learning: Iterator[ArrayLike], w: Array, x: Checked, gamma: float) -> Estimate:
    """`learning` changes w, and gives the rewards that it has just learned from."""
    history, every, growth = [w.copy()], 1, Growth(w, gamma)
    try:
        for number, rewards in enumerate(learning, 1):
            growth.see(rewards)
            if number % every == 0:
                history.append(w.copy())
            if len(history) * len(w) > _KEPT_WEIGHTS and len(history) > 2:
                history, every = history[::2], 2 * every
    except DivergedError:
        return Estimate(w, x, np.array(history), diverged=True)
    return Estimate(w, x, np.array(history), diverged=growth.has_run_away(w, x.largest))


def _first_weights(w: ArrayLike | None, xs: Array) -> Array:
    return np.zeros(xs.shape[1]) if w is None else np.array(w, float).ravel()


def _ending(episodes: Iterable[Episode], gamma: float) -> list[Episode]:
    listed, endings = list(episodes), Endings(gamma)
    if not listed or any(not 0 < len(each.rewards) == len(each.states) - 1 for each in listed):
        raise BadInputError("Give one episode or more, each with some rewards and one state more.")
    if not all(np.isfinite(each.rewards).all() for each in listed):
        raise BadInputError("An episode has a reward that is NaN or infinite.")
    endings.see(sum(len(each.rewards) for each in listed), any(each.terminated for each in listed))
    endings.conclude()
    return listed


def _on_policy(episode: Episode) -> Episode:
    if episode.ratios is not None:
        raise BadInputError("These returns are another policy's. Off-policy, use td0, tdc or lstd.")
    return episode
