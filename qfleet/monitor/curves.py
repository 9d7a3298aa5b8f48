"""Curves of bounded length that keep every spike."""

import math
from dataclasses import dataclass

import numpy as np

from qfleet.core.spaces import Array

FIGURES = (
    "return_mean",
    "eval_return_mean",
    "q_predicted",
    "return_earned",
    "q_mean",
    "loss",
    "epsilon",
    "steps_per_second",
    "recent_steps_per_second",
    "replay_ratio",
    "weights_lag_updates",
    "actor_waiting_share",
    "learner_waiting_share",
    "replay_bytes",
    "roles_memory_bytes",
)
PLUGIN = "plugin/"  # before the name of a plug-in's own metric
FEWEST_POINTS, USUAL_POINTS, MOST_POINTS = 10, 600, 4000


@dataclass(frozen=True)
class Curve:
    """Point i is the figure's value at `env_steps[i]` and `seconds[i]`."""

    env_steps: list[float]
    seconds: list[float]
    values: list[float]

    @classmethod
    def of(cls, points: Array) -> Curve:
        return cls(*points[:, 1:].T.tolist())

    def points(self) -> Array:
        return np.column_stack([range(len(self.values)), self.env_steps, self.seconds, self.values])


def thin(points: Array, most: int) -> Array:
    """Of points [n, (line, env_steps, seconds, value)], the ends and each stretch's extremes.

    A stretch is a power of two of lines. Wider ones are made of narrower ones, so thinning twice
    loses nothing that thinning once would keep.
    """
    if len(points) <= most:
        return points
    lines, values = points[:, 0].astype(np.int64), points[:, -1]
    stretches = (most - 2) // 2 - 1  # and one more, since the first may begin before the points
    width = 2 ** math.ceil(math.log2((lines[-1] - lines[0] + 1) / stretches))
    starts = np.flatnonzero(np.diff(lines // width, prepend=-1))
    sizes = np.diff(starts, append=len(points))
    kept = [np.array([0, len(points) - 1])]
    for extreme in (np.minimum, np.maximum):
        hits = np.flatnonzero(values == extreme.reduceat(values, starts).repeat(sizes))
        kept.append(hits[hits.searchsorted(starts)])
    thinned: Array = points[np.unique(np.concatenate(kept))]
    return thinned
