"""Small environments whose right answers are known. Their ids are `tests.envs:NAME-v0`."""

import multiprocessing
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Loop(gym.Env):
    """Five states in a loop, from 10 up, with the actions -1, 0 and 1. It never terminates."""

    observation_space = Discrete(5, start=10)
    action_space = Discrete(3, start=-1)
    PAY = (0.5, 0.0, 0.2, 2.0, 0.0)  # on arriving by a move; staying pays 0.3

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(5))
        return 10 + self.state, {}

    def step(self, action):
        assert action in (-1, 0, 1)
        self.state = (self.state + action) % 5
        return 10 + self.state, self.PAY[self.state] if action else 0.3, False, False, {}

    @classmethod
    def optimal_q(cls, gamma):
        after = (np.arange(5)[:, None] + [-1, 0, 1]) % 5
        reward = np.where([True, False, True], np.array(cls.PAY)[after], 0.3)
        q = np.zeros((5, 3))
        for _ in range(1000):
            q = reward + gamma * q.max(axis=1)[after]
        return q


class Counter(gym.Env):
    """Shows its step count, in one buffer that it changes in place. Every step pays `pay`."""

    action_space = Discrete(2)

    def __init__(self, length=3, pay=5.0, shape=(1,), dtype="float64"):
        self.observation_space = Box(0, 255, tuple(shape), np.dtype(dtype))
        self.buffer = np.zeros(shape, dtype)
        self.length, self.pay = length, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.buffer[:] = self.count = 0
        return self.buffer, {}

    def step(self, action):
        self.count += 1
        self.buffer[:] = self.count % 256
        return self.buffer, self.pay, self.count == self.length, False, {}


class Fragile(Counter):
    """Goes wrong at its 200th step."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.steps = fault, 0

    def step(self, action):
        self.steps += 1
        observation, reward, *rest = super().step(action)
        if self.steps == 200:
            if self.fault == "raise":
                raise ZeroDivisionError("the simulator's own words")
            if self.fault == "segfault":
                os.kill(os.getpid(), signal.SIGSEGV)
            if self.fault == "reward":
                reward = float("nan")
            if self.fault == "observation":
                observation[:] = np.inf
        return observation, reward, *rest


class Lamp(gym.Env):
    """One step: say which half of the picture is lit."""

    action_space = Discrete(2)

    def __init__(self, shape, dtype="uint8"):
        self.bright = 255 if dtype == "uint8" else 1
        self.observation_space = Box(0, self.bright, tuple(shape), np.dtype(dtype))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        self.picture = np.zeros(self.observation_space.shape, self.observation_space.dtype)
        np.array_split(self.picture, 2, axis=1)[self.side][:] = self.bright
        return self.picture, {}

    def step(self, action):
        return self.picture.copy(), float(action == self.side), True, False, {}


class ProxyCheck(Counter):
    def step(self, action):
        assert (os.environ.get("http_proxy"), os.environ.get("no_proxy")) == (None, "*")
        return super().step(action)


class Tidy(Counter):
    """Keeps a file and a process for as long as it is open."""

    def __init__(self, folder, pay):
        super().__init__(pay=pay)
        self.file = Path(folder, f"{uuid.uuid4()}.open")
        self.file.touch()
        self.simulator = subprocess.Popen(["sleep", "300"])

    def close(self):
        self.simulator.terminate()
        self.simulator.wait()
        self.file.unlink()


class Slow(Counter):
    def step(self, action):
        time.sleep(0.002)
        return super().step(action)


class Drawn(Counter):
    """Draws a red picture, or crashes in the attempt."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012

    def __init__(self, crashes=False, render_mode=None):
        super().__init__()
        self.crashes, self.render_mode = crashes, render_mode

    def render(self):
        if self.crashes:
            os.kill(os.getpid(), signal.SIGKILL)
        return np.full((600, 1200, 3), (255, 0, 0), np.uint8)


class Telltale(Counter):
    def __init__(self, at=150):
        super().__init__()
        self.left = at

    def step(self, action):
        self.left -= 1
        if self.left > 0:
            return super().step(action)
        secrets = [os.environ["QFLEET_MONITOR_TOKEN"], os.environ["QFLEET_REDIS"]]
        raise OSError(f"{secrets} at " + os.fsdecode(b"caf\xe9"))


class Forking(Counter):
    def __init__(self):
        super().__init__()
        multiprocessing.get_context("fork").Process(
            target=time.sleep, args=(300,), daemon=True
        ).start()


gym.register("Loop-v0", Loop, max_episode_steps=4)
for kind in (Counter, Fragile, Lamp, ProxyCheck, Tidy, Slow, Drawn, Telltale, Forking):
    gym.register(f"{kind.__name__}-v0", kind, disable_env_checker=True)
