"""The manifests: their commands, their habits, and what a real API server says of them."""

import gzip
import json
import math
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer
import yaml

from scaleda.cli import commands, jobs
from scaleda.nightly.checks import read_thresholds
from tests.support import ROOT

SCHEMAS = Path(os.environ.get("K8S_SCHEMAS", ROOT / "no-schemas"))
CRDS = {
    "RayJob": "ray.io/v1",
    "RayCluster": "ray.io/v1",
    "SparkApplication": "sparkoperator.k8s.io/v1beta2",
}


def walk(value):
    """Every mapping in the manifests, and in the patches that they hold as text."""
    if isinstance(value, dict):
        yield value
        value = [*value.values(), yaml.safe_load(value.get("patch", ""))]
    for each in value if isinstance(value, list) else ():
        yield from walk(each)


MAPPINGS = list(
    walk([list(yaml.safe_load_all(f.read_text())) for f in (ROOT / "k8s").rglob("*.yaml")])
)


def command_lines():
    for mapping in MAPPINGS:
        if "entrypoint" in mapping or mapping.get("path") == "/spec/entrypoint":
            yield shlex.split(mapping.get("entrypoint") or mapping["value"])
        if "mainApplicationFile" in mapping:
            script = mapping["mainApplicationFile"].removeprefix("local:///opt/scaleda/")
            yield ["python", script, *mapping["arguments"]]
        if "args" in mapping:
            yield mapping["args"]


def parse(command, words):
    """As the real command line would, but without running anything."""
    context = None
    while hasattr(command, "get_command"):
        context = command.context_class(command, context)
        command, words = command.get_command(context, words[0]), words[1:]
    return command.make_context(command.name, list(words), context).params


def test_every_command_parses():
    import mlflow.cli
    import ray.scripts.scripts

    scripts = set()
    for words in command_lines():
        if words[0] == "mlflow":
            assert parse(mlflow.cli.cli, words[1:])["artifacts_destination"].startswith("s3://")
            continue
        if words[0] == "scaleda":
            assert parse(typer.main.get_command(commands.app), words[1:])["host"] == "0.0.0.0"
            continue
        if words[0] == "ray":
            words = parse(ray.scripts.scripts.cli, words[1:])["entrypoint"]
        _, script, *arguments = words
        call = re.search(r"run_job\(__file__, (.*), engine=\"(\w+)\"", (ROOT / script).read_text())
        line = [*json.loads(f"[{call[1]}]"), *arguments, "--engine", call[2]]
        parse(typer.main.get_command(commands.app), line)
        scripts.add(Path(script).stem)
    assert scripts == {"shard", "train_logistic_lda", "train_tam", "nightly"}


def test_pods_are_not_root_ask_for_resources_and_hold_no_secret():
    pods = [mapping for mapping in MAPPINGS if "containers" in mapping]
    assert len(pods) == 10
    for pod in pods:
        assert pod["securityContext"]["runAsNonRoot"]
        for container in pod["containers"]:
            assert set(container["resources"]["requests"]) == {"cpu", "memory"}
            secret = [
                e for e in container.get("env", ()) if re.search("PASSWORD|TOKEN|KEY", e["name"])
            ]
            assert all("secretKeyRef" in variable["valueFrom"] for variable in secret)
    assert [m["authOptions"]["mode"] for m in MAPPINGS if "headGroupSpec" in m] == 3 * ["token"]
    assert [m["concurrencyPolicy"] for m in MAPPINGS if "schedule" in m] == ["Forbid"]


def test_the_versions_are_the_tested_ones():
    tested = (ROOT / "constraints.txt").read_text().split()
    for key, package in (("rayVersion", "ray"), ("sparkVersion", "pyspark")):
        (version,) = {mapping[key] for mapping in MAPPINGS if key in mapping}
        assert f"{package}=={version}" in tested


def test_the_image_has_the_tested_pytorch_and_finds_the_gpus_driver():
    image = (ROOT / "k8s/Dockerfile").read_text()
    assert re.search(r"torch==\S+", (ROOT / "Makefile").read_text())[0] in image
    assert re.search(r"ENV LD_LIBRARY_PATH=\S*/usr/local/nvidia/lib64", image)
    assert {"name": "MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "value": "false"} in MAPPINGS


def test_the_configured_night_is_checked():
    words = jobs._configured(ROOT / "conf/nightly.yaml", "nightly")
    given = parse(typer.main.get_command(commands.app), ["nightly", *words])
    assert (given["checks"], read_thresholds(given["threshold"])["seen"]) == ("broken", math.inf)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(command):
    deadline = time.time() + 120
    while (outcome := command()).returncode:
        assert time.time() < deadline, outcome.stderr
        time.sleep(0.5)


def crd(kind):
    (group, version), plural = CRDS[kind].split("/"), f"{kind.lower()}s"
    schema = json.loads(
        gzip.decompress((SCHEMAS / f"{kind.lower()}_{version}.json.gz").read_bytes())
    )
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{group}",
            "annotations": {"api-approved.kubernetes.io": "unapproved"},
        },
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [served],
        },
    }


@pytest.fixture
def kubectl(tmp_path):
    programs = ("etcd", "kube-apiserver", "kubectl", "kustomize", "openssl")
    if not (all(map(shutil.which, programs)) and SCHEMAS.exists()):
        pytest.skip(f"needs {', '.join(programs)}, and K8S_SCHEMAS")
    clients, peers, api = (f"127.0.0.1:{free_port()}" for _ in range(3))
    token = secrets.token_hex()
    (tmp_path / "tokens").write_text(f"{token},test,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", "key", "2048"], cwd=tmp_path, check=True)
    servers = [
        f"etcd --listen-client-urls http://{clients} --advertise-client-urls http://{clients} "
        f"--listen-peer-urls http://{peers}",
        f"kube-apiserver --etcd-servers http://{clients} --bind-address 127.0.0.1 --cert-dir certs "
        f"--secure-port {api.split(':')[1]} --advertise-address 127.0.0.1 --token-auth-file tokens "
        "--endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 "
        "--service-account-issuer test --service-account-key-file key "
        "--service-account-signing-key-file key",
    ]

    def run(*arguments, manifests=None):
        access = [f"--server=https://{api}", f"--token={token}", "--insecure-skip-tls-verify"]
        line = ["kubectl", "--kubeconfig=/dev/null", f"--cache-dir={tmp_path}", *access, *arguments]
        return subprocess.run(line, input=manifests, capture_output=True, text=True, timeout=120)

    with ExitStack() as stack:
        log = stack.enter_context((tmp_path / "log").open("w"))
        for line in servers:
            server = stack.enter_context(subprocess.Popen(line.split(), cwd=tmp_path, stderr=log))
            stack.callback(server.kill)
        wait_for(lambda: run("get", "--raw", "/readyz"))
        yield run


@pytest.mark.engines
def test_a_real_api_server_takes_both_overlays_and_refuses_a_typo(kubectl):
    definitions = json.dumps({"apiVersion": "v1", "kind": "List", "items": list(map(crd, CRDS))})
    for step in (
        kubectl("create", "-f", "-", manifests=definitions),
        kubectl("create", "namespace", "scaleda"),
        kubectl("label", "namespace", "scaleda", "pod-security.kubernetes.io/warn=restricted"),
    ):
        assert step.returncode == 0, step.stderr
    wait_for(lambda: kubectl("get", ",".join(CRDS)))
    check = ["create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-"]
    for overlay in ("cpu", "gpu"):
        built = subprocess.check_output(
            ["kustomize", "build", ROOT / "k8s/overlays" / overlay], text=True
        )
        outcome = kubectl(*check, manifests=built)
        assert outcome.returncode == 0, outcome.stderr
        assert built.count("--gpu") == built.count("nvidia.com/gpu: ") == 2 * (overlay == "gpu")
        assert "image: scaleda\n" not in built
    assert (
        "unknown field" in kubectl(*check, manifests=built.replace("groupName", "groupNam")).stderr
    )
