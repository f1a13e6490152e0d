/* Which hosts a retest takes, and what it keeps of the others. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "diagnosis/compare/retests.h"
#include "diagnosis/join.h"
#include "topologies/fabric.h"

enum { PARTNERS = 4 };

static void add_member(json_t *record, json_t *topology, json_t *details)
{
    static const char *const compared[] = { "kernel", "versions", "settings", "doctor" };
    json_t *machines = json_object_get(record, "machines"), *kept = json_object();
    size_t machine = 0;

    while (machine < json_array_size(machines) &&
           !json_equal(json_array_get(machines, machine), topology))
        machine++;
    if (topology && machine == json_array_size(machines))
        json_array_append(machines, topology);
    for (size_t i = 0; i < RM_COUNT(compared); i++)
        json_object_set(kept, compared[i], json_object_get(details, compared[i]));
    json_array_append_new(json_object_get(record, "hosts"),
                          json_pack("{s:o, s:o}", "machine",
                                    rm_json_count(topology ? (int64_t)machine : -1), "details",
                                    kept));
}

json_t *rm_fleet_record(const struct rm_runs *earlier, const struct rm_names *hosts,
                        const struct rm_names *trusted, const struct rm_baseline *basis)
{
    json_t *record = json_pack("{s:s, s:I, s:[], s:[], s:[]}", "record", "fleet", "runs",
                               (json_int_t)earlier->count, "machines", "hosts", "in_question");
    double least_gbps = basis->slow_below_bytes_per_s * 8 / 1e9;
    struct rm_names seen = { 0 };

    /* As a share where it can be, because a few hosts may all be of a slower design. */
    if (basis->link_gbps > 0)
        json_object_set_new(record, "link_fraction",
                            rm_json_real(least_gbps / fmax(basis->link_gbps, least_gbps)));
    else
        json_object_set_new(record, "pair_gbps", rm_json_real(least_gbps));
    for (size_t i = 0; i < hosts->count; i++)
        if (rm_names_find(trusted, hosts->items[i]) < 0)
            json_array_append_new(json_object_get(record, "in_question"),
                                  json_pack("{s:o}", "host", rm_json_string(hosts->items[i])));
    for (size_t run = earlier->count; run-- > 0;) {
        for (size_t i = 0; i < earlier->items[run]->host_count; i++) {
            const struct rm_run_host *host = &earlier->items[run]->hosts[i];
            int known = (int)seen.count;

            if (rm_names_find(hosts, host->name) < 0 && rm_names_add(&seen, host->name) == known)
                add_member(record, host->topology, host->details);
        }
    }
    rm_names_clear(&seen);
    return record;
}

static int group_of(const struct rm_fabric *fabric, const char *host)
{
    int index = fabric ? rm_fabric_find_host(fabric, host) : -1;

    return index < 0 ? -1 : fabric->hosts[index].group;
}

/* A neighbour on the same leaves tells a bad port from a bad uplink. */
static void add_partner(struct rm_names *chosen, const struct rm_names *good,
                        const struct rm_fabric *fabric, const char *beside)
{
    const char *best = NULL;

    for (size_t i = 0; i < good->count; i++) {
        bool near = group_of(fabric, good->items[i]) == group_of(fabric, beside);

        if (rm_names_find(chosen, good->items[i]) >= 0)
            continue;
        best = best && !near ? best : good->items[i];
        if (near)
            break;
    }
    rm_names_keep(chosen, best);
}

static double best_rate(const struct rm_diagnosis *diagnosis, size_t host)
{
    double best = 0;

    for (size_t rail = 0; rail < diagnosis->rail_count; rail++)
        best = fmax(best, diagnosis->ports[host * diagnosis->rail_count + rail].bytes_per_s);
    return best;
}

struct rm_retest_plan rm_retest_plan_of(const struct rm_diagnosis *diagnosis,
                                        const struct rm_fabric *fabric,
                                        const struct rm_names *available)
{
    struct rm_retest_plan plan = { 0 };
    struct rm_names all_good = { 0 }, good = { 0 }, fast = { 0 }, known = { 0 }, chosen = { 0 };

    rm_names_add_each(&all_good, diagnosis->good.names, diagnosis->good.count);
    for (size_t i = 0; i < diagnosis->host_count; i++) {
        const char *host = rm_names_keep(&known, diagnosis->hosts[i]);
        bool here = !available || rm_names_find(available, host) >= 0;

        if (rm_names_find(&all_good, host) < 0)
            rm_names_add(here ? &chosen : &plan.missing, host);
        else if (here)
            rm_names_add(&good, host);
        /* A partner with slower links clears no faster port. */
        if (rm_names_find(&good, host) >= 0 &&
            !(best_rate(diagnosis, i) < diagnosis->basis.slow_below_bytes_per_s))
            rm_names_add(&fast, host);
    }
    for (size_t i = 0; available && i < available->count; i++)
        if (rm_names_find(&known, available->items[i]) < 0)
            rm_names_add(&chosen, available->items[i]);

    /* Good hosts must be the majority, or a fault that the others share looks like the design. */
    size_t wanted = chosen.count, partners = RM_MAX(PARTNERS, wanted + 1);

    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct rm_finding *finding = &diagnosis->findings.items[i];

        plan.all_pairs |= rm_is_fault_of_a_pair(finding);
        /* Each host of a leaf needs a partner outside, and a third leaf shows which one is slow. */
        if (rm_is_cluster_fault(finding) && (finding->subject || finding->suspect_count > 2))
            partners = RM_MAX(partners, wanted + PARTNERS);
        if (rm_is_cluster_fault(finding) && !finding->subject && rm_fault_needs_load(finding))
            partners = SIZE_MAX;
    }
    for (size_t i = 0; partners == SIZE_MAX && i < good.count; i++)
        rm_names_add(&chosen, good.items[i]);
    for (size_t i = 0; wanted && partners < SIZE_MAX && i < partners; i++)
        add_partner(&chosen, i < fast.count ? &fast : &good, fabric,
                    chosen.items[i * wanted / partners]);
    plan.partners = chosen.count - wanted;
    rm_sort((void *)chosen.items, chosen.count, sizeof(*chosen.items), rm_text_by_name);
    for (size_t i = 0; i < chosen.count; i++)
        rm_names_add(&plan.hosts, chosen.items[i]);
    rm_names_clear(&all_good);
    rm_names_clear(&good);
    rm_names_clear(&fast);
    rm_names_clear(&known);
    rm_names_clear(&chosen);
    return plan;
}

void rm_retest_plan_clear(struct rm_retest_plan *plan)
{
    rm_names_clear(&plan->hosts);
    rm_names_clear(&plan->missing);
}
