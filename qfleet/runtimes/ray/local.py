"""Starts a private Ray that listens on loopback and talks to nothing else."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import ray
from ray._private import ray_constants

# Workers inherit these from Ray's daemons, so each must be given the user's own values back.
PROXY_VARIABLES = ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY")
_EXIT_SECONDS = 5


def set_environment(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def local_ray(scratch: Path, processes: int, gpu: int | None) -> Iterator[None]:
    """`gpu` is the index of the one GPU that Ray may use."""
    before = dict(os.environ)
    others = set(psutil.Process().children(recursive=True))
    allows_clusters = ray_constants.ENABLE_RAY_CLUSTER
    with socket.socket() as dead_end:
        # Ray asks cloud metadata addresses who it is, even with statistics off. A proxy that
        # refuses every connection ends that; holding its port keeps anyone from listening there.
        dead_end.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{dead_end.getsockname()[1]}"
        only_for_daemons = dict(zip(PROXY_VARIABLES, (proxy, proxy, None, None), strict=True))
        if gpu is not None:
            visible = before.get("CUDA_VISIBLE_DEVICES")
            only_for_daemons["CUDA_VISIBLE_DEVICES"] = (
                visible.split(",")[gpu] if visible else str(gpu)
            )
        set_environment(only_for_daemons)
        os.environ.update(
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # loopback only, on Linux too
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",
            RAY_worker_niceness="0",  # at Ray's 15, any other busy program would starve the run
        )
        ray_constants.ENABLE_RAY_CLUSTER = False  # this process read the variable at import
        try:
            with _keeping_sigterm_handler():
                ray.init(
                    address="local",
                    num_cpus=processes,  # which is also how many workers Ray starts at once
                    num_gpus=int(gpu is not None),
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.ERROR,
                    _temp_dir=str(scratch),
                    _skip_env_hook=True,
                )
            set_environment({name: before.get(name) for name in only_for_daemons})
            yield
        finally:
            _shut_down(others)
            ray_constants.ENABLE_RAY_CLUSTER = allows_clusters
            set_environment({name: before.get(name) for name in {*before, *os.environ}})


@contextmanager
def _keeping_sigterm_handler() -> Iterator[None]:
    """`ray.init` installs a handler of its own, which exits at once."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _shut_down(others: set[psutil.Process]) -> None:
    """`ray.shutdown` leaves workers and agents to notice by themselves, so see them out."""
    started = []
    for child in set(psutil.Process().children()) - others:
        with suppress(psutil.NoSuchProcess):
            if child.name() == "raylet":
                started = child.children(recursive=True)
    ray.shutdown()
    for process in started:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(started, timeout=_EXIT_SECONDS)
