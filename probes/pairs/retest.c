/* Retests the ports that are still in doubt after a diagnosis of the rounds so far. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/cluster.h"
#include "probes/pairs/pairs_internal.h"

enum { MOST_PASSES = 6, RETESTS = 2, ENOUGH_TESTS = 4, LOOPBACK_RETESTS = 2 };

struct port_state {
    enum rm_health health;
    int retests;
    bool suspect;      /* a finding blames or suspects it, or it has too few results */
    bool no_traffic;   /* its transfers fail */
    bool undecided;    /* the fault is in it or in its only partner */
    bool bad_loopback; /* its loopback test was bad */
    bool busy;         /* in the round that is being made */
};

struct retest {
    struct rm_pairs *pairs;
    struct rm_diagnosis *diagnosis;
    struct port_state *ports; /* by host, then by rail */
    struct rm_names hosts;
    struct rm_random random;
    int next_round;
};

static struct port_state *port_state(const struct retest *retest, size_t host, size_t rail)
{
    return &retest->ports[host * retest->pairs->rail_count + rail];
}

/* The rail of a host's NIC, or rail_count. */
static size_t rail_of(const struct rm_pairs *pairs, size_t host, const char *nic)
{
    const struct rm_host *topology = pairs->session->testbed->hosts[host].topology;
    size_t rail = 0;

    while (rail < pairs->rail_count &&
           !(pairs->rails[rail].present[host] &&
             rm_text_equal(nic, rm_host_nic_label(topology, pairs->rails[rail].ends[host].nic))))
        rail++;
    return rail;
}

static struct port_state *find(const struct retest *retest, struct rm_port_name name)
{
    int host = name.host ? rm_names_find(&retest->hosts, name.host) : -1;
    size_t rail = host < 0 ? 0 : rail_of(retest->pairs, (size_t)host, name.nic);

    return host < 0 || rail == retest->pairs->rail_count ? NULL
                                                         : port_state(retest, (size_t)host, rail);
}

static void count_retests(struct retest *retest, const struct rm_sample *samples, size_t count)
{
    for (const struct rm_sample *sample = samples; count--; sample++) {
        if (!rm_text_equal(sample->variant, RM_VARIANT_RETEST))
            continue;

        struct port_state *port = find(retest, (struct rm_port_name){ sample->host, sample->nic });

        retest->next_round = RM_MAX(retest->next_round, sample->round + 1);
        if (port)
            port->retests++;
    }
}

static void mark_suspect(struct retest *retest, struct rm_port_name name,
                         const struct rm_finding *finding)
{
    const struct rm_diagnosis *diagnosis = retest->diagnosis;

    for (size_t rail = 0; rail < (name.nic ? 1 : diagnosis->rail_count); rail++) {
        struct port_state *port =
            find(retest,
                 (struct rm_port_name){ name.host, name.nic ? name.nic : diagnosis->rails[rail] });

        if (!port || port->health == RM_HEALTH_GOOD)
            continue;
        port->suspect = true;
        port->no_traffic |= finding->bytes_per_s == 0;
        port->undecided |= rm_text_starts(finding->id, "unclear-");
        port->bad_loopback |= rm_text_ends(finding->id, "-loopback");
    }
}

static void diagnose_ports(struct retest *retest)
{
    const struct rm_run *run = retest->pairs->session->run;
    const struct rm_diagnosis *diagnosis = retest->diagnosis = rm_diagnose(run, NULL);
    size_t rails = diagnosis->rail_count;

    retest->ports =
        rm_alloc(retest->pairs->host_count * retest->pairs->rail_count, sizeof(*retest->ports));
    for (size_t i = 0; i < diagnosis->host_count * rails; i++) {
        const struct rm_port_health *health = &diagnosis->ports[i];
        struct port_state *port =
            find(retest,
                 (struct rm_port_name){ diagnosis->hosts[i / rails], diagnosis->rails[i % rails] });

        if (!port)
            continue;
        port->health = health->health;
        port->suspect = health->health == RM_HEALTH_UNTESTED ||
                        (health->health == RM_HEALTH_GOOD && health->tests < ENOUGH_TESTS);
    }
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];

        mark_suspect(retest, (struct rm_port_name){ finding->host, finding->nic }, finding);
        for (size_t j = 0; j < finding->suspect_count; j++)
            mark_suspect(retest, finding->suspects[j], finding);
    }
    count_retests(retest, run->samples, run->sample_count);
    count_retests(retest, run->failures, run->failure_count);
}

/* A healthy port on the same leaf is best, because no uplink is involved. 0 means unusable. */
static int partner_score(const struct retest *retest, size_t host, size_t rail, size_t other)
{
    const struct port_state *port = port_state(retest, other, rail);
    const int *leaves = retest->pairs->rails[rail].leaves;

    if (other == host || port->busy || !rm_pairs_can_connect(retest->pairs, host, other, rail))
        return 0;
    if (port->health == RM_HEALTH_GOOD)
        return 2 + (leaves[other] == leaves[host]);
    return port->health <= RM_HEALTH_SUSPECT;
}

/* The partner's host, or host_count if there is none. */
static size_t choose_partner(struct retest *retest, size_t host, size_t rail)
{
    size_t hosts = retest->pairs->host_count, best = hosts;
    size_t start = rm_random_below(&retest->random, hosts);
    int most = 0;

    for (size_t i = 0; i < hosts && most < 3; i++) {
        int score = partner_score(retest, host, rail, (start + i) % hosts);

        best = score > most ? (start + i) % hosts : best;
        most = RM_MAX(most, score);
    }
    return best;
}

/* `one` and `other` are indexes into retest->ports. */
static void add_transfer(struct retest *retest, struct rm_transfers *transfers, size_t one,
                         size_t other)
{
    size_t rails = retest->pairs->rail_count;

    retest->ports[one].busy = retest->ports[other].busy = true;
    rm_transfers_add(transfers, one / rails, one % rails, other / rails, other % rails);
}

/* Repeats a pair that was bad although both its ends are good with other partners. */
static void repeat_bad_pairs(struct retest *retest, struct rm_transfers *transfers)
{
    for (size_t i = 0; i < retest->diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &retest->diagnosis->findings.items[i];

        if (!rm_text_ends(finding->id, "-pair") || finding->suspect_count != 2)
            continue;

        struct port_state *one = find(retest, finding->suspects[0]);
        struct port_state *other = find(retest, finding->suspects[1]);

        if (one && other && !one->busy && !other->busy && one->retests < 2 * RETESTS)
            add_transfer(retest, transfers, (size_t)(one - retest->ports),
                         (size_t)(other - retest->ports));
    }
}

static void pair_with_healthy_ports(struct retest *retest, struct rm_transfers *transfers)
{
    size_t rails = retest->pairs->rail_count, hosts = retest->pairs->host_count;

    for (size_t i = 0; i < hosts * rails; i++) {
        const struct port_state *port = &retest->ports[i];

        if (!port->suspect || port->busy || port->retests >= RETESTS)
            continue;

        size_t partner = choose_partner(retest, i / rails, i % rails);

        if (partner < hosts)
            add_transfer(retest, transfers, i, partner * rails + i % rails);
    }
}

/* Two ports of a host that pass no traffic on their own rails may have swapped cables. */
static void try_other_rails(struct retest *retest, struct rm_transfers *transfers)
{
    size_t rails = retest->pairs->rail_count, hosts = retest->pairs->host_count;

    for (size_t host = 0; host < hosts; host++) {
        for (size_t to = 0; to < rails; to++) {
            size_t partner =
                port_state(retest, host, to)->no_traffic ? choose_partner(retest, host, to) : hosts;

            for (size_t from = 0; partner < hosts && from < rails; from++)
                if (from != to && port_state(retest, host, from)->no_traffic)
                    rm_transfers_add(transfers, host, from, partner, to);
        }
    }
}

/* Another free rail of the host, healthy if any is; or `rail` itself. */
static size_t choose_neighbour(const struct retest *retest, size_t host, size_t rail)
{
    size_t best = rail;

    for (size_t other = 0; other < retest->pairs->rail_count; other++) {
        const struct port_state *port = port_state(retest, host, other);

        if (other != rail && !port->busy && rm_pairs_can_use(retest->pairs, host, other) &&
            (best == rail || port->health == RM_HEALTH_GOOD))
            best = other;
    }
    return best;
}

/* If the fault may be at either end of a pair, tests each end against another port of its host. */
static void try_neighbours(struct retest *retest, struct rm_transfers *transfers)
{
    size_t rails = retest->pairs->rail_count;

    for (size_t host = 0; host < retest->pairs->host_count; host++) {
        for (size_t rail = 0; rail < rails; rail++) {
            const struct port_state *port = port_state(retest, host, rail);
            size_t other =
                port->undecided && !port->busy ? choose_neighbour(retest, host, rail) : rail;

            if (other != rail)
                add_transfer(retest, transfers, host * rails + rail, host * rails + other);
        }
    }
}

static void repeat_loopbacks(struct retest *retest, struct rm_transfers *transfers)
{
    size_t rails = retest->pairs->rail_count;

    for (size_t i = 0; i < retest->pairs->host_count * rails; i++)
        if (retest->ports[i].bad_loopback)
            add_transfer(retest, transfers, i, i);
}

static void choose_retests(struct retest *retest, struct rm_transfers *transfers)
{
    repeat_bad_pairs(retest, transfers);
    pair_with_healthy_ports(retest, transfers);
}

static bool run_step(struct retest *retest, void (*choose)(struct retest *, struct rm_transfers *),
                     const char *variant, int round, size_t *made, struct rm_error *err)
{
    struct rm_trial labels = { .variant = variant, .round = round, .repeat = -1 };
    bool both_ways = choose == choose_retests || choose == try_neighbours;
    struct rm_transfers transfers = { 0 };

    for (size_t i = 0; i < retest->pairs->host_count * retest->pairs->rail_count; i++)
        retest->ports[i].busy = false;
    /* A resumed run must choose the same partners again, to find their results in the run. */
    retest->random.state = retest->pairs->session->seed + (uint64_t)round;
    choose(retest, &transfers);

    bool ok =
        (both_ways ? rm_pairs_exchange : rm_pairs_send)(retest->pairs, &transfers, labels, err);

    *made = transfers.count;
    free(transfers.items);
    return ok;
}

static bool run_extra_tests(struct retest *retest, struct rm_error *err)
{
    bool ok = true;
    size_t made;

    for (int round = 1; ok && round <= LOOPBACK_RETESTS; round++)
        ok = run_step(retest, repeat_loopbacks, RM_VARIANT_LOOPBACK, round, &made, err);
    return ok && run_step(retest, try_other_rails, RM_VARIANT_CROSS, 0, &made, err) &&
           run_step(retest, try_neighbours, RM_VARIANT_CROSS, 1, &made, err);
}

bool rm_pairs_retest(struct rm_pairs *pairs, struct rm_error *err)
{
    struct retest retest = { .pairs = pairs };
    bool ok = true;
    size_t made = 1;

    for (size_t host = 0; host < pairs->host_count; host++)
        rm_names_add(&retest.hosts, pairs->session->testbed->hosts[host].name);
    for (int pass = 0; ok && made && pass < MOST_PASSES; pass++) {
        diagnose_ports(&retest);
        ok = (pass > 0 || run_extra_tests(&retest, err)) &&
             run_step(&retest, choose_retests, RM_VARIANT_RETEST, retest.next_round, &made, err);
        retest.next_round++;
        rm_diagnosis_destroy(retest.diagnosis);
        free(retest.ports);
    }
    rm_names_clear(&retest.hosts);
    return ok;
}
