/* Turns the run's notes into findings: faults, gaps, error counters and silent hosts. */
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "results/bins.h"

/*
 * Only these counters show a fault in the port's own link. Transport counters (retries, timeouts,
 * packets out of sequence) and discards also rise on the healthy partner of a bad port.
 */
static const struct {
    const char *name;
    enum rm_finding_id kind;
    double least; /* a healthy link may show an occasional error */
} link_counters[] = {
    { "link_downed", RM_ID_FLAPPING_PORT, 1 },
    { "link_error_recovery", RM_ID_PORT_ERRORS, 1 },
    { "local_link_integrity_errors", RM_ID_PORT_ERRORS, 1 },
    { "excessive_buffer_overrun_errors", RM_ID_PORT_ERRORS, 1 },
    { "symbol_error", RM_ID_PORT_ERRORS, 10 },
    { "port_rcv_errors", RM_ID_PORT_ERRORS, 10 },
};

static void take_counter(struct rm_cluster_context *context, const struct rm_note *note,
                         struct rm_names *others)
{
    for (size_t i = 0; note->finding.host && note->finding.nic && i < RM_COUNT(link_counters);
         i++) {
        if (strcmp(note->finding.id, link_counters[i].name) != 0 ||
            !(note->value >= link_counters[i].least))
            continue;
        rm_cluster_report(context, link_counters[i].kind, note->finding.host, note->finding.nic,
                          "%s %s %s: %s rose by %.0f during the tests.", note->finding.host,
                          note->finding.nic, i ? "counts errors" : "lost its link",
                          note->finding.id, note->value);
        return;
    }
    if (others->count < 8)
        rm_names_add(others, note->finding.id);
}

static void take_finding(struct rm_cluster_context *context, const struct rm_note *note)
{
    const struct rm_finding *noted = &note->finding;
    /* A kind with no command is not a cluster fault, so it is reported as the generic fault. */
    enum rm_finding_id kind = rm_finding_kinds[noted->kind].command ? noted->kind : RM_ID_FAULT;
    struct rm_finding *finding =
        rm_cluster_report(context, kind, noted->host, noted->nic, "%s", noted->message);

    finding->severity = RM_SEVERITY_FAIL;
    if (*noted->id)
        finding->id = RM_TEXT(context, "%s", noted->id);
    if (*noted->id && noted->kind == RM_ID_NONE)
        finding->evidence =
            "The run records this fault under an id that this release does not know.";
    if (noted->evidence)
        finding->evidence = RM_TEXT(context, "%s", noted->evidence);
    finding->bytes_per_s = noted->bytes_per_s;
    finding->expected_bytes_per_s = noted->expected_bytes_per_s;
    if (noted->remedy)
        finding->remedy = RM_TEXT(context, "%s", noted->remedy);
    for (size_t host = 0; !noted->host && noted->nic && host < context->hosts.count; host++) {
        int port = rm_context_port(context, context->hosts.items[host], noted->nic);

        if (port >= 0 && context->ports[port].present)
            rm_health_worsen(context, port,
                             noted->kind != RM_ID_DEAD_RAIL ? RM_HEALTH_SUSPECT : RM_HEALTH_DEAD);
    }
}

static void take_skip(struct rm_cluster_context *context, const struct rm_note *note,
                      struct rm_names *seen)
{
    struct rm_diagnosis *diagnosis = context->diagnosis;
    size_t known = seen->count;

    if ((size_t)rm_names_add(seen, note->finding.message) == known)
        *RM_APPEND(diagnosis->skipped, diagnosis->skipped_count) =
            (struct rm_skip){ RM_TEXT(context, "%s", rm_or_empty(note->probe)),
                              RM_TEXT(context, "%s", note->finding.message) };
}

/* Reads backwards: a probe that finished has no gap, and a later gap replaces a "pending" one. */
static void take_gaps(struct rm_cluster_context *context)
{
    struct rm_names done = { 0 }, reported = { 0 }, messages = { 0 };

    for (size_t i = context->run->note_count; i-- > 0;) {
        const struct rm_note *note = &context->run->notes[i];
        const char *probe = rm_or_empty(note->probe);

        if (note->kind == RM_NOTE_DONE)
            rm_names_add(&done, probe);
        if (note->kind != RM_NOTE_GAP || rm_names_find(&done, probe) >= 0 ||
            rm_names_find(&messages, note->finding.message) >= 0 ||
            (strcmp(note->finding.id, "pending") == 0 && rm_names_find(&reported, probe) >= 0))
            continue;
        rm_names_add(&reported, probe);
        rm_names_add(&messages, note->finding.message);
        rm_cluster_report(context, RM_ID_UNFINISHED, NULL, NULL, "%s%s%s", note->finding.message,
                          note->finding.remedy ? " " : "", rm_or_empty(note->finding.remedy));
    }
    rm_names_clear(&done);
    rm_names_clear(&reported);
    rm_names_clear(&messages);
}

static void take_silence(struct rm_cluster_context *context, const struct rm_note *note,
                         struct rm_names *reported)
{
    size_t known = reported->count;

    if (note->finding.host && (size_t)rm_names_add(reported, note->finding.host) == known)
        rm_cluster_report(context, RM_ID_SILENT_HOST, note->finding.host, NULL,
                          "%s stopped answering.", note->finding.host)
            ->evidence =
            *note->finding.message ? RM_TEXT(context, "%s", note->finding.message) : NULL;
}

static void warn_of_counters(struct rm_cluster_context *context, const struct rm_names *counters)
{
    struct rm_buffer list = { 0 };

    for (size_t i = 0; i < counters->count; i++)
        rm_buffer_join(&list, ", ", counters->items[i]);
    if (list.text)
        rm_warn(&context->diagnosis->warnings, RM_ID_COUNTERS_ROSE,
                "Counters that blame no port by themselves rose during the tests: %s.", list.text);
    rm_buffer_clear(&list);
}

void rm_find_in_notes(struct rm_cluster_context *context)
{
    struct rm_names counters = { 0 }, skips = { 0 }, silent = { 0 };
    struct rm_findings *warnings = &context->diagnosis->warnings;

    for (size_t i = 0; i < context->run->note_count; i++) {
        const struct rm_note *note = &context->run->notes[i];

        /* A sender notes wrong bytes, but either end may have corrupted them: see failures.c. */
        if (note->kind == RM_NOTE_FINDING && note->finding.kind != RM_ID_DATA_CORRUPT)
            take_finding(context, note);
        else if (note->kind == RM_NOTE_COUNTER)
            take_counter(context, note, &counters);
        else if (note->kind == RM_NOTE_SKIP)
            take_skip(context, note, &skips);
        else if (note->kind == RM_NOTE_SILENT)
            take_silence(context, note, &silent);
        else if (note->kind == RM_NOTE_WARNING && warnings->count < RM_MOST_WARNINGS)
            rm_findings_add_once(warnings, &note->finding);
    }
    take_gaps(context);
    warn_of_counters(context, &counters);
    if (context->run->cut)
        rm_warn(warnings, RM_ID_CUT_RUN,
                "The run ends in the middle of a line, which is left out.");
    rm_names_clear(&counters);
    rm_names_clear(&skips);
    rm_names_clear(&silent);
}
