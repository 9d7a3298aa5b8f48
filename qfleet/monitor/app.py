"""The monitor's routes."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.responses import FileResponse, JSONResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field

from qfleet.core.errors import BadInputError
from qfleet.monitor.curves import FEWEST_POINTS, FIGURES, MOST_POINTS, PLUGIN, USUAL_POINTS, Curve
from qfleet.monitor.prometheus import Collector
from qfleet.monitor.runs import NoSuchRunError, Runs
from qfleet.monitor.sources import silence_used
from qfleet.run_files import as_text
from qfleet.summary import Summary

_STATIC = Path(__file__).parent / "static"
_ERRORS: dict[int | str, dict[str, Any]] = {
    404: {"description": "There is no such run"},
    503: {"description": "The run cannot be read"},
}
_PICTURE: dict[int | str, dict[str, Any]] = {
    200: {"content": {"image/png": {}}},
    204: {"description": "There is none"},
}
_PROBE: dict[str, Any] = {
    "response_class": PlainTextResponse,
    "responses": {503: {"description": "No"}},
}


class RunQuery(BaseModel, extra="forbid"):
    run: str | None = Field(None, description="A name from /api/runs. Default: the first.")


class HistoryQuery(RunQuery):
    points: int = Field(
        USUAL_POINTS, ge=FEWEST_POINTS, le=MOST_POINTS, description="The most for each curve."
    )
    figure: list[Literal[FIGURES] | Annotated[str, Field(pattern=f"^{PLUGIN}")]] = Field(  # type: ignore[valid-type]
        [], description="Default: all."
    )


@dataclass(frozen=True)
class RunList:
    runs: list[Summary]
    problems: list[str]
    ends_with_run: bool  # this is a run's own monitor


@dataclass(frozen=True)
class RunHistory:
    name: str
    curves: dict[str, Curve]


def build_app(runs: Runs, on_poll: Callable[[], None] | None) -> FastAPI:
    """A run's own monitor gives `on_poll`, to hear whenever someone asks how the run is doing."""
    own, on_poll = on_poll is not None, on_poll or (lambda: None)
    # FastAPI's own documentation pages would load scripts from the internet.
    app = FastAPI(title="qfleet monitor", version=version("qfleet"), docs_url=None, redoc_url=None)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.exception_handler(BadInputError)
    def refuse(request: Request, error: BadInputError) -> Response:
        return JSONResponse(
            {"detail": as_text(str(error))}, 404 if isinstance(error, NoSuchRunError) else 503
        )

    def probe(passes: Callable[[Summary], bool], *, needs_a_run: bool) -> Response:
        """It says no more than yes or no, since it needs no token."""
        sighting = runs.look()
        verdicts = [passes(seen.summary) for seen in sighting.runs.values()]
        if sighting.problems or not all(verdicts) or (needs_a_run and not verdicts):
            return PlainTextResponse("not ok\n", 503)
        return PlainTextResponse("ok\n")

    @app.get("/", include_in_schema=False)
    def dashboard() -> Response:
        return FileResponse(_STATIC / "index.html")

    @app.get("/api/runs")
    def all_runs() -> RunList:
        """The status of every run, and why any other cannot be read."""
        on_poll()
        sighting = runs.look()
        return RunList([seen.summary for seen in sighting.runs.values()], sighting.problems, own)

    @app.get("/api/status", responses=_ERRORS)
    def status(query: Annotated[RunQuery, Query()]) -> Summary:
        """A run's latest figures, and its diagnosis."""
        on_poll()
        return runs.look().find(query.run).summary

    @app.get("/api/history", response_model=RunHistory, responses=_ERRORS)
    def history(query: Annotated[HistoryQuery, Query()]) -> Response:
        """A run's curves. A long one keeps its ends, and the high and the low of each stretch."""
        seen = runs.look().find(query.run)
        curves = seen.source.curves(query.points)
        wanted = {name: own for name, own in curves.items() if name in (query.figure or curves)}
        body = msgspec.json.encode(RunHistory(seen.summary.name, wanted))
        return Response(body, media_type="application/json")

    @app.get("/api/picture", response_class=Response, responses=_ERRORS | _PICTURE)
    def picture(query: Annotated[RunQuery, Query()]) -> Response:
        """A recent picture of the agent at play."""
        png = runs.look().find(query.run).source.picture()
        return Response(png, media_type="image/png") if png else Response(status_code=204)

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """Every run, for Prometheus."""
        text = generate_latest(Collector(runs.look()))
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.get("/healthz", **_PROBE)
    def healthz() -> Response:
        """Fails if a run has failed, cannot be read, or has a command that has hung."""
        return probe(_is_healthy, needs_a_run=False)

    @app.get("/readyz", **_PROBE)
    def readyz() -> Response:
        """Fails unless every run is running, with no role fallen silent."""
        return probe(_is_ready, needs_a_run=True)

    return app


def _is_healthy(summary: Summary) -> bool:
    return summary.state != "failed" and silence_used(summary) <= 1


def _is_ready(summary: Summary) -> bool:
    return summary.state == "running" and all(each.kind != "silence" for each in summary.diagnosis)
