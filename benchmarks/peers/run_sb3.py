"""The reference work in Stable-Baselines3. Takes its settings as JSON, and prints its rates."""

import json
import sys
import time

import ale_py
import gymnasium
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecFrameStack


def main(
    seconds: float, batch_size: int, samples_per_step: int, envs: int, channels_last: bool = False
) -> dict[str, float]:
    gymnasium.register_envs(ale_py)
    env = make_atari_env("ALE/Pong-v5", envs, seed=0, env_kwargs={"frameskip": 1})
    steps_per_update = batch_size // samples_per_step
    model = DQN(
        "CnnPolicy",
        VecFrameStack(env, 4),
        buffer_size=20_000,
        learning_starts=2_000,
        batch_size=batch_size,
        train_freq=max(steps_per_update // envs, 1),
        gradient_steps=max(envs // steps_per_update, 1),
        exploration_initial_eps=0.01,
        exploration_final_eps=0.01,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
        device="cpu",
    )
    model.set_logger(Logger(None, []))  # or each call of `learn` makes a log directory
    if channels_last:
        model.policy.to(memory_format=torch.channels_last)
    model.learn(2_500)
    steps, updates, start = model.num_timesteps, model._n_updates, time.monotonic()
    while time.monotonic() - start < seconds:
        model.learn(256, reset_num_timesteps=False)
    elapsed = time.monotonic() - start
    return {
        "steps_per_second": (model.num_timesteps - steps) / elapsed,
        "samples_per_second": (model._n_updates - updates) * batch_size / elapsed,
    }


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
