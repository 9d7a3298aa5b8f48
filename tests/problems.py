"""Users' own problems, small enough to solve on paper. Each is a factory: `tests.problems:Name`."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple


def _lit(shape, dtype, bright, axis):
    def show(side):
        picture = np.zeros(shape, dtype)
        np.array_split(picture, 2, axis)[side][:] = bright
        return picture

    return Box(0, bright, shape, dtype), show


def _vector(dtype, first, second):
    return Box(-np.inf, np.inf, (2,), dtype), lambda side: np.array(
        [(first, second)[side], 7], dtype
    )


_GRID, _IMAGE = _lit((6, 6, 2), bool, 1, 0), _lit((36, 36, 3), np.uint8, 255, 0)
# Each shows one of two sides.
SIGHTS = {
    "thousands": _vector(np.float64, 5000, 9000),
    "billions": _vector(np.float64, 1e9, 1e9 + 1),
    "tiny": _vector(np.float32, 1e-9, 2e-9),
    "uint16": (Box(0, 60_000, (), np.uint16), lambda side: 50_000 + side),
    "discrete": (Discrete(3, start=-1), lambda side: side - 1),
    "multi-discrete": (MultiDiscrete([[2, 3]], start=[[5, 0]]), lambda side: [[5, 2 * side]]),
    "multi-binary": (MultiBinary(3), lambda side: np.array([1, side, 0], np.int8)),
    "tuple": (Tuple([Discrete(2), Box(0, 1, (1,))]), lambda side: (0, [side / 2])),
    "nested": (
        Dict(a=Dict(b=Tuple([Discrete(2)]), c=Discrete(4)), mission=Text(9)),
        lambda side: {"a": {"b": (side,), "c": 3}, "mission": "go"},
    ),
    "grid": _GRID,
    "grid, channels first": _lit((2, 6, 6), bool, 1, 1),
    "board": _lit((6, 6), np.int8, 2, 0),
    "large image": _lit((200, 180, 3), np.uint8, 255, 1),
    "stacked colour": _lit((2, 40, 40, 3), np.float32, 1, 1),
    "beside pictures": (
        Dict(grid=_GRID[0], image=_IMAGE[0], side=Discrete(2)),
        lambda side: {"grid": _GRID[1](0), "image": _IMAGE[1](1), "side": side},
    ),
    "picture in a dictionary": (
        Dict(grid=_GRID[0], clock=Box(0, 1, ())),
        lambda side: {"grid": _GRID[1](side), "clock": 0.5},
    ),
}
# The space, and the right answer for each side.
ANSWERS = {
    "discrete": (Discrete(2), [0, 1]),
    "from -1": (Discrete(3, start=-1), [1, -1]),
    "multi-discrete": (MultiDiscrete([2, 3], start=[1, -1]), [[2, -1], [1, 1]]),
    "multi-binary": (MultiBinary([1, 3]), [[[1, 0, 0]], [[0, 1, 1]]]),
}


class Quiz(gym.Env):
    """One step, which pays 1 for the answer that goes with what is shown."""

    def __init__(self, sight="discrete", answers="discrete"):
        self.observation_space, self.show = SIGHTS[sight]
        self.action_space, self.answers = ANSWERS[answers]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self.show(self.side), {}

    def step(self, action):
        assert self.action_space.contains(action)
        right = np.array_equal(action, self.answers[self.side])
        return self.show(self.side), float(right), True, False, {}


class Door(gym.Env):
    """From the hall (0) to a room (1), where action 1 pays 1 and action 2 pays 9.

    Action 2 is allowed a quarter of the time, and only the mask tells. So the hall is worth 3γ.
    """

    action_space = Discrete(3)

    def __init__(self, where="info"):
        self.where, self.observation_space = where, Discrete(2)
        if where == "observation":
            self.observation_space = Dict(room=Discrete(2), action_mask=MultiBinary(3))
        if where == "method":
            self.action_masks = lambda: self.mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.enter(0, [0, 1, 0])

    def step(self, action):
        assert self.mask[action], "a masked action"
        if self.room:
            observation, info = self.enter(1, [0, 0, 0])
            return observation, [0, 1, 9][action], True, False, info
        observation, info = self.enter(1, [1, 1, self.np_random.random() < 0.25])
        return observation, 0, False, False, info

    def enter(self, room, mask):
        self.room, self.mask = room, np.array(mask, np.int8)
        if self.where == "observation":
            return {"room": room, "action_mask": self.mask}, {}
        return room, {"action_mask": self.mask} if self.where == "info" else {}


class Gamble(gym.Env):
    """Action 0 pays 5 for sure. Action 1 pays 100 one time in ten, so it is worth 10."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, unit=1):
        self.unit = unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        pay = 100 * (self.np_random.random() < 0.1) if action else 5
        return 0, pay * self.unit, True, False, {}


class Endless(gym.Env):
    """Pays 1 a step, for ever. It may take its time, and it may `fault` at its step `at`."""

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)

    def __init__(self, sleep=0.0, work=0.0, fault=None, at=1):
        self.sleep, self.work, self.fault, self.at, self.steps = sleep, work, fault, at, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.steps += 1
        if self.sleep:
            time.sleep(self.sleep)
        until = time.process_time() + self.work
        while time.process_time() < until:
            pass
        observation, reward, info = np.zeros(2, np.float32), 1.0, {}
        match self.fault if self.steps == self.at else None:
            case "raise":
                raise ZeroDivisionError("the simulator's own words")
            case "segfault":
                os.kill(os.getpid(), signal.SIGSEGV)
            case "hang":
                time.sleep(1000)
            case "old api":
                return observation, reward, False, info
            case "shape":
                observation = observation[:1]
            case "bounds":
                observation += 5
            case "nan":
                observation[1] = np.nan
            case "reward":
                reward = float("inf")
            case "no reward":
                reward = None
            case "late mask":
                info = {"action_mask": [1, 1]}
        return observation, reward, False, False, info


class Licensed(Endless):
    """Holds the seat with its index while it is open, and notes that it had it."""

    def __init__(self, index, folder, seats=10**6, slow_index=None):
        assert 0 <= index < seats, "no licence is left"
        super().__init__(sleep=5 if index == slow_index else 0.002)
        self.seat = Path(folder, f"{index}.seat")
        self.seat.touch(exist_ok=False)
        self.seat.with_suffix(".had").touch()

    def close(self):
        self.seat.unlink()


_THE_ONE = Endless()


def unfit(kind):
    """An environment that is wrong from the start."""
    env = Endless()
    match kind:
        case "raises":
            raise ConnectionError("no simulator is listening")
        case "one instance":
            return gym.wrappers.TimeLimit(_THE_ONE, 5)
        case "nothing":
            return None
        case "vector":
            return gym.vector.SyncVectorEnv([Endless])
        case "old reset":
            env.reset = lambda seed: np.zeros(2, np.float32)
        case "no seed":
            env.reset = lambda: (np.zeros(2, np.float32), {})
        case "empty mask":
            env.reset = lambda seed: (np.zeros(2, np.float32), {"action_mask": [0, 0]})
        case "short mask":
            env.reset = lambda seed: (np.zeros(2, np.float32), {"action_mask": [1]})
        case "text":
            env.observation_space = Text(5)
        case "changing text":
            env.observation_space = Dict(at=Discrete(2), goal=Text(5))
            env.reset = lambda seed: ({"at": 0, "goal": str(seed)}, {})
        case "unknown state":
            env.observation_space, env.reset = Discrete(2), lambda seed: (2, {})
        case "fraction":
            env.observation_space, env.reset = Box(0, 9, (), np.uint8), lambda seed: (0.5, {})
        case "many states":
            env.observation_space = Discrete(10**9)
        case "many actions":
            env.action_space = MultiBinary(40)
    return env


class Coins(gym.Env):
    """Two steps. Action 1 tosses a coin for 0 or 4, and action 0 pays 1 for sure.

    With γ = ½, tossing twice returns 0, 2, 4 or 6, each as likely. Action 2 is always masked.
    """

    observation_space, action_space = Discrete(2), Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tosses = 0
        return 0, {"action_mask": [1, 1, 0]}

    def step(self, action):
        self.tosses += 1
        pay = [1, 4 * int(self.np_random.integers(2))][action]
        return 1, pay, self.tosses == 2, False, {"action_mask": [1, 1, 0]}
