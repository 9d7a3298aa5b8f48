"""The feed: keeps one fetch from replay in flight, and brings batches to the device."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from qfleet.core.experience import Sample
from qfleet.core.frames import FrameCodec
from qfleet.core.protocols import Pending, ReplayReader
from qfleet.core.settings import LearnerSettings
from qfleet.core.spaces import Array
from qfleet.learner.batch import Batch


class Feed:
    """Frames stay compressed until their batch is wanted, so a fetch takes little memory."""

    def __init__(
        self,
        replay: ReplayReader,
        codec: FrameCodec,
        settings: LearnerSettings,
        device: torch.device,
    ) -> None:
        self._replay, self._codec = replay, codec
        self._settings, self._device = settings, device
        self._requested = 0  # batches, in all
        self._in_flight: Pending[list[Sample]] | None = None
        self._arrived: deque[Sample] = deque()
        self._served_keys: list[Array] = []
        self._priorities: list[Tensor] = []

    @property
    def drained(self) -> bool:
        """Whether the fetch at hand is used up, so that it is time to `advance`."""
        return not self._arrived

    def advance(self, batches_allowed: int) -> None:
        """Take the fetch in flight and start the next, up to a number of batches in all."""
        if self._in_flight is None:
            self._request(batches_allowed)
        if self._in_flight is not None:
            self._arrived.extend(self._in_flight.result())
            self._in_flight = None
            self._request(batches_allowed)

    def next(self) -> Sample:
        sample = self._arrived.popleft()
        self._served_keys.append(sample.keys)
        return sample

    def reprioritize(self, priority: Tensor) -> None:
        """For the batch last served. It stays on the device until it can ride on a fetch."""
        self._priorities.append(priority)

    def observations(self, count: int) -> Tensor:
        """Some observations to look at. They do not count as samples."""
        [sample] = self._replay.sample(1, count).result()
        return self.to_device(sample).observation

    def to_device(self, sample: Sample) -> Batch:
        stacks = self._move(self._codec.unpack(sample.frames, sample.frame_ids))
        return Batch(
            observation=stacks[0],
            action=self._move(sample.action).long(),
            reward=self._move(sample.reward),
            discount=self._move(sample.discount),
            next_observation=stacks[1],
            weight=self._move(sample.weight),
        )

    def _request(self, batches_allowed: int) -> None:
        batches = min(batches_allowed - self._requested, self._settings.batches_per_fetch)
        if batches <= 0:
            return
        if self._priorities:
            priorities = torch.cat(self._priorities).cpu().numpy()
            self._replay.reprioritize(np.concatenate(self._served_keys), priorities)
            self._served_keys, self._priorities = [], []
        self._in_flight = self._replay.sample(batches, self._settings.batch_size)
        self._requested += batches

    def _move(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        if self._device.type == "cuda":  # only a copy from pinned memory lets the CPU go on
            return tensor.pin_memory().to(self._device, non_blocking=True)
        if self._device.type == "mps" and tensor.dtype == torch.float64:  # which it lacks
            tensor = tensor.float()
        return tensor.to(self._device)
