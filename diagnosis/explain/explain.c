/* Gives each input to the readers of topologies, results and logs, and joins their findings. */
#include <string.h>

#include "diagnosis/explain/explain_internal.h"
#include "results/import.h"
#include "topologies/builder.h"
#include "topologies/source.h"

void rm_explain_wants(struct rm_explanation *why, const char *thing)
{
    why->next = why->next ? why->next : thing;
}

static void report_unread(struct rm_explanation *why, const char *reason)
{
    rm_findings_addf(&why->findings, rm_finding_of(RM_ID_INPUT_UNREAD), "%s%s", reason,
                     rm_full_stop(reason));
}

void rm_explain_unread(struct rm_explanation *why, const char *file, const char *reason)
{
    *RM_APPEND(why->inputs, why->input_count) =
        (struct rm_explained_input){ rm_names_keep(&why->strings, file), NULL };
    report_unread(why, reason);
}

static bool read_host(struct rm_explanation *why, struct rm_input *input, struct rm_error *err)
{
    struct rm_host *host = rm_host_find(input, err);

    if (!host)
        return false;
    if (why->host) {
        rm_host_merge(why->host, host);
        rm_host_destroy(host);
    } else {
        why->host = host;
    }
    return true;
}

static bool read_results(struct rm_explanation *why, struct rm_input *input, struct rm_error *err)
{
    struct rm_import_hints hints = { .op = why->options.op,
                                     .link_gbps = why->options.link_gbps,
                                     .optional = true };
    bool copied = rm_import_consumes(input);
    struct rm_input own = copied ? rm_input_copy(input) : *input;
    bool read = rm_import(why->run, &own, &hints, err);

    if (copied)
        rm_input_clear(&own);
    return read;
}

static bool read_log(struct rm_explanation *why, struct rm_input *input, struct rm_error *err)
{
    size_t before = why->audit.library_lines;

    return rm_audit_read(&why->audit, input, err) && why->audit.library_lines > before;
}

void rm_explain_read(struct rm_explanation *why, struct rm_input *input)
{
    /* Only the last may change the text. */
    static const struct {
        const char *name;
        bool (*read)(struct rm_explanation *why, struct rm_input *input, struct rm_error *err);
    } readers[] = { { "topology", read_host }, { "results", read_results }, { "log", read_log } };
    struct rm_buffer holds = { 0 };
    size_t before = why->findings.count;

    if (!why->run)
        why->run = rm_run_create(NULL, RM_ORIGIN_IMPORTED, NULL, NULL);
    if (!why->host && why->options.host && !rm_explain_keeps_apart(why->options.host))
        why->host = rm_host_copy(why->options.host);
    for (size_t i = 0; i < RM_COUNT(readers); i++) {
        struct rm_error err = { 0 };

        if (readers[i].read(why, input, &err))
            rm_buffer_join(&holds, ", ", readers[i].name);
        else if (err.status)
            report_unread(why, err.text);
    }
    if (!holds.text && why->findings.count == before)
        report_unread(why, rm_phrase(why,
                                     "%s: expected a topology, ibstat, a log of NCCL, RCCL, UCX, "
                                     "NVSHMEM or PyTorch, or the output of nccl-tests, perftest or "
                                     "OSU",
                                     input->name));
    *RM_APPEND(why->inputs, why->input_count) =
        (struct rm_explained_input){ rm_names_keep(&why->strings, input->name),
                                     rm_names_keep(&why->strings, holds.text) };
    rm_buffer_clear(&holds);
}

static void take_over(struct rm_findings *list, const struct rm_finding *finding)
{
    struct rm_finding *copy = rm_findings_add(list, finding);

    for (size_t i = 0; i < finding->suspect_count; i++)
        *RM_APPEND(copy->suspects, copy->suspect_count) =
            (struct rm_port_name){ rm_names_keep(&list->strings, finding->suspects[i].host),
                                   rm_names_keep(&list->strings, finding->suspects[i].nic) };
}

/* The logs keep the first rank's value. If its host uses more NICs, each rank has its own list. */
static bool is_one_ranks_list(const struct rm_audit *audit, const struct rm_variable *setting)
{
    int listed = 1, used = 0;

    for (const char *at = setting->value; (at = strchr(at, ',')); at++)
        listed++;
    for (size_t i = 0; i < audit->port_count; i++)
        used += audit->ports[i].gpus && rm_text_equal(audit->ports[i].host, audit->ports->host);
    return rm_text_equal(setting->name, "NCCL_IB_HCA") && used > listed;
}

static void conclude_logs(struct rm_explanation *why)
{
    const struct rm_audit *audit = &why->audit;

    if (!rm_audit_conclude(&why->audit, NULL))
        return;
    for (size_t i = 0; i < audit->findings.count; i++)
        take_over(&why->findings, &audit->findings.items[i]);
    for (size_t i = 0; i < audit->warnings.count; i++)
        if (audit->warnings.items[i].kind != RM_ID_NOT_A_LOG)
            take_over(&why->warnings, &audit->warnings.items[i]);
    for (size_t i = 0; i < audit->settings.count; i++)
        if (!is_one_ranks_list(audit, &audit->settings.items[i]))
            rm_variables_set(&why->settings, audit->settings.items[i].name,
                             audit->settings.items[i].value, audit->settings.items[i].source);
}

/* The log's finding on the same line says more, but the benchmark knows its host and NIC. */
static bool merge_into_log(struct rm_explanation *why, const struct rm_finding *failure)
{
    struct rm_finding *first = NULL;

    for (size_t i = 0; failure->evidence && i < why->findings.count && !first; i++) {
        struct rm_finding *other = &why->findings.items[i];

        if (other->severity == RM_SEVERITY_FAIL && other->evidence &&
            !strncmp(other->evidence, failure->evidence, strcspn(failure->evidence, ":") + 1))
            first = other;
    }
    if (first && !first->host && !first->nic) {
        first->host = rm_names_keep(&why->findings.strings, failure->host);
        first->nic = rm_names_keep(&why->findings.strings, failure->nic);
    }
    return first;
}

static void give_link_rates(struct rm_explanation *why)
{
    struct rm_run *run = why->run;

    for (size_t i = 0; why->host && i < run->sample_count; i++) {
        struct rm_sample *sample = &run->samples[i];
        int nic = sample->nic ? rm_host_find_nic(why->host, sample->nic) : -1;

        if (nic >= 0 && isnan(sample->link_gbps))
            sample->link_gbps = why->host->nics[nic].gbps;
    }
}

/* Takes the benchmarks' own failures, and the contrasts between them. True if pairs passed. */
static bool diagnose_results(struct rm_explanation *why)
{
    struct rm_run *run = why->run;
    struct rm_names blamed = { 0 };

    if (!rm_run_result(run, 0) && !run->note_count)
        return false;
    for (size_t i = 0; i < why->findings.count; i++)
        rm_names_keep(&blamed, why->findings.items[i].host);
    rm_run_merge_hosts(run);
    rm_run_adopt_names(run, &blamed); /* so that the logs and the results name a host alike */
    rm_names_clear(&blamed);

    struct rm_diagnosis *diagnosis = rm_diagnose(run, NULL);
    bool passed = diagnosis->verdict == RM_CLUSTER_PASS;

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];

        if (finding->kind != RM_ID_NO_PAIR_TEST &&
            !(finding->kind == RM_ID_BENCHMARK_FAILED && merge_into_log(why, finding)))
            take_over(&why->findings, finding);
    }
    rm_findings_add_all(&why->warnings, &diagnosis->warnings);
    rm_diagnosis_destroy(diagnosis);
    return passed;
}

/* Puts the faults before the gaps, each in their order, and returns the number of faults. */
static size_t order_findings(struct rm_findings *findings)
{
    size_t faults = 0;

    for (size_t i = 0; i < findings->count; i++) {
        struct rm_finding finding = findings->items[i];

        if (finding.severity != RM_SEVERITY_FAIL)
            continue;
        memmove(&findings->items[faults + 1], &findings->items[faults],
                (i - faults) * sizeof(finding));
        findings->items[faults++] = finding;
    }
    return faults;
}

static const char *headline_of_faults(struct rm_explanation *why, size_t faults)
{
    bool slow = why->result_count && why->results->severity == RM_SEVERITY_FAIL;
    const char *lead = why->audit.job_failed   ? "The job failed. "
                       : !slow                 ? ""
                       : why->result_count > 1 ? "A result is too slow for this machine. "
                                               : "The result is too slow for this machine. ";

    return rm_phrase(why, "%s%zu fault%s found.", lead, faults, faults > 1 ? "s were" : " was");
}

static const char *headline_of_doubts(const struct rm_findings *findings)
{
    if (rm_findings_have(findings, RM_ID_SLOW_COLLECTIVE) ||
        rm_findings_have(findings, RM_ID_LOW_COLLECTIVE) ||
        rm_findings_have(findings, RM_ID_SLOW_PORT))
        return "A result is lower than expected, but that does not prove a fault.";
    return "The inputs prove no fault, and are not enough for a pass.";
}

static void decide(struct rm_explanation *why, bool pairs_passed)
{
    size_t faults = order_findings(&why->findings), normal = 0;
    bool log_passed = why->audit.library_lines && why->audit.status == RM_OK;

    for (size_t i = 0; i < why->result_count; i++)
        normal += why->results[i].severity == RM_SEVERITY_PASS;
    if (faults) {
        why->verdict = RM_CLUSTER_FAIL;
        if (!rm_findings_have(&why->findings, RM_ID_SLOW_COLLECTIVE))
            why->next = NULL; /* the faults' remedies come first */
        why->headline = headline_of_faults(why, faults);
    } else if (why->findings.count) {
        why->headline = headline_of_doubts(&why->findings);
    } else if (normal || pairs_passed) {
        why->verdict = RM_CLUSTER_PASS;
        why->headline = normal > 1 ? "The results are normal for this machine."
                        : normal   ? "The result is normal for this machine."
                                   : "Every port in the table of pairs is healthy.";
    } else if (log_passed) {
        why->verdict = RM_CLUSTER_PASS;
        why->headline = rm_phrase(why, "%s The logs show no error, and say nothing of speed.",
                                  why->audit.headline);
        rm_explain_wants(why, RM_COLLECT_RESULT);
    } else {
        why->headline = "The inputs show no fault, but have no bandwidth or connection to judge.";
        rm_explain_wants(why, why->audit.library_lines ? RM_COLLECT_LOG : RM_COLLECT_RESULT);
    }
}

bool rm_explain_conclude(struct rm_explanation *why, struct rm_error *err)
{
    struct rm_buffer reasons = { 0 };
    bool read = false;

    for (size_t i = 0; i < why->input_count; i++)
        read |= why->inputs[i].holds != NULL;
    if (!read) {
        for (size_t i = 0; i < why->findings.count; i++)
            rm_buffer_join(&reasons, " ", why->findings.items[i].message);
        rm_reject(err, "%s", rm_buffer_text(&reasons));
        rm_buffer_clear(&reasons);
        return false;
    }
    conclude_logs(why);
    rm_variables_add_all(&why->settings, why->options.settings);
    give_link_rates(why);
    rm_explain_host(why);

    bool pairs_passed = diagnose_results(why);

    rm_explain_results(why);
    decide(why, pairs_passed);
    return true;
}

void rm_explanation_clear(struct rm_explanation *why)
{
    for (size_t i = 0; i < why->result_count; i++)
        free(why->results[i].points);
    free(why->results);
    free(why->inputs);
    rm_findings_clear(&why->findings);
    rm_findings_clear(&why->warnings);
    rm_host_destroy(why->host);
    rm_run_destroy(why->run);
    rm_audit_clear(&why->audit);
    rm_variables_clear(&why->settings);
    rm_names_clear(&why->strings);
    *why = (struct rm_explanation){ 0 };
}
