"""The script that a private Ray starts each worker by. It passes the request to the nursery.

Its first argument is the nursery's socket, and the rest are Ray's. If the nursery has been killed,
this process is the worker.
"""

import json
import os
import runpy
import socket
import sys

WORKER = "ray._private.workers.default_worker"

if __name__ == "__main__":
    address = sys.argv.pop(1)
    sys.argv = [each for each in sys.argv if not each.startswith("--language=")]
    with socket.socket(socket.AF_UNIX) as line:
        has_nursery = not line.connect_ex(address)
        if has_nursery:
            line.sendall(json.dumps([sys.argv, dict(os.environ)]).encode())
    if not has_nursery:
        runpy.run_module(WORKER, run_name="__main__")
