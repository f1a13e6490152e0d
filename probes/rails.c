/*
 * Measures a host's rails alone, in pairs that share a card, switch or socket, and all together,
 * from the nearest GPU where there is one. Below 90% of the rails' sum, it names the pair that
 * loses most. A port whose counters show a share that is off by a factor of two gets a warning.
 *
 * It then compares a rail for each rank with striping, which cuts each message into a piece for
 * every rail. Both have a busy rank beside each rail, and send from host memory.
 */
#include <math.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "model/model.h"
#include "probes/engine/host_pairs.h"
#include "probes/probe.h"
#include "results/repeats.h"

/* Rails limit each other if together they carry less than this share of what they carry alone. */
static const double full_share = 0.9;

/* A port's share by the counters may differ from its measured share by this factor. */
static const double counter_slack = 2;

static const int64_t striping_sizes[] = { 4 << 10, 64 << 10, 1 << 20, 16 << 20 };

static const char *label(const struct rm_host_pair *pair, size_t i)
{
    return rm_host_nic_label(pair->topology, pair->nics[i]);
}

/* What two of the host pair's rails have in common, or NULL. */
static const char *shared_part(struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                               size_t i, size_t j)
{
    const struct rm_host *host = pair->topology;
    const struct rm_slot *a = &host->nics[pair->nics[i]].slot, *b = &host->nics[pair->nics[j]].slot;
    const struct rm_numa *numa_a = rm_host_numa(host, a->numa),
                         *numa_b = rm_host_numa(host, b->numa);
    struct rm_names *strings = &pairs->session->strings;
    int bridge = rm_host_common_bridge(host, a, b);

    if (a->pci && rm_text_equal(a->pci, b->pci))
        return rm_names_keepf(strings, "the PCIe link of the NIC at %s", a->pci);
    if (bridge >= 0 && host->bridges[bridge].is_switch)
        return "a PCIe switch and its uplink";
    if (numa_a && numa_a == numa_b)
        return rm_names_keepf(strings, "NUMA node %d", a->numa);
    if (numa_a && numa_b && numa_a->socket >= 0 && numa_a->socket == numa_b->socket)
        return rm_names_keepf(strings, "socket %d", numa_a->socket);
    return NULL;
}

static const char *pair_name(struct rm_host_pairs *pairs, const struct rm_host_pair *pair, size_t i,
                             size_t j)
{
    return rm_names_keepf(&pairs->session->strings, "%s+%s", label(pair, i), label(pair, j));
}

static double duration_s(const struct rm_host_pairs *pairs)
{
    return rm_session_duration_s(pairs->session, 0.2, 0.3);
}

/* The peer receives into GPU memory too, so that its host memory is not the bottleneck. */
static void add_rail(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                     struct rm_step *step, size_t i)
{
    struct rm_end from = rm_session_gpu_end(pairs->session, pair->host, pair->nics[i]);
    struct rm_flow flow = rm_host_pair_flow(
        pairs, pair, from, rm_session_large_size(pairs->session, &from), duration_s(pairs));

    flow.to = rm_session_gpu_end(pairs->session, flow.to.host, flow.to.nic);
    step->counted = true;
    rm_step_add(step, flow);
}

static void add_groups(struct rm_host_pairs *pairs, struct rm_host_pair *pair, int repeat)
{
    struct rm_step *step;

    for (size_t i = 0; i < pair->nic_count; i++)
        add_rail(pairs, pair, rm_host_pair_step(pair, RM_VARIANT_ALONE, repeat), i);
    for (size_t i = 0; i < pair->nic_count; i++) {
        for (size_t j = i + 1; j < pair->nic_count; j++) {
            if (!shared_part(pairs, pair, i, j))
                continue;
            step = rm_host_pair_step(pair, RM_VARIANT_PAIR, repeat);
            add_rail(pairs, pair, step, i);
            add_rail(pairs, pair, step, j);
        }
    }
    step = rm_host_pair_step(pair, RM_VARIANT_TOGETHER, repeat);
    step->group = "all";
    for (size_t i = 0; i < pair->nic_count; i++)
        add_rail(pairs, pair, step, i);
}

/*
 * Each rail has a rank, which sends from host memory. Striped, each message is cut into a
 * piece for every rail; one flow then carries the pieces of all the ranks of a NUMA node.
 */
static void add_striping(const struct rm_host_pairs *pairs, struct rm_host_pair *pair,
                         int64_t size_bytes, bool striped, int repeat)
{
    struct rm_step *step =
        rm_host_pair_step(pair, striped ? RM_VARIANT_STRIPED : RM_VARIANT_RAIL_PER_RANK, repeat);
    int64_t piece_bytes = striped ? size_bytes / (int64_t)pair->nic_count : size_bytes;

    step->summed = true;
    step->ranks = step->nics = (int)pair->nic_count;
    step->size_bytes = size_bytes;
    for (size_t rail = 0; rail < pair->nic_count; rail++) {
        for (size_t rank = 0; rank < pair->nic_count; rank++) {
            struct rm_end from = rm_session_end(pairs->session, pair->host, pair->nics[rank]);

            from.nic = pair->nics[rail];
            if (striped ? rm_host_pair_first_on_node(pair, rank) : rank == rail)
                rm_step_add(step,
                            rm_host_pair_flow(pairs, pair, from, piece_bytes, duration_s(pairs)));
        }
    }
}

static size_t striping_size_count(const struct rm_host_pairs *pairs)
{
    return rm_host_pairs_are_software(pairs) ? 2 : RM_COUNT(striping_sizes);
}

/* The usual rate of one host's samples; a NULL `nic` and a size of 0 match any. */
static double rate_of(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                      const char *variant, const char *nic, int64_t size_bytes)
{
    const char *host = pairs->session->testbed->hosts[pair->host].name;
    struct rm_values rates = { 0 };

    for (const struct rm_sample *s = NULL; (s = rm_host_pairs_next(pairs, variant, s));)
        if (rm_text_equal(s->host, host) && (!nic || rm_text_equal(s->nic, nic)) &&
            (!size_bytes || s->size_bytes == size_bytes))
            rm_values_add(&rates, s->bytes_per_s);

    double rate = rm_repeats_median(&rates);

    rm_values_clear(&rates);
    return rate;
}

static double total_of(const struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                       const char *variant)
{
    double total = 0;

    for (size_t i = 0; i < pair->nic_count; i++)
        total += rate_of(pairs, pair, variant, label(pair, i), 0);
    return total;
}

/* Says which pair loses most compared with its rails alone, and how many lose. */
static void describe_pairs(struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                           struct rm_buffer *text)
{
    const char *host = pairs->session->testbed->hosts[pair->host].name;
    double worst = full_share;
    size_t losing = 0, a = 0, b = 0;

    for (size_t i = 0; i < pair->nic_count; i++) {
        for (size_t j = i + 1; j < pair->nic_count; j++) {
            const char *group = pair_name(pairs, pair, i, j);
            double share = rm_rail_pair_fit(pairs->session->run, host, group).share;

            losing += share < full_share;
            if (share < worst)
                worst = share, a = i, b = j;
        }
    }
    if (!losing || !shared_part(pairs, pair, a, b)) {
        rm_buffer_add(text, " No pair of rails explains it, so the whole host is the limit: plan "
                            "with this ceiling.");
        return;
    }
    rm_buffer_printf(text, " %s and %s share %s, and keep %.0f%% when both send", label(pair, a),
                     label(pair, b), shared_part(pairs, pair, a, b), 100 * worst);
    if (losing > 1)
        rm_buffer_printf(text, " (%zu pairs slow each other)", losing);
    rm_buffer_add(text, ": give busy ranks rails that share nothing.");
}

static bool conclude_ceiling(struct rm_host_pairs *pairs, const struct rm_host_pair *pair,
                             struct rm_error *err)
{
    double sum = total_of(pairs, pair, RM_VARIANT_ALONE),
           ceiling = total_of(pairs, pair, RM_VARIANT_TOGETHER);
    struct rm_buffer advice = { 0 };

    if (!rm_host_pairs_are_software(pairs) && ceiling < full_share * sum)
        describe_pairs(pairs, pair, &advice);
    else if (!rm_host_pairs_are_software(pairs))
        rm_buffer_add(&advice, " No shared link limits them: use them all.");

    bool noted =
        rm_host_pairs_conclude(
            pairs, RM_FIGURE_CEILING, (struct rm_interval){ ceiling, NAN, NAN }, err,
            "Together, the %zu rails of %s carry %s, %.0f%% of the sum of their separate rates.%s",
            pair->nic_count, pairs->session->testbed->hosts[pair->host].name,
            rm_show_gbps(ceiling).text, 100 * ceiling / sum, rm_buffer_text(&advice)) &&
        rm_host_pairs_conclude(pairs, RM_FIGURE_SUM_OF_RAILS, (struct rm_interval){ sum, NAN, NAN },
                               err, "One at a time, they add up to %s.", rm_show_gbps(sum).text);

    rm_buffer_clear(&advice);
    return noted;
}

/* The median, over the hosts that ran both, of the striped rate as a share of the other. */
static double striped_share(const struct rm_host_pairs *pairs, int64_t size_bytes)
{
    struct rm_values shares = { 0 };

    for (const struct rm_host_pair *pair = pairs->items; pair < pairs->items + pairs->total; pair++)
        rm_values_add(&shares,
                      rate_of(pairs, pair, RM_VARIANT_STRIPED, NULL, size_bytes) /
                          rate_of(pairs, pair, RM_VARIANT_RAIL_PER_RANK, NULL, size_bytes));
    return rm_values_take_median(&shares);
}

static bool conclude_striping(struct rm_host_pairs *pairs, struct rm_error *err)
{
    struct rm_buffer shares = { 0 };
    bool wins = false;
    double share = NAN;

    for (size_t i = 0; i < striping_size_count(pairs); i++) {
        int64_t size = striping_sizes[i];

        share = striped_share(pairs, size);
        if (isnan(share))
            continue;
        rm_buffer_printf(&shares, "%s%.0f%% at %s", shares.text ? ", " : "", 100 * share,
                         rm_show_size(size).text);
        wins |= share * full_share > 1;
    }

    const char *advice =
        wins ? ": stripe where it gains" : ": where all ranks send at once, do not stripe";
    bool noted = !shares.text ||
                 rm_host_pairs_conclude(
                     pairs, "striping", (struct rm_interval){ share, NAN, NAN }, err,
                     "Compared with a rail for each rank, striping over all rails gives %s%s.",
                     shares.text, rm_host_pairs_are_software(pairs) ? "" : advice);

    rm_buffer_clear(&shares);
    return noted;
}

/* The sample's share of the bytes that its step moved. A step's samples are adjacent. */
static double measured_share(const struct rm_run *run, const struct rm_sample *sample)
{
    const struct rm_sample *first = sample, *end = run->samples + run->sample_count;
    double total = 0;

    while (first > run->samples && first[-1].host == sample->host &&
           first[-1].group == sample->group && first[-1].repeat == sample->repeat)
        first--;
    for (; first < end && first->host == sample->host && first->group == sample->group &&
           first->repeat == sample->repeat;
         first++)
        total += first->bytes_per_s;
    return sample->bytes_per_s / total;
}

static bool check_counters(struct rm_host_pairs *pairs, struct rm_error *err)
{
    static const char *const variants[] = { RM_VARIANT_ALONE, RM_VARIANT_PAIR,
                                            RM_VARIANT_TOGETHER };
    struct rm_note note = rm_note_warning(RM_ID_RAIL_SHARE);
    size_t confirmed = 0;

    for (size_t i = 0; i < RM_COUNT(variants); i++) {
        for (const struct rm_sample *s = NULL; (s = rm_host_pairs_next(pairs, variants[i], s));) {
            double share = measured_share(pairs->session->run, s);

            confirmed += !isnan(s->port_share);
            note.finding.host = s->host;
            note.finding.nic = s->nic;
            if (s->port_share * counter_slack < share || s->port_share > share * counter_slack)
                return rm_session_note(pairs->session, note, err,
                                       "On %s, the counters give %s %.0f%% of the traffic, and the "
                                       "probe sent %.0f%% through it.",
                                       s->host, s->nic, 100 * s->port_share, 100 * share);
        }
    }
    if (!confirmed)
        return rm_host_pairs_skip(pairs, "counters", "Confirming each rail's share",
                                  "the ports have no traffic counters", err);
    return rm_host_pairs_conclude(pairs, "counters", (struct rm_interval){ NAN, NAN, NAN }, err,
                                  "The ports' counters confirm that each rail carried its share.");
}

/* The host pair with the lowest ceiling, or NULL if none was fully measured. */
static const struct rm_host_pair *weakest_pair(const struct rm_host_pairs *pairs)
{
    const struct rm_host_pair *weakest = NULL;
    double least = INFINITY;

    for (size_t i = 0; i < pairs->total; i++) {
        double ceiling = total_of(pairs, &pairs->items[i], RM_VARIANT_TOGETHER);

        if (ceiling < least) {
            least = ceiling;
            weakest = &pairs->items[i];
        }
    }
    return weakest;
}

static void add_site(struct rm_host_pairs *pairs, struct rm_host_pair *pair)
{
    int repeats = rm_session_repeats(pairs->session, 2, 3);

    for (int repeat = 0; repeat < repeats; repeat++)
        add_groups(pairs, pair, repeat);
    for (size_t i = 0; i < striping_size_count(pairs); i++) {
        rm_host_pair_block(pair);
        for (int repeat = 0; repeat < repeats; repeat++)
            for (int striped = 0; striped <= 1; striped++)
                add_striping(pairs, pair, striping_sizes[i], striped, repeat);
    }
}

static bool measure(struct rm_host_pairs *pairs, const void *options, struct rm_error *err)
{
    size_t steps = 0;

    (void)options;
    for (struct rm_host_pair *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        if (pair->nic_count > 1)
            add_site(pairs, pair);
        steps += pair->step_count;
    }
    if (!steps)
        return rm_host_pairs_skip(pairs, "rails", "Rails alone and together",
                                  "the host has one usable NIC", err);
    if (!rm_host_pairs_run_steps(pairs, err))
        return false;

    const struct rm_host_pair *pair = weakest_pair(pairs);

    return !pair || (conclude_ceiling(pairs, pair, err) && conclude_striping(pairs, err) &&
                     check_counters(pairs, err));
}

static bool run(struct rm_session *session, const void *options, struct rm_error *err)
{
    return rm_host_pairs_measure(session, options, measure, err);
}

const struct rm_probe rm_rails_probe = {
    .name = RM_PROBE_RAILS,
    .summary = "a host's real ceiling against the sum of its rails",
    .description =
        "Runs each rail alone, each pair that shares an uplink or a socket, and then all "
        "together, and checks the ports' counters against what was sent. It also compares "
        "striping over all rails with a rail for each rank, by message size.",
    .example = "mpirun -H node1,node2 railmap-probe rails -o runs/rails",
    .run = run,
};
