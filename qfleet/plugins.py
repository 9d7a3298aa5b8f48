"""What a loss or an exploration rule of your own is written with."""

from qfleet.actors.exploration import Situation, epsilon_greedy
from qfleet.core.heads import Prediction
from qfleet.core.network import QNetwork
from qfleet.core.settings import AlgorithmSettings, ExplorationSettings
from qfleet.core.spaces import Spaces
from qfleet.learner.batch import Batch
from qfleet.learner.bellman import Targets, project, shortfall, taken, targets
from qfleet.learner.losses import Loss, categorical, huber, quantile, squared

__all__ = [
    "AlgorithmSettings",
    "Batch",
    "ExplorationSettings",
    "Loss",
    "Prediction",
    "QNetwork",
    "Situation",
    "Spaces",
    "Targets",
    "categorical",
    "epsilon_greedy",
    "huber",
    "project",
    "quantile",
    "shortfall",
    "squared",
    "taken",
    "targets",
]
