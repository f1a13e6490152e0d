"""Runs programs on the real libibverbs and libmlx5, over the NIC in lab/softnic."""
import itertools
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pytest

from fake_host import FakeHost, behind_switch
from harness import BIN, BUILD, run

LIBRARY = BUILD / "tests/libsoftnic.so"
TEST_CUDA_PROBE = BUILD / "tests/railmap-probe-test-cuda"
LINK_GBPS = 8
NO_GID = "0000:" * 7 + "0000"

needs_verbs = pytest.mark.skipif(not LIBRARY.exists(), reason="built without libibverbs")
needs_mpi = pytest.mark.skipif(
    not LIBRARY.exists() or not shutil.which("mpirun")
    or b"MPI_Init_thread" not in (BIN / "railmap-probe").read_bytes(),
    reason="needs a build with MPI and verbs")

addresses = itertools.count(2)


def plain_host(root: Path, layer: str = "InfiniBand", nics: int = 1,
               gbps: int = LINK_GBPS) -> FakeHost:
    """Two cores, no GPU, and the rails mlx5_0, mlx5_1, ..., each with GIDs of its own."""
    host = FakeHost(root, nodes=1, cores_per_node=2)
    for i in range(nics):
        host.add_nic(f"mlx5_{i}", behind_switch(0x10 * (i + 1), 1), 0, gbps, layer)
        number = next(addresses)
        for gid in (root / f"sys/class/infiniband/mlx5_{i}/ports/1/gids").iterdir():
            gid.write_text(f"{gid.read_text()[:35]}{number:04x}\n")
    return host


def add_missing(host: FakeHost, folder: Path, **files: object) -> None:
    host.write(folder, **{name: text for name, text in files.items()
                          if not (folder / name).exists()})


def complete_sysfs(host: FakeHost) -> None:
    """Adds the files that libibverbs and the NIC read, where the test has not written its own."""
    classes = host.root / "sys/class"
    add_missing(host, classes / "infiniband_verbs", abi_version=6)
    for verbs in classes.glob("infiniband_verbs/uverbs*"):
        nic = classes / "infiniband" / (verbs / "ibdev").read_text().strip()
        add_missing(host, verbs, dev="1:3", abi_version=1)
        add_missing(host, nic / "device", modalias="pci:v000015B3d00001021sv0sd0bc02sc07i00")
        add_missing(host, nic, node_type="1: CA")
        for port in nic.glob("ports/*"):
            roce = "Ethernet" in (port / "link_layer").read_text()
            add_missing(host, port, lid=hex(0 if roce else next(addresses)), sm_lid=hex(not roce))
            add_missing(host, port / "pkeys", **{"0": "0xffff"})
            add_missing(host, port / "gids", **{str(index): NO_GID for index in range(8)})
            for kind in port.glob("gid_attrs/types/*"):
                add_missing(host, port / "gid_attrs/ndevs", **{kind.name: "lo"})


def soft_nic(host: FakeHost, **knobs: object) -> dict[str, str]:
    """The environment of a program on this host, which is named after its folder.

    Hosts in the same parent folder reach each other. Knobs are those of lab/softnic/knobs.def. By
    default the clock is virtual, and the pace suits a link of LINK_GBPS.
    """
    complete_sysfs(host)
    knobs = {"virtual_clock": 1, "gbps": 0.98 * LINK_GBPS, "msgs_per_s": 1e5} | knobs
    return host.env | {f"SOFTNIC_{name.upper()}": str(value) for name, value in knobs.items()} | {
        "LD_PRELOAD": str(LIBRARY),
        "SYSFS_PATH": str(host.root / "sys"),
        "SOFTNIC_FABRIC": str(host.root.parent / "fabric"),
        "RAILMAP_HOST_NAME": host.root.name,
        "ASAN_OPTIONS": "verify_asan_link_order=0",  # it wants to be the first library
    }


def mpirun_command(hosts: Sequence[dict[str, str]], *command: object) -> list[str]:
    """One rank in each of these environments. Open MPI leaks, so ASan looks for no leaks."""
    ranks = [[":", "-np", "1", "env", *(f"{name}={value}" for name, value in host.items()),
              "LSAN_OPTIONS=detect_leaks=0", *map(str, command)] for host in hosts]
    return ["mpirun", "--oversubscribe", *sum(ranks, [])[1:]]


def mpirun(hosts: Sequence[dict[str, str]], *command: object,
           **options: Any) -> subprocess.CompletedProcess[str]:
    """The options are those of harness.run."""
    return run(*mpirun_command(hosts, *command), **options)
