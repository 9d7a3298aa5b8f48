"""Experience: episodes that a policy plays, and sets of single transitions."""

import copy
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import MASK, Array
from qfleet.textbook.model import check_gamma, never_ends, policy_table, uniform

# A function, a table, or None: at random among the allowed actions.
type Policy = Callable[[Any], Any] | ArrayLike | None

MOST_STEPS = 10_000  # of an episode, by default
_PATIENCE_STEPS = 200_000  # for a first termination, where the discount is 1


@runtime_checkable
class Greedy(Protocol):
    """A learned policy. It knows nothing of masked actions, so it is told which are allowed."""

    def best_of(self, state: Any, actions: Array) -> int: ...


@dataclass(frozen=True)
class Episode:
    states: Sequence[Any]  # one more than there are steps
    actions: Sequence[int]
    rewards: Sequence[float]
    terminated: bool = True  # else it was cut short, and its last state still has a value
    ratios: Sequence[float] | None = None  # π(a | s) / b(a | s), where another policy b played

    def returns(self, gamma: float, last_value: float = 0) -> list[float]:
        """Gₜ = rₜ + γ · Gₜ₊₁"""
        rest = 0 if self.terminated else last_value
        backwards = itertools.accumulate(
            reversed(self.rewards), lambda g, r: r + gamma * g, initial=rest
        )
        return list(backwards)[:0:-1]


class Step(NamedTuple):
    state: Any
    allowed: Array | None  # the action mask
    reward: float = 0.0
    terminated: bool = False
    ended: bool = False


class Game:
    """An environment with actions counted from 0, and a limit on the length of an episode."""

    def __init__(self, env: gym.Env[Any, Any], seed: int, most_steps: int) -> None:
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise BadInputError(f"These methods need Discrete actions, not {env.action_space}.")
        self.actions, self.first_action = int(env.action_space.n), int(env.action_space.start)
        self.rng = np.random.default_rng(seed)
        self._env, self._most_steps, self._steps = env, most_steps, 0
        self._seed: int | None = int(self.rng.integers(2**31))

    def reset(self) -> Step:
        state, info = self._env.reset(seed=self._seed)
        self._seed, self._steps = None, 0
        return Step(copy.copy(state), info.get(MASK))

    def step(self, action: int) -> Step:
        state, reward, terminated, truncated, info = self._env.step(action + self.first_action)
        if not math.isfinite(reward := float(reward)):
            raise BadInputError(f"{self._env} gave a reward that is NaN or infinite.")
        self._steps += 1
        ended = terminated or truncated or self._steps >= self._most_steps
        return Step(copy.copy(state), info.get(MASK), reward, bool(terminated), bool(ended))

    def any_action(self, allowed: Array | None) -> int:
        choices = range(self.actions) if allowed is None else np.flatnonzero(allowed)
        return int(choices[int(self.rng.random() * len(choices))])


class Endings:
    """Refuses a discount of 1 where no episode ever terminates."""

    def __init__(self, gamma: float) -> None:
        check_gamma(gamma)
        self._is_settled, self._steps = gamma < 1, 0

    def see(self, steps: int, terminated: bool) -> None:
        self._is_settled, self._steps = self._is_settled or terminated, self._steps + steps
        if self._steps > _PATIENCE_STEPS:
            self.conclude()

    def conclude(self) -> None:
        if not self._is_settled:
            raise never_ends(f"none has terminated in {self._steps:,} steps")


def rollouts(
    env: gym.Env[Any, Any],
    policy: Policy,
    episodes: int,
    *,
    target: ArrayLike | None = None,
    seed: int = 0,
    most_steps: int = MOST_STEPS,
) -> list[Episode]:
    """With a `target` policy, they carry the ratios that let it be learned about off-policy."""
    game = Game(env, seed, most_steps)
    if callable(policy) and target is not None:
        raise BadInputError("A target needs the chances of the policy that plays: give a table.")
    table = None if policy is None or callable(policy) else _table(policy, env, game.actions)
    wanted = None if target is None else _table(target, env, game.actions)
    if table is not None and wanted is not None:
        _check_covered(wanted, table)

    def choose(now: Step) -> int:
        if now.allowed is not None and isinstance(policy, Greedy):
            allowed = np.flatnonzero(now.allowed) + game.first_action
            return policy.best_of(now.state, allowed) - game.first_action
        if callable(policy):
            return int(policy(now.state)) - game.first_action
        if table is None:
            return game.any_action(now.allowed)
        return int(table[now.state, :-1].cumsum().searchsorted(game.rng.random(), side="right"))

    def ratios(wanted: Array, steps: list[Step], actions: list[int]) -> list[float]:
        states, every = [step.state for step in steps], np.ones(game.actions)
        masks = [every if step.allowed is None else step.allowed for step in steps]
        played = uniform(np.array(masks)) if table is None else table[states]
        _check_covered(wanted[states], played)
        return list(wanted[states, actions] / played[range(len(steps)), actions])

    def play() -> Episode:
        steps, actions = [game.reset()], []
        while not steps[-1].ended:
            actions.append(choose(steps[-1]))
            steps.append(game.step(actions[-1]))
        return Episode(
            [step.state for step in steps],
            [action + game.first_action for action in actions],
            [step.reward for step in steps[1:]],
            steps[-1].terminated,
            None if wanted is None else ratios(wanted, steps[:-1], actions),
        )

    return [play() for _ in range(episodes)]


def _table(policy: ArrayLike, env: gym.Env[Any, Any], actions: int) -> Array:
    if not isinstance(space := env.observation_space, gym.spaces.Discrete):
        raise BadInputError(f"A table of a policy is for Discrete states, not {space}.")
    return policy_table(policy, int(space.n), actions)


def _check_covered(wanted: Array, played: Array) -> None:
    if wanted[played == 0].any():
        raise BadInputError("The target policy takes an action that this one never tries.")


class Transitions(NamedTuple):
    """Arrays with a row for each step. `save` writes what `qfleet train --dataset` reads.

    The states of a Tuple or a Dict are held as they are, in an array of objects.
    """

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminations: Array

    @classmethod
    def of(cls, episodes: Iterable[Episode]) -> Transitions:
        def rows() -> Iterator[tuple[Any, ...]]:
            for each in episodes:
                ends = [False] * (len(each.actions) - 1) + [each.terminated]
                yield from zip(
                    each.states[:-1], each.actions, each.rewards, each.states[1:], ends, strict=True
                )

        return cls(*map(_column, zip(*rows(), strict=True)))

    def save(self, file: str | os.PathLike[str]) -> None:
        arrays: dict[str, Any] = {}
        for name, rows in self._asdict().items():
            arrays |= parts_of(rows, name) if np.asarray(rows).dtype == object else {name: rows}
        np.savez_compressed(file, **arrays)


def parts_of(states: Any, name: str = "") -> dict[str, Array]:
    """An array of rows for each part of tuples and dictionaries, as `name.0` or `name.KEY`."""
    if not isinstance(first := states[0], Mapping | tuple):
        return {name: np.array(list(states))}
    parts: dict[str, Array] = {}
    for key in sorted(first, key=str) if isinstance(first, Mapping) else range(len(first)):
        parts |= parts_of([state[key] for state in states], f"{name}.{key}")
    return parts


def _column(rows: Sequence[Any]) -> Array:
    return np.fromiter(rows, object) if isinstance(rows[0], Mapping | tuple) else np.array(rows)
