"""`railmap show` on live hosts, which fake_host.py builds."""
import shutil
from pathlib import Path
from typing import Any

import pytest

from fake_host import FakeHost, bare_metal, behind_switch, flat_vm, grace_tray
from harness import FIXTURES, ask, run

NDV5_DOMAINS = [1, 2, 3, 8, 9, 10, 11, 12]
HINT = FIXTURES / "nccl_xml/hint.xml"


def show(host: FakeHost, *flags: str, **env: object) -> Any:
    return ask("show", *flags, env=host.env | {name: str(value) for name, value in env.items()})


def cuda_order(shown: Any) -> list[int]:
    """The switch of each visible GPU of bare_metal(), in CUDA's order."""
    gpus = sorted(shown["gpus"], key=lambda gpu: int(gpu["cuda_index"]))
    return [int(gpu["pci"][5]) - 1 for gpu in gpus]


def roles(shown: Any) -> dict[str, str]:
    return {nic["name"]: nic["role"] for nic in shown["nics"]}


def warning_ids(shown: Any) -> list[str]:
    return [warning["id"] for warning in shown["warnings"]]


def test_bare_metal_is_read_from_sysfs(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.add_device(["0000:00:1c.0", "0000:01:00.0"], "0x030000", "1a03:2000", 0)
    host.set_default_route("eno1")
    shown = show(host)
    assert shown["paths"][0] == ["PIX", "NODE", "SYS", "SYS"] and len(shown["gpus"]) == 4
    assert [node["cpus"] for node in shown["numa_nodes"]] == ["0-3,8-11", "4-7,12-15"]
    assert shown["cores"][5] == {"logical": 5, "cpus": "5,13"}
    assert shown["gpus"][0]["gt_per_s"] == 32, "an idle GPU's slow link is not its speed"
    assert {"model": "ConnectX-7", "gbps": 400, "state": "active", "firmware": "28.39.1002",
            "layer": "infiniband", "netdev": "mlx5_0-net1"}.items() <= shown["nics"][0].items()
    assert (shown["socket_interface"], shown["warnings"]) == ("eno1", [])


def test_the_cpuset_cuts_cpus_and_keeps_logical_numbers(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.set_cpuset("5-6,13")
    shown = show(host)
    assert [node["cpus"] for node in shown["numa_nodes"]] == ["", "5-6,13"]
    assert shown["cores"] == [{"logical": 5, "cpus": "5,13"}, {"logical": 6, "cpus": "6"}]


def test_inherited_affinity_and_hwloc_settings_change_nothing() -> None:
    whole = run("railmap", "show", "--json").stdout
    cpu = ask("show")["cores"][0]["cpus"]
    assert run("taskset", "-c", cpu, "railmap", "show", "--json").stdout == whole
    assert run("railmap", "show", "--json", env={
        "HWLOC_SYNTHETIC": "pack:7 core:7 pu:1", "HWLOC_FSROOT": "/nowhere"}).stdout == whole


def test_memory_only_nodes_have_no_cpus(tmp_path: Path) -> None:
    host = FakeHost(tmp_path, nodes=4, cores_per_node=2, memory_only_nodes=32)
    assert [bool(node["cpus"]) for node in show(host)["numa_nodes"]] == [True] * 4 + [False] * 32


@pytest.mark.parametrize("visible, order", [
    ("2,0", [2, 0]), ("", []), ("-1", []), ("3,7,1", [3]), ("GPU-11,GPU-3333-0", [1, 3]),
    ("GPU-", []), ("MIG-GPU-2222-0/1/0", [2]),
])
def test_cuda_visible_devices(tmp_path: Path, visible: str, order: list[int]) -> None:
    assert cuda_order(show(bare_metal(tmp_path), CUDA_VISIBLE_DEVICES=visible)) == order


def test_indexes_count_within_the_device_cgroup(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    (tmp_path / "dev/nvidia99").unlink()
    shutil.rmtree(tmp_path / "proc/driver/nvidia/gpus/0000:33:00.0")
    assert cuda_order(show(host)) == [1, 3]
    shown = show(host, "--all", CUDA_VISIBLE_DEVICES=1, ROCR_VISIBLE_DEVICES=0)
    assert [gpu["cuda_index"] for gpu in shown["gpus"]] == [None, None, None, 0]
    assert set(roles(show(host)).values()) == {"fabric"}, "hidden GPUs' rails stay rails"


def test_amd_filters_twice(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    for i in range(4):
        host.add_device(behind_switch(0x10 * (i + 1), 0), "0x120000", "1002:74a1", 0)
    assert cuda_order(show(host, ROCR_VISIBLE_DEVICES="1,2,3", HIP_VISIBLE_DEVICES="2,0")) == [3, 1]


def test_mixed_gpus_need_pci_order(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.add_gpu(behind_switch(0x50, 0), 1, "10de:1eb8", "Tesla T4")
    assert warning_ids(show(host)) == ["gpu-order-unknown"]
    assert warning_ids(show(host, CUDA_DEVICE_ORDER="PCI_BUS_ID")) == []


def test_nvml_adds_nvlink_and_mig(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    assert not show(host)["nvlinks_known"]
    assert warning_ids(show(host, CUDA_VISIBLE_DEVICES="MIG-slice")) == ["gpu-visibility-unknown"]
    host.set_nvml("0000:43:00.0 GPU-d MIG-slice switch switch cpu",
                  "0000:33:00.0 GPU-c - switch switch switch down",
                  "0000:23:00.0 GPU-b - 0000:13:00.0 0000:13:00.0 0000:13:00.0 cpu",
                  "0000:13:00.0 GPU-a - 0000:23:00.0 0000:23:00.0 0000:23:00.0 cpu")
    shown = show(host)
    assert shown["nvlinks"] == [[0, 3, 0, 0], [3, 0, 0, 0], [0, 0, 0, 2], [0, 0, 2, 0]]
    assert [gpu["mig"] for gpu in shown["gpus"]] == [False, False, False, True]
    assert cuda_order(show(host, CUDA_VISIBLE_DEVICES="MIG-slice")) == [3]


def test_exec_starts_nvml_only_for_a_mig_device(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.set_nvml("0000:43:00.0 GPU-d MIG-slice")
    for visible, started in ("GPU-3333", False), ("MIG-slice", True):
        env = host.env | {"CUDA_VISIBLE_DEVICES": visible, "LOCAL_RANK": "0"}
        told = run("railmap", "exec", "--dry-run", "--", "true", env=env)
        assert "UCX_NET_DEVICES=mlx5_3:1" in told.stdout
        assert (tmp_path / "nvml-started").exists() == started


def test_front_end_and_storage_nics_are_no_rails(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.add_nic("storage", ["0000:60:00.0", "0000:61:00.0"], 0)
    host.add_nic("front", behind_switch(0x10, 2), 0, gbps=100, layer="Ethernet")
    host.add_nic("slow", behind_switch(0x20, 2), 0, gbps=100, pci_id="15b3:1017")
    host.set_port("mlx5_2", rate="100 Gb/sec (1X NDR)")
    host.set_port("mlx5_3", state="1: DOWN", rate="10 Gb/sec (4X SDR)")
    shown = show(host)
    assert {name for name, role in roles(shown).items() if role == "other"} == {
        "storage", "front", "slow"}, "a rail that is slow or down is still a rail"
    assert [(nic["state"], nic["gbps"]) for nic in shown["nics"] if nic["name"] == "mlx5_3"] == [
        ("down", None)]


def test_roce_rails_win_over_an_infiniband_storage_card(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    for i in range(2):
        host.add_nic(f"roce{i}", behind_switch(0x10, i), 0, layer="Ethernet")
    host.add_nic("storage", behind_switch(0x20, 0), 1, gbps=200, ports=2)
    shown = show(host)
    assert [(nic["port"], nic["role"]) for nic in shown["nics"]] == [
        (1, "fabric"), (1, "fabric"), (1, "other"), (2, "other")]


def test_an_uncabled_infiniband_card_does_not_displace_working_roce(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    host.add_nic("roce", behind_switch(0x10, 0), 0, gbps=100, layer="Ethernet")
    host.add_nic("spare", behind_switch(0x10, 1), 0)
    host.set_port("spare", state="1: DOWN")
    assert roles(show(host)) == {"roce": "fabric", "spare": "other"}


def test_a_virtual_function_is_a_rail_only_where_its_card_cannot_be_opened(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=1)
    host.add_nic("vf", behind_switch(0x10, 1)[:-1] + ["0000:14:00.2"], 0)
    host.link(host.pci("0000:14:00.2") / "physfn", host.pci("0000:14:00.0"))
    assert roles(show(host)) == {"mlx5_0": "fabric", "vf": "other"}
    (tmp_path / "dev/infiniband/uverbs0").unlink()
    assert roles(show(host)) == {"mlx5_0": "other", "vf": "fabric"}


def others(host: FakeHost) -> list[str]:
    return sorted(name for name, role in roles(show(host)).items() if role == "other")


def test_a_port_is_one_rail_however_many_functions_a_pod_has(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    for name, number in ("foreign", 2), ("own", 7), ("second", 9):
        host.add_function(name, behind_switch(0x10, 1), number)
    host.add_nic("whole", behind_switch(0x20, 1), 0)
    host.hide_nic("foreign")
    assert others(host) == ["foreign", "second"]
    own = next(nic for nic in show(host)["nics"] if nic["name"] == "own")
    assert (own["physfn"], own["lanes"]) == ("0000:14:00.0", 16)


def test_a_slow_function_stays_a_rail_beside_hidden_cards(tmp_path: Path) -> None:
    host = FakeHost(tmp_path)
    for i, gbps in enumerate([400, 400, 100]):
        host.add_nic(f"card{i}", behind_switch(0x10 * (i + 1), 1), 0, gbps)
        host.hide_nic(f"card{i}")
        if i:
            host.add_function(f"own{i}", behind_switch(0x10 * (i + 1), 1), 2, gbps=gbps)
    assert others(host) == ["card0", "card1", "card2"]


def test_a_subnet_is_told_by_its_prefix_where_no_switch_places_the_nics(tmp_path: Path) -> None:
    host = grace_tray(tmp_path)
    host.add_nic("storage", ["0006:00:00.0", "0006:01:00.0"], 0)

    def cable(name: str, leaf: int, subnet: int) -> None:
        gid = f"fe80:0000:{leaf:04x}:{subnet:04x}" + ":0001" * 4
        host.set_port(name, sm_lid="0x1", **{"gids/0": gid})

    for i in range(4):
        cable(f"mlx5_{i}", i, 0)
    cable("storage", 0, 1)
    assert others(host) == ["storage"]
    cable("mlx5_3", 0, 1)
    assert others(host) == []


@pytest.mark.parametrize("sign", ["vpd", "board", None])
def test_nvswitch_management_ports_are_no_rails(tmp_path: Path, sign: str | None) -> None:
    host = FakeHost(tmp_path)
    for i in range(4):
        host.add_nic(f"mlx5_{i}", ["0000:a0:00.0", f"0000:a1:00.{i}"], 0, gbps=100)
        host.set_vpd(f"0000:a1:00.{i}", SN="1",
                     VA="MLX:MN=MLNX" + ":SMDL=SW_MNG" * (sign == "vpd" and i > 1))
        host.write(f"sys/class/infiniband/mlx5_{i}",
                   board_id="MT_0000001121" if sign == "board" else "MT_0000000838")
    assert len(others(host)) == (4 if sign else 0)


def test_a_bond_and_ports_with_no_pci_device_are_read(tmp_path: Path) -> None:
    """As in a copy of /sys/class/infiniband, which has no links."""
    host = FakeHost(tmp_path)
    for i, (name, card, layer, rate) in enumerate([
            ("mlx5_0", "MT4129", "InfiniBand", "400 Gb/sec (4X NDR)"),
            ("mlx5_bond_0", "MT41692", "Ethernet", "200 Gb/sec (2X NDR)")]):
        host.write(f"sys/class/infiniband/{name}", hca_type=card)
        host.set_port(name, state="4: ACTIVE", link_layer=layer, rate=rate)
        host.write(f"sys/class/infiniband_verbs/uverbs{i}", ibdev=name)
        host.write("dev/infiniband", **{f"uverbs{i}": ""})
    assert [(nic["model"], nic["gbps"], nic["role"]) for nic in show(host)["nics"]] == [
        ("ConnectX-7", 400, "fabric"), ("BlueField-3", 200, "other")]


def test_an_arm_guest_is_known_by_its_firmware(tmp_path: Path) -> None:
    host = grace_tray(tmp_path)
    assert not show(host)["paths_hidden"]
    host.write("sys/class/dmi/id", product_name="Virtual Machine")
    assert show(host)["paths_hidden"]


def test_a_container_uses_only_the_devices_that_it_was_given(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.add_nic("storage", ["0000:60:00.0", "0000:61:00.0"], 0)
    for number, rails in (0, "mlx5_1 mlx5_2 mlx5_3"), (1, "mlx5_2 mlx5_3"), (2, "mlx5_3"), (
            3, "storage"), (4, ""):
        (tmp_path / f"dev/infiniband/uverbs{number}").unlink()
        assert [name for name, role in roles(show(host)).items() if role == "fabric"] == (
            rails.split())


@pytest.mark.parametrize("numa_is_told", [True, False])
def test_a_flat_tree_gets_its_built_in_machine(tmp_path: Path, numa_is_told: bool) -> None:
    shown = show(flat_vm(tmp_path, NDV5_DOMAINS, numa_is_told))
    assert (shown["overlay"], shown["machine"]) == ("azure-ndv5", "azure-ndv5")
    assert shown["paths"][4][:8] == ["SYS"] * 4 + ["PIX", "PHB", "PHB", "PHB"]
    assert roles(shown)["mlx5_an0"] == "other" and shown["nics"][0]["model"] == "ConnectX-7"
    assert shown["numa_nodes"][1]["cpus"] == "4-7,12-15", "the CPUs are the kernel's"
    assert shown["nics"][0]["lanes"] is None, "a description is no measurement"


def test_a_lost_gpu_is_noticed(tmp_path: Path) -> None:
    shown = show(flat_vm(tmp_path, NDV5_DOMAINS[:7]))
    assert shown["overlay"] == "azure-ndv5"
    assert "describes 8 GPUs and this host has 7" in shown["warnings"][0]["message"]


def test_a_flat_tree_with_no_description_has_unknown_paths(tmp_path: Path) -> None:
    shown = show(flat_vm(tmp_path / "told", [0x21, 0x22]))
    assert [row[:2] for row in shown["paths"]] == [[None, "SYS"], ["SYS", None]]
    assert warning_ids(shown) == ["topology-flat"]
    shown = show(flat_vm(tmp_path / "untold", [0x21, 0x22], numa_is_told=False))
    assert shown["paths"] == [[None] * 3] * 2


@pytest.mark.parametrize("classes", [True, False])
def test_nccl_topo_file_is_laid_over_a_flat_tree(tmp_path: Path, classes: bool) -> None:
    host = flat_vm(tmp_path, [0x21, 0x22], numa_is_told=False)
    text = HINT.read_text()
    (tmp_path / "topo.xml").write_text(text if classes else text.replace("class=", "kind="))
    host.write("etc", **{"nccl.conf": f"NCCL_TOPO_FILE={tmp_path}/topo.xml"})
    shown = show(host)
    assert (shown["overlay"], shown["warnings"]) == (f"{tmp_path}/topo.xml", [])
    assert [gpu["numa"] for gpu in shown["gpus"]] == [1, 0]
    assert [row[:2] for row in shown["paths"]] == [["PIX", "SYS"], ["SYS", "PIX"]]


def test_the_kernel_wins_over_a_file_with_swapped_nodes(tmp_path: Path) -> None:
    shown = show(flat_vm(tmp_path, [0x21, 0x22]), NCCL_TOPO_FILE=HINT)
    assert [gpu["numa"] for gpu in shown["gpus"]] == [0, 1]
    assert warning_ids(shown) == ["topology-inconsistent"]


@pytest.mark.parametrize("path, warning", [
    (HINT, "topology-inconsistent"), ("/nowhere.xml", "topology-file-unusable")])
def test_a_wrong_file_gives_way_to_the_built_in(tmp_path: Path, path: Path, warning: str) -> None:
    shown = show(flat_vm(tmp_path, NDV5_DOMAINS), NCCL_TOPO_FILE=path)
    assert shown["overlay"] == "azure-ndv5" and set(warning_ids(shown)) == {warning}


def test_a_host_without_sysfs_is_an_error(tmp_path: Path) -> None:
    failed = run("railmap", "show", env={"RAILMAP_SYSROOT": str(tmp_path / "none")}, status=3)
    assert "--topo" in failed.stderr


@pytest.mark.parametrize("down, others", [
    ("b0 b1 b2", "b0 b1 b2"),
    ("b0 b1 b2 a2", "b0 b1 b2"),
    ("b0 b1", ""),
    ("a0 a1 a2", "a0 a1 a2"),
    ("a0 b1 b2", ""),
    ("b0 b1 b2 a1 a2", ""),
])
def test_a_port_is_uncabled_only_if_it_is_down_on_every_card(
        tmp_path: Path, down: str, others: str) -> None:
    host = FakeHost(tmp_path)
    for card in range(3):
        *bridges, address = behind_switch(0x10, card)
        host.add_nic(f"a{card}", [*bridges, address], 0)
        host.add_nic(f"b{card}", [*bridges, address[:-1] + "1"], 0)
    for name in down.split():
        host.set_port(name, state="1: DOWN")
    assert [name for name, role in roles(show(host)).items() if role == "other"] == others.split()


def test_a_grace_gpu_is_not_held_back_by_its_pcie_link(tmp_path: Path) -> None:
    host = grace_tray(tmp_path)
    plan = ask("plan", env=host.env)
    assert [rank["path_bytes_per_s"] for rank in plan["ranks"]] == [400e9 / 8] * 4
    assert warning_ids(plan) == []
    checks = ask("doctor", env=host.env, status=1)["checks"]
    assert {check["status"] for check in checks if check["id"] == "pcie-width"} == {"pass"}


def test_a_tray_that_has_joined_a_rack_keeps_its_traffic_on_nvlink(tmp_path: Path) -> None:
    host = grace_tray(tmp_path)
    job = "plan", "--nodes", "18", "--tp", "8"
    assert show(host)["nvlink_domain_gpus"] is None
    assert "tp-leaves-nvlink" in warning_ids(ask(*job, env=host.env))
    host.write(".", **{"nvml-cluster": "rack-1"})
    assert show(host)["nvlink_domain_gpus"] == 72
    plan = ask(*job, env=host.env)
    assert "tp-leaves-nvlink" not in warning_ids(plan)
    assert plan["budget"]["open_qps_per_nic"] == 0
