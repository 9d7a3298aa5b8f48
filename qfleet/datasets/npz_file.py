"""Transitions in an `.npz` file."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import MISSING, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import psutil

from qfleet.actors.gym_spaces import read_actions, read_parts
from qfleet.core.errors import BadInputError
from qfleet.core.observations import MisfitError
from qfleet.core.settings import Settings
from qfleet.core.spaces import Array, Spaces
from qfleet.core.units import spell_bytes
from qfleet.datasets.rows import Rows, blaming, segments_of
from qfleet.replay_service.segments import Segment

_NEEDED = [each.name for each in fields(Rows) if each.default is MISSING]
_OTHER_NAMES = {
    "terminals": "terminations",
    "terminated": "terminations",
    "timeouts": "truncations",
    "truncated": "truncations",
    "obs": "observations",
    "next_obs": "next_observations",
}
_SHARE_OF_MEMORY = 0.5


class NpzFile:
    """`observations.KEY` is one part of a Dict or a Tuple. Arrays of other names are not read."""

    def __init__(self, path: Path) -> None:
        self.path, self.choices = path, dict[str, Any]()
        if not zipfile.is_zipfile(path):
            raise BadInputError(f"{path} is not an .npz file. Write one with numpy.savez.")
        with self._reading("its list of arrays"), np.load(path) as file:
            self._keys = self._known(file.files)
            unpacked = sum(each.file_size for each in file.zip.infolist())
        if missing := [name for name in _NEEDED if not any(key[0] == name for key in self._keys)]:
            hint = " `dones` will not do: a time limit is no termination." * (
                "terminations" in missing
            )
            raise BadInputError(
                f"{path} has no `{missing[0]}`.{hint}\nIt needs {', '.join(_NEEDED)}."
            )
        if unpacked > (room := _SHARE_OF_MEMORY * psutil.virtual_memory().available):
            raise BadInputError(
                f"{path} unpacks to {spell_bytes(unpacked)}, and there is room for "
                f"{spell_bytes(room)}."
            )
        self.count = len(np.atleast_1d(self._rows.actions))
        if not np.ndim(self._rows.actions) or not self.count:
            raise BadInputError(f"In {path}, `actions` has no rows.")

    def own_spaces(self) -> Spaces:
        """Single integers are taken as categories, and actions as all those up to the highest."""
        rows = self._rows
        with blaming(self.path, "actions"):
            if rows.actions.dtype.kind not in "iub":
                raise MisfitError(
                    f"{rows.actions.dtype} values, and with no environment they must be integers"
                )
            wide = rows.actions.ndim == 2 and rows.actions.shape[1] > 1
            if wide and rows.actions.min() == 0 and (rows.actions.sum(axis=1) == 1).all():
                raise MisfitError("one-hot rows: give each action's number, their argmax")
            actions = read_actions(
                _categories(rows.actions[:, 0] if rows.actions.shape[1:] == (1,) else rows.actions)
            )
        with blaming(self.path, "observations"):
            parts, mask_keys, _ = read_parts(
                _space_of(rows.observations, rows.next_observations), None
            )
        return Spaces(
            parts, actions, 1, bool(mask_keys) or rows.action_masks is not None, mask_keys
        )

    def segments(self, spaces: Spaces, settings: Settings) -> Iterator[Segment]:
        return segments_of(self._rows, self.path, spaces, settings)

    @cached_property
    def _rows(self) -> Rows:
        tree: dict[Any, Any] = {}
        with np.load(self.path, allow_pickle=False) as file:
            for (*above, last), name in self._keys.items():
                with self._reading(f"`{name}`"):
                    branch = tree
                    for key in above:
                        branch = branch.setdefault(key, {})
                    branch[last] = file[name]
        return Rows(**tree)

    def _known(self, names: list[str]) -> dict[tuple[str | int, ...], str]:
        keys: dict[tuple[str | int, ...], str] = {}
        for name in names:
            first, *inner = name.split(".")
            first = _OTHER_NAMES.get(first.lower(), first.lower())
            if first in Rows.__annotations__ and (not inner or first.endswith("observations")):
                key = (first, *(int(each) if each.isdecimal() else each for each in inner))
                for known, other in keys.items():
                    if known[: len(key)] == key[: len(known)]:
                        raise BadInputError(
                            f"{self.path} has both `{other}` and `{name}`. Keep one."
                        )
                keys[key] = name
        return keys

    @contextmanager
    def _reading(self, what: str) -> Iterator[None]:
        try:
            yield
        except BadInputError:
            raise
        except (
            OSError,
            ValueError,
            TypeError,
            EOFError,
            MemoryError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            cause = (
                "it holds pickled objects, such as rows of different lengths"
                if "pickle" in str(error)
                else error
            )
            raise BadInputError(f"In {self.path}, {what} cannot be read: {cause}.") from error


def _space_of(before: Any, after: Any) -> gym.Space[Any]:
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        return gym.spaces.Dict({key: _space_of(before[key], after[key]) for key in before})
    if isinstance(before, dict) or np.shape(after) != before.shape or not before.ndim:
        raise MisfitError("another form than `next_observations`")
    if before.dtype.kind not in "biuf" or not (
        np.isfinite(before).all() and np.isfinite(after).all()
    ):
        raise MisfitError("values that are not finite numbers")
    if before.ndim == 1 and before.dtype.kind in "iu":
        return _categories(np.append(before, after))
    low, high = before.min(), before.max()
    return gym.spaces.Box(
        np.full(before.shape[1:], low), np.full(before.shape[1:], high), dtype=before.dtype
    )


def _categories(values: Array) -> gym.Space[Any]:
    first = np.minimum(values.min(axis=0), 0).astype(np.int64)
    counts = values.max(axis=0) - first + 1
    return (
        gym.spaces.MultiDiscrete(counts, start=first)
        if values.ndim > 1
        else gym.spaces.Discrete(counts, start=first)
    )
