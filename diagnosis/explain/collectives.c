/*
 * Judges a result of nccl-tests by the collective model, at its largest size.
 *
 * Below the fault mark it is slow-collective, and between the mark and the healthy range
 * low-collective. It fails only if it is also below the mark of the least machine that the inputs
 * allow: see machine.c.
 */
#include <string.h>

#include "diagnosis/explain/explain_internal.h"
#include "topologies/gpu_kinds.h"
#include "topologies/published.h"

/* At middle sizes the healthy range would admit a rail at half its rate, so it is cut to this. */
static const double MIDDLE_LOW = 0.7;

/* Beyond the top of the range by this much, the machine is not what it was taken for. */
static const double TOO_FAST = 1.15;

enum { MOST_PARTS = 32 }; /* the least of the assumed network that is tried, as a divisor */

static void set_expected(struct rm_judged_result *result, const struct rm_expectation *e)
{
    result->ranks = e->ranks;
    result->expected_bytes_per_s = e->bus_bytes_per_s;
    result->low_bytes_per_s = e->low_bytes_per_s;
    if (e->size_bytes >= RM_LARGE_BYTES && e->size_bytes < 4 * RM_LARGE_BYTES)
        result->low_bytes_per_s = fmax(e->low_bytes_per_s, MIDDLE_LOW * e->bus_bytes_per_s);
    result->high_bytes_per_s = e->high_bytes_per_s;
    result->limit = e->limit;
}

/* Says on which smaller network than the assumed one the result would be normal. */
static const char *normal_with(struct rm_explanation *why, const struct rm_job_machine *machine,
                               enum rm_collective_op op, const struct rm_judged_result *result)
{
    struct rm_collective_job job = machine->job;
    struct rm_expectation e;

    for (int part = 2; part <= MOST_PARTS &&
                       rm_collective_expect(&job, op, result->size_bytes, &e, NULL, NULL) && e.nics;
         part *= 2) {
        job.slowest_nic_bytes_per_s = RM_PORT_USUAL * machine->host_gbps * 1e9 / 8 / e.nics / part;
        if (rm_collective_expect(&job, op, result->size_bytes, &e, NULL, NULL) &&
            result->bytes_per_s >= e.low_bytes_per_s)
            return rm_phrase(
                why,
                "It would be normal if a host's NICs had %g Gb/s in all, and not the assumed %g.",
                machine->host_gbps / part, machine->host_gbps);
    }
    return "The hosts' NICs may be much slower than the assumed ones.";
}

static void judge_rate(struct rm_explanation *why, const struct rm_job_machine *machine,
                       enum rm_collective_op op, const struct rm_expectation *e,
                       struct rm_judged_result *result)
{
    struct rm_expectation least = *e;
    double got = result->bytes_per_s;

    rm_collective_expect(&machine->least, op, result->size_bytes, &least, NULL, NULL);
    if (got < result->low_bytes_per_s &&
        (got < e->slow_bytes_per_s || result->size_bytes >= RM_LARGE_BYTES)) {
        result->severity = got < least.slow_bytes_per_s ? RM_SEVERITY_FAIL : RM_SEVERITY_UNKNOWN;

        struct rm_finding finding = rm_shortfall_finding(
            why, got < e->slow_bytes_per_s ? RM_ID_SLOW_COLLECTIVE : RM_ID_LOW_COLLECTIVE, result);

        if (machine->rack_assumed && result->severity != RM_SEVERITY_FAIL) {
            finding.cause = "NVLink may not join the trays: they are in different racks, or IMEX "
                            "is not running.";
            finding.remedy = "Look for MNNVL in NCCL's log. If NVLink should not span trays, give "
                             "a tray's GPUs as --nvlink-domain.";
            rm_explain_wants(why, RM_COLLECT_LOG);
        } else if (machine->network_assumed && result->severity != RM_SEVERITY_FAIL) {
            finding.message =
                rm_phrase(why, "%s %s", finding.message, normal_with(why, machine, op, result));
            rm_explain_wants(why, RM_COLLECT_PORTS);
        }
        if (!finding.cause)
            rm_explain_shortfall(why, machine, op, result->size_bytes, &finding);
        rm_findings_add(&why->findings, &finding);
    } else if (!(got > 0) || result->size_bytes < RM_LARGE_BYTES) {
        rm_explain_wants(why, RM_COLLECT_RESULT);
        rm_explain_unjudged(why, result, "its sizes are too small to show a slow link");
    } else if (machine->network_unknown || got > TOO_FAST * e->high_bytes_per_s) {
        rm_explain_wants(why, machine->network_assumed ? RM_COLLECT_PORTS : RM_COLLECT_MATRIX);
        rm_explain_unjudged(why, result,
                            machine->network_unknown
                                ? "no input gives the hosts' network"
                                : "it is faster than this machine can be. Check the topology, the "
                                  "job's size and the operation");
    } else {
        result->severity = RM_SEVERITY_PASS;
    }
}

/*
 * The mean over the mark's sizes; NaN without the largest. Where the smaller ones were not run, it
 * can only be too high. nccl-tests rounds a size down to suit the ranks.
 */
static double mean_at_mark(const struct rm_judged_result *result, const struct rm_pass_mark *mark)
{
    double sum = 0;
    int count = 0;

    for (int64_t size = mark->last_bytes; size >= mark->first_bytes; size /= 2) {
        double rate = NAN;

        for (size_t i = 0; i < result->point_count; i++)
            if (result->points[i].size_bytes <= size &&
                result->points[i].size_bytes > size - size / 100)
                rate = fmin(rate, result->points[i].bytes_per_s);
        if (isnan(rate))
            break;
        sum += rate;
        count++;
    }
    return count ? sum / count : NAN;
}

/* A result in the healthy range may still be one that the vendor's own check would fail. */
static void hold_to_pass_mark(struct rm_explanation *why, const struct rm_job_machine *machine,
                              const struct rm_sample *row, int domains,
                              struct rm_judged_result *result)
{
    const struct rm_gpu_kind *printed = rm_gpu_kind_of(row->gpu_model);
    struct rm_published published = rm_published_of(machine->host);
    const struct rm_pass_mark *mark =
        rm_pass_mark_find(&published, row->op, result->nodes, result->ranks, domains);
    struct rm_finding finding = rm_finding_of(RM_ID_BELOW_PASS_MARK);

    finding.bytes_per_s = mark ? mean_at_mark(result, mark) : NAN;
    if (mark && finding.bytes_per_s < mark->bus_gb_per_s * 1e9 &&
        (!printed || printed == rm_gpu_kind_of(machine->host->gpus->model))) {
        result->severity = RM_MAX(result->severity, RM_SEVERITY_UNKNOWN);
        finding.evidence = result->place;
        finding.expected_bytes_per_s = mark->bus_gb_per_s * 1e9;
        finding.remedy = rm_phrase(why,
                                   "Run it again with the settings of the vendor's check (%s). If "
                                   "it stays below, report the hosts to the vendor.",
                                   mark->source);
        rm_findings_addf(&why->findings, finding,
                         "%.1f GB/s is below the published pass mark of %s: %s.",
                         finding.bytes_per_s / 1e9, machine->host->machine, mark->text);
    }
    rm_published_clear(&published);
}

static double bus_rate(const struct rm_sample *row, int op, int ranks)
{
    if (row->latency_ns > 0 && op >= 0 && ranks > 1 && !(row->bus_bytes_per_s > 1e9))
        return (double)row->size_bytes / row->latency_ns * 1e9 *
               rm_collective_bus_factor((enum rm_collective_op)op, ranks);
    return row->bus_bytes_per_s;
}

/* The logs' settings, with those that the benchmark printed of its own. The caller clears them. */
static struct rm_variables settings_of(const struct rm_explanation *why,
                                       const struct rm_sample *row, const char *place)
{
    struct rm_variables settings = { 0 };
    char *copy = rm_strdup(rm_or_empty(row->settings)), *rest = copy;

    rm_variables_add_all(&settings, &why->settings);
    for (const char *word; (word = strsep(&rest, " "));)
        rm_variables_assign(&settings, word, place);
    free(copy);
    return settings;
}

void rm_explain_collective(struct rm_explanation *why, const struct rm_sample *row,
                           const struct rm_sample_list *rows, struct rm_judged_result *result)
{
    const struct rm_audit *audit = &why->audit;
    int op = row->op ? rm_text_choice(row->op, rm_collective_op_names) : -1;
    int ranks = row->ranks > 0 ? row->ranks : audit->ranks;
    int nodes = row->hosts > 0          ? row->hosts
                : why->options.nodes    ? why->options.nodes
                : ranks == audit->ranks ? audit->nodes
                                        : 0;
    struct rm_variables settings = settings_of(why, row, result->place);
    struct rm_job_machine machine;
    struct rm_expectation e;
    struct rm_error err = { 0 };
    bool known = rm_job_machine_find(&machine, why, row->gpu_model, ranks, nodes, &err);

    machine.job.settings = machine.least.settings = result->place ? &settings : NULL;
    if (op < 0 && !row->op)
        rm_explain_wants(why, "the operation, as --op OP");
    if (op < 0)
        known = row->op ? rm_reject(&err, "there is no model of %.40s", row->op)
                        : rm_reject(&err, "the output does not name its operation");
    known = known && rm_collective_expect(&machine.job, (enum rm_collective_op)op, row->size_bytes,
                                          &e, &why->warnings, &err);
    result->ranks = known ? e.ranks : ranks > 0 ? ranks : -1;
    result->nodes = known ? machine.job.nodes : nodes > 0 ? nodes : -1;
    result->bytes_per_s = bus_rate(row, op, result->ranks);
    result->test = row->op ? row->op : "a collective";
    if (result->ranks > 0)
        result->test = rm_phrase(why, "%s of %d ranks", result->test, result->ranks);
    if (result->nodes > 0)
        result->test = rm_phrase(why, "%s on %d node%s", result->test, result->nodes,
                                 rm_plural((size_t)result->nodes));
    if (known) {
        result->machine = machine.text;
        set_expected(result, &e);
        if (result->place) {
            judge_rate(why, &machine, (enum rm_collective_op)op, &e, result);
            rm_explain_settings(why, &machine, (enum rm_collective_op)op, result);
            if (rm_findings_have(&why->findings, RM_ID_NVLINK)) /* the expectation lacks them too */
                result->severity = RM_MAX(result->severity, RM_SEVERITY_UNKNOWN);
        }
        if (e.beyond)
            rm_warn_with(&why->warnings, RM_ID_EXTRAPOLATED,
                         "The healthy range is widened to allow for that.", "%s", e.beyond);
    } else if (result->place) {
        rm_explain_unjudged(why, result, err.text);
    }
    for (size_t i = 0; i < result->point_count; i++) {
        struct rm_result_point *point = &result->points[i];

        point->bytes_per_s = bus_rate(rows->items[i], op, result->ranks);
        if (known && rm_collective_expect(&machine.job, (enum rm_collective_op)op,
                                          point->size_bytes, &e, NULL, NULL))
            point->expected_bytes_per_s = e.bus_bytes_per_s;
    }
    if (known && result->place)
        hold_to_pass_mark(why, &machine, row, e.domains, result);
    rm_job_machine_clear(&machine);
    rm_variables_clear(&settings);
}
