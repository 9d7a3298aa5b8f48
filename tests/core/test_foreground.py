"""The tuned CPU path against PyTorch's own layers."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from qfleet.core.foreground import Foreground
from qfleet.core.kernels import kernel
from qfleet.core.network import QNetwork
from qfleet.core.products import product
from qfleet.core.settings import NetworkSettings
from tests.parts import plain


def scenes(count, sides, sprites, seed=0):
    """A few specks over one background, corners included."""
    rng = np.random.default_rng(seed)
    stacks = np.tile(rng.integers(256, size=sides, dtype=np.uint8), (count, 4, 1, 1))
    places = [rng.integers(size, size=count * sprites) for size in stacks.shape]
    stacks[tuple(places)] = rng.integers(256, size=count * sprites)
    if sprites:
        stacks[0, 0, 0, 0] ^= 255
        stacks[-1, -1, -1, -1] ^= 255
    return {"observation": torch.from_numpy(stacks)}


def twins(torso, observations):
    torch.manual_seed(0)
    sides = tuple(observations["observation"].shape[2:])
    whole = QNetwork(plain(sides, "uint8", 3, stack=4, layout="hw"), NetworkSettings(torso=torso))
    whole.fit(observations, 1)
    return whole, copy.deepcopy(whole).tuned()


def gradient(network, observations, *, penalised=False):
    q = network(observations)
    loss = (q * torch.arange(q.numel()).view_as(q).cos()).sum()
    parameters = list(network.parameters())
    if penalised:
        slopes = torch.autograd.grad(loss, parameters, create_graph=True)
        loss = sum(each.square().sum() for each in slopes)
    return [q, *torch.autograd.grad(loss, parameters, materialize_grads=True)]


def assert_near(got, expected, share):
    for one, other in zip(got, expected, strict=True):
        assert (one - other).norm() <= share * other.norm() + 1e-7


@given(
    torso=st.sampled_from(["smooth", "small", "nature"]),
    sides=st.sampled_from([(84, 84), (36, 44), (40, 52), (50, 45)]),
    sprites=st.sampled_from([0, 1, 5, 25, 500]),
    seed=st.integers(0, 9),
)
def test_values_and_gradients_are_those_of_the_whole_convolutions(torso, sides, sprites, seed):
    observations = scenes(9, sides, sprites, seed)
    whole, tuned = twins(torso, observations)
    assert_near(gradient(tuned, observations), gradient(whole, observations), 2e-3)


def test_in_bf16_it_is_as_near_to_fp32_as_the_whole_convolutions_are():
    observations = scenes(64, (84, 84), 8)
    exact, tuned = twins("small", observations)
    expected, whole = gradient(exact, observations), copy.deepcopy(exact)
    errors = [
        sum(
            (one - other).norm() / other.norm()
            for one, other in zip(
                gradient(each.rounded("bf16"), observations), expected, strict=True
            )
        )
        for each in (whole, tuned)
    ]
    assert errors[1] < 1.5 * errors[0]


def test_a_loss_may_differentiate_a_gradient():
    observations = scenes(9, (84, 84), 5)
    whole, tuned = (gradient(n, observations, penalised=True) for n in twins("small", observations))
    assert_near(tuned, whole, 2e-3)


@pytest.mark.parametrize("change", [lambda seen: seen * 1.5, lambda seen: seen[:0]])
def test_a_loss_may_pass_floats_or_no_pictures_at_all(change):
    observations = scenes(9, (84, 84), 5)
    changed = {"observation": change(observations["observation"])}
    whole, tuned = twins("smooth", observations)
    torch.testing.assert_close(tuned(changed), whole(changed))


def test_a_loss_may_use_torch_func():
    observations = scenes(64, (84, 84), 5)
    whole, tuned = twins("small", observations)
    got = torch.func.grad(lambda own: torch.func.functional_call(tuned, own, observations).sum())(
        dict(tuned.named_parameters())
    )
    assert_near(
        got.values(), torch.autograd.grad(whole(observations).sum(), list(whole.parameters())), 1e-4
    )


def test_a_kernel_works_where_it_cannot_be_cached():
    assert kernel(eval("lambda count: 2 * count"))(3) == 6  # it has no file to keep a cache beside


@pytest.mark.parametrize(
    ("sprites", "offset", "is_sparse"), [(5, 0, True), (2000, 0, False), (5, 0.3, False)]
)
def test_a_busy_picture_or_a_background_between_two_bytes_is_taken_whole(
    sprites, offset, is_sparse
):
    observations = scenes(9, (84, 84), sprites)
    _, tuned = twins("small", observations)
    tuned.encoder.shift += offset * tuned.encoder.scale
    encoded = tuned.encoder(observations["observation"], torch.float32)
    assert isinstance(encoded, Foreground) == is_sparse


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs PyTorch with oneDNN")
def test_a_large_product_and_its_gradients_are_a_linear_layers(monkeypatch):
    monkeypatch.setattr("qfleet.core.products._ONEDNN_PAYS", True)
    torch.manual_seed(0)
    given = [torch.randn(shape, requires_grad=True) for shape in ((70, 300), (500, 300), (500,))]
    got, expected = (
        [outputs := layer(*given), *torch.autograd.grad(outputs.square().sum(), given)]
        for layer in (product, torch.nn.functional.linear)
    )
    assert got[0].grad_fn.name() != expected[0].grad_fn.name()
    assert_near(got, expected, 1e-5)
