"""How often to explore, and the ε-greedy choice itself."""

from collections.abc import Callable

import numpy as np

from qfleet.core.settings import ExplorationSettings
from qfleet.core.spaces import Array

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


def epsilon_greedy(
    q: Array, epsilon: Array | float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Actions for Q-values [n, actions], and which of them are not the greedy ones."""
    count, choices = q.shape
    greedy = q.argmax(axis=1)
    actions = np.where(rng.random(count) < epsilon, rng.integers(choices, size=count), greedy)
    return actions, actions != greedy
