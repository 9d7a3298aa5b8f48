"""One run, as a reader finds it: in its directory, or in its copy on Redis."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec
from pydantic import TypeAdapter, ValidationError

from qfleet.core.board.heartbeat import OVERDUE_SHARE, STARTING_ALLOWANCE
from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.core.units import spell_seconds
from qfleet.monitor.curves import Curve, thin
from qfleet.monitor.history import History
from qfleet.run_files import METRICS, PICTURE, SUMMARY, is_locked, run_name
from qfleet.summary import Finding, Summary

if TYPE_CHECKING:
    from qfleet.core.board.redis.copies import Copy, RedisCopies

SUMMARY_JSON = TypeAdapter(Summary)
_MOST_BYTES = 16 * 2**20  # of a summary or a picture
_KILLED = "Its command ended without a word: it was killed, or its machine went down."


class Source(Protocol):
    """Each call raises BadInputError if the run cannot be read."""

    @property
    def place(self) -> str:
        """What tells it from another run of the same name."""

    def summary(self) -> Summary: ...

    def curves(self, most_points: int) -> dict[str, Curve]: ...

    def picture(self) -> bytes:
        """A PNG, or nothing."""


class DirectorySource:
    def __init__(self, path: Path) -> None:
        self.place = str(path.absolute())
        self._path = path
        self._history = History(path / METRICS)

    def summary(self) -> Summary:
        with reading(self._path / SUMMARY):
            alive = is_locked(self._path)  # first, or a run that ends meanwhile would seem killed
            summary = SUMMARY_JSON.validate_json(self._read(SUMMARY))
        return _with_age(_unless_killed(replace(summary, name=run_name(self._path)), alive))

    def curves(self, most_points: int) -> dict[str, Curve]:
        with reading(self._path / METRICS):
            return self._history.curves(most_points)

    def picture(self) -> bytes:
        with reading(self._path / PICTURE):
            return self._read(PICTURE) if (self._path / PICTURE).exists() else b""

    def _read(self, name: str) -> bytes:
        if (self._path / name).stat().st_size > _MOST_BYTES:
            raise ValueError("it is over 16 MiB")
        return (self._path / name).read_bytes()


class RedisSource:
    def __init__(self, copies: RedisCopies, copy: Copy) -> None:
        self.place = copy.run_id[-8:]
        self._copies, self._copy = copies, copy

    def summary(self) -> Summary:
        with reading(f"run {self.place} on Redis"):
            return _unless_killed(SUMMARY_JSON.validate_json(self._copy.summary), self._copy.leased)

    def curves(self, most_points: int) -> dict[str, Curve]:
        with reading(f"run {self.place} on Redis"):
            stored = self._copies.read(self._copy.run_id, "curves")
            curves = msgspec.json.decode(stored, type=dict[str, Curve])
            return {name: Curve.of(thin(own.points(), most_points)) for name, own in curves.items()}

    def picture(self) -> bytes:
        with reading(f"run {self.place} on Redis"):
            return self._copies.read(self._copy.run_id, "picture")


@contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise BadInputError(f"Cannot read {what}: {cause}.") from error
    except OSError as error:
        raise BadInputError(f"Cannot read {what}: {error.strerror}.") from error
    except (ValueError, RunFailedError) as error:
        raise BadInputError(f"Cannot read {what}: {error}") from error


def silence_used(summary: Summary) -> float:
    """How long the run's command has said nothing, as a share of what a role would be allowed."""
    if summary.ended or not (summary.written_at and summary.silence_seconds):
        return 0
    allowed = summary.silence_seconds * (STARTING_ALLOWANCE if summary.state == "starting" else 1)
    return (time.time() - summary.written_at) / allowed


def _unless_killed(summary: Summary, alive: bool) -> Summary:
    return summary if alive or summary.ended else summary.ending("failed", _KILLED)


def _with_age(summary: Summary) -> Summary:
    if silence_used(summary) <= OVERDUE_SHARE:
        return summary
    age = spell_seconds(time.time() - (summary.written_at or 0))
    text = f"The run has reported nothing for {age}, so these figures are that old."
    advice = "Its command may be suspended, or waiting for a role that has hung."
    finding = Finding("silence", "warning", text, advice, role="supervisor")
    warnings = [each for each in summary.diagnosis if each.level == "warning"]
    return replace(summary, diagnosis=[finding, *warnings])
