"""Frames in blocks: packed without loss by an actor, and unpacked beside the learner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import zstandard

from qfleet.core.spaces import Array, Spaces

# Smaller frames stay as they are: a call to the decoder would cost more than their bytes.
_SMALLEST_COMPRESSED_BYTES = 1024
# Neighbouring frames compress well together, but reading one decodes its whole block.
_BLOCK_BYTES = 128 * 1024
_MOST_FRAMES_PER_BLOCK = 16
# Transitions unpacked at a time, so that their blocks stay in the processor's cache.
_UNPACK_TRANSITIONS = 16


@dataclass(frozen=True)
class FrameTable:
    """Some blocks, by id. Block `b` holds the frames from id `b * frames_per_block` on."""

    block_ids: Array  # ascending
    blocks: Array

    def __getitem__(self, block_ids: Array) -> Array:
        blocks: Array = self.blocks[self.block_ids.searchsorted(block_ids)]
        return blocks

    @classmethod
    def join(cls, tables: Sequence[FrameTable]) -> FrameTable:
        """The tables must come in the order of their ids."""
        return cls(
            np.concatenate([table.block_ids for table in tables]),
            np.concatenate([table.blocks for table in tables]),
        )


@dataclass(frozen=True)
class BlockSet:
    """Some ids of one shard's blocks, which lie close together: a bit for each from the first."""

    first: int
    bits: Array

    @classmethod
    def of(cls, block_ids: Array) -> BlockSet:
        """The ids must ascend."""
        first, last = block_ids[[0, -1]].tolist() if len(block_ids) else (0, 0)
        flags = np.zeros(last - first + 1, bool)
        flags[block_ids - first] = True
        return cls(first, np.packbits(flags))

    def lacking(self, block_ids: Array) -> Array:
        """Those of the ids that are not in the set."""
        flags = np.pad(np.unpackbits(self.bits), 1)  # for all that lie before, or after
        lacked: Array = block_ids[flags.take(block_ids - self.first + 1, mode="clip") == 0]
        return lacked


class FrameCodec:
    """A block is a zstd `bytes` object or, where frames are small, just one frame."""

    def __init__(self, spaces: Spaces) -> None:
        self.spaces = spaces
        self.compresses = spaces.frame_bytes >= _SMALLEST_COMPRESSED_BYTES
        self.frames_per_block = 1
        if self.compresses:
            fitting = _BLOCK_BYTES // spaces.frame_bytes
            self.frames_per_block = min(max(fitting, 1), _MOST_FRAMES_PER_BLOCK)
        self._compressor = zstandard.ZstdCompressor(level=1)

    def pack(self, frames: Array) -> Array:
        """[n, *frame_shape] to an array of blocks. The last block is padded with zeros."""
        if not self.compresses:
            return frames
        size = self.frames_per_block * self.spaces.frame_bytes
        data = frames.tobytes()
        blocks = [data[at : at + size].ljust(size, b"\0") for at in range(0, len(data), size)]
        # `compress` returns a buffer that may keep its worst-case size; `bytes` trims it.
        return np.array([bytes(memoryview(self._compressor.compress(b))) for b in blocks], object)

    def blocks_of(self, frame_ids: Array) -> Array:
        """The ids of the blocks that hold these frames, ascending."""
        ids = np.sort(frame_ids // self.frames_per_block, axis=None)  # `unique` hashes, far slower
        return ids.compress(np.diff(ids, prepend=-1))

    def unpack(self, table: FrameTable, frame_ids: Array) -> Array:
        """The observations [2, n, *shape] that the frame ids [2, n, stack] name."""
        spaces = self.spaces
        shape = (*frame_ids.shape[:2], *spaces.shape)
        if not self.compresses:
            return table[frame_ids].reshape(shape)
        stacks = np.empty((*frame_ids.shape, *spaces.frame_shape), spaces.dtype)
        decompressor = zstandard.ZstdDecompressor()  # its own, since threads unpack side by side
        for start in range(0, frame_ids.shape[1], _UNPACK_TRANSITIONS):
            part = slice(start, start + _UNPACK_TRANSITIONS)
            wanted = self.blocks_of(frame_ids[:, part])
            frames = self.decode(table[wanted], decompressor).reshape(-1, *spaces.frame_shape)
            block, offset = np.divmod(frame_ids[:, part], self.frames_per_block)
            rows = wanted.searchsorted(block) * self.frames_per_block + offset
            for side in range(2):  # "clip" spares NumPy a temporary copy
                frames.take(rows[side], axis=0, out=stacks[side, part], mode="clip")
        return stacks.reshape(shape)

    def decode(
        self, blocks: Array, decompressor: zstandard.ZstdDecompressor | None = None
    ) -> Array:
        """Compressed blocks to [blocks, frames_per_block, *frame_shape]."""
        shape = (len(blocks), self.frames_per_block, *self.spaces.frame_shape)
        frames = np.empty(shape, self.spaces.dtype)
        decompressor = decompressor or zstandard.ZstdDecompressor()
        reader = decompressor.stream_reader(b"".join(blocks), read_across_frames=True)
        if reader.readinto(frames) != frames.nbytes:
            raise ValueError("A block of frames is shorter than it should be.")
        return frames
