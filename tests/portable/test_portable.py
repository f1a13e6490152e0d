"""The tarball and the wheel work on hosts that have nothing, and with each site's own libraries."""
import json
import os
import re
import shlex
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from bare_root import need_root, run_in
from harness import ENV, ROOT, ask, run, samples
from portable_builds import WORK, on_oldest_glibc, packages, tree
from soft_nic import mpirun_command, needs_mpi, plain_host, soft_nic

pytestmark = pytest.mark.skipif(not shutil.which("micromamba"), reason="it needs micromamba")
each_arch = pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
REHEARSAL = ["--simulate", "azure-ndv5", "--nodes", "4", "--fault", "dead-port:node003:mlx5_ib1"]


@each_arch
def test_only_glibc_is_needed(arch):
    files = [*(tree(arch) / "bin").iterdir(), tree(arch) / "lib/librailmap.so"]
    assert len(files) == 5
    for file in files:
        dynamic = run("readelf", "--dynamic", "--version-info", file).stdout
        needed = set(re.findall(r"\(NEEDED\).*\[(?!ld-linux)lib(.*)\.so", dynamic))
        assert "c" in needed and needed <= {"c", "m", "dl", "rt", "pthread"}, file
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 28
        assert "PATH)" not in dynamic and os.fsencode(ROOT) + b"/" not in file.read_bytes(), file


@each_arch
def test_both_packages_carry_the_licences(arch):
    (wheel,) = packages(arch).glob(f"*-manylinux_2_28_{arch}.whl")
    in_wheel = {name.rpartition("/licences/")[2] for name in zipfile.ZipFile(wheel).namelist()}
    for name in ("hwloc jansson expat libyaml libunistring cminpack libcmark-gfm libmicrohttpd "
                 "cudart LGPL-3 LGPL-2.1").split():
        assert (tree(arch) / "share/doc/railmap/licences" / name).stat().st_size > 500
        assert name in in_wheel


@each_arch
def test_a_rehearsal_on_glibc_2_28_gives_the_source_builds_verdict(arch, tmp_path):
    programs = tree(arch) / "bin"
    run(*on_oldest_glibc(arch), programs / "railmap-probe", "campaign", *REHEARSAL, "-o", tmp_path,
        status=1)
    verdict = json.loads((tmp_path / "diagnosis.json").read_text())
    assert verdict["bad_hosts"] == ["node003"]
    assert verdict["findings"] == ask("diagnose", tmp_path, status=1)["findings"]
    plan = ["plan", "--model", tmp_path / "fitted.json", "--nodes", 128]
    assert json.loads(run(*on_oldest_glibc(arch), programs / "railmap", *plan, "--json").stdout
                      ) == ask(*plan)


def test_the_unit_tests_pass_on_aarch64():
    """They run on Debian's glibc, which its cmocka and rdma-core need."""
    packages("aarch64")
    build = WORK / "aarch64/build"
    run("cmake", "--build", build, "--target", "units", "--parallel", os.cpu_count(), timeout=900)
    listing = json.loads(run("ctest", "--test-dir", build, "--show-only=json-v1").stdout)["tests"]
    root = WORK / "aarch64/libraries"
    path = f"LD_LIBRARY_PATH={root}/lib/aarch64-linux-gnu:{root}/usr/lib/aarch64-linux-gnu"
    assert len(listing) > 30
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda test: run("qemu-aarch64", "-L", root, "-E", path, test["command"][-1],
                                       timeout=600), listing))


def test_the_guides_hold_for_the_tarball():
    run("/usr/bin/python3", ROOT / "docs/update.py", "--check",
        env={"RAILMAP_BIN": str(tree() / "bin")})


def test_the_library_guides_program_links(tmp_path):
    env = {"PKG_CONFIG_PATH": f"{tree()}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{tree()}/lib"}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "railmap", env=env).stdout)
    run("cc", tree() / "share/doc/railmap/docs/guides/examples/place.c", *flags, cwd=tmp_path)
    assert "rank 0: GPU 0, mlx5_ib0" in run(tmp_path / "a.out", env=env).stdout


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """Runs a script in a Debian with only Python, the tarball in /tarball, the wheel in /venv."""
    need_root()
    root = tmp_path_factory.mktemp("root")
    mirror = (packages("x86_64").parent / "libraries/apt/sources.list").read_text()
    run("debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root,
        re.findall(r"^deb (\S+) bookworm main", mirror, re.M)[0], timeout=900)
    shutil.copytree(tree(), root / "tarball", symlinks=True)
    shutil.copy(*packages("x86_64").glob("*.whl"), root)

    def shell(script, prefix="tarball", **options):
        return run_in(root, "env", "-i", f"PATH=/{prefix}/bin:/usr/bin", "sh", "-ec",
                      f"cd $(mktemp -d); {script}", **options)

    assert shell("command -v cc gcc gnuplot mpirun", status=127).stdout == ""
    shell("python3 -m venv /venv; /venv/bin/pip install --no-index /*.whl")
    return shell


@pytest.mark.parametrize("prefix", ["tarball", "venv"])
def test_in_a_bare_root_it_rehearses_plans_explains_and_reports(bare, prefix):
    examples = f"/{prefix}/share/doc/railmap/docs/guides/examples"
    output = bare(f"""
        /{prefix}/share/railmap/campaign/run.sh {" ".join(REHEARSAL)} -o run 2>&1 || test $? = 1
        cat run/bad.hosts
        railmap-plan --model run/fitted.json --nodes 16
        railmap explain {examples}/all_reduce_after.txt {examples}/topo.txt
        railmap report run -o again
        grep -c node003 again/report.html again/report.md
        railmap exec --ranks-per-node 1 -- echo started
        railmap ui --help""", prefix).stdout
    for words in "\nnode003\n", "QP budget: ok", "PASS: The result", "started\n", "--port":
        assert words in output
    assert re.search(r"gnuplot.*railmap report \.", output, re.S)


@pytest.mark.parametrize("command, words", [
    ("railmap-probe msgrate", ["libibverbs.so.1: cannot open", "rdma-core 28", "--simulate"]),
    ("railmap-probe collective", ["cannot load Open MPI", "libmpi.so.40", "-DMPI_C_COMPILER"]),
    ("PMI_RANK=1 PMI_SIZE=2 railmap-probe campaign", ["cannot load Open MPI", "-DMPI_C_COMPILER"]),
])
def test_in_a_bare_root_the_probe_says_what_is_missing(bare, command, words):
    done = bare(command, status=3)
    assert [word for word in words if word not in done.stdout + done.stderr] == []


@needs_mpi
@pytest.mark.parametrize("command", ["campaign", "collective"])
@pytest.mark.parametrize("env", [{"PMI_RANK": "0", "PMI_SIZE": "2"}, {"PALS_RANKID": "1"}])
def test_under_another_mpis_launcher_it_says_how_to_build(command, env, tmp_path):
    done = run(tree() / "bin/railmap-probe", command, env=env, cwd=tmp_path, status=2)
    assert "2 processes, but MPI sees 1" in done.stderr and "-DMPI_C_COMPILER" in done.stderr


def test_a_broken_libibverbs_is_named_although_the_host_has_a_nic(tmp_path):
    (tmp_path / "libibverbs.so.1").touch()
    done = run(tree() / "bin/railmap-probe", "msgrate", cwd=tmp_path, status=(1, 3),
               env=plain_host(tmp_path / "a").env | {"LD_LIBRARY_PATH": str(tmp_path)})
    assert f"{tmp_path}/libibverbs.so.1: file too short" in done.stdout + done.stderr


def test_the_health_check_finds_its_own_railmap_or_fails(bare):
    """The root has no NIC, and only this script's scontrol."""
    check = "/tarball/share/railmap/campaign/recipes/slurm/health-check.sh"
    slurm = "mkdir -p /s; echo 'echo $*' > /s/scontrol; : > /s/sinfo; chmod +x /s/*; PATH=/s:/bin"
    assert "State=DRAIN" in bare(f"{slurm}; {check}").stdout
    assert "was not checked" in bare(f"{slurm}; cp {check} .; ./*.sh", status=127).stderr


@pytest.fixture(scope="module")
def open_mpi_5():
    prefix = WORK / "open-mpi-5"
    if not (prefix / "bin/mpirun").exists():
        run("micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge",
            "openmpi=5", timeout=900)
    return prefix / "bin"


@needs_mpi
@pytest.mark.parametrize("version", [4, 5])
def test_the_probe_passes_under_open_mpi_although_the_other_is_first_on_the_path(
        version, open_mpi_5, tmp_path):
    own, other = ("/usr/bin", open_mpi_5) if version == 4 else (open_mpi_5, "/usr/bin")
    assert f"Open MPI) {version}." in run(f"{own}/mpirun", "--version").stdout
    path = {"PATH": f"{other}:{ENV['PATH']}", "RAILMAP_BIN": ""}
    hosts = [soft_nic(plain_host(tmp_path / name), cache=700) | path for name in "ab"]
    for host in hosts if version == 5 else []:  # this MPI needs conda's rdma-core
        host["LD_PRELOAD"] += f":{own}/../lib/libmlx5.so.1:{own}/../lib/libibverbs.so.1"

    def launch(ranks, *command):
        run(f"{own}/mpirun", *mpirun_command(ranks, *command)[1:], cwd=tmp_path)

    launch(hosts, tree() / "share/railmap/campaign/run.sh", "--probes", "pairs,msgrate",
           "--qps", "1,64,512,1024", "--repeats", 2, "-o", "run")
    assert ask("diagnose", tmp_path / "run")["good_hosts"] == ["a", "b"]
    assert {sample["origin"] for sample in samples(tmp_path / "run")} == {"measured"}
    assert 512 <= ask("fit", tmp_path / "run")["curves"][0]["knee"]["qps"] < 1024
    launch([path, path], tree() / "bin/railmap-probe", "collective", "--sizes", "64K",
           "--duration", 0.01, "-o", "sum")
    assert {sample["op"] for sample in samples(tmp_path / "sum")} == {"allreduce", "alltoall"}
