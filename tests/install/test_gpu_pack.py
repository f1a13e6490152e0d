"""The pack of GPU tests runs with nothing but a shell and a driver, which here is a stand-in."""
import shutil

import pytest

from bare_root import need_root, run_in
from gpu_stand_ins import LIBRARIES, PROGRAMS, names_with, needs_stand_ins, stand_in_machine
from harness import BUILD, ROOT, run

pytestmark = needs_stand_ins


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    file = tmp_path_factory.mktemp("pack") / "gpu.tar.gz"
    run(ROOT / "tests/gpu/pack.sh", file, env={"RAILMAP_BUILD": str(BUILD)})
    return file


def test_the_pack_is_under_50_mib(pack):
    assert pack.stat().st_size < 50 << 20


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine has a driver")
def test_without_a_driver_the_pack_says_so(pack, tmp_path):
    run("tar", "xf", pack, cwd=tmp_path)
    assert "lists no GPU" in run("env", "-i", tmp_path / "railmap-gpu/run.sh", status=77).stdout


def test_the_pack_runs_in_a_root_that_has_not_even_a_c_library(pack, tmp_path):
    need_root()
    root = tmp_path / "root"
    (root / "tmp").mkdir(parents=True)
    run("tar", "xf", pack, cwd=root)
    for name, program in PROGRAMS.items():
        shutil.copy(program, root / "railmap-gpu/libexec" / name)

    # The machine's links are absolute, so it has the same path inside the root.
    machine = tmp_path / "machine"
    env = stand_in_machine(machine, 2) | {"LD_LIBRARY_PATH": "/driver", "PATH": f"{machine}/bin"}
    shutil.copytree(machine, root / machine.relative_to("/"), symlinks=True)
    for folder in "bin", "driver":
        (root / folder).mkdir()
    shutil.copy(shutil.which("busybox"), root / "bin/sh")
    for library in (file for folder in LIBRARIES for file in folder.glob("*.so.*")):
        shutil.copy(library, root / "driver")

    output = run_in(root, "/bin/sh", "-c", 'exec env -i "$@" /railmap-gpu/run.sh', "sh",
                    *(f"{name}={value}" for name, value in env.items())).stdout
    assert len(names_with("OK", output)) == 13
    assert names_with("SKIPPED", output) == {"gpu_memory_is_exported_for_data_direct"}
