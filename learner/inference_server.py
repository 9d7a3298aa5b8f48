"""Answers all the actors that are waiting with one pass on the learner's device.

It is a thread of the learner: processes would take turns at a GPU, where streams run side by side.
"""

import os
import selectors
import socket
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from qfleet.core import inference, scratch
from qfleet.core.policy import Policy
from qfleet.core.spaces import Array
from qfleet.learner.graphs import RECORDING
from qfleet.learner.recorded_policy import RecordedPolicy
from qfleet.learner.transfers import own_stream

_CLOSING_SECONDS = 0.1
_MOST_ACTORS = 1024


class InferenceServer:
    """It listens from the first weights on, and always has those that were last published."""

    def __init__(self, policy: Policy, directory: Path, recorded_rows: int = 0) -> None:
        self._policy, self._directory = policy, directory
        self._answerer = RecordedPolicy(policy, recorded_rows) if recorded_rows else policy
        self._published = self._loaded = b""
        self._thread = ThreadPoolExecutor(1)
        self._serving: Future[None] | None = None
        self._slots: dict[socket.socket, Array] = {}  # of each actor's line
        self._is_closed = False

    def follow(self, weights: bytes) -> None:
        """Raises what has ended the thread, if anything has."""
        self._published = weights
        if self._serving is None:
            self._serving = self._thread.submit(self._serve, self._listen())
        elif self._serving.done():
            self._serving.result()

    def close(self) -> None:
        self._is_closed = True
        self._thread.shutdown()

    def _listen(self) -> socket.socket:
        scratch.claim(self._directory)
        (address := inference.address(self._directory)).unlink(missing_ok=True)  # an earlier one's
        return socket.create_server(os.fspath(address), family=socket.AF_UNIX, backlog=_MOST_ACTORS)

    def _serve(self, listener: socket.socket) -> None:
        with listener, selectors.DefaultSelector() as selector, own_stream(self._policy.device):
            selector.register(listener, selectors.EVENT_READ, listener)
            try:
                while not self._is_closed:
                    if asked := self._requests(listener, selector):
                        self._answer(asked)
            finally:
                for line in self._slots:
                    line.close()

    def _requests(
        self, listener: socket.socket, selector: selectors.BaseSelector
    ) -> dict[socket.socket, Array]:
        """The slots that actors have filled. It also lets new actors in, and forgets the gone."""
        asked = {}
        for line in (key.data for key, _ in selector.select(_CLOSING_SECONDS)):
            if line is listener:
                self._slots[new := listener.accept()[0]] = np.empty(0)
                selector.register(new, selectors.EVENT_READ, new)
            elif (count := self._read(line)) is None:
                selector.unregister(line)
                del self._slots[line]
                line.close()
            elif count:
                asked[line] = self._slots[line][:count]
        return asked

    def _read(self, line: socket.socket) -> int | None:
        """How many slots an actor has filled, or None if it has gone."""
        with suppress(ConnectionError):
            request, descriptors, *_ = socket.recv_fds(line, inference.REQUEST.size, 1)
            for descriptor in descriptors:
                self._slots[line] = inference.map_slots(descriptor, self._policy.spaces)
                os.close(descriptor)
            if request:
                return int(inference.REQUEST.unpack(request)[0])
        return None

    def _answer(self, asked: dict[socket.socket, Array]) -> None:
        observations = np.concatenate([slots["observation"] for slots in asked.values()])
        with RECORDING:
            if self._loaded is not (published := self._published):
                self._policy.network.load_weights(published)
                self._loaded = published
            q = self._answerer.q_values_packed(observations)
        for line, slots in asked.items():
            slots["q"], q = q[: len(slots)], q[len(slots) :]
            with suppress(ConnectionError):
                line.sendall(b".")
