"""The small tasks of Sutton and Barto's book, each with its model as `P`."""

import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

from qfleet.core.spaces import MASK, Array

type Outcomes = list[tuple[float, int, float, bool]]  # chance, next state, reward, terminated


class _FromModel(gym.Env[int, int]):
    """It plays by its model, so the two cannot disagree."""

    def __init__(self, model: Sequence[Sequence[Outcomes]], starts: Sequence[int]) -> None:
        self.P = {state: dict(enumerate(actions)) for state, actions in enumerate(model)}
        self.observation_space, self.action_space = Discrete(len(model)), Discrete(len(model[0]))  # type: ignore[assignment]
        self.initial_state_distrib = np.bincount(starts, minlength=len(model)) / len(starts)
        self._starts, self._state = starts, starts[0]
        self._thresholds = [[np.cumsum([o[0] for o in each[:-1]]) for each in row] for row in model]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._starts[int(self.np_random.random() * len(self._starts))]
        return self._state, self._info()

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        drawn = self._thresholds[self._state][action].searchsorted(self.np_random.random())
        _, self._state, reward, terminated = self.P[self._state][action][drawn]
        return self._state, reward, terminated, False, self._info()

    def _info(self) -> dict[str, Any]:
        return {}


class WindyGridworld(_FromModel):
    """Each step costs 1, and the wind of the column that it leaves blows it up. A state is
    10 · row + column. Actions go clockwise from up, and king's moves add the four diagonals."""

    WIND = (0, 0, 0, 1, 1, 1, 2, 2, 1, 0)
    ROWS, START, GOAL = 7, 30, 37
    MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1), (-1, 1), (1, 1), (1, -1), (-1, -1))

    def __init__(self, kings_moves: bool = False) -> None:
        moves, states = self.MOVES[: 8 if kings_moves else 4], range(self.ROWS * len(self.WIND))
        super().__init__(
            [[self._outcomes(state, *move) for move in moves] for state in states], [self.START]
        )

    def _outcomes(self, state: int, down: int, right: int) -> Outcomes:
        if state == self.GOAL:
            return [(1.0, state, 0.0, True)]
        row, column = divmod(state, columns := len(self.WIND))
        row = min(max(row + down - self.WIND[column], 0), self.ROWS - 1)
        after = row * columns + min(max(column + right, 0), columns - 1)
        return [(1.0, after, -1.0, after == self.GOAL)]


class Baird(_FromModel):
    """Baird's counterexample. Nothing pays, and nothing ends.

    SOLID goes to the last state, and DASHED to any of the other six.
    """

    SOLID, DASHED = 0, 1
    FEATURES: Array = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
    TARGET: Array = np.tile([1.0, 0.0], (7, 1))
    BEHAVIOUR: Array = np.tile([1 / 7, 6 / 7], (7, 1))

    def __init__(self) -> None:
        actions = [[(1.0, 6, 0.0, False)], [(1 / 6, state, 0.0, False) for state in range(6)]]
        super().__init__([actions] * 7, range(7))


class RandomWalk(_FromModel):
    """From the middle, each step jumps to one of the `reach` states on either side.

    Leaving on the left pays −1, and on the right 1. There is one action.
    """

    def __init__(self, states: int = 1000, reach: int = 100) -> None:
        jumps = [*range(-reach, 0), *range(1, reach + 1)]

        def outcome(state: int, after: int) -> tuple[float, int, float, bool]:
            is_out = not 0 <= after < states
            return (
                1 / len(jumps),
                state if is_out else after,
                is_out * (1.0 if after > 0 else -1.0),
                is_out,
            )

        model = [[[outcome(state, state + jump) for jump in jumps]] for state in range(states)]
        super().__init__(model, [(states - 1) // 2])


class MaximizationBias(_FromModel):
    """From A (0), RIGHT ends with nothing and LEFT leads to B (1). There, every action ends with a
    reward from N(−0.1, 1). So LEFT is the worse, but B's best estimate is usually above 0."""

    LEFT, RIGHT = 0, 1

    def __init__(self, actions: int = 10) -> None:
        right = itertools.repeat([(1.0, 0, 0.0, True)], actions - 1)  # all but two are masked
        super().__init__(
            [[[(1.0, 1, 0.0, False)], *right], [[(1.0, 1, -0.1, True)]] * actions], [0]
        )
        self._masks = np.array([np.arange(actions) < 2, np.ones(actions)], np.int8)

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        noise = self.np_random.normal() if self._state else 0.0
        state, reward, terminated, truncated, info = super().step(action)
        return state, reward + noise, terminated, truncated, info

    def action_mask(self, state: int) -> Array:
        return np.array(self._masks[state])

    def _info(self) -> dict[str, Any]:
        return {MASK: self.action_mask(self._state)}


for _kind in (WindyGridworld, Baird, RandomWalk, MaximizationBias):
    gym.register(f"{_kind.__name__}-v0", f"{__name__}:{_kind.__name__}")
gym.register("WindyGridworldKings-v0", f"{__name__}:WindyGridworld", kwargs={"kings_moves": True})
