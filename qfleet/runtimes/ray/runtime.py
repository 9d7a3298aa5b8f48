"""Starts every role as a Ray actor, and watches their work loops."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import ray
import torch
from ray import cloudpickle

from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.heartbeat import STARTING_ALLOWANCE
from qfleet.runtimes.ray.hosts import Process, Server, Worker
from qfleet.runtimes.ray.local import PROXY_VARIABLES, local_ray
from qfleet.runtimes.ray.remote import Remote, RemoteBoard, Reply
from qfleet.runtimes.wiring import Wiring, shard_builders, working_roles

_WATCH_SECONDS = 0.25


class RayRuntime:
    def __init__(
        self, job: Job, board: Board | None, logs: Path, scratch: Path, cleanup: ExitStack
    ) -> None:
        settings = job.settings
        self._logs, self._cleanup = logs, cleanup
        # Half, so that a stuck shard is blamed before those who wait for it fall silent.
        self._deadline_seconds = settings.fleet.silence_seconds / 2
        self._environment = {name: os.environ.get(name) for name in PROXY_VARIABLES}

        self._servers: list[Remote] = []
        self.board = board or cast(
            Board, RemoteBoard(self._start("board", 0, Server, EmbeddedBoard))
        )
        self.shards = [
            self._start("shard", index, Server, build)
            for index, build in enumerate(shard_builders(job))
        ]
        # Ray shows the learner only the GPU that it was given.
        device = torch.device(settings.learner.device).type
        wiring = Wiring(job, self.board, self.shards, scratch, device)
        self._loops: dict[ray.ObjectRef[Any], Remote] = {}
        for role, index in working_roles(settings):
            learns = role == "learner"
            worker = self._start(role, index, Worker, gpus=int(learns and device == "cuda"))
            build = cloudpickle.dumps(partial(wiring.build, role, index))
            threads = settings.learner.threads if learns else 1
            self._loops[worker.handle.run.remote(build, threads)] = worker
        for server in self._servers:
            patient = replace(
                server, deadline_seconds=settings.fleet.silence_seconds * STARTING_ALLOWANCE
            )
            Reply(patient, server.handle.__ray_ready__.remote()).result()

    def advance(self, meanwhile: Callable[[], None]) -> None:
        ended, _ = ray.wait(list(self._loops), timeout=_WATCH_SECONDS)
        for ref in ended:
            Reply(self._loops.pop(ref), ref).result()

    def _start(self, role: str, index: int, host: type, *args: Any, gpus: int = 0) -> Remote:
        """Roles reserve no CPUs: the plan has shared the cores out, and none can stay pending."""
        name, log = f"{role} {index}", self._logs / f"{role}-{index}.log"
        actor_class: Any = ray.remote(num_cpus=0, num_gpus=gpus)(host)
        handle = actor_class.remote(Process(name, log, self._environment), *args)
        self._cleanup.callback(ray.kill, handle)
        remote = Remote(name, handle, log, self._deadline_seconds)
        if host is Server:
            self._servers.append(remote)
        return remote


@contextmanager
def start(job: Job, board: Board | None, logs: Path) -> Iterator[RayRuntime]:
    """Uses the Ray that the caller has started, or else a private one."""
    settings = job.settings
    with ExitStack() as cleanup:
        # Not under TMPDIR, which is often too long for the path of a Unix socket.
        root = Path(os.environ.get("RAY_TMPDIR", "/tmp"))
        root.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="qfleet-", dir=root))
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        if not ray.is_initialized():
            device = torch.device(settings.learner.device)
            gpu = (device.index or 0) if device.type == "cuda" else None
            processes = len(working_roles(settings)) + settings.fleet.shards + (board is None)
            cleanup.enter_context(local_ray(scratch, processes, gpu))
        yield RayRuntime(job, board, logs.resolve(), scratch, cleanup)
