"""Serves the routes under uvicorn. As a program, it is the monitor that a run starts."""

import math
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import uvicorn

from qfleet.core.errors import BadInputError
from qfleet.monitor.app import build_app
from qfleet.monitor.companion import give_way, parent_leaves
from qfleet.monitor.curves import FEWEST_POINTS
from qfleet.monitor.guard import Guard
from qfleet.monitor.listener import Listener
from qfleet.monitor.runs import Runs

_POLL_SECONDS = 2.5  # the dashboard's period, and a little more
_READ_SECONDS = 600  # so that a first visit to an old run has little history left to read
_MOST_CONNECTIONS = 512


def build_server(
    runs: Runs, listener: Listener, on_poll: Callable[[], None] | None = None
) -> uvicorn.Server:
    config = uvicorn.Config(
        Guard(build_app(runs, on_poll), listener),
        lifespan="off",
        ws="none",
        log_level="error",
        access_log=False,
        server_header=False,
        limit_concurrency=_MOST_CONNECTIONS,
        timeout_graceful_shutdown=1,
    )
    return uvicorn.Server(config)


def serve(places: Sequence[str], address: str | None, on_ready: Callable[[str], None]) -> None:
    """Until a signal. Histories are read first, so that the page is drawn as soon as it opens."""
    runs = Runs(places)
    sighting = runs.look()
    if sighting.problems:
        raise BadInputError("\n".join(sighting.problems))
    listener = Listener.open(address)
    with listener.socket:
        _read_histories(runs)
        server = build_server(runs, listener)
        on_ready(listener.url)
        server.run([listener.socket])


def _read_histories(runs: Runs) -> None:
    for seen in runs.look().runs.values():
        with suppress(BadInputError):  # whoever asks for it is told
            seen.source.curves(FEWEST_POINTS)


def _serve_own_run(directory: str, descriptor: str, host: str) -> None:
    leaving, runs, polled_at = parent_leaves(), Runs([directory]), -math.inf

    def on_poll() -> None:
        nonlocal polled_at
        polled_at = time.monotonic()

    def follow_the_run() -> None:
        while not leaving.wait(_READ_SECONDS):
            _read_histories(runs)
        if time.monotonic() - polled_at < 2 * _POLL_SECONDS:  # let an open page see how it ended
            time.sleep(_POLL_SECONDS)
        server.should_exit = True

    listener = Listener(socket.socket(fileno=int(descriptor)), host)
    server = build_server(runs, listener, on_poll)
    threading.Thread(target=follow_the_run, daemon=True).start()
    give_way()
    server.run([listener.socket])


if __name__ == "__main__":
    _serve_own_run(*sys.argv[1:])
