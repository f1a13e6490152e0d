"""How the long probes share a cluster, in rehearsals."""
import json
import random
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from harness import CAMPAIGN, ask, records, run, samples

KNEE = 2400 * 0.1372 ** 0.25  # where 0.22 + 0.78 exp(-(q / 2400)^4) is 0.9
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
    assert not records(tmp_path, "note", kind="warning")


@pytest.mark.parametrize("at_s", [40, 59])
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


def test_quick_finds_gpu_faults_on_any_host_and_blames_no_noisy_one(tmp_path: Path) -> None:
    faults = ("slow-gpu-pair:node007:1:2:0.7", "slow-gpu-pair:node290:0:5:0.7",
              "no-peer-access:node291:3:7", "dead-port:node291:mlx5_ib0")
    rehearse(tmp_path, 300, "--noise", 0.05, "--nics", "mlx5_ib0",
             *(f"--fault={fault}" for fault in faults), status=1)

    assert {(note["host"], note["id"]) for note in records(tmp_path, "note", probe="peer",
                                                           kind="finding")} == {
        ("node007", "peer-slow"), ("node290", "peer-slow"), ("node291", "peer-access-missing")}
    assert len({s["host"] for s in samples(tmp_path, probe="peer")}) == 300
