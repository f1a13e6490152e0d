"""The UI's views and the reports, in a real headless Chromium."""
import csv
import json
import re
import shlex
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from browser import AVAILABLE, Browser, Served, serving
from harness import BIN, CAMPAIGN, FIXTURES, ROOT, ask, run
from written_runs import sweep, write_run

pytestmark = [
    pytest.mark.skipif(not AVAILABLE, reason="Chromium, its driver or selenium is not installed"),
    pytest.mark.skipif(not (BIN / "railmap-ui").exists(), reason="the UI was not built"),
]

ACTIVE_QPS, RETAINED = (f"#verdict .tiles li:nth-child({n}) strong" for n in (1, 2))
OVERFLOWS = "document.documentElement.scrollWidth > innerWidth"
MATRIX = """\tGPU0\tGPU1\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity
GPU0\t X \tSYS\tSYS\tPIX\t0-3\t0
GPU1\tSYS\t X \tPIX\tSYS\t4-7\t1
NIC0\tSYS\tPIX\t X \tSYS
NIC1\tPIX\tSYS\tSYS\t X

NIC Legend:

  NIC0: mlx5_0
  NIC1: mlx5_1
"""
DROP = """((text, name) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
})(...arguments)"""


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("browser") / "run"
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 40, "--seed", 1,
        "--fault", "slow-port:node017:mlx5_ib3:0.7", "-o", folder, status=1)
    return folder


@pytest.fixture(scope="module")
def ui(rehearsal: Path) -> Iterator[Served]:
    with serving("--run", rehearsal) as served:
        yield served


def note(kind: str, **keys: object) -> str:
    return json.dumps({"record": "note", "kind": kind, "message": "It broke."} | keys) + "\n"


@pytest.fixture(scope="module")
def troubled(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Hosts 1 to 5 fail, each in another way; 6 is unproven; 33 to 40 share a slow leaf."""
    folder = tmp_path_factory.mktemp("troubled") / "run"
    faults = ("odd-firmware:node001", "hung-node:node002", "slow-port:node003:mlx5_ib3:0.6",
              "slow-leaf:leaf02-rail1:0.5")
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 40, "--seed", 1, "--probes", "pairs",
        *(f"--fault={fault}" for fault in faults), "-o", folder, status=1)
    with (folder / "samples.jsonl").open("a") as file:
        file.writelines([note("finding", probe="collective", id="wrong-results", host="node004"),
                         note("finding", probe="jitter", host="node005"),
                         note("gap", probe="peer", id="stopped", host="node006"),
                         note("silent", probe="campaign", host="never-came"),
                         note("warning", probe="pairs", id="rails-apart",
                              remedy="Run `ibstat -l` there.")])
    return folder


@pytest.fixture(scope="module")
def chromium() -> Iterator[Browser]:
    with Browser() as started:
        yield started


@pytest.fixture
def page(chromium: Browser) -> Iterator[Browser]:
    """Whatever a test does, the console stays clean and nothing is asked of another machine."""
    chromium.look()
    chromium.open("about:blank")
    chromium.requests()
    yield chromium
    asked = chromium.requests()
    assert chromium.complaints() == []
    assert asked and [address for address in asked if not address.startswith(
        ("http://127.0.0.1:", "file:", "data:", "blob:"))] == []


def planned(page: Browser, stdin: str = "") -> Any:
    """What the command line on the screen answers."""
    return ask(*shlex.split(page.text("#command"))[1:], stdin=stdin)


def assert_budget_is_the_clis(page: Browser) -> None:
    budget = planned(page)["budget"]
    assert page.text(ACTIVE_QPS) == f"{budget['active_qps_per_nic']:,}"
    assert f"of {budget['open_qps_per_nic']:,} open" in page.text("#verdict .tiles")
    assert int(page.text(RETAINED)[:-1]) == int(100 * budget["retained"] + 1e-6)
    assert budget["summary"] in page.text("#verdict")


def test_placement_by_keyboard_shows_the_clis_rank(page: Browser, ui: Served) -> None:
    page.open(f"{ui.address}#placement")
    page.click("#ranks [data-rank='0']")
    page.press("END", "ARROW_LEFT", "ARROW_LEFT")
    rank = planned(page)["ranks"][5]
    assert page.text("#rank-nics") == "mlx5_ib5" and page.text("#rank-cpus") == rank["cpus"]
    assert page.text("#rank-env").splitlines() == [f"{k}={v}" for k, v in rank["env"].items()]
    assert page.find(".route.chosen").get_attribute("data-rank") == "5"


@pytest.mark.parametrize("poster", ["cpu", "gpu"])
def test_a_gpu_posted_curve_is_experimental(page: Browser, tmp_path: Path, poster: str) -> None:
    run("railmap", "fit", write_run(tmp_path / "run", sweep(500, poster=poster)), "-o", tmp_path)
    with serving("--topo", "azure-ndv5", "--model", tmp_path, "--stack", "nvshmem",
                 "--env", f"NVSHMEM_IB_ENABLE_IBGDA={int(poster == 'gpu')}") as served:
        page.open(served.address)
        page.click("#tab-budget")
        assert "Origin: measured" in page.text("#curve")
        assert ("experimental" in page.text("#curve")) == (poster == "gpu")


def test_the_tabs_work_by_keyboard(page: Browser, ui: Served) -> None:
    page.open(ui.address)
    page.press("TAB")
    for view in "placement", "budget", "doctor", "explain":
        page.press("ARROW_RIGHT")
        assert page.find("[role=tabpanel]:not([hidden])").get_attribute("id") == view


def test_a_dropped_log_is_explained_and_stays_text(page: Browser, ui: Served) -> None:
    page.open(ui.address)
    page.click("#tab-explain")
    page.evaluate(DROP, "n1:7:9 [0] NCCL WARN <b>odd</b> Call to ibv_reg_mr failed\n", "job.log")
    page.wait("document.querySelector('#explanation .banner')")
    assert page.text("#explanation").startswith("FAIL")
    assert "pasted text:1: NCCL WARN <b>odd</b> Call" in page.text("#explanation")

    page.find("#explain-machine").send_keys("/etc/hostname")
    page.click("#explain-form button")
    page.wait("document.querySelector('#explanation').textContent.includes('Cannot tell')")
    assert "azure-ndv5" in page.text("#explanation")
    assert page.text("#command") == "railmap explain - --topo '/etc/hostname'"


def test_a_topology_can_be_pasted_or_dropped(page: Browser, ui: Served) -> None:
    page.open(f"{ui.address}#placement")
    page.click("#paste-open")
    page.evaluate("document.getElementById('paste-text').value = arguments[0]", MATRIX)
    page.click("#paste-use")
    assert [page.text("#rank-nics")] == planned(page, MATRIX)["ranks"][0]["nics"] == ["mlx5_1"]

    page.evaluate(DROP, "<img src=x> is no topology", "<b>notes</b>.txt")
    page.wait("!document.getElementById('problem').hidden")
    assert "<b>notes</b>.txt" in page.text("#problem")
    page.evaluate(DROP, MATRIX, "<i>host.txt")
    page.wait("document.getElementById('problem').hidden")
    assert "--topo '<i>host.txt'" in page.text("#command")
    assert page.evaluate("document.querySelectorAll('i, b, img').length") == 0


def test_the_job_moves_along_the_curve_and_a_remedy_brings_it_back(page: Browser,
                                                                   ui: Served) -> None:
    marker = "document.querySelector('#job-marker circle').cx.baseVal.value"
    page.open(f"{ui.address}#budget")
    assert f"of {3 * 38} open" in page.text("#verdict")
    before = page.evaluate(marker)
    page.evaluate("document.getElementById('slider').focus()")
    page.press("ARROW_RIGHT", "ARROW_RIGHT", "ARROW_RIGHT")
    assert page.evaluate(marker) > before
    assert_budget_is_the_clis(page)

    page.find("#field-nodes").clear()
    page.find("#field-nodes").send_keys("256")
    page.find("#field-env").send_keys("NCCL_PXN_DISABLE=1")
    page.wait("document.getElementById('verdict').textContent.includes('of 6,120 open')")
    assert "over" in page.text("#verdict strong")
    page.click("#details .card button")
    assert "of 765 open" in page.text("#verdict")

    page.find("#field-stack").send_keys("nvshmem")
    page.wait("document.getElementById('command').textContent.includes('nvshmem')")
    assert_budget_is_the_clis(page)


def test_the_plan_can_be_downloaded_and_its_command_copied(page: Browser, ui: Served,
                                                           tmp_path: Path) -> None:
    page.open(f"{ui.address}#placement")
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior",
                                {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.click("#download")
    deadline = time.monotonic() + 20
    while not (tmp_path / "plan.json").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert json.loads((tmp_path / "plan.json").read_text()) == planned(page)
    page.driver.set_permissions("clipboard-read", "granted")
    page.click("#copy")
    page.wait("document.getElementById('said').textContent === 'Copied'")
    assert page.evaluate("navigator.clipboard.readText()") == page.text("#command")


def test_doctor_shows_the_clis_checks(page: Browser, ui: Served) -> None:
    doctor = ask("doctor", status=(0, 1, 3))
    page.open(f"{ui.address}#doctor")
    assert page.text("#doctor-verdict strong").endswith(f": {doctor['verdict']}")
    cards = page.evaluate("[...document.querySelectorAll('#doctor-checks .card')].map("
                          "card => [card.className, card.textContent.trim()])")
    tones = {"pass": "card good", "unknown": "card", "warn": "card warn", "fail": "card bad"}
    assert len(cards) == len({(c["id"], c["status"], c["message"]) for c in doctor["checks"]})
    for check in doctor["checks"]:
        remedy = (check["remedy"] or "").replace("`", "")
        title = f"{check['status']} {check['id'].replace('-', ' ')}"
        assert any(tone == tones[check["status"]] and remedy in text
                   for tone, text in cards if text.lower().startswith(title))


def test_measurements_go_from_the_cluster_down_to_a_port(page: Browser, ui: Served,
                                                         rehearsal: Path) -> None:
    page.open(f"{ui.address}#measurements")
    assert ask("diagnose", rehearsal, status=1)["findings"][0]["message"] in page.text("#findings")
    assert "simulated" in page.text("#measurements")
    assert "slow" in page.text("#host tr.chosen")
    assert page.text("#port h2").startswith("node017 mlx5_ib3")
    assert re.search(r"Of the usual 39\d Gb/s", page.text("#host thead"))
    page.click("#port tbody button")
    assert "node017 mlx5_ib3 (a failed host)" in page.text("#port table")
    page.click("#hosts [title=node002]")
    page.press("ARROW_DOWN", "ARROW_RIGHT")
    page.click("#host [data-nic=mlx5_ib6]")
    assert page.text("#port h2").startswith("node035 mlx5_ib6")
    assert "Gb/s" in page.text("#port table")
    page.open(page.find("#report").get_attribute("href"))
    assert page.text(".banner strong") == "Verdict: fail."


@pytest.mark.parametrize("view", ["placement", "budget", "doctor", "measurements", "explain"])
def test_each_view_fits_a_phone(page: Browser, ui: Served, view: str) -> None:
    page.look(375, 700, dark=True)
    page.open(f"{ui.address}#{view}")
    assert page.text(f"#{view}") and not page.evaluate(OVERFLOWS)


def test_a_report_stands_alone_and_fits_a_phone_in_the_dark(page: Browser, rehearsal: Path,
                                                            tmp_path: Path) -> None:
    ink = "getComputedStyle(document.querySelector('svg text')).fill"
    run("railmap", "plan", "--run", rehearsal, "-o", tmp_path / "plan")
    for report in rehearsal / "report.html", tmp_path / "plan/report.html":
        alone = tmp_path / "alone.html"
        alone.write_bytes(report.read_bytes())
        page.look()
        page.open(alone.as_uri())
        first_section = page.evaluate("document.querySelector('h2').getBoundingClientRect().top")
        assert first_section < 800, "the summary must fit the first screen"
        light = page.evaluate(ink)
        page.look(375, 700, dark=True)
        assert page.evaluate(ink) != light and not page.evaluate(OVERFLOWS)


def test_a_pasted_workload_gets_the_clis_times(page: Browser, ui: Served, tmp_path: Path) -> None:
    config = FIXTURES / "workload/dense.json"
    page.open(f"{ui.address}#budget")
    page.evaluate("document.getElementById('workload').closest('details').open = true")
    page.find("#field-nodes").clear()
    for name, text in ("field-nodes", "32"), ("field-seq-len", "4096"), (
            "field-global-batch", "1024"), ("workload", config.read_text()):
        page.find(f"#{name}").send_keys(text)
    page.wait("document.getElementById('verdict').textContent.includes('A step should')")
    (tmp_path / "config.json").write_text(config.read_text())
    printed = run("sh", "-c", page.text("#command"), cwd=tmp_path).stdout
    assert printed.split(". ")[1] in page.text("#verdict")
    assert "export NCCL_IB_HCA" in page.text("#verdict")


def test_it_opens_on_the_verdict_if_it_has_a_run(page: Browser, ui: Served) -> None:
    page.open(ui.address)
    assert page.text("[role=tab][aria-selected=true]") == "Verdict"
    assert page.text("main").startswith("Verdict: fail.")
    with serving("--topo", "azure-ndv5") as served:
        page.open(served.address)
        assert page.text("[role=tab][aria-selected=true]") == "Placement"


def shown_states(page: Browser) -> dict[str, str]:
    """Each host's state in the grid, which its label and its colour must agree on."""
    shown = page.evaluate("[...document.querySelectorAll('#hosts button')].map(host => "
                          "[host.ariaLabel, getComputedStyle(host).borderTopColor])")
    states = {label.split(",")[0]: colour for label, colour in shown}
    looks = {(label.split()[1], colour) for label, colour in states.items()}
    assert len(looks) == len(dict(looks)) == len({colour for _, colour in looks})
    return dict(label.split() for label in states)


def reported_states(folder: Path, out: Path) -> dict[str, str]:
    run("railmap", "report", folder, "-o", out)
    with (out / "report-ports.csv").open(newline="") as file:
        return {row["host"]: row["host_state"] for row in csv.DictReader(file)}


def test_a_host_that_failed_for_any_reason_is_shown_as_failed(page: Browser, troubled: Path,
                                                              tmp_path: Path) -> None:
    wanted = {f"node{n:03}": "unproven" if n == 6 else "good" if 6 < n < 33 else "failed"
              for n in range(1, 41)} | {"never-came": "failed"}
    with serving("--run", troubled) as served:
        page.open(served.address)
        assert shown_states(page) == wanted
        assert page.text("#failed-hosts").startswith("14 failed")
        assert page.text("#unproven-hosts").split() == ["1", "unproven", "node006"]
        for host, why in ("node001", "firmware"), ("node006", "not show"), ("node040", "leaf02"):
            page.click(f"#hosts [title={host}]")
            assert page.text("#host h2") == f"{host} {wanted[host]}"
            assert why in page.text("#host p")
    assert reported_states(troubled, tmp_path) == wanted
    page.open((tmp_path / "report.html").as_uri())
    rows = page.evaluate("[...document.querySelectorAll('tr')].map(row => row.textContent)")
    assert wanted.items() <= {tuple(row.split()[:2]) for row in rows}
    assert "node[033-040]" in page.text("main").split("blames no host (8):")[1]
    if (tmp_path / "report-ports.svg").exists():
        assert "14 hosts failed" in page.text("#report-ports")


def test_a_collective_with_wrong_results_fails_all_its_hosts(page: Browser, tmp_path: Path) -> None:
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 4, "--probes", "pairs", "-o", tmp_path)
    with (tmp_path / "samples.jsonl").open("a") as file:
        file.write(note("finding", probe="collective", id="data-corrupt"))
    with serving("--run", tmp_path) as served:
        page.open(served.address)
        assert list(shown_states(page).values()) == ["failed"] * 4
    assert list(reported_states(tmp_path, tmp_path).values()) == ["failed"] * 4
    assert "Good hosts" not in (tmp_path / "report.md").read_text()
    assert ask("diagnose", tmp_path, status=1)["good_hosts"] == []


def test_no_tab_prints_an_id_a_key_or_a_backtick(page: Browser, troubled: Path) -> None:
    kinds = (ROOT / "findings/kinds.def").read_text()
    # These are also the field's words.
    ids = set(re.findall(r'KIND\(\w+, "(\w+-[\w-]+)"', kinds)) - {"one-way", "data-direct"}
    log = ("n1:7:9 [0] NCCL WARN Call to ibv_reg_mr failed\n"
           "n1:7:9 [0] NCCL INFO Using network Socket\n")

    def assert_plain() -> None:
        text = page.evaluate("document.querySelector('main').textContent")
        tips = page.evaluate("[...document.querySelectorAll('[title]')].map(e => e.title).join()")
        assert "`" not in text + tips
        assert not ids & set(re.findall(r"[\w-]+", text))
        assert not re.findall(r"\[[a-z-]+\]|\w+_(?:per_s|bytes|qps|ns|nic|hosts?)\b|\bnull\b|"
                              r"\bundefined\b", text)

    # The job is larger than the run's good hosts.
    with serving("--run", troubled, "--nodes", 256, "--env", "NCCL_PXN_DISABLE=1") as served:
        page.open(served.address)
        for title in "Odd firmware", "Stopped answering (no verdict, x2)", "Test not finished":
            assert title in page.text("#measurements .wraps")
        assert "ibstat -l" in page.evaluate(
            "[...document.querySelectorAll('#measurements code')].map(code => code.textContent)")
        page.click("#tab-doctor")
        page.click("#tab-explain")
        page.evaluate(DROP, log + MATRIX, "job.log")
        page.wait("document.querySelector('#explanation .card')")
        assert_plain()
        page.click("#tab-placement")
        page.evaluate(DROP, "no topology", "notes.txt")
        page.wait("document.querySelector('#problem code')")
        assert_plain()


@pytest.mark.parametrize("view, answer, form", [("budget", "#verdict", "#job"),
                                                ("placement", "#rank", "#machine"),
                                                ("explain", "#explanation", "#explain-form")])
def test_on_a_phone_the_answer_stands_above_the_form(page: Browser, ui: Served, view: str,
                                                     answer: str, form: str) -> None:
    page.look(375, 700)
    page.open(f"{ui.address}#{view}")
    if view == "explain":
        page.evaluate(DROP, MATRIX, "topo.txt")
        page.wait("document.querySelector('#explanation .banner')")
    above, below = (page.find(part).rect for part in (answer, form))
    assert 0 < above["y"] < 350 and above["y"] + above["height"] <= below["y"]
    assert not page.evaluate(OVERFLOWS)
