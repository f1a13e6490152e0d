"""Whose knee it is, and curves that were posted in different ways."""
import json
from pathlib import Path
from typing import Any

import pytest

from harness import ask, records, run, samples
from written_runs import Record, sweep, write_run

CPU_KNEE = 2400 * 0.1372 ** 0.25  # where 0.22 + 0.78 exp(-(q / 2400)^4) is 0.9
GPU_KNEE = 1656  # of the published curve
GPU_JOB = "--stack", "nvshmem", "--env", "NVSHMEM_IB_ENABLE_IBGDA=1"
FULL = "--preset", "full", "--nics", "mlx5_ib0", "--nodes", 4


def rehearse(folder: Path, *flags: object, command: str = "msgrate", machine: object = "azure-ndv5",
             status: int = 0) -> Any:
    return run("railmap-probe", command, "--simulate", machine, "-o", folder, *flags, status=status)


def ids(warnings: list[Record]) -> set[str]:
    return {warning["id"] for warning in warnings}


def warned(folder: Path) -> set[str]:
    return ids(records(folder, "note", kind="warning"))


def conclusion(folder: Path, probe: str = "msgrate") -> str:
    return str(records(folder, "note", id="knee", probe=probe)[-1]["message"])


def small_host(folder: Path, cores: int) -> Path:
    (folder / "host.xml").write_text(
        f'<system version="1"><cpu numaid="0" affinity="{2**cores - 1:08x}">'
        '<pci busid="0000:02:00.0" class="0x020700" link_speed="32 GT/s" link_width="16">'
        '<nic><net name="mlx5_0" port="1" speed="400000"/></nic></pci></cpu></system>')
    return folder / "host.xml"


def budget(model: Path, *job: object) -> Any:
    return ask("plan", "--topo", "azure-ndv5", "--model", model, "--nodes", 8, *job)


@pytest.fixture(scope="module")
def full(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("full")
    rehearse(folder, *FULL, command="campaign")
    return folder


@pytest.mark.parametrize("machine", ["azure-ndv5", "azure-ndv4", "azure-ndv2"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_healthy_nics_knee_is_its_own(tmp_path: Path, machine: str, seed: int) -> None:
    rehearse(tmp_path, "--seed", seed, "--noise", 0.04, machine=machine)
    curve, = ask("fit", tmp_path)["curves"]
    check = samples(tmp_path, variant="knee-check")[0]
    swept = samples(tmp_path, variant=None, qps=check["qps"])[0]

    assert (curve["knee_owner"], curve["sets_budget"]) == ("nic", True)
    assert check["qps"] > curve["knee"]["qps"]
    assert (2 * check["threads"], check["window"]) == (swept["threads"], swept["window"])
    assert "below the knee" in conclusion(tmp_path) and warned(tmp_path) <= {"cpu-limited"}


@pytest.mark.parametrize("threads, checked_with", [(1, 2), (8, 4)])
def test_a_slowing_loop_draws_a_knee_that_sets_no_budget(tmp_path: Path, threads: int,
                                                         checked_with: int) -> None:
    """1 / (1 + q / 900) is 0.9 at 100 QPs."""
    rehearse(tmp_path, "--threads", threads, "--fault", "slow-loop:900")
    model = ask("fit", tmp_path)
    curve, = model["curves"]

    assert {s["threads"] for s in samples(tmp_path, variant="knee-check")} == {checked_with}
    assert curve["knee"]["qps"] == pytest.approx(100, rel=0.3)
    assert (curve["knee_owner"], curve["sets_budget"]) == ("loop", False) and curve["caveat"]
    assert warned(tmp_path) == ids(model["warnings"]) == {"loop-knee", "cpu-limited"}
    assert "below the knee" not in conclusion(tmp_path)
    for text in conclusion(tmp_path), " ".join(run("railmap", "fit", tmp_path).stdout.split()):
        assert "may be the posting loop's, and not the NIC's" in text


def test_no_experiment_sets_the_budget_in_place_of_the_loops_knee(tmp_path: Path) -> None:
    rehearse(tmp_path, "--preset", "full", "--fault", "slow-loop:100")
    curves = ask("fit", tmp_path, "-o", tmp_path / "model.json")["curves"]

    assert len(curves) > 5 and not any(curve["sets_budget"] for curve in curves)
    assert curves[0]["knee_owner"] == "loop"
    assert budget(tmp_path / "model.json")["budget"]["verdict"] == "unknown"


def test_calibration_adds_threads_for_a_loop_that_slows(tmp_path: Path) -> None:
    """Chains of 16 give a thread 28.6 M msg/s, and a third of that at 1,024 QPs."""
    rehearse(tmp_path, "--burst", 16, "--fault", "slow-loop:512")
    curve, = ask("fit", tmp_path)["curves"]

    assert max(s["threads"] for s in samples(tmp_path)) >= 32
    assert curve["knee_owner"] == "nic" and curve["knee"]["qps"] > 0.9 * CPU_KNEE


@pytest.mark.parametrize("threads, limited", [(4, True), (32, False), (48, False)])
def test_the_users_threads_are_kept_and_their_limit_is_said(tmp_path: Path, threads: int,
                                                            limited: bool) -> None:
    """A thread posts 6.6 M msg/s, the NIC takes 152 M, and the node has 48 cores."""
    rehearse(tmp_path, "--threads", threads, "--qps", 256)

    assert {s["threads"] for s in samples(tmp_path)} == {threads}
    assert ("cpu-limited" in warned(tmp_path)) == limited


@pytest.mark.parametrize("limit", [("--threads", 1), ("--window", 64)])
def test_a_flat_curve_at_the_loads_limit_sets_no_budget(tmp_path: Path,
                                                        limit: tuple[str, int]) -> None:
    """Neither load reaches the 33 M msg/s that the NIC keeps at any count."""
    assert limit[0] in rehearse(tmp_path, *limit).stdout
    curve, = ask("fit", tmp_path, "-o", tmp_path / "model.json")["curves"]

    assert curve["knee"] is None and "may hide the NIC's knee" in curve["caveat"]
    assert budget(tmp_path / "model.json")["budget"]["verdict"] == "unknown"


def test_a_limited_curve_passes_no_job_beyond_the_real_knee(tmp_path: Path) -> None:
    rehearse(tmp_path, "--threads", 12)
    curve, = ask("fit", tmp_path, "-o", tmp_path / "model.json")["curves"]
    plan = budget(tmp_path / "model.json", "--nodes", 750)

    assert CPU_KNEE < plan["budget"]["active_qps_per_nic"] < 0.7 * curve["knee"]["qps"]
    assert plan["budget"]["verdict"] == "near" and "cpu-limited" in ids(plan["warnings"])


def test_a_check_far_past_the_knee_confirms_nothing(tmp_path: Path) -> None:
    rehearse(tmp_path, "--threads", 16, "--fault", "slow-loop:9000", "--qps", "32,64,128,256,4096")

    assert ask("fit", tmp_path)["curves"][0]["knee_owner"] == "unconfirmed"


def test_a_limited_sweep_does_not_spoil_its_repeat(tmp_path: Path) -> None:
    rehearse(tmp_path / "few", "--threads", 1, "--fault", "slow-loop:900")
    rehearse(tmp_path / "enough")
    curve, = ask("fit", tmp_path / "few", tmp_path / "enough")["curves"]

    assert curve["knee"]["qps"] == pytest.approx(CPU_KNEE, rel=0.08)
    assert (curve["knee_owner"], curve["cpu_limited"]) == ("nic", False)


def test_a_gpu_sweep_without_its_check_sets_no_budget(full: Path, tmp_path: Path) -> None:
    lines = (full / "samples.jsonl").read_text().splitlines(keepends=True)
    (tmp_path / "samples.jsonl").write_text(
        "".join(line for line in lines if not ("knee-check" in line and "gpurate" in line)))
    curves = ask("fit", tmp_path)["curves"]

    assert [c["sets_budget"] for c in curves if c["conditions"]["experimental"]] == [False]


def test_a_figure_says_whose_knee_it_may_be_and_how_its_curves_differ(tmp_path: Path) -> None:
    rehearse(tmp_path / "a", "--threads", 1, "--fault", "slow-loop:900")
    rehearse(tmp_path / "b", "--direction", "one-way")
    said = run("railmap", "plot", "a", "b", "--poster", "both", cwd=tmp_path).stderr
    figure = (tmp_path / "curve.svg").read_text()

    assert "the knee may be the loop" in figure and "b, one-way" in figure
    assert "a has no curve that a GPU posted" in said


def test_one_core_cannot_confirm_a_knee(tmp_path: Path) -> None:
    rehearse(tmp_path / "run", "--fault", "slow-loop:900", machine=small_host(tmp_path, 1))
    model = ask("fit", tmp_path / "run", "-o", tmp_path / "model.json")

    assert model["curves"][0]["knee_owner"] == "unconfirmed"
    assert "knee-unconfirmed" in warned(tmp_path / "run") & ids(model["warnings"])
    assert "knee-unconfirmed" in ids(budget(tmp_path / "model.json")["warnings"])


def test_a_run_cut_before_its_check_is_unconfirmed_until_it_is_resumed(tmp_path: Path) -> None:
    rehearse(tmp_path)
    whole = samples(tmp_path)
    lines = (tmp_path / "samples.jsonl").read_text().splitlines(keepends=True)
    first = next(i for i, line in enumerate(lines) if "knee-check" in line)
    (tmp_path / "samples.jsonl").write_text("".join(lines[:first]))
    assert ask("fit", tmp_path)["curves"][0]["knee_owner"] == "unconfirmed"

    run("railmap-probe", "msgrate", "--resume", tmp_path)

    assert ask("fit", tmp_path)["curves"][0]["knee_owner"] == "nic"
    assert [(s["qps"], s["threads"]) for s in samples(tmp_path)] == [
        (s["qps"], s["threads"]) for s in whole]


@pytest.mark.parametrize("swept, checked, gain, owner", [
    (8, 4, 1, "nic"), (8, 4, 0.9, "nic"), (8, 4, 0.8, "unconfirmed"), (8, 4, 0.5, "loop"),
    (1, 2, 1, "nic"), (1, 2, 2, "loop"), (1, 1, 1, "unconfirmed")])
def test_the_owner_follows_from_the_samples(tmp_path: Path, swept: int, checked: int, gain: float,
                                            owner: str) -> None:
    rows = sweep(700, posting="direct", threads=swept)
    rows += [row | {"variant": "knee-check", "threads": checked,
                    "msgs_per_s": gain * row["msgs_per_s"]} for row in rows if row["qps"] == 1024]
    curve, = ask("fit", write_run(tmp_path / "run", rows))["curves"]

    assert (curve["knee_owner"], curve["sets_budget"]) == (owner, owner != "loop")


def test_a_run_from_before_the_check_is_not_doubted(tmp_path: Path) -> None:
    model = ask("fit", write_run(tmp_path / "run", sweep(700, threads=1)))

    assert model["curves"][0]["knee_owner"] == "unchecked" and model["curves"][0]["sets_budget"]
    assert not model["warnings"]


@pytest.mark.parametrize("flags, largest", [((), 8192), (("--threads", 1), 16384),
                                            (("--max-qps", 16384), 16384)])
def test_a_quick_campaign_opens_the_most_qps_only_if_it_has_no_knee_yet(
        tmp_path: Path, flags: tuple[object, ...], largest: int) -> None:
    rehearse(tmp_path, "--probes", "msgrate", *flags, command="campaign", status=3)

    assert max(s["qps"] for s in samples(tmp_path)) == largest


def test_full_ends_with_the_gpus_sweep_and_keeps_the_cpus_first(full: Path) -> None:
    model = json.loads((full / "fitted.json").read_text())
    gpu, = [curve for curve in model["curves"] if curve["conditions"]["poster"] == "gpu"]
    posted = samples(full, poster="gpu")

    assert [s for s in samples(full) if s["probe"] != "collective"][-len(posted):] == posted
    assert {(s["posting"], s["memory"]) for s in posted} == {("gpu", "numa0")}
    assert all(s["window"] >= 512 * s["threads"] for s in posted)
    assert model["curves"][0]["knee"]["qps"] == pytest.approx(CPU_KNEE, rel=0.06)
    assert gpu["knee"]["qps"] == pytest.approx(GPU_KNEE, rel=0.06) and gpu["knee_owner"] == "nic"
    assert ids(model["warnings"]) == {"gpu-poster-experimental"}
    assert "experimental" in conclusion(full, "gpurate")


@pytest.mark.parametrize("job, on_gpu", [((), False), (GPU_JOB, True)])
def test_a_job_is_judged_by_its_own_posters_curve(full: Path, job: tuple[str, ...],
                                                  on_gpu: bool) -> None:
    plan = budget(full / "fitted.json", *job)

    assert ("posted by a GPU (experimental)" in json.dumps(plan["budget"])) == on_gpu
    assert ("gpu-poster-experimental" in ids(plan["warnings"])) == on_gpu


def test_a_gpus_curve_alone_cannot_judge_a_cpus_job(tmp_path: Path) -> None:
    rehearse(tmp_path, "--poster", "gpu")
    ask("fit", tmp_path, "-o", tmp_path / "model.json")

    assert budget(tmp_path / "model.json")["budget"]["verdict"] == "unknown"
    assert budget(tmp_path / "model.json", *GPU_JOB)["budget"]["verdict"] != "unknown"


@pytest.mark.parametrize("midway", [False, True])
def test_a_failing_gpu_poster_costs_a_campaign_only_that_sweep(full: Path, tmp_path: Path,
                                                               midway: bool) -> None:
    end_s = records(full, "note", id="duration")[0]["value"]
    sweep_s = records(full, "note", kind="done", probe="gpurate")[0]["value"]
    at_s = end_s - sweep_s / 3 if midway else 0
    rehearse(tmp_path, *FULL, "--fault", f"failing-gpu-poster:node002:{at_s:.0f}s",
             command="campaign")

    assert warned(tmp_path) == {"gpu-poster-failed"} and not records(tmp_path, "failure")
    assert bool(samples(tmp_path, poster="gpu")) == midway
    assert not records(tmp_path, "note", kind="summary", probe="gpurate")
    assert records(tmp_path, "note", kind="done", probe="gpurate")[0]["value"] < (
        sweep_s * 0.8 if midway else 1)
    assert len(samples(tmp_path, probe="shard")) == len(samples(full, probe="shard"))


def test_a_gpu_poster_that_was_asked_for_and_fails_gives_the_cause(tmp_path: Path) -> None:
    failed = rehearse(tmp_path / "a", "--poster", "gpu", "--fault", "failing-gpu-poster:node001",
                      status=3)
    absent = rehearse(tmp_path / "b", "--poster", "gpu", machine=small_host(tmp_path, 4), status=3)

    assert failed.stderr.count("node001 mlx5_ib0: the GPU could not post") == 1
    assert "no GPU" in absent.stdout + absent.stderr


def test_failed_direct_posting_is_said_once(tmp_path: Path) -> None:
    rehearse(tmp_path, "--nodes", 4, "--fault", "failing-direct:node001",
             "--fault", "failing-direct:node003:30s")
    warning, = records(tmp_path, "note", kind="warning")

    assert warning["id"] == "direct-posting-failed" and "node001 mlx5_ib0" in warning["message"]
    assert {s["posting"] for s in samples(tmp_path, host="node003")} == {"direct", "calls"}


@pytest.mark.parametrize("share", [0.5, 0.85])
@pytest.mark.parametrize("earlier", [{"posting": "direct"}, {}])
@pytest.mark.parametrize("repeated", [True, False])
def test_a_change_of_posting_draws_no_knee(tmp_path: Path, share: float, earlier: Record,
                                           repeated: bool) -> None:
    flat = [row for row in sweep(10**6) if row["qps"] <= 8192]
    rows = [row | earlier for row in flat if row["qps"] <= 256]
    rows += [row | {"posting": "calls", "msgs_per_s": share * row["msgs_per_s"]} for row in flat
             if row["qps"] > 256 or repeated and row["qps"] == 256]
    curve, = ask("fit", write_run(tmp_path / "run", rows))["curves"]

    assert curve["knee"] is None and curve["nic_count"] == 1


def test_a_pair_that_is_slow_only_on_verbs_is_not_called_slow(tmp_path: Path) -> None:
    rehearse(tmp_path, "--nodes", 6, "--fault", "failing-direct:node001",
             "--fault", "slow-msgrate:node001:0.5")

    assert "slow-msgrate" not in warned(tmp_path)
