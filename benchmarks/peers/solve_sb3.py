"""Stable-Baselines3's tuned DQN, until a score. Takes a task as JSON, and prints how it ended."""

import json
import sys
import time
from statistics import fmean

import torch
from stable_baselines3 import DQN
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

EVALUATE_EVERY_STEPS = 2_500
ENDLESS_STEPS = 10**9

# The figures of RL Baselines3 Zoo 2.9.2, hyperparams/dqn.yml. It gives exploration as a fraction
# of a run's steps, so `exploration_steps` is that fraction times the Zoo's length of a run.
CART_POLE = {
    "learning_rate": 2.3e-3,
    "batch_size": 64,
    "buffer_size": 100_000,
    "learning_starts": 1_000,
    "target_update_interval": 10,
    "train_freq": 256,
    "gradient_steps": 128,
    "exploration_steps": 0.16 * 50_000,
    "exploration_final_eps": 0.04,
}
ACROBOT_AND_LANDER = {
    "learning_rate": 6.3e-4,
    "batch_size": 128,
    "buffer_size": 50_000,
    "learning_starts": 0,
    "target_update_interval": 250,
    "train_freq": 4,
    "gradient_steps": -1,
    "exploration_steps": 0.12 * 100_000,
    "exploration_final_eps": 0.1,
}
TUNED = {
    "CartPole-v1": CART_POLE,
    "Acrobot-v1": ACROBOT_AND_LANDER,
    "LunarLander-v3": ACROBOT_AND_LANDER,
}


class StopAtScore(BaseCallback):
    """Ends training when 10 greedy episodes reach the score and 20 more confirm it, or on time."""

    def __init__(self, env: str, score: float, seed: int, deadline: float) -> None:
        super().__init__()
        self.envs = make_vec_env(env, 10, seed=seed)  # side by side, so acting is batched
        self.score, self.deadline = score, deadline
        self.solved = False
        self.returns: list[float] = []

    def _on_step(self) -> bool:
        late = time.monotonic() >= self.deadline
        if late or self.num_timesteps % EVALUATE_EVERY_STEPS == 0:
            self.returns = self._play(10)
            if fmean(self.returns) >= self.score:
                self.returns += self._play(20)
                self.solved = fmean(self.returns) >= self.score
        return not (self.solved or late)

    def _play(self, episodes: int) -> list[float]:
        return evaluate_policy(self.model, self.envs, episodes, return_episode_rewards=True)[0]


def main(
    env: str, score: float, seed: int, most_seconds: float, threads: int = 1
) -> dict[str, float]:
    torch.set_num_threads(threads)
    stop = StopAtScore(env, score, seed + 1_000, time.monotonic() + most_seconds)
    tuned = dict(TUNED[env])
    model = DQN(
        "MlpPolicy",
        env,
        exploration_fraction=tuned.pop("exploration_steps") / ENDLESS_STEPS,
        policy_kwargs={"net_arch": [256, 256], "optimizer_kwargs": {"fused": True}},
        seed=seed,
        device="cpu",
        **tuned,
    )
    model.learn(ENDLESS_STEPS, stop)
    return {"solved": stop.solved, "steps": model.num_timesteps, "return_mean": fmean(stop.returns)}


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
