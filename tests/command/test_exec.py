"""`railmap exec` and `railmap env`: real binding, under each launcher's variables."""
import json
import shutil
from pathlib import Path
from typing import Any

import pytest

from harness import ask, refusal, run
from ranks import CPUS, SHOW_CPUS, cpu_set, masks, needs_two_cores

pytestmark = needs_two_cores

EXEC = ("railmap", "exec", "--cpu-only", "--")
NDV5 = ("--topo", "azure-ndv5")
LAUNCHERS = {
    "torchrun": ("LOCAL_RANK", {"LOCAL_WORLD_SIZE": "2"}),
    "Open MPI": ("OMPI_COMM_WORLD_LOCAL_RANK", {"OMPI_COMM_WORLD_LOCAL_SIZE": "2"}),
    "MVAPICH": ("MV2_COMM_WORLD_LOCAL_RANK", {"MV2_COMM_WORLD_LOCAL_SIZE": "2"}),
    "MPICH": ("MPI_LOCALRANKID", {"MPI_LOCALNRANKS": "2"}),
    "PALS": ("PALS_LOCAL_RANKID", {"PALS_LOCAL_SIZE": "2"}),
    "Flux": ("FLUX_TASK_LOCAL_ID", {"FLUX_JOB_SIZE": "6", "FLUX_JOB_NNODES": "3"}),
    "Slurm": ("SLURM_LOCALID", {"SLURM_STEP_TASKS_PER_NODE": "8(x2),2,4", "SLURM_NODEID": "2"}),
}


def rank(number: int, size: int = 2, **more: str) -> dict[str, str]:
    return {"LOCAL_RANK": str(number), "LOCAL_WORLD_SIZE": str(size), **more}


def assert_apart(two: list[set[int]]) -> None:
    assert len(two) == 2 and all(two) and not two[0] & two[1]
    assert two[0] | two[1] == set(CPUS)


def make_plan(folder: Path, **changes: Any) -> Path:
    plan = ask("plan", "--cpu-only", "--ranks-per-node", 2)
    plan["machine"] |= changes
    (folder / "plan.json").write_text(json.dumps(plan))
    return folder / "plan.json"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_ranks_are_bound_apart_in_silence(launcher: str) -> None:
    variable, size = LAUNCHERS[launcher]
    done = [run(*EXEC, *SHOW_CPUS, env={variable: str(i), **size}) for i in range(2)]
    assert_apart(masks(done[0].stdout + done[1].stdout))
    assert done[0].stderr == done[1].stderr == ""
    seen = ask("env", env={variable: "1", **size})
    assert (seen["launcher"], seen["local_rank"], seen["local_size"]) == (launcher, 1, 2)
    assert ("MV2_ENABLE_AFFINITY" in seen["env"]) == (launcher == "MVAPICH")


def test_the_innermost_launcher_wins_and_a_copied_rank_is_not_one() -> None:
    srun = {"SLURM_LOCALID": "0", "SLURM_STEP_TASKS_PER_NODE": "1"}
    assert ask("env", *NDV5, env=srun | rank(5, 8))["gpu"] == 5
    copied = {"SLURM_LOCALID": "3", "SLURM_STEP_TASKS_PER_NODE": "4", "LOCAL_RANK": "3"}
    seen = ask("env", *NDV5, env=copied)
    assert (seen["launcher"], seen["local_size"]) == ("Slurm", 4)


@pytest.mark.parametrize("binding", ["none", "core"])
def test_the_binding_of_mpirun_is_undone(binding: str) -> None:
    mpirun = ("mpirun", "--oversubscribe", "--bind-to", binding)
    assert_apart(masks(run(*mpirun, "-np", 2, *EXEC, *SHOW_CPUS).stdout))
    assert masks(run(*mpirun, "-np", 1, *EXEC, *SHOW_CPUS).stdout) == [set(CPUS)]
    workers = [run(*mpirun, "-np", 1, *EXEC, *SHOW_CPUS, env=rank(i)).stdout for i in range(2)]
    assert_apart(masks("".join(workers)))


def test_an_allocation_that_is_only_an_affinity_is_never_left() -> None:
    last = ("taskset", "-c", CPUS[-1])
    for launch in ((*last, *EXEC), (*last, "mpirun", "-np", 1, "--bind-to", "core", *EXEC)):
        done = run(*launch, *SHOW_CPUS, env=rank(0))
        assert masks(done.stdout) == [{CPUS[-1]}]
        assert "cpus-shared" in done.stderr


def test_the_masks_of_srun_are_pooled_and_other_bindings_kept() -> None:
    first, rest = 1 << CPUS[0], sum(1 << cpu for cpu in CPUS[1:])
    srun = {"SLURM_LOCALID": "1", "SLURM_STEP_TASKS_PER_NODE": "2",
            "SLURM_CPU_BIND_TYPE": "mask_cpu:", "SLURM_CPU_BIND_LIST": f"{rest:#x},{first:#x}"}
    launch = ("taskset", "-c", CPUS[0], *EXEC, *SHOW_CPUS)
    assert masks(run(*launch, env=srun).stdout) == masks(run(*launch[3:], env=rank(1)).stdout)
    by_map = {"SLURM_LOCALID": "0", "SLURM_CPU_BIND_TYPE": "map_cpu:", "SLURM_CPU_BIND_LIST": "0,1"}
    done = run(*launch, env=srun | by_map)
    assert (masks(done.stdout), done.stderr) == ([{CPUS[0]}], "")


@pytest.mark.skipif(not shutil.which("torchrun"), reason="torchrun is not on the PATH")
def test_real_torchrun_workers_are_bound_apart() -> None:
    assert_apart(masks(run("torchrun", "--nproc-per-node", 2, "--rdzv-backend", "c10d",
                           "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1",
                           "--no-python", *EXEC, *SHOW_CPUS).stdout))


def test_the_command_keeps_its_words_and_its_status() -> None:
    script = 'printf "%s|" "$@"; exit 7'
    done = run(*EXEC, "sh", "-c", script, "sh", "--topo", "a b", "$x", env=rank(0), status=7)
    assert done.stdout == "--topo|a b|$x|"
    assert "no-such-program" in run(*EXEC, "no-such-program", env=rank(0), status=127).stderr
    assert "needs a command" in refusal("exec")


def test_a_rank_that_cannot_be_placed_still_runs_unless_strict() -> None:
    cases: dict[str, dict[str, str]] = {"no launcher": {}, "only 2": rank(2),
                                        "'x'": {"LOCAL_RANK": "x"}}
    for cause, variables in cases.items():
        done = run(*EXEC, *SHOW_CPUS, env=variables)
        assert masks(done.stdout) == [set(CPUS)]
        assert "not-placed" in done.stderr and cause in done.stderr
        strict = run("railmap", "exec", "--strict", "--", "echo", "ran", env=variables, status=3)
        assert strict.stdout == "" and cause in strict.stderr


def test_a_saved_plan_is_followed(tmp_path: Path) -> None:
    path = make_plan(tmp_path)
    for i, planned in enumerate(json.loads(path.read_text())["ranks"]):
        shown = run("railmap", "exec", "--plan", path, "--", "sh", "-c",
                    f"{' '.join(SHOW_CPUS)}; env", env=rank(i)).stdout
        assert masks(shown) == [cpu_set(planned["cpus"])]
        assert {f"{name}={value}" for name, value in planned["env"].items()} <= set(shown.split())
    outside = run("taskset", "-c", CPUS[0], "railmap", "exec", "--plan", path, "--", *SHOW_CPUS,
                  env=rank(1))
    assert masks(outside.stdout) == [{CPUS[0]}] and "outside the job's allocation" in outside.stderr


@pytest.mark.parametrize("change, difference", [
    ({"gpus": ["fe00:ff:1f.7"]}, "no GPU at fe00:ff:1f.7"),
    ({"devices": ["absent_0"]}, "no RDMA device absent_0"),
    ({"numas": [{"id": 0, "cpus": "0-9999"}]}, "NUMA node 0 has CPUs 0-9999 in the plan"),
])
def test_a_plan_for_another_machine_is_refused(tmp_path: Path, change: Any,
                                               difference: str) -> None:
    message = refusal("exec", "--plan", make_plan(tmp_path, **change), "--", "true", env=rank(0))
    assert "another machine" in message and difference in message


@pytest.mark.parametrize("old, new, cause", [
    ('"version": 1', '"version": 99', "99"),
    ('"RAILMAP_CPUS"', '"X; true"', "ranks[0]"),
    ('"gpu": null', '"gpu": 5000', '"gpu" must be'),
    ('"ranks": [', '"ranks": [[', "plan.json:"),
])
def test_a_damaged_plan_is_refused(tmp_path: Path, old: str, new: str, cause: str) -> None:
    path = make_plan(tmp_path)
    path.write_text(path.read_text().replace(old, new, 1))
    assert cause in refusal("env", "--plan", path, "--local-rank", 0)


def test_env_prints_the_variables_of_the_plan_for_a_shell() -> None:
    wanted = ask("plan", *NDV5)["ranks"][3]["env"]
    script = 'eval "$(railmap env --topo azure-ndv5 --local-rank 3)"; env'
    assert {f"{name}={value}" for name, value in wanted.items()} <= set(
        run("sh", "-c", script).stdout.split())
    assert "only 8 ranks" in refusal("env", *NDV5, "--local-rank", 8)


def test_a_rank_follows_the_gpu_that_it_sees() -> None:
    everyone = ask("plan", *NDV5)["ranks"]
    reordered = ask("env", *NDV5, env=rank(1, CUDA_VISIBLE_DEVICES="6,2"))
    assert reordered["env"]["UCX_NET_DEVICES"] == "mlx5_ib2:1"
    for number in 0, 5:
        own = ask("env", *NDV5, env=rank(number, 8, CUDA_VISIBLE_DEVICES="5"))
        assert own["cpus"] == everyone[5]["cpus"]
        for name in "NCCL_IB_HCA", "UCX_NET_DEVICES":
            assert own["env"][name] == everyone[5]["env"][name]


def test_ranks_that_share_one_gpu_split_its_cores() -> None:
    shown = run("mpirun", "-np", 2, "--oversubscribe", "railmap", "env", *NDV5,
                env={"CUDA_VISIBLE_DEVICES": "5"}).stdout
    assert sorted(line for line in shown.splitlines() if "RAILMAP_CPUS" in line) == [
        "export RAILMAP_CPUS=48-71", "export RAILMAP_CPUS=72-95"]


@pytest.mark.parametrize("name, value, defeats", [
    ("NCCL_IB_HCA", "mlx5_ib", False),
    ("NCCL_IB_HCA", "=mlx5_ib0", True),
    ("UCX_NET_DEVICES", "mlx5_ib0:1", True),
    ("CUDA_DEVICE_ORDER", "PCI_BUS_ID", False),
    ("NCCL_IGNORE_CPU_AFFINITY", "1", True),
])
def test_a_users_variable_is_kept_and_one_rank_warns(name: str, value: str, defeats: bool) -> None:
    first, second = (run("railmap", "env", *NDV5, env=rank(i, 8) | {name: value}) for i in (0, 1))
    assert name not in first.stdout + second.stdout
    assert (f"[variable-kept]: {name}={value}" in first.stderr) == defeats
    assert second.stderr == ""


def test_a_setting_in_nccl_conf_counts_as_the_users(tmp_path: Path) -> None:
    (tmp_path / "conf").write_text("NCCL_IGNORE_CPU_AFFINITY=1\n")
    conf = rank(0, NCCL_CONF_FILE=str(tmp_path / "conf"))
    assert f"NCCL_IGNORE_CPU_AFFINITY=1 ({tmp_path}/conf)" in run(*EXEC, "true", env=conf).stderr
    assert run(*EXEC, "true", env=conf | {"NCCL_IGNORE_CPU_AFFINITY": "0"}).stderr == ""


def test_a_dry_run_shows_the_binding_and_runs_nothing(tmp_path: Path) -> None:
    shown = run("railmap", "exec", "--dry-run", "--mem", "none", "--", "touch", tmp_path / "a b",
                env=rank(1)).stdout
    assert f"# CPUs: {ask('env', env=rank(1))['cpus']}\n# memory: as inherited\n" in shown
    assert shown.endswith(f"exec touch '{tmp_path}/a b'\n") and not list(tmp_path.iterdir())


@pytest.mark.parametrize("command, size, placed", [
    ("/opt/bin/torchrun --nproc-per-node 8 train.py", 1, False),
    ("python3 -u -m torch.distributed.run train.py", 1, False),
    ("mpirun ./train", "", False),  # a batch script's own shell
    ("torchrun --nproc-per-node 1 train.py", 2, True),
    ("python3 train.py -m deepspeed", 1, True),
])
def test_a_launcher_is_not_placed_as_one_rank(command: str, size: object, placed: bool) -> None:
    env = {"SLURM_LOCALID": "0", "SLURM_STEP_TASKS_PER_NODE": str(size)}
    seen = json.loads(run("railmap", "exec", "--cpu-only", "--dry-run", "--json", "--",
                          *command.split(), env=env).stdout)
    assert bool(seen["env"]) == placed
    assert any("belongs after it" in one["message"] for one in seen["warnings"]) != placed
