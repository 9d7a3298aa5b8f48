"""How actors on the learner's machine ask it for Q-values.

An actor shares a file of slots with the learner. It fills some, says how many over a Unix socket,
and gets a byte back once their values are there. The file goes with a first request, for none.
"""

import mmap
import struct
from pathlib import Path

import numpy as np

from qfleet.core.spaces import Array, Spaces

REQUEST = struct.Struct("I")


def address(directory: Path) -> Path:
    return directory / "inference"


def slot_type(spaces: Spaces) -> np.dtype[np.void]:
    fields = [("observation", spaces.dtype, spaces.shape), ("q", "f4", (spaces.actions.count,))]
    return np.dtype(fields, align=True)


def map_slots(descriptor: int, spaces: Spaces) -> Array:
    return np.frombuffer(mmap.mmap(descriptor, 0), slot_type(spaces))
