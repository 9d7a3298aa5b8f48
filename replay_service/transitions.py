"""From raw steps to n-step transitions. All experience takes this one road."""

import numpy as np

from qfleet.core.settings import AlgorithmSettings
from qfleet.core.spaces import Array

TRANSITION = np.dtype(
    [
        ("frame", np.int64),  # the id of the first frame of s
        ("next_frame", np.int64),  # and of s'
        ("action", np.int32),
        ("reward", np.float32),
        ("discount", np.float32),
    ]
)


def build_transitions(steps: Array, algorithm: AlgorithmSettings) -> Array:
    """(s, a, R, discount, s') for each step that starts a transition.

    A return runs for n steps, or up to the end of its episode, or, if asked, up to an exploratory
    action. Only termination makes the discount 0; every other end bootstraps from where it got to.
    """
    gamma = np.where(steps["terminal"], 0.0, algorithm.gamma)
    goes_on = ~(steps["terminal"] | steps["last"])
    if algorithm.stop_at_exploration:
        goes_on[:-1] &= ~steps["exploratory"][1:]

    start = np.flatnonzero(steps["starts"])
    end = start.copy()
    reward, discount = steps["reward"][start].astype(np.float64), gamma[start]
    for _ in range(algorithm.n_step - 1):
        longer = goes_on[end]
        end += longer
        reward += longer * discount * steps["reward"][end]
        discount *= np.where(longer, gamma[end], 1.0)

    frame = steps["frame"]
    transitions = np.empty(len(start), TRANSITION)
    transitions["frame"], transitions["next_frame"] = frame[start], frame[end] + 1
    transitions["action"] = steps["action"][start]
    transitions["reward"], transitions["discount"] = reward, discount
    return transitions


def shifted(transitions: Array, frames: int) -> Array:
    """The same transitions, where frames are numbered from somewhere else."""
    moved = transitions.copy()
    moved["frame"] += frames
    moved["next_frame"] += frames
    return moved


def stack_ids(transitions: Array, stack: int) -> Array:
    """The ids [2, n, stack] of the frames in s and in s'."""
    first = np.stack([transitions["frame"], transitions["next_frame"]])
    ids: Array = first[:, :, np.newaxis] + np.arange(stack)
    return ids
