"""railmap-probe on the software NIC: what a user sees when the engine meets a limit or a fault."""
import re
from pathlib import Path
from typing import Any

import pytest

from harness import ask, records, run, samples
from soft_nic import needs_verbs, plain_host, soft_nic

pytestmark = needs_verbs

QUICK = ("--nic", "mlx5_0", "--threads", 1, "--window", 64, "--duration", 0.002, "--repeats", 1)


def msgrate(folder: Path, *flags: object, status: int | tuple[int, ...] = 0,
            state: str = "4: ACTIVE", **knobs: object) -> str:
    host = plain_host(folder / "host")
    host.set_port("mlx5_0", state=state)
    done = run("railmap-probe", "msgrate", *QUICK, *flags, "-o", folder, status=status,
               env=soft_nic(host, **knobs))
    return done.stdout + done.stderr


def test_the_device_saw_the_messages_that_were_reported_and_every_qp_was_closed(
        tmp_path: Path) -> None:
    said = msgrate(tmp_path, "--qps", "1,500", report=1)
    measured = samples(tmp_path)
    seen = re.search(r"executed (\d+), left 0 QPs open", said)

    assert sorted(sample["qps"] for sample in measured) == [1, 500]
    assert all(sample["verified"] and sample["loopback"] for sample in measured)
    assert seen and int(seen[1]) >= sum(s["msgs_per_s"] * s["elapsed_s"] for s in measured)


def test_a_limit_below_max_qp_ends_the_sweep_and_keeps_its_samples(tmp_path: Path) -> None:
    msgrate(tmp_path, "--max-qps", 2048, qp_limit=300)
    counts = {sample["qps"] for sample in samples(tmp_path)}

    assert [note["value"] for note in records(tmp_path, "note", id="max-qps")] == [300]
    assert {1, 16, 256} <= counts and max(counts) <= 300


def test_wrong_bytes_are_a_fault_and_no_sample(tmp_path: Path) -> None:
    said = msgrate(tmp_path, "--qps", 4, status=(1, 3), corrupt=1)

    assert "4 of 32 delivered bytes are wrong" in said
    assert records(tmp_path, "note", id="data-corrupt")
    assert not [sample for sample in samples(tmp_path) if sample.get("msgs_per_s")]


@pytest.mark.parametrize("fault, cause, remedy", [
    ({"state": "1: DOWN"}, "the port is down", "Check the cable"),
    ({"dead_levels": 1}, "nothing completed for", "Check the peer"),
    ({"dead_levels": 1, "no_retries": 1}, "retry counter exceeded", "Check the peer"),
    ({"lockable": 1}, "register 4 KiB of memory", "Cannot allocate memory"),
])
def test_a_fault_gives_one_message_with_its_cause(tmp_path: Path, fault: dict[str, Any],
                                                  cause: str, remedy: str) -> None:
    # Every step's deadline includes the stall timeout, so a short one fails on a loaded machine.
    said = msgrate(tmp_path, "--qps", 1, status=3, **fault)
    lines = [line for line in said.splitlines() if cause in line]

    assert len(lines) == 1 and remedy in lines[0] and "mlx5_0" in lines[0]


def test_no_device_gives_the_cause_and_the_remedy(tmp_path: Path) -> None:
    said = run("railmap-probe", "msgrate", "-o", tmp_path, status=3,
               env=soft_nic(plain_host(tmp_path / "host", nics=0)))

    assert "libibverbs" in said.stderr and "ibverbs-providers" in said.stderr


@pytest.mark.parametrize("flags", [("--pkey", "blue"), ("--mtu", 1500), ("--sl", 16),
                                   ("--connect", "tcp"), ("--port", 0)])
def test_a_bad_flag_is_refused_by_name(tmp_path: Path, flags: tuple[str, object]) -> None:
    assert flags[0] in msgrate(tmp_path, *flags, status=2)
    assert not (tmp_path / "samples.jsonl").exists()


def test_a_plan_from_the_run_knows_the_devices_limit_and_is_not_for_this_host(
        tmp_path: Path) -> None:
    msgrate(tmp_path, "--qps", "1,2,4,8")
    machine, = records(tmp_path, "machine")
    nic, = machine["topology"]["nics"]
    run("railmap", "fit", tmp_path, "-o", tmp_path / "model.json")

    plan = ask("plan", "--model", tmp_path / "model.json", "--nodes", 2, "--stack", "ucx")

    limit, = [limit for limit in plan["budget"]["limits"] if limit["id"] == "max-qps"]
    assert limit["limit"] == nic["max_qps"] > 0 and "the device's" in limit["text"]
    assert plan["machine"]["source"] == "a measured host"
