"""The runs that a monitor shows: from what was typed to a list with unique names."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from qfleet.core.errors import BadInputError, did_you_mean
from qfleet.monitor.sources import DirectorySource, RedisSource, Source, reading
from qfleet.run_files import SUMMARY, as_text, expanded
from qfleet.summary import Summary

if TYPE_CHECKING:
    from qfleet.core.board.redis.copies import RedisCopies

MOST_RUNS = 64


class NoSuchRunError(BadInputError):
    """Unlike a run that is there and cannot be read."""


@dataclass(frozen=True)
class Seen:
    summary: Summary
    source: Source
    own_name: str  # the summary's has more to it where runs share one


@dataclass(frozen=True)
class Sighting:
    """A run that cannot be read does not hide the others."""

    runs: dict[str, Seen]
    problems: list[str]

    def find(self, name: str | None) -> Seen:
        """The first run of this name, or with no name the first of all."""
        if name in self.runs:
            return self.runs[name]
        for seen in self.runs.values():
            if name in (None, seen.own_name):
                return seen
        if self.problems:
            raise BadInputError("\n".join(self.problems))
        if name is None:
            raise NoSuchRunError("There is no run on this Redis. Give `qfleet train` its --redis.")
        raise NoSuchRunError(
            f"There is no run called {name!r:.200}.{did_you_mean(name, self.runs)}"
        )


class Runs:
    def __init__(self, places: Sequence[str]) -> None:
        """A place is a run directory, or a Redis URL for all the runs on that server."""
        self._directories: dict[Path, Source] = {}
        self._servers: list[RedisCopies] = []
        for place in dict.fromkeys(places):
            if _is_url(place):
                self._servers.append(_server(place))
            else:
                path = _run_directory(place)
                self._directories[path.resolve()] = DirectorySource(path)
        if len(self._directories) > MOST_RUNS:
            raise BadInputError(f"A monitor shows {MOST_RUNS} runs at most. Give it fewer.")

    def look(self) -> Sighting:
        sources, seen, problems = list(self._directories.values()), [], []
        for server in self._servers:
            try:
                with reading("the runs on Redis"):
                    copies = sorted(server.newest(MOST_RUNS), reverse=True)  # ids go by start
                sources += [RedisSource(server, copy) for copy in copies]
            except BadInputError as error:
                problems.append(str(error))
        for source in sources:
            try:
                summary = source.summary()
                seen.append(Seen(summary, source, summary.name))
            except BadInputError as error:
                problems.append(str(error))
        names = Counter(run.summary.name for run in seen)
        runs = {}
        for run in seen:
            name = run.summary.name
            if names[name] > 1:
                name += f" ({as_text(run.source.place)})"
            runs[name] = replace(run, summary=replace(run.summary, name=name))
        return Sighting(runs, list(map(as_text, problems)))


def _is_url(place: str) -> bool:
    """Loosely, since a URL with a slip in it must not be repeated as if it were a path."""
    return bool(re.search(r"://|:.*@", place)) and not os.path.isdir(place)  # noqa: PTH112


def _server(url: str) -> RedisCopies:
    from qfleet.core.board.redis.connection import check_reachable
    from qfleet.core.board.redis.copies import RedisCopies

    check_reachable(url)
    return RedisCopies(url)


def _run_directory(place: str) -> Path:
    path = expanded(Path(place))
    with reading(path):
        if (path / SUMMARY).is_file():
            return path
        cause = f"there is no {SUMMARY} in it" if path.is_dir() else "there is no such directory"
        inner = next(path.glob(f"*/{SUMMARY}"), None)
    hint = f"\nIt holds runs, such as {inner.parent}. Name the ones you want." if inner else ""
    raise BadInputError(f"{path} is not a run directory: {cause}.{hint}")
