"""A run's history as arrays, and as a plot."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from qfleet.core.errors import BadInputError, did_you_mean
from qfleet.core.spaces import Array
from qfleet.plots import new_figure, save_figure
from qfleet.run_files import EVALUATIONS, METRICS, expanded, run_name
from qfleet.summary import Metrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXTS = ("state", "reason", "monitor_url", "plugin_metrics")
_FIGURES = [each.name for each in fields(Metrics) if each.name not in _TEXTS]
_OF_AN_EVALUATION = ("env_steps", "updates", "seconds", "due_steps", "last")


@dataclass(frozen=True, eq=False)
class History(Mapping[str, Array]):
    """Each figure of `metrics.jsonl` by name, with NaN where it did not exist yet.

    `evaluations` has a row for each: the figures of `evaluations.jsonl`, episodes and return_mean.
    """

    name: str
    metrics: dict[str, Array]
    evaluations: dict[str, Array]

    def __getitem__(self, figure: str) -> Array:
        if figure not in self.metrics:
            raise KeyError(f"There is no figure {figure!r}.{did_you_mean(figure, self.metrics)}")
        return self.metrics[figure]

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics)

    def __len__(self) -> int:
        return len(self.metrics)

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Returns by steps and by time. A notebook shows the figure; `file` gets it too."""
        figure = new_figure()
        by_steps, by_time = figure.subplots(1, 2, sharey=True)
        work = ("env_steps", "Agent steps") if self["env_steps"].any() else ("updates", "Updates")
        for axes, along, label in (
            (by_steps, *work),
            (by_time, "seconds", "Seconds"),
        ):
            axes.plot(self[along], self["return_mean"], label="Training, with exploration")
            axes.plot(
                self.evaluations[along], self.evaluations["return_mean"], ".-", label="Evaluation"
            )
            axes.set_xlabel(label)
            axes.grid(alpha=0.3)
        by_steps.set_ylabel("Return")
        by_steps.legend()
        figure.suptitle(self.name, parse_math=False)
        if file is not None:
            save_figure(figure, Path(file))
        return figure


def history(run: str | os.PathLike[str]) -> History:
    """Of a run directory, live or ended."""
    directory = expanded(Path(run))
    if not (directory / METRICS).is_file():
        raise BadInputError(f"{directory} is not a run directory: there is no {METRICS} in it.")
    lines = [
        line | {f"plugin/{name}": value for name, value in line.get("plugin_metrics", {}).items()}
        for line in _lines(directory / METRICS)
    ]
    names = [
        *_FIGURES,
        *sorted({name for line in lines for name in line if name.startswith("plugin/")}),
    ]
    metrics = _columns(names, [list(map(line.get, names)) for line in lines])
    return History(run_name(directory), metrics, read_evaluations(directory))


def read_evaluations(run: Path) -> dict[str, Array]:
    rows = []
    for _, episodes in groupby(_lines(run / EVALUATIONS), itemgetter("weights_version", "seconds")):
        lines = list(episodes)
        mean = np.mean([line["return"] for line in lines])
        rows.append([*map(lines[0].get, _OF_AN_EVALUATION), len(lines), mean])
    return _columns([*_OF_AN_EVALUATION, "episodes", "return_mean"], rows)


def _lines(file: Path) -> Iterator[dict[str, Any]]:
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # one that a crash tore
                yield msgspec.json.decode(line, type=dict[str, Any])


def _columns(names: list[str], rows: list[list[Any]]) -> dict[str, Array]:
    return dict(zip(names, np.array(rows, float).reshape(-1, len(names)).T, strict=True))
