"""The pairs probe and the diagnosis together, on the simulated fabric."""
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from harness import CAMPAIGN, ask, records, run, samples
from pair_tables import told, warned

PORT = "node002:mlx5_ib3"
NAMED = "node002 mlx5_ib3"


def rehearse(folder: Path, nodes: int, *faults: str, flags: tuple[object, ...] = (),
             machine: str = "azure-ndv5") -> Any:
    """The diagnosis, whose verdict must be the probe's own exit status."""
    planted = [word for fault in faults for word in ("--fault", fault)]
    done = run("railmap-probe", "pairs", "--simulate", machine, "--nodes", nodes, "--seed", 7,
               "--leaf-hosts", 4, "-o", folder, *planted, *flags, status=(0, 1, 3))
    return ask("diagnose", folder, status=done.returncode)


def transfers(folder: Path, **wanted: object) -> list[dict[str, Any]]:
    return samples(folder, **wanted) + records(folder, "failure", **wanted)


@pytest.mark.parametrize("nodes", [2, 3, 12])
@pytest.mark.parametrize("fault, finding", [
    (f"slow-port:{PORT}:0.88", f"slow-port {NAMED}"),
    (f"dead-port:{PORT}", f"dead-port {NAMED}"),
    (f"down-port:{PORT}", f"port-down {NAMED}"),
    (f"flapping-port:{PORT}:0.6", f"flapping-port {NAMED}"),
    (f"corrupt-port:{PORT}", f"data-corrupt {NAMED}"),
    (f"error-counters:{PORT}", f"port-errors {NAMED}"),
    (f"pcie-width:{PORT}:8", f"odd-pcie-link {NAMED}"),
    (f"port-rate:{PORT}:200", f"odd-port-rate {NAMED}"),
    (f"missing-nic:{PORT}", f"missing-nic {NAMED}"),
    (f"no-gpudirect:{PORT}", f"no-gpudirect {NAMED}"),
    ("no-gpudirect:node002", "no-gpudirect node002"),
    ("slow-host:node002:0.7", "slow-host node002"),
    ("hung-node:node002", "silent-host node002"),
    ("hung-node:node002:3", "silent-host node002"),
])
def test_a_fault_of_one_host_is_named(tmp_path: Path, nodes: int, fault: str, finding: str) -> None:
    answer = rehearse(tmp_path, nodes, fault)
    # With two hosts, nothing is left to vouch for the bad port's partner.
    assert told(answer) in ([finding], [finding] + ["untested-ports"] * (nodes == 2))
    assert answer["bad_hosts"] == ["node002"]
    assert nodes == 2 or len(answer["good_hosts"]) == nodes - 1


@pytest.mark.parametrize("fault, findings", [
    ("slow-rail:mlx5_ib2:0.8", ["slow-rail mlx5_ib2"]),
    ("slow-rail:mlx5_ib2:0", ["dead-rail mlx5_ib2"]),
    ("all-slow:0.8", ["slow-cluster"]),
    ("slow-leaf:leaf02-rail2:0.7", ["slow-leaf leaf02-rail2"]),
    ("slow-uplink:leaf02-rail2:0.7", ["slow-uplink leaf02-rail2"]),
    ("slow-uplink:leaf02-rail2:0", ["dead-uplink leaf02-rail2"]),
    ("oversubscribed:leaf02-rail2:0.5", ["slow-uplink leaf02-rail2"]),
    ("odd-firmware:node002", ["odd-firmware node002"]),
    (f"swapped-cables:{PORT}:mlx5_ib5",
     [f"swapped-cables {NAMED}", "swapped-cables node002 mlx5_ib5"]),
])
def test_a_wider_fault_is_named_as_itself(tmp_path: Path, fault: str, findings: list[str]) -> None:
    assert told(rehearse(tmp_path, 16, fault)) == findings


def test_two_hosts_cannot_tell_whose_cables_are_swapped(tmp_path: Path) -> None:
    assert told(rehearse(tmp_path, 2, f"swapped-cables:{PORT}:mlx5_ib5")) == ["swapped-cables"]


@pytest.mark.parametrize("machine", ["azure-ndv2", "azure-ndv4", "aws-p4d", "aws-p5", "oci-h100"])
def test_a_healthy_cluster_of_any_machine_passes(tmp_path: Path, machine: str) -> None:
    assert rehearse(tmp_path, 5, machine=machine)["verdict"] == "pass"


def test_rounds_are_disjoint_two_way_and_as_many_for_any_size(tmp_path: Path) -> None:
    rounds = []
    for nodes in 12, 120:
        folder = tmp_path / str(nodes)
        assert rehearse(folder, nodes)["verdict"] == "pass"
        tests = [(s["variant"], s["round"], f"{s['host']}:{s['nic']}", s["peers"][0])
                 for s in samples(folder, loopback=False)]
        assert max(Counter(test[:3] for test in tests).values()) == 1
        assert set(tests) == {(variant, number, b, a) for variant, number, a, b in tests}
        assert len(samples(folder, variant="loopback")) == nodes * 8
        assert all(s["memory"] == "gpu" + s["nic"][-1] for s in samples(folder))
        rounds.append({test[:2] for test in tests})
    assert rounds[0] == rounds[1]
    assert {variant for variant, _ in rounds[0]} == {"leaf", "spine", "bisection"}


def test_only_a_suspect_is_tested_again(tmp_path: Path) -> None:
    rehearse(tmp_path, 12, f"dead-port:{PORT}")
    retests = transfers(tmp_path, variant="retest")
    assert retests and all(PORT in (f"{s['host']}:{s['nic']}", s["peers"][0]) for s in retests)


def test_a_dead_port_does_not_hold_up_every_round(tmp_path: Path) -> None:
    rehearse(tmp_path, 12, f"dead-port:{PORT}")
    assert Counter(s["variant"] for s in records(tmp_path, "failure")) == {"leaf": 4, "retest": 4}


def test_all_pairs_tests_every_pair_of_the_chosen_rails(tmp_path: Path) -> None:
    answer = rehearse(tmp_path, 7, flags=("--all-pairs", "--nics", "mlx5_ib1,mlx5_ib4"))
    assert (answer["verdict"], len(answer["ports"])) == ("pass", 14)
    met = {(s["host"], s["peers"][0]) for s in samples(tmp_path, variant="cover")}
    assert len(met) == 7 * 6 * 2


@pytest.mark.parametrize("flags", ["--nodes 300 --all-pairs", "--nodes 300 --all-pairs --dry-run",
                                   "--nodes 1280 --repeats 10", "--nodes 4500 --soak 1h"])
def test_what_a_run_could_not_hold_is_refused_beforehand(tmp_path: Path, flags: str) -> None:
    done = run(CAMPAIGN, "--simulate", "azure-ndv5", *flags.split(), "-o", tmp_path / "run",
               status=2)
    assert "a run holds 256 MiB" in done.stderr and "fewer rails with --nics" in done.stderr
    assert not (tmp_path / "run").exists()


def test_of_two_hosts_noise_neither_blames_the_healthy_nor_passes_the_slow(tmp_path: Path) -> None:
    for seed in range(1, 11):
        answer = rehearse(tmp_path / str(seed), 2, "slow-port:node002:mlx5_ib1:0.85",
                          flags=("--noise", 0.05, "--seed", seed))
        assert set(answer["bad_hosts"]) <= {"node002"} and "node002" not in answer["good_hosts"]


def test_a_soak_catches_a_port_that_seldom_drops(tmp_path: Path) -> None:
    answer = rehearse(tmp_path, 4, f"flapping-port:{PORT}:0.02", flags=("--soak", "5m"))
    assert told(answer) == [f"flapping-port {NAMED}"]
    busy_s = sum(s["elapsed_s"] for s in samples(tmp_path, variant="soak", nic="mlx5_ib0")) / 2
    assert 100 < busy_s <= 300


def test_one_host_alone_is_judged_by_loopback_and_says_so(tmp_path: Path) -> None:
    answer = rehearse(tmp_path / "good", 1)
    assert answer["verdict"] == "pass" and "no cable" in answer["headline"] and answer["skipped"]
    assert told(rehearse(tmp_path / "slow", 1, "slow-port:node001:mlx5_ib1:0.7")) == [
        "slow-loopback node001 mlx5_ib1"]


def test_the_summary_does_not_hide_a_host_that_fell_silent(tmp_path: Path) -> None:
    rehearse(tmp_path, 4, "hung-node:node002:9")
    assert "not every host kept answering" in records(tmp_path, "note", id="ports")[0]["message"]


def test_one_slow_uplink_of_a_slow_rail_does_not_condemn_its_spine(tmp_path: Path) -> None:
    answer = rehearse(tmp_path, 128, "slow-rail:mlx5_ib1:0.7", "slow-uplink:leaf02-rail1:0.4",
                      flags=("--leaf-hosts", 32))
    assert told(answer) == ["slow-uplink leaf02-rail1", "slow-rail mlx5_ib1"]


LARGE = ("--leaf-hosts", 16, "--nics", "mlx5_ib1,mlx5_ib3")
HIDDEN_STATIC = (*LARGE, "--routing", "static", "--hide-fabric")


@pytest.mark.parametrize("flags", [
    "--routing ecmp", "--routing static --hide-fabric", "--routing static --tenants 0.1",
    "--routing ecmp --tenants 0.2 --dips 0.01 --hide-fabric", "--tenants 0.2", "--dips 0.02"])
def test_a_disturbed_fabric_passes_and_hides_no_slow_port(tmp_path: Path, flags: str) -> None:
    answer = rehearse(tmp_path / "healthy", 64, flags=(*LARGE, *flags.split()))
    assert answer["verdict"] == "pass" and warned(answer) & {"collisions", "passing-dip"}
    answer = rehearse(tmp_path / "slow", 64, f"slow-cable:{PORT}:0.85",
                      flags=(*LARGE, *flags.split()))
    assert told(answer) == [f"slow-port {NAMED}"] and len(answer["good_hosts"]) == 63


def test_retests_of_routes_have_their_leaves_to_themselves(tmp_path: Path) -> None:
    rehearse(tmp_path, 64, flags=(*LARGE, "--routing", "ecmp"))
    leaves = Counter((s["round"], s["nic"], (int(s["host"][4:]) - 1) // 16)
                     for s in samples(tmp_path, variant="retest"))
    assert set(leaves.values()) == {1}


def test_a_service_level_without_collisions_is_found(tmp_path: Path) -> None:
    answer = rehearse(tmp_path, 64, flags=(*HIDDEN_STATIC, "--adaptive-sl", 3))
    assert answer["verdict"] == "pass" and "NCCL_IB_SL=3" in answer["warnings"][0]["remedy"]
    assert {s["service_level"] for s in samples(tmp_path, variant="service-level")} == {1, 2, 3}


def test_no_other_service_level_is_tried_without_need(tmp_path: Path) -> None:
    assert rehearse(tmp_path, 64, flags=LARGE)["verdict"] == "pass"
    assert samples(tmp_path, variant="service-level") == []


@pytest.mark.parametrize("fault", ["slow-link:leaf02-rail1:0.5", "slow-uplink:leaf02-rail1:0.4",
                                   "slow-uplink:leaf02-rail1:0"])
def test_a_bad_uplink_blames_no_host_even_without_the_fabric(tmp_path: Path, fault: str) -> None:
    answer = rehearse(tmp_path, 64, fault, flags=HIDDEN_STATIC)
    assert answer["verdict"] != "pass" and answer["bad_hosts"] == []


def test_a_rail_cut_in_half_leaves_one_half(tmp_path: Path) -> None:
    answer = rehearse(tmp_path, 32, "slow-uplink:leaf02-rail1:0", flags=LARGE)
    assert answer["good_hosts"] == [f"node{number:03d}" for number in range(1, 17)]


@pytest.mark.parametrize("fault, blames_cable", [("slow-port", False), ("slow-cable", True)])
def test_the_cause_follows_the_loopback(tmp_path: Path, fault: str, blames_cable: bool) -> None:
    (finding,) = rehearse(tmp_path, 8, f"{fault}:{PORT}:0.7")["findings"]
    assert finding["id"] == "slow-port" and ("inside the host" in finding["cause"]) != blames_cable
    assert ("cable" in finding["remedy"], "mlxlink" in finding["command"]) == (blames_cable,) * 2


def slower_links(hosts: int, rails: range) -> list[str]:
    return [f"port-rate:node00{host + 1}:mlx5_ib{rail}:200" for host in range(hosts)
            for rail in rails]


def test_hosts_with_slower_links_by_design_are_judged_by_them(tmp_path: Path) -> None:
    answer = rehearse(tmp_path / "healthy", 8, *slower_links(4, range(8)))
    assert answer["verdict"] == "pass" and "hosts-differ" in warned(answer)
    answer = rehearse(tmp_path / "slow", 8, *slower_links(4, range(8)), f"slow-port:{PORT}:0.8")
    assert told(answer) == [f"slow-port {NAMED}"]


def test_links_that_trained_down_fail_however_many(tmp_path: Path) -> None:
    answer = rehearse(tmp_path, 8, *slower_links(5, range(3, 4)))
    assert told(answer) == [f"odd-port-rate node00{host} mlx5_ib3" for host in range(1, 6)]


@pytest.mark.parametrize("hidden", [(), ("--hide-fabric",)])
def test_tenants_on_the_uplink_of_a_lone_host_blame_nobody(tmp_path: Path,
                                                           hidden: tuple[str, ...]) -> None:
    for seed in range(1, 5):
        flags = ("--leaf-hosts", 8, "--routing", "static", "--tenants", 0.3, "--seed", seed)
        assert rehearse(tmp_path / str(seed), 9, flags=(*flags, *hidden))["bad_hosts"] == []


def test_quiet_retests_find_an_erratic_port_among_collisions(tmp_path: Path) -> None:
    answer = rehearse(tmp_path, 64, f"erratic-port:{PORT}:0.5:0.6", flags=HIDDEN_STATIC)
    assert answer["bad_hosts"] == ["node002"]
