"""Each way of installing gives programs that work far from the checkout."""

import json
import os
import shutil

import pytest

from harness import BUILD, ROOT, run

SYSTEM_PATH = "/usr/bin:/bin"


def use(prefix, folder):
    """Rehearses, plans and reports with nothing but the installed tree."""

    def installed(command, *arguments):
        return run(
            prefix / command, *arguments, cwd=folder, env={"PATH": SYSTEM_PATH, "RAILMAP_BIN": ""}
        ).stdout

    installed(
        "share/railmap/campaign/run.sh", "--simulate", "azure-ndv5", "--nodes", 4, "-o", "run"
    )
    plan = json.loads(installed("bin/railmap-plan", "--model", "run/fitted.json", "--json"))
    installed("bin/railmap", "report", "run", "-o", "again")
    assert [rank["nics"][0] for rank in plan["ranks"]] == [f"mlx5_ib{i}" for i in range(8)]
    assert "<svg" in (folder / "again/report.html").read_text()
    for program in (prefix / "bin").glob("railmap*"):
        assert os.fsencode(ROOT) + b"/" not in program.read_bytes(), program


def link_library(prefix, folder):
    """Builds and runs a program against the tree's librailmap."""
    (package,) = prefix.rglob("railmap.pc")
    env = {"PKG_CONFIG_PATH": str(package.parent), "LD_LIBRARY_PATH": str(package.parent.parent)}
    (folder / "user.c").write_text(
        '#include <railmap/plan.h>\nint main(void) { return !railmap_topology_load("aws-p5", 0); }'
    )
    script = "cc user.c $(pkg-config --cflags --libs railmap) && ./a.out"
    run("sh", "-c", script, cwd=folder, env=env)
    assert (package.parent.parent / "cmake/railmap/railmapConfig.cmake").exists()


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run(
        ROOT / "packaging/build-packages.sh", folder, env={"RAILMAP_BUILD": str(BUILD)}, timeout=600
    )
    return folder


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "first place")
    return (folder / "first place").rename(folder / "moved here")


def test_the_installed_tree_works_after_a_move(moved, tmp_path):
    use(moved, tmp_path)
    assert "--port" in run(moved / "bin/railmap", "ui", "--help", env={"PATH": SYSTEM_PATH}).stdout


@pytest.mark.parametrize("page, flag", [("railmap", "--topo"), ("railmap-probe", "--max-qps")])
def test_the_man_pages_render_without_warnings(moved, page, flag):
    done = run(
        "man", "--warnings", "-l", moved / f"share/man/man1/{page}.1", env={"MANWIDTH": "200"}
    )
    assert flag in done.stdout and done.stderr == ""


@pytest.mark.parametrize(
    "words, offered",
    [
        ("railmap dia", "diagnose"),
        ("railmap plan --nod", "--nodes"),
        ("railmap-plan --mod", "--model"),
        ("railmap plan --pattern allr", "allreduce"),
    ],
)
def test_bash_completes(moved, words, offered):
    script = (
        '. "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); '
        '_railmap "$COMP_WORDS"; echo "${COMPREPLY[*]}"'
    )
    completions = moved / "share/bash-completion/completions" / words.split()[0]
    assert run("bash", "-c", script, completions, words).stdout.strip() == offered


def test_the_tarball_works(packages, tmp_path):
    run(
        "tar",
        "-xf",
        *packages.glob("*.tar.gz"),
        "--strip-components=1",
        "--one-top-level=tree",
        cwd=tmp_path,
    )
    use(tmp_path / "tree", tmp_path)
    link_library(tmp_path / "tree", tmp_path)


def test_the_deb_works_and_names_its_libraries(packages, tmp_path):
    (deb,) = packages.glob("*.deb")
    run("dpkg-deb", "--extract", deb, tmp_path / "root")
    use(tmp_path / "root/usr", tmp_path)
    link_library(tmp_path / "root/usr", tmp_path)
    assert "ldconfig" in run("dpkg-deb", "--info", deb, "postinst").stdout
    assert "libibverbs1" in run("dpkg-deb", "--field", deb, "Depends").stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="apt-get needs root")
def test_apt_can_install_the_deb_as_the_container_does(packages):
    output = run(ROOT / "packaging/install-deb.sh", *packages.glob("*.deb"), "--simulate").stdout
    assert "Inst railmap" in output


def test_pip_installs_from_a_git_url_without_cuda_mpi_or_verbs(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, source / name)
    for command in ["init"], ["add", "."], ["commit", "-m", "Copy"]:
        run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", *command, cwd=source)
    run("/usr/bin/python3", "-m", "venv", venv)
    settings = [f"-DRAILMAP_WITH_{part}=OFF" for part in ("CUDA", "MPI", "VERBS")]

    done = run(
        venv / "bin/pip",
        "install",
        "-v",
        f"git+file://{source}",
        timeout=900,
        env={"CMAKE_ARGS": " ".join(settings) + " -DRAILMAP_WERROR=ON"},
    )
    shutil.rmtree(source)

    assert (done.stdout + done.stderr).count("railmap: WITHOUT") == 3
    use(venv, tmp_path)
    assert "verbs" in run(venv / "bin/railmap-probe", "msgrate", cwd=tmp_path, status=3).stderr
