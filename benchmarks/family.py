"""Each member of the DQN family on CartPole and Acrobot, and the speed of a user's own loss."""

import argparse
import itertools
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import qfleet

MEMBERS = {
    "scalar": {},
    **{head: {"network.head": head} for head in ("c51", "qr", "iqn")},
    "munchausen": {"algorithm.munchausen": True},
    "noisy": {"network.noisy": True},
}
SOLVED = {"CartPole-v1": 475, "Acrobot-v1": -100}
OWN_LOSS = f"{Path(__file__).parent.parent}/examples/custom_loss.py:dqn_reg"
QUIET = {"quiet": True, "monitor": "off"}


def solve(member: str, target: str, seed: int) -> str:
    settings = {"runtime": "inline", "eval.every_steps": 5000, **MEMBERS[member]}
    with tempfile.TemporaryDirectory() as folder:
        limits = {"score": SOLVED[target], "steps": 300_000}
        run = qfleet.train(target, seed=seed, run_dir=folder, settings=settings, **limits, **QUIET)
        return f"{qfleet.evaluate(run).return_mean:6.0f} at {run.summary.env_steps / 1000:3.0f}k"


def learning() -> None:
    """Scores on 30 fresh episodes, and the steps to them. Two runs go at a time, inline."""
    cases, seeds = list(itertools.product(MEMBERS, SOLVED)), (1, 2, 3)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = {case: [pool.submit(solve, *case, seed) for seed in seeds] for case in cases}
        for (member, target), results in runs.items():
            print(f"{member:12}{target:13}", *(each.result() for each in results), flush=True)


def speed() -> None:
    """Steps a second through Ray, taking turns. The learner is the limit here."""
    speeds: dict[str, list[float]] = {"squared": [], OWN_LOSS: []}
    for loss in ("squared", OWN_LOSS, OWN_LOSS, "squared") * 2:
        settings = {"algorithm.loss": loss, "eval.every_steps": "1e9", "eval.episodes": 1}
        settings |= {"replay.samples_per_insert": 16, "replay.warmup": 2000}
        with tempfile.TemporaryDirectory() as folder:
            run = qfleet.train(
                "CartPole-v1", steps=50_000, run_dir=folder, settings=settings, **QUIET
            )
        speeds[loss].append(run.summary.steps_per_second)
    built_in, own = map(statistics.median, speeds.values())
    print(*speeds.values(), f"{own:,.0f} against {built_in:,.0f}: {own / built_in:.3f}", sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["learning", "speed"])
    {"learning": learning, "speed": speed}[parser.parse_args().part]()
