"""The long probes' schedules and conclusions, on simulated hosts."""

import json
import re
from collections import Counter

import pytest

from harness import ask, records, run, samples

NICS = [f"mlx5_ib{i}" for i in range(8)]


def probe(folder, name, *flags, machine="azure-ndv5", nodes=2, status=0):
    return run(
        "railmap-probe",
        name,
        "--simulate",
        machine,
        "--nodes",
        nodes,
        *flags,
        "-o",
        folder,
        status=status,
    )


def note(folder, identity, kind="summary"):
    (found,) = records(folder, "note", id=identity, kind=kind)
    return found


def test_the_sweep_is_a_shuffled_grid_and_then_bisects_the_knee(tmp_path):
    probe(tmp_path, "msgrate", "--repeats", 3)

    grid = samples(tmp_path, round=0)
    orders = [[s["qps"] for s in grid if s["repeat"] == repeat] for repeat in range(3)]
    assert [sorted(order) for order in orders] == [[2**i for i in range(15)]] * 3
    assert len({tuple(order) for order in orders}) == 3
    knee = note(tmp_path, "knee")["value"]
    later = {s["qps"] for s in samples(tmp_path) if s["round"] > 0}
    assert len(later) >= 3 and all(knee / 2 < qps < 2 * knee for qps in later)


def test_the_knee_that_the_probe_reports_is_the_models(tmp_path):
    probe(tmp_path, "campaign", "--probes", "pairs,msgrate", "--seed", 3, nodes=8)

    knee, fitted = note(tmp_path, "knee"), ask("fit", tmp_path)["curves"][0]["knee"]
    assert len({sample["host"] for sample in samples(tmp_path, probe="msgrate")}) > 1
    assert [knee[key] for key in ("value", "low", "high")] == [
        fitted[key] for key in ("qps", "low", "high")]


def test_threads_and_window_stay_fixed_over_a_two_way_sweep(tmp_path):
    probe(tmp_path, "msgrate")

    sweep = samples(tmp_path, variant=None)
    threads = max(s["threads"] for s in sweep)
    assert threads > 1
    assert all(s["threads"] == min(threads, s["qps"]) for s in sweep)
    assert len({s["window"] for s in sweep if s["qps"] >= threads}) == 1
    assert {s["direction"] for s in sweep} == {"two-way"}
    assert not records(tmp_path, "note", id="cpu-limited")


def test_the_sweep_has_threads_to_spare(tmp_path):
    probe(tmp_path, "msgrate")

    sweep = samples(tmp_path)
    one_thread = max(s["msgs_per_s"] for s in sweep if s["threads"] == 1)
    assert max(s["threads"] for s in sweep) * one_thread > 2 * max(s["msgs_per_s"] for s in sweep)


@pytest.mark.parametrize("machine, qps", [("azure-ndv5", 4), ("oci-h100", 16)])
def test_large_streams_spread_over_more_qps_on_ethernet(tmp_path, machine, qps):
    probe(tmp_path, "rails", "--repeats", 1, machine=machine)

    assert {s["qps"] for s in samples(tmp_path, variant="alone")} == {qps}
    assert all(s["window"] >= 2 * qps for s in samples(tmp_path, variant="alone"))


def test_a_host_with_too_few_cores_says_that_the_cpu_was_the_limit(tmp_path):
    (tmp_path / "small.xml").write_text(
        '<system version="1"><cpu numaid="0" affinity="00000003">'
        '<pci busid="0000:01:00.0" class="0x030200" link_speed="32 GT/s" link_width="16"/>'
        '<pci busid="0000:02:00.0" class="0x020700" link_speed="32 GT/s" link_width="16">'
        '<nic><net name="mlx5_0" port="1" speed="400000"/></nic></pci></cpu></system>'
    )

    probe(tmp_path / "run", "msgrate", machine=tmp_path / "small.xml")

    assert "2 threads" in note(tmp_path / "run", "cpu-limited", "warning")["message"]
    assert all(s["cpu_limited"] for s in samples(tmp_path / "run"))


def test_a_qp_limit_ends_the_sweep_and_keeps_what_was_measured(tmp_path):
    probe(tmp_path, "msgrate", "--fault", "qp-limit:3000")

    assert note(tmp_path, "max-qps", "limit")["value"] == 3000
    counts = {s["qps"] for s in samples(tmp_path)}
    assert max(counts) == 3000 and counts >= {2**i for i in range(12)}


def test_the_full_preset_changes_one_condition_at_a_time(tmp_path):
    probe(tmp_path, "msgrate", "--preset", "full", nodes=6)

    plain = {
        (s["direction"], s["burst"], s["size_bytes"], s["op"])
        for s in samples(tmp_path, variant=None)
    }
    assert plain == {
        ("two-way", 1, 8, "write"),
        ("one-way", 1, 8, "write"),
        ("two-way", 16, 8, "write"),
        ("two-way", 1, 256, "write"),
        ("two-way", 1, 4096, "write"),
        ("two-way", 1, 8, "read"),
    }
    idle = samples(tmp_path, variant="idle")
    assert all(s["open_qps"] == s["qps"] + s["idle_qps"] for s in idle) and idle
    assert len(samples(tmp_path, variant="peers", qps=1024)[0]["peers"]) == 4
    paper = {(s["direction"], s["qps"]) for s in samples(tmp_path, variant="paper")}
    assert {("one-way", 7168), ("two-way", 2 * 7168)} <= paper


def test_bandwidth_covers_every_memory_and_nic_each_way(tmp_path):
    probe(tmp_path, "bandwidth", "--sizes", "8,8MiB")

    memories = [f"gpu{i}" for i in range(8)] + ["numa0", "numa1"]
    wanted = {(nic, memory, op) for nic in NICS for memory in memories for op in ("write", "read")}
    for variant, size in (None, 8), (None, 8 << 20), ("latency", 8):
        taken = samples(tmp_path, variant=variant, size_bytes=size, repeat=0)
        assert Counter((s["nic"], s["memory"], s["op"]) for s in taken) == Counter(wanted)
    assert {s["path"] for s in samples(tmp_path, nic="mlx5_ib5", memory="gpu5")} == {"PIX"}
    assert {s["path"] for s in samples(tmp_path, nic="mlx5_ib5", memory="numa0")} == {"SYS"}
    assert "SYS paths" in note(tmp_path, "bandwidth")["message"]


@pytest.mark.parametrize("flags, penalised", [((), True), (("--uniform-paths",), False)])
def test_numa_finds_a_penalty_only_where_there_is_one(tmp_path, flags, penalised):
    probe(tmp_path, "numa", *flags)

    for variant in "far-memory", "far-gpu":
        ratio = note(tmp_path, variant)
        assert ratio["low"] < ratio["value"] < ratio["high"]
        assert (ratio["high"] < 0.98) == ("railmap exec" in ratio["message"]) == penalised


def test_rails_names_the_switch_that_two_rails_share(tmp_path):
    link = 'link_speed="16 GT/s" link_width="16"'
    nics = "".join(
        f'<pci busid="0000:0{i + 2}:00.0" class="0x020700" {link}><nic>'
        f'<net name="mlx5_{i}" port="1" speed="200000"/></nic></pci>'
        for i in range(2)
    )
    (tmp_path / "shared.xml").write_text(
        '<system version="1"><cpu numaid="0" affinity="0000ffff">'
        f'<pci busid="0000:01:00.0" class="0x060400" {link}>{nics}</pci></cpu></system>'
    )

    probe(tmp_path / "run", "rails", machine=tmp_path / "shared.xml")

    ceiling = note(tmp_path / "run", "ceiling")
    assert "mlx5_0 and mlx5_1 share a PCIe switch" in ceiling["message"]
    assert ceiling["value"] < 32e9 < note(tmp_path / "run", "sum-of-rails")["value"]

    run("railmap", "report", tmp_path / "run")
    kept = re.search(r"keep (\d+%) when both send", ceiling["message"])[1]
    assert re.search(rf"Gb/s \| +{kept} \|", (tmp_path / "run/report.md").read_text())


def test_each_port_of_a_card_with_one_address_sends_to_its_own_rail(tmp_path):
    nets = "".join(f'<net name="mlx5_{i}" port="1" speed="100000"/>' for i in range(3))
    (tmp_path / "card.xml").write_text(
        '<system version="1"><cpu numaid="0" affinity="0000ffff"><pci busid="0000:02:00.0" '
        f'class="0x020700" link_speed="32 GT/s" link_width="16"><nic>{nets}</nic></pci>'
        '</cpu></system>')

    probe(tmp_path / "run", "campaign", machine=tmp_path / "card.xml")

    assert {(s["nic"], s["peers"][0].split(":")[1]) for s in samples(tmp_path / "run")} == {
        (f"mlx5_{i}", f"mlx5_{i}") for i in range(3)}


def test_rails_that_share_nothing_add_up_and_carry_even_shares(tmp_path):
    probe(tmp_path, "rails")

    assert note(tmp_path, "ceiling")["value"] == pytest.approx(
        note(tmp_path, "sum-of-rails")["value"], 0.05
    )
    assert len({s["group"] for s in samples(tmp_path, variant="pair")}) == 2 * 6
    assert all(
        s["port_share"] == pytest.approx(1 / 8, 0.1) for s in samples(tmp_path, variant="together")
    )
    assert all(s["port_share"] == 1 for s in samples(tmp_path, variant="alone"))


def test_a_probe_with_nothing_to_measure_is_skipped_and_no_pass(tmp_path):
    probe(tmp_path, "rails", machine="azure-ndv2", status=3)

    assert "one usable NIC" in note(tmp_path, "rails", "skip")["message"]


def test_the_best_shard_point_reaches_the_model(tmp_path):
    probe(tmp_path, "shard")
    run("railmap", "fit", tmp_path, "-o", tmp_path / "model.json")

    shared = samples(tmp_path, variant="shared-nic")
    assert {s["ranks"] for s in shared} == {1, 2, 4}
    assert {s["nics"] for s in samples(tmp_path, variant="spread")} == {1, 2, 4}
    assert all(0.5 < s["fairness"] <= 1 + 1e-9 for s in shared)
    points = json.loads((tmp_path / "model.json").read_text())["shards"]
    (best,) = [
        p for p in points if (p["variant"], p["ranks"], p["size_bytes"]) == ("shared-nic", 4, 8)
    ]
    assert best["qps_each"] == note(tmp_path, "shared-nic")["value"]


def test_a_dead_port_costs_one_try_and_loses_no_other_rail(tmp_path):
    done = probe(tmp_path, "bandwidth", "--fault", "dead-port:node001:mlx5_ib2", status=(1, 3))

    assert "mlx5_ib2" in done.stderr
    assert len(records(tmp_path, "failure")) == 1
    assert {s["nic"] for s in samples(tmp_path)} == set(NICS) - {"mlx5_ib2"}


def test_other_hosts_take_over_when_the_only_host_pair_hangs(tmp_path):
    probe(tmp_path / "first", "numa", "--sites", 1, nodes=4)
    host = samples(tmp_path / "first")[0]["host"]

    probe(
        tmp_path / "second",
        "numa",
        "--sites",
        1,
        "--fault",
        f"hung-node:{host}:9s",
        nodes=4,
        status=(0, 3),
    )

    assert len({s["host"] for s in samples(tmp_path / "second")}) == 2
    assert note(tmp_path / "second", "far-memory")["value"] < 1


def test_a_faster_far_side_casts_doubt_on_the_topology(tmp_path):
    probe(tmp_path, "numa", "--fault", "swapped-sockets")

    swapped = note(tmp_path, "far-thread-small")
    assert swapped["low"] > 1 and "check the topology" in swapped["message"]


@pytest.mark.parametrize("qps, words", [("1", "were not tried"), ("1,4,16", "add nothing")])
def test_shard_rules_out_more_qps_only_if_it_tried_them(tmp_path, qps, words):
    probe(tmp_path, "shard", "--qps-each", qps, "--sizes", 8)

    assert f"More QPs {words}" in note(tmp_path, "shared-nic")["message"]
