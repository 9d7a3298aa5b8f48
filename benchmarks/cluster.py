"""Three real Ray nodes and a real Redis on one machine, to kill and to cut apart. It needs root.

Each has a network namespace of its own, on a bridge that leads nowhere, and each node has its own
/tmp and /dev/shm, so they share no run directory and no scratch file.
"""

import os
import secrets
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

BIN = Path(sys.executable).parent
NODES = ("head", "node-1", "node-2")
ADDRESSES = {name: f"10.77.0.{i}" for i, name in enumerate((*NODES, "redis"), 1)}
RAY_ADDRESS = f"{ADDRESSES['head']}:6379"
_NAMES = ADDRESSES | {"localhost": "127.0.0.1", "qfleet-redis": ADDRESSES["redis"]}
_HOSTS = "".join(f"{address} {name}\n" for name, address in _NAMES.items())
_NEEDED = (Path(__file__).resolve().parent.parent, BIN.parent.resolve())  # even if under /tmp
_QUIET: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
_NAMESPACES = ("--net", "--mount", "--uts", "--pid")


class Host:
    """Its namespaces last as long as their first process, and all inside dies with that."""

    def __init__(self, name: str, folder: Path, variables: dict[str, str]) -> None:
        self.name, self.folder = name, folder
        self.variables = (
            os.environ | variables | {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": "/tmp"}
        )
        folder.mkdir(parents=True)
        (folder / "hosts").write_text(_HOSTS)
        steps = [f"hostname {name}", "ip link set lo up", "mount -t tmpfs shm /dev/shm"]
        for needed in (path for path in _NEEDED if path.is_relative_to("/tmp")):
            (inside := folder / needed.relative_to("/tmp")).mkdir(parents=True, exist_ok=True)
            steps.append(shlex.join(["mount", "--bind", str(needed), str(inside)]))
        steps += ['mount --bind "$0/hosts" /etc/hosts', 'mount --rbind "$0" /tmp', "echo"]
        script = " && ".join([*steps, "while :; do sleep 1; done"])  # a shell reaps orphans
        unshare = ["unshare", *_NAMESPACES, "--kill-child", "--mount-proc"]
        command = [*unshare, "sh", "-c", script, folder]
        self._keeper = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        if not self._keeper.stdout.readline():
            raise RuntimeError(f"Cannot make the namespaces of {name}.")
        children = Path(f"/proc/{self._keeper.pid}/task/{self._keeper.pid}/children")
        self.pid = int(children.read_text())

    def start(
        self, *command: object, variables: dict[str, str] | None = None, **options: Any
    ) -> subprocess.Popen:
        enter = ["nsenter", f"--target={self.pid}", *_NAMESPACES, "env", "--chdir=/tmp"]
        return subprocess.Popen(
            [*enter, *map(str, command)], env=self.variables | (variables or {}), **options
        )

    def run(self, *command: object) -> str:
        with self.start(
            *command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            output = process.communicate()[0]
        if process.returncode:
            raise RuntimeError(f"{command} failed on {self.name}:\n{output}")
        return output

    def end_processes(self) -> None:
        """All but the first, so that the host is as if it had been rebooted."""
        own = Path(f"/proc/{self.pid}/ns/pid").readlink()
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if (
                    process.pid != self.pid
                    and Path(f"/proc/{process.pid}/ns/pid").readlink() == own
                ):
                    process.kill()

    def kill(self) -> None:
        if self._keeper.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self._keeper.stdout.close()
        self._keeper.wait()


class Cluster:
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        self.password = secrets.token_hex(8)
        variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # the nodes share their cores with whatever else runs here
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # on Linux too, 0 would mean loopback only
            "REDIS_PASSWORD": self.password,
            "QFLEET_REDIS": f"redis://:{self.password}@{ADDRESSES['redis']}:6379",
            "QFLEET_MONITOR_TOKEN": secrets.token_hex(8),
            "PYTHONPATH": "",
        }
        self.hosts = {}
        for name in ("switch", *ADDRESSES):
            self.hosts[name] = Host(name, folder / name, variables)
            cleanup.callback(self.hosts[name].kill)
        self.head, self._switch = self.hosts["head"], self.hosts["switch"]
        self._ip(self._switch, "link add bridge0 up type bridge")
        for name, address in ADDRESSES.items():
            host = self.hosts[name]
            ends = f"{name} netns {self._switch.pid} type veth peer name eth0 netns {host.pid}"
            subprocess.run(["ip", "link", "add", *ends.split()], check=True)
            self._ip(self._switch, f"link set {name} master bridge0 up")
            self._ip(host, f"address add {address}/24 dev eth0")
            self._ip(host, "link set eth0 up")

    def start_redis(self) -> None:
        """With nothing on disk, so each start is an empty one."""
        server = 'exec redis-server --save "" --requirepass "$REDIS_PASSWORD"'
        self.hosts["redis"].start("sh", "-c", server, **_QUIET)

    def restart_redis(self) -> None:
        stop = 'REDISCLI_AUTH="$REDIS_PASSWORD" redis-cli shutdown nosave'
        self.hosts["redis"].run("sh", "-c", stop)
        time.sleep(2)  # an outage, not only a loss of memory
        self.start_redis()

    def start_ray(self, *, head_cores: int = 1, worker_cores: int = 1, jobs: bool = False) -> None:
        """`jobs` starts the server that `ray job submit` needs."""
        self._ray_start("head", head_cores, "--head", "--port=6379", f"--include-dashboard={jobs}")
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda name: self.join(name, worker_cores), NODES[1:]))

    def join(self, name: str, cores: int) -> None:
        self._ray_start(name, cores, f"--address={RAY_ADDRESS}")

    def _ray_start(self, name: str, cores: int, *options: str) -> None:
        sizes = [f"--num-cpus={cores}", "--object-store-memory=200000000"]
        command = ["ray", "start", f"--node-ip-address={ADDRESSES[name]}", *sizes, *options]
        if self.hosts[name].start(*command, stdout=subprocess.DEVNULL).wait():
            raise RuntimeError(f"Ray did not start on {name}.")

    def cut(self, name: str) -> None:
        """Its packets are lost without a word, as in a partition."""
        self._ip(self._switch, f"link set {name} nomaster")

    def heal(self, name: str) -> None:
        self._ip(self._switch, f"link set {name} master bridge0")

    @staticmethod
    def _ip(host: Host, line: str) -> None:
        host.run("ip", *line.split())


@contextmanager
def cluster(folder: Path) -> Iterator[Cluster]:
    """`folder/NAME` is the /tmp of each host. Nothing is started on them yet."""
    with ExitStack() as cleanup:
        yield Cluster(folder.absolute(), cleanup)
