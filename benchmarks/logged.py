"""Learns CartPole from logged play of mixed quality, with no simulator to choose weights by."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

from benchmarks.score import qfleet
from qfleet import textbook

EPSILONS = (1.0, 0.8, 0.6, 0.4, 0.2)  # of a fixed rule that balances the pole
STEPS_EACH = 10_000


def mixed_play(seed: int) -> list[textbook.Episode]:
    env, rng, episodes = gymnasium.make("CartPole-v1"), np.random.default_rng(seed), []
    for epsilon in EPSILONS:

        def act(state: np.ndarray, epsilon: float = epsilon) -> int:
            is_random = rng.random() < epsilon
            return rng.integers(2) if is_random else int(state @ [0.1, 0.5, 10, 2] > 0)

        steps = 0
        while steps < STEPS_EACH:
            episodes += textbook.rollouts(env, act, 1, seed=int(rng.integers(2**31)))
            steps += len(episodes[-1].actions)
    return episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    args, others = parser.parse_known_args()
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            data, run, episodes = Path(folder, "play.npz"), Path(folder, "run"), mixed_play(seed)
            textbook.Transitions.of(episodes).save(data)
            start = time.monotonic()
            qfleet("train", "--dataset", data, "--seed", seed, "--run-dir", run, *others)
            seconds = time.monotonic() - start
            fresh = json.loads(qfleet("eval", run, "--env=CartPole-v1", "--json"))["return_mean"]
        logged = np.mean([sum(episode.rewards) for episode in episodes])
        print(
            f"seed {seed}: {logged:.0f} in the data, {fresh:.0f} after {seconds:.0f} s", flush=True
        )


if __name__ == "__main__":
    main()
