"""The work that every peer does: its networks, its rounds, and how it is timed."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from torch import nn

REPLAY_CAPACITY = 20_000
STEPS_BEFORE_LEARNING = 2_048
WARM_UP_SAMPLES = 768


@dataclass(frozen=True)
class Network:
    """With convolutions it plays Pong, at 4×84×84. Without, it plays CartPole."""

    convolutions: tuple[tuple[int, int, int], ...]  # channels, kernel, stride
    units: tuple[int, ...]

    @property
    def plays_pong(self) -> bool:
        return bool(self.convolutions)

    def torso(self) -> nn.Sequential:
        """Every layer but the one that gives the action values."""
        layers: list[nn.Module] = []
        inputs, side = 4, 84  # Pong's 4 frames, or CartPole's 4 numbers
        for channels, kernel, stride in self.convolutions:
            layers += [nn.Conv2d(inputs, channels, kernel, stride), nn.ReLU(inplace=True)]
            inputs, side = channels, (side - kernel) // stride + 1
        if self.convolutions:
            layers.append(nn.Flatten())
            inputs *= side * side
        for units in self.units:
            layers += [nn.Linear(inputs, units), nn.ReLU(inplace=True)]
            inputs = units
        return nn.Sequential(*layers)

    def layers(self, actions: int) -> nn.Sequential:
        return self.torso().append(nn.Linear(self.units[-1], actions))


NETWORKS = {
    "nature": Network(((32, 8, 4), (64, 4, 2), (64, 3, 1)), (512,)),
    "small": Network(((16, 8, 4), (32, 4, 2)), (256,)),
    "mlp128": Network((), (128, 128)),
    "mlp1024": Network((), (1024, 1024)),
}


def shortest_round(
    batch_size: int, samples_per_step: int, envs: int, least_steps_per_env: int = 1
) -> tuple[int, int]:
    """The fewest steps, shared evenly by the envs, that pay for whole updates. And the updates."""
    steps = math.lcm(envs, batch_size // math.gcd(batch_size, samples_per_step))
    steps *= math.ceil(least_steps_per_env * envs / steps)
    return steps, steps * samples_per_step // batch_size


def rates(totals: Iterator[tuple[int, int]], seconds: float) -> dict[str, float]:
    """Times whole rounds, after a warm-up. `totals` runs one and gives steps and samples so far."""
    first = last = next(total for total in totals if total[1] >= WARM_UP_SAMPLES)
    start = time.monotonic()
    while time.monotonic() - start < seconds:
        last = next(totals)
    elapsed = time.monotonic() - start
    return {
        "steps_per_second": float(last[0] - first[0]) / elapsed,
        "samples_per_second": float(last[1] - first[1]) / elapsed,
    }


def run_from_json(main: Callable[..., dict[str, float]]) -> None:
    print(json.dumps(main(**json.loads(sys.argv[1]))))
