"""`railmap observe` with no RDMA device: what passes through, and counters that a command moves."""
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any

import pytest

from fake_host import bare_metal
from harness import ENV, ask, refusal, run

GIB = 1 << 30


def test_input_output_and_exit_status_pass_through() -> None:
    done = run("railmap", "observe", "--", "sh", "-c", "cat; echo warning >&2; exit 7",
               stdin="hello\n", status=7)
    assert done.stdout == "hello\n" and done.stderr.startswith("warning\nrailmap observe:")


def test_death_by_a_signal_passes_through() -> None:
    run("railmap", "observe", "--", "sh", "-c", "kill -USR1 $$", status=-signal.SIGUSR1)


def test_a_signal_reaches_the_command() -> None:
    script = "trap 'exit 9' TERM; echo ready; for i in $(seq 200); do sleep 0.05; done"
    with subprocess.Popen(["railmap", "observe", "--", "sh", "-c", script], env=ENV, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == "ready\n"
        process.terminate()
        assert "railmap observe:" in process.communicate()[1]
    assert process.returncode == 9


def test_a_missing_command_has_a_shells_status() -> None:
    assert "cannot run" in run("railmap", "observe", "--", "/no/such", status=127).stderr


def test_only_the_first_rank_of_a_host_reports() -> None:
    errors = [run("railmap", "observe", "--", "true",
                  env={"LOCAL_RANK": rank, "LOCAL_WORLD_SIZE": "2"}).stderr for rank in "01"]
    assert "railmap observe:" in errors[0] and errors[1] == ""


def test_the_prediction_is_the_plans() -> None:
    job = ["--topo", "azure-ndv5", "--nodes", "128"]
    seen = json.loads(run("railmap", "observe", "--json", *job, "--", "true").stdout)
    assert seen["predicted_qps"] == ask("plan", *job)["budget"]["open_qps_per_nic"] == 3 * 127


def test_a_bad_job_is_refused_before_the_command_runs(tmp_path: Path) -> None:
    assert "--nodes" in refusal("observe", "--stack", "ucx", "--", "touch", tmp_path / "ran")
    assert not (tmp_path / "ran").exists()


def observe(folder: Path, sent: list[int], ipoib: int, status: int) -> Any:
    """Runs a command that moves the counters of a host with four rails by so many bytes."""
    host = bare_metal(folder)
    host.write("sys/class/net/ib0", type=32)
    ports = [host.write(f"sys/class/infiniband/mlx5_{i}/ports/1/counters", port_xmit_data=1000)
             for i in range(4)]
    moves = [f"echo {1000 + size // 4} > {port}/port_xmit_data" for size, port in zip(sent, ports)]
    interface = host.write("sys/class/net/ib0/statistics", tx_bytes=0)
    moves.append(f"echo {ipoib} > {interface}/tx_bytes")
    run("railmap", "observe", "--strict", "-o", folder / "seen.json", "--", "sh", "-c",
        ";".join(moves), env=host.env, status=status)
    return json.loads((folder / "seen.json").read_text())


@pytest.mark.parametrize("sent, ipoib, findings", [
    ([GIB, GIB, GIB, 5 * GIB], 0, []),
    ([GIB, GIB, 0, GIB], 0, ["idle-rail"]),
    ([GIB, 0, 0, 0], GIB, ["ipoib-traffic"]),
    ([4096, 0, 0, 0], 4096, []),
])
def test_the_rails_shares_come_from_their_counters(tmp_path: Path, sent: list[int], ipoib: int,
                                                   findings: list[str]) -> None:
    seen = observe(tmp_path, sent, ipoib, status=len(findings))
    rails = [nic for nic in seen["nics"] if nic["rail"]]
    assert [nic["sent_bytes"] for nic in rails] == sent and seen["ipoib_bytes"] == ipoib
    assert [nic["share"] for nic in rails] == pytest.approx([size / sum(sent) for size in sent])
    assert [finding["id"] for finding in seen["findings"]] == findings


@pytest.mark.parametrize("ends, duration, words", [
    (False, "0.1", "no RDMA device open"), (True, "60", "ended before")])
def test_a_running_process_without_rdma_is_no_pass(ends: bool, duration: str, words: str) -> None:
    with subprocess.Popen(["sh", "-c", "read line"], stdin=subprocess.PIPE) as process:
        command = ["railmap", "observe", "--pid", str(process.pid), "--duration", duration]
        with subprocess.Popen([*command, "--json"], env=ENV, stdout=subprocess.PIPE) as watcher:
            if ends:
                while "nanosleep" not in Path(f"/proc/{watcher.pid}/wchan").read_text():
                    assert watcher.poll() is None
                process.kill()
            answer = json.loads(watcher.communicate()[0])
        assert (process.poll() is None) != ends
    assert watcher.returncode == 3
    assert any(words in warning["message"] for warning in answer["warnings"])


def test_a_process_that_cannot_be_watched_is_refused() -> None:
    assert "no process 2147483647" in refusal("observe", "--pid", 2**31 - 1)
    for words in [], ["--pid", "1", "--", "true"], ["--duration", "1", "--", "true"]:
        assert "either" in refusal("observe", *words)


@pytest.mark.skipif(os.geteuid() != 0, reason="it starts a process as another user")
def test_another_users_process_is_refused() -> None:
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=65534, cwd="/") as process:
        done = run("setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-all", "railmap", "observe",
                   "--pid", process.pid, status=2)
    assert "another user's" in done.stderr
