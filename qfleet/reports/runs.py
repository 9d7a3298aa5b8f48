"""What a report needs of each run."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qfleet.config.choices import Choices, read_toml
from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.reports.commands import changed_settings, code_versions, read_commands
from qfleet.results.history import read_evaluations
from qfleet.run_files import CONFIG, SUMMARY, as_text, expanded

UNITS = {"env_steps": "steps", "updates": "updates"}  # of each measure of a run's length
_LENGTH_TOLERANCE = 0.02  # actors finish the chunks that they have begun


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    settings: Choices
    evaluations: dict[str, Array]  # up to that of the last weights
    code: dict[str, list[str]]  # the versions of the file that each setting names
    changed: list[str]  # the settings that a resume changed
    went_on_to: int  # its length by its summary

    @property
    def measure(self) -> str:
        return _measure(self.settings)

    def length(self, measure: str) -> int:
        """When the weights that it is scored by were made."""
        return int(self.evaluations[measure][-1])

    @property
    def task(self) -> str:
        return str(self.settings["env.id"])

    @property
    def last(self) -> float:
        return float(self.evaluations["return_mean"][-1])

    @property
    def best(self) -> float:
        return float(self.evaluations["return_mean"].max())


def shared_measure(records: Iterable[Record]) -> str:
    """Every run has updates, but one from logged data alone has no steps."""
    return "updates" if any(record.measure == "updates" for record in records) else "env_steps"


def differ_in_length(lengths: list[int]) -> bool:
    return min(lengths) < max(lengths) * (1 - _LENGTH_TOLERANCE)


def read_runs(places: Iterable[Path]) -> tuple[list[Record], list[str]]:
    """Also a note on each run that has no final score, or whose score needs a caution."""
    directories = {run.resolve(): run for place in places for run in _runs_in(expanded(place))}
    read = [_read(run) for run in directories.values()]
    notes = [each for each in read if isinstance(each, str)]
    if len(notes) == len(read):
        raise BadInputError("\n".join([*notes[:3], "There is no run to report on."]))
    records = [each for each in read if isinstance(each, Record)]
    return records, notes + [note for record in records for note in _cautions(record)]


def _runs_in(place: Path) -> list[Path]:
    runs = (
        [place]
        if (place / SUMMARY).is_file()
        else sorted(f.parent for f in place.glob(f"*/{SUMMARY}"))
    )
    if not runs:
        raise BadInputError(f"{place} is not a run directory, nor a folder of them.")
    return runs


def _read(run: Path) -> Record | str:
    try:
        return _record(run, as_text(str(run)), read_toml(run / CONFIG))
    except BadInputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInputError(
            f"Cannot read the run in {run}: {type(error).__name__}: {error}"
        ) from error


def _record(run: Path, name: str, settings: Choices) -> Record | str:
    summary, evaluations = json.loads((run / SUMMARY).read_bytes()), read_evaluations(run)
    if (state := summary["state"]) not in ("finished", "stopped"):
        return f"{name} is left out: its state is {state}."
    if not settings.get("env.id"):
        return f"{name} is left out: it has no environment to be evaluated in."
    if not len(is_last := evaluations["last"]) or is_last[-1] == 0:
        return f"{name} is left out: its last weights were not evaluated."
    work = evaluations[measure := _measure(settings)]
    if not np.isfinite(work).all():
        raise ValueError(f"an evaluation has no {measure}")
    # After a crash, a resume goes over some steps again. The work that was lost is no part of it.
    kept = work <= np.minimum.accumulate(work[::-1])[::-1]
    commands = list(read_commands(run))
    return Record(
        name,
        settings,
        {figure: values[kept] for figure, values in evaluations.items()},
        code_versions(commands),
        changed_settings(commands),
        int(summary[measure]),
    )


def _measure(settings: Choices) -> str:
    return "updates" if settings.get("fleet.actors") == 0 else "env_steps"


def _cautions(record: Record) -> Iterator[str]:
    if edited := [key for key, versions in record.code.items() if len(versions) > 1]:
        yield f"The code of {', '.join(edited)} changed between the commands of {record.name}."
    if record.changed:
        yield (
            f"{record.name} changed {', '.join(record.changed)} on a resume. "
            "It is grouped apart, under its last values."
        )
    if differ_in_length([length := record.length(record.measure), record.went_on_to]):
        yield (
            f"{record.name} is scored at {length:,} {UNITS[record.measure]}, by its last "
            f"evaluation, though it ended at {record.went_on_to:,}."
        )
