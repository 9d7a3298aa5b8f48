"""One run, from a checked job to its final summary."""

import traceback
import uuid
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.errors import RunFailedError
from qfleet.progress import Progress, describe
from qfleet.run_directory import RunDirectory
from qfleet.runtimes import Runtime, inline
from qfleet.signals import StopSignals
from qfleet.summary import Summary
from qfleet.supervisor import Supervisor


@dataclass(frozen=True)
class Run:
    """A run that has ended."""

    directory: Path
    summary: Summary


def launch(
    job: Job,
    run_dir: Path | None,
    redis_url: str | None,
    signals: StopSignals,
    started_at: float,
    *,
    quiet: bool = False,
) -> Run:
    """`started_at` is the `time.monotonic` that the run's seconds count from."""
    board = None if redis_url is None else _redis_board(redis_url)
    directory = RunDirectory.create(run_dir, job)
    with Progress(job.settings.limits, quiet=quiet) as progress:

        def say(message: str) -> None:
            directory.log(message)
            progress.say(message)

        say(f"{describe(job)}\n{'Files':8} {directory.path}")
        supervisor = Supervisor(job, directory, signals, started_at, progress.show, say)
        try:
            with ExitStack() as cleanup:
                if board:
                    cleanup.callback(_clear, board)
                state, reason = supervisor.run(cleanup.enter_context(_start(job, board, directory)))
        except KeyboardInterrupt:
            supervisor.record("stopped", "was stopped at once by a second Ctrl-C")
            raise
        except BaseException as error:
            reason = str(error) if isinstance(error, RunFailedError) else traceback.format_exc()
            directory.log(reason)
            supervisor.record("failed", reason)
            raise
        directory.log(reason)
        return Run(directory.path, supervisor.record(state, reason))


def _redis_board(url: str) -> Board:
    from qfleet.core.board.redis import RedisBoard, check_reachable

    check_reachable(url)
    return RedisBoard(url, uuid.uuid4().hex)


def _clear(board: Board) -> None:
    with suppress(RunFailedError):  # the run's own outcome matters more, and the keys expire
        board.clear()


def _start(
    job: Job, board: Board | None, directory: RunDirectory
) -> AbstractContextManager[Runtime]:
    if job.settings.runtime == "inline":
        return inline.start(job, board)
    from qfleet.runtimes.ray import runtime

    return runtime.start(job, board, directory.logs)
