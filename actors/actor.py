"""The actor: steps a vector of environments ε-greedily, and pushes what happened as chunks."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from qfleet.actors.chunk_writer import ChunkWriter
from qfleet.actors.earnings import Earnings
from qfleet.actors.environments import Outcome, Task
from qfleet.actors.exploration import RULES, Persistence, fleet_ranks, indifferent
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import RECENT_EPISODES, Activity, Counts
from qfleet.core.board.node_cache import NodeCache
from qfleet.core.experience import Chunk
from qfleet.core.policy import Policy
from qfleet.core.protocols import Limiter, ReplayWriter
from qfleet.core.seeds import draw_seeds
from qfleet.core.settings import ExplorationSettings, FleetSettings
from qfleet.core.spaces import Array

_CHOICE = np.dtype([("action", int), ("exploratory", bool), ("value", float)])


@dataclass(frozen=True)
class ActorSettings:
    index: int
    instances: range  # the indexes of its environments
    fleet: FleetSettings
    exploration: ExplorationSettings
    n_step: int
    clip_rewards: bool
    starts_warm: bool  # from a saved policy
    step_limit: int | None  # over the whole fleet


class Actor:
    """It looks at the board between chunks, and always finishes a chunk that it has begun."""

    def __init__(
        self,
        settings: ActorSettings,
        task: Task,
        policy: Policy,
        earnings: Earnings,
        weights: NodeCache,
        replay: ReplayWriter,
        limiter: Limiter,
        heartbeat: Heartbeat,
        rng: np.random.Generator,
    ) -> None:
        fleet = settings.fleet
        self._settings = settings
        self._policy, self._earnings, self._weights = policy, earnings, weights
        self._replay, self._limiter = replay, limiter
        self._heartbeat, self._rng = heartbeat, rng
        self._envs = task.open(settings.instances, fleet.silence_seconds)
        self._observation = self._envs.reset(draw_seeds(rng, fleet.envs_per_actor))
        self._ready = np.arange(fleet.envs_per_actor)  # whose observations those are
        self._choices = np.zeros(fleet.envs_per_actor, _CHOICE)  # the last that each was sent
        self._persistence = Persistence(len(self._ready), settings.exploration.longest_repeat_steps)
        self._writer = ChunkWriter(
            task.spaces, self._observation, fleet.chunk_steps, settings.n_step
        )
        self._actors, self._ranks = 0, np.empty(0)  # until the orders say
        self._scores = np.zeros(fleet.envs_per_actor)
        self._recent_returns: deque[float] = deque(maxlen=RECENT_EPISODES)
        inherited = heartbeat.report.counts
        self._env_steps, self._episodes = inherited.env_steps, inherited.episodes
        self._inserts, self._terminations = inherited.inserts, inherited.terminations
        self._unsent: Chunk | None = None
        self._fleet_steps = 0  # exact at a check-in, and an estimate until the next
        self._figures = {"epsilon": 1.0}
        self._in_chunk = self._has_acted = False

    def step(self) -> Activity:
        self._send()
        if not self._in_chunk and (activity := self._check_in()) is not Activity.WORKING:
            return activity
        self._choices[self._ready] = choices = self._choose()
        with self._heartbeat.timing("environment_seconds"):
            self._envs.send(choices["action"])
            outcome = self._envs.receive()
        choices = self._choices[outcome.envs]
        reward = outcome.reward.clip(-1, 1) if self._settings.clip_rewards else outcome.reward
        self._writer.append(choices["action"], choices["exploratory"], reward, outcome)
        self._earnings.record(choices["value"], reward, outcome)
        self._ready, self._observation = outcome.envs, outcome.observation
        self._keep_score(outcome)
        self._in_chunk = not (self._writer.full or self._at_step_limit)
        if not self._in_chunk:
            self._unsent = self._writer.cut()
            self._send()
        return Activity.WORKING

    def close(self) -> None:
        self._envs.close()

    @property
    def _at_step_limit(self) -> bool:
        limit = self._settings.step_limit
        return limit is not None and self._fleet_steps >= limit

    def _send(self) -> None:
        if self._unsent:
            with self._heartbeat.timing("replay_seconds"):
                self._replay.insert(self._unsent)
            self._inserts += self._unsent.transitions
            self._unsent = None

    def _check_in(self) -> Activity:
        counts = Counts(
            self._env_steps, self._episodes, self._inserts, terminations=self._terminations
        )
        figures = self._figures | self._earnings.figures()
        view = self._heartbeat.check_in(counts, figures, self._recent_returns)
        if self._has_acted:  # weights are at their oldest as a chunk ends
            lag = max(view.totals.updates - self._weights.updates, 0)
            self._figures["weights_lag_updates"], self._has_acted = lag, False
        self._fleet_steps = view.totals.env_steps
        index, orders = self._settings.index, view.orders
        if orders.stop or index >= orders.actors or self._at_step_limit:
            return Activity.DONE
        if orders.actors != self._actors:
            self._actors = orders.actors
            self._ranks = fleet_ranks(index, orders.actors, len(self._scores))
        if not self._limiter.may_insert(view.totals, orders):
            return Activity.WAITING
        if newer := self._weights.poll(view.weights_version):
            self._policy.network.load_weights(newer)
        # One that joins a run under way must not pour random play into it.
        is_late = view.totals.updates or self._settings.starts_warm
        return Activity.WAITING if is_late and not self._weights.version else Activity.WORKING

    def _choose(self) -> Array:
        choices, envs = np.zeros(len(self._ready), _CHOICE), self._ready
        if not self._weights.version:  # the warm-up: there is nothing to be greedy about
            q = indifferent(self._policy.spaces, self._observation)
            choices["action"] = self._persistence.choose(envs, q, 1.0, self._rng)
            choices["exploratory"], choices["value"] = True, np.nan
            return choices
        exploration = self._settings.exploration
        epsilon = RULES[exploration.rule](exploration, self._fleet_steps, self._ranks)
        self._figures["epsilon"], self._has_acted = float(epsilon.mean()), True
        q = self._policy.q_values_packed(self._observation)
        choices["action"] = actions = self._persistence.choose(envs, q, epsilon[envs], self._rng)
        choices["exploratory"] = actions != q.argmax(axis=1)
        choices["value"] = q[np.arange(len(q)), actions]
        return choices

    def _keep_score(self, outcome: Outcome) -> None:
        self._env_steps += len(outcome.envs)
        self._heartbeat.meters["env_steps"] += len(outcome.envs)
        self._fleet_steps += len(outcome.envs) * self._actors
        self._terminations += int(np.count_nonzero(outcome.terminal))
        self._scores[outcome.envs] += outcome.reward
        if len(ended := outcome.envs[outcome.ended]):
            self._recent_returns.extend(self._scores[ended].tolist())
            self._episodes += len(ended)
            self._scores[ended] = 0
            self._persistence.end_episodes(ended)
