"""The Kubernetes recipes, against the API's own schemas. No cluster runs them here."""

import copy
import re
import xml.etree.ElementTree as xml

import pytest
import yaml

from counting_host import CountingHost
from harness import ROOT, ask, run

RECIPES = ROOT / "campaign/recipes/kubernetes"


@pytest.fixture(scope="module")
def validate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("validator")
    run("/usr/bin/python3", "-m", "venv", folder)
    run(folder / "bin/pip", "install", "-q", "kubernetes-validate==1.37.0", timeout=300)

    def check(*documents, status=0):
        (folder / "manifest.yaml").write_text(yaml.safe_dump_all(documents))
        done = run(
            folder / "bin/kubernetes-validate", "--strict", folder / "manifest.yaml", status=status
        )
        return done.stdout + done.stderr

    return check


def load(name):
    return list(yaml.safe_load_all((RECIPES / name).read_text()))


def test_the_manifests_fit_the_schemas(validate):
    documents = load("train.yaml") + load("daemonset.yaml")
    # The MPIJob's own schema comes with its operator, but its pods are ordinary ones.
    for replica in load("campaign.yaml")[0]["spec"]["mpiReplicaSpecs"].values():
        documents.append(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **replica["template"]}
        )

    assert validate(*documents).count("passed for resource") == len(documents)


def test_the_validator_notices_a_mistyped_key(validate):
    daemons = copy.deepcopy(load("daemonset.yaml")[0])
    daemons["spec"]["template"]["spec"]["hostNetwrok"] = True

    assert "hostNetwrok" in validate(daemons, status=1)


def test_the_config_map_holds_the_machine_that_the_training_job_mounts(validate, tmp_path):
    config = yaml.safe_load(run(RECIPES / "topology.sh", "--topo", "azure-ndv5").stdout)
    pod = load("train.yaml")[1]["spec"]["template"]["spec"]
    ((name, text),) = config["data"].items()
    (tmp_path / name).write_text(text)

    assert "passed for resource" in validate(config)
    assert {"name": config["metadata"]["name"]} in [v.get("configMap") for v in pod["volumes"]]
    assert {"name": "NCCL_TOPO_FILE", "value": f"/etc/railmap/{name}"} in pod["containers"][0][
        "env"
    ]
    assert xml.fromstring(text).tag == "system"
    assert [rank["path"] for rank in ask("plan", "--topo", tmp_path / name)["ranks"]] == ["PIX"] * 8


def test_a_plans_affinity_fits_into_a_pod(validate, tmp_path):
    run(
        "railmap",
        "plan",
        "--topo",
        "azure-ndv5",
        "--hosts",
        "gpu[1-4]",
        "--nodes",
        2,
        "-o",
        tmp_path,
    )
    spec = yaml.safe_load((tmp_path / "affinity.yaml").read_text())
    spec["containers"] = [{"name": "train", "image": "train"}]

    assert "passed for resource" in validate(
        {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}
    )


def test_the_daemons_shell_keeps_a_state_and_metrics(tmp_path):
    """The stand-in for sleep makes a link flap, and ends the shell after its second round."""
    host = CountingHost(tmp_path)
    container = load("daemonset.yaml")[0]["spec"]["template"]["spec"]["containers"][0]
    script = container["args"][0]
    for mount in container["volumeMounts"]:
        (tmp_path / mount["name"]).mkdir()
        script = script.replace(f" {mount['mountPath']}/", f" {mount['name']}/")
    counter = "host/sys/class/infiniband/mlx5_1/ports/1/counters/link_downed"
    sleep = f"sleep() {{ if grep -q 4 {counter}; then kill $$; else echo 4 > {counter}; fi; }}\n"

    run(*container["command"], sleep + script, cwd=tmp_path, env=host.env, status=(0, 143))

    metrics = (tmp_path / "textfile/railmap-doctor.prom").read_text()
    assert re.search(r'check="flapping-port",subject="mlx5_1"} [23]\n', metrics)
    assert (tmp_path / "state/host.json").stat().st_size
