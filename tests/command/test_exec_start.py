"""Whatever its standard error and NCCL's files are, `railmap exec` starts the job as it was."""
import fcntl
import os
import resource
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from fake_host import flat_vm
from harness import ENV, ask, run

EXEC = ["railmap", "exec", "--"]  # with no launcher, it has a warning to print
STATE = ["sh", "-c", "ls /proc/$$/fd; grep flags /proc/$$/fdinfo/2; "
         "exec grep -E '^(SigPnd|ShdPnd|SigBlk|SigIgn)' /proc/self/status"]


def without_reader() -> None:
    reader, writer = os.pipe()
    os.dup2(writer, 2)
    os.close(reader)


def full_pipe() -> None:
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    os.dup2(writer, 2)
    os.dup2(reader, 0)


def file_at_its_limit() -> None:
    os.dup2(os.memfd_create("log"), 2)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def signals_held() -> None:
    without_reader()
    signal.signal(signal.SIGALRM, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGPIPE, signal.SIGALRM})


def output(command: list[str], prepare: Callable[[], Any]) -> str:
    return subprocess.run(command, env=ENV, preexec_fn=prepare, stdout=subprocess.PIPE, text=True,
                          timeout=60).stdout


@pytest.mark.parametrize("prepare", [
    without_reader, full_pipe, file_at_its_limit, signals_held, lambda: os.close(2),
    lambda: os.dup2(os.open("/dev/full", os.O_WRONLY), 2)])
def test_a_warning_that_cannot_be_written_changes_nothing(prepare: Callable[[], Any]) -> None:
    unwrapped = output(STATE, prepare)
    assert "SigIgn" in unwrapped and output(EXEC + STATE, prepare) == unwrapped


def test_a_library_that_prints_cannot_stop_the_job() -> None:
    talkative = ["env", "HWLOC_COMPONENTS_VERBOSE=1", "HWLOC_PLUGINS_VERBOSE=1"]
    assert "hwloc" in run(*talkative, "railmap", "show").stderr.lower()
    assert output(talkative + EXEC + ["echo", "ran"], without_reader) == "ran\n"


@pytest.mark.parametrize("prepare", [without_reader, file_at_its_limit])
def test_observe_keeps_the_jobs_status_if_its_report_is_lost(prepare: Callable[[], Any]) -> None:
    command = ["railmap", "observe", "--", "sh", "-c", "exit 7"]
    assert subprocess.run(command, env=ENV, preexec_fn=prepare, timeout=60).returncode == 7


def test_env_prints_its_exports_although_its_warning_has_no_reader() -> None:
    command = "env NCCL_IB_DISABLE=1 railmap env --topo azure-ndv5 --local-rank 0".split()
    assert "variable-kept" in run(*command).stderr
    assert "export UCX_NET_DEVICES=mlx5_ib0:1" in output(command, without_reader)


@pytest.mark.parametrize("kind", ["fifo", "/dev/zero", "/dev/ptmx", "/", "huge"])
def test_no_file_of_nccl_stops_a_command(tmp_path: Path, kind: str) -> None:
    host, path = flat_vm(tmp_path / "host", [0x21, 0x22]), tmp_path / kind
    os.mkfifo(tmp_path / "fifo")
    with open(tmp_path / "huge", "w") as huge:
        huge.truncate(1 << 36)
    host.link("etc/nccl.conf", path)
    env = host.env | {name: str(path) for name in ("NCCL_CONF_FILE", "NCCL_TOPO_FILE")}

    started = run(*EXEC, "echo", "ran", env=env | {"LOCAL_RANK": "0", "HWLOC_XMLFILE": str(path)})
    assert started.stdout == "ran\n" and "topology-file-unusable" in started.stderr
    assert ask("doctor", env=env, status=(0, 1))["checks"]
    assert run("railmap-probe", "peer", "-o", tmp_path / "run", env=env, status=(0, 3)).stdout


@pytest.mark.parametrize("name", ["NCCL_CONF_FILE", "NCCL_TOPO_FILE"])
def test_a_pipe_is_left_for_nccl(tmp_path: Path, name: str) -> None:
    env = flat_vm(tmp_path, [0x21, 0x22]).env | {"LOCAL_RANK": "0", name: "/dev/stdin"}
    assert run(*EXEC, "cat", env=env, stdin="NCCL_DEBUG=WARN\n").stdout == "NCCL_DEBUG=WARN\n"


def test_a_plan_may_come_through_a_pipe() -> None:
    script = "railmap exec --plan <(railmap plan --cpu-only --json) -- printenv RAILMAP_CPUS"
    wanted = ask("plan", "--cpu-only")["ranks"][0]["cpus"]
    assert run("bash", "-c", script, env={"LOCAL_RANK": "0"}).stdout == wanted + "\n"
