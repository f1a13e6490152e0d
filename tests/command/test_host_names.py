"""A host's short and full names are one host, wherever two sources meet."""
import json

from harness import CAMPAIGN, ask, records, refusal, run
from soft_nic import mpirun, needs_mpi, plain_host, soft_nic

MACHINE = ("--topo", "azure-ndv5")


def test_a_plan_keeps_the_users_names_for_a_runs_good_hosts(tmp_path):
    run(CAMPAIGN, "--simulate", "azure-ndv5", "--nodes", 4, "--probes", "pairs",
        "--fault", "dead-port:NODE002.example.org:mlx5_ib0", "-o", tmp_path, status=1)

    plan = ask("plan", "--run", tmp_path, "--hosts",
               "node00[1-2].example.org,Node003,node004.a,node004.b")

    assert plan["hosts"] == ["node001.example.org", "Node003"]


def test_a_host_listed_under_two_names_counts_once():
    plan = ask("plan", *MACHINE, "--hosts", "n1.lab,n2,N1,n3.a,n3.b,10.0.0.1,10.0.0.2,n2.lab.")

    assert plan["hosts"] == ["n1.lab", "n2", "n3.a", "n3.b", "10.0.0.1", "10.0.0.2"]


def test_a_fabric_finds_a_host_by_either_name(tmp_path):
    (tmp_path / "fabric").write_text("SwitchName=s Nodes=n1.lab.org,n2,n3.a,n3.b,10\n")
    flags = (*MACHINE, "--fabric", tmp_path / "fabric", "--hosts")

    assert ask("plan", *flags, "N1.lab,n2.lab.org.")["hosts"] == ["N1.lab", "n2.lab.org."]
    assert "does not have 3 of the hosts" in refusal("plan", *flags, "n1.net,n3,10.0.0.1")


def test_logs_and_results_name_one_host_alike(tmp_path):
    (tmp_path / "log").write_text("".join(
        f"{host}:{pid}:1 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0\n"
        for pid, host in enumerate(["n1", "N1.example.org", "n1.example.org"])))
    (tmp_path / "pairs").write_text("src_host,src_nic,dst_host,dst_nic,gbps\n" + "".join(
        f"n{a}.example.org,mlx5_0,N{b},mlx5_0,{100 if 1 in (a, b) else 390}\n"
        for a in range(6) for b in range(6) if a != b))

    found = ask("explain", tmp_path / "log", tmp_path / "pairs", status=1)["findings"]

    assert {f["id"]: f["host"] for f in found} == {"tcp-fallback": "n1", "slow-port": "n1"}
    assert "example.org" not in json.dumps([f["message"] for f in found])


@needs_mpi
def test_a_run_is_resumed_under_its_hosts_other_names(tmp_path):
    hosts = [soft_nic(plain_host(tmp_path / name)) for name in "ab"]
    mpirun(hosts, CAMPAIGN, "--probes", "pairs", "--duration", 0.05, "-o", tmp_path / "run")
    file = tmp_path / "run/samples.jsonl"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(lines[:[json.loads(x)["record"] for x in lines].index("sample") + 1]))

    mpirun([host | {"RAILMAP_HOST_NAME": name} for host, name in zip(hosts, ["A", "b.lab"])],
           CAMPAIGN, "--resume", tmp_path / "run")

    assert {record["host"] for record in records(tmp_path / "run", "host")} == {"a", "b"}
    assert ask("diagnose", tmp_path / "run")["good_hosts"] == ["a", "b"]
