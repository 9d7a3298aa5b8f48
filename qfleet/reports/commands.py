"""What a run's commands say of its code, and of what changed between them."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, pairwise
from pathlib import Path

import msgspec

from qfleet.run_files import PROVENANCE

_FREE_TO_CHANGE = (
    "limits.",
    "eval.polish_share",  # a part of the score's limit
    "env.max_instances",
    "env.check_bounds",
    "fleet.silence_seconds",
    "fleet.max_restarts",
)
_DIGITS = 8  # of a file's digest


class Command(msgspec.Struct, frozen=True):
    """A line of `provenance.jsonl`."""

    source_sha256: dict[str, str | None] = {}
    settings_sha256: dict[str, str] = {}
    planned: list[str] = []


def read_commands(run: Path) -> Iterator[Command]:
    with suppress(FileNotFoundError), (run / PROVENANCE).open("rb") as lines:
        for line in lines:
            with suppress(ValueError):  # one that a crash tore
                yield msgspec.json.decode(line, type=Command)


def code_versions(commands: list[Command]) -> dict[str, list[str]]:
    """For each setting that names a file, its digests in the order that they were used."""
    versions = {}
    for key in sorted({key for command in commands for key in command.source_sha256}):
        digests = filter(None, (command.source_sha256.get(key) for command in commands))
        if own := [digest[:_DIGITS] for digest, _ in groupby(digests)]:
            versions[key] = own
    return versions


def changed_settings(commands: list[Command]) -> list[str]:
    """Those that bear on results, and that the hardware did not choose."""
    changed = set()
    for earlier, later in pairwise(each for each in commands if each.settings_sha256):
        then, now = earlier.settings_sha256, later.settings_sha256
        # Only arguments come and go. Any other key that one lacks is of another release.
        keys = {key for key in then | now if ".kwargs." in key} | (then.keys() & now.keys())
        changed |= {key for key in keys - {*later.planned} if then.get(key) != now.get(key)}
    return sorted(key for key in changed if not key.startswith(_FREE_TO_CHANGE))
