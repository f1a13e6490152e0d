"""railmap compare, on written runs and on rehearsals."""
import json
import random
from pathlib import Path
from typing import Any

import pytest
from harness import CAMPAIGN, FIXTURES, ask, refusal, run
from pair_tables import Row, invent, write
from written_runs import Record, host, sample, sweep, write_run


def compare(tmp_path: Path, before: list[Record], after: list[Record], status: int) -> Any:
    return ask("compare", write_run(tmp_path / "a", before), write_run(tmp_path / "b", after),
               status=status)


def latencies(typical_ns: float) -> list[Record]:
    return [sample("bandwidth", variant="latency", size_bytes=8, latency_ns=typical_ns * wobble)
            for wobble in (0.99, 1, 1.01, 1.005, 0.995)]


@pytest.mark.parametrize("after_ns, moved, status", [(3000, "slower", 1), (1000, "faster", 0)])
def test_a_longer_latency_is_the_slower_one(tmp_path: Path, after_ns: int, moved: str,
                                            status: int) -> None:
    (shift,) = compare(tmp_path, latencies(2000), latencies(after_ns), status)[moved]
    assert (shift["before"], shift["after"], shift["speed"]) == pytest.approx(
        (2000, after_ns, 2000 / after_ns), rel=1e-3)


def test_a_knee_that_moves_down_between_shared_counts_is_a_regression(tmp_path: Path) -> None:
    (shift,) = compare(tmp_path, sweep(1900), sweep(1100), status=1)["slower"]
    assert shift["unit"] == "qps" and 1100 <= shift["after"] <= 1155


def test_what_changed_is_listed_once_with_its_hosts(tmp_path: Path) -> None:
    def cluster(firmware: str, kernel: str) -> list[Record]:
        topology = ask("show", "--topo", "azure-ndv5")
        for nic in topology["nics"]:
            nic["firmware"] = firmware
        return [*host(topology, "n1", kernel="6.1"), host(topology, "n2", kernel=kernel)[1],
                *latencies(2000)]

    answer = compare(tmp_path, cluster("28.39", "6.1"), cluster("28.42", "6.8"), status=0)
    assert [(c["what"], c["before"], c["after"], c["hosts"]) for c in answer["changes"]] == [
        ("firmware", "28.39", "28.42", ["n1", "n2"]), ("kernel", "6.1", "6.8", ["n2"])]


@pytest.mark.parametrize("after, origin, cause", [
    (latencies(2000), "simulated", "the first is measured and the second is simulated"),
    (sweep(1000), "measured", "no measurement in common"),
    ([], "measured", "the second has no samples"),
    (sweep(1000, software=True), "measured", "software RDMA")])
def test_unlike_runs_are_not_compared(tmp_path: Path, after: list[Record], origin: str,
                                      cause: str) -> None:
    runs = write_run(tmp_path / "a", latencies(2000)), write_run(tmp_path / "b", after, origin)
    assert cause in refusal("compare", *runs)
    assert ask("compare", *runs, status=2)["verdict"] == "incomparable"


def test_single_readings_are_no_pass(tmp_path: Path) -> None:
    answer = compare(tmp_path, latencies(2000)[:1], latencies(2100)[:1], status=2)
    assert "too few repeats" in answer["headline"]


def test_other_tools_output_is_compared_as_it_stands(tmp_path: Path) -> None:
    before = FIXTURES / "import/sweep.csv"
    (tmp_path / "after.csv").write_text(before.read_text().replace(",8.", ",6."))
    said = run("railmap", "compare", before, tmp_path / "after.csv", status=1).stdout
    assert said.startswith("Regression: 3 of") and "The numbers are imported" in said


def rehearse(folder: Path, seed: int, *flags: str) -> Path:
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 8, "--seed", seed, "-o", folder, *flags,
        status=(0, 1, 3))
    return folder


@pytest.fixture(scope="module")
def healthy(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return rehearse(tmp_path_factory.mktemp("compare") / "healthy", 1)


def test_two_healthy_rehearsals_agree(healthy: Path, tmp_path: Path) -> None:
    answer = ask("compare", healthy, rehearse(tmp_path / "b", 2))
    assert answer["compared"] > 100 and not answer["slower"] and not answer["faster"]


@pytest.mark.parametrize("fault, listed", [("slow-port:node003:mlx5_ib2:0.8", "slower"),
                                           ("dead-port:node003:mlx5_ib2", "new_faults")])
def test_a_planted_fault_is_pinned_on_its_port(healthy: Path, tmp_path: Path, fault: str,
                                               listed: str) -> None:
    faulty = rehearse(tmp_path / "b", 2, "--fault", fault)
    found = ask("compare", healthy, faulty, status=1)[listed]
    assert {(each["host"], each["nic"]) for each in found} == {("node003", "mlx5_ib2")}
    assert ask("compare", faulty, healthy)["verdict"] == "no-regression"


def test_a_run_that_was_cut_short_does_not_pass(healthy: Path, tmp_path: Path) -> None:
    lines = (healthy / "samples.jsonl").read_text().splitlines()
    kept = [json.loads(line) for line in lines[1:len(lines) // 2]]
    answer = ask("compare", healthy, write_run(tmp_path / "b", kept, "simulated"), status=3)
    assert answer["gaps"]


PAIRS = "--probes", "pairs"
PEER = "--probes", "pairs,peer"
SMALL_LEAVES = "--leaf-hosts", "4"


@pytest.mark.parametrize("fault, flags, elsewhere", [
    ("dead-port:node007:mlx5_ib0", PAIRS, ("--nodes", "4")),
    ("slow-port:node003:mlx5_ib2:0.85", PAIRS, ("--exclude-nics", "mlx5_ib2")),
    ("slow-host:node007:0.5", PAIRS, ("--nics", "mlx5_ib0")),
    ("slow-rail:mlx5_ib2:0.5", PAIRS, ("--exclude-nics", "mlx5_ib2")),
    ("odd-firmware:node007", PAIRS, ("--nodes", "4")),
    ("slow-leaf:leaf02-rail0:0.5", PAIRS + SMALL_LEAVES, ("--nodes", "4")),
    ("slow-uplink:leaf01-rail0:0", PAIRS + SMALL_LEAVES, ("--nodes", "4")),
    ("slow-gpu-pair:node003:1:2:0.1", PEER, PAIRS),
    ("no-peer-access:node007:0:1", PEER, ("--nodes", "4"))])
def test_a_fault_is_mended_only_if_it_was_tested_again(
        tmp_path: Path, fault: str, flags: tuple[str, ...], elsewhere: tuple[str, ...]) -> None:
    faulty = rehearse(tmp_path / "a", 1, *flags, "--fault", fault)
    faults = ask("diagnose", faulty, status=1)["findings"]
    answer = ask("compare", faulty, rehearse(tmp_path / "b", 2, *flags, *elsewhere), status=3)
    assert not answer["mended_faults"]
    assert {gap["id"] for gap in answer["gaps"]} == {"not-repeated"}
    answer = ask("compare", faulty, rehearse(tmp_path / "c", 2, *flags))
    assert [each["message"] for each in answer["mended_faults"]] == [
        each["message"] for each in faults if each["effect"] == "fail"]


@pytest.mark.parametrize("lighter", [(), ("--all-pairs",), ("--soak", "20s")])
def test_a_lack_of_uplinks_is_not_mended_by_lighter_rounds(tmp_path: Path,
                                                           lighter: tuple[str, ...]) -> None:
    flags = *PAIRS, *SMALL_LEAVES, "--fault", "oversubscribed:leaf01-rail0:0.4"
    faulty = rehearse(tmp_path / "a", 1, *flags)
    answer = ask("compare", faulty, rehearse(tmp_path / "b", 2, *flags, "--hide-fabric", *lighter),
                 status=(1, 3))
    assert not answer["mended_faults"]
    assert "not-repeated" in {gap["id"] for gap in answer["gaps"]}
    assert ask("compare", faulty, rehearse(tmp_path / "c", 2, *PAIRS, *SMALL_LEAVES, *lighter)
               )["mended_faults"]


def test_a_host_that_hung_must_be_tested_again(healthy: Path, tmp_path: Path) -> None:
    hung = rehearse(tmp_path / "a", 1, *PAIRS, "--fault", "hung-node:node008")
    (gap,) = ask("compare", hung, rehearse(tmp_path / "b", 2, *PAIRS, "--nodes", "7"),
                 status=3)["gaps"]
    assert (gap["id"], gap["host"]) == ("not-repeated", "node008")
    assert not ask("compare", hung, healthy)["gaps"]


@pytest.mark.parametrize("culprit", ["node001", "node002"])
def test_a_figure_between_two_hosts_names_both(tmp_path: Path, culprit: str) -> None:
    flags = "--nodes", "2", "--probes", "msgrate"
    runs = (rehearse(tmp_path / "a", 1, *flags),
            rehearse(tmp_path / "b", 2, *flags, "--fault", f"slow-msgrate:{culprit}:0.3"))
    assert {(each["host"], each["nic"], *each["peers"])
            for each in ask("compare", *runs, status=1)["slower"] if each["host"]} == {
        ("node001", "mlx5_ib0", "node002:mlx5_ib0")}
    assert "node001:mlx5_ib0 or node002:mlx5_ib0" in run("railmap", "compare", *runs,
                                                         status=1).stdout


def test_a_collective_is_not_pinned_on_its_first_host(tmp_path: Path) -> None:
    def allreduce(rate: float) -> list[Record]:
        return [sample("collective", host="n1", op="allreduce", ranks=16,
                       bus_bytes_per_s=rate * wobble) for wobble in (0.99, 1, 1.01, 1.005, 0.995)]

    (shift,) = compare(tmp_path, allreduce(4e10), allreduce(2e10), status=1)["slower"]
    assert shift["host"] is None and not shift["peers"]


def test_a_fault_is_not_mended_by_a_lower_pass_mark(tmp_path: Path) -> None:
    (tmp_path / "marks.json").write_text('{"pair_gbps": 399}')
    strict = rehearse(tmp_path / "a", 1, *PAIRS, "--marks", str(tmp_path / "marks.json"))
    assert ask("diagnose", strict, status=1)["findings"]
    assert not ask("compare", strict, rehearse(tmp_path / "b", 2, *PAIRS))["mended_faults"]


def test_a_host_with_one_slow_port_left_is_neither_mended_nor_worse(tmp_path: Path) -> None:
    answer = ask("compare", rehearse(tmp_path / "a", 1, *PAIRS, "--fault", "slow-host:node003:0.5"),
                 rehearse(tmp_path / "b", 2, *PAIRS, "--fault", "slow-port:node003:mlx5_ib2:0.5"))
    assert not answer["mended_faults"] and not answer["new_faults"]


def test_pass_to_fail_is_a_regression_below_the_threshold_too(healthy: Path,
                                                              tmp_path: Path) -> None:
    faulty = rehearse(tmp_path / "b", 2, *PAIRS, "--fault", "slow-cable:node003:mlx5_ib2:0.85")
    (fault,) = ask("compare", healthy, faulty, "--threshold", 50, status=1)["new_faults"]
    assert (fault["host"], fault["nic"]) == ("node003", "mlx5_ib2")


def compare_tables(tmp_path: Path, before: list[Row], after: list[Row]) -> Any:
    for name in "ab":
        (tmp_path / name).mkdir(exist_ok=True)
    return ask("compare", write(tmp_path / "a", before), write(tmp_path / "b", after),
               status=(0, 1, 3))


def test_a_host_that_is_newly_unproven_is_no_pass(tmp_path: Path) -> None:
    def without(*hosts: str) -> list[Row]:
        return [row for row in invent(16, 2, {}, rounds=6)
                if row[1] == "mlx5_0" or not {row[0], row[2]} & set(hosts)]

    answer = compare_tables(tmp_path, without("h0001"), without("h0001", "h0002"))
    assert answer["verdict"] == "incomplete" and "h0002" in answer["gaps"][0]["message"]


def colliding(seed: int, health: dict[tuple[str, str], float], share: float = 0.3) -> list[Row]:
    """That share of the transfers meets another on an uplink."""
    rng = random.Random(seed)
    return invent(64, 4, health, seed=seed, both_ways=True,
                  route=lambda source, sink: 0.5 if rng.random() < share else 1)


def test_a_port_whose_few_transfers_all_collided_is_not_slower(tmp_path: Path) -> None:
    for seed in range(3):
        assert not compare_tables(tmp_path, colliding(seed, {}), colliding(seed + 9, {}))["slower"]


def test_a_slow_port_that_gets_slower_is_found_among_collisions(tmp_path: Path) -> None:
    port = "h0003", "mlx5_1"
    answer = compare_tables(tmp_path, colliding(1, {port: 0.3}), colliding(2, {port: 0.2}))
    assert {(each["host"], each["nic"]) for each in answer["slower"]} == {port}


def test_a_slower_port_that_collisions_could_explain_is_no_pass(tmp_path: Path) -> None:
    port = "h0003", "mlx5_1"
    answer = compare_tables(tmp_path, colliding(1, {port: 0.8}), colliding(1, {port: 0.5}))
    assert port in {(each["host"], each["nic"]) for each in answer["slower"] + answer["gaps"]}


def test_a_loss_on_every_port_is_found_where_most_transfers_collide(tmp_path: Path) -> None:
    slower = [(*row[:4], 0.9 * row[4]) for row in colliding(2, {}, 0.6)]
    (shift,) = compare_tables(tmp_path, colliding(1, {}, 0.6), slower)["slower"]
    assert shift["host"] is None and shift["speed"] == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("seeds, flags", [
    ((4, 10), ("--nodes", "2", "--noise", "0.04")),
    ((3, 4, 7), ("--leaf-hosts", "1", "--tenants", "0.2"))])
def test_noise_and_tenants_make_no_figure_slower(tmp_path: Path, seeds: tuple[int, ...],
                                                 flags: tuple[str, ...]) -> None:
    runs = [rehearse(tmp_path / str(seed), seed, *flags) for seed in seeds]
    for before, after in zip(runs, runs[1:]):
        assert not ask("compare", before, after, status=(0, 3))["slower"]


def test_dips_make_no_figure_of_a_rehearsal_slower(tmp_path: Path) -> None:
    runs = [rehearse(tmp_path / str(seed), seed, "--dips", "0.01") for seed in (1, 2)]
    assert not ask("compare", *runs, status=(0, 1, 3))["slower"]
