import os
import signal
from contextlib import closing

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

from benchmarks.browser import launch_chromium
from tests.machine import ROOT, need_program
from tests.redis_server import RedisServer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before any test imports onnxruntime
signal.signal(signal.SIGINT, signal.default_int_handler)  # a script's background job ignores it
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
def redis_url():
    with closing(RedisServer()) as server:
        yield server.url


@pytest.fixture
def tls_redis(tmp_path):
    with closing(RedisServer(certificates=tmp_path)) as server:
        yield server


@pytest.fixture(scope="module")
def chromium():
    need_program("chromium")
    with sync_playwright() as playwright, launch_chromium(playwright) as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """It keeps its `complaints`, and the `addresses` that it asked for."""
    with chromium.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.complaints, page.addresses = [], []
        page.on("console", lambda message: page.complaints.append(message.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("request", lambda request: page.addresses.append(request.url))
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page
