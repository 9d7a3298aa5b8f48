"""The names of a run's files, and what both their writer and their readers need."""

import fcntl
import os
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from qfleet.core.errors import BadInputError
from qfleet.core.forks import closed_in_forks

CONFIG, SUMMARY = "config.toml", "summary.json"
METRICS, EVALUATIONS, PROVENANCE = "metrics.jsonl", "evaluations.jsonl", "provenance.jsonl"
BEST, LATEST = "policy.safetensors", "latest.safetensors"
LOGS, PICTURE, TENSORBOARD = "logs", "picture.png", "tensorboard"
CHECKPOINTS, COMMANDS, INCARNATIONS = "checkpoints", ".commands", ".incarnations.json"
LOCK = ".lock"
_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 20, 0.05  # a reader holds it for an instant


def find_policy(run: Path, *, latest: bool) -> Path:
    """The file to load, given a run directory or the file itself."""
    run = expanded(run)
    if run.is_file():
        if latest and run.name != LATEST:
            raise BadInputError(f"{run} is one policy. For the latest, give its run directory.")
        return run
    file = run / (LATEST if latest else BEST)
    if not file.exists():
        cause = "has no weights yet" if (run / SUMMARY).exists() else "is not a run directory"
        raise BadInputError(f"{run} {cause}: there is no {file.name} in it.")
    return file


def expanded(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib's raises for an unknown user)


def run_name(run: Path) -> str:
    return as_text(run.resolve().name)


def as_text(with_paths: str) -> str:
    """Text that JSON can hold, even if a path in it is not UTF-8."""
    return with_paths.encode(errors="replace").decode()


def lock(run: Path) -> BinaryIO:
    """Marks the run as alive until the file is closed, or its process dies in any way."""
    try:
        file = closed_in_forks((run / LOCK).open("ab"))
    except OSError as error:
        raise BadInputError(f"Cannot write in {run}: {error.strerror}.") from error
    for _ in range(_LOCK_TRIES):
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return file
        time.sleep(_LOCK_PAUSE_SECONDS)
    file.close()
    raise BadInputError(
        f"The run in {run} is live: another command is at work on it.\n"
        "Wait for it, or end it with `qfleet stop`."
    )


def is_locked(run: Path) -> bool:
    try:
        with (run / LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def replace_file(path: Path, content: bytes) -> None:
    """A reader, or a crash, sees the old file or the new one."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_suffix(path: Path, suffixes: Collection[str]) -> str:
    if (suffix := path.suffix.lower()) not in suffixes:
        raise BadInputError(f"{path} must end in {' or '.join(suffixes)}.")
    return suffix


@contextmanager
def output_file(path: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """Where to write a file that a user has asked for. It takes that name only once it is whole."""
    path = expanded(path)
    suffix = check_suffix(path, suffixes)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
            yield (partial := Path(folder, f"output{suffix}"))
            partial.replace(path)
    except OSError as error:
        raise BadInputError(f"Cannot write {path}: {error.strerror or error}.") from error
