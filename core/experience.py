"""The forms that experience takes: chunks from actors, and samples for the learner."""

import math
from dataclasses import dataclass

import numpy as np

from qfleet.core.frames import FrameTable
from qfleet.core.spaces import Array

STEP = np.dtype(
    [
        # s is the stack that begins at this frame of the chunk; s' begins one frame later.
        ("frame", np.int32),
        ("action", np.int32),  # counted from 0
        ("reward", np.float32),
        ("exploratory", np.bool_),  # not the policy's greedy action
        ("terminal", np.bool_),  # nothing after this step adds to a return
        ("last", np.bool_),  # the next step in the chunk does not follow on from this one
        ("starts", np.bool_),  # begins a transition here; otherwise it does in the next chunk
    ]
)


@dataclass(frozen=True)
class Chunk:
    """Runs of raw steps with all the frames that they need."""

    steps: Array  # of STEP
    blocks: Array  # see FrameCodec

    @property
    def transitions(self) -> int:
        return int(self.steps["starts"].sum())


@dataclass(frozen=True)
class Sample:
    """One minibatch of transitions (s, a, R, discount, s') on its way to the learner.

    It names its frames instead of holding stacks. Frames travel compressed, and an id means the
    same frame for the whole run, so whoever has a block already need not be sent it again.
    """

    keys: Array  # [n], to send priorities back
    frame_ids: Array  # [2, n, stack]: s and s'
    action: Array
    reward: Array
    discount: Array
    weight: Array  # for importance sampling; the largest in a whole batch is 1
    frames: FrameTable

    def rows(self, rows: Array | slice) -> Sample:
        return Sample(
            self.keys[rows],
            self.frame_ids[:, rows],
            self.action[rows],
            self.reward[rows],
            self.discount[rows],
            self.weight[rows],
            self.frames,
        )

    def split(self, parts: int) -> list[Sample]:
        size = math.ceil(len(self.keys) / parts)
        return [self.rows(slice(at, at + size)) for at in range(0, len(self.keys), size)]
