"""drain.sh under a real Slurm, and metrics.prom under promtool and node_exporter."""
import yaml

from handed_over import HOSTILE, metrics, verdict_on
from harness import ROOT, run
from one_node_slurm import in_slurm

GOOD = ["g1", "g2", "g3", "g4"]
STARTED_S = 1769850000  # of the run of verdict_on


def test_slurm_drains_a_bad_node_and_resumes_only_what_railmap_drained(tmp_path):
    verdict_on(tmp_path / "bad", GOOD, ["localhost.example.org"])
    verdict_on(tmp_path / "earlier", [*GOOD, "localhost"], [], "2001-01-01T00:00:00Z")
    verdict_on(tmp_path / "later", [*GOOD, "localhost"], [], "2101-01-01T00:00:00Z")

    states = in_slurm(tmp_path, """
        show() { sh "$@" >&2; sinfo --noheader --format '%T %E' | tr -d '*'; }
        show bad/drain.sh
        show earlier/drain.sh resume
        show later/drain.sh resume
        scontrol update NodeName=localhost State=DRAIN Reason='new fans'
        show bad/drain.sh
        show later/drain.sh resume
    """).splitlines()

    assert states[0].startswith("drained railmap: dead-") and states[1] == states[0]
    assert states[2].startswith("idle")
    assert states[3:] == ["drained new fans"] * 2


def test_promtool_and_node_exporter_take_the_metrics_whatever_the_names(tmp_path):
    folder = verdict_on(tmp_path / "run", GOOD, HOSTILE)
    run("promtool", "check", "metrics", stdin=(folder / "metrics.prom").read_text())
    (folder / "metrics.prom.1.tmp").write_text("the name of a file that is half writ")

    served = run("unshare", "-rn", "--pid", "--fork", "--kill-child", "sh", "-ec", """
        ip link set lo up
        prometheus-node-exporter --web.listen-address=127.0.0.1:9100 \\
            --collector.disable-defaults --collector.textfile --collector.textfile.directory=. &
        while [ -z "$(ss -Hltn)" ]; do kill -0 $!; sleep 0.05; done
        /usr/bin/python3 -c 'import http.client as h; c = h.HTTPConnection("127.0.0.1", 9100); \\
c.request("GET", "/metrics"); print(c.getresponse().read().decode())'
    """, cwd=folder).stdout.splitlines()

    assert "node_textfile_scrape_error 0" in served
    assert sum(line.startswith("railmap_") for line in served) == len(metrics(folder))


def test_the_alerts_fire_on_real_verdicts_and_never_on_a_rehearsal(tmp_path):
    def case(folder, days, **firing):
        """Promtool's clock starts at 0, so the run is moved to `days` before that."""
        series = [{"series": name, "values": str(
            value - STARTED_S - days * 86400 if "timestamp" in name else value)}
            for name, value in metrics(folder).items()]
        alerts = [{"labels": f'{{alertname="Railmap{name}"}}', "value": count}
                  for name, count in firing.items()]
        return {"interval": "1m", "input_series": series, "promql_expr_test": [
            {"expr": "count by (alertname) (ALERTS)", "eval_time": "1m", "exp_samples": alerts}]}

    good, bad = verdict_on(tmp_path / "good", GOOD, []), verdict_on(tmp_path / "bad", GOOD, "ab")
    rehearsed = verdict_on(tmp_path / "rehearsed", GOOD, "a", origin="simulated")
    cut = verdict_on(tmp_path / "cut", GOOD, [])
    with (cut / "samples.jsonl").open("a") as file:
        file.write('{"record": "note", "kind": "gap", "id": "time", "message": "Cut short."}\n')
    run("railmap", "diagnose", cut, "-o", cut, status=3)

    (tmp_path / "tests.yml").write_text(yaml.safe_dump({
        "rule_files": [str(ROOT / "campaign/recipes/prometheus/cluster.rules.yml")],
        "tests": [case(good, 7), case(good, 9, RunStale=1), case(rehearsed, 9),
                  case(bad, 0, ClusterFailed=1, PortBad=2), case(cut, 0, ClusterIncomplete=1)]}))
    run("promtool", "test", "rules", tmp_path / "tests.yml")
