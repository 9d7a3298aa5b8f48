"""Losses: pure functions of a batch and the two networks."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import huber_loss

from qfleet.core.network import QNetwork
from qfleet.core.plugins import plug_in
from qfleet.core.settings import AlgorithmSettings
from qfleet.learner.batch import Batch
from qfleet.learner.bellman import project, shortfall, taken, targets


class Loss(NamedTuple):
    per_sample: Tensor  # [n], before importance weights
    priority: Tensor  # [n]
    metrics: Mapping[str, Tensor | float] = MappingProxyType({})  # means, for the monitor


LossFunction = Callable[[Batch, QNetwork, QNetwork], Loss]  # batch, online, target


def squared(batch: Batch, online: QNetwork, target: QNetwork, settings: AlgorithmSettings) -> Loss:
    """Half the squared TD error, whose least is at the mean of the targets."""
    q, error = _td_error(batch, online, target, settings)
    return Loss(error.square() / 2, error.abs(), {"q_mean": q.mean()})


def huber(batch: Batch, online: QNetwork, target: QNetwork, settings: AlgorithmSettings) -> Loss:
    """Squared for small errors and linear beyond, so that no one sample pulls far."""
    q, error = _td_error(batch, online, target, settings)
    return Loss(_huber(error, settings.huber_delta), error.abs(), {"q_mean": q.mean()})


def categorical(
    batch: Batch, online: QNetwork, target: QNetwork, settings: AlgorithmSettings
) -> Loss:
    """C51: the KL divergence from the target distribution, once that is moved onto the atoms."""
    wanted, now = targets(batch, online, target, settings), online.predict(batch.observation)
    assert wanted.probabilities is not None
    assert now.log_probabilities is not None
    masses, outside = project(wanted.values, wanted.probabilities, atoms=now.values[0, 0])
    divergence = (masses.xlogy(masses) - masses * taken(now.log_probabilities, batch.action)).sum(1)
    metrics = {"q_mean": taken(now.q, batch.action).mean(), "clipped_share": outside.mean()}
    return Loss(divergence, divergence.clamp(min=0), metrics)


def quantile(batch: Batch, online: QNetwork, target: QNetwork, settings: AlgorithmSettings) -> Loss:
    """QR-DQN and IQN: each value is pulled up with its level's weight, and down with the rest."""
    wanted, now = targets(batch, online, target, settings), online.predict(batch.observation)
    assert now.levels is not None
    values = online.squash(taken(now.values, batch.action))
    error = online.squash(wanted.values).unsqueeze(1) - values.unsqueeze(2)  # [n, ours, targets]
    tilt = (now.levels.unsqueeze(2) - (error < 0).float()).abs()
    per_sample = (tilt * _huber(error, settings.huber_delta)).mean(
        dim=(1, 2)
    ) / settings.huber_delta
    metrics = {"q_mean": taken(now.q, batch.action).mean()}
    return Loss(per_sample, error.mean(dim=(1, 2)).abs(), metrics)


def _td_error(
    batch: Batch, online: QNetwork, target: QNetwork, settings: AlgorithmSettings
) -> tuple[Tensor, Tensor]:
    wanted = targets(batch, online, target, settings).values.squeeze(1)
    q = taken(every_q := online(batch.observation), batch.action)
    if settings.action_gap:
        wanted = wanted - settings.action_gap * shortfall(every_q.detach(), batch.action)
    return q, online.squash(wanted) - online.squash(q)


def _huber(error: Tensor, delta: float) -> Tensor:
    return huber_loss(error, error.new_zeros(()).expand_as(error), reduction="none", delta=delta)


BUILT_IN = {each.__name__: each for each in (squared, huber, categorical, quantile)}
OF_HEAD = {
    "scalar": ("squared", "huber"),
    "c51": ("categorical",),
    "qr": ("quantile",),
    "iqn": ("quantile",),
}


def build_loss(settings: AlgorithmSettings) -> LossFunction:
    return plug_in(settings.loss, BUILT_IN, settings.kwargs, settings=settings)
