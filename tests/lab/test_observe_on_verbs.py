"""`railmap observe` and `audit` on a real Open MPI and UCX all-to-all over Soft-RoCE."""
import json
from pathlib import Path
from typing import Any

import pytest

from harness import BUILD, ask
from lab_guests import in_lab

ALLTOALL = BUILD / "tests/alltoall"

# The guests have two rails, and the job is kept to the first.
SCRIPT = f"""
set -e
export UCX_TLS=rc_v,self,sm UCX_NET_DEVICES=rxe0:1 UCX_UD_VERBS_ETH_DGID_CHECK=n UCX_LOG_LEVEL=info
ucx="--mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca mpi_yield_when_idle 1
     --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_alltoall_algorithm 1
     -x UCX_TLS -x UCX_NET_DEVICES -x UCX_UD_VERBS_ETH_DGID_CHECK -x UCX_LOG_LEVEL"
job="--stack ucx@1.13 --nodes 2 --cpu-only"

railmap observe $job --ranks-per-node 1 -o small.json -- mpirun -H n0,n1 $ucx {ALLTOALL} > rdma.log
mpirun -H n0:2,n1:2 $ucx railmap observe $job --ranks-per-node 2 -o large-%h.json -- {ALLTOALL}
railmap plan $job --ranks-per-node 1 --json > small-plan.json
railmap plan $job --ranks-per-node 2 --json > large-plan.json

# A job that already runs, and sends on the first rail until it is ended.
ibv_rc_pingpong -d rxe0 -g 1 -s 65536 -n 100000000 > /dev/null &
server=$!
until ss -ltn | grep -q :18515; do sleep 0.1; done
ibv_rc_pingpong -d rxe0 -g 1 -s 65536 -n 100000000 n0 > /dev/null &
client=$!
while ss -tnH state established state listening | grep -q :18515; do sleep 0.1; done
railmap observe --pid $client --duration 3 -o running.json || echo $? > running.status
railmap observe --pid $server,$client --duration 0.1 -o both.json || true
kill $client $server

export UCX_TLS=tcp,self UCX_NET_DEVICES=rail0
railmap observe -o tcp.json -- mpirun -H n0,n1 $ucx {ALLTOALL} > tcp.log
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Path:
    if not ALLTOALL.exists():
        pytest.skip("the build has no MPI")
    folder = tmp_path_factory.mktemp("observe")
    in_lab(folder, SCRIPT, nodes=2, nics=2, smp=1)
    return folder


def load(folder: Path, name: str) -> Any:
    return json.loads((folder / f"{name}.json").read_text())


def ids(findings: list[dict[str, str]]) -> set[str]:
    return {finding["id"] for finding in findings}


@pytest.mark.parametrize("name, plan, per_node", [
    ("small", "small-plan", 1), ("large-n0", "large-plan", 2), ("large-n1", "large-plan", 2)])
def test_the_job_opens_what_the_plan_predicts(lab: Path, name: str, plan: str,
                                              per_node: int) -> None:
    seen, ranks = load(lab, name), 2 * per_node
    planned = load(lab, plan)["budget"]["open_qps_per_nic"]
    assert seen["peak_qps"] == seen["predicted_qps"] == planned
    first = seen["nics"][0]
    assert (first["name"], first["peak_processes"]) == ("rxe0", per_node)
    assert (first["peak_rc_qps"], first["peak_qps"]) == (per_node * ranks, per_node * (ranks + 1))
    assert seen["software"] and "prediction-differs" not in ids(seen["warnings"])


def test_the_rail_that_the_job_leaves_out_is_idle(lab: Path) -> None:
    seen = load(lab, "large-n0")
    assert [nic["share"] for nic in seen["nics"]] == [1, 0]
    assert ids(seen["findings"]) == {"idle-rail"} and "rxe1" in seen["findings"][0]["message"]


def test_a_running_job_is_watched_and_goes_on(lab: Path) -> None:
    seen = load(lab, "running")
    assert (seen["peak_qps"], seen["nics"][0]["other_qps"], seen["exit_status"]) == (1, 1, None)
    assert ids(seen["findings"]) == {"idle-rail"} and not seen["warnings"]
    assert (lab / "running.status").read_text() == "1\n"
    assert load(lab, "both")["peak_qps"] == 2


def test_the_same_job_on_tcp_is_caught(lab: Path) -> None:
    seen = load(lab, "tcp")
    assert ids(seen["findings"]) == {"tcp-fallback"}
    assert (seen["peak_qps"], seen["interface"]) == (0, "rail0")


def test_the_logs_of_both_jobs_tell_the_same(lab: Path) -> None:
    nics = ask("audit", lab / "rdma.log")["nics"]
    assert nics == [{"name": "rxe0", "hosts": 2, "connections": 2}]
    assert ids(ask("audit", lab / "tcp.log", status=1)["findings"]) == {"tcp-fallback"}
