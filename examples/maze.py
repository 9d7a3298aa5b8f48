"""An environment of one's own: `qfleet train examples/maze.py:make --score -15`."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

PLAN = (
    "#########",
    "#S..#...#",
    "###.#.#.#",
    "#...#.#.#",
    "#.#...#G#",
    "#########",
)
WALLS = np.array([[cell == "#" for cell in row] for row in PLAN])
START, GOAL = (1, 1), (4, 7)
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Maze(gymnasium.Env):
    """Each step costs 1, and the shortest way takes 15. A mask keeps the agent out of the walls."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space = spaces.MultiDiscrete(WALLS.shape)
    action_space = spaces.Discrete(len(MOVES))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = np.array(START)
        return self.position, self.info()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.position = self.position + MOVES[action]
        return self.position, -1.0, tuple(self.position) == GOAL, False, self.info()

    def info(self) -> dict:
        return {"action_mask": ~WALLS[tuple((self.position + MOVES).T)]}

    def render(self) -> np.ndarray:
        picture = np.where(WALLS[..., None], 40, np.full(3, 230)).astype(np.uint8)
        picture[GOAL], picture[tuple(self.position)] = (40, 160, 60), (220, 60, 40)
        return picture


def make(most_steps: int = 100) -> gymnasium.Env:
    return gymnasium.wrappers.TimeLimit(Maze(), most_steps)
