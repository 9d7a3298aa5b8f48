import json
import pickle

import numpy as np
import pytest
import safetensors.numpy
import torch

from qfleet.config.choices import flatten
from qfleet.config.resolve import resolve
from qfleet.core.errors import BadInputError
from qfleet.core.policy import Policy
from qfleet.core.policy_file import read_policy
from qfleet.core.settings import NetworkSettings
from qfleet.core.spaces import Actions, Part, Spaces
from tests.parts import plain
from tests.problems import SIGHTS

LINEAR = NetworkSettings(torso="linear", dueling=False)


@pytest.fixture
def table():
    """States 10 and 11, and the actions -1, 0 and 1."""
    policy = Policy(
        Spaces((Part((), "int64", counts=(2,), starts=(10,)),), Actions((3,), (-1,))), LINEAR
    )
    policy.network.head.linear.weight.data = torch.tensor([[5.0, 0.0], [1.0, 2.0], [3.0, 4.0]])
    return policy


def test_states_and_actions_keep_the_environments_own_numbers(table):
    assert table.q_values(10).tolist() == [5, 1, 3]
    assert (table.act(10), table.act(np.int64(11))) == (-1, 1)
    assert table.act_batch([11, 10]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("observation", "cause"), [(12, "from 10 to 11"), ([10, 11], "shape"), (10.5, "float64")]
)
def test_an_observation_that_does_not_fit_is_refused(table, observation, cause):
    with pytest.raises(BadInputError, match=cause):
        table.act(observation)


def test_read_only_and_reversed_arrays_are_taken():
    policy = Policy(plain((3,), "float32"), LINEAR)
    backwards = np.array([3, 2, 1], np.float32)[::-1]
    backwards.flags.writeable = False
    assert policy.q_values(backwards).tolist() == policy.q_values([1, 2, 3]).tolist()


def test_making_a_policy_leaves_the_callers_random_stream_alone():
    before = torch.get_rng_state()
    Policy(plain((3,), "float32"), LINEAR)
    assert torch.equal(torch.get_rng_state(), before)


def _tensors(metadata):
    return safetensors.numpy.save({"w": np.zeros(2)}, metadata)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps({"a": 1}), "Cannot read"),
        (b"", "Cannot read"),
        (_tensors(None), "not a policy that qfleet saved"),
        (_tensors({"qfleet": json.dumps({"format": 99})}), "newer qfleet"),
    ],
)
def test_a_file_that_is_not_a_policy_is_refused(tmp_path, content, cause):
    (tmp_path / "policy").write_bytes(content)
    with pytest.raises(BadInputError, match=cause):
        read_policy(tmp_path / "policy")


@pytest.mark.parametrize("torso", ["smooth", "nature", "small", "impala", "grid", "mlp"])
def test_one_observation_gets_the_values_that_it_does_in_a_batch(torso):
    side, rng = 10 if torso == "grid" else 84, np.random.default_rng(0)
    policy = Policy(plain((side, side), "uint8", 5, 4, layout="hw"), NetworkSettings(torso=torso))
    stacks = rng.integers(256, size=(5, 4, side, side), dtype=np.uint8)
    policy.network.fit({"observation": torch.from_numpy(stacks)}, value_unit=8)
    stacks[1] = 0
    batch = policy.q_values_batch(stacks)
    for each in (policy, policy, pickle.loads(pickle.dumps(policy))):
        np.testing.assert_allclose(list(map(each.q_values, stacks)), batch, rtol=1e-3, atol=1e-5)
    mask = np.arange(5) != batch[0].argmax()
    assert policy.act(stacks[0], mask) == batch[0].argsort()[-2]


@pytest.mark.parametrize("head", ["scalar", "c51", "qr", "iqn"])
@pytest.mark.parametrize("sight", SIGHTS)
def test_so_does_one_of_any_kind_after_another_has_been_taped(sight, head):
    family = {"head": head, "noisy": True, "value_rescaling": True}
    settings = {"env.kwargs.sight": sight, "runtime": "inline", "network": family}
    job = resolve("tests.problems:Quiz", flatten(settings))
    policy, seen = (
        Policy(job.task.spaces, job.settings.network),
        list(map(SIGHTS[sight][1], (0, 1, 0))),
    )
    with torch.inference_mode():
        one_by_one = list(map(policy.q_values, seen))
    np.testing.assert_allclose(one_by_one, policy.q_values_batch(seen), rtol=1e-3, atol=1e-5)
