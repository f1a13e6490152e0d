/* What happens again and again: counters that keep rising, and faults that return. */
#include <math.h>

#include "base/text.h"
#include "diagnosis/trends/trends_internal.h"
#include "topologies/port_counters.h"

/* A healthy link shows an occasional error, so only rises in most of the latest runs count. */
enum { LATEST_RUNS = 5, LEAST_RISES = 3, MOST_QUIET_RUNS = 1 };

void rm_find_rising_counters(struct rm_series *series)
{
    bool has_longer_tests = !series->trends->runs[series->trends->first].prolog;

    for (size_t i = 0; i < series->counters.count; i++) {
        struct rm_track *track = &series->counters.items[i];
        struct rm_history *counter = &track->history;
        const struct rm_track *port = &series->ports.items[track->port];
        double fault = counter->blames_port ? rm_port_counter_named(counter->id)->least : INFINITY;
        int runs = 0, rises = 0, quiet = 0;

        for (size_t at = series->trends->run_count; at-- > 0;) {
            double *rise = &counter->values[at];

            /* A run notes only the counters that rose. */
            if (at < port->first_run || isnan(*rise))
                *rise = at < port->first_run || isnan(port->history.values[at]) ? NAN : 0;
            /* Beside longer tests, a prolog is too brief to show that a counter is quiet. */
            if (*rise == 0 && series->trends->runs[at].prolog && has_longer_tests)
                *rise = NAN;
            if (isnan(*rise) || runs == LATEST_RUNS)
                continue;
            runs++;
            rises += *rise > 0 && *rise < fault;
            quiet += !rises && *rise == 0;
        }
        counter->host = port->history.host;
        counter->current = counter->blames_port;
        if (rises >= LEAST_RISES && quiet <= MOST_QUIET_RUNS)
            rm_series_report(series, &series->trends->rising, track,
                             "%s %s: %s rose in %d of its last %d runs.%s", counter->host,
                             port->history.nic, counter->id, rises, runs,
                             counter->blames_port ? "" : " It blames no port by itself.");
    }
}

void rm_find_returning_faults(struct rm_series *series)
{
    for (size_t i = 0; i < series->faults.count; i++) {
        struct rm_history *fault = &series->faults.items[i].history;
        size_t returns = 0, returned = 0;
        double state = NAN;

        for (size_t at = 0; at < series->trends->run_count; at++) {
            if (state == 0 && fault->values[at] == 1) {
                returns++;
                returned = at;
            }
            state = isnan(fault->values[at]) ? state : fault->values[at];
        }
        fault->current = state == 1;
        /* The two runs that are compared do not show a fault of the others. */
        if (fault->current && !returns && fault->values[series->trends->first] != 1 &&
            fault->values[series->trends->last] != 1)
            rm_findings_addf(&series->trends->comparison->new_faults,
                             (struct rm_finding){ .id = fault->id,
                                                  .severity = RM_SEVERITY_FAIL,
                                                  .host = fault->host,
                                                  .nic = fault->nic },
                             "%s No later run shows it repaired.", fault->message);
        if (returns)
            rm_series_report(
                series, &series->trends->returning, &series->faults.items[i],
                "%s It came back %zu time%s, last in %s%s.%s", fault->message, returns,
                rm_plural(returns), series->trends->runs[returned].path,
                fault->current ? "" : ", and is gone again",
                fault->new_card
                    ? " It returned on a new card, so check the cable and the switch port."
                    : "");
    }
}
