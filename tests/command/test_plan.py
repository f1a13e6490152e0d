"""`railmap plan`: its table, its JSON and the files that launchers read."""
import json
import re
from pathlib import Path

from harness import CAMPAIGN, ask, refusal, run
from ranks import SHOW_CPUS, cpu_set, masks, needs_two_cores

MATRIX = """\
\tGPU0\tGPU1\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity
GPU0\t X \tSYS\tPIX\tNODE\t0-3,8-11\t0
GPU1\tSYS\t X \tSYS\tSYS\t4-7,12-15\t1
NIC0\tPIX\tSYS\t X \tNODE
NIC1\tNODE\tSYS\tNODE\t X

NIC Legend:

  NIC0: mlx5_1
  NIC1: mlx5_10
"""


def test_each_gpu_of_a_built_in_machine_gets_its_rail_and_twelve_cores() -> None:
    plan = ask("plan", "--topo", "azure-ndv5")
    rails = [f"mlx5_ib{i}" for i in range(8)]
    assert (plan["format"], plan["origin"], plan["warnings"]) == ("railmap-plan", "published", [])
    for i, rank in enumerate(plan["ranks"]):
        assert (rank["gpu"], rank["nics"], rank["path"]) == (i, [rails[i]], "PIX")
        assert (rank["cpus"], rank["numa"]) == (f"{12 * i}-{12 * i + 11}", i // 4)
        assert rank["env"]["NCCL_IB_HCA"] == "=" + ",".join(f"{rail}:1" for rail in rails)
        assert rank["env"]["UCX_NET_DEVICES"] == rank["env"]["NVSHMEM_HCA_LIST"] == f"{rails[i]}:1"
        assert "CUDA_VISIBLE_DEVICES" not in rank["env"]


def test_more_ranks_than_gpus_count_round_and_keep_apart() -> None:
    ranks = ask("plan", "--topo", "azure-ndv5", "--ranks-per-node", 16)["ranks"]
    assert [rank["nics"] for rank in ranks] == 2 * [[f"mlx5_ib{i}"] for i in range(8)]
    assert sorted(cpu for rank in ranks for cpu in cpu_set(rank["cpus"])) == list(range(96))


def test_a_job_without_gpus_spreads_over_cores_and_rails() -> None:
    ranks = ask("plan", "--topo", "azure-ndv5", "--cpu-only", "--ranks-per-node", 96)["ranks"]
    assert [rank["cpus"] for rank in ranks] == [str(cpu) for cpu in range(96)]
    assert {(rank["gpu"], rank["path"]) for rank in ranks} == {(None, "NODE")}
    assert [rank["nics"] for rank in ranks].count(["mlx5_ib5"]) == 12


def test_the_table_gives_reasons_and_strict_fails_on_a_warning() -> None:
    done = run("railmap-plan", "--topo", "-", stdin=MATRIX)
    assert re.search(r"0 +0 +mlx5_1 +PIX +0-3,8-11 +0 +the nearest +4 cores", done.stdout)
    assert re.search(r"1 +1 +mlx5_10 +SYS .* least loaded of the 2 nearest", done.stdout)
    assert "published" in done.stdout
    assert "warning [cross-socket]: Rank 1:" in done.stderr
    run("railmap-plan", "--topo", "-", "--strict", stdin=MATRIX, status=1)
    run("railmap-plan", "--topo", "azure-ndv5", "--strict")


def test_the_folder_has_a_file_for_each_launcher_and_for_nccl(tmp_path: Path) -> None:
    plan = ask("plan", "--topo", "azure-ndv5", "--hosts", "a[1-2]", "--env", "NCCL_CROSS_NIC=0",
               "-o", tmp_path)
    assert json.loads((tmp_path / "plan.json").read_text()) == plan
    assert (tmp_path / "rankfile").read_text().splitlines()[9] == "rank 9=a2 slot=12-23"
    cpu_masks = ",".join(hex(0xfff << 12 * i) for i in range(8))
    assert (tmp_path / "srun.flags").read_text().split() == [
        "--ntasks-per-node=8", f"--cpu-bind=mask_cpu:{cpu_masks}",
        "--mem-bind=prefer,map_mem:0,0,0,0,1,1,1,1"]
    lines = (tmp_path / "nccl.conf").read_text().splitlines()
    settings = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
    assert settings == {"NCCL_IB_HCA": plan["ranks"][0]["env"]["NCCL_IB_HCA"],
                        "NCCL_SOCKET_IFNAME": "=eth0", "NCCL_CROSS_NIC": "0",
                        "NCCL_IGNORE_CPU_AFFINITY": "0",
                        "NCCL_TOPO_FILE": str(tmp_path / "nccl-topo.xml")}
    again = ask("plan", "--topo", tmp_path / "nccl-topo.xml")["ranks"]
    assert [(rank["gpu_pci"], rank["cpus"], rank["path"]) for rank in again] == [
        (rank["gpu_pci"], rank["cpus"], rank["path"]) for rank in plan["ranks"]]
    assert (tmp_path / "report.html").exists()


def test_a_file_that_the_topology_cannot_give_is_named(tmp_path: Path) -> None:
    shown = run("railmap", "plan", "--topo", "-", "-o", tmp_path, stdin=MATRIX).stdout
    assert "There is no rankfile:" in shown and "There is no nccl-topo.xml:" in shown
    assert "rank 0=localhost slot=0-3,8-11\n" in (tmp_path / "rankfile.physical").read_text()


@needs_two_cores
def test_mpirun_follows_the_rankfile(tmp_path: Path) -> None:
    plan = ask("plan", "--cpu-only", "--ranks-per-node", 2, "-o", tmp_path)
    shown = run("mpirun", "-rf", "rankfile", "sh", "-c",
                f"echo $OMPI_COMM_WORLD_RANK $({' '.join(SHOW_CPUS)})", cwd=tmp_path).stdout
    assert masks("\n".join(sorted(shown.splitlines()))) == [
        cpu_set(rank["cpus"]) for rank in plan["ranks"]]


def test_a_run_gives_its_machine_its_model_and_its_good_hosts(tmp_path: Path) -> None:
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 8, "--seed", 1,
        "--fault", "dead-port:node003:mlx5_ib2", "-o", tmp_path / "run", status=1)
    plan = ask("plan", "--run", tmp_path / "run", "--nodes", 7)
    assert sorted(plan["hosts"]) == [f"node00{i}" for i in (1, 2, 4, 5, 6, 7, 8)]
    assert (plan["origin"], len(plan["ranks"])) == ("simulated", 8)
    assert {"hosts-left-out", "model-simulated"} <= {found["id"] for found in plan["warnings"]}
    assert ask("plan", "--run", tmp_path / "run", "--hosts", "node[002-004]")["hosts"] == [
        "node002", "node004"]
    assert "found 7 of its hosts good" in refusal("plan", "--run", tmp_path / "run", "--nodes", 8)
    other = ask("plan", "--model", tmp_path / "run/fitted.json", "--topo", "azure-ndv4")
    assert "model-other-nic" in [found["id"] for found in other["warnings"]]


def test_a_hidden_tree_is_planned_from_measured_groups(tmp_path: Path) -> None:
    rehearsal = (CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 2, "--seed", 5,
                 "--shuffle-devices", "--preset", "full", "--probes", "bandwidth,numa,rails")
    run(*rehearsal, "-o", tmp_path / "true", status=(0, 3))
    run(*rehearsal, "--flat-topology", "-o", tmp_path / "flat", status=(0, 3))
    truth, inferred = (ask("plan", "--model", tmp_path / name, "-o", tmp_path / f"plan-{name}")
                       for name in ("true", "flat"))
    assert inferred["basis"] == "inferred"
    assert "groups-inferred" in [found["id"] for found in inferred["warnings"]]
    socket = {rank["nics"][0]: rank["numa"] for rank in truth["ranks"]}
    assert [socket[rank["nics"][0]] for rank in inferred["ranks"]] == [
        rank["numa"] for rank in truth["ranks"]]
    assert not (tmp_path / "plan-flat/nccl-topo.xml").exists()
