"""Each loss on a case worked on paper. Networks are tables: state 0 leads to state 1."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qfleet.core.heads import Prediction
from qfleet.core.rescaling import squash, unsquash
from qfleet.core.settings import AlgorithmSettings
from qfleet.learner.batch import Batch
from qfleet.learner.bellman import project, targets
from qfleet.learner.losses import categorical, huber, quantile, squared

# The second transition terminates.
BATCH = Batch(
    observation=torch.tensor([0, 0]),
    action=torch.tensor([0, 1]),
    reward=torch.tensor([1.0, 2.5]),
    discount=torch.tensor([0.5, 0.0]),
    next_observation=torch.tensor([1, 1]),
    weight=torch.ones(2),
)
PLAIN = AlgorithmSettings(double=False)


class Table:
    """`rows` are [states, actions] of values, [.., k] of quantiles, or of chances over `atoms`."""

    def __init__(self, rows, atoms=None, squash=lambda values: values, masked=None):
        self.rows = torch.tensor(rows, dtype=torch.float32, requires_grad=True)
        self.atoms, self.squash, self.masked = atoms, squash, masked

    def __call__(self, states):
        return self.predict(states).q

    def predict(self, states):
        rows = torch.atleast_3d(self.rows[states])
        if self.atoms:
            atoms = torch.tensor(self.atoms, dtype=torch.float32)
            prediction = Prediction(rows @ atoms, atoms.expand_as(rows), rows.log())
        else:
            levels = (torch.arange(rows.shape[2]) + 0.5) / rows.shape[2]
            prediction = Prediction(rows.mean(dim=2), rows, levels=levels.expand(2, -1))
        if self.masked is None:
            return prediction
        is_masked = (states == 1).unsqueeze(1) & (torch.arange(2) == self.masked)
        return prediction._replace(q=prediction.q.masked_fill(is_masked, -math.inf))


@pytest.mark.parametrize(
    ("double", "error"),
    [
        (False, 4.0),  # the target's own best: 1 + 0.5 · 8, less Q = 1
        (True, 2.0),  # the online network's choice: 1 + 0.5 · 4, less Q = 1
    ],
)
def test_hubers_loss_and_its_gradient(double, error):
    online, target = Table([[1, 2], [7, 3]]), Table([[0, 0], [4, 8]])
    loss = huber(BATCH, online, target, AlgorithmSettings(double=double))
    loss.per_sample.sum().backward()
    assert loss.priority.tolist() == [error, 0.5]
    assert loss.per_sample.tolist() == [error - 0.5, 0.125]  # linear beyond 1
    assert online.rows.grad.tolist() == [[-1.0, -0.5], [0.0, 0.0]]
    assert target.rows.grad is None


def test_the_squared_loss_passes_over_an_action_that_is_masked():
    loss = squared(BATCH, Table([[1, 2], [0, 0]]), Table([[0, 0], [4, 8]], masked=1), PLAIN)
    assert loss.per_sample.tolist() == [2, 0.125]  # (1 + 0.5 · 4 − 1)² / 2


def test_with_value_rescaling_the_error_is_between_squashed_values():
    online, target = Table([[3, 0], [0, 0]], squash=squash), Table([[0, 0], [14, 0]])
    # h(1 + 0.5 · 14) = √9 − 1 + 0.008, and h(3) = √4 − 1 + 0.003.
    assert squared(BATCH, online, target, PLAIN).priority[0].item() == pytest.approx(1.005)


@given(st.floats(-1e6, 1e6, width=32))
def test_rescaling_is_pohlens_and_can_be_undone(value):
    squashed = squash(torch.tensor(value))
    expected = math.copysign(math.sqrt(abs(value) + 1) - 1, value) + value / 1000
    assert squashed.item() == pytest.approx(expected, rel=1e-5, abs=1e-9)
    assert unsquash(squashed).item() == pytest.approx(value, rel=1e-5, abs=1e-9)


def test_c51_moves_the_target_onto_the_atoms_and_reports_what_it_clips():
    online = Table([[[0.25, 0.5, 0.25]] * 2] * 2, atoms=[0, 1, 2])
    target = Table([[[1 / 3] * 3] * 2, [[0.8, 0.1, 0.1], [0.2, 0.4, 0.4]]], atoms=[0, 1, 2])
    loss = categorical(BATCH, online, target, PLAIN)
    # Action 1's atoms go to 1, 1.5 and 2, so the target is (0, 0.4, 0.6). And 2.5 is clipped to 2.
    expected = [0.4 * math.log(0.4 / 0.5) + 0.6 * math.log(0.6 / 0.25), math.log(1 / 0.25)]
    assert loss.per_sample.tolist() == pytest.approx(expected)
    assert loss.metrics["clipped_share"].item() == pytest.approx(0.5)


@given(st.lists(st.integers(-50, 50), min_size=2, max_size=9, unique=True), st.integers(0, 99))
def test_a_projection_onto_any_atoms_is_a_sum_of_triangles(atoms, seed):
    rng, atoms = np.random.default_rng(seed), sorted(atoms)
    values, chances = np.append(rng.uniform(-60, 60, 5), atoms[1]), rng.dirichlet(np.ones(6))
    masses, _ = project(*map(torch.tensor, (values[None], chances[None], np.float64(atoms))))
    triangles = [np.interp(values, atoms, one) @ chances for one in np.eye(len(atoms))]
    np.testing.assert_allclose(masses[0], triangles, atol=1e-12)


def test_the_quantile_loss_tilts_each_error_by_its_level():
    online = Table([[[2, 6], [2.5, 2]], [[0, 0]] * 2])
    target = Table([[[0, 0]] * 2, [[0, 0], [1, 8]]])
    loss = quantile(BATCH, online, target, PLAIN)
    # The targets are 1.5 and 5. At level ¼ the errors are −0.5 and 3, and at ¾ −4.5 and −1.
    first = (0.75 * 0.125 + 0.25 * 2.5 + 0.25 * 4 + 0.25 * 0.5) / 4
    assert loss.per_sample.tolist() == pytest.approx([first, 2 * 0.75 * 0.125 / 4])
    assert loss.priority.tolist() == [0.75, 0.25]


MUNCHAUSEN = AlgorithmSettings(munchausen=True, munchausen_alpha=0.9, munchausen_tau=1)
SOFT = [[0, math.log(3)], [math.log(1), math.log(4)]]  # π is (¼, ¾), and then (⅕, ⅘)


def test_munchausen_adds_the_clipped_log_policy_and_takes_a_soft_maximum():
    wanted = targets(BATCH, None, Table(SOFT), MUNCHAUSEN).values[:, 0]
    # ln ¼ is clipped to −1. The soft value of s' is ln (1 + 4).
    expected = [1 - 0.9 + 0.5 * math.log(5), 2.5 + 0.9 * math.log(0.75)]
    assert wanted.tolist() == pytest.approx(expected)
    masked = targets(BATCH, None, Table(SOFT, masked=1), MUNCHAUSEN).values[0, 0]
    assert masked.item() == pytest.approx(1 - 0.9)


def test_munchausens_distributions_have_the_mean_of_its_scalar_target():
    expected = targets(BATCH, None, Table(SOFT), MUNCHAUSEN).values[:, 0]
    spread = Table(np.array(SOFT)[..., None] + [-1, 1])
    torch.testing.assert_close(targets(BATCH, None, spread, MUNCHAUSEN).values.mean(1), expected)
    chances = Table([[[1 - q / 2, q / 2] for q in row] for row in SOFT], atoms=[0, 2])
    values, probabilities = targets(BATCH, None, chances, MUNCHAUSEN)
    torch.testing.assert_close((values * probabilities).sum(1), expected)


@pytest.mark.parametrize(("other", "error"), [(0.2, 1.5), (1.5, 1.25), (9, 1.0)])
def test_advantage_learning_takes_a_share_of_the_shortfall_up_to_1_off_the_target(other, error):
    """The target is 1 + 0.5 · 3 and Q is 1. The other action is worse, better by 0.5, or by 8."""
    online, target = Table([[1, other], [0, 0]]), Table([[0, 0], [3, 3]])
    settings = AlgorithmSettings(double=False, action_gap=0.5)
    loss = squared(BATCH, online, target, settings)
    loss.per_sample[0].backward()
    assert loss.priority[0].item() == pytest.approx(error)
    assert online.rows.grad[0].tolist() == pytest.approx([-error, 0])
