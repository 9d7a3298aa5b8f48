"""Real runs, watched by a real browser and a real Prometheus."""

import json
import multiprocessing
import re
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import gymnasium
import httpx
import psutil
import pytest
from playwright.sync_api import expect
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import qfleet
from qfleet.launch import Place
from tests.end_to_end.commands import QFLEET, descendants_with, learning, lines, summary
from tests.end_to_end.commands import qfleet as command
from tests.envs import Drawn
from tests.machine import ROOT, free_port, need_program, wait_until
from tests.monitor.served import HOSTILE

INLINE = "--set=runtime=inline"


def get(url, **query):
    return httpx.get(url, params=query, trust_env=False, timeout=60)


def companions(process, module):
    return descendants_with(process, f"qfleet.monitor.{module}")


@contextmanager
def prometheus(monitor_url):
    """With the shipped files, but for the port and a faster pace. Gives a function to query it."""
    shutil.copytree(ROOT / "deploy/prometheus", "prometheus")
    config, address = Path("prometheus/prometheus.yml"), f"127.0.0.1:{free_port()}"
    text = config.read_text().replace("127.0.0.1:8400", monitor_url.removeprefix("http://"))
    config.write_text(text.replace("scrape_interval: 5s", "scrape_interval: 2s"))

    def query(expression):
        with suppress(httpx.TransportError):
            if (answer := get(f"http://{address}/api/v1/query", query=expression)).is_success:
                return answer.json()["data"]["result"]
        return []

    options = [f"--config.file={config}", f"--web.listen-address={address}"]
    with subprocess.Popen(["prometheus", *options, "--storage.tsdb.path=data"]) as server:
        try:
            yield query
        finally:
            server.kill()


def test_promtool_passes_the_scrape_config_and_the_rules_tests():
    need_program("promtool")
    for check in ("check config prometheus.yml", "test rules alerts.test.yml"):
        said = subprocess.check_output(["promtool", *check.split()], cwd=ROOT / "deploy/prometheus")
        assert b"SUCCESS" in said


def test_a_browser_and_prometheus_follow_a_healthy_run_to_its_end(page):
    need_program("prometheus")
    need_program("promtool")
    with learning(run=HOSTILE) as (process, survivors):
        url = summary(HOSTILE)["monitor_url"]
        with prometheus(url) as query:
            page.goto(url)
            plot = page.locator(".plot").first
            for _ in range(3):
                plot.locator("canvas").wait_for()
                expect(plot).not_to_have_attribute("data-last-x", plot.get_attribute("data-last-x"))
            expect(page.locator("#picture img")).to_have_js_property("naturalWidth", 480)
            expect(page.locator("#diagnosis")).to_contain_text("Nothing looks wrong")
            assert page.locator("#name").text_content() == HOSTILE
            assert [get(f"{url}/{probe}").status_code for probe in ("healthz", "readyz")] == [
                200
            ] * 2

            subprocess.run(
                ["promtool", "check", "metrics"], input=get(f"{url}/metrics").content, check=True
            )
            board = json.loads((ROOT / "deploy/grafana/qfleet.json").read_text())
            variables = {
                "$run": board["templating"]["list"][1]["allValue"],
                "$__rate_interval": "1m",
            }
            for target in (target for panel in board["panels"] for target in panel["targets"]):
                expression = re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
                [first, *_] = wait_until(lambda e=expression: query(e), 60)
                assert first["metric"]["run"] == HOSTILE
            rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
            assert all(map(query, {"qfleet_run_info", *re.findall(r"qfleet_\w+", rules)}))

        helpers = companions(process, "server") + companions(process, "pictures")
        process.terminate()
        expect(page.locator("#ending")).to_have_text(
            "The run has ended: it was stopped by SIGTERM."
        )
        output, _ = process.communicate()
        assert (len(helpers), psutil.wait_procs(helpers, 0)[1], survivors()) == (2, [], [])
    assert "Warning" not in output
    assert page.complaints == []
    assert all(each.removeprefix("blob:").startswith(f"{url}/") for each in page.addresses)


def test_training_outlives_slow_clients_a_killed_monitor_and_a_crash_in_drawing():
    def goes_on():
        before = summary()["updates"]
        return wait_until(lambda: summary()["updates"] > before)

    arguments = INLINE, "--set=env.kwargs.crashes=true"
    with learning(*arguments, target="tests.envs:Drawn-v0") as (process, _), ExitStack() as slow:
        url = httpx.URL(summary()["monitor_url"])
        assert companions(process, "server") == []  # nobody has asked yet
        for _ in range(50):
            slow.enter_context(socket.create_connection((url.host, url.port))).send(b"GET / HT")
        assert get(url.join("/readyz")).status_code == 200
        [camera] = wait_until(lambda: companions(process, "pictures"))
        [server] = companions(process, "server")
        server.suspend()
        assert goes_on()
        server.kill()
        assert get(url.join("/api/status")).json()["state"] == "running"
        wait_until(lambda: not camera.is_running())
        assert goes_on()
        assert get(url.join("/api/picture")).status_code == 204

        [server] = companions(process, "server")
        process.kill()
        wait_until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
    status = json.loads(command("status", "run", "--json").stdout)
    assert (summary()["state"], status["state"], status["monitor_url"]) == (
        "running",
        "failed",
        None,
    )


@pytest.mark.parametrize(
    ("target", "settings", "kind", "setting"),
    [
        (
            "tests.envs:Slow-v0",
            ["replay.warmup=500", "env.threads=false"],
            "limited_by_environment",
            "fleet.actors",
        ),
        (
            "CartPole-v1",
            ["network.mlp_units=1024"],
            "limited_by_learner",
            "replay.samples_per_insert",
        ),
        (
            "CartPole-v1",
            ["runtime=inline", "learner.learning_rate=1e6", "network.torso=linear"],
            "divergence",
            "learner.learning_rate",
        ),
        (
            "tests.envs:Counter-v0",
            ["runtime=inline", "env.kwargs.pay=0"],
            "no_reward",
            "exploration.decay_steps",
        ),
    ],
)
def test_a_run_made_slow_divergent_or_rewardless_gets_its_diagnosis(
    target, settings, kind, setting
):
    def kinds(level):
        return {each["kind"] for each in summary()["diagnosis"] if each["level"] == level}

    slow = kind.startswith("limited")
    with learning(*(f"--set={each}" for each in settings), target=target):
        wait_until(lambda: summary()["recent_updates_per_second"])
        wait_until(lambda: kinds("warning") or any("limited" in k for k in kinds("note") if slow))
        assert kinds("warning") == (set() if slow else {kind})
        [finding] = [each for each in summary()["diagnosis"] if each["kind"] == kind]
        assert finding["setting"] == setting
        assert setting in command("status", "run").stdout


def test_a_monitor_with_only_a_redis_url_sees_a_failure_and_no_secret(redis_url, monkeypatch):
    monkeypatch.setenv("QFLEET_REDIS", redis_url)
    monkeypatch.setenv("QFLEET_MONITOR_TOKEN", "s3same")
    trained = command(
        "train", "tests.envs:Telltale-v0", INLINE, "--set=fleet.max_restarts=1", "--run-dir=run"
    )
    probed = command("train", "tests.envs:Telltale-v0", "--set=env.kwargs.at=1")
    assert "OSError" in probed.stderr
    seen = [trained.stdout, trained.stderr, probed.stderr]
    seen += [file.read_text() for file in Path("run").rglob("*") if file.is_file()]
    shutil.rmtree("run")
    with subprocess.Popen([*QFLEET, "monitor"], stdout=subprocess.PIPE, text=True) as monitor:
        try:
            url = monitor.stdout.readline().split()[1]
            status = get(url.replace("//", "//me:s3same@") + "/api/status").json()
            assert get(f"{url}/healthz").status_code == 503
        finally:
            monitor.send_signal(signal.SIGINT)
    assert (status["name"], status["state"], monitor.returncode) == ("run", "failed", 130)
    assert "OSError: ['***', 'redis://:***@" in status["reason"]
    seen.append(command("status", redis_url).stdout)
    assert "OSError" in seen[-1]
    assert not re.search("s3cret|s3same", "".join(seen))


def test_tensorboard_reads_the_figures_that_the_run_wrote():
    settings = {"runtime": "inline", "monitor.tensorboard": True}
    run = qfleet.train("CartPole-v1", steps=5000, monitor="off", settings=settings)
    events = EventAccumulator(str(run.directory / "tensorboard")).Reload().Scalars("return_mean")
    written = lines("metrics.jsonl", run.directory)
    assert [(event.step, event.value) for event in events] == [
        (line["env_steps"], pytest.approx(line["return_mean"]))
        for line in written
        if line["return_mean"] is not None
    ]
    assert events[-1].step == 5000
    assert {line["monitor_url"] for line in written} == {None}
    progress = run.summary.diagnosis[0].text
    assert progress.endswith(f"scored {run.summary.best_eval_return_mean:.4g}.")


def test_a_password_in_a_urls_query_is_masked_too():
    place = Place(redis="unix:///redis.sock?db=1&password=a%2Fb&x=1")
    assert place.without_secrets("a%2Fb, or a/b") == "***, or ***"


def test_a_killed_run_shows_as_failed_though_its_environments_forks_live_on():
    with learning(INLINE, target="tests.envs:Forking-v0") as (process, survivors):
        url = httpx.URL(summary()["monitor_url"])
        process.kill()
        process.wait()
        assert survivors()
        assert json.loads(command("status", "run", "--json").stdout)["state"] == "failed"
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((url.host, url.port))


def test_an_inline_run_goes_on_reporting_during_a_long_evaluation():
    with learning(INLINE, "--set=eval.episodes=1M", "--set=eval.every_steps=4000"):
        wait_until(lambda: sum(line["env_steps"] >= 3000 for line in lines("metrics.jsonl")) >= 3)
        assert (summary()["state"], summary()["env_steps"] < 5000) == ("running", True)


def test_an_environment_that_cannot_be_sent_to_the_camera_still_trains():
    lock = multiprocessing.Lock()
    gymnasium.register("Rooted-v0", type("Rooted", (Drawn,), {"lock": lock}))
    run = qfleet.train("Rooted-v0", steps=100, settings={"runtime": "inline"})
    assert run.summary.state == "finished"
    assert "cannot be sent" in (run.directory / "logs/pictures.log").read_text()
