"""How often to explore, and the ε-greedy choice itself."""

from collections.abc import Callable

import numpy as np

from qfleet.core.settings import ExplorationSettings
from qfleet.core.spaces import MASK, Array, Spaces

# From the fleet's agent steps, and each environment's rank in the fleet from 0 to 1, to its ε.
Rule = Callable[[ExplorationSettings, int, Array], Array]


def decay(settings: ExplorationSettings, env_steps: int, rank: Array) -> Array:
    """One ε for the whole fleet, falling in a straight line."""
    done = min(env_steps / settings.decay_steps, 1.0)
    return np.full(len(rank), (1 - done) * settings.epsilon_start + done * settings.epsilon_end)


def ladder(settings: ExplorationSettings, env_steps: int, rank: Array) -> Array:
    """Ape-X's fixed εᵢ = 0.4^(1 + 7i / (N − 1)), over all N environments (Horgan et al. 2018)."""
    epsilon: Array = settings.ladder_base ** (1 + settings.ladder_exponent * rank)
    return epsilon


RULES: dict[str, Rule] = {"decay": decay, "ladder": ladder}


def fleet_ranks(actor: int, actors: int, envs_per_actor: int) -> Array:
    """Ranks are dealt out in turn, so every actor has explorers and exploiters."""
    return np.linspace(0, 1, actors * envs_per_actor)[actor::actors]


def indifferent(spaces: Spaces, observations: Array) -> Array:
    """The Q-values before there are weights: alike for every action that is allowed."""
    if spaces.masked:
        return np.where(spaces.split(observations)[MASK], 0.0, -np.inf)
    return np.zeros((len(observations), spaces.actions.count))


def epsilon_greedy(
    q: Array, epsilon: Array | float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Actions for Q-values [n, actions], and which were drawn at random. −∞ is never chosen."""
    actions, drawn = q.argmax(axis=1), rng.random(len(q)) < epsilon
    if drawn.any():
        allowed = q[drawn] != -np.inf
        actions[drawn] = np.where(allowed, rng.random(allowed.shape), -1).argmax(axis=1)
    return actions, drawn


class Persistence:
    """Keeps up a random action for a while, which reaches places that dithering never does.

    A spell lasts k steps or more with a chance of 1 / k: εz-greedy (Dabney et al. 2021). Spells
    begin less often to make up for it, so that ε is still the share of steps that are random.
    """

    def __init__(self, envs: int, longest_steps: int) -> None:
        self._longest_steps = longest_steps
        self._mean_steps = float((1 / np.arange(1, longest_steps + 1)).sum())
        self._actions, self._steps_left = np.zeros(envs, int), np.zeros(envs, int)

    def choose(
        self, envs: Array, q: Array, epsilon: Array | float, rng: np.random.Generator
    ) -> Array:
        chance = epsilon / (epsilon + (1 - epsilon) * self._mean_steps)
        actions, drawn = epsilon_greedy(q, chance, rng)
        if self._longest_steps == 1:
            return actions
        kept = self._actions[envs]
        goes_on = (self._steps_left[envs] > 0) & (q[np.arange(len(q)), kept] != -np.inf)
        steps = np.minimum(1 // (1 - rng.random(len(q))), self._longest_steps) * drawn
        self._steps_left[envs] = np.where(goes_on, self._steps_left[envs], steps) - 1
        self._actions[envs] = actions = np.where(goes_on, kept, actions)
        return actions

    def end_episodes(self, envs: Array) -> None:
        self._steps_left[envs] = 0
