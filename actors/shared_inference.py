"""An actor's side of `core/inference.py`."""

import os
import socket
import tempfile
import time
from pathlib import Path

from qfleet.core import inference
from qfleet.core.policy import Policy
from qfleet.core.spaces import Array

_ANSWER_SECONDS = 2.0
_RETRY_SECONDS = 5.0


class SharedInference:
    """On another machine, or while the learner does not answer, it uses the actor's own policy."""

    def __init__(self, own: Policy, envs: int, directory: Path) -> None:
        self._own, self._envs, self._directory = own, envs, directory
        self._line: socket.socket | None = None
        self._retry_at = 0.0

    def q_values_packed(self, observations: Array) -> Array:
        if time.monotonic() >= self._retry_at:
            try:
                return self._ask(observations)
            except OSError:
                self.close()
                self._retry_at = time.monotonic() + _RETRY_SECONDS
        return self._own.q_values_packed(observations)

    def close(self) -> None:
        if self._line:
            self._line.close()
            self._line = None

    def _ask(self, observations: Array) -> Array:
        line, count = self._line or self._connect(), len(observations)
        self._slots["observation"][:count] = observations
        line.sendall(inference.REQUEST.pack(count))
        if not line.recv(1):
            raise ConnectionResetError
        values: Array = self._slots["q"][:count].copy()
        return values

    def _connect(self) -> socket.socket:
        """With new slots, which a late answer on an earlier line cannot write to."""
        line = self._line = socket.socket(socket.AF_UNIX)
        line.settimeout(_ANSWER_SECONDS)
        line.connect(os.fspath(inference.address(self._directory)))
        spaces = self._own.spaces
        with tempfile.TemporaryFile(dir=self._directory) as file:
            file.truncate(self._envs * inference.slot_type(spaces).itemsize)
            self._slots = inference.map_slots(file.fileno(), spaces)
            socket.send_fds(line, [inference.REQUEST.pack(0)], [file.fileno()])
        return line
