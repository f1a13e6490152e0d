"""What an earlier release offered still works, and what it stored still opens."""

import json
import shutil
import socket

import pytest

import release
from counting_host import CountingHost
from harness import ROOT, ask, run
from ranks import needs_two_cores

FOLDERS = sorted(release.RELEASES.iterdir())


def releases_with(name):
    return pytest.mark.parametrize("folder", [path for path in FOLDERS if (path / name).exists()],
                                   ids=lambda folder: folder.name)


each_release = releases_with("interface.json")


def stored(folder, name):
    return json.loads((folder / name).read_text())


@each_release
def test_every_command_keeps_its_flags(folder):
    helps = release.helps()
    for command, flags in stored(folder, "interface.json")["flags"].items():
        assert set(flags) <= set(release.flags(helps[command])), command


@each_release
def test_every_answer_keeps_its_keys(folder):
    promised = stored(folder, "interface.json")["keys"]
    answers = release.answers(folder, list(promised))
    for question, keys in promised.items():
        assert keys and set(keys) <= set(answers[question]), question


@each_release
@needs_two_cores
def test_commands_that_launch_or_write_keep_their_keys(folder):
    printed = release.action_keys(folder)
    for command, keys in stored(folder, "action_keys.json").items():
        assert keys and set(keys) <= set(printed[command]), command


@each_release
def test_a_new_run_keeps_the_keys_of_its_records_and_its_metrics(folder, tmp_path):
    promised = stored(folder, "interface.json")
    release.rehearse(tmp_path)
    assert set(promised["record_keys"]) <= set(release.record_keys(tmp_path))
    assert set(promised.get("metrics", [])) <= set(release.metrics(tmp_path))
    assert set(promised.get("finding_ids", [])) <= set(release.finding_ids())


@each_release
def test_the_run_gives_its_fault_and_its_knee(folder, tmp_path):
    findings = ask("diagnose", folder / "run", status=1)["findings"]
    knee = ask("fit", folder / "run", "-o", tmp_path / "fitted.json")["curves"][0]["knee"]

    assert [(f["host"], f["nic"]) for f in findings if f.get("host")] == [("node003", "mlx5_ib1")]
    bracket = stored(folder, "fitted.json")["curves"][0]["knee"]
    assert bracket["low"] <= knee["qps"] <= bracket["high"]


@each_release
def test_the_plan_gives_every_rank_its_settings(folder):
    for rank in stored(folder, "plan.json")["ranks"]:
        given = ask("env", "--plan", folder / "plan.json", "--local-rank", rank["local_rank"])
        assert given["cpus"] == rank["cpus"] and rank["env"].items() <= given["env"].items()


def test_this_version_is_recorded():
    assert run("railmap", "--version").stdout.split()[1] in [folder.name for folder in FOLDERS]


@releases_with("retest")
@pytest.mark.parametrize("runs, host", [("racked retest", "node003"), ("bundle", "host003")])
def test_a_retest_and_a_bundle_give_their_fault(folder, runs, host):
    assert ask("diagnose", *runs.split(), cwd=folder, status=1)["bad_hosts"] == [host]


@releases_with("doctor-state.json")
def test_doctor_counts_on_from_the_stored_state(folder, tmp_path):
    host = CountingHost(tmp_path)
    shutil.copy(folder / "doctor-state.json", host.state)
    host.rename(socket.gethostname())
    host.count(link_downed=4)
    assert host.call()["flapping-port"][1].startswith("link_downed rose by 1")


@releases_with("library.json")
def test_the_library_keeps_its_symbols_constants_and_signatures(folder, tmp_path):
    promised, now = stored(folder, "library.json"), release.library()
    assert len(promised["symbols"]) == len(promised["declarations"]) > 40
    for part in "symbols", "constants":
        assert set(promised[part]) <= set(now[part])

    # A compiler refuses a second declaration of another type.
    headers = [f'#include "{path}"' for path in (ROOT / "include/railmap").iterdir()]
    run("cc", "-fsyntax-only", "-I", ROOT / "include", "-xc", "-",
        stdin="\n".join(headers + promised["declarations"]))
