"""What railmap ui answers and refuses. Each test talks only to the server that it started."""
import json
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import pytest
from browser import Served, serving
from harness import BIN, CAMPAIGN, ask, refusal, run
from written_runs import write_run, write_unknown_probe

pytestmark = pytest.mark.skipif(not (BIN / "railmap-ui").exists(), reason="the UI was not built")

LIMIT_BYTES = 4 << 20


@pytest.fixture(scope="module")
def ui() -> Iterator[Served]:
    with serving("--topo", "azure-ndv5") as served:
        yield served


def fetch(ui: Served, target: str, body: Any = None, method: str = "",
          **headers: str) -> tuple[int, str]:
    connection = HTTPConnection("127.0.0.1", ui.port, timeout=20)
    try:
        connection.request(method or ("GET" if body is None else "POST"), target, body,
                           {name.replace("_", "-"): value for name, value in headers.items()})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()
    finally:
        connection.close()


def plan(ui: Served, **question: object) -> Any:
    status, text = fetch(ui, f"/api/plan?token={ui.token}", json.dumps(question))
    assert status == 200
    return json.loads(text)


def test_it_listens_on_loopback_only_and_prints_the_tunnel(ui: Served) -> None:
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    assert {row[1] for row in sockets if row[1].endswith(f":{ui.port:04X}")} == {
        f"0100007F:{ui.port:04X}"}
    assert f"ssh -N -L {ui.port}:127.0.0.1:{ui.port} " in ui.announcement


def test_each_start_has_its_own_token(ui: Served) -> None:
    with serving("--topo", "azure-ndv4") as other:
        assert len(other.token) == 32 and other.token != ui.token
        assert fetch(other, f"/?token={ui.token}")[0] == 403


@pytest.mark.parametrize("path", ["/", "/app.js", "/ui.css", "/api/start", "/api/doctor"])
def test_everything_needs_the_token(ui: Served, path: str) -> None:
    assert fetch(ui, f"{path}?token={ui.token}")[0] == 200
    for query in "", "?token", "?token=", f"?token={ui.token[:-1]}", f"?token={'0' * 32}":
        status, text = fetch(ui, path + query)
        assert status == 403 and ui.token not in text


@pytest.mark.parametrize("headers, status", [
    ({"Host": "localhost:8600"}, 200),
    ({"Host": "localhost:8600", "Origin": "http://localhost:8600"}, 200),
    ({"Host": "example.invalid"}, 403),
    ({"Host": "127.0.0.1.example.invalid"}, 403),
    ({"Host": "localhost:80@example.invalid"}, 403),
    ({"Origin": "http://example.invalid"}, 403),
    ({"Origin": "http://127.0.0.1:1"}, 403),
    ({"Origin": "null"}, 403),
])
def test_host_and_origin_must_be_its_own(ui: Served, headers: dict[str, str], status: int) -> None:
    assert fetch(ui, f"/api/plan?token={ui.token}", "{}", **headers)[0] == status


def test_an_oversized_body_is_refused_and_the_server_goes_on(ui: Served) -> None:
    target = f"/api/plan?token={ui.token}"
    assert fetch(ui, target, b"", Content_Length=str(LIMIT_BYTES + 1))[0] == 413
    with pytest.raises(ConnectionError):
        fetch(ui, target, iter([b"{}"] + [b" " * (1 << 20)] * 5))
    assert fetch(ui, target, b"{}".ljust(LIMIT_BYTES))[0] == 200


def test_odd_requests_are_refused(ui: Served) -> None:
    for body in "", "[]", "{", "[" * 10000:
        assert fetch(ui, f"/api/plan?token={ui.token}", body)[0] == 400
    for path in "/index.html", "/../CMakeLists.txt", "/report.html":
        assert fetch(ui, f"{path}?token={ui.token}")[0] == 404
    assert fetch(ui, f"/?token={ui.token}", method="DELETE")[0] == 405
    assert "--nodes" in plan(ui, job={"nodes": "many"})["error"]
    assert "--env" in plan(ui, job={"env": [1]})["error"]


def test_no_request_can_name_a_file(ui: Served, tmp_path: Path) -> None:
    settings, machine = tmp_path / "nccl.conf", tmp_path / "host.json"
    settings.write_text("NCCL_PXN_DISABLE=1\n")
    machine.write_text(run("railmap", "show", "--topo", "aws-p4d", "--json").stdout)
    for flag in "env-file", "fabric", "hosts", "topo", "model", "run":
        assert "cannot set" in plan(ui, job={flag: str(settings)})["error"]
    assert "error" in plan(ui, topology={"machine": str(machine)})
    assert "error" in plan(ui, topology={"text": str(machine), "name": str(machine)})
    answer = plan(ui, job={"nodes": "128", "env": [f"NCCL_CONF_FILE={settings}"]})
    assert answer["plan"]["budget"]["open_qps_per_nic"] == 381


@pytest.mark.parametrize("job", [
    {"nodes": "128"},
    {"nodes": "64", "stack": "nvshmem", "env": ["NVSHMEM_IB_ENABLE_IBGDA=1", "ODD=a 'b'"]},
    {"nodes": "32", "tp": "8", "pp": "4", "message-size": "4K", "symmetric-windows": True},
])
def test_the_command_line_gives_the_same_plan(ui: Served, job: dict[str, object]) -> None:
    answer = plan(ui, job=job, topology={"machine": "azure-ndv4"})
    assert answer["plan"] == json.loads(run("sh", "-c", f"{answer['command']} --json").stdout)
    assert answer["plan"]["budget"]["nodes"] == int(str(job["nodes"]))


def test_the_command_lines_own_files_stay_in_force(tmp_path: Path) -> None:
    (tmp_path / "job.env").write_text("NCCL_PXN_DISABLE=1\n")
    flags = ["--topo", "azure-ndv5", "--env-file", tmp_path / "job.env"]
    with serving(*flags) as served:
        assert plan(served, job={"nodes": "128"})["plan"] == ask("plan", *flags, "--nodes", 128)


def test_a_probe_that_the_code_does_not_know_is_shown(tmp_path: Path) -> None:
    said = write_unknown_probe(tmp_path / "run", suffix=" <b>")
    with serving("--run", tmp_path / "run", "--topo", "azure-ndv5") as served:
        view = json.loads(fetch(served, f"/api/run?token={served.token}", "{}")[1])
    assert {"probe": "jitter", "message": said["summary"], "skipped": False} in view["conclusions"]
    assert said["finding"].replace("<b>", "&lt;b&gt;") in view["html"]["findings"]


def test_a_hosts_stored_checks_are_shown_worst_first_and_as_text(tmp_path: Path) -> None:
    checks = [{"id": "later", "status": "new", "message": "It is <b>odd</b>."},
              {"id": "memlock", "status": "fail", "message": "It is low.", "remedy": "Raise it."}]
    write_run(tmp_path / "run", [{"record": "host", "host": "n1", "details": {"doctor": checks}}])
    with serving("--run", tmp_path / "run", "--topo", "azure-ndv5") as served:
        view = json.loads(fetch(served, f"/api/host?token={served.token}", '{"host": "n1"}')[1])
    assert view["doctor"] == checks
    failed, unknown = view["html"]["doctor"].split("<div")[1:]
    assert "card bad" in failed and "<strong>fail</strong> Memlock" in failed
    assert "Raise it." in failed
    assert "<strong>unknown</strong> Later" in unknown and "&lt;b&gt;odd" in unknown


def api(ui: Served, route: str, **question: object) -> Any:
    return json.loads(fetch(ui, f"/api/{route}?token={ui.token}", json.dumps(question))[1])


def rehearse(folder: Path, fault: str, status: int = 1) -> Path:
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 4, "--probes", "pairs", "--seed", 1,
        "--fault", fault, "-o", folder, status=status)
    return folder


def test_a_ports_transfers_are_of_the_run_that_decided_its_state(tmp_path: Path) -> None:
    first, again = rehearse(tmp_path / "first", "dead-port:node003:mlx5_ib1"), tmp_path / "again"
    run(CAMPAIGN, "--retest", first, "--fault", "dead-port:node001:mlx5_ib2", "-o", again, status=1)
    with serving("--run", first, "--run", again) as served:
        for host, nic, failed in ("node003", "mlx5_ib1", False), ("node001", "mlx5_ib2", True):
            view = api(served, "port", host=host, nic=nic)
            assert view["run"] == str(again)
            assert {bool(transfer["error"]) for transfer in view["transfers"]
                    if transfer["host"] != host} == {failed}


def test_the_routes_keep_the_keys_of_0_1_0(tmp_path: Path) -> None:
    with serving("--run", rehearse(tmp_path, "dead-port:node003:mlx5_ib1")) as served:
        view, start = api(served, "run"), api(served, "start")
        transfers = api(served, "port", host="node003", nic="mlx5_ib1")["transfers"]
    assert (view["verdict"], [each["id"] for each in view["findings"]]) == ("fail", ["dead-port"])
    assert "3 of 4 hosts" in view["headline"] and "simulated" in view["caveat"]
    assert start["railmap"] == run("railmap", "--version").stdout.split()[1]
    assert "loopback" in {transfer["variant"] for transfer in transfers}


def test_the_headline_names_a_host_that_stopped_answering(tmp_path: Path) -> None:
    with serving("--run", rehearse(tmp_path, "hung-node:node003", status=3)) as served:
        html = api(served, "run")["html"]
    assert "node003 stopped answering. 3 of 4" in html["verdict"]
    assert "No fault" not in html["verdict"] and "during the pairs probe" in html["findings"]


def test_a_run_with_no_good_host_leads_the_budget(tmp_path: Path) -> None:
    with serving("--run", rehearse(tmp_path, "all-slow:0.5")) as served:
        fields = {field["name"]: field["value"] for field in api(served, "start")["fields"]}
        verdict = plan(served, job={"nodes": fields["nodes"]})["html"]["verdict"]
        assert "should reach 360 Gb/s" in api(served, "host", host="node001")["why"]
    assert fields["nodes"] == "4" and "0 of 4 hosts" in verdict.split("</div>")[0]
    assert verdict.index("The run did not pass") < verdict.index("QP budget")


def test_a_port_that_corrupts_data_is_not_called_dead(tmp_path: Path) -> None:
    with serving("--run", rehearse(tmp_path, "corrupt-port:node003:mlx5_ib1")) as served:
        port = api(served, "host", host="node003")["ports"][1]
        transfers = api(served, "port", host="node003", nic="mlx5_ib1")["transfers"]
        assert "no traffic" not in api(served, "run")["html"]["findings"]
    assert (port["health"], port["rate"]) == ("faulty", None)
    assert {transfer["error"].split(": ")[1] for transfer in transfers} == {
        "wrong bytes arrived (simulated)"}


def test_bad_flags_and_a_taken_port_are_refused_in_the_terminal(ui: Served) -> None:
    assert "azure-ndv5" in refusal("ui", "--topo", "azure-ndv55")
    taken = run("railmap", "ui", "--topo", "azure-ndv5", "--port", ui.port, status=3)
    assert f"127.0.0.1:{ui.port}" in taken.stderr
