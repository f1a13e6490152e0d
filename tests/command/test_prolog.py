"""The prolog preset, in rehearsals, and what its Slurm recipe does with each verdict."""
from collections import Counter
from pathlib import Path
from typing import Any

import pytest

from harness import ROOT, ask, records, run, samples

PROLOG = ("railmap-probe", "campaign", "--simulate", "azure-ndv5", "--preset", "prolog")


def rehearse(folder: Path, *flags: object) -> tuple[Any, float]:
    run(*PROLOG, "-o", folder, *flags, status=(0, 1))
    seconds = records(folder, "note", probe="campaign")[-1]["value"]
    return ask("diagnose", folder, status=(0, 1)), seconds


@pytest.mark.parametrize("nodes, flags", [(2, ()), (7, ("--hide-fabric",)), (33, ())])
def test_every_port_sends_and_receives_once(tmp_path: Path, nodes: int,
                                            flags: tuple[str, ...]) -> None:
    verdict, seconds = rehearse(tmp_path, "--nodes", nodes, *flags)
    ring = samples(tmp_path, variant="cover")
    sent = Counter(f"{sample['host']}:{sample['nic']}" for sample in ring)
    assert sent == Counter(sample["peers"][0] for sample in ring) and len(ring) == 8 * nodes
    assert len(sent) == len(samples(tmp_path, variant="loopback")) == 8 * nodes
    assert {sample["memory"][:3] for sample in samples(tmp_path)} == {"gpu"}
    assert verdict["verdict"] == "pass" and not verdict["warnings"] and seconds <= 15


def test_bad_ports_are_named_and_their_partners_proven(tmp_path: Path) -> None:
    verdict, _ = rehearse(tmp_path, "--nodes", 9, "--fault", "slow-cable:node002:mlx5_ib3:0.8",
                          "--fault", "dead-port:node005:mlx5_ib0",
                          "--fault", "down-port:node007:mlx5_ib1")
    assert verdict["bad_hosts"] == ["node002", "node005", "node007"]
    assert len(verdict["good_hosts"]) == 6 and not verdict["warnings"]


@pytest.mark.parametrize("seed", [2, 4, 8])
def test_other_jobs_on_the_spine_fail_no_host(tmp_path: Path, seed: int) -> None:
    run(*PROLOG, "-o", tmp_path, "--nodes", 5, "--leaf-hosts", 2, "--hide-fabric", "--tenants", 0.5,
        "--seed", seed, status=(0, 3))


def test_a_large_allocation_goes_without_gpu_memory_and_says_so(tmp_path: Path) -> None:
    output = run(*PROLOG, "--nodes", 258, "-o", tmp_path).stdout
    assert "GPU memory" in output.split("Not tested")[1]


@pytest.mark.parametrize("flags, stall_s", [((), 0.75), (("--stall-timeout", "6s"), 6)])
def test_the_users_timeout_is_kept(tmp_path: Path, flags: tuple[str, ...], stall_s: float) -> None:
    rehearse(tmp_path, *flags)
    assert records(tmp_path, "run")[0]["settings"]["stall-timeout"] == stall_s


@pytest.mark.parametrize("flags, strict, status", [
    ("", "1", 0), ("--fault down-port:node002:mlx5_ib0", "0", 1), ("--no-such-flag", "0", 2),
    ("--time-limit 11s", "0", 0), ("--time-limit 11s", "1", 3),
    ("--fault hung-node:node002:9", "0", 3)])
def test_the_recipe_stops_a_job_by_the_verdict(tmp_path: Path, flags: str, strict: str,
                                               status: int) -> None:
    run(ROOT / "campaign/recipes/slurm/prolog.sh", "--simulate", "azure-ndv5", "--nodes", 4,
        *flags.split(), cwd=tmp_path, status=status,
        env={"SLURM_JOB_ID": "7", "RAILMAP_LAUNCHER": "env", "RAILMAP_STRICT": strict})


def test_a_pass_says_that_the_uplinks_were_not_loaded(tmp_path: Path) -> None:
    output = run(*PROLOG, "--nodes", 4, "--leaf-hosts", 2, "-o", tmp_path).stdout
    assert "uplinks under load" in output.split("Not tested")[1]


def test_a_dead_port_and_the_report_fit_into_the_time(tmp_path: Path) -> None:
    assert rehearse(tmp_path, "--nodes", 8, "--fault", "dead-port:node005:mlx5_ib0")[1] <= 15
    output = run(*PROLOG, "--nodes", 256, "--dry-run").stdout
    assert float(output.split("would take about ")[1].split()[0]) <= 15


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_link_that_trained_down_on_every_host_fails(tmp_path: Path, nodes: int) -> None:
    hosts = [f"node00{n + 1}" for n in range(nodes)]
    verdict, _ = rehearse(tmp_path, "--nodes", nodes,
                          *(f"--fault=port-rate:{host}:mlx5_ib0:200" for host in hosts))
    assert [(found["id"], found["host"]) for found in verdict["findings"]] == [
        ("odd-port-rate", host) for host in hosts]
