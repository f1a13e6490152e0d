/* Transfers that cross no cable, compared with similar ones and with the pass marks. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "diagnosis/copies.h"
#include "results/bins.h"

enum { MARKED_LOOPBACK_BYTES = 8 << 20, HOSTS_FOR_A_RAIL = 3 };

/* The loopback tests in one kind of memory, scaled to the fastest rail. */
struct loopbacks {
    bool gpu;
    struct rm_values *by_port;
    const char **errors; /* by port */
    struct rm_spread spread;
    double mark;
};

static void gather_loopbacks(const struct rm_cluster_context *context, struct loopbacks *loopbacks,
                             const struct rm_sample *samples, size_t count)
{
    for (const struct rm_sample *sample = samples; count--; sample++) {
        if (!sample->loopback || !rm_text_equal(sample->probe, RM_PROBE_PAIRS) ||
            rm_text_equal(rm_memory_kind(sample->memory), "gpu") != loopbacks->gpu)
            continue;

        int port = rm_context_port(context, sample->host, sample->nic);

        if (port < 0 || (sample->error && context->silent[rm_host_of(context, port)]))
            continue;
        if (!sample->error && context->ports[port].lacks_data_direct)
            continue;
        /* Loopback from a distant GPU shows that the port works, but its rate is not the port's. */
        if (!sample->error && loopbacks->gpu && !rm_text_equal(sample->path, "PIX") &&
            !rm_text_equal(sample->path, "PXB")) {
            context->ports[port].looped = true;
            continue;
        }
        if (sample->error)
            loopbacks->errors[port] = sample->error;
        else if (sample->size_bytes != MARKED_LOOPBACK_BYTES)
            loopbacks->mark = NAN;

        const struct rm_port_context *own = &context->ports[port];
        double rate = sample->bytes_per_s;

        /* A loopback avoids the link, so a NIC on a slower link may outrun it. */
        if (context->diagnosis->software && rate > 0)
            rate = 1;
        else if (own->scale < 1)
            rate = RM_MIN(own->link_gbps * 1e9 / 8, rate) / own->scale;

        rm_values_add(&loopbacks->by_port[port], sample->error ? 0 : rate);
    }
}

/* The spread of ports `first`, `first + step` and so on. `ports` counts those with results. */
static struct rm_spread spread_over(const struct rm_cluster_context *context,
                                    const struct loopbacks *loopbacks, size_t first, size_t step,
                                    size_t *ports)
{
    struct rm_values rates = { 0 };

    *ports = 0;
    for (size_t port = first; port < context->port_count; port += step) {
        *ports += loopbacks->by_port[port].count > 0;
        for (size_t i = 0; i < loopbacks->by_port[port].count; i++)
            rm_values_add(&rates, loopbacks->by_port[port].items[i]);
    }

    struct rm_spread spread = rm_spread_of(&rates);

    rm_values_clear(&rates);
    return spread;
}

static bool is_slow(const struct rm_cluster_context *context, const struct loopbacks *loopbacks,
                    double rate, double usual, size_t repeats)
{
    double drop = context->diagnosis->basis.marks.least_drop;
    const struct rm_spread *spread = &loopbacks->spread;

    if (usual >= loopbacks->mark && rate < rm_surely_below(loopbacks->mark, spread, repeats))
        return true;
    return rate < usual * (1 - drop) && rate < rm_surely_below(usual, spread, repeats);
}

static void judge_loopback(struct rm_cluster_context *context, const struct loopbacks *loopbacks,
                           int port, double usual)
{
    struct rm_port_name name = rm_context_port_name(context, port);
    double rate = rm_median(loopbacks->by_port[port].items, loopbacks->by_port[port].count);
    struct rm_port_context *own = &context->ports[port];
    size_t repeats = loopbacks->by_port[port].count;
    double scale = own->scale;
    struct rm_finding *finding;

    own->looped |= rate > 0;
    own->loopback_is_slow |=
        rate == 0 || is_slow(context, loopbacks, rate, usual, (repeats + 1) / 2);
    if (!context->diagnosis->software || rate == 0)
        own->loopback_bytes_per_s = rate * scale;
    if (own->loopback_is_slow && repeats <= RM_RETESTS_TO_CONFIRM)
        rm_ask_retest(context, port, port, RM_RETEST_DOUBT);
    if (rate == 0) {
        rm_cluster_report(context, RM_ID_FAILED_LOOPBACK, name.host, name.nic,
                          "%s %s cannot send to itself.", name.host, name.nic)
            ->evidence = rm_names_keep(&context->diagnosis->strings, loopbacks->errors[port]);
    } else if (is_slow(context, loopbacks, rate, usual, (repeats + 1) / 2)) {
        bool sure = repeats > 1; /* one slow result may be a stray dip */

        finding = rm_cluster_report(
            context, sure ? RM_ID_SLOW_LOOPBACK : RM_ID_DOUBTFUL_PORT, sure ? name.host : NULL,
            sure ? name.nic : NULL,
            "%s %s reaches %s when it sends to itself, against the usual %s%s.", name.host,
            name.nic, rm_show_gbps(rate * scale).text, rm_show_gbps(usual * scale).text,
            rate < loopbacks->mark
                ? RM_TEXT(context, " and a pass mark of %s", rm_show_gbps(loopbacks->mark).text)
                : "");
        finding->bytes_per_s = rate * scale;
        finding->expected_bytes_per_s = usual * scale;
        if (!sure)
            rm_finding_suspect(finding, name);
    }
}

/* If a whole rail is slow, its ports are compared with each other, and no host is blamed. */
static void judge_rail(struct rm_cluster_context *context, const struct loopbacks *loopbacks,
                       size_t rail)
{
    size_t rails = context->rails.count, ports;
    double own = spread_over(context, loopbacks, rail, rails, &ports).usual;
    double usual = loopbacks->spread.usual;

    if (ports >= RM_MAX(HOSTS_FOR_A_RAIL, context->hosts.count / 2) && isnan(own) &&
        context->tests.count)
        return;
    if (ports >= HOSTS_FOR_A_RAIL && is_slow(context, loopbacks, own, usual, ports))
        usual = own;
    for (size_t port = rail; port < context->port_count; port += rails)
        if (loopbacks->by_port[port].count)
            judge_loopback(context, loopbacks, (int)port, usual);
    if (usual < loopbacks->mark && loopbacks->spread.usual >= loopbacks->mark)
        rm_cluster_report(
            context, RM_ID_LOOPBACK_BELOW_MARK, NULL, context->rails.items[rail],
            "On every host, %s reaches about %s when it sends to itself, below the pass "
            "mark of %s.",
            context->rails.items[rail], rm_show_gbps(usual).text,
            rm_show_gbps(loopbacks->mark).text);
}

static void judge_loopbacks(struct rm_cluster_context *context, bool gpu)
{
    const struct rm_diagnosis *diagnosis = context->diagnosis;
    struct loopbacks loopbacks = {
        .gpu = gpu,
        .by_port = rm_alloc(context->port_count, sizeof(*loopbacks.by_port)),
        .errors = rm_alloc(context->port_count, sizeof(*loopbacks.errors)),
        .mark = gpu && !diagnosis->software ? diagnosis->basis.marks.loopback_gbps * 1e9 / 8 : NAN,
    };
    size_t ports;

    gather_loopbacks(context, &loopbacks, context->run->samples, context->run->sample_count);
    gather_loopbacks(context, &loopbacks, context->run->failures, context->run->failure_count);
    loopbacks.spread = spread_over(context, &loopbacks, 0, 1, &ports);
    if (loopbacks.spread.usual < rm_surely_below(loopbacks.mark, &loopbacks.spread, ports)) {
        struct rm_finding *finding = rm_cluster_report(
            context, RM_ID_LOOPBACK_BELOW_MARK, NULL, NULL,
            "A NIC that sends to itself in GPU memory usually reaches %s, below the pass mark of "
            "%s.",
            rm_show_gbps(loopbacks.spread.usual).text, rm_show_gbps(loopbacks.mark).text);

        finding->bytes_per_s = loopbacks.spread.usual;
        finding->expected_bytes_per_s = loopbacks.mark;
    }
    for (size_t rail = 0; ports && rail < context->rails.count; rail++)
        judge_rail(context, &loopbacks, rail);
    for (size_t port = 0; port < context->port_count; port++)
        rm_values_clear(&loopbacks.by_port[port]);
    free(loopbacks.by_port);
    free((void *)loopbacks.errors);
}

static void judge_copies(struct rm_cluster_context *context)
{
    struct rm_findings *found = &context->diagnosis->findings;
    struct rm_names noted = { 0 };
    bool gap = false, concluded = false;

    for (size_t i = 0; i < context->run->note_count; i++) {
        const struct rm_note *note = &context->run->notes[i];

        if (!rm_text_equal(note->probe, RM_PROBE_PEER))
            continue;
        gap |= note->kind == RM_NOTE_GAP;
        /* The probe notes its faults after its retests, and only wrong bytes at once. */
        concluded |= note->kind == RM_NOTE_SUMMARY ||
                     (note->kind == RM_NOTE_FINDING && note->finding.kind != RM_ID_DATA_CORRUPT);
    }

    /* An interrupted probe has not retested its slow routes, so only the pass marks apply. */
    struct rm_copies copies =
        rm_copies_judge(context->run, concluded || !gap, &context->diagnosis->basis.marks);

    /* The probe's notes, and what the groups say of the topology, are already findings. */
    for (size_t i = 0; i < found->count; i++)
        rm_names_addf(&noted, "%s\n%s", found->items[i].id, rm_or_empty(found->items[i].host));
    for (size_t i = 0; i < copies.findings.count; i++) {
        const struct rm_finding *finding = &copies.findings.items[i];

        if (finding->severity == RM_SEVERITY_FAIL &&
            rm_names_findf(&noted, "%s\n%s", finding->id, rm_or_empty(finding->host)) < 0)
            rm_findings_add(found, finding);
    }
    rm_copies_clear(&copies);
    rm_names_clear(&noted);
}

void rm_find_slow_intra_node(struct rm_cluster_context *context)
{
    judge_loopbacks(context, true);
    judge_loopbacks(context, false);
    judge_copies(context);
}
