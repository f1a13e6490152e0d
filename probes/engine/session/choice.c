/*
 * Chooses host pairs that are healthy, alike, and do not compete for uplinks.
 *
 * - With a fabric, both hosts share their leaf on every rail, so no transfer takes an uplink.
 * - Without one, or if the leaves hold too few pairs, neighbours in host order are paired, and
 *   those that slow each other in a trial are dropped. The trial takes about 3 s, and cannot
 *   foresee the collisions that a later ECMP hash or another job causes.
 * - Only the commonest kind of pair shares work: the same layout, CPUs, links and firmware. Others
 *   are used only to make up the sites.
 */
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "probes/engine/session/host_pairs_internal.h"
#include "topologies/difference.h"
#include "topologies/fabric.h"

/* Each further host adds to the time of every step, which outweighs what more pairs would save. */
enum { MOST_PAIRS = 64, CANDIDATES_A_PAIR = 4 };

/* A pair is contended if, among all the others, it keeps less than this share of one alone. */
static const double uncontended_share = 0.9, trial_s = 0.05;

static bool has_usable_nic(const struct rm_session *session, size_t host)
{
    const struct rm_host *topology = session->testbed->hosts[host].topology;

    for (size_t nic = 0; topology && nic < topology->nic_count; nic++)
        if (rm_session_can_use(session, host, nic))
            return true;
    return false;
}

bool rm_host_pairs_may_use(const struct rm_session *session, size_t host)
{
    return has_usable_nic(session, host) && !(session->avoided && session->avoided[host]);
}

static void add_pair(struct rm_host_pairs *pairs, size_t host, size_t peer)
{
    const struct rm_session *session = pairs->session;
    const struct rm_host *topology = session->testbed->hosts[host].topology;
    struct rm_host_pair pair = { host,
                                 peer,
                                 topology,
                                 .qp_limit = INT_MAX,
                                 .nics = rm_alloc(topology->nic_count, sizeof(size_t)),
                                 .peer_nics = rm_alloc(topology->nic_count, sizeof(size_t)) };

    for (size_t nic = 0; nic < topology->nic_count; nic++) {
        int partner = rm_session_peer_nic(session, host, nic, peer);

        if (rm_session_can_use(session, host, nic) && partner >= 0 &&
            rm_session_can_use(session, peer, (size_t)partner)) {
            pair.nics[pair.nic_count] = nic;
            pair.peer_nics[pair.nic_count++] = (size_t)partner;
        }
    }
    if (pair.nic_count)
        *RM_APPEND(pairs->items, pairs->total) = pair;
    else
        rm_host_pair_clear(&pair);
}

static void keep_first(struct rm_host_pairs *pairs, size_t count)
{
    while (pairs->total > count)
        rm_host_pair_clear(&pairs->items[--pairs->total]);
}

/* Moves a pair forward in the list, and keeps the order of the others. */
static void move_up(struct rm_host_pairs *pairs, size_t from, size_t to)
{
    struct rm_host_pair pair = pairs->items[from];

    memmove(&pairs->items[to + 1], &pairs->items[to], (from - to) * sizeof(pair));
    pairs->items[to] = pair;
}

/* The same for hosts that share their leaf on every rail, or for all without a fabric. Or -1. */
static int leaf_group(const struct rm_session *session, const struct rm_fabric *fabric, size_t host)
{
    if (!rm_host_pairs_may_use(session, host))
        return -1;
    if (!fabric)
        return 0;

    int index = rm_fabric_find_host(fabric, session->testbed->hosts[host].name);

    return index < 0 ? -1 : fabric->hosts[index].group;
}

/*
 * Pairs neighbours of one leaf group, and then the hosts that are left over in each. The order
 * depends on the seed alone, so that a resumed run keeps the host pairs that still answer.
 */
static void add_neighbours(struct rm_host_pairs *pairs, const struct rm_fabric *fabric, size_t most)
{
    const struct rm_session *session = pairs->session;
    size_t hosts = session->testbed->host_count, *order = rm_alloc(hosts / 2, sizeof(*order));
    int *groups = rm_alloc(hosts, sizeof(*groups));
    struct rm_random random = { session->seed };

    for (size_t host = 0; host < hosts; host++)
        groups[host] = leaf_group(session, fabric, host);
    for (size_t i = 0; i < hosts / 2; i++)
        order[i] = 2 * i;
    rm_random_shuffle(&random, order, hosts / 2, sizeof(*order));
    for (size_t i = 0; i < hosts / 2 && pairs->total < most; i++) {
        if (groups[order[i]] >= 0 && groups[order[i]] == groups[order[i] + 1]) {
            add_pair(pairs, order[i], order[i] + 1);
            groups[order[i]] = groups[order[i] + 1] = -1;
        }
    }
    for (size_t host = 0; host < hosts && pairs->total < most; host++) {
        for (size_t peer = host + 1; peer < hosts && groups[host] >= 0; peer++) {
            if (groups[peer] == groups[host]) {
                add_pair(pairs, host, peer);
                groups[host] = groups[peer] = -1;
            }
        }
    }
    free(groups);
    free(order);
}

static void add_any(struct rm_host_pairs *pairs,
                    bool (*eligible)(const struct rm_session *, size_t), bool alone)
{
    size_t count = pairs->session->testbed->host_count;

    for (size_t host = 0; host < count && !pairs->total; host++) {
        if (!eligible(pairs->session, host))
            continue;
        if (alone)
            add_pair(pairs, host, host);
        for (size_t peer = host + 1; !alone && peer < count && !pairs->total; peer++)
            if (eligible(pairs->session, peer))
                add_pair(pairs, host, peer);
    }
}

static bool explain_no_pair(const struct rm_session *session, struct rm_error *err)
{
    for (size_t host = 0; host < session->testbed->host_count; host++) {
        const struct rm_testbed_host *member = &session->testbed->hosts[host];

        for (size_t nic = 0; member->topology && nic < member->topology->nic_count; nic++)
            if (rm_session_wants(session, host, nic) && member->ports[nic].unusable)
                return rm_fail(err, "%s %s: %s", member->name,
                               rm_host_nic_label(member->topology, nic),
                               member->ports[nic].unusable);
        if (member->no_nic)
            return rm_fail(err, "%s: %s", member->name, member->no_nic);
    }
    return rm_fail(err, "no host that answers has an RDMA port to measure: run `railmap doctor` "
                        "on one of them");
}

static bool hosts_alike(const struct rm_session *session, size_t one, size_t other)
{
    const struct rm_testbed_host *a = &session->testbed->hosts[one];
    const struct rm_testbed_host *b = &session->testbed->hosts[other];

    return !a->no_gpu == !b->no_gpu && rm_host_alike(a->topology, b->topology, RM_ASPECT_ALL);
}

/* Whether `pair` can run the steps of `model`. Puts its rails into the order of the model's. */
static bool align(const struct rm_session *session, const struct rm_host_pair *model,
                  struct rm_host_pair *pair)
{
    if (pair->nic_count != model->nic_count || !hosts_alike(session, model->host, pair->host) ||
        !hosts_alike(session, model->peer, pair->peer))
        return false;
    for (size_t i = 0; i < pair->nic_count; i++) {
        int nic = rm_session_peer_nic(session, model->host, model->nics[i], pair->host);
        size_t at = i;

        while (at < pair->nic_count && (int)pair->nics[at] != nic)
            at++;
        if (at == pair->nic_count)
            return false;

        size_t partner = pair->peer_nics[at];

        pair->nics[at] = pair->nics[i];
        pair->peer_nics[at] = pair->peer_nics[i];
        pair->nics[i] = (size_t)nic;
        pair->peer_nics[i] = partner;
    }
    return true;
}

/* Moves the pairs that are like pair `first` up behind it, and returns how many of that kind. */
static size_t gather_kind(struct rm_host_pairs *pairs, size_t first)
{
    size_t end = first + 1;

    for (size_t i = end; i < pairs->total; i++)
        if (align(pairs->session, &pairs->items[first], &pairs->items[i]))
            move_up(pairs, i, end++);
    return end - first;
}

/* Puts the pairs of the commonest kind first, and returns how many they are. */
static size_t put_commonest_first(struct rm_host_pairs *pairs)
{
    size_t best = 0, most = 0;

    for (size_t first = 0, count; first < pairs->total; first += count) {
        count = gather_kind(pairs, first);
        best = count > most ? first : best;
        most = RM_MAX(most, count);
    }
    for (size_t i = 0; i < most; i++)
        move_up(pairs, best + i, i);
    return most;
}

/* One pair sends on a rail alone, and then all at once. */
static bool try_rail(struct rm_host_pairs *pairs, size_t rail, bool *contended,
                     struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    struct rm_flow *flows = rm_alloc(pairs->total, sizeof(*flows));

    for (size_t i = 0; i < pairs->total; i++) {
        const struct rm_host_pair *pair = &pairs->items[i];
        struct rm_end from = rm_session_end(session, pair->host, pair->nics[rail]);

        flows[i] =
            rm_host_pair_flow(pairs, pair, from, rm_session_large_size(session, &from), trial_s);
    }

    struct rm_flow alone = flows[0];
    struct rm_values rates = { 0 };
    bool ok = rm_session_run(session, &alone, 1, err) &&
              rm_session_run(session, flows, pairs->total, err);

    for (size_t i = 0; ok && i < pairs->total; i++)
        rm_values_add(&rates, flows[i].outcome.bytes_per_s);

    double full = fmax(alone.outcome.bytes_per_s, rm_values_take_median(&rates));

    for (size_t i = 0; ok && i < pairs->total; i++)
        contended[i] |= !(flows[i].outcome.bytes_per_s >= uncontended_share * full);
    free(flows);
    return ok;
}

/* Pairs that may cross leaves are tried together once. Those that lose are kept only as sites. */
static bool drop_contended(struct rm_host_pairs *pairs, struct rm_error *err)
{
    struct rm_session *session = pairs->session;
    size_t kept = 0;

    if (!session->uncontended) {
        bool *contended = rm_alloc(pairs->total, sizeof(*contended)), ok = true;

        for (size_t rail = 0; ok && rail < pairs->items[0].nic_count; rail++)
            ok = try_rail(pairs, rail, contended, err);
        session->uncontended = rm_alloc(session->testbed->host_count, sizeof(bool));
        for (size_t i = 0; ok && i < pairs->total; i++)
            session->uncontended[pairs->items[i].host] = !contended[i];
        free(contended);
        if (!ok)
            return false;
    }
    for (size_t i = 0; i < pairs->total; i++)
        if (session->uncontended[pairs->items[i].host])
            move_up(pairs, i, kept++);
    keep_first(pairs, RM_MAX(kept, pairs->count));
    return true;
}

bool rm_host_pairs_choose(struct rm_host_pairs *pairs, struct rm_error *err)
{
    const struct rm_session *session = pairs->session;
    size_t sites = RM_MAX(session->pair_limit, 1), most = RM_MAX(sites, MOST_PAIRS);

    if (session->fabric)
        add_neighbours(pairs, session->fabric, CANDIDATES_A_PAIR * most);
    pairs->inside_leaves = pairs->total >= sites;
    if (!pairs->inside_leaves) {
        keep_first(pairs, 0);
        add_neighbours(pairs, NULL, CANDIDATES_A_PAIR * most);
    }
    add_any(pairs, rm_host_pairs_may_use, false);
    add_any(pairs, has_usable_nic, false);
    add_any(pairs, has_usable_nic, true);
    if (!pairs->total)
        return explain_no_pair(session, err);

    size_t alike = put_commonest_first(pairs);

    pairs->count = RM_MIN(sites, pairs->total);
    keep_first(pairs, RM_MAX(pairs->count, RM_MIN(alike, most)));
    return pairs->inside_leaves || pairs->total == pairs->count || drop_contended(pairs, err);
}
