"""The peer probe, on the CUDA runtime for tests, whose copies have known rates."""
from pathlib import Path
from typing import Any

import pytest

from harness import ask, records, run, samples
from soft_nic import TEST_CUDA_PROBE
from written_runs import sample, write_run

needs_cuda = pytest.mark.skipif(not TEST_CUDA_PROBE.exists(), reason="built without CUDA")

SIZE = 16 << 20
GPUS = [f"00f0:{bus:02x}:00.0" for bus in (0x1b, 0x2c, 0x3d, 0x4e)]


def rate(link_bytes_per_s: float) -> Any:
    return pytest.approx(SIZE / (2e-6 + SIZE / link_bytes_per_s), rel=1e-3)


def peer(folder: Path, status: int | tuple[int, ...] = 0, gpus: int = 4,
         **knobs: str) -> dict[str, str]:
    """The findings' messages, by id."""
    environment = {f"TEST_CUDA_{name.upper()}": value for name, value in knobs.items()}
    run(TEST_CUDA_PROBE, "peer", "--size", SIZE, "--duration", 0.002, "-o", folder, status=status,
        env=environment | {"TEST_CUDA_GPUS": ",".join(GPUS[:gpus])})
    return {note["id"]: note["message"] for note in records(folder, "note", kind="finding")}


@needs_cuda
def test_every_pair_is_measured_each_way_and_a_healthy_host_has_no_finding(tmp_path: Path) -> None:
    assert peer(tmp_path) == {}

    rates = {(s["memory"], s["peer_memory"]): s["bytes_per_s"]
             for s in samples(tmp_path, variant=None)}
    latencies = samples(tmp_path, variant="latency")

    assert len(rates) == len(latencies) == 4 * 3 + 4 * 2
    for (source, target), measured in rates.items():
        assert measured == rate(300e9 if source[:3] == target[:3] else 50e9)
    assert all(s["latency_ns"] == pytest.approx(2000, rel=0.01) for s in latencies)


@needs_cuda
def test_each_fault_is_named_for_what_it_is(tmp_path: Path) -> None:
    findings = peer(tmp_path, status=1, slow="0>1 1>0 2>3 h>1", no_peer="0>3 3>0")

    assert set(findings) == {"peer-slow", "peer-asymmetric", "peer-access-missing", "host-gpu-slow"}
    assert "gpu0 to gpu1" in findings["peer-slow"] and "gpu2" not in findings["peer-slow"]
    assert "gpu2 to gpu3" in findings["peer-asymmetric"]
    assert "gpu3 to gpu2" not in findings["peer-asymmetric"]
    assert "gpu3 to gpu0" in findings["peer-access-missing"]
    assert " to gpu1" in findings["host-gpu-slow"]

    # A suspect is measured twice more before it is blamed.
    assert len(samples(tmp_path, memory="gpu2", peer_memory="gpu3", variant=None)) == 3


@needs_cuda
def test_a_copy_that_loses_a_byte_is_a_finding(tmp_path: Path) -> None:
    assert "1 of 1,048,576" in peer(tmp_path, status=1, gpus=2, lossy="1>0")["data-corrupt"]


@needs_cuda
def test_without_a_gpu_it_is_skipped_with_the_reason(tmp_path: Path) -> None:
    peer(tmp_path, status=3, gpus=0)

    assert not samples(tmp_path)
    assert "CUDA sees no GPU" in records(tmp_path, "note", kind="skip")[0]["message"]


def test_a_rehearsal_names_the_one_host_with_a_slow_pair(tmp_path: Path) -> None:
    run("railmap-probe", "peer", "--simulate", "azure-ndv5", "--nodes", 6, "--fault",
        "slow-gpu-pair:node005:2:6:0.6", "-o", tmp_path, status=1)
    (finding,) = records(tmp_path, "note", kind="finding")

    assert (finding["id"], finding["host"]) == ("peer-slow", "node005")
    assert "gpu2 to gpu6" in finding["message"]
    assert {s["path"] for s in samples(tmp_path, peer_memory="gpu0")} == {"NVL", "NODE", "SYS"}


def rehearse(folder: Path, *faults: str) -> list[str]:
    """The lines of a run on six hosts whose GPU pairs have a pass mark."""
    flags = [word for fault in faults for word in ("--fault", fault)]
    run("railmap-probe", "peer", "--simulate", "azure-ndv5", "--nodes", 6, *flags, "-o", folder,
        status=1 if faults else 0)
    return (folder / "samples.jsonl").read_text().splitlines(keepends=True)


def faults(folder: Path, lines: list[str]) -> list[tuple[str, str]]:
    (folder / "samples.jsonl").write_text("".join(lines))
    findings = ask("diagnose", folder, status=(1, 3))["findings"]
    return [(f["id"], f["host"]) for f in findings if f["effect"] == "fail"]


def test_the_verdict_has_each_fault_once_with_or_without_the_notes(tmp_path: Path) -> None:
    lines = rehearse(tmp_path, "slow-gpu-pair:node002:2:6:0.6", "no-peer-access:node003:0:1")
    wanted = [("peer-slow", "node002"), ("peer-access-missing", "node003")]

    assert faults(tmp_path, lines) == wanted
    assert faults(tmp_path, [line for line in lines if '"note"' not in line]) == wanted


def test_healthy_copies_give_no_fault(tmp_path: Path) -> None:
    assert faults(tmp_path, rehearse(tmp_path)) == []


def test_before_its_retests_a_route_is_judged_by_the_pass_mark_alone(tmp_path: Path) -> None:
    lines = rehearse(tmp_path, "slow-gpu-pair:node002:2:6:0.6")
    retest = next(i for i, line in enumerate(lines) if '"round"' in line)

    assert faults(tmp_path, lines[:retest]) == [("slow-gpu-to-gpu", "node002")]


def test_a_run_cut_after_its_retests_has_each_fault_once(tmp_path: Path) -> None:
    lines = rehearse(tmp_path, "slow-gpu-pair:node002:2:6:0.3", "slow-gpu-pair:node004:2:5:0.3")
    noted = next(i for i, line in enumerate(lines) if '"peer-slow"' in line)

    for end in range(noted + 1, len(lines)):
        assert faults(tmp_path, lines[:end]) == [("peer-slow", "node002"), ("peer-slow", "node004")]


@pytest.mark.parametrize("near, far, wanted", [
    (25, 25, "host-gpu-slow"), (38, 50, "wrong-topology"), (20, 38, "host-memory-slow"),
    (50, 20, "host-memory-slow")])
def test_the_other_numa_node_tells_why_a_gpu_is_slow(tmp_path: Path, near: float, far: float,
                                                     wanted: str) -> None:
    """The other GPUs take 50 GB/s from their own node, and 38 GB/s from the far one."""
    routes = ("numa0", "NODE", 50, near), ("numa1", "SYS", 38, far)
    copies = [sample("peer", host="a", memory=memory, path=path, peer_memory=f"gpu{gpu}",
                     size_bytes=SIZE, bytes_per_s=1e9 * (usual if gpu else own))
              for gpu in range(8) for memory, path, usual, own in routes]
    answer = ask("diagnose", write_run(tmp_path / "run", copies), status=1)

    assert [f["id"] for f in answer["findings"] if f["effect"] == "fail"] == [wanted]


@pytest.mark.parametrize("gb_per_s, wanted", [
    (49, []), (44, ["slow-host-to-gpu"]), (25, ["host-gpu-slow"])])
def test_a_slow_link_to_host_memory_gets_one_finding(tmp_path: Path, gb_per_s: float,
                                                     wanted: list[str]) -> None:
    """The pass mark is 48 GB/s, and 80% of the other GPUs' rate is 40 GB/s."""
    copies = [sample("peer", host="a", memory="numa0", peer_memory=f"gpu{gpu}", size_bytes=SIZE,
                     bytes_per_s=1e9 * (50 if gpu else gb_per_s)) for gpu in range(8)]
    answer = ask("diagnose", write_run(tmp_path / "run", copies), "--machine", "azure-ndv5",
                 status=1 if wanted else 3)

    assert [f["id"] for f in answer["findings"] if f["effect"] == "fail"] == wanted
