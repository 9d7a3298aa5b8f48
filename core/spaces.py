"""What an environment shows and accepts, in a form that needs no Gymnasium to read."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Keys = tuple[str | int, ...]  # lead into nested dictionaries and tuples
type Layout = Literal["chw", "hwc", "hw"]

MASK = "action_mask"
SMALLEST_IMAGE_SIDE = 36  # below this, strided convolutions have nothing left


@dataclass(frozen=True)
class Actions:
    """Each axis has a few choices. qfleet numbers their combinations from 0, last axis fastest."""

    counts: tuple[int, ...]
    starts: tuple[int, ...] = (0,)
    shape: tuple[int, ...] = ()
    dtype: str = "int64"

    @property
    def count(self) -> int:
        return math.prod(self.counts)

    @cached_property
    def choices(self) -> Array:
        """[count, axes], each counted from 0."""
        return np.stack(np.unravel_index(np.arange(self.count), self.counts), axis=1)

    @cached_property
    def table(self) -> Array:
        """[count, *shape]: each action as the environment accepts it."""
        return (self.choices + self.starts).reshape(-1, *self.shape).astype(self.dtype)


@dataclass(frozen=True)
class Part:
    """One array of an observation."""

    shape: tuple[int, ...]
    dtype: str
    keys: Keys = ()
    layout: Layout | None = None  # of its last axes, where it is a picture or a grid
    counts: tuple[int, ...] = ()  # where each element is one of a few categories
    starts: tuple[int, ...] = ()

    @cached_property
    def name(self) -> str:
        return ".".join(map(str, self.keys)) or "observation"

    @property
    def sides(self) -> tuple[int, ...]:
        """Height and width."""
        return self.shape[-3:-1] if self.layout == "hwc" else self.shape[-2:]

    @property
    def kind(self) -> Literal["image", "grid", "categories", "vector"]:
        if self.layout:
            return "image" if min(self.sides) >= SMALLEST_IMAGE_SIDE else "grid"
        return "categories" if self.counts else "vector"


@dataclass(frozen=True)
class Spaces:
    """A frame is what the environment shows at one step. An observation is a stack of frames.

    Either travels as one array: the only part itself, or else the bytes of all the parts and of
    the action mask, side by side. So replay need not know what is in it.
    """

    parts: tuple[Part, ...]
    actions: Actions
    stack: int = 1
    masked: bool = False
    mask_keys: Keys = ()  # set where the environment puts the mask inside its observation

    def has(self, kind: str) -> bool:
        return any(part.kind == kind for part in self.parts)

    @cached_property
    def stack_shape(self) -> tuple[int, ...]:
        return (self.stack,) if self.stack > 1 else ()

    @cached_property
    def dtype(self) -> str:
        return self.parts[0].dtype if self.is_plain else "uint8"

    @cached_property
    def frame_shape(self) -> tuple[int, ...]:
        return self.parts[0].shape if self.is_plain else (self.frame_bytes,)

    @cached_property
    def frame_bytes(self) -> int:
        return self._record.itemsize

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (*self.stack_shape, *self.frame_shape)

    def frames_of(self, observations: Array) -> Array:
        """[n, *shape] seen as [n, stack, *frame_shape], oldest frame first."""
        return observations.reshape(len(observations), self.stack, *self.frame_shape)

    def split(self, observations: Array) -> dict[str, Array]:
        """[n, *shape] to each part by name, and the newest frame's mask [n, actions]."""
        if self.is_plain:
            return {self.parts[0].name: observations}
        records = observations.view(self._record)[..., 0]
        arrays = {part.name: records[part.name].copy() for part in self.parts}
        if self.masked:
            arrays[MASK] = (records[:, -1] if self.stack > 1 else records)[MASK].copy()
        return arrays

    def join(self, arrays: Mapping[str, Array]) -> Array:
        """The opposite of `split`. Every frame of a stack gets the mask."""
        first = arrays[self.parts[0].name]
        if self.is_plain:
            return first
        records = np.empty((len(first), *self.stack_shape), self._record)
        for name, array in arrays.items():
            records[name] = array[:, np.newaxis] if name == MASK and self.stack > 1 else array
        return records[..., np.newaxis].view(np.uint8)

    def blank(self, count: int) -> Array:
        """Observations of zeros or the first category, with every action allowed."""
        arrays = {MASK: np.ones((count, self.actions.count), bool)} if self.masked else {}
        for part in self.parts:
            first = np.reshape(part.starts, part.shape) if part.starts else 0
            arrays[part.name] = np.full((count, *self.stack_shape, *part.shape), first, part.dtype)
        return self.join(arrays)

    @cached_property
    def is_plain(self) -> bool:
        """Whether an observation travels as itself."""
        return len(self.parts) == 1 and not self.masked

    @cached_property
    def _record(self) -> np.dtype[Any]:
        fields = [(part.name, part.dtype, part.shape) for part in self.parts]
        return np.dtype(fields + [(MASK, "bool", (self.actions.count,))] * self.masked)

    def __str__(self) -> str:
        parts = [f"{part.name} {part.dtype}{list(part.shape)}" for part in self.parts]
        states = [f"{sum(part.counts)} categories" for part in self.parts if part.counts]
        stack = [f"stacks of {self.stack}"] * (self.stack > 1)
        actions = f"{self.actions.count} action{'s' * (self.actions.count > 1)}"
        return ", ".join([*parts, *states, *stack, actions + " with a mask" * self.masked])
