"""Builds each role and hands it its collaborators, in the same way for every runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from qfleet.actors.actor import Actor, ActorSettings
from qfleet.actors.arena import Arena
from qfleet.actors.earnings import Earnings
from qfleet.actors.evaluator import EvalSchedule, Evaluator
from qfleet.config.instances import Instances
from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import Report
from qfleet.core.board.node_cache import NodeCache
from qfleet.core.frames import FrameCodec
from qfleet.core.network import QNetwork
from qfleet.core.policy import Policy
from qfleet.core.protocols import Role
from qfleet.core.seeds import stream
from qfleet.core.settings import Settings
from qfleet.learner.devices import has_fast_bf16
from qfleet.learner.feed import Feed
from qfleet.learner.learner import Learner
from qfleet.learner.losses import dqn_loss
from qfleet.replay_service.client import ReplayClient, ReplayInserter
from qfleet.replay_service.limiter import RatioLimiter
from qfleet.replay_service.links import ShardLink
from qfleet.replay_service.shard import Shard


def shard_builder(job: Job, first: Report) -> partial[Shard]:
    """It refers to nothing here, so a shard's process loads neither PyTorch nor the task."""
    settings = job.settings
    return partial(
        Shard,
        first.incarnation,
        (settings.replay.capacity + first.index) // settings.fleet.shards,  # these add up to it
        settings.replay.alpha,
        job.task.spaces,
        settings.algorithm,
        stream(settings.seed, "shard", first.incarnation),
    )


def limiter(settings: Settings) -> RatioLimiter:
    return RatioLimiter.for_fleet(
        settings.replay, settings.learner, settings.fleet, settings.limits.updates
    )


@dataclass(frozen=True)
class Wiring:
    job: Job
    board: Board
    shards: Sequence[ShardLink]
    cache_directory: Path  # on each machine

    def build(self, first: Report, state: bytes | None = None) -> tuple[Role, Heartbeat]:
        """Each incarnation has random streams of its own, so none replays what another did."""
        heartbeat = Heartbeat(self.board, first)
        rng = stream(self.job.settings.seed, first.role, first.incarnation)
        if first.role == "learner":
            return self._learner(heartbeat, rng, state), heartbeat
        build = self._actor if first.role == "actor" else self._evaluator
        return build(heartbeat, rng), heartbeat

    def _actor(self, heartbeat: Heartbeat, rng: np.random.Generator) -> Role:
        index, incarnation = heartbeat.report.index, heartbeat.report.incarnation
        settings, task = self.job.settings, self.job.task
        own = ActorSettings(
            index,
            Instances(settings).of_actor(index),
            settings.fleet,
            settings.exploration,
            settings.algorithm.n_step,
            settings.env.clip_rewards,
            bool(settings.learner.warm_start),
            settings.limits.steps,
        )
        precision = settings.learner.precision if has_fast_bf16("cpu") else "fp32"
        return Actor(
            own,
            task,
            Policy(task.spaces, settings.network, precision),
            Earnings(settings.fleet.envs_per_actor, settings.algorithm.gamma, settings.horizon),
            NodeCache(self.board, self.cache_directory),
            ReplayInserter(self.shards, index, incarnation),
            limiter(settings),
            heartbeat,
            rng,
        )

    def _learner(self, heartbeat: Heartbeat, rng: np.random.Generator, state: bytes | None) -> Role:
        settings, spaces = self.job.settings, self.job.task.spaces
        device = torch.device(settings.learner.device)
        incarnation = heartbeat.report.incarnation
        torch.manual_seed(stream(settings.seed, "network", incarnation).integers(2**63))
        online = QNetwork(spaces, settings.network)
        if self.job.first_weights:
            online.load_weights(self.job.first_weights)
        online = (online.float() if device.type == "mps" else online).to(device)  # it has no fp64
        replay = ReplayClient(self.shards, spaces.stack, settings.replay.beta, rng, incarnation)
        return Learner(
            settings.learner,
            online,
            partial(dqn_loss, settings=settings.algorithm),
            Feed(replay, FrameCodec(spaces), settings.learner, device),
            limiter(settings),
            self.board,
            heartbeat,
            state,
        )

    def _evaluator(self, heartbeat: Heartbeat, rng: np.random.Generator) -> Role:
        settings, task = self.job.settings, self.job.task
        return Evaluator(
            Arena(task, settings.eval),
            Policy(task.spaces, settings.network),  # in fp32, as `load` gives it
            EvalSchedule(settings.eval, self.job.hardware.cores),
            settings.eval,
            settings.limits.score,
            self.board,
            heartbeat,
            rng,
        )
