"""The reference work in RLlib. Takes its settings as JSON, and prints its rates."""

import json
import sys
import time

import gymnasium
import ray
import torch
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack


def make_pong(config: dict[str, object]) -> gymnasium.Env:
    env = gymnasium.make("ale_py:ALE/Pong-v5", frameskip=1)
    return wrap_atari_for_new_api_stack(env, dim=84, framestack=4)


def main(
    seconds: float, batch_size: int, samples_per_step: int, envs: int, runners: int = 0
) -> dict[str, float]:
    threads = torch.get_num_threads()
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    tune.register_env("pong", make_pong)
    steps_per_update = batch_size // samples_per_step  # RLlib alternates a rollout and an update
    config = (
        DQNConfig()
        .environment("pong", clip_rewards=True)
        .env_runners(
            num_env_runners=runners,
            num_envs_per_env_runner=envs,
            rollout_fragment_length=steps_per_update // envs,
            episodes_to_numpy=False,
        )
        .training(
            train_batch_size_per_learner=batch_size,
            double_q=True,
            dueling=True,
            n_step=3,
            epsilon=0.01,
            num_steps_sampled_before_learning_starts=1_000,
            replay_buffer_config={
                "type": "PrioritizedEpisodeReplayBuffer",
                "capacity": 20_000,
                "alpha": 0.5,
                "beta": 0.4,
            },
        )
        .rl_module(
            model_config=DefaultModelConfig(
                conv_filters=[[32, 8, 4, "valid"], [64, 4, 2, "valid"], [64, 3, 1, "valid"]],
                # Each of its two streams has its own layer: together, the Nature network's 512.
                head_fcnet_hiddens=[256],
            )
        )
        .reporting(min_sample_timesteps_per_iteration=256)
    )
    algorithm = config.build_algo()
    torch.set_num_threads(threads)

    def train() -> tuple[int, int]:
        result = algorithm.train()
        learned = result.get("learners", {}).get("default_policy", {})
        return (
            result["env_runners"]["num_env_steps_sampled_lifetime"],
            learned.get("num_module_steps_trained_lifetime", 0),
        )

    while (first := train())[1] == 0:
        pass
    last, start = first, time.monotonic()
    while time.monotonic() - start < seconds:
        last = train()
    elapsed = time.monotonic() - start
    algorithm.stop()
    ray.shutdown()
    return {
        "steps_per_second": float(last[0] - first[0]) / elapsed,
        "samples_per_second": float(last[1] - first[1]) / elapsed,
    }


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
