"""What each role costs on one core, and what a checkpoint of a million transitions holds up."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.drills import Followed, run_drills, until
from benchmarks.faults import command
from qfleet.config.resolve import resolve
from qfleet.core.board.messages import Orders, Report
from qfleet.runtimes.ray import runtime

MILLION = 1_000_000


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def costs(folder: Path, seconds: float = 40) -> None:
    """Through Ray, so the costs include its calls."""
    run = Followed(folder)
    with command(
        "train", "pong", "--time=1h", "--run-dir", folder, "--set=eval.every_steps=1e12"
    ) as process:
        until(lambda: run.summary.get("updates", 0) > 500)
        marks = []
        for pause in (seconds, 0):
            summary = run.summary
            used = {role["role"]: cpu_seconds(role["pid"]) for role in summary["roles"]}
            marks.append(
                (summary, used | {"supervisor": cpu_seconds(process.pid)}, time.monotonic())
            )
            time.sleep(pause)
        process.kill()
    (first, used_first, start), (last, used_last, end) = marks
    speed = (last["env_steps"] - first["env_steps"]) / (last["seconds"] - first["seconds"])
    print(f"Pong at {speed:,.0f} steps a second. Microseconds of CPU for each step:")
    for role in used_last:
        cores = (used_last[role] - used_first[role]) / (end - start)
        print(f"  {role:10} {cores / speed * 1e6:6.1f} ({cores:.3f} cores)", flush=True)


def board(folder: Path, calls: int = 3000) -> None:
    """A check-in at the embedded board, with a thousand actors on it."""
    with runtime.start(resolve("CartPole-v1", {}), None, folder, None) as fleet:
        fleet.start(Report("board", 0))
        fleet.board.give_orders(Orders(), [Report("actor", index) for index in range(1000)])
        pids = {"the board": fleet.board_process()[1], "the caller": os.getpid()}
        before = {who: cpu_seconds(pid) for who, pid in pids.items()}
        for beat in range(calls):
            fleet.board.check_in(Report("actor", beat % 1000, beat=beat))
        for who, pid in pids.items():
            print(f"A check-in costs {who} {(cpu_seconds(pid) - before[who]) / calls * 1e3:.2f} ms")


def stall(folder: Path) -> None:
    """The worst case: the first checkpoint after a resume on other shards writes all of replay."""
    run, quiet = Followed(folder), ["--set=eval.every_steps=1e12", "--set=eval.episodes=1"]
    filling = ["--set=replay.capacity=1M", "--set=replay.warmup=1M", "--actors=2", "--shards=2"]
    with command(
        "train", "ms_pacman", "--steps", MILLION + 10_000, "--run-dir", folder, *filling, *quiet
    ) as process:
        process.wait()
    before = run.summary
    with command("resume", folder, "--time=1h", "--shards=1", "--actors=1"):
        until(lambda: run.summary["state"] == "running")
        now = run.summary
        size = f"{now['replay_transitions']:,} transitions in {now['replay_bytes'] / 2**20:.0f} MiB"
        print(f"Resumed with {size}, after {now['seconds'] - before['seconds']:.0f} s")
        learner, gaps = run.role("learner")["pid"], {}
        until(lambda: run.summary["updates"] > before["updates"])
        for phase, over in {
            "up to the end of the checkpoint": lambda: (
                run.summary["checkpoint_env_steps"] > before["env_steps"]
            ),
            "in the 15 s after it": lambda: run.summary["checkpoint_age_seconds"] > 15,
        }.items():
            gaps[phase] = longest_idle_seconds(learner, over)
            print(f"  the learner's longest pause {phase}: {gaps[phase]:.2f} s")


def longest_idle_seconds(pid: int, over: Callable[[], bool]) -> float:
    """The longest time in which the process used under 30 ms of CPU, less than two updates."""
    longest, since, used = 0.0, time.monotonic(), cpu_seconds(pid)
    while not over():
        time.sleep(0.02)
        longest = max(longest, time.monotonic() - since)
        if (now := cpu_seconds(pid)) >= used + 0.03:
            since, used = time.monotonic(), now
    return longest


if __name__ == "__main__":
    run_drills(__doc__, costs, board, stall)
