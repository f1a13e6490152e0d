/*
 * rm_groups_infer: whose samples the groups come from. Hosts that declare one topology may each
 * have measured a part of it, so their samples are weighed together.
 */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/fit/fit_internal.h"
#include "results/machines.h"
#include "topologies/difference.h"
#include "topologies/matching.h"

enum { MOST_HOSTS = 256, MOST_VOTERS = 32 };

/* The samples of the hosts that are like one host, with their NICs under that host's names. */
struct pool {
    struct rm_sample *samples;
    size_t count;
    struct rm_names hosts;
    struct rm_run_machines machines;
};

static bool is_evidence(const struct rm_sample *sample)
{
    return rm_text_equal(sample->probe, RM_PROBE_BANDWIDTH) ||
           rm_text_equal(sample->probe, RM_PROBE_NUMA) ||
           rm_text_equal(sample->probe, RM_PROBE_RAILS);
}

static struct rm_names measured_hosts(const struct rm_run *run)
{
    struct rm_names hosts = { 0 };

    for (size_t i = 0; i < run->sample_count && hosts.count < MOST_HOSTS; i++)
        if (run->samples[i].host && is_evidence(&run->samples[i]))
            rm_names_add(&hosts, run->samples[i].host);
    return hosts;
}

static struct pool pool_like(const struct rm_run *run, const char *host)
{
    struct pool pool = { 0 };
    struct rm_names measured = measured_hosts(run);
    const struct rm_host *model = rm_run_machine(&pool.machines, run, host, NULL);
    const struct rm_host *machines[MOST_HOSTS];

    for (size_t i = 0; i < measured.count; i++) {
        const struct rm_host *own = rm_run_machine(&pool.machines, run, measured.items[i], NULL);

        if (own && model ? rm_host_alike(model, own, RM_ASPECT_LAYOUT) : own == model)
            machines[rm_names_add(&pool.hosts, measured.items[i])] = own;
    }
    for (const struct rm_sample *s = run->samples; s && s < run->samples + run->sample_count; s++) {
        int index = s->host && s->nic && is_evidence(s) ? rm_names_find(&pool.hosts, s->host) : -1;

        if (index < 0)
            continue;

        const struct rm_host *own = machines[index];
        struct rm_sample *copy = RM_APPEND(pool.samples, pool.count);
        int nic = own != model ? rm_host_find_nic(own, s->nic) : -1;
        int rail = nic < 0 ? -1 : rm_host_matching_nic(own, (size_t)nic, model);

        *copy = *s;
        copy->nic = rail < 0 ? s->nic : rm_host_nic_label(model, (size_t)rail);
    }
    rm_names_clear(&measured);
    return pool;
}

static void clear_pool(struct pool *pool)
{
    free(pool->samples);
    rm_names_clear(&pool->hosts);
    rm_run_machines_clear(&pool->machines);
}

/* From the samples of `only`, or with NULL from all of the pool's. */
static void weigh(struct rm_groups *groups, const struct pool *pool, const char *only)
{
    struct rm_sample_list samples = { 0 };

    for (size_t i = 0; i < pool->count; i++)
        if (!only || rm_text_equal(pool->samples[i].host, only))
            rm_sample_list_add(&samples, &pool->samples[i]);
    rm_groups_weigh(groups, &samples);
    free(samples.items);
}

/* Whether the host measured each NIC, memory and operation of its pool, at the largest size. */
static bool is_whole(const struct pool *pool, const char *host)
{
    struct rm_names all = { 0 }, own = { 0 };
    const struct rm_sample *s, *end = pool->samples ? pool->samples + pool->count : NULL;
    int64_t largest = 0;

    for (s = pool->samples; s < end; s++)
        if (!s->variant)
            largest = RM_MAX(largest, s->size_bytes);
    for (s = pool->samples; s < end; s++) {
        if (s->variant || s->size_bytes != largest)
            continue;
        rm_names_addf(&all, "%s\n%s\n%s", s->nic, rm_or_empty(s->memory), rm_or_empty(s->op));
        if (rm_text_equal(s->host, host))
            rm_names_addf(&own, "%s\n%s\n%s", s->nic, rm_or_empty(s->memory), rm_or_empty(s->op));
    }

    bool whole = own.count == all.count;

    rm_names_clear(&all);
    rm_names_clear(&own);
    return whole;
}

/* Whether the host has the first of its pool's bandwidth samples, or there is none. */
static bool is_first(const struct pool *pool, const char *host)
{
    for (size_t i = 0; i < pool->count; i++)
        if (rm_text_equal(pool->samples[i].probe, RM_PROBE_BANDWIDTH))
            return rm_text_equal(pool->samples[i].host, host);
    return true;
}

static bool groups_alike(const struct rm_groups *a, const struct rm_groups *b)
{
    json_t *p = rm_groups_to_json(a), *q = rm_groups_to_json(b);
    bool alike = json_equal(json_object_get(p, "members"), json_object_get(q, "members"));

    json_decref(p);
    json_decref(q);
    return alike;
}

/* Returns the host with the most `closest` entries among those in the majority, or -1. */
static int elect(const struct rm_groups *found, size_t count)
{
    int winner = -1;

    for (size_t i = 0; i < count; i++) {
        size_t voters = 0, votes = 0;

        for (size_t j = 0; j < count && found[i].count; j++) {
            voters += found[j].count > 0;
            votes += groups_alike(&found[i], &found[j]);
        }
        if (2 * votes > voters &&
            (winner < 0 || found[i].closest_count > found[winner].closest_count))
            winner = (int)i;
    }
    return winner;
}

/* Where the pool as a whole gives no groups, the hosts that measured all of it vote. */
static void vote(struct rm_groups *groups, const struct pool *pool)
{
    struct rm_groups found[MOST_VOTERS] = { 0 };
    size_t count = RM_MIN(pool->hosts.count, MOST_VOTERS);

    for (size_t i = 0; i < count; i++)
        if (is_whole(pool, pool->hosts.items[i]))
            weigh(&found[i], pool, pool->hosts.items[i]);

    int winner = elect(found, count);

    if (winner >= 0) {
        rm_groups_clear(groups);
        *groups = found[winner];
    }
    for (size_t i = 0; i < count; i++)
        if ((int)i != winner)
            rm_groups_clear(&found[i]);
}

/* The first measured host that has the run's usual topology, else the first; or NULL. */
static const char *usual_host(const struct rm_run *run, const struct rm_names *measured)
{
    const json_t *usual = rm_run_usual_topology(run);

    for (size_t i = 0; i < measured->count; i++) {
        const struct rm_run_host *record = rm_run_host(run, measured->items[i]);

        if (record && record->topology == usual)
            return measured->items[i];
    }
    return measured->count ? measured->items[0] : NULL;
}

static void infer(struct rm_groups *groups, const struct rm_run *run, const char *host, bool usual)
{
    struct pool pool = pool_like(run, host);

    bool whole = !usual && is_whole(&pool, host);

    if (usual || whole || is_first(&pool, host))
        weigh(groups, &pool, NULL);
    if (whole && !groups->count) {
        rm_groups_clear(groups);
        weigh(groups, &pool, host);
    }
    if (usual && !groups->count)
        vote(groups, &pool);
    if (!groups->count && !groups->declined)
        rm_groups_decline(groups, "The host measured only a part of its paths.");
    groups->host = rm_names_keep(&groups->strings, groups->count || !usual ? host : NULL);
    clear_pool(&pool);
}

void rm_groups_infer(struct rm_groups *groups, const struct rm_run *run, const char *host)
{
    struct rm_names measured = measured_hosts(run);

    *groups = (struct rm_groups){ 0 };
    if (host || measured.count)
        infer(groups, run, host ? host : usual_host(run, &measured), !host);
    else
        rm_groups_decline(groups, "There are no bandwidth or numa samples of a named host.");
    rm_names_clear(&measured);
}
