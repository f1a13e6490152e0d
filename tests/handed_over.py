"""Reads the files that hand a verdict over, and writes runs whose hosts have any names."""
import json
import re
from collections.abc import Sequence
from pathlib import Path

from harness import run
from written_runs import Record, sample, write_run

HOSTILE = ["a'b\"c\\d", "$(touch owned)`touch owned`", "n[1-3]", "-x", "ALL", "a,b",
           "two\nlines", "two\tlines", "x\nEND\ntouch owned", "<b>|*é*"]


def verdict_on(folder: Path, good: Sequence[str], dead: Sequence[str],
               started: str | None = "2026-01-31T09:00:00Z", origin: str = "measured") -> Path:
    """Diagnoses a run in which good hosts reach each other at 40 GB/s, and dead ones nobody."""
    results: list[Record] = [{"record": "failure", "error": "timeout"}, {"bytes_per_s": 4e10}]
    records = [sample("pairs", host=one, nic="mlx5_0", peers=[f"{other}:mlx5_0"])
               | results[one in good and other in good]
               for one in (*good, *dead) for other in (*good, *dead)
               if one != other and (one in good or other in good)]
    path = write_run(folder, records, origin) / "samples.jsonl"
    header, rest = path.read_text().split("\n", 1)
    path.write_text(json.dumps(json.loads(header) | {"started": started}) + "\n" + rest)
    run("railmap", "diagnose", folder, "-o", folder, status=1 if dead else 0)
    return folder


def ticket_rows(folder: Path) -> list[dict[str, str]]:
    lines = [line for line in (folder / "ticket.md").read_text().splitlines() if line[:2] == "| "]
    table = [[re.sub(r"\\(.)", r"\1", cell.strip()) for cell in line[2:-2].split(" | ")]
             for line in lines]
    return [dict(zip(table[0], row, strict=True)) for row in table[1:]]


def perftest_commands(folder: Path) -> list[tuple[str, str]]:
    """The host and the command of each server and then its client."""
    return re.findall(r"\*\*(?:Server|Client), on (.*):\*\*\n\n```\w*\n(.*)\n",
                      (folder / "ticket.md").read_text())


def metrics(folder: Path) -> dict[str, float]:
    lines = [line for line in (folder / "metrics.prom").read_text().splitlines() if line[0] != "#"]
    values = {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines)}
    assert len(values) == len(lines), "a series is repeated"
    return values
