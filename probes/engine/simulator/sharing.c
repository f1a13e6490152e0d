/* Max-min fair shares. Each pass settles every link that is the tightest for all its flows. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "probes/engine/simulator/simulator_internal.h"

static const double rounding = 1 - 1e-9;

struct link {
    double spent, open_cost;
    bool slack; /* one of its open flows is held lower by something else */
};

struct claim {
    double level;
    bool settled, settles;
};

struct market {
    struct link *links;
    struct claim *claims;
    const struct rm_sim_use *uses, *end;
};

static double fair_share(const struct market *market, const struct rm_sim_use *use)
{
    const struct link *link = &market->links[use->link];

    return fmax(use->capacity - link->spent, 0) / link->open_cost;
}

static void add_up(struct market *market, const double *rates)
{
    const struct rm_sim_use *use;

    for (use = market->uses; use < market->end; use++)
        market->links[use->link] = (struct link){ 0 };
    for (use = market->uses; use < market->end; use++) {
        if (market->claims[use->flow].settled)
            market->links[use->link].spent += rates[use->flow] * use->cost;
        else
            market->links[use->link].open_cost += use->cost;
    }
}

static void find_levels(struct market *market)
{
    const struct rm_sim_use *use;
    struct claim *claims = market->claims;

    for (use = market->uses; use < market->end; use++)
        if (!claims[use->flow].settled)
            claims[use->flow].level = fmin(claims[use->flow].level, fair_share(market, use));
    for (use = market->uses; use < market->end; use++)
        if (!claims[use->flow].settled &&
            claims[use->flow].level < fair_share(market, use) * rounding)
            market->links[use->link].slack = true;
    for (use = market->uses; use < market->end; use++)
        claims[use->flow].settles |= !market->links[use->link].slack;
}

void rm_sim_share(double *rates, size_t flow_count, const struct rm_sim_use *uses, size_t use_count,
                  size_t link_count)
{
    if (!use_count)
        return;

    struct market market = {
        .links = rm_resize(NULL, link_count, sizeof(struct link)),
        .claims = rm_alloc(flow_count, sizeof(struct claim)),
        .uses = uses,
        .end = uses + use_count,
    };

    for (size_t open = flow_count; open;) {
        for (size_t i = 0; i < flow_count; i++)
            market.claims[i].level = rates[i];
        add_up(&market, rates);
        find_levels(&market);
        for (size_t i = 0; i < flow_count; i++) {
            struct claim *claim = &market.claims[i];

            if (!claim->settled && (claim->settles || !(claim->level < rates[i]))) {
                rates[i] = claim->level;
                claim->settled = true;
                open--;
            }
        }
    }
    free(market.links);
    free(market.claims);
}
