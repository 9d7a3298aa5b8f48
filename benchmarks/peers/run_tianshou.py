"""The reference work in Tianshou. Takes its settings as JSON, and prints its rates."""

import json
import sys
import time

import envpool
import torch
from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
from tianshou.algorithm.optim import TorchOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env.atari.atari_network import DQNet
from tianshou.utils.torch_utils import policy_within_training_step


def main(
    seconds: float,
    batch_size: int,
    samples_per_step: int,
    envs: int,
    channels_last: bool = False,
    single_frames: bool = False,
) -> dict[str, float]:
    """With `single_frames`, replay keeps each frame once and stacks them as it samples."""
    env = envpool.make_gymnasium(
        "Pong-v5", num_envs=envs, seed=0, reward_clip=True, repeat_action_probability=0.25
    )
    network = DQNet(4, 84, 84, env.action_space.n)
    if channels_last:
        network.to(memory_format=torch.channels_last)
    policy = DiscreteQLearningPolicy(
        model=network, action_space=env.action_space, eps_training=0.01
    )
    algorithm = DQN(
        policy=policy,
        optim=TorchOptimizerFactory(torch.optim.Adam, lr=1e-4, fused=True),
        target_update_freq=500,
        is_double=False,
        huber_loss_delta=1.0,
    )
    buffer = VectorReplayBuffer(
        20_000,
        envs,
        ignore_obs_next=True,
        save_only_last_obs=single_frames,
        stack_num=4 if single_frames else 1,
    )
    collector = Collector(algorithm, env, buffer, exploration_noise=True)
    steps_per_round = max(batch_size // samples_per_step, envs)
    updates_per_round = steps_per_round * samples_per_step // batch_size

    def train() -> int:
        with policy_within_training_step(policy):
            with torch.no_grad():  # the collector leaves gradients on
                steps = collector.collect(n_step=steps_per_round).n_collected_steps
            for _ in range(updates_per_round):
                algorithm.update(buffer, batch_size)
        return steps

    collector.collect(n_step=2_048, random=True, reset_before_collect=True)
    for _ in range(3):
        train()
    steps, updates, start = 0, 0, time.monotonic()
    while time.monotonic() - start < seconds:
        steps += train()
        updates += updates_per_round
    elapsed = time.monotonic() - start
    return {
        "steps_per_second": steps / elapsed,
        "samples_per_second": updates * batch_size / elapsed,
    }


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
