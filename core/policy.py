"""The one policy that actors, the evaluator and users all act with."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from qfleet.core.errors import BadInputError
from qfleet.core.factories import is_factory
from qfleet.core.frozen import frozen
from qfleet.core.network import Observations, QNetwork
from qfleet.core.observations import (
    MisfitError,
    check_values,
    find_mask,
    look_up,
    read_mask,
    read_part,
)
from qfleet.core.settings import NetworkSettings
from qfleet.core.spaces import MASK, Array, Spaces


class Policy:
    """Greedy in a Q-network. It takes observations as the environment gives them.

    `mask` is for an environment that gives its action mask apart from the observation. A batch
    is a list of observations, or arrays with one more axis, as a vector environment gives them.
    """

    def __init__(self, spaces: Spaces, settings: NetworkSettings, precision: str = "fp32") -> None:
        self.spaces = spaces
        with torch.random.fork_rng(devices=[]):  # the caller's random stream is not ours to use
            self.network = QNetwork(spaces, settings).rounded(precision)
        self.network.requires_grad_(False).eval()
        self._has_own_torso = is_factory(settings.torso)
        self._frozen: dict[bool, Callable[[Observations], torch.Tensor]] = {}

    def act(self, observation: Any, mask: Any = None) -> Any:
        """The best action, as the environment accepts it: an int, or for several axes an array."""
        action = self._best(self._read(observation, mask, ()), self._value_of_one)[0]
        return action if action.ndim else int(action)

    def act_batch(self, observations: Any, masks: Any = None) -> Array:
        return self._best(self._read_batch(observations, masks), self._values)

    def q_values(self, observation: Any, mask: Any = None) -> Array:
        """A value for each action in `spaces.actions.table`: −∞ for one that is masked."""
        q: Array = self._value_of_one(self._read(observation, mask, ()))[0]
        return q

    def q_values_batch(self, observations: Any, masks: Any = None) -> Array:
        return self._values(self._read_batch(observations, masks))

    def distribution(self, observation: Any) -> tuple[Array, Array]:
        """The values [actions, k] that each action's return may take, and their probabilities."""
        tensors = {
            name: torch.from_numpy(each) for name, each in self._read(observation, None, ()).items()
        }
        _, values, logs, _ = self.network.predict(tensors)
        probabilities = torch.full_like(values, 1 / values.shape[2]) if logs is None else logs.exp()
        return (values[0] * self.network.value_unit).numpy(), probabilities[0].numpy()

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Array, None]:
        """As in Stable-Baselines3, for one observation or a batch. It is always greedy."""
        if self._leading(observation):
            return self.act_batch(observation, action_masks), None
        return np.asarray(self.act(observation, action_masks)), None

    def q_values_packed(self, observations: Array) -> Array:
        """For observations as they travel inside a run, which have been checked."""
        return self._values(self.spaces.split(observations))

    @property
    def device(self) -> torch.device:
        """The CPU, unless the network has been moved, which only batches allow."""
        return self.network.value_unit.device

    @torch.inference_mode()
    def _values(self, arrays: dict[str, Array]) -> Array:
        tensors = {name: torch.from_numpy(each).to(self.device) for name, each in arrays.items()}
        values: Array = (self.network(tensors) * self.network.value_unit).cpu().numpy()
        return values

    def _value_of_one(self, arrays: dict[str, Array]) -> Array:
        """From the weights as they were at the first such call."""
        if self._has_own_torso:
            return self._values(arrays)
        tensors, masked = (
            {name: torch.from_numpy(each) for name, each in arrays.items()},
            MASK in arrays,
        )
        if masked not in self._frozen:
            self._frozen[masked] = frozen(self.network, tensors)
        values: Array = self._frozen[masked](tensors).numpy()
        return values

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_frozen": {}}

    def _best(self, arrays: dict[str, Array], values: Callable[[dict[str, Array]], Array]) -> Array:
        if self.spaces.masked and MASK not in arrays:
            raise BadInputError(
                "This policy was trained with action masks, and without one it could choose an "
                f'action that is not allowed.\nPass it: policy.act(observation, info["{MASK}"]).'
            )
        actions: Array = self.spaces.actions.table[values(arrays).argmax(axis=1)]
        return actions

    def _leading(self, observation: Any) -> tuple[int, ...]:
        """The axes of a batch, before those of one observation."""
        part = self.spaces.parts[0]
        try:
            if (
                isinstance(observation, list)
                and part.keys
                and isinstance(observation[0], dict | tuple)
            ):
                return (len(observation),)
            shape = np.shape(look_up(observation, part.keys))
        except ValueError, IndexError:  # which reading it will put into words
            return ()
        return shape[:1] if len(shape) > len(self.spaces.stack_shape) + len(part.shape) else ()

    def _read_batch(self, observations: Any, masks: Any) -> dict[str, Array]:
        if isinstance(observations, list) and observations:
            pairs = zip(
                observations, [None] * len(observations) if masks is None else masks, strict=True
            )
            each = [self._read(observation, mask, ()) for observation, mask in pairs]
            return {name: np.concatenate([one[name] for one in each]) for name in each[0]}
        return self._read(observations, masks, self._leading(observations) or (1,))

    def _read(self, observation: Any, mask: Any, batch: tuple[int, ...]) -> dict[str, Array]:
        """Always with the axis of a batch, and in memory of its own."""
        spaces, leading = self.spaces, (*batch, *self.spaces.stack_shape)
        try:
            arrays = {part.name: read_part(part, observation, leading) for part in spaces.parts}
            check_values(spaces, arrays)
            if mask is not None:
                arrays[MASK] = read_mask(spaces.actions, mask, batch)
            elif spaces.mask_keys:
                masks = find_mask(spaces, observation, leading)
                arrays[MASK] = masks[..., -1, :] if spaces.stack > 1 else masks
            if MASK in arrays and not arrays[MASK].any(axis=-1).all():
                raise MisfitError(f"an {MASK} that allows no action")
        except MisfitError as error:
            stacks = f"\nStack with FrameStackObservation(env, {spaces.stack})." * (
                spaces.stack > 1
            )
            raise BadInputError(
                f"This policy was given {error}.\nIt takes {spaces}, unscaled. `act` and "
                "`q_values` take one observation; `act_batch` and `q_values_batch` take several."
                + stacks
            ) from None
        return {name: (each if batch else each[None]).copy() for name, each in arrays.items()}
