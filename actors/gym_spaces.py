"""Reads Gymnasium's spaces, and refuses those that cannot be learned from."""

import math
from collections.abc import Iterator
from enum import Enum
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from qfleet.core.observations import MisfitError, look_up
from qfleet.core.spaces import MASK, Actions, Keys, Layout, Part

MOST_ACTIONS = 16_384
MOST_CATEGORIES = 262_144  # over all parts: each is an input of the network
MOST_NUMBERS = 2**24  # in one frame
_MOST_DEPTH = 16
_MOST_COLOURS, _MOST_SHADES = 4, 2**16
_SMALLEST_GRID_SIDE = 5
_BOUNDS_TOLERANCE = 0.01  # of a Box's range

_Integers = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def read_actions(space: Space[Any]) -> Actions:
    if isinstance(space, spaces.Box):
        raise MisfitError(
            f"continuous actions, {space}, and Q-learning must compare them all.\n"
            "Wrap it in gymnasium.wrappers.DiscretizeAction, or use a method such as SAC"
        )
    if not isinstance(space, _Integers):
        raise MisfitError(
            f"the actions {space!s:.200}.\n"
            "They must be Gymnasium's Discrete, MultiDiscrete or MultiBinary: use a wrapper"
        )
    counts, starts = _categories(space)
    if (count := math.prod(counts)) > MOST_ACTIONS:
        many = f"{count:,}" if count < 10**15 else f"about 1e{math.log10(count):.0f}"
        raise MisfitError(
            f"{many} joint actions, and the limit is {MOST_ACTIONS:,}: each needs a Q-value.\n"
            "Use a wrapper that offers fewer, or that chooses one axis at each step"
        )
    return Actions(counts, starts, _shape(space), str(space.dtype))


def leaves(space: Space[Any], keys: Keys = ()) -> Iterator[tuple[Keys, Space[Any]]]:
    if len(keys) > _MOST_DEPTH:
        raise MisfitError(f"observations that nest more than {_MOST_DEPTH} deep")
    if keys[-1:] == (MASK,) or not isinstance(space, spaces.Dict | spaces.Tuple):
        yield keys, space
        return
    inner = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
    for key, each in inner:
        if not isinstance(key, str | int):
            raise MisfitError(f"the key {key!r:.60} in its observations: use text or an integer")
        yield from leaves(each, (*keys, key.value if isinstance(key, Enum) else key))


def read_parts(space: Space[Any], first: Any) -> tuple[tuple[Part, ...], Keys, dict[Keys, str]]:
    """The parts to learn from, where the action mask is, and the text in the first observation."""
    parts, masks, texts = [], [], {}
    for keys, leaf in leaves(space):
        if keys[-1:] == (MASK,):
            masks.append(keys)
        elif isinstance(leaf, spaces.Box | _Integers):
            parts.append(_part(keys, leaf))
        elif keys and isinstance(text := look_up(first, keys), str):
            texts[keys] = text
        else:
            raise MisfitError(unlearnable(keys, f"{leaf!s:.200}"))
    parts = [part for part in parts if math.prod(part.shape)]
    if not parts:
        raise MisfitError(f"observations with no numbers to learn from: {space!s:.200}")
    if len(masks) > 1 or len({part.name for part in parts}) < len(parts):
        raise MisfitError(f"two observations of one name, or two of {MASK}: rename one")
    for count, most, what in (
        (sum(sum(part.counts) for part in parts), MOST_CATEGORIES, "categories"),
        (sum(math.prod(part.shape) for part in parts), MOST_NUMBERS, "numbers"),
    ):
        if count > most:
            raise MisfitError(
                f"{count:,} {what} in an observation, and the limit is {most:,}.\n"
                "Describe its state by fewer, such as a position's coordinates"
            )
    return tuple(parts), masks[0] if masks else (), texts


def unlearnable(keys: Keys, what: str) -> str:
    where = f" under {'.'.join(map(str, keys))!r}" if keys else ""
    return (
        f"observations that cannot be learned from{where}: {what}.\nqfleet takes Gymnasium's Box, "
        "Discrete, MultiDiscrete and MultiBinary, alone or in a Tuple or a Dict.\n"
        "Turn it into numbers with a wrapper, or drop it with FilterObservation"
    )


def check_bounds(space: Space[Any], observation: Any) -> None:
    for keys, leaf in leaves(space):
        if isinstance(leaf, spaces.Box | spaces.MultiBinary) and keys[-1:] != (MASK,):
            value = np.asarray(look_up(observation, keys), float)
            bounds = (leaf.low, leaf.high) if isinstance(leaf, spaces.Box) else (0, 1)
            low, high = (np.broadcast_to(each, value.shape).astype(float) for each in bounds)
            with np.errstate(over="ignore"):
                slack = np.nan_to_num(high - low, posinf=1e-3) * _BOUNDS_TOLERANCE
                outside = (value < low - slack) | (value > high + slack)
            if outside.any():
                at = tuple(np.argwhere(outside)[0].tolist())
                raise MisfitError(
                    f"an observation outside its space: {[*keys, *at]} is {value[at]:g}, and the "
                    f"space goes from {low[at]:g} to {high[at]:g}.\n"
                    "Correct one, or set env.check_bounds to false: learning needs no bounds"
                )


def _part(keys: Keys, space: spaces.Box | _Integers) -> Part:
    shape, dtype = _shape(space), str(space.dtype)
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return Part(shape, dtype, keys, _layout(shape, dtype) if _has_shades(space) else None)
    counts, starts = _categories(space)
    return Part(shape, dtype, keys, counts=counts, starts=starts)


def _has_shades(space: spaces.Box | spaces.MultiBinary) -> bool:
    """Unlike a table, whose columns may be of any size and must each be scaled alone."""
    if isinstance(space, spaces.MultiBinary) or np.dtype(space.dtype).itemsize == 1:
        return True
    ranges = np.unique(space.high.astype(float) - space.low)
    return bool(ranges.max(initial=0) <= _MOST_SHADES) and len(ranges) <= (
        min(space.shape) if len(space.shape) > 2 else 1
    )


def _shape(space: Space[Any]) -> tuple[int, ...]:
    return tuple(map(int, space.shape or ()))


def _categories(space: _Integers) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if isinstance(space, spaces.MultiBinary):
        return (2,) * math.prod(space.shape), (0,) * math.prod(space.shape)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return tuple(np.ravel(counts).tolist()), tuple(np.ravel(space.start).tolist())


def _layout(shape: tuple[int, ...], dtype: str) -> Layout | None:
    """Channels are the end that differs from a square, or else the shorter end."""
    if len(shape) not in (2, 3, 4):
        return None
    layout: Layout = "hw"
    if len(shape) > 2:
        first, middle, last = shape[-3:]
        channels_first = middle == last or first < last
        layout = "hwc" if first == middle or last <= _MOST_COLOURS or not channels_first else "chw"
        if last > _MOST_COLOURS >= first:
            layout = "chw"
    part = Part(shape, dtype, layout=layout)
    is_table = part.kind == "grid" and layout == "hw" and np.dtype(dtype).kind == "f"
    return None if is_table or min(part.sides) < _SMALLEST_GRID_SIDE else layout
