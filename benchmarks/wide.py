"""Every timing on a CPU that takes no long learning run. Run it with nothing else running."""

import argparse
from pathlib import Path

from benchmarks import acting, commands, memory, shard, solving
from benchmarks.reference import Race, Result, Work, print_table
from benchmarks.steady import steady_rates
from qfleet.learner.devices import has_fast_bf16
from qfleet.plots import new_figure, save_figure

WORKS = [
    Work(),
    Work(samples_per_step=1),
    Work(samples_per_step=32),
    Work("small"),
    Work("mlp128"),
    Work("mlp1024"),
]
NAMES = {"sb3": "Stable-Baselines3", "tianshou": "Tianshou", "torchrl": "TorchRL", "rllib": "RLlib"}
VARIATIONS = {
    "the defaults": {},
    **{f"the {head} head": {"network.head": head} for head in ("c51", "qr", "iqn")},
    **{f"{count} shards": {"fleet.shards": count} for count in (2, 8)},
}


def peers(seconds: float, plot: Path | None) -> None:
    results = [result for work in WORKS for result in Race(work, seconds).results()]
    print_table(results)
    if plot:
        draw(results, plot)


def draw(results: list[Result], file: Path) -> None:
    figure, width = new_figure(), 0.8 / len(NAMES)
    axes = figure.subplots()
    for i, (peer, name) in enumerate(NAMES.items()):
        ratios = [each.ours / each.theirs for each in results if each.peer == peer]
        places = [at - 0.4 + (i + 0.5) * width for at in range(len(ratios))]
        axes.bar_label(axes.bar(places, ratios, width, label=name), fmt="%.1f", fontsize=8)
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(WORKS)), [str(work).replace(", ", "\n") for work in WORKS])
    axes.set_ylabel("qfleet's steps a second, over the peer's")
    own = "uses bf16 on Pong" if has_fast_bf16("cpu") else "does too: this processor has no bf16"
    axes.set_title(f"The peers compute in fp32, and qfleet {own}.", fontsize=9)
    axes.legend(frameon=False)
    save_figure(figure, file)


def variations(seconds: float) -> None:
    for name, settings in VARIATIONS.items():
        steps, _ = steady_rates("pong", settings, seconds, evaluated=False)
        print(f"Pong with {name:20}{steps:8,.0f} steps/s", flush=True)


def main() -> None:
    parts = {
        "peers": lambda: peers(args.seconds, args.plot),
        "variations": lambda: variations(args.seconds),
        **{
            each.__name__.split(".")[1]: each.main
            for each in (shard, memory, commands, acting, solving)
        },
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=10, help="of each steady state")
    parser.add_argument("--plot", type=Path, help="a file for the ratios to the peers")
    args = parser.parse_args()
    for name in args.only:
        print(f"\n== {name}", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
