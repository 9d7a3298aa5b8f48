"""Exploration rules: from Q-values to the actions that an actor takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qfleet.core.errors import BadInputError
from qfleet.core.plugins import plug_in
from qfleet.core.settings import ExplorationSettings
from qfleet.core.spaces import MASK, Array, Spaces


@dataclass(frozen=True)
class Situation:
    """What a rule knows of the n environments that wait for an action."""

    q: Array  # [n, actions]: −∞ where masked
    envs: Array  # [n]: which of the actor's environments they are
    rank: Array  # [n]: each one's place in the whole fleet, from 0 to 1
    is_first: Array  # [n]: whether its episode begins here
    env_steps: int  # of the whole fleet
    rng: np.random.Generator
    spaces: Spaces
    packed: Array

    @cached_property
    def observation(self) -> dict[str, Array]:
        """Each part [n, ...] by name. One that has no name is called `observation`."""
        return self.spaces.split(self.packed)


# Actions [n] counted from 0, alone or with some metrics.
type Rule = Callable[[Situation], Array | tuple[Array, Mapping[str, float]]]


class Decay:
    """ε-greedy, with one ε for the whole fleet that falls in a straight line."""

    def __init__(self, settings: ExplorationSettings, envs: int) -> None:
        self._settings = settings
        self._persistence = Persistence(envs, settings.longest_repeat_steps)

    def __call__(self, now: Situation) -> tuple[Array, dict[str, float]]:
        epsilon = self.epsilon(now.env_steps, now.rank)
        return self._persistence.choose(now, epsilon), {"epsilon": float(epsilon.mean())}

    def epsilon(self, env_steps: int, rank: Array) -> Array:
        settings, done = self._settings, _done(self._settings, env_steps)
        return np.full(len(rank), (1 - done) * settings.epsilon_start + done * settings.epsilon_end)


class Ladder(Decay):
    """Ape-X's fixed εᵢ = 0.4^(1 + 7i / (N − 1)), over all N environments (Horgan et al. 2018)."""

    def epsilon(self, env_steps: int, rank: Array) -> Array:
        epsilon: Array = self._settings.ladder_base ** (1 + self._settings.ladder_exponent * rank)
        return epsilon


def boltzmann(now: Situation, settings: ExplorationSettings) -> tuple[Array, dict[str, float]]:
    """Draws from softmax(Q / T), where the temperature T falls by the same factor at every step."""
    done = _done(settings, now.env_steps)
    temperature = settings.temperature_start ** (1 - done) * settings.temperature_end**done
    noise = now.rng.gumbel(size=now.q.shape)
    return (now.q / temperature + noise).argmax(axis=1), {"temperature": temperature}


def _done(settings: ExplorationSettings, env_steps: int) -> float:
    return min(max(env_steps - settings.decay_after_steps, 0) / settings.decay_steps, 1.0)


def build_rule(settings: ExplorationSettings, spaces: Spaces, envs: int) -> Rule:
    built_in = {"decay": Decay, "ladder": Ladder, "boltzmann": boltzmann}
    offers = {"settings": settings, "spaces": spaces, "envs": envs}
    return plug_in(settings.rule, built_in, settings.kwargs, **offers)  # type: ignore[arg-type]


def ask(rule: Rule, now: Situation) -> tuple[Array, Mapping[str, float]]:
    """Checks the answer: an action out of range would hang an emulator."""
    answer = rule(now)
    chosen, metrics = answer if isinstance(answer, tuple) else (answer, {})
    actions, (count, choices) = np.asarray(chosen), now.q.shape
    if actions.shape != (count,) or actions.dtype.kind not in "iu":
        raise BadInputError(
            f"exploration.rule gave {actions.dtype}{list(actions.shape)} for {count} environments."
        )
    listed = actions.tolist()
    if min(listed) < 0 or max(listed) >= choices:
        raise BadInputError(
            f"exploration.rule gave {listed}, and actions go from 0 to {choices - 1}."
        )
    if now.spaces.masked and (now.q[np.arange(count), actions] == -np.inf).any():
        raise BadInputError("exploration.rule chose an action that is masked, whose value is −∞.")
    return actions, metrics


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

    def choose(self, now: Situation, epsilon: Array | float) -> Array:
        envs, q, rng = now.envs, now.q, now.rng
        chance = epsilon / (epsilon + (1 - epsilon) * self._mean_steps)
        actions, drawn = epsilon_greedy(q, chance, rng)
        if self._longest_steps == 1:
            return actions
        kept, left = self._actions[envs], self._steps_left[envs]
        goes_on = (left > 0) & ~now.is_first & (q[np.arange(len(q)), kept] != -np.inf)
        steps = np.minimum(1 // (1 - rng.random(len(q))), self._longest_steps) * drawn
        self._steps_left[envs] = np.where(goes_on, left, steps) - 1
        self._actions[envs] = actions = np.where(goes_on, kept, actions)
        return actions
