import pytest
import torch

from qfleet.core.settings import LearnerSettings
from qfleet.learner.optimizers import build_optimizer, learning_rate, set_learning_rate


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({"schedule": "constant"}, [1, 1, 1, 1, 1]),
        ({"schedule": "linear"}, [1, 0.7083, 0.4167, 0.125, 0.125]),
        ({"schedule": "cosine"}, [1, 0.78125, 0.34375, 0.125, 0.125]),
        ({"schedule": "exponential"}, [1, 0.5, 0.25, 0.125, 0.125]),
        ({"schedule": "constant", "learning_rate_warmup_updates": 3}, [0.25, 0.5, 0.75, 1, 1]),
    ],
)
def test_each_schedule_gives_the_rates_worked_on_paper(settings, shares):
    falling = {"learning_rate_end_share": 0.125, "learning_rate_decay_updates": 3}
    own = LearnerSettings(learning_rate=1, **falling, **settings)
    assert [learning_rate(own, updates) for updates in range(5)] == pytest.approx(shares, abs=1e-4)


def test_the_default_optimiser_takes_the_steps_of_pytorchs_adam():
    torch.manual_seed(0)
    own = [torch.randn(shape, requires_grad=True) for shape in [(3, 4), (5,)]]
    twin = [each.detach().clone().requires_grad_() for each in own]
    optimizers = [build_optimizer(LearnerSettings(), own), torch.optim.Adam(twin, eps=1e-5)]
    for rate in (0.1, 0.3, 0.01):
        for weights, optimizer in zip((own, twin), optimizers, strict=True):
            for each in weights:
                each.grad = each.detach().sin() * rate
            set_learning_rate(optimizer, rate)
            optimizer.step()
    torch.testing.assert_close(own, twin)
