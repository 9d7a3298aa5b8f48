"""The experiment that runs the service itself."""

import itertools
import tempfile
from typing import TYPE_CHECKING, Any

import numpy as np

import qfleet
from qfleet.core.spaces import Array
from qfleet.lessons.lesson import Lesson

if TYPE_CHECKING:
    from torch.nn import Module

_POINTS, _UNITS = 20, 128
# Plain DQN, with its roles taking turns in one process so that a seed fixes the result.
_PLAIN: dict[str, Any] = {
    "runtime": "inline",
    "algorithm": {"gamma": 0.99, "n_step": 1, "double": False},
    "network": {"torso": f"{__name__}:plain_layers", "dueling": False},
    "exploration": {"decay_steps": 10_000, "longest_repeat_steps": 1},
    "learner": {"device": "cpu", "batch_size": 64, "batches_per_fetch": 1, "target_tau": 1},
    "learner.broadcast": "online",
    "learner.broadcast_updates": 20,
    "learner.learning_rate": 1e-3,
    "learner.learning_rate_end_share": 0.1,
    "learner.learning_rate_decay_updates": 25_000,
    "replay": {"warmup": 64, "samples_per_insert": 16},
    "fleet": {"envs_per_actor": 1, "chunk_steps": 4},
    "checkpoint.keep": 0,
}
_REPLAY = {"replay": 100_000, "no replay": 64}  # which is only the latest batch
_TARGET = {"a target network": 100, "no target network": 1}  # which is synced at every update


def stabilizers(steps: int = 40_000, seeds: int = 3) -> Lesson:
    """What replay and the target network each do for DQN, on the real service."""
    rows, curves, along = [], {}, np.linspace(0, steps, _POINTS + 1)[1:]
    for (replay, capacity), (target, period) in itertools.product(_REPLAY.items(), _TARGET.items()):
        settings = _PLAIN | {"replay.capacity": capacity, "learner.target_sync_updates": period}
        scores = np.array([_scores(settings, seed, along) for seed in range(seeds)])
        late = scores[:, _POINTS // 2 :].mean(axis=1)
        name = f"{replay}, {target}"
        rows.append(
            {"DQN_with": name, "mean": late.mean()}
            | {f"seed_{n}": each for n, each in enumerate(late)}
        )
        curves[name] = along, scores.mean(axis=0)
    method = (
        f"CartPole for {steps:,} steps. A score is the mean evaluation over a run's second half."
    )
    return Lesson(method, rows, ("Agent steps", "Evaluation return"), dict(curves))


def plain_layers(shape: tuple[int, ...]) -> Module:
    """qfleet's own have layer normalisation, which is a third stabiliser (Gallici et al. 2025)."""
    from torch import nn  # the other lessons do without it

    return nn.Sequential(
        nn.Linear(shape[0], _UNITS), nn.ReLU(), nn.Linear(_UNITS, _UNITS), nn.ReLU()
    )


def _scores(settings: dict[str, Any], seed: int, along: Array) -> Array:
    settings = settings | {"eval.every_steps": int(along[0])}
    with tempfile.TemporaryDirectory() as folder:
        options: dict[str, Any] = {"run_dir": folder, "monitor": "off", "quiet": True}
        run = qfleet.train(
            "CartPole-v1", steps=int(along[-1]), seed=seed, settings=settings, **options
        )
        evaluations = run.history.evaluations
    return np.asarray(np.interp(along, evaluations["env_steps"], evaluations["return_mean"]))
