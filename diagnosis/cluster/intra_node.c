/* Transfers that cross no cable, against their like and the machine's pass marks. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/cluster/cluster_internal.h"

enum { MARKED_LOOPBACK_BYTES = 8 << 20, LEAST_COPY_BYTES = 16 << 20, HOSTS_FOR_A_RAIL = 3 };

static bool in_gpu(const char *memory)
{
    return memory && rm_text_starts(memory, "gpu");
}

static double median(const struct rm_values *values)
{
    return rm_median(values->items, values->count);
}

/* Noise alone must not fail a sound device whose rate lies just above its mark. */
static double surely_below(double level, const struct rm_spread *spread, size_t repeats)
{
    return level * (1 - fmin(RM_SURE_DEVIATIONS * spread->cautious / sqrt(fmax(repeats, 1)), 0.5));
}

static void tell_all_below(struct rm_cluster_context *context, enum rm_finding_id id,
                           const char *what, double usual, double mark,
                           struct rm_shown (*show)(double))
{
    struct rm_finding *finding = rm_cluster_report(
        context, id, NULL, NULL, "%s usually reaches %s, below the pass mark of %s.", what,
        show(usual).text, show(mark).text);

    finding->bytes_per_s = usual;
    finding->expected_bytes_per_s = mark;
}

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
            in_gpu(sample->memory) != loopbacks->gpu)
            continue;

        int port = rm_context_port(context, sample->host, sample->nic);

        if (port < 0 || (sample->error && context->silent[rm_host_of(context, port)]))
            continue;
        /* A GPU that is far from the NIC shows that GPUDirect works, and nothing of the port. */
        if (!sample->error && loopbacks->gpu && !rm_text_equal(sample->path, "PIX") &&
            !rm_text_equal(sample->path, "PXB")) {
            context->ports[port].looped = true;
            continue;
        }
        if (sample->error)
            loopbacks->errors[port] = sample->error;
        else if (sample->size_bytes != MARKED_LOOPBACK_BYTES)
            loopbacks->mark = NAN;

        double rate = context->diagnosis->software && sample->bytes_per_s > 0
                          ? 1
                          : sample->bytes_per_s / context->rail_scales[rm_rail_of(context, port)];

        rm_values_add(&loopbacks->by_port[port], sample->error ? 0 : rate);
    }
}

/* Over the ports from `first` on, `step` apart. */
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

    if (usual >= loopbacks->mark && rate < surely_below(loopbacks->mark, spread, repeats))
        return true;
    return rate < usual * (1 - drop) && rate < surely_below(usual, spread, repeats);
}

static void judge_loopback(struct rm_cluster_context *context, const struct loopbacks *loopbacks,
                           int port, double usual)
{
    struct rm_port_name name = rm_context_port_name(context, port);
    double rate = median(&loopbacks->by_port[port]);
    double scale = context->rail_scales[rm_rail_of(context, port)];
    struct rm_finding *finding;

    context->ports[port].looped |= rate > 0;
    if (rate == 0) {
        rm_cluster_report(context, RM_ID_FAILED_LOOPBACK, name.host, name.nic,
                          "%s %s cannot send to itself.", name.host, name.nic)
            ->evidence = rm_names_keep(&context->diagnosis->strings, loopbacks->errors[port]);
    } else if (is_slow(context, loopbacks, rate, usual, (loopbacks->by_port[port].count + 1) / 2)) {
        finding = rm_cluster_report(
            context, RM_ID_SLOW_LOOPBACK, name.host, name.nic,
            "%s %s reaches %s when it sends to itself, against the usual %s%s.", name.host,
            name.nic, rm_show_gbps(rate * scale).text, rm_show_gbps(usual * scale).text,
            rate < loopbacks->mark
                ? RM_TEXT(context, " and a pass mark of %s", rm_show_gbps(loopbacks->mark).text)
                : "");
        finding->bytes_per_s = rate * scale;
        finding->expected_bytes_per_s = usual * scale;
    }
}

/* Where a whole rail is slow, no single host is to blame, and its pair tests name the rail. */
static void judge_rail(struct rm_cluster_context *context, const struct loopbacks *loopbacks,
                       size_t rail)
{
    size_t rails = context->rails.count, ports;
    double own = spread_over(context, loopbacks, rail, rails, &ports).usual;
    double usual = loopbacks->spread.usual;

    if (ports >= RM_MAX(HOSTS_FOR_A_RAIL, context->hosts.count / 2) && isnan(own) &&
        context->test_count)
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
    if (loopbacks.spread.usual < surely_below(loopbacks.mark, &loopbacks.spread, ports))
        tell_all_below(context, RM_ID_LOOPBACK_BELOW_MARK,
                       "A NIC that sends to itself in GPU memory", loopbacks.spread.usual,
                       loopbacks.mark, rm_show_gbps);
    for (size_t rail = 0; ports && rail < context->rails.count; rail++)
        judge_rail(context, &loopbacks, rail);
    for (size_t port = 0; port < context->port_count; port++)
        rm_values_clear(&loopbacks.by_port[port]);
    free(loopbacks.by_port);
    free((void *)loopbacks.errors);
}

/* For each GPU, or each pair of GPUs, the fastest of its large copies. Returns their number. */
static size_t gather_copies(const struct rm_run *run, bool from_gpu, const struct rm_sample **best)
{
    struct rm_names routes = { 0 };

    for (size_t i = 0; i < run->sample_count; i++) {
        const struct rm_sample *sample = &run->samples[i];

        if (!rm_text_equal(sample->probe, RM_PROBE_PEER) || !sample->host || !sample->memory ||
            sample->size_bytes < LEAST_COPY_BYTES || !(sample->bytes_per_s > 0) ||
            !in_gpu(sample->peer_memory) || in_gpu(sample->memory) != from_gpu)
            continue;

        char *key = rm_format("%s\n%s\n%s", sample->host, from_gpu ? sample->memory : "",
                              sample->peer_memory);
        size_t route = (size_t)rm_names_add(&routes, key);

        if (!best[route] || sample->bytes_per_s > best[route]->bytes_per_s)
            best[route] = sample;
        free(key);
    }

    size_t count = routes.count;

    rm_names_clear(&routes);
    return count;
}

static void judge_copies(struct rm_cluster_context *context, bool from_gpu, double mark)
{
    const struct rm_sample **copies = rm_alloc(context->run->sample_count, sizeof(*copies));
    size_t count = isnan(mark) ? 0 : gather_copies(context->run, from_gpu, copies);
    struct rm_values rates = { 0 };
    struct rm_names told = { 0 };

    /* One finding a host is enough, and the probe's own already names every slow pair. */
    for (size_t i = 0; from_gpu && i < context->run->note_count; i++)
        if (context->run->notes[i].finding.host &&
            context->run->notes[i].finding.kind == RM_ID_PEER_SLOW)
            rm_names_add(&told, context->run->notes[i].finding.host);
    for (size_t i = 0; i < count; i++)
        rm_values_add(&rates, copies[i]->bytes_per_s);

    struct rm_spread spread = rm_spread_of(&rates);
    bool all_below = spread.usual < surely_below(mark, &spread, count);

    if (all_below)
        tell_all_below(context, RM_ID_COPY_BELOW_MARK,
                       from_gpu ? "A copy between GPUs" : "A copy from the host to a GPU",
                       spread.usual, mark, rm_show_bandwidth);
    for (size_t i = 0; !all_below && i < count; i++) {
        const struct rm_sample *best = copies[i];

        if (best->bytes_per_s >= surely_below(mark, &spread, 1) ||
            rm_names_find(&told, best->host) >= 0)
            continue;
        rm_names_add(&told, best->host);

        struct rm_finding *finding = rm_cluster_report(
            context, from_gpu ? RM_ID_SLOW_GPU_TO_GPU : RM_ID_SLOW_HOST_TO_GPU, best->host, NULL,
            "On %s, a copy from %s to %s reaches %s, below the pass mark of %s.", best->host,
            best->memory, best->peer_memory, rm_show_bandwidth(best->bytes_per_s).text,
            rm_show_bandwidth(mark).text);

        finding->bytes_per_s = best->bytes_per_s;
        finding->expected_bytes_per_s = mark;
    }
    rm_values_clear(&rates);
    rm_names_clear(&told);
    free((void *)copies);
}

void rm_find_slow_intra_node(struct rm_cluster_context *context)
{
    const struct rm_marks *marks = &context->diagnosis->basis.marks;

    judge_loopbacks(context, true);
    judge_loopbacks(context, false);
    judge_copies(context, false, marks->host_to_gpu_gb_per_s * 1e9);
    judge_copies(context, true, marks->gpu_to_gpu_gb_per_s * 1e9);
}
