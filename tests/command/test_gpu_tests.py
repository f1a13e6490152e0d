"""The tests of tests/gpu, on stand-ins for CUDA, NVML, NCCL and nvidia-smi. No GPU is tested."""
import re
from pathlib import Path

import pytest

from gpu_stand_ins import PROGRAMS, needs_stand_ins, stand_in_machine, names_with
from harness import ENV, ROOT, run
from soft_nic import LIBRARY

pytestmark = needs_stand_ins


def run_tests(folder: Path, gpus: int, status: int, *pattern: str, **faults: str) -> str:
    env = stand_in_machine(folder, gpus)
    for name, program in PROGRAMS.items():
        (folder / "bin" / name).symlink_to(program)
    for name, change in faults.items():
        if name in ("nvml", "smi"):
            (folder / name).write_text((folder / name).read_text().replace(*change.split(">"), 1))
    done = run(ROOT / "tests/gpu/run.sh", *pattern, status=status,
               env=env | faults | {"PATH": f"{folder}/bin:{ENV['PATH']}",
                                   "SOFTNIC": f"LD_PRELOAD={LIBRARY}"})
    assert "no GPU is tested" in done.stderr
    return done.stdout


def test_a_machine_with_one_gpu_skips_only_what_needs_two(tmp_path: Path) -> None:
    output = run_tests(tmp_path, 1, 0)
    assert len(names_with("OK", output)) == 11
    assert re.findall("Skipped: .*(two GPUs|GB300)", output) == ["two GPUs", "GB300", "two GPUs"]


def test_each_kind_of_dma_buf_has_its_own_test(tmp_path: Path) -> None:
    output = run_tests(tmp_path, 2, 1, "*_exported_*", TEST_CUDA_ACCESS="dmabuf-pcie")
    assert names_with("OK", output) == {"gpu_memory_is_exported_for_data_direct"}
    assert names_with("FAILED", output) == {"gpu_memory_is_exported_as_a_dma_buf"}


def test_without_a_gpu_all_is_skipped_with_the_reason(tmp_path: Path) -> None:
    assert "Skipped: nvidia-smi lists no GPU" in run_tests(tmp_path, 0, 77)


@pytest.mark.parametrize("pattern, fault", [
    ("show_*", {"nvml": "GPU-1111>GPU-9999"}),
    ("nvlinks_*", {"nvml": "switch>down"}),
    ("doctor_*", {"smi": ", 0,>, 3,"}),
    ("gpus_are_*", {"STAND_IN_GPUS": "0000:23:00.0,0000:13:00.0"}),
    ("exec_*", {"STAND_IN_GPUS": "0000:23:00.0,0000:13:00.0"}),
    ("*_pattern_*", {"TEST_CUDA_LOSSY": "h>1"}),
    ("peer_*", {"TEST_CUDA_LOSSY": "1>0"}),
    ("a_kernel_posts_*", {"SOFTNIC_CORRUPT": "1"}),
    ("a_kernel_ends_*", {"TEST_CUDA_KERNEL": "faults"}),
    ("nccl_*", {"TEST_NCCL_FAULT": "corrupt"}),
    ("collective_runs_*", {"TEST_NCCL_FAULT": "corrupt"}),
])
def test_a_planted_fault_fails_its_test(tmp_path: Path, pattern: str,
                                        fault: dict[str, str]) -> None:
    assert len(names_with("FAILED", run_tests(tmp_path, 2, 1, pattern, **fault))) == 1
