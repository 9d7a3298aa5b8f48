"""Losses: pure functions of a batch and the two networks."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import huber_loss, mse_loss

from qfleet.core.network import Observations
from qfleet.core.settings import AlgorithmSettings
from qfleet.learner.batch import Batch

QFunction = Callable[[Observations], Tensor]


class Loss(NamedTuple):
    per_sample: Tensor  # before importance weights
    priority: Tensor
    figures: dict[str, Tensor]  # scalars to report


LossFunction = Callable[[Batch, QFunction, QFunction], Loss]  # batch, online, target


def q_learning_target(batch: Batch, next_q: Tensor, next_q_chooser: Tensor) -> Tensor:
    """R + discount · Q⁻(s', a*), where a* is best by the chooser."""
    best = next_q_chooser.argmax(dim=1, keepdim=True)
    return batch.reward + batch.discount * next_q.gather(1, best).squeeze(1)


def dqn_loss(
    batch: Batch, online: QFunction, target: QFunction, *, settings: AlgorithmSettings
) -> Loss:
    """A loss on the TD error. In double Q-learning the online network chooses a*."""
    with torch.no_grad():
        next_q = target(batch.next_observation)
        chooser = online(batch.next_observation) if settings.double else next_q
        wanted = q_learning_target(batch, next_q, chooser)
    q = online(batch.observation).gather(1, batch.action.unsqueeze(1)).squeeze(1)
    return Loss(
        per_sample=huber_loss(q, wanted, reduction="none")
        if settings.loss == "huber"
        else mse_loss(q, wanted, reduction="none") / 2,
        priority=(wanted - q.detach()).abs(),
        figures={"q_mean": q.detach().mean()},
    )
