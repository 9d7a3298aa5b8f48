"""Walks the maze with an exported policy: `python examples/deploy.py maze.onnx`.

It needs neither qfleet nor PyTorch.
"""

import sys

import onnxruntime
from maze import make

session, env = onnxruntime.InferenceSession(sys.argv[1]), make()
(observation, info), steps, ended = env.reset(), 0, False
while not ended:
    inputs = {"observation": observation[None], "action_mask": info["action_mask"][None]}
    [[action]] = session.run(["action"], inputs)
    observation, _, terminated, truncated, info = env.step(action)
    steps, ended = steps + 1, terminated or truncated
print(f"{'Out' if terminated else 'Lost'} after {steps} steps.")
