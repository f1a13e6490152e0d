"""NCCL_TOPO_FILE for a VM that hides its switches, from `plan -o`, `exec` and `env`."""
import json
import shutil
from pathlib import Path

import pytest

from fake_host import FakeHost, bare_metal, flat_vm
from harness import FIXTURES, ask, run

NAME = "NCCL_TOPO_FILE"
HINT = FIXTURES / "nccl_xml/hint.xml"
DEFAULT = "var/run/nvidia-topologyd/virtualTopology.xml"


def given(host: FakeHost, *flags: object, stdin: str = "", **env: str) -> tuple[str, bool]:
    """The job's value, and whether `exec` warned about the file."""
    done = run("railmap", "exec", *flags, "--local-rank", 0, "--", "printenv", NAME, stdin=stdin,
               env=host.env | env, cwd=host.root, status=(0, 1))
    return done.stdout.strip(), "topology-file-unusable" in done.stderr


def conf_lines(folder: Path) -> list[str]:
    return [line for line in (folder / "nccl.conf").read_text().splitlines() if NAME in line]


@pytest.fixture
def vm(tmp_path: Path) -> FakeHost:
    """A VM that no built-in machine describes, with its vendor's file and a plan made with it."""
    host = flat_vm(tmp_path, [0x21, 0x22], numa_is_told=False)
    for node, cpus in enumerate(("0-3,8-11", "4-7,12-15")):
        host.write(f"sys/devices/system/node/node{node}", cpulist=cpus)
    shutil.copy(HINT, tmp_path / "vendor.xml")
    run("railmap", "plan", "-o", "plan", env=host.env | {NAME: "vendor.xml"}, cwd=tmp_path)
    return host


def test_the_file_of_a_plan_is_found_wherever_this_host_has_it(vm: FakeHost) -> None:
    text = (vm.root / "plan/plan.json").read_text()
    written = f"{vm.root}/plan/nccl-topo.xml"
    assert given(vm, "--plan", "plan/plan.json") == (written, False)
    assert given(vm, "--plan", "-", stdin=text) == (written, False)

    (vm.root / "plan").rename(vm.root / "moved")
    assert given(vm, "--plan", "moved/plan.json") == (f"{vm.root}/moved/nccl-topo.xml", False)
    (vm.root / "moved/nccl-topo.xml").unlink()
    assert given(vm, "--plan", "moved/plan.json") == ("", True)


def test_a_plan_of_the_first_release_gets_its_file_on_a_known_vm(tmp_path: Path) -> None:
    host = flat_vm(tmp_path, [1, 2, 3, 8, 9, 10, 11, 12])
    for node, cpus in enumerate(("0-3,8-11", "4-7,12-15")):
        host.write(f"sys/devices/system/node/node{node}", cpulist=cpus)
    plan = ask("plan", "-o", tmp_path / "plan", env=host.env)
    del plan["machine"]["rails"]
    for rank in plan["ranks"]:
        del rank["env"][NAME]
    (tmp_path / "plan/plan.json").write_text(json.dumps(plan))
    assert given(host, "--plan", "plan/plan.json")[0] == f"{tmp_path}/plan/nccl-topo.xml"


def test_the_file_of_topo_is_passed_on_if_nccl_can_parse_it(vm: FakeHost) -> None:
    vendors = f"{vm.root}/vendor.xml"
    assert given(vm, "--topo", "vendor.xml") == (vendors, False)
    assert ask("env", "--topo", vendors, "--local-rank", 1, env=vm.env)["env"][NAME] == vendors
    assert given(vm, "--topo", "vendor.xml", "--cpu-only") == ("", False)
    assert given(vm, "--topo", "-", stdin=HINT.read_text()) == ("", True)

    snapshot = run("railmap", "show", "--json", env=vm.env | {NAME: vendors}).stdout
    assert given(vm, "--topo", "-", stdin=snapshot) == (vendors, False)

    Path(vendors).write_text('<?xml version="1.0"?>\n' + HINT.read_text())
    assert given(vm, "--topo", "vendor.xml") == ("", True)


@pytest.mark.parametrize("flags", [("--plan", "plan/plan.json"), ("--topo", "vendor.xml")])
def test_a_file_that_nccl_has_already_is_kept(vm: FakeHost, flags: tuple[str, str]) -> None:
    assert given(vm, *flags, NCCL_TOPO_FILE="mine.xml") == ("mine.xml", False)
    vm.write("etc", **{"nccl.conf": f"{NAME}={HINT}"})
    assert given(vm, *flags) == ("", False)
    (vm.root / "etc/nccl.conf").unlink()
    vm.link(DEFAULT, HINT)
    assert given(vm, *flags) == ("", False)


def test_nccl_conf_names_the_file_unless_the_host_has_one(vm: FakeHost) -> None:
    def planned(*flags: object, **env: str) -> list[str]:
        run("railmap", "plan", *flags, "-o", "out", env=vm.env | env, cwd=vm.root)
        return conf_lines(vm.root / "out")

    named = [f"{NAME}={vm.root}/out/nccl-topo.xml"]
    assert planned("--topo", "vendor.xml") == planned("--topo", "azure-ndv5") == named
    assert planned("--topo", "azure-ndv5", NCCL_CONF_FILE="out/nccl.conf") == named
    assert planned("--topo", "azure-ndv5", "--env", f"{NAME}=/a.xml") == [f"{NAME}=/a.xml"]
    assert planned() == planned("--topo", "aws-p4d") == planned("--topo", "oci-h100") == []
    assert planned(NCCL_TOPO_FILE="vendor.xml") == []
    vm.link(DEFAULT, HINT)
    assert planned() == []


def test_a_host_that_shows_its_switches_gets_no_file(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    plan = ask("plan", "-o", tmp_path / "plan", env=host.env)
    assert NAME not in plan["ranks"][0]["env"] and not conf_lines(tmp_path / "plan")
    assert given(host, "--topo", "plan/nccl-topo.xml") == ("", False)
