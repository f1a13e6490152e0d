"""`railmap show --topo`: every format, the built-in machines, and files that are damaged."""
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from harness import CAMPAIGN, FIXTURES, ask, refusal, run

HINT = (FIXTURES / "nccl_xml/hint.xml").read_text()
DUMP = (FIXTURES / "nccl_xml/dump.xml").read_text()
HWLOC = (FIXTURES / "hwloc_xml/two-sockets.xml").read_text()
MATRIX = (FIXTURES / "smi_matrix/three-gpus.txt").read_text()
SNAPSHOT = (FIXTURES / "snapshot/two-sockets.json").read_text()


def show(text: str) -> Any:
    return ask("show", "--topo", "-", stdin=text)


def refuse(text: str) -> str:
    return refusal("show", "--topo", "-", stdin=text)


def column(host: Any, items: str, key: str) -> list[Any]:
    return [item[key] for item in host[items]]


def test_a_hint_gives_devices_in_pci_order_with_addresses_for_names() -> None:
    host = show(HINT)
    assert column(host, "gpus", "numa") == [1, 0]
    assert column(host, "nics", "name") == ["0101:00:00.0", "0102:00:00.0"]
    assert column(host, "nics", "named") == [False, False]
    assert host["paths"] == [["PIX", "SYS"], ["SYS", "PIX"]]
    assert column(host, "numa_nodes", "cpus") == ["0-3,32-33", "4-7,34-35"]
    assert not host["nvlinks_known"] and not host["warnings"]


def test_a_dump_gives_each_verbs_port_once_and_no_socket() -> None:
    host = show(DUMP)
    assert [(nic["name"], nic["port"], nic["role"]) for nic in host["nics"]] == [
        ("mlx5_2", 1, "fabric"), ("mlx5_3", 1, "fabric"), ("mlx5_0", 1, "other")]
    assert host["paths"] == [["PXB", "PXB", "PHB"], ["PHB", "PHB", "PHB"]]
    assert host["nvlinks"] == [[0, 9], [9, 0]]
    assert host["socket_interface"] == "eno1"


def test_a_dump_of_an_nvlink_domain_gives_one_host() -> None:
    cpu = DUMP[DUMP.index("  <cpu"):DUMP.index("</system>")]
    host = show(DUMP.replace("</system>", cpu.replace('"0x1"', '"0x2"') + "</system>"))
    assert (len(host["gpus"]), host["nvlink_domain_gpus"], host["warnings"]) == (2, 4, [])


@pytest.mark.parametrize("text", [
    HWLOC,
    HWLOC.replace('"2.0"', '"3.0"').replace('osdev_type="3"', 'osdev_type="48"')
    .replace('osdev_type="2"', 'osdev_type="16"').replace('osdev_type="1"', 'osdev_type="12"'),
], ids=["format 2", "format 3"])
def test_hwloc_gives_every_path_class_and_only_allowed_cpus(text: str) -> None:
    host = show(text)
    assert [row[0] for row in host["paths"]] == ["PIX", "PHB", "NODE", "SYS"]
    assert [(nic["name"], nic["port"], nic["state"], nic["netdev"]) for nic in host["nics"]] == [
        ("mlx4_0", 1, "active", "ib0"), ("mlx4_0", 2, "down", "ib0")]
    assert column(host, "numa_nodes", "cpus") == ["0-1,4-5", "3,7", ""]
    assert column(host, "cores", "logical") == [0, 1, 3]
    assert host["nvlinks"][0] == [0, 4, 0, 0]


def test_hwloc_and_the_live_reader_agree_on_this_machine(tmp_path: Path) -> None:
    run("lstopo-no-graphics", "--disallowed", "--of", "xml", tmp_path / "here.xml")
    from_file, live = ask("show", "--topo", tmp_path / "here.xml"), ask("show")
    assert live["cores"] and from_file["cores"] == live["cores"]


def lines(change: Callable[[str], str]) -> str:
    return "".join(change(line) + "\n" for line in MATRIX.splitlines())


def as_csv(line: str) -> str:
    return ",".join(f'"{cell}"' if "," in cell else cell for cell in line.split("\t"))


@pytest.mark.parametrize("text", [
    MATRIX,
    "My GPU0 is slow:\n```\n$ nvidia-smi topo -m\n" + MATRIX.expandtabs() + "```\nThanks",
    "\ufeff" + MATRIX.replace("\n", "\r\n\r\n"),
    MATRIX.replace("GPU0", "\x1b[4mGPU0", 1).replace("ID\n", "ID\x1b[0m\n"),
    MATRIX.replace("GPU0", "[4mGPU0", 1).replace("ID\n", "ID[0m\n"),
    MATRIX.lower(),
    MATRIX + MATRIX.replace("mlx5_7", "of_another_host"),
    lines(lambda line: f"[1,0]<stdout>:{line}"),
    lines(lambda line: f"2026-01-01T10:00:00Z {line}"),
    lines(lambda line: f"> {line}"),
    lines(lambda line: "| " + line.replace("\t", " | ") + " |").replace("\n", "\n|--|:-:|\n", 1),
    lines(lambda line: line.replace("\t", ";")),
    lines(as_csv),
])
def test_a_matrix_reads_the_same_however_it_was_pasted(text: str) -> None:
    host = show(text)
    assert host["paths"] == [["PIX", "SYS"], ["NODE", "SYS"], ["SYS", "PXB"]]
    assert [(nic["name"], nic["numa"]) for nic in host["nics"]] == [("mlx5_7", 0), ("mlx5_10", 1)]
    assert column(host, "numa_nodes", "cpus") == ["0-7,16-23", "8-15,24-31"]
    assert host["nvlinks"][0] == [0, 4, 0] and host["gpu_paths"][2] == ["SYS", "SYS", None]


def test_an_old_matrix_gets_numa_nodes_from_its_cpu_lists() -> None:
    host = ask("show", "--topo", FIXTURES / "smi_matrix/old-driver.txt")
    assert column(host, "gpus", "numa") == [0, 1] and host["paths"] == [["PHB"], ["SYS"]]


def test_a_blank_cpu_list_is_not_taken_for_the_numa_node() -> None:
    host = show(MATRIX.replace("8-15,24-31", ""))
    assert column(host, "gpus", "numa") == [0, 0, 1]
    assert column(host, "numa_nodes", "cpus") == ["0-7,16-23", ""]


@pytest.mark.parametrize("text", [HINT, HWLOC, MATRIX], ids=["nccl", "hwloc", "matrix"])
def test_a_snapshot_loses_nothing(text: str) -> None:
    first = show(text)
    assert show(json.dumps(first)) == first


def test_a_long_file_reads_like_a_short_one() -> None:
    assert show(HINT.replace("</cpu>", "</cpu>" + '<note text="unknown"/>' * 20_000)) == show(HINT)


def test_a_model_serves_for_the_topology_that_it_carries(tmp_path: Path) -> None:
    run(CAMPAIGN, "--simulate", "azure-ndv4", "--nodes", 2, "-o", tmp_path / "run")
    assert ask("show", "--topo", tmp_path / "run/fitted.json")["machine"] == "azure-ndv4"


def test_a_pasted_snapshot_is_found() -> None:
    assert show("$ railmap show --json\n```json\n" + SNAPSHOT + "```\n") == show(SNAPSHOT)


def test_memory_that_all_cpus_are_near_to_owns_none_of_them() -> None:
    expander = '<object type="NUMANode" os_index="3" cpuset="0x000000ff"/>'
    host = show(HWLOC.replace('<info name="HostName"', expander + '<info name="HostName"'))
    assert column(host, "numa_nodes", "cpus") == ["0-1,4-5", "3,7", "", ""]
    assert column(host, "gpus", "numa") == [0, 0, 0, 1]


def test_xml_is_found_among_other_text() -> None:
    pasted = "$ cat topo.xml\n```xml\n" + HINT + "```\n"
    tagged = "".join(f"[rank0]: {line}\n" for line in HINT.splitlines())
    assert show(pasted) == show(tagged) == show(HINT)


@pytest.mark.parametrize("name, gpus, rails, cores, path", [
    ("azure-ndv2", 8, 1, 40, "PHB"), ("azure-ndv4", 8, 8, 96, "PIX"),
    ("azure-ndv5", 8, 8, 96, "PIX"), ("aws-p4d", 8, 4, 48, "PIX"),
    ("aws-p5", 8, 32, 96, "PIX"), ("oci-h100", 8, 16, 112, "PIX"),
])
def test_built_in_machines(name: str, gpus: int, rails: int, cores: int, path: str) -> None:
    host = ask("show", "--topo", name)
    assert (len(host["gpus"]), len(host["nics"]), len(host["cores"])) == (gpus, rails, cores)
    assert host["paths"][0][0] == path and host["machine"] == name
    assert len({sum(row) for row in host["nvlinks"]}) == 1
    assert name in run("railmap", "show", "--help").stdout


def test_the_tree_and_the_matrix_are_drawn() -> None:
    text = run("railmap", "show", "--topo", "-", stdin=HWLOC).stdout
    assert text.startswith("4 GPUs, 2 rails (1 down), 3 NUMA nodes\n")
    assert re.search(r"switch  0000:11:00.0.*\n.*\|- GPU 0 .*\n.*\|- NIC mlx4_0 ", text)
    assert re.search(r"mlx4_0/2 +PIX +PHB +NODE +SYS +\(down\)", text)


def ndv5(masks: tuple[str, str], nodes: tuple[int, int]) -> str:
    halves = [("0001", "0002", "0003", "0008"), ("0009", "000a", "000b", "000c")]
    return '<system version="1">' + "".join(
        f'<cpu numaid="{node}" affinity="{mask}">'
        + "".join(f'<pci busid="{domain}:00:00.0" class="0x030200"/>' for domain in half) + "</cpu>"
        for half, mask, node in zip(halves, masks, nodes)) + "</system>"


LOW, HIGH = "0000ffff,ffffffff", "ffffffff,ffff0000,00000000"


@pytest.mark.parametrize("text, words", [
    (HINT.replace("0000000c,000000f0", "00000003,0000000f"), "on both NUMA node 0 and NUMA node 1"),
    (HINT.replace("0000000c,000000f0", "4-7"), "not a CPU mask"),
    (HINT.replace("0022:", "0021:"), "two devices at 0021:00:00.0"),
    (ndv5((HIGH, LOW), (0, 1)), "flipped"),
    (ndv5((HIGH, LOW), (1, 0)), "8 devices on the wrong NUMA node"),
    (MATRIX.replace("NIC0\tPIX", "NIC0\tSYS"), "different paths for the two directions"),
])
def test_a_contradiction_is_a_warning(text: str, words: str) -> None:
    warnings = show(text)["warnings"]
    assert any(w["id"] == "topology-inconsistent" and words in w["message"] for w in warnings)


def test_a_sound_vendor_file_is_recognised() -> None:
    host = show(ndv5((LOW, HIGH), (0, 1)))
    assert (host["machine"], host["nvlinks"][0][1], host["warnings"]) == ("azure-ndv5", 18, [])


def in_system(text: str) -> str:
    return f'<system version="1">\n<cpu numaid="0">\n{text}</cpu></system>'


@pytest.mark.parametrize("text, words", [
    ("", "input:1: it is empty"),
    ("name,value\n1,2\n", "input:1: it is not a topology"),
    (HINT[:HINT.index('<cpu numaid="1"')], "input:9: the XML is cut short"),
    (HINT.replace("</pci>", "</cpu>", 1), "input:7: the XML is damaged"),
    (HINT.replace(' class="0x030200"', ""), "input:5: the device 0022:00:00.0 has no class"),
    (HINT.replace("0021:00", "21-00"), 'input:11: busid="21-00:00.0" is not a PCI address'),
    (HINT.replace('numaid="1"', 'numaid="4294967297"'), "input:9: numaid"),
    ('<?xml version="1.0"?><!DOCTYPE system [<!ENTITY a "b">]><system/>', "DOCTYPE"),
    (in_system("<pci " + " ".join(f'a{i}=""' for i in range(65)) + "/>"), "64 attributes"),
    (in_system('<pci a="' + "x" * 400_000 + '"/>'), "256 KiB"),
    (in_system("<pci>" * 100), "nest more than 64"),
    (in_system('<pci busid="0:0:0.0" class="0x030200"/>' * 129), "more than 128 GPUs"),
    (HWLOC.replace('<topology version="2.0">', "<topology>"), "format 2 or 3"),
    (HWLOC.replace("100000 100000", "100000"), "not square"),
    (MATRIX[:MATRIX.index("GPU2\tSYS")], "input:3: the matrix is cut short"),
    (MATRIX[:MATRIX.index("NIC1\tSYS")], "the row of NIC1 is missing"),
    (MATRIX[:MATRIX.index("  NIC1:")], "NIC1 has no name"),
    (MATRIX.replace("PXB", "FAST", 1), 'input:4: the cell of GPU2 under NIC1 is "FAST"'),
    (MATRIX.replace("8-15", "8-99999999"), "input:4: the CPU and NUMA affinity of GPU2"),
    (SNAPSHOT.replace('"version": 1', '"version": 2'), "upgrade railmap"),
    (SNAPSHOT.replace('"bridge": 0', '"bridge": 9', 1), "earlier bridge"),
    (json.dumps(json.loads(SNAPSHOT) | {"gpus": json.loads(SNAPSHOT)["gpus"][:2]}), "a row for"),
], ids=lambda value: str(value)[:24])
def test_bad_input_is_refused_with_its_line_and_cause(text: str, words: str) -> None:
    assert words in refuse(text)


def test_a_mistyped_machine_lists_the_real_ones() -> None:
    assert "azure-ndv5" in refusal("show", "--topo", "azure-nd5")


def test_a_matrix_cut_inside_its_legend_is_refused() -> None:
    matrix = ("GPU0 NIC0 CPU Affinity NUMA Affinity GPU NUMA ID\nGPU0 X NODE 0-71 0 1\n"
              "NIC0 NODE X\n\nLegend:\n  X = Self\n")
    shown = ask("show", "--topo", "-", stdin=matrix)
    assert [nic["named"] for nic in shown["nics"]] == [False]
    assert shown["gpus"][0]["c2c"], "only a Grace GPU's memory is a NUMA node"
    assert "cut short" in refusal("show", "--topo", "-", stdin=matrix + "  SYS = Conn")
