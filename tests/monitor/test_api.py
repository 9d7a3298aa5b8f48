import os
import shutil
import socket
import time

import pytest
import redis
from prometheus_client.parser import text_string_to_metric_families

from qfleet.core.errors import BadInputError
from qfleet.monitor.listener import Listener
from qfleet.monitor.relay import relay
from qfleet.monitor.runs import Runs
from qfleet.run_files import lock
from qfleet.status import describe_status
from qfleet.summary import Finding, RoleSummary, ShardSummary
from tests.machine import wait_until
from tests.monitor.served import HOSTILE, served, write_run

READING = ["/", "/static/dashboard.js", "/metrics", "/openapi.json"]
READING += [f"/api/{name}" for name in ("runs", "status", "history", "picture")]


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def probes(client):
    return client.get("/healthz").status_code, client.get("/readyz").status_code


def test_the_api_gives_each_runs_status_and_curves_and_is_described(tmp_path):
    runs = [write_run(tmp_path / "a"), write_run(tmp_path / "b", losses=[9.0])]
    with served(*runs, runs[0] / ".") as client:
        assert [run["name"] for run in client.get("/api/runs").json()["runs"]] == ["a", "b"]
        assert client.get("/api/status").json()["loss"] == 1
        assert client.get("/api/status?run=b").json()["loss"] == 9
        assert client.get("/api/history?figure=loss").json()["curves"] == {
            "loss": {"env_steps": [0, 100, 200], "seconds": [0, 2, 4], "values": [3, 2, 1]}
        }
        described = client.get("/openapi.json").json()
        assert set(described["paths"]) >= {"/api/status", "/api/history", "/metrics", "/healthz"}
        fields = described["components"]["schemas"]["Summary"]["properties"]
        assert set(fields) == set(client.get("/api/status").json())
        assert fields["env_steps"]["description"]


def test_runs_with_one_name_are_told_apart(tmp_path):
    runs = write_run(tmp_path / "x/seed"), write_run(tmp_path / "y/seed", losses=[9.0])
    assert [seen.summary.loss for seen in Runs(list(map(str, runs))).look().runs.values()] == [1, 9]
    assert Runs(list(map(str, runs))).look().find("seed").summary.loss == 1


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("/api/status?run=rnu", 404, "Did you mean run?"),
        ("/api/status?run=../run", 404, "no run called"),
        ("/api/picture?run=%00%ff", 404, "no run called"),
        ("/api/status?rnu=run", 422, "rnu"),
        ("/api/history?points=many", 422, "integer"),
        ("/api/history?points=-1", 422, "greater than"),
        ("/api/history?points=" + "9" * 5000, 422, "points"),
        ("/api/history?figure=los", 422, "'loss'"),
        ("/static/%2e%2e/app.py", 404, "Not Found"),
        ("/static/%00", 404, "Not Found"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_query_is_answered_with_its_cause(tmp_path, query, status, words):
    with served(write_run(tmp_path / "run")) as client:
        answer = client.get(query)
    assert answer.status_code == status
    assert words in answer.text


def test_the_monitor_only_reads(tmp_path):
    def files():
        return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in run.iterdir()}

    run = write_run(tmp_path / "run")
    before = files()
    with served(run) as client:
        for path in READING:
            assert client.get(path).is_success
            assert client.head(path).is_success
            for method in ("POST", "PUT", "DELETE", "PATCH"):
                assert client.request(method, path).status_code == 405
    assert files() == before


@pytest.mark.parametrize(
    ("fields", "age", "alive", "codes", "state"),
    [
        ({"state": "running"}, 0, True, (200, 200), "running"),
        ({"state": "starting"}, 200, True, (200, 503), "starting"),
        ({"state": "running"}, 50, True, (200, 503), "running"),
        ({"state": "running"}, 200, True, (503, 503), "running"),
        ({"state": "running"}, 0, False, (503, 503), "failed"),
        ({"state": "starting"}, 0, False, (503, 503), "failed"),
        ({"state": "failed"}, 0, True, (503, 503), "failed"),
        ({"state": "finished"}, 200, False, (200, 503), "finished"),
        (
            {"state": "running", "diagnosis": [Finding("silence", "warning", "")]},
            0,
            True,
            (200, 503),
            "running",
        ),
        (
            {"state": "running", "diagnosis": [Finding("no_reward", "warning", "")]},
            0,
            True,
            (200, 200),
            "running",
        ),
    ],
)
def test_health_checks_fail_when_they_should(tmp_path, fields, age, alive, codes, state):
    run = write_run(tmp_path / "run", written_at=time.time() - age, silence_seconds=120, **fields)
    with lock(run) as held, served(run) as client:
        if not alive:
            held.close()
        assert probes(client) == codes
        assert client.get("/api/status").json()["state"] == state


def test_a_run_that_can_no_longer_be_read_says_why_and_hides_no_other(tmp_path):
    good, torn, gone = (write_run(tmp_path / name) for name in ("good", "torn", "gone"))
    with served(torn, gone, good) as client:
        (torn / "summary.json").write_text('{"state": "running", "loss": NaN}')
        shutil.rmtree(gone)
        listed = client.get("/api/runs").json()
        assert [run["name"] for run in listed["runs"]] == ["good"]
        assert "loss" in listed["problems"][0]
        assert "No such file" in listed["problems"][1]
        assert (client.get("/api/status?run=torn").status_code, probes(client)[0]) == (503, 503)
        assert ("qfleet_unreadable_runs", {}, 2) in [each[:3] for each in samples(client)]


def test_a_fleets_size_adds_no_series(tmp_path):
    def series(size):
        roles = [RoleSummary("actor", i, f"host {i}", i) for i in range(size)]
        shards = [ShardSummary(i, i, size, 0) for i in range(size)]
        with served(write_run(tmp_path / "run", roles=roles, shards=shards)) as client:
            return {(each.name, *each.labels.values()): each.value for each in samples(client)}

    small, large = series(1), series(1000)
    assert small.keys() == large.keys()
    assert all(name.startswith("qfleet_") for name, *_ in large)
    assert large["qfleet_roles", "actor", "run"] == 1000
    assert large["qfleet_shard_fill_max_ratio", "run"] == 0.999


def test_names_stay_text_in_labels_and_on_a_terminal(tmp_path):
    run = write_run(tmp_path / HOSTILE, env_id=HOSTILE, reason="\x1b[2J")
    with served(run, write_run(tmp_path / os.fsdecode(b"caf\xe9"))) as client:
        labels = [each.labels for each in samples(client) if each.name == "qfleet_run_info"]
        assert labels == [{"run": HOSTILE, "env": HOSTILE}, {"run": "caf?", "env": ""}]
        assert client.get("/api/history", params={"run": HOSTILE}).json()["name"] == HOSTILE
    text = describe_status(Runs([str(run)]).look().find(None).summary)
    assert text.splitlines()[0].endswith("&amp;\\nnext line")
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("LOCALHOST", 200),
        ("[::1]:1", 200),
        ("head:8400", 200),
        ("example.invalid", 400),
        ("localhost.example.invalid", 400),
        ("192.0.2.1", 400),
        ("[", 400),
        ("", 400),
    ],
)
def test_a_foreign_host_header_is_refused(tmp_path, monkeypatch, host, status):
    monkeypatch.setenv("QFLEET_MONITOR_HOSTS", "other, Head")
    with served(write_run(tmp_path / "run")) as client:
        for path in ("/api/status", "/healthz", "/"):
            assert client.get(path, headers={"Host": host}).status_code == status


def test_beyond_loopback_all_but_the_health_checks_need_the_token(tmp_path, monkeypatch):
    with pytest.raises(BadInputError, match="needs a token"):
        Listener.open("0.0.0.0:0")
    monkeypatch.setenv("QFLEET_MONITOR_TOKEN", "sésame:1")
    with served(write_run(tmp_path / "run"), address="0.0.0.0:0") as client:
        assert probes(client) == (200, 503)
        for path in READING:
            for wrong in (b"", b"Bearer", b"Bearer s", b"Basic \xff", b"Basic Og=="):
                assert client.get(path, headers={"Authorization": wrong}).status_code == 401
            bearer = client.get(path, headers={"Authorization": "Bearer sésame:1".encode()})
            assert bearer.is_success
            assert client.get(path, auth=("anyone", "sésame:1")).is_success
            assert "same:1" not in bearer.text
        hosts = {"192.0.2.1:80": 200, socket.gethostname(): 200, "example.invalid": 400}
        assert {h: client.get("/healthz", headers={"Host": h}).status_code for h in hosts} == hosts


@pytest.mark.parametrize("typed", ["0", ":0", " 127.0.0.1:0 ", "HTTP://127.0.0.1:0/"])
def test_an_address_is_read_as_people_type_it(typed):
    with Listener.open(typed).socket as listening:
        assert listening.getsockname()[0] == "127.0.0.1"


def test_runs_on_redis_are_found_outlast_their_commands_and_fail_with_no_lease(tmp_path, redis_url):
    def states():
        return {run["name"]: run["state"] for run in client.get("/api/runs").json()["runs"]}

    old, live = (
        write_run(tmp_path / "old"),
        write_run(tmp_path / "live", range(99), state="running"),
    )
    (live / "picture.png").write_bytes(b"pixels")
    with served(redis_url) as client, redis.Redis.from_url(redis_url) as server, lock(live):
        assert (client.get("/api/status").status_code, probes(client)) == (404, (200, 503))
        with relay(live, redis_url, "2"):
            wait_until(states)
            server.flushall()  # as at a restart
            wait_until(states)
        with relay(old, redis_url, "1"):
            pass
        assert list(states().items()) == [("live", "running"), ("old", "finished")]
        losses = client.get("/api/history?points=10").json()["curves"]["loss"]["values"]
        assert (losses[0], losses[-1], len(losses) <= 10) == (0, 98, True)
        assert client.get("/api/picture").content == b"pixels"
        assert 0 < server.ttl("qfleet:2:lease") <= 15
        assert min(map(server.ttl, server.keys())) > 0
        server.delete("qfleet:1:lease", "qfleet:2:lease")
        assert states() == {"live": "failed", "old": "finished"}
        server.shutdown(nosave=True)
        answer = client.get("/api/status")
        assert (answer.status_code, "s3cret" in answer.text) == (503, False)
