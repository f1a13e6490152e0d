"""Records what a release stored and offered, for later releases to be held against.

Usage: PYTHONPATH=tests /usr/bin/python3 tests/release.py
"""
import json
import re
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from fake_host import bare_metal
from harness import BIN, CAMPAIGN, FIXTURES, ask, run

RELEASES = FIXTURES / "releases"
FLAG = r"(?<![\w-])--?[a-z][a-z0-9-]*"

# Each is run in a release's folder, with --json.
QUESTIONS = [
    "show --topo snapshot.json",
    "doctor",
    "plan --model fitted.json --nodes 128 --env NCCL_PXN_DISABLE=1",
    "plan --run run --nodes 2 --tp 16 --dp 1",
    "env --topo snapshot.json --local-rank 3",
    "fit run",
    "predict --model fitted.json --qps 3000",
    "diagnose run",
    "compare run run",
    "audit job.log",
]
JOB_LOG = """\
a:1:2 [0] NCCL INFO Using network Socket
a:1:2 [0] NCCL INFO Channel 00/0 : 15[7] -> 0[0] [receive] via NET/Socket/0
"""


def helps() -> dict[str, str]:
    """Every command's help, by its name: "railmap plan"."""
    found = {}
    for program in "railmap", "railmap-probe":
        listing = run(program, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
        for command in (line.split()[0] for line in listing.splitlines()):
            found[f"{program} {command}"] = run(program, command, "--help").stdout
    return found


def flags(text: str) -> list[str]:
    """The flags that a help text lists."""
    return sorted(flag for line in re.findall(r"^  (-\S+(?: --\S+)?)", text, re.M)
                  for flag in re.findall(FLAG, line))


def keys(value: Any, prefix: str = "") -> set[str]:
    """Every key of a JSON value, as a path: "ranks[].env"."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, prefix + "[]")}
    if not isinstance(value, dict):
        return set()
    return {key for name, item in value.items()
            for key in keys(item, f"{prefix}.{name}") | {f"{prefix}.{name}"}}


def answers(folder: Path) -> dict[str, list[str]]:
    """The keys of each question's answer. It works on a copy, since some commands write files."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch) / "release"))
        return {question: sorted(keys(ask(*question.split(), cwd=copy, status=(0, 1, 3))))
                for question in QUESTIONS}


def action_keys(folder: Path) -> dict[str, list[str]]:
    """The keys that the commands which launch or write something print."""
    mpirun = ["mpirun", "--oversubscribe", "-x", "ASAN_OPTIONS=detect_leaks=0", "-np", "2"]
    brief = ["--duration", "0.01", "--repeats", "2", "--json"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        host = bare_metal(scratch / "host")
        ports = [host.write(f"sys/class/infiniband/mlx5_{i}/ports/1/counters", port_xmit_data=0)
                 for i in range(4)]
        cut_short = (FIXTURES / "import/nccl-tests.txt").read_text().rsplit("float", 1)[0] + "float"
        done = {
            "observe": run("railmap", "observe", "--json", "--topo", "azure-ndv5", "--nodes", 2,
                           "--", "sh", "-c", f"echo {1 << 30} > {ports[0]}/port_xmit_data",
                           env=host.env),
            "import": run("railmap", "import", "-", "--json", "-o", scratch / "run",
                          stdin=cut_short),
            "report": run(BIN / "railmap", "report", folder / "run", "--json", "-o",
                          scratch / "report", env={"PATH": ""}),  # warns that gnuplot is missing
            "collective": run(*mpirun, "railmap-probe", "collective", "--sizes", "8,64K", *brief),
            "gain": run("railmap-probe", "gain", "--size", "64K", "--cpu-only", *brief, "--",
                        *mpirun),
        }
    return {command: sorted(keys(json.loads(result.stdout))) for command, result in done.items()}


def rehearse(folder: Path) -> None:
    """A small run with every probe and every kind of record."""
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 4, "--sites", 1, "--repeats", 1,
        "--probes", "pairs,msgrate,bandwidth,numa,rails,shard,collective",
        "--nics", "mlx5_ib0,mlx5_ib1", "--fault", "dead-port:node003:mlx5_ib1", "-o", "run",
        cwd=folder, status=1)


def record_keys(folder: Path) -> list[str]:
    records = map(json.loads, (folder / "run/samples.jsonl").read_text().splitlines())
    return sorted({key for record in records for key in keys(record, record["record"])})


def main() -> None:
    folder = RELEASES / run("railmap", "--version").stdout.split()[1]
    if folder.exists():
        sys.exit(f"{folder} is recorded already: raise the version in CMakeLists.txt first")
    (folder / "run").mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        rehearse(Path(scratch))
        shutil.copy(Path(scratch) / "run/samples.jsonl", folder / "run")
        shutil.copy(Path(scratch) / "run/fitted.json", folder)
    (folder / "job.log").write_text(JOB_LOG)
    for name, question in ("snapshot", "show --topo azure-ndv5"), ("plan", QUESTIONS[2]):
        (folder / f"{name}.json").write_text(
            run("railmap", *question.split(), "--json", cwd=folder).stdout)
    interface = {"flags": {name: flags(text) for name, text in helps().items()},
                 "keys": answers(folder), "record_keys": record_keys(folder)}
    (folder / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")
    (folder / "action_keys.json").write_text(json.dumps(action_keys(folder), indent=1) + "\n")


if __name__ == "__main__":
    main()
