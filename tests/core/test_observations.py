import itertools
import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from qfleet.core.observations import MisfitError, read_mask
from qfleet.core.spaces import Actions

AXES = st.lists(st.lists(st.booleans(), min_size=2, max_size=4), min_size=2, max_size=3)


@given(AXES)
def test_a_mask_by_axis_allows_the_combinations_of_the_choices_that_it_allows(axes):
    counts = tuple(map(len, axes))
    assume(sum(counts) != math.prod(counts))
    actions = Actions(counts, (0,) * len(counts), (len(counts),))
    joint = list(map(all, itertools.product(*axes)))
    assert actions.table.tolist() == list(map(list, itertools.product(*map(range, counts))))
    for form in (
        tuple(map(np.int8, axes)),
        axes,
        np.concatenate(axes),
        joint,
        np.reshape(joint, counts),
    ):
        assert read_mask(actions, form).tolist() == joint


@pytest.mark.parametrize(
    ("mask", "words"),
    [([1, 0, 0, 1], "could be"), ([2, 0], "other than 0 and 1"), ([1, 0], "shape")],
)
def test_a_mask_that_could_mean_two_things_is_refused(mask, words):
    with pytest.raises(MisfitError, match=words):
        read_mask(Actions((2, 2), (0, 0), (2,)), mask)
