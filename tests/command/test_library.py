"""librailmap: installed and linked as its manual says, it gives what the commands give."""

import json
import math
import re
import shlex
import signal

import pytest

from fake_host import bare_metal, behind_switch
from harness import BUILD, FIXTURES, ROOT, ask, refusal, run

CLIENT = BUILD / "tests/library_client"
RELEASE = FIXTURES / "releases/0.1.0"
EXAMPLES = ROOT / "docs/guides/examples"
SWEEP = FIXTURES / "import/sweep.csv"
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M))
SANITIZED = "ON" in (CACHE["RAILMAP_SANITIZE"], CACHE["RAILMAP_FUZZ"])
CC = CACHE["CMAKE_C_COMPILER"]
CFLAGS = ["-fsanitize=address,undefined"] if SANITIZED else []
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]

ENUMS = {
    "": {"ok": 0, "bad_input": 2, "failed": 3, "use_environment": 1},
    "path_": {"unknown": 0, "pix": 10, "pxb": 20, "phb": 30, "node": 40, "sys": 50},
    "origin_": {"unknown": 0, "measured": 1, "imported": 2, "published": 3, "simulated": 4,
                "software": 5},
    "verdict_": {"unknown": 0, "ok": 1, "near": 2, "over": 3},
    "qps_": {"open": 0, "active": 1, "sending": 2, "knee": 3, "limit": 4},
    "expected_": {"time_s": 0, "bus_bytes_per_s": 1, "low_bytes_per_s": 2, "high_bytes_per_s": 3,
                  "slow_bytes_per_s": 4},
}

JOBS = [
    ("azure-ndv5", "published", ["nodes=16"]),
    ("azure-ndv5", "published", ["nodes=60", "env=NCCL_PXN_DISABLE=1"]),
    ("azure-ndv5", "published", ["nodes=128", "env=NCCL_PXN_DISABLE=1", "max-qps=9000"]),
    ("azure-ndv5", "published", ["nodes=4", "stack=nccl@1.0"]),
    ("aws-p5", "published", ["nodes=4", "tp=8", "pp=2", "oversubscription=1.5"]),
    ("azure-ndv4", RELEASE / "fitted.json", ["nodes=8", "stack=ucx", "cpu-only"]),
    (RELEASE / "fitted.json", RELEASE / "fitted.json",
     [f"hosts=@{FIXTURES}/job_files/hostfile", f"env-file={FIXTURES}/job_files/job.sh"]),
    (FIXTURES / "hwloc_xml/two-sockets.xml", "published", ["nodes=2", "ranks-per-node=4"]),
    (FIXTURES / "smi_matrix/three-gpus.txt", "published", ["nodes=2"]),
]


def output_in_the_guide():
    page = (ROOT / "docs/guides/library.md").read_text()
    (found,) = re.findall(r"^```text\n(.*?)^```", page, re.M | re.S)
    return found


def client(*words, **options):
    done = run(CLIENT, *words, **options)
    assert done.stderr == ""
    return done.stdout


def rows(output, kind):
    return [line.split("\t")[1:] for line in output.splitlines() if line.startswith(kind + "\t")]


def cells(*values):
    return [str(value) for value in values]


def number(value):
    return -1 if value is None else value


def model_flags(model):
    return [] if model == "published" else ["--model", model]


def command_plan(topology, model, options, **how):
    flags = model_flags(model) + ([] if topology == "live" else ["--topo", topology])
    return run("railmap", "plan", "--json", *flags, *(f"--{o}" for o in options), **how).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def library(prefix):
    return prefix / CACHE["CMAKE_INSTALL_LIBDIR"] / "librailmap.so"


@pytest.fixture
def pkg_config_flags(library):
    env = {"PKG_CONFIG_PATH": str(library.parent / "pkgconfig")}
    return shlex.split(run("pkg-config", "--cflags", "--libs", "railmap", env=env).stdout)


@pytest.fixture
def host(tmp_path):
    """A live host with a two-port NIC. The library sets no variable, so hwloc needs these."""
    fake = bare_metal(tmp_path / "host")
    fake.add_nic("mlx5_9", behind_switch(0x10, 2), 0, ports=2)
    fake.env |= {"HWLOC_FSROOT": str(fake.root), "HWLOC_PLUGINS_PATH": ""}
    return fake


def test_the_example_builds_with_pkg_config(library, pkg_config_flags, tmp_path):
    run(CC, "-std=c99", *STRICT, *CFLAGS, EXAMPLES / "place.c", *pkg_config_flags, cwd=tmp_path)
    done = run(tmp_path / "a.out", env={"LD_LIBRARY_PATH": str(library.parent)})
    assert (done.stdout, done.stderr) == (output_in_the_guide(), "")


def test_the_example_builds_with_cmake(prefix, tmp_path):
    env = {"CMAKE_PREFIX_PATH": str(prefix), "CC": CC, "CFLAGS": " ".join(CFLAGS)}
    run("cmake", "-S", EXAMPLES, "-B", tmp_path / "build", env=env)
    run("cmake", "--build", tmp_path / "build")
    assert run(tmp_path / "build/place").stdout == output_in_the_guide()


@pytest.mark.parametrize("header", ["common", "topology", "model", "plan", "expect"])
def test_a_header_stands_alone_and_has_c_linkage(header, prefix, tmp_path):
    text = (prefix / f"include/railmap/{header}.h").read_text()
    function = re.findall(r"(railmap_\w+)\(", text)[-1]
    (tmp_path / "user.c").write_text(
        f"#include <railmap/{header}.h>\nvoid (*used)(void) = (void (*)(void)){function};\n")
    for compiler in [CC, "-std=c99"], ["c++", "-std=c++11", "-xc++"]:
        run(*compiler, *STRICT, "-I", prefix / "include", "-c", "user.c", cwd=tmp_path)
        assert function in run("nm", "-u", tmp_path / "user.o").stdout.split()
    assert not re.search("jansson|json_t|hwloc", text)


def symbols(library, which):
    listing = run("nm", "-D", which, library).stdout.splitlines()
    return {line.split()[-1].split("@")[0] for line in listing if " A " not in line}


def test_the_library_exports_what_its_headers_declare(prefix, library):
    headers = "".join(path.read_text() for path in (prefix / "include/railmap").iterdir())
    assert symbols(library, "--defined-only") == set(re.findall(r"(railmap_\w+)\(", headers))
    assert dict(re.findall(r"RAILMAP_(\w+) = (\d+)", headers)) == {
        (stem + name).upper(): str(value) for stem in ENUMS for name, value in ENUMS[stem].items()}
    assert "soname: [librailmap.so.0]" in run("readelf", "-d", library).stdout


@pytest.mark.skipif(SANITIZED, reason="instrumentation keeps functions that nothing calls")
def test_the_library_cannot_print_exit_or_handle_signals(library):
    assert not symbols(library, "--undefined-only") & {
        "stdout", "stderr", "printf", "__printf_chk", "puts", "perror", "exit", "_exit", "signal",
        "sigaction", "setlocale"}


def test_the_command_does_not_load_the_library(prefix):
    assert "librailmap" not in run("readelf", "-d", prefix / "bin/railmap").stdout


@pytest.mark.parametrize("topology, model, options", JOBS)
def test_a_plan_equals_the_commands(topology, model, options):
    printed = command_plan(topology, model, options)
    assert client("json", topology, model, *options) == printed

    plan, output = json.loads(printed), client("plan", topology, model, *options)
    names = [row[0] for row in rows(client("show", topology, model), "nic")]
    assert rows(output, "rank") == [
        cells(number(rank["gpu"]), rank["cpus"], number(rank["memory_numa"]),
              *map(names.index, rank["nics"]), *map("=".join, rank["env"].items()))
        for rank in plan["ranks"]]
    assert rows(output, "warning") == [
        cells(warning["id"], warning["message"], warning["remedy"]) for warning in plan["warnings"]]

    budget, ((verdict, retained, *counts),) = plan["budget"], rows(output, "budget")
    limits = {limit["id"]: int(limit["limit"]) for limit in budget["limits"]}
    wanted = math.nan if budget["retained"] is None else budget["retained"]
    assert int(verdict) == ENUMS["verdict_"][budget["verdict"]]
    assert float(retained) / 1e6 == pytest.approx(wanted, abs=1e-5, nan_ok=True)
    assert [int(count) for count in counts] == [
        *(number(budget[f"{kind}_qps_per_nic"]) for kind in ("open", "active", "sending")),
        number(budget["knee_qps"]), limits.get("max-qps", -1)]


@pytest.mark.parametrize("option", ["nodes=0", "stack=ncl", "tp=7", "hosts=a[1-"])
def test_a_job_is_refused_in_the_commands_words(option):
    said = run(CLIENT, "json", "azure-ndv5", "published", "nodes=2", option, status=2).stderr
    assert said.strip()
    assert said.strip() in refusal("plan", "--topo", "azure-ndv5", "--nodes=2", f"--{option}")


@pytest.mark.parametrize(
    "topology", ["azure-ndv5", FIXTURES / "snapshot/two-sockets.json", "live"], ids=str)
def test_a_topology_equals_the_commands(topology, host):
    shown = ask("show", *([] if topology == "live" else ["--topo", topology]), env=host.env)
    output = client("show", topology, "published", env=host.env)
    assert rows(output, "gpu") == [cells(gpu["pci"], number(gpu["numa"]), *paths)
                                   for gpu, paths in zip(shown["gpus"], shown["paths"])]
    assert rows(output, "nic") == [
        cells(nic["name"] + f"/{nic['port']}" * (nic["port"] > 1), nic["pci"], number(nic["numa"]),
              int(nic["role"] == "fabric" and nic["state"] not in ("down", "init")))
        for nic in shown["nics"]]


def test_the_environment_and_nccl_conf_count_only_when_asked_for(host):
    job, plain = ("live", "published", ["nodes=4"]), dict(host.env)
    untouched = command_plan(*job, env=plain)
    (host.root / ".nccl.conf").write_text("NCCL_IB_QPS_PER_CONNECTION=4\n")
    env = plain | {"NCCL_PXN_DISABLE": "1", "CUDA_VISIBLE_DEVICES": "0,2"}
    changed = command_plan(*job, env=env)

    assert len(json.loads(changed)["ranks"]) == 2 and ".nccl.conf" in changed
    for flags, wanted in ("0", untouched), ("1", changed):
        printed = client("json", "live", "published", "nodes=4", env=env | {"CLIENT_FLAGS": flags})
        assert printed == wanted


def test_another_machine_never_stands_in_for_this_one():
    env = {"HWLOC_SYNTHETIC": "package:2 core:3 pu:1", "HWLOC_PLUGINS_PATH": ""}
    assert "another machine" in run(CLIENT, "show", "live", "published", env=env, status=2).stderr


@pytest.mark.parametrize("model", ["published", RELEASE / "fitted.json"], ids=str)
@pytest.mark.parametrize("qps, size", [(64, 0), (3000, 0), (3000, 4096), (1000000, 8)])
def test_a_prediction_equals_the_commands(model, qps, size):
    wanted = ask("predict", "--qps", qps, *model_flags(model), *(["--size", size] if size else []))
    assert [float(cell) for cell in client("predict", model, qps, size).split()] == pytest.approx([
        ENUMS["origin_"][wanted["origin"]],
        *(number(wanted["knee"][key]) for key in ("qps", "low", "high")),
        wanted["retained"] * 1e6, wanted["msgs_per_s"] or math.nan, wanted["extrapolated"],
    ], rel=1e-4, nan_ok=True)


def test_points_give_their_knee():
    output = client("predict", "points", 4096, 0)
    origin, knee, low, high, retained, rate, _ = map(int, output.split())
    assert origin == ENUMS["origin_"]["imported"] and low <= 1024 / 0.9 <= high
    assert knee == pytest.approx(1024 / 0.9, rel=0.1)
    assert (retained / 1e6, rate) == pytest.approx((0.25, 5e6), rel=0.05)


def test_software_rdma_is_labelled(tmp_path):
    model = json.loads((RELEASE / "fitted.json").read_text()) | {"software": True}
    (tmp_path / "fitted.json").write_text(json.dumps(model))
    assert int(client("predict", tmp_path, 1, 0).split()[0]) == ENUMS["origin_"]["software"]


@pytest.mark.parametrize("source", [SWEEP, RELEASE / "run"], ids=lambda path: path.name)
def test_a_saved_fit_equals_the_commands(source, tmp_path):
    client("save", f"fit:{source}", tmp_path / "fitted.json")
    assert json.loads((tmp_path / "fitted.json").read_text()) == ask("fit", source)


def test_a_comma_decimal_locale_changes_nothing(tmp_path):
    run("localedef", "-i", "de_DE", "-f", "ISO-8859-1", tmp_path / "comma")
    env = {"LOCPATH": str(tmp_path), "LC_ALL": "comma"}
    job = ["json", FIXTURES / "hwloc_xml/two-sockets.xml", f"fit:{SWEEP}", "nodes=900",
           "oversubscription=1.5"]
    assert run("locale", "decimal_point", env=env).stdout == ",\n"
    assert client(*job, env=env) == client(*job)


def test_threads_plan_from_shared_and_separate_handles(host, tmp_path):
    (tmp_path / "host.json").write_text(json.dumps(ask("show", env=host.env)))
    job = [tmp_path / "host.json", f"fit:{RELEASE}/run", "nodes=64"]
    assert client("threads", *job) == 4 * client("plan", *job)


@pytest.mark.skipif(SANITIZED, reason="ASan cannot start under a limit on memory")
def test_running_out_of_memory_aborts_the_library_and_ends_the_command(tmp_path):
    (large := tmp_path / "large.xml").write_text(" " * (30 << 20))
    limited = ["prlimit", f"--data={16 << 20}", "--core=0"]
    done = run(*limited, CLIENT, "show", large, "published", status=-signal.SIGABRT)
    assert done.stdout + done.stderr == ""
    done = run(*limited, "railmap", "show", "--topo", large, status=3)
    assert "out of memory" in done.stderr
