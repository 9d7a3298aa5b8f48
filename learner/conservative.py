"""Conservative Q-learning (Kumar et al. 2020), as a term to add to any loss."""

from qfleet.core.network import QNetwork
from qfleet.learner.batch import Batch
from qfleet.learner.bellman import taken
from qfleet.learner.losses import Loss


def conservative(loss: Loss, batch: Batch, online: QNetwork, weight: float) -> Loss:
    """ln Σ exp Q(s, ·) − Q(s, a): pushes down the actions that look best, and up the data's own."""
    q = online(batch.observation)
    gap = q.logsumexp(dim=1) - taken(q, batch.action)
    return loss._replace(per_sample=loss.per_sample + weight * gap)
