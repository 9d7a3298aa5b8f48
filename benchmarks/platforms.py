"""Runs the commands in deploy/ on the test cluster, with CartPole for their task. It needs root.

The platforms themselves are not there: this stands in for what each does with those commands.
"""

import argparse
import json
import os
import secrets
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import psutil
import yaml

from benchmarks.cluster import ADDRESSES, NODES, Cluster, cluster
from benchmarks.drills import Followed, until

DEPLOY = Path(__file__).parent.parent / "deploy"
COMPOSE_SECRETS = ("RAY_AUTH_TOKEN", "REDIS_PASSWORD", "QFLEET_MONITOR_TOKEN", "GRAFANA_PASSWORD")
TASK = "CartPole-v1 --score 475"
FETCH = "import sys, urllib.request as u; print(u.urlopen(sys.argv[1]).status)"


def compose_model(variables: dict[str, str]) -> dict[str, Any]:
    command = ["docker-compose", "--file", DEPLOY / "compose.yml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | variables))


def check(name: str, run: Followed) -> None:
    summary = run.summary
    hosts = sorted({role["host"] for role in summary["roles"]})
    print(
        f"{name}: the run {summary['reason']} in {summary['seconds']:.0f} s, on {hosts}", flush=True
    )
    if summary["state"] != "finished":
        raise SystemExit(1)


def compose(hosts: Cluster) -> None:
    variables = {name: secrets.token_hex(16) for name in COMPOSE_SECRETS}
    services = compose_model(variables | {"TRAIN": TASK, "HEAD_CPUS": "1", "WORKER_CPUS": "1"})[
        "services"
    ]

    def up(service: str, host: str) -> subprocess.Popen:
        command = [word.replace("$$", "$") for word in services[service]["command"]]
        own = services[service]["environment"]
        return hosts.hosts[host].start(*command, variables=own, stdout=subprocess.DEVNULL)

    up("redis", "redis")
    head = up("head", "head")
    for node in NODES[1:]:
        up("worker", node)
    up("monitor", "redis")
    head.wait()
    check("Compose", Followed(hosts.head.folder / "runs/run"))
    print(
        "  /healthz of its monitor:",
        hosts.head.run("python", "-c", FETCH, f"http://{ADDRESSES['redis']}:8400/healthz"),
        end="",
    )


def kuberay(hosts: Cluster) -> None:
    job = yaml.safe_load((DEPLOY / "kuberay/rayjob.yml").read_text())["spec"]
    _, redis, _ = yaml.safe_load_all((DEPLOY / "kuberay/services.yml").read_text())
    command = redis["spec"]["template"]["spec"]["containers"][0]["command"]
    hosts.hosts["redis"].start(*command, stdout=subprocess.DEVNULL)
    hosts.start_ray(jobs=True)
    [container] = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    probe = container["readinessProbe"]["httpGet"]
    entrypoint = job["entrypoint"].replace("pong --steps 50M", TASK).replace("runs/", "/tmp/runs/")
    for _ in range(2):  # a retry of a job that is done does nothing
        hosts.head.run(
            "ray", "job", "submit", "--address=http://127.0.0.1:8265", "--", *entrypoint.split()
        )
        check("KubeRay", Followed(hosts.head.folder / "runs/run"))
    for node in NODES:
        url = f"http://{ADDRESSES[node]}:{probe['port']}{probe['path']}"
        print(
            f"  the probe of {node}:", hosts.hosts["redis"].run("python", "-c", FETCH, url), end=""
        )


def slurm(hosts: Cluster) -> None:
    """`srun` and `scontrol` only write down what they are asked, and this does it."""
    head, run = hosts.head, Followed(hosts.head.folder / "run")
    for name in ("srun", "scontrol"):
        (head.folder / name).write_text(
            f'#!/bin/sh\necho "$RAY_AUTH_TOKEN $*" > /tmp/{name}.asked\n'
        )
        (head.folder / name).chmod(0o755)
    variables = {"SLURM_JOB_ID": "7", "SLURM_JOB_NUM_NODES": "3", "SLURM_CPUS_ON_NODE": "1"}
    variables |= {"SLURMD_NODENAME": "head", "PATH": f"/tmp:{head.variables['PATH']}"}
    variables |= {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
    asked = head.folder / "srun.asked"
    hosts.start_redis()
    for requeued in (False, True):
        script = DEPLOY / "slurm/train.sbatch"
        batch = head.start(
            script, "run", *TASK.split(), variables=variables, stdout=subprocess.DEVNULL
        )
        token, *words = until(lambda: asked.exists() and asked.read_text()).split()
        asked.unlink()
        for node in NODES[1:]:
            own = variables | {"RAY_AUTH_TOKEN": token}
            hosts.hosts[node].start(
                *words[words.index("ray") :], variables=own, stdout=subprocess.DEVNULL
            )
        if not requeued:
            until(lambda: run.summary.get("updates"))
            psutil.Process(batch.pid).children()[0].send_signal(signal.SIGUSR1)
        batch.wait()
        if not requeued:
            request = (head.folder / "scontrol.asked").read_text().split()[1:]
            print(f"Slurm: the run {run.summary['reason']}, and the script asked to {request}")
            for node in NODES:
                hosts.hosts[node].end_processes()
    check("Slurm", run)
    print(
        "  "
        + next(e for e in (run.run / "logs/run.log").read_text().splitlines() if "Resuming" in e)
    )


def main() -> None:
    platforms = {each.__name__: each for each in (compose, kuberay, slurm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(platforms)}")
    for name in parser.parse_args().names or platforms:
        with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as hosts:
            platforms[name](hosts)


if __name__ == "__main__":
    main()
