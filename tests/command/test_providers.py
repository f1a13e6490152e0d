"""Healthy pods, lossy links and GB300 trays, under mpirun on the real libibverbs and libmlx5."""
import ctypes
from pathlib import Path
from typing import Any

import pytest

from fake_host import FakeHost
from harness import ask, records, samples
from soft_nic import LINK_GBPS, NO_GID, TEST_CUDA_PROBE, mpirun, needs_mpi, plain_host, soft_nic

pytestmark = needs_mpi
LINK_LOCAL, IPV6 = "fe80" + ":0000" * 6 + ":0007", "fd00" + ":0000" * 6 + ":0007"


def ipv4(last: int, network: str = "0a00") -> str:
    return "0000:" * 5 + f"ffff:{network}:{last:04x}"


def roce_host(root: Path, gids: dict[int, tuple[str, int]]) -> FakeHost:
    """`gids` has an address and a RoCE version for each index in use."""
    host = plain_host(root, "Ethernet")
    port = "sys/class/infiniband/mlx5_0/ports/1"
    host.write(f"{port}/gids", **{str(i): gids.get(i, (NO_GID,))[0] for i in range(8)})
    for index, (_, version) in gids.items():
        host.write(f"{port}/gid_attrs/types",
                   **{str(index): "RoCE v2" if version == 2 else "IB/RoCE v1"})
    return host


def pairs(folder: Path, hosts: list[dict[str, str]], *flags: object, status: int = 0,
          program: object = "railmap-probe") -> Any:
    """The diagnosis of short pair tests, which are left in `folder`/run."""
    flags = flags or ("--duration", 0.05)
    mpirun(hosts, program, "pairs", *flags, "-o", folder / "run", status=status)
    return ask("diagnose", folder / "run", status=status)


def details(folder: Path) -> list[dict[str, Any]]:
    return [host["details"] for host in records(folder / "run", "host")]


def ids(diagnosis: Any) -> set[str]:
    return {finding["id"] for finding in diagnosis["findings"]}


def doctors_gid(env: dict[str, str]) -> Any:
    checks = ask("doctor", env=env, status=(0, 1, 3))["checks"]
    return next(check["message"] for check in checks if check["id"] == "port-gid")


def macvlan_pods(folder: Path) -> list[dict[str, str]]:
    """Verbs lists the host's GIDs too. The pods' own are at 5 and 7."""
    pods = []
    for i in range(2):
        own = {4 + 2 * i: (ipv4(0x100 + i), 1), 5 + 2 * i: (ipv4(0x100 + i), 2)}
        whole = roce_host(folder / f"node{i}", {1: (LINK_LOCAL, 2), 3: (ipv4(i + 1), 2)} | own)
        pods.append(soft_nic(roce_host(folder / f"pod{i}", own), first_gid=4)
                    | {"SYSFS_PATH": soft_nic(whole)["SYSFS_PATH"]})
    return pods


def test_a_macvlan_pod_uses_its_own_gid_as_doctor_says(tmp_path: Path) -> None:
    pods = macvlan_pods(tmp_path)

    assert pairs(tmp_path, pods)["verdict"] == "pass"
    assert [host["ports"]["mlx5_0"]["gid_index"] for host in details(tmp_path)] == [5, 7]
    assert "GID 7 is RoCE v2" in doctors_gid(pods[1])


def test_a_gid_index_of_another_namespace_is_refused_by_name(tmp_path: Path) -> None:
    said = mpirun(macvlan_pods(tmp_path), "railmap-probe", "msgrate", "--gid-index", 3, "-o",
                  tmp_path / "run", status=3)

    assert "no GID at index 3 in this network namespace" in said.stdout + said.stderr


@pytest.mark.parametrize("gids, best", [
    ([(LINK_LOCAL, 2), (ipv4(1), 1), (IPV6, 2), (ipv4(1), 2)], 3),
    ([(LINK_LOCAL, 2), (ipv4(1, "a9fe"), 2), (IPV6, 2)], 2),
    ([(LINK_LOCAL, 2), ("2001:0db8:0001:0002" + ":0000" * 4, 2)], 1),
])
def test_v2_comes_first_then_a_routable_address_then_ipv4(tmp_path: Path,
                                                          gids: list[tuple[str, int]],
                                                          best: int) -> None:
    assert f"GID {best} is RoCE v2" in doctors_gid(roce_host(tmp_path, dict(enumerate(gids))).env)


def test_one_lost_packet_is_no_dead_path(tmp_path: Path) -> None:
    hosts = [soft_nic(plain_host(tmp_path / f"node{i}"), loss=1 - i, no_copy=1) for i in range(2)]
    pairs(tmp_path, hosts, "--duration", 1, "--no-verify")
    rates = [sample["bytes_per_s"] for sample in samples(tmp_path / "run", host="node0")]

    assert min(rates) < 0.8 * max(rates), "no sample met the retransmission"
    assert not records(tmp_path / "run", "failure")


def test_the_first_hosts_classes_reach_all_and_each_hosts_own_fill_in(tmp_path: Path) -> None:
    first, second = (soft_nic(plain_host(tmp_path / f"node{i}")) for i in range(2))
    pairs(tmp_path, [first | {"NCCL_IB_SL": "1"}, second | {"NCCL_IB_SL": "2", "NCCL_IB_TC": "96"}])

    assert [(host["settings"]["service_level"], host["settings"]["traffic_class"])
            for host in details(tmp_path)] == [(1, 0), (1, 96)]


def tray(root: Path, access: str, **knobs: object) -> dict[str, str]:
    """A GB300's port, GPU and DMA function. `access` is what the CUDA driver offers."""
    host = FakeHost(root, nodes=1, cores_per_node=2)
    switch = ["0010:00:00.0", "0010:01:00.0"]
    host.add_gpu([*switch, "0010:02:01.0", "0010:06:00.0"], 0, "10de:31c2", "NVIDIA GB300")
    dma = host.add_device([*switch, "0010:02:00.0", "0010:03:00.0"], "0x080100", "15b3:2100", 0)
    host.add_nic("mlx5_0", ["0000:00:00.0", "0000:01:00.0"], 0, LINK_GBPS, pci_id="15b3:1023")
    host.write(host.pci("0000:01:00.0"), current_link_width=1, current_link_speed="5.0 GT/s PCIe")
    host.link("sys/class/infiniband_verbs/uverbs0/data_direct", dma)
    return soft_nic(host, **knobs) | {"TEST_CUDA_GPUS": "0010:06:00.0", "TEST_CUDA_ACCESS": access}


def test_a_tray_without_data_direct_is_neither_failed_nor_passed(tmp_path: Path) -> None:
    trays = [tray(tmp_path / f"tray{i}", "peermem", gbps=LINK_GBPS / 2) for i in range(2)]
    found = pairs(tmp_path, trays, status=3)

    assert (found["verdict"], ids(found)) == ("incomplete", {"no-data-direct"})
    assert has_library() or "rdma-core 54" in str(found["skipped"])
    assert all(sample["verified"] for sample in samples(tmp_path / "run"))


def test_a_dead_path_still_fails_without_data_direct(tmp_path: Path) -> None:
    trays = [tray(tmp_path / f"tray{i}", "peermem", dead_levels=0xffff * (i == 2), no_retries=1)
             for i in range(4)]

    assert pairs(tmp_path, trays, status=1)["bad_hosts"] == ["tray2"]


def test_a_narrow_dma_function_is_compared_with_the_other_hosts(tmp_path: Path) -> None:
    trays = [tray(tmp_path / f"tray{i}", "dmabuf-pcie") for i in range(2)]
    for i in range(2):
        devices = tmp_path / f"tray{i}/sys/bus/pci/devices"
        for address in "0000:01:00.0", "0010:03:00.0":
            (devices / address / "vpd").write_bytes(b"\x82\x00\x00\x90\x04\x00V3\x01u\x78")
        (devices / "0010:03:00.0/current_link_width").write_text(f"{16 - 8 * i}\n")
    found = pairs(tmp_path, trays, status=1)

    assert "odd-pcie-link" in ids(found) and found["bad_hosts"] == ["tray1"]


def has_library() -> bool:
    return hasattr(ctypes.CDLL("libmlx5.so.1"), "mlx5dv_reg_dmabuf_mr")


needs_data_direct = pytest.mark.skipif(not (TEST_CUDA_PROBE.exists() and has_library()),
                                       reason="needs CUDA's headers, and rdma-core 54 or later")


@needs_data_direct
@pytest.mark.parametrize("share, verdict", [(0.98, "pass"), (0.55, "fail")])
def test_a_tray_is_judged_by_data_direct(tmp_path: Path, share: float, verdict: str) -> None:
    trays = [tray(tmp_path / f"tray{i}", "dmabuf-pcie", gbps=share * LINK_GBPS) for i in range(2)]
    found = pairs(tmp_path, trays, status=verdict == "fail", program=TEST_CUDA_PROBE)

    assert found["verdict"] == verdict
    assert {(sample["memory"], sample["access"], sample["verified"])
            for sample in samples(tmp_path / "run")} == {("gpu0", "data-direct", True)}


@needs_data_direct
def test_one_tray_with_an_old_driver_is_named_and_blames_nobody(tmp_path: Path) -> None:
    trays = [tray(tmp_path / f"tray{i}", "dmabuf-pcie") for i in range(3)]
    old = tray(tmp_path / "tray3", "dmabuf", gbps=LINK_GBPS / 2)
    found = pairs(tmp_path, [*trays, old], status=3, program=TEST_CUDA_PROBE)

    assert ids(found) == {"no-data-direct"} and found["good_hosts"] == ["tray0", "tray1", "tray2"]
    assert "exports no dma-buf over PCIe" in str(found["skipped"])
