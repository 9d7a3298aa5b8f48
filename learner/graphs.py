"""Records an update as a CUDA graph, so that its hundreds of kernels are launched as one."""

import gc
import threading
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from qfleet.core.settings import Settings
from qfleet.learner.batch import Batch

Results: TypeAlias = tuple[Tensor, dict[str, Tensor]]  # priorities, and figures

RECORDING = threading.Lock()  # no other thread may use the GPU meanwhile
_PLAIN_UPDATES = 3  # first, in which libraries and the optimiser set themselves up


def can_record(settings: Settings) -> bool:
    """A user's code may keep state or read values, and a graph would do neither again."""
    own = settings.factories.keys() & {"network.torso", "algorithm.loss"}
    learner = settings.learner
    return not (own or learner.kwargs) and learner.optimizer in ("adam", "adamw")


class Graphed:
    """A graph always reads and writes the same memory, so batches are copied in and results out.

    The update must not read a tensor's value on the host. Without CUDA, the same copies are made
    and the update is simply called.
    """

    def __init__(self, update: Callable[[Batch], Results], device: torch.device) -> None:
        self._update, self._calls = update, 0
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def __call__(self, batch: Batch) -> Results:
        self._calls += 1
        if self._calls == 1:
            self._batch = batch.map(torch.empty_like)
        torch._foreach_copy_(self._batch.tensors(), batch.tensors())
        if self._stream is None:
            self._run()
        elif self._calls <= _PLAIN_UPDATES:
            self._warm_up(self._stream)
        else:
            if self._calls == _PLAIN_UPDATES + 1:
                self._record(self._stream)
            self._graph.replay()
        priority, figures = self._results
        return priority.clone(), figures  # only the latest figures are ever read

    def _run(self) -> None:
        self._results = self._update(self._batch)

    def _warm_up(self, stream: torch.cuda.Stream) -> None:
        """On the stream that will be recorded, with nothing else under way."""
        torch.cuda.synchronize(stream.device)
        with torch.cuda.stream(stream):
            self._run()
        torch.cuda.synchronize(stream.device)

    def _record(self, stream: torch.cuda.Stream) -> None:
        """Which runs nothing."""
        gc.collect()  # to free an earlier learner's graph meanwhile would spoil the recording
        self._graph = torch.cuda.CUDAGraph()
        with RECORDING, torch.cuda.graph(self._graph, stream=stream):
            self._run()
