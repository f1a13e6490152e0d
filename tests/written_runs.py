"""Runs that a test writes itself, so that it knows every figure in them."""
import json
from pathlib import Path
from typing import Any, Iterable

Record = dict[str, Any]


def sample(probe: str, **keys: Any) -> Record:
    return {"record": "sample", "probe": probe, "host": "n1", "nic": "mlx5_ib0"} | keys


def host(topology: Any, name: str = "n1", machine: int = 0, **details: Any) -> list[Record]:
    return [{"record": "machine", "id": machine, "topology": topology},
            {"record": "host", "host": name, "machine": machine, "details": details}]


def sweep(cliff: int, peak: float = 2e7, **keys: Any) -> list[Record]:
    """A msgrate sweep whose rate falls to a third past `cliff` QPs."""
    counts = sorted({2**i for i in range(14)} | {cliff, cliff + cliff // 20})
    usual = {"op": "write", "direction": "two-way", "size_bytes": 8, "burst": 1}
    return [sample("msgrate", qps=qps, msgs_per_s=peak * wobble / (3 if qps > cliff else 1),
                   **usual | keys)
            for qps in counts for wobble in (0.99, 1, 1.01)]


def write_run(folder: Path, records: Iterable[Record], origin: str = "measured") -> Path:
    header = {"record": "run", "format": "railmap-run", "version": 1, "origin": origin}
    lines = [json.dumps(record | {"origin": origin}) + "\n" for record in (header, *records)]
    folder.mkdir()
    (folder / "samples.jsonl").write_text("".join(lines))
    return folder


def write_unknown_probe(folder: Path, suffix: str = "") -> dict[str, str]:
    """A run of two probes that railmap lacks: jitter, and ecc with no samples. Returns jitter's
    message for each kind of note."""
    said = {"summary": "Jitter stays below 2 us", "warning": "The clock is coarse",
            "finding": "n1 stalls for 9 ms"}
    said = {kind: f"{text}{suffix}." for kind, text in said.items()}
    notes = [{"kind": kind, "probe": "jitter", "id": f"jitter-{kind}", "message": message}
             for kind, message in said.items()]
    notes.append({"kind": "summary", "probe": "ecc", "id": "errors", "message": "No errors."})
    write_run(folder, [sample("jitter", latency_ns=1500, repeat=i) for i in range(2)]
              + [{"record": "note", "host": "n1"} | note for note in notes])
    return said
