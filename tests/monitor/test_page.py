"""The dashboard in a real Chromium, on runs whose files are known."""

import pytest
from playwright.sync_api import expect

from benchmarks.long_run import LOSS_SPIKE, RETURN_DIP, write_long_run
from qfleet.run_files import lock
from qfleet.summary import Finding, RoleSummary
from tests.monitor.served import HOSTILE, served, write_run

# Keeps each plot where a test can read what it draws.
KEEP_PLOTS = """addEventListener("DOMContentLoaded", () => {
  uPlot = new Proxy(uPlot, { construct: (Plot, args) => (args[2].plot = new Plot(...args)) });
})"""


def drawn(page, title):
    """Each line's values. Those of the x axis come first."""
    box = page.locator("#charts section", has=page.get_by_text(title, exact=True)).locator(".plot")
    box.scroll_into_view_if_needed()
    box.locator("canvas").wait_for()
    return [[v for v in line if v is not None] for line in box.evaluate("box => box.plot.data")]


@pytest.fixture(autouse=True)
def _keep_plots(page):
    page.add_init_script(KEEP_PLOTS)


def test_names_and_errors_are_shown_as_text(page, tmp_path):
    run = write_run(
        tmp_path / HOSTILE,
        state="failed",
        env_id=HOSTILE,
        reason=HOSTILE,
        roles=[RoleSummary(HOSTILE, 0, HOSTILE, 1)],
        diagnosis=[Finding("memory", "warning", HOSTILE, HOSTILE)],
    )
    with served(run, write_run(tmp_path / "plain")) as client:
        page.goto(str(client.base_url))
        drawn(page, "Loss")
    for part in ("#name", "#task", "#ending", "#diagnosis", "#roles", "#runs"):
        assert HOSTILE in page.locator(part).text_content()
    assert page.title().startswith("<img src=x")
    assert (page.locator("img[onerror]").count(), page.complaints) == (0, [])


def test_runs_are_drawn_side_by_side_by_steps_or_by_time(page, tmp_path):
    with served(write_run(tmp_path / "a"), write_run(tmp_path / "b", [9.0, 8.0])) as client:
        page.goto(str(client.base_url))
        assert drawn(page, "Loss") == [[0, 0, 100, 100, 200], [3, 2, 1], [9, 8]]
        page.get_by_label("time", exact=True).check()
        assert drawn(page, "Loss")[0] == [0, 0, 2, 2, 4]
        page.get_by_role("button", name="b").click()
        expect(page.locator("#name")).to_have_text("b")
        expect(page.locator("#figures div", has_text="Training return")).to_contain_text("–")
    assert "NaN" not in page.locator("body").inner_text()


def test_spikes_in_a_long_history_are_drawn_and_a_narrow_dark_page_fits(page, tmp_path):
    write_long_run(tmp_path / "long", seconds=86_400)
    with served(tmp_path / "long") as client:
        page.goto(str(client.base_url))
        steps, losses = drawn(page, "Loss")
        assert (max(losses), min(drawn(page, "Return")[1])) == (LOSS_SPIKE, RETURN_DIP)
        assert len(steps) <= 600
        expect(page.locator("#roles tr")).to_have_count(1 + 256)
        grounds = set()
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        page.set_viewport_size({"width": 360, "height": 700})
        assert (len(grounds), page.evaluate("document.documentElement.scrollWidth")) == (2, 360)
    assert page.complaints == []


def test_the_page_says_when_the_connection_is_lost_and_recovers(page, tmp_path):
    run = write_run(tmp_path / "run", state="running")
    with lock(run):
        with served(run) as client:
            page.goto(str(client.base_url))
            expect(page.locator("#state")).to_have_text("running")
        expect(page.locator("#connection")).to_contain_text("connection is lost")
    with served(run, address=str(client.base_url)):
        expect(page.locator("#connection")).to_be_hidden()
        expect(page.locator("#ending")).to_contain_text("killed")


def test_the_token_works_as_a_browsers_password(page, tmp_path, monkeypatch):
    monkeypatch.setenv("QFLEET_MONITOR_TOKEN", "sesame")
    with served(write_run(tmp_path / "run")) as client:
        page.goto(str(client.base_url).replace("//", "//me:sesame@"))
        assert drawn(page, "Loss")[1] == [3, 2, 1]
    assert "sesame" not in page.content()


def test_a_plug_ins_own_metric_gets_a_chart_and_a_series(page, tmp_path):
    run = write_run(tmp_path / "run", plugin_metrics={"<i>gap</i>": 7})
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"seconds": 6, "env_steps": 300, "plugin_metrics": {"<i>gap</i>": 7}}\n')
    with served(run) as client:
        page.goto(str(client.base_url))
        assert drawn(page, "<i>gap</i>") == [[300], [7]]
        assert 'qfleet_plugin_metric{name="<i>gap</i>",run="run"} 7' in client.get("/metrics").text
        only = client.get("/api/history", params={"figure": "plugin/<i>gap</i>"}).json()["curves"]
    assert list(only) == ["plugin/<i>gap</i>"]
