"""Starts a private Ray that listens on loopback and talks to nothing else."""

import logging
import os
import signal
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants

from qfleet.core.environ import environment_kept, set_environment
from qfleet.core.spare import Spare
from qfleet.runtimes.ray import nursery
from qfleet.runtimes.ray.lean import AGENT_VARIABLES, lean_node

# Workers inherit these from Ray's daemons, so each must be given the user's own values back.
PROXY_VARIABLES = ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY")
_DRIVER_VARIABLES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` would upload the working directory
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # its C++ would abort the process at a SIGTERM
}
_LOCAL_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on Linux too
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program would starve the run
    "RAY_worker_register_timeout_seconds": "600",  # from a slow disk, PyTorch loads for minutes
    **AGENT_VARIABLES,
}
# The same for this process, which read its variables as it imported Ray.
_DRIVER_CONSTANTS = {"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": True}
_LOCAL_CONSTANTS = {"ENABLE_RAY_CLUSTER": False}
# It holds only what is on its way. Ray's own size is a third of memory, and where that is over
# 10 GB, Ray refuses to start with a container's small /dev/shm.
_MEMORY_PER_STORE, _LEAST_STORE_BYTES, _MOST_STORE_BYTES = 8, 2**27, 2**32


@contextmanager
def driver_thread(*, local: bool) -> Iterator[ThreadPoolExecutor]:
    """A thread to call `ray.init` on. Afterwards Ray is shut down, and this process is as it was.

    On a thread, `ray.init` leaves the signal handlers alone. Its daemons inherit the thread's mask,
    so a SIGTERM to the whole job lets them live until the checkpoint is written. They die with the
    thread, so it stays.
    """
    with ExitStack() as cleanup:
        cleanup.enter_context(environment_kept())
        os.environ.update(_DRIVER_VARIABLES | (_LOCAL_VARIABLES if local else {}))
        constants: dict[str, Any] = _DRIVER_CONSTANTS | (_LOCAL_CONSTANTS if local else {})
        cleanup.enter_context(patch.multiple(ray_constants, **constants))
        mask = (signal.SIG_BLOCK, {signal.SIGTERM})
        thread = ThreadPoolExecutor(1, initializer=signal.pthread_sigmask, initargs=mask)
        cleanup.enter_context(thread)
        cleanup.callback(lambda: thread.submit(ray.shutdown).result())
        yield thread


@contextmanager
def local_ray(
    scratch: Path, processes: int, memory_bytes: int, spare: Spare | None
) -> Iterator[None]:
    store_bytes = max(min(memory_bytes // _MEMORY_PER_STORE, _MOST_STORE_BYTES), _LEAST_STORE_BYTES)
    with (
        lean_node(nursery.address(scratch)),
        driver_thread(local=True) as thread,
        socket.socket() as unused,
        nursery.running(scratch, spare),
    ):
        with environment_kept():
            set_environment(dead_end_proxy(unused))
            thread.submit(
                ray.init,
                address="local",
                num_cpus=processes,  # which is also how many workers Ray starts at once
                num_gpus=0,  # the learner takes its device without asking Ray
                object_store_memory=store_bytes,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _temp_dir=str(scratch),
            ).result()
            set_by_ray = {
                name: value for name, value in os.environ.items() if name.startswith("RAY_")
            }
        os.environ.update(set_by_ray)
        try:
            yield
        finally:
            ray.shutdown()  # while there is a nursery, or Ray would start workers without it


def dead_end_proxy(unused: socket.socket) -> dict[str, str | None]:
    """Variables that send HTTP to a port which refuses it, for as long as the socket is held.

    As it starts, Ray asks cloud metadata addresses where it is, even with statistics off.
    """
    unused.bind(("127.0.0.1", 0))
    proxy = f"http://127.0.0.1:{unused.getsockname()[1]}"
    return dict(zip(PROXY_VARIABLES, (proxy, proxy, None, None), strict=True))
