"""What tests need of the machine, and how they wait for it."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def _lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(name):
    if not shutil.which(name):
        _lacking(f"the program {name}")


def need_network_namespaces():
    need_program("unshare")
    need_program("ip")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        _lacking("root, to make a network namespace")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
