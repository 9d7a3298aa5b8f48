"""Prefers actions that have seldom been tried in a state, for a few discrete states.

qfleet train CliffWalking-v1 --set exploration.rule=examples/custom_exploration.py:CountBonus
"""

import numpy as np

from qfleet.plugins import Situation, Spaces


class CountBonus:
    def __init__(self, spaces: Spaces, bonus: float = 10.0) -> None:
        [states] = spaces.parts[0].counts
        self.bonus, self.counts = bonus, np.zeros((states, spaces.actions.count), np.int64)

    def __call__(self, now: Situation) -> tuple[np.ndarray, dict[str, float]]:
        states = now.observation["observation"]
        actions = (now.q + self.bonus / np.sqrt(1 + self.counts[states])).argmax(axis=1)
        np.add.at(self.counts, (states, actions), 1)
        return actions, {"choices_made": self.counts.sum(), "share_tried": (self.counts > 0).mean()}

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"counts": self.counts}

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self.counts = state["counts"]
