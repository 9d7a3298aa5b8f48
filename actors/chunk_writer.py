"""Turns the steps of a vector of environments into chunks."""

import numpy as np

from qfleet.actors.environments import Outcome
from qfleet.core.experience import STEP, Chunk
from qfleet.core.frames import FrameCodec
from qfleet.core.spaces import Array, Spaces


class ChunkWriter:
    """Each environment has a tape of frames: a whole stack where an episode or a chunk begins,
    then one new frame per step. So any stack is a slice of the tape, whatever a reset pads it with.

    A chunk's final n − 1 steps only complete the returns of the steps before them. They come
    again at the head of the next chunk, and start their own transitions there.
    """

    def __init__(self, spaces: Spaces, first: Array, chunk_steps: int, n_step: int) -> None:
        self._spaces = spaces
        self._codec = FrameCodec(spaces)
        self._lookahead = n_step - 1
        self._envs = np.arange(len(first))
        room = chunk_steps + self._lookahead
        self._steps = np.zeros((len(first), room), STEP)
        self._length = 0
        # At worst every step ends an episode. Pages that are never written cost nothing.
        tape_frames = spaces.stack + room * (1 + spaces.stack)
        self._tapes = np.empty((len(first), tape_frames, *spaces.frame_shape), spaces.dtype)
        self._tape_ends = np.zeros(len(first), np.int64)
        self._begin_episodes(self._envs, first)

    @property
    def full(self) -> bool:
        return self._length == self._steps.shape[1]

    def append(self, action: Array, exploratory: Array, reward: Array, outcome: Outcome) -> None:
        step = self._steps[:, self._length]
        step["frame"] = self._tape_ends - self._spaces.stack
        step["action"], step["exploratory"], step["reward"] = action, exploratory, reward
        step["terminal"], step["last"] = outcome.terminal, outcome.ended
        self._length += 1
        self._tapes[self._envs, self._tape_ends] = self._spaces.frames_of(outcome.successor)[:, -1]
        self._tape_ends += 1
        if outcome.ended.any():
            self._begin_episodes(self._envs[outcome.ended], outcome.observation[outcome.ended])

    def cut(self) -> Chunk | None:
        """A chunk of the steps whose returns are complete, if there are any."""
        complete = self._length - self._lookahead
        if complete <= 0:
            return None
        steps = self._steps[:, : self._length].copy()
        steps["starts"][:, :complete] = True
        steps["last"][:, -1] = True
        steps["frame"] += (self._tape_ends.cumsum() - self._tape_ends)[:, np.newaxis]
        frames = np.concatenate([self._tapes[i, : self._tape_ends[i]] for i in self._envs])
        self._drop_steps(complete)
        return Chunk(steps.ravel(), self._codec.pack(frames))

    def _begin_episodes(self, envs: Array, observations: Array) -> None:
        places = self._tape_ends[envs, np.newaxis] + np.arange(self._spaces.stack)
        self._tapes[envs[:, np.newaxis], places] = self._spaces.frames_of(observations)
        self._tape_ends[envs] += self._spaces.stack

    def _drop_steps(self, count: int) -> None:
        kept = self._steps[:, count : self._length].copy()
        self._length -= count
        first = kept["frame"][:, 0].copy() if self._length else self._tape_ends - self._spaces.stack
        kept["frame"] -= first[:, np.newaxis]
        self._steps[:, : self._length] = kept
        for tape, start, end in zip(self._tapes, first, self._tape_ends, strict=True):
            tape[: end - start] = tape[start:end]
        self._tape_ends -= first
