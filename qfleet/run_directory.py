"""Writes the files of a run, for the supervisor."""

import itertools
import json
import os
import re
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from qfleet.config.choices import to_toml
from qfleet.config.resolve import Job
from qfleet.core.board.messages import Evaluation, Weights
from qfleet.core.errors import BadInputError
from qfleet.core.policy_file import PolicyCard, policy_bytes
from qfleet.run_files import (
    BEST,
    CONFIG,
    EVALUATIONS,
    LATEST,
    LOGS,
    METRICS,
    PICTURE,
    SUMMARY,
    expanded,
    lock,
    replace_file,
    run_name,
)
from qfleet.summary import Summary

_ALL = (CONFIG, SUMMARY, METRICS, EVALUATIONS, BEST, LATEST, LOGS, PICTURE, "checkpoints")


class RunDirectory:
    """It holds the run's lock until it is closed."""

    def __init__(self, path: Path, job: Job) -> None:
        self.path = path
        self.logs = path / LOGS
        self.name = run_name(path)
        self._job = job
        self._lock = lock(path)

    @classmethod
    def create(cls, path: Path | None, job: Job) -> "RunDirectory":
        """Claims the directory, or a new one under runs/. It never overwrites a file."""
        try:
            path = expanded(path) if path else _new_directory(job.task.name)
            if taken := [name for name in _ALL if os.path.lexists(path / name)]:
                raise BadInputError(
                    f"{path} already holds a run ({taken[0]}).\n"
                    "Choose another --run-dir, or leave it out to get a new one under runs/."
                )
            path.mkdir(parents=True, exist_ok=True)
            with (path / CONFIG).open("x", encoding="utf-8") as file:  # of two, only one gets it
                file.write(to_toml(job.settings))
            (path / LOGS).mkdir()
            return cls(path, job)
        except OSError as error:
            raise BadInputError(
                f"Cannot start a run in {error.filename}: {error.strerror}.\n"
                "Choose another --run-dir."
            ) from error

    def close(self) -> None:
        self._lock.close()

    def write_summary(self, summary: Summary) -> None:
        """The line comes first, so whoever sees that the run has ended finds all its history."""
        self._append(METRICS, [summary.metrics()])
        text = json.dumps(asdict(summary), indent=2, allow_nan=False)
        replace_file(self.path / SUMMARY, f"{text}\n".encode())

    def write_evaluation(self, evaluation: Evaluation, seconds: float) -> None:
        weights = evaluation.weights
        shared = {
            "env_steps": weights.env_steps,
            "updates": weights.updates,
            "weights_version": weights.version,
            "seconds": seconds,
        }
        lines = [
            {**shared, "return": each.score, "steps": each.steps, "cut_short": each.cut_short}
            for each in evaluation.episodes
        ]
        self._append(EVALUATIONS, lines)

    def write_policy(self, name: str, weights: Weights) -> None:
        settings = self._job.settings
        card = PolicyCard(
            spaces=self._job.task.spaces,
            network=settings.network,
            env=settings.env,
            eval=settings.eval,
            env_steps=weights.env_steps,
            updates=weights.updates,
        )
        replace_file(self.path / name, policy_bytes(card, weights.data))

    def log(self, message: str) -> None:
        with (self.logs / "run.log").open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{datetime.now():%F %T} {message}\n")

    def _append(self, name: str, lines: list[dict[str, Any]]) -> None:
        with (self.path / name).open("a", encoding="utf-8") as file:
            file.write("".join(json.dumps(line, allow_nan=False) + "\n" for line in lines))


def _new_directory(env_id: str) -> Path:
    slug = re.sub(r"[^\w.-]+", "-", env_id)[:80]
    stem = f"{slug}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in itertools.count(1):
        path = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            if not path.exists():
                raise
        else:
            break
    return path
