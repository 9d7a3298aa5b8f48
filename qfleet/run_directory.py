"""Writes the files of a run, for the supervisor."""

import itertools
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from qfleet.config.choices import to_toml
from qfleet.config.provenance import provenance
from qfleet.config.resolve import Job
from qfleet.core.board.messages import Evaluation, Weights
from qfleet.core.errors import BadInputError
from qfleet.core.factories import identity
from qfleet.core.policy_file import PolicyCard, policy_bytes
from qfleet.run_files import (
    BEST,
    CHECKPOINTS,
    CONFIG,
    EVALUATIONS,
    LATEST,
    LOGS,
    METRICS,
    PICTURE,
    PROVENANCE,
    SUMMARY,
    expanded,
    lock,
    replace_file,
    run_name,
)
from qfleet.summary import Summary

_ALL = (CONFIG, SUMMARY, METRICS, EVALUATIONS, BEST, LATEST, LOGS, PICTURE, CHECKPOINTS)
_MOST_LOG_BYTES = 8 * 2**20


class RunDirectory:
    """It holds the run's lock until it is closed.

    A full disk does not end the run: a file that cannot be replaced is tried again with each
    summary, and meanwhile there is `trouble`.
    """

    def __init__(self, path: Path, job: Job, held: BinaryIO, run_id: str | None = None) -> None:
        self.path, self.job = path, job
        self.logs = path / LOGS
        self.name = run_name(path)
        self.run_id = run_id or uuid.uuid4().hex
        self.trouble: str | None = None
        self._lock = held
        self._unsaved: dict[str, bytes] = {}

    @classmethod
    def create(cls, path: Path | None, job: Job) -> RunDirectory:
        """Claims the directory, or a new one under runs/. It never overwrites a file."""
        with _starting():
            path = expanded(path) if path else _new_directory(job.task.name or "dataset")
            _check_empty(path)
            path.mkdir(parents=True, exist_ok=True)
            with ExitStack() as cleanup:
                directory = cls(path, job, cleanup.enter_context(lock(path)))
                _check_empty(path)  # of two commands, only one gets it
                replace_file(path / CONFIG, to_toml(job.settings).encode())
                directory.logs.mkdir()
                cleanup.pop_all()
        return directory

    @classmethod
    def reopen(
        cls, path: Path, job: Job, held: BinaryIO | None, run_id: str | None
    ) -> RunDirectory:
        """With no lock held, the run is coming back from its mirror."""
        if held is None:
            directory = cls.create(path, job)
            directory.run_id = run_id or directory.run_id
            return directory
        with _starting():
            (path / LOGS).mkdir(exist_ok=True)
            replace_file(path / CONFIG, to_toml(job.settings).encode())
        return cls(path, job, held, run_id)

    def close(self) -> None:
        self._lock.close()

    def reconfigure(self, job: Job) -> None:
        self.job = job
        self._replace(CONFIG, to_toml(job.settings).encode())

    def write_summary(self, summary: Summary) -> None:
        """The line comes first, so whoever sees that the run has ended finds all its history."""
        self._append(METRICS, [summary.metrics()])
        text = json.dumps(asdict(summary), indent=2, allow_nan=False)
        self._replace(SUMMARY, f"{text}\n".encode())

    def write_evaluation(self, evaluation: Evaluation, seconds: float, *, is_last: bool) -> None:
        weights = evaluation.weights
        shared = {
            "env_steps": weights.env_steps,
            "updates": weights.updates,
            "weights_version": weights.version,
            "seconds": seconds,
            "due_steps": evaluation.due_steps,
            "last": is_last,
        }
        lines = [
            {**shared, "return": each.score, "steps": each.steps, "cut_short": each.cut_short}
            for each in evaluation.episodes
        ]
        self._append(EVALUATIONS, lines)

    def write_policy(self, name: str, weights: Weights, score: float | None = None) -> None:
        settings = self.job.settings
        card = PolicyCard(
            spaces=self.job.task.spaces,
            network=settings.network,
            env=settings.env,
            eval=settings.eval,
            env_steps=weights.env_steps,
            updates=weights.updates,
            score=score,
        )
        self._replace(name, policy_bytes(card, weights.data))

    def log(self, message: str) -> None:
        _append(self.logs / "run.log", f"{datetime.now():%F %T} {message}\n")

    def write_provenance(self) -> None:
        self._append(PROVENANCE, [provenance(self.job)])

    def trim_logs(self) -> None:
        """An environment may print at every step. Writers append, so they go on at the new end."""
        for log in self.logs.glob("*.log"):
            with suppress(OSError):
                if log.stat().st_size > _MOST_LOG_BYTES:
                    with log.open("r+b") as file:
                        file.seek(-_MOST_LOG_BYTES // 2, os.SEEK_END)
                        log.with_suffix(".log.old").write_bytes(file.read(_MOST_LOG_BYTES))
                        file.truncate(0)

    def _append(self, name: str, lines: list[dict[str, Any]]) -> None:
        _append(self.path / name, "".join(json.dumps(e, allow_nan=False) + "\n" for e in lines))

    def _replace(self, name: str, content: bytes) -> None:
        self._unsaved[name], self.trouble = content, None
        for each in list(self._unsaved):
            try:
                replace_file(self.path / each, self._unsaved[each])
                del self._unsaved[each]
            except OSError as error:
                self.trouble = f"{each} could not be written: {error.strerror}."


def _append(path: Path, text: str) -> None:
    """Whole, or on a full disk not at all."""
    with suppress(OSError), path.open("ab", buffering=0) as file:
        end, data = file.tell(), text.encode(errors="replace")
        if file.write(data) < len(data):
            file.truncate(end)


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInputError(
            f"Cannot start a run in {error.filename}: {error.strerror}.\nChoose another --run-dir."
        ) from error


def _check_empty(path: Path) -> None:
    if taken := [name for name in _ALL if os.path.lexists(path / name)]:
        raise BadInputError(
            f"{path} already holds a run ({taken[0]}).\nAdd --resume to go on with it. Or choose "
            "another --run-dir, or leave it out to get a new one under runs/."
        )


def _new_directory(env_id: str) -> Path:
    slug = re.sub(r"[^\w.-]+", "-", identity(env_id)).strip("-")[:80]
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
