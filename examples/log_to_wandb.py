"""Logs a run to Weights & Biases, offline: `python examples/log_to_wandb.py [STEPS]`."""

import os
import sys

os.environ["WANDB_ERROR_REPORTING"] = "false"

import wandb

import qfleet

with wandb.init(project="qfleet", mode="offline") as tracker:
    tracker.define_metric("*", step_metric="env_steps")
    run = qfleet.train(
        "CartPole-v1",
        steps=sys.argv[1] if sys.argv[1:] else "30k",
        callback=lambda summary: tracker.log(summary.numbers()),
    )
    tracker.config.update(run.settings.model_dump())
    print("Logged:", tracker.summary["env_steps"], "steps")
