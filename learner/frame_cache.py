"""Keeps frames on the learner's device, so that each is sent, decoded and uploaded once."""

import numpy as np
import torch
from torch import Tensor

from qfleet.core.frames import FrameCodec, FrameTable
from qfleet.core.spaces import Array, Spaces
from qfleet.learner.transfers import Uploader

_NO_BLOCK = -1
_UPLOAD_BYTES = 32 * 2**20  # at a time


def can_cache(spaces: Spaces) -> bool:
    """Small frames are not worth it, and several parts would have to be split on the device."""
    return spaces.is_plain and FrameCodec(spaces).compresses


class FrameCache:
    """A slot holds a block. Where all of replay does not fit, the one longest unused makes way.

    Blocks leave only in `admit`. So what `block_ids` promises a fetch is there when it arrives.
    """

    def __init__(self, codec: FrameCodec, frames: int, upload: Uploader) -> None:
        self._codec, self._upload = codec, upload
        shape = (0, codec.frames_per_block, codec.spaces.frame_bytes)
        # As bytes, since PyTorch cannot index the wider unsigned types.
        self._blocks = torch.empty(shape, dtype=torch.uint8, device=upload.device)
        self._dtype = torch.from_numpy(np.empty(0, codec.spaces.dtype)).dtype
        self._ids, self._last_used = np.empty(0, np.int64), np.empty(0, np.int64)  # by slot
        self._fetches = 0
        self._grow_to(frames // codec.frames_per_block + 1)

    @property
    def block_ids(self) -> Array:
        """Of those that it holds, ascending."""
        return self._sorted_ids[self._sorted_ids.searchsorted(0) :]

    def admit(self, frame_ids: Array, table: FrameTable) -> None:
        """Make sure of these frames. The table has every block that `block_ids` did not."""
        wanted = self._codec.blocks_of(frame_ids)
        self._grow_to(len(wanted))
        self._fetches += 1
        slots = self._slots_of(wanted)
        is_held = self._ids[slots] == wanted
        self._last_used[slots[is_held]] = self._fetches
        if not len(new := wanted[~is_held]):
            return
        slots = self._last_used.argpartition(len(new) - 1)[: len(new)]
        self._ids[slots], self._last_used[slots] = new, self._fetches
        self._sort()
        step = max(_UPLOAD_BYTES // self._blocks[0].nbytes, 1)
        for part in (slice(at, at + step) for at in range(0, len(new), step)):
            blocks = self._upload(self._codec.decode(table[new[part]])).flatten(2)
            self._blocks[self._upload(slots[part])] = blocks.view(torch.uint8)

    def stacks(self, frame_ids: Array) -> Tensor:
        """The observations [2, n, *shape] that the ids [2, n, stack] of the last fetch name."""
        block, offset = np.divmod(frame_ids, self._codec.frames_per_block)
        rows = self._slots_of(block) * self._codec.frames_per_block + offset
        frames = self._blocks.flatten(0, 1).index_select(0, self._upload(rows.ravel()))
        return frames.view(self._dtype).view(*frame_ids.shape[:2], *self._codec.spaces.shape)

    def _slots_of(self, block_ids: Array) -> Array:
        slots: Array = self._order.take(self._sorted_ids.searchsorted(block_ids), mode="clip")
        return slots

    def _grow_to(self, slots: int) -> None:
        if (more := slots - len(self._ids)) > 0:
            held, self._blocks = (
                self._blocks,
                self._blocks.new_empty(slots, *self._blocks.shape[1:]),
            )
            self._blocks[: len(held)] = held
            self._ids = np.pad(self._ids, (0, more), constant_values=_NO_BLOCK)
            self._last_used = np.pad(self._last_used, (0, more))
            self._sort()

    def _sort(self) -> None:
        self._order = self._ids.argsort()
        self._sorted_ids: Array = self._ids[self._order]
