/*
 * Which fault or setting would give the bandwidth that a collective reached.
 *
 * The model is run again with each of `faults`. One that another finding proves is named alone.
 * Otherwise those whose range fits the result are listed, the nearest first, without those that the
 * logs rule out. Their ranges overlap, so the order only says what to check first.
 */
#include "diagnosis/explain/explain_internal.h"

enum { MOST_CAUSES = 3 };

/* Shares of the bandwidth that is left: a cost that is worth naming, and one that is a fault. */
static const double COSTLY = 0.8, GRAVE = 0.55;

static const struct {
    const char *name, *remedy;
    enum rm_finding_id shown_by[2]; /* findings that prove it */
} faults[RM_SUPPOSE_COUNT] = {
    [RM_SUPPOSE_TCP] = { "TCP in place of RDMA",
                         "Run `railmap doctor` inside the job, and check NCCL_IB_DISABLE.",
                         { RM_ID_TCP_FALLBACK } },
    [RM_SUPPOSE_NO_GPUDIRECT] = { "no GPUDirect",
                                  "Load nvidia-peermem, and check ACS with `railmap doctor`.",
                                  { RM_ID_NO_GPUDIRECT } },
    [RM_SUPPOSE_ONE_NIC] = { "one NIC for all GPUs",
                             "Compare NCCL_IB_HCA and the job's devices with `railmap plan`.",
                             { RM_ID_UNUSED_NICS } },
    [RM_SUPPOSE_FAR_NIC] = { "a NIC on the other socket",
                             "Give each GPU its nearest NIC; in a VM, set NCCL_TOPO_FILE.",
                             { RM_ID_CROSS_SOCKET } },
    [RM_SUPPOSE_SLOW_RAIL] = { "one slow rail",
                               "Find the port with `mpirun railmap-probe pairs`.",
                               { RM_ID_SLOW_PORT, RM_ID_ODD_PORT_RATE } },
    [RM_SUPPOSE_NO_NVLINK] = { "no NVLink",
                               "Check `nvidia-smi nvlink -s`, the fabric manager and "
                               "NCCL_P2P_DISABLE.",
                               { RM_ID_NO_PEER_ACCESS, RM_ID_LOCAL_OVER_NETWORK } },
};

/* Faults of a host that cost more than the model can say. */
static const struct {
    enum rm_finding_id kind;
    const char *name;
} damage[] = {
    { RM_ID_PORT_DOWN, "a port that is down" },
    { RM_ID_MISSING_NIC, "a missing NIC" },
    { RM_ID_NVLINK, "missing NVLinks" },
};

struct candidate {
    enum rm_supposed_fault fault;
    double bytes_per_s, distance;
    bool proven;
};

static int by_likelihood(const void *a, const void *b)
{
    const struct candidate *one = a, *other = b;

    if (one->proven != other->proven)
        return one->proven ? -1 : 1;
    return (one->distance > other->distance) - (one->distance < other->distance);
}

static bool is_proven(const struct rm_explanation *why, enum rm_supposed_fault fault)
{
    for (const enum rm_finding_id *id = faults[fault].shown_by;
         id < faults[fault].shown_by + 2 && *id; id++)
        if (rm_findings_have(&why->findings, *id) || rm_findings_have(&why->audit.warnings, *id))
            return true;
    return false;
}

/* Whether the logs show the path that this fault would have changed. */
static bool ruled_out(const struct rm_explanation *why, enum rm_supposed_fault fault)
{
    const struct rm_audit *audit = &why->audit;
    bool laid_out =
        why->host && why->host->nvlinks_known && why->host->nic_count && why->host->nics->named;
    size_t used = 0;

    for (size_t i = 0; i < audit->nic_count; i++)
        used += audit->nics[i].connections > 0;
    if (fault == RM_SUPPOSE_TCP || fault == RM_SUPPOSE_NO_GPUDIRECT)
        return audit->rdma_connections;
    if (fault == RM_SUPPOSE_FAR_NIC)
        return laid_out && audit->port_count && audit->rdma_connections;
    if (fault == RM_SUPPOSE_NO_NVLINK)
        return laid_out && audit->local_connections;
    return fault == RM_SUPPOSE_ONE_NIC && used > 1;
}

static bool is_without_nvls(const struct rm_job_machine *machine, enum rm_collective_op op,
                            int64_t size_bytes, const struct rm_finding *finding)
{
    struct rm_collective_job job = machine->job;
    struct rm_variables off = { 0 };
    struct rm_expectation e;

    rm_variables_set(&off, "NCCL_NVLS_ENABLE", "0", "supposed");
    job.settings = &off;

    bool fits = job.nodes == 1 && rm_collective_expect(&job, op, size_bytes, &e, NULL, NULL) &&
                e.bus_bytes_per_s < finding->expected_bytes_per_s &&
                finding->bytes_per_s >= e.low_bytes_per_s;

    rm_variables_clear(&off);
    return fits;
}

/* The cause has a finding of its own, which gives the remedy. */
static void refer_to(struct rm_explanation *why, const char *cause, struct rm_finding *finding)
{
    finding->cause = rm_phrase(why, "The inputs show %s. Fix that first.", cause);
    finding->remedy = NULL;
}

static const char *list_candidates(struct rm_explanation *why, const struct candidate *candidates,
                                   size_t count)
{
    const char *text =
        rm_phrase(why, "The rate best matches %s (predicted %s).", faults[candidates->fault].name,
                  rm_show_bandwidth(candidates->bytes_per_s).text);

    for (size_t i = 1; i < count; i++)
        text =
            rm_phrase(why, "%s %s %s (%s)%s", text, i == 1 ? "Also possible:" : "or",
                      faults[candidates[i].fault].name,
                      rm_show_bandwidth(candidates[i].bytes_per_s).text, i + 1 < count ? "" : ".");
    return text;
}

void rm_explain_shortfall(struct rm_explanation *why, const struct rm_job_machine *machine,
                          enum rm_collective_op op, int64_t size_bytes, struct rm_finding *finding)
{
    struct candidate candidates[RM_SUPPOSE_COUNT];
    struct rm_collective_job job = machine->job;
    double got = finding->bytes_per_s;
    size_t count = 0;

    for (size_t i = 0; i < RM_COUNT(damage); i++) {
        if (rm_findings_have(&why->findings, damage[i].kind)) {
            refer_to(why, damage[i].name, finding);
            return;
        }
    }
    for (job.fault = RM_SUPPOSE_TCP; job.fault < RM_SUPPOSE_COUNT; job.fault++) {
        bool proven = is_proven(why, job.fault);
        struct rm_expectation e;

        if (rm_collective_expect(&job, op, size_bytes, &e, NULL, NULL) &&
            e.bus_bytes_per_s < COSTLY * finding->expected_bytes_per_s &&
            (proven || (!ruled_out(why, job.fault) && got >= COSTLY * e.low_bytes_per_s &&
                        COSTLY * got <= e.high_bytes_per_s)))
            candidates[count++] = (struct candidate){ job.fault, e.bus_bytes_per_s,
                                                      fabs(log(got / e.bus_bytes_per_s)), proven };
    }
    if (!count && is_without_nvls(machine, op, size_bytes, finding)) {
        finding->cause =
            "The rate matches a plain ring, so NVLS (reduction in the NVSwitch) seems to be off.";
        finding->remedy =
            "Look for NVLS in NCCL's log. It needs NCCL 2.17 or later, and the Fabric Manager.";
        return;
    }
    rm_sort(candidates, count, sizeof(*candidates), by_likelihood);
    if (count && candidates->proven) {
        refer_to(why, faults[candidates->fault].name, finding);
        return;
    }
    finding->cause = count ? list_candidates(why, candidates, RM_MIN(count, MOST_CAUSES))
                           : "The rate matches no single known fault. Suspect ACS, a narrow PCIe "
                             "link, congestion or one slow host.";
    finding->remedy = count ? faults[candidates->fault].remedy : finding->remedy;
    if (!why->audit.rdma_connections && !why->audit.local_connections)
        rm_explain_wants(why, RM_COLLECT_LOG);
    else if (!why->host || !why->host->gpu_count)
        rm_explain_wants(why, RM_COLLECT_MATRIX);
}

void rm_explain_settings(struct rm_explanation *why, const struct rm_job_machine *machine,
                         enum rm_collective_op op, struct rm_judged_result *result)
{
    struct rm_collective_job job = machine->job, weak = machine->least;
    struct rm_expectation best, least, e;

    job.settings = weak.settings = NULL;
    if (!rm_collective_expect(&job, op, result->size_bytes, &best, NULL, NULL) ||
        !rm_collective_expect(&weak, op, result->size_bytes, &least, NULL, NULL))
        return;
    for (size_t i = 0; i < machine->job.settings->count; i++) {
        const struct rm_variable *setting = &machine->job.settings->items[i];
        struct rm_finding finding = rm_finding_of(RM_ID_COSTLY_SETTING);
        struct rm_variables alone = { 0 };

        rm_variables_set(&alone, setting->name, setting->value, setting->source);
        job.settings = &alone;
        if (rm_collective_expect(&job, op, result->size_bytes, &e, NULL, NULL) &&
            e.bus_bytes_per_s < COSTLY * best.bus_bytes_per_s &&
            !(result->bytes_per_s > COSTLY * best.bus_bytes_per_s)) {
            bool grave = e.bus_bytes_per_s < GRAVE * best.bus_bytes_per_s;

            finding.severity = !grave ? RM_SEVERITY_WARN
                               : e.bus_bytes_per_s < GRAVE * least.bus_bytes_per_s
                                   ? RM_SEVERITY_FAIL
                                   : RM_SEVERITY_UNKNOWN;
            if (grave)
                result->severity = RM_MAX(result->severity, finding.severity);
            finding.subject = setting->name;
            finding.evidence = setting->source;
            finding.message =
                rm_phrase(why, "%s=%.80s lowers the expected rate of %s from %s to %s.",
                          setting->name, setting->value, rm_collective_op_names[op],
                          rm_show_bandwidth(best.bus_bytes_per_s).text,
                          rm_show_bandwidth(e.bus_bytes_per_s).text);
            rm_findings_add_once(grave ? &why->findings : &why->warnings, &finding);
        }
        rm_variables_clear(&alone);
    }
}
