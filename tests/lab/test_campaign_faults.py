"""Real verbs, no shared folder: a downed port and its retest, stopped ranks, a lost guest."""
import json
from collections import Counter
from pathlib import Path

import pytest

from harness import ask, records, samples
from lab_guests import in_lab

# Each rank leaves its id on its own guest.
HELPERS = r"""
campaign() {
    local hosts=$1
    shift
    mpirun -wdir /tmp -H "$hosts" sh -c 'echo $$ > /tmp/rank.pid; exec run.sh "$@"' sh "$@"
}
after_first_sample() {
    until grep -qs '"sample"' "$1/samples.jsonl"; do kill -0 $! || return; sleep 0.1; done
}
finish() {
    wait "$2"
    echo $? > "$1.status"
}
brief=(--probes pairs --duration 0.05 --deadline 10s)
"""

# MPI uses rail 0, so the downed port is on rail 1.
SCRIPT = HELPERS + r"""
on n2 ip link set rail1 down
campaign n0,n1,n2,n3 "${brief[@]}" -o "$PWD/faulty" &
after_first_sample faulty
on n1 'kill -STOP $(cat /tmp/rank.pid)'
finish faulty $!

on n2 ip link set rail1 up
campaign n0,n1,n2,n3 --retest "$PWD/faulty" --repeats 1 -o "$PWD/mended" &
finish mended $!

campaign n0,n1,n2,n3 "${brief[@]}" --nic rxe0 --probes pairs,msgrate --qps 1,2,4,8 --threads 1 \
    --repeats 1 -o "$PWD/lost" &
job=$!
after_first_sample lost
on n3 'busybox poweroff -f' &
until grep -qs '"silent"' lost/samples.jsonl; do kill -0 $job || break; sleep 0.1; done
kill -TERM "$(cat /tmp/rank.pid)"
finish ended $job
cp lost/samples.jsonl before.jsonl
campaign n0,n1,n2 --resume "$PWD/lost" &
finish lost $!
on n1 true && on n2 true || exit 125
"""

# Both pauses outlast every deadline. In the second, the other hosts give up on the first.
PAUSES = HELPERS + r"""
signal_all() {
    for host in n1 n2; do on $host "kill -$1 \$(cat /tmp/rank.pid)"; done
    kill "-$1" "$(cat /tmp/rank.pid)"
}

campaign n0,n1,n2 "${brief[@]}" --duration 0.3 -o "$PWD/suspended" > suspended.log 2>&1 &
after_first_sample suspended
sleep 1
signal_all STOP
sleep 25
cp suspended/samples.jsonl at-the-pause.jsonl
signal_all CONT
finish suspended $!

campaign n0,n1,n2 "${brief[@]}" -o "$PWD/frozen" > frozen.log 2>&1 &
after_first_sample frozen
kill -STOP "$(cat /tmp/rank.pid)"
finish frozen $!
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("lab")
    print(in_lab(folder, SCRIPT, timeout=420, nodes=4, nics=2, smp=1, private=1))
    return folder


@pytest.fixture(scope="module")
def paused(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("paused")
    print(in_lab(folder, PAUSES, timeout=420, nodes=3, smp=1, private=1))
    return folder


def status(lab: Path, name: str) -> int:
    return int((lab / f"{name}.status").read_text())


def blamed(folder: Path, verdict: int) -> set[tuple[str, str | None]]:
    findings = ask("diagnose", folder, status=verdict)["findings"]
    return {(finding["host"], finding["nic"]) for finding in findings if finding["host"]}


def test_a_downed_port_and_a_stopped_rank_are_named_in_a_report(lab: Path) -> None:
    assert status(lab, "faulty") == 1
    assert blamed(lab / "faulty", 1) == {("n2", "rxe1"), ("n1", None)}
    assert records(lab / "faulty", "note", kind="done", probe="pairs")
    assert all(sample["verified"] for sample in samples(lab / "faulty"))
    assert "n1 stopped answering" in (lab / "faulty/report.md").read_text()


def test_a_retest_of_the_mended_port_turns_the_joint_verdict_to_a_pass(lab: Path) -> None:
    joint = ask("diagnose", lab / "faulty", lab / "mended")
    assert status(lab, "mended") == 0
    assert joint["repaired_hosts"] == ["n1", "n2"] and len(joint["good_hosts"]) == 4


def test_a_killed_guest_is_followed_by_a_resume_that_completes(lab: Path) -> None:
    before = (lab / "before.jsonl").read_text()
    assert status(lab, "ended") != 0
    assert '"sample"' in before and '"stopped"' in before
    assert (lab / "lost/samples.jsonl").read_text().startswith(before)
    assert status(lab, "lost") == 3
    assert blamed(lab / "lost", 3) == {("n3", None)}
    assert [note["probe"] for note in records(lab / "lost", "note", kind="done")] == [
        "pairs", "msgrate"]
    keys = "probe", "variant", "host", "nic", "peers", "round", "repeat", "qps"
    steps = Counter(json.dumps([sample.get(key) for key in keys])
                    for sample in samples(lab / "lost"))
    assert max(steps.values()) == 1


def test_a_suspended_job_passes(paused: Path) -> None:
    assert status(paused, "suspended") == 0
    assert '"done"' not in (paused / "at-the-pause.jsonl").read_text(), "it paused too late"
    assert not records(paused / "suspended", "failure")
    assert max(sample["elapsed_s"] for sample in samples(paused / "suspended")) < 25


def test_a_frozen_first_host_gets_no_other_blamed(paused: Path) -> None:
    assert status(paused, "frozen") != 0
    assert "the first host, which writes the run" in (paused / "frozen.log").read_text()
    assert not blamed(paused / "frozen", 3) and not records(paused / "frozen", "failure")
