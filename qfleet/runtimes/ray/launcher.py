"""The script that a private Ray starts each worker by. It passes the request to the nursery.

Its first argument is the nursery's socket, and the rest are Ray's. If the nursery has been killed,
this process is the worker.
"""

import json
import os
import runpy
import socket
import sys
from contextlib import suppress

WORKER = "ray._private.workers.default_worker"


def _is_taken_up(address: str) -> bool:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as line:
        line.connect(address)
        line.sendall(json.dumps([sys.argv, dict(os.environ)]).encode())
        line.shutdown(socket.SHUT_WR)
        return bool(line.recv(1))
    return False


if __name__ == "__main__":
    sys.argv = [each for each in sys.argv if not each.startswith("--language=")]
    # A worker whose raylet has died meanwhile would wait for it.
    if not _is_taken_up(sys.argv.pop(1)) and os.getppid() == int(os.environ["RAY_RAYLET_PID"]):
        runpy.run_module(WORKER, run_name="__main__")
