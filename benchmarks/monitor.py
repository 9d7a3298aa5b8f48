"""What the monitor costs a run, how fast it answers, and how soon it draws a week's history."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, linear_regression, median, stdev

import httpx
import psutil
from playwright.sync_api import Browser, sync_playwright

from benchmarks.browser import launch_chromium
from benchmarks.long_run import write_long_run

SCRAPE_SECONDS = 5
SETTLE_SECONDS = 3
# An evaluation in one phase would outweigh all that is measured here.
NO_EVALUATION = ["--set=eval.every_steps=1e12", "--set=eval.max_episode_steps=10"]


@contextmanager
def command(*arguments: object) -> Iterator[tuple[psutil.Process, str]]:
    """Gives the process, and its monitor's address."""
    line = [sys.executable, "-m", "qfleet", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(each for each in process.stdout if each.startswith("Monitor")).split()[1]
            yield psutil.Process(process.pid), url
        finally:
            process.terminate()
            process.communicate()


def week(browser: Browser, run: Path) -> None:
    write_long_run(run)
    start = time.monotonic()
    with command("monitor", run) as (process, url):
        ready, draws = time.monotonic() - start, []
        for _ in range(5):
            with browser.new_context() as context:
                page, start = context.new_page(), time.monotonic()
                page.goto(url, wait_until="commit")
                page.locator("canvas").nth(8).wait_for(state="attached")
                page.evaluate("new Promise(requestAnimationFrame)")
                draws.append(time.monotonic() - start)
        memory = process.memory_info().rss
    size = (run / "metrics.jsonl").stat().st_size
    print(f"A week ({size / 1e6:.0f} MB): served after {ready:.1f} s, in {memory / 1e6:.0f} MB")
    print("  the page drew in", ", ".join(f"{each:.2f}" for each in draws), "s", flush=True)


def speed(run: Path, seconds: float, scrape: str | None) -> float:
    """Steps a second from now on. A slope, since steps come in chunks."""
    metrics = run / "metrics.jsonl"
    before = len(metrics.read_text().splitlines())
    for _ in range(round(seconds / SCRAPE_SECONDS)):
        if scrape:
            httpx.get(scrape, verify=False).raise_for_status()  # so that it loads no certificates
        time.sleep(SCRAPE_SECONDS)
    lines = [json.loads(line) for line in metrics.read_text().splitlines()[before:]]
    return linear_regression(
        *zip(*((e["seconds"], e["env_steps"]) for e in lines), strict=True)
    ).slope


def cost(browser: Browser, run: Path, target: str, rounds: int, seconds: float) -> None:
    """Watched and unwatched phases take turns in one run, so the machine's drift cancels.

    In an unwatched phase the page is closed, and the server and the camera are suspended.
    """
    arguments = ["train", target, "--time=1h", "--run-dir", run, *NO_EVALUATION]
    with command(*arguments) as (process, url), httpx.Client(base_url=url, timeout=30) as client:
        while client.get("/api/picture").status_code != 200:
            time.sleep(1)
        time.sleep(20)  # for ε to fall
        helpers = [p for p in process.children() if "qfleet.monitor" in " ".join(p.cmdline())]
        ratios, busy = [], []
        for _ in range(rounds):
            with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
                context.new_page().goto(url)
                time.sleep(SETTLE_SECONDS)
                watchers = [
                    *helpers,
                    *(p for p in psutil.Process().children(True) if "chromium" in p.name()),
                ]
                used = -sum(sum(each.cpu_times()[:2]) for each in watchers)
                watched = speed(run, seconds, f"{url}/metrics")
                used += sum(sum(each.cpu_times()[:2]) for each in watchers)
            for helper in helpers:
                helper.suspend()
            time.sleep(SETTLE_SECONDS)
            ratios.append(watched / speed(run, seconds, None))
            busy.append(used / seconds / psutil.cpu_count())
            for helper in helpers:
                helper.resume()
        loss, error = 1 - fmean(ratios), stdev(ratios) / rounds**0.5
        print(f"Watching {target} costs {loss:.1%} ± {error:.1%} of its steps a second")
        print(f"  the browser, server and camera use {fmean(busy):.1%} of the machine")
        for path in ("/api/status", "/metrics"):
            times = [time.sleep(0.1) or client.get(path).elapsed.total_seconds() for _ in range(50)]
            print(f"  {path}: {median(times) * 1000:.1f} ms at the median", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="pong", help="it must have pictures")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=25, help="of each phase")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as runs, sync_playwright() as playwright:
        browser = launch_chromium(playwright)
        week(browser, Path(runs, "week"))
        cost(browser, Path(runs, "live"), args.target, args.rounds, args.seconds)


if __name__ == "__main__":
    main()
