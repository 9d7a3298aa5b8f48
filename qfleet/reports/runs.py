"""What a report needs of each run."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qfleet.config.choices import Choices, read_toml
from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.results.history import read_evaluations
from qfleet.run_files import CONFIG, SUMMARY, as_text, expanded


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    settings: Choices
    env_steps: int
    evaluations: dict[str, Array]  # up to that of the last weights

    @property
    def task(self) -> str:
        return str(self.settings["env.id"])

    @property
    def last(self) -> float:
        return float(self.evaluations["return_mean"][-1])

    @property
    def best(self) -> float:
        return float(self.evaluations["return_mean"].max())


def read_runs(places: Iterable[Path]) -> tuple[list[Record], list[str]]:
    """Also a note on each run that has no final score."""
    directories = {run.resolve(): run for place in places for run in _runs_in(expanded(place))}
    read = [_read(run) for run in directories.values()]
    notes = [each for each in read if isinstance(each, str)]
    if len(notes) == len(read):
        raise BadInputError("\n".join([*notes[:3], "There is no run to report on."]))
    return [each for each in read if isinstance(each, Record)], notes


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
    name, settings = as_text(str(run)), read_toml(run / CONFIG)
    try:
        summary, evaluations = json.loads((run / SUMMARY).read_bytes()), read_evaluations(run)
        state, record = (
            summary["state"],
            Record(name, settings, int(summary["env_steps"]), evaluations),
        )
        _ = record.task
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInputError(
            f"Cannot read the run in {run}: {type(error).__name__}: {error}"
        ) from error
    if state not in ("finished", "stopped"):
        return f"{name} is left out: its state is {state}."
    if not len(is_last := evaluations["last"]) or is_last[-1] == 0:
        return f"{name} is left out: its last weights were not evaluated."
    # After a crash, a resume goes over some steps again. The work that was lost is no part of it.
    steps = evaluations["env_steps"]
    kept = steps <= np.minimum.accumulate(steps[::-1])[::-1]
    return Record(name, settings, record.env_steps, {k: v[kept] for k, v in evaluations.items()})
