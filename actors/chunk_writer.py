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
        room = chunk_steps + self._lookahead
        self._steps = np.zeros((len(first), room), STEP)
        self._lengths = np.zeros(len(first), np.int64)  # environments need not keep in step
        # At worst every step ends an episode. Pages that are never written cost nothing.
        tape_frames = spaces.stack + room * (1 + spaces.stack)
        self._tapes = np.empty((len(first), tape_frames, *spaces.frame_shape), spaces.dtype)
        self._tape_ends = np.zeros(len(first), np.int64)
        self._begin_episodes(np.arange(len(first)), first)

    @property
    def full(self) -> bool:
        return bool(self._lengths.max() == self._steps.shape[1])

    def append(self, action: Array, exploratory: Array, reward: Array, outcome: Outcome) -> None:
        envs, step = outcome.envs, np.zeros(len(action), STEP)
        lengths, tape_ends = self._lengths[envs], self._tape_ends[envs]
        step["frame"] = tape_ends - self._spaces.stack
        step["action"], step["exploratory"], step["reward"] = action, exploratory, reward
        step["terminal"], step["last"] = outcome.terminal, outcome.ended
        self._steps[envs, lengths] = step
        self._tapes[envs, tape_ends] = self._spaces.frames_of(outcome.successor)[:, -1]
        self._lengths[envs], self._tape_ends[envs] = lengths + 1, tape_ends + 1
        if outcome.ended.any():
            self._begin_episodes(envs[outcome.ended], outcome.observation[outcome.ended])

    def cut(self) -> Chunk | None:
        """A chunk of the steps whose returns are complete, if there are any."""
        envs = np.flatnonzero(self._lengths > self._lookahead)
        if not len(envs):
            return None
        steps, tape_ends = self._steps[envs], self._tape_ends[envs]
        steps_after = self._lengths[envs, np.newaxis] - 1 - np.arange(steps.shape[1])
        steps["starts"] = steps_after >= self._lookahead
        steps["last"] |= steps_after == 0
        steps["frame"] += (tape_ends.cumsum() - tape_ends)[:, np.newaxis]
        frames = np.concatenate([self._tapes[env, : self._tape_ends[env]] for env in envs])
        for env in envs.tolist():
            self._keep_lookahead(env)
        return Chunk(steps[steps_after >= 0], self._codec.pack(frames))

    def _begin_episodes(self, envs: Array, observations: Array) -> None:
        places = self._tape_ends[envs, np.newaxis] + np.arange(self._spaces.stack)
        self._tapes[envs[:, np.newaxis], places] = self._spaces.frames_of(observations)
        self._tape_ends[envs] += self._spaces.stack

    def _keep_lookahead(self, env: int) -> None:
        length, end = self._lengths[env], self._tape_ends[env]
        kept = self._steps[env, length - self._lookahead : length].copy()
        first = kept["frame"][0] if len(kept) else end - self._spaces.stack
        kept["frame"] -= first
        self._steps[env, : len(kept)] = kept
        self._tapes[env, : end - first] = self._tapes[env, first:end]
        self._lengths[env], self._tape_ends[env] = len(kept), end - first
