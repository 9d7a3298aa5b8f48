"""A process beside a run, which can crash or hang without harm to it, and never outlives it."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from qfleet.core.environ import with_import_path
from qfleet.core.forks import closed_in_forks

_LOOK_SECONDS = 0.05
_RESTART_SECONDS = 1.0
_LEAVING_SECONDS = 5.0
_NICENESS = 5


@contextmanager
def companion(
    module: str,
    arguments: Sequence[object],
    *,
    wanted: Callable[[], bool],
    starts: int,
    log: Path,
    descriptors: Sequence[int],
) -> Iterator[None]:
    """Runs the module whenever it is wanted and not running, `starts` times at most."""
    command = [sys.executable, "-P", "-m", module, *map(str, arguments)]
    environment = with_import_path() | {"OMP_NUM_THREADS": "1"}
    closing = threading.Event()

    def keep() -> None:
        for _ in range(starts):
            while not (closing.is_set() or wanted()):
                closing.wait(_LOOK_SECONDS)
            if closing.is_set():
                return
            with log.open("ab") as output:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    pass_fds=descriptors,
                    env=environment,
                    process_group=0,  # Ctrl-C is for the supervisor
                )
            assert process.stdin is not None
            closed_in_forks(process.stdin)
            while process.poll() is None and not closing.wait(_RESTART_SECONDS):
                pass
            with process, suppress(subprocess.TimeoutExpired):
                try:
                    process.communicate(timeout=_LEAVING_SECONDS)  # which closes its input
                finally:
                    process.kill()

    keeper = threading.Thread(target=keep, name=module, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        closing.set()
        keeper.join()


def parent_leaves() -> threading.Event:
    """In a companion: set when the run ends, however it does. Soon after, this process is ended."""
    leaving = threading.Event()

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        leaving.set()
        time.sleep(_LEAVING_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    return leaving


def give_way() -> None:
    """In a companion that has loaded: from now on training comes first."""
    os.nice(_NICENESS)
