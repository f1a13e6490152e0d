"""`railmap doctor --state` and `--metrics`, and the Slurm health check that uses the state."""
import time
from pathlib import Path

import pytest

from counting_host import CountingHost
from harness import ROOT, ask, refusal, run

UNKNOWN = {"flapping-port": "unknown", "port-errors": "unknown"}


@pytest.fixture
def host(tmp_path: Path) -> CountingHost:
    made = CountingHost(tmp_path)
    assert made.statuses() == UNKNOWN
    return made


def test_a_flap_fails_once_and_warns_for_a_day(host: CountingHost) -> None:
    assert host.statuses() == {}
    host.count(link_downed=4)
    assert host.call() == {"flapping-port": ("fail", "link_downed rose by 1 within a day.")}
    host.wait(23)
    assert host.statuses() == {"flapping-port": "warn"}
    host.wait(2)
    assert host.statuses() == {}


@pytest.mark.parametrize("hours, last", [
    (0.1, {"port-errors": "fail"}), (1, {"port-errors": "fail"}), (13, {})])
def test_errors_add_up_over_a_day(host: CountingHost, hours: float, last: dict[str, str]) -> None:
    for count, expected in (104, {}), (108, {}), (110, last):
        host.wait(hours)
        host.count(symbol_error=count)
        assert host.statuses() == expected


def test_a_counter_that_was_unreadable_once_keeps_its_last_count(host: CountingHost) -> None:
    host.count(symbol_error="N/A (no PMA)", link_downed="N/A (no PMA)")
    assert host.statuses() == UNKNOWN
    host.count(symbol_error=500, link_downed=9)
    assert host.statuses() == {"flapping-port": "fail", "port-errors": "fail"}


def test_an_old_state_is_judged_by_the_day(host: CountingHost) -> None:
    host.wait(90 * 24)
    host.count(symbol_error=110, link_downed=4)
    assert host.statuses() == {"flapping-port": "warn", "port-errors": "unknown"}
    host.wait(90 * 24)
    host.count(symbol_error=110 + 90 * 11)
    assert host.statuses() == {"port-errors": "fail"}


def test_cleared_and_saturated_counters_are_no_pass(host: CountingHost) -> None:
    host.count(symbol_error=0, link_downed=1)
    assert host.statuses() == UNKNOWN
    host.count(symbol_error=65535)
    assert host.statuses() == {"port-errors": "fail"}
    host.wait(25)
    assert "maximum" in host.call()["port-errors"][1]


@pytest.mark.parametrize("cause", ["restarted", "replaced", "another host's", "cannot be read"])
def test_counts_are_not_compared_across_a_break(host: CountingHost, cause: str) -> None:
    gids = "sys/class/infiniband/mlx5_1/ports/1/gids"
    if cause == "restarted":
        host.fake.write("proc/sys/kernel/random", boot_id="second")
    elif cause == "replaced":
        host.fake.write(gids, **{"0": "fe80:0000:0000:0000:0123:4567:89ab:cdef"})
    elif cause == "another host's":
        host.rename("other-{}")
    else:
        host.state.write_text(host.state.read_text()[:200])
    host.count(symbol_error=500, link_downed=9)
    checks = host.call()
    assert len(checks) == 2 and all(s == "unknown" and cause in m for s, m in checks.values())
    assert host.statuses() == {}


def test_the_full_name_is_the_same_host(host: CountingHost) -> None:
    host.rename("{}.example.org")
    assert host.statuses() == {}


def test_a_port_that_vanished_is_named_for_a_day(host: CountingHost) -> None:
    (host.fake.root / "sys/class/infiniband/mlx5_1").unlink()
    for hours in 0, 23, 2:
        host.wait(hours)
        assert host.statuses() == {"port-vanished": "warn"}
    assert host.statuses() == {}


@pytest.mark.parametrize("text", ["notes\n", '{"format": "railmap-model", "version": 1}',
                                  '{"format": "railmap-doctor-state", "version": 2}'])
def test_another_file_is_not_replaced(host: CountingHost, text: str) -> None:
    host.state.write_text(text)
    done = run("railmap", "doctor", "--state", host.state, env=host.env, status=(1, 2))
    assert "left as it is" in done.stderr and host.state.read_text() == text


def test_the_metrics_give_each_check_once(host: CountingHost) -> None:
    host.count(symbol_error=200, port_rcv_errors=50)
    began = int(time.time())
    text = run("railmap", "doctor", "--state", host.state, "--metrics", "-", env=host.env,
               status=1).stdout
    lines = [line.rsplit(" ", 1) for line in text.splitlines() if line[0] != "#"]
    values = dict(lines)
    assert len(values) == len(lines) and values["railmap_doctor_status"] == "3"
    assert int(values["railmap_doctor_timestamp_seconds"]) >= began
    series = 'railmap_doctor_check_status{check="%s",subject="%s"}'
    assert [values[series % ("port-errors", nic)] for nic in ("mlx5_0", "mlx5_1")] == ["0", "3"]
    checks = ask("doctor", env=host.env, status=(0, 1))["checks"]
    assert all(values[series % (c["id"], c["subject"])] != "0"
               for c in checks if c["subject"] and c["status"] != "pass")
    assert "standard output" in refusal("doctor", "--metrics", "-", "--json")
    assert "of their own" in refusal("doctor", "--metrics", host.state, "--state", host.state)


def test_the_health_check_drains_on_the_second_flap(host: CountingHost, tmp_path: Path) -> None:
    """A made-up host fails checks of its own, so the stand-in for railmap drops those lines."""
    railmap = run("sh", "-c", "command -v railmap").stdout.strip()
    for name, body in {"scontrol": 'echo "$@"', "sinfo": "echo none",
                       "railmap": f'"{railmap}" "$@" | grep flapping-port; exit 1'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    env = host.env | {"PATH": str(tmp_path), "RAILMAP_STATE": str(host.state)}
    for count, drains in (4, False), (5, True), (5, False):
        host.count(link_downed=count)
        calls = run(ROOT / "campaign/recipes/slurm/health-check.sh", env=env).stdout
        assert ("State=DRAIN" in calls and "mlx5_1" in calls) == drains
