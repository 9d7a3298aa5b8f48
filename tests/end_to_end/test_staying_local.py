import ipaddress
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.end_to_end.commands import QFLEET, summary
from tests.machine import need_network_namespaces, need_program

# The namespace has an address and a route that lead nowhere, so Ray has something other than
# loopback to choose. Nothing can leave it.
NETWORK = (
    "ip link set lo up && ip link add near type veth peer name far && ip link set near up"
    " && ip address add 192.0.2.2/24 dev near && ip route add default via 192.0.2.1"
    ' && { "$0" visitor.py & exec "$@"; }'
)
VISITOR = """
import httpx
from tests.end_to_end.commands import summary
from tests.machine import wait_until

url = wait_until(lambda: summary().get("monitor_url"))
open("visited", "w").write(httpx.get(f"{url}/api/status", timeout=60).json()["name"])
"""
ADDRESS = re.compile(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"')


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_a_default_run_binds_and_connects_to_loopback_only_and_leaves_no_process():
    """strace follows every descendant, so it ends only when the last of them has."""
    need_network_namespaces()
    need_program("strace")
    calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "-s0", "-e", calls, "-o", "trace"]
    train = [*QFLEET, "train", "tests.envs:ProxyCheck-v0", "--steps", "5000", "--run-dir", "run"]
    # This no_proxy would let Ray's queries past the dead end, and workers must get it back.
    environment = {k: v for k, v in os.environ.items() if "proxy" not in k.lower()}
    Path("visitor.py").write_text(VISITOR)  # so that the monitor starts, and is traced too
    subprocess.run(
        ["unshare", "--net", "sh", "-c", NETWORK, sys.executable, *trace, *train],
        env=environment | {"no_proxy": "*"},
        check=True,
        timeout=240,
    )
    assert (summary()["state"], Path("visited").read_text()) == ("finished", "run")
    traced = [line for line in Path("trace").read_text().splitlines() if ADDRESS.search(line)]
    assert any("bind(" in line for line in traced)
    assert any("connect(" in line for line in traced)
    assert [line for line in traced if not is_loopback("".join(ADDRESS.findall(line)[0]))] == []


def test_two_runs_share_a_container_with_64_mb_of_shared_memory():
    """Ray sizes its store by the machine, and refuses to start if a large one will not fit."""
    need_network_namespaces()
    large = "import ray._common.utils as u, qfleet.cli; u.get_system_memory = lambda: 2**38; "
    large += "import ray._private.utils as p; p.estimate_available_memory = lambda: 2**38; "
    train = [sys.executable, "-c", large + "qfleet.cli.main()", "train", "CartPole-v1"]
    both = '{ "$@" & "$@" && wait $!; }'
    container = f"ip link set lo up && mount -t tmpfs -o size=64m shm /dev/shm && {both}"
    command = ["unshare", "--net", "--mount", "sh", "-c", container, "sh", *train, "--steps=3k"]
    subprocess.run(command, check=True, timeout=240)
    assert [summary(run)["state"] for run in Path("runs").iterdir()] == ["finished"] * 2
