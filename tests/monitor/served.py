"""Small run directories, and a real server on them."""

import json
import threading
from contextlib import contextmanager
from dataclasses import asdict

import httpx

from qfleet.monitor.listener import Listener
from qfleet.monitor.runs import Runs
from qfleet.monitor.server import build_server
from qfleet.run_files import replace_file
from qfleet.summary import Summary

HOSTILE = '<img src=x onerror="document.title=1"> "quoted" \'too\' \\ &amp;\nnext line'


def write_run(run, losses=(3.0, 2.0, 1.0), **fields):
    run.mkdir(parents=True, exist_ok=True)
    lines = [
        {"seconds": 2 * i, "env_steps": 100 * i, "loss": loss} for i, loss in enumerate(losses)
    ]
    (run / "metrics.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    summary = Summary(**{"state": "finished", **lines[-1], **fields})
    replace_file(run / "summary.json", json.dumps(asdict(summary)).encode())
    return run


@contextmanager
def served(*places, address=None):
    """Gives a client for it."""
    listener = Listener.open(address)
    server = build_server(Runs(list(map(str, places))), listener)
    thread = threading.Thread(target=server.run, args=([listener.socket],))
    thread.start()
    try:
        url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
        with httpx.Client(base_url=url, trust_env=False, timeout=30) as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()
