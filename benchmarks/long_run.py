"""Generates the files of a long run on a large fleet. Its figures are made up."""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from qfleet.run_files import METRICS, SUMMARY
from qfleet.summary import RoleSummary, ShardSummary, Summary

WEEK_SECONDS = 7 * 86_400
LOSS_SPIKE, RETURN_DIP = 1234.5, -987.5  # each lasts for one line


def write_long_run(run: Path, seconds: int = WEEK_SECONDS, actors: int = 256) -> None:
    """A line every 2 s, with every figure that a real run has."""
    roles = [RoleSummary("actor", i, f"node-{i // 16}", 1000 + i) for i in range(actors)]
    shards = [ShardSummary(i, 10**6, 10**6, 2**28) for i in range(math.ceil(actors / 16))]
    summary = Summary(state="running", env_id="generated", roles=roles, shards=shards)
    line, rng, count = summary.metrics(), np.random.default_rng(0), seconds // 2
    noisy = [name for name, value in line.items() if value is None]
    noisy = [name for name in noisy if not name.endswith(("reason", "url", "bytes", "steps"))]
    run.mkdir(parents=True)
    with (run / METRICS).open("w") as file:
        for i in range(count):
            line |= zip(
                noisy, rng.normal(i / count, 0.05, len(noisy)).round(5).tolist(), strict=True
            )
            line |= {"seconds": 2.0 * i, "env_steps": 100_000 * i, "updates": 300 * i}
            line |= {"replay_bytes": 2**32 + i % 97, "roles_memory_bytes": 2**36 + i % 89}
            line |= {"loss": LOSS_SPIKE} if i == count // 3 else {}
            line |= {"return_mean": RETURN_DIP} if i == count * 2 // 3 else {}
            file.write(json.dumps(line) + "\n")
    last = replace(summary, **line).ending("finished", f"reached {seconds} seconds")
    (run / SUMMARY).write_text(json.dumps(asdict(last)))
