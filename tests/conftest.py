import os
import socket
import subprocess

import pytest
import redis
import torch
from hypothesis import settings

from tests.machine import ROOT, need_program, wait_until

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def _own_surroundings(monkeypatch, tmp_path):
    """Runs land in the test's folder, workers find `tests.envs`, and qfleet gets no help."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for name in list(os.environ):
        if name.startswith(("RAY_ENABLE", "RAY_USAGE", "QFLEET_")) or name == "FORCE_COLOR":
            monkeypatch.delenv(name)


@pytest.fixture
def redis_url(tmp_path):
    """A real server with a password, on a free loopback port."""
    need_program("redis-server")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", "s3cret"]
    url = f"redis://:s3cret@127.0.0.1:{port}"

    def answers():
        try:
            with redis.Redis.from_url(url) as client:
                return client.ping()
        except redis.ConnectionError:
            return False

    with subprocess.Popen(["redis-server", *options], stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(answers)
            yield url
        finally:
            server.kill()
