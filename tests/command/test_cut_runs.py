"""Wherever a run is cut, no faulty host is good, and a resume reaches the whole run's verdict."""
import json
import random
from pathlib import Path
from typing import Any

import pytest

from harness import ask, records, run

ANY = (0, 1, 3)
PORT = "node002:mlx5_ib1"


def rehearse(folder: Path, nodes: int, *flags: object) -> list[str]:
    run("railmap-probe", "pairs", "--simulate", "azure-ndv5", "--nodes", nodes, "--nics",
        "mlx5_ib0,mlx5_ib1", "-o", folder, *flags, status=ANY)
    return (folder / "samples.jsonl").read_text().splitlines(keepends=True)


def verdict(folder: Path) -> tuple[str, list[str], list[str]]:
    answer = ask("diagnose", folder, status=ANY)
    return answer["verdict"], answer["good_hosts"], answer["bad_hosts"]


def resume(folder: Path) -> list[str]:
    run("railmap-probe", "pairs", "--resume", folder, status=ANY)
    return (folder / "samples.jsonl").read_text().splitlines(keepends=True)


def store(folder: Path, lines: list[str]) -> Path:
    (folder / "samples.jsonl").write_text("".join(lines))
    return folder


def after_last_sample(lines: list[str]) -> int:
    return 1 + max(i for i, line in enumerate(lines) if json.loads(line)["record"] == "sample")


@pytest.mark.parametrize("nodes, fault", [
    (6, None), (6, f"error-counters:{PORT}"), (5, f"error-counters:{PORT}"),
    (1, "error-counters:node001:mlx5_ib1"), (6, f"slow-port:{PORT}:0.7"),
    (6, f"corrupt-port:{PORT}"), (6, "hung-node:node002")])
def test_a_run_cut_twice_ends_with_the_same_verdict(tmp_path: Path, nodes: int,
                                                    fault: str | None) -> None:
    whole = rehearse(tmp_path, nodes, *(["--fault", fault] if fault else []))
    wanted = verdict(tmp_path)
    assert wanted[2] == ([fault.split(":")[1]] if fault else [])
    chance = random.Random(nodes)
    for kept in [after_last_sample(whole), *chance.sample(range(1, len(whole) - 1), 4)]:
        lines = resume(store(tmp_path, whole[:kept]))
        assert verdict(tmp_path) == wanted, kept
        again = chance.randrange(kept, len(lines) - 1)
        assert verdict(store(tmp_path, lines[:again]))[0] != "pass"
        resume(tmp_path)
        assert verdict(tmp_path) == wanted, (kept, again)


def test_no_host_is_good_until_its_counters_are_read(tmp_path: Path) -> None:
    whole = rehearse(tmp_path, 6)
    answer = ask("diagnose", store(tmp_path, whole[:after_last_sample(whole)]), status=3)
    assert not answer["good_hosts"] and not answer["bad_hosts"]
    assert "counters-unread" in {finding["id"] for finding in answer["findings"]}


def test_a_killed_soak_keeps_its_errors_in_few_notes(tmp_path: Path) -> None:
    whole = rehearse(tmp_path, 4, "--soak", "2m", "--fault", f"error-counters:{PORT}")
    rises = [note["value"] for note in records(tmp_path, "note", kind="counter")]
    finding, = ask("diagnose", tmp_path, status=1)["findings"]
    assert len(rises) == 2 and f"rose by {sum(rises):.0f} " in finding["message"]
    assert verdict(store(tmp_path, whole[:len(whole) // 2]))[2] == ["node002"]


@pytest.mark.parametrize("fault, bad", [([], []), (["--fault", f"error-counters:{PORT}"],
                                                   ["node002"])])
def test_a_run_that_never_read_its_counters_is_tested_again(tmp_path: Path, fault: list[str],
                                                            bad: list[str]) -> None:
    """Release 0.1.0 read them only at the end."""
    whole = rehearse(tmp_path, 6, *fault)
    store(tmp_path, [line for line in whole[:after_last_sample(whole)] if '"counter' not in line])
    assert verdict(tmp_path) == ("incomplete", [], [])
    resume(tmp_path)
    assert verdict(tmp_path)[::2] == ("fail" if bad else "pass", bad)


def test_rises_of_two_launches_add_up(tmp_path: Path) -> None:
    rise: dict[str, Any] = {"record": "note", "kind": "counter", "id": "symbol_error", "value": 6,
                            "host": "node002", "nic": "mlx5_ib1"}
    whole = rehearse(tmp_path, 4) + [json.dumps(rise) + "\n"]
    assert verdict(store(tmp_path, whole))[0] == "pass"
    assert verdict(store(tmp_path, whole + whole[-1:]))[::2] == ("fail", ["node002"])
