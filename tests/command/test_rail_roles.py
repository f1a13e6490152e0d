"""Which ports are rails on hosts with storage ports and broken rails, and what is said of it."""
import os
from pathlib import Path

import pytest

from doctor_checks import examine, problems, says
from fake_host import FakeHost, bare_metal, behind_switch, grace_tray
from harness import ask, run

SUBNETS = "rail-subnets"


def others(host: FakeHost) -> list[str]:
    return sorted(nic["name"] for nic in ask("show", env=host.env)["nics"]
                  if nic["role"] == "other")


def warnings(host: FakeHost) -> list[str]:
    ids = {warning["id"] for warning in ask("plan", env=host.env)["warnings"]}
    return sorted(ids & {SUBNETS, "port-state", "port-rate", "port-down"})


def cabled(root: Path, switches: str, gpus: bool = True, one_card: bool = False) -> FakeHost:
    """Each word is a GPU's switch, with a port for each character. A digit is its manager's LID;
    - is down, s is at half rate, and B is a BlueField that is down."""
    host = FakeHost(root)
    for gpu, ports in enumerate(switches.split()):
        if gpus:
            host.add_gpu(behind_switch(0x10 * (gpu + 1), 0), 0)
        for port, kind in enumerate(ports):
            name = f"{gpu}{'abc'[port]}"
            *bridges, address = behind_switch(0x10 * (gpu + 1), 1 if one_card else port + 1)
            host.add_nic(name, [*bridges, f"{address[:-1]}{port * one_card}"], 0,
                         100 if kind == "s" else 200,
                         pci_id="15b3:a2dc" if kind == "B" else "15b3:1021")
            host.set_port(name, sm_lid=kind.replace("s", "1"),
                          state="1: DOWN" if kind in "-B" else "4: ACTIVE")
    return host


@pytest.mark.parametrize("switches, no_rails, said", [
    ("19 1 19 1", "0b 2b", ""),  # storage
    ("19 19 19 1", "0b 1b 2b", SUBNETS),  # storage, or a plane that lost a NIC
    ("19 19 19 19", "", SUBNETS),  # storage, or two planes
    ("19 - 19 1", "0b 2b", "port-down"),
    ("19 9 19 1 1 1 1 1", "0b 2b", SUBNETS),  # a rail is cabled to storage
    ("9 1 19 1", "2b", SUBNETS),  # a rail is lost beside storage
    ("1 1 9 1", "", SUBNETS),
    ("1 2 1 2", "", ""),  # planes
    ("1 2 1 -", "", "port-down"),
    ("19 2 19 2", "", SUBNETS),
    ("12 1- 12 1-", "", f"port-down {SUBNETS}"),
    ("12 19 12 12", "", SUBNETS),
    ("1 2 3 4", "", ""),  # a subnet for each rail
    ("19 2 39 4", "", SUBNETS),
    ("1- 1 19 1", "0b 2b", "port-state"),  # storage is down
    ("1B 1 1B 1", "0b 2b", ""),
    ("-B 1 1 1", "", "port-down"),
    ("11 1- 11 11", "", "port-down"),  # two rails for each GPU
    ("1- 1- 1- 1-", "", "port-down"),
    ("11 1s 11 11", "", "port-rate"),
    ("1s 1 1s 1", "0b 2b", ""),  # slower storage
])
def test_separate_cards(tmp_path: Path, switches: str, no_rails: str, said: str) -> None:
    host = cabled(tmp_path, switches)
    assert (others(host), warnings(host)) == (no_rails.split(), said.split())
    assert problems(host, SUBNETS) == ({None: "warn"} if SUBNETS in said else {})
    assert set(problems(host, "port-state").values()) == (
        {"fail"} if "port-down" in said else {"warn"} if "port-state" in said else set())


@pytest.mark.parametrize("switches, no_rails, said", [
    ("12 12 12 12", "", ""),
    ("11 1s 11 11", "", "port-rate"),
    ("1s 1s 1s 11", "", "port-rate"),
    ("11 ss 11 11", "", "port-rate"),
    ("1s 1s 1s 1s", "0b 1b 2b 3b", ""),  # a slower front end on every card
    ("1s 1s 1s 1-", "0b 1b 2b 3b", "port-state"),
])
def test_cards_with_two_ports(tmp_path: Path, switches: str, no_rails: str, said: str) -> None:
    host = cabled(tmp_path, switches, one_card=True)
    assert (others(host), warnings(host)) == (no_rails.split(), said.split())
    assert len(ask("plan", env=host.env)["rails"]) == 8 - len(no_rails.split())


@pytest.mark.parametrize("switches, no_rails, said", [
    ("19 1 1 1 19 1 1 1", "0b 4b", ""), ("9 1 1 1 1 1 1 1", "", SUBNETS)])
def test_a_host_that_shows_no_gpu(tmp_path: Path, switches: str, no_rails: str, said: str) -> None:
    host = cabled(tmp_path, switches, gpus=False)
    assert (others(host), warnings(host)) == (no_rails.split(), said.split())


def test_the_warning_names_each_subnets_ports(tmp_path: Path) -> None:
    assert says(examine(cabled(tmp_path, "1 1 9 1"), SUBNETS), "warn",
                "fe80::0000/1 has 0a, 1a, 3a; fe80::0000/9 has 2a.")


def test_a_job_with_one_gpu_is_not_warned_of_planes(tmp_path: Path) -> None:
    host = cabled(tmp_path, "1 2 1 2")
    host.env["CUDA_VISIBLE_DEVICES"] = "0"
    assert warnings(host) == []


def test_the_second_group_of_a_prefix_tells_subnets_apart(tmp_path: Path) -> None:
    host = cabled(tmp_path, "11 1 1 1")
    host.set_port("0b", **{"gids/0": "fe80:0001:0000:0000" + ":0001" * 4})
    assert others(host) == ["0b"]


def test_a_port_that_is_down_where_no_switch_places_the_nics(tmp_path: Path) -> None:
    host = grace_tray(tmp_path)
    host.add_nic("storage", ["0006:00:00.0", "0006:01:00.0"], 0)
    host.set_port("storage", state="1: DOWN")
    assert problems(host, "port-state") == {None: "warn"}
    host.set_port("mlx5_0", state="1: DOWN")
    assert problems(host, "port-state")["mlx5_0"] == "fail"


def test_a_user_knows_management_ports_that_are_down(tmp_path: Path) -> None:
    host = bare_metal(tmp_path, pairs=0)
    for i in range(4):
        host.add_nic(f"mlx5_{i}", ["0000:a0:00.0", f"0000:a1:00.{i}"], 0, gbps=100)
        host.set_vpd(f"0000:a1:00.{i}", SN="1")
        (host.pci(f"0000:a1:00.{i}") / "vpd").chmod(0)
    host.set_port("mlx5_3", state="1: DOWN")
    # access() ignores the mode for root, unless it has lost its capabilities.
    as_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.getuid() == 0)
    shown = run(*as_user, "railmap", "show", env=host.env).stdout
    assert shown.count("it manages the NVSwitches") == 4
