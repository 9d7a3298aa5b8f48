import pytest

from qfleet.core.settings import LearnerSettings
from qfleet.learner.optimizers import learning_rate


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
