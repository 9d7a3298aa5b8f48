"""Three real Ray nodes and a real Redis, in network namespaces."""

import json
import subprocess

import pytest

from benchmarks.cluster import NODES, RAY_ADDRESS, cluster
from tests.machine import need_network_namespaces, need_program, wait_until

ONLY_ON_THE_HEAD = {
    "mine.py": "def make():\n    import beside\n    return beside.make()",
    "beside.py": "import gymnasium\ndef make(): return gymnasium.make('CartPole-v1')",
}


@pytest.fixture
def three_nodes(tmp_path):
    need_network_namespaces()
    need_program("nsenter")
    need_program("redis-server")
    with cluster(tmp_path) as made:
        made.start_redis()
        made.start_ray()
        yield made


@pytest.mark.timeout(500)
def test_cartpole_is_solved_on_three_nodes_beside_another_run_though_a_node_is_killed(three_nodes):
    head = three_nodes.head
    train = ["qfleet", "train", "CartPole-v1", f"--address={RAY_ADDRESS}"]

    def summary(run="run"):
        file = head.folder / run / "summary.json"
        return json.loads(file.read_text()) if file.exists() else {}

    with pytest.raises(RuntimeError, match="3 nodes has a free GPU"):
        head.run(*train, "--device=cuda")
    options = [
        "--run-dir=run",
        "--set=checkpoint.every_seconds=2",
        "--set=fleet.silence_seconds=30",
    ]
    with head.start(*train, *options, "--time=7m", stdout=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: summary().get("state") == "running")  # with every role in it
            wait_until(lambda: summary()["checkpoint_env_steps"])
            roles = summary()["roles"]
            assert {each["host"] for each in roles} == set(NODES)
            assert not any(
                three_nodes.hosts[name].folder.joinpath("run").exists() for name in NODES[1:]
            )
            for name, code in ONLY_ON_THE_HEAD.items():
                head.folder.joinpath(name).write_text(code)
            neighbour = ["--run-dir=neighbour", "--steps=3k", "--actors=3", train[-1]]
            said = head.run("qfleet", "train", "mine.py:make", *neighbour)
            assert {each["host"] for each in summary("neighbour")["roles"]} == set(NODES)
            assert ("reached 3,000 steps" in said, "Restarting" in said) == (True, False)
            # One with the learner or a shard, if the head does not have both.
            lost = max(
                NODES[1:], key=lambda n: sum(r["host"] == n and r["role"] != "actor" for r in roles)
            )
            three_nodes.hosts[lost].kill()
            wait_until(
                lambda: (
                    len(now := summary()["roles"]) == len(roles)
                    and lost not in {r["host"] for r in now}
                ),
                200,
            )
            then = summary()["updates"]
            wait_until(
                lambda: (
                    summary()["updates"] > then + 500 and summary()["best_eval_return_mean"] >= 475
                ),
                200,
            )
            head.run("qfleet", "stop", "run")
            output, _ = process.communicate()
        finally:
            head.kill()
    assert (process.returncode, "on 3 nodes" in output) == (0, True)
