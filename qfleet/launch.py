"""One run, from a checked job to its final summary."""

import os
import re
import time
import traceback
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from signal import Signals
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from qfleet.callback import Callback, CallbackFunction
from qfleet.checkpoints.keeper import Keeper
from qfleet.checkpoints.mirror import check_unused
from qfleet.checkpoints.resuming import Past
from qfleet.checkpoints.rewinding import rewind
from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.core.settings import Settings
from qfleet.core.spare import Spare
from qfleet.monitor import tensorboard
from qfleet.monitor.attached import attached
from qfleet.monitor.listener import Listener, monitor_token
from qfleet.monitor.sources import DirectorySource
from qfleet.progress import Progress, describe, describe_past
from qfleet.results.history import History, history
from qfleet.run_directory import RunDirectory
from qfleet.run_files import TENSORBOARD, as_text
from qfleet.runtimes import Runtime, inline
from qfleet.signals import StopSignals
from qfleet.summary import Summary, Totals
from qfleet.supervision.reporter import Reporter
from qfleet.supervision.supervisor import Supervisor
from qfleet.supervision.tally import Tally

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Place:
    """Where a run's parts are. None of it is a setting, so no credential can reach a file."""

    run_dir: Path | None = None
    redis: str | None = None
    monitor: str | None = None  # HOST:PORT or off
    address: str | None = None  # of a Ray cluster
    nodes: int = 1  # that it must have before the run is planned

    def without_secrets(self, text: str) -> str:
        passwords = [urlsplit(self.redis or "").password or ""]
        passwords += re.findall(r"password=([^&]+)", self.redis or "")
        for secret in filter(None, [monitor_token(), *passwords, *map(unquote, passwords)]):
            text = text.replace(secret, "***")
        return text


@dataclass(frozen=True)
class Caller:
    """Who waits for the run."""

    started_at: float  # a `time.monotonic`
    quiet: bool = False
    callback: CallbackFunction | None = None
    spare: Spare | None = None  # to be the nursery of a private Ray


@dataclass(frozen=True, repr=False)
class Run:
    """A run that has ended."""

    directory: Path
    summary: Summary
    settings: Settings
    signal: Signals | None = None  # the one that stopped it

    @property
    def history(self) -> History:
        return history(self.directory)

    def plot(self, file: str | os.PathLike[str] | None = None) -> Figure:
        return self.history.plot(file)

    def __fspath__(self) -> str:
        """So that it can stand for its directory: `qfleet.load(run)`."""
        return os.fspath(self.directory)

    def __repr__(self) -> str:
        return f"<Run in {self.directory}: it {self.summary.reason}>"


def launch(
    job: Job,
    place: Place,
    past: Past | None,
    done: str | None,
    signals: StopSignals,
    caller: Caller,
) -> Run:
    """`done` is why a resumed run has nothing left to do."""
    if past and done and not past.mirror and (summary := _last_summary(past.path)):
        return Run(past.path, summary, job.settings)
    session = f"{time.time_ns():x}-{uuid.uuid4().hex[:8]}"  # they sort by when they began
    with ExitStack() as cleanup:
        # Whatever can be refused comes before the directory is touched.
        if job.settings.monitor.tensorboard:
            tensorboard.check_installed()
        if not past and job.settings.checkpoint.mirror:
            check_unused(job.settings.checkpoint.mirror)
        board = None if place.redis is None else _redis_board(place.redis, session)
        if listener := _listen(place.monitor):
            cleanup.enter_context(listener.socket)
        directory = cleanup.enter_context(closing(_open_directory(job, place, past)))
        totals = rewind(past) if past else Totals()
        tally = Tally(job, caller.started_at, totals)

        progress = cleanup.enter_context(
            Progress(job.settings.limits, totals.seconds, quiet=caller.quiet)
        )
        callback = Callback(caller.callback)
        readers = [progress.show, callback.show]
        if job.settings.monitor.tensorboard:
            events = tensorboard.EventLog(directory.path / TENSORBOARD)
            readers.append(cleanup.enter_context(closing(events)).write)

        def say(message: str) -> None:
            directory.log(message := as_text(place.without_secrets(message)))
            progress.say(message)

        url = listener.url if listener else None
        say(describe(job, directory.path, url))
        if past:
            say(describe_past(past))
        reporter = Reporter(directory, tally, url, readers)
        if done:
            return Run(directory.path, reporter.end("finished", done), job.settings)
        directory.write_provenance()
        reporter.report("starting")
        if listener or place.redis:
            cleanup.enter_context(attached(job, directory.path, listener))
        if place.redis:
            from qfleet.monitor.relay import relay

            cleanup.enter_context(relay(directory.path, place.redis, session))
        with _reporting_failure(reporter, place), ExitStack() as running:
            if board:
                running.callback(_clear, board)
            runtime = running.enter_context(_start(job, board, directory, caller.spare))
            keeper = Keeper(directory.path, job, say)
            running.callback(keeper.close)
            ending = Supervisor(
                runtime, directory, keeper, tally, reporter, signals, callback, say
            ).run()
        summary = reporter.end(*ending)
        if callback.error:
            raise callback.error
        return Run(directory.path, summary, directory.job.settings)


def _last_summary(run: Path) -> Summary | None:
    """If it says that the run has finished."""
    with suppress(BadInputError):
        if (summary := DirectorySource(run).summary()).state == "finished":
            return summary
    return None


def _open_directory(job: Job, place: Place, past: Past | None) -> RunDirectory:
    if past is None:
        return RunDirectory.create(place.run_dir, job)
    return RunDirectory.reopen(
        past.path, job, past.lock, past.manifest.run_id if past.manifest else None
    )


@contextmanager
def _reporting_failure(reporter: Reporter, place: Place) -> Iterator[None]:
    """However the run ends, its last summary says so."""
    try:
        yield
    except KeyboardInterrupt:
        reporter.end("stopped", "was stopped at once by a second Ctrl-C")
        raise
    except RunFailedError as error:
        reporter.end("failed", place.without_secrets(str(error)))
        raise
    except BaseException:
        reporter.end("failed", place.without_secrets(traceback.format_exc()))
        raise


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
    job: Job, board: Board | None, directory: RunDirectory, spare: Spare | None
) -> AbstractContextManager[Runtime]:
    if spare and (job.settings.runtime == "inline" or job.hardware.nodes or spare.is_outdated):
        spare.close()
        spare = None
    if job.settings.runtime == "inline":
        return inline.start(job, board)
    from qfleet.runtimes.ray import runtime

    return runtime.start(job, board, directory.logs, spare)
