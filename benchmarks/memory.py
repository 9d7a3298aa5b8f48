"""Replay bytes per transition, in real runs that fill and evict."""

import argparse
import statistics
import tempfile
from collections.abc import Sequence

import qfleet
from benchmarks.steady import NO_EVALUATION

USUAL_GAMES = ["boxing", "breakout", "freeway", "pong", "seaquest"]
BUSY_GAMES = ["battle_zone", "enduro", "ms_pacman", "up_n_down", "zaxxon"]
CAPACITY = 20_000


def bytes_per_transition(game: str) -> float:
    settings = {"replay.capacity": CAPACITY, **NO_EVALUATION}
    with tempfile.TemporaryDirectory() as folder:
        run = qfleet.train(
            game, steps=CAPACITY * 1.25, run_dir=folder, settings=settings, quiet=True
        )
    each = run.summary.replay_bytes / run.summary.replay_transitions
    print(f"{game:16}{each:6.0f} bytes per transition", flush=True)
    return each


def main(games: Sequence[str] = (*USUAL_GAMES, *BUSY_GAMES)) -> None:
    print(f"{'The mean':16}{statistics.fmean(map(bytes_per_transition, games)):6.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=USUAL_GAMES + BUSY_GAMES)
    main(parser.parse_args().games)
