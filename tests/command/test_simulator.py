"""The simulated fabric's flags, judged by the samples of rehearsals."""
import json
from pathlib import Path

import pytest

from harness import BIN, records, run, samples

PROBE = BIN / "railmap-probe"
ANY = (0, 1, 3)


def rehearse(folder: Path, *flags: object) -> Path:
    run(PROBE, "pairs", "--simulate", "azure-ndv5", "-o", folder, *flags, status=ANY)
    return folder


def slow_share(folder: Path) -> float:
    rates = [s["bytes_per_s"] * 8e-9 for s in samples(folder) if s["variant"] != "loopback"]
    return len([rate for rate in rates if rate < 360]) / len(rates)


STATIC = "--nodes", 32, "--leaf-hosts", 8, "--routing", "static", "--hide-fabric"


def test_a_resumed_run_keeps_its_routing_and_its_fabric_hidden(tmp_path: Path) -> None:
    folder = rehearse(tmp_path / "run", *STATIC, "--dips", 0.01, "--tenants", 0.1)
    lines = (folder / "samples.jsonl").read_text().splitlines(keepends=True)
    first = next(i for i, line in enumerate(lines) if json.loads(line)["record"] == "sample")
    (folder / "samples.jsonl").write_text("".join(lines[:first + 1]))
    refused = run(PROBE, "pairs", "--resume", folder, "--routing", "ecmp", status=2)
    assert "--routing was static, is ecmp" in refused.stderr
    run(PROBE, "pairs", "--resume", folder, status=ANY)
    assert slow_share(folder) > 0.1 and not records(folder, "fabric")


def test_a_job_on_the_adaptive_service_level_meets_no_collision(tmp_path: Path) -> None:
    assert slow_share(rehearse(tmp_path / "run", *STATIC, "--adaptive-sl", 3, "--sl", 3)) == 0


@pytest.mark.parametrize("flag", ["--routing=adaptive", "--tenants=0.1", "--dips=0.1",
                                  "--adaptive-sl=0", "--hide-fabric", "--fault=all-slow:0.5"])
def test_a_flag_of_the_simulator_needs_a_rehearsal(tmp_path: Path, flag: str) -> None:
    done = run(PROBE, "pairs", flag, "-o", tmp_path / "run", status=2)
    assert f"{flag.split('=')[0]} is for a rehearsal" in done.stderr


def test_a_fabric_with_other_hosts_among_its_nodes_is_rehearsed_whole(tmp_path: Path) -> None:
    fabric = tmp_path / "topology.conf"
    fabric.write_text("SwitchName=a Nodes=admin,node[001-002]\nSwitchName=b Nodes=node004\n"
                      "SwitchName=top Switches=a,b\n")
    for flags, hosts in [((), ["node001", "node002", "admin", "node004"]),
                         (("--nodes", 2), ["node001", "node002"])]:
        folder = rehearse(tmp_path / str(len(hosts)), "--fabric", fabric, *flags)
        assert {sample["host"] for sample in samples(folder)} == set(hosts)
        assert slow_share(folder) == 0
    assert "no simulated port plugs into b" in run(
        PROBE, "pairs", "--simulate", "azure-ndv5", "--fabric", fabric, "--nodes", 2,
        "--fault", "slow-leaf:b:0.5", status=2, cwd=tmp_path).stderr


def test_a_fabric_of_slower_cables_does_not_slow_the_machine(tmp_path: Path) -> None:
    hosts = [{"name": f"n{i}", "ports": [{"nic": "mlx5_ib0", "leaf": i // 2, "gbps": 100}]}
             for i in range(4)]
    (tmp_path / "fabric.json").write_text(json.dumps({
        "format": "railmap-fabric", "version": 1, "hosts": hosts,
        "switches": [{"name": name} for name in "abc"],
        "links": [{"lower": leaf, "upper": 2, "gbps": 200} for leaf in (0, 1)]}))
    assert slow_share(rehearse(tmp_path / "run", "--fabric", tmp_path / "fabric.json")) == 0


def test_the_list_of_faults_gives_each_form_and_effect(tmp_path):
    listed = run(PROBE, "campaign", "--fault", "list", status=2, cwd=tmp_path).stdout

    effects = dict(line.split(maxsplit=1) for line in listed.split("\n\n")[0].splitlines())
    assert "stops answering" in effects["hung-node:HOST[:TIME]"]
    assert "erratic-port:HOST:NIC:FACTOR[:SHARE]" in effects and not list(tmp_path.iterdir())
