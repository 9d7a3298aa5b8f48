"""What an environment shows and accepts, in a form that needs no Gymnasium to read."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Discrete:
    """The integers from `start` to `start + count - 1`."""

    count: int
    start: int = 0


@dataclass(frozen=True)
class Spaces:
    """An observation is one frame, or a sliding stack of frames along its first axis."""

    shape: tuple[int, ...]
    dtype: str
    actions: Discrete
    states: Discrete | None = None  # set where an observation is one integer
    image: Literal["chw", "hwc", "hw"] | None = None  # set where it is a picture
    stack: int = 1

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.shape[1:] if self.stack > 1 else self.shape

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.frame_shape) * np.dtype(self.dtype).itemsize

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Height, width and channels."""
        if self.image == "chw":
            return (*self.shape[1:], self.shape[0])
        return self.shape if self.image == "hwc" else (*self.shape, 1)

    def frames_of(self, observations: Array) -> Array:
        """[n, *shape] seen as [n, stack, *frame_shape], oldest frame first."""
        return observations.reshape(len(observations), self.stack, *self.frame_shape)
