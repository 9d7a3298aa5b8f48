"""Logs a run to a local MLflow store: `python examples/log_to_mlflow.py [STEPS]`."""

import os
import sys

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

import mlflow

import qfleet

mlflow.set_tracking_uri("sqlite:///mlflow.db")
with mlflow.start_run():
    run = qfleet.train(
        "CartPole-v1",
        steps=sys.argv[1] if sys.argv[1:] else "30k",
        callback=lambda summary: mlflow.log_metrics(summary.numbers(), step=summary.env_steps),
    )
    mlflow.log_artifact(run.directory / "config.toml")
    mlflow.log_artifact(run.directory / "policy.safetensors")
