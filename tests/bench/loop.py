"""The cost of the posting loop beside ib_write_bw's, both on the real libmlx5.

The software NIC completes requests at once and copies nothing, in the polling thread. So these are
the rates of the loop, the provider and that work, and no NIC's. Each program takes turns with the
other, and its best run counts, because noise only slows a run.
"""
import re
import tempfile
from pathlib import Path

from harness import run, samples
from soft_nic import plain_host, soft_nic

TRIES = 5
WAYS = ["direct", "calls", "list"]

# QPs, messages for each visit, and the perftest flags that do the same for about half a second.
CASES = [
    (1, 1, "-Q 1 -n 3000000"),
    (1024, 1, "-Q 1 -n 1500"),
    (8192, 1, "-Q 1 -t 16 -n 32"),
    (1, 16, "-l 16 -n 8000000"),
    (1024, 16, "-l 16 -n 6400"),
    (8192, 16, "-l 16 -n 400"),
]

# perftest's two halves meet on a TCP port, so they get a network namespace of their own.
SERVER_AND_CLIENT = """
ip link set lo up
"$@" > /dev/null & server=$!
while [ -z "$(ss -Hltn)" ]; do kill -0 $server || exit 1; sleep 0.02; done
"$@" 127.0.0.1 && wait $server
"""


def perftest_rate(env: dict[str, str], qps: int, flags: str) -> float:
    printed = run("unshare", "-rn", "sh", "-c", SERVER_AND_CLIENT, "sh", "ib_write_bw", "-d",
                  "mlx5_0", "-F", "-N", "-s", 8, "-q", qps, *flags.split(), env=env).stdout
    return 1e6 * float(re.findall(r"^ *8 .*\s([\d.]+)\s*$", printed, re.M)[0])


def railmap_rate(env: dict[str, str], qps: int, burst: int, post: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        run("railmap-probe", "msgrate", "--nic", "mlx5_0", "--qps", qps, "--burst", burst,
            "--threads", 1, "--window", 1024, "--post", post, "--duration", 0.3,
            "--repeats", 1, "--no-verify", "-o", folder, env=env)
        return float(samples(Path(folder))[0]["msgs_per_s"])


def main(folder: Path) -> None:
    host = plain_host(folder / "host")
    host.write("sys/class/infiniband/mlx5_0", parent="lo")  # as software RDMA, it tolerates pauses
    env = soft_nic(host, virtual_clock=0, no_copy=1, gbps=0, msgs_per_s=0)
    print("| QPs | Chain | ib_write_bw, M msg/s | direct, M msg/s | " + " | ".join(WAYS) + " |")
    print("|--:" * (4 + len(WAYS)) + "|")
    for qps, burst, flags in CASES:
        tries = [(perftest_rate(env, qps, flags),
                  *(railmap_rate(env, qps, burst, way) for way in WAYS)) for _ in range(TRIES)]
        theirs, *ours = (max(rates) for rates in zip(*tries))
        print(f"| {qps:,} | {burst} | {theirs / 1e6:.2f} | {ours[0] / 1e6:.1f} | "
              + " | ".join(f"{rate / theirs:.1f}×" for rate in ours) + " |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
