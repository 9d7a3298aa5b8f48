"""The most steps a second that these cores could give, from each part timed alone on one."""

import time
from collections.abc import Callable

import numpy as np
import torch

from qfleet.config.resolve import Job
from qfleet.core import linux
from qfleet.core.network import QNetwork
from qfleet.core.policy import Policy
from qfleet.learner.batch import Batch
from qfleet.learner.losses import build_loss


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
    envs = job.task.open(range(count))
    observations = envs.reset(np.arange(count))
    policy = Policy(spaces, settings.network, settings.learner.precision)
    online, target = (
        QNetwork(spaces, settings.network).rounded(settings.learner.precision) for _ in range(2)
    )
    optimizer = torch.optim.Adam(online.parameters(), fused=True)
    stacks, ones = (
        {"observation": torch.from_numpy(np.resize(observations, (size, *spaces.shape)))},
        torch.ones(size),
    )
    batch = Batch(stacks, ones.long(), ones, ones, stacks, ones)

    loss = build_loss(settings.algorithm)

    def step() -> None:
        envs.send(np.zeros(count, np.int64))
        envs.receive()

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
