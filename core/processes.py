"""Ends processes. psutil tells each from a later one with the same pid."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

_EXIT_SECONDS = 5


def descendants(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return process.children(recursive=True)
    return []


def end(processes: Iterable[psutil.Process]) -> None:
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
