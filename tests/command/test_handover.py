"""ticket.md, drain.sh and metrics.prom, and the identities that a run records for them."""
import json
import re
import shutil
import subprocess

import pytest

from handed_over import HOSTILE, metrics, perftest_commands, ticket_rows, verdict_on
from harness import FIXTURES, records, run
from soft_nic import needs_verbs, plain_host, soft_nic
from written_runs import host, write_run

GOOD = ["g1", "g2", "g3", "g4"]
BEFORE, AFTER = "2026-01-30T09:00:00Z", "2026-02-01T09:00:00Z"  # the run of verdict_on


def rehearse(folder, *faults, flags=("--nodes", 4, "--probes", "pairs"), status=1):
    run("railmap-probe", "campaign", "--simulate", "azure-ndv5", *flags, "-o", folder,
        *(word for fault in faults for word in ("--fault", fault)), status=status)
    return folder


def identities(folder):
    return {(record["host"], port): card for record in records(folder, "host")
            for port, card in record["details"]["identities"].items()}


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    return rehearse(tmp_path_factory.mktemp("faulty"), "slow-port:node001:mlx5_ib3:0.7",
                    "slow-cable:node002:mlx5_ib2:0.5", "down-port:node003:mlx5_ib0",
                    "odd-firmware:node004:mlx5_ib1", "slow-gpu-pair:node005:1:2:0.3",
                    flags=("--nodes", 8, "--probes", "pairs,peer"))


def test_a_rehearsed_card_keeps_its_identity_until_it_is_replaced(faulty, tmp_path):
    before = identities(faulty)
    after = identities(rehearse(tmp_path, "new-card:node002:mlx5_ib2", status=0))
    assert [port for port in after if after[port] != before[port]] == [("node002", "mlx5_ib2")]
    assert len({card["serial"] for card in before.values()}) == 8 * 8
    assert "SIM" not in json.dumps(records(faulty, "machine"))


def test_the_ticket_has_a_row_for_each_part(faulty):
    rows = ticket_rows(faulty)
    assert [(row["Host"], row["Device"], row["PCI address"]) for row in rows] == [
        ("node001", "mlx5_ib3", "0104:00:00.0"), ("node002", "mlx5_ib2", "0103:00:00.0"),
        ("node003", "mlx5_ib0", "0101:00:00.0"), ("node004", "mlx5_ib1", "0102:00:00.0"),
        ("node005", "gpu1", "0002:00:00.0"), ("node005", "gpu2", "0003:00:00.0")]
    cable, card = rows[1], identities(faulty)["node002", "mlx5_ib2"]
    assert (cable["GUID"], cable["Serial number"]) == (card["guid"], card["serial"])
    assert (cable["Switch"], cable["Switch port"]) == ("leaf01-rail2", "2")
    assert cable["Time"] == records(faulty, "run")[0]["started"]
    measured, expected = (float(cable[key].split()[0]) for key in ("Measured", "Expected"))
    assert measured / expected == pytest.approx(0.5, abs=0.02)
    assert rows[3]["Firmware"] == "simulated-1.0"
    text = (faulty / "ticket.md").read_text()
    assert text.startswith("# SIMULATED") and "railmap" not in text


def test_perftest_uses_loopback_for_a_card_and_a_partner_on_the_rail_for_a_cable(faulty):
    commands = perftest_commands(faulty)
    ends = [{commands[i][0], commands[i + 1][0]} for i in (0, 2, 4)]
    assert len(commands) == 6 and ends[0] == {"node001"}
    assert "node002" in ends[1] and "node003" in ends[2] and len(ends[1]) == len(ends[2]) == 2
    for (server, listen), (_, connect), rail, gpu in zip(commands[::2], commands[1::2], (3, 2, 0),
                                                         ("0008", "0003", "0001")):
        assert f"-d mlx5_ib{rail} -i 1 " in listen and f"--use_cuda_bus_id={gpu}:00:00.0" in listen
        assert connect == f"{listen} {server}"


def test_a_leafs_uplinks_get_a_row_and_a_transfer_that_leaves_it_but_drain_no_host(tmp_path):
    rehearse(tmp_path, "slow-uplink:leaf02-rail0:0.5",
             flags=("--nodes", 16, "--leaf-hosts", 4, "--probes", "pairs", "--nics", "mlx5_ib0"))
    assert [(row["Part"], row["Switch"]) for row in ticket_rows(tmp_path)] == [
        ("uplinks", "leaf02-rail0")]
    assert sorted(5 <= int(name[4:]) <= 8 for name, _ in perftest_commands(tmp_path)) == [0, 1]
    assert calls(tmp_path)[0] == []


def test_a_run_of_the_first_release_leaves_the_identities_blank(tmp_path):
    run("railmap", "diagnose", FIXTURES / "releases/0.1.0/run", "-o", tmp_path, status=1)
    row, = ticket_rows(tmp_path)
    assert (row["Host"], row["PCI address"]) == ("node003", "0102:00:00.0")
    assert row["GUID"] == row["Serial number"] == row["Switch port"] == ""
    assert len(perftest_commands(tmp_path)) == 2


def test_ibnetdiscover_gives_the_switchs_guid_and_port(tmp_path):
    folder = verdict_on(tmp_path / "run", GOOD, ["b1"])
    (tmp_path / "fabric").write_text(
        'Switch\t40 "S-00aabb0300000001"\t# "MF0;leaf7:MQM9700/U1" enhanced port 0 lid 2 lmc 0\n'
        + "".join(f'[{11 + i}]\t"H-00aabb030000010{i}"[1](aabb030000010{i})\t# "{name} mlx5_0" '
                  f"lid {3 + i} 4xNDR\n" for i, name in enumerate([*GOOD, "b1"])))
    run("railmap", "diagnose", folder, "--fabric", tmp_path / "fabric", "-o", folder, status=1)
    row, = ticket_rows(folder)
    assert [row[f"Switch{key}"] for key in ("", " GUID", " port")] == [
        "leaf7", "0x00aabb0300000001", "15"]


@pytest.mark.parametrize("dropped, wanted", [(False, ("gpu1", "GPU-b", "165")), (True, ("",) * 3)])
def test_a_gpu_is_named_only_if_doctor_numbered_the_same_gpus(tmp_path, dropped, wanted):
    topology = json.loads((FIXTURES / "releases/0.1.0/snapshot.json").read_text())
    topology["warnings"] = [{"id": "gpu-missing", "message": "One is not measured."}] * dropped
    check = {"id": "gpu-ecc", "status": "fail", "subject": "GPU1", "message": "It has errors."}
    cards = {topology["gpus"][1]["pci"]: {"guid": "GPU-b", "serial": "165"}}
    folder = write_run(tmp_path / "run", host(topology, doctor=[check], identities=cards))
    run("railmap", "diagnose", folder, "-o", folder, status=1)
    assert [(row["Device"], row["GUID"], row["Serial number"])
            for row in ticket_rows(folder)] == [wanted]


def test_a_gap_is_only_in_doubt_and_nothing_of_an_earlier_verdict_stays(tmp_path):
    folder = verdict_on(tmp_path / "verdict", GOOD, ["b1"])
    gap = {"record": "note", "kind": "gap", "probe": "peer", "id": "time", "message": "Cut short."}
    later = verdict_on(tmp_path / "later", [*GOOD, "b1"], [])
    with (later / "samples.jsonl").open("a") as file:
        file.write(json.dumps(gap) + "\n")
    run("railmap", "diagnose", later, "-o", folder, status=3)
    assert ticket_rows(folder) == []
    assert "Cut short." in (folder / "ticket.md").read_text().split("Only in doubt")[1]
    assert calls(folder)[0] == []
    assert calls(folder, "resume", nodes={"b1": ("railmap: x", BEFORE)})[0] == []


@needs_verbs
@pytest.mark.skipif(not shutil.which("ib_write_bw"), reason="needs perftest")
@pytest.mark.parametrize("layer", ["InfiniBand", "Ethernet"])
def test_real_perftest_takes_the_tickets_commands_and_shows_the_fault(tmp_path, layer):
    if subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("perftest's TCP port needs a network namespace of its own")
    fake, folder = plain_host(tmp_path / "c", layer), tmp_path / "run"
    card = fake.write("sys/class/infiniband/mlx5_0", board_id="MT_0000000838",
                      node_guid="a088:c203:0000:000c")
    fake.set_vpd((card / "device").resolve().name, PN="MCX75310AAS   ", SN="MT23c   ")
    fake.write(card / "ports/1/pkeys", **{"0": "0x7fff", "1": "0x8003"})
    env = soft_nic(fake, gbps=4)
    run("railmap-probe", "pairs", "--duration", 0.02, "--sl", 2, "-o", folder, env=env,
        status=(0, 3))
    with (folder / "samples.jsonl").open("a") as file:
        print(json.dumps({"record": "note", "kind": "finding", "id": "slow-loopback", "host": "c",
                          "nic": "mlx5_0", "message": "It is slow.", "bytes_per_s": 5e8,
                          "expected_bytes_per_s": 1e9}), file=file)
    run("railmap", "diagnose", folder, "-o", folder, status=1)

    row, = ticket_rows(folder)
    gid = (card / "ports/1/gids/0").read_text().strip()
    guid = gid[20:].replace(":", "") if layer == "InfiniBand" else "a088c2030000000c"
    assert (row["GUID"], row["Serial number"]) == (f"0x{guid}", "MT23c")
    assert row["Model"] == "ConnectX-7, MCX75310AAS, MT_0000000838"

    # Less traffic is sent, and the host's sysfs is under its folder.
    listen, connect = (command.replace("-D 10", "-n 20").replace("-s 8388608", "-s 262144")
                       .replace("/sys/", f"{fake.root}/sys/")
                       for _, command in perftest_commands(folder))
    assert " -S 2 " in listen and (" -x 1 " if layer == "Ethernet" else "0x8003") in listen
    printed = run("unshare", "-rn", "sh", "-ec", f"""
        ip link set lo up
        {listen} > /dev/null & server=$!
        while [ -z "$(ss -Hltn)" ]; do kill -0 $server; sleep 0.02; done
        {connect.removesuffix(" c")} 127.0.0.1
        wait $server""", env=env | {"SOFTNIC_VIRTUAL_CLOCK": "0"}).stdout
    assert 0 < float(re.findall(r"^ *\d+\s+\d+\s+[\d.]+\s+([\d.]+)", printed, re.M)[0]) < 6


def calls(folder, *words, nodes=None, status=0, listing=None):
    """The changes that drain.sh asks of a mock scheduler, which refuses the node "refused"."""
    listing = listing or "".join(
        f"NodeName={name} Arch=x86_64\n   NodeAddr={name} NodeHostName={name}-host\n"
        + (f"   Reason={held[0]} [root@{held[1]}]\n" if held else "")
        for name, held in (nodes or {}).items())
    (folder / "listing").write_text(listing)
    (folder / "calls").write_text("")
    for program in "scontrol", "kubectl":
        (folder / program).write_text(
            '#!/bin/sh\ncase $1 in update | patch) ;; *) exec cat listing ;; esac\n'
            "{ printf '%s\\t' \"$@\"; echo; } >> calls\n"
            '[ "$2" != NodeName=refused ]\n')
        (folder / program).chmod(0o755)
    done = run("sh", "drain.sh", *words, cwd=folder, status=status,
               env={"PATH": f"{folder}:/usr/bin:/bin"})
    return [line.split("\t")[1:-1] for line in (folder / "calls").read_text().splitlines()], done


def changed(folder, *words, **options):
    return [call[0].removeprefix("NodeName=") for call in calls(folder, *words, **options)[0]]


def test_each_bad_host_is_drained_by_slurms_name_even_after_a_failure(tmp_path):
    folder = verdict_on(tmp_path / "run", GOOD, ["refused", "s1.example.org", "s2", "s3-host"])
    nodes = dict.fromkeys(["refused", "s1", "s2.example.org", "s3"])
    made, done = calls(folder, nodes=nodes, status=1)
    assert [call[:2] for call in made] == [[f"NodeName={name}", "State=DRAIN"] for name in nodes]
    assert made[1][2].startswith("Reason=railmap: dead-") and "s1.example.org" in made[1][2]
    assert "cannot drain refused" in done.stderr
    assert changed(folder, "--dry-run", nodes=nodes) == []
    assert changed(folder, "--unknown", nodes=nodes, status=2) == []


def test_only_what_railmap_drained_before_the_run_is_resumed(tmp_path):
    nodes = {"g1": ("railmap: slow", BEFORE), "g2": ("new fans, then railmap: x", BEFORE),
             "g3": ("railmap: port down", AFTER), "g4": None, "b1": ("railmap: dead", BEFORE),
             "b2": ("new fans", BEFORE), "b3": ("Not responding", BEFORE)}
    folder = verdict_on(tmp_path / "run", GOOD, ["b1", "b2", "b3"])
    assert calls(folder, "resume", nodes=nodes)[0] == [["NodeName=g1", "State=RESUME"]]
    assert changed(folder, nodes=nodes) == ["b1", "b3"]
    assert changed(verdict_on(tmp_path / "undated", GOOD, [], None), "resume", nodes=nodes) == []


def test_a_node_stays_out_for_what_the_run_did_not_test(tmp_path):
    folder = rehearse(tmp_path / "run", flags=("--nodes", 4, "--probes", "pairs",
                                               "--nic", "mlx5_ib0"), status=0)
    reasons = ["dead-port: node001 mlx5_ib0 carries", "dead-port: node002 mlx5_ib3 carries",
               "peer-slow: node003 gpu1"]
    nodes = {f"node00{i + 1}": (f"railmap: SIMULATED {reason}", BEFORE)
             for i, reason in enumerate(reasons)}
    assert changed(folder, "resume", nodes=nodes) == ["node001"]


def test_a_card_that_vanished_keeps_its_serial_number_in_the_ticket(tmp_path):
    first = rehearse(tmp_path / "first", "down-port:node003:mlx5_ib0")
    row, = ticket_rows(rehearse(tmp_path / "second", "missing-nic:node003:mlx5_ib0",
                                flags=("--retest", first)))
    assert row["Serial number"] == identities(first)["node003", "mlx5_ib0"]["serial"]


def test_after_a_retest_the_files_rest_on_each_hosts_latest_run(tmp_path):
    dead = "dead-port:node002:mlx5_ib1"
    first = rehearse(tmp_path / "first", dead, "dead-port:node003:mlx5_ib0",
                     flags=("--nodes", 12, "--probes", "pairs"))
    text = (first / "samples.jsonl").read_text()
    (first / "samples.jsonl").write_text(
        text.replace(records(first, "run")[0]["started"], "2001-01-01T00:00:00Z"))
    second = rehearse(tmp_path / "second", dead, "new-card:node002",
                      flags=("--nodes", 12, "--retest", first))
    row, = ticket_rows(second)
    assert row["Serial number"] == identities(second)["node002", "mlx5_ib1"]["serial"]
    assert row["Time"] == records(second, "run")[0]["started"]
    oldest = 'railmap_cluster_oldest_result_timestamp_seconds{origin="simulated"}'
    assert metrics(second)[oldest] == 978307200
    retested = {name for name, _ in identities(second)}
    nodes = {f"node{i:03d}": ("railmap: SIMULATED x", "2002-01-01T00:00:00Z") for i in range(1, 13)}
    assert set(changed(second, "resume", nodes=nodes)) == retested - {"node002"}


def test_a_node_is_not_resumed_if_a_bad_host_has_its_short_name_too(tmp_path):
    folder = verdict_on(tmp_path / "run", [*GOOD, "n1.east"], ["n1.west"])
    assert changed(folder, "resume", nodes={"n1": ("railmap: dead", BEFORE)}) == []


def test_a_rehearsal_says_so_and_touches_no_real_drain(tmp_path):
    folder = verdict_on(tmp_path / "run", GOOD, ["b1", "b2"], origin="simulated")
    nodes = {"g1": ("railmap: slow", BEFORE), "g2": ("railmap: SIMULATED slow", BEFORE),
             "b1": ("railmap: dead", BEFORE), "b2": None}
    (call,), done = calls(folder, nodes=nodes)
    assert call[0] == "NodeName=b2" and "SIMULATED" in call[2] and "SIMULATED" in done.stderr
    assert changed(folder, "resume", nodes=nodes) == ["g2"]


def test_draining_nearly_every_host_needs_force(tmp_path):
    folder = verdict_on(tmp_path / "run", GOOD, [f"b{i}" for i in range(13)])
    assert changed(folder, status=1) == []
    assert len(changed(folder, "--force")) == 13


def test_kubernetes_gets_the_reason_and_keeps_another_ones_cordon(tmp_path):
    folder = verdict_on(tmp_path / "run", GOOD, ["b1"])
    script = folder / "drain.sh"
    script.write_text(script.read_text().replace("(tested", '"a\\b" (tested'))
    listing = (f'g1.example.org\tg1\t{BEFORE}\ttrue\t{{"f:unschedulable":{{}}}}\trailmap: slow\n'
               f"g2\tg2\t{BEFORE}\ttrue\t\trailmap: left from an earlier cordon\n"
               "g3\tg3\t\ttrue\t\t\nb1.example.org\tb1\t\t\t\t\n")
    (call,), _ = calls(folder, "cordon", listing=listing)
    patch = json.loads(call[-1])
    assert call[:2] == ["node", "b1.example.org"] and patch["spec"] == {"unschedulable": True}
    assert re.match(r'railmap: dead-.* "a\\b" ', patch["metadata"]["annotations"]["railmap/reason"])
    (call,), _ = calls(folder, "uncordon", listing=listing)
    assert call[1] == "g1.example.org" and json.loads(call[-1])["spec"] == {"unschedulable": None}


def test_odd_names_stay_text_in_every_file(tmp_path):
    folder = verdict_on(tmp_path / "run", GOOD, [*HOSTILE, "b1"])
    for action in "drain", "cordon":
        made, done = calls(folder, action, status=1)
        assert len(made) == 1 and "b1" in made[0][-1]
        assert done.stderr.count("not the name of one node") == len(HOSTILE)
    assert not (folder / "owned").exists()
    assert sorted(row["Host"] for row in ticket_rows(folder)) == sorted(
        re.sub(r"\s", " ", name) for name in [*HOSTILE, "b1"])
    assert sum("port_health" in series for series in metrics(folder)) == len(HOSTILE) + 5


def test_the_metrics_are_in_base_units_and_leave_out_what_is_unknown(tmp_path):
    found = metrics(verdict_on(tmp_path / "run", GOOD, ["b1"]))
    port = '{origin="measured",host="%s",nic="mlx5_0"%s}'
    assert found['railmap_cluster_verdict{origin="measured",verdict="fail"}'] == 1
    assert found['railmap_cluster_verdict{origin="measured",verdict="pass"}'] == 0
    assert found['railmap_cluster_run_timestamp_seconds{origin="measured"}'] == 1769850000
    assert found["railmap_port_rate_bytes_per_second" + port % ("g1", "")] == pytest.approx(4e10)
    assert found["railmap_port_health" + port % ("b1", ',health="dead"')] == 1
    assert "timestamp" not in str(metrics(verdict_on(tmp_path / "undated", GOOD, [], None)))


def test_a_port_that_was_not_measured_has_no_rate(faulty):
    down = [series for series in metrics(faulty) if 'host="node003",nic="mlx5_ib0"' in series]
    assert len(down) == 1 and 'health="dead"' in down[0] and 'origin="simulated"' in down[0]
