"""How long each command takes, from the start of its process."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from urllib.request import urlopen

from benchmarks.drills import Followed, until
from benchmarks.faults import command
from benchmarks.score import qfleet


def seconds_of(work: Callable[..., object], *arguments: object, times: int = 1) -> float:
    def once() -> float:
        start = time.monotonic()
        work(*arguments)
        return time.monotonic() - start

    return statistics.median(once() for _ in range(times))


def show(name: str, seconds: float) -> None:
    print(f"  {name:44}{seconds:8.3f} s", flush=True)


def fetch(url: str) -> None:
    with urlopen(url) as response:
        json.load(response)


def of_a_run(target: str, run: Path) -> None:
    """A summary is written every 2 s, so the times that are read from one may be that late."""
    print(target)
    followed = Followed(run)
    with command("train", target, "--time=1h", "--run-dir", run) as process:
        show(
            "train, to the first update", seconds_of(until, lambda: followed.summary.get("updates"))
        )
        until(lambda: followed.summary["env_steps"] > 50_000)
        status = f"{followed.summary['monitor_url'].rstrip('/')}/api/status"
        show("the monitor's first answer", seconds_of(fetch, status))
        show("its later ones", seconds_of(fetch, status, times=9))
        process.terminate()
        show("SIGTERM: checkpoint, evaluate and exit", seconds_of(process.wait))
    before = followed.summary["updates"]
    with command("resume", run, "--time=1h") as process:
        show(
            "resume, to a new update",
            seconds_of(until, lambda: followed.summary["updates"] > before),
        )
        qfleet("stop", run)  # `report` needs the last evaluation, which a signal may cut short
        process.wait()
    show("eval, 30 episodes", seconds_of(qfleet, "eval", run))
    show("status", seconds_of(qfleet, "status", run, times=3))
    show("report", seconds_of(qfleet, "report", run, times=3))
    load = [sys.executable, "-c", "import qfleet, sys; qfleet.load(sys.argv[1])", run]
    show("import and load", seconds_of(subprocess.check_call, load, times=3))


def main() -> None:
    show("--help", seconds_of(qfleet, "--help", times=5))
    for target in ("CartPole-v1", "pong"):
        with tempfile.TemporaryDirectory() as folder:
            of_a_run(target, Path(folder, "run"))


if __name__ == "__main__":
    main()
