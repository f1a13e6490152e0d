"""Rewrites what the manual takes from the code: python3 docs/update.py [--check] [PAGE...].

It writes the pages in GENERATED, and the output in every ```console block. With --check it prints
the differences instead, and exits 1 if there are any. RAILMAP_BIN names the programs' folder.

A page's commands run in order, in one fresh copy of docs/guides/examples. In a console block:
- "$ " starts a command, and a backslash continues it. Later commands see "$ name=value".
- A command must exit 0, unless it ends in a comment such as "# exits 1".
- Its standard output follows, as a terminal of 100 columns shows it. Progress is left out.
- A last line of "..." cuts the output after as many paragraphs as the page shows now.
"""
import argparse
import contextlib
import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import termios
import textwrap
import tty
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BIN = Path(os.environ.get("RAILMAP_BIN", ROOT / "build/bin")).resolve()
COLUMNS = 100

PRINT_KINDS = r"""
#include <stdio.h>
#include "findings/kinds.c"

int main(void)
{
    for (const struct rm_finding_kind *kind = rm_finding_kinds + 1;
         kind < rm_finding_kinds + RM_ID_COUNT; kind++)
        printf("%s\t%s\t%s\n", kind->id, rm_severity_names[kind->severity],
               kind->meaning ? kind->meaning : kind->remedy ? kind->remedy : "");
}
"""


def run(command: str, folder: Path = ROOT, status: int = 0) -> str:
    """What a shell command prints on a terminal, with none of this machine's job settings."""
    env = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    env |= {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": str(folder), "LC_ALL": "C",
            "RAILMAP_SYSROOT": str(folder)}
    screen, terminal = os.openpty()
    tty.setraw(terminal)
    termios.tcsetwinsize(terminal, (24, COLUMNS))
    output = b""
    with tempfile.TemporaryFile("w+") as errors:
        shell = subprocess.Popen(["bash", "-o", "pipefail", "-c", command], cwd=folder, env=env,
                                 stdin=subprocess.DEVNULL, stdout=terminal, stderr=errors)
        os.close(terminal)
        with contextlib.suppress(OSError):  # a terminal with no writer gives EIO
            while part := os.read(screen, 65536):
                output += part
        os.close(screen)
        if shell.wait() != status:
            errors.seek(0)
            sys.exit(f"{command}\nexited {shell.returncode}, not {status}:\n{errors.read()}")
    return output.decode()


def with_real_output(page: Path) -> str:
    assignments = []

    def step(match: re.Match[str]) -> str:
        command, shown = match[1], match[2]
        if re.match(r"\w+=", command):
            assignments.append(command)
            return f"$ {command}"
        status = re.search(r"# exits (\d+)$", command)
        output = run("".join([*assignments, command]), folder, int(status[1]) if status else 0)
        if "|" in command and not output:
            sys.exit(f"{page}: the filter leaves nothing of {command}")
        paragraphs, kept = output.rstrip().split("\n\n"), shown.count("\n\n") + 1
        if shown.endswith("...\n") and kept < len(paragraphs):
            output = "\n\n".join(paragraphs[:kept]) + "\n...\n"
        return f"$ {command}{output}"

    def block(match: re.Match[str]) -> str:
        return re.sub(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", step, match[0], flags=re.M)

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(shutil.copytree(ROOT / "docs/guides/examples", Path(scratch, "examples")))
        return re.sub(r"(?<=^```console\n).*?(?=^```)", block, page.read_text(), flags=re.M | re.S)


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(text, COLUMNS, subsequent_indent=indent, break_long_words=False,
                         break_on_hyphens=False) + "\n"


def item(text: str) -> str:
    return paragraph(f"- {text}", "  ")


def code(words: list[str], separator: str = " ") -> str:
    return separator.join(f"`{word}`" for word in words)


def flag_groups(command: str) -> list[tuple[str, ...]]:
    """The long flags under each heading of a command's help."""
    sections = re.findall(r"^\w.*:\n(  -.*\n(?:  .*\n)*)", run(f"{command} --help"), re.M)
    return [tuple(re.findall(r"^  (?:-\w, )?(--[\w-]+)", rows, re.M)) for rows in sections]


def commands() -> str:
    text = "# Commands\n\n" + paragraph(
        "`COMMAND --help` and `man railmap` or `man railmap-probe` explain each flag, with an "
        "example. `railmap-plan` is `railmap plan`, `campaign/run.sh` is `railmap-probe campaign`, "
        "and `-o` is `--output`.") + "\n" + paragraph(
        "Results go to standard output, and progress, warnings and errors to standard error. Sizes "
        "take `8`, `4K` or `1MiB` (K is 1,024), and times `0.5`, `90s` or `10m`. Flags cannot be "
        "abbreviated, so that a new one breaks no script.") + "\n" + paragraph(
        run("railmap --help").splitlines()[-1]
        + " `plan` and `report` exit 0 whatever they conclude, unless you add `--strict`.")
    for program in "railmap", "railmap-probe":
        listing = run(f"{program} --help").split("Commands:\n")[1].split("\n\n")[0]
        summaries = dict(re.findall(r"^  (\S+) +(.*)", listing, re.M))
        groups = {name: flag_groups(f"{program} {name}") for name in summaries}
        uses = Counter(flags for found in groups.values() for flags in found)
        # Short groups are equal by chance, as where --json is the only flag.
        shared = [flag for flags in uses if uses[flags] > 1 and len(flags) > 4 for flag in flags]

        text += f"\n## {program}\n\n"
        for name, summary in summaries.items():
            own = [flag for flags in groups[name] for flag in flags]
            if shared and set(shared) <= set(own):
                own = [flag for flag in own if flag not in shared] + ["SHARED"]
            text += item(f"**{name}**: {summary}. {code(own)}")
        text += "\n" + paragraph(f"`SHARED` stands for {code(shared)}.")
    return text


def findings() -> str:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "kinds.c").write_text(PRINT_KINDS)
        rows = iter(run(f"cc -I '{ROOT}' -ffunction-sections -Wl,--gc-sections kinds.c && ./a.out",
                        Path(scratch)).splitlines())
    text = "# Findings\n\n" + paragraph(
        "Every fault and warning has an id that never changes. *Fail* is a fault, *unknown* leaves "
        "a verdict incomplete, and *warn* is a warning. Each has its usual severity here, "
        "and its remedy or meaning. The finding itself says more.")
    # In the table, a comment after a blank line starts a group.
    for group in (ROOT / "findings/kinds.def").read_text().split("\n\n/* ")[1:]:
        ids: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for _ in range(group.count("\nKIND(")):
            name, severity, remedy = next(rows).split("\t")
            if not remedy:
                sys.exit(f"findings/kinds.def: {name} needs a remedy or a meaning")
            ids[severity][remedy].append(name)
        text += f"\n## {group.split('. ')[0]}\n"
        for severity, by_remedy in ids.items():
            text += f"\n*{severity.capitalize()}*\n\n"
            for remedy, names in by_remedy.items():
                text += item(f"{code(names, ', ')}: {remedy}")
    if next(rows, None):
        sys.exit("findings/kinds.def has a row that is in no group, or that does not start a line")
    return text


def machines() -> str:
    text = "# Built-in machines\n\n" + paragraph(
        "`--topo` and `--simulate` take these names. `railmap show --topo NAME` draws one and "
        "lists its vendor's pass marks. Its file in `topologies/machines/` names the sources."
    ) + "\nName | GPUs | Rails, Gb/s | Machine\n---|---|---|---\n"
    never_recognised = []
    layers = {"infiniband": "InfiniBand", "ethernet": "RoCE"}
    for file in sorted((ROOT / "topologies/machines").glob("*.json"), key=lambda file: file.stem):
        host = json.loads(run(f"railmap show --topo {file.stem} --json"))
        facts = json.loads(file.read_text())
        if "known_by" not in facts:
            never_recognised.append(file.stem)
        rails = [nic for nic in host["nics"] if nic["role"] == "fabric"]
        model = re.findall(r"[A-Z]+\d{3}X?", facts["gpu_model"])[0]
        text += (f"`{file.stem}` | {len(host['gpus'])}×{model} | {len(rails)}×{rails[0]['gbps']:g} "
                 f"{layers.get(rails[0]['layer'], rails[0]['model'])} | "
                 f"{facts['title']}\n")
    return text + "\n" + paragraph(
        "A live host or a topology file is recognised as one of these by its PCI addresses, "
        f"except for {code(never_recognised, ', ')}.")


GENERATED = {ROOT / f"docs/reference/{make.__name__}.md": make
             for make in (commands, findings, machines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("pages", nargs="*", type=lambda name: Path(name).resolve())
    options = parser.parse_args()
    differences: list[str] = []
    for page in options.pages or sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"),
                                         *GENERATED}):
        text = (f"<!-- docs/update.py writes this page. -->\n{GENERATED[page]()}"
                if page in GENERATED else with_real_output(page))
        if options.check:
            differences += difflib.unified_diff(page.read_text().splitlines(True),
                                                text.splitlines(True), str(page), "docs/update.py")
        else:
            page.write_text(text)
    sys.exit("".join(differences) or 0)


if __name__ == "__main__":
    main()
