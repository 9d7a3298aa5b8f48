"""Records work as a CUDA graph, so that its hundreds of kernels are launched as one."""

import gc
import threading
from collections.abc import Callable

import torch

from qfleet.core.settings import Settings

RECORDING = threading.Lock()  # no other thread may use the GPU meanwhile
PLAIN_CALLS = 3  # first, in which libraries and the optimiser set themselves up


def can_record(settings: Settings) -> bool:
    """A user's code may keep state or read values, and a graph would do neither again."""
    own = settings.factories.keys() & {"network.torso", "algorithm.loss"}
    learner = settings.learner
    return not (own or learner.kwargs) and learner.optimizer in ("adam", "adamw")


class Graphed[Result]:
    """A graph always uses the same memory, so inputs must be copied in, and results copied out.

    The work must not read a tensor's value on the host. Without CUDA it is simply called.
    """

    def __init__(self, work: Callable[[], Result], device: torch.device) -> None:
        self._work, self._calls = work, 0
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None

    def __call__(self) -> Result:
        self._calls += 1
        if self._stream is None:
            return self._work()
        if self._calls <= PLAIN_CALLS:
            return self._warm_up(self._stream)
        if self._calls == PLAIN_CALLS + 1:
            self._record(self._stream)
        self._graph.replay()
        return self._result

    def _warm_up(self, stream: torch.cuda.Stream) -> Result:
        """On the stream that will be recorded, with nothing else under way."""
        torch.cuda.synchronize(stream.device)
        with torch.cuda.stream(stream):
            result = self._work()
        torch.cuda.synchronize(stream.device)
        return result

    def _record(self, stream: torch.cuda.Stream) -> None:
        """Which runs nothing."""
        gc.collect()  # to free an earlier learner's graph meanwhile would spoil the recording
        self._graph = torch.cuda.CUDAGraph()
        with RECORDING, torch.cuda.graph(self._graph, stream=stream):
            self._result = self._work()
