"""railmap fit and railmap predict."""
import csv
import json
from pathlib import Path
from typing import Any

import harness
import pytest
from harness import FIXTURES, ask, refusal, run
from written_runs import Record, host, sample, sweep, write_run

SWEEP = FIXTURES / "import/sweep.csv"  # 20.5 M msg/s up to 512 QPs, and 8.25 from 576


def fit(tmp_path: Path, records: list[Record]) -> Any:
    return ask("fit", write_run(tmp_path / "run", records))


def warning_ids(answer: Any) -> set[str]:
    return {warning["id"] for warning in answer["warnings"]}


def test_a_table_gives_a_model_that_predict_reads(tmp_path: Path) -> None:
    said = run("railmap", "fit", SWEEP, "-o", tmp_path).stdout
    knee = json.loads((tmp_path / "fitted.json").read_text())["curves"][0]["knee"]
    assert said.startswith(f"The knee is at {knee['qps']} active QPs (512 to 576)")
    inside, outside = (ask("predict", "--model", tmp_path, "--qps", qps) for qps in (2000, 5000))
    assert inside["retained"] == pytest.approx(8.25 / 20.5, rel=0.01)
    assert inside["msgs_per_s"] == pytest.approx(8.25e6, rel=0.01)
    assert (inside["origin"], inside["extrapolated"]) == ("imported", False)
    assert outside["extrapolated"] and "extrapolated" in warning_ids(outside)


@pytest.mark.parametrize("column, retained, warning", [
    ("mpps", 1, "link-assumed"), ("rate", 8.25 / 20.5, "size-ignored")])
def test_a_size_counts_only_with_a_message_rate(tmp_path: Path, column: str, retained: float,
                                                warning: str) -> None:
    run("railmap", "fit", "-", "-o", tmp_path, stdin=SWEEP.read_text().replace("mpps", column))
    answer = ask("predict", "--model", tmp_path, "--qps", 2000, "--size", "1MiB")
    assert answer["retained"] == pytest.approx(retained, rel=0.01)
    assert warning_ids(answer) == {warning}


def test_a_spreadsheets_table_gives_the_same_model(tmp_path: Path) -> None:
    text = "My sweep\n\n" + SWEEP.read_text().upper().replace(",", ";").replace(".", ",")
    (tmp_path / "saved.csv").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert ask("fit", tmp_path / "saved.csv") == ask("fit", SWEEP)


@pytest.mark.parametrize("rows, cause", [
    ("1,5\n2,5\n2,6\n", "too few points: 2 different QP counts"),
    ("1,5\n2,fast\n", "t.csv:3"), ("1,5\n2,nan\n", "t.csv:3"), ("1,5\n2,\n", "t.csv:3"),
    ("1,5\n2,-4\n", "not a positive number"), ("0,5\n", "not a whole number from 1"),
    ("99999999999,5\n", "not a whole number from 1"), ("", "no rows")])
def test_a_bad_table_is_refused_with_its_cause(tmp_path: Path, rows: str, cause: str) -> None:
    (tmp_path / "t.csv").write_text("qps,rate\n" + rows)
    assert cause in refusal("fit", tmp_path / "t.csv", "-o", tmp_path / "model.json")
    assert not (tmp_path / "model.json").exists()


def test_the_model_never_replaces_its_measurements(tmp_path: Path) -> None:
    folder = write_run(tmp_path / "run", sweep(1000))
    assert "holds the measurements" in refusal("fit", folder, "-o", folder / "samples.jsonl")


def test_unlike_conditions_are_not_pooled_and_the_main_sweep_is_first(tmp_path: Path) -> None:
    model = fit(tmp_path, sweep(200, variant="paper") + sweep(4000, direction="one-way")
                + sweep(1000) + sweep(2000, burst=16))
    assert [curve["knee"]["low"] for curve in model["curves"]] == [1000, 2000, 4000, 200]
    (tmp_path / "fitted.json").write_text(json.dumps(model))
    answer = ask("predict", "--model", tmp_path, "--qps", 1500, "--burst", 32)
    assert answer["retained"] > 0.98
    assert "burst 16, not 32" in answer["warnings"][0]["message"]


@pytest.mark.parametrize("peak, nics", [(1.6e7, 2), (1e7, 1)])
def test_ports_of_unlike_level_give_one_sharp_curve(tmp_path: Path, peak: float, nics: int) -> None:
    (curve,) = fit(tmp_path, sweep(1000) + sweep(1000, peak=peak, host="n2"))["curves"]
    assert (curve["nic_count"], curve["knee"]["low"], curve["knee"]["high"]) == (nics, 1000, 1024)
    assert curve["peak_rate"] == pytest.approx(2e7, rel=0.03)
    assert curve["noise"] < 0.02


@pytest.mark.parametrize("keys, warning", [
    ({"loopback": True}, "loopback-curve"), ({"software": True}, "software-rdma"),
    ({"tool": "perftest"}, "perftest-loop")])
def test_some_curves_are_shown_and_set_no_budget(tmp_path: Path, keys: Record,
                                                 warning: str) -> None:
    model = fit(tmp_path, sweep(1000, **keys))
    assert model["curves"][0]["knee"]["low"] == 1000
    assert not model["curves"][0]["sets_budget"]
    assert warning_ids(model) == {warning}


def test_origins_are_never_mixed(tmp_path: Path) -> None:
    assert "cannot mix" in refusal("fit", write_run(tmp_path / "run", sweep(1000)), SWEEP)


def test_a_run_cut_short_keeps_its_machine_and_its_qp_limit(tmp_path: Path) -> None:
    topology = ask("show", "--topo", "azure-ndv5")
    limits = [{"record": "note", "kind": "limit", "id": "max-qps", "value": n} for n in (9, 3)]
    model = fit(tmp_path, host(topology) + sweep(1000)[:6] + limits)
    assert (model["curves"], model["max_qps"], model["topology"]) == ([], 3, topology)
    (tmp_path / "fitted.json").write_text(json.dumps(model))
    assert "no connection curve" in refusal("predict", "--model", tmp_path, "--qps", 5)


def test_each_path_class_gets_its_bandwidth_latency_and_penalty(tmp_path: Path) -> None:
    records = [sample("bandwidth", op="write", memory="gpu0", path=path, nic=nic, size_bytes=size,
                      bytes_per_s=min(size * 1e6, top * health))
               for path, top in (("SYS", 2e10), ("PIX", 4e10)) for size in (2**n for n in range(24))
               for nic, health in (("a", 1), ("b", 1), ("slow", 0.5))]
    records += [sample("bandwidth", variant="latency", op="write", memory="gpu0", path="PIX",
                       size_bytes=size, latency_ns=3000 + size) for size in (8, 4096)]
    near, far = fit(tmp_path, records)["paths"]
    assert (near["path"], near["bytes_per_s"], near["latency_ns"]) == ("PIX", 4e10, 3008)
    assert near["half_size_bytes"] == pytest.approx(20000)
    assert (far["ratio_low"], far["ratio_high"]) == pytest.approx((0.5, 0.5))


def test_the_cross_socket_penalty_is_given_for_large_and_small_messages(tmp_path: Path) -> None:
    rates = {("near", 8): 1e8, ("far-memory", 8): 9e7, ("near", 2**20): 4e10,
             ("far-memory", 2**20): 3e10}
    records = [sample("numa", variant=variant, size_bytes=size, bytes_per_s=rate * wobble)
               for (variant, size), rate in rates.items() for wobble in (0.99, 1.01)]
    (penalty,) = fit(tmp_path, records)["penalties"]
    assert (penalty["id"], penalty["ratio"]) == ("far-memory", pytest.approx(0.75))
    assert 0.65 < penalty["ratio_low"] < 0.75 < penalty["ratio_high"] < 0.85
    assert (penalty["size_bytes"], penalty["small_ratio"]) == (2**20, pytest.approx(0.9))


def test_the_probe_the_model_and_the_report_give_one_penalty(tmp_path: Path) -> None:
    run("railmap-probe", "numa", "--simulate", "azure-ndv5", "--nodes", 4, "-o", tmp_path)
    run("railmap", "fit", tmp_path, "-o", tmp_path / "fitted.json")
    run("railmap", "report", tmp_path)
    model = {p["id"]: p for p in json.loads((tmp_path / "fitted.json").read_text())["penalties"]}
    notes = {note["id"]: note for note in harness.records(tmp_path, "note", kind="summary")}
    bars = list(csv.reader((tmp_path / "report-sockets.csv").read_text().splitlines()))[2:]
    cases = [("far-memory", "far-memory", "ratio"), ("far-thread", "far-thread", "ratio"),
             ("far-thread-small", "far-thread", "small_ratio"), ("far-both", "far-both", "ratio"),
             ("far-gpu", "far-gpu", "ratio")]

    assert len(bars) == len(notes) == len(cases)
    for (note, variant, key), bar in zip(cases, bars):
        fitted = pytest.approx([model[variant][key + end] for end in ("", "_low", "_high")], 1e-5)
        assert [notes[note][end] for end in ("value", "low", "high")] == fitted
        assert [float(cell) for cell in bar[2:]] == fitted
    # The simulator makes a far thread's posting cost 1.3 times as much.
    assert model["far-thread"]["small_ratio"] == pytest.approx(1 / 1.3, abs=0.02)
    assert model["far-gpu"]["small_ratio"] is None


def test_the_best_sharding_is_the_fewest_qps_near_the_best_rate(tmp_path: Path) -> None:
    rates = {1: 4e7, 4: 9.9e7, 16: 1e8, 1024: 5e7}
    (point,) = fit(tmp_path, [sample("shard", variant="shared-nic", ranks=2, qps=2 * each,
                                     size_bytes=8, msgs_per_s=rate)
                              for each, rate in rates.items()])["shards"]
    assert (point["ranks"], point["qps_each"], point["msgs_per_s"]) == (2, 4, 9.9e7)


def test_predict_defaults_to_the_published_curve_of_gpu_posted_traffic() -> None:
    answer = ask("predict", "--qps", 2976)
    assert (answer["retained"], answer["origin"]) == (pytest.approx(0.41), "published")
    assert "arXiv:2610.01380" in answer["source"]
    assert ask("predict", "--qps", 2976, "--size", "4K")["retained"] == 1
    assert ask("predict", "--qps", 2976, "--poster", "cpu")["retained"] < 0.2


@pytest.mark.parametrize("old, new, cause", [
    ('"version": 1', '"version": 99', "99"), ("[10, 1e8]", "[1, 1e8]", "curves[0]: line[1]"),
    ('"low": 1000', '"low": 3000', "the knee must lie between"), ("null}", "", "model.json"),
    ('"origin": "simulated",', "", "origin")])
def test_a_damaged_model_is_refused(tmp_path: Path, old: str, new: str, cause: str) -> None:
    model = tmp_path / "model.json"
    model.write_text((FIXTURES / "model/every-part.json").read_text().replace(old, new))
    assert cause in refusal("predict", "--model", model, "--qps", 5)
