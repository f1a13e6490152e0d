"""`railmap expect`, and the descriptions that --topo takes. Rates are in GB/s."""
import json
from pathlib import Path
from typing import Any

import pytest

from harness import CAMPAIGN, ask, refusal, run

H100 = "gpus=8xH100,nics=8x400,network=ib"
GB200 = "gpus=4xGB200,nics=4x400"
IB_400 = 0.965 * 50
HOPPER_RING, BLACKWELL_RING = 0.8 * 450, 0.76 * 900
GEN4, GEN5 = 31.5, 63.0


def expect(topo: object, nodes: int, *flags: object, sizes: str = "64G") -> Any:
    words = (word for flag in flags
             for word in (("--env", flag) if str(flag).startswith("NCCL_") else (flag,)))
    return ask("expect", "--topo", topo, "--nodes", nodes, "--sizes", sizes, *words)


def rate(*arguments: Any) -> float:
    return float(expect(*arguments)["results"][0]["bus_bytes_per_s"] / 1e9)


def matrix(folder: Path, between_gpus: str, *to_nics: str) -> Path:
    """The output of `nvidia-smi topo -m`, from each GPU's paths to the NICs."""
    gpus, rows = range(len(to_nics)), [row.split() for row in to_nics]
    nics = [f"mlx5_{nic}" for nic in range(len(rows[0]))]
    lines = [["", *(f"GPU{gpu}" for gpu in gpus), *nics]]
    lines += [[f"GPU{gpu}", *("X" if gpu == other else between_gpus for other in gpus), *rows[gpu]]
              for gpu in gpus]
    lines += [[name, *(row[i] for row in rows), *("X" if name == nic else "SYS" for nic in nics)]
              for i, name in enumerate(nics)]
    (folder / "matrix.txt").write_text("".join("\t".join(line) + "\n" for line in lines))
    return folder / "matrix.txt"


@pytest.mark.parametrize("topo, nodes, flags, wanted, algorithm, limit", [
    ("gpus=8xH100,nics=4x400", 4, [], 4 * IB_400, "ring", "the NICs"),
    (H100, 4, ["--op", "allgather"], HOPPER_RING, "ring", "NVLink"),
    (H100, 4, ["--op", "alltoall"], 0.95 * IB_400 * 31 / 24, "direct sends", "the NICs"),
    (H100, 4, ["--op", "sendrecv"], 25, "direct sends", "the channels to one peer"),
    (H100, 1, [], 1.23 * 450 * 7 / 8, "NVLS", "NVLink"),
    (H100, 1, ["NCCL_NVLS_ENABLE=0"], HOPPER_RING, "ring", "NVLink"),
    (H100, 1, ["NCCL_ALGO=tree;allreduce:^nvls"], HOPPER_RING, "ring", "NVLink"),
    (H100, 1, ["NCCL_PROTO=LL"], 141, "ring", "the LL protocol"),
    (H100, 1, ["NCCL_P2P_DISABLE=1"], GEN5 / 2, "ring", "PCIe"),
    (H100, 2, [], 480, "NVLS tree", "the tree's channels"),
    (H100, 2, ["NCCL_ALGO=Ring"], HOPPER_RING, "ring", "NVLink"),
    (H100, 8, ["NCCL_COLLNET_ENABLE=1"], 1.23 * 450 * 7 / 8, "SHARP", "NVLink"),
    (H100, 4, ["--ranks-per-node", 2], 2 * IB_400, "ring", "the NICs"),
    (H100, 4, ["NCCL_IB_HCA=mlx5_0,mlx5_3:1"], 2 * IB_400, "ring", "the NICs"),
    (H100, 4, ["NCCL_IB_DISABLE=1"], 4.5, "ring", "TCP"),
    (H100, 4, ["NCCL_NET=Socket"], 4.5, "ring", "TCP"),
    (H100, 4, ["NCCL_NET_GDR_LEVEL=LOC"], 100, "ring", "host memory, without GPUDirect"),
    ("azure-ndv5", 4, ["NCCL_IB_HCA=^mlx5_ib0,mlx5_ib1"], 6 * IB_400, "ring", "the NICs"),
    ("azure-ndv5", 4, ["--cpu-only", "--ranks-per-node", 3], 3 * IB_400, "ring", "the NICs"),
    ("gpus=1xA100,nics=1x400", 4, [], 0.87 * GEN4, "ring", "PCIe to the NICs"),
    ("gpus=8xH800", 1, ["--op", "allgather"], 0.8 * 200, "ring", "NVLink"),
    ("gpus=8xMI300X", 1, [], 0.72 * 7 * 64, "ring", "xGMI"),
    ("gpus=8xMI300X", 1, ["--ranks-per-node", 2], 0.72 * 64, "ring", "xGMI"),
    ("gpus=4xL40S", 1, [], GEN4 / 2, "ring", "PCIe"),
    ("gpus=4xA100-PCIe,nvlink=2", 1, [], GEN4 / 2, "ring", "PCIe"),
    (GB200, 16, ["--op", "allgather"], BLACKWELL_RING, "ring", "NVLink"),
    (GB200, 16, ["NCCL_MNNVL_ENABLE=0"], 4 * IB_400, "ring", "the NICs"),
    (GB200 + ",nvlink=4", 16, [], 4 * IB_400, "ring", "the NICs"),
    ("gpus=1xGB300,nics=1x800,nvlink=none", 2, [], 2 * IB_400, "ring", "the NICs"),
    ("gpus=1xGB300,nics=1x800,nvlink=none", 2, ["NCCL_IB_DATA_DIRECT=0"], 0.87 * GEN5, "ring",
     "PCIe, without data-direct"),
])
def test_a_large_collective_runs_at_its_slowest_link(topo: str, nodes: int, flags: list[object],
                                                     wanted: float, algorithm: str,
                                                     limit: str) -> None:
    (found,) = expect(topo, nodes, *flags)["results"]
    assert found["bus_bytes_per_s"] / 1e9 == pytest.approx(wanted, rel=0.02)
    assert (found["algorithm"], found["limit"]) == (algorithm, limit)


def test_the_arithmetic_gives_the_time_and_small_sizes_are_not_judged() -> None:
    answer = expect(H100, 4, sizes="1G,8,16M")
    assert (answer["origin"], answer["rates_origin"]) == ("predicted", None)
    assert [found["size_bytes"] for found in answer["results"]] == [2**30, 8, 2**24]
    for found in answer["results"]:
        p, transfer_s = found["overlap"], found["moved_bytes"] / found["rate_bytes_per_s"]
        assert found["time_s"] ** p == pytest.approx(found["latency_s"] ** p + transfer_s ** p)
        assert found["bus_bytes_per_s"] == pytest.approx(
            found["size_bytes"] / found["time_s"] * 2 * 31 / 32)
        assert found["low_bytes_per_s"] < found["bus_bytes_per_s"] < found["high_bytes_per_s"]
        assert (found["slow_bytes_per_s"] is None) == (found["size_bytes"] == 8)
        assert found["beyond"] is None


def test_the_screen_leads_with_the_answer_and_marks_what_is_unproven() -> None:
    shown = run("railmap", "expect", "--topo", H100, "--nodes", 16000).stdout
    assert shown.startswith("Expect ") and "128,000 ranks" in shown
    assert "Less certain: The model was fitted to jobs of fewer nodes on this network" in shown
    assert "not measurements" in shown


def test_a_matrix_gives_the_gpu_by_its_links_and_needs_a_port_rate(tmp_path: Path) -> None:
    file = matrix(tmp_path, "NV12", "PIX SYS", "PIX SYS", "SYS PIX", "SYS PIX")
    answer = expect(file, 1)
    assert answer["gpu"] == "A100" and "machine-assumed" in json.dumps(answer["warnings"])
    assert "--link-gbps" in refusal("expect", "--topo", file, "--nodes", 4)
    assert rate(file, 4, "--link-gbps", 200) == pytest.approx(IB_400, rel=0.02)
    assert expect(matrix(tmp_path, "NV18", *["NODE"] * 4), 1)["gpu"] == "GB200"
    assert "nvidia-smi -L" in refusal("expect", "--topo", matrix(tmp_path, "SYS", "PIX", "SYS"))


def test_a_far_nic_costs_most_where_no_gpu_relays(tmp_path: Path) -> None:
    job = (4, "--link-gbps", 400, "--op", "alltoall")
    file = matrix(tmp_path, "NV18", "PIX SYS", "SYS PIX", "SYS SYS", "SYS SYS")
    assert rate(file, *job) == pytest.approx(0.94 * IB_400 / 2 * 15 / 12, rel=0.02)
    assert rate(file, *job, "NCCL_PXN_DISABLE=1") == pytest.approx(
        0.94 * 25 / 2 * 15 / 12, rel=0.02)
    (far,) = expect(file, 4, "--link-gbps", 400, "--ranks-per-node", 1,
                    "NCCL_IB_HCA=mlx5_1")["results"]
    assert far["limit"] == "the link between the sockets" and far["beyond"]


def test_down_ports_narrow_links_and_shared_uplinks_count(tmp_path: Path) -> None:
    host, file = ask("show", "--topo", "gpus=4xH100,nics=4x400"), tmp_path / "host.json"

    def rate_now() -> float:
        host.pop("paths", None)
        file.write_text(json.dumps(host))
        return rate(file, 4, "NCCL_NET_GDR_LEVEL=PHB")

    host["nics"][3]["state"] = "down"
    assert rate_now() == pytest.approx(3 * IB_400, rel=0.02)
    for nic in host["nics"]:
        nic |= {"lanes": 8, "gt_per_s": 32}
    assert rate_now() == pytest.approx(3 * 0.87 * GEN5 / 2, rel=0.02)
    host["bridges"].append({"is_switch": True, "numa": 0, "lanes": 16, "gt_per_s": 16})
    for nic in host["nics"]:
        nic["bridge"] = 4
    assert rate_now() == pytest.approx(0.635 * GEN4, rel=0.02)


def test_a_run_gives_its_machine_its_rates_and_its_connection_curve(tmp_path: Path) -> None:
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 2, "--preset", "full",
        "--probes", "pairs,bandwidth,msgrate", "-o", tmp_path)
    answer = ask("expect", "--run", tmp_path)
    assert (answer["ranks"], answer["origin"], answer["rates_origin"]) == (
        16, "predicted", "simulated")

    model = json.loads((tmp_path / "fitted.json").read_text())
    for path in model["paths"]:
        path |= {"bytes_per_s": 20e9, "latency_ns": 100e3}
    (tmp_path / "slow.json").write_text(json.dumps(model))
    job = ("azure-ndv5", 4, "--model", tmp_path / "slow.json", "NCCL_ALGO=Ring")
    assert rate(*job) == pytest.approx(8 * 20, rel=0.02)
    assert expect(*job, sizes="8")["results"][0]["time_s"] > 6 * 50e-6

    small, large = expect("azure-ndv5", 512, "--run", tmp_path, "--op", "alltoall",
                          "NCCL_PXN_DISABLE=1", sizes="32K,64G")["results"]
    assert small["retained"] < 0.5 and large["retained"] == 1


@pytest.mark.parametrize("printed, name", [
    ("NVIDIA H100 80GB HBM3", "H100"), ("NVIDIA A100-PCIE-40GB", "A100-PCIe"),
    ("NVIDIA GH200 120GB", "GH200"), ("NVIDIA H20-3e", "H20"), ("AMD Instinct MI250X", "MI250X"),
    ("GeForce RTX 4090", "RTX-4090"), ("rtx4090", "RTX-4090"), ("L40S", "L40S"), ("A10G", "A10"),
    ("NVIDIA H800 NVL", "H800-NVL"), ("AMD INSTINCT MI200 (MCM) OAM LC", "MI200-OAM"),
])
def test_a_gpu_is_known_by_the_name_that_tools_print(printed: str, name: str) -> None:
    assert expect(f"gpus=2x{printed}", 1)["gpu"] == name


def test_bridges_reduce_nothing_and_an_unproven_alltoall_is_marked() -> None:
    assert expect("gpus=4xH200-NVL,nvlink=4", 1)["results"][0]["algorithm"] == "ring"
    assert expect(H100.replace("=ib", "=efa"), 2, "--op", "alltoall")["results"][0]["beyond"]


def test_a_description_can_be_shown_and_planned() -> None:
    topo = "gpus=8xH100,nics=4x400,network=roce"
    host = ask("show", "--topo", topo)
    assert [row.index("PIX") for row in host["paths"]] == [0, 0, 1, 1, 2, 2, 3, 3]
    plan = ask("plan", "--topo", topo, "--nodes", 4)
    assert len(plan["ranks"]) == 8 and "NCCL_IB_HCA" not in json.dumps(plan["ranks"])


@pytest.mark.parametrize("topo, message", [
    ("nics=8x400", "gpus=8xH100"), ("gpus=0xH100", "from 1 to 128"),
    ("gpus=8xZ80", '"Z80" is not a known GPU'), ("gpus=8xH100,nic=8x400", '"nic" is not one of'),
    ("gpus=8xH100,gpus=4xH100", "given twice"), ("gpus=8xH100,nics=8xnan", "nics=8x400"),
    ("gpus=8xH100,network=wifi", "ib, roce"), ("gpus=8xH100,nvlink=12", "a multiple"),
    ("gpus=8xH100,nvlink=-1", "mesh, none"), ("gpus=8xL40S,nvlink=8", "has no NVLink"),
    ("gpus=8xH100", "no working rail"), ("gpus=8xMI300X,nvlink=72", "cannot span hosts"),
    ("8xH100", "gpus=8xH100"),
])
def test_a_bad_description_is_refused_with_the_cause(topo: str, message: str) -> None:
    assert message in refusal("expect", "--topo", topo, "--nodes", 2)


def test_an_impossible_job_is_refused_and_a_useless_setting_is_named() -> None:
    assert "--nodes 2" in refusal("expect", "--topo", "gpus=1xH100")
    assert "has 8" in refusal("expect", "--topo", H100, "--ranks-per-node", 9)
    for setting in "NCCL_ALGO=Tree", "NCCL_IB_HCA=mlx4":
        (warning,) = expect("azure-ndv5", 2, "--op", "allgather", setting)["warnings"]
        assert warning["id"] == "setting-ignored"
