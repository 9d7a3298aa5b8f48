"""From what a user asks for, by command or in Python, to a run that has ended."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from qfleet.checkpoints.resuming import MIRROR, find_past, is_done, resolve_again
from qfleet.config.choices import Choices
from qfleet.config.hardware import Hardware
from qfleet.config.resolve import resolve
from qfleet.config.targets import typed_choices
from qfleet.core.errors import BadInputError, RunFailedError
from qfleet.core.factories import refuse_while_importing
from qfleet.launch import Caller, Place, Run, launch
from qfleet.run_files import expanded
from qfleet.signals import StopSignals


def train(
    target: str | None, choices: Choices, place: Place, caller: Caller, *, resume: bool
) -> Run:
    if resume and not place.run_dir:
        raise BadInputError("--resume needs --run-dir, so that each retry finds the same run.")
    return _start(typed_choices(target, choices), place, caller, resume=resume)


def resume(run: str, choices: Choices, place: Place, caller: Caller, *, trust_code: bool) -> Run:
    """`run` is a run directory, or the URL of a mirror."""
    if "://" in run:
        name = re.sub(r"[^\w-]+", "-", run.rstrip("/").rpartition("/")[2])
        choices, directory = {MIRROR: run} | choices, place.run_dir or Path("runs", name or "run")
    elif place.run_dir:
        raise BadInputError("--run-dir is for resuming from a mirror's URL. Give RUN alone.")
    else:
        directory = Path(run)
    place = replace(place, run_dir=directory)
    return _start(choices, place, caller, resume=True, trust_code=trust_code, is_retry=False)


def _start(
    typed: Choices,
    place: Place,
    caller: Caller,
    *,
    resume: bool,
    trust_code: bool = False,
    is_retry: bool = True,
) -> Run:
    refuse_while_importing()
    with _hiding_secrets(place), ExitStack() as cleanup:
        past = done = None
        if resume and place.run_dir:
            past = cleanup.enter_context(find_past(expanded(place.run_dir), typed.get(MIRROR)))
        if not (past or is_retry):
            nor = ", and there is no checkpoint in the mirror" if MIRROR in typed else ""
            raise BadInputError(f"{place.run_dir} is not a run directory{nor}.")
        hardware = _cluster(place, cleanup)
        if past:
            job = resolve_again(past, typed, hardware, trust_code=trust_code)
            done = is_done(past, job.settings.limits, is_retry=is_retry)
        else:
            job = resolve(None, typed, hardware)
        with StopSignals() as signals:
            run = launch(job, place, past, done, signals, caller)
        return replace(run, signal=signals.received)


@contextmanager
def _hiding_secrets(place: Place) -> Iterator[None]:
    """An error may quote what the user's code raised, in the probe or in the run."""
    try:
        yield
    except (BadInputError, RunFailedError) as error:
        error.args = (place.without_secrets(str(error)),)
        raise


def _cluster(place: Place, cleanup: ExitStack) -> Hardware | None:
    """A run stays on this machine unless it is given an address, or is a job of a cluster's."""
    address = place.address
    if address is None and "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ:
        address = "auto"
    if address is None:
        if place.nodes > 1:
            raise BadInputError("--nodes is for a cluster. Give its --address too.")
        return None
    from qfleet.runtimes.ray.cluster import joined

    return cleanup.enter_context(joined(address.strip(), place.nodes))
