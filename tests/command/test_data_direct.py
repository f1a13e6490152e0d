"""The topology of GB300 trays, whose ports reach their GPUs through DMA functions."""
import ctypes
from pathlib import Path
from typing import Any

import pytest

from doctor_checks import examine, problems, says
from fake_host import FakeHost, behind_switch
from harness import ask, run, samples
from soft_nic import needs_verbs, soft_nic

GEN6 = "64.0 GT/s PCIe"
GPU_OF_PORT = [1, 0, 3, 2]


def tray(root: Path, functions: bool = True, gbps: int = 800) -> FakeHost:
    """Ports on PCIe 5 below the CPUs, and GPUs on PCIe 6 below switches with a narrow uplink."""
    host = FakeHost(root)
    for i in range(4):
        switch = [f"001{i}:00:00.0", f"001{i}:01:00.0"]
        host.add_gpu([*switch, f"001{i}:02:01.0", f"001{i}:06:00.0"], i // 2, "10de:31c2",
                     "NVIDIA GB300")
        host.write(host.pci(switch[1]), current_link_width=1)
        for end in "02:01.0", "06:00.0":
            host.write(host.pci(f"001{i}:{end}"), max_link_speed=GEN6)
        if functions:
            host.add_device([*switch, f"001{i}:02:00.0", f"001{i}:03:00.0"], "0x080100",
                            "15b3:2100", i // 2)
        host.add_nic(f"mlx5_{i}", [f"000{i}:00:00.0", f"000{i}:01:00.0"], i // 2, gbps,
                     pci_id="15b3:1023")
    return host


def tray_with_vpd(root: Path) -> FakeHost:
    host = tray(root)
    for port, gpu in enumerate(GPU_OF_PORT):
        for address in f"000{port}:01:00.0", f"001{gpu}:03:00.0":
            host.set_vpd(address, SN="one board", V3=f"card-{port}")
    return host


def functions_of(shown: Any) -> list[Any]:
    return [nic["dma"]["pci"] if nic["dma"] else nic["data_direct"] for nic in shown["nics"]]


def warning_ids(plan: Any) -> list[str]:
    return [warning["id"] for warning in plan["warnings"]]


def test_each_gpu_gets_the_port_of_its_dma_function(tmp_path: Path) -> None:
    env = tray_with_vpd(tmp_path).env
    snapshot = tmp_path / "tray.json"
    snapshot.write_text(run("railmap", "show", "--json", env=env).stdout)
    for plan in ask("plan", env=env), ask("plan", "--topo", snapshot):
        assert [(rank["env"]["UCX_NET_DEVICES"], rank["path"], rank["path_bytes_per_s"])
                for rank in plan["ranks"]] == [(f"mlx5_{GPU_OF_PORT.index(gpu)}:1", "PIX", 100e9)
                                               for gpu in range(4)]
        assert warning_ids(plan) == ["model-other-nic"]
    assert "data-direct through 0011:03:00.0" in run("railmap", "show", env=env).stdout

    run("railmap-probe", "pairs", "--simulate", snapshot, "--nodes", 4, "-o", tmp_path / "run")
    assert {sample["access"] for sample in samples(tmp_path / "run")} == {"data-direct"}
    assert ask("diagnose", tmp_path / "run")["verdict"] == "pass"


@needs_verbs
def test_libmlx5_names_the_function(tmp_path: Path) -> None:
    if not hasattr(ctypes.CDLL("libmlx5.so.1"), "mlx5dv_get_data_direct_sysfs_path"):
        pytest.skip("needs rdma-core 54 or later")
    host = tray(tmp_path / "tray")
    functions = [f"001{gpu}:03:00.0" for gpu in GPU_OF_PORT]
    for port, function in enumerate(functions):
        host.link(f"sys/class/infiniband_verbs/uverbs{port}/data_direct", host.pci(function))
    assert functions_of(ask("show", env=soft_nic(host))) == functions


def test_an_unidentified_function_is_not_guessed(tmp_path: Path) -> None:
    host = tray(tmp_path)
    host.set_port("mlx5_3", state="1: DOWN")
    host.add_nic("storage", ["0006:00:00.0", "0006:01:00.0"], 0, 800, pci_id="15b3:a2dc")
    assert functions_of(ask("show", env=host.env)) == [True] * 4 + [False]
    plan = ask("plan", env=host.env)
    assert "storage" not in plan["rails"]
    assert "paths-unknown" in warning_ids(plan) and "narrow-uplink" not in warning_ids(plan)


def test_a_port_that_needs_no_function_is_not_marked(tmp_path: Path) -> None:
    on_switch = tray(tmp_path / "on-switch")
    on_switch.add_gpu(behind_switch(0x10, 0), 0)
    on_switch.add_nic("local", behind_switch(0x10, 1), 0, 800, pci_id="15b3:1023")
    assert [nic["name"] for nic in ask("show", env=on_switch.env)["nics"]
            if not nic["data_direct"]] == ["local"]
    for functions in False, True:
        shown = ask("show", env=tray(tmp_path / str(functions), functions, gbps=400).env)
        assert (functions_of(shown), shown["warnings"]) == ([False] * 4, [])


def test_missing_functions_are_named(tmp_path: Path) -> None:
    host = tray(tmp_path, functions=False)
    assert functions_of(ask("show", env=host.env)) == [True] * 4
    assert says(examine(host, "data-direct"), "warn", "0 of this tray's 4 data-direct functions")
    assert (problems(host, "data-direct"), problems(host, "pcie-headroom")) == ({None: "warn"}, {})


def test_a_port_that_trained_low_stays_a_data_direct_rail(tmp_path: Path) -> None:
    host = tray(tmp_path)
    host.set_port("mlx5_1", rate="400 Gb/sec (2X XDR)")
    assert functions_of(ask("show", env=host.env)) == [True] * 4
    plan = ask("plan", env=host.env)
    assert len(plan["rails"]) == 4 and "port-rate" in warning_ids(plan)
    assert problems(host, "port-rate") == {"mlx5_1": "warn"}


def test_a_slow_tray_keeps_its_rails_and_needs_no_data_direct(tmp_path: Path) -> None:
    host = tray(tmp_path, gbps=200)
    host.add_nic("storage", ["0006:00:00.0", "0006:01:00.0"], 0, 200, pci_id="15b3:a2dc")
    for name in "mlx5_0", "mlx5_2":
        host.set_port(name, state="1: DOWN")
    shown = ask("show", env=host.env)
    assert functions_of(shown) == [False] * 5
    assert [nic["role"] for nic in shown["nics"]] == ["fabric"] * 4 + ["other"]


@pytest.mark.parametrize("narrow", [1, 4])
def test_a_function_is_held_to_the_width_of_the_others(tmp_path: Path, narrow: int) -> None:
    host = tray(tmp_path)
    for i in range(narrow):
        host.write(host.pci(f"001{i}:03:00.0"), current_link_width=4)
    assert ("pcie-width" in warning_ids(ask("plan", env=host.env))) == (narrow == 1)
    assert problems(host, "pcie-width") == ({None: "warn"} if narrow == 1 else {})


def test_an_smi_device_is_no_nic(tmp_path: Path) -> None:
    host = tray(tmp_path)
    host.write(host.pci("0001:01:00.0") / "infiniband_verbs")
    for card, name in enumerate(["smi0", "planes"]):
        host.set_port(name, state="4: ACTIVE", link_layer="InfiniBand")
        host.link(f"sys/class/infiniband/{name}/device", host.pci(f"000{card}:01:00.0"))
    assert [nic["name"] for nic in ask("show", env=host.env)["nics"]] == [
        f"mlx5_{i}" for i in range(4)]


@pytest.mark.parametrize("listed_twice", [False, True])
def test_a_dump_names_the_port_after_its_function(listed_twice: bool) -> None:
    nic = '<pci busid="%s" class="%s"><nic><net name="%s" port="1" speed="800000"/></nic></pci>'
    dump = ('<system version="1"><cpu numaid="0" affinity="ff">'
            + nic % ("0000:03:00.0", "0x020700", "mlx5_0") * listed_twice
            + '<pci busid="0009:01:00.0" class="0x060400" link_speed="16.0 GT/s" link_width="1">'
            + nic % ("0009:03:00.0", "0x080100", "mlx5_0_dma")
            + '<pci busid="0009:06:00.0" class="0x030200"/></pci></cpu></system>')
    shown = ask("show", "--topo", "-", stdin=dump)
    assert [nic["name"] for nic in shown["nics"]] == ["mlx5_0"]
    assert (functions_of(shown), shown["paths"]) == (["0009:03:00.0"], [["PIX"]])
