"""The job's flags and files, and what `plan` prints and writes of the budget and the layout."""
import csv
import json
from pathlib import Path
from typing import Any

import pytest

from fake_host import bare_metal, grace_tray
from harness import FIXTURES, ask, refusal, run

PLAN = ("plan", "--topo", "azure-ndv5")
TREE = FIXTURES / "fabric/tree.conf"


def budget(*flags: object, **options: Any) -> Any:
    return ask(*PLAN, "--nodes", 16, *flags, **options)["budget"]


def test_the_nearest_source_of_a_variable_wins(tmp_path: Path) -> None:
    name = "NCCL_IB_QPS_PER_CONNECTION"
    (tmp_path / "nccl.conf").write_text(f"{name}=2\n")
    (tmp_path / "job.env").write_text(f"{name}=4\n")
    conf = {"NCCL_CONF_FILE": str(tmp_path / "nccl.conf")}
    both, file = conf | {name: "3"}, ("--env-file", tmp_path / "job.env")
    found = [budget(env=conf), budget(env=both), budget(*file, env=both),
             budget(*file, "--env", f"{name}=5", env=both)]
    assert [one["open_qps_per_nic"] for one in found] == [15 * (2 * q + 1) for q in (2, 3, 4, 5)]
    assert found[3]["settings"] == [{"name": name, "value": "5", "source": "--env"}]


@pytest.mark.parametrize("encoding, newline", [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_job_script_serves_as_an_env_file(tmp_path: Path, encoding: str, newline: str) -> None:
    script = (FIXTURES / "job_files/job.sh").read_text().replace("\n", newline)
    (tmp_path / "job.sh").write_bytes(script.encode(encoding))
    assert budget("--env-file", tmp_path / "job.sh")["open_qps_per_nic"] == 8 * 15 * (2 * 2 + 1)


@pytest.mark.parametrize("text", [
    b"# r\xe9glages\nexport\xc2\xa0NCCL_IB_QPS_PER_CONNECTION=8\n",
    "A=1\n\u200bNCCL_IB_QPS_PER_CONNECTION=8\n".encode(),
    "A=1\nexport B=2 UCX_TLS\u200b=rc\n".encode(),
])
def test_a_variable_hidden_by_an_odd_character_is_refused(tmp_path: Path, text: bytes) -> None:
    (tmp_path / "job.env").write_bytes(text)
    message = refusal(*PLAN, "--nodes", 16, "--env-file", tmp_path / "job.env")
    assert "job.env:2: an invisible or non-ASCII character" in message


def test_other_non_ascii_lines_of_an_env_file_are_skipped(tmp_path: Path) -> None:
    text = "Réglages de NCCL_ALGO\n# é NCCL_ALGO=Tree\nNCCL_IB_QPS_PER_CONNECTION=2\n"
    (tmp_path / "job.env").write_bytes(text.encode())
    assert budget("--env-file", tmp_path / "job.env")["open_qps_per_nic"] == 15 * (2 * 2 + 1)


def test_the_text_gives_the_verdict_the_arithmetic_and_the_remedy() -> None:
    text = run("railmap", *PLAN, "--nodes", 128, "--env", "NCCL_PXN_DISABLE=1").stdout
    for part in ("QP budget: over", "1 channel x 1016 peers x (2 x 1 QP + 1 flush)", "3,048",
                 "1. NCCL_PXN_DISABLE=0", "ok: 381 open", "turns to near at", "and more keep 90%"):
        assert part in text


def test_the_largest_job_is_given_without_a_size() -> None:
    plan = ask(*PLAN)
    largest = plan["largest_job"]
    assert plan["budget"] is None and largest["origin"] == "published"
    assert 2 * (largest["nodes"] - 1) <= largest["knee_qps"] < 2 * largest["nodes"]


def test_a_fitted_model_moves_the_verdict(tmp_path: Path) -> None:
    rows = [f"{2 ** power},{100 if power <= 4 else 40}" for power in range(10) for _ in range(3)]
    (tmp_path / "curve.csv").write_text("\n".join(["qps,rate", *rows]))
    run("railmap", "fit", tmp_path / "curve.csv", "-o", tmp_path / "fitted.json")
    model = (*PLAN, "--model", tmp_path / "fitted.json")
    assert ask(*model, "--nodes", 2)["budget"]["verdict"] == "ok"
    assert ask(*model, "--nodes", 64)["budget"]["verdict"] == "over"
    # Relative rates cannot say where the link becomes the limit.
    assert ask(*model, "--nodes", 64, "--message-size", "1MiB")["budget"]["verdict"] == "unknown"


def test_past_a_flat_curve_the_verdict_is_unknown(tmp_path: Path) -> None:
    (tmp_path / "flat.csv").write_text("qps,rate\n" + "".join(f"{2 ** n},9\n" for n in range(7)))
    run("railmap", "fit", tmp_path / "flat.csv", "-o", tmp_path / "fitted.json")
    plan = ask(*PLAN, "--model", tmp_path / "fitted.json", "--nodes", 128)
    assert (plan["budget"]["verdict"], plan["budget"]["extrapolated"]) == ("unknown", True)
    assert (plan["largest_job"]["nodes"], plan["largest_job"]["at_least"]) == (33, True)


def test_the_layout_is_written_for_each_launcher(tmp_path: Path) -> None:
    run("railmap", *PLAN, "--fabric", FIXTURES / "fabric/nodes.json", "--hosts", "gpu[02-06]",
        "--nodes", 4, "--ep", 16, "-o", tmp_path)
    hosts = ["gpu03", "gpu04", "gpu05", "gpu06"]
    assert (tmp_path / "hostfile").read_text().splitlines() == [f"{h} slots=8" for h in hosts]
    assert (tmp_path / "slurm.hostfile").read_text().split() == sorted(hosts * 8)
    assert (tmp_path / "sbatch.flags").read_text().split() == [
        "--nodes=4", "--ntasks-per-node=8", "--gpus-per-node=8", "--switches=2",
        "--nodelist=gpu[03-06]"]
    assert '- "host-3"' in (tmp_path / "affinity.yaml").read_text()
    again = ask(*PLAN, "--fabric", tmp_path / "topology.conf", "--hosts", "gpu[02-06]",
                "--nodes", 4, "--ep", 16)
    assert again["hosts"] == hosts


def test_a_host_file_gives_the_hosts_and_the_size() -> None:
    plan = ask(*PLAN, "--hosts", f"@{FIXTURES / 'job_files/hostfile'}")
    assert plan["hosts"] == ["gpu01", "gpu02", "gpu03", "gpu04"] and plan["budget"]["nodes"] == 4


@pytest.mark.parametrize("flags, cause", [
    (("--nodes", 4, "--tp", 5), "does not divide"),
    (("--nodes", 4, "--stack", "ncl"), "did you mean nccl"),
    (("--nodes", 4, "--env", "NCCL_PXN_DISABLE"), "KEY=VALUE"),
    (("--nodes", 4, "--env", "NCCL_IB_QPS_PER_CONNECTION=0"), "from 1 to 128"),
    (("--nodes", 4, "--env-file", FIXTURES / "job_files/hostfile"), "sets no variable"),
    (("--nodes", 2, "--fabric", TREE, "--hosts", "gpu[07-10]"), "2 of the hosts: gpu[09-10]"),
    (("--nodes", 9, "--fabric", TREE), "hosts, and only 8 are"),
    (("--nodes", 2, "--hosts", "./hosts.txt"), "--hosts @FILE"),
    (("--nodes", 2, "--fabric", FIXTURES / "job_files/job.sh"), "describes no fabric"),
    (("--dp", 2 ** 26, "--tp", 2 ** 26), "limit"),
])
def test_bad_input_is_refused_with_its_cause(flags: tuple[object, ...], cause: str) -> None:
    assert cause in refusal(*PLAN, *flags)


def test_a_model_whose_curve_sets_no_budget_gives_counts_and_the_reason(tmp_path: Path) -> None:
    header = {"record": "run", "format": "railmap-run", "version": 1, "origin": "measured"}
    sweep = [{"record": "sample", "probe": "msgrate", "origin": "measured", "software": True,
              "qps": 2 ** power, "size_bytes": 8, "msgs_per_s": 1e4} for power in range(8)]
    (tmp_path / "samples.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in [header, *sweep]))
    run("railmap", "fit", tmp_path, "-o", tmp_path / "fitted.json")
    found = budget("--model", tmp_path / "fitted.json")
    assert (found["open_qps_per_nic"], found["verdict"]) == (45, "unknown")
    assert "Software RDMA" in found["summary"]


def test_a_variable_that_no_rule_reads_is_named() -> None:
    notes = budget("--env", "NCCL_PXN_DISABEL=1", "--env", "NCCL_IB_QPS_PER_CONNECTION=2")["notes"]
    assert [note for note in notes if "No rule" in note] == [
        "No rule for this job reads NCCL_PXN_DISABEL, so the counts ignore that."]


@pytest.mark.parametrize("version, c2c, peers", [
    ("2.27", "", 31), ("2.27", "0", 4 * 31), ("2.26", "", 4 * 31), ("2.26", "1", 31),
    ("2.25", "1", 4 * 31)])
def test_grace_shares_connections_only_with_gpudirect_over_c2c(
        tmp_path: Path, version: str, c2c: str, peers: int) -> None:
    found = ask("plan", "--nodes", 32, "--stack", f"nccl@{version}",
                env=grace_tray(tmp_path).env | {"NCCL_NET_GDR_C2C": c2c})["budget"]
    assert (found["open_qps_per_nic"], found["active_qps_per_nic"]) == (3 * peers, 2 * peers)
    assert any("--nvlink-domain 72" in note for note in found["notes"])


def edited_ndv5(kind: str, **changes: str) -> str:
    host = ask("show", "--topo", "azure-ndv5") | {"machine": None}
    return json.dumps(host | {kind: [device | changes for device in host[kind]]})


@pytest.mark.parametrize("stack", ["nccl", "nvshmem", "deepep", "ucx"])
@pytest.mark.parametrize("nic", ["EFA", "Slingshot 11"])
def test_a_fabric_without_rc_gets_no_verdict(stack: str, nic: str) -> None:
    plan = ask("plan", "--topo", "-", "--nodes", 1024, "--stack", stack,
               stdin=edited_ndv5("nics", model=nic))
    assert plan["budget"]["verdict"] == "unknown"
    assert any(nic.split()[0] in warning["message"] for warning in plan["warnings"]
               if warning["id"] in ("no-rules", "nccl-plugin"))


@pytest.mark.parametrize("nodes, flags, peers", [
    (16, (), 15), (7, (), 2 * 8 * 6), (16, ("--stack", "rccl@2.22"), 8 * 15),
    (16, ("--stack", "rccl@2.22", "--env", "NCCL_PXN_DISABLE=0"), 15)])
def test_amd_gpus_run_rccl_whose_pxn_is_on_only_in_large_recent_jobs(
        nodes: int, flags: tuple[str, ...], peers: int) -> None:
    found = ask("plan", "--topo", "-", "--nodes", nodes, "--env", "NCCL_MIN_NCHANNELS=32", *flags,
                stdin=edited_ndv5("gpus", model="AMD MI300X"))["budget"]
    line = found["lines"][0]
    assert found["library"].startswith("RCCL") and line["what"] == "RCCL all-to-all"
    # Every receiver flushes.
    assert line["open_qps_per_nic"] == 3 * peers and line["active_qps_per_nic"] % 3 == 0
    assert all(line["inferred"] for line in found["lines"])


def test_every_group_of_an_rccl_job_uses_rccl() -> None:
    lines = budget("--stack", "rccl", "--tp", 2, "--ep", 16)["lines"]
    assert {line["what"].split()[0] for line in lines} == {"EP:", "DP:", "EDP:"}
    assert all("RCCL" in line["what"] and "NVLS" not in line["what"] for line in lines)


def test_gpus_with_unknown_paths_do_not_all_take_the_first_nic() -> None:
    found = ask("plan", "--topo", "azure-ndv5-mi300x", "--nodes", 16, "--tp", 8)["budget"]
    assert not any("sharing the NIC" in line["arithmetic"] for line in found["lines"])


def test_the_counts_are_those_that_nccl_opened() -> None:
    """The table is from NCCL's own host code, run over stand-ins for CUDA, NVML and verbs."""
    with (FIXTURES / "nccl-counts.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    for row in rows:
        found = ask("plan", *row["job"].split())["budget"]
        # Without NVLink, which NICs the rings take is up to NCCL's search.
        searched = "allreduce" in row["job"] and "NCCL_P2P_DISABLE=1" in row["job"]
        assert found["open_qps_per_nic"] == pytest.approx(
            int(row["open_qps_per_nic"]), rel=0.25 if searched else 0), row["job"]
        assert found["inferred"] or not searched


def warnings_of(*flags: object) -> Any:
    return {warning["id"]: warning for warning in ask(*PLAN, *flags)["warnings"]}


@pytest.mark.parametrize("stack", ["nccl", "rccl", "nvshmem", "deepep", "ucx"])
def test_a_newer_release_gets_the_newest_rules_as_inferred(stack: str) -> None:
    newer, newest = budget("--stack", f"{stack}@9.1"), budget("--stack", stack)
    assert all(newer[key] == newest[key] for key in ("open_qps_per_nic", "verdict"))
    assert all(line["inferred"] for line in newer["lines"])
    warnings = warnings_of("--nodes", 16, "--stack", f"{stack}@9.1")
    assert "9.1" in warnings["rules-inferred"]["message"]


def test_a_version_that_is_no_number_is_named() -> None:
    found = warnings_of("--nodes", 16, "--stack", "nccl@latest")
    assert '"latest" is not a version of NCCL' in found["no-rules"]["message"]


def test_an_assumed_limit_is_never_called_safe_and_half_of_it_is_near() -> None:
    assert all("real limit is unknown" in limit["text"] for limit in budget()["limits"])
    # 129 contexts x 513 is just over half of 131,072.
    job = ("--nodes", 64, "--stack", "deepep", "--message-size", "8K")
    assert ask(*PLAN, *job)["budget"]["verdict"] == "near"
    assert "--env NCCL_CROSS_NIC=0" in warnings_of(*job)["limit-near"]["remedy"]
    assert "limit-near" not in warnings_of(*job, "--max-qps", 262144)


@pytest.mark.parametrize("nodes, verdict", [(60, "near"), (128, "over")])
def test_an_alarm_for_tiny_messages_says_so_first(nodes: int, verdict: str) -> None:
    job = ("--nodes", nodes, "--env", "NCCL_PXN_DISABLE=1")
    warning = warnings_of(*job)[f"budget-{verdict}"]
    assert warning["message"].startswith("Only messages under")
    assert "--env NCCL_PXN_DISABLE=0" in warning["remedy"]
    assert "--message-size" not in json.dumps(ask(*PLAN, *job))
    assert warnings_of(*job, "--message-size", 8)[f"budget-{verdict}"]["message"].startswith("With")


def test_too_few_qps_give_one_share_everywhere_and_a_setting(tmp_path: Path) -> None:
    rows = [f"{2 ** power},{min(2 ** power, 8)}" for power in range(10) for _ in range(3)]
    (tmp_path / "curve.csv").write_text("\n".join(["qps,rate", *rows]))
    run("railmap", "fit", tmp_path / "curve.csv", "-o", tmp_path / "fitted.json")
    plan = ask(*PLAN, "--model", tmp_path / "fitted.json", "--nodes", 2, "-o", tmp_path / "plan")
    with (tmp_path / "plan/report-connections.csv").open() as table:
        (marker,) = [row for row in csv.DictReader(table) if row["series"] == "This job"]
    found = plan["budget"]
    assert (found["active_qps_per_nic"], found["verdict"]) == (2, "ok")
    assert found["retained"] == pytest.approx(2 / 8, abs=0.01)
    assert float(marker["share_of_peak"]) == pytest.approx(found["retained"], abs=1e-4)
    assert f"{int(100 * found['retained'] + 1e-6)}%" in found["summary"]
    assert "too few" in found["summary"]
    assert "NCCL_IB_QPS_PER_CONNECTION=4" in plan["sharding"]["advice"]
    assert ask(*PLAN, "--nodes", 2)["sharding"]["advice"] == ""


def test_half_of_an_hgx_board_is_no_tray_of_a_rack(tmp_path: Path) -> None:
    host = bare_metal(tmp_path)
    host.set_nvml(*(f"0000:{i}3:00.0 GPU-{i} -" + " switch" * 18 for i in range(1, 5)))
    found = ask("plan", "--nodes", 16, env=host.env)["budget"]
    assert found["open_qps_per_nic"] > 0
    assert not any("--nvlink-domain" in note for note in found["notes"])


def planned(job: str) -> dict[str, Any]:
    return dict(ask("plan", *job.split()))


@pytest.mark.parametrize("machine", ["oci-b200", "azure-ndv5-mi300x"])
def test_unpublished_paths_raise_no_alarm_and_are_inferred(machine: str) -> None:
    found = planned(f"--topo {machine} --nodes 128")["budget"]
    assert (found["verdict"], found["inferred"]) == ("ok", True)


def test_a_rack_without_its_nvlink_is_counted_as_hosts() -> None:
    off, apart = (planned(f"--topo azure-ndv6-gb200 --nodes 16 {more}")["budget"]
                  for more in ("--env NCCL_MNNVL_ENABLE=0", "--nvlink-domain 4"))
    assert off["open_qps_per_nic"] == apart["open_qps_per_nic"] > 0


def test_dc_past_its_published_pairs_is_no_pass_and_no_setting_to_paste() -> None:
    job = "--topo azure-ndv5 --stack nvshmem --env NVSHMEM_IB_ENABLE_IBGDA=1"
    for nodes, verdict in (128, "ok"), (512, "unknown"):
        dc = planned(f"{job} --nodes {nodes} --env NVSHMEM_IBGDA_NUM_RC_PER_PE=0")
        assert dc["budget"]["verdict"] == verdict
    assert "0" not in [each["value"] for each in planned(f"{job} --nodes 512")["settings"]]


@pytest.mark.parametrize("setting", ["NCCL_IB_HCA=mlx5_0", "NCCL_NET_GDR_LEVEL=PIX"])
def test_the_best_remedy_undoes_the_setting_that_is_the_cause(setting: str) -> None:
    job = f"--topo dgx-h100 --nodes 128 --env {setting}"
    best = planned(job)["budget"]["remedies"][0]["setting"]
    assert best.split("=")[0] == setting.split("=")[0]
    assert planned(f"{job} --env {best}")["verdict"] == "ok"


@pytest.mark.parametrize("line, qps", [
    ("srun --export=ALL,A=1,NCCL_IB_QPS_PER_CONNECTION=2 train", 2),
    ("srun --export 'ALL,NCCL_IB_QPS_PER_CONNECTION=2,PATH' train", 2),
    ("#SBATCH --export=NCCL_IB_QPS_PER_CONNECTION=2", 2),
    ("##SBATCH --export=NCCL_IB_QPS_PER_CONNECTION=2", 1),
    ("echo srun --export=NCCL_IB_QPS_PER_CONNECTION=2", 1),
])
def test_slurms_export_list_is_read(tmp_path: Path, line: str, qps: int) -> None:
    (tmp_path / "job.sh").write_text(f"{line}\nexport NCCL_DEBUG=WARN\n")
    assert budget("--env-file", tmp_path / "job.sh")["open_qps_per_nic"] == 15 * (2 * qps + 1)
