"""Seconds to a solved score, start-up included, beside a tuned Stable-Baselines3.

Each side stops by its own evaluations: qfleet once 30 episodes clear the score by three standard
errors, and the peer once the mean of 30 reaches it. A run that never does shows as inf.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.reference import run_peer
from benchmarks.score import qfleet

SOLVED = {"CartPole-v1": 475, "Acrobot-v1": -100, "LunarLander-v3": 200}
SEEDS, MOST_SECONDS = (1, 2, 3), 240


def own(env: str, seed: int) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        run, start = Path(folder, "run"), time.monotonic()
        limits = [f"--score={SOLVED[env]}", f"--time={MOST_SECONDS}"]
        qfleet("train", env, *limits, "--seed", seed, "--run-dir", run)
        seconds = time.monotonic() - start
        solved = "score" in json.loads((run / "summary.json").read_text())["reason"]
        fresh = json.loads(qfleet("eval", run, "--json"))["return_mean"]
        return seconds if solved else math.inf, f"{fresh:.0f} on fresh episodes"


def peer(env: str, seed: int) -> tuple[float, str]:
    start, task = time.monotonic(), {"env": env, "score": SOLVED[env], "seed": seed}
    found = run_peer("solve_sb3", task | {"most_seconds": MOST_SECONDS})
    seconds = time.monotonic() - start
    return seconds if found["solved"] else math.inf, f"{found['return_mean']:.0f} as it stopped"


def share(ours: float, theirs: float) -> str:
    """A side that was not done in time gives only a bound."""
    if math.isinf(ours):
        return "unknown" if math.isinf(theirs) else f"over {MOST_SECONDS / theirs:.2f}"
    return f"under {ours / MOST_SECONDS:.2f}" if math.isinf(theirs) else f"{ours / theirs:.2f}"


def main(envs: tuple[str, ...] = tuple(SOLVED)) -> None:
    for env in envs:
        medians = []
        for name, solve in {"qfleet": own, "Stable-Baselines3": peer}.items():
            results = [solve(env, seed) for seed in SEEDS]
            medians.append(statistics.median(seconds for seconds, _ in results))
            each = ", ".join(f"{seconds:.1f} s ({score})" for seconds, score in results)
            print(f"{env:16}{name:20}{each}", flush=True)
        print(f"{env:16}{'share of its time':20}{share(*medians)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=list(SOLVED), help=", ".join(SOLVED))
    main(parser.parse_args().envs)
