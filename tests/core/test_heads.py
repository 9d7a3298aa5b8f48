import math

import pytest
import torch

from qfleet.core.heads import build_head
from qfleet.core.layers import NoisyLinear
from qfleet.core.network import QNetwork
from qfleet.core.settings import NetworkSettings
from tests.parts import plain


def test_the_dueling_head_adds_centred_advantages_to_the_value():
    head = build_head(4, 3, NetworkSettings(dueling=True))
    head.linear.weight.data = torch.eye(4)
    # V = 10 and A = (1, 2, 6), whose mean is 3.
    assert head(torch.tensor([[10.0, 1.0, 2.0, 6.0]])).tolist() == [[8.0, 9.0, 13.0]]


@pytest.mark.parametrize("kind", ["scalar", "qr"])
def test_an_advantage_spreads_to_the_actions_that_press_the_same_control(kind):
    atoms = None if kind == "scalar" else 2
    head = build_head(1, 4, NetworkSettings(head=kind, atoms=atoms, shared_advantages=True))
    head.share([(False, False), (False, True), (True, False), (True, True)])
    head.linear.bias.data.view(5, -1)[4] = 4
    # The sum over controls that is nearest to (0, 0, 0, 4) is (−1, 1, 1, 3). Both have a mean of 1.
    wanted = 0.3 * torch.tensor([-1, -1, -1, 3]) + 0.9 * torch.tensor([-2, 0, 0, 2])
    torch.testing.assert_close(head(torch.zeros(1, 1))[0], wanted)


@pytest.mark.parametrize("rescales", [False, True])
@pytest.mark.parametrize("kind", ["scalar", "c51", "qr", "iqn"])
def test_a_q_value_is_the_mean_of_its_distribution(kind, rescales):
    torch.manual_seed(0)
    head = build_head(5, 3, NetworkSettings(head=kind, value_rescaling=rescales)).eval()
    features = 30 * torch.randn(4, 5)
    _, values, logs, _ = head.predict(features)
    mean = values.mean(dim=2) if logs is None else (values * logs.exp()).sum(dim=2)
    torch.testing.assert_close(head(features), mean)


def test_noise_has_the_factorised_size_and_is_off_outside_training():
    torch.manual_seed(0)
    layer, inputs = NoisyLinear(4, 1, scale=0.5), torch.ones(1, 4)
    with torch.no_grad():
        draws, mean = torch.cat([layer(inputs) for _ in range(4000)]), layer.eval()(inputs)
    assert mean == torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    each = math.sqrt(2 / math.pi)  # the variance of sign(x) · √|x|
    assert draws.var() == pytest.approx(0.25**2 * each * (4 * each + 1), rel=0.1)
    assert draws.mean() == pytest.approx(mean.item(), abs=0.03)


@pytest.mark.parametrize(("width", "pool", "features"), [(1, False, 3872), (2, True, 2304)])
def test_the_impala_torso_has_fifteen_convolutions_and_the_published_features(
    width, pool, features
):
    settings = NetworkSettings(torso="impala", impala_width=width, impala_pool=pool)
    network = QNetwork(plain((84, 84), "uint8", 6, 4, layout="hw"), settings)
    assert sum(isinstance(each, torch.nn.Conv2d) for each in network.modules()) == 15
    assert network.torso[1].in_features == features
    assert network({"observation": torch.zeros(2, 4, 84, 84, dtype=torch.uint8)}).shape == (2, 6)
