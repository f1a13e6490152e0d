/* Runs the retests that a diagnosis asks for, with the fabric quiet and on fresh QPs. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/cluster.h"
#include "probes/pairs/pairs_internal.h"
#include "topologies/fabric.h"

/* Retests that only sample slow routes are made in the first rounds, as far as they fit. */
enum { MOST_ROUNDS = 20, ROUNDS_WITH_SAMPLES = 2, PROLOG_ROUNDS = 3 };

/* Where the leaves are unknown, so many hosts are taken to share one. */
enum { HOSTS_FOR_A_TRANSFER = 16 };

struct port_state {
    enum rm_health health;
    bool no_traffic; /* its transfers fail */
    double bytes_per_s;
    bool busy; /* in the round that is being made */
};

struct retest {
    struct rm_pairs *pairs;
    struct rm_diagnosis *diagnosis;
    struct port_state *ports; /* by host, then by rail */
    size_t port_count;
    bool *busy_leaves;
    size_t *taken_hosts; /* by rail: how many hosts' links the round may use, where leaves are
                            unknown */
    struct rm_names hosts;
    struct rm_random random;
    struct rm_transfers transfers;
    int round;
};

static const struct rm_nic *nic_of(const struct rm_pairs *pairs, size_t host, size_t rail)
{
    return &pairs->session->testbed->hosts[host].topology->nics[pairs->rails[rail].ends[host].nic];
}

/* An index into retest->ports, or port_count. */
static size_t find(const struct retest *retest, struct rm_port_name name)
{
    const struct rm_pairs *pairs = retest->pairs;
    int host = name.host ? rm_names_find(&retest->hosts, name.host) : -1;

    for (size_t rail = 0; host >= 0 && rail < pairs->rail_count; rail++)
        if (pairs->rails[rail].present[host] &&
            rm_text_equal(name.nic, rm_host_nic_label(pairs->session->testbed->hosts[host].topology,
                                                      pairs->rails[rail].ends[host].nic)))
            return (size_t)host * pairs->rail_count + rail;
    return retest->port_count;
}

static int next_round(const struct rm_sample *samples, size_t count)
{
    int round = 0;

    for (const struct rm_sample *sample = samples; count--; sample++)
        if (rm_text_equal(sample->variant, RM_VARIANT_RETEST))
            round = RM_MAX(round, sample->round + 1);
    return round;
}

static void diagnose(struct retest *retest)
{
    rm_diagnosis_destroy(retest->diagnosis);
    retest->diagnosis = rm_diagnose(retest->pairs->session->run, NULL);

    const struct rm_diagnosis *diagnosis = retest->diagnosis;
    size_t rails = diagnosis->rail_count;

    for (size_t i = 0; i < diagnosis->host_count * rails; i++) {
        struct rm_port_name name = { diagnosis->hosts[i / rails], diagnosis->ports[i].nic };

        retest->ports[find(retest, name)] =
            (struct port_state){ diagnosis->ports[i].health, diagnosis->ports[i].bytes_per_s == 0,
                                 diagnosis->ports[i].bytes_per_s };
    }
}

/*
 * Takes the links between switches for a transfer, unless the round has them in use. Where they
 * are unknown, the retest of a route takes its whole rail, and that of a port a share of it.
 */
static bool take_links(struct retest *retest, size_t host, size_t other, size_t rail, bool of_route)
{
    const int *leaves = retest->pairs->rails[rail].leaves;
    size_t hosts = retest->pairs->host_count, *taken = &retest->taken_hosts[rail];

    if (leaves[host] < 0 || leaves[other] < 0) {
        if (*taken >= (of_route ? 1 : hosts))
            return false;
        *taken += of_route ? hosts : HOSTS_FOR_A_TRANSFER;
    } else if (leaves[host] != leaves[other]) {
        if (retest->busy_leaves[leaves[host]] || retest->busy_leaves[leaves[other]])
            return false;
        retest->busy_leaves[leaves[host]] = retest->busy_leaves[leaves[other]] = true;
    }
    return true;
}

/* A healthy port with as fast a link is best, and on the same leaf. 0 means unusable. */
static int partner_score(const struct retest *retest, size_t host, size_t rail, size_t other)
{
    const struct rm_pairs *pairs = retest->pairs;
    const struct port_state *port = &retest->ports[other * pairs->rail_count + rail];

    if (other == host || port->busy || port->health > RM_HEALTH_SLOW ||
        !rm_pairs_can_connect(pairs, host, other, rail))
        return 0;
    if (port->health == RM_HEALTH_SLOW)
        return retest->ports[host * pairs->rail_count + rail].health == RM_HEALTH_SLOW;
    return 2 + 4 * (port->health == RM_HEALTH_GOOD) +
           2 * !(nic_of(pairs, other, rail)->gbps < nic_of(pairs, host, rail)->gbps) +
           (pairs->rails[rail].leaves[other] == pairs->rails[rail].leaves[host]);
}

/* The partner's host, or host_count if there is none. */
static size_t choose_partner(struct retest *retest, size_t host, size_t rail)
{
    enum { BEST_SCORE = 9, NEIGHBOURS = 3 };
    size_t hosts = retest->pairs->host_count, best = hosts;
    size_t start = rm_random_below(&retest->random, hosts);
    int most = 0;

    /* As its ring does, a prolog keeps to neighbours where the leaves are unknown. */
    if (retest->pairs->prolog && retest->pairs->rails[rail].leaves[host] < 0)
        start = host + NEIGHBOURS * hosts - NEIGHBOURS + start % (2 * (size_t)NEIGHBOURS);
    for (size_t i = 0; i < hosts && most < BEST_SCORE; i++) {
        int score = partner_score(retest, host, rail, (start + i) % hosts);

        best = score > most ? (start + i) % hosts : best;
        most = RM_MAX(most, score);
    }
    return best;
}

/* `one` and `other` are indexes into retest->ports. */
static void add_transfer(struct retest *retest, size_t one, size_t other)
{
    size_t rails = retest->pairs->rail_count;

    retest->ports[one].busy = retest->ports[other].busy = true;
    rm_transfers_add(&retest->transfers, one / rails, one % rails, other / rails, other % rails);
}

/*
 * A prolog does not wait for a dead port again. It retests a healthy port only if a bad partner
 * has hidden its rate in one direction.
 */
static bool is_spared(const struct retest *retest, size_t port, enum rm_retest_need need)
{
    const struct rm_pairs *pairs = retest->pairs;
    const struct port_state *state = &retest->ports[port];
    const struct rm_best_rates *best =
        &pairs->rails[port % pairs->rail_count].best[port / pairs->rail_count];
    double own = retest->diagnosis->software ? 0 : 0.98 * state->bytes_per_s;

    return pairs->prolog && (state->health == RM_HEALTH_DEAD ||
                             (need == RM_RETEST_LOOK && best->sent > own && best->received > own));
}

static void add_retest(struct retest *retest, const struct rm_wanted_retest *wanted)
{
    size_t rails = retest->pairs->rail_count, port = find(retest, wanted->port);
    size_t host = port / rails, rail = port % rails;

    if (port == retest->port_count || retest->ports[port].busy ||
        is_spared(retest, port, wanted->need))
        return;

    size_t other = wanted->partner.host ? find(retest, wanted->partner) / rails
                                        : choose_partner(retest, host, rail);
    bool of_route = wanted->need == RM_RETEST_ROUTE || wanted->need == RM_RETEST_SAMPLE;

    if (other < retest->pairs->host_count && other != host &&
        !retest->ports[other * rails + rail].busy &&
        rm_pairs_can_connect(retest->pairs, host, other, rail) &&
        take_links(retest, host, other, rail, of_route))
        add_transfer(retest, port, other * rails + rail);
}

static void choose_retests(struct retest *retest)
{
    const struct rm_diagnosis *diagnosis = retest->diagnosis;
    enum rm_retest_need last =
        retest->round < ROUNDS_WITH_SAMPLES ? RM_RETEST_SAMPLE : RM_RETEST_LOOK;

    for (enum rm_retest_need need = RM_RETEST_DOUBT; need <= last; need++)
        for (size_t i = 0; i < diagnosis->retest_count; i++)
            if (diagnosis->retests[i].need == need)
                add_retest(retest, &diagnosis->retests[i]);
}

static void repeat_loopbacks(struct retest *retest)
{
    for (size_t i = 0; i < retest->diagnosis->retest_count; i++) {
        size_t port = find(retest, retest->diagnosis->retests[i].port);

        if (port < retest->port_count && !retest->ports[port].busy &&
            !is_spared(retest, port, RM_RETEST_CONFIRM) &&
            port == find(retest, retest->diagnosis->retests[i].partner))
            add_transfer(retest, port, port);
    }
}

/* Two ports of a host that pass no traffic on their own rails may have swapped cables. */
static void try_other_rails(struct retest *retest)
{
    size_t rails = retest->pairs->rail_count, hosts = retest->pairs->host_count;

    for (size_t to = 0; !retest->pairs->prolog && to < retest->port_count; to++) {
        size_t host = to / rails;
        size_t partner =
            retest->ports[to].no_traffic ? choose_partner(retest, host, to % rails) : hosts;

        for (size_t from = host * rails; partner < hosts && from < (host + 1) * rails; from++)
            if (from != to && retest->ports[from].no_traffic)
                rm_transfers_add(&retest->transfers, host, from % rails, partner, to % rails);
    }
}

/* With two hosts, a fault may be at either end: tests each against another port of its host. */
static void try_neighbours(struct retest *retest)
{
    size_t rails = retest->pairs->rail_count;

    for (size_t port = 0; retest->pairs->host_count == 2 && port < retest->port_count; port++) {
        size_t host = port / rails, best = port;

        if (retest->ports[port].health != RM_HEALTH_SUSPECT || retest->ports[port].busy)
            continue;
        for (size_t other = host * rails; other < (host + 1) * rails; other++)
            if (other != port && !retest->ports[other].busy &&
                rm_pairs_can_use(retest->pairs, host, other % rails) &&
                (best == port || retest->ports[other].health == RM_HEALTH_GOOD))
                best = other;
        if (best != port)
            add_transfer(retest, port, best);
    }
}

/* Counts its transfers in `made`. */
static bool run_step(struct retest *retest, void (*choose)(struct retest *), const char *variant,
                     int round, size_t *made, struct rm_error *err)
{
    struct rm_pairs *pairs = retest->pairs;
    const struct rm_fabric *fabric = pairs->session->fabric;
    struct rm_trial labels = { .variant = variant, .round = round, .repeat = -1 };
    bool both_ways = choose == choose_retests || choose == try_neighbours;

    for (size_t i = 0; i < retest->port_count; i++)
        retest->ports[i].busy = false;
    retest->busy_leaves = rm_alloc(fabric ? fabric->switch_count : 0, sizeof(bool));
    retest->taken_hosts = rm_alloc(pairs->rail_count, sizeof(*retest->taken_hosts));
    retest->transfers.count = 0;
    /* A resumed run must choose the same partners again, to find their results in the run. */
    retest->random.state = pairs->session->seed + (uint64_t)round;
    choose(retest);
    free(retest->busy_leaves);
    free(retest->taken_hosts);
    *made += retest->transfers.count;
    return !retest->transfers.count || (rm_session_release(pairs->session, err) &&
                                        (both_ways ? rm_pairs_exchange : rm_pairs_send)(
                                            pairs, &retest->transfers, labels, err));
}

static void note_collisions(struct rm_pairs *pairs, const struct rm_diagnosis *diagnosis)
{
    const struct rm_findings *findings = &diagnosis->findings;

    pairs->collides = diagnosis->collides;
    for (size_t i = 0; i < findings->count; i++)
        for (size_t rail = 0;
             findings->items[i].kind == RM_ID_UNEVEN_RAIL && rail < pairs->rail_count; rail++)
            pairs->rails[rail].uneven |=
                rm_text_equal(findings->items[i].nic, pairs->rails[rail].name);
}

/* Whether a port is slow over its cable alone, and no host is known to share its leaf. */
static bool may_be_routes(const struct retest *retest, size_t port)
{
    const struct rm_pairs *pairs = retest->pairs;
    const struct rm_rail *rail = &pairs->rails[port % pairs->rail_count];
    const struct port_state *state = &retest->ports[port];
    size_t host = port / pairs->rail_count;
    double looped = rail->best[host].looped;

    if ((state->health != RM_HEALTH_SLOW && state->health != RM_HEALTH_SUSPECT) ||
        state->no_traffic || (looped > 0 && looped < 1.1 * state->bytes_per_s))
        return false;
    for (size_t other = 0; rail->leaves[host] >= 0 && other < pairs->host_count; other++)
        if (other != host && rail->leaves[other] == rail->leaves[host])
            return false;
    return true;
}

/* A prolog leaves its doubts open when its time is up, but never a fault unconfirmed. */
static bool is_out_of_time(const struct retest *retest, int pass)
{
    const struct rm_testbed *testbed = retest->pairs->session->testbed;

    return retest->pairs->prolog && pass >= PROLOG_ROUNDS &&
           retest->diagnosis->verdict != RM_CLUSTER_FAIL &&
           testbed->ops->clock_s(testbed) > RM_PROLOG_S - 1.5;
}

bool rm_pairs_retest(struct rm_pairs *pairs, struct rm_error *err)
{
    const struct rm_run *run = pairs->session->run;
    struct retest retest = { .pairs = pairs,
                             .port_count = pairs->host_count * pairs->rail_count,
                             .round = RM_MAX(next_round(run->samples, run->sample_count),
                                             next_round(run->failures, run->failure_count)) };
    bool ok = true;
    size_t made = 1;

    retest.ports = rm_alloc(retest.port_count + 1, sizeof(*retest.ports));
    for (size_t host = 0; host < pairs->host_count; host++)
        rm_names_add(&retest.hosts, pairs->session->testbed->hosts[host].name);
    for (int pass = 0; ok && made && pass < MOST_ROUNDS; pass++, retest.round++) {
        made = 0;
        diagnose(&retest);
        if (is_out_of_time(&retest, pass))
            break;
        ok = run_step(&retest, repeat_loopbacks, RM_VARIANT_LOOPBACK, pass + 1, &made, err) &&
             (pass > 0 || (run_step(&retest, try_other_rails, RM_VARIANT_CROSS, 0, &made, err) &&
                           run_step(&retest, try_neighbours, RM_VARIANT_CROSS, 1, &made, err))) &&
             run_step(&retest, choose_retests, RM_VARIANT_RETEST, retest.round, &made, err) &&
             (!made || rm_pairs_check_counters(pairs, err));
    }
    for (size_t i = 0; retest.diagnosis->verdict == RM_CLUSTER_FAIL && i < retest.port_count; i++)
        pairs->may_be_routes |= may_be_routes(&retest, i);
    note_collisions(pairs, retest.diagnosis);
    rm_diagnosis_destroy(retest.diagnosis);
    free(retest.ports);
    free(retest.transfers.items);
    rm_names_clear(&retest.hosts);
    return ok;
}
