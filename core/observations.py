"""Checks what environments and users give against the spaces, and brings it into their form.

A message here is a phrase, such as "an observation of shape (3,)". Callers say who gave it.
"""

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import MASK, Actions, Array, Keys, Part, Spaces


class MisfitError(BadInputError):
    """An observation or a mask that its space does not allow."""


def look_up(observation: Any, keys: Keys) -> Any:
    try:
        return functools.reduce(operator.getitem, keys, observation)
    except LookupError, TypeError:
        where = "".join(f"[{key!r}]" for key in keys)
        raise MisfitError(f"an observation that has no {where}") from None


def read_part(part: Part, observation: Any, leading: tuple[int, ...] = ()) -> Array:
    """It converts between number types only where no value changes, beyond rounding a float."""
    given = look_up(observation, part.keys) if part.keys else observation
    try:
        value = np.asarray(given)
    except ValueError:
        raise MisfitError(f"{_called(part)} whose rows differ in length") from None
    if value.dtype != part.dtype:
        value = _converted(part, value)
    if value.shape != (wanted := (*leading, *part.shape)):
        raise MisfitError(f"{_called(part)} of shape {value.shape}, not {wanted}")
    return value


def _converted(part: Part, value: Array) -> Array:
    if value.dtype.kind not in "biuf":
        raise MisfitError(f"{_called(part)} that is not numbers: {value.tolist()!r:.60}")
    with np.errstate(all="ignore"):
        converted = value.astype(part.dtype)
    if converted.dtype.kind != "f" and (changed := converted != value).any():
        raise MisfitError(
            f"{_called(part)} with the {value.dtype} value {value[changed][0]}, which "
            f"{part.dtype} cannot hold"
        )
    return converted


def check_values(spaces: Spaces, arrays: Mapping[str, Array]) -> None:
    """What would poison a network: numbers that are not finite, and unknown categories."""
    for part in spaces.parts:
        values = arrays[part.name]
        if part.counts:
            first, end = _category_ranges(part)
            if (outside := (values < first) | (values >= end)).any():
                first, end = (np.broadcast_to(e, values.shape)[outside][0] for e in (first, end))
                raise MisfitError(
                    f"{_called(part)} of {values[outside][0]}, and its space goes from {first} "
                    f"to {end - 1}"
                )
        elif values.dtype.kind == "f" and not np.isfinite(values).all():
            raise MisfitError(f"{_called(part)} that is NaN or infinite")


@functools.cache
def _category_ranges(part: Part) -> tuple[Array, Array]:
    first = np.reshape(part.starts, part.shape)
    return first, first + np.reshape(part.counts, part.shape)


def _called(part: Part) -> str:
    return f"an observation's {part.name!r}" if part.keys else "an observation"


def find_mask(spaces: Spaces, observation: Any, leading: tuple[int, ...] = ()) -> Array:
    """The one inside an observation. If the user's own wrapper has stacked it, the newest."""
    mask = look_up(observation, spaces.mask_keys)
    if isinstance(mask, np.ndarray) and mask.ndim == len(leading) + 2 and not spaces.actions.shape:
        mask = mask[..., -1, :]
    return read_mask(spaces.actions, mask, leading)


def read_mask(actions: Actions, mask: Any, leading: tuple[int, ...] = ()) -> Array:
    """[*leading, actions] from a flag for each action or, with several axes, for each choice.

    The axes' flags come in a tuple, as Gymnasium has them, or end to end, as SB3-Contrib does.
    """
    counts = actions.counts
    is_listed = (
        isinstance(mask, list)
        and not leading
        and len(mask) == len(counts)
        and np.ndim(mask[0]) == 1
    )
    in_tuple = len(counts) > 1 and (isinstance(mask, tuple) or is_listed)
    try:
        flags = np.concatenate(mask, axis=-1) if in_tuple else np.asarray(mask)
    except ValueError:
        raise MisfitError(f"an {MASK} whose rows differ in length") from None
    if flags.dtype != bool:
        if flags.dtype.kind not in "iuf" or ((flags != 0) & (flags != 1)).any():
            raise MisfitError(f"an {MASK} with values other than 0 and 1: {mask!r:.60}")
        flags = flags != 0
    by_axis = len(counts) > 1 and flags.shape == (*leading, sum(counts))
    if by_axis and sum(counts) == actions.count and not in_tuple:
        raise MisfitError(
            f"an {MASK} of {actions.count} flags, which could be one for each combination or for "
            f"each choice: give an array of shape {counts}, or a tuple with one for each axis"
        )
    if by_axis:
        places: Array = actions.choices + np.cumsum((0, *counts[:-1]))
        return np.asarray(flags[..., places].all(axis=-1))
    if flags.shape not in ((*leading, actions.count), (*leading, *counts)):
        or_by_axis = f", or {(*leading, sum(counts))} by axis" * (len(counts) > 1)
        raise MisfitError(
            f"an {MASK} of shape {flags.shape}, not {(*leading, actions.count)}{or_by_axis}"
        )
    return flags.reshape(*leading, actions.count)
