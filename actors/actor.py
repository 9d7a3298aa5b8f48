"""The actor: explores in a vector of environments, and pushes what happened as chunks."""

import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from qfleet.actors.chunk_writer import ChunkWriter
from qfleet.actors.earnings import Earnings
from qfleet.actors.environments import Outcome, Task
from qfleet.actors.exploration import Persistence, Rule, Situation, ask, fleet_ranks, indifferent
from qfleet.actors.shared_inference import SharedInference
from qfleet.core.board import Board
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import RECENT_EPISODES, Activity, Counts, View
from qfleet.core.board.node_cache import NodeCache
from qfleet.core.experience import Chunk
from qfleet.core.plugins import as_figures, dump_arrays, has_state
from qfleet.core.policy import Policy
from qfleet.core.protocols import Limiter, ReplayWriter
from qfleet.core.seeds import draw_seeds
from qfleet.core.settings import ExplorationSettings, FleetSettings
from qfleet.core.spaces import Array

_RULE_STATE_SECONDS = 2  # so a checkpoint's is about that old at most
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
    evaluation_steps: int | None  # the period of a fixed protocol
    step_limit: int | None  # over the whole fleet


class Actor:
    """It looks at the board between chunks, and always finishes a chunk that it has begun."""

    def __init__(
        self,
        settings: ActorSettings,
        task: Task,
        policy: Policy,
        shared: SharedInference | None,
        rule: Rule,
        earnings: Earnings,
        weights: NodeCache,
        replay: ReplayWriter,
        limiter: Limiter,
        board: Board,
        heartbeat: Heartbeat,
        rng: np.random.Generator,
    ) -> None:
        fleet = settings.fleet
        self._settings = settings
        self._policy, self._earnings, self._weights = policy, earnings, weights
        self._shared = shared
        self._rule, self._replay, self._limiter = rule, replay, limiter
        self._board, self._heartbeat, self._rng = board, heartbeat, rng
        self._next_post_at = 0.0
        self._envs = task.open(settings.instances, fleet.silence_seconds)
        self._observation = self._envs.reset(draw_seeds(rng, fleet.envs_per_actor))
        self._ready = np.arange(fleet.envs_per_actor)  # whose observations those are
        self._is_first = np.ones(fleet.envs_per_actor, bool)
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
        self._figures: dict[str, float] = {}
        self._metrics: Mapping[str, float] = {}  # the rule's latest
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
        self._ready, self._observation, self._is_first = (
            outcome.envs,
            outcome.observation,
            outcome.ended,
        )
        self._keep_score(outcome)
        self._in_chunk = not (self._writer.full or self._at_step_limit)
        if not self._in_chunk:
            self._unsent = self._writer.cut()
            self._send()
        return Activity.WORKING

    def close(self) -> None:
        if self._shared:
            self._shared.close()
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
        figures = self._figures | self._earnings.figures() | as_figures(self._metrics, ("epsilon",))
        view = self._heartbeat.check_in(counts, figures, self._recent_returns)
        if self._has_acted:  # weights are at their oldest as a chunk ends
            lag = max(view.totals.updates - self._weights.updates, 0)
            self._figures["weights_lag_updates"], self._has_acted = lag, False
        self._fleet_steps = view.totals.env_steps
        index, orders = self._settings.index, view.orders
        is_done = orders.stop or index >= orders.actors or self._at_step_limit
        self._post_rule_state(is_last=is_done)
        if is_done:
            return Activity.DONE
        if orders.actors != self._actors:
            self._actors = orders.actors
            self._ranks = fleet_ranks(index, orders.actors, len(self._scores))
        if not self._limiter.may_insert(view.totals, orders) or self._awaits_evaluator(view):
            return Activity.WAITING
        if newer := self._weights.poll(view.weights_version):
            self._policy.network.load_weights(newer)
        # One that joins a run under way must not pour random play into it.
        is_late = view.totals.updates or self._settings.starts_warm
        return Activity.WAITING if is_late and not self._weights.version else Activity.WORKING

    def _awaits_evaluator(self, view: View) -> bool:
        """Under a fixed protocol, until it has taken the weights that are due."""
        period = self._settings.evaluation_steps
        return bool(period and view.weights_version and view.totals.is_evaluation_due(period))

    def _post_rule_state(self, *, is_last: bool) -> None:
        if has_state(self._rule) and (is_last or time.monotonic() >= self._next_post_at):
            self._next_post_at = time.monotonic() + _RULE_STATE_SECONDS
            own = self._heartbeat.report
            self._board.post_rule_state(own.index, own.incarnation, dump_arrays(self._rule))

    def _choose(self) -> Array:
        choices, spaces = np.zeros(len(self._ready), _CHOICE), self._policy.spaces
        if not self._weights.version:  # the warm-up: there is nothing to be greedy about
            choices["action"] = self._persistence.choose(
                self._situation(indifferent(spaces, self._observation)), 1
            )
            choices["exploratory"], choices["value"] = True, np.nan
            self._metrics = {"epsilon": 1.0}
            return choices
        q = (self._shared or self._policy).q_values_packed(self._observation)
        q.flags.writeable, self._has_acted = False, True
        actions, self._metrics = ask(self._rule, self._situation(q))
        choices["action"], choices["value"] = actions, q[np.arange(len(q)), actions]
        choices["exploratory"] = actions != q.argmax(axis=1)
        return choices

    def _situation(self, q: Array) -> Situation:
        envs, spaces = self._ready, self._policy.spaces
        return Situation(
            q,
            envs,
            self._ranks[envs],
            self._is_first,
            self._fleet_steps,
            self._rng,
            spaces,
            self._observation,
        )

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
