/* A second look at the ports that the diagnosis of the rounds so far leaves in doubt. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/cluster.h"
#include "probes/pairs/pairs_internal.h"

enum { MOST_PASSES = 6, RETESTS = 2, ENOUGH_TESTS = 4, LOOPBACK_RETESTS = 2 };

struct standing {
    enum rm_health health;
    int retests;
    bool doubted;    /* a finding blames or suspects it, or it has too few results */
    bool mute;       /* its transfers fail */
    bool undecided;  /* it cannot be told from its only partner */
    bool bad_inside; /* its loopback test was bad */
    bool busy;       /* in the round that is being made */
};

struct review {
    struct rm_pairs *pairs;
    struct rm_diagnosis *diagnosis;
    struct standing *ports; /* by host, then by rail */
    struct rm_names hosts;
    struct rm_random random;
    int next_round;
};

static struct standing *standing(const struct review *review, size_t host, size_t rail)
{
    return &review->ports[host * review->pairs->rail_count + rail];
}

/* The rail of a host's NIC, or rail_count. */
static size_t rail_of(const struct rm_pairs *pairs, size_t host, const char *nic)
{
    const struct rm_host *topology = pairs->session->testbed->hosts[host].topology;
    size_t rail = 0;

    while (rail < pairs->rail_count &&
           !(pairs->rails[rail].held[host] &&
             rm_text_equal(nic, rm_host_nic_label(topology, pairs->rails[rail].ends[host].nic))))
        rail++;
    return rail;
}

static struct standing *find(const struct review *review, struct rm_port_name name)
{
    int host = name.host ? rm_names_find(&review->hosts, name.host) : -1;
    size_t rail = host < 0 ? 0 : rail_of(review->pairs, (size_t)host, name.nic);

    return host < 0 || rail == review->pairs->rail_count ? NULL
                                                         : standing(review, (size_t)host, rail);
}

static void count_retests(struct review *review, const struct rm_sample *samples, size_t count)
{
    for (const struct rm_sample *sample = samples; count--; sample++) {
        if (!rm_text_equal(sample->variant, RM_VARIANT_RETEST))
            continue;

        struct standing *port = find(review, (struct rm_port_name){ sample->host, sample->nic });

        review->next_round = RM_MAX(review->next_round, sample->round + 1);
        if (port)
            port->retests++;
    }
}

static void doubt(struct review *review, struct rm_port_name name, const struct rm_finding *finding)
{
    const struct rm_diagnosis *diagnosis = review->diagnosis;

    for (size_t rail = 0; rail < (name.nic ? 1 : diagnosis->rail_count); rail++) {
        struct standing *port =
            find(review,
                 (struct rm_port_name){ name.host, name.nic ? name.nic : diagnosis->rails[rail] });

        if (!port || port->health == RM_HEALTH_GOOD)
            continue;
        port->doubted = true;
        port->mute |= finding->bytes_per_s == 0;
        port->undecided |= rm_text_starts(finding->id, "unclear-");
        port->bad_inside |= rm_text_ends(finding->id, "-loopback");
    }
}

static void take_stock(struct review *review)
{
    const struct rm_run *run = review->pairs->session->run;
    const struct rm_diagnosis *diagnosis = review->diagnosis = rm_diagnose(run, NULL);
    size_t rails = diagnosis->rail_count;

    review->ports =
        rm_alloc(review->pairs->host_count * review->pairs->rail_count, sizeof(*review->ports));
    for (size_t i = 0; i < diagnosis->host_count * rails; i++) {
        const struct rm_port_health *health = &diagnosis->ports[i];
        struct standing *port = find(review, (struct rm_port_name){ diagnosis->hosts[i / rails],
                                                                    diagnosis->rails[i % rails] });

        if (!port)
            continue;
        port->health = health->health;
        port->doubted = health->health == RM_HEALTH_UNTESTED ||
                        (health->health == RM_HEALTH_GOOD && health->tests < ENOUGH_TESTS);
    }
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];

        doubt(review, (struct rm_port_name){ finding->host, finding->nic }, finding);
        for (size_t j = 0; j < finding->suspect_count; j++)
            doubt(review, finding->suspects[j], finding);
    }
    count_retests(review, run->samples, run->sample_count);
    count_retests(review, run->failures, run->failure_count);
}

/* A sound port on the same leaf is best, for nothing else is then in the way. 0 is no partner. */
static int fitness(const struct review *review, size_t host, size_t rail, size_t other)
{
    const struct standing *port = standing(review, other, rail);
    const int *leaves = review->pairs->rails[rail].leaves;

    if (other == host || port->busy || !rm_pairs_can_meet(review->pairs, host, other, rail))
        return 0;
    if (port->health == RM_HEALTH_GOOD)
        return 2 + (leaves[other] == leaves[host]);
    return port->health <= RM_HEALTH_SUSPECT;
}

/* Its host, or host_count. */
static size_t choose_partner(struct review *review, size_t host, size_t rail)
{
    size_t hosts = review->pairs->host_count, best = hosts;
    size_t start = rm_random_below(&review->random, hosts);
    int most = 0;

    for (size_t i = 0; i < hosts && most < 3; i++) {
        int fit = fitness(review, host, rail, (start + i) % hosts);

        best = fit > most ? (start + i) % hosts : best;
        most = RM_MAX(most, fit);
    }
    return best;
}

/* Ports are numbered as in `ports`. */
static void engage(struct review *review, struct rm_meetings *meetings, size_t one, size_t other)
{
    size_t rails = review->pairs->rail_count;

    review->ports[one].busy = review->ports[other].busy = true;
    rm_meetings_add(meetings, one / rails, one % rails, other / rails, other % rails);
}

/* A pair that was bad although both its ends are good elsewhere meets again. */
static void repeat_bad_pairs(struct review *review, struct rm_meetings *meetings)
{
    for (size_t i = 0; i < review->diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &review->diagnosis->findings.items[i];

        if (!rm_text_ends(finding->id, "-pair") || finding->suspect_count != 2)
            continue;

        struct standing *one = find(review, finding->suspects[0]);
        struct standing *other = find(review, finding->suspects[1]);

        if (one && other && !one->busy && !other->busy && one->retests < 2 * RETESTS)
            engage(review, meetings, (size_t)(one - review->ports),
                   (size_t)(other - review->ports));
    }
}

static void meet_sound_ports(struct review *review, struct rm_meetings *meetings)
{
    size_t rails = review->pairs->rail_count, hosts = review->pairs->host_count;

    for (size_t i = 0; i < hosts * rails; i++) {
        const struct standing *port = &review->ports[i];

        if (!port->doubted || port->busy || port->retests >= RETESTS)
            continue;

        size_t partner = choose_partner(review, i / rails, i % rails);

        if (partner < hosts)
            engage(review, meetings, i, partner * rails + i % rails);
    }
}

/* A port that is mute on its own rail may be plugged into that of another mute port. */
static void try_other_rails(struct review *review, struct rm_meetings *meetings)
{
    size_t rails = review->pairs->rail_count, hosts = review->pairs->host_count;

    for (size_t host = 0; host < hosts; host++) {
        for (size_t to = 0; to < rails; to++) {
            size_t partner =
                standing(review, host, to)->mute ? choose_partner(review, host, to) : hosts;

            for (size_t from = 0; partner < hosts && from < rails; from++)
                if (from != to && standing(review, host, from)->mute)
                    rm_meetings_add(meetings, host, from, partner, to);
        }
    }
}

/* Another free rail of the host, sound if any is; or `rail` itself. */
static size_t choose_neighbour(const struct review *review, size_t host, size_t rail)
{
    size_t best = rail;

    for (size_t other = 0; other < review->pairs->rail_count; other++) {
        const struct standing *port = standing(review, host, other);

        if (other != rail && !port->busy && rm_pairs_can_use(review->pairs, host, other) &&
            (best == rail || port->health == RM_HEALTH_GOOD))
            best = other;
    }
    return best;
}

/* With no third host, another port of its own host can vouch for a port, where rails meet. */
static void try_neighbours(struct review *review, struct rm_meetings *meetings)
{
    size_t rails = review->pairs->rail_count;

    for (size_t host = 0; host < review->pairs->host_count; host++) {
        for (size_t rail = 0; rail < rails; rail++) {
            const struct standing *port = standing(review, host, rail);
            size_t other =
                port->undecided && !port->busy ? choose_neighbour(review, host, rail) : rail;

            if (other != rail)
                engage(review, meetings, host * rails + rail, host * rails + other);
        }
    }
}

static void repeat_loopbacks(struct review *review, struct rm_meetings *meetings)
{
    size_t rails = review->pairs->rail_count;

    for (size_t i = 0; i < review->pairs->host_count * rails; i++)
        if (review->ports[i].bad_inside)
            engage(review, meetings, i, i);
}

static void choose_retests(struct review *review, struct rm_meetings *meetings)
{
    repeat_bad_pairs(review, meetings);
    meet_sound_ports(review, meetings);
}

static bool run_step(struct review *review, void (*choose)(struct review *, struct rm_meetings *),
                     const char *variant, int round, size_t *made, struct rm_error *err)
{
    struct rm_trial labels = { .variant = variant, .round = round, .repeat = -1 };
    bool both_ways = choose == choose_retests || choose == try_neighbours;
    struct rm_meetings meetings = { 0 };

    for (size_t i = 0; i < review->pairs->host_count * review->pairs->rail_count; i++)
        review->ports[i].busy = false;
    /* A resumed run must choose the same partners again, to find their results in the run. */
    review->random.state = review->pairs->session->seed + (uint64_t)round;
    choose(review, &meetings);

    bool going =
        (both_ways ? rm_pairs_exchange : rm_pairs_send)(review->pairs, &meetings, labels, err);

    *made = meetings.count;
    free(meetings.items);
    return going;
}

static bool look_around(struct review *review, struct rm_error *err)
{
    bool going = true;
    size_t made;

    for (int round = 1; going && round <= LOOPBACK_RETESTS; round++)
        going = run_step(review, repeat_loopbacks, RM_VARIANT_LOOPBACK, round, &made, err);
    return going && run_step(review, try_other_rails, RM_VARIANT_CROSS, 0, &made, err) &&
           run_step(review, try_neighbours, RM_VARIANT_CROSS, 1, &made, err);
}

bool rm_pairs_retest(struct rm_pairs *pairs, struct rm_error *err)
{
    struct review review = { .pairs = pairs };
    bool going = true;
    size_t made = 1;

    for (size_t host = 0; host < pairs->host_count; host++)
        rm_names_add(&review.hosts, pairs->session->testbed->hosts[host].name);
    for (int pass = 0; going && made && pass < MOST_PASSES; pass++) {
        take_stock(&review);
        going = (pass > 0 || look_around(&review, err)) &&
                run_step(&review, choose_retests, RM_VARIANT_RETEST, review.next_round, &made, err);
        review.next_round++;
        rm_diagnosis_destroy(review.diagnosis);
        free(review.ports);
    }
    rm_names_clear(&review.hosts);
    return going;
}
