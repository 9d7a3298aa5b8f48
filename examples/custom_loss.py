"""DQNReg (Co-Reyes et al. 2021), which pulls every value down a little against overestimation.

qfleet train Acrobot-v1 --set algorithm.loss=examples/custom_loss.py:dqn_reg
"""

import torch

from qfleet.plugins import AlgorithmSettings, Batch, Loss, QNetwork, taken


def dqn_reg(
    batch: Batch, online: QNetwork, target: QNetwork, settings: AlgorithmSettings, pull: float = 0.1
) -> Loss:
    with torch.no_grad():
        next_q = target(batch.next_observation)
        best = (online(batch.next_observation) if settings.double else next_q).argmax(dim=1)
        wanted = batch.reward + batch.discount * taken(next_q, best)
    q = taken(online(batch.observation), batch.action)
    error = wanted - q
    return Loss(error.square() + pull * q, error.abs(), {"td_error": error.mean()})
