"""One pass from stacks of four `uint8` frames to normalised, channels-last bf16, on a CPU.

PyTorch takes three passes for it (interleave, convert, normalise), which is a fifth of an update.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from qfleet.core.spaces import Array

FRAMES = 4


def normalize_stacks(stacks: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    """[n, 4, h, w] to [n, h, w, 4], as `shift + stacks · scale`. The shift is [h, w, 4]."""
    count, _, height, width = stacks.shape
    images = torch.empty((count, height, width, FRAMES), dtype=torch.bfloat16)
    _normalize(
        stacks.reshape(count, FRAMES, -1).contiguous().numpy(),
        shift.contiguous().view(-1).numpy(),
        np.float32(scale),
        images.view(count, -1).view(torch.uint16).numpy(),
    )
    return images


@numba.njit(cache=True, nogil=True)
def _normalize(stacks: Array, shift: Array, scale: np.float32, images: Array) -> None:
    pixels = np.empty(len(shift), np.uint8)  # one image, which stays in the processor's cache
    for n in range(len(stacks)):
        stack, image = stacks[n], images[n]
        for pixel in range(stack.shape[1]):
            for frame in range(FRAMES):
                pixels[pixel * FRAMES + frame] = stack[frame, pixel]
        for i in range(len(pixels)):
            # bf16 is the upper half of an fp32, rounded to the nearest and at a tie to even.
            bits = np.float32(shift[i] + np.float32(pixels[i]) * scale).view(np.uint32)
            odd = (bits >> np.uint32(16)) & np.uint32(1)
            image[i] = np.uint32(bits + np.uint32(0x7FFF) + odd) >> np.uint32(16)
