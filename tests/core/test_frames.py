import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from qfleet.core.frames import FrameCodec, FrameTable
from tests.parts import plain


@given(
    frame_shape=st.sampled_from([(), (3,), (40, 40), (84, 84), (210, 160, 3)]),
    dtype=st.sampled_from(["uint8", "float32", "float64", "bool"]),
    stack=st.sampled_from([1, 4]),
    count=st.integers(4, 40),
)
def test_any_frames_come_back_byte_for_byte(frame_shape, dtype, stack, count):
    shape = (stack, *frame_shape) if stack > 1 else frame_shape
    codec = FrameCodec(plain(frame_shape, dtype, stack=stack))
    rng = np.random.default_rng(count)
    frames = (rng.random((count, *frame_shape)) * 200 - 50).round(1).clip(0).astype(dtype)
    ids = rng.integers(count - stack + 1, size=(2, 19, 1)) + np.arange(stack)
    wanted = codec.blocks_of(ids)

    unpacked = codec.unpack(FrameTable(wanted, codec.pack(frames)[wanted]), ids)

    assert unpacked.shape == (2, 19, *shape)
    assert unpacked.dtype == dtype
    assert unpacked.tobytes() == frames[ids].tobytes()
