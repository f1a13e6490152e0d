/* Max-min fair shares. Each pass fixes the rates of the flows whose bottleneck it has found. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/simulator/simulator_internal.h"

static const double rounding = 1 - 1e-9;

struct link {
    double spent, open_cost;
    bool slack; /* one of its unfixed flows has its bottleneck elsewhere */
};

struct flow_state {
    double level;
    bool fixed, is_bottlenecked;
};

struct solver {
    struct link *links;
    struct flow_state *flows;
    const struct rm_sim_use *uses, *end;
};

static double fair_share(const struct solver *solver, const struct rm_sim_use *use)
{
    const struct link *link = &solver->links[use->link];

    return fmax(use->capacity - link->spent, 0) / link->open_cost;
}

static void add_up(struct solver *solver, const double *rates)
{
    const struct rm_sim_use *use;

    for (use = solver->uses; use < solver->end; use++)
        solver->links[use->link] = (struct link){ 0 };
    for (use = solver->uses; use < solver->end; use++) {
        if (solver->flows[use->flow].fixed)
            solver->links[use->link].spent += rates[use->flow] * use->cost;
        else
            solver->links[use->link].open_cost += use->cost;
    }
}

static void find_levels(struct solver *solver)
{
    const struct rm_sim_use *use;
    struct flow_state *flows = solver->flows;

    for (use = solver->uses; use < solver->end; use++)
        if (!flows[use->flow].fixed)
            flows[use->flow].level = fmin(flows[use->flow].level, fair_share(solver, use));
    for (use = solver->uses; use < solver->end; use++)
        if (!flows[use->flow].fixed && flows[use->flow].level < fair_share(solver, use) * rounding)
            solver->links[use->link].slack = true;
    for (use = solver->uses; use < solver->end; use++)
        flows[use->flow].is_bottlenecked |= !solver->links[use->link].slack;
}

void rm_sim_share(double *rates, double *headroom, size_t flow_count, const struct rm_sim_use *uses,
                  size_t use_count, size_t link_count)
{
    for (size_t i = 0; i < flow_count; i++)
        headroom[i] = INFINITY;
    if (!use_count)
        return;

    struct solver solver = {
        .links = rm_resize(NULL, link_count, sizeof(struct link)),
        .flows = rm_alloc(flow_count, sizeof(struct flow_state)),
        .uses = uses,
        .end = uses + use_count,
    };

    for (size_t open = flow_count; open;) {
        for (size_t i = 0; i < flow_count; i++)
            solver.flows[i].level = rates[i];
        add_up(&solver, rates);
        find_levels(&solver);
        for (size_t i = 0; i < flow_count; i++) {
            struct flow_state *flow_state = &solver.flows[i];

            if (!flow_state->fixed &&
                (flow_state->is_bottlenecked || !(flow_state->level < rates[i]))) {
                rates[i] = flow_state->level;
                flow_state->fixed = true;
                open--;
            }
        }
    }
    add_up(&solver, rates);
    for (const struct rm_sim_use *use = uses; use < solver.end; use++)
        if (!use->soft)
            headroom[use->flow] =
                fmin(headroom[use->flow], use->capacity / solver.links[use->link].spent);
    free(solver.links);
    free(solver.flows);
}
