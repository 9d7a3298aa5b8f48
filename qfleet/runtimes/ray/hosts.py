"""The Ray actors that roles live in. This module must not load PyTorch: shards import it."""

import faulthandler
import os
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from qfleet.core import linux
from qfleet.core.board.heartbeat import STARTING_ALLOWANCE, Heartbeat
from qfleet.core.board.messages import Activity, Report
from qfleet.core.collector import setting_up
from qfleet.core.environ import set_environment
from qfleet.core.errors import blamed_on
from qfleet.core.parcel import unpack
from qfleet.core.protocols import Role, take_step

# A waiting role asks again after a pause that grows, so it oversleeps by half its wait at most.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _PAUSE_GROWTH = 0.01, 0.25, 1.5


@dataclass(frozen=True)
class Process:
    """How to set up a role's process."""

    name: str
    log: Path
    environment: Mapping[str, str | None]

    def set_up(self) -> None:
        set_environment(self.environment)
        linux.keep_freed_memory()
        _leave_sigterm_to_the_supervisor()
        if self.log.parent.is_dir():  # it is on the supervisor's machine
            with self.log.open("ab") as file:
                os.dup2(file.fileno(), 1)
                os.dup2(file.fileno(), 2)
            faulthandler.enable(2, c_stack=False)


def _leave_sigterm_to_the_supervisor() -> None:
    """By a handler, since a mask or SIG_IGN would pass to any simulator that a role starts."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


class Server:
    """Holds a shard or the board, and answers calls one at a time."""

    def __init__(self, process: Process, build: Callable[[], object]) -> None:
        process.set_up()
        self._name = process.name
        self._served = build()

    # With events on, Ray's head would keep a record of each call, and grow by megabytes a minute.
    @ray.method(enable_task_events=False)
    def call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        with blamed_on(self._name):
            return getattr(self._served, method)(*args, **kwargs)


class Worker:
    """Runs one role's work loop."""

    def __init__(self, process: Process) -> None:
        process.set_up()
        self._name = process.name

    def run(
        self,
        wiring: bytes,
        first: Report,
        state: bytes | None,
        threads: int,
        silence_seconds: float,
    ) -> Report:
        """The wiring comes in a parcel. It may load PyTorch, which reads the environment."""
        with blamed_on(self._name):
            with setting_up():
                import torch

                torch.set_num_threads(threads)
                role, heartbeat = unpack(wiring).build(first, state)
            return work(role, heartbeat, 2 * STARTING_ALLOWANCE * silence_seconds)


def work(role: Role, heartbeat: Heartbeat, patience_seconds: float) -> Report:
    """Ray ends a role whose supervisor has died. One that is cut off from it gives up."""
    pause = _FIRST_PAUSE_SECONDS
    heartbeat.resume()  # building the role was no step
    try:
        while (activity := take_step(role)) is not Activity.DONE:
            if activity is Activity.WAITING:
                if heartbeat.unheard_seconds > patience_seconds:
                    raise TimeoutError(f"The board has not answered for {patience_seconds:.0f} s.")
                time.sleep(pause)
                pause = min(pause * _PAUSE_GROWTH, _LONGEST_PAUSE_SECONDS)
            else:
                pause = _FIRST_PAUSE_SECONDS
            heartbeat.beat(activity)
    finally:
        role.close()
    heartbeat.beat(Activity.DONE)
    return heartbeat.report
