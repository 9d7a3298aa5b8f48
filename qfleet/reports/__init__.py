"""Compares runs: groups them by their settings, and gives scores with intervals."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from qfleet.reports import figures, tables
from qfleet.reports.groups import Group, compare
from qfleet.reports.runs import read_runs
from qfleet.reports.scores import Row, rows_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Report:
    groups: list[Group]
    rows: list[Row]
    notes: list[str]  # what was left out, and what is not comparable

    def to_csv(self, file: str | os.PathLike[str]) -> None:
        tables.write_csv(self.groups, self.rows, Path(file))

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        """Learning curves by steps and by time: the mean of the seeds, with its interval."""
        return figures.curves(self.groups, None if file is None else Path(file))

    def __repr__(self) -> str:
        return tables.as_text(self.groups, self.rows, self.notes)


def report(runs: Iterable[str | os.PathLike[str]] | str | os.PathLike[str]) -> Report:
    """Each of `runs` is a run directory, or a folder of them. None of their code is imported."""
    listed = [runs] if isinstance(runs, str | os.PathLike) else runs
    records, left_out = read_runs(map(Path, listed))
    groups, cautions = compare(records)
    return Report(groups, [row for group in groups for row in rows_of(group)], left_out + cautions)
