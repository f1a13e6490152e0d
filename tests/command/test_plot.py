"""Connection curves for publishing: railmap plot, a report's styles, and the GPU-posted figure."""
import csv
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import BIN, ask, refusal, run
from written_runs import Record, host, sweep, write_run

pytestmark = pytest.mark.skipif(not shutil.which("gnuplot"), reason="gnuplot is not installed")

TABLE = "qps,rate\n1,1\n16,1\n256,1\n1024,0.98\n2048,0.5\n4096,0.3\n"


def checked(swept: list[Record]) -> list[Record]:
    """With the samples that show the knee to be the NIC's."""
    return [s | {"threads": 8} for s in swept] + [
        s | {"threads": 4, "variant": "knee-check"} for s in swept if s["qps"] in (1024, 2048)]


@pytest.fixture
def here(tmp_path: Path) -> Path:
    machine = host(ask("show", "--topo", "azure-ndv5"))
    write_run(tmp_path / "real", machine + checked(sweep(1000, posting="direct"))
              + checked(sweep(500, 9e7, poster="gpu", posting="gpu-cpu-doorbell")))
    write_run(tmp_path / "rehearsed", sweep(2000, 4e7), origin="simulated")
    (tmp_path / "table.csv").write_text(TABLE)
    return tmp_path


def texts(path: Path) -> list[str]:
    return [part.text or "" for part in ElementTree.parse(path).iter() if part.text]


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def points(path: Path, series: str, column: str = "rate") -> dict[int, float]:
    return {int(row["qps"]): float(row[column]) for row in rows(path) if row["series"] == series}


def test_runs_and_models_are_overlaid_with_their_own_rates(here: Path) -> None:
    run("railmap", "fit", "rehearsed", "-o", "model.json", cwd=here)
    run("railmap", "plot", "real", "model.json", "--label", "A", "--label", "B", "--absolute",
        cwd=here)
    drawn = texts(here / "curve.svg")
    assert {"A (measured)", "B (simulated)", "Rate (M msg/s)", "40"} <= set(drawn)
    assert "100%" not in drawn and any(text.startswith("Origin: mixed") for text in drawn)
    assert points(here / "curve.csv", "A")[4096] == pytest.approx(2e7 / 3, rel=0.01)
    assert points(here / "curve.csv", "B")[64] == pytest.approx(4e7, rel=0.01)


def test_a_long_label_never_hides_an_origin(here: Path) -> None:
    run("railmap", "plot", "rehearsed", "table.csv", "--label", "Published " + "x" * 200,
        "--label", "y" * 200, "--published", cwd=here)
    drawn = texts(here / "curve.svg")
    assert [sum(text.endswith(end) for text in drawn)
            for end in ("x (simulated)", "y (imported)")] == [1, 1]
    assert "Published, ConnectX-7" in drawn


def test_the_poster_chooses_the_curve_and_a_gpus_is_experimental(here: Path) -> None:
    run("railmap", "plot", "real", "--poster", "both", cwd=here)
    assert {"real", "real, GPU-posted (experimental)"} <= set(texts(here / "curve.svg"))
    run("railmap", "plot", "real", "--poster", "gpu", cwd=here)
    assert points(here / "curve.csv", "real, GPU-posted")[1] == pytest.approx(9e7, rel=0.01)
    assert not points(here / "curve.csv", "real")
    assert re.search(r"gpu posts.*experimental", run("railmap", "fit", here / "real").stdout)


def test_labels_and_file_names_stay_text_and_the_script_draws_it_again(here: Path) -> None:
    labels, name = ["=1+`touch ran`'\"", "</svg>$(touch ran) T0"], "-a'; touch ran; '"
    (here / "table.csv").rename(here / name)
    run("railmap", "plot", "-o", "$(touch ran).svg", "--label", labels[0], "--label", labels[1],
        "--size", 8, "--burst", 1, "--op", "write", "--published", "--", "real", name, cwd=here)
    figure = here / "$(touch ran).svg"
    assert {f"{labels[0]} (measured)", f"{labels[1]} (imported)"} <= set(texts(figure))
    assert points(figure.with_suffix(".csv"), "'" + labels[0])
    first = figure.read_text()
    figure.unlink()
    run("sh", figure.with_suffix(".sh"), cwd=here)
    assert figure.read_text() == first and not (here / "ran").exists()


@pytest.mark.parametrize("words, message", [
    ("real table.csv --absolute", "table.csv: its rates are relative"),
    ("real --published --absolute", "Published, ConnectX-7: its rates are relative"),
    ("real bytes.csv --absolute", "cannot share an axis"),
    ("real rehearsed --poster gpu", "rehearsed has no curve of the chosen conditions"),
    ("real --size 64", "real has no curve of the chosen conditions"),
    ("real rehearsed --label A", "one --label for each"),
    ("real real real real real --poster both", "at most 8 curves"),
    ("short.csv", "short.csv has no connection curve"),
    ("missing", "missing"),
    ("real -o figure.png", "must end in .svg"),
    ("table.csv -o table.svg", "table.csv would be replaced")])
def test_what_cannot_be_drawn_is_refused(here: Path, words: str, message: str) -> None:
    (here / "bytes.csv").write_text(TABLE.replace("rate", "gbps"))
    (here / "short.csv").write_text("qps,rate\n1,1\n2,1\n")
    assert message in refusal("plot", *words.split(), cwd=here)
    assert not list(here.glob("*.svg")) and (here / "table.csv").read_text() == TABLE


def test_a_figures_data_does_not_pass_for_a_sweep(here: Path) -> None:
    run("railmap", "plot", "rehearsed", cwd=here)
    assert "curve.csv is a figure's data" in refusal("plot", "curve.csv", cwd=here)


def test_without_gnuplot_there_is_no_success(here: Path) -> None:
    done = run(BIN / "railmap", "plot", "real", cwd=here, env={"PATH": str(here)}, status=3)
    assert "gnuplot is not installed" in done.stderr


def test_a_report_can_have_absolute_rates_and_no_job(here: Path) -> None:
    run("railmap", "report", "real", "-o", "usual", "--nodes", 64, cwd=here)
    run("railmap", "report", "real", "--nodes", 64, "--absolute", "--no-job", cwd=here)
    usual, styled = (" ".join(texts(here / folder / "report-connections.svg"))
                     for folder in ("usual", "real"))
    assert "this job" in usual and "M msg/s)" in styled
    assert "job" not in styled and "Published" not in styled and "%" not in styled
    markdown = (here / "real/report.md").read_text()
    assert "ConnectX-7: its rates are relative" in markdown and "--absolute --no-job" in markdown


def test_a_report_of_relative_rates_keeps_its_shares_and_says_so(here: Path) -> None:
    run("railmap", "import", "table.csv", "-o", "run", cwd=here)
    run("railmap", "report", "run", "--absolute", cwd=here)
    assert "100%" in texts(here / "run/report-connections.svg")
    assert "Samples and fit: its rates are relative" in (here / "run/report.md").read_text()


def test_a_gpu_posted_curve_lies_over_the_published_one(here: Path) -> None:
    run("railmap", "report", "real", cwd=here)
    drawn = texts(here / "real/report-gpu-posted.svg")
    assert {"Samples and fit (measured, experimental)", "59% lost",
            "Published point: 0.41 of the rate at 2,976 QPs, 59% lost"} <= set(drawn)
    in_gpu, in_host = (points(here / "real/report-gpu-posted.csv",
                              f"Published, ConnectX-7, GPU-posted, queues in {memory} memory")
                       for memory in ("GPU", "host"))
    assert in_gpu[2976] == 0.41 and in_host == {1984: 0.5, 2976: 0.29}
    assert "gpu posts (experimental)" in texts(here / "real/report-variants.svg")
    method = (here / "real/report.md").read_text().split("## Method")[1]
    assert "54 samples by a CPU that wrote mlx5 requests directly (direct)" in method
    assert "54 samples by a GPU for which a CPU thread rang the doorbell" in method


@pytest.mark.parametrize("stack, marked", [("nccl", "connections"), ("nvshmem", "gpu-posted")])
def test_the_job_is_marked_on_the_curve_that_judges_it(here: Path, stack: str, marked: str) -> None:
    flags = ["--env", "NVSHMEM_IB_ENABLE_IBGDA=1"] if stack == "nvshmem" else []
    run("railmap", "report", "real", "--nodes", 64, "--stack", stack, *flags, cwd=here)
    assert [name for name in ("connections", "gpu-posted")
            if "this job" in (here / f"real/report-{name}.svg").read_text()] == [marked]


def test_an_older_runs_method_names_no_way_of_posting(here: Path) -> None:
    run("railmap", "report", "rehearsed", cwd=here)
    assert "Posted" not in (here / "rehearsed/report.md").read_text()
