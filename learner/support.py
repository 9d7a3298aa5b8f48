"""Where C51's atoms lie."""

import math

import numpy as np

from qfleet.core.experience import Sample
from qfleet.core.heads import CategoricalHead
from qfleet.core.settings import Settings

_HEADROOM = 1.25  # so that the support seldom has to move


class Support:
    """Between `network.v_min` and `network.v_max`, or else wide enough that nothing is clipped.

    A transition's target, R + discount · z, lies between z and R / (1 − discount). So a support
    that holds the second, for every transition, holds every target. It widens when one does not.
    """

    def __init__(self, settings: Settings, head: CategoricalHead, actions: int) -> None:
        self._head, self._network, self._horizon = head, settings.network, settings.horizon
        algorithm = settings.algorithm
        self._bonus = (0.0, 0.0)  # how far below and above the rewards' own bounds
        if algorithm.munchausen:
            entropy = algorithm.munchausen_tau * math.log(actions) * self._horizon
            self._bonus = (algorithm.munchausen_alpha, entropy)
        self._ends: list[float] = []

    def fit(self, sample: Sample, unit: float, low: float = 0, high: float = 0) -> None:
        """A support that follows the task reaches at least from `low` to `high`."""
        if self._network.v_min is not None and self._network.v_max is not None:
            self._head.spread(self._network.v_min / unit, self._network.v_max / unit)
        else:
            self._spread(sample, unit, low, high)

    def widen(self, sample: Sample, unit: float) -> bool:
        """True if the atoms had to move."""
        low, high = self._ends = self._ends or self._head.atoms[[0, -1]].tolist()
        given = [self._network.v_min, self._network.v_max]
        if None in given:
            reach = self._reach(sample, unit)
            fits = low <= reach.min() and reach.max() <= high
        else:  # after a warm start, they may be others than the policy's
            fits = np.allclose(np.array(given) / unit, self._ends, rtol=1e-3, atol=1e-3)
        if fits:
            return False
        old_atoms = self._head.atoms.clone()
        self.fit(sample, unit, low, high)
        self._head.carry_over(old_atoms)
        self._ends = []
        return True

    def _spread(self, sample: Sample, unit: float, low: float, high: float) -> None:
        reach = self._reach(sample, unit)
        if reach.min() < low or low == 0:
            low = min(reach.min(), 0) * _HEADROOM - self._bonus[0]
        if reach.max() > high or high == 0:
            high = max(reach.max(), 0) * _HEADROOM + self._bonus[1]
        typical = max(abs(float(reach.mean())), 1)
        self._head.spread(float(low), float(max(high, low + 1)), typical)

    def _reach(self, sample: Sample, unit: float) -> np.ndarray:
        return np.asarray(sample.reward / unit / np.maximum(1 - sample.discount, 1 / self._horizon))
