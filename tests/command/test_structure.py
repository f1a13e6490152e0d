"""The source keeps its shape: one name for one type, and includes that run one way."""

import graphlib
import json
import re
import shutil
from pathlib import Path

import pytest

from harness import BUILD, ROOT, run

FOLDERS = [path.parent for path in ROOT.glob("*/CMakeLists.txt") if path.parent.name != "tests"]
SOURCES = sorted(path.relative_to(ROOT) for folder in FOLDERS for path in folder.rglob("*.[ch]"))


def includes(source):
    return re.findall(r'^#include "(.+)"', (ROOT / source).read_text(), re.M)


def compile_only(source):
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    flags = {flag.replace(" ", "") for entry in commands
             for flag in re.findall(r" (-I\S+|-isystem \S+)", entry["command"])}
    run("cc", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *flags, source)


def test_every_header_can_be_included_in_one_file(tmp_path):
    has_cuda = "memory/cuda.c" in (BUILD / "compile_commands.json").read_text()
    headers = [source for source in SOURCES if source.suffix == ".h"
               and (has_cuda or "#include <cuda" not in (ROOT / source).read_text())]
    (tmp_path / "all.c").write_text("".join(f'#include "{header}"\n' for header in headers))

    assert len(headers) > 100
    compile_only(tmp_path / "all.c")


def test_the_guides_probe_compiles_and_its_paths_exist(tmp_path):
    guide = (ROOT / "CONTRIBUTING.md").read_text()
    (tmp_path / "echo.c").write_text(re.search(r"```c\n(.*?)```", guide, re.S)[1])
    paths = re.findall(r"`([a-z]+/[\w/.]+)`", guide)

    compile_only(tmp_path / "echo.c")
    assert {path for path in paths if "NAME" not in path and not (ROOT / path).exists()} == {
        "probes/echo.c"}


def test_no_includes_form_a_circle():
    """NAME.c and NAME.h count as one module, so two files that call each other are a circle."""
    graph = {}
    for source in SOURCES:
        module = source.with_suffix("")
        used = {Path(header).with_suffix("") for header in includes(source)}
        graph.setdefault(module, set()).update(used - {module})

    graphlib.TopologicalSorter(graph).prepare()


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """A configured copy of the source."""
    copy = tmp_path_factory.mktemp("structure")
    for folder in *FOLDERS, ROOT / "cmake", ROOT / "include":
        if folder.exists():
            shutil.copytree(folder, copy / folder.name)
    for name in "CMakeLists.txt", "README.md", "CONTRIBUTING.md", "LICENSE", "NOTICE":
        shutil.copy(ROOT / name, copy)
    run("cmake", "-S", copy, "-B", copy / "build", "-G", "Unix Makefiles")
    return copy


@pytest.mark.parametrize("header", ['"planner/plan.h"', "<planner/plan.h>", '"../planner/plan.h"',
                                    '"base/../planner/plan.h"', "<infiniband/verbs.h>"])
def test_the_build_refuses_an_include_against_the_arrows(tree, header):
    (tree / "base/error.c").write_text(f"#include {header}\n" + (ROOT / "base/error.c").read_text())
    done = run("cmake", "--build", tree / "build", "--target", "rm_base", status=2)
    assert "base/ may use only base" in " ".join(done.stderr.split())
