import numpy as np
import pytest

from qfleet.actors.earnings import Earnings
from qfleet.actors.environments import Outcome


@pytest.mark.parametrize("seed", range(5))
def test_the_running_means_are_those_of_returns_worked_out_backwards(seed):
    rng, gamma, shape = np.random.default_rng(seed), 0.9, (200, 3)
    reward, q, actions = (
        rng.normal(size=shape),
        rng.normal(size=(*shape, 4)),
        rng.integers(4, size=shape),
    )
    terminal, truncated = rng.random((2, *shape)) < 0.05
    ended = truncated | (terminal & (rng.random(shape) < 0.5))  # a lost life ends no episode
    terminal[-1] = True
    earnings = Earnings(3, gamma, horizon=np.inf)
    assert earnings.figures() == {}
    for t in range(len(reward)):
        outcome = Outcome(np.arange(3), None, terminal[t], ended[t], None, None)
        earnings.record(q[t, range(3), actions[t]], reward[t], outcome)

    taken = np.take_along_axis(q, actions[..., None], -1)[..., 0]
    returns = np.zeros(shape)
    for t, env in reversed(list(np.ndindex(shape))):
        if terminal[t, env]:
            returns[t, env] = reward[t, env]
        elif ended[t, env]:
            returns[t, env] = taken[t, env]
        else:
            returns[t, env] = reward[t, env] + gamma * returns[t + 1, env]
    assert earnings.figures() == pytest.approx(
        {
            "q_predicted": taken.mean(),
            "return_earned": returns.mean(),
            "reward_min": reward.min(),
            "reward_max": reward.max(),
        }
    )
