#include "library/job_options.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "planner/job_files.h"
#include "topologies/nccl_conf.h"

#define JOB_OPTION(name, kind, member) RM_OPTION(name, kind, struct rm_job_options, member)
#define DEGREE(name, member)                                                                       \
    JOB_OPTION(name, INT, job.member), .value = "N", .min = 1, .max = RM_JOB_MAX_RANKS
#define BYTES(name, member)                                                                        \
    JOB_OPTION(name, INT, job.training.member), .value = "N", .min = 1, .max = 8

const struct rm_option rm_job_option_table[] = {
    { JOB_OPTION("nodes", INT, job.nodes), .value = "N", .min = 1, .max = RM_JOB_MAX_NODES,
      .help = "The job's size, which adds the QP budget. Without it, --dp or --hosts gives it." },
    { JOB_OPTION("ranks-per-node", INT, job.ranks_per_node), .value = "N", .min = 1,
      .max = RM_JOB_MAX_RANKS_PER_NODE,
      .help = "Ranks on each host; one for each GPU by default." },
    { JOB_OPTION("pattern", CHOICE, job.pattern), .choices = rm_pattern_names, .preset = "alltoall",
      .help = "What the ranks exchange, in a job without parallel groups." },
    { JOB_OPTION("stack", TEXT, stack), .value = "NAME[@VERSION]",
      .help =
          "The library: nccl (the default), rccl, nvshmem, deepep, deepep-ll or ucx. With --ep it "
          "applies to the expert groups. On AMD's GPUs, nccl means rccl." },
    { JOB_OPTION("nccl-version", TEXT, job.nccl_version), .value = "VERSION",
      .help = "The NCCL that runs beside or under another stack." },
    { JOB_OPTION("env", WORDS, env), .value = "KEY=VALUE",
      .help = "A variable of the job, such as NCCL_PXN_DISABLE=1. Repeat it for more. It "
              "overrides every other source, and KEY= plans as if it were unset." },
    { JOB_OPTION("env-file", TEXT, env_file), .value = "FILE",
      .help = "Variables as KEY=VALUE or export lines, such as a job script." },
    { JOB_OPTION("workload", TEXT, workload), .value = "FILE",
      .help = "A model's Hugging Face config.json, which adds the time of a step's communication. "
              "Without degrees, the best are chosen." },
    { DEGREE("seq-len", training.seq_len), .help = "The tokens in one sequence." },
    { DEGREE("micro-batch", training.micro_batch),
      .help = "The sequences in one forward pass; 1 by default." },
    { DEGREE("global-batch", training.global_batch), .help = "The sequences in one step." },
    { BYTES("activation-bytes", activation_bytes),
      .help = "The bytes of one activation; 2 by default." },
    { BYTES("dispatch-bytes", dispatch_bytes),
      .help = "The bytes of an activation that is sent to an expert, if they differ: 1 for FP8." },
    { BYTES("gradient-bytes", gradient_bytes),
      .help = "The bytes of one weight's gradient; 4 by default, as in Megatron." },
    { JOB_OPTION("sequence-parallel", FLAG, job.training.sequence_parallel),
      .help = "Tensor groups also divide the sequence. They always do with experts." },
    { JOB_OPTION("recompute", FLAG, job.training.recompute),
      .help = "Each layer's forward pass runs again before its backward pass." },
    { JOB_OPTION("fsdp", FLAG, job.training.fsdp),
      .help = "The weights are sharded over the data-parallel ranks, as with ZeRO-3." },
    { DEGREE("virtual-stages", training.virtual_stages),
      .help = "The stages on each rank of an interleaved pipeline." },
    { JOB_OPTION("uneven-stages", FLAG, job.training.uneven_stages),
      .help = "Pipeline stages may differ by a layer." },
    { JOB_OPTION("gpu-memory", SIZE, job.training.gpu_memory_bytes), .value = "BYTES",
      .min = 1 << 30, .max = 0x1p50,
      .help = "One GPU's memory. By default it is the size in the GPU's name, else that of its "
              "model's smallest version, else 80 GiB." },
    { JOB_OPTION("link-gbps", REAL, job.link_gbps), .value = "RATE", .min = 0.001, .max = 1e6,
      .help = "The rate of the ports for which the topology gives none." },
    { JOB_OPTION("message-size", SIZE, job.message_size_bytes), .value = "BYTES", .min = 1,
      .help = "The message size at which the QP budget is judged. By default it is the "
              "workload's, or else 8 bytes, the worst case." },
    { DEGREE("experts", experts), .help = "The experts of one layer, for deepep-ll." },
    { DEGREE("tp", tp), .help = "Tensor parallelism." },
    { DEGREE("cp", cp), .help = "Context parallelism." },
    { DEGREE("ep", ep), .help = "Expert parallelism. It does not multiply the number of ranks." },
    { DEGREE("pp", pp), .help = "Pipeline parallelism." },
    { DEGREE("dp", dp), .help = "Data parallelism: the ranks divided by TP, CP and PP." },
    { DEGREE("etp", etp), .help = "Tensor parallelism of the experts; that of --tp by default." },
    { JOB_OPTION("order", CHOICE, job.order), .choices = rm_rank_order_names,
      .help = "Megatron's rank order; the second is its --use-tp-pp-dp-mapping." },
    { JOB_OPTION("fabric", TEXT, fabric), .value = "FILE",
      .help = "Slurm's topology.conf or topology.yaml, or the output of ibnetdiscover or of "
              "`kubectl get nodes -o json`." },
    { JOB_OPTION("hosts", TEXT, hosts), .value = "LIST",
      .help = "The hosts to choose from: node[001-128], or @FILE for a host file." },
    { DEGREE("nvlink-domain", nvlink_domain_gpus),
      .help = "The GPUs in one NVLink domain, where it spans hosts: 72 for an NVL72 rack." },
    { JOB_OPTION("oversubscription", REAL, job.oversubscription), .value = "RATIO", .min = 0.01,
      .max = 1000,
      .help = "A leaf's host bandwidth over its uplinks', where the fabric file has no rates." },
    { JOB_OPTION("gin-contexts", INT, job.gin_contexts), .value = "N", .min = 1, .max = 4096,
      .help = "The GIN contexts of an NCCL device communicator; NCCL's own default is 4." },
    { JOB_OPTION("gin-counters", FLAG, job.gin_counters), .help = "Those contexts use counters." },
    { JOB_OPTION("symmetric-windows", FLAG, job.symmetric_windows),
      .help = "The job registers symmetric windows with NCCL." },
    { JOB_OPTION("deepep-qps", INT, job.deepep_qps), .value = "N", .min = 1, .max = 4096,
      .help = "DeepEP's num_qps_per_rank, or in version 2 its num_allocated_qps." },
    { JOB_OPTION("deepep-direct", FLAG, job.deepep_direct),
      .help = "DeepEP 2 runs without its hybrid mode." },
    { JOB_OPTION("max-qps", INT, job.max_qps), .value = "N", .min = 1,
      .help = "The NIC's max_qp, as `ibv_devinfo -v` prints it." },
    { JOB_OPTION("max-queue-memory", SIZE, job.max_queue_bytes), .value = "BYTES", .min = 1,
      .help = "What one NIC's queues may pin, such as the job's memlock limit; 8 GiB by default." },
    { NULL },
};

static bool parse_stack(const char *text, struct rm_job *job, struct rm_error *err)
{
    const char *at = strchr(text, '@');
    char *name = rm_strndup(text, strcspn(text, "@"));
    int stack = rm_text_choice(name, rm_stack_names);
    const char *nearest = rm_text_nearest(name, rm_stack_names);

    free(name);
    if (stack < 0 && nearest)
        return rm_reject(err, "--stack cannot be %.60s: did you mean %s?", text, nearest);
    if (stack < 0)
        return rm_reject(
            err, "--stack cannot be %.60s: it takes nccl, rccl, nvshmem, deepep, deepep-ll or ucx",
            text);
    if (at && !at[1])
        return rm_reject(err, "--stack %.60s: a version must follow the @, as in nccl@2.27", text);
    job->stack = (enum rm_stack)stack;
    job->version = at ? at + 1 : NULL;
    return true;
}

static bool read_file(const char *path, struct rm_job *job,
                      bool (*parse)(struct rm_input *, struct rm_job *, struct rm_error *),
                      struct rm_error *err)
{
    struct rm_input input;
    bool read =
        rm_input_load(&input, path, RM_JOB_FILE_LIMIT_BYTES, err) && parse(&input, job, err);

    rm_input_clear(&input);
    return read;
}

static bool read_workload(const struct rm_job_options *options, struct rm_job *job,
                          struct rm_error *err)
{
    const char *text = options->workload_text;
    struct rm_input input;
    bool read = (text ? rm_input_from_bytes(&input, options->workload, text, strlen(text), err)
                      : rm_input_load(&input, options->workload, RM_WORKLOAD_LIMIT_BYTES, err)) &&
                rm_transformer_parse(&job->transformer, &input, err);

    rm_input_clear(&input);
    return read;
}

static bool add_hosts(const char *list, struct rm_job *job, struct rm_error *err)
{
    if (*list == '@')
        return read_file(list + 1, job, rm_job_parse_hosts, err);
    if (!rm_job_add_hosts(job, list, err))
        return false;
    return job->hosts.count || rm_reject(err, "--hosts names no host");
}

bool rm_job_options_resolve(const struct rm_job_options *options, struct rm_job *job,
                            struct rm_error *err)
{
    *job = options->job;
    if (!options->ignore_environment)
        rm_nccl_settings(&job->variables);
    if (options->stack && !parse_stack(options->stack, job, err))
        return false;
    if (options->workload && !read_workload(options, job, err))
        return false;
    if (options->env_file && !read_file(options->env_file, job, rm_job_parse_variables, err))
        return false;
    for (size_t i = 0; i < options->env.count; i++)
        if (!rm_variables_assign(&job->variables, options->env.items[i], "--env"))
            return rm_reject(err, "--env %.80s: it takes KEY=VALUE, such as NCCL_PXN_DISABLE=1",
                             options->env.items[i]);
    if (options->hosts && !add_hosts(options->hosts, job, err))
        return false;
    if (options->fabric)
        job->fabric = rm_fabric_load(options->fabric, err);
    return !options->fabric || job->fabric;
}
