import pytest
import torch

from qfleet.core.settings import AlgorithmSettings
from qfleet.learner.batch import Batch
from qfleet.learner.losses import dqn_loss

# Two transitions from state 0 to state 1. The second one terminates.
BATCH = Batch(
    observation=torch.tensor([0, 0]),
    action=torch.tensor([0, 1]),
    reward=torch.tensor([1.0, 2.5]),
    discount=torch.tensor([0.5, 0.0]),
    next_observation=torch.tensor([1, 1]),
    weight=torch.ones(2),
)


@pytest.mark.parametrize(
    ("double", "error"),
    [
        (False, 4.0),  # the target's own best: 1 + 0.5 · 8, less Q = 1
        (True, 2.0),  # the online network's choice: 1 + 0.5 · 4, less Q = 1
    ],
)
def test_the_loss_and_its_gradient_match_a_case_worked_on_paper(double, error):
    online = torch.tensor([[1.0, 2.0], [7.0, 3.0]], requires_grad=True)
    target = torch.tensor([[0.0, 0.0], [4.0, 8.0]], requires_grad=True)

    settings = AlgorithmSettings(double=double, loss="huber")
    loss = dqn_loss(BATCH, online.__getitem__, target.__getitem__, settings=settings)
    loss.per_sample.sum().backward()

    assert loss.priority.tolist() == [error, 0.5]
    assert loss.per_sample.tolist() == [error - 0.5, 0.125]  # Huber: linear beyond 1
    assert online.grad.tolist() == [[-1.0, -0.5], [0.0, 0.0]]
    assert target.grad is None
