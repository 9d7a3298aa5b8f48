"""A Ray Tune sweep, with one core for each trial: `python examples/sweep.py [STEPS]`.

It needs `pip install "ray[tune]"`.
"""

import os
import sys
from pathlib import Path

# This Ray is the script's own, so the script keeps it local: on loopback, with no statistics, and
# with a closed port for the queries that it sends to cloud metadata addresses.
os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
os.environ.update(http_proxy="http://127.0.0.1:9", no_proxy="localhost")

import ray
from ray import tune

import qfleet

RESULTS = Path("runs/sweep").absolute()


def trial(settings: dict[str, object], steps: str) -> None:
    qfleet.train(
        "CartPole-v1",
        steps=steps,
        run_dir=RESULTS / tune.get_context().get_trial_name(),
        settings={"runtime": "inline", **settings},
        callback=lambda summary: tune.report(summary.numbers()),
        monitor="off",
        quiet=True,
    )


if __name__ == "__main__":
    ray.init("local", include_dashboard=False)
    results = tune.Tuner(
        tune.with_parameters(trial, steps=sys.argv[1] if sys.argv[1:] else "30k"),
        param_space={"algorithm.n_step": tune.grid_search([1, 5])},
        run_config=tune.RunConfig(storage_path=str(RESULTS.with_name("tune")), verbose=0),
    ).fit()
    print("The best:", results.get_best_result("last_eval_return_mean", "max").config)
    print(qfleet.report(RESULTS))
