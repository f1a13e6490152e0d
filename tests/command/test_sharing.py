"""How the long probes share a cluster, in rehearsals."""
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from harness import CAMPAIGN, ask, records, run, samples

KNEE = 2400 * 0.1372 ** 0.25  # where 0.22 + 0.78 exp(-(q / 2400)^4) is 0.9
PEAK = 242e6 * 0.63
SWEEPS = "msgrate,bandwidth,numa,rails,shard"
POINT = "probe", "variant", "nic", "memory", "op", "direction", "size_bytes", "burst", "repeat"


def rehearse(folder: Path, nodes: int, *flags: object, command: str = "campaign",
             status: int | tuple[int, ...] = 0) -> Path:
    run("railmap-probe", command, "--simulate", "azure-ndv5", "--nodes", nodes, "-o", folder,
        *flags, status=status)
    return folder


def points(folder: Path) -> Counter[Any]:
    """How often each point of the sweeps was measured, on any host, without those near a knee."""
    return Counter((*map(s.get, POINT), s["qps"], s.get("idle_qps")) for s in samples(folder)
                   if s["probe"] not in ("pairs", "peer", "collective") and not s.get("round"))


def hosts(folder: Path, probe: str) -> set[tuple[str, str]]:
    return {(s["host"], s["peers"][0].split(":")[0]) for s in samples(folder, probe=probe)}


def seconds(folder: Path, *probes: str) -> float:
    return float(sum(note["value"] for note in records(folder, "note", kind="done")
                     if note["probe"] in probes))


@pytest.fixture(scope="module")
def quick(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return rehearse(tmp_path_factory.mktemp("quick") / "run", 128)


@pytest.mark.parametrize("preset, most_s", [("quick", 37), ("full", 185)])
def test_many_hosts_take_every_sample_of_a_few_in_less_simulated_time(tmp_path: Path, preset: str,
                                                                      most_s: float) -> None:
    few, many = (rehearse(tmp_path / str(nodes), nodes, "--preset", preset) for nodes in (5, 128))

    assert not points(few) - points(many)
    assert seconds(many, "peer", "msgrate", "bandwidth", "numa", "rails", "shard") < most_s


def test_spare_pairs_run_later_probes_beside_the_first(quick: Path) -> None:
    order = [s["probe"] for s in samples(quick)]
    last_of_msgrate = len(order) - order[::-1].index("msgrate")

    assert {"bandwidth", "numa"} <= set(order[:last_of_msgrate])


def test_a_pair_stays_inside_its_leaf(tmp_path: Path) -> None:
    fabric = tmp_path / "topology.conf"
    fabric.write_text("SwitchName=odd Nodes=h[1,3,5,7]\nSwitchName=even Nodes=h[2,4,6,8]\n"
                      "SwitchName=top Switches=odd,even\n")
    rehearse(tmp_path / "run", 8, "--fabric", fabric, command="numa")

    assert hosts(tmp_path / "run", "numa") == {("h1", "h3"), ("h2", "h4"), ("h5", "h7"),
                                               ("h6", "h8")}


def test_without_a_fabric_a_pair_that_an_uplink_slows_is_left_out(tmp_path: Path) -> None:
    rehearse(tmp_path, 12, "--leaf-hosts", 3, "--hide-fabric", "--fault",
             "oversubscribed:leaf01-rail6:0.2", command="bandwidth")

    assert {host for host, _ in hosts(tmp_path, "bandwidth")} == {
        f"node{host:03d}" for host in (1, 5, 7, 9, 11)}


def test_a_pair_unlike_the_others_takes_no_share(tmp_path: Path) -> None:
    rehearse(tmp_path, 8, "--fault", "odd-firmware:node004", command="numa")

    assert {host for host, _ in hosts(tmp_path, "numa")} == {"node001", "node005", "node007"}


@pytest.mark.parametrize("nodes", [8, 128])
def test_hosts_of_very_different_message_rates_do_not_move_the_knee(tmp_path: Path,
                                                                    nodes: int) -> None:
    draw = random.Random(nodes)
    slow = [f"--fault=slow-msgrate:node{host:03d}:{draw.uniform(0.3, 0.9):.2f}"
            for host in range(1, nodes, 6)]
    curve = ask("fit", rehearse(tmp_path, nodes, *slow, command="msgrate"))["curves"][0]

    assert curve["knee"]["qps"] == pytest.approx(KNEE, rel=0.06)
    assert curve["peak_rate"] == pytest.approx(PEAK, rel=0.04)
    assert {note["id"] for note in records(tmp_path, "note", kind="warning")} == {"slow-msgrate"}


@pytest.mark.parametrize("nodes", [4, 8])
def test_a_pair_with_a_low_message_rate_is_named_and_sets_no_figure(tmp_path: Path,
                                                                    nodes: int) -> None:
    rehearse(tmp_path, nodes, "--probes", "pairs,msgrate,shard", "--fault=slow-msgrate:node002:.3")
    model = ask("fit", tmp_path)
    (warning,) = ask("diagnose", tmp_path)["warnings"]

    assert warning["id"] == "slow-msgrate"
    assert warning["message"].startswith("node001 and node002 reach 30%")
    assert model["curves"][0]["peak_rate"] == pytest.approx(PEAK, rel=0.04)
    assert [point["msgs_per_s"] for point in model["shards"] if point["ranks"] == 4
            and point["size_bytes"] == 8] == [pytest.approx(PEAK, rel=0.05)]


@pytest.mark.parametrize("nodes", [4, 64])
def test_noise_makes_no_pair_slow_and_disturbs_no_probe(tmp_path: Path, nodes: int) -> None:
    for seed in range(1, 4):
        folder = rehearse(tmp_path / str(seed), nodes, "--probes", SWEEPS, "--noise", 0.05,
                          "--hide-fabric", "--seed", seed, status=3)

        assert {note["id"] for note in records(folder, "note", kind="warning")} <= {"cpu-limited"}


def test_a_posting_limit_moves_the_knee_and_is_said(tmp_path: Path) -> None:
    """20 cores post 132 M msg/s, and the NIC falls to 90% of that at 1,823 QPs."""
    run("railmap-probe", "msgrate", "--simulate", "azure-ndv2", "-o", tmp_path)
    curve = ask("fit", tmp_path)["curves"][0]

    assert curve["cpu_limited"] and curve["peak_rate"] == pytest.approx(132e6, rel=0.03)
    assert curve["knee"]["qps"] == pytest.approx(1823, rel=0.04)


@pytest.mark.parametrize("at_s", [40, 54])
def test_the_share_of_a_lost_host_goes_to_others(quick: Path, tmp_path: Path, at_s: int) -> None:
    host = samples(quick, probe="msgrate")[0]["host"]
    rehearse(tmp_path, 128, "--fault", f"hung-node:{host}:{at_s}s", status=3)

    assert not set(points(quick)) - set(points(tmp_path))
    assert len(samples(tmp_path, probe="bandwidth")) >= len(samples(quick, probe="bandwidth"))


@pytest.mark.parametrize("left", [300, 1700, 2200])
def test_a_cut_run_resumes_on_the_same_hosts(quick: Path, tmp_path: Path, left: int) -> None:
    lines = (quick / "samples.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "samples.jsonl").write_text("".join(lines[:-left]))
    run(CAMPAIGN, "--resume", tmp_path)

    for probe in "peer", "bandwidth", "numa":
        assert len(samples(tmp_path, probe=probe)) == len(samples(quick, probe=probe))
    assert len(json.loads((tmp_path / "fitted.json").read_text())["groups"]["members"]) == 2


def test_a_step_that_fails_beside_another_probe_fails_its_own(tmp_path: Path) -> None:
    rehearse(tmp_path, 24, "--probes", "msgrate,numa", "--sites", 1,
             *(f"--fault=dead-port:node{host:03d}:mlx5_ib4" for host in range(1, 24, 2)), status=3)

    assert [note["probe"] for note in records(tmp_path, "note", id="failed")] == ["numa"]


def test_sockets_that_are_swapped_everywhere_blame_the_topology_and_no_host(tmp_path: Path) -> None:
    found = ask("diagnose", rehearse(tmp_path, 32, "--fault", "swapped-sockets", status=1),
                status=1)["findings"]

    assert [(finding["id"], finding["host"]) for finding in found] == [("wrong-topology", None)]


@pytest.mark.parametrize("nodes", [2, 8])
def test_other_traffic_on_the_uplinks_blames_no_topology(tmp_path: Path, nodes: int) -> None:
    for seed in range(1, 11):
        folder = rehearse(tmp_path / str(seed), nodes, "--probes", "bandwidth,numa", "--seed", seed,
                          "--leaf-hosts", 1, "--routing", "static", "--tenants", 0.2, status=3)

        assert "wrong-topology" not in (folder / "diagnosis.json").read_text()


@pytest.mark.parametrize("nodes, flags", [
    (2, "--seed 4"), (8, "--routing static --hide-fabric"), (32, "--routing ecmp --seed 2")])
def test_heavy_traffic_on_the_uplinks_gives_no_figure_for_the_host(tmp_path: Path, nodes: int,
                                                                   flags: str) -> None:
    probes = ["bandwidth", "numa", "rails", "shard"]
    rehearse(tmp_path, nodes, "--probes", ",".join(probes), "--leaf-hosts", 1, "--tenants", 0.3,
             *flags.split(), status=3)
    model = ask("fit", tmp_path, status=(0, 3))

    assert [note["probe"] for note in records(tmp_path, "note", id="disturbed-probe")] == probes
    assert not [note for note in records(tmp_path, "note", kind="summary")
                if note["probe"] in probes]
    assert model["paths"] == model["penalties"] == model["shards"] == []
    assert (tmp_path / "report.html").read_text().count("No figure is shown") == len(probes)


def test_light_traffic_on_the_uplinks_leaves_the_penalty_as_it_is(tmp_path: Path) -> None:
    ratios = [note["value"] for seed in range(1, 11) for note in records(
        rehearse(tmp_path / str(seed), 2, "--leaf-hosts", 1, "--tenants", 0.05, "--seed", seed,
                 command="numa"), "note", id="far-memory")]

    assert len(ratios) >= 5 and ratios == pytest.approx([0.785] * len(ratios), abs=0.03)


def test_a_sweep_that_other_traffic_slowed_gives_no_knee(tmp_path: Path) -> None:
    rehearse(tmp_path, 4, "--size", 256, "--leaf-hosts", 1, "--tenants", 0.3, command="msgrate")

    assert records(tmp_path, "note", id="disturbed-probe")
    assert not records(tmp_path, "note", id="knee")
    assert not ask("fit", tmp_path)["curves"][0]["sets_budget"]


@pytest.mark.parametrize("nodes, count", [(2, 1), (16, 1), (16, 5), (4, 3)])
def test_hosts_with_swapped_sockets_have_a_wrong_topology_and_no_slow_gpu(
        tmp_path: Path, nodes: int, count: int) -> None:
    """Where they are the majority, no host is blamed."""
    swapped = [f"node{host + 1:03d}" for host in range(count)]
    rehearse(tmp_path, nodes, *(f"--fault=swapped-sockets:{host}" for host in swapped), status=1)
    found = ask("diagnose", tmp_path, status=1)["findings"]

    assert {finding["id"] for finding in found} == {"wrong-topology"}
    assert [finding["host"] or "" for finding in found] == (swapped if 2 * count <= nodes else [""])


def test_quick_finds_gpu_faults_on_any_host_and_blames_no_noisy_one(tmp_path: Path) -> None:
    faults = ("slow-gpu-pair:node007:1:2:0.7", "slow-gpu-pair:node290:0:5:0.7",
              "no-peer-access:node291:3:7", "dead-port:node291:mlx5_ib0")
    rehearse(tmp_path, 300, "--noise", 0.05, "--nics", "mlx5_ib0",
             *(f"--fault={fault}" for fault in faults), status=1)

    assert {(note["host"], note["id"]) for note in records(tmp_path, "note", probe="peer",
                                                           kind="finding")} == {
        ("node007", "peer-slow"), ("node290", "peer-slow"), ("node291", "peer-access-missing")}
    assert len({s["host"] for s in samples(tmp_path, probe="peer")}) == 300
