"""Vectors of Gymnasium environments: stepped in turn, or each on a thread at its own pace."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np

from qfleet.actors.environments import Outcome
from qfleet.actors.gym_instance import Instance, Reading, Step
from qfleet.core.board.heartbeat import SLOW_STEP_ALLOWANCE
from qfleet.core.observations import MisfitError, check_values
from qfleet.core.spaces import Array

_CLOSING_SECONDS = 10

Maker = Callable[[], Instance]


class InTurn:
    def __init__(self, makers: Sequence[Maker], reading: Reading) -> None:
        self._reading, self._all, self._actions = reading, np.arange(len(makers)), list[int]()
        self.instances: list[Instance] = []
        with ExitStack() as cleanup:
            for make in makers:
                self.instances.append(make())
                cleanup.callback(self.instances[-1].env.close)
            self._cleanup = cleanup.pop_all()
        self.frames_per_second: float | None = self.instances[0].env.metadata.get("render_fps")

    def reset(self, seeds: Array) -> Array:
        pairs = zip(self.instances, seeds.tolist(), strict=True)
        return _joined([instance.reset(seed) for instance, seed in pairs], self._reading)

    def send(self, actions: Array) -> None:
        self._actions = actions.tolist()

    def receive(self) -> Outcome:
        steps = list(map(Instance.step, self.instances, self._actions, strict=True))
        return _outcome(self._all, steps, self._reading)

    def render(self) -> Array:
        return np.asarray(self.instances[0].env.render())

    def close(self) -> None:
        self._cleanup.close()


class OnThreads:
    """For environments that mostly wait. Each is made, stepped and closed on one thread."""

    def __init__(self, makers: Sequence[Maker], reading: Reading, patience_seconds: float) -> None:
        self._reading, self._patience_seconds = reading, patience_seconds
        self._answers: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        self._calls = [SimpleQueue[Callable[[Instance], Any] | None]() for _ in makers]
        self._ready, self._asked_at = list(range(len(makers))), dict[int, float]()
        self._threads = [  # as daemons, since one may never come back
            threading.Thread(target=self._serve, args=each, daemon=True)
            for each in enumerate(makers)
        ]
        for thread in self._threads:
            thread.start()

    def reset(self, seeds: Array) -> Array:
        """Only while no step is under way."""
        for calls, seed in zip(self._calls, seeds.tolist(), strict=True):
            calls.put(partial(Instance.reset, seed=seed))
        try:
            answers = dict(self._take(None) for _ in seeds)
        except BaseException:
            self.close()
            raise
        self._ready = sorted(answers)
        return _joined([answers[env] for env in self._ready], self._reading)

    def send(self, actions: Array) -> None:
        for env, action in zip(self._ready, actions.tolist(), strict=True):
            self._asked_at[env] = time.monotonic()
            self._calls[env].put(partial(Instance.step, action=action))

    def receive(self) -> Outcome:
        steps: dict[int, Step] = {}
        while not steps or not self._answers.empty():
            try:
                env, step = self._take(timeout=1)
                steps[env] = step
                del self._asked_at[env]
            except Empty:
                self._check_for_hangs()
        self._check_for_hangs()
        self._ready = list(steps)
        return _outcome(np.array(self._ready), list(steps.values()), self._reading)

    def close(self) -> None:
        for calls in self._calls:
            calls.put(None)
        deadline = time.monotonic() + _CLOSING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self, env: int, make: Maker) -> None:
        try:
            with (instance := make()).env:
                while call := self._calls[env].get():
                    started = time.monotonic()
                    self._answers.put((env, call(instance)))
                    allowed = SLOW_STEP_ALLOWANCE * (time.monotonic() - started)
                    self._patience_seconds = max(self._patience_seconds, allowed)
        except BaseException as error:
            error.add_note(
                "Each instance has a thread. For the main one, set env.threads to false."
            )
            self._answers.put((env, error))

    def _take(self, timeout: float | None) -> tuple[int, Any]:
        env, answer = self._answers.get(timeout=timeout)
        if isinstance(answer, BaseException):
            raise answer
        return env, answer

    def _check_for_hangs(self) -> None:
        """The others keep the actor's heartbeat going, so the supervisor would never know."""
        oldest = next(iter(self._asked_at.values()), None)
        if oldest and (waited := time.monotonic() - oldest) > self._patience_seconds:
            raise TimeoutError(
                f"An instance of {self._reading.name} has been in one step for {waited:.0f} s, so "
                "it has hung. If one step can take that long, raise fleet.silence_seconds."
            )


def _outcome(envs: Array, steps: Sequence[Step], reading: Reading) -> Outcome:
    reward, terminal, ended, successors, observations = zip(*steps, strict=True)
    successor = _joined(successors, reading)
    observation = _joined(observations, reading) if any(ended) else successor
    return Outcome(
        envs, np.array(reward), np.array(terminal), np.array(ended), successor, observation
    )


def _joined(stacks: Sequence[bytes], reading: Reading) -> Array:
    spaces = reading.spaces
    observations = np.frombuffer(bytearray().join(stacks), spaces.dtype).reshape(-1, *spaces.shape)
    try:
        check_values(spaces, spaces.split(observations))
    except MisfitError as error:
        raise reading.blame(error) from None
    return observations
