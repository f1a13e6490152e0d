"""A real Slurm of one node, which nothing outside its namespaces can reach."""
import os
from pathlib import Path

import pytest

from harness import ROOT, run

START = ROOT / "tests/support/slurm/start.sh"


def in_slurm(folder: Path, script: str) -> str:
    """Runs a script beside a one-node Slurm. Its namespaces end the daemons with it."""
    if os.geteuid() != 0:
        pytest.skip("slurmd needs root")
    # getaddrinfo takes a machine with no address but 127.0.0.1 to have no IPv4 at all.
    start = ("ip link set lo up; ip address add 127.0.0.2/8 dev lo; hostname localhost\n"
             f'"{START}" "$PWD/slurm" localhost; export SLURM_CONF=$PWD/slurm/slurm.conf\n')
    return run("unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc",
               "--kill-child", "bash", "-ec", start + script, cwd=folder,
               env={"TMPDIR": str(folder)}, timeout=120).stdout
