"""The files of a run. Only the supervisor writes them."""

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
from qfleet.summary import Summary

CONFIG, SUMMARY = "config.toml", "summary.json"
METRICS, EVALUATIONS = "metrics.jsonl", "evaluations.jsonl"
BEST, LATEST = "policy.safetensors", "latest.safetensors"
LOGS = "logs"
_ALL = (CONFIG, SUMMARY, METRICS, EVALUATIONS, BEST, LATEST, LOGS, "checkpoints")


def find_policy(run: Path, *, latest: bool) -> Path:
    """The file to load, given a run directory or the file itself."""
    run = _expanded(run)
    if run.is_file():
        if latest and run.name != LATEST:
            raise BadInputError(f"{run} is one policy. For the latest, give its run directory.")
        return run
    file = run / (LATEST if latest else BEST)
    if not file.exists():
        cause = "has no weights yet" if (run / SUMMARY).exists() else "is not a run directory"
        raise BadInputError(f"{run} {cause}: there is no {file.name} in it.")
    return file


class RunDirectory:
    def __init__(self, path: Path, job: Job) -> None:
        self.path = path
        self.logs = path / LOGS
        self._job = job

    @classmethod
    def create(cls, path: Path | None, job: Job) -> "RunDirectory":
        """Claims the directory, or a new one under runs/. It never overwrites a file."""
        try:
            path = _expanded(path) if path else _new_directory(job.task.name)
            if taken := [name for name in _ALL if os.path.lexists(path / name)]:
                raise BadInputError(
                    f"{path} already holds a run ({taken[0]}).\n"
                    "Choose another --run-dir, or leave it out to get a new one under runs/."
                )
            path.mkdir(parents=True, exist_ok=True)
            with (path / CONFIG).open("x", encoding="utf-8") as file:  # of two, only one gets it
                file.write(to_toml(job.settings))
            (path / LOGS).mkdir()
        except OSError as error:
            raise BadInputError(
                f"Cannot start a run in {error.filename}: {error.strerror}.\n"
                "Choose another --run-dir."
            ) from error
        return cls(path, job)

    def write_summary(self, summary: Summary) -> None:
        fields = asdict(summary)
        self._replace(SUMMARY, json.dumps(fields, indent=2, allow_nan=False).encode() + b"\n")
        del fields["roles"]  # it would make a large fleet's history mostly repetition
        self._append(METRICS, [fields])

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
        self._replace(name, policy_bytes(card, weights.data))

    def log(self, message: str) -> None:
        with (self.logs / "run.log").open("a", encoding="utf-8") as file:
            file.write(f"{datetime.now():%F %T} {message}\n")

    def _append(self, name: str, lines: list[dict[str, Any]]) -> None:
        with (self.path / name).open("a", encoding="utf-8") as file:
            file.write("".join(json.dumps(line, allow_nan=False) + "\n" for line in lines))

    def _replace(self, name: str, content: bytes) -> None:
        """A reader, or a crash, sees the old file or the new one."""
        partial = self.path / f".{name}.partial"
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path / name)


def _expanded(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib's raises for an unknown user)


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
