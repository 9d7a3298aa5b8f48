"""Joins a Ray cluster that is already there, learns what it has, and puts roles on its nodes."""

import logging
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray._private.state import available_resources_per_node
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from qfleet.config.hardware import Hardware, Node
from qfleet.config.placement import choose_node, learners_node
from qfleet.core.board.messages import Report
from qfleet.core.errors import BadInputError
from qfleet.runtimes.ray.local import driver_thread

_CONNECT_SECONDS = 5
_PROBE_SECONDS = 120
_JOINING_SECONDS = 300
_TIDY_SECONDS = 5
_HOW = (
    "Give the head's HOST:PORT, or auto, on a node of the cluster. Elsewhere use `ray job submit`."
)


@contextmanager
def joined(address: str, least_nodes: int) -> Iterator[Hardware]:
    with ExitStack() as cleanup:
        if not ray.is_initialized():
            _check_reachable(address)
            thread = cleanup.enter_context(driver_thread(local=False))
            try:
                options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
                thread.submit(ray.init, address, **options).result()
            except (OSError, ValueError, RuntimeError, RayError) as error:
                cause = str(error).strip().partition("\n")[0]
                raise BadInputError(f"Cannot join the Ray cluster: {cause}\n{_HOW}") from error
        _await_nodes(least_nodes)
        yield _survey()


def _await_nodes(count: int) -> None:
    """Those that are still joining would be left out of the plan."""
    deadline = time.monotonic() + _JOINING_SECONDS
    while (found := len(_nodes())) < count:
        if time.monotonic() > deadline:
            raise BadInputError(
                f"Only {found} of {count} nodes have joined the cluster in {_JOINING_SECONDS} s.\n"
                "See `ray status` and the workers' logs, or lower --nodes."
            )
        time.sleep(0.5)


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(f"//{address}")
        if "/" in address or not (parts.hostname and parts.port):
            raise ValueError(address)
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError as error:
        raise BadInputError(f"--address is not the address of a Ray head.\n{_HOW}") from error
    except OSError as error:
        cause = error.strerror or error
        raise BadInputError(f"Cannot reach a Ray cluster at {address}: {cause}.\n{_HOW}") from error


def _nodes() -> list[Node]:
    """Those that are alive, with the GPUs that nothing else has taken."""
    free = available_resources_per_node()
    return [
        Node(
            id=node["NodeID"],
            address=node["NodeManagerAddress"],
            cores=int(node["Resources"].get("CPU", 0)),
            gpus=int(free.get(node["NodeID"], {}).get("GPU", 0)),
            memory_bytes=int(node["Resources"].get("memory", 0)),
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def usable_nodes(gpus: int = 0) -> list[Node]:
    return [node for node in _nodes() if node.cores and node.gpus >= gpus]


def _survey() -> Hardware:
    nodes = tuple(usable_nodes())
    if not nodes:
        raise BadInputError("No node of the Ray cluster has a CPU to offer.\nStart a worker node.")

    # These go to the nodes whole, since one may have no qfleet to import them from.
    def installed() -> str:
        return version("qfleet")

    def fast_bf16(device: str) -> bool:
        from qfleet.learner.devices import has_fast_bf16

        return has_fast_bf16(device)

    best = learners_node(nodes)
    bf16 = _run_on(best, fast_bf16, "cuda" if best.gpus else "cpu", gpus=min(best.gpus, 1))
    for node, ref in [(node, _run_on(node, installed)) for node in nodes]:
        if (found := _answer(node, ref)) != installed():
            raise BadInputError(
                f"The node {node.address} has qfleet {found}, and this one has {installed()}.\n"
                "Install the same version on every node."
            )
    cores, memory = sum(n.cores for n in nodes), sum(n.memory_bytes for n in nodes)
    return Hardware(cores, memory, nodes, learner_has_bf16=_answer(best, bf16))


def _run_on(node: Node, function: Callable[..., Any], *args: Any, gpus: int = 0) -> Any:
    there = NodeAffinitySchedulingStrategy(node.id, soft=False)
    options: dict[str, Any] = {"num_cpus": 0, "num_gpus": gpus, "scheduling_strategy": there}
    return ray.remote(max_retries=0, **options)(function).remote(*args)


def _answer(node: Node, ref: Any) -> Any:
    try:
        return ray.get(ref, timeout=_PROBE_SECONDS)
    except GetTimeoutError as error:
        raise BadInputError(f"The node {node.address} starts no task. See Ray's logs.") from error
    except RayError as error:
        cause = str(error).strip().rpartition("\n")[2]
        raise BadInputError(
            f"The node {node.address} cannot run qfleet: {cause}\nInstall it on every node."
        ) from error


def remove_everywhere(folder: Path) -> None:
    def remove() -> None:
        shutil.rmtree(folder, ignore_errors=True)

    refs = [_run_on(node, remove) for node in _nodes()]
    ray.wait(refs, num_returns=len(refs), timeout=_TIDY_SECONDS)


class Placer:
    """It looks at the cluster afresh for each start, so it uses nodes that have joined since."""

    def __init__(self) -> None:
        self._placed: dict[str, str] = {}  # the node of each role

    def place(self, first: Report, gpus: int) -> NodeAffinitySchedulingStrategy:
        node_id = ray.get_runtime_context().get_node_id()  # the board dies with the supervisor
        if first.role != "board" and (usable := usable_nodes(gpus)):
            node_id = self._placed[first.name] = choose_node(first.name, usable, self._placed).id
        # Ray ignores a soft wish, and picks at random, for an actor that reserves nothing.
        return NodeAffinitySchedulingStrategy(node_id, soft=False)
