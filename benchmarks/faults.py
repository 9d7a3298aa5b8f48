"""Drills on default settings: how soon learning goes on after a fault, and what a resume keeps."""

import json
import random
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from benchmarks.cluster import NODES, RAY_ADDRESS, cluster
from benchmarks.drills import Followed, run_drills, until
from qfleet.storage.store import Store

ROLES = ("actor", "shard", "learner", "evaluator", "board")


@contextmanager
def command(*arguments: object) -> Iterator[subprocess.Popen]:
    line = [sys.executable, "-m", "qfleet", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()


def roles(folder: Path) -> None:
    """SIGKILL, and then SIGSTOP, for each kind of role."""
    run = Followed(folder)
    with command("train", "CartPole-v1", "--time=1h", "--run-dir", folder):
        until(lambda: run.summary.get("checkpoint_env_steps"))
        for number in (signal.SIGKILL, signal.SIGSTOP):
            for name in ROLES:
                old = until(partial(run.role, name))
                process = psutil.Process(old["pid"])
                seconds = run.recovery_seconds(
                    partial(process.send_signal, number),
                    lambda n=name, old=old: run.role(n).get("pid", old["pid"]) != old["pid"],
                )
                left = "is still there" if psutil.wait_procs([process], 15)[1] else "is gone"
                print(f"{number.name} {name:10} {seconds:5.1f} s; the old one {left}", flush=True)


def nodes(folder: Path) -> None:
    """Redis is restarted, the learner's node is cut off and healed, and a worker node is killed."""
    with cluster(folder) as hosts:
        hosts.start_redis()
        hosts.start_ray(head_cores=0, worker_cores=2)
        run = Followed(hosts.head.folder / "run")
        train = (
            "qfleet",
            "train",
            "CartPole-v1",
            "--time=1h",
            "--run-dir=run",
            "--shards=2",
            "--actors=2",
        )
        hosts.head.start(*train, f"--address={RAY_ADDRESS}", stdout=subprocess.DEVNULL)
        until(lambda: run.summary.get("checkpoint_env_steps"))
        count = len(run.summary["roles"])

        def moved_off(node: str) -> bool:
            now = run.summary["roles"]
            return len(now) == count and all(role["host"] != node for role in now)

        seconds = run.recovery_seconds(hosts.restart_redis, lambda: time.sleep(2) is None)
        print(f"Redis restarted, empty: {seconds:.0f} s", flush=True)

        node = run.role("learner")["host"]
        seconds = run.recovery_seconds(partial(hosts.cut, node), partial(moved_off, node))
        hosts.heal(node)
        learner = run.role("learner")
        time.sleep(20)
        same = all(run.role("learner")[key] == learner[key] for key in ("pid", "incarnation"))
        print(f"The learner's node cut off: {seconds:.0f} s. Healed, the new one stays: {same}")

        hosts.hosts[node].end_processes()
        hosts.join(node, cores=2)
        [other] = set(NODES[1:]) - {node}
        seconds = run.recovery_seconds(hosts.hosts[other].kill, partial(moved_off, other))
        print(f"The node with every role killed: {seconds:.0f} s", flush=True)


def kills(folder: Path, times: int = 20) -> None:
    """`kill -9` of the command at random moments, every other one as a checkpoint is written."""
    run, store, rng = Followed(folder), Store.local(folder / "checkpoints"), random.Random(0)
    line = "train", "CartPole-v1", "--time=1h", "--resume", "--run-dir", folder
    resumed = during = left = 0
    for kill in range(times + 1):
        last, began = next(store.manifests(), None), time.time()
        with command(*line, "--set=checkpoint.every_seconds=1") as process:
            until(
                lambda b=began: (
                    run.summary.get("written_at", 0) > b and run.summary["state"] == "running"
                )
            )
            if last:
                held = sum(piece.count for shard in last.shards for piece in shard.pieces)
                updates = last.totals.counts["updates"]
                resumed += (
                    run.summary["replay_transitions"] >= held > 0
                    and run.summary["updates"] >= updates
                )
            until(store.numbers)
            family = psutil.Process(process.pid).children(recursive=True)
            time.sleep(rng.uniform(0, 3))
            if kill % 2:
                before = store.objects()
                while store.objects() <= before:
                    pass
            if kill == times:
                break
            process.kill()
        during += not store.objects() <= {
            name for each in store.manifests() for name in each.objects()
        }
        alive = psutil.wait_procs(family, timeout=30)[1]
        left += sum(each.status() != psutil.STATUS_ZOMBIE for each in alive)
    print(
        f"{resumed} of {times} resumed with their replay. {during} kills were during a checkpoint."
    )
    print(f"Processes left: {left}")


def pong(folder: Path, steps: int = 500_000) -> None:
    """Pong is stopped midway, and resumed on another number of shards."""
    with command("train", "pong", "--steps", steps, "--run-dir", folder, "--seed=1") as process:
        process.wait()
    first = Followed(folder).summary
    with command("resume", folder, "--steps", steps * 3 // 2, "--shards=3") as process:
        process.wait()
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    after = [
        line for line in lines if line["seconds"] > first["seconds"] and line["replay_transitions"]
    ]
    print(
        f"Transitions: {first['replay_transitions']:,}, and then {after[0]['replay_transitions']:,}"
    )
    for start in range(steps // 2, steps * 3 // 2, steps // 10):
        own = [line for line in lines if start < line["env_steps"] <= start + steps // 10]
        figures = (
            f"{key} {sum(e[key] or 0 for e in own) / len(own):8.4g}"
            for key in ("return_mean", "q_mean", "loss")
        )
        print(f"  from step {start:9,}:", *figures)


def memory(folder: Path, minutes: float = 30) -> None:
    """The memory of all processes, and the checkpoints' size, while Pong's replay is full."""
    run = Followed(folder)
    with command("train", "pong", "--time=2h", "--run-dir", folder) as process:
        until(lambda: run.summary.get("replay_transitions") == 400_000, 1800)
        parent = psutil.Process(process.pid)
        for minute in range(int(minutes) + 1):
            used = sum(
                each.memory_full_info().pss for each in (parent, *parent.children(recursive=True))
            )
            disk = sum(file.stat().st_size for file in (folder / "checkpoints").rglob("*"))
            print(
                f"{minute:3} min: {used / 2**20:6.0f} MiB of memory, {disk / 2**20:4.0f} on disk",
                flush=True,
            )
            time.sleep(60 * (minute < minutes))


if __name__ == "__main__":
    run_drills(__doc__, roles, nodes, kills, pong, memory)
