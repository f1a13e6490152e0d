"""The campaign's schedule, verdict, time limit and resume, in rehearsals."""
import json
import re
import shutil
from collections import Counter
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

import pytest

from harness import BIN, CAMPAIGN, ROOT, ask, records, run, samples

RESULTS = {"msgs_per_s", "bytes_per_s", "latency_ns", "open_qps"}


def rehearse(folder: Path, *flags: object, nodes: int = 8,
             status: int = 0) -> CompletedProcess[str]:
    return run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", nodes, "-o", folder, *flags,
               status=status)


def steps(folder: Path) -> Counter[str]:
    """What was measured, and how often, without the results."""
    return Counter(json.dumps({key: value for key, value in sample.items() if key not in RESULTS})
                   for sample in samples(folder))


def cluster_seconds(folder: Path) -> float:
    return float(records(folder, "note", id="duration")[-1]["value"])


@pytest.fixture(scope="module")
def healthy(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, CompletedProcess[str]]:
    folder = tmp_path_factory.mktemp("healthy") / "run"
    return folder, rehearse(folder, "--price", 98)


def test_a_rehearsal_says_everywhere_that_it_is_one(healthy: Any) -> None:
    folder, done = healthy
    assert "PASS" in done.stdout and "left" in done.stderr
    assert all(line.startswith("[simulated] ") for line in (done.stdout + done.stderr).splitlines())
    assert {sample["origin"] for sample in samples(folder)} == {"simulated"}
    for name in "fitted.json", "diagnosis.json", "junit.xml", "report.md", "report.html":
        assert "simulated" in (folder / name).read_text().lower(), name


def test_quick_tests_every_host_and_sweeps_on_every_pair(healthy: Any) -> None:
    folder, _ = healthy
    hosts = {probe: {sample["host"] for sample in samples(folder, probe=probe)}
             for probe in {sample["probe"] for sample in samples(folder)}}
    assert {probe: len(found) for probe, found in hosts.items()} == {
        "pairs": 8, "peer": 8, "msgrate": 4, "bandwidth": 4, "numa": 4}


def test_the_fit_finds_a_knee_of_a_shape_that_it_does_not_know(healthy: Any) -> None:
    planted = 2400 * 0.1372 ** 0.25  # where 0.22 + 0.78 exp(-(q / 2400)^4) is 0.9
    knee = json.loads((healthy[0] / "fitted.json").read_text())["curves"][0]["knee"]
    assert knee["qps"] == pytest.approx(planted, rel=0.1)


def test_the_price_is_for_every_host(healthy: Any) -> None:
    folder, done = healthy
    assert f"${cluster_seconds(folder) / 3600 * 8 * 98:.2f}" in done.stdout


def test_a_dry_run_predicts_the_time_and_writes_nothing(healthy: Any, tmp_path: Path) -> None:
    text = rehearse(tmp_path / "run", "--dry-run").stdout
    assert re.findall(r"^  (\w+) ", text, re.M) == [
        "Step", "start", "pairs", "peer", "msgrate", "bandwidth", "numa", "report"]
    estimate = re.search(r"about (?:(\d+) min )?(?:(\d+) s )?on 8 hosts", text)
    assert estimate and 60 * int(estimate[1] or 0) + int(estimate[2] or 0) == pytest.approx(
        cluster_seconds(healthy[0]), rel=0.2)
    assert not list(tmp_path.iterdir())


def test_each_row_of_the_probe_table_is_a_command_and_a_step_of_full(tmp_path: Path) -> None:
    names = re.findall(r"^PROBE\((\w+),", (ROOT / "probes/probes.def").read_text(), re.M)
    completion = run("railmap-probe", "--completion").stdout
    for name in names:
        assert f"Usage: railmap-probe {name} " in run("railmap-probe", name, "--help").stdout
        assert f"    {name}:*:-*)" in completion
    rehearse(tmp_path, "--preset", "full", "--nics", "mlx5_ib0,mlx5_ib1", nodes=3)
    assert [note["probe"] for note in records(tmp_path, "note", id="pending")] == [
        *names, "collective"]
    assert {note["probe"] for note in records(tmp_path, "note", kind="done")} == {
        *names, "collective"}


def test_the_campaign_takes_only_the_options_that_a_probe_offers_it(tmp_path: Path) -> None:
    rehearse(tmp_path, "--probes", "msgrate", "--qps", "1,4", status=3)
    assert {(sample["qps"], sample["size_bytes"]) for sample in samples(tmp_path)} == {
        (1, 8), (4, 8)}
    assert "unknown option --burst" in rehearse(tmp_path, "--burst", 4, status=2).stderr


def test_a_run_is_never_overwritten(healthy: Any) -> None:
    before = (healthy[0] / "samples.jsonl").read_bytes()
    assert "already holds a run" in rehearse(healthy[0], status=2).stderr
    assert (healthy[0] / "samples.jsonl").read_bytes() == before


def test_each_run_gets_a_folder_of_its_own_and_a_seed_repeats(tmp_path: Path) -> None:
    for seed in 5, 5, 6:
        run("railmap-probe", "numa", "--simulate", "azure-ndv5", "--seed", seed, cwd=tmp_path)
    first, second, third = map(samples, sorted((tmp_path / "runs").iterdir()))
    assert first == second != third


@pytest.mark.parametrize("fault, finding, host, nic", [
    ("slow-port:node003:mlx5_ib2:0.8", "slow-port", "node003", "mlx5_ib2"),
    ("dead-port:node003:mlx5_ib2", "dead-port", "node003", "mlx5_ib2"),
    ("down-port:node003:mlx5_ib2", "port-down", "node003", "mlx5_ib2"),
    ("slow-host:node003:0.7", "slow-host", "node003", None),
    ("slow-rail:mlx5_ib2:0.7", "slow-rail", None, "mlx5_ib2"),
    ("all-slow:0.7", "slow-cluster", None, None),
    ("slow-leaf:leaf02-rail1:0.6", "slow-leaf", None, ...),
    ("slow-uplink:leaf02-rail1:0.5", "slow-uplink", None, ...),
    ("swapped-cables:node003:mlx5_ib2:mlx5_ib5", "swapped-cables", "node003", ...),
    ("flapping-port:node003:mlx5_ib2", "flapping-port|link-dropped", "node003", "mlx5_ib2"),
    ("corrupt-port:node003:mlx5_ib2", "data-corrupt", "node003", "mlx5_ib2"),
    ("error-counters:node003:mlx5_ib2", "port-errors", "node003", "mlx5_ib2"),
    ("no-gpudirect:node003", "no-gpudirect", "node003", ...),
    ("odd-firmware:node003:mlx5_ib2", "odd-firmware", "node003", ...),
    ("pcie-width:node003:mlx5_ib2:8", "odd-pcie-link", "node003", "mlx5_ib2"),
    ("port-rate:node003:mlx5_ib2:200", "odd-port-rate", "node003", "mlx5_ib2"),
    ("missing-nic:node003:mlx5_ib2", "missing-nic", "node003", ...),
])
def test_a_planted_fault_is_named_and_no_other_host(tmp_path: Path, fault: str, finding: str,
                                                    host: Any, nic: Any) -> None:
    run("railmap-probe", "pairs", "--simulate", "azure-ndv5", "--nodes", 16, "--leaf-hosts", 4,
        "--fault", fault, "-o", tmp_path, status=1)
    found = ask("diagnose", tmp_path, status=1)["findings"]
    assert {entry["host"] for entry in found} == {host}
    assert any(re.fullmatch(finding, entry["id"]) and nic in (..., entry["nic"])
               for entry in found)


def test_the_long_sweeps_avoid_faulty_hosts(tmp_path: Path) -> None:
    faults = [word for host in (1, 3, 6) for word in ("--fault", f"slow-host:node00{host}:0.5")]
    rehearse(tmp_path, "--probes", "numa,pairs", *faults, status=1)
    assert {sample["host"] for sample in samples(tmp_path, probe="numa")} == {"node002", "node007"}
    assert {sample["peers"][0][:7] for sample in samples(tmp_path, probe="numa")} == {
        "node004", "node008"}


def test_a_hung_host_costs_one_deadline(healthy: Any, tmp_path: Path) -> None:
    rehearse(tmp_path, "--fault", "hung-node:node009", "--deadline", "100s", nodes=9, status=3)
    assert [note["host"] for note in records(tmp_path, "note", kind="silent")] == ["node009"]
    assert cluster_seconds(tmp_path) - cluster_seconds(healthy[0]) == pytest.approx(100, abs=20)
    assert samples(tmp_path, probe="numa") and (tmp_path / "report.html").exists()


def test_a_host_that_hangs_with_no_work_is_still_missed(tmp_path: Path) -> None:
    rehearse(tmp_path, "--fault", "hung-node:node009:1m", nodes=9, status=3)
    assert not samples(tmp_path, probe="bandwidth", host="node009")
    assert [note["host"] for note in records(tmp_path, "note", kind="silent")] == ["node009"]


def test_a_probe_that_fails_loses_nothing_from_the_others(tmp_path: Path) -> None:
    rehearse(tmp_path, "--probes", "bandwidth,numa", "--fault", "dead-port:node002:mlx5_ib7",
             nodes=2, status=3)
    assert [note["probe"] for note in records(tmp_path, "note", id="failed")] == ["bandwidth"]
    assert samples(tmp_path, probe="bandwidth")
    assert [note["probe"] for note in records(tmp_path, "note", kind="done")] == ["numa"]


def test_the_time_limit_keeps_the_most_valuable_steps(healthy: Any, tmp_path: Path) -> None:
    took = {note["probe"]: note["value"] for note in records(healthy[0], "note", kind="done")}
    limit = cluster_seconds(healthy[0]) - took["msgrate"] - took["bandwidth"] + 10
    done = rehearse(tmp_path, "--time-limit", limit, status=3)
    left_out = {note["probe"] for note in records(tmp_path, "note", id="time-limit")}
    assert "msgrate" in left_out and "pairs" not in left_out
    assert "The msgrate probe was left out by the time limit" in done.stderr
    assert cluster_seconds(tmp_path) < limit

    run(CAMPAIGN, "--resume", tmp_path)
    assert steps(tmp_path).total() == pytest.approx(steps(healthy[0]).total(), rel=0.02)
    assert max(steps(tmp_path).values()) == 1


def test_waiting_for_a_dead_port_does_not_push_later_steps_out(tmp_path: Path) -> None:
    flags = "--probes", "pairs,bandwidth", "--fault", "dead-port:node002:mlx5_ib0"
    rehearse(tmp_path / "free", *flags, status=1)
    rehearse(tmp_path / "held", *flags, "--time-limit", cluster_seconds(tmp_path / "free") + 30,
             status=1)
    assert not records(tmp_path / "held", "note", id="time-limit")


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_a_run_cut_inside_a_line_is_no_pass_and_resumes(healthy: Any, tmp_path: Path,
                                                        share: float) -> None:
    whole = (healthy[0] / "samples.jsonl").read_bytes()
    kept = whole[:whole.index(b"\n", int(share * len(whole))) + 1]
    (tmp_path / "samples.jsonl").write_bytes(kept + b'{"record": "sam')
    run("railmap-probe", "conclude", tmp_path, status=3)
    assert "incomplete" in (tmp_path / "report.md").read_text().lower()

    run(CAMPAIGN, "-o", tmp_path, "--resume")
    assert (tmp_path / "samples.jsonl").read_bytes().startswith(kept)
    assert max(steps(tmp_path).values()) == 1
    assert {sample["probe"] for sample in samples(tmp_path)} == {
        "pairs", "peer", "msgrate", "bandwidth", "numa"}


def test_a_resume_repeats_no_note_that_another_release_worded_differently(tmp_path: Path) -> None:
    rehearse(tmp_path, "--probes", "pairs,numa,peer", "--fault", "slow-gpu-pair:node002:0:1:0.5",
             nodes=4, status=1)
    file = tmp_path / "samples.jsonl"
    kept = [record for record in map(json.loads, file.read_text().splitlines())
            if record.get("id") not in ("done", "duration")]
    notes = [record for record in kept if record.get("kind") in ("finding", "summary")]
    for note in notes:
        note["message"] = "In other words."
    file.write_text("".join(json.dumps(record) + "\n" for record in kept))

    run(CAMPAIGN, "--resume", tmp_path, status=1)
    assert {"ports", "far-thread", "peer-slow"} <= {note["id"] for note in notes}
    for note in notes:
        assert records(tmp_path, "note", probe=note["probe"], id=note["id"]) == [note]


@pytest.mark.parametrize("flags, difference", [
    (["--preset", "full"], "--preset was quick, is full"),
    (["--duration", "0.3"], "--duration was not given, is 0.3"),
    (["--nodes", "9", "--seed=4"], "--seed was 1, is 4; --nodes was 8, is 9"),
    (["--nic", "mlx5_ib0"], "--nics was not given, is mlx5_ib0"),
    (["--all-pairs"], "--all-pairs was not given, is given"),
])
def test_resuming_with_other_settings_is_refused(healthy: Any, flags: list[str],
                                                 difference: str) -> None:
    assert difference in run(CAMPAIGN, "--resume", healthy[0], *flags, status=2).stderr


def test_resuming_on_other_hardware_is_refused(healthy: Any, tmp_path: Path) -> None:
    text = (healthy[0] / "samples.jsonl").read_text()
    (tmp_path / "samples.jsonl").write_text(text.replace("simulated-2.0", "28.1"))
    error = run(CAMPAIGN, "--resume", tmp_path, status=2).stderr
    assert "node001 has changed" in error and "firmware was 28.1, is simulated-2.0" in error


def test_a_full_disk_ends_the_campaign_with_one_message(tmp_path: Path) -> None:
    done = run("prlimit", "--fsize=100000", CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 8,
               "-o", tmp_path, status=3)
    assert done.stderr.count("cannot write") == 1
    assert f"{len(samples(tmp_path))} samples kept" in done.stderr and samples(tmp_path)
    run(CAMPAIGN, "--resume", tmp_path)


def test_the_rails_and_the_fabric_can_be_chosen(tmp_path: Path) -> None:
    fabric = tmp_path / "topology.conf"
    fabric.write_text("SwitchName=a Nodes=gpu[1-3]\nSwitchName=b Nodes=gpu[4-6]\n"
                      "SwitchName=top Switches=a,b\n")
    run("railmap-probe", "pairs", "--simulate", "azure-ndv5", "--fabric", fabric, "--nics",
        "mlx5_ib1,mlx5_ib2,mlx5_ib3", "--exclude-nics", "mlx5_ib2", "-o", tmp_path / "run")
    assert {(sample["host"], sample["nic"]) for sample in samples(tmp_path / "run")} == {
        (f"gpu{host}", nic) for host in range(1, 7) for nic in ("mlx5_ib1", "mlx5_ib3")}


def test_a_probe_that_is_skipped_is_no_pass(tmp_path: Path) -> None:
    done = run("railmap-probe", "rails", "--simulate", "azure-ndv2", "-o", tmp_path, status=3)
    assert "rails: skipped: " in done.stdout and not samples(tmp_path)


@pytest.mark.parametrize("flags, cause", [
    (["--nodes", "4"], "--nodes needs --simulate"),
    (["--fault", "all-slow:0.5"], "add --simulate"),
    (["--resume"], "--resume RUN"),
    (["somewhere"], "with -o"),
    (["--simulate", "azure-ndv5", "--probes", "pair"], "choose from pairs, peer"),
    (["--simulate", "azure-ndv5", "--nics", "mlx5_0"], "node001 has mlx5_ib0, mlx5_ib1"),
    (["--simulate", "azure-ndv5", "--fault", "slow-port:node001"], "HOST:NIC:FACTOR"),
])
def test_bad_usage_is_refused_before_anything_is_written(tmp_path: Path, flags: list[str],
                                                         cause: str) -> None:
    assert cause in run(CAMPAIGN, *flags, cwd=tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_run_sh_finds_the_program_of_an_installed_tree_through_a_link(tmp_path: Path) -> None:
    prefix = tmp_path / "a prefix"
    (prefix / "share/railmap/campaign").mkdir(parents=True)
    (prefix / "bin").mkdir()
    script = shutil.copy(CAMPAIGN, prefix / "share/railmap/campaign")
    (tmp_path / "link").symlink_to(script)
    bare = {"RAILMAP_BIN": "", "PATH": str(prefix / "tools")}
    (prefix / "tools").mkdir()
    for tool in "readlink", "uname":
        (prefix / "tools" / tool).symlink_to(str(shutil.which(tool)))
    assert "has no railmap-probe" in run(tmp_path / "link", env=bare, status=3).stderr
    (prefix / "bin/railmap-probe").symlink_to(BIN / "railmap-probe")
    assert "--simulate" in run(tmp_path / "link", "--help", env=bare).stdout
