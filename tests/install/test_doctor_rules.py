"""Doctor's metrics and their alert rules, under Prometheus's own promtool."""
import yaml

from counting_host import CountingHost
from harness import ROOT, run

RULES = ROOT / "campaign/recipes/prometheus/doctor.rules.yml"
CALLS, MINUTES = 4, 5


def test_the_rules_alert_on_real_output(tmp_path):
    """Four calls five minutes apart, of which the third finds faults. Then the file goes stale."""
    host, metrics, series = CountingHost(tmp_path), tmp_path / "doctor.prom", {}
    (host.fake.root / "sys/class/infiniband/mlx5_0/ports/1/counters/link_downed").write_text("255")
    for call in range(CALLS):
        if call == 2:
            host.count(link_downed=4, symbol_error=110)
            host.fake.set_port("mlx5_1", state="1: DOWN")
        if call == 3:
            (host.fake.root / "sys/class/infiniband/mlx5_1").unlink()
        host.call("--metrics", metrics)
        run("promtool", "check", "metrics", stdin=metrics.read_text())
        for line in metrics.read_text().splitlines():
            name, value = line.rsplit(" ", 1)
            if "mlx5_" in name and "device-open" not in name:
                series.setdefault(name, ["stale"] * CALLS)[call] = value
    stamp = "railmap_doctor_timestamp_seconds"
    assert f"\n{stamp} " in metrics.read_text()
    series[stamp + "{}"] = [str(call * MINUTES * 60) for call in range(CALLS)]
    inputs = [{"series": name.replace("{", '{instance="gpu1",'),
               "values": " ".join(values + values[-1:] * 16)} for name, values in series.items()]
    down = 'railmap_doctor_check_status{check="port-state",subject="mlx5_1"}'
    inputs.append({"series": down.replace("{", '{instance="gpu2",'),
                   "values": " ".join(series[down][:3] + series[down][2:3] * 2)})

    def firing(minute, *alerts):
        return {"eval_time": f"{minute}m",
                "expr": 'count by (alertname, subject) (ALERTS{alertstate="firing"})',
                "exp_samples": [{"value": 1, "labels": f'{{alertname="Railmap{name}"{subject}}}'}
                                for name, subject in alerts]}

    first, second = ',subject="mlx5_0"', ',subject="mlx5_1"'
    gone = "PortVanished", second
    cases = [firing(9), firing(10, ("LinkFlapped", second), ("PortErrors", second)),
             firing(21, gone, ("CheckFails", second)),
             firing(61, gone, ("DoctorStale", ""), ("CountersUnknown", first)),
             firing(140, ("DoctorMissing", ""))]
    (tmp_path / "test.yml").write_text(yaml.safe_dump({
        "rule_files": [str(RULES)],
        "tests": [{"interval": f"{MINUTES}m", "input_series": inputs, "promql_expr_test": cases}]}))
    run("promtool", "check", "rules", RULES)
    run("promtool", "test", "rules", tmp_path / "test.yml")
