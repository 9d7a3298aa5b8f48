"""How far a recipe gets on eight games in a few minutes each. One game alone is mostly luck."""

import argparse
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import qfleet
from qfleet.config.choices import Choices, read_assignments
from qfleet.reports.human import RANDOM_AND_HUMAN, human_normalized

GAMES = [
    "boxing",
    "seaquest",
    "freeway",
    "kung_fu_master",
    "ms_pacman",
    "space_invaders",
    "breakout",
    "pong",
]
ON_ONE_CORE = {"runtime": "inline", "learner.threads": 1, "checkpoint.keep": 0}
AT_THE_END = {"eval.every_steps": "1e12", "eval.max_episode_steps": 5000}


def train(game: str, steps: str, seed: int, choices: Choices) -> qfleet.Summary:
    options = {"settings": ON_ONE_CORE | AT_THE_END | choices, "quiet": True, "monitor": "off"}
    with tempfile.TemporaryDirectory() as folder:
        return qfleet.train(game, steps=steps, seed=seed, run_dir=folder, **options).summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=GAMES, choices=RANDOM_AND_HUMAN)
    parser.add_argument("--steps", default="120k")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()
    one = partial(train, steps=args.steps, seed=args.seed, choices=read_assignments(args.set))
    print(f"{'':16}{'seconds':>8}{'training':>10}{'10 episodes':>13}{'of a human':>12}")
    shares = []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for game, end in zip(args.games, pool.map(one, args.games), strict=True):
            shares.append(human_normalized(game, end.last_eval_return_mean))
            figures = f"{end.seconds:8.0f}{end.return_mean:10.1f}{end.last_eval_return_mean:13.1f}"
            print(f"{game:16}{figures}{shares[-1]:12.0%}", flush=True)
    print(f"Mean {statistics.mean(shares):.0%}, median {statistics.median(shares):.0%}")


if __name__ == "__main__":
    main()
