"""A machine for the tests of tests/gpu whose CUDA, NVML, NCCL and nvidia-smi are stand-ins."""
import re
from pathlib import Path

import pytest

from fake_host import FakeHost, behind_switch
from harness import BUILD

LIBRARIES = [BUILD / "tests/support" / name for name in ("cuda", "nvml", "nccl")]
PROGRAMS = {name: BUILD / f"tests/{name}-test-cuda"
            for name in ("railmap-probe", "railmap-gpu-tests")}

needs_stand_ins = pytest.mark.skipif(
    not ((LIBRARIES[2] / "libnccl.so.2").exists() and PROGRAMS["railmap-gpu-tests"].exists()),
    reason="the build found no CUDA toolkit with nccl.h")

NVIDIA_SMI = """#!/bin/sh
[ "$1" = topo ] && answer=matrix || answer=smi
while IFS= read -r line; do echo "$line"; done < "$RAILMAP_SYSROOT/$answer"
"""


def stand_in_machine(root: Path, gpus: int) -> dict[str, str]:
    """Writes the machine, with bin/nvidia-smi, and returns its variables."""
    host = FakeHost(root, nodes=1)
    addresses = []
    for i in range(gpus):
        host.add_gpu(chain := behind_switch(0x10 * (i + 1), 0), 0)
        addresses.append(chain[-1])
    host.add_nic("soft0", behind_switch(0x10, 1), 0)
    host.write("sys/class/infiniband/soft0", parent="lo")  # as software RDMA, it tolerates pauses
    named = [(address, f"GPU-{str(i) * 4}-0") for i, address in enumerate(addresses)]
    host.set_nvml(*(f"{address} {uuid} - switch switch" for address, uuid in named))
    host.write(".", smi="\n".join(f"0000{address}, {uuid}, Stand-in GPU, Disabled, 0, Not Active"
                                  for address, uuid in named),
               matrix="\tGPU0\tGPU1\nGPU0\t X \tNV2\nGPU1\tNV2\t X ")
    (host.write("bin", **{"nvidia-smi": NVIDIA_SMI}) / "nvidia-smi").chmod(0o755)
    return host.env | {
        "STAND_IN_GPUS": ",".join(addresses), "TEST_CUDA_GPUS": ",".join(addresses),
        "TEST_CUDA_ACCESS": "dmabuf", "LD_LIBRARY_PATH": ":".join(map(str, LIBRARIES)),
        # MPI leaks, and so does a test that fails. The software NIC is loaded before ASan.
        "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0"}


def names_with(result: str, output: str) -> set[str]:
    """The tests that cmocka reports as OK, FAILED or SKIPPED."""
    return set(re.findall(rf"^\[ +{result} +\] ([a-z_]+)$", output, re.M))
