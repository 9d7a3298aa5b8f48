"""The reference work in TorchRL. Takes its settings as JSON, and prints its rates."""

from collections.abc import Iterator

import envpool
import numpy as np
import torch
from ale_py.vector_env import AtariVectorEnv
from tensordict import TensorDictBase
from tensordict.nn import TensorDictSequential
from torch import Tensor, nn
from torchrl.collectors import Collector
from torchrl.data import Categorical, Composite, LazyTensorStorage, ReplayBuffer, Unbounded
from torchrl.envs import EnvBase, GymWrapper, MultiThreadedEnvWrapper
from torchrl.modules import EGreedyModule, QValueActor
from torchrl.objectives import DQNLoss, HardUpdate
from workload import (
    NETWORKS,
    REPLAY_CAPACITY,
    STEPS_BEFORE_LEARNING,
    Network,
    rates,
    run_from_json,
    shortest_round,
)


class ScalePixels(nn.Module):
    """The network takes bytes, so that the collector and replay never hold floats."""

    def forward(self, frames: Tensor) -> Tensor:
        return frames.float().div_(255)


class PooledEnv(MultiThreadedEnvWrapper):
    """TorchRL's wrapper of EnvPool, less its imports of the old Gym and of TreeValue."""

    def _make_specs(self, env: object) -> None:
        self.action_spec = self._get_action_spec()
        self.observation_spec = self._get_observation_spec()
        self.reward_spec = Unbounded(shape=(*self.batch_size, 1))
        flag = Categorical(2, shape=(*self.batch_size, 1), dtype=torch.bool)
        self.done_spec = Composite(terminated=flag, truncated=flag.clone(), shape=self.batch_size)

    def _reset(self, tensordict: TensorDictBase | None) -> TensorDictBase:
        return self.full_done_spec.zero().set("observation", self._env.reset()[0])

    def _treevalue_or_numpy_to_tensor_or_dict(self, x: np.ndarray) -> dict[str, Tensor]:
        return {"observation": torch.as_tensor(x)}


def make_env(network: Network, envs: int) -> EnvBase:
    if not network.plays_pong:  # a step is too short to share between threads
        return PooledEnv(envpool.make_gymnasium("CartPole-v1", num_envs=envs, num_threads=1))
    pong = AtariVectorEnv("pong", envs, repeat_action_probability=0.25, autoreset_mode="SameStep")
    return GymWrapper(pong, categorical_action_encoding=True)


def main(
    seconds: float,
    batch_size: int,
    samples_per_step: int,
    envs: int,
    network: str = "nature",
    channels_last: bool = False,
    compiled: bool = False,
) -> dict[str, float]:
    """With `compiled`, the loss goes through `torch.compile`, which needs a C++ compiler."""
    env = make_env(NETWORKS[network], envs)
    layers = NETWORKS[network].layers(env.action_spec_unbatched.n)
    if NETWORKS[network].plays_pong:
        layers.insert(0, ScalePixels())
    if channels_last:
        layers.to(memory_format=torch.channels_last)
    actor = QValueActor(layers, in_keys=["observation"], spec=env.action_spec_unbatched)
    explore = EGreedyModule(env.action_spec_unbatched, eps_init=0.01, eps_end=0.01)
    loss = DQNLoss(actor, loss_function="smooth_l1", action_space="categorical")
    target = HardUpdate(loss, value_network_update_interval=500)
    optimizer = torch.optim.Adam(loss.parameters(), lr=1e-4, fused=True)
    if compiled:
        loss.compile()
    buffer = ReplayBuffer(storage=LazyTensorStorage(REPLAY_CAPACITY), batch_size=batch_size)
    steps_per_round, updates = shortest_round(batch_size, samples_per_step, envs)
    collector = Collector(
        env,
        TensorDictSequential(actor, explore),
        frames_per_batch=steps_per_round,
        return_same_td=True,  # replay copies it anyway
        track_traj_ids=False,
        auto_register_policy_transforms=False,
    )

    def totals() -> Iterator[tuple[int, int]]:
        steps = samples = 0
        for rollout in collector:
            buffer.extend(rollout.select(*loss.in_keys).reshape(-1))
            steps += rollout.numel()
            if steps < STEPS_BEFORE_LEARNING:
                continue
            for _ in range(updates):
                optimizer.zero_grad()
                loss(buffer.sample())["loss"].backward()
                optimizer.step()
                target.step()
                samples += batch_size
            yield steps, samples

    measured = rates(totals(), seconds)
    collector.shutdown()
    return measured


if __name__ == "__main__":
    run_from_json(main)
