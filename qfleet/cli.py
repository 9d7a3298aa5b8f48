"""The command line. Each command imports what it needs, so `--help` is instant."""

import json
import shlex
import signal
import sys
import time
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qfleet.core.errors import BadInputError, RunFailedError

if TYPE_CHECKING:
    from qfleet.launch import Caller, Run

_FAILED, _BAD_INPUT, _INTERRUPTED = 1, 2, 130

app = typer.Typer(
    help="Distributed deep Q-learning. Try: qfleet train CartPole-v1",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, text: str, *names: str, **extra: Any) -> Any:
    """Values arrive as text, and the settings read them: `1e6` works here as it does there."""
    return typer.Option(*names, metavar=metavar, help=text, **extra)


Target = Annotated[
    str | None,
    typer.Argument(
        metavar="TARGET",
        help="An Atari game (pong), a Gymnasium id (CartPole-v1), a factory (envs/maze.py:make) "
        "or a .toml file.",
    ),
]
Assignments = Annotated[
    list[str] | None, _option("KEY=VALUE", "Change a setting. May be repeated.", "--set")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Preset = Annotated[
    str | None, _option("NAME", "nature-dqn, double-dqn, rainbow, ape-x or beyond-the-rainbow.")
]
Plot = Annotated[Path | None, _option("FILE", "Draw the curves: .png, .svg or .pdf.")]
Steps = Annotated[str | None, _option("N", "Stop after this many agent steps in all.")]
Updates = Annotated[str | None, _option("N", "Stop after this many updates in all.")]
Duration = Annotated[str | None, _option("T", "Stop after 90s, 10m, 2h.", "--time")]
Score = Annotated[str | None, _option("X", "Stop at this evaluation score.")]
Actors = Annotated[str | None, _option("N", "How many actors.")]
Shards = Annotated[str | None, _option("N", "How many replay shards.")]
Device = Annotated[str | None, _option("NAME", "auto, cpu, cuda[:N] or mps.")]
Address = Annotated[str | None, _option("HOST:PORT", "Join this Ray cluster, or auto.")]
Nodes = Annotated[int, _option("N", "Wait until the cluster has this many nodes.", min=1)]
Redis = Annotated[str | None, _option("URL", "Keep the board on Redis.", envvar="QFLEET_REDIS")]
Monitor = Annotated[str | None, _option("HOST:PORT", "Or off. Default: a free port on loopback.")]
LiveRun = Annotated[Path, typer.Argument(metavar="RUN", help="The directory of a live run.")]
TrustCode = Annotated[
    bool, typer.Option("--trust-code", help="Import the code that the run names.")
]
StoredRun = Annotated[Path, typer.Argument(metavar="RUN", help="A run directory or a policy file.")]
Episodes = Annotated[str, _option("N", "How many episodes.")]
EpisodeSeed = Annotated[str, _option("N", "Which episodes.")]
Latest = Annotated[bool, typer.Option("--latest", help="The last weights, and not the best.")]
OtherEnv = Annotated[str | None, _option("TARGET", "In place of the run's, which may have moved.")]
OtherTorso = Annotated[str | None, _option("FACTORY", "Likewise, for a torso of your own.")]


@app.command()
def train(
    context: typer.Context,
    target: Target = None,
    steps: Steps = None,
    updates: Updates = None,
    duration: Duration = None,
    score: Score = None,
    actors: Actors = None,
    shards: Shards = None,
    device: Device = None,
    address: Address = None,
    nodes: Nodes = 1,
    redis: Redis = None,
    monitor: Monitor = None,
    run_dir: Annotated[Path | None, _option("DIR", "Default: a new one under runs/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run if it exists.")
    ] = False,
    seed: Annotated[str | None, _option("N", "Default: 0.")] = None,
    preset: Preset = None,
    dataset: Annotated[
        str | None, _option("PATH", "Learn from an .npz file, a Minari data set or a run's replay.")
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Train an agent. The first limit that is reached ends the run."""
    caller = _caller(context)
    from qfleet import starting
    from qfleet.launch import Place

    limits = {"steps": steps, "updates": updates, "time": duration, "score": score}
    choices = _choices(
        assignments,
        **limits,
        actors=actors,
        shards=shards,
        device=device,
        seed=seed,
        preset=preset,
        dataset=dataset,
    )
    place = Place(run_dir, redis, monitor, address, nodes)
    _conclude(starting.train(target, choices, place, caller, resume=resume))


@app.command()
def resume(
    context: typer.Context,
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run directory, or a mirror's URL.")],
    steps: Steps = None,
    updates: Updates = None,
    duration: Duration = None,
    score: Score = None,
    actors: Actors = None,
    shards: Shards = None,
    device: Device = None,
    address: Address = None,
    nodes: Nodes = 1,
    redis: Redis = None,
    monitor: Monitor = None,
    run_dir: Annotated[Path | None, _option("DIR", "Where a mirror's run is to go.")] = None,
    assignments: Assignments = None,
    trust_code: TrustCode = False,
) -> None:
    """Go on with a run from its last checkpoint."""
    caller = _caller(context)
    from qfleet import starting
    from qfleet.launch import Place

    limits = {"steps": steps, "updates": updates, "time": duration, "score": score}
    choices = _choices(assignments, **limits, actors=actors, shards=shards, device=device)
    place = Place(run_dir, redis, monitor, address, nodes)
    _conclude(starting.resume(run, choices, place, caller, trust_code=trust_code))


def _caller(context: typer.Context) -> Caller:
    """Call it before any import of PyTorch, which then serves the run's workers too."""
    started_at = time.monotonic()
    from qfleet.core.spare import forked

    spare = context.with_resource(forked(after_importing="qfleet.starting"))
    from qfleet.launch import Caller

    return Caller(started_at, spare=spare)


def _choices(assignments: list[str] | None, **options: str | None) -> dict[str, Any]:
    from qfleet.config.choices import from_options, read_assignments

    return read_assignments(assignments or []) | from_options(**options)


def _conclude(run: Run) -> None:
    from qfleet.actors.tasks import names_code
    from qfleet.run_files import BEST

    def command(name: str) -> str:
        trust = ["--trust-code"] * bool(names_code(run.settings.env.id) or run.settings.factories)
        return shlex.join([_own_command(), name, str(run.directory), *trust])

    summary = run.summary
    print(f"The run {summary.reason} after {summary.seconds:.0f} s.")
    if summary.last_eval_return_mean is not None:
        print(
            f"The last weights score {summary.last_eval_return_mean:g}. "
            f"The best evaluation scored {summary.best_eval_return_mean:g}."
        )
    if not (summary.updates or run.settings.is_offline):
        print(f"Nothing was learned: the warm-up takes {run.settings.replay.warmup:,} steps.")
    if (run.directory / BEST).exists() and run.settings.env.id:
        print(f"Score the best policy on fresh episodes:\n  {command('eval')}")
        if run.settings.monitor.pictures:
            print(f"Watch it play, or add --video play.mp4:\n  {command('play')}")
    if summary.state == "stopped":
        print(f"Go on with it:\n  {command('resume')}")
    if run.signal is signal.SIGINT:
        raise typer.Exit(_INTERRUPTED)


def _own_command() -> str:
    """As it was typed, since a virtual environment need not be on PATH."""
    typed = Path(sys.argv[0])
    return str(typed) if typed.name == "qfleet" and not typed.is_absolute() else "qfleet"


@app.command()
def config(target: Target, preset: Preset = None, assignments: Assignments = None) -> None:
    """Print every setting that `train` would use, as TOML."""
    from qfleet.config.choices import to_toml
    from qfleet.config.resolve import resolve

    with redirect_stdout(sys.stderr):
        settings = resolve(target, _choices(assignments, preset=preset)).settings
    print(to_toml(settings), end="")


@app.command("eval")
def evaluate(
    run: StoredRun,
    episodes: Episodes = "30",
    seed: EpisodeSeed = "0",
    latest: Latest = False,
    as_json: AsJson = False,
    trust_code: TrustCode = False,
    env: OtherEnv = None,
    torso: OtherTorso = None,
) -> None:
    """Score a run's best policy on fresh episodes."""
    from qfleet.results import scoring

    with redirect_stdout(sys.stderr):  # what the environment prints is no part of the result
        scores = scoring.evaluate(
            run,
            episodes=episodes,
            seed=seed,
            latest=latest,
            trust_code=trust_code,
            env=env,
            torso=torso,
        )
    if as_json:
        print(json.dumps(asdict(scores)))
        return
    print(
        f"Mean return {scores.return_mean:g} over {scores.episodes} episodes (standard deviation "
        f"{scores.return_std:.3g}, from {min(scores.returns):g} to {max(scores.returns):g})."
    )
    if scores.cut_short:
        print(f"{scores.cut_short} of them were cut short by eval.max_episode_steps.")


@app.command()
def play(
    run: StoredRun,
    video: Annotated[Path | None, _option("FILE", "Write an .mp4, .webm or .gif file.")] = None,
    episodes: Episodes = "1",
    seed: EpisodeSeed = "0",
    latest: Latest = False,
    trust_code: TrustCode = False,
    env: OtherEnv = None,
    torso: OtherTorso = None,
) -> None:
    """Watch a run's best policy play, in a window or as a video."""
    from qfleet.results import playing

    returns = playing.play(
        run,
        video=video,
        episodes=episodes,
        seed=seed,
        latest=latest,
        trust_code=trust_code,
        env=env,
        torso=torso,
    )
    for number, score in enumerate(returns, 1):
        print(f"Episode {number} returned {score:g}.")
    if video:
        print(f"Wrote {video}.")


@app.command()
def export(
    run: StoredRun,
    onnx: Annotated[Path, _option("FILE", "The .onnx file to write.")],
    latest: Latest = False,
    trust_code: TrustCode = False,
    torso: OtherTorso = None,
) -> None:
    """Write a run's best policy as ONNX, with its preprocessing and its mask inside."""
    from qfleet.results import exporting

    inputs = exporting.export(run, onnx, latest=latest, trust_code=trust_code, torso=torso)
    print(f"Wrote {onnx}. It gives action and q_values, for a batch of n. It takes:")
    for name, form in inputs.items():
        print(f"  {name}  {form}")


@app.command()
def status(
    run: Annotated[
        str,
        typer.Argument(
            metavar="RUN", help="A run directory or a Redis URL.", envvar="QFLEET_REDIS"
        ),
    ],
    name: Annotated[
        str | None, _option("NAME", "Which run on Redis. Default: the newest.", "--name")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say how a run is doing, and what to change."""
    from qfleet.monitor.runs import Runs
    from qfleet.status import describe_status

    summary = Runs([run]).look().find(name).summary
    print(json.dumps(asdict(summary)) if as_json else describe_status(summary))


@app.command()
def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run directories, or folders of them.")
    ],
    csv: Annotated[Path | None, _option("FILE", "Write the table as CSV.")] = None,
    plot: Plot = None,
) -> None:
    """Compare runs, grouped by the settings that differ, with intervals over their seeds."""
    from qfleet import reports

    result = reports.report(runs)
    print(result)
    if csv:
        result.to_csv(csv)
    if plot:
        result.plot(plot)


@app.command()
def monitor(
    places: Annotated[
        list[str],
        typer.Argument(
            metavar="RUN...", help="Run directories or Redis URLs.", envvar="QFLEET_REDIS"
        ),
    ],
    listen: Annotated[str | None, _option("HOST:PORT", "Default: a free port on loopback.")] = None,
) -> None:
    """Serve a dashboard of live or finished runs, side by side, until Ctrl-C."""
    from qfleet.monitor.server import serve

    serve(places, listen, lambda url: print(f"Monitor  {url}", flush=True))


@app.command()
def stop(run: LiveRun) -> None:
    """End a live run with a checkpoint, and wait until it has ended."""
    from qfleet.commands import Command, send

    send(run, Command(stop=True))
    print("The run has ended.")


@app.command()
def scale(run: LiveRun, actors: Annotated[str, _option("N", "How many actors.")]) -> None:
    """Change the number of a live run's actors."""
    from qfleet.commands import Command, send
    from qfleet.config.choices import validate

    count = validate({"fleet.actors": actors}).fleet.actors
    send(run, Command(actors=count))
    print(f"The run is going to {count} actor{'s' * (count > 1)}.")


@app.command()
def textbook(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="With none, they are listed.")
    ] = None,
    as_json: AsJson = False,
    plot: Plot = None,
) -> None:
    """Run an experiment on the methods that lead up to DQN."""
    from qfleet.lessons import LESSONS, find_lesson
    from qfleet.plots import check_plot
    from qfleet.status import aligned

    if name is None:
        if plot:
            raise BadInputError("Name an experiment to plot. `qfleet textbook` lists them.")
        shows = {each: str(lesson.__doc__) for each, lesson in LESSONS.items()}
        print(json.dumps(shows) if as_json else aligned(list(map(list, shows.items()))))
        return
    experiment = find_lesson(name)
    if plot:
        check_plot(plot)
    lesson = experiment()
    print(lesson.as_json() if as_json else f"{experiment.__doc__}\n\n{lesson.as_text()}")
    if plot:
        lesson.plot(plot)


def main() -> None:
    sys.path.append(str(Path.cwd()))  # for package:Id-v0; last, so that it shadows nothing
    try:
        app(prog_name="qfleet")
    except BadInputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except RunFailedError as error:
        print(f"The run failed: {error}", file=sys.stderr)
        sys.exit(_FAILED)
