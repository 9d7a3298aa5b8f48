"""A report as text, and as a CSV file."""

import csv
from dataclasses import asdict
from pathlib import Path
from typing import Any

from qfleet.core.units import spell_number
from qfleet.reports.groups import Group, spell
from qfleet.reports.scores import Row
from qfleet.reports.statistics import Estimate
from qfleet.run_files import output_file
from qfleet.status import aligned, printable

_LEGEND = (
    "Scores are of each run's last weights, with 95% stratified bootstrap intervals.\n"
    "Best is the mean of each run's best evaluation, which flatters it."
)
_FORMULA_SIGNS = ("=", "+", "-", "@")


def as_text(groups: list[Group], rows: list[Row], notes: list[str]) -> str:
    parts = []
    if keys := list(groups[0].settings):
        lines = [[key, *(spell(group.settings[key]) for group in groups)] for key in keys]
        parts.append(
            aligned([["Settings that differ", *(str(n + 1) for n in range(len(groups)))], *lines])
        )
    header = ["Group", "Task", "Runs", "Steps", "Mean", "Median", "IQM", "Best"]
    parts += [aligned([header, *map(_cells, rows)]), _LEGEND]
    if any(row.mean.low is None for row in rows):
        notes = [*notes, "One seed gives no interval."]
    return "\n\n".join([*parts, "\n".join(f"Note: {printable(note)}" for note in notes)]).rstrip()


def _cells(row: Row) -> list[str]:
    steps = f"{row.longest:,}" if row.equal_lengths else f"{row.shortest:,} to {row.longest:,}"
    steps += " updates" * (row.length_unit == "updates")
    task = row.task + ", human-normalised" * row.human_normalized
    scores = map(_spelled, (row.mean, row.median, row.interquartile_mean))
    return [row.group, task, str(row.runs), steps, *scores, spell_number(row.best_mean)]


def _spelled(estimate: Estimate) -> str:
    value, *ends = (spell_number(each) for each in estimate if each is not None)
    return f"{value} [{', '.join(ends)}]" if ends else value


def write_csv(groups: list[Group], rows: list[Row], file: Path) -> None:
    settings, lines = {group.label: group.settings for group in groups}, []
    for row in rows:
        line: dict[str, Any] = {}
        for name, value in asdict(row).items():
            is_estimate = isinstance(value, Estimate)
            line |= (
                dict(zip((name, f"{name}_low", f"{name}_high"), value, strict=True))
                if is_estimate
                else {name: value}
            )
        lines.append(line | settings[row.group])
    with (
        output_file(file, [".csv"]) as partial,
        partial.open("w", encoding="utf-8", newline="") as text,
    ):
        table = [list(lines[0]), *(line.values() for line in lines)]
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(_cell, line) for line in table)


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    if value is None or type(value) in (int, float):
        return value
    text = printable(spell(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_SIGNS) else text
