"""The start-up cost of `railmap exec`, as a ratio to the usual binders in the same run."""
import os
import shutil
import tempfile
import time
from statistics import median, quantiles

from harness import ENV, run
from portable_builds import tree

ROUNDS = 400
RANK = ENV | {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "2"}


def seconds(command: list[str]) -> float:
    """From the spawn to the exit, with no shell or pipe whose cost would hide a difference."""
    program = shutil.which(command[0], path=RANK["PATH"])
    assert program, f"{command[0]} is not installed"
    start = time.perf_counter()
    _, status = os.waitpid(os.posix_spawn(program, command, RANK), 0)
    elapsed = time.perf_counter() - start
    assert status == 0, command
    return elapsed


def compare(name: str, ours: list[str], theirs: list[str]) -> None:
    pairs = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS)]
    low, middle, high = quantiles((a / b for a, b in pairs), n=4)
    print(f"| `{name}` | {median(a for a, _ in pairs) * 1e3:.2f} ms | `{theirs[0]}` "
          f"| {median(b for _, b in pairs) * 1e3:.2f} ms "
          f"| {middle:.2f} ({low:.2f} to {high:.2f}) |")


def main() -> None:
    cpu = str(min(os.sched_getaffinity(0)))
    print("| Binder | Time to run `true` | Peer | Its time | Ratio (quartiles) |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        run("railmap", "plan", "--ranks-per-node", 2, "-o", folder)
        live = ["exec", "--strict", "--", "true"]
        planned = ["exec", "--strict", "--plan", f"{folder}/plan.json", "--", "true"]
        compare("railmap exec", ["railmap", *live], ["hwloc-bind", "core:0", "--", "true"])
        compare("railmap exec --plan", ["railmap", *planned], ["numactl", "-C", cpu, "true"])
        if not shutil.which("micromamba"):
            print("Skipped: the portable build, which needs micromamba.")
            return
        portable = str(tree() / "bin/railmap")
        compare("portable railmap exec", [portable, *live], ["railmap", *live])
        compare("portable railmap exec --plan", [portable, *planned], ["railmap", *planned])


if __name__ == "__main__":
    main()
