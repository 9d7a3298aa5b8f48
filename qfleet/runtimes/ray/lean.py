"""Leaves out the parts of a private Ray that serve nothing here, and take most of its start.

`ray.init` has no option for any of this.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import list2cmdline
from typing import Any
from unittest.mock import patch

from ray._private import services
from ray._private.node import Node

from qfleet.runtimes.ray import launcher

_IDLE_DAEMONS = ("start_api_server", "start_monitor", "start_log_monitor")
_RAYS_SCRIPTS = Path(services.RAY_PATH, "_private", "workers")
# A raylet must have its two agents, but waits for no port that is -1. `cat` ends with its pipe.
AGENT_VARIABLES = {"RAY_enable_pipe_based_agent_to_parent_health_check": "1"}
_IDLE_AGENTS = (
    "--dashboard_agent_command=cat",
    "--runtime_env_agent_command=cat",
    "--dashboard_agent_listen_port=-1",
    "--metrics_agent_port=-1",
    "--metrics_export_port=-1",
    "--runtime_env_agent_port=-1",
)


@contextmanager
def lean_node(nursery: Path) -> Iterator[None]:
    kill, start = Node.kill_all_processes, services.start_ray_process

    def kill_at_once(node: Node, **options: Any) -> None:
        """Or each daemon gets a second to heed a SIGTERM that is blocked."""
        kill(node, **options | {"allow_graceful": False})

    def start_lean(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type == "raylet":
            command = [*(_with_own_launcher(each, nursery) for each in command), *_IDLE_AGENTS]
        return start(command, process_type, **options)

    nothing: dict[str, Any] = dict.fromkeys(_IDLE_DAEMONS, lambda *_, **__: None)
    with (
        patch.multiple(Node, kill_all_processes=kill_at_once, **nothing),
        patch.object(services, "start_ray_process", start_lean),
    ):
        yield


def _with_own_launcher(argument: str, nursery: Path) -> str:
    """Python's own flags stand between Ray's two scripts."""
    first, second = (list2cmdline([_RAYS_SCRIPTS / f"{n}_worker.py"]) for n in ("setup", "default"))
    own = list2cmdline([launcher.__file__, nursery])
    return argument.replace(first, "-P").replace(second, own)
