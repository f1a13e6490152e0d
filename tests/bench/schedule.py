"""The presets' times on simulated ND H100 v5 hosts, by their number, beside all pairs.

Times are the simulator's clock, whose set-up costs are assumptions. Only the last column is real.
"""
import tempfile
import time
from pathlib import Path

from harness import CAMPAIGN, records, run

NODES = 2, 16, 128, 1280
MOST_NODES_FOR_ALL_PAIRS = 128
PRICE = 98
FAULTS = "slow-port:node003:mlx5_ib3:0.8", "dead-port:node006:mlx5_ib6", "hung-node:node009"
LEAST_NODES_FOR_FAULTS = 9


def cluster_seconds(nodes: int, *flags: str, status: int = 0) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", nodes, "-o", folder, *flags,
            status=status, timeout=900)
        return float(records(Path(folder), "note", id="duration")[0]["value"])


def main() -> None:
    print(f"| Nodes (simulated) | Quick | At ${PRICE} a node-hour | Full "
          "| With a slow port, a dead port and a hung node | With `--all-pairs` | Rehearsing it |")
    print("|---:" * 7 + "|")
    for nodes in NODES:
        start = time.perf_counter()
        quick = cluster_seconds(nodes)
        wall = time.perf_counter() - start
        full = cluster_seconds(nodes, "--preset", "full")
        flags = (f"--fault={fault}" for fault in FAULTS)
        faulty = (f"{cluster_seconds(nodes, *flags, status=1):.0f} s"
                  if nodes >= LEAST_NODES_FOR_FAULTS else "not run")
        all_pairs = (f"{cluster_seconds(nodes, '--all-pairs'):.0f} s"
                     if nodes <= MOST_NODES_FOR_ALL_PAIRS else "not run")
        print(f"| {nodes:,} | {quick:.0f} s | ${quick / 3600 * nodes * PRICE:,.0f} "
              f"| {full:.0f} s | {faulty} | {all_pairs} | {wall:.1f} s |")


if __name__ == "__main__":
    main()
