"""The time and memory of comparing 52 weekly runs, at 128 nodes and at ten times that."""
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

from harness import CAMPAIGN, ENV, run

WEEKS, STAGES = 52, 4
PORT = ("node047", "mlx5_ib3")
PEER = "import json, sys\nfor name in sys.argv[1:]:\n for line in open(name): json.loads(line)"


def weekly_runs(folder: Path, nodes: int) -> list[Path]:
    """Dated copies of four quick campaigns. In each, one port has lost another 1%."""
    weeks = []
    for stage in range(STAGES):
        source = folder / f"stage{stage}"
        run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", nodes, "--seed", stage + 1, "-o",
            source, *[f"--fault=slow-port:{':'.join(PORT)}:{1 - stage / 100}"] * bool(stage),
            timeout=900)
        header, rest = (source / "samples.jsonl").read_text().split("\n", 1)
        for week in range(stage * WEEKS // STAGES, (stage + 1) * WEEKS // STAGES):
            started = f"{datetime(2026, 1, 1) + timedelta(weeks=week):%Y-%m-%dT%H:%M:%SZ}"
            weeks.append(folder / f"week{week:02}.jsonl")
            dated = json.dumps(json.loads(header) | {"started": started})
            weeks[-1].write_text(f"{dated}\n{rest}")
    return weeks


def cost(output: Path, *command: object) -> tuple[float, float, float]:
    """Seconds, CPU seconds and peak MiB."""
    start = time.perf_counter()
    with output.open("w") as stream:
        child = subprocess.Popen(["/usr/bin/time", "-f", "%M", "-o", f"{output}.kib",
                                  *map(str, command)], env=ENV, stdout=stream)
        _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode in (0, 1), f"{command[0]} exited {child.returncode}"
    return (time.perf_counter() - start, usage.ru_utime + usage.ru_stime,
            int(Path(f"{output}.kib").read_text().split()[-1]) / 1024)


def measure(nodes: int, repeats: int) -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        weeks, answer = weekly_runs(Path(name), nodes), Path(name) / "answer"
        best = min(cost(answer, "railmap", "compare", *weeks, "--json") for _ in range(repeats))
        named = [(port["host"], port["nic"]) for port in json.loads(answer.read_text())["drifting"]]
        assert PORT in named, named
        return [*best, best[1] / cost(answer, sys.executable, "-c", PEER, *weeks)[1]]


def main() -> None:
    small, large = measure(128, 3), measure(1280, 1)
    print("| Simulated nodes | Time (s) | CPU time (s) | Peak memory (MiB) "
          "| CPU time ÷ that of Python's `json` |\n|---|--:|--:|--:|--:|")
    for name, figures in ("128", small), ("1,280", large), (
            "1,280 ÷ 128", [b / a for a, b in zip(small, large)]):
        print(f"| {name} | " + " | ".join(f"{figure:.1f}" for figure in figures) + " |")


if __name__ == "__main__":
    main()
