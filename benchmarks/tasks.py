"""Default settings on many tasks: three seeds each, scored by `qfleet eval` on fresh episodes.

Some need the packages in benchmarks/requirements.txt.
"""

import argparse
import json
import statistics
import time
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.score import qfleet
from qfleet.actors.arena import Arena
from qfleet.actors.tasks import find_task
from qfleet.core.policy import Policy
from qfleet.core.settings import EnvSettings, EvalSettings, NetworkSettings


class Case(NamedTuple):
    target: str
    limits: tuple[str, ...] = ()  # none: the run stops when qfleet decides
    episodes: int = 30


CASES = {
    "acrobot": Case("Acrobot-v1"),
    "mountain-car": Case("MountainCar-v0"),
    "taxi": Case("Taxi-v4", ("--score=7.54", "--time=5m"), 1000),  # 95% of the best, 7.93
    "cliff": Case("CliffWalking-v1", ("--score=-13", "--time=5m")),
    "frozen-lake": Case("FrozenLake8x8-v1", episodes=1000),
    "lunar-lander": Case("LunarLander-v3"),
    "breakout": Case("MinAtar/Breakout-v1", ("--score=10", "--time=10m"), 100),
    "space-invaders": Case("MinAtar/SpaceInvaders-v1", ("--score=44", "--time=10m"), 100),
    "door-key": Case("minigrid:MiniGrid-DoorKey-5x5-v0", ("--time=60s",)),
    "flappy-bird": Case("flappy_bird_gymnasium:FlappyBird-v0", ("--time=90s",)),
    "highway": Case("highway_env:highway-fast-v0", ("--time=90s",)),
    "sleeper": Case("benchmarks.sleeper:Sleeper", ("--time=30s",), 10),
}


def random_return(case: Case) -> float:
    task = find_task(EnvSettings(id=case.target))
    policy = Policy(task.spaces, NetworkSettings(torso="linear"))
    with closing(Arena(task, EvalSettings(epsilon=1, max_episode_steps=1000))) as arena:
        played = arena.play(policy, min(case.episodes, 100), np.random.default_rng(0))
    return statistics.fmean(episode.score for episode in played or ())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args = parser.parse_args()
    runs = Path("runs", f"tasks-{datetime.now():%Y%m%d-%H%M%S}")
    for name in args.names:
        case, scores = CASES[name], []
        for seed in args.seeds:
            run, start = runs / f"{name}-{seed}", time.monotonic()
            qfleet("train", case.target, *case.limits, "--seed", seed, "--run-dir", run)
            seconds, summary = (
                time.monotonic() - start,
                json.loads((run / "summary.json").read_text()),
            )
            fresh = qfleet("eval", run, "--episodes", case.episodes, "--json", "--trust-code")
            scores.append(json.loads(fresh)["return_mean"])
            warnings = [each["kind"] for each in summary["diagnosis"] if each["level"] == "warning"]
            print(
                f"{name:15} seed {seed}{scores[-1]:9.3f} after {seconds:4.0f} s and "
                f"{summary['env_steps']:9,} steps, {summary['steps_per_second']:6,.0f} a second:",
                summary["reason"],
                *warnings,
                flush=True,
            )
        median, chance = statistics.median(scores), random_return(case)
        print(f"{name:15} median{median:9.3f}; random play {chance:.3f}", flush=True)


if __name__ == "__main__":
    main()
