"""The control channel of a live run: commands are files in its directory."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.run_files import COMMANDS, SUMMARY, expanded, is_locked, replace_file

_LOOK_SECONDS = 0.05
_DEADLINE_SECONDS = 600  # a command that is starting Ray, or restoring replay, looks at none


@dataclass(frozen=True)
class Command:
    stop: bool = False
    actors: int | None = None


def send(run: Path, command: Command) -> None:
    """Returns once the run has taken the command and, if that is to stop, has ended."""
    run = expanded(run)
    if not (run / SUMMARY).is_file():
        raise BadInputError(f"{run} is not a run directory: there is no {SUMMARY} in it.")
    if not is_locked(run):
        raise BadInputError(f"The run in {run} is not running.")
    file = run / COMMANDS / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
    refusal, deadline = file.with_suffix(".refused"), time.monotonic() + _DEADLINE_SECONDS
    try:
        file.parent.mkdir(exist_ok=True)
        replace_file(file, json.dumps(asdict(command)).encode())
    except OSError as error:
        raise BadInputError(f"Cannot write in {file.parent}: {error.strerror}.") from error
    try:
        while is_locked(run) and (command.stop or file.exists()):
            if time.monotonic() > deadline:
                raise RunFailedError(f"It has not obeyed in {_DEADLINE_SECONDS} s.")
            time.sleep(_LOOK_SECONDS)
        if refusal.exists():
            raise BadInputError(refusal.read_text(encoding="utf-8"))
        if file.exists() and not command.stop:
            raise BadInputError("The run ended before it could take this.")
    finally:
        file.unlink(missing_ok=True)
        refusal.unlink(missing_ok=True)


def forget(run: Path, before_ns: int) -> None:
    """Commands that an earlier start of the run never took are not for this one."""
    for file in run.glob(f"{COMMANDS}/*.json"):
        if file.name < str(before_ns):
            file.unlink(missing_ok=True)


@dataclass(frozen=True)
class Received:
    command: Command
    file: Path

    def refuse(self, why: str) -> None:
        with suppress(OSError):
            replace_file(self.file.with_suffix(".refused"), why.encode())


def receive(run: Path) -> Iterator[Received]:
    """For the supervisor. Each counts as taken once the next is asked for."""
    for file in sorted(run.glob(f"{COMMANDS}/*.json")):
        try:
            command = Command(**json.loads(file.read_bytes()))
        except OSError, ValueError, TypeError:  # withdrawn, or not from `send`
            pass
        else:
            yield Received(command, file)
        file.unlink(missing_ok=True)
