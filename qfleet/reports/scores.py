"""The rows of a report: each group's scores on each task, and over all its Atari games."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qfleet.reports.groups import Group
from qfleet.reports.human import RANDOM_AND_HUMAN, human_normalized
from qfleet.reports.runs import UNITS, differ_in_length, shared_measure
from qfleet.reports.statistics import Estimate, estimate, interquartile_mean, mean, median


@dataclass(frozen=True)
class Row:
    """All but `best_mean` are of the last weights. The best of many evaluations is biased up."""

    group: str
    task: str
    human_normalized: bool
    runs: int
    shortest: int
    longest: int
    length_unit: str  # steps or, for runs from logged data alone, updates
    equal_lengths: bool
    mean: Estimate
    median: Estimate
    interquartile_mean: Estimate
    best_mean: float


def rows_of(group: Group) -> Iterator[Row]:
    for task in group.by_task:
        yield _row(group, [task], normalized=False)
    if games := games_of(group):
        yield _row(group, games, normalized=True)


def games_of(group: Group) -> list[str]:
    return [task for task in group.by_task if task in RANDOM_AND_HUMAN]


def _row(group: Group, tasks: list[str], *, normalized: bool) -> Row:
    last, best = [], []
    for task in tasks:
        records = group.by_task[task]
        scores = np.array([[record.last, record.best] for record in records])
        scores = human_normalized(task, scores) if normalized else scores
        last.append(scores[:, 0])
        best.append(scores[:, 1])
    runs = [record for task in tasks for record in group.by_task[task]]
    measure = shared_measure(runs)
    lengths = [record.length(measure) for record in runs]
    return Row(
        group.label,
        tasks[0] if len(tasks) == 1 else f"{len(tasks)} Atari games",
        normalized,
        len(runs),
        min(lengths),
        max(lengths),
        UNITS[measure],
        not differ_in_length(lengths),
        estimate(mean, last),
        estimate(median, last),
        estimate(interquartile_mean, last),
        float(mean(best)),
    )
