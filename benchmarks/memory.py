"""Replay bytes per transition on games with busy screens, in real runs that fill and evict."""

import argparse
import tempfile

import qfleet

BUSY_GAMES = ["battle_zone", "enduro", "ms_pacman", "up_n_down", "zaxxon"]
CAPACITY = 40_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=BUSY_GAMES)
    settings = {"replay.capacity": CAPACITY, "eval.episodes": 1, "eval.max_episode_steps": 100}
    for game in parser.parse_args().games:
        with tempfile.TemporaryDirectory() as directory:
            run = qfleet.train(
                game, steps=CAPACITY * 1.25, run_dir=directory, settings=settings, quiet=True
            )
        each = run.summary.replay_bytes / run.summary.replay_transitions
        print(f"{game:16}{each:6.0f} bytes per transition", flush=True)


if __name__ == "__main__":
    main()
