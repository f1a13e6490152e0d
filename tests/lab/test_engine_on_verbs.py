"""The engine on Soft-RoCE. The guests boot once, and the tests read what they left."""
from pathlib import Path
from typing import Any

import pytest

from harness import records, samples
from lab_guests import in_lab
from soft_nic import TEST_CUDA_PROBE

# `step NAME COMMAND...` leaves a run in NAME/, and what was printed and the status beside it.
STEP = r"""
step() { name=$1; shift; "$@" -o "$name" > "$name.out" 2>&1; echo $? > "$name.status"; }
quick=(--threads 1 --window 16 --duration 0.05 --repeats 1)
"""

TWO_HOSTS = STEP + r"""
both() { mpirun -H n0,n1 railmap-probe msgrate "${quick[@]}" "$@"; }
kernel_qps() { rdma resource show | sed -n 's/.* qp \([0-9]*\) .*/\1/p'; }
step mpi-read both --op read --size 5000 --qps 1,5
step rdmacm-write both --connect rdmacm --size 5000 --qps 1,5,9 --post list
step rdmacm-read both --connect rdmacm --op read --qps 3 --direction one-way
kernel_qps > kernel-before
step sweep both --qps 1,16,256,4096 --direction one-way &
while [ ! -e sweep.status ]; do kernel_qps; sleep 1; done > kernel-during
kernel_qps > kernel-after

# The path fails in the middle of a sample: frames go to nobody. Taking an interface down under
# traffic would do too, but can hang Soft-RoCE's host.
packets() { cat /sys/class/infiniband/rxe1/ports/1/hw_counters/sent_pkts; }
step cut both --nic rxe1 --qps 1 --duration 60 --stall-timeout 2 &
until [ "$(packets)" -gt 100 ] || [ -e cut.status ]; do sleep 0.2; done
/sbin/ip neigh replace 10.0.1.2 lladdr 02:00:00:00:00:01 dev rail1
wait

step memlock setpriv --bounding-set -ipc_lock prlimit --memlock=65536 \
    railmap-probe msgrate "${quick[@]}" --qps 1 --size 1MiB
ip link set rail1 down
step down railmap-probe msgrate --nic rxe1
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("engine")
    in_lab(folder, TWO_HOSTS, nodes=2, nics=2, smp=1)
    return folder


def outcome(folder: Path, name: str, status: int) -> str:
    said = (folder / f"{name}.out").read_text()
    assert int((folder / f"{name}.status").read_text()) == status, said
    return said


def measured(folder: Path, name: str) -> list[dict[str, Any]]:
    outcome(folder, name, 0)
    found = samples(folder / name)
    assert found and all(s["verified"] and s["software"] and s["msgs_per_s"] > 0 for s in found)
    return found


@pytest.mark.parametrize("name, connect, op, counts", [
    ("sweep", "mpi", "write", [1, 16, 256, 4096]), ("mpi-read", "mpi", "read", [1, 5]),
    ("rdmacm-write", "rdmacm", "write", [1, 5, 9]), ("rdmacm-read", "rdmacm", "read", [3]),
])
def test_bytes_are_verified_between_two_hosts(lab: Path, name: str, connect: str, op: str,
                                              counts: list[int]) -> None:
    found = measured(lab, name)

    assert sorted(sample["qps"] for sample in found) == counts
    assert all(s["op"] == op and s["peers"] == ["n1:rxe0"] for s in found)
    assert records(lab / name, "host")[0]["details"]["settings"]["connect"] == connect


def test_the_ipv4_gid_is_chosen_over_the_link_local_one(lab: Path) -> None:
    (host,) = records(lab / "sweep", "host", host="n1")
    port = host["details"]["ports"]["rxe0"]

    assert (port["gid"], port["gid_type"]) == ("::ffff:10.0.0.2", "RoCE v2")
    assert port["mtu_bytes"] == 4096


def test_the_kernel_counts_the_same_qps(lab: Path) -> None:
    def most(name: str) -> int:
        return max(map(int, (lab / f"kernel-{name}").read_text().split()))

    reported = max(sample["open_qps"] for sample in measured(lab, "sweep"))

    assert most("during") - most("before") == reported == 4096
    assert most("after") == most("before")


def test_a_path_that_fails_during_a_sample_ends_it_and_silences_nobody(lab: Path) -> None:
    assert "rxe1: nothing completed" in outcome(lab, "cut", 3)
    assert not records(lab / "cut", "note", kind="silent")


def test_a_low_memlock_limit_is_named_with_its_remedy(lab: Path) -> None:
    said = outcome(lab, "memlock", 3)

    assert said.count("The memlock limit is 64 KiB") == 1 and "ulimit -l unlimited" in said


def test_a_port_that_is_down_is_named_with_its_remedy(lab: Path) -> None:
    assert "n0 rxe1: the port is down. Check the cable" in outcome(lab, "down", 3)


@pytest.mark.skipif(not TEST_CUDA_PROBE.exists(), reason="built without CUDA")
def test_gpu_memory_that_the_cpu_cannot_touch_is_reached_each_way(tmp_path: Path) -> None:
    labels = {"dmabuf": "dmabuf", "peermem": "peermem", "none": "staged"}
    in_lab(tmp_path, STEP + "export TEST_CUDA_GPUS=00f0:1b:00.0\n" + "".join(
        f"TEST_CUDA_ACCESS={offered} step {offered} '{TEST_CUDA_PROBE}' bandwidth --sizes 8,9000 "
        "--duration 0.02 --repeats 1\n" for offered in labels), smp=1)

    for offered, label in labels.items():
        on_gpu = [sample for sample in measured(tmp_path, offered) if sample["memory"] == "gpu0"]

        assert {sample["access"] for sample in on_gpu} == {label}
        assert {(s["op"], s["size_bytes"]) for s in on_gpu} >= {
            (op, size) for op in ("write", "read") for size in (8, 9000)}
