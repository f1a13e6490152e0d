#include "probes/peer/routes.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/units.h"

/* Copies repeat within a few percent, and a lost NVLink pair or PCIe width costs far more. */
static const double SLOW_BELOW = 0.8;
enum { LEAST_ALIKE = 3, MOST_NAMED = 4 };

bool rm_route_joins_gpus(const struct rm_route *route)
{
    return route->from.kind == RM_MEMORY_GPU && route->to.kind == RM_MEMORY_GPU;
}

static size_t host_end(const struct rm_routes *routes, size_t first)
{
    size_t end = first;

    while (end < routes->count && routes->items[end].host == routes->items[first].host)
        end++;
    return end;
}

static double reverse_rate(const struct rm_route *route, const struct rm_route *others,
                           size_t count)
{
    for (size_t i = 0; rm_route_joins_gpus(route) && i < count; i++) {
        if (rm_route_joins_gpus(&others[i]) && others[i].from.index == route->to.index &&
            others[i].to.index == route->from.index)
            return others[i].bytes_per_s;
    }
    return NAN;
}

/* The median of each kind of route; NaN where there are too few to tell what is usual. */
static double *usual_rates(const struct rm_routes *routes)
{
    struct rm_values *rates = rm_alloc(routes->kind_count, sizeof(*rates));
    double *usual = rm_alloc(routes->kind_count, sizeof(*usual));

    for (size_t i = 0; i < routes->count; i++) {
        if (!routes->items[i].through_host)
            rm_values_add(&rates[routes->items[i].kind], routes->items[i].bytes_per_s);
    }
    for (size_t kind = 0; kind < routes->kind_count; kind++) {
        size_t count = rates[kind].count;

        usual[kind] = count < LEAST_ALIKE ? NAN : rm_median(rates[kind].items, count);
        rm_values_clear(&rates[kind]);
    }
    free(rates);
    return usual;
}

static void judge(struct rm_route *route, double usual, double reverse)
{
    route->judgement = RM_ROUTE_SOUND;
    if (route->through_host)
        return;
    if (route->bytes_per_s < SLOW_BELOW * reverse) {
        route->judgement = RM_ROUTE_ONE_WAY_SLOW;
        route->expected_bytes_per_s = reverse;
    } else if (route->bytes_per_s < SLOW_BELOW * usual) {
        route->judgement = RM_ROUTE_SLOW;
        route->expected_bytes_per_s = usual;
    }
}

void rm_routes_judge(struct rm_routes *routes)
{
    double *usual = usual_rates(routes);

    for (size_t first = 0, end; first < routes->count; first = end) {
        struct rm_route *own = &routes->items[first];

        end = host_end(routes, first);
        for (size_t i = 0; i < end - first; i++)
            judge(&own[i], usual[own[i].kind], reverse_rate(&own[i], own, end - first));
    }
    free(usual);
}

static bool lacks_access(const struct rm_route *route)
{
    return route->through_host && route->path != RM_PATH_SYS;
}

/* Many CPUs forward no peer traffic between their sockets, so that is no fault. */
static bool lacks_access_across_sockets(const struct rm_route *route)
{
    return route->through_host && route->path == RM_PATH_SYS;
}

static bool is_asymmetric(const struct rm_route *route)
{
    return route->judgement == RM_ROUTE_ONE_WAY_SLOW;
}

static bool is_slow_pair(const struct rm_route *route)
{
    return route->judgement == RM_ROUTE_SLOW && rm_route_joins_gpus(route);
}

static bool is_slow_to_host(const struct rm_route *route)
{
    return route->judgement == RM_ROUTE_SLOW && !rm_route_joins_gpus(route);
}

static const struct fault {
    bool (*shows)(const struct rm_route *route);
    enum rm_note_kind kind;
    enum rm_finding_id id;
    const char *what;
    const char *against; /* what the expected rate is; NULL if there is none */
    const char *remedy;
} faults[] = {
    { lacks_access, RM_NOTE_FINDING, RM_ID_PEER_ACCESS_MISSING,
      "GPUs lack peer access, so copies go through host memory", NULL,
      "Check nvidia-smi topo -p2p r, the fabric manager on an NVSwitch host, and ACS and the IOMMU "
      "with railmap doctor." },
    { lacks_access_across_sockets, RM_NOTE_WARNING, RM_ID_PEER_ACCESS_ACROSS_SOCKETS,
      "GPUs on different sockets lack peer access, so copies go through host memory", NULL,
      "Keep ranks that exchange much on one socket." },
    { is_asymmetric, RM_NOTE_FINDING, RM_ID_PEER_ASYMMETRIC,
      "a GPU pair is slower in one direction", "the other way",
      "Check nvidia-smi nvlink -e for errors, and for other work on these GPUs." },
    { is_slow_pair, RM_NOTE_FINDING, RM_ID_PEER_SLOW, "a GPU pair is slow for its link class",
      "for its like",
      "Check nvidia-smi nvlink -s for links that are down, and the PCIe widths with railmap "
      "doctor." },
    { is_slow_to_host, RM_NOTE_FINDING, RM_ID_HOST_GPU_SLOW, "a GPU's link to host memory is slow",
      "for its like", "Check the GPU's PCIe width and speed with railmap doctor, and reseat it." },
};

static void name_route(struct rm_session *session, const struct fault *fault,
                       const struct rm_route *route, struct rm_buffer *text)
{
    rm_buffer_join(text, "; ", rm_session_place_name(session, route->from));
    rm_buffer_printf(text, " to %s at %s", rm_session_place_name(session, route->to),
                     rm_show_bandwidth(route->bytes_per_s).text);
    if (fault->against)
        rm_buffer_printf(text, ", against %s %s",
                         rm_show_bandwidth(route->expected_bytes_per_s).text, fault->against);
}

/* One note for each host, since one bad GPU spoils all of its pairs. */
static bool note_fault(struct rm_session *session, const struct fault *fault,
                       const struct rm_route *own, size_t count, bool *found, struct rm_error *err)
{
    struct rm_note note =
        fault->kind == RM_NOTE_FINDING ? rm_note_finding(fault->id) : rm_note_warning(fault->id);
    struct rm_buffer text = { 0 };
    size_t shown = 0;

    for (size_t i = 0; i < count; i++) {
        if (fault->shows(&own[i]) && shown++ < MOST_NAMED)
            name_route(session, fault, &own[i], &text);
    }
    if (!shown)
        return true;
    if (shown > MOST_NAMED)
        rm_buffer_printf(&text, "; and %zu more", shown - MOST_NAMED);
    note.finding.host = session->testbed->hosts[own->host].name;
    note.finding.remedy = fault->remedy;
    *found |= fault->kind == RM_NOTE_FINDING;

    bool ok = rm_session_note(session, note, err, "On %s, %s: %s.", note.finding.host, fault->what,
                              rm_buffer_text(&text));

    rm_buffer_clear(&text);
    return ok;
}

enum figure { PAIR_RATE, PAIR_LATENCY, NEAR_RATE, FAR_RATE, FIGURE_COUNT };

static void find_medians(const struct rm_routes *routes, double *medians)
{
    struct rm_values values[FIGURE_COUNT] = { 0 };

    for (size_t i = 0; i < routes->count; i++) {
        const struct rm_route *route = &routes->items[i];

        if (rm_route_joins_gpus(route)) {
            rm_values_add(&values[PAIR_RATE], route->bytes_per_s);
            rm_values_add(&values[PAIR_LATENCY], route->latency_ns);
        } else if (route->from.kind == RM_MEMORY_HOST) {
            rm_values_add(&values[route->path == RM_PATH_SYS ? FAR_RATE : NEAR_RATE],
                          route->bytes_per_s);
        }
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        medians[figure] = rm_median(values[figure].items, values[figure].count);
        rm_values_clear(&values[figure]);
    }
}

static bool summarise(struct rm_session *session, const struct rm_routes *routes,
                      size_t faulty_hosts, struct rm_error *err)
{
    struct rm_note note = rm_note_blank(RM_NOTE_SUMMARY, "peer");
    struct rm_buffer text = { 0 };
    double medians[FIGURE_COUNT];

    find_medians(routes, medians);
    if (!isnan(medians[PAIR_RATE]))
        rm_buffer_printf(&text, "A typical GPU pair copies %s, and a small copy takes %s. ",
                         rm_show_bandwidth(medians[PAIR_RATE]).text,
                         rm_show_time(medians[PAIR_LATENCY] / 1e9).text);
    if (!isnan(medians[NEAR_RATE]))
        rm_buffer_printf(&text, "Host memory reaches a GPU at %s%s",
                         rm_show_bandwidth(medians[NEAR_RATE]).text,
                         isnan(medians[FAR_RATE]) ? ". " : " from its own NUMA node, ");
    if (!isnan(medians[NEAR_RATE]) && !isnan(medians[FAR_RATE]))
        rm_buffer_printf(&text, "and at %s from a far one. ",
                         rm_show_bandwidth(medians[FAR_RATE]).text);
    if (!text.length)
        return true;
    if (faulty_hosts)
        rm_buffer_printf(&text, "Keep GPU jobs off the %zu host%s that the findings name.",
                         faulty_hosts, rm_plural(faulty_hosts));
    else if (medians[FAR_RATE] < 0.9 * medians[NEAR_RATE])
        rm_buffer_add(&text, "Keep each rank's memory beside its GPU with `railmap exec`.");
    else
        rm_buffer_add(&text, "No measured route stands out from its like.");
    note.value = medians[PAIR_RATE];

    bool ok = rm_session_note(session, note, err, "%s", text.text);

    rm_buffer_clear(&text);
    return ok;
}

bool rm_routes_conclude(struct rm_session *session, const struct rm_routes *routes,
                        struct rm_error *err)
{
    size_t faulty_hosts = 0;

    for (size_t first = 0, end; first < routes->count; first = end) {
        bool found = false;

        end = host_end(routes, first);
        for (size_t i = 0; i < RM_COUNT(faults); i++) {
            if (!note_fault(session, &faults[i], &routes->items[first], end - first, &found, err))
                return false;
        }
        faulty_hosts += found;
    }
    return summarise(session, routes, faulty_hosts, err);
}
