"""Control: learns q̂(s, a) = wₐ·x(s) while acting ε-greedily on it. With no features, a table."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypedDict, Unpack

import gymnasium as gym
import numpy as np

from qfleet.core.errors import BadInputError
from qfleet.core.spaces import Array
from qfleet.textbook.episodes import MOST_STEPS, Endings, Episode, Game, Step
from qfleet.textbook.features import Checked, Features, OneHot
from qfleet.textbook.prediction import first_visits
from qfleet.textbook.schedules import Schedule, value_at
from qfleet.textbook.updates import DivergedError, Growth, gradient_step


class Options(TypedDict, total=False):
    alpha: Schedule
    epsilon: Schedule
    features: Features
    seed: int
    most_steps: int  # of an episode


@dataclass(frozen=True)
class Control:
    """As a function of a state, it is the greedy policy."""

    w: Array  # [actions, features]
    features: Checked
    returns: Array  # of each episode, while exploring
    lengths: Array
    first_actions: Array
    diverged: bool
    action_start: int = 0

    def __call__(self, state: Any, mask: Array | None = None) -> int:
        return int(_masked(self.values(state), mask).argmax()) + self.action_start

    def best_of(self, state: Any, actions: Array) -> int:
        return int(actions[self.values(state)[actions - self.action_start].argmax()])

    def values(self, state: Any) -> Array:
        return np.asarray(self.w @ self.features(state))

    @property
    def q(self) -> Array:
        """[states, actions], where the features are one-hot."""
        return self.w.T


def sarsa(
    env: gym.Env[Any, Any], episodes: int, gamma: float, **options: Unpack[Options]
) -> Control:
    """The target is r + γ · q(s', a'), for the action a' that is taken next."""
    return _Agent(env, gamma, options).run(episodes, _td(lambda now: now.q[now.action]))


def expected_sarsa(
    env: gym.Env[Any, Any], episodes: int, gamma: float, **options: Unpack[Options]
) -> Control:
    """The target is r + γ · Σ π(a' | s') · q(s', a'), where π is ε-greedy."""

    def expected(now: _Moment) -> float:
        allowed = now.q[now.q > -np.inf]
        return float((1 - now.epsilon) * allowed.max() + now.epsilon * allowed.mean())

    return _Agent(env, gamma, options).run(episodes, _td(expected))


def q_learning(
    env: gym.Env[Any, Any], episodes: int, gamma: float, **options: Unpack[Options]
) -> Control:
    """The target is r + γ · max q(s', ·), whatever is taken next."""
    return _Agent(env, gamma, options).run(episodes, _td(lambda now: now.q.max()))


def double_q_learning(
    env: gym.Env[Any, Any], episodes: int, gamma: float, **options: Unpack[Options]
) -> Control:
    """Two estimates. At each step one learns: it chooses a', and the other values that."""

    def others_value(now: _Moment) -> float:
        best = _masked(now.learner @ now.x, now.step.allowed).argmax()
        return float(now.other[best] @ now.x)

    return _Agent(env, gamma, options, estimates=2).run(episodes, _td(others_value))


def monte_carlo_control(
    env: gym.Env[Any, Any],
    episodes: int,
    gamma: float,
    *,
    first_visit: bool = True,
    **options: Unpack[Options],
) -> Control:
    """The target is the return G, once the episode is over."""

    def learn(agent: _Agent) -> Episode:
        moments = [agent.see(agent.game.reset())]
        while not moments[-1].step.ended:
            moments.append(agent.see(agent.game.step(moments[-1].action)))
        episode, last = _episode_of(moments), moments[-1]
        returns = episode.returns(gamma, last.q[last.action])
        pairs = ((each.step.state, each.action) for each in moments[:-1])
        for t in first_visits(pairs) if first_visit else range(len(returns)):
            gradient_step(agent.w[0, moments[t].action], moments[t].x, returns[t], agent.alpha)
        return episode

    return _Agent(env, gamma, options).run(episodes, learn)


class _Moment(NamedTuple):
    step: Step
    x: Array
    q: Array  # −∞ where masked
    action: int  # the ε-greedy choice
    epsilon: float
    learner: Array  # the weights to update, and the other ones where there are two
    other: Array


def _td(next_value: Callable[[_Moment], float]) -> Callable[[_Agent], Episode]:
    """An episode of w ← w + α · (r + γ · next value − q(s, a)) · x(s)."""

    def learn(agent: _Agent) -> Episode:
        moments = [now := agent.see(agent.game.reset())]
        while not now.step.ended:
            after = agent.see(step := agent.game.step(now.action))
            target = step.reward + (0 if step.terminated else agent.gamma * next_value(after))
            gradient_step(after.learner[now.action], now.x, target, agent.alpha)
            moments[-1] = now._replace(x=after.x[:0])  # an episode need not hold its features
            moments.append(now := after)
        return _episode_of(moments)

    return learn


class _Agent:
    def __init__(
        self, env: gym.Env[Any, Any], gamma: float, options: Options, estimates: int = 1
    ) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise BadInputError(
                f"There is no option {unknown.pop()!r}. There are "
                f"{', '.join(Options.__annotations__)}."
            )
        self.game = Game(env, options.get("seed", 0), options.get("most_steps", MOST_STEPS))
        self.gamma, self._options, self._endings = gamma, options, Endings(gamma)
        self._x = Checked(options["features"] if "features" in options else _table(env))
        self.w = np.zeros((estimates, self.game.actions, len(self._x(self.game.reset().state))))
        self.alpha = self._epsilon = 0.0

    def run(self, episodes: int, learn: Callable[[_Agent], Episode]) -> Control:
        log, growth = [], Growth(self.w, self.gamma)
        try:
            for number in range(episodes):
                self.alpha = value_at(self._options.get("alpha", 0.1), number, "alpha")
                self._epsilon = value_at(self._options.get("epsilon", 0.1), number, "epsilon", 1)
                episode = learn(self)
                log.append((sum(episode.rewards), len(episode.actions), episode.actions[0]))
                self._endings.see(len(episode.actions), episode.terminated)
                growth.see(episode.rewards)
            self._endings.conclude()
            diverged = growth.has_run_away(self.w, self._x.largest)
        except DivergedError:
            diverged = True
        returns, lengths, firsts = np.reshape(log, (-1, 3)).T
        start, w = self.game.first_action, self.w.mean(axis=0)
        return Control(
            w, self._x, returns, lengths.astype(int), firsts.astype(int) + start, diverged, start
        )

    def see(self, step: Step) -> _Moment:
        """Ties between actions are broken at random."""
        x, rng, allowed = (
            self._x(step.state),
            self.game.rng,
            None if step.terminated else step.allowed,
        )
        turn = int(len(self.w) > 1 and rng.random() < 0.5)
        learner, other = self.w[turn], self.w[turn - 1]
        q = _masked(learner @ x if len(self.w) == 1 else (learner + other) @ x / 2, allowed)
        action = self.game.any_action(allowed if rng.random() < self._epsilon else q == q.max())
        return _Moment(step, x, q, action, self._epsilon, learner, other)


def _episode_of(moments: list[_Moment]) -> Episode:
    steps = [moment.step for moment in moments]
    actions, rewards = [each.action for each in moments[:-1]], [each.reward for each in steps[1:]]
    return Episode([each.state for each in steps], actions, rewards, steps[-1].terminated)


def _masked(q: Array, allowed: Array | None) -> Array:
    return q if allowed is None else np.where(allowed, q, -np.inf)


def _table(env: gym.Env[Any, Any]) -> Features:
    """A state of several integers has the row that `np.ravel_multi_index` gives it."""
    space = env.observation_space
    if isinstance(space, gym.spaces.Discrete):
        one_hot, start = OneHot(int(space.n)), int(space.start)
        return lambda state: one_hot(state - start)
    if isinstance(space, gym.spaces.MultiDiscrete):
        counts, starts = space.nvec.ravel().tolist(), space.start.ravel()
    elif isinstance(space, gym.spaces.Tuple) and all(
        isinstance(part, gym.spaces.Discrete) for part in space
    ):
        counts, starts = [int(part.n) for part in space], np.array([part.start for part in space])
    else:
        raise BadInputError(
            f"A table needs Discrete states, a Tuple of them or MultiDiscrete ones, not {space}.\n"
            "Give features, such as TileCoding."
        )
    one_hot = OneHot(math.prod(counts))
    return lambda state: one_hot(int(np.ravel_multi_index(np.ravel(state) - starts, counts)))
