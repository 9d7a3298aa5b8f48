"""The figures of a GPU host, with each part of the GPU path also taken out in turn."""

import argparse

from benchmarks import score
from benchmarks.steady import steady_rates

PARTS = ["learner.frame_cache", "learner.cuda_graph", "fleet.shared_inference"]
WORKS = {
    "the whole service": {"replay.samples_per_insert": 4},
    # At this ratio it never waits for steps.
    "the learner, from real shards": {"replay.samples_per_insert": 1000, "fleet.actors": 8},
}


def main(seconds: float = 15, device: str = "cuda") -> None:
    tuned = {"network.torso": "nature", "learner.device": device} | dict.fromkeys(PARTS, True)
    print(f"{'Pong, the Nature network':64}{'steps/s':>10}{'samples/s':>11}")
    for name, work in WORKS.items():
        for without in (None, *PARTS):
            settings = tuned | work | ({without: False} if without else {})
            steps, samples = steady_rates("pong", settings, seconds)
            label = name + (f", without {without}" if without else "")
            print(f"{label:64}{steps:10,.0f}{samples:11,.0f}", flush=True)
    score.main(["pong", "18", "--time=3m", f"--device={device}"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="of steady state")
    parser.add_argument("--device", default="cuda")
    main(**vars(parser.parse_args()))
