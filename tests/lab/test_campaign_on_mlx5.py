"""`mpirun campaign/run.sh` on the real libmlx5, over the software NIC."""
import json
from pathlib import Path

import pytest

from harness import CAMPAIGN, ask, records, samples
from soft_nic import LINK_GBPS, mpirun, needs_mpi, plain_host, soft_nic

pytestmark = needs_mpi


@pytest.mark.parametrize("layer, cache", [("InfiniBand", 700), ("Ethernet", 2900)])
def test_the_default_campaign_passes_and_finds_the_planted_knee(tmp_path: Path, layer: str,
                                                                cache: int) -> None:
    """Every byte is copied, so a slow link saves time."""
    hosts = [soft_nic(plain_host(tmp_path / name, layer, gbps=1), gbps=0.98, msgs_per_s=5e4,
                      cache=cache) for name in "ab"]
    folder = tmp_path / "run"

    mpirun(hosts, CAMPAIGN, "-o", folder, timeout=600)

    curve, = json.loads((folder / "fitted.json").read_text())["curves"]
    assert ask("diagnose", folder)["verdict"] == "pass" and not records(folder, "failure")
    assert curve["knee"]["qps"] == pytest.approx(cache, rel=0.06)
    assert {sample["probe"] for sample in samples(folder)} == {"pairs", "msgrate", "bandwidth"}
    assert all(sample["verified"] for sample in samples(folder))
    assert f"{round(curve['knee']['qps']):,} QPs" in (folder / "report.html").read_text()


@pytest.mark.parametrize("layer, fault, finding", [
    ("InfiniBand", {"gbps": 0.7 * LINK_GBPS}, "slow-port"),
    ("Ethernet", {"dead_levels": 0xffff}, "dead-port"),
])
def test_a_planted_fault_fails_the_campaign_and_only_its_port(
        tmp_path: Path, layer: str, fault: dict[str, float], finding: str) -> None:
    hosts = [soft_nic(plain_host(tmp_path / name, layer), **(fault if name == "c" else {}))
             for name in "abcd"]

    mpirun(hosts, CAMPAIGN, "--probes", "pairs", "--duration", 0.02, "-o", tmp_path / "run",
           status=1)

    findings = ask("diagnose", tmp_path / "run", status=1)["findings"]
    assert [(f["id"], f["host"], f["nic"]) for f in findings if f["effect"] == "fail"] == [
        (finding, "c", "mlx5_0")]
