"""Latency percentiles: imported from perftest, concluded by the probe, and shown in a report."""
import json
from pathlib import Path

import pytest
from harness import FIXTURES, records, run, samples
from written_runs import sample, write_run

KEYS = "latency_ns", "latency_p50_ns", "latency_p99_ns", "latency_p999_ns"
TABLE = (FIXTURES / "import/perftest-latency.txt").read_text()
JSON = """{
test_info: {
test: RDMA_Write_Latency_Test,
},
results: {
MsgSize: 2,
t_typical: 2.20,
t_avg: 2.50,
percentile_99: 3.00,
percentile_99.9: 9.00,
},
}"""
HEAD = TABLE.split(" #bytes")[0] + " #bytes #iterations "


@pytest.mark.parametrize("text, wanted", [
    (TABLE, [2500, 2200, 3000, 9000]), (JSON, [2500, 2200, 3000, 9000]),
    (TABLE[:TABLE.rindex("9.00") + 1], [2500, 2200, 3000, None]),
    (TABLE[:TABLE.rindex("3.00")], [2500, 2200, None, None]),
    (HEAD + "t_min[usec] t_max[usec] t_typical[usec]\n 2 1000 1.00 8.00 1.25\n",
     [1250, 1250, None, None]),
    (TABLE + HEAD + "t_avg[usec] tps average\n 2 900000 1.50 333333.33\n",
     [1500, None, None, None])],
    ids=["table", "json", "cut-in-a-number", "cut", "old", "timed"])
def test_perftests_percentiles_are_imported(tmp_path: Path, text: str, wanted: list[int]) -> None:
    run("railmap", "import", "-", "-o", tmp_path, stdin=text)
    assert [samples(tmp_path)[-1].get(key) for key in KEYS] == pytest.approx(wanted)


def test_an_imported_latency_leads_with_its_percentiles(tmp_path: Path) -> None:
    run("railmap", "import", "-", "-o", tmp_path, stdin=TABLE)
    run("railmap", "report", tmp_path)
    first = (tmp_path / "report.md").read_text().split("\n## ")[0]
    assert "**2.50 us** at 2 B; p50 2.20 us, p99 3.00 us, p99.9 9.00 us" in first


def test_a_report_gives_one_samples_percentiles_and_keeps_unlike_ones_apart(tmp_path: Path) -> None:
    taken = [("PIX", 8, (2000, 1900, 50000, 60000)), ("PIX", 8, (4000, 3900, 5000, 7000)),
             ("PIX", 8, (3000, 2800, 3500, 9000)), ("SYS", 8, (6000, 5500)),
             ("PIX", 4096, (7000, 6500, 8000)), ("PHB", 8, (5000,))]
    folder = write_run(tmp_path / "run", [
        sample("bandwidth", variant="latency", op="write", memory="gpu0", path=path,
               size_bytes=size, **dict(zip(KEYS, ns))) for path, size, ns in taken])
    run("railmap", "report", folder)
    table = [[cell.strip() for cell in line.split("|")[1:-1] if cell.strip()]
             for line in (folder / "report.md").read_text().splitlines()
             if line.startswith("| write, GPU, ")]
    assert table == [
        ["write, GPU, PIX", "8 B", "3.00 us", "2.80 us", "3.50 us", "9.00 us", "50.0 us", "3"],
        ["write, GPU, SYS", "8 B", "6.00 us", "5.50 us", "1"],
        ["write, GPU, PIX", "4 KiB", "7.00 us", "6.50 us", "8.00 us", "1"]]


def test_the_probe_concludes_on_the_median_sample_of_the_nearest_path(tmp_path: Path) -> None:
    words = "railmap-probe", "bandwidth", "--simulate", "azure-ndv5", "--sizes", "8,4K"
    run(*words, "-o", tmp_path)
    means = sorted(s["latency_ns"] for s in samples(tmp_path, variant="latency", op="write",
                                                    size_bytes=8, path="PIX")
                   if s["memory"].startswith("gpu"))
    note, = records(tmp_path, "note", id="latency")
    assert note["value"] == pytest.approx(means[len(means) // 2], rel=1e-4)
    assert "a write of 8 B from GPU memory over PIX has a mean round trip" in note["message"]

    # A resumed probe concludes again, here from samples that were given percentiles.
    tail = {"latency_p50_ns": 1500, "latency_p99_ns": 25000, "latency_p999_ns": None}
    lines = map(json.loads, (tmp_path / "samples.jsonl").read_text().splitlines())
    (tmp_path / "samples.jsonl").write_text("".join(
        json.dumps(line | tail if line.get("variant") == "latency" else line) + "\n"
        for line in lines if line["record"] != "note"))
    run(*words, "-o", tmp_path, "--resume")
    note, = records(tmp_path, "note", id="latency")
    assert note["message"].endswith("; p50 1.50 us, p99 25.0 us.")
