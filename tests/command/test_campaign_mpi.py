"""The campaign under a real mpirun, whose ranks pose as hosts with a software NIC each."""
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import CAMPAIGN, ENV, ask, records, run, samples
from soft_nic import mpirun_command, needs_mpi, plain_host, soft_nic

BRIEF = ["--no-verify", "--duration", "0.02", "--repeats", "1", "--threads", "1", "--qps", "1,2"]
STEPS = ["--probes", "pairs,msgrate"]

pytestmark = needs_mpi


def host(folder: Path, name: str = "a", nics: int = 1, state: str = "4: ACTIVE") -> dict[str, str]:
    """Signals need real time. A `parent` makes the NIC software RDMA, which tolerates load."""
    fake = plain_host(Path(tempfile.mkdtemp(dir=folder)), nics=nics)
    if nics:
        fake.write("sys/class/infiniband/mlx5_0", parent="lo")
        fake.set_port("mlx5_0", state=state)
    return soft_nic(fake, virtual_clock=0, no_copy=1, gbps=0, msgs_per_s=0) | {
        "RAILMAP_HOST_NAME": name}


def launch(folder: Path, hosts: str, *flags: object) -> list[str]:
    """One rank for each letter, on the host of that name. Each leaves its id in RANK.pid."""
    return mpirun_command([host(folder, name) for name in hosts], "sh", "-c",
                          'echo $$ > $OMPI_COMM_WORLD_RANK.pid; exec "$0" "$@"', CAMPAIGN, *flags)


def wait_until(condition: Callable[[], object]) -> None:
    """The limit only keeps a hang from blocking the test run."""
    for _ in range(5000):
        if condition():
            return
        time.sleep(0.02)
    raise TimeoutError("the campaign did not get that far")


@contextmanager
def under_way(folder: Path, command: list[str],
              env: dict[str, str] | None = None) -> Iterator[subprocess.Popen[str]]:
    """A campaign that has written its first sample to folder/run."""
    file = folder / "run/samples.jsonl"
    with subprocess.Popen(command, cwd=folder, env=ENV | (env or {}), stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        try:
            wait_until(lambda: job.poll() is not None
                       or file.exists() and '"sample"' in file.read_text())
            yield job
        finally:
            job.terminate()


def signal_rank(folder: Path, rank: int, number: int) -> None:
    os.kill(int((folder / f"{rank}.pid").read_text()), number)


def silent_hosts(folder: Path) -> list[str]:
    return [note["host"] for note in records(folder / "run", "note", kind="silent")]


def slow_campaign(folder: Path, hosts: str, *flags: object) -> list[str]:
    return launch(folder, hosts, *BRIEF, *STEPS, "--duration", 0.2, "-o", "run", *flags)


def test_one_rank_works_on_each_host(tmp_path: Path) -> None:
    done = run(*launch(tmp_path, "aabba", *BRIEF, *STEPS, "-o", "run"), cwd=tmp_path, status=(0, 1))
    assert [record["host"] for record in records(tmp_path / "run", "host")] == ["a", "b"]
    assert all("doctor" in record["details"] for record in records(tmp_path / "run", "host"))
    assert {sample["peers"][0] for sample in samples(tmp_path / "run", probe="msgrate")} == {
        "b:mlx5_0"}
    assert done.stdout.count("Report: run/report.html") == 1 and "MPI_ABORT" not in done.stderr


def test_open_mpi_s_own_file_may_exclude_interfaces(tmp_path: Path) -> None:
    (tmp_path / ".openmpi").mkdir()
    (tmp_path / ".openmpi/mca-params.conf").write_text("btl_tcp_if_exclude = docker0\n")
    over_tcp = {"HOME": str(tmp_path), "OMPI_MCA_btl": "tcp,self"}
    run(*launch(tmp_path, "ab", *BRIEF, "--probes", "msgrate", "-o", "run"), cwd=tmp_path,
        env=over_tcp, status=(0, 3))
    assert {sample["peers"][0] for sample in samples(tmp_path / "run")} == {"b:mlx5_0"}


def test_a_mistake_is_reported_once(tmp_path: Path) -> None:
    assert run(*launch(tmp_path, "abb", "--preste", "quick"), cwd=tmp_path,
               status=2).stderr.count("did you mean --preset?") == 1


def test_ranks_that_cannot_see_each_other_are_refused(tmp_path: Path) -> None:
    step = {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "4", "ASAN_OPTIONS": "detect_leaks=0"}
    error = run(CAMPAIGN, env=step, cwd=tmp_path, status=2).stderr
    assert "srun started 4 processes, but MPI sees 1" in error and "--mpi=pmix" in error


def test_a_stopped_rank_is_named_and_the_others_finish(tmp_path: Path) -> None:
    with under_way(tmp_path, slow_campaign(tmp_path, "abc", "--deadline", 4)) as job:
        signal_rank(tmp_path, 1, signal.SIGSTOP)
        output = job.communicate(timeout=90)[0]
    assert job.returncode in (1, 3) and silent_hosts(tmp_path) == ["b"], output
    assert len(records(tmp_path / "run", "note", kind="done")) == 2
    assert (tmp_path / "run/report.html").exists()


@pytest.mark.parametrize("ranks, pause_s, deadline_s", [
    ([0, 1, 2], 9, 4), ([0], 5, 4), ([1], 1, 4), ([1], 9, 20)])
def test_a_pause_gives_no_failure_and_no_silent_host(tmp_path: Path, ranks: list[int],
                                                     pause_s: int, deadline_s: int) -> None:
    """With a stall timeout of 1 s, the coordinator allows a step between 6 and 9 s."""
    flags = "--probes", "pairs", "--stall-timeout", 1, "--deadline", deadline_s
    with under_way(tmp_path, slow_campaign(tmp_path, "abc", *flags)) as job:
        for number in signal.SIGSTOP, signal.SIGCONT:
            for rank in ranks:
                signal_rank(tmp_path, rank, number)
            time.sleep(pause_s * (number == signal.SIGSTOP))
        output = job.communicate(timeout=90)[0]
    assert records(tmp_path / "run", "note", kind="done"), output
    assert not silent_hosts(tmp_path) and not records(tmp_path / "run", "failure")
    assert max(sample["elapsed_s"] for sample in samples(tmp_path / "run")) < pause_s


def test_hosts_that_give_up_on_a_frozen_first_host_are_not_blamed(tmp_path: Path) -> None:
    with under_way(tmp_path, slow_campaign(tmp_path, "abc", "--deadline", 2)) as job:
        signal_rank(tmp_path, 0, signal.SIGSTOP)
        output = job.communicate(timeout=90)[0]
    wait_until((tmp_path / "run/report.html").exists)
    assert "the first host, which writes the run, has been silent" in output
    assert not silent_hosts(tmp_path) and not records(tmp_path / "run", "failure")


def test_a_resume_tests_a_silent_host_that_answers_again(tmp_path: Path) -> None:
    flags = "--probes", "pairs", "--duration", 0.05, "--deadline", 2
    with under_way(tmp_path, slow_campaign(tmp_path, "abcd", *flags)) as job:
        signal_rank(tmp_path, 3, signal.SIGSTOP)
        job.communicate(timeout=90)
    assert ask("diagnose", tmp_path / "run", status=(1, 3))["bad_hosts"].count("d") == 1
    before = samples(tmp_path / "run")

    run(*launch(tmp_path, "abcd", "--resume", "run"), cwd=tmp_path, status=(0, 1, 3))
    answer = ask("diagnose", tmp_path / "run", status=(0, 1, 3))
    assert "silent-host" not in {finding["id"] for finding in answer["findings"]}
    assert "host-returned" in {warning["id"] for warning in answer["warnings"]}
    assert "not every host kept answering" not in (tmp_path / "run/report.md").read_text()
    assert {sample["peers"][0] for sample in samples(tmp_path / "run")[len(before):]
            if sample["host"] == "d"} >= {"a:mlx5_0", "b:mlx5_0", "c:mlx5_0"}


def test_a_dead_rank_is_named_and_a_resume_goes_on_without_it(tmp_path: Path) -> None:
    with under_way(tmp_path, slow_campaign(tmp_path, "abc")) as job:
        signal_rank(tmp_path, 2, signal.SIGKILL)
        output = job.communicate(timeout=90)[0]
    wait_until((tmp_path / "run/report.html").exists)
    assert silent_hosts(tmp_path) == ["c"], output
    before = samples(tmp_path / "run")

    assert "and not on d" in run(*launch(tmp_path, "ad", "--resume", "run"), cwd=tmp_path,
                                 status=2).stderr
    run(*launch(tmp_path, "ba", "--resume", "run"), cwd=tmp_path, status=(1, 3))
    after = samples(tmp_path / "run")
    assert after[:len(before)] == before and samples(tmp_path / "run", probe="msgrate")
    assert "c" not in {sample["host"] for sample in after[len(before):]}
    assert silent_hosts(tmp_path) == ["c"]


def test_sigterm_to_the_launcher_ends_in_a_report_and_blames_nobody(tmp_path: Path) -> None:
    with under_way(tmp_path, slow_campaign(tmp_path, "ab", "--soak", "10m")) as job:
        job.terminate()
        job.communicate(timeout=90)
    wait_until((tmp_path / "run/report.html").exists)
    assert not silent_hosts(tmp_path) and not records(tmp_path / "run", "failure")
    assert {note["probe"] for note in records(tmp_path / "run", "note", id="stopped")} == {
        "pairs", "msgrate"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_campaign_that_is_ended_mid_transfer_leaves_a_report(tmp_path: Path,
                                                               number: int) -> None:
    command = [str(CAMPAIGN), *BRIEF, "--probes", "msgrate", "--repeats", "500", "-o", "run"]
    with under_way(tmp_path, command, host(tmp_path)) as job:
        job.send_signal(number)
        output = job.communicate(timeout=90)[0]
    assert job.returncode == (3 if number == signal.SIGINT else -number)
    assert "INCOMPLETE" in output and (tmp_path / "run/report.html").exists()
    assert not silent_hosts(tmp_path) and not records(tmp_path / "run", "failure")


def test_the_time_limit_cuts_a_transfer_short(tmp_path: Path) -> None:
    run(CAMPAIGN, *BRIEF, "--probes", "msgrate", "--duration", "1h", "--time-limit", 2, "-o",
        "run", env=host(tmp_path), cwd=tmp_path, status=3)
    assert records(tmp_path / "run", "note", id="time-limit") and not silent_hosts(tmp_path)


def test_a_port_that_is_down_is_one_message_and_no_run(tmp_path: Path) -> None:
    error = run(CAMPAIGN, env=host(tmp_path, state="1: DOWN"), cwd=tmp_path, status=3).stderr
    assert "mlx5_0" in error and "down" in error and not (tmp_path / "runs").exists()


def test_with_no_device_only_a_dry_run_works(tmp_path: Path) -> None:
    none = host(tmp_path, nics=0)
    error = run(CAMPAIGN, env=none, cwd=tmp_path, status=3).stderr
    assert "no RDMA device" in error and "--simulate" in error
    assert "[simulated] This would take" in run(CAMPAIGN, "--dry-run", env=none).stdout
    assert not (tmp_path / "runs").exists()
