"""Checkpoints and resumes, on the inline runtime, which runs the same supervisor."""

import errno
import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import httpx
import pytest

import qfleet
import qfleet.supervision.supervisor
from qfleet.core.policy_file import read_policy
from qfleet.storage.store import Store
from tests.end_to_end.commands import learning, lines, summary
from tests.end_to_end.commands import qfleet as command
from tests.machine import free_port, need_program, wait_until

QUICK = {
    "runtime": "inline",
    "fleet.envs_per_actor": 4,
    "replay.warmup": 400,
    "replay.alpha": 0.5,
    "eval.episodes": 2,
}
CHECKPOINTS = Path("run/checkpoints")


def train(steps=1200, target="CartPole-v1", settings=None, **options):
    return qfleet.train(
        target, steps=steps, run_dir="run", settings=QUICK | (settings or {}), **options
    )


def manifests():
    return list(Store.local(CHECKPOINTS).manifests())


def files():
    return {file: file.read_bytes() for file in Path("run").rglob("*") if file.is_file()}


def test_a_resume_carries_on_everything_with_other_numbers_of_actors_and_shards():
    settings = {"replay.capacity": 5000, "exploration.decay_steps": 30_000}
    first = train(9000, settings=settings, shards=2).summary
    seen = len(lines("metrics.jsonl"))
    second = qfleet.resume("run", steps=9600, actors=2, shards=3).summary
    start = lines("metrics.jsonl")[seen]
    carried = ("env_steps", "updates", "episodes", "return_mean", "best_eval_return_mean")
    assert [start[key] for key in carried] == [getattr(first, key) for key in carried]
    assert start["seconds"] > first.seconds
    assert [shard.transitions for shard in second.shards] == [1666, 1667, 1667]
    assert second.epsilon == pytest.approx(1 - 0.98 * 9600 / 30_000, abs=0.01)
    assert second.samples - first.samples == pytest.approx(
        8 * (second.inserts - first.inserts), abs=128
    )
    assert second.q_mean == pytest.approx(first.q_mean, rel=0.3)
    started = [{(role.role, role.incarnation) for role in run.roles} for run in (first, second)]
    assert started[0].isdisjoint(started[1])
    assert tomllib.loads(Path("run/config.toml").read_text())["fleet"]["shards"] == 3


def test_one_line_starts_continues_and_then_has_nothing_to_do():
    assert train(resume=True).summary.env_steps == 1200
    before = files()
    assert train(resume=True).summary.reason == "reached 1,200 steps"
    assert qfleet.resume("run").summary.state == "finished"
    assert files() == before
    assert train(1600, resume=True).summary.env_steps == 1600
    assert qfleet.resume("run", time=0.01).summary.reason == "reached 0.01 seconds"


def test_a_killed_run_resumes_from_its_checkpoint_and_its_history_has_no_overlap():
    options = [f"--set={key}={value}" for key, value in QUICK.items()]
    with learning(*options, "--set=checkpoint.every_seconds=0.2") as (process, _):
        wait_until(lambda: manifests() and manifests()[0].number > 5)
        assert "is live" in command("resume", "run").stderr
        process.kill()
        process.wait()
    last, *_ = kept = manifests()
    steps = last.totals.counts["env_steps"]
    with Path("run/metrics.jsonl").open("a") as file:
        file.write(json.dumps({"env_steps": 10**9, "seconds": 999}) + '\n{"torn')
    run = qfleet.resume("run", steps=steps + 100)
    history = [line["env_steps"] for line in lines("metrics.jsonl")]
    assert (len(kept) <= 4, history == sorted(history)) == (True, True)
    assert last.transitions <= run.summary.replay_transitions <= last.transitions + 100
    assert Store.local(CHECKPOINTS).objects() == {name for m in manifests() for name in m.objects()}


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def tear(path):
    path.write_bytes(path.read_bytes()[:50])


@pytest.mark.parametrize("damage", [flip_a_bit, tear, Path.unlink])
@pytest.mark.parametrize("part", ["manifest", "learner", "segment"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_says_so(capsys, part, damage):
    train(800)
    qfleet.resume("run", steps=1200)
    newest, twin, older = manifests()  # a run that ends writes one before and one after evaluating
    paths = {
        "manifest": [f"checkpoint-{each.number:06}.json" for each in (newest, twin)],
        "learner": [f"objects/{newest.learner}"],
        "segment": [f"objects/{newest.shards[0].pieces[-1].object}"],
    }
    for path in paths[part]:
        damage(CHECKPOINTS / path)
    capsys.readouterr()
    assert qfleet.resume("run", steps=900).summary.replay_transitions < 900
    said = capsys.readouterr().out
    assert f"Resuming from checkpoint {older.number}: 800 steps" in said
    assert ("is damaged" in said) == ((part, damage) != ("manifest", Path.unlink))


def test_a_segment_that_all_checkpoints_share_costs_only_its_transitions(capsys):
    train(800)
    qfleet.resume("run", steps=1200)
    lost, kept = manifests()[0].shards[0].pieces
    flip_a_bit(CHECKPOINTS / "objects" / lost.object)
    run = qfleet.resume("run", steps=1300)
    assert f"lacks {lost.count} transitions" in capsys.readouterr().out
    assert kept.count <= run.summary.replay_transitions <= kept.count + 100


def newer_format():
    [*_, newest] = sorted(CHECKPOINTS.glob("*.json"))
    newest.write_text(json.dumps({"format": 99}))


def no_learner():
    tear(CHECKPOINTS / "objects" / manifests()[0].learner)


@pytest.mark.parametrize(
    ("spoil", "options", "words"),
    [
        (newer_format, {}, "format 99"),
        (no_learner, {}, "No checkpoint is left"),
        (None, {"settings": {"network.mlp_units": 64}}, "network.mlp_units was 128, not 64"),
        (None, {"settings": {"algorithm.gamma": 0.9}}, "algorithm.gamma"),
        (None, {"settings": {"env.kwargs.sutton_barto_reward": True}}, "sutton_barto"),
        (None, {"target": "Acrobot-v1"}, "env.id was 'CartPole-v1'"),
        (None, {"seed": 3}, "seed was 0"),
        (None, {"address": "127.0.0.1:1"}, "Cannot reach a Ray cluster"),
        (None, {"monitor": "nowhere"}, "HOST:PORT"),
    ],
)
def test_a_resume_that_cannot_work_is_refused_and_changes_nothing(spoil, options, words):
    train(500)
    if spoil:
        spoil()
    before = files()
    with pytest.raises(qfleet.BadInputError, match=words):
        train(900, resume=True, **options)
    assert files() == before


def test_code_that_a_run_names_is_resumed_only_with_consent():
    train(500, "tests.envs:Counter-v0")
    with pytest.raises(qfleet.BadInputError, match="qfleet resume run --trust-code"):
        qfleet.resume("run", steps=600)
    assert qfleet.resume("run", steps=600, trust_code=True).summary.env_steps >= 600


def test_a_full_disk_is_told_and_leaves_the_last_checkpoint_good(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    train(800)
    before = {file: data for file, data in files().items() if CHECKPOINTS in file.parents}
    real_tick = qfleet.supervision.supervisor.Supervisor._tick

    def tick_on_a_full_disk(supervisor):
        monkeypatch.setattr(os, "fsync", full)
        real_tick(supervisor)

    with monkeypatch.context() as patch:
        patch.setattr(qfleet.supervision.supervisor.Supervisor, "_tick", tick_on_a_full_disk)
        with pytest.raises(qfleet.RunFailedError, match=r"1,200 steps.*No space left"):
            qfleet.resume("run", steps=1200)
    assert {file: data for file, data in files().items() if CHECKPOINTS in file.parents} == before
    assert read_policy(Path("run/latest.safetensors")).card.env_steps == 800


@pytest.fixture
def s3(tmp_path, monkeypatch):
    """A real S3-compatible server with one bucket. Gives its process."""
    need_program("rclone")
    (tmp_path / "s3/bucket").mkdir(parents=True)
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "s3cret")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    def answers():
        try:
            return httpx.get(f"http://{address}", trust_env=False).status_code
        except httpx.TransportError:
            return False

    serve = ["rclone", "serve", "s3", "--config=", "--addr", address, "--auth-key=key,s3cret", "s3"]
    with subprocess.Popen(serve) as server:
        try:
            wait_until(answers)
            yield server
        finally:
            server.kill()


def test_a_run_whose_directory_is_gone_resumes_from_its_mirror_on_s3(s3):
    mirror = "s3://bucket/some/run"
    first = train(settings={"checkpoint.mirror": mirror}).summary
    policy, history = Path("run/policy.safetensors").read_bytes(), lines("metrics.jsonl")
    assert not any(b"s3cret" in data for data in files().values())
    shutil.rmtree("run")
    with pytest.raises(qfleet.BadInputError, match="already holds a run"):
        train(settings={"checkpoint.mirror": mirror})

    assert command("resume", mirror, "--run-dir=run").returncode == 0
    assert Path("run/policy.safetensors").read_bytes() == policy
    assert lines("metrics.jsonl")[: len(history) - 1] == history[:-1]
    shutil.rmtree("run")
    second = train(1500, settings={"checkpoint.mirror": mirror}, resume=True).summary
    assert (
        second.replay_transitions - first.replay_transitions == second.inserts - first.inserts > 0
    )
    assert summary()["updates"] > first.updates
    assert Store.at(mirror).objects() == Store.local(CHECKPOINTS).objects()


def test_a_mirror_that_is_down_holds_up_nothing_and_catches_up_later(capsys, monkeypatch):
    monkeypatch.setattr("qfleet.supervision.supervisor._MIRROR_SECONDS", 0)
    train(800, settings={"checkpoint.mirror": "disk/mirror"})
    shutil.move("disk", "away")
    Path("disk").touch()
    assert qfleet.resume("run", steps=1200).summary.state == "finished"
    assert "The mirror lacks the last checkpoint" in capsys.readouterr().out
    Path("disk").unlink()
    shutil.move("away", "disk")
    monkeypatch.setattr("qfleet.supervision.supervisor._MIRROR_SECONDS", 60)
    qfleet.resume("run", steps=1300)
    assert next(Store.at("disk/mirror").manifests()) == manifests()[0]


def test_a_mirrors_url_may_hold_no_password():
    with pytest.raises(qfleet.BadInputError, match="no password") as caught:
        train(settings={"checkpoint.mirror": "s3://key:hunter2/x@bucket/run"})
    assert "hunter2" not in str(caught.value)


def test_a_directory_that_is_behind_its_mirror_gets_the_mirrors_policy_and_history():
    train(800, settings={"checkpoint.mirror": "mirror"})
    qfleet.resume(Path("mirror").absolute().as_uri(), run_dir="elsewhere", steps=9000)
    best = Path("elsewhere/policy.safetensors").read_bytes()
    assert best != Path("run/policy.safetensors").read_bytes()
    assert qfleet.resume("run", steps=9000).summary.env_steps == 9000
    assert Path("run/policy.safetensors").read_bytes() == best
    assert lines("evaluations.jsonl") == lines("evaluations.jsonl", "elsewhere")


def test_a_copy_of_a_run_never_writes_over_later_checkpoints_in_the_mirror(monkeypatch, capsys):
    train(800, settings={"checkpoint.mirror": "mirror"})
    shutil.copytree("run", "copy")
    qfleet.resume("copy", steps=1200)
    later = list(Store.at("mirror").manifests())
    monkeypatch.setattr(
        "qfleet.checkpoints.resuming._look_in_mirror", lambda *_: None
    )  # it was down just then
    monkeypatch.setattr("qfleet.supervision.supervisor._MIRROR_SECONDS", 0)
    qfleet.resume("run", steps=900)
    assert list(Store.at("mirror").manifests()) == later
    assert "The mirror lacks" in capsys.readouterr().out


def test_what_has_no_checkpoint_is_never_started_over_unless_it_was_too_young():
    train(800, settings={"checkpoint.keep": 0})
    before = files()
    assert train(800, settings={"checkpoint.keep": 0}, resume=True).summary.state == "finished"
    with pytest.raises(qfleet.BadInputError, match="no checkpoint to go on from"):
        qfleet.resume("run", steps=900)
    assert files() == before

    shutil.rmtree("run")
    with learning("--set=runtime=inline") as (process, _):
        process.kill()
        process.wait()
    shutil.rmtree(CHECKPOINTS, ignore_errors=True)
    assert qfleet.resume("run", steps=80).summary.env_steps == 80

    shutil.rmtree("run")
    Path("run").mkdir()
    Path("run/config.toml").write_text("[env]\nid = 'CartPole-v1' # mine")
    with pytest.raises(qfleet.BadInputError, match="already holds"):
        train(target="run/config.toml", resume=True)
    assert list(files().values()) == [b"[env]\nid = 'CartPole-v1' # mine"]


def test_a_learner_that_fails_as_the_run_ends_does_not_pass_for_finished(monkeypatch):
    train(800)
    with monkeypatch.context() as patch:
        patch.setattr("qfleet.learner.state.State.dump", lambda *_: 1 / 0)
        with pytest.raises(qfleet.RunFailedError, match="Resume the run"):
            qfleet.resume("run", steps=1200)
    assert qfleet.resume("run").summary.reason == "reached 1,200 steps"


def test_a_board_that_is_lost_before_the_last_evaluation_does_not_keep_the_run(monkeypatch, capsys):
    real = qfleet.supervision.supervisor.Supervisor._last_state

    def lose_the_board_after(supervisor):
        state = real(supervisor)
        supervisor._runtime.board.clear()
        return state

    monkeypatch.setattr(
        qfleet.supervision.supervisor.Supervisor, "_last_state", lose_the_board_after
    )
    run = train(800)
    assert manifests()[0].totals.counts["updates"] == run.summary.updates > 0
    assert "could not be evaluated" in capsys.readouterr().out


def test_a_nan_stops_the_run_names_the_environment_and_keeps_the_last_checkpoint():
    settings = {"runtime": "inline", "env.kwargs": {"fault": "nan", "at": 400}}
    settings |= {"eval.max_episode_steps": 2, "eval.episodes": 1}
    qfleet.train("tests.problems:Endless", steps=2400, run_dir="run", settings=settings)
    with pytest.raises(qfleet.RunFailedError, match="Endless gave an observation that is NaN"):
        qfleet.resume("run", steps=9000, trust_code=True)
    run = qfleet.resume("run", steps=2800, trust_code=True)
    assert (run.summary.state, run.summary.env_steps >= 2800) == ("finished", True)
    assert Path("run/logs/run.log").read_text().count("Resuming from checkpoint") == 2
