/* Keeps the little of each run that trends need, so that the run itself can be freed. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "diagnosis/compare/retests.h"
#include "diagnosis/trends/trends_internal.h"
#include "results/counters.h"
#include "results/machines.h"
#include "topologies/builder.h"
#include "topologies/matching.h"
#include "topologies/port_counters.h"

struct visit {
    struct rm_series *series;
    const struct rm_run *run;
    size_t at;
    struct rm_verdicts verdicts;
    struct rm_run_machines machines;
};

/* `number` is that of the track's key. */
static struct rm_track *track_at(const struct visit *visit, struct rm_tracks *tracks, int number)
{
    size_t runs = visit->series->trends->run_count;

    if ((size_t)number == tracks->count) {
        double *values = rm_alloc(runs, sizeof(*values));

        for (size_t i = 0; i < runs; i++)
            values[i] = NAN;
        *RM_APPEND(tracks->items, tracks->count) =
            (struct rm_track){ { .values = values }, .port = -1 };
    }
    return &tracks->items[number];
}

/* The number of the port's track, which follows it through changes of its name. */
static int port_number(struct visit *visit, struct rm_port_name port)
{
    struct rm_series *series = visit->series;
    const struct rm_host *own = rm_run_machine(&visit->machines, visit->run, port.host, NULL);
    int nic = own ? rm_host_find_nic(own, port.nic) : -1;
    const char *key = port.nic;

    if (nic >= 0) {
        size_t known = series->hosts.count, host = (size_t)rm_names_add(&series->hosts, port.host);

        if (host == known)
            *RM_APPEND(series->topologies, known) = rm_host_copy(own);

        int match = rm_host_matching_nic(own, (size_t)nic, series->topologies[host]);

        key = match >= 0 ? rm_host_nic_label(series->topologies[host], (size_t)match)
                         : rm_names_keepf(series->strings, "later %s", port.nic);
    }

    int number = rm_names_addf(&series->ports.keys, "%s\n%s", port.host, key);
    struct rm_history *history = &track_at(visit, &series->ports, number)->history;

    history->host = rm_names_keep(series->strings, port.host);
    history->nic = rm_names_keep(series->strings, port.nic);
    return number;
}

static void take_card(struct visit *visit, struct rm_track *port)
{
    struct rm_comparison *comparison = visit->series->trends->comparison;
    struct rm_names *strings = visit->series->strings;
    struct rm_card card =
        rm_run_card(visit->run, (struct rm_port_name){ port->history.host, port->history.nic });

    if (rm_cards_differ(port->card, card)) {
        struct rm_change *change = RM_APPEND(comparison->changes, comparison->change_count);
        bool serials = card.serial && port->card.serial;

        change->what = "card";
        change->before = serials ? port->card.serial : port->card.guid;
        change->after = rm_names_keep(strings, serials ? card.serial : card.guid);
        rm_names_add(&change->hosts, port->history.host);
        rm_names_add(&change->devices, port->history.nic);
        port->first_run = visit->at;
    }
    if (card.guid || card.serial)
        port->card = (struct rm_card){ rm_names_keep(strings, card.guid),
                                       rm_names_keep(strings, card.serial) };
}

/*
 * By the diagnosis's ports: the best result as a sender, then as a receiver; or 0. A mean would
 * fall with a partner that is only a little slow. The caller frees the array.
 */
static double *best_results(const struct visit *visit)
{
    const struct rm_diagnosis *diagnosis = visit->verdicts.diagnosis;
    size_t rails = diagnosis->rail_count;
    double *best = rm_alloc(2 * diagnosis->host_count * rails, sizeof(*best));

    for (size_t i = 0; i < visit->run->sample_count; i++) {
        const struct rm_sample *s = &visit->run->samples[i];

        if (s->peer_count != 1 || s->loopback || !rm_text_equal(s->probe, RM_PROBE_PAIRS))
            continue;
        for (size_t end = 0; end < 2; end++) {
            struct rm_port_name name = end ? *s->peers : (struct rm_port_name){ s->host, s->nic };
            int row = rm_names_find(&visit->verdicts.hosts, rm_or_empty(name.host));

            for (size_t rail = 0; row >= 0 && rail < rails; rail++) {
                size_t port = (size_t)row * rails + rail;

                if (rm_text_equal(diagnosis->ports[port].nic, name.nic))
                    best[2 * port + end] = fmax(best[2 * port + end], s->bytes_per_s);
            }
        }
    }
    return best;
}

static void take_ports(struct visit *visit)
{
    const struct rm_diagnosis *diagnosis = visit->verdicts.diagnosis;
    double *best = best_results(visit);

    for (size_t i = 0; i < diagnosis->host_count * diagnosis->rail_count; i++) {
        const struct rm_port_health *health = &diagnosis->ports[i];
        struct rm_port_name name = { diagnosis->hosts[i / diagnosis->rail_count], health->nic };

        if (health->health == RM_HEALTH_ABSENT)
            continue;

        int number = port_number(visit, name);
        struct rm_track *port = &visit->series->ports.items[number];

        take_card(visit, port);
        /* The rate of a port in doubt may be its partners' or its uplinks'. */
        if (health->share > 0 && health->health != RM_HEALTH_SUSPECT &&
            health->health != RM_HEALTH_UNTESTED) {
            double sent = best[2 * i], received = best[2 * i + 1];
            double rate = sent && received ? fmin(sent, received) : sent + received;

            port->history.values[visit->at] = rate;
        } else if (diagnosis->software && health->tests) {
            port->history.values[visit->at] = 0; /* tested, with no rate that counts */
        }
    }
    free(best);
}

static void take_counters(struct visit *visit)
{
    struct rm_tracks *tracks = &visit->series->counters;
    size_t count;
    struct rm_counter_sum *sums = rm_counters_sum(visit->run, &count);

    for (size_t i = 0; i < count; i++) {
        const struct rm_finding *noted = &sums[i].note->finding;
        const struct rm_port_counter *known = rm_port_counter_named(noted->id);

        if (!noted->host || !noted->nic || (known && known->meaning == RM_COUNTS_CONGESTION))
            continue;

        int port = port_number(visit, (struct rm_port_name){ noted->host, noted->nic });
        struct rm_track *track =
            track_at(visit, tracks, rm_names_addf(&tracks->keys, "%d\n%s", port, noted->id));

        track->port = port;
        track->history.id = rm_names_keep(visit->series->strings, noted->id);
        track->history.blames_port = known && known->least;
        track->history.values[visit->at] = sums[i].rise;
    }
    free(sums);
}

/* Whether the fault's subject is healthy in this run. A prolog clears only a prolog's fault. */
static bool looks_gone(const struct visit *visit, const struct rm_track *fault)
{
    const struct rm_verdicts *verdicts = &visit->verdicts;
    const struct rm_trend_run *runs = visit->series->trends->runs;
    const struct rm_history *own =
        fault->port < 0 ? &fault->history : &visit->series->ports.items[fault->port].history;
    struct rm_port_name name = { own->host, own->nic };

    if (runs[visit->at].prolog && !runs[fault->found_at].prolog)
        return false;
    if (fault->port >= 0)
        return rm_verdicts_port(verdicts, name).health == RM_HEALTH_GOOD;
    if (own->host)
        return rm_names_find(&verdicts->hosts, own->host) >= 0 &&
               rm_names_find(&verdicts->bad, own->host) < 0 &&
               rm_names_find(&verdicts->unproven, own->host) < 0;
    return verdicts->diagnosis->good.count;
}

/* Whether all that an earlier run found of fault `number` has passed its tests again. */
static bool is_mended(const struct rm_series *series, size_t number,
                      const struct rm_findings *earlier, const struct rm_retests *retests)
{
    int port = series->faults.items[number].port;
    const struct rm_history *own = port < 0 ? NULL : &series->ports.items[port].history;
    size_t found = 0, mended = 0;

    for (size_t i = 0; i < earlier->count; i++) {
        const struct rm_finding *finding = &earlier->items[i];
        char *key = rm_finding_key(finding);

        if (own ? rm_text_equal(finding->host, own->host) && rm_text_equal(finding->nic, own->nic)
                : rm_text_equal(key, series->faults.keys.items[number])) {
            found++;
            mended += rm_retest_of(retests, finding) == RM_RETEST_HEALTHY;
        }
        free(key);
    }
    return found && mended == found;
}

/* A fault of run `earlier` that looks gone stays open unless its tests were repeated. */
static void retest_faults(struct visit *visit, size_t earlier)
{
    struct rm_series *series = visit->series;
    struct rm_renamed_run before = { 0 };
    struct rm_verdicts verdicts = { 0 };
    struct rm_retests *retests = NULL;

    for (size_t i = 0; i < series->faults.count; i++) {
        struct rm_track *fault = &series->faults.items[i];

        if (!fault->open || fault->found_at != earlier || fault->history.values[visit->at] != 0)
            continue;
        if (!retests) {
            before = rm_rename_ports(series->runs[earlier], visit->run);
            verdicts = rm_verdicts_of(&before.run, NULL);
            retests = rm_retests_create((const struct rm_run *[]){ &before.run, visit->run },
                                        &verdicts, NULL);
        }
        fault->open = !is_mended(series, i, &verdicts.diagnosis->findings, retests);
        fault->history.values[visit->at] = fault->open ? NAN : 0;
    }
    rm_retests_destroy(retests);
    rm_verdicts_clear(&verdicts);
    rm_renamed_run_clear(&before);
}

bool rm_series_needs(const struct rm_series *series, size_t at)
{
    for (size_t i = 0; i < series->faults.count; i++)
        if (series->faults.items[i].open && series->faults.items[i].found_at == at)
            return true;
    return false;
}

/* All faults of one port are one history, because a bad cable shows in more than one way. */
static void take_fault(struct visit *visit, const struct rm_finding *found)
{
    struct rm_series *series = visit->series;
    struct rm_port_name name = { found->host, found->nic };
    int port = name.host && name.nic ? port_number(visit, name) : -1;
    char *key = port < 0 ? rm_finding_key(found) : rm_format("%d", port);
    struct rm_track *fault =
        track_at(visit, &series->faults, rm_names_add(&series->faults.keys, key));
    struct rm_card card = port < 0 ? fault->card : series->ports.items[port].card;

    fault->port = port;
    fault->history.host = rm_names_keep(series->strings, name.host);
    fault->history.nic = rm_names_keep(series->strings, name.nic);
    fault->history.id = rm_names_keep(series->strings, found->id);
    fault->history.message = rm_names_keep(series->strings, found->message);
    fault->history.values[visit->at] = 1;
    fault->history.new_card |= rm_cards_differ(fault->card, card);
    fault->card = card;
    fault->found_at = visit->at;
    fault->open = true;
    free(key);
}

void rm_series_add(struct rm_series *series, size_t at)
{
    struct visit visit = { series, series->runs[at], at, rm_verdicts_of(series->runs[at], NULL) };
    const struct rm_diagnosis *diagnosis = visit.verdicts.diagnosis;

    take_ports(&visit);
    take_counters(&visit);
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        if (diagnosis->findings.items[i].severity == RM_SEVERITY_FAIL)
            take_fault(&visit, &diagnosis->findings.items[i]);
    for (size_t i = 0; i < series->faults.count; i++) {
        struct rm_track *fault = &series->faults.items[i];

        if (isnan(fault->history.values[at]) && looks_gone(&visit, fault))
            fault->history.values[at] = 0;
    }
    for (size_t earlier = 0; earlier < at; earlier++)
        if (series->runs[earlier])
            retest_faults(&visit, earlier);
    rm_verdicts_clear(&visit.verdicts);
    rm_run_machines_clear(&visit.machines);
}

void rm_series_report(struct rm_series *series, struct rm_histories *list,
                      const struct rm_track *track, const char *format, ...)
{
    struct rm_history *history = RM_APPEND(list->items, list->count);
    size_t size = series->trends->run_count * sizeof(double);
    va_list arguments;

    *history = track->history;
    history->values = memcpy(rm_alloc(1, size), history->values, size);
    if (track->port >= 0)
        history->nic = series->ports.items[track->port].history.nic;
    va_start(arguments, format);
    history->message = rm_names_vkeepf(series->strings, format, arguments);
    va_end(arguments);
}

void rm_series_clear(struct rm_series *series)
{
    struct rm_tracks *all[] = { &series->ports, &series->counters, &series->faults };

    for (size_t kind = 0; kind < RM_COUNT(all); kind++) {
        for (size_t i = 0; i < all[kind]->count; i++)
            free(all[kind]->items[i].history.values);
        free(all[kind]->items);
        rm_names_clear(&all[kind]->keys);
    }
    for (size_t i = 0; i < series->hosts.count; i++)
        rm_host_destroy(series->topologies[i]);
    free(series->topologies);
    rm_names_clear(&series->hosts);
}
