"""Aggregates with stratified bootstrap intervals, as Agarwal et al. 2021 recommend.

Scores come as one array [..., runs] for each task. Tasks may have different numbers of runs.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from qfleet.core.spaces import Array

type Statistic = Callable[[Sequence[Array]], Array]

RESAMPLES = 10_000
_PERCENTILES = (2.5, 97.5)


class Estimate(NamedTuple):
    value: float
    low: float | None = None  # of a 95% interval, which one run cannot give
    high: float | None = None


def mean(tasks: Sequence[Array]) -> Array:
    return np.asarray(np.mean([runs.mean(axis=-1) for runs in tasks], axis=0))


def median(tasks: Sequence[Array]) -> Array:
    """Over the tasks' means or, where there is one task, over its runs."""
    if len(tasks) == 1:
        return np.asarray(np.median(tasks[0], axis=-1))
    return np.asarray(np.median([runs.mean(axis=-1) for runs in tasks], axis=0))


def interquartile_mean(tasks: Sequence[Array]) -> Array:
    """Of all runs together, without the lowest and the highest quarter."""
    scores = np.sort(np.concatenate(tasks, axis=-1))
    quarter = scores.shape[-1] // 4
    return np.asarray(scores[..., quarter : scores.shape[-1] - quarter].mean(axis=-1))


def interval(
    statistic: Statistic, tasks: Sequence[Array], resamples: int = RESAMPLES
) -> Array | None:
    """[2, ...], by percentiles. Each task's runs are drawn again, with replacement, apart."""
    if min(runs.shape[-1] for runs in tasks) < 2:
        return None
    rng = np.random.default_rng(0)
    drawn = [runs[..., rng.integers(n := runs.shape[-1], size=(resamples, n))] for runs in tasks]
    return np.asarray(np.percentile(statistic(drawn), _PERCENTILES, axis=-1))


def estimate(statistic: Statistic, tasks: Sequence[Array]) -> Estimate:
    ends = interval(statistic, tasks)
    return Estimate(float(statistic(tasks)), *([] if ends is None else ends.tolist()))
