"""The install scripts with the real apt and dpkg, on a private root and empty packages."""
import os
import re
import shutil
from hashlib import sha256

import pytest

from harness import ROOT, run

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="the scripts would call sudo")

SCRIPT = ROOT / "packaging/debian-packages.sh"
GROUPS = dict(re.findall(r'\[(\w+)\]="([^"]+)"', SCRIPT.read_text()))
CI_GROUPS = "build test lab lint package slurm".split()
NEEDED = {name for group in CI_GROUPS for name in GROUPS[group].split()}
OPEN_MPI = {"openmpi-bin", "libopenmpi-dev"}
OFED = "2510.0.11-1"


def rdma_core(version):
    needs = {"libibverbs1": "", "ibverbs-providers": "libibverbs1", "ibverbs-utils": "libibverbs1",
             "libibverbs-dev": "ibverbs-providers", "librdmacm-dev": "libibverbs-dev"}
    return {(name, version): "Source: rdma-core\n" + f"Depends: {need} (= {version})\n" * bool(need)
            for name, need in needs.items()}


def expat(version):
    return {("libexpat1", version): "Source: expat\n",
            ("libexpat1-dev", version): f"Source: expat\nDepends: libexpat1 (= {version})\n"}


DEBIAN = {(name, "1"): "" for name in NEEDED} | rdma_core("1") | expat("1") | expat("2")

# As azhpc-images' install_doca.sh leaves them. Its marker package stands in for DOCA's Open MPI.
AZURE = rdma_core(OFED) | {
    ("hpcx-provides-openmpi", "4.1.9"):
        "Provides: openmpi (= 4.1.9), openmpi-bin, libopenmpi-dev, openmpi-common\n"
        "Conflicts: openmpi-bin, libopenmpi-dev, openmpi-common\n",
    ("doca-ofed", "3.2"): f"Depends: openmpi (= 4.1.9), libibverbs-dev (= {OFED}), ucx\n",
    ("ucx", "1.20"): "", ("perftest", "25"): "", ("libexpat1", "1"): "Source: expat\n"}


def control(name, version, fields):
    return (f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: tests\n{fields}"
            "Description: empty\n")


def build_deb(folder, name, version, fields):
    (folder / "empty/DEBIAN").mkdir(parents=True, exist_ok=True)
    (folder / "empty/DEBIAN/control").write_text(control(name, version, fields))
    run("dpkg-deb", "-Znone", "--build", folder / "empty", folder)
    return folder / f"{name}_{version}_all.deb"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    index = []
    for (name, version), fields in (DEBIAN | rdma_core(OFED) | rdma_core("2604")).items():
        deb = build_deb(folder, name, version, fields)
        index.append(control(name, version, fields) + f"Filename: ./{deb.name}\n"
                     f"Size: {deb.stat().st_size}\n"
                     f"SHA256: {sha256(deb.read_bytes()).hexdigest()}\n")
    (folder / "Packages").write_text("\n".join(index))
    return folder


class Machine:
    def __init__(self, root, repository, installed):
        self.root = root
        for folder in ("var/lib/dpkg/updates", "var/lib/apt/lists/partial", "var/log/apt",
                       "var/cache/apt/archives/partial", "etc/apt/apt.conf.d",
                       "etc/apt/preferences.d"):
            (root / folder).mkdir(parents=True)
        self.write("var/lib/dpkg/status", "\n".join(
            control(*package, fields + "Status: install ok installed\n")
            for package, fields in installed.items()))
        self.write("etc/apt/sources.list", f"deb [trusted=yes] file:{repository} ./\n")
        self.write("dpkg", f'#!/bin/sh\nexec {shutil.which("dpkg")} --root={root} '
                           '--log=/dev/null --force-unsafe-io "$@"\n')
        self.write("apt.conf", f'Dir "{root}/"; Dir::State::status "{root}/var/lib/dpkg/status";\n'
                               f'Dir::Bin::dpkg "{root}/dpkg"; APT::Sandbox::User "root";\n')
        self.env = {"APT_CONFIG": f"{root}/apt.conf", "DPKG_ADMINDIR": f"{root}/var/lib/dpkg",
                    "RAILMAP_SYSROOT": str(root), "MODULEPATH": "", "PKG_CONFIG_PATH": "",
                    "PATH": f"{root}/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
        assert f"='{root}/dpkg'" in self.run("apt-config", "shell", "x", "Dir::Bin::dpkg").stdout
        self.before = self.packages()
        assert self.before == set(installed)

    def write(self, name, text=""):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        (self.root / name).chmod(0o755)

    def run(self, *command, status=0):
        return run(*command, env=self.env, status=status)

    def packages(self):
        shown = self.run("dpkg-query", "-W", "-f", "${db:Status-Status} ${Package} ${Version}\n")
        return {tuple(line.split()[1:]) for line in shown.stdout.splitlines()
                if line.startswith("installed")}

    def added(self):
        """The new packages' versions. Every earlier package must be as it was."""
        now = self.packages()
        assert self.before - now == set()
        return dict(now - self.before)


def test_azures_image_keeps_every_package_and_is_told_what_to_load(tmp_path, repository):
    machine = Machine(tmp_path, repository, AZURE)
    machine.write("usr/share/modules/modulefiles/mpi/openmpi")
    said = machine.run(SCRIPT, *CI_GROUPS).stderr

    assert set(machine.added()) == NEEDED - OPEN_MPI - {"ucx-utils"} - dict(machine.before).keys()
    assert "module load mpi/openmpi\n" in said
    assert "Missing" not in machine.run(SCRIPT, *CI_GROUPS).stderr


def test_a_fresh_machine_gets_all_that_ci_needs_and_no_upgrade(tmp_path, repository):
    machine = Machine(tmp_path, repository, {("libexpat1", "1"): "Source: expat\n"})
    machine.run(SCRIPT, *CI_GROUPS)
    assert NEEDED <= set(machine.added()) and machine.added()["libexpat1-dev"] == "1"


def test_the_headers_of_an_ofed_are_taken_in_its_own_version(tmp_path, repository):
    machine = Machine(tmp_path, repository, {("libibverbs1", OFED): "Source: rdma-core\n"})
    machine.run(SCRIPT, "build")
    assert machine.added()["librdmacm-dev"] == OFED


@pytest.mark.parametrize("installed, named", [
    ({("libexpat1", "0.9"): "Source: expat\n"}, "replace libexpat1 0.9 by 2"),
    ({("sites-own", "1"): "Conflicts: cmake\n"}, "remove sites-own"),
    ({("libibverbs1", "9999"): "Source: rdma-core\n"}, "libibverbs1"),
])
def test_an_install_that_would_change_a_package_is_refused(tmp_path, repository, installed, named):
    machine = Machine(tmp_path, repository, installed)
    assert named in machine.run(SCRIPT, "build", status=3).stderr
    assert machine.added() == {}


def test_ci_may_upgrade_a_library_but_remove_nothing(tmp_path, repository):
    old = {("libexpat1", "0.9"): "Source: expat\n"}
    stale = Machine(tmp_path / "stale", repository, old)
    vendors = Machine(tmp_path / "vendors", repository, old | {("own", "1"): "Conflicts: cmake\n"})
    stale.run("env", "RAILMAP_MAY_UPGRADE=0", SCRIPT, "build", status=3)
    stale.run("env", "RAILMAP_MAY_UPGRADE=1", SCRIPT, "build")
    vendors.run("env", "RAILMAP_MAY_UPGRADE=1", SCRIPT, "build", status=100)

    assert ("libexpat1", "2") in stale.packages() and vendors.added() == {}


@pytest.mark.parametrize("file, advice", [
    ("bin/mpicc", ""),
    ("opt/hpcx-v2.24/hpcx-init.sh", "source ROOT/opt/hpcx-v2.24/hpcx-init.sh && hpcx_load"),
    ("opt/openmpi-5.0.8/bin/mpicc", "export PATH=ROOT/opt/openmpi-5.0.8/bin:$PATH"),
    ("usr/mpi/gcc/openmpi-4.1.9/bin/mpicc", "export PATH=ROOT/usr/mpi/gcc/openmpi-4.1.9/bin:$PATH"),
])
def test_an_mpi_that_no_package_declares_is_used(tmp_path, repository, file, advice):
    machine = Machine(tmp_path, repository, rdma_core("1") | {("gnuplot-nox", "1"): ""})
    machine.write(file)
    said = machine.run(SCRIPT, "run").stderr.replace(str(tmp_path), "ROOT")
    assert "".join(re.findall("run: (.*)", said)) == advice
    assert machine.added() == {}


def test_the_deb_replaces_only_an_earlier_railmap(tmp_path, repository):
    machine = Machine(tmp_path, repository, AZURE)
    for version in "1", "2":
        deb = build_deb(tmp_path, "railmap", version, "Depends: libibverbs1, libexpat1\n")
        machine.run(ROOT / "packaging/install-deb.sh", deb)
        assert machine.added() == {"railmap": version, "gnuplot-nox": "1"}
