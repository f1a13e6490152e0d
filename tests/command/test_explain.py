"""`railmap explain`: topologies, logs and benchmarks, judged together."""
import itertools

import pytest
from harness import ask, refusal, run

GIB = 2**30
H100 = "gpus=8xH100,nics=8x400"


def table(rates, nodes=4, gpus=8, model="NVIDIA H100 80GB HBM3", program="all_reduce"):
    """nccl-tests' output, from the bus bandwidth in GB/s at each size, or at 8 GiB."""
    ranks = nodes * gpus
    factor = (2 if program == "all_reduce" else 1) * (ranks - 1) / ranks
    lines = [f"# Collective test starting: {program}_perf", "# Using devices"]
    lines += [f"#  Rank {rank} Group 0 Pid 1 on n{rank // gpus} device {rank % gpus} [0x18] {model}"
              for rank in range(ranks)]
    lines += ["# size count type redop root time algbw busbw #wrong time algbw busbw #wrong"]
    for size, bus in (rates if isinstance(rates, dict) else {8 * GIB: rates}).items():
        figures = f" {size * factor / bus / 1e3:.1f} {bus / factor:.2f} {bus:.2f} 0"
        lines.append(f"{size} {size // 4} float sum -1" + 2 * figures)
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "# Avg bus bandwidth : 1", ""])


def matrix():
    """Eight A100s, with a NIC on each socket."""
    names = [*(f"GPU{i}" for i in range(8)), "mlx5_0", "mlx5_1"]

    def cell(row, column):
        if max(row, column) < 8:
            return "NV12"
        return "PXB" if min(row, column) // 4 == max(row, column) - 8 else "SYS"

    rows = [[name, *("X" if row == column else cell(row, column) for column in range(10)),
             *([["0-31", "32-63"][row // 4], str(row // 4)] if row < 8 else [])]
            for row, name in enumerate(names)]
    return "".join("\t".join(row) + "\n"
                   for row in [["", *names, "CPU Affinity", "NUMA Affinity"], *rows])


def ibstat(*ports):
    """Each port is its rate, or its state."""
    return "".join(
        f"CA 'mlx5_{i}'\n\tCA type: MT4129\n\tNumber of ports: 1\n\tPort 1:\n"
        f"\t\tState: {port if isinstance(port, str) else 'Active'}\n"
        f"\t\tRate: {10 if isinstance(port, str) else port}\n\t\tLink layer: InfiniBand\n"
        for i, port in enumerate(ports))


def log(nics, route="NET/IB/{}/GDRDMA"):
    """Two hosts, whose GPUs divide the NICs evenly."""
    listed = " ".join(f"[{i}]mlx5_{i}:1/IB" for i in range(nics))
    return "".join(
        f"n{host}:{10 + gpu}:1 [{gpu}] NCCL INFO {text}\n" for host in (0, 1) for gpu in range(8)
        for text in (f"NET/IB : Using {listed} [RO]; OOB eth0:192.0.2.{host + 1}<0>",
                     f"Channel 00/0 : {8 * host + gpu}[{gpu}] -> {8 - 8 * host + gpu}[{gpu}] "
                     f"[send] via {route.format(gpu * nics // 8)}"))


def perftest(gbps, size=65536):
    return ("RDMA_Write BW Test\n Dual-port : OFF\t\tDevice : mlx5_0\n"
            " #bytes #iterations BW peak[Gb/sec] BW average[Gb/sec] MsgRate[Mpps]\n"
            f" {size} 5000 {gbps:.2f} {gbps:.2f} {gbps * 125 / size:.4f}\n{'-' * 80}\n")


def explain(text, *flags, status):
    return ask("explain", "-", *flags, stdin=text, status=status)


def ids(answer, key="findings"):
    return [finding["id"] for finding in answer[key]]


def finding(answer, wanted):
    return next(found for found in answer["findings"] if found["id"] == wanted)


def test_a_result_at_the_rate_of_its_ports_is_normal():
    answer = explain(table(385), "--topo", H100, status=0)
    result = answer["results"][0]
    assert (answer["verdict"], result["ranks"], result["nodes"]) == ("pass", 32, 4)
    assert result["bytes_per_s"] == 385e9 and result["place"] == "standard input:36"
    assert 0.85 * 400e9 < result["expected_bytes_per_s"] < 400e9


@pytest.mark.parametrize("gb_per_s, cause", [(4, "TCP"), (48, "one NIC"), (100, "no GPUDirect"),
                                             (22, "a NIC on the other socket")])
def test_a_number_alone_ranks_the_causes(gb_per_s, cause):
    slow = finding(explain(table(gb_per_s), "--topo", H100, status=1), "slow-collective")
    assert f"best matches {cause}" in slow["cause"]


def test_the_first_line_says_what_is_wrong():
    assert explain(table(48), "--topo", H100, status=1)["headline"] == (
        "The result is too slow for this machine. 1 fault was found.")
    assert "lower than expected" in explain(table(260), "--topo", H100, status=3)["headline"]
    died = "n1:1:2 [2] transport/nvls.cc:244 NCCL WARN Cuda failure 1 'invalid argument'\n"
    assert explain(died, status=1)["headline"] == "The job failed. 1 fault was found."
    assert explain(ibstat(*[400] * 7, "Down"), status=1)["headline"] == "1 fault was found."


def test_gpus_that_lack_their_nvlinks_do_not_pass_as_such_a_machine():
    slow = table(20, nodes=1, model="NVIDIA A100-SXM4-80GB")
    for cell in "PXB", "NV6":
        assert "nvlink" in ids(explain(matrix().replace("NV12", cell) + slow, status=1))
    explain(matrix() + table(230, nodes=1, model="NVIDIA A100-SXM4-80GB"), status=0)


def test_a_topology_of_other_gpus_leaves_doubt():
    answer = explain(table(95), "--topo", "gpus=8xA100,nics=8x100", status=3)
    assert ids(answer) == ["topology-inconsistent"]


@pytest.mark.parametrize("spares", [[25], ["Down"], [200] * 4])
def test_spare_ports_beside_the_rails_are_no_fault(spares):
    answer = explain(table(385) + ibstat(*[400] * 8, *spares), status=0)
    assert answer["machine"] == "8 H100 GPUs and 8 rails of 400 Gb/s"


@pytest.mark.parametrize("flags", [[], ["--topo", H100]])
@pytest.mark.parametrize("port, fault, cause", [(200, "odd-port-rate", "one slow rail"),
                                                ("Down", "port-down", "a port that is down")])
def test_a_bad_rail_explains_the_result_and_lowers_no_expectation(port, fault, cause, flags):
    answer = explain(table(190) + ibstat(*[400] * 7, port), *flags, status=1)
    assert ids(answer) == [fault, "slow-collective"]
    assert f"The inputs show {cause}." in answer["findings"][1]["cause"]
    assert answer["results"][0]["expected_bytes_per_s"] > 340e9


def test_trays_are_taken_to_share_nvlink_until_told():
    rack, apart = (table(rate, nodes=16, gpus=4, model="NVIDIA GB200") for rate in (840, 190))
    explain(rack, status=0)
    assert "IMEX" in finding(explain(apart, status=3), "slow-collective")["cause"]
    explain(apart, "--nvlink-domain", 4, status=0)
    explain(apart, "--nvlink-domain", 72, status=1)


def test_a_nic_list_for_each_rank_is_not_one_for_the_job():
    line = "n0:10:1 [0] NCCL INFO NCCL_IB_HCA set to =mlx5_0:1\n"
    explain(line + log(8) + table(385), "--topo", H100, status=0)


def test_hosts_of_one_name_are_counted_by_their_devices():
    text = table(385)
    for host in "123":
        text = text.replace(f" on n{host} ", " on n0 ")
    assert explain(text, status=0)["results"][0]["nodes"] == 4


def test_a_very_long_latency_is_a_warning():
    answer = explain(table({2**16: 0.04, 8 * GIB: 385}), "--topo", H100, status=0)
    assert "long-latency" in ids(answer, "warnings")


def test_a_result_between_the_mark_and_the_range_is_in_doubt():
    assert ids(explain(table(260), "--topo", H100, status=3)) == ["low-collective"]
    assert ids(explain(table({2**27: 170}), "--topo", H100, status=3)) == ["low-collective"]


def test_rows_that_come_twice_are_separate_jobs():
    *head, row, bounds, mean = table({2**27: 400, GIB: 470}, nodes=1).splitlines(keepends=True)
    assert ids(explain("".join([*head, row, bounds, mean]), status=0), "warnings") == []
    answer = explain("".join([*head, row, row, bounds, mean]), status=0)
    assert "separate-jobs" in ids(answer, "warnings")


def test_an_assumed_network_fails_only_what_no_network_explains():
    answer = explain(table(96), status=3)
    assert "normal if a host's NICs had 800 Gb/s" in answer["findings"][0]["message"]
    assert "assumed" in answer["machine"] and "ibstat" in answer["collect"]
    assert explain(table(96) + ibstat(200, 200, 200, 200), status=0)["collect"] is None
    assert ids(explain(table(96) + ibstat(*[400] * 8), status=1)) == ["slow-collective"]
    assert ids(explain(table(3), status=1)) == ["slow-collective"]


@pytest.mark.parametrize("text, flags, collect", [
    (table({2**20: 14}), ["--topo", H100], "all_reduce_perf"),
    (table(385), ["--topo", "gpus=8xH100,nics=2x200"], "nvidia-smi topo"),
    (table(385, model="Acme Z9"), [], "nvidia-smi topo"),
    (table(11, gpus=1, model="NVIDIA L40S"), [], "ibstat"),
    (perftest(196), [], "ibstat"),
    (perftest(1, size=8) + ibstat(400), [], "1 MiB"),
], ids=["small", "too fast", "unknown GPU", "PCIe card", "no port rate", "small writes"])
def test_what_cannot_be_judged_never_passes(text, flags, collect):
    answer = explain(text, *flags, status=3)
    assert ids(answer) == ["result-unjudged"] and collect in answer["collect"]


def test_a_matrix_and_a_log_show_a_far_nic_in_any_order(tmp_path):
    parts = {"topo": matrix(), "ports": ibstat(200, 200), "job": log(1),
             "test": table(6, nodes=2, model="NVIDIA A100-SXM4-80GB")}
    for name, text in parts.items():
        (tmp_path / name).write_text(text)
    for order in list(itertools.permutations(parts))[::5]:
        page = "".join(f"Our {name}:\n```\n{parts[name]}```\n" for name in order)
        files = ask("explain", *order, cwd=tmp_path, status=1)
        for answer in files, explain(page, status=1):
            assert ids(answer) == ["cross-socket", "slow-collective"]
            assert answer["findings"][0]["message"] == (
                "GPUs 4 to 7 cross sockets to mlx5_0, and mlx5_1 is idle.")
            assert [each["host"] for each in answer["findings"][0]["suspects"]] == ["n0", "n1"]
            assert "inputs show a NIC on the other socket" in answer["findings"][1]["cause"]
        assert files["findings"][0]["evidence"] == "job:2"
    assert explain(matrix() + log(2), status=0)["findings"] == []


def test_a_log_proves_or_rules_out_a_cause():
    flags, slow = ("--topo", H100), table(4, nodes=2)
    answer = explain(slow + log(8, "NET/Socket/0"), *flags, status=1)
    assert "The inputs show TCP" in finding(answer, "slow-collective")["cause"]
    answer = explain(slow + log(8), *flags, status=1)
    assert "TCP" not in finding(answer, "slow-collective")["cause"]


def test_a_setting_that_explains_a_slow_number_is_the_fault():
    line = "n0:1:1 [0] NCCL INFO NCCL_IB_HCA set to mlx5_0\n"
    by_log = finding(explain(line + table(48), "--topo", H100, status=1), "costly-setting")
    assert (by_log["place"], by_log["evidence"]) == ("NCCL_IB_HCA", "standard input:1")
    answer = explain(table(48), "--topo", H100, "--env", "NCCL_IB_HCA=mlx5_0", status=1)
    assert ids(answer) == ["costly-setting"] and answer["results"][0]["verdict"] == "fail"
    assert ids(explain(table(2), "--env", "NCCL_IB_DISABLE=1", status=1)) == ["costly-setting"]
    ask("explain", "-", "--topo", H100, stdin=table(385), env={"NCCL_IB_DISABLE": "1"})


@pytest.mark.parametrize("ports, status, wanted", [
    ([400] * 7 + ["Down"], 1, ["port-down"]), ([400] * 7 + [200], 1, ["odd-port-rate"]),
    ([400, "Down"], 3, ["port-down"]), ([400, "Initializing"], 1, ["port-down"]),
    ([400] * 8, 3, [])])
def test_ibstat_shows_a_bad_rail(ports, status, wanted):
    answer = explain(ibstat(*ports), status=status)
    assert ids(answer) == wanted
    assert all(each["nic"] == f"mlx5_{len(ports) - 1}" for each in answer["findings"])


@pytest.mark.parametrize("gbps, status", [(391, 0), (310, 3), (196, 1)])
def test_perftest_is_held_to_its_port(gbps, status):
    answer = explain(ibstat(400) + perftest(gbps), status=status)
    assert [(each["id"], each["nic"]) for each in answer["findings"]] == (
        [("slow-port", "mlx5_0")] if status else [])


def test_a_sweep_that_falls_is_a_fault_on_any_machine():
    rates = {2**25: 30, 2**26: 5, 2**28: 5}
    answer = explain(table(rates, model="Acme Z9"), status=1)
    assert "from 30.0 GB/s at 32 MiB to 5.00 GB/s at 64 MiB" in answer["findings"][0]["message"]
    answer = explain(table(rates | {2**28: 250, 8 * GIB: 385}), "--topo", H100, status=0)
    assert "rate-falls" in ids(answer, "warnings")


def test_each_execution_is_judged_by_itself():
    slow, fast = table({2**28: 4, GIB: 4}), table({2**28: 250, 8 * GIB: 385})
    bare = slow.partition("# Out")[0] + fast.partition("#wrong\n")[2]
    for text in fast + slow, bare:
        results = explain(text, "--topo", H100, status=1)["results"]
        assert [(each["verdict"], each["bytes_per_s"]) for each in results] == [
            ("fail", 4e9), ("pass", 385e9)]


def test_a_failed_benchmark_is_one_finding_with_its_cause():
    text = perftest(1).partition(" 65536")[0] + " Failed status 12: wr_id 0 syndrom 0x81\n"
    (found,) = explain(text, status=1)["findings"]
    assert (found["id"], found["nic"]) == ("completion-error", "mlx5_0") and "GID" in found["cause"]


def test_a_failure_to_set_up_nvls_points_at_the_fabric_manager():
    text = "n1:1:2 [2] transport/nvls.cc:244 NCCL WARN Cuda failure 1 'invalid argument'\n"
    assert "Fabric Manager" in explain(text, status=1)["findings"][0]["cause"]


def test_a_topology_alone_says_what_to_expect():
    answer = explain(matrix() + ibstat(200, 200), "--nodes", 16, status=3)
    (result,) = answer["results"]
    assert result["place"] is None and result["bytes_per_s"] is None
    assert 45e9 < result["expected_bytes_per_s"] < 50e9


def test_a_file_that_is_not_read_is_named_and_the_others_are_used(tmp_path):
    (tmp_path / "notes.txt").write_text("It was slow on Monday.\n")
    (tmp_path / "log.gz").write_bytes(b"\x1f\x8b\x08\x00")
    for gb_per_s, status in (385, 3), (4, 1):
        answer = explain(table(gb_per_s), tmp_path / "notes.txt", tmp_path / "log.gz",
                         "--topo", H100, status=status)
        unread = [each["message"] for each in answer["findings"] if each["id"] == "input-unread"]
        assert "notes.txt: expected a topology" in unread[0] and "gunzip" in unread[1]
    assert "notes.txt: expected" in refusal("explain", tmp_path / "notes.txt")
    assert "cannot open" in refusal("explain", "-", tmp_path / "absent", stdin=table(385))


def test_many_slow_results_fit_one_screen_and_the_report_has_all(tmp_path):
    name = tmp_path / "<i>a|b.txt"
    name.write_text("".join(table({GIB: 3, 8 * GIB: 4}, nodes=nodes) for nodes in range(2, 12)))
    done = run("railmap", "explain", name, "--topo", H100, "-o", tmp_path / "out", status=1)
    assert len(done.stdout.splitlines()) <= 40
    page = (tmp_path / "out/report.html").read_text()
    assert page.count("[slow-collective]") == 10 and "this job, expected" in page
    assert "<i>a" not in page and "&lt;i&gt;a|b.txt" in page


def test_a_node_at_the_rate_of_a_ring_lacks_nvls():
    assert "NVLS" in finding(explain(table(365, nodes=1), status=3), "low-collective")["cause"]


def test_a_full_test_of_a_slow_port_is_no_second_fault():
    assert ids(explain(ibstat(100, *[400] * 7) + perftest(97), status=1)) == ["odd-port-rate"]


def test_a_host_that_lacks_a_nic_is_not_told_to_use_it():
    lines = [*log(2).splitlines(True)[:16], *log(1).splitlines(True)[16:]]
    found = ids(explain(matrix() + "".join(lines), status=1))
    assert "missing-nic" in found and "cross-socket" not in found


def test_a_topology_of_amd_takes_its_model_from_the_benchmark():
    topology = ("=== Link Type between two GPUs ===\n      GPU0  GPU1\n"
                "GPU0  0     XGMI\nGPU1  XGMI  0\n")
    assert "MI300X is assumed" in explain(topology, status=3)["warnings"][0]["message"]
    answer = explain(topology + table(58, nodes=1, gpus=2, model="AMD Instinct MI355X"), status=0)
    assert answer["machine"] == "2 MI355X GPUs"
