"""Segments: runs of a shard's transitions that stand alone, for checkpoints."""

from dataclasses import dataclass

import numpy as np
import safetensors.numpy

from qfleet.core.frames import FrameCodec
from qfleet.core.spaces import Array, Spaces
from qfleet.replay_service.ring import Ring
from qfleet.replay_service.transitions import TRANSITION, shifted


@dataclass(frozen=True)
class Segment:
    transitions: Array  # of TRANSITION, with frames counted from the first block here
    blocks: Array  # see FrameCodec

    @classmethod
    def cut(cls, transitions: Array, blocks: Ring | Array, spaces: Spaces) -> Segment:
        """Some neighbouring transitions, with just the blocks that they need."""
        size = FrameCodec(spaces).frames_per_block
        first = transitions["frame"].min() // size
        last = (transitions["next_frame"].max() + spaces.stack - 1) // size
        return cls(shifted(transitions, -first * size), blocks[np.arange(first, last + 1)])

    def to_bytes(self) -> bytes:
        arrays = {name: self.transitions[name].copy() for name in TRANSITION.names or ()}
        if self.blocks.dtype == object:
            arrays["block_sizes"] = np.fromiter(map(len, self.blocks), np.int64)
            arrays["blocks"] = np.frombuffer(b"".join(self.blocks), np.uint8)
        else:
            arrays["blocks"] = self.blocks
        return safetensors.numpy.save(arrays)

    @classmethod
    def from_bytes(cls, data: bytes) -> Segment:
        arrays = safetensors.numpy.load(data)
        transitions, blocks = np.empty(len(arrays["frame"]), TRANSITION), arrays["blocks"]
        for name in TRANSITION.names or ():
            transitions[name] = arrays[name]
        if "block_sizes" in arrays:
            parts = np.split(blocks, arrays["block_sizes"].cumsum()[:-1])
            blocks = np.array([part.tobytes() for part in parts], object)
        return cls(transitions, blocks)
