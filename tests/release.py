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

from counting_host import CountingHost
from fake_host import bare_metal
from harness import BIN, BUILD, CAMPAIGN, FIXTURES, ROOT, ask, records, run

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
    "explain job.log all_reduce.txt topo.txt",
    "expect --topo gpus=8xH100,nics=8x400 --nodes 16",
    "plan --topo azure-ndv5 --nodes 16 --workload config.json --seq-len 4096 --global-batch 1024",
    "plan --topo azure-ndv5 --fabric fabric.json --nodes 2",
    "diagnose racked retest --marks marks.json",
    "diagnose bundle",
    "compare racked racked retest",
]
DEAD_PORT = ["--fault", "dead-port:node003:mlx5_ib1"]
SWITCHES = """\
SwitchName=leaf1 Nodes=node[001-002]
SwitchName=leaf2 Nodes=node[003-004]
SwitchName=spine Switches=leaf[1-2]
"""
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


def answers(folder: Path, questions: list[str]) -> dict[str, list[str]]:
    """The keys of each question's answer. It works on a copy, since some commands write files."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(folder, Path(scratch) / "release"))
        return {question: sorted(keys(ask(*question.split(), cwd=copy, status=(0, 1, 3))))
                for question in questions}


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
    """Small runs with every probe and every kind of record."""
    cluster = ["--simulate", "azure-ndv5", "--nodes", 4, "--nics", "mlx5_ib0,mlx5_ib1", *DEAD_PORT]
    (folder / "topology.conf").write_text(SWITCHES)
    shutil.copy(FIXTURES / "marks/site.json", folder / "marks.json")
    run(CAMPAIGN, *cluster, "--sites", 1, "--repeats", 1, "-o", "run", "--probes",
        "pairs,peer,msgrate,bandwidth,numa,rails,shard,collective,gpurate", cwd=folder, status=1)
    run(CAMPAIGN, *cluster, "--probes", "pairs", "--fabric", "topology.conf", "--marks",
        "marks.json", "-o", "racked", cwd=folder, status=1)
    run(CAMPAIGN, "--retest", "racked", *DEAD_PORT, "-o", "retest", cwd=folder, status=1)
    run("railmap", "bundle", "racked", "-o", "bundle", cwd=folder)


def record_keys(folder: Path) -> list[str]:
    found = [json.loads(line) for file in folder.glob("*/samples.jsonl")
             for line in file.read_text().splitlines()]
    return sorted({key for record in found for key in keys(record, record["record"])})


def metrics(folder: Path) -> list[str]:
    return re.findall(r"^# TYPE (.*)", (folder / "run/metrics.prom").read_text(), re.M)


def library() -> dict[str, list[str]]:
    """What a built program needs of librailmap, and what its source needs of the headers."""
    file = BUILD / "library/librailmap.so.0"
    text = "".join(path.read_text() for path in sorted((ROOT / "include/railmap").iterdir()))
    text = re.sub(r"/\*.*?\*/|^#[^\n]*", "", text, flags=re.S | re.M)
    return {
        "symbols": re.findall(r" T (.*)", run("nm", "-D", "--defined-only", file).stdout),
        "constants": re.findall(r"RAILMAP_\w+ = \d+", text),
        "declarations": [" ".join(found.split())
                         for found in re.findall(r"[^;{}]*\brailmap_\w+\([^;]*;", text)],
    }


def finding_ids() -> list[str]:
    return re.findall(r'^KIND\(\w+,\s+"(.*?)"', (ROOT / "findings/kinds.def").read_text(), re.M)


def main() -> None:
    folder = RELEASES / run("railmap", "--version").stdout.split()[1]
    if folder.exists():
        sys.exit(f"{folder} is recorded already: raise the version in CMakeLists.txt first")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        rehearse(scratch)
        for file in scratch.glob("*/samples.jsonl"):
            (folder / file.parent.name).mkdir(parents=True)
            (folder / file.relative_to(scratch)).write_text(file.read_text().replace(name, "/runs"))
        for kept in "run/fitted.json", "run/diagnosis.json", "marks.json":
            shutil.copy(scratch / kept, folder)
        (folder / "fabric.json").write_text(json.dumps(*records(scratch / "racked", "fabric")))
        host = CountingHost(scratch)
        host.call()
        host.rename("node001")
        shutil.copy(host.state, folder / "doctor-state.json")
        metric_types = metrics(scratch)
    for example in "all_reduce.txt", "topo.txt", "config.json":
        shutil.copy(ROOT / "docs/guides/examples" / example, folder)
    (folder / "job.log").write_text(JOB_LOG)
    for name, question in ("snapshot", "show --topo azure-ndv5"), ("plan", QUESTIONS[2]):
        (folder / f"{name}.json").write_text(
            run("railmap", *question.split(), "--json", cwd=folder).stdout)
    interface = {"flags": {name: flags(text) for name, text in helps().items()},
                 "keys": answers(folder, QUESTIONS), "record_keys": record_keys(folder),
                 "metrics": metric_types, "finding_ids": finding_ids()}
    (folder / "library.json").write_text(json.dumps(library(), indent=1) + "\n")
    (folder / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")
    (folder / "action_keys.json").write_text(json.dumps(action_keys(folder), indent=1) + "\n")


if __name__ == "__main__":
    main()
