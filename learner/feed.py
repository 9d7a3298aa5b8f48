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
from qfleet.learner.frame_cache import FrameCache
from qfleet.learner.transfers import Download, Uploader


class Feed:
    """With no cache, frames stay compressed until their batch is wanted, so a fetch is small."""

    def __init__(
        self,
        replay: ReplayReader,
        codec: FrameCodec,
        settings: LearnerSettings,
        upload: Uploader,
        cache: FrameCache | None,
    ) -> None:
        self._replay, self._codec, self._settings = replay, codec, settings
        self._upload, self._cache = upload, cache
        self.value_unit = 1.0
        self._in_flight: Pending[list[Sample]] | None = None
        self._arrived: deque[Sample] = deque()
        self._served_keys: list[Array] = []
        self._priorities: list[Tensor] = []
        self._downloads: deque[tuple[Array, Download]] = deque()  # keys, and their priorities

    @property
    def drained(self) -> bool:
        """Whether the fetch at hand is used up, so that it is time to `advance`."""
        return not self._arrived

    def advance(self, batches_owed: int) -> None:
        """Take the fetch in flight and start the next, up to a number of batches between them."""
        fetch, self._in_flight = self._in_flight or self._request(batches_owed), None
        if fetch:
            self._arrived.extend(self._receive(fetch))
            self._in_flight = self._request(batches_owed - len(self._arrived))

    def next(self) -> Sample:
        sample = self._arrived.popleft()
        self._served_keys.append(sample.keys)
        return sample

    def reprioritize(self, priority: Tensor) -> None:
        """For the batch last served. It stays on the device until it can ride on a fetch."""
        self._priorities.append(priority)

    def look(self, count: int) -> Sample:
        """Some transitions to look at, before the first fetch. They do not count as samples."""
        [sample] = self._receive(self._replay.sample(1, count))
        return sample

    def to_device(self, sample: Sample) -> Batch:
        before, after = self._observations(sample)
        numbers = [sample.action, sample.reward / self.value_unit, sample.discount, sample.weight]
        action, reward, discount, weight = self._upload(np.array(numbers, np.float32))  # one copy
        return Batch(before, action.long(), reward, discount, after, weight)

    def _observations(self, sample: Sample) -> list[Observations]:
        spaces = self._codec.spaces
        if self._cache:
            return [{spaces.parts[0].name: side} for side in self._cache.stacks(sample.frame_ids)]
        return [
            {name: self._upload(array) for name, array in spaces.split(side).items()}
            for side in self._codec.unpack(sample.frames, sample.frame_ids)
        ]

    def _request(self, batches_owed: int) -> Pending[list[Sample]] | None:
        if batches_owed <= 0:
            return None
        batches = min(batches_owed, self._settings.batches_per_fetch)
        held = self._cache.block_ids if self._cache else None
        return self._replay.sample(batches, self._settings.batch_size, self._errors(), held)

    def _receive(self, fetch: Pending[list[Sample]]) -> list[Sample]:
        samples = fetch.result()
        if self._cache:  # the samples of a fetch share one table
            self._cache.admit(np.stack([each.frame_ids for each in samples]), samples[0].frames)
        return samples

    def _errors(self) -> tuple[Array, Array] | None:
        """A GPU may still be at work on the last fetch. Its errors then ride on the next."""
        if self._priorities:
            keys, priorities = np.concatenate(self._served_keys), torch.cat(self._priorities)
            self._downloads.append((keys, Download(priorities)))
            self._served_keys, self._priorities = [], []
        ready = []
        while self._downloads and (len(self._downloads) > 1 or self._downloads[0][1].has_arrived):
            keys, download = self._downloads.popleft()
            ready.append((keys, download.result()))
        if not ready:
            return None
        keys, errors = map(np.concatenate, zip(*ready, strict=True))
        if not np.isfinite(errors).all():
            raise FloatingPointError("A priority is NaN or infinite. Lower learner.learning_rate.")
        return keys, errors
