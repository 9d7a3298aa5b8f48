"""Users' own losses and rules, right and wrong."""

from typing import TYPE_CHECKING

import numpy as np
import torch

from qfleet.plugins import squared, taken

if TYPE_CHECKING:
    from qfleet.plugins import Batch


class Baseline(torch.nn.Module):
    """Learns the mean reward in a parameter, and counts its batches in a buffer."""

    def __init__(self, settings, step=1):
        super().__init__()
        self.settings, self.step = settings, step
        self.mean_reward, self.seen = (
            torch.nn.Parameter(torch.zeros(())),
            torch.nn.Buffer(torch.zeros(())),
        )

    def forward(self, batch, online, target):
        self.seen += self.step
        losses, priorities, _ = squared(batch, online, target, self.settings)
        metrics = {"seen": self.seen, "<b>mean</b>": self.mean_reward, "undefined": float("nan")}
        return losses + (self.mean_reward - batch.reward) ** 2, priorities, metrics


def _error(batch, online):
    return taken(online(batch.observation), batch.action) - batch.reward


def normalised(batch, online, target):
    return _error(batch, online) ** 2 / batch.weight.sum(), batch.reward


def made(power):
    return lambda batch, online, target: (_error(batch, online) ** power, batch.reward)


def annotated(batch: Batch, online, target, settings):
    return squared(batch, online, target, settings)


def too_few_arguments(batch):
    pass


def one_tensor(batch, online, target):
    return _error(batch, online)


def already_averaged(batch, online, target):
    return _error(batch, online).mean(), batch.reward


def broadcast(batch, online, target):
    return _error(batch, online) - batch.reward[:, None], batch.reward


def detached(batch, online, target):
    return _error(batch, target), batch.reward


def vector_metric(batch, online, target):
    return _error(batch, online), batch.reward, {"errors": batch.reward}


def float_actions(now):
    return now.q.max(axis=1)


def out_of_range(now):
    return np.full(len(now.q), 9)


def ignores_masks(now):
    return np.ones(len(now.q), int)


class Forgetful:
    calls = 0

    def __call__(self, now):
        self.calls += 1
        return now.q.argmax(axis=1)


def adds_in_place(now):
    now.q[:] += 1
    return now.q.argmax(axis=1)


def counts_in_a_closure():
    calls = 0

    def rule(now):
        nonlocal calls
        calls += 1
        return now.q.argmax(axis=1)

    return rule


class KeepsArrays:
    def __init__(self):
        self.state = {"weights": np.ones(1, np.float32), "calls": 0}

    def __call__(self, batch, online, target):
        assert type(self.state["calls"]) is int
        return _error(batch, online) ** 2 * torch.from_numpy(self.state["weights"]), batch.reward

    def state_dict(self):
        return self.state

    def load_state_dict(self, state):
        self.state = state
