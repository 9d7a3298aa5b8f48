"""An environment's dynamics as arrays, and the Markov chain that a policy makes of them."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import MASK, Array

type HasModel = gym.Env[Any, Any] | Model

_FORM = (
    "It needs `P[state][action]`, a list of (probability, next_state, reward, terminated), with "
    "states and actions counted from 0, as FrozenLake has."
)
_ONLOOKERS = (  # wrappers that leave each step as the model has it
    gym.wrappers.HumanRendering,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
    gym.wrappers.TimeLimit,
)


@dataclass(frozen=True)
class Model:
    """Only the outcomes that can happen are held, so its size is theirs and not states²."""

    reward: Array  # [states, actions], expected
    ending: Array  # [states, actions]: the chance that the episode terminates
    start: Array | None  # [states]: where episodes begin, if the environment says
    # One entry for each way of going on:
    pair: Array  # action · states + state, which makes a maximum over actions quick
    next_state: Array
    probability: Array
    allowed: Array | None = None  # [states, actions], if the environment has `action_mask(state)`

    @classmethod
    def of(cls, env: HasModel) -> Model:
        if isinstance(env, Model):
            return env
        env = _unwrapped(env)
        name = type(env).__name__
        if (table := getattr(env, "P", None)) is None:
            raise BadInputError(
                f"{name} has no model, so learn from its episodes instead.\n{_FORM}"
            )
        try:
            states, actions = len(table), len(table[0])
            if odd := [state for state in range(states) if len(table[state]) != actions]:
                raise BadInputError(
                    f"In the model of {name}, state 0 has {actions} actions and state {odd[0]} has "
                    f"{len(table[odd[0]])}.\nGive each as many, by repeating one if need be."
                )
            rows = [
                (action * states + state, *outcome)
                for action in range(actions)
                for state in range(states)
                for outcome in table[state][action]
            ]
            pair, chance, following, reward, ends = np.array(rows, float).T
        except BadInputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise BadInputError(f"Cannot read the model of {name}: {error!r}.\n{_FORM}") from error
        pair, on = pair.astype(int), (ends == 0) & (chance > 0)

        def expected(values: Array | float) -> Array:
            return np.bincount(pair, chance * values, states * actions).reshape(actions, states).T

        for is_right, fault in (
            (
                np.allclose(expected(1), 1, atol=1e-6) and chance.min() >= 0,
                "chances do not add up to 1",
            ),
            (np.isfinite(reward).all(), "rewards are not all finite"),
            (
                np.isin(following[on], np.arange(states)).all(),
                "next states are not all among its states",
            ),
        ):
            if not is_right:
                raise BadInputError(f"In the model of {name}, the {fault}.")
        start, mask = getattr(env, "initial_state_distrib", None), getattr(env, MASK, None)
        allowed = np.array([mask(each) for each in range(states)], bool) if callable(mask) else None
        going_on = pair[on], following[on].astype(int), chance[on]
        return cls(expected(reward), expected(ends), start, *going_on, allowed)

    @property
    def states(self) -> int:
        return len(self.reward)

    def expected_next(self, v: Array) -> Array:
        """Σ p(s' | s, a) · v(s'), as [states, actions]. After termination, v is 0."""
        sums = np.bincount(self.pair, self.probability * v[self.next_state], self.reward.size)
        return sums.reshape(-1, self.states).T

    def backup(self, v: Array, gamma: float) -> Array:
        """q(s, a) = r(s, a) + γ · Σ p(s' | s, a) · v(s')"""
        return np.asarray(self.reward + gamma * self.expected_next(v))

    def under(self, policy: ArrayLike | None) -> Model:
        """The chain that a policy makes, as a model with one action. None is `uniform`."""
        if policy is None:
            policy = uniform(np.ones(self.reward.shape) if self.allowed is None else self.allowed)
        chances = policy_table(policy, *self.reward.shape)
        probability = self.probability * chances.T.ravel()[self.pair]
        reward, ending = (
            (chances * each).sum(1, keepdims=True) for each in (self.reward, self.ending)
        )
        used = probability > 0
        return Model(
            reward,
            ending,
            self.start,
            self.pair[used] % self.states,
            self.next_state[used],
            probability[used],
        )

    def ways_out(self, allowed: Array | bool = True) -> Array:
        """For each state, the allowed action likeliest to bring termination nearer, or else −1."""
        way, nearer = np.full(self.states, -1), self.ending
        while (found := (chance := nearer * allowed).any(axis=1) & (way < 0)).any():
            way[found] = chance[found].argmax(axis=1)
            nearer = self.expected_next(found.astype(float))
        return way


def uniform(allowed: Array) -> Array:
    """The policy None: equal chances among the allowed actions, or among all where none is."""
    choices = np.logical_or(allowed, ~np.any(allowed, axis=-1, keepdims=True))
    return np.asarray(choices / choices.sum(axis=-1, keepdims=True))


def policy_table(policy: ArrayLike, states: int, actions: int) -> Array:
    """π(a | s), from an action for each state or from such a table."""
    given = np.asarray(policy)
    if given.shape == (states,) and np.isin(given, np.arange(actions)).all():
        return np.asarray(np.eye(actions)[given.astype(int)])
    if given.shape != (states, actions) or given.min() < 0 or not np.allclose(given.sum(axis=1), 1):
        raise BadInputError(
            f"A policy is an action from 0 to {actions - 1} for each of {states} states, or "
            "chances "
            f"[{states}, {actions}] whose rows add up to 1. This one has the shape {given.shape}."
        )
    return given


def check_gamma(gamma: float) -> None:
    if not 0 <= gamma <= 1:
        raise BadInputError(f"gamma is {gamma}, and a discount goes from 0 to 1.")


def never_ends(what: str) -> BadInputError:
    return BadInputError(
        f"With a discount of 1, returns need episodes that end, and {what}.\nUse a gamma below 1."
    )


def _unwrapped(env: Any) -> Any:
    while isinstance(env, gym.Wrapper):
        kind = type(env)
        if kind not in _ONLOOKERS and (kind.step, kind.reset) != (
            gym.Wrapper.step,
            gym.Wrapper.reset,
        ):
            raise BadInputError(
                f"{kind.__name__} may change states, actions or rewards, and the model inside it "
                "would not show that.\nLearn from episodes, or pass `env.unwrapped`."
            )
        env = env.env
    return env
