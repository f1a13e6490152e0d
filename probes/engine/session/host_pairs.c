/* Choosing the sites, and what their probes share. Taking the steps is in steps.c. */
#include "probes/engine/host_pairs.h"

#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"

static bool has_usable_nic(const struct rm_session *session, size_t host)
{
    const struct rm_host *topology = session->testbed->hosts[host].topology;

    for (size_t nic = 0; topology && nic < topology->nic_count; nic++)
        if (rm_session_can_use(session, host, nic))
            return true;
    return false;
}

bool rm_sites_may_use(const struct rm_session *session, size_t host)
{
    return has_usable_nic(session, host) && !(session->avoided && session->avoided[host]);
}

static void add_site(struct rm_sites *sites, size_t host, size_t peer)
{
    const struct rm_session *session = sites->session;
    struct rm_site site = { host, peer, session->testbed->hosts[host].topology,
                            .qp_limit = INT_MAX };

    for (size_t nic = 0; nic < site.topology->nic_count; nic++) {
        int partner = rm_session_partner(session, host, nic, peer);

        if (rm_session_can_use(session, host, nic) && partner >= 0 &&
            rm_session_can_use(session, peer, (size_t)partner))
            *RM_APPEND(site.nics, site.nic_count) = nic;
    }
    if (site.nic_count)
        *RM_APPEND(sites->items, sites->count) = site;
}

/*
 * Neighbours usually share a leaf, so they keep off each other's uplinks. The order depends on the
 * seed alone, so that a resumed run keeps the sites that still answer.
 */
static void add_neighbours(struct rm_sites *sites)
{
    const struct rm_session *session = sites->session;
    size_t count = session->testbed->host_count / 2, *order = rm_alloc(count, sizeof(*order));
    struct rm_random random = { session->seed };

    for (size_t i = 0; i < count; i++)
        order[i] = 2 * i;
    rm_random_shuffle(&random, order, count, sizeof(*order));
    for (size_t i = 0; i < count && sites->count < RM_MAX(session->site_limit, 1); i++)
        if (rm_sites_may_use(session, order[i]) && rm_sites_may_use(session, order[i] + 1))
            add_site(sites, order[i], order[i] + 1);
    free(order);
}

static void add_any(struct rm_sites *sites, bool (*fit)(const struct rm_session *, size_t),
                    bool alone)
{
    size_t count = sites->session->testbed->host_count;

    for (size_t host = 0; host < count && !sites->count; host++) {
        if (!fit(sites->session, host))
            continue;
        if (alone)
            add_site(sites, host, host);
        for (size_t peer = host + 1; !alone && peer < count && !sites->count; peer++)
            if (fit(sites->session, peer))
                add_site(sites, host, peer);
    }
}

static bool explain_no_site(const struct rm_session *session, struct rm_error *err)
{
    for (size_t host = 0; host < session->testbed->host_count; host++) {
        const struct rm_member *member = &session->testbed->hosts[host];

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

static bool choose_sites(struct rm_sites *sites, struct rm_error *err)
{
    add_neighbours(sites);
    add_any(sites, rm_sites_may_use, false);
    add_any(sites, has_usable_nic, false);
    add_any(sites, has_usable_nic, true);
    return sites->count || explain_no_site(sites->session, err);
}

static bool all_lost(const struct rm_sites *sites)
{
    const struct rm_member *hosts = sites->session->testbed->hosts;

    for (size_t i = 0; i < sites->count; i++)
        if (!hosts[sites->items[i].host].silent && !hosts[sites->items[i].peer].silent)
            return false;
    return true;
}

static void clear_sites(struct rm_sites *sites)
{
    for (size_t i = 0; i < sites->count; i++) {
        struct rm_site *site = &sites->items[i];

        for (size_t step = 0; step < site->step_count; step++)
            free(site->steps[step].flows);
        free(site->steps);
        free(site->nics);
        free(site->failed);
    }
    free(sites->items);
}

bool rm_sites_visit(struct rm_session *session, const void *options,
                    bool (*measure)(struct rm_sites *sites, const void *options,
                                    struct rm_error *err),
                    struct rm_error *err)
{
    bool done, again;

    do {
        struct rm_sites sites = { .session = session };

        done = choose_sites(&sites, err) && measure(&sites, options, err) &&
               rm_session_release(session, err);
        again = done && all_lost(&sites);
        if (done && !again && sites.trouble.status != RM_OK)
            done = rm_fail(err, "%s", sites.trouble.text);
        clear_sites(&sites);
    } while (again);
    return done;
}

struct rm_flow rm_site_flow(const struct rm_sites *sites, const struct rm_site *site,
                            struct rm_end from, int64_t size_bytes, double duration_s)
{
    const struct rm_session *session = sites->session;
    int partner = rm_session_partner(session, site->host, from.nic, site->peer);

    return (struct rm_flow){
        .from = from,
        .to = rm_session_end(session, site->peer, (size_t)partner),
        .load = rm_session_stream(session, &from, size_bytes, duration_s),
    };
}

struct rm_step *rm_site_step(struct rm_site *site, const char *variant, int repeat)
{
    struct rm_step *step = RM_APPEND(site->steps, site->step_count);

    *step = (struct rm_step){
        .variant = variant, .round = -1, .repeat = repeat, .ranks = -1, .nics = -1
    };
    return step;
}

void rm_step_add(struct rm_step *step, struct rm_flow flow)
{
    *RM_APPEND(step->flows, step->flow_count) = flow;
}

const struct rm_sample *rm_sites_next(const struct rm_sites *sites, const char *variant,
                                      const struct rm_sample *previous)
{
    const struct rm_run *run = sites->session->run;

    for (size_t i = previous ? (size_t)(previous - run->samples) + 1 : 0; i < run->sample_count;
         i++)
        if (rm_text_equal(run->samples[i].probe, sites->session->probe) &&
            rm_text_equal(run->samples[i].variant, variant))
            return &run->samples[i];
    return NULL;
}

bool rm_sites_are_software(const struct rm_sites *sites)
{
    const struct rm_site *site = &sites->items[0];

    return site->topology->nics[site->nics[0]].software;
}

bool rm_sites_conclude(struct rm_sites *sites, const char *id, struct rm_interval figure,
                       struct rm_error *err, const char *format, ...)
{
    struct rm_note note = rm_note_blank(RM_NOTE_SUMMARY, id);
    char text[1024];
    va_list arguments;

    /* Other sites will be measured in their place. */
    if (all_lost(sites))
        return true;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    note.value = figure.value;
    note.low = figure.low;
    note.high = figure.high;
    return rm_session_note(sites->session, note, err, "%s%s", text,
                           rm_sites_are_software(sites) ? " (Software RDMA: no NIC's speed.)" : "");
}

bool rm_sites_skip(struct rm_sites *sites, const char *id, const char *what, const char *reason,
                   struct rm_error *err)
{
    return rm_session_note(sites->session, rm_note_blank(RM_NOTE_SKIP, id), err, "%s: %s%s", what,
                           reason, rm_text_ends(reason, ".") ? "" : ".");
}

const char *rm_site_no_gpu(const struct rm_sites *sites, const struct rm_site *site)
{
    const char *reason = sites->session->testbed->hosts[site->host].no_gpu;

    return reason || site->topology->gpu_count ? reason : "the host has no GPU";
}
