"""The feed: keeps one fetch from replay in flight, and brings batches to the device."""

from collections import deque

import numpy as np
import torch
from torch import Tensor

from qfleet.core.experience import Sample
from qfleet.core.frames import FrameCodec
from qfleet.core.network import Observations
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
        self.value_unit = 1.0
        self._in_flight: Pending[list[Sample]] | None = None
        self._arrived: deque[Sample] = deque()
        self._served_keys: list[Array] = []
        self._priorities: list[Tensor] = []

    @property
    def drained(self) -> bool:
        """Whether the fetch at hand is used up, so that it is time to `advance`."""
        return not self._arrived

    def advance(self, batches_owed: int) -> None:
        """Take the fetch in flight and start the next, up to a number of batches between them."""
        fetch, self._in_flight = self._in_flight or self._request(batches_owed), None
        if fetch:
            self._arrived.extend(fetch.result())
            self._in_flight = self._request(batches_owed - len(self._arrived))

    def next(self) -> Sample:
        sample = self._arrived.popleft()
        self._served_keys.append(sample.keys)
        return sample

    def reprioritize(self, priority: Tensor) -> None:
        """For the batch last served. It stays on the device until it can ride on a fetch."""
        self._priorities.append(priority)

    def look(self, count: int) -> Sample:
        """Some transitions to look at. They do not count as samples."""
        [sample] = self._replay.sample(1, count).result()
        return sample

    def to_device(self, sample: Sample) -> Batch:
        before, after = self._codec.unpack(sample.frames, sample.frame_ids)
        return Batch(
            observation=self._move_parts(before),
            action=self._move(sample.action).long(),
            reward=self._move(sample.reward / self.value_unit),
            discount=self._move(sample.discount),
            next_observation=self._move_parts(after),
            weight=self._move(sample.weight),
        )

    def _request(self, batches_owed: int) -> Pending[list[Sample]] | None:
        if batches_owed <= 0:
            return None
        errors = None
        if self._priorities:
            errors = (
                np.concatenate(self._served_keys),
                torch.cat(self._priorities).float().cpu().numpy(),
            )
            self._served_keys, self._priorities = [], []
            if not np.isfinite(errors[1]).all():
                raise FloatingPointError(
                    "A priority is NaN or infinite. Lower learner.learning_rate."
                )
        batches = min(batches_owed, self._settings.batches_per_fetch)
        return self._replay.sample(batches, self._settings.batch_size, errors)

    def _move_parts(self, observations: Array) -> Observations:
        parts = self._codec.spaces.split(observations)
        return {name: self._move(array) for name, array in parts.items()}

    def _move(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        if self._device.type == "cuda":  # only a copy from pinned memory lets the CPU go on
            return tensor.pin_memory().to(self._device, non_blocking=True)
        if self._device.type == "mps" and tensor.dtype == torch.float64:  # which it lacks
            tensor = tensor.float()
        return tensor.to(self._device)
