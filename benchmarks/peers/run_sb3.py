"""The reference work in Stable-Baselines3. Takes its settings as JSON, and prints its rates."""

from collections.abc import Iterator

import ale_py
import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack
from torch import Tensor
from workload import (
    NETWORKS,
    REPLAY_CAPACITY,
    STEPS_BEFORE_LEARNING,
    Network,
    rates,
    run_from_json,
    shortest_round,
)


class Torso(BaseFeaturesExtractor):
    def __init__(self, space: gymnasium.Space, network: Network) -> None:
        super().__init__(space, network.units[-1])
        self.layers = network.torso()

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(observations)


def make_env(network: Network, envs: int) -> VecEnv:
    if not network.plays_pong:
        return DummyVecEnv([lambda: gymnasium.make("CartPole-v1", disable_env_checker=True)] * envs)
    gymnasium.register_envs(ale_py)
    pong = make_atari_env("ALE/Pong-v5", envs, seed=0, env_kwargs={"frameskip": 1})
    return VecFrameStack(pong, 4)


def main(
    seconds: float,
    batch_size: int,
    samples_per_step: int,
    envs: int,
    network: str = "nature",
    channels_last: bool = False,
) -> dict[str, float]:
    steps, updates = shortest_round(batch_size, samples_per_step, envs)
    model = DQN(
        "MlpPolicy",  # CnnPolicy differs only in its default extractor
        make_env(NETWORKS[network], envs),
        buffer_size=REPLAY_CAPACITY,
        learning_starts=STEPS_BEFORE_LEARNING,
        batch_size=batch_size,
        train_freq=steps // envs,
        gradient_steps=updates,
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        policy_kwargs={
            "features_extractor_class": Torso,
            "features_extractor_kwargs": {"network": NETWORKS[network]},
            "net_arch": [],
            "optimizer_kwargs": {"fused": True},
        },
        device="cpu",
    )
    model.set_logger(Logger(None, []))  # or each call of `learn` makes a log directory
    if channels_last:
        model.policy.to(memory_format=torch.channels_last)

    def totals() -> Iterator[tuple[int, int]]:
        while True:
            model.learn(steps, log_interval=None, reset_num_timesteps=False)
            yield model.num_timesteps, model._n_updates * batch_size

    return rates(totals(), seconds)


if __name__ == "__main__":
    run_from_json(main)
