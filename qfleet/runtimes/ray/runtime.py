"""Starts every role as a Ray actor, and watches their work loops."""

import os
import shutil
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, cast

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from qfleet.config.resolve import Job
from qfleet.core import processes
from qfleet.core.board import Board
from qfleet.core.board.embedded import EmbeddedBoard
from qfleet.core.board.messages import BOARD, Report
from qfleet.core.errors import RoleFailedError, RunFailedError
from qfleet.core.spare import Spare
from qfleet.runtimes.ray.cluster import Placer, remove_everywhere, usable_nodes
from qfleet.runtimes.ray.hosts import Process, Server, Worker
from qfleet.runtimes.ray.local import PROXY_VARIABLES, local_ray
from qfleet.runtimes.ray.remote import Remote, RemoteBoard, Reply
from qfleet.runtimes.wiring import Wiring, shard_builder

_WATCH_SECONDS = 0.25
_CALLERS_VARIABLES = (*PROXY_VARIABLES, "CUDA_VISIBLE_DEVICES")
_OWN_RAY = threading.Lock()  # held while a run has a private one


class RayRuntime:
    def __init__(self, job: Job, board: Board | None, logs: Path, scratch: Path) -> None:
        self._job, self._logs, self.hosts_board = job, logs, board is None
        self._namespace = f"qfleet-{uuid.uuid4().hex}"  # so that runs can share a cluster
        self._placer = Placer() if job.hardware.nodes else None
        # A cluster's workers have their own.
        self._environment = (
            {} if self._placer else {n: os.environ.get(n) for n in _CALLERS_VARIABLES}
        )
        self._remotes: dict[str, Remote] = {}
        self._handles: dict[str, Any] = {}
        self._loops: dict[ray.ObjectRef[Any], str] = {}
        self.board = board or cast(Board, RemoteBoard(self._remote(BOARD)))
        self.shards = [self._remote(f"shard {i}") for i in range(job.settings.fleet.shards)]
        self._wiring = job.parcel(Wiring(job, self.board, self.shards, scratch))

    def board_process(self) -> tuple[str, int] | None:
        return (
            self._remote(BOARD).call(EmbeddedBoard.process).result() if self.hosts_board else None
        )

    def has_room_for(self, role: str) -> bool:
        return not self._placer or role == "board" or bool(usable_nodes(self._gpus(role)))

    def start(self, first: Report, state: bytes | None = None) -> None:
        if first.role == "board":
            if self.hosts_board:
                self._host(first, Server, EmbeddedBoard)
        elif first.role == "shard":
            self._host(first, Server, shard_builder(self._job, first))
        else:
            learns = first.role == "learner"
            worker = self._host(first, Worker)
            threads = self._job.settings.learner.threads if learns else 1
            patience = self._job.settings.fleet.silence_seconds
            self._loops[worker.run.remote(self._wiring, first, state, threads, patience)] = (
                first.name
            )

    def end(self, name: str, process: tuple[str, int] | None = None) -> None:
        self._loops = {ref: own for ref, own in self._loops.items() if own != name}
        if name in self._handles:
            ray.kill(self._handles.pop(name))
        if process and process[0] == socket.gethostname():  # Ray can be slow to end a frozen one
            own = psutil.Process().children(recursive=True)
            processes.end(each for each in own if each.pid == process[1])

    def advance(self, meanwhile: Callable[[], None]) -> list[Report | RoleFailedError]:
        if not self._loops:
            time.sleep(_WATCH_SECONDS)
        endings: list[Report | RoleFailedError] = []
        ray.wait(list(self._loops), timeout=_WATCH_SECONDS)
        for ref in ray.wait(list(self._loops), num_returns=len(self._loops) or 1, timeout=0)[0]:
            name = self._loops.pop(ref)
            try:
                endings.append(Reply(self._remote(name), None, ref).result())
            except RoleFailedError as failure:
                endings.append(RoleFailedError(str(failure), name))
        return endings

    def close(self) -> None:
        for name in list(self._handles):
            self.end(name)

    def _gpus(self, role: str) -> int:
        """Only a cluster's are reserved. A caller may hold the GPU, or have told Ray of none."""
        on_gpu = role == "learner" and self._job.settings.learner.device == "cuda"
        return int(on_gpu and self._placer is not None)

    def _remote(self, name: str) -> Remote:
        if name not in self._remotes:
            log = self._logs / f"{name.replace(' ', '-')}.log"
            # Half, so that a stuck shard is blamed before those who wait for it fall silent.
            deadline = self._job.settings.fleet.silence_seconds / 2
            self._remotes[name] = Remote(name, self._namespace, log, deadline)
        return self._remotes[name]

    def _host(self, first: Report, host: type, *args: Any) -> Any:
        """Roles reserve no CPUs: the plan has shared the cores out, and none can stay pending."""
        remote, gpus = self._remote(first.name), self._gpus(first.role)
        options: dict[str, Any] = {"num_cpus": 0, "num_gpus": gpus}
        if host is Server:
            self._await_free_name(remote)
            options |= {"name": first.name, "namespace": self._namespace}
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options["scheduling_strategy"] = self._placer.place(first, gpus) if self._placer else here
        actor_class: Any = ray.remote(host)
        process = Process(first.name, remote.log, self._environment)
        handle = self._handles[first.name] = actor_class.options(**options).remote(process, *args)
        remote.follow(handle)
        return handle

    def _await_free_name(self, remote: Remote) -> None:
        """Ray takes a moment to forget an actor that has been killed."""
        deadline = time.monotonic() + remote.deadline_seconds
        while remote.find() and time.monotonic() < deadline:
            time.sleep(0.05)


@contextmanager
def start(job: Job, board: Board | None, logs: Path, spare: Spare | None) -> Iterator[RayRuntime]:
    """Uses the Ray that this process has joined or started, or else a private one."""
    settings = job.settings
    with ExitStack() as cleanup:
        # Not under TMPDIR, which is often too long for the path of a Unix socket.
        root = Path(os.environ.get("RAY_TMPDIR", "/tmp"))
        root.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix="qfleet-", dir=root))
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        if job.hardware.nodes:
            cleanup.callback(remove_everywhere, scratch)
        elif _OWN_RAY.locked() or not ray.is_initialized():
            if not _OWN_RAY.acquire(blocking=False):
                raise RunFailedError(
                    "Another run in this process has a private Ray, which ends when it does.\n"
                    "To train side by side, call ray.init() first, or use processes."
                )
            cleanup.callback(_OWN_RAY.release)
            workers = settings.fleet.actors + settings.fleet.shards + 2 + (board is None)
            cleanup.enter_context(local_ray(scratch, workers, job.hardware.memory_bytes, spare))
        runtime = RayRuntime(job, board, logs.resolve(), scratch)
        cleanup.callback(runtime.close)
        yield runtime
