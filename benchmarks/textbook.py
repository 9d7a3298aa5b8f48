"""How long value iteration takes on 10,000 states, and each quick experiment of the textbook."""

import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv, generate_random_map

from benchmarks.score import qfleet
from qfleet.lessons import LESSONS
from qfleet.textbook import value_iteration


def random_model(states: int, actions: int, seed: int, ending: float = 0.05) -> SimpleNamespace:
    """Each action has three outcomes."""
    rng, shape = np.random.default_rng(seed), (states, actions, 3)
    chances, ends = rng.dirichlet(np.ones(3), shape[:2]), rng.random(shape) < ending
    fields = [chances, rng.integers(states, size=shape), rng.normal(size=shape), ends]
    outcomes = np.rec.fromarrays(fields).tolist()
    return SimpleNamespace(P={state: dict(enumerate(row)) for state, row in enumerate(outcomes)})


def main() -> None:
    lake = FrozenLakeEnv(desc=generate_random_map(100, 0.95, seed=0))
    work: dict[str, Callable[[], object]] = {
        "value iteration, a random model that never ends": partial(
            value_iteration, random_model(10_000, 4, 0, ending=0), 0.99
        ),
        "value iteration, a 100×100 lake": partial(value_iteration, lake, 0.99),
    }
    work |= {name: partial(qfleet, "textbook", name) for name in LESSONS if name != "stabilizers"}
    for name, each in work.items():
        start = time.monotonic()
        each()
        print(f"{name:50}{time.monotonic() - start:6.2f} s", flush=True)


if __name__ == "__main__":
    main()
