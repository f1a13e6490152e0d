"""railmap compare, over more than two runs."""
import csv
import json
import shutil
from itertools import permutations
from pathlib import Path
from random import Random
from typing import Any, Iterable

import pytest
from harness import CAMPAIGN, FIXTURES, ask, refusal, run
from written_runs import Record, sample, sweep, write_run

HOSTS, NICS = ["n1", "n2", "n3", "n4", "n5"], ["ib0", "ib1"]
RATE = 49e9
PORT = ("n2", "ib1")
ANY = (0, 1, 3)


def week(share: float | None = 1, fleet: float = 1, serial: str = "A", rise: Any = None,
         noise: Random = Random(1), **keys: Any) -> list[Record]:
    """Every pair of a rail is tested. PORT has `share` of the rate; None leaves its host out."""
    hosts = [host for host in HOSTS if share is not None or host != PORT[0]]
    records: list[Record] = [{"record": "host", "host": host, "details": {"identities": {
        nic: {"serial": serial if (host, nic) == PORT else host + nic} for nic in NICS}}}
        for host in hosts]
    for nic in NICS:
        for one, other in permutations(hosts, 2):
            own = share if share is not None and PORT in ((one, nic), (other, nic)) else 1
            records += [sample("pairs", host=one, nic=nic, peers=[f"{other}:{nic}"], repeat=repeat,
                               size_bytes=8 << 20, **keys,
                               bytes_per_s=RATE * fleet * own * noise.uniform(0.998, 1.002))
                        for repeat in range(2)]
    records += [{"record": "note", "kind": "counter", "probe": "pairs", "id": name, "value": value,
                 "host": PORT[0], "nic": PORT[1]} for name, value in (rise or {}).items() if value]
    return [*records, {"record": "counters", "samples": 1000, "failures": 0}]


def write(folder: Path, weeks: Iterable[list[Record]]) -> list[Path]:
    return [write_run(folder / f"w{number}", records) for number, records in enumerate(weeks)]


def places(entries: list[Any]) -> list[tuple[str, str]]:
    return [(entry["host"], entry["nic"]) for entry in entries]


def rehearse(folder: Path, *faults: str, seed: int = 1) -> Path:
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 4, "--probes", "pairs", "--seed", seed,
        *(f"--fault={fault}" for fault in faults), "-o", folder, status=ANY)
    return folder


@pytest.mark.parametrize("shares", [
    [1, .99, .98, .97, .96], [1, 1, 1, 1, 1, .99, .98, .97], [1, 1, 1, .97, .97],
    [1, .99, None, .97, .96, .96], [1, .99, .5, .97, .96], [.5, 1, .99, .98, .97]])
def test_a_port_that_loses_a_little_is_named_without_its_partners(
        tmp_path: Path, shares: list[Any]) -> None:
    answer = ask("compare", *write(tmp_path, map(week, shares)), status=1)
    (port,) = answer["drifting"]
    assert places([port]) == [PORT] and not answer["slower"]
    assert (port["before"], port["after"]) == pytest.approx((RATE, RATE * shares[-1]), rel=0.006)
    assert port["by_run"] == [share and pytest.approx(RATE * share, rel=0.003) for share in shares]


@pytest.mark.parametrize("shares", [
    [1] * 5, [.97] * 5, [1, 1, 1, 1, .97], [1, 1, .97, .97, 1, 1], [.96, .97, .98, .99, 1]])
def test_a_steady_port_one_low_result_and_a_recovery_are_no_drift(
        tmp_path: Path, shares: list[Any]) -> None:
    answer = ask("compare", *write(tmp_path, map(week, shares)))
    assert (answer["drifting"], answer["judged_ports"]) == ([], len(HOSTS) * len(NICS))


def test_a_sudden_loss_is_a_new_fault_and_no_drift(tmp_path: Path) -> None:
    answer = ask("compare", *write(tmp_path, map(week, [1, 1, 1, .7, .7])), status=1)
    assert (places(answer["new_faults"]), answer["drifting"]) == ([PORT], [])


def test_a_cluster_that_drifts_together_gets_one_entry(tmp_path: Path) -> None:
    runs = write(tmp_path, (week(fleet=1 - number / 200) for number in range(7)))
    (whole,) = ask("compare", *runs, status=1)["drifting"]
    assert places([whole]) == [(None, None)]
    assert whole["after"] / whole["before"] == pytest.approx(0.97, abs=0.003)


def test_a_new_card_starts_a_new_history(tmp_path: Path) -> None:
    runs = write(tmp_path, [week(), week(), week(), week(.97, serial="B"), week(.97, serial="B")])
    answer = ask("compare", *runs)
    assert not answer["drifting"] and [w["id"] for w in answer["warnings"]] == ["too-few-runs"]
    for changes in answer["changes"], ask("compare", runs[0], runs[-1])["changes"]:
        assert changes == [{"what": "card", "before": "A", "after": "B", "hosts": [PORT[0]],
                            "devices": [PORT[1]]}]


def test_software_rdma_has_no_drift(tmp_path: Path) -> None:
    runs = write(tmp_path, (week(1 - number / 50, software=True) for number in range(5)))
    assert ask("compare", *runs)["drifting"] == []


def test_runs_without_pair_tests_cannot_show_a_drift(tmp_path: Path) -> None:
    answer = ask("compare", *write(tmp_path, [sweep(1000)] * 3), status=3)
    assert [gap["id"] for gap in answer["gaps"]] == ["too-few-runs"]


@pytest.mark.parametrize("name, rises, listed, status", [
    ("symbol_error", [0, 2, 0, 3, 4], True, 1), ("symbol_error", [0, 2, 0, 0, 4], False, 0),
    ("symbol_error", [2, 2, 2, 0, 0], False, 0), ("packet_seq_err", [5, 5, 5], True, 0),
    ("port_xmit_wait", [5, 5, 5], False, 0)])
def test_a_counter_keeps_rising_if_it_rose_in_most_late_runs(
        tmp_path: Path, name: str, rises: list[int], listed: bool, status: int) -> None:
    runs = write(tmp_path, (week(rise={name: rise}) for rise in rises))
    counters = ask("compare", *runs, status=status)["rising_counters"]
    assert [(c["host"], c["nic"], c["id"], c["by_run"]) for c in counters] == [
        (*PORT, name, rises)] * listed


@pytest.mark.parametrize("shares, serial, history, status", [
    ([.5, 1, .5], "A", [1, 0, 1], 1), ([.5, 1, .5], "B", [1, 0, 1], 1),
    ([.5, 1, .5, 1], "A", [1, 0, 1, 0], 0), ([.5, None, .5], "A", None, 0),
    ([.5, .5, .5], "A", None, 0)])
def test_a_fault_returns_only_after_it_was_cleared(
        tmp_path: Path, shares: list[Any], serial: str, history: Any, status: int) -> None:
    runs = write(tmp_path, (week(share, serial=serial if number else "A")
                            for number, share in enumerate(shares)))
    faults = ask("compare", *runs, status=status)["returning_faults"]
    assert [(f["host"], f["nic"], f["by_run"], f["new_card"]) for f in faults] == [
        (*PORT, history, serial == "B")] * bool(history)


def test_a_hosts_fault_returns(tmp_path: Path) -> None:
    runs = [rehearse(tmp_path / str(seed), *["odd-firmware:node003"] * (seed % 2), seed=seed)
            for seed in (1, 2, 3)]
    (fault,) = ask("compare", *runs, status=1)["returning_faults"]
    assert (fault["host"], fault["by_run"]) == ("node003", [1, 0, 1])


def test_a_drifting_host_takes_neither_its_partners_nor_the_usual_rate_along(
        tmp_path: Path) -> None:
    runs = [rehearse(tmp_path / str(number), f"slow-host:node002:{.999 - number / 100}",
                     seed=number) for number in range(6)]
    assert sorted(places(ask("compare", *runs, status=1)["drifting"])) == [
        ("node002", f"mlx5_ib{rail}") for rail in range(8)]


def test_a_port_keeps_its_history_under_other_names(tmp_path: Path) -> None:
    runs = [rehearse(tmp_path / str(number), f"slow-port:node002:mlx5_ib5:{.999 - number / 100}",
                     seed=number) for number in range(5)]
    for later in runs[2:]:
        text = (later / "samples.jsonl").read_text().replace("mlx5_ib", "ibp")
        (later / "samples.jsonl").write_text(text.replace("node002", "node002.example.org"))
    answer = ask("compare", *runs, status=1)
    assert places(answer["drifting"]) == [("node002", "ibp5")] and answer["judged_ports"] == 32


def test_a_wrong_list_of_runs_is_named(tmp_path: Path) -> None:
    runs = write(tmp_path, (week() for _ in range(4)))
    for day, folder in zip((1, 3, 2, 4), runs):
        text = (folder / "samples.jsonl").read_text()
        (folder / "samples.jsonl").write_text(
            text.replace("{", f'{{"started": "2026-05-0{day}T09:00:00Z", ', 1))
    copy = shutil.copytree(runs[3], tmp_path / "copy")
    late, twice = (gap["message"] for gap in ask("compare", *runs, copy, status=3)["gaps"])
    assert late.startswith(f"{runs[2]} (2026-05-02T09:00:00Z) is older than {runs[1]}")
    assert twice.startswith(f"{copy} is the same run as {runs[3]}")

    other = write_run(tmp_path / "other", week(), "simulated")
    assert f"{runs[0]} and {other} cannot be" in refusal("compare", runs[0], other, runs[1])
    assert "missing" in refusal("compare", runs[0], tmp_path / "missing", runs[1])
    assert "holds a run" in refusal("compare", *runs, "-o", runs[0])


def test_a_run_of_the_first_release_serves(tmp_path: Path) -> None:
    old = FIXTURES / "releases/0.1.0/run"
    later = [rehearse(tmp_path / str(seed), seed=seed) for seed in (2, 3)]
    answer = ask("compare", old, *later, status=ANY)
    assert answer["judged_ports"] and not answer["drifting"]
    assert not [c for c in answer["changes"] if c["what"].startswith(("card", "identities"))]


def test_the_report_plots_each_trend_and_keeps_text_as_text(tmp_path: Path) -> None:
    shares = [1, .5, .99, .5, .97, .96]
    runs = write(tmp_path, (week(share, rise={"<b>errors": 2 * (share < 1)})
                            for share in shares))
    run("railmap", "compare", *runs, "-o", tmp_path / "out", status=1)
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("<svg") == 3 and "&lt;b&gt;errors" in page and "<b>errors" not in page
    assert "n2 ib1 has lost" in (tmp_path / "out/report.md").read_text()
    with (tmp_path / "out/report-trends-rates.csv").open() as rows:
        rates = [float(row["bytes_per_s"]) for row in csv.DictReader(rows)
                 if row["series"] == "n2 ib1"]
    assert rates == pytest.approx([RATE * share for share in shares], rel=0.003)


def test_a_change_of_posting_or_threads_is_listed(tmp_path: Path) -> None:
    runs = write(tmp_path, [sweep(1000, posting="direct", threads=8),
                            sweep(1000, posting="calls", threads=4), sweep(1000)])
    assert [(c["what"], c["before"], c["after"]) for c in ask("compare", *runs[:2])["changes"]] == [
        ("msgrate.posting", "direct", "calls"), ("msgrate.threads", "8", "4")]
    assert ask("compare", *runs[1:])["changes"] == []


@pytest.mark.parametrize("old, new, valid", [
    ("1.5", "2.5e1", True), ("1.5", "2", True), ('"n1"', '"n\\u00e9"', True), (": ", " :  ", True),
    ("1.5", "01.5", False), ("1.5", "1.", False), ("1.5", "0x1p3", False), ("1.5", "1e999", False),
    ("1.5", "-1.5", False), ("}", "} x", False), ('"n1"', '"n\t1"', False), (",", "", False)])
def test_a_line_is_read_alike_after_a_similar_one(
        tmp_path: Path, old: str, new: str, valid: bool) -> None:
    """The reader takes a short cut for a line that has the keys of the one before it."""
    line = json.dumps(sample("x", origin="measured", bytes_per_s=1.5))
    answers = []
    for name, between in ("alike", ""), ("unlike", '{"record": "other"}\n'):
        text = f"{line}\n{between}{line.replace(old, new)}\n"
        (tmp_path / name).write_text(text)
        (tmp_path / "plain").write_text(f"{line}\n" * 4)
        done = run("railmap", "compare", tmp_path / "plain", tmp_path / name, "--json",
                   status=(0, 2))
        assert bool(done.stdout) == valid
        answers.append(valid and json.loads(done.stdout) | {"runs": None})
    assert answers[0] == answers[1]


def as_prolog(folder: Path) -> None:
    header, rest = (folder / "samples.jsonl").read_text().split("\n", 1)
    (folder / "samples.jsonl").write_text(
        json.dumps(json.loads(header) | {"settings": {"preset": "prolog"}}) + "\n" + rest)


def test_a_fault_that_no_later_run_looked_for_is_a_regression(tmp_path: Path) -> None:
    answer = ask("compare", *write(tmp_path, map(week, [1, 1, .5, None])), status=1)
    assert places(answer["new_faults"]) == [PORT]


@pytest.mark.parametrize("last_s, status", [(.1, 1), (1, 0)])
def test_errors_of_a_soak_are_gone_only_after_a_long_test(
        tmp_path: Path, last_s: float, status: int) -> None:
    runs = write(tmp_path, [week(), week(rise={"symbol_error": 50}, elapsed_s=1),
                            week(elapsed_s=.1), week(elapsed_s=last_s)])
    assert places(ask("compare", *runs, status=status)["new_faults"]) == [PORT] * status


def test_a_fault_is_gone_under_the_ports_new_name(tmp_path: Path) -> None:
    runs = [tmp_path / name for name in "abc"]
    for folder, faults in zip(runs, ([], ["--fault=dead-port:node002:mlx5_ib5"], [])):
        run("railmap-probe", "pairs", "--simulate", "azure-ndv5", "--nodes", 4, "--hide-fabric",
            *faults, "-o", folder, status=ANY)
    last = runs[2] / "samples.jsonl"
    last.write_text(last.read_text().replace("mlx5_ib", "ibp"))
    assert ask("compare", *runs)["new_faults"] == []


def test_prologs_hide_no_rising_counter_and_mend_no_fault(tmp_path: Path) -> None:
    runs = write(tmp_path, [entry for _ in range(3) for entry in (
        week(.5, rise={"symbol_error": 3}), week(), week())])
    for prolog in runs[1::3] + runs[2::3]:
        as_prolog(prolog)
    answer = ask("compare", *runs, status=1)
    assert places(answer["rising_counters"]) == [PORT] and not answer["returning_faults"]


def test_a_prolog_at_either_end_is_not_one_of_the_two_that_are_compared(tmp_path: Path) -> None:
    runs = write(tmp_path, [week(fleet=fleet) for fleet in (.8, 1, .8, 1)])
    as_prolog(runs[0])
    as_prolog(runs[3])
    assert ask("compare", *runs, status=1)["slower"]


def test_runs_on_the_slower_hosts_alone_are_no_drift(tmp_path: Path) -> None:
    def on(hosts: list[str]) -> list[Record]:
        return [record | {"bytes_per_s": record["bytes_per_s"] * .97}
                if {record["host"], record["peers"][0][:2]} & {"n1", "n2"} else record
                for record in week() if record["record"] == "sample"
                and {record["host"], record["peers"][0][:2]} <= set(hosts)]

    runs = write(tmp_path, map(on, [HOSTS[:2]] * 3 + [HOSTS] * 3 + [HOSTS[:2]] * 3))
    assert ask("compare", *runs, status=ANY)["drifting"] == []
