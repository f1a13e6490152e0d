"""A bundle keeps every number and no name."""
import json
import random
import re
from pathlib import Path
from typing import Any

import pytest

from harness import CAMPAIGN, FIXTURES, ask, records, refusal, run
from soft_nic import mpirun, needs_mpi, plain_host, soft_nic

ANY = (0, 1, 3)
SECRET = re.compile(rb"quokka|10\.20\.30|0002.?9003|00:11:22|16501234", re.I)
SPELLINGS = ["quokka", "QUOKKA", "Quokka7", "runs/quokka", "~quokka/", "/sys/quokka", "quokka_0",
             "node001_quokka", "node001.quokka.org", "quokka:29500", "NCCL_QUOKKA", "a=quokka",
             "(quokka's)", "quokka[1-4]", "é-quokka", "1.2-quokka", "mlx5_quokka", "H100-QUOKKA",
             "10.20.30.40", "10.20.30.40:80", "0002:9003:0011:2233", "0x0002900300112233",
             "00:11:22:33:44:55", "1650123456789"]
# A run that has anything else in these does not load.
FIXED = {"record", "format", "origin", "cpus", "pci", "paths", "gpu_paths", "role", "state",
         "layer", "gpudirect"}
FAULTS = """slow-port:H:N:0.5 slow-cable:H:N:0.5 erratic-port:H:N:0.5 dead-port:H:N down-port:H:N
    flapping-port:H:N corrupt-port:H:N error-counters:H:N swapped-cables:H:N:mlx5_ib1 hung-node:H
    slow-host:H:0.5 failing-direct:H slow-rail:N:0.5 all-slow:0.5 slow-leaf:L:0.5 new-card:H
    slow-uplink:L:0.3 slow-link:L:0.3 oversubscribed:L:0.3 no-gpudirect:H odd-firmware:H
    pcie-width:H:N:8 port-rate:H:N:200 missing-nic:H:N""".split()


def rehearse(folder: Path, *faults: str) -> Path:
    specs = [fault.replace(":H", ":node002").replace(":N", ":mlx5_ib3")
             .replace(":L", ":leaf01-rail0") for fault in faults]
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 4, "--leaf-hosts", 2, "--probes", "pairs",
        *(f"--fault={spec}" for spec in specs), "-o", folder, status=ANY)
    return folder


def read(folder: Path) -> list[Any]:
    return [json.loads(line) for line in (folder / "samples.jsonl").read_text().splitlines()]


def write(folder: Path, lines: list[Any]) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "samples.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder


def bundle(source: Path, folder: Path) -> Path:
    run("railmap", "bundle", source, "-o", folder)
    return folder


def leaks(folder: Path) -> list[object]:
    return [(path.name, text[max(0, found.start() - 60):found.end() + 20])
            for path in folder.rglob("*") for text in [path.name.encode() + path.read_bytes()]
            if (found := SECRET.search(text))]


def figures(value: Any) -> Any:
    """Everything but the text, of which only the ids and the verdict are kept."""
    if isinstance(value, dict):
        return [member if key in ("id", "verdict", "status") else figures(member)
                for key, member in value.items() if key not in ("command", "peer_hosts")]
    if isinstance(value, list):
        return [figures(element) for element in value]
    return "" if isinstance(value, str) else value


def assert_judged_alike(source: Path, shared: Path) -> None:
    records = read(shared)
    assert records[0].pop("bundle") is True
    assert figures(records) == figures(read(source))
    assert figures(ask("diagnose", shared, status=ANY)) == figures(
        ask("diagnose", source, status=ANY))


@pytest.fixture(scope="module")
def whole(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Every probe, with the faults that only the later ones find."""
    folder = tmp_path_factory.mktemp("whole")
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 4, "-o", folder, *(
        f"--fault={spec}" for spec in (
            "slow-gpu-pair:node001:0:1:0.3", "no-peer-access:node002:2:3", "qp-limit:4096",
            "slow-msgrate:node003:0.5", "slow-loop:64", "failing-gpu-poster:node004",
            "swapped-sockets")), status=1)
    return folder


@pytest.fixture(scope="module")
def measured(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("measured")
    hosts = [soft_nic(plain_host(folder / f"quokka{i}", "Ethernet"), gbps=gbps)
             | {"NCCL_COMM_ID": "quokka-login:29500", "NCCL_DEBUG": "INFO", "NCCL_QUOKKA": "1",
                "NCCL_TOPO_DUMP_FILE": "~quokka/x", "NCCL_IB_HCA": "=mlx5_0:1"}
             for i, gbps in enumerate([1, 0.3])]
    mpirun(hosts, CAMPAIGN, "--probes", "pairs", "--duration", 0.05, "-o", "quokka", cwd=folder,
           status=ANY)
    return folder / "quokka"


def plant(value: Any, key: str, draw: random.Random, planted: dict[str, str]) -> Any:
    """Puts a secret in each string, the same in equal ones, and a secret key in each object."""
    if isinstance(value, dict):
        return {name: plant(member, name, draw, planted) for name, member in value.items()} | {
            draw.choice(SPELLINGS): draw.choice([1, "quokka", {"message": "quokka"}])}
    if isinstance(value, list):
        return [plant(element, key, draw, planted) for element in value]
    if key in FIXED or not isinstance(value, str):
        return value
    if key == "peers":
        return ":".join(plant(part, "", draw, planted) for part in value.split(":", 1))
    if key in ("name", "host", "nic", ""):
        return planted.setdefault(value, f"Quokka{len(planted)}" + draw.choice(["", "_x", ".lab"]))
    secret = draw.choice(SPELLINGS[:-6] if key in ("firmware", "kernel", "railmap", "driver")
                         or value[:1].isdigit() else SPELLINGS)
    form = draw.choice(["{1}", "{0} {1}", "{0}-{1}", "{1}{0}", "{1}: {0}"])
    return planted.setdefault(value, form.format(value, secret))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("source", ["whole", pytest.param("measured", marks=needs_mpi)])
def test_a_secret_in_every_string_and_key_reaches_no_file(source, seed, request, tmp_path):
    draw, planted = random.Random(seed), {}
    lines = read(request.getfixturevalue(source))
    lines = [line for line in lines if line["record"] != "sample" or draw.random() < 0.2]
    lines += [{"record": "quokka", "message": "x"},
              {"record": "note", "message": " ".join(SPELLINGS)}]
    write(tmp_path / "run", [plant(line, "", draw, planted) for line in lines])

    shared = bundle(tmp_path / "run", tmp_path / "quokka")

    assert {"samples.jsonl", "fitted.json", "report.html"} <= {p.name for p in shared.iterdir()}
    assert leaks(shared) == []


@pytest.mark.parametrize("first", range(6))
def test_each_fault_is_judged_as_before(first, tmp_path):
    source = rehearse(tmp_path / "run", *FAULTS[first::6])

    assert_judged_alike(source, bundle(source, tmp_path / "shared"))


def test_a_rehearsal_keeps_its_model_and_its_messages(whole, tmp_path):
    shared = bundle(whole, tmp_path)

    assert_judged_alike(whole, shared)
    assert figures(json.loads((shared / "fitted.json").read_text())) == figures(ask("fit", whole))
    assert records(shared, "note") == json.loads(
        json.dumps(records(whole, "note")).replace("node00", "host00"))


@needs_mpi
def test_a_measured_run_keeps_its_verdict_and_its_harmless_settings(measured, tmp_path):
    shared = bundle(measured, tmp_path)

    assert_judged_alike(measured, shared)
    assert leaks(shared) == []
    settings = records(shared, "host")[0]["details"]["settings"]
    assert (settings["NCCL_DEBUG"], settings["NCCL_IB_HCA"]) == ("INFO", "=mlx5_0:1")


def test_an_import_and_a_run_of_the_first_release_are_judged_as_before(tmp_path):
    run("railmap", "import", *sorted((FIXTURES / "import").glob("*.*")), "-o", tmp_path / "run",
        status=ANY)
    for i, source in enumerate([tmp_path / "run", FIXTURES / "releases/0.1.0/run"]):
        assert_judged_alike(source, bundle(source, tmp_path / str(i)))


def test_equal_names_get_equal_placeholders_and_hardware_stays(tmp_path):
    text = (rehearse(tmp_path / "run", "slow-port:H:N:0.5") / "samples.jsonl").read_text()
    lines = [json.loads(line.replace("mlx5_ib", "quokka_")) for line in text.splitlines()]
    hosts = [line for line in lines if line["record"] == "host"]
    for host in next(line for line in lines if line["record"] == "fabric")["hosts"]:
        host["name"] += ".quokka.org"
    for host in hosts:
        host["details"]["kernel"] = "5.15.0-1053-quokka"
        host["details"]["settings"]["NCCL_HOSTID"] = "7654321"
        host["details"]["versions"]["quokka"] = "7654321.1"
        host["details"]["identities"]["quokka_0"] = {
            "serial": "7654321" + host["host"][-1].replace("2", "1"), "part": "MCX75310AAS-NEAT"}
    lines += [{"record": "note", "message":
               "NODE002.quokka.org:quokka_3 at 0000:1b:00.0 has 76543211, in /home/mark/run."}]

    shared = bundle(write(tmp_path / "run", lines), tmp_path / "shared")

    assert_judged_alike(tmp_path / "run", shared)
    assert leaks(shared) == []
    details = [host["details"] for host in records(shared, "host")]
    assert "7654321" not in json.dumps(details)
    cards = [own["identities"]["nic001"] for own in details]
    assert cards[0] == cards[1] != cards[2] and cards[0]["part"] == "MCX75310AAS-NEAT"
    assert re.fullmatch(r"5\.15\.0-1053-hidden\d+", details[0]["kernel"])
    serial = cards[0]["serial"]
    assert re.fullmatch(rf"host002:nic004 at 0000:1b:00\.0 has {serial}, in hidden\d+\.",
                        records(shared, "note")[-1]["message"])


def test_a_retest_keeps_the_fleet_that_it_is_judged_by(tmp_path):
    flags = ("--simulate", "azure-ndv5", "--nodes", 8, "--probes", "pairs",
             "--fault=odd-firmware:node002", "--fault=odd-firmware:node003")
    run(CAMPAIGN, *flags, "-o", tmp_path / "quokka", status=1)
    run(CAMPAIGN, *flags, "--retest", "quokka", "-o", "retest", cwd=tmp_path, status=1)

    shared = bundle(tmp_path / "retest", tmp_path / "shared")

    (tmp_path / "quokka").rename(tmp_path / "moved")  # a bundle holds no earlier run either
    assert_judged_alike(tmp_path / "retest", shared)
    assert leaks(shared) == []
    (kept,), (source,) = records(shared, "fleet"), records(tmp_path / "retest", "fleet")
    assert kept | {key: source[key] for key in ("folders", "in_question")} == source
    assert re.fullmatch(r"hidden\d+ host\d+",
                        f"{kept['folders'][0]} {kept['in_question'][0]['host']}")


def test_a_bundle_never_replaces_a_run(tmp_path):
    before = (rehearse(tmp_path) / "samples.jsonl").read_text()

    assert "never overwritten" in refusal("bundle", tmp_path, "-o", tmp_path)
    assert (tmp_path / "samples.jsonl").read_text() == before
