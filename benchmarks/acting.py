"""`policy.act` on one observation, beside Stable-Baselines3's `predict` with the same network."""

import copy
import statistics
import tempfile
from functools import partial

import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import qfleet
from benchmarks.ceiling import seconds_each
from benchmarks.wrappers import wrapped
from qfleet.config.hardware import Hardware

ROUNDS, ROUND_SECONDS = 7, 0.2


def normed(inputs: int, units: int) -> list[nn.Module]:
    return [nn.Linear(inputs, units), nn.LayerNorm(units), nn.ReLU()]


class Layers(BaseFeaturesExtractor):
    """qfleet's torsos, as a user of Stable-Baselines3 would write them."""

    def __init__(self, space: gymnasium.Space, layers: list[nn.Module], features: int) -> None:
        super().__init__(space, features)
        self.layers = nn.Sequential(*layers)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.layers(observations)


def with_torso(features: int, *layers: nn.Module) -> dict[str, object]:
    own = {"layers": layers, "features": features}
    return {"features_extractor_class": Layers, "features_extractor_kwargs": own, "net_arch": []}


def briefly_trained(target: str, torso: str) -> qfleet.Policy:
    """How many units are active bears on the time, so the weights are real ones."""
    settings = {"network": {"torso": torso, "dueling": False}, "eval.max_episode_steps": 1}
    settings |= {"runtime": "inline", "replay.warmup": 2000}
    with tempfile.TemporaryDirectory() as folder:
        run = qfleet.train(target, updates=200, run_dir=folder, settings=settings, quiet=True)
        return qfleet.load(run, latest=True)


def main() -> None:
    pixels = [nn.Conv2d(4, 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU(), nn.Flatten()]
    cases = {
        ("CartPole-v1", "mlp"): with_torso(128, *normed(4, 128), *normed(128, 128)),
        ("pong", "small"): with_torso(256, *pixels, *normed(2592, 256)),
        ("pong", "nature"): {},
    }
    print(f"{'µs':24}{'threads':>8}{'qfleet':>8}{'SB3':>8}{'ratio':>8}")
    for (target, torso), layers in cases.items():
        policy = briefly_trained(target, torso)
        env = wrapped(target, 0.25) if target == "pong" else gymnasium.make(target)
        kind = "CnnPolicy" if target == "pong" else "MlpPolicy"
        model = DQN(kind, env, buffer_size=1, policy_kwargs=layers, device="cpu")
        observation = env.reset(seed=0)[0]
        for _ in range(30 * (target == "pong")):  # until the ball is in play
            observation = env.step(0)[0]
        sizes = [sum(map(torch.numel, n.parameters())) for n in (policy.network, model.q_net)]
        assert sizes[0] == sizes[1]
        for threads in sorted({1, Hardware.detect().cores}):
            torch.set_num_threads(threads)
            sides = (  # a copy lays its kernels out anew, for this many threads
                partial(copy.copy(policy).act, observation),
                partial(model.predict, observation, deterministic=True),
            )
            rounds = [[seconds_each(s, 1, ROUND_SECONDS) for s in sides] for _ in range(ROUNDS)]
            ours, theirs = (statistics.median(each) * 1e6 for each in zip(*rounds, strict=True))
            print(
                f"{f'{target}, {torso}':24}{threads:8}{ours:8.0f}{theirs:8.0f}{theirs / ours:8.2f}"
            )


if __name__ == "__main__":
    main()
