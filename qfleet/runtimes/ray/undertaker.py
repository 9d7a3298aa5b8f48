"""A small process that clears up after a private Ray if the command is killed outright.

Ray's daemons die with the command, but their folder stays, and a worker that is starting waits on.
It is run as a script, with the raylet's pid and Ray's folder, and acts when its input closes.
"""

import shutil
import signal
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_EXIT_SECONDS = 5


def end(processes: Iterable[psutil.Process]) -> None:
    """psutil tells a process from a later one with the same pid."""
    listed = list(processes)
    for process in listed:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + _EXIT_SECONDS
    while any(map(is_alive, listed)) and time.monotonic() < deadline:
        time.sleep(0.01)


def is_alive(process: psutil.Process) -> bool:
    """An orphan that has ended stays a zombie until init reaps it, which can take seconds."""
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    workers = psutil.Process(int(sys.argv[1])).children(recursive=True)
    sys.stdin.read()
    end(workers)
    shutil.rmtree(sys.argv[2], ignore_errors=True)
