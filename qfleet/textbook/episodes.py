"""Experience: episodes that a policy plays, and sets of single transitions."""

import copy
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import MASK, Array
from qfleet.textbook.model import check_gamma, never_ends, policy_table

Policy: TypeAlias = Callable[[Any], Any] | ArrayLike | None  # a function, a table, or random

MOST_STEPS = 10_000  # of an episode, by default
_PATIENCE_STEPS = 200_000  # for a first termination, where the discount is 1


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
    game, table, ratios = Game(env, seed, most_steps), None, None
    if not (policy is None or callable(policy)) or target is not None:
        if callable(policy) or not isinstance(env.observation_space, gym.spaces.Discrete):
            raise BadInputError(
                "Tables of a policy are for Discrete states, and a target needs both as tables."
            )
        table = policy_table(policy, int(env.observation_space.n), game.actions)
        if target is not None:
            wanted = policy_table(target, *table.shape)
            if wanted[table == 0].any():
                raise BadInputError("The target policy takes an action that this one never tries.")
            ratios = wanted / np.where(table, table, 1)

    def choose(now: Step) -> int:
        if callable(policy):
            return int(policy(now.state)) - game.first_action
        if table is None:
            return game.any_action(now.allowed)
        return int(table[now.state, :-1].cumsum().searchsorted(game.rng.random(), side="right"))

    def play() -> Episode:
        steps, actions = [game.reset()], []
        while not steps[-1].ended:
            actions.append(choose(steps[-1]))
            steps.append(game.step(actions[-1]))
        states = [step.state for step in steps]
        own = None if ratios is None else ratios[states[:-1], actions].tolist()
        actions = [action + game.first_action for action in actions]
        return Episode(
            states, actions, [step.reward for step in steps[1:]], steps[-1].terminated, own
        )

    return [play() for _ in range(episodes)]


class Transitions(NamedTuple):
    """Arrays with a row for each step. `save` writes what `qfleet train --dataset` reads."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminations: Array

    @classmethod
    def of(cls, episodes: Iterable[Episode]) -> "Transitions":
        def rows() -> Iterator[tuple[Any, ...]]:
            for each in episodes:
                ends = [False] * (len(each.actions) - 1) + [each.terminated]
                yield from zip(
                    each.states[:-1], each.actions, each.rewards, each.states[1:], ends, strict=True
                )

        return cls(*map(np.array, zip(*rows(), strict=True)))

    def save(self, file: str | os.PathLike[str]) -> None:
        np.savez_compressed(file, **self._asdict())
