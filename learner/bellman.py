"""What a transition says that its action's return should be. Every built-in loss starts here."""

from typing import NamedTuple

import torch
from torch import Tensor

from qfleet.core.heads import Prediction
from qfleet.core.network import QNetwork
from qfleet.core.settings import AlgorithmSettings
from qfleet.learner.batch import Batch


class Targets(NamedTuple):
    values: Tensor  # [n, k]; a scalar head has k = 1
    probabilities: Tensor | None  # [n, k]; None where all are equally likely


def taken(by_action: Tensor, action: Tensor) -> Tensor:
    """From [n, actions, ...] to [n, ...]."""
    index = action.view(-1, *[1] * (by_action.ndim - 1)).expand(-1, 1, *by_action.shape[2:])
    return by_action.gather(1, index).squeeze(1)


@torch.no_grad()
def targets(
    batch: Batch, online: QNetwork, target: QNetwork, settings: AlgorithmSettings
) -> Targets:
    """R + discount · Z⁻(s', a*). In double Q-learning the online network chooses a*."""
    following = target.predict(batch.next_observation)
    if settings.munchausen:
        reward, rest = _munchausen(batch, target(batch.observation), following, settings)
    else:
        best = (online(batch.next_observation) if settings.double else following.q).argmax(dim=1)
        logs = following.log_probabilities
        reward = batch.reward
        rest = Targets(
            taken(following.values, best), None if logs is None else taken(logs, best).exp()
        )
    return rest._replace(values=reward.unsqueeze(1) + batch.discount.unsqueeze(1) * rest.values)


def _munchausen(
    batch: Batch, q: Tensor, following: Prediction, settings: AlgorithmSettings
) -> tuple[Tensor, Targets]:
    """With π = softmax(Q⁻ / τ), the reward gains α · τ ln π(a | s), and s' is worth
    Σ π(a' | s') · (Z⁻(s', a') − τ ln π(a' | s')) (Vieillard et al. 2020)."""
    tau = settings.munchausen_tau
    bonus = (tau * taken((q / tau).log_softmax(dim=1), batch.action)).clamp(min=-1)
    policy = (following.q / tau).softmax(dim=1).unsqueeze(2)
    entropy = -tau * policy.xlogy(policy).sum(dim=1)  # a masked action adds 0 · ln 0 = 0
    if following.log_probabilities is None:
        rest = Targets((policy * following.values).sum(dim=1) + entropy, None)
    else:  # every action has the same atoms
        mixture = (policy * following.log_probabilities.exp()).sum(dim=1)
        rest = Targets(following.values[:, 0] + entropy, mixture)
    return batch.reward + settings.munchausen_alpha * bonus, rest


def shortfall(q: Tensor, action: Tensor) -> Tensor:
    """max Q(s, ·) − Q(s, a), up to 1. A share of it off the target widens the gaps between actions,
    so that noise seldom changes which is best: advantage learning (Bellemare et al. 2016)."""
    return (q.amax(dim=1) - taken(q, action)).clamp(max=1)


def project(values: Tensor, probabilities: Tensor, atoms: Tensor) -> tuple[Tensor, Tensor]:
    """Shares each value's probability between the atoms beside it, in a way that keeps its mean.

    Also gives the probability [n] of the values that lay outside, and had to be clipped.
    """
    inside = values.clamp(atoms[0], atoms[-1])
    above = torch.searchsorted(atoms.contiguous(), inside).clamp(1, len(atoms) - 1)
    to_above = probabilities * (inside - atoms[above - 1]) / (atoms[above] - atoms[above - 1])
    masses = probabilities.new_zeros((len(values), len(atoms)))
    masses.scatter_add_(1, above, to_above).scatter_add_(1, above - 1, probabilities - to_above)
    is_clipped = (values - inside).abs() > 1e-4 * (atoms[-1] - atoms[0])
    return masses.clamp(min=0), (probabilities * is_clipped).sum(dim=1)
