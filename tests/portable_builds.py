"""The portable builds, made once for the tests and benchmarks that use them."""
import functools
import shutil
from pathlib import Path

from harness import ROOT, run

WORK = ROOT / "build-portable"


@functools.cache
def packages(arch: str) -> Path:
    """A folder with the tarball, the wheel, and the tarball's tree in "moved here"."""
    folder = WORK / arch / "packages"
    shutil.rmtree(folder, ignore_errors=True)
    run(ROOT / "packaging/build-portable.sh", folder, arch, timeout=1500,
        env={"RAILMAP_WORK": str(WORK), "RAILMAP_CMAKE": "-DRAILMAP_WERROR=ON -DRAILMAP_TESTS=ON"})
    run("tar", "-xf", *folder.glob("*.tar.gz"), "--strip-components=1",
        "--one-top-level=moved here", cwd=folder)
    return folder


def tree(arch: str = "x86_64") -> Path:
    return packages(arch) / "moved here"


def on_oldest_glibc(arch: str) -> list[object]:
    """What runs a program under qemu-user, on glibc 2.28 itself."""
    sysroot = WORK / arch / f"compiler/{arch}-conda-linux-gnu/sysroot"
    assert (sysroot / "lib64/libc-2.28.so").exists()
    return [f"qemu-{arch}", "-L", sysroot, "-E", f"LD_LIBRARY_PATH={sysroot}/lib64"]
