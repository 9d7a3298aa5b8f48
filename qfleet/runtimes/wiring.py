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
from qfleet.actors.exploration import build_rule
from qfleet.actors.shared_inference import SharedInference
from qfleet.config.instances import Instances
from qfleet.config.resolve import Job
from qfleet.core.board import Board
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import Report
from qfleet.core.board.node_cache import NodeCache
from qfleet.core.frames import FrameCodec
from qfleet.core.heads import CategoricalHead
from qfleet.core.network import QNetwork
from qfleet.core.plugins import load_arrays
from qfleet.core.policy import Policy
from qfleet.core.protocols import Role
from qfleet.core.seeds import stream
from qfleet.core.settings import Settings
from qfleet.core.spaces import Spaces
from qfleet.learner.devices import free_bytes, has_fast_bf16
from qfleet.learner.feed import Feed
from qfleet.learner.frame_cache import FrameCache
from qfleet.learner.inference_server import InferenceServer
from qfleet.learner.learner import Learner
from qfleet.learner.losses import build_loss
from qfleet.learner.support import Support
from qfleet.learner.transfers import Uploader
from qfleet.replay_service.client import ReplayClient, ReplayInserter
from qfleet.replay_service.limiter import RatioLimiter
from qfleet.replay_service.links import ShardLink
from qfleet.replay_service.shard import Shard

_ACTORS_PER_PASS = 4  # of recorded inference: more are seldom waiting at once


def shard_builder(job: Job, first: Report) -> partial[Shard]:
    """It refers to nothing here, so a shard's process need load neither PyTorch nor the task."""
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


def _frames_in_replay(settings: Settings, spaces: Spaces) -> int:
    """A chunk repeats the frames at its edges. A twentieth more is for the starts of episodes."""
    edges = (spaces.stack + settings.algorithm.n_step - 1) / settings.fleet.chunk_steps
    return int(settings.replay.capacity * (1.05 + edges))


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
        if first.role == "evaluator":
            return self._evaluator(heartbeat, rng), heartbeat
        torch.manual_seed(rng.integers(2**63))  # for first weights, and for noise
        build = self._actor if first.role == "actor" else self._learner
        return build(heartbeat, rng, state), heartbeat

    def _actor(self, heartbeat: Heartbeat, rng: np.random.Generator, state: bytes | None) -> Role:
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
            None if Instances(settings).take_turns else settings.eval.every_steps,
            settings.limits.steps,
        )
        precision = settings.learner.precision if has_fast_bf16("cpu") else "fp32"
        policy = self._exploring_policy(precision)
        rule = build_rule(settings.exploration, task.spaces, settings.fleet.envs_per_actor)
        if state:
            load_arrays(rule, state)
        return Actor(
            own,
            task,
            policy,
            SharedInference(policy, settings.fleet.envs_per_actor, self.cache_directory)
            if settings.fleet.shared_inference
            else None,
            rule,
            Earnings(settings.fleet.envs_per_actor, settings.algorithm.gamma, settings.horizon),
            NodeCache(self.board, self.cache_directory),
            ReplayInserter(self.shards, index, incarnation),
            limiter(settings),
            self.board,
            heartbeat,
            rng,
        )

    def _learner(self, heartbeat: Heartbeat, rng: np.random.Generator, state: bytes | None) -> Role:
        settings, spaces = self.job.settings, self.job.task.spaces
        device = torch.device(settings.learner.device)
        if device.type == "cuda" and device.index is not None:
            torch.cuda.set_device(device)
        online = QNetwork(spaces, settings.network).tuned()
        online.head.share(self.job.task.traits.controls)
        if self.job.first_weights:
            online.load_weights(self.job.first_weights)
        online = (online.float() if device.type == "mps" else online).to(device)  # it has no fp64
        return Learner(
            settings.learner,
            online,
            build_loss(settings.algorithm),
            settings.algorithm.conservative,
            Support(settings, head, spaces.actions.count)
            if isinstance(head := online.head, CategoricalHead)
            else None,
            self._feed(heartbeat.report, rng, device),
            limiter(settings),
            self.board,
            heartbeat,
            self._server(device) if settings.fleet.shared_inference else None,
            state,
        )

    def _feed(self, first: Report, rng: np.random.Generator, device: torch.device) -> Feed:
        settings, spaces = self.job.settings, self.job.task.spaces
        beta, updates = settings.replay.beta, settings.replay.beta_rise_updates
        rise = (1 - beta) / updates if updates else 0
        beta = min(beta + rise * first.counts.updates, 1)
        replay = ReplayClient(self.shards, spaces.stack, beta, rng, first.incarnation, rise)
        codec, upload, cache = FrameCodec(spaces), Uploader(device), None
        if settings.learner.frame_cache:
            fitting = free_bytes(device) // 2 // spaces.frame_bytes
            cache = FrameCache(codec, min(_frames_in_replay(settings, spaces), fitting), upload)
        return Feed(replay, codec, settings.learner, upload, cache)

    def _server(self, device: torch.device) -> InferenceServer:
        learner, fleet = self.job.settings.learner, self.job.settings.fleet
        policy = self._exploring_policy(learner.precision)
        policy.network.to(device)
        rows = fleet.envs_per_actor * min(fleet.actors, _ACTORS_PER_PASS)
        return InferenceServer(policy, self.cache_directory, rows if learner.cuda_graph else 0)

    def _exploring_policy(self, precision: str) -> Policy:
        policy = Policy(self.job.task.spaces, self.job.settings.network, precision)
        policy.network.tuned().with_noise()
        return policy

    def _evaluator(self, heartbeat: Heartbeat, rng: np.random.Generator) -> Role:
        settings, task = self.job.settings, self.job.task
        policy = Policy(task.spaces, settings.network)  # in fp32, as `load` gives it
        policy.network.tuned()
        return Evaluator(
            Arena(task, settings.eval),
            policy,
            EvalSchedule(settings.eval, self.job.hardware.cores),
            settings.eval,
            settings.limits,
            self.board,
            heartbeat,
            rng,
        )
