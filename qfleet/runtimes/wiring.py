"""Builds each role and hands it its collaborators, in the same way for every runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from qfleet.actors.actor import Actor, ActorSettings
from qfleet.actors.arena import Arena
from qfleet.actors.earnings import Earnings
from qfleet.actors.evaluator import EvalSchedule, Evaluator
from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.board.heartbeat import Heartbeat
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
from qfleet.replay_service.client import ReplayClient
from qfleet.replay_service.limiter import RatioLimiter
from qfleet.replay_service.links import ShardLink
from qfleet.replay_service.shard import Shard


def working_roles(settings: Settings) -> list[tuple[str, int]]:
    """The name and index of each role that has a work loop."""
    actors = [("actor", index) for index in range(settings.fleet.actors)]
    return [*actors, ("learner", 0), ("evaluator", 0)]


def shard_builders(job: Job) -> list[partial[Shard]]:
    """They refer to nothing here, so a shard's process loads neither PyTorch nor the task."""
    settings = job.settings
    shards = settings.fleet.shards
    return [
        partial(
            Shard,
            index,
            (settings.replay.capacity + index) // shards,  # these add up to the capacity
            settings.replay.alpha,
            job.task.spaces,
            settings.algorithm,
            stream(settings.seed, "shard", index),
        )
        for index in range(shards)
    ]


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
    device: str  # as the learner's process knows it

    def build(self, role: str, index: int) -> tuple[Role, Heartbeat]:
        heartbeat = Heartbeat(self.board, role, index)
        builders = {"actor": self._actor, "learner": self._learner, "evaluator": self._evaluator}
        return builders[role](index, heartbeat), heartbeat

    def _actor(self, index: int, heartbeat: Heartbeat) -> Role:
        settings, task = self.job.settings, self.job.task
        own = ActorSettings(
            index,
            settings.fleet,
            settings.exploration,
            settings.algorithm.n_step,
            settings.env.clip_rewards,
            settings.limits.steps,
        )
        precision = settings.learner.precision if has_fast_bf16("cpu") else "fp32"
        return Actor(
            own,
            task,
            Policy(task.spaces, settings.network, precision),
            Earnings(settings.fleet.envs_per_actor, settings.algorithm.gamma, settings.horizon),
            NodeCache(self.board, self.cache_directory),
            self._replay_client(index),
            limiter(settings),
            heartbeat,
            stream(settings.seed, "actor", index),
        )

    def _learner(self, index: int, heartbeat: Heartbeat) -> Role:
        settings, spaces = self.job.settings, self.job.task.spaces
        device = torch.device(self.device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            online = QNetwork(spaces, settings.network).to(device)
        return Learner(
            settings.learner,
            online,
            partial(dqn_loss, settings=settings.algorithm),
            Feed(self._replay_client(index), FrameCodec(spaces), settings.learner, device),
            limiter(settings),
            self.board,
            heartbeat,
        )

    def _evaluator(self, index: int, heartbeat: Heartbeat) -> Role:
        settings, task = self.job.settings, self.job.task
        return Evaluator(
            Arena(task, settings.eval),
            Policy(task.spaces, settings.network),  # in fp32, as `load` gives it
            EvalSchedule(settings.eval, self.job.hardware.cores),
            settings.eval.episodes,
            settings.limits.score,
            self.board,
            heartbeat,
            stream(settings.seed, "evaluator", index),
        )

    def _replay_client(self, index: int) -> ReplayClient:
        settings = self.job.settings
        rng = stream(settings.seed, "replay client", index)
        stack = self.job.task.spaces.stack
        return ReplayClient(self.shards, stack, settings.replay.beta, rng, first_shard=index)
