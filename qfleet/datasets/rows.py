"""From arrays with a row for each transition to steps, which take the same road as actors'."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qfleet.core.errors import BadInputError
from qfleet.core.experience import STEP
from qfleet.core.frames import FrameCodec
from qfleet.core.observations import MisfitError, check_values, find_mask, read_mask, read_part
from qfleet.core.settings import Settings
from qfleet.core.spaces import MASK, Actions, Array, Spaces
from qfleet.replay_service.segments import Segment
from qfleet.replay_service.transitions import build_transitions

CHUNK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Rows:
    """In any order. Observations are arrays, or dictionaries and tuples of them."""

    observations: Any
    actions: Array
    rewards: Array
    next_observations: Any
    terminations: Array
    truncations: Array | None = None
    action_masks: Array | None = None
    next_action_masks: Array | None = None


def segments_of(rows: Rows, path: Path, spaces: Spaces, settings: Settings) -> Iterator[Segment]:
    steps = np.zeros(count := len(rows.actions), STEP)
    with blaming(path, "actions"):
        steps["action"] = _numbered(rows.actions, spaces.actions)
    with blaming(path, "rewards"):
        rewards = _column(rows.rewards, count)
        steps["reward"] = rewards.clip(-1, 1) if settings.env.clip_rewards else rewards
    with blaming(path, "terminations"):
        steps["terminal"] = _flags(rows.terminations, count)
    with blaming(path, "truncations"):
        steps["last"] = rows.truncations is not None and _flags(rows.truncations, count)
    before = _packed(rows, "", path, spaces, np.zeros(count, bool))
    after = _packed(rows, "next_", path, spaces, steps["terminal"])
    if spaces.masked and not spaces.split(before)[MASK][np.arange(count), steps["action"]].all():
        raise BadInputError(f"In {path}, `actions` has one that its mask does not allow.")
    # Whose choices they were is unknown, so beside live play they count as exploratory.
    steps["starts"], steps["exploratory"] = True, bool(settings.fleet.actors)
    size = max(CHUNK_BYTES // (spaces.frame_bytes * (spaces.stack + 1) + STEP.itemsize), 1)
    for start in range(0, count, size):
        part = slice(start, start + size)
        with blaming(path, "next_observations"):
            frames = _link(steps[part], *(spaces.frames_of(each[part]) for each in (before, after)))
        yield Segment(
            build_transitions(steps[part], settings.algorithm), FrameCodec(spaces).pack(frames)
        )


@contextmanager
def blaming(path: Path, field: str) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise BadInputError(f"In {path}, `{field}` has {error}.") from None


def _link(steps: Array, before: Array, after: Array) -> Array:
    """Gives the frames, and points the steps at them. A row goes on from the one before it if it
    begins where that one ended."""
    stack, count = before.shape[1], len(steps)
    if (before[:, 1:] != after[:, :-1]).any():
        raise MisfitError("a stack that is not its observation moved on by one frame")
    differs = (before[1:] != after[:-1]).any(axis=tuple(range(1, before.ndim)))
    steps["last"] |= steps["terminal"] | np.append(differs, True)
    begins = np.append(True, steps["last"][:-1])
    steps["frame"] = first = np.arange(count) + stack * (begins.cumsum() - 1)
    frames = np.empty((first[-1] + stack + 1, *before.shape[2:]), before.dtype)
    frames[first[begins, np.newaxis] + np.arange(stack)] = before[begins]
    frames[first + stack] = after[:, -1]
    return frames


def _packed(rows: Rows, prefix: str, path: Path, spaces: Spaces, terminal: Array) -> Array:
    observations, leading = (
        getattr(rows, f"{prefix}observations"),
        (len(terminal), *spaces.stack_shape),
    )
    with blaming(path, f"{prefix}observations"):
        arrays = {part.name: read_part(part, observations, leading) for part in spaces.parts}
        check_values(spaces, arrays)
    if spaces.masked:
        with blaming(
            path, f"{prefix}observations" if spaces.mask_keys else f"{prefix}action_masks"
        ):
            if spaces.stack > 1:
                raise MisfitError("masks, which logged data cannot have together with frame stacks")
            if spaces.mask_keys:
                mask = find_mask(spaces, observations, leading)
            elif (given := getattr(rows, f"{prefix}action_masks")) is None:
                raise MisfitError("no rows, and the environment has action masks")
            else:
                mask = read_mask(spaces.actions, given, leading)
            arrays[MASK] = mask | terminal[:, np.newaxis]
            if not arrays[MASK].any(axis=1).all():
                raise MisfitError("a mask that allows no action")
    return spaces.join(arrays)


def _numbered(given: Array, actions: Actions) -> Array:
    if given.dtype.kind not in "biuf" or given.size != len(given) * len(actions.counts):
        raise MisfitError(
            f"{given.dtype}{list(given.shape)}, not a row of {actions.shape or 'one number'} for "
            "each step"
        )
    choices = given.reshape(len(given), -1) - np.array(actions.starts)
    if (
        wrong := ~((choices >= 0) & (choices < actions.counts) & (choices % 1 == 0)).all(axis=1)
    ).any():
        row, (lowest, highest) = wrong.argmax(), actions.table[[0, -1]]
        raise MisfitError(f"{given[row]} in row {row}, and actions go from {lowest} to {highest}")
    return np.asarray(np.ravel_multi_index(tuple(choices.astype(int).T), actions.counts))


def _column(given: Array, count: int) -> Array:
    if given.dtype.kind not in "biuf" or given.shape not in ((count,), (count, 1)):
        raise MisfitError(
            f"{given.dtype}{list(given.shape)}, not a number for each of {count:,} actions"
        )
    if not (np.abs(given.astype(float)) <= np.finfo(np.float32).max).all():
        raise MisfitError("a number that is NaN or infinite")
    return given.ravel()


def _flags(given: Array, count: int) -> Array:
    if not np.isin(column := _column(given, count), (0, 1)).all():
        raise MisfitError("values other than 0 and 1")
    return column.astype(bool)
