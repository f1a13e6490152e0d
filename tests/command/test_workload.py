"""`plan --workload`: reading a configuration, a step's volumes and times, and choosing degrees."""
import json
import statistics
from pathlib import Path
from typing import Any

import deepep_tables
import pytest
from harness import FIXTURES, ask, refusal, run

DENSE, EXPERTS = (json.loads((FIXTURES / "workload" / name).read_text())
                  for name in ("dense.json", "experts.json"))
MIXTRAL = {"model_type": "mixtral", "hidden_size": 4096, "intermediate_size": 14336,
           "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
           "vocab_size": 32000, "num_local_experts": 8, "num_experts_per_tok": 2}
TOKENS, BATCH = 4096, 1024
ACTIVATIONS = TOKENS * 8192 * 2
Plan = dict[str, Any]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def flags(config: object, job: str) -> list[object]:
    Path("config.json").write_text(json.dumps(config))
    usual = {"--topo": "azure-ndv5", "--seq-len": TOKENS, "--global-batch": BATCH}
    return ["plan", "--workload", "config.json", *job.split(),
            *(word for pair in usual.items() if pair[0] not in job for word in pair)]


def plan(config: object, job: str) -> Plan:
    return dict(ask(*flags(config, job)))


def group(of: Plan, axis: str) -> Plan:
    return dict(next(each for each in of["step"]["groups"] if each["axis"] == axis))


def volumes(of: Plan, axis: str) -> list[tuple[str, int, int]]:
    return [(op["what"], op["size_bytes"], op["count"]) for op in group(of, axis)["operations"]]


def warning(of: Plan, name: str) -> Plan:
    return dict(next(each for each in of["warnings"] if each["id"] == name))


def expected_s(op: str, size: int, job: str) -> float:
    return float(ask("expect", "--topo", "azure-ndv5", "--op", op, "--sizes", size,
                     *job.split())["results"][0]["time_s"])


@pytest.mark.parametrize("config, billions", [  # as each model's makers count its parameters
    (DENSE, 70.6), (EXPERTS, 671), (MIXTRAL, 46.7),
    ({"model_type": "gpt2", "n_embd": 1600, "n_layer": 48, "n_head": 25, "n_inner": None,
      "vocab_size": 50257}, 1.558),
    ({"model_type": "qwen3_moe", "hidden_size": 4096, "head_dim": 128, "num_hidden_layers": 94,
      "num_attention_heads": 64, "num_key_value_heads": 4, "num_experts": 128,
      "num_experts_per_tok": 8, "moe_intermediate_size": 1536, "intermediate_size": 12288,
      "decoder_sparse_step": 1, "mlp_only_layers": [], "vocab_size": 151936}, 235),
    ({"model_type": "llama4", "vision_config": {"hidden_size": 1408}, "text_config": {
        "model_type": "llama4_text", "hidden_size": 5120, "head_dim": 128, "num_hidden_layers": 48,
        "num_attention_heads": 40, "num_key_value_heads": 8, "num_local_experts": 128,
        "num_experts_per_tok": 1, "intermediate_size": 8192, "intermediate_size_mlp": 16384,
        "interleave_moe_layer_step": 2, "vocab_size": 202048}}, 400),
    ({"model_type": "dbrx", "d_model": 6144, "n_heads": 48, "n_layers": 40, "vocab_size": 100352,
      "attn_config": {"kv_n_heads": 8},
      "ffn_config": {"ffn_hidden_size": 10752, "moe_num_experts": 16, "moe_top_k": 4}}, 132),
    ({"model_type": "falcon", "hidden_size": 4544, "num_attention_heads": 71, "multi_query": True,
      "num_hidden_layers": 32, "vocab_size": 65024}, 6.92),
])
def test_a_configuration_gives_its_models_size(config: object, billions: float) -> None:
    step = plan(config, "--nodes 1 --tp 1")["step"]
    assert step["parameters"] == pytest.approx(billions * 1e9, rel=0.005)


def test_tensor_groups_reduce_twice_in_each_pass_over_a_layer() -> None:
    job = plan(DENSE, "--nodes 32 --tp 8 --pp 4")
    count = 20 * 2 * 2 * BATCH // 8
    assert volumes(job, "tp") == [("all-reduce", ACTIVATIONS, count)]
    assert group(job, "tp")["message_bytes"] == ACTIVATIONS
    assert group(job, "tp")["time_s"] == pytest.approx(
        count * expected_s("allreduce", ACTIVATIONS, "--nodes 1"), rel=1e-4)
    assert job["step"]["time_s"] == pytest.approx(
        sum(each["time_s"] for each in job["step"]["groups"]), rel=1e-4)
    assert job["step"]["low_s"] < job["step"]["time_s"] < job["step"]["high_s"]


@pytest.mark.parametrize("more, axis, wanted", [
    ("", "pp", [("send", ACTIVATIONS, 2 * 128)]),
    ("--virtual-stages 5", "pp", [("send", ACTIVATIONS, 10 * 128)]),
    ("--sequence-parallel", "pp", [("send", ACTIVATIONS // 8, 2 * 128)]),
    ("--sequence-parallel", "tp", [("all-gather", ACTIVATIONS, 3 * 40 * 128),
                                   ("reduce-scatter", ACTIVATIONS, 2 * 40 * 128)]),
    ("--recompute", "tp", [("all-reduce", ACTIVATIONS, 3 * 40 * 128)]),
    ("--micro-batch 2 --activation-bytes 4", "tp", [("all-reduce", 4 * ACTIVATIONS, 2 * 40 * 64)]),
    ("--cp 4", "tp", [("all-reduce", ACTIVATIONS // 4, 2 * 40 * 512)]),
    ("--cp 4", "cp", [("send", 1024 * 2 * 128 * 2, 3 * 3 * 20 * 512)]),
])
def test_the_flags_change_the_volumes(more: str, axis: str, wanted: object) -> None:
    assert volumes(plan(DENSE, f"--nodes 32 --tp 8 --pp 4 {more}"), axis) == wanted


def test_gradients_are_reduced_once_unless_the_weights_are_sharded() -> None:
    layer = 8192 * (2 * 8192 + 2 * 1024) + 3 * 8192 * 28672
    own = (20 * layer + 128256 * 8192) // 8
    job = "--nodes 32 --tp 8 --pp 4 --cp 2"
    assert volumes(plan(DENSE, job), "dp") == [("all-gather", 2 * own, 1),
                                               ("reduce-scatter", 4 * own, 1)]
    assert group(plan(DENSE, job), "dp")["ranks"] == 4 * 2
    gather, scatter = volumes(plan(DENSE, f"{job} --fsdp --gradient-bytes 2"), "dp")
    assert (gather[2], scatter[2]) == (2 * 20 * 256, 20 * 256)
    assert gather[1] == scatter[1] == pytest.approx(2 * own / 20)


def test_experts_get_a_copy_of_each_token_and_only_their_own_gradients() -> None:
    job = plan(EXPERTS, "--nodes 64 --tp 2 --ep 64 --etp 1 --dispatch-bytes 1")
    copies, count = TOKENS // 2 * 8, 58 * 2 * BATCH // 256
    assert volumes(job, "ep") == [("dispatch", copies * (7168 + 56 * 4), count),
                                  ("combine", copies * 7168 * 2, count)]
    assert volumes(job, "edp")[0] == ("all-gather", 58 * 4 * 3 * 7168 * 2048 * 2, 1)
    assert group(job, "edp")["ranks"] == 8
    divided = plan(MIXTRAL, "--nodes 4 --tp 4 --ep 8")
    assert volumes(divided, "etp")[0] == ("all-gather", TOKENS * 2 * 4096 * 2, 32 * 2 * 128)
    assert volumes(divided, "tp")[1] == ("reduce-scatter", TOKENS * 4096 * 2, 32 * 2 * 128)


def test_deepeps_published_times_are_met(tmp_path: Path) -> None:
    errors = [abs(result.error) for result in deepep_tables.results(tmp_path)]
    assert len(errors) == 30 and statistics.median(errors) < 0.06 and max(errors) < 0.27


def test_groups_that_send_at_once_share_the_hosts_nics() -> None:
    def gradients_s(nics: int) -> float:
        job = f"--topo gpus=8xH100,nics={nics}x400,network=ib --nodes 8 --tp 8"
        return float(group(plan(DENSE, job), "dp")["time_s"])

    assert gradients_s(2) / gradients_s(8) == pytest.approx(4, rel=0.05)


def test_the_budget_is_judged_at_the_jobs_messages() -> None:
    job = "--nodes 128 --ep 256 --env NCCL_PXN_DISABLE=1"
    assert plan(EXPERTS, job)["budget"]["message_size_bytes"] == TOKENS * 8 * 7168 * 2 // 256
    assert plan(EXPERTS, f"{job} --message-size 64")["budget"]["message_size_bytes"] == 64
    budget = plan(EXPERTS, "--nodes 64 --ep 256 --stack deepep")["budget"]
    assert (budget["message_size_bytes"], budget["verdict"]) == (7168 * 2, "ok")


@pytest.mark.parametrize("config, job, cause, name, mended", [
    (DENSE, "--nodes 32 --tp 8 --pp 4", "--env NCCL_IB_HCA=mlx5_ib0", None, ""),
    (DENSE, "--nodes 32 --tp 8 --pp 4", "--env NCCL_IB_DISABLE=1", "no-rdma", ""),
    (EXPERTS, "--topo azure-ndv6-gb200 --nodes 128 --ep 64 --stack deepep", "",
     "group-straddles-racks", "--nvlink-domain 64"),
    (DENSE, "--nodes 32 --tp 8 --pp 4", "--env NCCL_IB_HCA=mlx5_0", "no-rdma", ""),
    (DENSE, "--nodes 32 --tp 8 --pp 4", "--env NCCL_PROTO=LL", "setting-defeats-plan", ""),
    (DENSE, "--topo dgx-h100 --nodes 32 --tp 8", "--env NCCL_NET_GDR_LEVEL=PIX", "no-gpudirect",
     ""),
    (DENSE, "--topo gcp-a4 --nodes 32 --tp 8", "--env NCCL_IB_HCA=mlx5_0", "setting-defeats-plan",
     ""),
    (DENSE, "--topo aws-p5en --nodes 32 --tp 8", "--env FI_PROVIDER=tcp", "no-rdma", ""),
    (DENSE, "--topo aws-p5en --nodes 32 --tp 8", "--env NCCL_NET_PLUGIN=none", "no-rdma", ""),
    (DENSE, "--topo azure-ndv6-gb200 --nodes 64 --seq-len 131072 --tp 4 --cp 16", "",
     "group-straddles-racks", "--nvlink-domain 64"),
    (DENSE, "--nodes 32", "--tp 16", "tp-leaves-nvlink", "--tp 8"),
    (DENSE, "--tp 8 --pp 4", "--nodes 128 --ranks-per-node 2", "fragmented-allocation",
     "--nodes 32"),
    (DENSE, "--nodes 32 --tp 8 --pp 4 --fabric fabric.conf", "--oversubscription 8",
     "uplink-oversubscribed", ""),
])
def test_a_warning_costs_what_mending_it_saves(config: object, job: str, cause: str,
                                               name: str | None, mended: str) -> None:
    Path("fabric.conf").write_text("SwitchName=a Nodes=n[01-16]\nSwitchName=b Nodes=n[17-32]\n"
                                   "SwitchName=top Switches=a,b\n")
    before, after = plan(config, f"{job} {cause}"), plan(config, f"{job} {mended}")
    found = warning(before, name) if name else before["warnings"][0]
    saved = before["step"]["time_s"] - after["step"]["time_s"]
    assert saved > 0.05 and found["cost_s"] == pytest.approx(saved, rel=1e-3)
    assert "It costs" in found["message"] and before["verdict"] == "warn"


def test_a_remedy_gains_what_following_it_saves() -> None:
    job = "--nodes 64 --ep 256 --stack deepep --message-size 8"
    assert not [r for r in plan(EXPERTS, job)["budget"]["remedies"] if "--ep" in r["setting"]], (
        "smaller groups would not fit in memory")
    job += " --gpu-memory 4096G"
    before = plan(EXPERTS, job)
    remedy = next(r for r in before["budget"]["remedies"] if r["setting"].startswith("--ep"))
    after = plan(EXPERTS, job.replace("--ep 256", remedy["setting"]))
    assert remedy["gain_s"] == pytest.approx(before["step"]["time_s"] - after["step"]["time_s"],
                                             rel=1e-3)


def test_without_a_workload_a_cost_is_that_of_one_gibibyte() -> None:
    job = ask("plan", "--topo", "azure-ndv5", "--nodes", 4, "--env", "NCCL_IB_DISABLE=1")
    times = [expected_s("alltoall", 1 << 30, f"--nodes 4 --env NCCL_IB_DISABLE={off}")
             for off in (1, 0)]
    assert job["step"] is None
    assert warning(job, "no-rdma")["cost_s"] == pytest.approx(times[0] - times[1], rel=1e-3)
    assert {"name": "NCCL_IB_DISABLE", "value": None, "advised": True} in job["settings"]


@pytest.mark.parametrize("config, job", [
    (DENSE, "--nodes 32"), (MIXTRAL, "--nodes 12"),
    (EXPERTS, "--nodes 128 --uneven-stages --stack deepep"),
    (EXPERTS, "--nodes 64 --topo azure-ndv6-gb200 --recompute"),
])
def test_each_listed_choice_plans_to_its_listed_time(config: object, job: str) -> None:
    job += " --global-batch 3072"
    found = plan(config, job)
    choices = found["step"]["choices"]
    times = [choice["time_s"] for choice in choices]
    assert len(times) > 2 and times == sorted(times) and found["step"]["time_s"] == times[0]
    for choice in choices:
        degrees = "".join(f" --{axis} {choice[axis]}"
                          for axis in ("tp", "cp", "ep", "etp", "pp", "dp") if choice[axis])
        if choice["nvlink_domain_gpus"]:
            degrees += f" --nvlink-domain {choice['nvlink_domain_gpus']}"
        again = plan(config, job + degrees)["step"]
        assert again["time_s"] == choice["time_s"] and not again["choices"]
        assert choice["memory_bytes"] < again["gpu_memory_bytes"]


def test_the_choice_on_racks_comes_with_its_segment() -> None:
    found = plan(EXPERTS, "--nodes 64 --topo azure-ndv6-gb200 --recompute")
    assert found["layout"]["segment_nodes"] * 4 == found["step"]["choices"][0]["nvlink_domain_gpus"]
    assert group(found, "ep")["operations"][0]["limit"] == "NVLink"


def test_the_search_says_what_uneven_stages_would_give() -> None:
    job = "--nodes 256 --global-batch 15360"
    even, uneven = (plan(EXPERTS, job + more)["step"] for more in ("", " --uneven-stages"))
    assert even["uneven_time_s"] == uneven["time_s"] < even["time_s"]
    assert uneven["uneven_time_s"] is None is plan(DENSE, "--nodes 32")["step"]["uneven_time_s"]


def test_deepep_gets_only_jobs_that_it_can_run() -> None:
    wide = EXPERTS | {"n_routed_experts": 384}
    job = "--nodes 48 --global-batch 4608 --stack deepep@1.2.1 --recompute --uneven-stages"
    assert {choice["ep"] for choice in plan(wide, job)["step"]["choices"]} <= {
        2, 4, 8, 16, 24, 32, 48, 64, 96, 128}
    assert warning(plan(wide, f"{job} --ep 12"), "deepep-nodes")
    job = "--nodes 32 --tp 4 --ep 256 --etp 1 --stack deepep-ll"
    assert "NVSHMEM_QP_DEPTH=4096" in warning(plan(EXPERTS, job), "workload-unusual")["remedy"]
    deep = plan(EXPERTS, f"{job} --env NVSHMEM_QP_DEPTH=4096")["warnings"]
    assert "workload-unusual" not in [each["id"] for each in deep]


def test_what_is_not_modelled_is_said() -> None:
    job = "--nodes 32 --tp 8 --pp 4"
    assert warning(plan(DENSE, f"{job} --env NCCL_MAX_NCHANNELS=1"), "time-unknown")
    assert warning(plan(DENSE, f"{job} --oversubscription 4"), "setting-ignored")
    assert warning(plan(DENSE | {"attn_type_list": [0, 1]}, job), "workload-unusual")
    for config in DENSE | {"attn_type_list": [1, 1]}, DENSE | {"limit": [0, float("inf")]}:
        assert plan(config, f"{job} --env NCCL_MAX_NCHANNELS=32")["verdict"] == "ok"
    cards = plan(DENSE, f"{job} --topo gpus=8xL40S,nics=2x200")
    assert warning(cards, "tp-leaves-nvlink")["cost_s"] == group(cards, "tp")["time_s"]


def test_oversubscription_without_a_fabric_is_no_pass_for_a_job_without_a_workload() -> None:
    done = run("railmap", "plan", "--topo", "azure-ndv5", "--nodes", 4, "--oversubscription", 4,
               "--strict", status=1)
    assert "Without a fabric, --oversubscription changes none" in done.stderr


def test_latent_experts_and_an_mlp_beside_them_change_the_volumes() -> None:
    job = "--nodes 2 --tp 2 --ep 8 --etp 1"
    usual, latent, beside = (plan(MIXTRAL | more, job) for more in (
        {}, {"moe_latent_size": 1024}, {"enable_moe_block": True}))
    assert group(usual, "ep")["message_bytes"] == 4 * group(latent, "ep")["message_bytes"]
    assert volumes(beside, "tp")[0][2] == 2 * volumes(usual, "tp")[0][2]
    for more in ({"hybrid_override_pattern": "ME" * 16},
                 {"layers_block_type": ["mamba", "moe"] * 16}):
        assert 2 * volumes(plan(MIXTRAL | more, job), "ep")[0][2] == volumes(usual, "ep")[0][2]


def test_no_practical_choice_beats_the_first() -> None:
    best = plan(DENSE, "--nodes 16")["step"]["time_s"]
    others = [plan(DENSE, f"--nodes 16 --tp {tp} --pp {pp}")["step"]
              for tp in (1, 2, 4, 8) for pp in (1, 4, 16)]
    fitting = [step for step in others
               if step["state_bytes"] + step["activation_bytes"] < 0.9 * step["gpu_memory_bytes"]]
    assert fitting and all(step["time_s"] >= best for step in fitting)


@pytest.mark.parametrize("topo, gib", [("dgx-h100", 80), ("azure-ndv5-h200", 141),
                                       ("azure-ndv5-mi300x", 192), ("aws-p4d", 40),
                                       ("gpus=8xA100-80GB,nics=8x200", 80)])
def test_memory_is_held_against_the_machines_gpu(topo: str, gib: int) -> None:
    assert plan(DENSE, f"--topo {topo} --nodes 32")["step"]["gpu_memory_bytes"] == gib << 30


def test_what_cannot_fit_or_be_timed_is_never_ok() -> None:
    for job in "--nodes 1", "--nodes 8 --tp 1":
        assert "does not fit" in warning(plan(DENSE, job), "memory-short")["message"]
    assert plan(DENSE, "--nodes 8 --tp 1 --gpu-memory 2048G")["verdict"] == "ok"
    Path("matrix").write_text("\tGPU0\tGPU1\tmlx5_0\nGPU0\t X \tNV18\tPIX\nGPU1\tNV18\t X \tPIX\n"
                              "mlx5_0\tPIX\tPIX\t X \n")
    blind = plan(DENSE, "--topo matrix --nodes 8 --tp 2")
    assert blind["step"]["time_s"] is None and group(blind, "tp")["time_s"] > 0
    assert "--link-gbps" in warning(blind, "time-unknown")["message"]
    assert "--link-gbps" in refusal(*flags(DENSE, "--topo matrix --nodes 8"))
    assert plan(DENSE, "--topo matrix --nodes 8 --tp 2 --link-gbps 400")["step"]["time_s"] > 0
    assert warning(plan(DENSE | {"mamba_d_state": 16}, "--nodes 32"), "workload-unusual")


def test_the_answer_comes_first_and_the_report_has_the_same() -> None:
    text = run("railmap", *flags(DENSE, "--nodes 32 -o plan")).stdout
    parts = ["A step should communicate for", "Operations", "not the step's time",
             "Memory has not been checked", "export NCCL_IB_HCA", "Why this NIC", "rest on"]
    assert text.startswith("Plan: ok.")
    for shown in text, Path("plan/report.md").read_text():
        places = [shown.index(part) for part in parts]
        assert places == sorted(places)


def test_only_settings_that_slow_the_job_are_unset() -> None:
    Path("job.sh").write_text("tp=16\n")
    job = "--nodes 32 --tp 16"
    found = plan(DENSE, f"{job} --env-file job.sh --env PATH=/bin --env LD_LIBRARY_PATH=/opt")
    assert not [each for each in found["settings"] if each["advised"]]
    assert warning(found, "tp-leaves-nvlink") == warning(plan(DENSE, job), "tp-leaves-nvlink")


def test_a_plan_whose_ranks_get_no_variable_is_written() -> None:
    found = ask("plan", "--topo", "gpus=8xMI300X,nics=8x400", "--nodes", 2, "-o", "plan")
    assert found["settings"] == [] and Path("plan/plan.json").exists()


def test_the_settings_can_be_pasted_and_hold_the_remedy() -> None:
    text = run("railmap", "plan", "--topo", "azure-ndv5", "--nodes", 128, "--env",
               "NCCL_PXN_DISABLE=1", "--env", "NCCL_DEBUG_FILE=a b'$(touch x)").stdout
    block = text.split("Settings\n")[1].split("  To give")[0]
    shown = run("sh", "-c", block + 'echo "$NCCL_PXN_DISABLE $NCCL_DEBUG_FILE"').stdout
    assert shown == "0 a b'$(touch x)\n" and not Path("x").exists()


@pytest.mark.parametrize("config, key", [
    *((DENSE, key) for key in ("hidden_size", "num_hidden_layers", "num_attention_heads",
                               "intermediate_size", "vocab_size")),
    *((EXPERTS, key) for key in ("n_routed_experts", "num_experts_per_tok",
                                 "moe_intermediate_size")),
])
def test_a_missing_or_malformed_key_is_named(config: Plan, key: str) -> None:
    without = {name: value for name, value in config.items() if name != key}
    for broken in without, *(config | {key: bad} for bad in (None, "8k", -1, 0, 1.5, 1e30, [8])):
        message = refusal(*flags(broken, "--nodes 4 --tp 1"))
        assert key in message and "config.json" in message


@pytest.mark.parametrize("config, job, words", [
    (DENSE, "--nodes 3 --pp 3", "--pp 3 does not divide the model's 80 layers"),
    (DENSE, "--nodes 4 --pp 4 --virtual-stages 3", "80 layers"),
    (DENSE, "--nodes 20 --pp 160 --uneven-stages", "80 layers"),
    (DENSE, "--nodes 3 --tp 3", "--tp 3 does not divide the model's 64 attention heads"),
    (DENSE | {"num_attention_heads": 48, "head_dim": 128}, "--nodes 3 --tp 6", "8 key-value heads"),
    (EXPERTS, "--nodes 3 --ep 24", "--ep 24 does not divide the model's 256 experts"),
    (EXPERTS, "--nodes 4 --ep 8 --experts 64", "--experts is 64, and the workload has 256"),
    (DENSE, "--nodes 4 --ep 8", "--ep is for experts"),
    (DENSE, "--nodes 3 --tp 8", "--global-batch 1024 is not a multiple of DP 3"),
    (DENSE, "--nodes 3 --cp 3", "--seq-len 4096"),
    (DENSE, "--nodes 7", "no degrees divide 56 ranks"),
    (DENSE, "--tp 8", "--nodes"),
    (DENSE, "--nodes 2 --tp 8 --ranks-per-node 16", "a GPU for each of the 16 ranks"),
    (DENSE, "--nodes 8 --tp 8 --pp 8 --virtual-stages 5 --global-batch 36", "36 micro-batches"),
    (DENSE, "--nodes 2 --cpu-only", "GPUs"),
    (EXPERTS | {"num_experts_per_tok": 200}, "--nodes 2", "num_experts_per_tok is 200"),
    (EXPERTS | {"n_group": 1 << 20}, "--nodes 2", "n_group may be 256 at most"),
    (DENSE | {"is_encoder_decoder": True}, "--nodes 2", "is_encoder_decoder"),
    ([DENSE], "--nodes 2", "hidden_size"),
])
def test_what_does_not_fit_together_is_refused(config: object, job: str, words: str) -> None:
    assert words in refusal(*flags(config, job))


def test_a_batch_and_a_workload_need_each_other() -> None:
    job = "plan", "--topo", "azure-ndv5", "--nodes", 2
    assert "--workload" in refusal(*job, "--seq-len", 8)
    assert "--seq-len" in refusal(*job, "--workload", FIXTURES / "workload/dense.json")
