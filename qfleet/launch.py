"""One run, from a checked job to its final summary."""

import re
import time
import traceback
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.errors import RunFailedError
from qfleet.monitor import tensorboard
from qfleet.monitor.attached import attached
from qfleet.monitor.listener import Listener, monitor_token
from qfleet.progress import Progress, describe
from qfleet.run_directory import RunDirectory
from qfleet.run_files import TENSORBOARD
from qfleet.runtimes import Runtime, inline
from qfleet.signals import StopSignals
from qfleet.summary import Summary
from qfleet.supervisor import Supervisor


@dataclass(frozen=True)
class Place:
    """Where a run's parts are. None of it is a setting, so no credential can reach a file."""

    run_dir: Path | None = None
    redis: str | None = None
    monitor: str | None = None  # HOST:PORT or off

    def without_secrets(self, text: str) -> str:
        passwords = [urlsplit(self.redis or "").password or ""]
        passwords += re.findall(r"password=([^&]+)", self.redis or "")
        for secret in filter(None, [monitor_token(), *passwords, *map(unquote, passwords)]):
            text = text.replace(secret, "***")
        return text


@dataclass(frozen=True)
class Run:
    """A run that has ended."""

    directory: Path
    summary: Summary


def launch(
    job: Job, place: Place, signals: StopSignals, started_at: float, *, quiet: bool = False
) -> Run:
    """`started_at` is the `time.monotonic` that the run's seconds count from."""
    run_id = f"{time.time_ns():x}-{uuid.uuid4().hex[:8]}"  # they sort by when they began
    with ExitStack() as cleanup:
        # Whatever can be refused comes before the directory is made.
        if job.settings.monitor.tensorboard:
            tensorboard.check_installed()
        board = None if place.redis is None else _redis_board(place.redis, run_id)
        if listener := _listen(place.monitor):
            cleanup.enter_context(listener.socket)
        directory = cleanup.enter_context(closing(RunDirectory.create(place.run_dir, job)))

        progress = cleanup.enter_context(Progress(job.settings.limits, quiet=quiet))
        readers = [progress.show]
        if job.settings.monitor.tensorboard:
            events = tensorboard.EventLog(directory.path / TENSORBOARD)
            readers.append(cleanup.enter_context(closing(events)).write)

        def say(message: str) -> None:
            directory.log(message)
            progress.say(message)

        url = listener.url if listener else None
        say(describe(job, directory.path, url))
        supervisor = Supervisor(job, directory, signals, started_at, url, readers, say)
        if listener or place.redis:
            cleanup.enter_context(attached(job, directory.path, listener))
        if place.redis:
            from qfleet.monitor.relay import relay

            cleanup.enter_context(relay(directory.path, place.redis, run_id))
        summary = _supervise(supervisor, lambda: _start(job, board, directory), board, place)
        return Run(directory.path, summary)


def _supervise(
    supervisor: Supervisor,
    start: Callable[[], AbstractContextManager[Runtime]],
    board: Board | None,
    place: Place,
) -> Summary:
    """However the run ends, its last summary says so."""
    try:
        with ExitStack() as cleanup:
            if board:
                cleanup.callback(_clear, board)
            state, reason = supervisor.run(cleanup.enter_context(start()))
    except KeyboardInterrupt:
        supervisor.end("stopped", "was stopped at once by a second Ctrl-C")
        raise
    except RunFailedError as error:
        error.args = (place.without_secrets(str(error)),)
        supervisor.end("failed", str(error))
        raise
    except BaseException:
        supervisor.end("failed", place.without_secrets(traceback.format_exc()))
        raise
    return supervisor.end(state, reason)


def _listen(address: str | None) -> Listener | None:
    return None if str(address).strip().lower() in ("off", "false") else Listener.open(address)


def _redis_board(url: str, run_id: str) -> Board:
    from qfleet.core.board.redis.board import RedisBoard
    from qfleet.core.board.redis.connection import check_reachable

    check_reachable(url)
    return RedisBoard(url, run_id)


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
