"""The reference work in TorchRL. Takes its settings as JSON, and prints its rates."""

import json
import sys
import time

import torch
from ale_py.vector_env import AtariVectorEnv
from tensordict.nn import TensorDictSequential
from torch import Tensor, nn
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer
from torchrl.envs import GymWrapper
from torchrl.modules import EGreedyModule, QValueActor
from torchrl.objectives import DQNLoss, HardUpdate


class NatureNetwork(nn.Module):
    """Takes bytes, so that the collector and replay never hold floats."""

    def __init__(self, actions: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, 32, 8, stride=4),
            nn.ReLU(inplace=True),
            nn.Conv2d(32, 64, 4, stride=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(64, 64, 3),
            nn.ReLU(inplace=True),
            nn.Flatten(),
            nn.Linear(64 * 7 * 7, 512),
            nn.ReLU(inplace=True),
            nn.Linear(512, actions),
        )

    def forward(self, frames: Tensor) -> Tensor:
        return self.layers(frames.float().div_(255))


def main(
    seconds: float,
    batch_size: int,
    samples_per_step: int,
    envs: int,
    channels_last: bool = False,
    compiled: bool = False,
) -> dict[str, float]:
    """With `compiled`, the loss goes through `torch.compile`, which needs a C++ compiler."""
    pong = AtariVectorEnv("pong", envs, repeat_action_probability=0.25, autoreset_mode="SameStep")
    env = GymWrapper(pong, categorical_action_encoding=True)
    network = NatureNetwork(pong.single_action_space.n)
    if channels_last:
        network.to(memory_format=torch.channels_last)
    actor = QValueActor(network, in_keys=["observation"], spec=env.action_spec_unbatched)
    explore = EGreedyModule(env.action_spec_unbatched, eps_init=0.01, eps_end=0.01)
    loss = DQNLoss(actor, loss_function="smooth_l1", action_space="categorical")
    target = HardUpdate(loss, value_network_update_interval=500)
    optimizer = torch.optim.Adam(loss.parameters(), lr=1e-4, fused=True)
    if compiled:
        loss.compile()
    buffer = ReplayBuffer(storage=LazyTensorStorage(20_000), batch_size=batch_size)
    steps_per_round = max(batch_size // samples_per_step, envs)
    updates_per_round = steps_per_round * samples_per_step // batch_size
    collector = Collector(
        env,
        TensorDictSequential(actor, explore),
        frames_per_batch=steps_per_round,
        return_same_td=True,  # replay copies it anyway
        track_traj_ids=False,
        auto_register_policy_transforms=False,
    )
    rollouts = iter(collector)

    def collect() -> int:
        rollout = next(rollouts).select(*loss.in_keys).reshape(-1)
        buffer.extend(rollout)
        return len(rollout)

    def learn() -> None:
        optimizer.zero_grad()
        loss(buffer.sample())["loss"].backward()
        optimizer.step()
        target.step()

    while len(buffer) < 2_000:
        collect()
    for _ in range(3):
        learn()
    steps, updates, start = 0, 0, time.monotonic()
    while time.monotonic() - start < seconds:
        steps += collect()
        for _ in range(updates_per_round):
            learn()
            updates += 1
    elapsed = time.monotonic() - start
    collector.shutdown()
    return {
        "steps_per_second": steps / elapsed,
        "samples_per_second": updates * batch_size / elapsed,
    }


if __name__ == "__main__":
    print(json.dumps(main(**json.loads(sys.argv[1]))))
