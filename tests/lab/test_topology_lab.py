"""`show` and `doctor` against a real kernel: two sockets, four switches and Soft-RoCE."""
import json
from pathlib import Path
from typing import Any

import pytest

from lab_guests import in_lab

SCRIPT = """
set -e
examine() { railmap doctor --json > "$1.json" || echo "$1 exits $?"; }
fake-gpus
railmap show --json > show.json
examine healthy
NCCL_IB_GID_INDEX=0 NCCL_SOCKET_IFNAME=rail1 examine settings
(ulimit -l 64; setpriv --bounding-set -ipc_lock railmap doctor --json > memlock.json) || true

# A cpuset whose files the process cannot see, as in some containers.
mkdir -p /run/cgroup
busybox mount -t cgroup2 none /run/cgroup
echo +cpuset > /run/cgroup/cgroup.subtree_control
mkdir /run/cgroup/job
echo 1-2 > /run/cgroup/job/cpuset.cpus
(echo $BASHPID > /run/cgroup/job/cgroup.procs
 busybox umount /run/cgroup
 taskset -c 1 railmap show --json > cpuset.json)

ip link set rail2 down
rm /dev/infiniband/uverbs3
examine broken
(fake-ib-parent; HWLOC_COMPONENTS=-pci lstopo-no-graphics --of xml > guest.xml)
railmap show --topo guest.xml --json > hwloc.json
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Any]:
    folder: Path = tmp_path_factory.mktemp("topology")
    printed = in_lab(folder, SCRIPT, shape="gpu")
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")} | {
        "printed": printed}


def statuses(doctor: Any, check_id: str) -> dict[str | None, str]:
    return {c["subject"]: c["status"] for c in doctor["checks"] if c["id"] == check_id}


def test_software_rails_sit_where_their_interfaces_do(seen: dict[str, Any]) -> None:
    host = seen["show"]
    assert [(nic["name"], nic["netdev"], nic["numa"], nic["software"], nic["role"])
            for nic in host["nics"]] == [(f"rxe{i}", f"rail{i}", i // 2, True, "fabric")
                                         for i in range(4)]
    assert host["paths"] == [["PIX", "PHB", "SYS", "SYS"], ["PHB", "PIX", "SYS", "SYS"],
                             ["SYS", "SYS", "PIX", "PHB"], ["SYS", "SYS", "PHB", "PIX"]]
    assert [node["cpus"] for node in host["numa_nodes"]] == ["0-1", "2-3"]


def test_hwlocs_file_gives_the_same_host(seen: dict[str, Any]) -> None:
    for key in "paths", "cores", "numa_nodes":
        assert seen["hwloc"][key] == seen["show"][key]


def test_cpus_are_the_cpusets_and_not_the_inherited_ones(seen: dict[str, Any]) -> None:
    assert [node["cpus"] for node in seen["cpuset"]["numa_nodes"]] == ["1", "2"]


def test_sound_devices_pass(seen: dict[str, Any]) -> None:
    for check_id in "device-open", "port-state", "port-gid":
        assert statuses(seen["healthy"], check_id) == {f"rxe{i}": "pass" for i in range(4)}
    assert "healthy exits" not in seen["printed"]


def test_faults_are_named(seen: dict[str, Any]) -> None:
    assert statuses(seen["broken"], "port-state")["rxe2"] == "fail"
    assert statuses(seen["broken"], "device-hidden") == {"rxe3": "warn"}
    assert "broken exits 1" in seen["printed"]
    assert statuses(seen["memlock"], "memlock") == {None: "fail"}
    assert statuses(seen["settings"], "nccl-gid-index") == {"NCCL_IB_GID_INDEX": "warn"}
    assert statuses(seen["settings"], "nccl-socket-ifname") == {"NCCL_SOCKET_IFNAME": "pass"}
