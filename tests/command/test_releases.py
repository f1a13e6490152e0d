"""What an earlier release offered still works, and what it stored still opens."""

import json

import pytest

import release
from harness import ask
from ranks import needs_two_cores

pytestmark = pytest.mark.parametrize(
    "folder", sorted(release.RELEASES.iterdir()), ids=lambda folder: folder.name
)


def stored(folder, name):
    return json.loads((folder / name).read_text())


def test_every_command_keeps_its_flags(folder):
    helps = release.helps()
    for command, flags in stored(folder, "interface.json")["flags"].items():
        assert set(flags) <= set(release.flags(helps[command])), command


def test_every_answer_keeps_its_keys(folder):
    answers = release.answers(folder)
    for question, keys in stored(folder, "interface.json")["keys"].items():
        assert keys and set(keys) <= set(answers[question]), question


@needs_two_cores
def test_commands_that_launch_or_write_keep_their_keys(folder):
    printed = release.action_keys(folder)
    for command, keys in stored(folder, "action_keys.json").items():
        assert keys and set(keys) <= set(printed[command]), command


def test_a_new_run_keeps_the_keys_of_its_records(folder, tmp_path):
    release.rehearse(tmp_path)
    assert set(stored(folder, "interface.json")["record_keys"]) <= set(
        release.record_keys(tmp_path)
    )


def test_the_run_gives_its_fault_and_its_knee(folder, tmp_path):
    findings = ask("diagnose", folder / "run", status=1)["findings"]
    knee = ask("fit", folder / "run", "-o", tmp_path / "fitted.json")["curves"][0]["knee"]

    assert [(f["host"], f["nic"]) for f in findings if f.get("host")] == [("node003", "mlx5_ib1")]
    bracket = stored(folder, "fitted.json")["curves"][0]["knee"]
    assert bracket["low"] <= knee["qps"] <= bracket["high"]


def test_the_plan_gives_every_rank_its_settings(folder):
    for rank in stored(folder, "plan.json")["ranks"]:
        given = ask("env", "--plan", folder / "plan.json", "--local-rank", rank["local_rank"])
        assert given["cpus"] == rank["cpus"] and rank["env"].items() <= given["env"].items()
