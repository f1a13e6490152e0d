#include "diagnosis/compare/loads.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/fabric.h"

#define LINKS "%d\n%d\n%s"

/* The traffic of one round over some links, in one direction. */
struct load {
    size_t links, transfers;
    bool counts;
};

/* The number of the port's leaf or pod, or -1. */
static int place_of(const struct rm_fabric *fabric, struct rm_port_name port,
                    enum rm_load_tier tier)
{
    int leaf = fabric && port.host ? rm_fabric_leaf(fabric, port.host, port.nic) : -1;

    return leaf < 0 || tier == RM_LOAD_LEAF ? leaf : rm_fabric_pod(fabric, leaf);
}

static bool is_counted(const struct rm_sample *sample)
{
    return rm_text_equal(sample->probe, RM_PROBE_PAIRS) && sample->peer_count == 1 &&
           sample->service_level < 0 && !rm_text_equal(sample->host, sample->peers[0].host);
}

struct rm_loads rm_loads_of(const struct rm_run *run, const struct rm_fabric *fabric,
                            double least_bytes_per_s)
{
    struct rm_loads loads = { fabric };
    struct rm_names keys = { 0 };
    size_t results = run->sample_count + run->failure_count;
    struct load *rounds = rm_alloc(results * 2 * RM_LOAD_COUNT, sizeof(*rounds));

    for (size_t i = 0; i < results; i++) {
        const struct rm_sample *s = rm_run_result(run, i);

        for (int k = 0; k < 2 * RM_LOAD_COUNT && is_counted(s); k++) {
            struct rm_port_name ends[] = { { s->host, s->nic }, s->peers[0] };
            int tier = k / 2, end = k % 2, place = place_of(fabric, ends[end], tier);

            if (place < 0 ? tier == RM_LOAD_POD : place == place_of(fabric, ends[!end], tier))
                continue;

            int links = rm_names_addf(&loads.links, LINKS, tier, place, rm_or_empty(ends[end].nic));
            /* A transfer with no round is not known to have run beside another. */
            int round = rm_names_addf(&keys, "%d %d %d %d %zu %s", links, end, s->round, s->repeat,
                                      s->round < 0 ? i : 0, rm_or_empty(s->variant));

            rounds[round].links = (size_t)links;
            rounds[round].transfers++;
            rounds[round].counts |= !((s->error ? 0 : s->bytes_per_s) < least_bytes_per_s);
        }
    }
    loads.peaks = rm_alloc(loads.links.count, sizeof(*loads.peaks));
    for (size_t i = 0; i < keys.count; i++)
        if (rounds[i].counts)
            loads.peaks[rounds[i].links] =
                RM_MAX(loads.peaks[rounds[i].links], rounds[i].transfers);
    free(rounds);
    rm_names_clear(&keys);
    return loads;
}

void rm_loads_clear(struct rm_loads *loads)
{
    rm_names_clear(&loads->links);
    free(loads->peaks);
}

size_t rm_loads_peak(const struct rm_loads *loads, struct rm_port_name port, enum rm_load_tier tier)
{
    int links = rm_names_findf(&loads->links, LINKS, tier, place_of(loads->fabric, port, tier),
                               rm_or_empty(port.nic));

    return links < 0 ? 0 : loads->peaks[links];
}
