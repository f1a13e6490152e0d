"""The Slurm recipes and the Azure script, under a real Slurm and a real mpirun."""
import json
import shutil
import tarfile

import pytest

from harness import ROOT, run, samples
from lab_guests import in_lab
from one_node_slurm import in_slurm

RECIPES = ROOT / "campaign/recipes"
BRIEF = "--probes pairs --duration 0.05"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    in_lab(folder, f"""
        set -e
        recipes=$ROOT/campaign/recipes
        $recipes/azure-ndv5.sh --yes --any-machine -o azure n0 n1 -- {BRIEF} > azure.out 2>&1

        printf 'SwitchName=%s\\n' 'a Nodes=n1' 'b Nodes=n0' 'top Switches=a,b' > fabric.conf
        railmap plan --fabric fabric.conf --nodes 2 --ranks-per-node 1 -o plan
        mpirun --hostfile plan/hostfile -rf plan/rankfile --tag-output hostname > mpirun-order
        mkdir slurm
        cp plan/topology.conf slurm
        $ROOT/tests/support/slurm/start.sh $PWD/slurm n0 n1
        export SLURM_CONF=$PWD/slurm/slurm.conf
        scontrol show topology > switches
        sbatch --wait $(cat plan/sbatch.flags) -o slurm-order --wrap \\
            'SLURM_HOSTFILE=plan/slurm.hostfile srun --label --distribution=arbitrary hostname'
        sbatch --wait --nodes 2 $recipes/slurm/campaign.sbatch {BRIEF}
        job() {{
            sbatch --wait --nodes 2 -o $1.out --wrap "$recipes/slurm/prolog.sh || exit; touch $1"
        }}
        job trained-healthy
        export RAILMAP_STATE=$PWD/state.json
        $recipes/slurm/health-check.sh
        sinfo --noheader --list-reasons --format '%n %E' > healthy
        ip link set rail1 down
        job trained-down || echo $? > stopped
        $recipes/slurm/health-check.sh
        sinfo --noheader --list-reasons --format '%n %E' > drained
        scontrol update NodeName=n0 State=DRAIN Reason=fan
        $recipes/slurm/health-check.sh
        sinfo --noheader --list-reasons --format '%n %E' > held
    """, nodes=2, smp=1, nics=2, timeout=600)
    return folder


def test_the_campaign_runs_as_a_batch_job(lab):
    assert {sample["host"] for sample in samples(lab / "runs/slurm-2")} == {"n0", "n1"}
    assert (lab / "runs/slurm-2/report.html").exists()


def test_slurm_and_mpirun_take_a_plans_hosts_in_its_order(lab):
    hosts = json.loads((lab / "plan/plan.json").read_text())["hosts"]
    assert hosts == ["n1", "n0"]
    assert "SwitchName=top Level=1" in (lab / "switches").read_text()
    for name in "slurm-order", "mpirun-order":
        assert [line[-2:] for line in sorted((lab / name).read_text().splitlines())] == hosts, name


def test_the_health_check_drains_a_node_only_when_a_port_is_down(lab):
    assert (lab / "healthy").read_text() == ""
    assert (lab / "drained").read_text().startswith("n0 railmap: ")
    assert "rxe1" in (lab / "drained").read_text()


def test_the_health_check_leaves_an_administrators_reason(lab):
    assert (lab / "held").read_text() == "n0 fan\n"


def test_the_prolog_stops_a_job_only_when_a_port_is_down(lab):
    assert (lab / "trained-healthy").exists()
    assert "PASS" in (lab / "trained-healthy.out").read_text()
    assert not (lab / "trained-down").exists() and (lab / "stopped").read_text() == "1\n"
    assert "rxe1" in (lab / "trained-down.out").read_text()


def test_the_azure_script_refuses_another_machine(tmp_path):
    done = run(RECIPES / "azure-ndv5.sh", "--yes", "localhost", "localhost", cwd=tmp_path, status=1)
    assert "localhost is not an ND H100 v5" in done.stderr and not list(tmp_path.iterdir())


def test_the_azure_script_forwards_the_library_path_of_a_module(tmp_path):
    (tmp_path / "mpirun").write_text('#!/bin/sh\necho "$*" >> launches\n'
                                     'mkdir -p run; echo {} > run/fitted.json\n')
    (tmp_path / "mpirun").chmod(0o755)
    run("sh", "-c", 'PATH=$PWD:$PATH exec "$0" --yes --any-machine -o run a b',
        RECIPES / "azure-ndv5.sh", cwd=tmp_path, env={"LD_LIBRARY_PATH": "/opt/lib"}, status=2)
    launches = (tmp_path / "launches").read_text().splitlines()
    assert "collective" in launches[-1]
    assert all(line.startswith("-x LD_LIBRARY_PATH ") for line in launches)


def test_the_azure_script_gives_the_cost_first_and_a_bundle_without_names(lab):
    output = (lab / "azure.out").read_text()
    assert "$" in output[output.index("== Time and cost"):output.index("== Campaign")]
    assert samples(lab / "azure", probe="collective")
    with tarfile.open(lab / "azure/bundle.tar.gz") as bundle:
        text = bundle.extractfile("bundle/samples.jsonl").read().decode()
    assert '"host001"' in text
    assert [name for name in ('"n0', '"n1', "10.0.0.", "5054:") if name in text] == []


@pytest.mark.skipif(not shutil.which("torchrun"), reason="torchrun is not on the PATH")
def test_the_training_job_gives_each_worker_its_own_cores(tmp_path):
    (tmp_path / "train.py").write_text(
        "import json, os\n"
        "json.dump(sorted(os.sched_getaffinity(0)), open('cpus' + os.environ['RANK'], 'w'))\n")

    in_slurm(tmp_path, f'WORKERS_PER_NODE=2 sbatch --wait "{RECIPES}/slurm/train.sbatch" train.py')

    first, second = (set(json.loads((tmp_path / f"cpus{rank}").read_text())) for rank in (0, 1))
    assert first and second and not first & second


def test_srun_takes_the_flags_of_a_plan(tmp_path):
    run("railmap", "plan", "--ranks-per-node", 2, "-o", tmp_path / "plan")
    ranks = json.loads((tmp_path / "plan/plan.json").read_text())["ranks"]

    output = in_slurm(tmp_path, "srun --label --exclusive $(cat plan/srun.flags) "
                                "grep Cpus_allowed_list /proc/self/status")

    assert [line.split()[-1] for line in sorted(output.splitlines())] == [r["cpus"] for r in ranks]
