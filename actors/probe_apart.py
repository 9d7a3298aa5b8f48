"""Probes an environment in a process of its own, which may crash or hang without harm.

That also shows, before any worker starts, that the environment can reach one.
"""

import faulthandler
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe

from qfleet.actors.gym_task import GymTask, Maker
from qfleet.actors.probe import probe
from qfleet.core.environ import with_import_path
from qfleet.core.errors import BadInputError
from qfleet.core.factories import users_code
from qfleet.core.parcel import own_sources, pack, unpack

_LEAST_TIMING_SECONDS = 10
_LAST_WORDS_BYTES, _LAST_WORDS_LINES = 20_000, 3


def probe_apart(maker: Maker, patience_seconds: float) -> GymTask:
    """The patience is for making the environment and its first step."""
    parcel, (ours, theirs) = pack(maker), Pipe()
    with ours, tempfile.TemporaryFile() as output:
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env=with_import_path() | {"OMP_NUM_THREADS": "1"},
                process_group=0,
            )
        with process:
            try:
                task = _last_answer(ours, parcel, patience_seconds)
                hangs = not ours.poll()
            finally:
                with suppress(ProcessLookupError, PermissionError):  # with any simulator it left
                    os.killpg(process.pid, signal.SIGKILL)
        if task:
            return replace(task, maker=maker)
        output.seek(max(output.seek(0, os.SEEK_END) - _LAST_WORDS_BYTES, 0))
        words = _last_words(output.read().decode(errors="replace"))
    if hangs:
        raise BadInputError(
            f"{maker.name} has not made its first step in {patience_seconds:.0f} s, so it has hung."
            f"\nIf it can take that long, raise fleet.silence_seconds.\n{words}".rstrip()
        )
    raise BadInputError(f"{maker.name} ended its process before its first step.\n{words}".rstrip())


def _last_words(output: str) -> str:
    """The head of Python's report of a crash, or else the end of what was printed."""
    printed, _, crash = output.partition("Fatal Python error: ")
    lines = [line for line in (crash or printed).splitlines() if line.strip()]
    return "\n".join(lines[:_LAST_WORDS_LINES] if crash else lines[-_LAST_WORDS_LINES:])


def _last_answer(connection: Connection, parcel: bytes, seconds: float) -> GymTask | None:
    task, started = None, time.monotonic()
    with suppress(EOFError, OSError):
        connection.send_bytes(parcel)
        while connection.poll(seconds) and (answer := connection.recv()) is not None:
            if isinstance(answer, str):
                raise BadInputError(answer)
            task, seconds = answer, max(2 * (time.monotonic() - started), _LEAST_TIMING_SECONDS)
    return task


def _serve(connection: Connection) -> None:
    faulthandler.enable(all_threads=False, c_stack=False)
    os.set_inheritable(connection.fileno(), False)
    parcel = connection.recv_bytes()
    threading.Thread(target=_end_with_parent, args=[connection], daemon=True).start()
    try:
        with users_code("The environment cannot be loaded in another process"):
            maker = unpack(parcel)
        for task in probe(maker):
            traits = replace(task.traits, sources=own_sources())
            connection.send(replace(task, maker=None, traits=traits))  # type: ignore[arg-type]
    except BadInputError as error:
        connection.send(str(error))
    connection.send(None)


def _end_with_parent(connection: Connection) -> None:
    connection.poll(None)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
