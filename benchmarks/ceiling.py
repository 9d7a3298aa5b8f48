"""The most steps a second that these cores could give, from each part timed alone on one."""

import copy
import time
from collections.abc import Callable

import numpy as np
import torch

from qfleet.config.resolve import Job
from qfleet.core import linux
from qfleet.core.policy import Policy
from qfleet.learner.batch import Batch
from qfleet.learner.losses import build_loss

PLAYED_STEPS = 150  # at random, for pictures of a game under way


def seconds_each(work: Callable[[], object], items: int, budget_seconds: float = 2.0) -> float:
    work()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < budget_seconds:
        work()
        calls += 1
    return elapsed / calls / items


def ceiling(job: Job) -> float:
    """No transport, no replay, no waiting: only the emulator, inference and updates."""
    settings, spaces = job.settings, job.task.spaces
    count, size = settings.fleet.envs_per_actor, settings.learner.batch_size
    torch.set_num_threads(1)
    linux.keep_freed_memory()
    envs, rng = job.task.open(range(count)), np.random.default_rng(0)
    envs.reset(np.arange(count))

    def step() -> np.ndarray:
        envs.send(rng.integers(spaces.actions.count, size=count))
        return envs.receive().observation

    seen = np.concatenate([step() for _ in range(PLAYED_STEPS)])
    observations = seen[-count:]
    stacks, ones = {"observation": torch.from_numpy(rng.choice(seen, size))}, torch.ones(size)
    batch, loss = (
        Batch(stacks, ones.long(), ones, ones, stacks, ones),
        build_loss(settings.algorithm),
    )
    policy = Policy(spaces, settings.network, settings.learner.precision)
    target = policy.network.tuned()
    target.fit(stacks, 1)
    online = copy.deepcopy(target).requires_grad_()
    optimizer = torch.optim.Adam(online.parameters(), fused=True)

    def update() -> None:
        optimizer.zero_grad()
        loss(batch, online, target).per_sample.mean().backward()
        optimizer.step()

    step_seconds = (
        seconds_each(step, count)
        + seconds_each(lambda: policy.q_values_packed(observations), count)
        + seconds_each(update, size) * settings.replay.samples_per_insert
    )
    envs.close()
    return job.hardware.cores / step_seconds
