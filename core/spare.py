"""A second Python that waits for a job. As a fork, it has no need to load what this one has."""

import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import NoReturn

import psutil

from qfleet.core.collector import setting_up
from qfleet.core.environ import set_environment, with_import_path
from qfleet.core.forks import closed_in_forks
from qfleet.core.processes import descendants, end

FORKS_SAFELY = sys.platform == "linux"  # macOS's own libraries do not survive a fork
# One thread is what Ray gives a worker, and others would be lost in a fork.
_THREADS = "OMP_NUM_THREADS"


class Spare:
    """It ignores Ctrl-C and SIGTERM. Its line closes when this process ends, however it does."""

    def __init__(self, pid: int, line: socket.socket) -> None:
        self._process, self._line = psutil.Process(pid), line
        self._environment = dict(os.environ)

    @property
    def is_outdated(self) -> bool:
        """Some variables, such as LD_LIBRARY_PATH, count only when a process starts."""
        return os.environ != self._environment

    def employ(self, module: str, listener: socket.socket, folder: Path) -> None:
        """It calls the module's `main(line, listener, folder)`, in this process's environment."""
        job = json.dumps([module, str(folder), list(map(str, sys.path)), dict(os.environ)])
        with suppress(ConnectionError):  # it has been killed
            socket.send_fds(self._line, [b"."], [listener.fileno()])
            self._line.sendall(f"{job}\n".encode())

    def close(self) -> None:
        """Ends it, and all that it has started."""
        with suppress(psutil.NoSuchProcess):
            self._process.suspend()  # so that it starts no more
        end([self._process, *descendants(self._process)])
        self._process.wait()


@contextmanager
def forked(*, after_importing: str) -> Iterator[Spare | None]:
    """For the start of a program. Once PyTorch may have been used, a fork is not safe."""
    can_fork, threads = FORKS_SAFELY and "torch" not in sys.modules, os.environ.get(_THREADS)
    if can_fork:
        os.environ[_THREADS] = threads or "1"
    with setting_up():
        importlib.import_module(after_importing)
    set_environment({_THREADS: threads})
    if not can_fork:
        yield None
        return
    ours, theirs = socket.socketpair()
    closed_in_forks(ours)
    if not (pid := os.fork()):
        os.setpgid(0, 0)
        nothing = os.open(os.devnull, os.O_RDWR)
        for standard in range(3):
            os.dup2(nothing, standard)
        sys.modules["__main__"] = ModuleType("__main__")  # or what it spawns would run the command
        await_job(theirs.detach())
    theirs.close()
    with ours, closing(Spare(pid, ours)) as spare:
        yield spare


@contextmanager
def spawned() -> Iterator[Spare]:
    ours, theirs = socket.socketpair()
    # Not by -m: each process that it spawns in turn would import this module.
    script = f"from {__name__} import await_job; await_job({theirs.fileno()})"
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env={_THREADS: "1"} | with_import_path(),
            process_group=0,
        )
    with process, closed_in_forks(ours), closing(Spare(process.pid, ours)) as spare:
        yield spare


def await_job(descriptor: int) -> NoReturn:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
    line = socket.socket(fileno=descriptor)
    if listeners := socket.recv_fds(line, 1, 1)[1]:
        with line.makefile("rb") as file:
            module, folder, sys.path[:], environment = json.loads(file.readline())
        os.environ.update(environment)
        with setting_up():
            job = importlib.import_module(module)
        job.main(line, socket.socket(fileno=listeners[0]), Path(folder))
    sys.exit()
