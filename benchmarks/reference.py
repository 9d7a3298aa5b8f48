"""The reference work, side by side: Stable-Baselines3, RLlib and qfleet on the same CPU cores.

Pong, the Nature network, batch 256 and 8 samples per agent step, in the steady state. Against
each peer qfleet runs that peer's own algorithm. Each peer is tried with several of its settings,
and its best counts. It is then run once more with a boost: what it can borrow from qfleet's own
tuning without a change to its code.
"""

import argparse
import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path
from statistics import linear_regression

import qfleet
from benchmarks.ceiling import ceiling
from qfleet.config.resolve import resolve
from qfleet.runtimes.ray.local import dead_end_proxy

PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = Path(".venv-peers/bin/python")
BATCH_SIZE, SAMPLES_PER_STEP = 256, 8
START_UP_SECONDS = 20

PEER_SETTINGS = {
    "sb3": [{"envs": 8}, {"envs": 32}],
    "rllib": [{"envs": 1}, {"envs": 8}, {"envs": 8, "runners": 1}],
}
BOOST_SETTINGS = {"sb3": {"channels_last": True}, "rllib": {}}  # RLlib's images already are
BOOST_VARIABLES = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
SHARED = {
    "network.torso": "nature",
    "learner.device": "cpu",
    "learner.batch_size": BATCH_SIZE,
    "learner.target_tau": 1,
    "replay.samples_per_insert": SAMPLES_PER_STEP,
    "eval.every_steps": "1e12",  # the peers do not evaluate either
    "eval.episodes": 1,
}
ALGORITHMS = {
    "sb3": {
        "network.dueling": False,
        "algorithm.double": False,
        "algorithm.n_step": 1,
        "replay.alpha": 0,
    },
    "rllib": {
        "network.dueling": True,
        "algorithm.double": True,
        "algorithm.n_step": 3,
        "replay.alpha": 0.5,
    },
}


def run_peer(
    peer: str, settings: dict[str, int], seconds: float, variables: dict[str, str]
) -> dict[str, float]:
    work = {"seconds": seconds, "batch_size": BATCH_SIZE, "samples_per_step": SAMPLES_PER_STEP}
    with socket.socket() as dead_end:  # keeps RLlib's Ray local, as qfleet keeps its own
        environment = os.environ | {
            **{name: value or "" for name, value in dead_end_proxy(dead_end).items()},
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            **variables,
        }
        command = [PEER_PYTHON, PEERS / f"run_{peer}.py", json.dumps(work | settings)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{peer} failed with {settings}:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def run_qfleet(settings: dict[str, object], seconds: float) -> dict[str, float]:
    """Through Ray. A slope, since steps come in chunks."""
    with tempfile.TemporaryDirectory() as directory:
        time = seconds + START_UP_SECONDS
        qfleet.train("pong", time=time, run_dir=directory, settings=settings, quiet=True)
        lines = map(json.loads, Path(directory, "metrics.jsonl").read_text().splitlines())
    steady = [line for line in lines if line["updates"] and line["seconds"] <= time][1:]
    times = [line["seconds"] for line in steady]
    return {
        rate: linear_regression(times, [line[total] for line in steady]).slope
        for rate, total in (("steps_per_second", "env_steps"), ("samples_per_second", "samples"))
    }


def speed(name: str, rates: dict[str, float]) -> float:
    """Steps a second, but never more than the samples that were learned from would pay for."""
    steps, samples = rates["steps_per_second"], rates["samples_per_second"]
    print(f"  {name:48} {steps:6.0f} steps/s {samples / steps:6.2f} samples per step", flush=True)
    return min(steps, samples / SAMPLES_PER_STEP)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="of steady state, for a peer")
    seconds = parser.parse_args().seconds
    if not PEER_PYTHON.exists():
        raise SystemExit("Use `make benchmark`, which installs the peers first.")
    results = []
    for peer, variants in PEER_SETTINGS.items():
        print(f"Against {peer}:", flush=True)
        speeds = [speed(f"{peer} {each}", run_peer(peer, each, seconds, {})) for each in variants]
        boost = variants[speeds.index(max(speeds))] | BOOST_SETTINGS[peer]
        boosted = speed(f"{peer}, boosted", run_peer(peer, boost, seconds, BOOST_VARIABLES))
        settings = SHARED | ALGORITHMS[peer]
        own = speed("qfleet", run_qfleet(settings, 2 * seconds))
        results.append((peer, own, max(speeds), boosted, ceiling(resolve("pong", settings))))
    print("\npeer      qfleet  its best   ratio   boosted   ratio   ceiling")
    for peer, own, best, boosted, most in results:
        ratios = f"{best:10.0f}{own / best:7.2f}×{boosted:10.0f}{own / boosted:7.2f}×"
        print(f"{peer:8}{own:8.0f}{ratios}{most:10.0f}")


if __name__ == "__main__":
    main()
