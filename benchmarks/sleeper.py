"""CartPole behind a slow connection."""

import time
from typing import Any

import gymnasium


class Sleeper(gymnasium.Wrapper):
    def __init__(self) -> None:
        super().__init__(gymnasium.make("CartPole-v1", max_episode_steps=100))

    def step(self, action: int) -> Any:
        time.sleep(0.05)
        return self.env.step(action)
