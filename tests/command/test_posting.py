"""Each way of posting, on the software NIC. The kernel runs on CPU threads: no GPU is tested."""
import json
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

import pytest

from fake_host import behind_switch
from harness import BUILD, ENV, ask, records, run, samples
from soft_nic import TEST_CUDA_PROBE, mpirun, needs_mpi, needs_verbs, plain_host, soft_nic

pytestmark = needs_verbs
needs_kernel = pytest.mark.skipif(not (BUILD / "probes/engine/kernel.fatbin").exists(),
                                  reason="built without nvcc")
WAYS = ["list", "calls", "direct", pytest.param("gpu", marks=needs_kernel)]
ON_GPU = (TEST_CUDA_PROBE, "msgrate", "--poster", "gpu")
BRIEF = ("--threads", 2, "--window", 300, "--duration", 0.005, "--repeats", 1)


def gpu_host(root: Path, kernel: str = "blocking", **knobs: object) -> dict[str, str]:
    host = plain_host(root)
    host.add_gpu(chain := behind_switch(0x10, 0), 0)
    if kernel != "blocking":  # as software RDMA it tolerates the pauses of threads in real time
        host.write("sys/class/infiniband/mlx5_0", parent="lo")
    env = soft_nic(host, **knobs) | {"TEST_CUDA_GPUS": chain[-1], "TEST_CUDA_KERNEL": kernel}
    if "hangs" in kernel:  # what such a kernel holds is never freed
        env["ASAN_OPTIONS"] += ":detect_leaks=0"
    return env


def swept(folder: Path, way: str, most_qps: int, cache: int) -> Any:
    probe = ON_GPU if way == "gpu" else ("railmap-probe", "msgrate", "--post", way)
    run(*probe, "--threads", 1, "--max-qps", most_qps, "--duration", 0.02, "--repeats", 2,
        "--no-verify", "-o", folder / "run", env=gpu_host(folder / "host", cache=cache, no_copy=1))
    run("railmap", "fit", folder / "run", "-o", folder / "model.json")
    assert {sample["posting"] for sample in samples(folder / "run")} == {way}
    return json.loads((folder / "model.json").read_text())["curves"][0]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("cache", [230, 1700])
def test_a_planted_knee_is_found(tmp_path: Path, way: str, cache: int) -> None:
    curve = swept(tmp_path, way, 4096, cache)

    assert curve["knee"]["qps"] == pytest.approx(cache, rel=0.06)
    assert curve["knee_owner"] == "nic"


@pytest.mark.parametrize("way", WAYS)
def test_none_is_found_where_none_is_planted(tmp_path: Path, way: str) -> None:
    curve = swept(tmp_path, way, 16384, 0)

    assert curve["knee"] is None and curve["points"][-1]["qps"] == 16384
    assert curve["peak_rate"] == pytest.approx(1e5, rel=0.02)


@needs_mpi
@pytest.mark.parametrize("fault, posting", [({}, "direct"), ({"deaf_to_direct": 1}, "calls")])
def test_a_clusters_verdict_does_not_rest_on_direct_posting(
        tmp_path: Path, fault: dict[str, int], posting: str) -> None:
    hosts = [soft_nic(plain_host(tmp_path / name), **fault) for name in "ab"]
    folder = tmp_path / "run"
    mpirun(hosts, "railmap-probe", "campaign", "--probes", "pairs,msgrate", "--max-qps", 16,
           "--duration", 0.01, "-o", folder)

    assert {(sample["probe"], sample["posting"]) for sample in samples(folder)} == {
        ("pairs", "calls"), ("msgrate", posting)}
    assert len(records(folder, "note", id="direct-posting-failed")) == len(fault)
    assert ask("diagnose", folder)["verdict"] == "pass"


@needs_kernel
@pytest.mark.parametrize("settings, posting", [({"TEST_CUDA_LANES": "3"}, "gpu"),
                                               ({"TEST_CUDA_NO_IO": "1"}, "gpu-cpu-doorbell")])
@pytest.mark.parametrize("load", [(), ("--op", "read", "--burst", 3, "--size", 100)])
def test_the_kernels_lanes_deliver_what_it_reports(
        tmp_path: Path, settings: dict[str, str], posting: str, load: tuple[object, ...]) -> None:
    done = run(*ON_GPU, *BRIEF, *load, "--qps", "1,3,200,700", "-o", tmp_path / "run",
               env=gpu_host(tmp_path / "host", "threads", msgs_per_s=0, report=1) | settings)
    measured = samples(tmp_path / "run")
    executed = int(done.stderr.split("executed ")[1].split(",")[0])

    assert {(s["poster"], s["posting"], s["verified"]) for s in measured} == {
        ("gpu", posting, True)}
    assert executed > sum(s["msgs_per_s"] * s["elapsed_s"] for s in measured) > 904
    assert "experimental" in done.stdout + done.stderr


@needs_kernel
@pytest.mark.parametrize("kernel, knobs, cause", [
    ("blocking", {"dead_levels": 1}, "nothing completed for"),
    ("blocking", {"dead_levels": 1, "no_retries": 1}, "retry counter exceeded (vendor code 0x81)"),
    ("blocking", {"corrupt": 1}, "delivered bytes are wrong"),
    ("blocking", {"vendor": 0x14e4}, "only to an mlx5 device"),
    ("hangs", {}, "kernel does not run"),
    ("faults", {}, "illegal memory access"),
])
def test_a_failure_under_the_kernel_has_its_cause_and_blames_no_port(
        tmp_path: Path, kernel: str, knobs: dict[str, int], cause: str) -> None:
    done = run(*ON_GPU, *BRIEF, "--qps", 4, "--stall-timeout", 2, "-o", tmp_path / "run", status=3,
               env=gpu_host(tmp_path / "host", kernel, **knobs))

    assert cause in done.stderr
    assert not samples(tmp_path / "run") and not records(tmp_path / "run", "note", kind="finding")


@needs_kernel
@pytest.mark.parametrize("kernel", ["threads", "hangs"])
def test_an_interrupt_ends_the_probe_whatever_the_kernel_does(tmp_path: Path, kernel: str) -> None:
    command = [*ON_GPU, "--threads", 1, "--window", 8, "--qps", 4, "--duration", 600,
               "-o", tmp_path]
    probe = subprocess.Popen(list(map(str, command)), stderr=subprocess.PIPE, text=True,
                             env=ENV | gpu_host(tmp_path / "host", kernel)
                             | {"TEST_CUDA_LAUNCHED": str(tmp_path / "launched")})
    try:
        while not (tmp_path / "launched").exists() and probe.poll() is None:
            time.sleep(0.02)
        probe.send_signal(signal.SIGINT)
        said = probe.communicate(timeout=60)[1]
    finally:
        probe.kill()

    assert probe.returncode == 3 and "cut short by Ctrl-C" in said


@needs_kernel
def test_a_host_that_cannot_run_more_threads_still_gives_its_sweep(tmp_path: Path) -> None:
    """Calibration and the knee's check try two threads, and the second gets no CQ."""
    run(*ON_GPU, "--threads", 1, "--max-qps", 512, "--duration", 0.01, "--repeats", 1,
        "-o", tmp_path, env=gpu_host(tmp_path / "host", cache=100, most_cqs=1))
    curve, = ask("fit", tmp_path)["curves"]

    assert curve["points"][-1]["qps"] == 512 and curve["knee_owner"] == "unconfirmed"


@needs_kernel
def test_a_kernel_that_hangs_beside_another_is_reported_from_the_calibration_too(
        tmp_path: Path) -> None:
    done = run(*ON_GPU, "--qps", 8, "--duration", 0.2, "--stall-timeout", 2, "-o", tmp_path,
               env=gpu_host(tmp_path / "host", "second-hangs"), status=3)

    assert "kernel does not run" in done.stderr
