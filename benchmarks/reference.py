"""Agent steps a second on equal work: qfleet beside its peers, on the same CPU cores.

The reference work is Pong, the Nature network, batch 256 and 8 samples per agent step, in the
steady state. Against each peer qfleet runs that peer's own algorithm. Each peer is tried with
several of its settings, and its best counts. Only qfleet evaluates, as it does by default.
"""

import argparse
import json
import os
import socket
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.ceiling import ceiling
from benchmarks.steady import Rates, steady_rates
from qfleet.config.resolve import resolve
from qfleet.runtimes.ray.local import dead_end_proxy

PEERS = Path(__file__).parent / "peers"
PEER_PYTHON = Path(".venv-peers/bin/python")
BATCH_SIZE = 256

# The default warm-up for vectors has room for only 8 environments, and the peers have 32.
MANY_ENVS = {"fleet.envs_per_actor": 32, "replay.warmup": 8192}
NETWORKS = {
    "nature": ("pong", {"network.torso": "nature"}),
    "small": ("pong", {"network.torso": "small"}),
    "mlp128": ("CartPole-v1", {"network.mlp_units": 128, **MANY_ENVS}),
    "mlp1024": ("CartPole-v1", {"network.mlp_units": 1024, **MANY_ENVS}),
}
PLAIN = {
    "network.dueling": False,
    "algorithm.double": False,
    "algorithm.n_step": 1,
    "replay.alpha": 0,
}
RLLIBS = {
    "network.dueling": True,
    "algorithm.double": True,
    "algorithm.n_step": 3,
    "replay.alpha": 0.5,
}
# What a peer can borrow from qfleet's own tuning, though it is not among its settings.
KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


@dataclass(frozen=True)
class Work:
    network: str = "nature"
    samples_per_step: int = 8

    def __str__(self) -> str:
        return f"{NETWORKS[self.network][0]}, {self.network}, {self.samples_per_step} a step"

    def settings(self, algorithm: dict[str, Any]) -> dict[str, Any]:
        """The peers copy their target every few hundred updates."""
        # Otherwise one chunk would pay for more learning than is timed, and no actor would run.
        short = {"fleet.chunk_steps": 8} if self.samples_per_step > 8 else {}
        return {
            **short,
            **NETWORKS[self.network][1],
            **algorithm,
            "algorithm.action_gap": 0,
            "network.shared_advantages": False,
            "learner.device": "cpu",
            "learner.batch_size": BATCH_SIZE,
            "learner.target_tau": 1,
            "learner.target_sync_updates": 100,
            "replay.samples_per_insert": self.samples_per_step,
        }

    def variants(self) -> dict[str, list[dict[str, Any]]]:
        """For the reference work many are tried, and for the rest those that came out best."""
        envs = {"envs": 128 if self.samples_per_step == 1 else 32}
        tried = {peer: [envs] for peer in ("sb3", "tianshou", "torchrl", "rllib")}
        if self.samples_per_step == 1:
            return {peer: [envs, {"envs": 32}] for peer in tried}
        if self == Work():
            tried["sb3"] += [{"envs": 8}]
            tried["tianshou"] += [envs | {"single_frames": True}]
            tried["torchrl"] += [envs | {"compiled": True}]
            tried["rllib"] += [{"envs": 8}, {"envs": 8, "runners": 1}]
        return tried


@dataclass(frozen=True)
class Result:
    work: Work
    peer: str
    theirs: float
    boosted: float | None
    ours: float
    ours_in_fp32: float | None


def run_peer(
    script: str, arguments: dict[str, Any], variables: dict[str, str] | None = None
) -> dict[str, Any]:
    if not PEER_PYTHON.exists():
        raise SystemExit("Install the peers first, with `make peers`.")
    with socket.socket() as dead_end:  # keeps RLlib's Ray local, as qfleet keeps its own
        environment = os.environ | {
            **{name: value or "" for name, value in dead_end_proxy(dead_end).items()},
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            **(variables or {}),
        }
        command = [PEER_PYTHON, PEERS / f"{script}.py", json.dumps(arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{script} failed with {arguments}:\n{done.stderr[-4000:]}")
    return json.loads(done.stdout.splitlines()[-1])


@dataclass(frozen=True)
class Race:
    work: Work
    seconds: float  # of steady state, for a peer; qfleet's steps come in chunks, so it gets more

    def results(self) -> Iterator[Result]:
        """The reference work is also run in fp32, and with each peer boosted."""
        print(self.work, flush=True)
        is_reference = self.work == Work()
        plain, rllibs = self._own("qfleet", PLAIN), self._own("qfleet, RLlib's algorithm", RLLIBS)
        fp32 = PLAIN | {"learner.precision": "fp32"}
        in_fp32 = self._own("qfleet, fp32", fp32) if is_reference else None
        for peer, variants in self.work.variants().items():
            speeds = [self._peer(peer, variant) for variant in variants]
            boosted = (
                self._boosted(peer, variants[speeds.index(max(speeds))]) if is_reference else None
            )
            own = (rllibs, None) if peer == "rllib" else (plain, in_fp32)
            yield Result(self.work, peer, max(speeds), boosted, *own)

    def _own(self, name: str, algorithm: dict[str, Any]) -> float:
        target, settings = NETWORKS[self.work.network][0], self.work.settings(algorithm)
        speed = self._speed(name, steady_rates(target, settings, 1.5 * self.seconds))
        if self.work == Work():
            print(f"  {'  its ceiling':64}{ceiling(resolve(target, settings)):8,.0f}")
        return speed

    def _peer(
        self, peer: str, own: dict[str, Any], variables: dict[str, str] | None = None
    ) -> float:
        work = {"seconds": self.seconds, "batch_size": BATCH_SIZE, **vars(self.work)}
        rates = Rates(**run_peer(f"run_{peer}", work | own, variables))
        return self._speed(f"{peer}{', boosted' * bool(variables)} {own}", rates)

    def _boosted(self, peer: str, best: dict[str, Any]) -> float:
        layout = {} if peer == "rllib" else {"channels_last": True}  # RLlib's images already are
        return self._peer(peer, best | layout, KEEP_FREED_MEMORY)

    def _speed(self, name: str, rates: Rates) -> float:
        """Never more steps than the samples that were learned from would pay for."""
        steps, samples = rates
        print(f"  {name:64}{steps:8,.0f} steps/s, {samples / steps:.2f} samples each", flush=True)
        return min(steps, samples / self.work.samples_per_step)


def print_table(results: list[Result]) -> None:
    def ratio(ours: float | None, theirs: float | None) -> str:
        return f"{ours / theirs:9.2f}×" if ours and theirs else " " * 10

    print(f"\n{'':46}{'its best':>9}{'qfleet':>9}{'ratio':>10}{'in fp32':>10}{'boosted':>10}")
    for each in results:
        print(
            f"{each.work!s:36}{each.peer:10}{each.theirs:9,.0f}{each.ours:9,.0f}"
            + ratio(each.ours, each.theirs)
            + ratio(each.ours_in_fp32, each.theirs)
            + ratio(each.ours, each.boosted)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="of steady state, for a peer")
    print_table(list(Race(Work(), parser.parse_args().seconds).results()))
