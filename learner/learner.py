"""The learner: updates the online network, syncs the target, and broadcasts its weights."""

import math

import torch
from torch import Tensor

from qfleet.core.board import Board
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import Activity, Counts, Weights
from qfleet.core.experience import Sample
from qfleet.core.network import QNetwork
from qfleet.core.protocols import Limiter
from qfleet.core.settings import LearnerSettings
from qfleet.learner.feed import Feed
from qfleet.learner.gradients import Gradients
from qfleet.learner.losses import LossFunction
from qfleet.learner.precision import MixedNetwork
from qfleet.learner.target import TargetNetwork

_NORMALIZING_OBSERVATIONS = 1024


def learning_rate(settings: LearnerSettings, updates: int) -> float:
    done = min(updates / settings.learning_rate_decay_updates, 1.0)
    return settings.learning_rate * (1 - done + done * settings.learning_rate_end_share)


class Learner:
    def __init__(
        self,
        settings: LearnerSettings,
        online: QNetwork,
        loss: LossFunction,
        feed: Feed,
        limiter: Limiter,
        board: Board,
        heartbeat: Heartbeat,
    ) -> None:
        self._settings = settings
        self._feed, self._limiter = feed, limiter
        self._board, self._heartbeat = board, heartbeat
        self._online = MixedNetwork(online, settings.precision)
        self._target = TargetNetwork(
            online, settings.precision, settings.target_sync_updates, settings.target_tau
        )
        self._parameters: list[Tensor] = list(online.parameters())
        self._gradients = Gradients(
            self._online,
            feed.to_device,
            lambda batch: loss(batch, self._online.working, self._target.working),
            settings.slices,
        )
        self._optimizer = torch.optim.Adam(
            self._parameters, settings.learning_rate, eps=settings.adam_epsilon, fused=True
        )
        self._broadcast = online if settings.broadcast == "online" else self._target.exact
        self._updates = self._version = self._fleet_steps = 0
        self._figures: dict[str, Tensor] = {}  # on the device: reading one would wait for it

    def step(self) -> Activity:
        if self._feed.drained and (activity := self._check_in()) is not Activity.WORKING:
            return activity
        priority = self._update(self._feed.next())
        self._feed.reprioritize(priority)
        if self._target.follow(self._updates):
            self._publish(self._broadcast)
        return Activity.WORKING

    def close(self) -> None:
        self._gradients.close()

    def _update(self, sample: Sample) -> Tensor:
        priority, figures = self._gradients.compute(sample)
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._settings.max_gradient_norm)
        self._optimizer.param_groups[0]["lr"] = learning_rate(self._settings, self._updates)
        self._optimizer.step()
        self._online.refresh()
        self._updates += 1
        self._heartbeat.meters["updates"] += 1
        self._figures = {**figures, "gradient_norm": norm}
        return priority

    def _check_in(self) -> Activity:
        counts = Counts(samples=self._updates * self._settings.batch_size, updates=self._updates)
        view = self._heartbeat.check_in(counts, self._checked_figures())
        self._fleet_steps = view.totals.env_steps
        if view.orders.stop:
            self._publish(self._online.exact, last=True)
            return Activity.DONE
        earned = self._limiter.updates_earned(view.totals)
        if earned and not self._version:
            self._online.exact.encoder.fit(self._feed.observations(_NORMALIZING_OBSERVATIONS))
            self._online.refresh()
            self._target.copy_online()
            self._publish(self._broadcast)
        with self._heartbeat.timing("replay_seconds"):
            self._feed.advance(earned)
        return Activity.WAITING if self._feed.drained else Activity.WORKING

    def _checked_figures(self) -> dict[str, float]:
        figures = {name: float(value) for name, value in self._figures.items()}
        if not all(map(math.isfinite, figures.values())):
            raise FloatingPointError(
                f"Learning diverged by update {self._updates}: {figures}. "
                "Lower learner.learning_rate, or scale the rewards down."
            )
        return figures

    def _publish(self, network: QNetwork, *, last: bool = False) -> None:
        self._checked_figures()  # weights that have diverged must not replace good ones
        self._version += 1
        self._board.publish_weights(
            Weights(self._version, self._fleet_steps, self._updates, last, network.dump_weights())
        )
