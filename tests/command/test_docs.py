"""The manual's commands run, its links lead somewhere, and every command explains itself."""

import re

import pytest

from harness import CAMPAIGN, FIXTURES, ROOT, refusal, run

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files(page):
    prose = re.sub(r"^```.*?^```|`[^`\n]*`", "", page.read_text(), flags=re.M | re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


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
