"""The process that a private Ray's workers are forked from, and that sees them out.

It has Ray and PyTorch loaded for all of them, which is most of what a role's start would take.
When its line closes, as it does if the command is killed, it ends them and removes Ray's folder.
"""

import importlib
import json
import os
import runpy
import select
import shutil
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
from ray._raylet import setproctitle  # type: ignore[attr-defined]

from qfleet.core import linux
from qfleet.core.collector import setting_up
from qfleet.core.processes import descendants, end
from qfleet.core.spare import FORKS_SAFELY, Spare, spawned
from qfleet.runtimes.ray import launcher

_SHARED = ("qfleet.runtimes.ray.hosts", "qfleet.runtimes.wiring") if FORKS_SAFELY else ()


def address(scratch: Path) -> Path:
    return scratch / "nursery"


@contextmanager
def running(scratch: Path, spare: Spare | None) -> Iterator[None]:
    """Requests wait in its socket's queue while it loads."""
    where = os.fspath(address(scratch))
    with closing(spare) if spare else spawned() as own:
        with socket.create_server(where, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as door:
            own.employ(__name__, door, scratch)
        yield


def _serve(line: socket.socket, listener: socket.socket, scratch: Path) -> bytes | None:
    """Returns in each fork with its request, and at last in the nursery itself with None."""
    linux.adopt_orphans()  # such as the simulator of a worker that has died
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while line not in select.select([line, listener], [], [])[0]:
        with listener.accept()[0] as caller, caller.makefile("rb") as file:
            if (request := file.read()) and not os.fork():
                caller.sendall(b".")
                return request
    end(descendants(psutil.Process()))
    shutil.rmtree(scratch, ignore_errors=True)
    return None


def _become_worker(request: bytes) -> None:
    sys.argv, environment = json.loads(request)
    os.environ.clear()
    os.environ.update(environment)
    os.setpgid(0, 0)  # Ray kills a dead worker's whole group
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not FORKS_SAFELY:
        os.execv(sys.executable, [sys.executable, "-P", "-m", launcher.WORKER, *sys.argv[1:]])
    np.random.seed()  # noqa: NPY002 (or every fork would draw the same numbers)
    runpy.run_module(launcher.WORKER, run_name="__main__")


def main(line: socket.socket, listener: socket.socket, scratch: Path) -> None:
    if FORKS_SAFELY:
        setproctitle("nursery")  # or a kill by the command's name would end it too
    with setting_up():
        for name in _SHARED:
            importlib.import_module(name)
    with line, listener:
        request = _serve(line, listener, scratch)
    if request:
        _become_worker(request)
