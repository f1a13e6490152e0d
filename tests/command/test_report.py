"""railmap report, and the report of a plan."""
import csv
import fcntl
import html
import json
import os
import re
import shutil
import statistics
import struct
import subprocess
import termios
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import BIN, CAMPAIGN, ENV, ask, refusal, run, samples
from written_runs import write_run, write_unknown_probe

needs_gnuplot = pytest.mark.skipif(not shutil.which("gnuplot"), reason="gnuplot is not installed")

ODD_NAMES = ["a`touch ran`", "b'.system('touch ran').'", "<b id=x>c</b>", "d|e", "![f](g.png)",
             "h__i__j", "=1+1", "T0", "&#x41;", "x\\n\"@y", "</svg><script>"]


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("report") / "run"
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 32, "--preset", "full", "--seed", 3,
        "--fault", "slow-port:node007:mlx5_ib3:0.7", "--fault", "dead-port:node020:mlx5_ib6",
        "-o", folder, status=1)
    return folder


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def words(page: str) -> str:
    """What a reader sees of a page, outside its pictures."""
    prose = re.sub(r"<(svg|style)\b.*?</\1>", "", page, flags=re.DOTALL)
    return html.unescape(re.sub(r"<[^>]+>", "", prose))


def import_pairs(folder: Path, names: list[str], slow: str = "") -> Path:
    with (folder / "pairs.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["src_host", "src_nic", "dst_host", "dst_nic", "gbps"])
        table.writerows([a, "mlx5_10", b, "mlx5_10", 200 if slow in (a, b) else 390]
                        for i, a in enumerate(names) for b in names[:i])
    run("railmap", "import", "pairs.csv", "-o", "run", cwd=folder)
    return folder / "run"


def test_the_verdict_and_the_knee_lead_and_the_next_steps_follow(rehearsal: Path) -> None:
    markdown = (rehearsal / "report.md").read_text().replace("\\", "")
    first, findings, steps = markdown.split("\n## ")[:3]
    knee = json.loads((rehearsal / "fitted.json").read_text())["curves"][0]["knee"]["qps"]
    for part in "Verdict: fail", "simulated", f"{knee:,}", "30 of 32":
        assert part in first
    assert findings.startswith("Findings")
    assert steps.startswith("What to do next") and "node[007,020]" in steps


@needs_gnuplot
def test_every_plot_is_drawn_with_its_origin_and_its_data(rehearsal: Path) -> None:
    markdown, page = (rehearsal / "report.md").read_text(), (rehearsal / "report.html").read_text()
    linked = set(re.findall(r"\]\(report-([\w-]+)\.svg\)", markdown))
    assert linked >= {"ports", "connections", "variants", "paper", "host", "gpu-nic", "bandwidth",
                      "latency", "sockets", "rails", "striping", "shared-nic", "spread", "gpu-gpu",
                      "collectives", "predictions"}
    assert page.count("<svg") == len(linked)
    for name in linked:
        text = " ".join(ElementTree.parse(rehearsal / f"report-{name}.svg").getroot().itertext())
        assert not re.search(r"\bT\d+\b", text), "a token was not replaced"
        if name != "host":
            assert "Origin: simulated" in text
            assert "simulated" in {row["origin"] for row in rows(rehearsal / f"report-{name}.csv")}
    ids = re.findall(r'\bid="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)


def test_the_plots_data_are_the_runs_own_numbers(rehearsal: Path) -> None:
    cells = {(row["from"], row["to"]): row for row in rows(rehearsal / "report-gpu-nic.csv")}
    for memory, nic, path in ("gpu2", "mlx5_ib2", "PIX"), ("gpu0", "mlx5_ib7", "SYS"):
        taken = samples(rehearsal, probe="bandwidth", op="write", memory=memory, nic=nic,
                        size_bytes=8 << 20)
        assert float(cells[memory, nic]["bytes_per_s"]) == pytest.approx(
            statistics.median(sample["bytes_per_s"] for sample in taken), rel=1e-4)
        assert cells[memory, nic]["path"] == path
    ports = rows(rehearsal / "report-ports.csv")
    assert len(ports) == 32 * 8
    assert {(port["host"], port["nic"], port["health"]) for port in ports
            if port["health"] != "good"} == {("node007", "mlx5_ib3", "slow"),
                                             ("node020", "mlx5_ib6", "dead")}


def test_every_probes_conclusion_is_in_both_forms(rehearsal: Path) -> None:
    lines = map(json.loads, (rehearsal / "samples.jsonl").read_text().splitlines())
    said = [line["message"].replace("`", "") for line in lines if line.get("kind") == "summary"]
    page = words((rehearsal / "report.html").read_text())
    markdown = re.sub(r"[\\`]", "", (rehearsal / "report.md").read_text())
    assert len(said) > 10
    assert [text for text in said if text not in page or text not in markdown] == []


def test_a_probe_that_the_code_does_not_know_is_reported(tmp_path: Path) -> None:
    folder = tmp_path / "run"
    said = write_unknown_probe(folder)
    summary = run("railmap-probe", "conclude", folder, status=1).stdout
    assert f"jitter: {said['summary']}" in summary and "jitter-finding" in summary
    sections = dict(part.split("\n", 1)
                    for part in (folder / "report.md").read_text().split("\n## "))
    assert said["summary"] in sections["The jitter probe"]
    assert said["finding"] in sections["Findings"]
    assert said["warning"] in sections["# RDMA network report"]
    assert "**jitter (2 samples):**" in sections["Method"]
    assert "**ecc (0 samples):**" in sections["Method"] and "No errors" in sections["The ecc probe"]
    assert said["summary"] in words((folder / "report.html").read_text())


def test_a_probes_warning_and_evidence_reach_the_diagnosis(tmp_path: Path) -> None:
    write_unknown_probe(tmp_path / "run")
    noted = {"id": "slow-port", "host": "n1", "nic": "mlx5_0", "message": "It is slow.",
             "evidence": "Three tries.", "bytes_per_s": 1e9, "expected_bytes_per_s": 5e10}
    with (tmp_path / "run/samples.jsonl").open("a") as file:
        print(json.dumps({"record": "note", "kind": "finding", "probe": "jitter"} | noted),
              file=file)
    answer = ask("diagnose", tmp_path / "run", status=1)
    assert any(noted.items() <= finding.items() for finding in answer["findings"])
    assert "jitter-warning" in [warning["id"] for warning in answer["warnings"]]


def test_a_fault_with_a_missing_or_unknown_id_has_a_cause(tmp_path: Path) -> None:
    note = {"record": "note", "kind": "finding", "probe": "jitter", "message": "It stalls."}
    write_run(tmp_path / "run", [note | {"host": "n1"}, note | {"host": "n2", "id": "later"}])
    findings = ask("diagnose", tmp_path / "run", status=1)["findings"]
    assert [(f["id"], type(f["cause"])) for f in findings if f["host"]] == [
        ("fault", str), ("later", str)]


def test_a_plan_gives_each_hard_limit_and_its_source(tmp_path: Path) -> None:
    said = run("railmap", "plan", "--topo", "azure-ndv5", "--nodes", 128, "--all",
               "-o", tmp_path).stdout
    for text in said, words((tmp_path / "report.html").read_text()):
        assert "131,072 is assumed (a ConnectX's usual max_qp; --max-qps sets it)" in text
        assert "8 GiB is assumed (--max-queue-memory sets it)" in text


def test_control_characters_in_a_run_do_not_reach_the_terminal(tmp_path: Path) -> None:
    folder = tmp_path / "run"
    write_unknown_probe(folder, suffix=" \x1b[2J\x9b\x07end")
    for command in ("railmap", "diagnose"), ("railmap-probe", "conclude"):
        text = run(*command, folder, status=1).stdout
        assert "end" in text and not re.search("[\x1b\x9b\x07]", text)


def test_prose_is_wrapped_on_a_terminal_and_settings_are_not() -> None:
    ours, theirs = os.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
    shown = b""
    with subprocess.Popen(["railmap", "plan", "--topo", "azure-ndv5", "--nodes", "128"], env=ENV,
                          stdout=theirs):
        os.close(theirs)
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while piece := os.read(ours, 1 << 16):
                shown += piece
    os.close(ours)
    lines = shown.decode().splitlines()
    assert lines[0].startswith("QP budget: ok.") and len(lines[0]) <= 60 and lines[1]
    rails = ",".join(f"mlx5_ib{i}:1" for i in range(8))
    assert f"  export NCCL_IB_HCA='={rails}'" in lines


def test_a_jobs_flags_mark_that_job_on_the_curve(rehearsal: Path, tmp_path: Path) -> None:
    run("railmap", "report", rehearsal, "-o", tmp_path, "--nodes", 512)
    marks = {row["series"]: row for row in rows(tmp_path / "report-connections.csv")}
    assert int(marks["This job"]["qps"]) == 2 * 511
    assert marks["Published, ConnectX-7"]["origin"] == "published"


def test_the_status_follows_the_verdict_only_when_strict(rehearsal: Path, tmp_path: Path) -> None:
    bare = {"PATH": str(BIN)}
    answer = ask("report", rehearsal, "-o", tmp_path, env=bare)
    assert (answer["verdict"], answer["html"]) == ("fail", str(tmp_path / "report.html"))
    run("railmap", "report", rehearsal, "-o", tmp_path, "--strict", status=1, env=bare)


@pytest.mark.parametrize("script, cause", [(None, "not installed"),
                                           ("echo 'no svg here' >&2; exit 1", "no svg here"),
                                           ("echo '<svg'", "wrote no SVG")])
def test_without_gnuplot_the_tables_stand_in(rehearsal: Path, tmp_path: Path, script: str | None,
                                             cause: str) -> None:
    if script:
        (tmp_path / "gnuplot").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "gnuplot").chmod(0o755)
    done = run(BIN / "railmap", "report", rehearsal, "-o", tmp_path / "out",
               env={"PATH": str(tmp_path)})
    page = (tmp_path / "out/report.html").read_text()
    assert "no-plots" in done.stderr and cause in done.stderr
    assert cause in words(page.split("<h2")[0])
    assert "<details open>" in page and "<details>" not in page
    assert [path.name for path in (tmp_path / "out").glob("*.svg")] == ["report-host.svg"]
    assert rows(tmp_path / "out/report-bandwidth.csv")


def headings(folder: Path) -> list[str]:
    return re.findall(r"^#+ .*|^\*\*Table: .*", (folder / "report.md").read_text(), re.MULTILINE)


@needs_gnuplot
def test_without_gnuplot_one_command_draws_the_plots_in_a_copy(tmp_path: Path) -> None:
    bare, first, second = tmp_path / "bare", tmp_path / "first run", tmp_path / "second"
    bare.mkdir()
    campaign = BIN / "railmap-probe", "campaign", "--simulate", "azure-ndv5", "--nodes", 4
    for number, (words_given, folder, command) in enumerate([
        ((*campaign, "--fault", "dead-port:node002:mlx5_ib1", "-o", first), first,
         "railmap report ."),
        ((BIN / "railmap", "report", first, "--absolute", "--nodes", 512), first,
         "railmap report . --absolute --nodes 512"),
        ((*campaign, "--retest", first, "-o", second), second, "railmap report '../first run' ."),
    ]):
        done = run(*words_given, env={"PATH": str(bare)}, status=(0, 1))
        for text in (done.stdout + done.stderr, (folder / "report.md").read_text(),
                     words((folder / "report.html").read_text())):
            assert text.count("railmap report") == 1
            assert re.search(rf"[`\n]{re.escape(command)}[`\n]", text)
        elsewhere = tmp_path / f"laptop{number}"
        for source in {first, folder}:
            shutil.copytree(source, elsewhere / source.name)
        copy = elsewhere / folder.name
        assert "gnuplot" not in run("sh", "-c", command, cwd=copy).stderr
        assert (copy / "report-ports.svg").exists() and (copy / "report-connections.svg").exists()
        assert not (folder / "report-ports.svg").exists()
        assert headings(copy) == headings(folder)
        assert ({data.name for data in folder.glob("*.csv")}
                == {data.name for data in copy.glob("*.csv")})


def test_a_host_with_a_slow_gpu_pair_is_not_hidden_in_the_median(tmp_path: Path) -> None:
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 5, "--probes", "peer",
        "--fault", "slow-gpu-pair:node002:1:3:0.5", "-o", tmp_path / "run", status=1)
    usual, own = ({(row["from"], row["to"]): float(row["bytes_per_s"])
                   for row in rows(tmp_path / f"run/report-{name}.csv")}
                  for name in ("gpu-gpu", "gpu-gpu-1"))
    assert own["gpu1", "gpu3"] / usual["gpu1", "gpu3"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("share", [0.001, 0.3, 0.8])
def test_a_cut_run_is_reported_and_never_passes(rehearsal: Path, tmp_path: Path,
                                                share: float) -> None:
    whole = (rehearsal / "samples.jsonl").read_bytes()
    end = whole.index(b"\n", int(share * len(whole))) + 9
    (tmp_path / "samples.jsonl").write_bytes(whole[:end])
    assert ask("report", tmp_path)["verdict"] != "pass"
    assert "ends in the middle of a line" in (tmp_path / "report.md").read_text()


@needs_gnuplot
def test_odd_host_names_stay_text(tmp_path: Path) -> None:
    folder = import_pairs(tmp_path, ODD_NAMES, slow=ODD_NAMES[2])
    run("railmap", "report", folder, cwd=tmp_path)
    page = (folder / "report.html").read_text()
    drawn = set(ElementTree.parse(folder / "report-ports.svg").getroot().itertext())
    assert not list(tmp_path.rglob("ran"))
    assert not re.search(r"<b |<img|<script|<em>|<code>touch", page)
    for name in ODD_NAMES:
        assert name in words(page)
        assert name in drawn or len(name) > 20
    assert not [row for row in rows(folder / "report-ports.csv") if row["host"].startswith("=")]


def test_an_imported_benchmark_gets_a_report_that_says_so(tmp_path: Path) -> None:
    (tmp_path / "osu.txt").write_text("# OSU MPI Bandwidth Test v7.0\n# Size Bandwidth (MB/s)\n"
                                      "1024 2000.00\n65536 10000.00\n1048576 12500.00\n")
    run("railmap", "import", "osu.txt", "-o", "run", cwd=tmp_path)
    run("railmap", "report", "run", cwd=tmp_path)
    markdown = (tmp_path / "run/report.md").read_text()
    assert "**Imported.**" in markdown and "Verdict: pass" not in markdown
    assert "Best bandwidth: **100 Gb/s** at 1 MiB" in markdown and "| 1 MiB | 100 |" in markdown
    assert "--topo" in refusal("report", "run", "--nodes", 4, cwd=tmp_path)


def test_software_rdma_is_labelled_and_its_speed_is_no_headline(tmp_path: Path) -> None:
    header = {"record": "run", "format": "railmap-run", "version": 1, "origin": "measured"}
    sweep = [{"record": "sample", "probe": "msgrate", "origin": "measured", "software": True,
              "host": "n0", "nic": "rxe0", "size_bytes": 8, "qps": 4 ** i, "msgs_per_s": 9e4}
             for i in range(5)]
    (tmp_path / "samples.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in [header, *sweep]))
    run("railmap", "report", tmp_path)
    first, *rest = (tmp_path / "report.md").read_text().split("\n## ")
    assert "**Software RDMA.**" in first and "msg/s" not in first and "Knee" not in first
    assert {row["origin"] for row in rows(tmp_path / "report-connections.csv")} == {"measured"}
    assert any(part.startswith("What was skipped") and "pairs" in part for part in rest)


def test_bad_input_and_an_unwritable_folder_are_explained(rehearsal: Path, tmp_path: Path) -> None:
    (tmp_path / "file").write_text("not a run\n")
    assert str(tmp_path / "missing") in refusal("report", tmp_path / "missing")
    assert str(tmp_path / "file") in refusal("report", tmp_path / "file")
    done = run("railmap", "report", rehearsal, "-o", tmp_path / "file/out", status=(2, 3))
    assert str(tmp_path / "file") in done.stderr and not done.stdout


def test_a_plan_gets_a_report_with_its_budget_and_remedies(tmp_path: Path) -> None:
    plan = ask("plan", "--topo", "azure-ndv5", "--nodes", 128, "--env", "NCCL_PXN_DISABLE=1",
               "-o", tmp_path)
    page = words((tmp_path / "report.html").read_text())
    for part in ("QP budget: over", "3,048", "2,032", "Published.", "NCCL_IB_HCA=",
                 plan["budget"]["remedies"][0]["setting"], "--env NCCL_PXN_DISABLE=1"):
        assert part in page


@pytest.mark.parametrize("machine, shared", [("azure-ndv5", 0), ("aws-p4d", 4)])
def test_the_drawing_has_each_route_and_marks_shared_links(tmp_path: Path, machine: str,
                                                           shared: int) -> None:
    run("railmap", "plan", "--topo", machine, "-o", tmp_path)
    assert "No plots" not in (tmp_path / "report.md").read_text() or not shutil.which("gnuplot")
    parts = list(ElementTree.parse(tmp_path / "report-host.svg").iter())
    routes = {part.get("data-rank") for part in parts if part.get("class") == "route"}
    assert routes == {str(rank) for rank in range(8)}
    assert sum(part.get("class") == "shared" for part in parts) == shared
