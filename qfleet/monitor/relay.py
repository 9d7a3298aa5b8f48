"""Copies a run's summary, curves and picture to Redis, and so keeps up its lease."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from qfleet.core.board.redis.copies import RedisCopies
from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.monitor.curves import USUAL_POINTS
from qfleet.monitor.sources import SUMMARY_JSON, DirectorySource

_PERIOD_SECONDS = 2.0


@contextmanager
def relay(run: Path, url: str, run_id: str) -> Iterator[None]:
    """On a thread: like the directory's lock, the lease says only that the command is alive."""
    source, ended = DirectorySource(run), threading.Event()

    def copy() -> None:
        with suppress(BadInputError, RunFailedError):  # the next copy makes up for this one
            summary = SUMMARY_JSON.dump_json(source.summary())
            curves = msgspec.json.encode(source.curves(USUAL_POINTS))
            copies.write(run_id, summary, curves, source.picture())

    def keep_copying() -> None:
        copy()
        while not ended.wait(_PERIOD_SECONDS):
            copy()
        copy()

    with closing(RedisCopies(url)) as copies:
        thread = threading.Thread(target=keep_copying, name="relay", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
