"""The one policy that actors, the evaluator and users all act with."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from qfleet.core.errors import BadInputError
from qfleet.core.network import QNetwork
from qfleet.core.settings import NetworkSettings
from qfleet.core.spaces import Array, Spaces


class Policy:
    """Greedy in a Q-network, on the CPU. It takes observations as the environment gives them."""

    def __init__(self, spaces: Spaces, settings: NetworkSettings, precision: str = "fp32") -> None:
        self.spaces = spaces
        with torch.random.fork_rng(devices=[]):  # the caller's random stream is not ours to use
            self.network = QNetwork(spaces, settings).rounded(precision).requires_grad_(False)

    def act(self, observation: ArrayLike) -> int:
        """The best action for one observation, as the environment accepts it."""
        return int(self.act_batch(np.asarray(observation)[np.newaxis])[0])

    def q_values(self, observation: ArrayLike) -> Array:
        """One value per action, in the order of the actions."""
        q: Array = self.q_values_batch(np.asarray(observation)[np.newaxis])[0]
        return q

    def act_batch(self, observations: ArrayLike) -> Array:
        actions: Array = self.q_values_batch(observations).argmax(axis=1)
        return actions + self.spaces.actions.start

    def q_values_batch(self, observations: ArrayLike) -> Array:
        """[n, actions] for observations [n, *shape]."""
        with torch.inference_mode():
            q: Array = self.network(torch.from_numpy(self._checked(observations))).numpy()
        return q

    def _checked(self, observations: ArrayLike) -> Array:
        batch, spaces = np.asarray(observations), self.spaces
        if batch.ndim == 0 or batch.shape[1:] != spaces.shape:
            raise BadInputError(
                f"This policy takes observations of shape {spaces.shape}, not {batch.shape[1:]}. "
                "`act` and `q_values` take one; `act_batch` and `q_values_batch` take several."
            )
        if batch.dtype.kind == "f" and np.dtype(spaces.dtype).kind != "f":
            raise BadInputError(
                f"This policy takes {spaces.dtype} observations, not {batch.dtype}. "
                "Pass them as the environment gives them: the policy does its own scaling."
            )
        if spaces.states:
            first, end = spaces.states.start, spaces.states.start + spaces.states.count
            if ((batch < first) | (batch >= end)).any():
                raise BadInputError(f"This policy's states go from {first} to {end - 1}.")
        return np.require(batch, spaces.dtype, ["C_CONTIGUOUS", "WRITEABLE"])
