"""Minutes to a score, start-up included, with each result checked on 30 fresh episodes."""

import argparse
import json
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path


def qfleet(*arguments: object) -> str:
    command = [sys.executable, "-m", "qfleet", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("target")
    parser.add_argument("score", type=float)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--time", default="15m", help="when to give up")
    args, others = parser.parse_known_args(arguments)
    runs = Path("runs", f"score-{datetime.now():%Y%m%d-%H%M%S}")
    print(f"{'seed':>4}{'minutes':>9}{'steps':>11}{'steps/s':>9}{'fresh episodes':>18}  the run")
    for seed in args.seeds:
        run, start = runs / f"seed-{seed}", time.monotonic()
        limits = [f"--score={args.score}", f"--time={args.time}"]
        qfleet("train", args.target, *limits, "--seed", seed, "--run-dir", run, *others)
        minutes = (time.monotonic() - start) / 60
        summary = json.loads((run / "summary.json").read_text())
        fresh = json.loads(qfleet("eval", run, "--episodes", 30, "--json", "--trust-code"))
        print(
            f"{seed:4}{minutes:9.2f}{summary['env_steps']:11,}"
            f"{summary['steps_per_second'] or 0:9,.0f}"
            f"{fresh['return_mean']:10.1f} ± {fresh['return_std']:5.1f}  {summary['reason']}",
            flush=True,
        )
    print(f"The runs are in {runs}.")


if __name__ == "__main__":
    main()
