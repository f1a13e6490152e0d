"""How often `compare` names a drifting port, and how often a healthy one, in rehearsals."""
import random
import shutil
import sys
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from harness import CAMPAIGN, ask, run

SERIES = 100
PORT = "node002:mlx5_ib5"
ALL = "None:None"
SEEDS = count(1)


@dataclass
class Case:
    name: str
    losses: list[float]  # in each run
    flags: str = "--nodes 16"
    ports: tuple[str, ...] = (PORT,)


def ramp(step: float, runs: int = 6, flat: int = 0) -> list[float]:
    return [0] * flat + [step * week for week in range(runs - flat)]


ECMP = "--nodes 16 --leaf-hosts 4 --routing ecmp"
TENANTS = "--nodes 16 --leaf-hosts 4 --routing static --tenants .2 --dips .01 --hide-fabric"
CASES = [
    *(Case(name, [0] * runs, flags, ()) for name, runs, flags in [
        ("Healthy", 3, "--nodes 16"), ("Healthy", 6, "--nodes 16"), ("Healthy", 52, "--nodes 16"),
        ("Healthy", 6, "--nodes 2"), ("Healthy", 6, "--nodes 128"),
        ("Healthy", 6, "--nodes 16 --noise .04"),
        ("Healthy", 6, ECMP), ("Healthy", 6, TENANTS), ("Healthy", 52, TENANTS)]),
    Case("A port that stays 3% slow", [0] * 6, f"--nodes 16 --fault slow-port:{PORT}:.97", ()),
    Case("1% a run", ramp(.01)), Case("1% a run", ramp(.01, 4)), Case("0.5% a run", ramp(.005)),
    Case("0.05% a run", ramp(.0005, 52)),
    Case("1% a run, in the last 4", ramp(.01, 20, 15)),
    Case("A step of 3%, in the last 3", [0, 0, 0, .03, .03, .03]),
    Case("1% a run", ramp(.01), "--nodes 4"),
    Case("1% a run", ramp(.01), "--nodes 16 --noise .04"),
    Case("1% a run", ramp(.01), ECMP), Case("1% a run", ramp(.01), TENANTS),
    Case("1% a run, on a host's 8 ports", ramp(.01), "--nodes 8",
         tuple(f"node002:mlx5_ib{nic}" for nic in range(8))),
    Case("0.5% a run, on all ports", ramp(.005), ports=(ALL,)),
]


def rehearse(folder: Path, case: Case, loss: float) -> Path:
    seed = next(SEEDS)
    faults = [f"--fault={'all-slow' if port == ALL else 'slow-port:' + port}:{1 - loss}"
              for port in case.ports if loss]
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--probes", "pairs", "--seed", seed,
        *case.flags.split(), *faults, "-o", folder / str(seed), status=(0, 1, 3))
    return folder / str(seed)


def measure(folder: Path, case: Case) -> str:
    """Each series draws its runs from pools."""
    spare = 2 if len(set(case.losses)) > 12 else 10
    pools = {loss: [rehearse(folder, case, loss)
                    for _ in range(min(spare * case.losses.count(loss), 70))]
             for loss in sorted(set(case.losses))}
    draw = random.Random(1)
    found = wrong = 0
    for _ in range(SERIES):
        left = {loss: draw.sample(pool, len(pool)) for loss, pool in pools.items()}
        answer = ask("compare", *(left[loss].pop() for loss in case.losses), status=(0, 1, 3))
        named = {f"{port['host']}:{port['nic']}" for port in answer["drifting"]}
        found += len(named & set(case.ports))
        wrong += bool(named - set(case.ports))
    shutil.rmtree(folder)
    share = f"{found / SERIES / len(case.ports):.0%}" if case.ports else ""
    return f"| {case.name} | {len(case.losses)} | `{case.flags}` | {share} | {wrong} |"


def main() -> None:
    print(f"| Loss | Runs | Flags | Drifting ports named | Series, of {SERIES}, that name "
          "another |\n|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for number in map(int, sys.argv[1:]) if sys.argv[1:] else range(len(CASES)):
            print(measure(Path(folder) / "runs", CASES[number]), flush=True)


if __name__ == "__main__":
    main()
