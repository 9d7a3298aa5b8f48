"""The files in deploy/, by their own validators. `benchmarks.platforms` runs their commands."""

import subprocess
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import validate

from benchmarks.platforms import COMPOSE_SECRETS, DEPLOY, compose_model
from tests.machine import need_program


def test_compose_has_no_default_secret_and_publishes_on_loopback_only():
    need_program("docker-compose")
    need_program("promtool")
    secrets = dict.fromkeys(COMPOSE_SECRETS, "s3cret")
    model = compose_model(secrets)
    ports = [port for service in model["services"].values() for port in service.get("ports", [])]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3
    assert not any("s3cret" in str(each.get("command")) for each in model["services"].values())
    for name in COMPOSE_SECRETS:
        with pytest.raises(subprocess.CalledProcessError):
            compose_model(secrets | {name: ""})
    Path("scrape.yml").write_text(model["configs"]["scrape"]["content"])
    subprocess.run(["promtool", "check", "config", "--syntax-only", "scrape.yml"], check=True)


def test_the_kubernetes_objects_and_the_ray_jobs_pods_fit_their_schemas():
    objects = list(yaml.safe_load_all((DEPLOY / "kuberay/services.yml").read_text()))
    cluster = yaml.safe_load((DEPLOY / "kuberay/rayjob.yml").read_text())["spec"]["rayClusterSpec"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert group["template"]["spec"]["securityContext"]["runAsNonRoot"]
        objects.append({"apiVersion": "v1", "kind": "Pod", **group["template"]})
    assert [validate(each, "1.33", strict=True) for each in objects] == ["1.33"] * 6


def test_shellcheck_passes_the_slurm_script():
    need_program("shellcheck")
    checked = subprocess.run(
        ["shellcheck", DEPLOY / "slurm/train.sbatch"], capture_output=True, text=True
    )
    assert checked.stdout == ""
