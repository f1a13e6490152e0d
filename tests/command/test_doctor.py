"""`railmap doctor` on hosts that fake_host.py builds. The lab's test opens real devices."""
import shutil
import struct
from pathlib import Path

import pytest

from doctor_checks import examine, problems, says, statuses
from fake_host import FakeHost, bare_metal, behind_switch, flat_vm
from harness import FIXTURES, run

HINT = (FIXTURES / "nccl_xml/hint.xml").read_text()


@pytest.fixture(scope="module")
def healthy(tmp_path_factory: pytest.TempPathFactory) -> FakeHost:
    """Four rails, and a storage NIC whose name starts with a rail's."""
    host = bare_metal(tmp_path_factory.mktemp("healthy"))
    host.add_nic("mlx5_10", ["0000:60:00.0", "0000:61:00.0"], 0)
    return host


def test_a_host_with_no_device_fails_with_the_finding_first(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    lines = run("railmap", "doctor", env=host.env, status=1).stdout.splitlines()
    assert ": fail (" in lines[0] and "no RDMA device" in lines[2] and "->" in lines[3]
    host.add_device(behind_switch(0x10, 0), "0x020700", "15b3:1021", 0)
    assert "modprobe" in examine(host, "rdma-devices")[0]["remedy"]


def test_a_host_that_is_one_rail_short_does_not_pass(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    assert statuses(host, "rdma-devices") == {None: "pass"}
    (tmp_path / "sys/class/infiniband/mlx5_1").unlink()
    assert says(examine(host, "rdma-devices"), "warn", "3 rails for 4 GPUs")
    (tmp_path / "sys/class/infiniband/mlx5_3").unlink()
    assert statuses(host, "rdma-devices") == {None: "pass"}


def test_what_could_not_be_read_does_not_pass(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    host.add_nic("roce", behind_switch(0x10, 1), 0, layer="Ethernet")
    shutil.rmtree(tmp_path / "sys/class/infiniband/roce/ports/1/gids")
    assert says(examine(host, "nccl-gid-index", NCCL_IB_GID_INDEX=3), "unknown", "GID table")
    for bus in 0x10, 0x20:
        host.add_gpu(behind_switch(bus, 0), 0, f"10de:ff{bus:02x}", "Unknown")
    assert statuses(host, "gpu-order") == {None: "warn"}
    host.set_nvml("0000:13:00.0 GPU-a -", "0000:23:00.0 GPU-b error")
    assert statuses(host, "mig") == {"GPU0": "pass", "GPU1": "unknown"}


def test_alike_lines_are_folded(healthy: FakeHost) -> None:
    text = run("railmap", "doctor", env=healthy.env, status=1).stdout
    assert "mlx5_[0-3]: The port is active." in text
    assert "\npass " not in run("railmap", "doctor", "-q", env=healthy.env, status=1).stdout


def test_ports(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.set_port("mlx5_0", state="1: DOWN")
    host.set_port("mlx5_1", state="2: INIT")
    host.set_port("mlx5_2", rate="200 Gb/sec (2X NDR)")
    assert problems(host, "port-state") == {"mlx5_0": "fail", "mlx5_1": "fail"}
    assert "subnet manager" in examine(host, "port-state")[1]["remedy"]
    assert problems(host, "port-rate") == {"mlx5_2": "warn"}


def test_rails_that_are_all_slow_for_their_machine_fail(tmp_path: Path) -> None:
    host = flat_vm(tmp_path, [1, 2, 3, 8, 9, 10, 11, 12])
    assert problems(host, "port-rate") == {}
    for i in range(8):
        host.set_port(f"mlx5_ib{i}", rate="200 Gb/sec")
    assert list(problems(host, "port-rate").values()) == ["fail"] * 8
    assert says(examine(host, "nccl-topo-file"), "warn", "flat tree")


def test_devices_that_are_listed_but_not_passed_in(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=2)
    (tmp_path / "dev/infiniband/uverbs0").unlink()
    assert problems(host, "device-hidden") == {"mlx5_0": "warn"}
    (tmp_path / "dev/infiniband/uverbs1").unlink()
    assert says(examine(host, "device-open"), "fail", "/dev/infiniband")
    assert problems(host, "rdma-devices") == {None: "fail"}


def test_roce_gids(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    host.add_nic("roce", behind_switch(0x10, 0), 0, layer="Ethernet")
    assert says(examine(host, "port-gid"), "pass", "GID 1")
    for index, status in (0, "warn"), (1, "pass"), (3, "fail"):
        assert says(examine(host, "nccl-gid-index", NCCL_IB_GID_INDEX=index), status, "")
    (tmp_path / "sys/class/infiniband/roce/ports/1/gids/1").unlink()
    assert problems(host, "port-gid") == {"roce": "warn"}


@pytest.mark.parametrize("pkeys, index, status, remedy", [
    ("0xffff 0x0000", None, "pass", ""),
    ("0x7fff 0x8000 0x8123", None, "warn", "NCCL_IB_PKEY=2"),
    ("0x7fff 0x8123", "0x1", "pass", ""),
    ("0x7fff 0x8123", "0x8123", "fail", "NCCL_IB_PKEY=1"),
    ("0xffff 0x0000", "1", "fail", "NCCL_IB_PKEY=0"),
    ("0x7fff 0x0000", None, "fail", "subnet manager"),
    ("", None, "unknown", "/sys"),
])
def test_nccl_needs_the_index_of_a_full_member(tmp_path: Path, pkeys: str, index: str | None,
                                               status: str, remedy: str) -> None:
    host = bare_metal(tmp_path, pairs=1)
    table = host.write("sys/class/infiniband/mlx5_0/ports/1/pkeys")
    for entry in table.iterdir():
        entry.unlink()
    host.write(table, **{str(i): key for i, key in enumerate(pkeys.split())})
    [check] = examine(host, "port-pkey", **({"NCCL_IB_PKEY": index} if index else {}))
    assert check["status"] == status and remedy in (check["remedy"] or "")


def test_a_pod_is_not_warned_of_what_belongs_to_others(tmp_path: Path) -> None:
    host = bare_metal(tmp_path / "share", pairs=2)
    for device in "infiniband/uverbs1", "nvidia98":
        (host.root / "dev" / device).unlink()
    assert problems(host, "device-hidden") == problems(host, "gpu-order") == {}

    host = FakeHost(tmp_path / "vfs")
    *bridges, card = behind_switch(0x10, 1)
    for i in range(3):
        host.add_nic(f"mlx5_{i}", [*bridges, f"{card[:-1]}{i}"], 0, layer="Ethernet")
    for i in 1, 2:
        host.link(host.pci(f"{card[:-1]}{i}") / "physfn", host.pci(card))
        (host.root / f"dev/infiniband/uverbs{i - 1}").unlink()
    assert problems(host, "device-hidden") == problems(host, "rdma-devices") == {}


def test_a_pod_with_ipc_lock_needs_no_limit(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    host.write("proc/self", status="CapEff:\t0000000000004000", uid_map="0 0 4294967295")
    for server, status in ("", "warn"), ("KUBERNETES_SERVICE_HOST=api", "pass"):
        text = run("bash", "-c", f"ulimit -l 64; {server} railmap doctor", env=host.env,
                   status=1).stdout
        assert [status, "memlock"] in [line.split()[:2] for line in text.splitlines()]


def test_pcie_links(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.write(host.pci("0000:13:00.0"), current_link_width=8)
    host.write(host.pci("0000:24:00.0"), current_link_speed="16.0 GT/s PCIe")
    host.write(host.pci("0000:31:00.0"), current_link_width=4)
    assert problems(host, "pcie-width") == {"GPU0": "warn", "0000:31:00.0": "warn"}
    assert problems(host, "pcie-speed") == problems(host, "pcie-headroom") == {"mlx5_1": "warn"}


def test_what_a_vm_hides_is_unknown(tmp_path: Path) -> None:
    host = flat_vm(tmp_path, [0x21, 0x22])
    for check_id in "pcie-width", "pcie-speed", "acs", "iommu", "topology", "mig":
        assert set(statuses(host, check_id).values()) == {"unknown"}, check_id


def test_acs(tmp_path: Path) -> None:
    def set_control(port: str, control: int) -> None:
        other_capability = struct.pack("<I", 0x110 << 20 | 1).ljust(16, b"\0")
        config = bytes(256) + other_capability + struct.pack("<IHH", 0x000d, 0x5f, control)
        (host.pci(port) / "config").write_bytes(config.ljust(4096, b"\0"))

    host = bare_metal(tmp_path, pairs=1)
    assert statuses(host, "acs") == {None: "unknown"}, "without root, only 64 bytes can be read"
    for port in "0000:11:00.0", "0000:12:00.0", "0000:12:01.0":
        set_control(port, 0x01)
    set_control("0000:10:00.0", 0x1d)
    assert statuses(host, "acs") == {None: "pass"}, "a root port may redirect"
    set_control("0000:12:01.0", 0x1d)
    assert says(examine(host, "acs"), "warn", "0000:12:01.0")


def test_iommu(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=1)
    assert says(examine(host, "iommu"), "pass", "off")
    for mode, status in ("identity", "pass"), ("DMA-FQ", "warn"):
        host.write(host.pci("0000:14:00.0") / "iommu_group", type=mode)
        assert statuses(host, "iommu") == {None: status}


def test_gpudirect(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=1)
    assert statuses(host, "gpudirect") == {None: "unknown"}
    host.write("proc/driver/nvidia", version="NVRM version: NVIDIA UNIX x86_64 Kernel Module")
    assert statuses(host, "gpudirect") == {None: "fail"}
    host.write("sys/module/nvidia_peermem", version="550.54")
    assert statuses(host, "gpudirect") == {None: "pass"}


def test_gpu_order_visibility_and_mig(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=2)
    assert says(examine(host, "gpu-visible", CUDA_VISIBLE_DEVICES=""), "warn", "0 of 2")
    assert statuses(host, "gpu-order") == {None: "pass"}
    host.add_gpu(behind_switch(0x50, 0), 1, "10de:1eb8", "Tesla T4")
    host.set_nvml("0000:13:00.0 GPU-a -", "0000:23:00.0 GPU-b MIG-slice")
    assert statuses(host, "mig") == {"GPU0": "pass", "GPU1": "warn", "GPU2": "unknown"}
    assert statuses(host, "gpu-order") == {None: "warn"}


def test_the_limits_are_the_jobs_own(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=2)
    (tmp_path / "dev/shm").rmdir()
    text = run("bash", "-c", "ulimit -l 32; railmap doctor", env=host.env, status=1).stdout
    failed = " ".join(line for line in text.splitlines() if line.startswith("fail"))
    assert "limited to 32 KiB" in failed and "/dev/shm has 0 B" in failed


@pytest.mark.parametrize("settings, check_id, status, words", [
    ("", "nccl-ib-hca", "warn", "not rails: mlx5_10"),
    ("NCCL_IB_HCA==mlx5_0:1,mlx5_1:1,mlx5_2:1,mlx5_3:1", "nccl-ib-hca", "pass", "every"),
    ("NCCL_IB_HCA=^mlx5_10", "nccl-ib-hca", "pass", "every"),
    ("NCCL_IB_HCA=mlx5_0,mlx5_1,mlx5_2,mlx5_3", "nccl-ib-hca", "warn", "also match mlx5_10"),
    ("NCCL_IB_HCA==mlx5_2", "nccl-ib-hca", "warn", "each rank is given its own"),
    ("NCCL_IB_HCA==mlx5_0,mlx5_1,mlx5_9", "nccl-ib-hca", "warn", "has no mlx5_9"),
    ("NCCL_IB_HCA==mlx5_0,mlx5_1", "nccl-ib-hca", "warn", "leaves out mlx5_2, mlx5_3"),
    ("NCCL_IB_HCA=mlx5_ib", "nccl-ib-hca", "fail", "falls back to TCP"),
    ("NCCL_SOCKET_IFNAME=no-such-interface", "nccl-socket-ifname", "fail", "matches no"),
    ("NCCL_SOCKET_IFNAME==lo", "nccl-socket-ifname", "warn", "no other host"),
    ("NCCL_CROSS_NIC=0", "nccl-cross-nic", "pass", ""),
    ("NCCL_CROSS_NIC=1", "nccl-cross-nic", "warn", "spine"),
    ("NCCL_CROSS_NIC=yes", "nccl-cross-nic", "warn", "not 0, 1 or 2"),
    ("NCCL_TOPO_FILE=/nowhere.xml", "nccl-topo-file", "fail", "No such file"),
    ("NCCL_TOPO_FILE=/dev/null", "nccl-topo-file", "unknown", "a pipe or a device"),
    ("NCCL_TOPO_DUMP_FILE=a.xml", "nccl-topo-dump-file", "warn", "never reads"),
    ("NCCL_TOPO_DUMP_FILE=a.xml NCCL_TOPO_FILE=a.xml", "nccl-topo-dump-file", "warn", "overwrites"),
    ("NCCL_SOCKET_NTHREADS=8", "nccl-socket-tuning", "warn", "TCP"),
    ("NCCL_SOCKET_NTHREADS=8 NCCL_IB_DISABLE=1", "nccl-socket-tuning", "pass", "TCP"),
    ("NCCL_IB_DISABLE=1", "nccl-ib-disable", "warn", "TCP"),
    ("NCCL_IGNORE_CPU_AFFINITY=1", "nccl-cpu-affinity", "warn", "cores"),
    ("NCCL_PXN_DISABLE=1", "nccl-pxn", "warn", "4 times"),
    ("NCCL_P2P_PXN_LEVEL=0", "nccl-pxn", "warn", "4 times"),
    ("NCCL_NET_GDR_LEVEL=LOC", "nccl-gdr-level", "warn", "GPUDirect"),
    ("UCX_NET_DEVICES=mlx5_1:1", "ucx-net-devices", "pass", "1 active rail"),
    ("UCX_NET_DEVICES=mlx5_1", "ucx-net-devices", "fail", "mlx5_1:1"),
    ("UCX_NET_DEVICES=mlx5_1:2", "ucx-net-devices", "fail", "has no"),
    ("UCX_NET_DEVICES=mlx5_10:1", "ucx-net-devices", "warn", "not a rail"),
    ("UCX_NET_DEVICES=lo", "ucx-net-devices", "warn", "TCP"),
    ("UCX_MAX_RNDV_RAILS=4", "ucx-max-rndv-rails", "warn", "lanes, not adapters"),
    ("UCX_MAX_RNDV_RAILS=4 UCX_NET_DEVICES=mlx5_0:1,mlx5_1:1", "ucx-max-rndv-rails", "pass", ""),
    ("UCX_MAX_RNDV_RAILS=4 UCX_NET_DEVICES=mlx5_0:1", "ucx-max-rndv-rails", "warn", "offer 2"),
    ("UCX_TLS=rc_x,sm,self", "ucx-tls", "warn", "DC"),
    ("UCX_TLS=rc_x,sm,self", "ucx-tls", "warn", "cuda"),
    ("UCX_TLS=^tcp", "ucx-tls", "pass", ""),
    ("SBATCH_REQ_SWITCH=1", "slurm-switches", "warn", "dropped after its timeout"),
    ("SLURM_LOCALID=3 UCX_NET_DEVICES=mlx5_0:1", "slurm-local-rank", "warn", "mlx5_3 is nearer"),
])
def test_settings(healthy: FakeHost, settings: str, check_id: str, status: str, words: str) -> None:
    env = dict(setting.split("=", 1) for setting in settings.split())
    assert says(examine(healthy, check_id, **env), status, words)


@pytest.mark.parametrize("line, status, words", [
    ("# NCCL_DEBUG=INFO # off\nNCCL_DEBUG=WARN", "pass", ""),
    ("NCCL_DEBUG=WARN # or INFO", "warn", "trailing comment"),
    ('NCCL_DEBUG="WARN"', "warn", "quotes"),
    ("export NCCL_DEBUG=WARN", "warn", "part of the name"),
    ("NCCL_DEBUG=WARN\r", "warn", "carriage return"),
])
def test_nccl_conf(healthy: FakeHost, tmp_path: Path, line: str, status: str, words: str) -> None:
    (tmp_path / "conf").write_text(line + "\n")
    assert says(examine(healthy, "nccl-conf", NCCL_CONF_FILE=tmp_path / "conf"), status, words)


def test_the_environment_wins_over_the_users_file_and_that_over_the_systems(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=2)
    host.write("etc", **{"nccl.conf": "NCCL_CROSS_NIC=system"})
    assert says(examine(host, "nccl-cross-nic"), "warn", "system")
    host.write(".", chosen="NCCL_CROSS_NIC=chosen", **{".nccl.conf": "NCCL_CROSS_NIC=home"})
    assert says(examine(host, "nccl-cross-nic"), "warn", "home")
    assert says(examine(host, "nccl-cross-nic", NCCL_CONF_FILE=tmp_path / "chosen"), "warn", "chos")
    assert says(examine(host, "nccl-cross-nic", NCCL_CROSS_NIC=2), "pass", "")


@pytest.mark.parametrize("text, status, words", [
    (HINT.replace('"', "'").replace("\n", "\r\n"), "pass", "Detection still runs"),
    ('<?xml version="1.0"?>\n' + HINT, "fail", ":1 has an <?xml?> prolog"),
    ("\ufeff" + HINT, "fail", "byte-order mark"),
    (HINT.replace("  <cpu", "\t<cpu"), "fail", ":3 has a tab"),
    (HINT.replace(" link_width", "\n link_width"), "fail", ":4 has a line break"),
    (HINT.replace("numaid=", "numaid = "), "fail", "no spaces"),
    (HINT.replace("</cpu>", "</cpu>" + "<x/>" * 250), "fail", "256 elements"),
    (HINT.replace("00000003,", "00000000," * 28), "fail", "253 characters"),
    (HINT.replace("</system>", ""), "fail", "never ends"),
    ((FIXTURES / "smi_matrix/three-gpus.txt").read_text(), "fail", "nvidia-smi"),
    (HINT.replace("00000003,0000000f", "0-63"), "warn", "hexadecimal mask"),
    (HINT.replace("16.0 GT/s PCIe", "32.0 GT/s"), "warn", "PCIe 3"),
], ids=lambda value: str(value)[:12])
def test_nccl_topo_file(healthy: FakeHost, tmp_path: Path, text: str, status: str,
                        words: str) -> None:
    (tmp_path / "t.xml").write_text(text)
    checks = examine(healthy, "nccl-topo-file", NCCL_TOPO_FILE=tmp_path / "t.xml")
    assert says(checks, status, words)
