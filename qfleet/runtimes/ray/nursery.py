"""The process that a private Ray's workers are forked from, and that sees them out.

It loads Ray and PyTorch once for all of them, which is most of what a role's start would take.
When its input closes, as it does if the command is killed, it ends them and removes Ray's folder.
"""

import importlib
import json
import os
import runpy
import select
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from qfleet.core import linux
from qfleet.core.collector import setting_up
from qfleet.core.environ import with_import_path
from qfleet.core.forks import closed_in_forks
from qfleet.runtimes.ray import launcher
from qfleet.runtimes.ray.processes import descendants, end

_FORKS_SAFELY = sys.platform == "linux"  # macOS's own libraries do not survive a fork
_SHARED = ("qfleet.runtimes.ray.hosts", "qfleet.runtimes.wiring") if _FORKS_SAFELY else ()


def address(scratch: Path) -> Path:
    return scratch / "nursery"


@contextmanager
def running(scratch: Path) -> Iterator[None]:
    """Requests wait in its socket's queue while it loads."""
    where = os.fspath(address(scratch))
    # Not by -m: each process that a simulator spawns would import this module, and so Ray.
    script = f"from {__name__} import main; main()"
    with socket.create_server(where, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", script, str(listener.fileno()), scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            # One thread is what Ray gives a worker, and others would be lost in a fork.
            env={"OMP_NUM_THREADS": "1"} | with_import_path(),
            process_group=0,
        )
    assert process.stdin is not None
    closed_in_forks(process.stdin)
    with process:
        own = psutil.Process(process.pid)
        try:
            yield
        finally:
            with suppress(psutil.NoSuchProcess):
                own.suspend()  # so that it starts no more
            end([own, *descendants(own)])


def _serve(listener: socket.socket, scratch: Path) -> bytes | None:
    """Returns in each fork with its request, and at last in the nursery itself with None."""
    linux.adopt_orphans()  # such as the simulator of a worker that has died
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
        with listener.accept()[0] as line, line.makefile("rb") as file:
            if (request := file.read()) and not os.fork():
                line.sendall(b".")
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
    with Path(os.devnull).open() as nothing:
        os.dup2(nothing.fileno(), sys.stdin.fileno())
    if not _FORKS_SAFELY:
        os.execv(sys.executable, [sys.executable, "-P", "-m", launcher.WORKER, *sys.argv[1:]])
    np.random.seed()  # noqa: NPY002 (or every fork would draw the same numbers)
    runpy.run_module(launcher.WORKER, run_name="__main__")


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    with setting_up():
        for name in _SHARED:
            importlib.import_module(name)
    with socket.socket(fileno=int(sys.argv[1])) as listener:
        request = _serve(listener, Path(sys.argv[2]))
    if request:
        _become_worker(request)
