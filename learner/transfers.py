"""Copies to and from the learner's device. On a GPU, neither makes the host or the device wait."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from qfleet.core.spaces import Array


def own_stream(device: torch.device) -> AbstractContextManager[object]:
    """Work inside it runs beside the rest of a GPU's."""
    return torch.cuda.stream(torch.cuda.Stream(device)) if device.type == "cuda" else nullcontext()


class Uploader:
    """The host is ahead of a GPU, so a copy on a stream of its own overlaps earlier updates."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def __call__(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        if self._stream is None:
            lacks_fp64 = self.device.type == "mps" and tensor.dtype == torch.float64
            return (tensor.float() if lacks_fp64 else tensor).to(self.device)
        updates = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._stream):  # only a copy from pinned memory lets the host go on
            tensor = tensor.pin_memory().to(self.device, non_blocking=True)
        updates.wait_stream(self._stream)
        tensor.record_stream(updates)  # or its memory could be reused while they still read it
        return tensor


class Download:
    """A tensor on its way to the host."""

    def __init__(self, tensor: Tensor) -> None:
        self._copy = tensor.float().to("cpu", non_blocking=tensor.is_cuda)
        stream = torch.cuda.current_stream(tensor.device) if tensor.is_cuda else None
        self._arrival = stream.record_event() if stream else None

    @property
    def has_arrived(self) -> bool:
        return self._arrival is None or self._arrival.query()

    def result(self) -> Array:
        if self._arrival is not None:
            self._arrival.synchronize()
        return self._copy.numpy()
