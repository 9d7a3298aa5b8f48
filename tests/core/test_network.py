import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dctn

from qfleet.core.layers import Convolution
from qfleet.core.network import QNetwork
from qfleet.core.settings import NetworkSettings
from qfleet.core.smooth import MotionConvolution, Waves
from qfleet.core.stack_kernel import normalize_stacks
from tests.parts import plain

ATARI = plain((84, 84), "uint8", 18, stack=4, layout="hw")


def pictures(count=8):
    return torch.from_numpy(np.random.default_rng(0).integers(256, size=(count, 4, 84, 84))).byte()


@given(st.sampled_from([(8, 4), (4, 2), (3, 1)]), st.integers(8, 20), st.integers(8, 20))
def test_the_folded_convolution_is_the_plain_one(window, height, width):
    torch.manual_seed(0)
    layer, images = Convolution(3, 5, *window), torch.randn(2, height, width, 3)
    expected = torch.conv2d(images.permute(0, 3, 1, 2), layer.weight, layer.bias, window[1]).relu()
    torch.testing.assert_close(layer(images), expected.permute(0, 2, 3, 1))


def test_the_nature_network_has_the_papers_layers():
    network = QNetwork(ATARI, NetworkSettings(torso="nature", dueling=False))
    layers = [(4 * 8 * 8, 32), (32 * 4 * 4, 64), (64 * 3 * 3, 64), (64 * 7 * 7, 512), (512, 18)]
    expected = sum((inputs + 1) * outputs for inputs, outputs in layers)
    assert sum(parameter.numel() for parameter in network.parameters()) == expected


@pytest.mark.parametrize("torso", ["smooth", "nature", "small", "impala", "mlp", "linear"])
def test_bf16_gives_fp32_q_values_close_to_those_of_fp32(torso):
    torch.manual_seed(0)
    exact, fast = (
        QNetwork(ATARI, NetworkSettings(torso=torso)).rounded(p) for p in ("fp32", "bf16")
    )
    exact.encoder.fit(pictures())
    fast.load_weights(exact.dump_weights())
    q = exact({"observation": pictures()})
    torch.testing.assert_close(
        fast({"observation": pictures()}), q, rtol=0, atol=0.03 * q.abs().max().item()
    )


def test_the_normaliser_travels_with_the_weights():
    spaces, settings = plain((2,), "float64"), NetworkSettings(torso="mlp")
    sender, receiver = QNetwork(spaces, settings), QNetwork(spaces, settings)
    sender.encoder.fit(torch.tensor([[4000.0, 7.0], [5000.0, 7.0], [6000.0, 7.0]]))
    receiver.load_weights(sender.dump_weights())
    # The first element has mean 5000 and deviation 1000. The second was always 7.
    encoded = receiver.encoder(torch.tensor([[7000.0, 21.0]]).double(), torch.float32)
    torch.testing.assert_close(encoded, torch.tensor([[2.0, 2.0]]))


def test_encoding_leaves_the_callers_image_as_it_was():
    spaces = plain((40, 40, 3), "float32", layout="hwc")
    network, images = QNetwork(spaces, NetworkSettings(torso="small")), torch.rand(3, 40, 40, 3)
    network.encoder.fit(images)
    before = images.clone()
    network({"observation": images})
    assert torch.equal(images, before)


@given(height=st.integers(1, 50), width=st.integers(1, 50), scale=st.sampled_from([1, 1 / 64, 0.3]))
def test_the_one_pass_kernel_gives_the_bits_that_pytorch_does(height, width, scale):
    torch.manual_seed(0)
    stacks, shift = pictures()[:, :, :height, :width], torch.randn(height, width, 4)
    expected = (shift + stacks.permute(0, 2, 3, 1) * scale).bfloat16()
    assert torch.equal(
        normalize_stacks(stacks, shift, torch.tensor(scale), torch.bfloat16), expected
    )


def test_the_smooth_torsos_first_layer_weighs_the_mean_frame_and_each_change():
    layer = MotionConvolution(6, 1, 1, 1, frames=3)  # two colours
    layer.weight.data = torch.tensor([1.0, 0, 10, 0, 0, 100]).view(1, 6, 1, 1)
    frames = torch.tensor([[1.0, 5], [2, 5], [6, 8]])
    # 1.5 · the first colour's mean, 2 · its first change, and 2 · the other colour's second.
    assert layer(frames.view(1, 1, 1, 6)).item() == pytest.approx(
        1.5 * 3 + 10 * 2 * 1 + 100 * 2 * 3
    )


def test_waves_are_the_lowest_frequencies_of_the_cosine_transform():
    features = np.random.default_rng(0).standard_normal((2, 9, 7, 3), np.float32)
    expected = dctn(features, axes=(1, 2))[:, :5, :4] / 8  # SciPy doubles along each axis
    got = Waves(9, 7)(torch.from_numpy(features))
    np.testing.assert_allclose(got, expected.reshape(2, -1), atol=1e-5)
