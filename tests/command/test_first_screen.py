"""The first screen: the table of faults, what was not tested, and what a plan says of its run."""
import random
import re
from pathlib import Path
from typing import Any

import pytest
from harness import CAMPAIGN, ask, run
from pair_tables import host_names, invent, nic_names, write
from written_runs import Record, host, sample, write_run

HOSTS = ["n1", "n2", "n3", "n4"]


def table(text: str) -> list[list[str]]:
    """The rows of the table in a terminal's text, with each cell's lines joined."""
    lines = re.split(r"\n\n|\nNot tested|\n- ", text[text.index("  Host "):])[0].splitlines()
    assert lines[0].split() == ["Host", "Port", "Fault", "Action"]
    assert max(map(len, lines)) <= 80
    starts = [word.start() for word in re.finditer(r"\w+", lines[0])] + [80]
    rows: list[list[str]] = []
    for line in lines[1:]:
        cells = [line[start:end].strip() for start, end in zip(starts, starts[1:])]
        if cells[1] and not (rows and rows[-1][1].endswith(",")):
            rows.append(cells)
        else:
            rows[-1] = [f"{old} {new}".strip() for old, new in zip(rows[-1], cells)]
    return rows


def expand(cell: str) -> list[str]:
    if "[" not in cell:
        return cell.split(", ")
    stem, ranges = cell.replace(" ", "").rstrip("]").split("[")
    ends = [part.split("-") for part in ranges.split(",")]
    return [f"{stem}{number:0{len(end[0])}}" for end in ends
            for number in range(int(end[0]), int(end[-1]) + 1)]


def pairs(nics: tuple[str, ...] = ("mlx5_ib0", "mlx5_ib1"), **keys: Any) -> list[Record]:
    return [sample("pairs", host=one, nic=nic, peers=[f"{other}:{nic}"], bytes_per_s=4.9e10, **keys)
            for one in HOSTS for other in HOSTS if one != other for nic in nics]


def note(kind: str, name: str, message: str = "So it was.", **keys: Any) -> Record:
    return {"record": "note", "kind": kind, "probe": "pairs", "id": name, "message": message} | keys


def not_tested(path: Path, *flags: object) -> dict[str, str]:
    answer = ask("diagnose", path, *flags, status=(0, 1, 3))
    return {part["id"]: part["text"] for part in answer["not_tested"]}


def test_a_fault_is_told_once_wherever_a_verdict_is(tmp_path: Path) -> None:
    flags = ("--simulate", "azure-ndv5", "--nodes", 16, "--seed", 1,
             "--fault", "down-port:node007:mlx5_ib3", "--fault", "odd-firmware:node009")
    campaign = run(CAMPAIGN, *flags, "-o", tmp_path / "run", status=1)
    probe = run("railmap-probe", "pairs", *flags, "-o", tmp_path / "pairs", status=1)
    diagnose = run("railmap", "diagnose", tmp_path / "run", status=1).stdout
    rows = [["node007", "mlx5_ib3", "port-down", "Check the cable and switch port."],
            ["node009", "-", "odd-firmware", "Install the others' firmware."]]
    for text in campaign.stdout, probe.stdout, diagnose:
        assert table(text.replace("[simulated] ", "")) == rows
    for screen in (campaign.stdout + campaign.stderr, probe.stdout + probe.stderr,
                   diagnose.split("Not tested")[0],
                   (tmp_path / "run/report.md").read_text().split("\n## ")[0],
                   (tmp_path / "run/report.html").read_text().split("<h2")[0]):
        assert [screen.count(word) for word in ("node007", "node009", "port-down")] == [1, 1, 1]
    below = diagnose.split("Not tested")[1]
    assert "ssh node009 ibv_devinfo" in below and "Install" not in below


def test_three_hundred_faults_fold_by_rail_and_none_is_lost(tmp_path: Path) -> None:
    ports = random.Random(1).sample([(h, n) for h in host_names(512) for n in nic_names(8)], 300)
    folder = write_run(tmp_path / "run",
                       [note("finding", "port-down", host=h, nic=n) for h, n in ports])
    rows = [row for row in table(run("railmap", "diagnose", folder, status=1).stdout)
            if row[2].startswith("port-down")]
    assert [row[1] for row in rows] == nic_names(8)
    assert sorted((name, row[1]) for row in rows for name in expand(row[0])) == sorted(ports)
    assert sum(int(row[2].split("(x")[1][:-1]) for row in rows) == 300
    for flags, count in ((), 5), (("--all",), 300):
        text = run("railmap", "diagnose", folder, *flags, status=1).stdout
        assert text.count("So it was.") == count


def test_rows_fold_by_port_and_keep_other_actions_and_the_fabric_apart(tmp_path: Path) -> None:
    slow = {"nic": "mlx5_ib0", "expected_bytes_per_s": 100}
    folder = write_run(tmp_path / "run", pairs(tuple(f"mlx5_ib{i}" for i in range(4))) + [
        *(note("finding", "port-down", host="n1", nic=f"mlx5_ib{i}") for i in range(4)),
        note("finding", "slow-port", host="n2", bytes_per_s=50, **slow),
        note("finding", "slow-port", host="n3", bytes_per_s=80, **slow),
        note("finding", "slow-port", host="n4", bytes_per_s=70, remedy="Reseat it.", **slow),
        note("finding", "slow-spine"), note("gap", "stopped", "numa was cut short.", probe="numa")])
    text = run("railmap", "diagnose", folder, status=1).stdout
    assert [row[:3] for row in table(text)] == [
        ["-", "-", "slow-spine"], ["n1", "mlx5_ib[0-3]", "port-down (x4)"],
        ["n2, n3", "mlx5_ib0", "slow-port at 50-80% (x2)"], ["n4", "mlx5_ib0", "slow-port at 70%"],
        ["-", "-", "unfinished (no verdict)"]]
    assert table(text)[3][3] == "Reseat it." and text.count("numa was cut short.") == 1


def test_a_name_that_is_wider_than_the_screen_stays_whole(tmp_path: Path) -> None:
    name = "n" * 120
    folder = write_run(tmp_path / "run", [note("finding", "port-down", host=name, nic="mlx5_0")])
    assert f"  {name}  mlx5_0" in run("railmap", "diagnose", folder, status=1).stdout


def test_a_pass_on_a_table_says_what_a_table_cannot_show(tmp_path: Path) -> None:
    path = write(tmp_path, invent(8, 2, {}, both_ways=True))
    parts = not_tested(path)
    assert list(parts) == ["gpu-links", "gpu-memory", "error-counters", "uplinks", "between-rails",
                           "collectives", "connection-curve"]
    line = f"\nNot tested: {', '.join(parts.values())}.\n"
    assert line in run("railmap", "diagnose", path).stdout


def test_what_was_not_tested_follows_the_records(tmp_path: Path) -> None:
    topology = ask("show", "--topo", "azure-ndv5")
    records = [record for i, name in enumerate(HOSTS) for record in host(topology, name)[bool(i):]]
    records += pairs(("mlx5_ib0",), memory="gpu0") + pairs(("mlx5_ib1",), memory="numa0")
    records += [sample("peer", host=name, nic=None, memory="gpu0", peer_memory="gpu1",
                       bytes_per_s=4e11) for name in HOSTS[:2]]
    records += [sample("pairs", peers=["n2:mlx5_ib1"], memory="gpu0", bytes_per_s=4.9e10),
                sample("collective"), sample("msgrate"), note("done", "done"),
                note("skip", "numa", probe="numa")]
    assert not_tested(write_run(tmp_path / "run", records)) == {
        "ports": "mlx5_ib[2-7]", "gpu-links": "GPU-to-GPU links on n[3-4]",
        "gpu-memory": "GPU memory through 4 ports", "uplinks": "switch uplinks (no --fabric)",
        "skipped": "the skipped parts of numa"}


@pytest.mark.parametrize("read, listed", [(24, False), (20, True)])
def test_counters_count_only_if_they_were_read_after_the_last_test(tmp_path: Path, read: int,
                                                                   listed: bool) -> None:
    rises = [note("counter", "port_xmit_discards", host="n1", nic="mlx5_ib0", value=value)
             for value in (3, 4)]
    reading = {"record": "counters", "samples": read, "failures": 0}
    folder = write_run(tmp_path / "run", [*pairs(), *rises, reading])
    assert ("error-counters" in not_tested(folder)) == listed
    run("railmap", "report", folder)
    assert "| port_xmit_discards | 7 |" in (folder / "report.md").read_text()


@pytest.mark.parametrize("crossing, expected", [(True, None), (False, "the uplinks of leaf[1-2]")])
def test_uplinks_are_tested_only_by_traffic_that_leaves_a_leaf(tmp_path: Path, crossing: bool,
                                                               expected: str | None) -> None:
    (tmp_path / "topology.conf").write_text(
        "SwitchName=leaf1 Nodes=n[1-2]\nSwitchName=leaf2 Nodes=n[3-4]\n"
        "SwitchName=top Switches=leaf[1-2]\n")
    folder = write_run(tmp_path / "run", [
        test for test in pairs()
        if crossing or (test["host"] < "n3") == (test["peers"][0] < "n3")])
    assert not_tested(folder, "--fabric", tmp_path / "topology.conf").get("uplinks") == expected


def test_a_warning_with_a_cost_leads_the_others_and_reaches_the_plan(tmp_path: Path) -> None:
    others = [note("warning", f"other-{i}", f"Remark {i}.") for i in range(4)]
    costly = note("warning", "oversubscribed", "It halves.")
    folder = write_run(tmp_path / "run", [*pairs(), *others, costly])
    run("railmap", "report", folder)
    first, rest = (folder / "report.md").read_text().split("\n## ", 1)
    assert re.findall(r"It halves|Remark \d", first) == ["It halves", "Remark 0", "Remark 1"]
    assert re.findall(r"It halves|Remark \d", rest) == ["Remark 2", "Remark 3"]
    said = run("railmap", "diagnose", folder).stderr
    assert re.findall(r"warning \[([\w-]+)\]", said) == [
        "oversubscribed", *(f"other-{i}" for i in range(4))]
    plan = ask("plan", "--run", folder, "--topo", "azure-ndv5")
    ids = {found["id"] for found in plan["warnings"]}
    assert "oversubscribed" in ids and not ids & {"other-0", "run-not-passed"}


@pytest.mark.parametrize("notes, expected", [
    ([], set()),
    ([note("finding", "slow-spine", "The spine is slow.")], {"run-not-passed", "cluster-fault"}),
    ([note("finding", "odd-firmware", host="n2")], {"run-not-passed", "hosts-left-out"}),
    ([note("gap", "stopped", probe="numa")], {"run-not-passed"})])
def test_a_plan_says_that_its_run_did_not_pass(tmp_path: Path, notes: list[Record],
                                               expected: set[str]) -> None:
    folder = write_run(tmp_path / "run", pairs() + notes)
    flags = ("plan", "--run", folder, "--topo", "azure-ndv5")
    warnings = {found["id"]: found["message"] for found in ask(*flags)["warnings"]}
    assert warnings.keys() & {"run-not-passed", "cluster-fault", "hosts-left-out"} == expected
    done = run("railmap", *flags, "-o", tmp_path / "plan")
    for text in done.stdout + done.stderr, (tmp_path / "plan/report.md").read_text():
        assert ("The run did not pass." in text) == bool(expected)
        assert ("The spine is slow." in text) == ("cluster-fault" in expected)
    if expected:
        run("railmap", *flags, "--strict", status=1)
    run("railmap", "report", folder)
    report = (folder / "report.md").read_text()
    assert ("**Repair first:** slow-spine" in report) == ("cluster-fault" in expected)


def test_a_plan_gives_a_nics_rate_in_bits() -> None:
    warnings = ask("plan", "--topo", "azure-ndv5", "--nodes", 4, "--tp", 16, "--dp", 2)["warnings"]
    assert any("at most 400 Gb/s a GPU" in found["message"] for found in warnings)
