"""The manual's commands run, its links lead somewhere, and every command explains itself."""

import re
import sys

import pytest

from harness import CAMPAIGN, FIXTURES, ROOT, refusal, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
FLAG = r"(?<![\w-])--[a-z][a-z0-9-]*"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(program):
    listing = run(program, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    return [line.split()[0] for line in listing.splitlines()]


@pytest.fixture(scope="module")
def helps():
    return {
        (program, command): run(program, command, "--help").stdout
        for program in ("railmap", "railmap-probe")
        for command in commands(program)
    }


def update(*words, **options):
    return run(sys.executable, ROOT / "docs/update.py", *words, **options)


def test_the_manual_is_what_docs_update_py_would_write():
    done = update("--check", status=(0, 1))
    assert done.returncode == 0, f"Run `python3 docs/update.py`.\n{done.stderr}"


def test_a_stale_output_is_found_and_rewritten(tmp_path):
    start = "```console\n$ n=2\n$ printf 'a\\n\\n%s\\n\\nc\\n' \\\n    $n\n"
    (page := tmp_path / "page.md").write_text(start + "a\n\n1\n...\n```\n")
    assert "-1\n+2\n" in update("--check", page, status=1).stderr
    update(page)
    assert page.read_text() == start + "a\n\n2\n...\n```\n"


@pytest.mark.parametrize("command, message", [
    ("false", "exited 1, not 0"), ("true  # exits 1", "exited 0, not 1"),
    ("false | grep FAIL  # exits 1", "the filter leaves nothing")])
def test_a_command_of_the_manual_that_goes_wrong_is_not_written_down(command, message, tmp_path):
    (page := tmp_path / "page.md").write_text(f"```console\n$ {command}\n```\n")
    assert message in update(page, status=1).stderr


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_the_commands_of_a_page_run(page, tmp_path):
    (tmp_path / "campaign").symlink_to(CAMPAIGN.parent)
    (tmp_path / "tests").symlink_to(FIXTURES.parent)
    run("bash", "-e", "-c", "\n".join(blocks(page, "sh")), cwd=tmp_path)


def test_cluster_commands_and_examples_use_only_real_flags(helps):
    texts = [block for page in PAGES for block in blocks(page, "bash")]
    texts += [text.split("\nExample:\n")[1] for text in helps.values()]
    checked = 0
    for line in "\n".join(texts).replace("\\\n", " ").splitlines():
        line = re.sub(r"\S*run\.sh", "railmap-probe campaign", line.split(" #")[0])
        line = line.replace("railmap-plan", "railmap plan")
        for program, command, rest in re.findall(
            r"(railmap(?:-probe)?) (\w+)(.*?)(?= -- |\||$)", line
        ):
            if (program, command) in helps:
                known = re.findall(FLAG, helps[program, command].split("\nExample:\n")[0])
                assert set(re.findall(FLAG, rest)) <= {*known, "--help"}, line
                checked += 1
    assert checked >= len(helps)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files_and_headings(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)", re.sub(r"`[^`\n]*`", "", prose(page))):
        name, _, anchor = link.partition("#")
        target = page.parent / (name or page.name)
        if not target.exists() or anchor and anchor not in anchors(target):
            broken.append(link)
    assert broken == []


def test_no_file_names_a_page_that_does_not_exist():
    folders = [path.parent for path in ROOT.glob("*/CMakeLists.txt")]
    folders += [ROOT / name for name in (".ci", "cmake", "docs", "include", "lab", "packaging")]
    files = {*ROOT.iterdir(), *(file for folder in folders for file in folder.rglob("*"))}
    # This one cites a page of DeepEP's manual.
    files.remove(ROOT / "tests/deepep_tables.py")
    assert sorted(
        (str(file.relative_to(ROOT)), name) for file in files
        if file.is_file() and FIXTURES not in file.parents and file.suffix != ".pyc"
        for name in re.findall(r"(?<![\w/-])docs/[\w/-]+\.md", file.read_text(errors="replace"))
        if not (ROOT / name).exists()) == []


def test_the_manual_stays_short():
    assert len(PAGES) < 24
    assert sum(len(page.read_text().split()) for page in PAGES) < 22_500


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [p.name for p in PAGES[1:] if f"({p.relative_to(ROOT)})" not in readme] == []


def test_every_help_has_an_example(helps):
    for name, text in helps.items():
        assert re.search(r"\nExample:\n.*(railmap|run\.sh)", text, re.S), name


@pytest.mark.parametrize(
    "words, message",
    [
        ("diagnoes", "did you mean 'diagnose'?"),
        ("plan --ndoes 4", "did you mean --nodes?"),
        ("plan --node 4", "did you mean --nodes?"),
        ("plan -nodes 4", "did you mean --nodes?"),
        ("plan --nodes", "--nodes needs a value"),
        ("plan --nodes four", "a whole number"),
        ("plan --json=1", "takes no value"),
        ("plan --topo a\x1b[2J\x9bb", "a [2J b"),
        ("plan extra", "unexpected argument 'extra'"),
        ("report", "it needs RUN"),
    ],
)
def test_a_mistake_is_named(words, message):
    assert message in refusal(*words.split())


def test_output_that_cannot_be_written_is_no_success():
    done = run("sh", "-c", "railmap show --topo azure-ndv5 > /dev/full", status=3)
    assert "standard output" in done.stderr
