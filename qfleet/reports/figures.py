"""A report's learning curves."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from qfleet.core.spaces import Array
from qfleet.plots import new_figure, save_figure
from qfleet.reports.groups import Group
from qfleet.reports.human import RANDOM_AND_HUMAN, human_normalized
from qfleet.reports.runs import Record, shared_measure
from qfleet.reports.scores import games_of
from qfleet.reports.statistics import interquartile_mean, interval, mean
from qfleet.status import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AXES = {"env_steps": "Agent steps", "updates": "Updates", "seconds": "Seconds"}
_POINTS, _RESAMPLES = 100, 500
_MOST_GAMES_APART = 6
_ROW_INCHES = 3.2


def curves(groups: list[Group], file: Path | None) -> Figure:
    """A row for each task, and one for all Atari games together. Many games get only that one."""
    tasks = list(dict.fromkeys(task for group in groups for task in group.by_task))
    games = [task for task in tasks if task in RANDOM_AND_HUMAN]
    apart = [task for task in tasks if task not in games or len(games) <= _MOST_GAMES_APART]
    rows: list[str | None] = [*[None] * (len(games) > 1), *apart]
    figure = new_figure()
    figure.set_figheight(_ROW_INCHES * len(rows))
    for task, pair in zip(
        rows, figure.subplots(len(rows), 2, sharey="row", squeeze=False), strict=True
    ):
        shown = [task] if task else games
        work = shared_measure(
            record for group in groups for each in shown for record in group.by_task.get(each, [])
        )
        for axes, along in zip(pair, (work, "seconds"), strict=True):
            for number, group in enumerate(groups):
                _draw(axes, group, task, along, f"C{number}")
            axes.set_xlabel(_AXES[along])
            axes.grid(alpha=0.3)
        pair[0].set_title(printable(task or "Atari games"), loc="left", parse_math=False)
        pair[0].set_ylabel("Mean return" if task else "Human-normalised IQM")
        for text in pair[0].legend(fontsize="small").get_texts():
            text.set_parse_math(False)
    if file:
        save_figure(figure, file)
    return figure


def _draw(axes: Axes, group: Group, task: str | None, along: str, colour: str) -> None:
    """Over the stretch that every run of the group has evaluations in."""
    tasks = games_of(group) if task is None else [task] * (task in group.by_task)
    places = [record.evaluations[along] for each in tasks for record in group.by_task[each]]
    if not places:
        return
    start, end = max(each[0] for each in places), min(each[-1] for each in places)
    grid = np.linspace(start, end, _POINTS) if start < end else np.array([(start + end) / 2])
    scores = [_scores(group.by_task[each], along, grid) for each in tasks]
    if task is None:
        scores = list(map(human_normalized, tasks, scores, strict=True))
    statistic = mean if task else interquartile_mean
    axes.plot(
        grid,
        statistic(scores),
        "-" if len(grid) > 1 else "o",
        color=colour,
        label=printable(group.label),
    )
    if (ends := interval(statistic, scores, _RESAMPLES)) is not None:
        axes.fill_between(grid, *ends, color=colour, alpha=0.2, linewidth=0)


def _scores(records: list[Record], along: str, grid: Array) -> Array:
    """[points, runs]"""
    each = (record.evaluations for record in records)
    return np.stack([np.interp(grid, own[along], own["return_mean"]) for own in each], axis=1)
