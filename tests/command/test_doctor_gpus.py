"""`railmap doctor` on what NVML reports, and on what GPUs need of the rails."""
import ctypes
import json
from pathlib import Path

import pytest

from doctor_checks import examine, problems, says, statuses
from fake_host import FakeHost, bare_metal, behind_switch, flat_vm, grace_tray
from harness import ask, run
from pair_tables import host_names, invent, told, warned, write

SXM, NVL = " name=NVIDIA_H100_80GB_HBM3", " name=NVIDIA_H100_NVL"
OPEN_DRIVER = "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64"


def links(**counts: int) -> str:
    return "".join(f" {kind}" * count for kind, count in counts.items())


def describe(host: FakeHost, *gpus: str) -> FakeHost:
    """In a GPU's line, "peer" is a link to its neighbour."""
    buses = sorted(path.name for path in (host.root / "proc/driver/nvidia/gpus").iterdir())
    host.set_nvml(*(f"{bus} GPU-{i} {line}".replace("peer", buses[(i ^ 1) % len(buses)])
                    for i, (bus, line) in enumerate(zip(buses, gpus))))
    return host


WHOLE, PAIRED = "-" + links(switch=18) + SXM, "-" + links(peer=12, down=6) + NVL


@pytest.mark.parametrize("gpus, want", [
    ([WHOLE, "-" + links(switch=2, asleep=16) + SXM], "pass pass"),
    ([WHOLE, "-" + links(switch=17, down=1) + SXM], "pass fail"),
    ([WHOLE, "-" + links(switch=12) + SXM], "pass fail"),
    ([WHOLE, "-" + SXM], "pass fail"),
    ([WHOLE, "-" + links(switch=17, error=1) + SXM], "pass unknown"),
    ([WHOLE, "MIG-a" + links(down=18) + SXM], "pass"),
    (["-" + links(switch=16, down=2) + SXM] * 2, "fail fail"),
    (["-" + links(peer=16, down=2) + SXM] * 2, "fail fail"),
    (["-" + links(down=18) + SXM] * 2, "fail fail"),
    (["-" + links(down=18)] * 2, "unknown unknown"),
    (["-" + links(down=18) + " name=NVIDIA_GH200_480GB"], "pass"),
    (["-" + links(switch=8, down=10) + " name=NVIDIA_H800"] * 2, "pass pass"),
    (["-" + links(down=12) + " name=NVIDIA_A100_80GB_PCIe"] * 2, "pass pass"),
    ([PAIRED, PAIRED, "-" + links(down=18) + NVL], "pass pass pass"),
    ([PAIRED, PAIRED, *["-" + links(peer=8, down=10) + NVL] * 2], "pass pass fail fail"),
    (["-" + links(peer=8, down=10) + NVL] * 2, "warn warn"),
    (["- name=NVIDIA_L40S"] * 2, ""),
], ids=range(17))
def test_nvlinks(tmp_path: Path, gpus: list[str], want: str) -> None:
    host = describe(bare_metal(tmp_path, pairs=len(gpus)), *gpus)
    assert list(statuses(host, "nvlink").values()) == want.split()


def test_a_vm_with_part_of_a_board_may_lack_links(tmp_path: Path) -> None:
    host = describe(flat_vm(tmp_path, [0x21, 0x22]), *["-" + links(peer=6, down=12) + SXM] * 2)
    assert set(statuses(host, "nvlink").values()) == {"unknown"}


@pytest.mark.parametrize("check_id, want", [
    ("gpu-ecc", {"": "pass", "ecc=1": "fail", "pending=1": "fail", "failed=1": "fail",
                 "failed=-": "pass", "ecc=-": "unknown", "ecc=- failed=1": "fail",
                 "status=4": "unknown"}),
    ("gpu-throttle", {"clocks=0x117": "pass", "clocks=0x20": "warn", "clocks=0x48": "fail",
                      "clocks=0x88": "fail", "clocks=0x8": "fail", "once=0x8": "pass",
                      "clocks=-": "unknown"}),
    ("gpu-lost", {"status=15": "fail", "status=16": "fail"}),
])
def test_memory_and_clocks(tmp_path: Path, check_id: str, want: dict[str, str]) -> None:
    host = describe(bare_metal(tmp_path, pairs=len(want)), *(f"- {state}" for state in want))
    assert list(statuses(host, check_id).values()) == list(want.values())


def test_without_nvml_nothing_passes(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=1)
    for check_id in "nvlink", "gpu-ecc", "gpu-throttle":
        assert statuses(host, check_id) == {"GPU0": "unknown"}


@pytest.mark.parametrize("state, findings, warns", [
    ("", [], False), ("clocks=0x20", [], True),
    ("ecc=3", ["gpu-ecc h0000", "gpu-ecc h0001"], False)])
def test_a_broken_gpu_fails_a_run_though_every_host_has_one(
        tmp_path: Path, state: str, findings: list[str], warns: bool) -> None:
    host = describe(bare_metal(tmp_path / "host", pairs=2), WHOLE, f"{WHOLE} {state}")
    checks = [check for check_id in ("nvlink", "gpu-ecc", "gpu-throttle", "ibgda")
              for check in examine(host, check_id)]
    run("railmap", "import", write(tmp_path, invent(2, 2, {})), "-o", tmp_path / "run")
    with (tmp_path / "run/samples.jsonl").open("a") as file:
        for name in host_names(2):
            print(json.dumps({"record": "host", "host": name, "details": {"doctor": checks}}),
                  file=file)
    answer = ask("diagnose", tmp_path / "run", "--link-gbps", 400, status=int(bool(findings)))
    assert told(answer) == findings and len(answer["bad_hosts"]) == len(findings)
    assert ("doctor" in warned(answer)) == warns


def test_ibgda(tmp_path: Path) -> None:
    def verdicts(**env: object) -> list[str]:
        return [statuses(host, "ibgda", NVSHMEM_IB_ENABLE_IBGDA=asked, **env)[None]
                for asked in ("false", "1")]

    host = bare_metal(tmp_path, pairs=1)
    host.write("proc/driver/nvidia", params='RegistryDwords: "PeerMappingOverride=0;"')
    assert verdicts() == ["unknown", "warn"]
    assert verdicts(NVSHMEM_IBGDA_NIC_HANDLER="cpu") == ["unknown", "fail"]
    host.write("dev", gdrdrv="")
    assert verdicts() == verdicts(NVSHMEM_IBGDA_NIC_HANDLER="cpu") == ["pass", "pass"]
    (tmp_path / "dev/gdrdrv").unlink()
    host.write("proc/driver/nvidia", params='RegistryDwords: "A=0;PeerMappingOverride=0x1"')
    assert verdicts() == ["pass", "pass"]
    assert verdicts(NVSHMEM_HCA_PREFIX="ibp") == ["unknown", "fail"]
    host.write("proc/driver/nvidia", version="NVRM version: NVIDIA UNIX x86_64 Kernel Module")
    assert verdicts() == ["unknown", "fail"], "neither dma-buf nor a peer-memory module"


def test_a_broadcom_host_is_not_asked_for_what_only_mlx5_has(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    host.add_gpu(behind_switch(0x10, 0), 0)
    host.add_nic("bnxt_re0", behind_switch(0x10, 1), 0, layer="Ethernet", pci_id="14e4:1760")
    assert problems(host, "ibgda") == statuses(host, "port-pkey") == {}
    assert says(examine(host, "ibgda", NVSHMEM_IB_ENABLE_IBGDA=1), "fail", "mlx5")
    assert says(examine(host, "ucx-tls", UCX_TLS="rc,cuda,sm,self"), "pass", "")


def data_direct_tray(root: Path) -> FakeHost:
    """PCIe 6 cards behind PCIe 5 root ports, and GPUs on switches with an uplink of one lane."""
    host = FakeHost(root, memory_only_nodes=4)
    for i in range(2):
        switch = [f"001{i}:00:00.0", f"001{i}:01:00.0"]
        host.add_gpu([*switch, f"001{i}:02:01.0", f"001{i}:06:00.0"], i, "10de:31c2",
                     "NVIDIA GB300")
        host.add_device([*switch, f"001{i}:02:00.0", f"001{i}:03:00.0"], "0x080100", "15b3:2100", i)
        host.add_nic(f"mlx5_{i}", [f"000{i}:0{bus}:00.0" for bus in range(4)], i, 800,
                     pci_id="15b3:1023")
        host.write(host.pci(switch[1]), current_link_width=1)
        host.write(host.pci(f"000{i}:01:00.0"), max_link_speed="64.0 GT/s PCIe")
        host.write(host.pci(f"001{i}:06:00.0") / "iommu_group", type="DMA-FQ")
    return host


def test_a_healthy_data_direct_tray_has_no_false_alarm(tmp_path: Path) -> None:
    host = data_direct_tray(tmp_path)
    for check_id in "pcie-headroom", "pcie-width", "pcie-speed", "iommu":
        assert problems(host, check_id) == {}, check_id
    assert "rdma_topo" in examine(host, "acs")[0]["remedy"]
    assert statuses(grace_tray(tmp_path / "gb200"), "acs") == {}


def test_what_data_direct_lacks_is_named(tmp_path: Path) -> None:
    host = data_direct_tray(tmp_path)
    host.write("proc/driver/nvidia", version="NVRM version: NVIDIA UNIX aarch64 Kernel Module")
    assert says(examine(host, "data-direct"), "warn", "exports no dma-buf")
    host.write("proc/driver/nvidia", version=OPEN_DRIVER)
    assert says(examine(host, "data-direct", NCCL_IB_DATA_DIRECT=0), "warn", "DATA_DIRECT is 0")
    try:
        ctypes.CDLL("libmlx5.so.1").mlx5dv_reg_dmabuf_mr
        assert says(examine(host, "data-direct"), "unknown", "could not be tested")
    except (OSError, AttributeError):
        assert says(examine(host, "data-direct"), "warn", "mlx5dv_reg_dmabuf_mr")
