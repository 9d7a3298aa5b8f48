"""The reference work in Tianshou. Takes its settings as JSON, and prints its rates."""

from collections.abc import Iterator
from itertools import count

import envpool
import numpy as np
import torch
from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.utils.torch_utils import policy_within_training_step
from torch import Tensor, nn
from workload import (
    NETWORKS,
    REPLAY_CAPACITY,
    STEPS_BEFORE_LEARNING,
    rates,
    run_from_json,
    shortest_round,
)


class QNetwork(nn.Module):
    """Leaves pixels unscaled, as Tianshou's own Atari network does."""

    def __init__(self, layers: nn.Module) -> None:
        super().__init__()
        self.layers = layers

    def forward(
        self, obs: np.ndarray, state: None = None, info: object = None
    ) -> tuple[Tensor, None]:
        return self.layers(torch.as_tensor(obs, dtype=torch.float32)), state


def main(
    seconds: float,
    batch_size: int,
    samples_per_step: int,
    envs: int,
    network: str = "nature",
    channels_last: bool = False,
    single_frames: bool = False,
) -> dict[str, float]:
    """With `single_frames`, replay keeps each of Pong's frames once, and stacks as it samples."""
    if NETWORKS[network].plays_pong:
        env = envpool.make_gymnasium(
            "Pong-v5", num_envs=envs, seed=0, reward_clip=True, repeat_action_probability=0.25
        )
    else:  # a step is too short to share between threads
        env = envpool.make_gymnasium("CartPole-v1", num_envs=envs, seed=0, num_threads=1)
        single_frames = False
    model = QNetwork(NETWORKS[network].layers(env.action_space.n))
    if channels_last:
        model.to(memory_format=torch.channels_last)
    policy = DiscreteQLearningPolicy(model=model, action_space=env.action_space, eps_training=0.01)
    algorithm = DQN(
        policy=policy,
        optim=TorchOptimizerFactory(torch.optim.Adam, lr=1e-4, fused=True),
        target_update_freq=500,
        is_double=False,
        huber_loss_delta=1.0,
    )
    buffer = VectorReplayBuffer(
        REPLAY_CAPACITY,
        envs,
        ignore_obs_next=True,
        save_only_last_obs=single_frames,
        stack_num=4 if single_frames else 1,
    )
    collector = Collector(algorithm, env, buffer, exploration_noise=True)
    collector.collect(n_step=STEPS_BEFORE_LEARNING, random=True, reset_before_collect=True)
    steps, updates = shortest_round(batch_size, samples_per_step, envs)

    def totals() -> Iterator[tuple[int, int]]:
        for rounds in count(1):
            with policy_within_training_step(policy):
                with torch.no_grad():  # the collector leaves gradients on
                    collector.collect(n_step=steps)
                for _ in range(updates):
                    algorithm.update(buffer, batch_size)
            yield collector.collect_step, rounds * updates * batch_size

    return rates(totals(), seconds)


if __name__ == "__main__":
    run_from_json(main)
