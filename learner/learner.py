"""The learner: updates the online network, syncs the target, and broadcasts its weights."""

import math

import numpy as np
import torch
from torch import Tensor

from qfleet.core.board import Board
from qfleet.core.board.heartbeat import Heartbeat
from qfleet.core.board.messages import VERSIONS_PER_LEARNER, Activity, Counts, LearnerState, Weights
from qfleet.core.experience import Sample
from qfleet.core.network import QNetwork
from qfleet.core.protocols import Limiter
from qfleet.core.settings import LearnerSettings
from qfleet.core.spaces import Array
from qfleet.learner.batch import Batch
from qfleet.learner.conservative import conservative
from qfleet.learner.feed import Feed
from qfleet.learner.figures import Figures
from qfleet.learner.gradients import Gradients, Results
from qfleet.learner.graphs import Graphed
from qfleet.learner.inference_server import InferenceServer
from qfleet.learner.losses import Loss, LossFunction
from qfleet.learner.optimizers import build_optimizer, learning_rate, set_learning_rate
from qfleet.learner.precision import MixedNetwork, trainable
from qfleet.learner.state import State
from qfleet.learner.support import Support
from qfleet.learner.target import TargetNetwork

_NORMALIZING_OBSERVATIONS = 1024
_USUAL_UNITS = (0.25, 4.0)  # rewards of these sizes are left as they are


def value_unit(rewards: Array) -> float:
    """About the size of a reward, as a power of two. It is below 1 only if all of them are."""
    sizes = np.abs(rewards[rewards != 0])
    size = min(max(sizes.mean(), 1), sizes.max()) if len(sizes) else 1
    return 1.0 if _USUAL_UNITS[0] <= size <= _USUAL_UNITS[1] else 2.0 ** round(math.log2(size))


class Learner:
    def __init__(
        self,
        settings: LearnerSettings,
        online: QNetwork,
        loss: LossFunction,
        caution: float,
        support: Support | None,
        feed: Feed,
        limiter: Limiter,
        board: Board,
        heartbeat: Heartbeat,
        server: InferenceServer | None = None,
        state: bytes | None = None,
    ) -> None:
        """`caution` weighs the conservative term. `state` is an earlier learner's, and goes with
        the counts that this one inherits."""
        self._settings, self._loss, self._caution = settings, loss, caution
        self._feed, self._limiter, self._support = feed, limiter, support
        self._board, self._heartbeat, self._server = board, heartbeat, server
        self._online = MixedNetwork(online, settings.precision)
        self._target = TargetNetwork(
            online, settings.precision, settings.target_sync_updates, settings.target_tau
        )
        own = (
            trainable(loss.to(online.value_unit.device))
            if isinstance(loss, torch.nn.Module)
            else {}
        )
        named = trainable(online) | {f"loss/{name}": each for name, each in own.items()}
        self._parameters = list(named.values())
        self._gradients = Gradients(
            self._online,
            feed.to_device,
            self._loss_of,
            settings.slices,
            list(own.values()),
        )
        self._optimizer = build_optimizer(settings, self._parameters)
        device = online.value_unit.device
        self._graphed = Graphed(self._update_held, device) if settings.cuda_graph else None
        self._held: Batch | None = None  # the memory that the graph reads
        self._broadcast = online if settings.broadcast == "online" else self._target.exact
        self._state = State(online, self._target.exact, loss, self._optimizer, named)
        if state:
            self._state.load(state)
            self._online.refresh()
            self._target.refresh()
        first = heartbeat.report
        self._incarnation = first.incarnation
        self._updates, self._samples = first.counts.updates, first.counts.samples
        self._published = self._states_posted = self._fleet_steps = 0
        self._is_fitted = bool(self._updates or settings.warm_start)
        feed.value_unit = float(online.value_unit)
        self._figures = Figures()

    def step(self) -> Activity:
        if self._feed.drained and (activity := self._check_in()) is not Activity.WORKING:
            return activity
        priority = self._update(self._feed.next())
        self._feed.reprioritize(priority)
        self._target.follow(self._updates)
        if self._updates % self._settings.broadcast_period == 0:
            self._publish(self._broadcast)
        return Activity.WORKING

    def close(self) -> None:
        self._gradients.close()
        if self._server:
            self._server.close()

    def _loss_of(self, batch: Batch) -> Loss:
        online = self._online.working
        loss = Loss(*self._loss(batch, online, self._target.working))
        return conservative(loss, batch, online, self._caution) if self._caution else loss

    def _update(self, sample: Sample) -> Tensor:
        if self._support and self._support.widen(sample, self._feed.value_unit):
            self._refresh_from_online()
        set_learning_rate(self._optimizer, learning_rate(self._settings, self._updates))
        if self._graphed:
            self._held = self._feed.to_device(sample).copied_to(self._held)
            priority, self._figures.latest = self._graphed()
            priority = priority.clone()  # only the latest figures are ever read
        else:
            priority, self._figures.latest = self._descend(*self._gradients.compute(sample))
        self._updates += 1
        self._samples += len(sample.keys)
        self._heartbeat.meters["updates"] += 1
        return priority

    def _update_held(self) -> Results:
        assert self._held
        return self._descend(*self._gradients.compute_whole(self._held))

    def _descend(self, priority: Tensor, figures: dict[str, Tensor]) -> Results:
        norm = torch.nn.utils.clip_grad_norm_(self._parameters, self._settings.max_gradient_norm)
        self._optimizer.step()
        self._online.refresh()
        return priority, {**figures, "gradient_norm": norm}

    def _check_in(self) -> Activity:
        counts = Counts(samples=self._samples, updates=self._updates)
        figures = self._figures.read(self._feed.value_unit) | {"states_posted": self._states_posted}
        view = self._heartbeat.check_in(counts, figures)
        self._fleet_steps = view.totals.env_steps
        if view.orders.stop:
            # A hard copy is only older than the online network, but an average plays better.
            averages = self._settings.target_tau < 1
            self._publish(self._broadcast if averages else self._online.exact, last=True)
            self._post_state()
            return Activity.DONE
        if view.orders.states_asked > self._states_posted:
            self._post_state()
            self._states_posted = view.orders.states_asked
        owed = self._limiter.updates_earned(view.totals, view.orders) - self._updates
        if owed > 0 and not self._is_fitted:
            self._fit()
        if self._is_fitted and not (self._published and view.weights_version):
            self._publish(self._broadcast)  # the first version, or the board has lost its own
        with self._heartbeat.timing("replay_seconds"):
            self._feed.advance(owed)
        return Activity.WAITING if self._feed.drained else Activity.WORKING

    def _fit(self) -> None:
        sample = self._feed.look(_NORMALIZING_OBSERVATIONS)
        unit = self._feed.value_unit = self._settings.value_unit or value_unit(sample.reward)
        self._online.exact.fit(self._feed.to_device(sample).observation, unit)
        if self._support:
            self._support.fit(sample, unit)
        self._refresh_from_online()
        self._is_fitted = True

    def _refresh_from_online(self) -> None:
        self._online.refresh()
        self._target.copy_online()

    def _post_state(self) -> None:
        data = self._state.dump()
        self._board.post_state(LearnerState(self._incarnation, self._updates, self._samples, data))

    def _publish(self, network: QNetwork, *, last: bool = False) -> None:
        self._figures.check()  # weights that have diverged must not replace good ones
        version = self._incarnation * VERSIONS_PER_LEARNER + self._published + 1
        data = network.dump_weights()
        self._board.publish_weights(Weights(version, self._fleet_steps, self._updates, last, data))
        self._published += 1
        if self._server:
            self._server.follow(data)
