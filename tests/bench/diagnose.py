"""How long a diagnosis takes, and how often it is wrong by noise and by routing."""
import random
import resource
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median, pstdev
from typing import Any

from harness import ask, run, samples
from pair_tables import Port, Row, blamed_ports, host_names, invent, nic_names, write

CLUSTERS = 20
PLANTED = 5
LOADED_VARIANTS = "cover", "leaf", "spine", "bisection"
ROUTINGS = ("adaptive", "static", "ecmp", "static --tenants 0.1",
            "ecmp --tenants 0.1 --dips 0.01")
REHEARSALS = 10


def cost(*command: object, status: int = 0) -> tuple[float, float]:
    """The CPU seconds and the peak MiB of a command."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak_kib = run("/usr/bin/time", "-f", "%M", *command, status=status).stderr.split()[-1]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return sum(after[:2]) - sum(before[:2]), int(peak_kib) / 1024


def show_speed(folder: Path) -> None:
    print("| Ports | Input | MiB | CPU ms | Peak MiB | CPU / `sort`'s on the same file |")
    print("|---|---|---|---|---|---|")
    for hosts in 128, 1280:
        table = write(folder, invent(hosts, 8, {("h0005", "mlx5_3"): 0.8}, noise=0.02))
        inputs = {"CSV": table}
        for routing in "adaptive", "ecmp":
            output = folder / f"{routing}{hosts}"
            run("railmap-probe", "pairs", "--simulate", "azure-ndv5", "--nodes", hosts, "--fault",
                "slow-port:node005:mlx5_ib3:0.8", "--routing", routing, "-o", output, status=1)
            inputs[f"run, {routing}"] = output / "samples.jsonl"
        for name, path in inputs.items():
            ours = [cost("railmap", "diagnose", path, "--json", status=1) for _ in range(5)]
            cpu_s = median(seconds for seconds, _ in ours)
            sort_s = median(cost("sort", "--parallel=1", path)[0] for _ in range(5))
            print(f"| {8 * hosts:,} | {name} | {path.stat().st_size / 2**20:.1f} "
                  f"| {1e3 * cpu_s:.0f} | {ours[0][1]:.0f} | {cpu_s / sort_s:.1f} |")


def two_deviations(rows: list[Row]) -> set[Port]:
    """The ports whose mean rate lies two standard deviations below the mean of all ports."""
    rates = defaultdict(list)
    for source, source_nic, sink, sink_nic, gbps in rows:
        rates[source, source_nic].append(gbps)
        rates[sink, sink_nic].append(gbps)
    means = {port: fmean(own) for port, own in rates.items()}
    least = fmean(means.values()) - 2 * pstdev(means.values())
    return {port for port, mean in means.items() if mean < least}


def rows_of(folder: Path) -> list[Row]:
    return [(s["host"], s["nic"], s["peers"][0].split(":")[0], s["nic"], s["bytes_per_s"] * 8e-9)
            for s in samples(folder, loopback=False) if s["variant"] in LOADED_VARIANTS]


def count_errors(folder: Path, loss: float, noise: float) -> list[str]:
    """Misses and false alarms, first railmap's and then the rule's."""
    ports = [(host, nic) for host in host_names(128) for nic in nic_names(8)]
    misses, alarms = [0, 0], [0, 0]
    for seed in range(CLUSTERS):
        planted = set(random.Random(seed).sample(ports, PLANTED if loss else 0))
        rows = invent(128, 8, dict.fromkeys(planted, 1 - loss), noise=noise, seed=seed)
        ours = blamed_ports(ask("diagnose", write(folder, rows), status=(0, 1, 3)), 8)
        for i, found in enumerate((ours, two_deviations(rows))):
            misses[i] += len(planted - found)
            alarms[i] += len(found - planted)
    return [cell for i in (0, 1) for cell in (
        f"{misses[i] / CLUSTERS / PLANTED:.0%}" if loss else "", f"{alarms[i] / CLUSTERS:.2f}")]


def show_errors(folder: Path) -> None:
    print(f"\nSimulated: {CLUSTERS} clusters a row, each of 1,024 ports with {PLANTED} bad ones, "
          "from four one-way rounds.\n")
    print("| Noise | Loss | Missed | Good ports blamed, a cluster "
          "| Two deviations: missed | Two deviations: blamed |\n|---|---|---|---|---|---|")
    for noise in 0.01, 0.02, 0.05:
        for loss in 0, 0.05, 0.08, 0.12, 0.2, 0.5, 1:
            cells = [f"{noise:.0%}", f"{loss:.0%}" if loss else "none"]
            print("| " + " | ".join(cells + count_errors(folder, loss, noise)) + " |")


def rehearse(flags: list[str], seed: int, planted: dict[Port, float]) -> tuple[Any, set[Port]]:
    """The diagnosis, and the ports that the two-deviation rule blames."""
    faults = [f"--fault=slow-cable:{host}:{nic}:{share}" for (host, nic), share in planted.items()]
    with tempfile.TemporaryDirectory() as folder:
        run("railmap-probe", "pairs", "--simulate", "azure-ndv5", "--nodes", 128, "--seed", seed,
            *flags, *faults, "-o", folder, status=(0, 1, 3))
        return ask("diagnose", folder, status=(0, 1, 3)), two_deviations(rows_of(Path(folder)))


def routing_row(flags: list[str]) -> list[object]:
    ports = [(f"node{host:03d}", f"mlx5_ib{rail}") for host in range(1, 129) for rail in range(8)]
    passes = missed = passed = blamed = rule_missed = rule_blamed = 0
    for seed in range(1, REHEARSALS + 1):
        rng = random.Random(seed)
        planted = {port: rng.uniform(0.5, 0.88) for port in rng.sample(ports, PLANTED)}
        hosts = {host for host, _ in planted}
        healthy, _ = rehearse(flags, seed, {})
        answer, by_rule = rehearse(flags, seed, planted)
        passes += healthy["verdict"] == "pass"
        missed += len(planted.keys() - {(f["host"], f["nic"]) for f in answer["findings"]})
        passed += len(hosts & set(answer["good_hosts"]))
        blamed += len(set(answer["bad_hosts"]) - hosts) + len(healthy["bad_hosts"])
        rule_missed += len(planted.keys() - by_rule)
        rule_blamed += len({host for host, _ in by_rule} - hosts)
    return [passes, missed, passed, blamed, rule_missed, rule_blamed]


def show_routings() -> None:
    print(f"\nSimulated: for each row, {REHEARSALS} healthy rehearsals of 128 nodes, and "
          f"{REHEARSALS} with {PLANTED} ports at 50 to 88%.\n")
    print("| Routing | Fabric file | Healthy: passed | Ports missed | Bad hosts called good "
          "| Good hosts blamed | Two deviations: missed | Two deviations: blamed |\n"
          + "|---" * 8 + "|")
    for routing in ROUTINGS:
        for hidden in "", "--hide-fabric":
            cells = routing_row(f"--routing {routing} {hidden}".split())
            print("| " + " | ".join(map(str, [routing, "no" if hidden else "yes", *cells])) + " |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        show_speed(Path(scratch))
        show_errors(Path(scratch))
    show_routings()
