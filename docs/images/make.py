"""Makes the README's screenshots from a rehearsal: PYTHONPATH=tests python3 docs/images/make.py."""
import tempfile
from pathlib import Path

from browser import Browser, serving
from harness import CAMPAIGN, run

HERE = Path(__file__).resolve().parent


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 128, "--preset", "full", "--seed", 1,
            "--fault", "slow-port:node047:mlx5_ib3:0.8", "--fault", "dead-port:node102:mlx5_ib6",
            "--fault", "odd-firmware:node075", "-o", "rehearsal", status=1, cwd=Path(folder))
        browser.look(1180, 720)
        browser.open(Path(folder, "rehearsal/report.html").as_uri())
        browser.driver.save_screenshot(str(HERE / "report.png"))
        with serving("--run", "rehearsal", cwd=folder) as ui:
            browser.look(1180, 960)
            browser.open(ui.address)
            browser.driver.save_screenshot(str(HERE / "ui.png"))


if __name__ == "__main__":
    main()
