"""One pass from stacks of four `uint8` frames to normalised, channels-last floats, on a CPU.

PyTorch takes three passes for it (interleave, convert, normalise), which is a fifth of an update.
"""

import numpy as np
import torch
from torch import Tensor

from qfleet.core.kernels import as_array, kernel, narrowed
from qfleet.core.spaces import Array

FRAMES = 4


def normalize_stacks(stacks: Tensor, shift: Tensor, scale: Tensor, dtype: torch.dtype) -> Tensor:
    """[n, 4, h, w] to [n, h, w, 4], as `shift + stacks · scale`. The shift is [h, w, 4]."""
    count, _, height, width = stacks.shape
    images = torch.empty((count, height, width, FRAMES), dtype=dtype)
    _normalize(
        as_array(stacks.flatten(2)),
        as_array(shift.flatten()),
        np.float32(scale),
        as_array(images.flatten(1)),
    )
    return images


@kernel
def _normalize(stacks: Array, shift: Array, scale: np.float32, images: Array) -> None:
    pixels = np.empty(len(shift), np.uint8)  # one image, which stays in the processor's cache
    for n in range(len(stacks)):
        stack, image = stacks[n], images[n]
        for pixel in range(stack.shape[1]):
            for frame in range(FRAMES):
                pixels[pixel * FRAMES + frame] = stack[frame, pixel]
        for i in range(len(pixels)):
            image[i] = narrowed(shift[i] + np.float32(pixels[i]) * scale, image)
