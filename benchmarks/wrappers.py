"""Plays an Atari policy through Gymnasium's own wrappers, beside `qfleet eval`."""

import argparse
import math
import tomllib
from pathlib import Path
from statistics import fmean, stdev

import gymnasium
import numpy as np
from ale_py.registration import rom_id_to_name
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import qfleet


def wrapped(game: str, sticky_actions: float) -> gymnasium.Env:
    raw = gymnasium.make(
        f"ALE/{rom_id_to_name(game)}-v5",
        frameskip=1,  # the wrapper skips
        repeat_action_probability=sticky_actions,
    )
    return FrameStackObservation(AtariPreprocessing(raw), 4)


def play(run: Path, episodes: int) -> list[float]:
    config = tomllib.loads((run / "config.toml").read_text(encoding="utf-8"))
    env = wrapped(config["env"]["id"], config["env"]["sticky_actions"])
    policy, rng, returns = qfleet.load(run), np.random.default_rng(0), []
    for episode in range(episodes):
        (observation, _), score, ended = env.reset(seed=episode), 0.0, False
        while not ended:
            explore = rng.random() < config["eval"]["epsilon"]
            action = rng.integers(env.action_space.n) if explore else policy.act(observation)
            observation, reward, terminated, truncated, _ = env.step(action)
            score, ended = score + reward, terminated or truncated
        returns.append(score)
    return returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--episodes", type=int, default=30)
    args = parser.parse_args()
    for name, returns in (
        ("qfleet eval", qfleet.evaluate(args.run, episodes=args.episodes).returns),
        ("Gymnasium's wrappers", play(args.run, args.episodes)),
    ):
        error = stdev(returns) / math.sqrt(len(returns))
        print(f"{name:22}{fmean(returns):8.2f} (standard error {error:.2f})", flush=True)


if __name__ == "__main__":
    main()
