"""The reference work in RLlib. Takes its settings as JSON, and prints its rates."""

from collections.abc import Iterator

import gymnasium
import ray
import torch
from ray import tune
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.env.wrappers.atari_wrappers import wrap_atari_for_new_api_stack
from workload import NETWORKS, REPLAY_CAPACITY, Network, rates, run_from_json, shortest_round

N_STEP = 3  # RLlib refuses a shorter rollout


class EvenRunner(SingleAgentEnvRunner):
    """A rollout overshoots when episodes end within it, so the next one is that much shorter."""

    surplus_steps = 0

    def sample(self) -> list[SingleAgentEpisode]:
        steps = self.config.rollout_fragment_length * self.num_envs - self.surplus_steps
        episodes = super().sample(num_timesteps=steps)
        self.surplus_steps = sum(map(len, episodes)) - steps
        return episodes


def make_pong(config: dict[str, object]) -> gymnasium.Env:
    env = gymnasium.make("ale_py:ALE/Pong-v5", frameskip=1)
    return wrap_atari_for_new_api_stack(env, dim=84, framestack=4)


def model_config(network: Network) -> DefaultModelConfig:
    *shared, last = network.units
    return DefaultModelConfig(
        conv_filters=[[*layer, "valid"] for layer in network.convolutions],
        fcnet_hiddens=shared,
        fcnet_activation="relu",
        head_fcnet_hiddens=[last // 2],  # each of the two streams has its own layer
    )


def main(
    seconds: float,
    batch_size: int,
    samples_per_step: int,
    envs: int,
    network: str = "nature",
    runners: int = 0,
) -> dict[str, float]:
    """With remote `runners`, each has `envs` environments."""
    threads = torch.get_num_threads()
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    all_envs = envs * max(runners, 1)
    steps, _ = shortest_round(batch_size, samples_per_step, all_envs, N_STEP)
    config = (
        DQNConfig()
        .env_runners(
            env_runner_cls=EvenRunner,
            num_env_runners=runners,
            num_envs_per_env_runner=envs,
            rollout_fragment_length=steps // all_envs,
            episodes_to_numpy=False,
        )
        .training(
            train_batch_size_per_learner=batch_size,
            # RLlib counts the local runner's steps even when only remote runners take any.
            training_intensity=samples_per_step * max(runners, 1) / (runners + 1),
            double_q=True,
            dueling=True,
            n_step=N_STEP,
            epsilon=0.01,
            num_steps_sampled_before_learning_starts=1_000,
            replay_buffer_config={
                "type": "PrioritizedEpisodeReplayBuffer",
                "capacity": REPLAY_CAPACITY,
                "alpha": 0.5,
                "beta": 0.4,
            },
        )
        .rl_module(model_config=model_config(NETWORKS[network]))
        # Compiling an iteration's results takes a while, so iterations are not too short.
        .reporting(min_time_s_per_iteration=1, min_sample_timesteps_per_iteration=0)
    )
    if NETWORKS[network].plays_pong:
        tune.register_env("pong", make_pong)
        config.environment("pong", clip_rewards=True)
    else:
        config.environment("CartPole-v1").env_runners(gym_env_vectorize_mode="vector_entry_point")
    algorithm = config.build_algo()
    torch.set_num_threads(threads)

    def totals() -> Iterator[tuple[int, int]]:
        while True:
            result = algorithm.train()
            learned = result.get("learners", {}).get("default_policy", {})
            yield (
                result["env_runners"]["num_env_steps_sampled_lifetime"],
                learned.get("num_module_steps_trained_lifetime", 0),
            )

    measured = rates(totals(), seconds)
    algorithm.stop()
    ray.shutdown()
    return measured


if __name__ == "__main__":
    run_from_json(main)
