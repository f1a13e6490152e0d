"""--retest, and one verdict from several runs."""
import json
import shutil

import pytest

from harness import CAMPAIGN, ROOT, ask, refusal, run, samples
from soft_nic import mpirun, needs_verbs, plain_host, soft_nic

CLUSTER = ("--simulate", "azure-ndv5", "--nodes", 12, "--leaf-hosts", 4,
           "--nics", "mlx5_ib0,mlx5_ib1", "--probes", "pairs")
SLOW = "slow-cable:node003:mlx5_ib1:0.7"


def measure(folder, *flags, faults=()):
    """The verdict that `pairs` gives, which writes no report."""
    flags = [flag for flag in flags if flag not in ("--probes", "pairs")]
    planted = [word for fault in faults for word in ("--fault", fault)]
    return run("railmap-probe", "pairs", *flags, *planted, "-o", folder, status=(0, 1, 3))


def verdict(*runs):
    return ask("diagnose", *runs, status=(0, 1, 3))


def ids(answer):
    return [(finding["id"], finding["host"]) for finding in answer["findings"]]


def edit(folder, change):
    path = folder / "samples.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    for record in lines:
        change(record)
    path.write_text("".join(json.dumps(record) + "\n" for record in lines))


def copy_of(source, folder, started=None):
    shutil.copytree(source, folder)
    if started:
        edit(folder, lambda record: record["record"] == "run" and record.update(started=started))
    return folder


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "run"
    measure(folder, *CLUSTER, faults=(SLOW, "hung-node:node010"))
    return folder


@pytest.mark.parametrize("fault", [
    "dead-port:node003:mlx5_ib1", "error-counters:node003:mlx5_ib1", "hung-node:node003",
    "swapped-cables:node003:mlx5_ib0:mlx5_ib1", "missing-nic:node003:mlx5_ib1",
    "no-gpudirect:node003", "slow-rail:mlx5_ib1:0.7", "oversubscribed:leaf02-rail1:0.4"])
def test_a_retest_passes_only_once_the_fault_is_gone(tmp_path, fault):
    status = measure(tmp_path / "first", *CLUSTER, faults=(fault,)).returncode
    again = measure(tmp_path / "again", "--retest", tmp_path / "first", faults=(fault,))
    mended = measure(tmp_path / "mended", "--retest", tmp_path / "first",
                     "--retest", tmp_path / "again")

    assert status != 0 and again.returncode == status and mended.returncode == 0
    assert ids(verdict(tmp_path / "first", tmp_path / "again")) == ids(verdict(tmp_path / "first"))
    assert "12 of 12 good" in mended.stdout


def test_a_retest_takes_the_hosts_that_it_announced_and_writes_the_joint_verdict(first, tmp_path):
    announced = run(CAMPAIGN, "--retest", first, "--dry-run").stdout
    done = run(CAMPAIGN, "--retest", first, "--fault", SLOW, "-o", tmp_path / "second", status=1)

    assert "Hosts to allocate: node[001-003,009-011]\n" in announced
    assert {sample["host"] for sample in samples(tmp_path / "second")} == {
        f"node{n:03}" for n in (1, 2, 3, 9, 10, 11)}
    assert "1 repaired, 1 still bad, 11 of 12 good." in done.stdout
    joint = verdict(tmp_path / "second", first)
    written = json.loads((tmp_path / "second/diagnosis.json").read_text())
    assert (written["headline"], written["good_hosts"]) == (joint["headline"], joint["good_hosts"])
    assert (joint["bad_hosts"], joint["repaired_hosts"]) == (["node003"], ["node010"])
    assert [port["run"] for port in joint["ports"]].count(1) == 6 * 2
    assert verdict(tmp_path / "second")["good_hosts"] == joint["good_hosts"]
    edit(tmp_path / "second", lambda record: record.pop("folders", None))
    assert "6 other hosts of the cluster" in run("railmap", "diagnose", tmp_path / "second",
                                                 status=1).stdout


@pytest.mark.parametrize("fault, found", [
    ("odd-firmware:{}", "odd-firmware"), ("port-rate:{}:mlx5_ib1:200", "odd-port-rate"),
    ("slow-host:{}:0.93", "slow-cluster")])
def test_two_replacements_that_agree_are_judged_by_the_rest(tmp_path, fault, found):
    marks = tmp_path / "marks.json"
    marks.write_text('{"loopback_gbps": null}')
    measure(tmp_path / "first", *CLUSTER, "--marks", marks)
    alone = measure(tmp_path / "second", *CLUSTER, "--marks", marks, "--nodes", 2,
                    faults=[fault.format(host) for host in ("node001", "node002")])

    joint = verdict(tmp_path / "first", tmp_path / "second")

    assert alone.returncode == 0
    assert {name for name, _ in ids(joint)} == {found} and len(joint["good_hosts"]) == 10


@pytest.mark.parametrize("fault", [
    "odd-firmware:{}", "port-rate:{}:mlx5_ib0:200 port-rate:{}:mlx5_ib1:200"])
def test_replacements_do_not_outvote_the_good_hosts(tmp_path, fault):
    hosts = ["node001", "node002", "node003"]
    measure(tmp_path / "0", *CLUSTER, "--nodes", 5, faults=[f"hung-node:{host}" for host in hosts])
    for day in 1, 2:
        measure(tmp_path / str(day), "--retest", tmp_path / str(day - 1),
                faults=[one.format(host) for host in hosts for one in fault.split()])
        assert verdict(*sorted(tmp_path.iterdir()))["bad_hosts"] == hosts


def test_a_retest_of_a_retest_keeps_the_faults_that_still_stand(tmp_path):
    measure(tmp_path / "0", *CLUSTER, faults=(SLOW, "hung-node:node010"))
    measure(tmp_path / "1", "--retest", tmp_path / "0", "--nics", "mlx5_ib0",
            faults=("hung-node:node010",))

    assert "1 repaired, 1 still bad" in measure(tmp_path / "2", "--retest", tmp_path / "1",
                                                faults=(SLOW,)).stdout
    (tmp_path / "0").rename(tmp_path / "moved")
    assert "has moved" in run(CAMPAIGN, "--retest", tmp_path / "1", status=2).stderr
    run(CAMPAIGN, "--retest", tmp_path / "moved", "--retest", tmp_path / "1", "--dry-run")


def test_a_retest_given_alone_brings_its_earlier_run_or_proves_no_host(tmp_path):
    measure(tmp_path / "0", *CLUSTER, faults=("corrupt-port:node003:mlx5_ib1",))
    measure(tmp_path / "1", "--retest", tmp_path / "0")
    edit(tmp_path / "1", lambda record: record.pop("verified", None))
    assert ids(verdict(tmp_path / "1")) == [("data-corrupt", "node003")]
    assert ask("report", tmp_path / "1")["verdict"] == "fail"
    run("railmap-probe", "conclude", tmp_path / "1", status=1)

    # A copy does not count twice, and a newer run in the old folder does not count at all.
    copy_of(tmp_path / "0", tmp_path / "copy")
    assert len(verdict(tmp_path / "copy", tmp_path / "1")["runs"]) == 2
    edit(tmp_path / "0", lambda record: record["record"] == "run" and record.update(
        started="2099-01-01T00:00:00Z"))
    alone = verdict(tmp_path / "1")
    assert (ids(alone), alone["good_hosts"]) == ([("earlier-run-missing", None)], [])


def test_another_run_does_not_stand_in_for_the_one_before_a_retest(tmp_path):
    measure(tmp_path / "healthy", *CLUSTER)
    older = copy_of(tmp_path / "healthy", tmp_path / "older", "2001-01-01T00:00:00Z")
    measure(tmp_path / "0", *CLUSTER, faults=("corrupt-port:node003:mlx5_ib1",))
    measure(tmp_path / "1", "--retest", tmp_path / "0")
    edit(tmp_path / "1", lambda record: record.pop("verified", None))
    assert ids(verdict(older, tmp_path / "1")) == [("data-corrupt", "node003")]

    moved = (tmp_path / "0").rename(tmp_path / "moved")
    assert ids(verdict(older, tmp_path / "1")) == [("earlier-run-missing", None)]
    assert ids(verdict(moved, tmp_path / "1")) == [("data-corrupt", "node003")]


def test_new_hosts_need_the_rails_of_the_others(tmp_path):
    measure(tmp_path / "0", *CLUSTER, "--nodes", 6)
    measure(tmp_path / "1", *CLUSTER, "--nodes", 8, "--nics", "mlx5_ib0")
    assert verdict(tmp_path / "0", tmp_path / "1")["untested"] == [
        {"host": host, "nic": "mlx5_ib1"} for host in ("node007", "node008")]


def test_wrong_bytes_are_mended_only_by_comparing_bytes(tmp_path):
    measure(tmp_path / "0", *CLUSTER, faults=("corrupt-port:node003:mlx5_ib1",))
    assert measure(tmp_path / "1", "--retest", tmp_path / "0").returncode == 0
    edit(tmp_path / "1", lambda record: record.pop("verified", None))
    assert ids(verdict(tmp_path / "0", tmp_path / "1")) == [("data-corrupt", "node003")]


def test_a_retest_is_judged_by_the_rest_without_the_first_run(tmp_path):
    measure(tmp_path / "first", *CLUSTER, faults=(SLOW,))
    measure(tmp_path / "second", "--retest", tmp_path / "first",
            faults=[f"odd-firmware:node00{n}" for n in (1, 2, 3)])
    shutil.rmtree(tmp_path / "first")
    assert verdict(tmp_path / "second")["bad_hosts"] == ["node001", "node002", "node003"]


@pytest.mark.parametrize("fault, weaker", [
    (SLOW, ("--nics", "mlx5_ib0")),
    ("error-counters:node003:mlx5_ib1", ("--duration", 0.01)),
    ("oversubscribed:leaf01-rail1:0.4", ("--nodes", 5))])
def test_a_weaker_test_mends_nothing(tmp_path, fault, weaker):
    measure(tmp_path / "first", *CLUSTER, faults=(fault,))
    assert measure(tmp_path / "second", *CLUSTER, *weaker).returncode == 0

    before, joint = verdict(tmp_path / "first"), verdict(tmp_path / "first", tmp_path / "second")

    assert ids(joint) == ids(before) and joint["good_hosts"] == before["good_hosts"]
    assert "no later run shows it repaired" in joint["findings"][0]["evidence"]


def test_a_gpu_check_that_could_not_be_made_again_mends_nothing(tmp_path):
    def with_status(name, status):
        check = {"id": "gpu-ecc", "subject": "GPU 0", "status": status, "message": "Errors."}
        edit(copy_of(tmp_path / "run", tmp_path / name),
             lambda record: record.get("host") == "node002" and record["record"] == "host"
             and record["details"].update(doctor=[check]))
        return tmp_path / name

    measure(tmp_path / "run", *CLUSTER)
    failed = with_status("failed", "fail")

    assert ids(verdict(failed, with_status("unseen", "unknown"))) == [("gpu-ecc", "node002")]
    assert verdict(failed, tmp_path / "run")["verdict"] == "pass"


def test_hosts_that_met_only_each_other_are_unproven(tmp_path):
    for name, hosts in ("old", "abc"), ("new", "xyz"):
        (tmp_path / name).write_text("src_host,src_nic,dst_host,dst_nic,gbps\n" + "".join(
            f"{a},ib0,{b},ib0,390\n" for a in hosts for b in hosts if a != b))

    joint = verdict(tmp_path / "old", tmp_path / "new")

    assert (joint["verdict"], joint["unproven_hosts"]) == ("incomplete", ["x", "y", "z"])


def test_runs_of_different_rails_add_up(tmp_path):
    for rail in "01":
        measure(tmp_path / rail, *CLUSTER, "--nics", f"mlx5_ib{rail}", faults=(SLOW,))
    joint = verdict(tmp_path / "0", tmp_path / "1")
    assert len(joint["ports"]) == 24 and joint["bad_hosts"] == ["node003"]
    assert joint["not_tested"][0] == {"id": "ports", "text": "mlx5_ib[2-7]"}
    assert measure(tmp_path / "2", "--retest", tmp_path / "0",
                   "--retest", tmp_path / "1").returncode == 0


def test_a_cut_run_is_not_finished_by_a_few_hosts(tmp_path):
    run(CAMPAIGN, *CLUSTER, "--probes", "pairs,msgrate", "--time-limit", "30s",
        "-o", tmp_path / "cut", status=3)
    measure(tmp_path / "later", *CLUSTER)

    assert ids(verdict(tmp_path / "cut", tmp_path / "later")) == [("unfinished", None)]
    assert "--resume" in run(CAMPAIGN, "--retest", tmp_path / "cut", status=2).stderr


def test_a_new_card_is_named_and_needs_a_test_of_its_own(first, tmp_path):
    measure(tmp_path / "second", "--retest", first, "--nics", "mlx5_ib1",
            faults=("new-card:node003:mlx5_ib1", "new-card:node002:mlx5_ib0"))

    joint = verdict(first, tmp_path / "second")

    assert joint["new_cards"] == [{"host": "node002", "nic": "mlx5_ib0"},
                                  {"host": "node003", "nic": "mlx5_ib1"}]
    assert joint["repaired_hosts"] == ["node003"] and joint["unproven_hosts"] == ["node002"]


def test_the_time_of_a_run_decides_and_its_age_shows(first, tmp_path):
    measure(tmp_path / "healthy", *CLUSTER)
    old = copy_of(tmp_path / "healthy", tmp_path / "old", "2020-01-01T00:00:00Z")
    faulty = copy_of(first, tmp_path / "faulty", "2020-01-31T00:00:00Z")
    measure(tmp_path / "second", "--retest", faulty)
    second = copy_of(tmp_path / "second", tmp_path / "dated", "2020-02-10T00:00:00Z")

    assert "2 newly bad" in verdict(faulty, old)["headline"]
    assert "2020-01-01 00:00 UTC, 2," in run("railmap", "diagnose", old).stdout
    run("railmap", "report", second, faulty, "--strict")
    assert "2020-01-31 00:00 UTC, 10 days before the latest" in (second / "report.md").read_text()


def test_a_plan_takes_the_repaired_hosts(first, tmp_path):
    measure(tmp_path / "second", "--retest", first, faults=(SLOW,))
    hosts = ask("plan", "--run", first, "--run", tmp_path / "second", "--nodes", 11,
                "--model", ROOT / "tests/fixtures/releases/0.1.0/fitted.json")["hosts"]
    assert "node010" in hosts and "node003" not in hosts


def test_runs_that_cannot_be_joined_are_refused_with_the_difference(first, tmp_path):
    measure(tmp_path / "level", *CLUSTER, "--sl", 3)
    measure(tmp_path / "machine", "--simulate", "azure-ndv4")
    (tmp_path / "table").write_text("src_host,src_nic,dst_host,dst_nic,gbps\na,x,b,x,390\n")

    assert f"{first} has no --sl, and {tmp_path}/level has --sl 3" in refusal(
        "diagnose", first, tmp_path / "level")
    assert "hosts of azure-ndv4" in refusal("report", first, tmp_path / "machine")
    assert "imported results" in refusal("diagnose", first, tmp_path / "table")
    assert "--sl 3" in run(CAMPAIGN, "--retest", first, "--sl", 3, "-o", tmp_path / "new",
                           status=2).stderr
    assert not (tmp_path / "new").exists()


def test_bundles_are_not_joined(tmp_path):
    run("railmap", "bundle", ROOT / "tests/fixtures/releases/0.1.0/run", "-o", tmp_path)
    assert "host names were replaced" in refusal("diagnose", tmp_path, tmp_path)


def test_a_retest_that_was_cut_can_be_resumed(first, tmp_path):
    run(CAMPAIGN, "--retest", first, "--time-limit", "12s", "-o", tmp_path / "second",
        status=(1, 3))
    assert "12 of 12 good" in run(CAMPAIGN, "--resume", tmp_path / "second").stdout
    assert len({sample["host"] for sample in samples(tmp_path / "second")}) == 6
    assert verdict(first, tmp_path / "second")["verdict"] == "pass"


def test_a_run_of_the_first_release_can_be_retested(tmp_path):
    old = ROOT / "tests/fixtures/releases/0.1.0/run"
    assert "1 repaired, 4 of 4 good" in measure(tmp_path / "second", "--retest", old).stdout
    assert verdict(old, tmp_path / "second")["new_cards"] == []


def test_away_from_its_hosts_a_retest_names_them_and_measures_nothing(first, tmp_path):
    edit(copy_of(first, tmp_path / "real"),
         lambda record: "origin" in record and record.update(origin="measured"))

    named = run(CAMPAIGN, "--retest", tmp_path / "real", "--dry-run").stdout
    refused = run(CAMPAIGN, "--retest", tmp_path / "real", cwd=tmp_path, status=2)

    assert named == refused.stdout and "Hosts to allocate: node[001-003,009-011]\n" in named
    assert "with mpirun or srun" in refused.stderr and not (tmp_path / "runs").exists()


def test_two_erratic_ports_are_not_each_others_background(tmp_path):
    ports = ["node004:mlx5_ib0", "node007:mlx5_ib1"]
    measure(tmp_path / "0", *CLUSTER, faults=[f"slow-cable:{port}:0.5" for port in ports])
    measure(tmp_path / "1", "--retest", tmp_path / "0",
            faults=[f"erratic-port:{port}:0.5" for port in ports])
    assert verdict(tmp_path / "0", tmp_path / "1")["repaired_hosts"] == []


def test_a_port_that_is_still_slow_at_times_is_not_repaired(tmp_path):
    """The first run misses two erratic ports, so the retest takes them for a disturbed fabric."""
    measure(tmp_path / "0", *CLUSTER, faults=(SLOW,))
    measure(tmp_path / "1", "--retest", tmp_path / "0", faults=[
        f"erratic-port:node00{host}:mlx5_ib{nic}:0.5:{share}"
        for host, nic, share in ((3, 1, .5), (1, 0, .2), (2, 0, .2))])
    assert verdict(tmp_path / "0", tmp_path / "1")["repaired_hosts"] == []


@needs_verbs
def test_real_launches_choose_fast_partners_and_allow_a_slower_design(tmp_path):
    """n1 to n5 have links of half the rate. One host of each design is slow, and then mended."""
    links = {f"n{n}": 4 if n <= 5 else 8 for n in range(1, 10)}
    hosts = {name: plain_host(tmp_path / name, gbps=gbps) for name, gbps in links.items()}

    def launch(names, *flags, slow=(), status=0):
        return mpirun([soft_nic(hosts[name], gbps=links[name] * (.7 if name in slow else .98))
                       for name in names], "railmap-probe", "pairs", "--duration", "5ms", *flags,
                      cwd=tmp_path, status=status)

    launch(links, "-o", "0", slow=("n5", "n9"), status=1)
    alone = launch(["n5", "n9"], "--retest", "0", "-o", "alone", status=1)
    whole = launch(links, "--retest", "0", "-o", "1")

    assert "no host that is known to be good" in alone.stderr and "0 repaired" in alone.stdout
    assert "Hosts to allocate: n[1,5-9]" in whole.stdout and "2 repaired" in whole.stdout


def test_compare_knows_of_a_host_that_an_earlier_retest_cleared(first, tmp_path):
    again, last = tmp_path / "again", tmp_path / "last"
    measure(tmp_path / "hung", "--retest", first, faults=("hung-node:node010",))
    measure(again, "--retest", first, faults=(SLOW,))
    assert measure(last, "--retest", again).returncode == 0
    assert [gap["host"] for gap in ask("compare", first, last, status=3)["gaps"]] == ["node010"]
    assert ask("compare", first, again, last)["gaps"] == []

    gaps = ask("compare", first, tmp_path / "hung", last, status=3)["gaps"]
    assert [gap["host"] for gap in gaps] == ["node010"]
