"""Invents tables of pair results with planted faults, for tests and benchmarks."""
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from harness import ask

Port = tuple[str, str]
Row = tuple[str, str, str, str, float]

HEADER = "src_host,src_nic,dst_host,dst_nic,gbps"
USUAL_GBPS = 390
STATUSES = {"pass": 0, "fail": 1, "incomplete": 3}


def host_names(count: int) -> list[str]:
    return [f"h{number:04d}" for number in range(count)]


def nic_names(count: int) -> list[str]:
    return [f"mlx5_{number}" for number in range(count)]


def invent(hosts: int, nics: int, health: dict[Port, float], rounds: int = 4, noise: float = 0.01,
           seed: int = 0, both_ways: bool = False,
           route: Callable[[Port, Port], float] = lambda source, sink: 1) -> list[Row]:
    """Rounds of disjoint pairs. A transfer runs at the rate of its worse port, or of its route."""
    rng = random.Random(seed)
    ring = rng.sample(host_names(hosts), hosts) + [""] * (hosts % 2)
    rows = []
    for _ in range(rounds):
        pairs = [pair for pair in zip(ring[:len(ring) // 2], reversed(ring)) if all(pair)]
        for one, other in pairs + [pair[::-1] for pair in pairs if both_ways]:
            for nic in nic_names(nics):
                source, sink = (one, nic), (other, nic)
                share = min(health.get(source, 1), health.get(sink, 1), route(source, sink))
                rows.append((*source, *sink, max(USUAL_GBPS * share * rng.gauss(1, noise), 0)))
        ring.insert(1, ring.pop())
    return rows


def write(folder: Path, rows: Iterable[Row]) -> Path:
    path = folder / "pairs.csv"
    path.write_text(f"{HEADER}\n" + "".join("%s,%s,%s,%s,%.1f\n" % row for row in rows))
    return path


def blamed_ports(diagnosis: Any, nics: int) -> set[Port]:
    return {(finding["host"], nic) for finding in diagnosis["findings"] if finding["host"]
            for nic in ([finding["nic"]] if finding["nic"] else nic_names(nics))}


def told(diagnosis: Any) -> list[str]:
    """Each finding as its id, and its host, NIC or switch: "slow-port h0003 mlx5_1"."""
    return [" ".join(filter(None, map(finding.get, ("id", "host", "nic", "place"))))
            for finding in diagnosis["findings"]]


def judge(folder: Path, rows: list[Row], verdict: str, *flags: object) -> Any:
    answer = ask("diagnose", write(folder, rows), *flags, status=STATUSES[verdict])
    assert answer["verdict"] == verdict
    return answer


def whole(host: str, share: float, nics: int = 4) -> dict[Port, float]:
    return {(host, nic): share for nic in nic_names(nics)}


def warned(answer: Any) -> set[str]:
    return {warning["id"] for warning in answer["warnings"]}
