"""What a run starts so that it can be watched. Each part costs nothing until it is wanted."""

import select
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from qfleet.actors.camera import has_pictures
from qfleet.config.instances import Instances
from qfleet.config.resolve import Job
from qfleet.core.errors import BadInputError
from qfleet.monitor.companion import companion
from qfleet.monitor.listener import Listener
from qfleet.run_files import LATEST, LOGS

_MOST_SERVER_STARTS = 100
_UNWATCHED_SECONDS = 60  # by then their start is small beside the run, and a history builds up


@contextmanager
def attached(job: Job, run: Path, listener: Listener | None) -> Iterator[None]:
    """The first request waits in the listener's queue while the server starts."""
    run, started_at, visited = run.absolute(), time.monotonic(), threading.Event()

    def wanted() -> bool:
        if listener and not visited.is_set():
            queue = select.poll()
            queue.register(listener.socket, select.POLLIN)
            if queue.poll(0):
                visited.set()
        return visited.is_set() or time.monotonic() - started_at > _UNWATCHED_SECONDS

    def worth_a_picture() -> bool:
        return wanted() and (run / LATEST).exists()

    with ExitStack() as cleanup:
        if listener:
            descriptor = listener.socket.fileno()
            cleanup.enter_context(
                companion(
                    "qfleet.monitor.server",
                    [run, descriptor, listener.host],
                    wanted=wanted,
                    starts=_MOST_SERVER_STARTS,
                    log=run / LOGS / "monitor.log",
                    descriptors=[descriptor],
                )
            )
        if job.settings.monitor.pictures and has_pictures(job.task):
            cleanup.enter_context(_camera(job, run, worth_a_picture))
        yield


@contextmanager
def _camera(job: Job, run: Path, wanted: Callable[[], bool]) -> Iterator[None]:
    log = run / LOGS / "pictures.log"
    with tempfile.TemporaryFile() as file:
        starts = 1
        try:
            file.write(job.parcel((job.task, Instances(job.settings).camera, job.settings.network)))
        except BadInputError as error:  # an inline run has no other need to
            log.write_text(f"{error}\n", errors="replace")
            starts = 0
        file.seek(0)
        with companion(
            "qfleet.monitor.pictures",
            [run, file.fileno()],
            wanted=wanted,
            starts=starts,
            log=log,
            descriptors=[file.fileno()],
        ):
            yield
