"""`railmap diagnose` on tables of pair results, and on runs that are written here."""
import json
import random
import shlex
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from harness import FIXTURES, ask, refusal, run
from pair_tables import (HEADER, STATUSES, Port, blamed_ports, host_names, invent, judge, nic_names,
                         told, warned, whole, write)

FOUR_HOSTS = FIXTURES / "pairs_table/four_hosts.csv"


@pytest.mark.parametrize("hosts", [3, 4, 7, 64])
@pytest.mark.parametrize("health, finding", [
    ({("h0001", "mlx5_2"): 0.88}, "slow-port h0001 mlx5_2"),
    ({("h0001", "mlx5_2"): 0}, "dead-port h0001 mlx5_2"),
    (whole("h0001", 0.6), "slow-host h0001"),
    (whole("h0001", 0), "dead-host h0001"),
])
def test_one_fault_is_one_finding(tmp_path: Path, hosts: int, health: dict[Port, float],
                                  finding: str) -> None:
    answer = judge(tmp_path, invent(hosts, 4, health), "fail")
    assert told(answer) == [finding]
    assert answer["bad_hosts"] == ["h0001"] and len(answer["good_hosts"]) == hosts - 1
    assert all(answer["findings"][0][key] for key in ("evidence", "cause", "command"))


@pytest.mark.parametrize("seed", range(25))
def test_random_faults_are_all_named_and_no_sound_port(tmp_path: Path, seed: int) -> None:
    rng = random.Random(seed)
    hosts = rng.randrange(24, 100)
    ports = [(host, nic) for host in host_names(hosts) for nic in nic_names(4)]
    health = {port: rng.choice([0, rng.uniform(0.1, 0.87)])
              for port in rng.sample(ports, hosts // 6)}
    rows = invent(hosts, 4, health, rounds=5, noise=rng.choice([0, 0.01, 0.02]), seed=seed)
    assert blamed_ports(judge(tmp_path, rows, "fail"), 4) == set(health)


@pytest.mark.parametrize("noise", [0, 0.02, 0.05, 0.1])
def test_noise_alone_blames_nobody(tmp_path: Path, noise: float) -> None:
    assert len(judge(tmp_path, invent(128, 8, {}, noise=noise), "pass")["good_hosts"]) == 128


def test_a_sound_port_that_met_only_bad_ones_is_untested(tmp_path: Path) -> None:
    partners = {row[2] if row[0] == "h0005" else row[0] for row in invent(32, 1, {})
                if "h0005" in row}
    health = {(host, "mlx5_0"): 0.5 for host in partners}
    answer = judge(tmp_path, invent(32, 1, health), "fail")
    assert blamed_ports(answer, 1) == set(health)
    assert {"host": "h0005", "nic": "mlx5_0"} in answer["untested"]
    assert "h0005" in answer["unproven_hosts"]


def test_two_suspects_that_cannot_be_told_apart_are_not_blamed(tmp_path: Path) -> None:
    answer = judge(tmp_path, invent(2, 4, {("h0001", "mlx5_2"): 0.5}), "fail")
    assert told(answer) == ["unclear-port"] and answer["bad_hosts"] == answer["good_hosts"] == []
    assert {suspect["host"] for suspect in answer["findings"][0]["suspects"]} == {"h0000", "h0001"}


def test_a_slow_rail_hides_no_port_that_is_slower_still(tmp_path: Path) -> None:
    health = {(host, "mlx5_1"): 0.7 for host in host_names(32)} | {("h0009", "mlx5_1"): 0.3}
    assert told(judge(tmp_path, invent(32, 4, health), "fail")) == [
        "slow-rail mlx5_1", "slow-port h0009 mlx5_1"]


def test_a_port_that_is_slow_in_one_direction_is_named(tmp_path: Path) -> None:
    rows = invent(16, 2, {}, both_ways=True,
                  route=lambda source, sink: 0.5 if source == ("h0003", "mlx5_0") else 1)
    answer = judge(tmp_path, rows, "fail")
    assert told(answer) == ["slow-port h0003 mlx5_0"]
    assert "when it sends" in answer["findings"][0]["message"]


def test_a_port_that_comes_and_goes_is_named(tmp_path: Path) -> None:
    rng = random.Random(1)
    rows = invent(32, 2, {}, rounds=12, route=lambda *ends: float(
        ("h0003", "mlx5_0") not in ends or rng.random() > 0.4))
    assert told(judge(tmp_path, rows, "fail")) == ["flapping-port h0003 mlx5_0"]


@pytest.mark.parametrize("rates, verdict, findings", [
    ([200], "pass", []), ([200, 210], "fail", ["slow-pair"]),
    ([0], "fail", ["failed-pair"]), ([200, 390], "pass", [])])
def test_one_bad_pair_blames_neither_end(tmp_path: Path, rates: list[float], verdict: str,
                                         findings: list[str]) -> None:
    first, *rows = invent(16, 2, {}, both_ways=True)
    answer = judge(tmp_path, rows + [(*first[:4], rate) for rate in rates], verdict)
    assert told(answer) == findings and ("passing-dip" in warned(answer)) == (verdict == "pass")


def test_congestion_all_over_a_rail_blames_no_port(tmp_path: Path) -> None:
    rng = random.Random(2)
    rows = invent(128, 2, {}, route=lambda source, sink:
                  0.5 if source[1] == "mlx5_1" and rng.random() < 0.3 else 1)
    assert told(judge(tmp_path, rows, "fail")) == ["uneven-rail mlx5_1"]


def leaf_of(port: Port) -> int:
    return int(port[0][1:]) // 8


@pytest.mark.parametrize("route, finding", [
    (lambda a, b: 0.6 if 1 in (leaf_of(a), leaf_of(b)) else 1, "slow-leaf leaf1"),
    (lambda a, b: 0.6 if (leaf_of(a) == 1) != (leaf_of(b) == 1) else 1, "slow-uplink leaf1"),
    (lambda a, b: 0.0 if (leaf_of(a) == 1) != (leaf_of(b) == 1) else 1, "dead-uplink leaf1"),
    (lambda a, b: 0.6 if leaf_of(a) != leaf_of(b) else 1, "slow-spine"),
])
def test_with_a_fabric_a_switch_is_told_from_its_ports(tmp_path: Path, route: Any,
                                                       finding: str) -> None:
    fabric = tmp_path / "topology.conf"
    fabric.write_text("".join(f"SwitchName=leaf{i} Nodes=h[{8 * i:04d}-{8 * i + 7:04d}]\n"
                              for i in range(4)) + "SwitchName=top Switches=leaf[0-3]\n")
    rows = invent(32, 2, {}, rounds=31, route=route)
    assert told(judge(tmp_path, rows, "fail", "--fabric", fabric)) == [finding]


def test_swapped_cables_show_in_tests_across_rails(tmp_path: Path) -> None:
    rows = invent(8, 4, {("h0002", "mlx5_0"): 0, ("h0002", "mlx5_3"): 0})
    rows += [("h0002", "mlx5_0", "h0005", "mlx5_3", 390),
             ("h0002", "mlx5_3", "h0005", "mlx5_0", 390)]
    assert told(judge(tmp_path, rows, "fail")) == [
        "swapped-cables h0002 mlx5_0", "swapped-cables h0002 mlx5_3"]


def test_rails_that_do_not_meet_are_no_fault(tmp_path: Path) -> None:
    rows = invent(8, 2, {})
    rows += [(a, "mlx5_0", b, "mlx5_1", 0) for a, _, b, _, _ in rows]
    assert "rails-apart" in warned(judge(tmp_path, rows, "pass"))


def test_a_uniformly_slow_cluster_fails_once_its_link_rate_is_known(tmp_path: Path) -> None:
    rows = invent(16, 4, {}, route=lambda source, sink: 0.85)
    assert "spread alone" in judge(tmp_path, rows, "pass")["basis"]["text"]
    for flags in (["--link-gbps", "400"], ["--machine", "azure-ndv5"],
                  ["--marks", str(FIXTURES / "marks/site.json")]):
        assert told(judge(tmp_path, rows, "fail", *flags)) == ["slow-cluster"]
    (tmp_path / "marks.json").write_text('{"link_fraction": 0.8}')
    judge(tmp_path, rows, "pass", "--link-gbps", 400, "--marks", tmp_path / "marks.json")


def test_a_port_just_below_the_floor_fails_although_it_is_near_the_rest(tmp_path: Path) -> None:
    rows = invent(16, 4, {("h0004", "mlx5_1"): 0.96}, noise=0.002)
    judge(tmp_path, rows, "pass", "--link-gbps", 400)
    assert told(judge(tmp_path, rows, "fail", "--link-gbps", 420)) == ["slow-port h0004 mlx5_1"]


def test_missing_rows_leave_a_port_untested(tmp_path: Path) -> None:
    rows = [row for row in invent(8, 2, {}) if not ("h0003" in row and "mlx5_1" in row)]
    answer = judge(tmp_path, rows + rows[:5], "incomplete")
    assert answer["untested"] == [{"host": "h0003", "nic": "mlx5_1"}]
    assert answer["unproven_hosts"] == ["h0003"] and answer["bad_hosts"] == []


def test_the_files_serve_slurm_mpirun_and_ci(tmp_path: Path) -> None:
    text = run("railmap", "diagnose", FOUR_HOSTS, "-o", tmp_path, status=1).stdout
    assert text.startswith("FAIL (imported)") and "gpu-03 mlx5_0 is slow: 244 Gb/s" in text
    assert (tmp_path / "good.hosts").read_text() == "gpu-01\ngpu-02\ngpu-04\n"
    assert (tmp_path / "good.slurm").read_text() == "gpu-[01-02,04]\n"
    assert (tmp_path / "bad.slurm").read_text() == "gpu-03\n"
    suite = ElementTree.parse(tmp_path / "junit.xml").getroot()[0]
    assert (suite.get("tests"), suite.get("failures")) == ("4", "1")
    assert [failure.get("type") for failure in suite.iter("failure")] == ["slow-port"]


def test_a_table_as_someone_pasted_it_gives_the_same_result(tmp_path: Path) -> None:
    header, first, *rows = FOUR_HOSTS.read_text().replace(",", ";").replace(".", ",").splitlines()
    lines = ["Monday's results", "```", header.upper(), first + " Gb/s", ";;;;", *rows[:-1],
             rows[-1].upper(), "```"]
    (tmp_path / "pasted.txt").write_text("\r\n".join(lines), encoding="utf-16")
    clean = ask("diagnose", FOUR_HOSTS, status=1)
    assert ask("diagnose", tmp_path / "pasted.txt", status=1) == clean


def test_odd_names_stay_text(tmp_path: Path) -> None:
    name = "<a>&'$(b) c\x01"
    table = tmp_path / "odd.csv"
    table.write_text(FOUR_HOSTS.read_text().replace("gpu-03", name))
    answer = ask("diagnose", table, "-o", tmp_path, status=1)
    assert shlex.split(answer["findings"][0]["command"])[:2] == ["ssh", name]
    failure = next(ElementTree.parse(tmp_path / "junit.xml").iter("failure"))
    assert "<a>&'$(b) c" in failure.attrib["message"]
    assert (tmp_path / "bad.slurm").read_text() == ""


@pytest.mark.parametrize("rows, cause", [
    ("", "no rows"), ("a,n,b,n,fast", 't.csv:2: gbps "fast" is not a number'),
    ("a,n,b,n,-1", "not from 0"), ("a,n,b,n,1e300", "not from 0"), ("a,,b,n,1", "src_nic is empty"),
    ("a,n,b,n,390\na,n,b", "t.csv:3: this row ends"), ("a,n,b,n,390,5", "decimals with a point"),
    ('a,n,b,n,"390,125"', "ambiguous"),
    ("\n".join(f"h{i},n{i},b,n,1" for i in range(2000)), "use the same NIC names"),
], ids=range(9))
def test_a_bad_table_is_refused_with_its_line(tmp_path: Path, rows: str, cause: str) -> None:
    (tmp_path / "t.csv").write_text(f"{HEADER}\n{rows}\n")
    assert cause in refusal("diagnose", tmp_path / "t.csv")


@pytest.mark.parametrize("marks, cause", [
    ('{"pair_gpbs": 1}', 'did you mean "pair_gbps"'), ('{"link_fraction": 90}', "a fraction"),
    ("{}", "sets no mark"), ('{"format": "railmap-marks", "version": 2}', "version")])
def test_bad_marks_are_refused(tmp_path: Path, marks: str, cause: str) -> None:
    (tmp_path / "marks.json").write_text(marks)
    assert cause in refusal("diagnose", FOUR_HOSTS, "--marks", tmp_path / "marks.json")


def note(kind: str, id: str = "", probe: str = "numa", **keys: object) -> dict[str, object]:
    return {"record": "note", "kind": kind, "id": id, "probe": probe, "message": id, **keys}


def host_records(details: Any) -> list[dict[str, object]]:
    return [{"record": "host", "host": host, "details": details(host)} for host in host_names(4)]


def copies(slow: float, usual: float) -> list[dict[str, object]]:
    return [{"record": "sample", "probe": "peer", "origin": "imported", "host": host, "op": "copy",
             "memory": "gpu0", "peer_memory": "gpu1", "size_bytes": 1 << 26,
             "bytes_per_s": 1e9 * (slow if host == "h0002" else usual)} for host in host_names(4)]


MEMLOCK = {"doctor": [{"id": "memlock", "status": "fail", "message": "It is 64 KiB."}]}
PORT = {"host": "h0001", "nic": "mlx5_0"}


@pytest.mark.parametrize("records, verdict, findings", [
    ([note("skip", "one-node"), note("warning", "noisy")], "pass", []),
    ([note("finding", "no-peer-access", host="h0001")], "fail", ["no-peer-access h0001"]),
    ([note("silent", host="h0001")], "incomplete", ["silent-host h0001"]),
    ([note("gap", "pending")], "incomplete", ["unfinished"]),
    ([note("gap", "pending"), note("gap", "failed")], "incomplete", ["unfinished"]),
    ([note("gap", "pending"), note("gap", "failed"), note("done")], "pass", []),
    ([note("done"), note("gap", "pending")], "incomplete", ["unfinished"]),
    ([note("gap", "pending"), note("done", probe="rails")], "incomplete", ["unfinished"]),
    ([note("counter", "link_downed", value=1, **PORT)], "fail", ["flapping-port h0001 mlx5_0"]),
    ([note("counter", "symbol_error", value=500, **PORT)], "fail", ["port-errors h0001 mlx5_0"]),
    ([note("counter", "symbol_error", value=1, **PORT)], "pass", []),
    ([note("counter", "local_ack_timeout_err", value=500, **PORT)], "pass", []),
    ([note("counter", "rx_crc_errors", value=10, **PORT)], "fail", ["port-errors h0001 mlx5_0"]),
    ([note("counter", "rx_roce_errors", value=10, **PORT)], "fail", ["port-errors h0001 mlx5_0"]),
    ([note("counter", "eth1/carrier_down_count", value=1, **PORT)], "fail",
     ["flapping-port h0001 mlx5_0"]),
    ([note("counter", name, value=1e9, **PORT) for name in (
        "to_retransmits", "seq_err_naks_rcvd", "rx_roce_discards", "port_xmit_wait")], "pass", []),
    (host_records(lambda host: MEMLOCK if host == "h0002" else {}), "fail", ["odd-doctor h0002"]),
    (host_records(lambda host: MEMLOCK), "pass", []),
    (copies(340, 360), "pass", []),
    (copies(300, 360), "fail", ["slow-gpu-to-gpu h0002"]),
    (copies(300, 300), "fail", ["copy-below-mark"]),
], ids=range(21))
def test_what_else_a_run_records_enters_the_verdict(tmp_path: Path, records: list[Any],
                                                    verdict: str, findings: list[str]) -> None:
    run("railmap", "import", write(tmp_path, invent(4, 2, {})), "-o", tmp_path / "run")
    with (tmp_path / "run/samples.jsonl").open("a") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    answer = ask("diagnose", tmp_path / "run", "--machine", "azure-ndv5", status=STATUSES[verdict])
    assert told(answer) == findings


@pytest.mark.parametrize("health, shown", [
    ({}, []), ({("h0003", "mlx5_0"): 0.5}, [""]),
    ({("h0001", "mlx5_0"): 0.5}, ["port_xmit_wait by 700."]),
    (whole("h0001", 0.5), ["port_xmit_wait by 730."])])
def test_congestion_is_evidence_where_a_port_is_slow(tmp_path: Path, health: dict[Port, float],
                                                     shown: list[str]) -> None:
    run("railmap", "import", write(tmp_path, invent(4, 4, health)), "-o", tmp_path / "run")
    with (tmp_path / "run/samples.jsonl").open("a") as file:
        for host, nic, rise in ("h0001", "mlx5_0", 700), ("h0001", "mlx5_1", 30):
            print(json.dumps(note("counter", "port_xmit_wait", host=host, nic=nic, value=rise)),
                  file=file)
    answer = ask("diagnose", tmp_path / "run", status=len(shown))
    assert [f["evidence"].partition("rose there: ")[2] for f in answer["findings"]] == shown
    assert "counters-rose" not in warned(answer)


@pytest.mark.parametrize("share, findings", [(0.05, []), (0, ["dead-port h0001 mlx5_0"])])
def test_software_rdma_is_judged_on_whether_it_works(tmp_path: Path, share: float,
                                                     findings: list[str]) -> None:
    path = tmp_path / "samples.jsonl"
    path.write_text("".join(
        json.dumps({"record": "sample", "probe": "pairs", "origin": "measured", "software": True,
                    "host": a, "nic": nic, "peers": [f"{b}:{nic}"],
                    "bytes_per_s": gbps * 1e5}) + "\n"
        for a, nic, b, _, gbps in invent(4, 2, {("h0001", "mlx5_0"): share})))
    answer = ask("diagnose", path, "--link-gbps", 400, status=len(findings))
    assert told(answer) == findings and answer["software"]


def test_a_run_with_no_pair_test_is_incomplete(tmp_path: Path) -> None:
    path = tmp_path / "samples.jsonl"
    path.write_text(json.dumps(copies(1, 1)[0]) + '\n{"record": "sample", "pro')
    answer = ask("diagnose", path, status=3)
    assert told(answer) == ["no-pair-test"] and "cut-run" in warned(answer)


def test_two_results_are_too_few_to_blame_a_port_for_a_small_difference(tmp_path: Path) -> None:
    rows = [("a", "n", "b", "n", 400.0), ("b", "n", "c", "n", 368.0)]
    assert ask("diagnose", write(tmp_path, rows), status=(0, 3))["bad_hosts"] == []


def test_a_port_with_one_slow_result_and_no_other_is_neither_blamed_nor_good(
        tmp_path: Path) -> None:
    rows = invent(8, 1, {}, both_ways=True) + [("h0000", "mlx5_0", "new", "mlx5_0", 200)]
    answer = judge(tmp_path, rows, "incomplete")
    assert told(answer) == ["doubtful-port"] and answer["unproven_hosts"] == ["new"]


@pytest.mark.parametrize("stored_id", ["from-a-later-release", "memlock"])
def test_a_stored_fault_of_another_kind_keeps_its_id_and_fails(tmp_path: Path,
                                                               stored_id: str) -> None:
    run("railmap", "import", write(tmp_path, invent(4, 2, {})), "-o", tmp_path / "run")
    with (tmp_path / "run/samples.jsonl").open("a") as file:
        file.write(json.dumps(note("finding", stored_id, remedy="Replace it.", **PORT)) + "\n")
    answer = ask("diagnose", tmp_path / "run", status=1)
    (finding,) = answer["findings"]

    assert (finding["id"], finding["effect"]) == (stored_id, "fail")
    assert finding["cause"].startswith("None is known") and finding["remedy"] == "Replace it."
    assert "railmap doctor" in finding["command"] and answer["bad_hosts"] == ["h0001"]


def test_a_host_with_a_gap_of_its_own_is_not_good(tmp_path: Path) -> None:
    run("railmap", "import", write(tmp_path, invent(4, 2, {})), "-o", tmp_path / "run")
    with (tmp_path / "run/samples.jsonl").open("a") as file:
        file.write(json.dumps(note("gap", "gpus-unchecked", "peer", host="h0001")) + "\n")
    answer = ask("diagnose", tmp_path / "run", status=3)
    assert answer["unproven_hosts"] == ["h0001"] and "safe" not in answer["headline"]
