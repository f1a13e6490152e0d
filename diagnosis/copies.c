#include "diagnosis/copies.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/spread.h"
#include "results/bins.h"
#include "results/machines.h"

/* Copies repeat within a few percent, and a lost NVLink pair or PCIe width costs far more. */
static const double SLOW_BELOW = 0.8, DOUBTFUL_BELOW = 0.9;
enum { LEAST_IN_CLASS = 3, MOST_NAMED = 4, LEAST_MARKED_BYTES = 16 << 20 };

const struct rm_route *rm_copies_route(const struct rm_copies *copies, const char *host,
                                       const char *from, const char *to)
{
    int number = rm_names_findf(&copies->keys, "%s\n%s\n%s", host, from, to);

    return number < 0 ? NULL : &copies->routes[number];
}

static struct rm_route route_of(const struct rm_sample *sample, const struct rm_host *machine,
                                struct rm_names *classes)
{
    int from = rm_memory_index(sample->memory, "gpu");
    int to = rm_memory_index(sample->peer_memory, "gpu");
    bool known = machine && RM_MAX(from, to) >= 0 && RM_MAX(from, to) < (int)machine->gpu_count;
    const char *model = known ? machine->gpus[from >= 0 ? from : to].model : NULL;
    int nvlinks =
        known && RM_MIN(from, to) >= 0 ? rm_host_nvlinks(machine, (size_t)from, (size_t)to) : 0;

    return (struct rm_route){
        .host = sample->host,
        .from = sample->memory,
        .to = sample->peer_memory,
        .from_gpu = from >= 0,
        .to_gpu = to >= 0,
        .far = rm_text_equal(sample->path, rm_path_name(RM_PATH_SYS)),
        .link_class = rm_names_addf(classes, "%d %d %d %s\n%s", from >= 0, to >= 0, nvlinks,
                                    rm_or_empty(sample->path), rm_or_empty(model)),
        .bytes_per_s = NAN,
        .latency_ns = NAN,
        .large_bytes_per_s = NAN,
        .expected_bytes_per_s = NAN,
    };
}

/* A route keeps its best results, so that one disturbed copy blames nobody. */
static void gather(struct rm_copies *copies, const struct rm_run *run)
{
    struct rm_run_machines machines = { 0 };
    struct rm_names classes = { 0 };

    for (size_t i = 0; i < run->sample_count + run->failure_count; i++) {
        const struct rm_sample *s = rm_run_result(run, i);

        if (!rm_text_equal(s->probe, RM_PROBE_PEER) || !s->host || !s->memory || !s->peer_memory)
            continue;

        int number = rm_names_addf(&copies->keys, "%s\n%s\n%s", s->host, s->memory, s->peer_memory);

        if (number == (int)copies->route_count)
            *RM_APPEND(copies->routes, copies->route_count) =
                route_of(s, rm_run_machine(&machines, run, s->host, NULL), &classes);

        struct rm_route *route = &copies->routes[number];

        route->through_host |= rm_text_equal(s->access, RM_ACCESS_THROUGH_HOST);
        route->bytes_per_s = fmax(route->bytes_per_s, s->bytes_per_s);
        route->latency_ns = fmin(route->latency_ns, s->latency_ns);
        if (s->size_bytes >= LEAST_MARKED_BYTES && s->bytes_per_s > 0)
            route->large_bytes_per_s = fmax(route->large_bytes_per_s, s->bytes_per_s);
    }
    rm_run_machines_clear(&machines);
    rm_names_clear(&classes);
}

/* The median and the upper quartile of a link class. NaN if it has too few routes. */
struct class_rates {
    double usual, high;
};

static void compare_route(const struct rm_copies *copies, struct rm_route *route,
                          struct class_rates rates)
{
    const struct rm_route *reverse = rm_copies_route(copies, route->host, route->to, route->from);
    bool pair = route->from_gpu && route->to_gpu;
    /* Among thousands of routes some reverses are high by chance, so the class bounds them. */
    double back =
        pair && reverse && reverse->bytes_per_s > 0 ? fmin(reverse->bytes_per_s, rates.high) : NAN;
    double usual = rates.usual;

    route->doubtful =
        !route->through_host && route->bytes_per_s < DOUBTFUL_BELOW * fmax(usual, back);
    if (route->through_host) {
        /* Many CPUs forward no peer traffic between their sockets, so that is only a warning. */
        route->fault = route->far ? RM_ID_PEER_ACCESS_ACROSS_SOCKETS : RM_ID_PEER_ACCESS_MISSING;
    } else if (route->bytes_per_s < SLOW_BELOW * back) {
        route->fault = RM_ID_PEER_ASYMMETRIC;
        route->expected_bytes_per_s = reverse->bytes_per_s;
    } else if (route->bytes_per_s < SLOW_BELOW * usual) {
        route->fault = pair ? RM_ID_PEER_SLOW : RM_ID_HOST_GPU_SLOW;
        route->expected_bytes_per_s = usual;
    }
}

static bool outruns_twin(const struct rm_route *route)
{
    return route->twin && route->twin->bytes_per_s < DOUBTFUL_BELOW * route->bytes_per_s;
}

/* Then the topology has the nodes wrong, and most hosts have not measured their real near memory.
 */
static bool far_memory_is_faster(const struct rm_copies *copies)
{
    struct rm_values rates[2] = { 0 };
    size_t faster = 0;

    for (size_t i = 0; i < copies->route_count; i++) {
        const struct rm_route *route = &copies->routes[i];

        if (!route->from_gpu) {
            rm_values_add(&rates[route->far], route->large_bytes_per_s);
            faster += route->far && outruns_twin(route);
        }
    }

    bool most = 2 * faster > rates[true].count;
    double near = rm_values_take_median(&rates[false]), far = rm_values_take_median(&rates[true]);

    return most && near < DOUBTFUL_BELOW * far;
}

/* A GPU whose twin route is faster, and as fast as similar links, has a healthy PCIe link. */
static void weigh_twin(struct rm_route *route, const struct class_rates *rates)
{
    const struct rm_route *twin = route->twin;

    if (!route->doubtful || !twin || !outruns_twin(twin) ||
        twin->bytes_per_s < DOUBTFUL_BELOW * rates[twin->link_class].usual)
        return;
    if (!route->far && twin->bytes_per_s >= DOUBTFUL_BELOW * rates[route->link_class].usual) {
        route->fault = RM_ID_WRONG_TOPOLOGY;
        route->expected_bytes_per_s = twin->bytes_per_s;
    } else if (route->fault) {
        route->fault = RM_ID_HOST_MEMORY_SLOW;
    }
}

static void find_twins(struct rm_copies *copies)
{
    struct rm_route **first = rm_alloc(copies->route_count, sizeof(*first));
    struct rm_names keys = { 0 };

    for (size_t i = 0; i < copies->route_count; i++) {
        struct rm_route *route = &copies->routes[i];

        if (route->from_gpu == route->to_gpu)
            continue;

        int at = rm_names_addf(&keys, "%s\n%d %s", route->host, route->from_gpu,
                               route->from_gpu ? route->from : route->to);

        if (!first[at]) {
            first[at] = route;
        } else if (first[at]->far != route->far) {
            first[at]->twin = route;
            route->twin = first[at];
        }
    }
    rm_names_clear(&keys);
    free((void *)first);
}

static void compare_routes(struct rm_copies *copies)
{
    struct rm_bins classes = { 0 };

    for (size_t i = 0; i < copies->route_count; i++) {
        const struct rm_route *route = &copies->routes[i];
        bool unlike = route->through_host || (route->far && outruns_twin(route));

        rm_bins_add(&classes, NULL, unlike ? NAN : route->bytes_per_s, "%d", route->link_class);
    }

    /* Classes and bins are both numbered in order of arrival. */
    struct class_rates *rates = rm_alloc(classes.count, sizeof(*rates));
    bool all_swapped = far_memory_is_faster(copies);

    for (size_t i = 0; i < classes.count; i++) {
        const struct rm_values *values = &classes.items[i].values;
        size_t count = values->count < LEAST_IN_CLASS ? 0 : values->count;

        rates[i] = (struct class_rates){ rm_median(values->items, count),
                                         rm_quantile(values->items, count, 0.75) };
    }
    for (size_t i = 0; i < copies->route_count; i++) {
        compare_route(copies, &copies->routes[i], rates[copies->routes[i].link_class]);
        if (!all_swapped)
            weigh_twin(&copies->routes[i], rates);
    }
    free(rates);
    rm_bins_clear(&classes);
}

/* One finding for each host, since one bad GPU slows all of its pairs. */
static void report_fault(struct rm_copies *copies, enum rm_finding_id fault, const char *what)
{
    struct rm_names hosts = { 0 };
    struct {
        struct rm_buffer text;
        size_t count;
    } *lists = rm_alloc(copies->route_count, sizeof(*lists)), *list;

    for (size_t i = 0; i < copies->route_count; i++) {
        const struct rm_route *route = &copies->routes[i];

        if (route->fault != fault)
            continue;
        list = &lists[rm_names_add(&hosts, route->host)];
        if (list->count++ >= MOST_NAMED)
            continue;
        rm_buffer_join(&list->text, "; ", route->from);
        rm_buffer_printf(&list->text, " to %s at %s", route->to,
                         rm_show_bandwidth(route->bytes_per_s).text);
        if (!isnan(route->expected_bytes_per_s))
            rm_buffer_printf(&list->text, ", against %s %s",
                             rm_show_bandwidth(route->expected_bytes_per_s).text,
                             fault == RM_ID_PEER_ASYMMETRIC  ? "the other way"
                             : fault == RM_ID_WRONG_TOPOLOGY ? "with the other node"
                                                             : "for similar links");
    }
    for (size_t i = 0; i < hosts.count; i++) {
        struct rm_finding finding = rm_finding_of(fault);

        list = &lists[i];
        finding.host = hosts.items[i];
        if (list->count > MOST_NAMED)
            rm_buffer_printf(&list->text, "; and %zu more", list->count - MOST_NAMED);
        rm_findings_addf(&copies->findings, finding, "On %s, %s: %s.", finding.host, what,
                         list->text.text);
        rm_buffer_clear(&list->text);
    }
    free(lists);
    rm_names_clear(&hosts);
}

/* Fills `best` with each pair of GPUs, or with each GPU's fastest route from host memory. */
static size_t marked_routes(const struct rm_copies *copies, bool from_gpu,
                            const struct rm_route **best)
{
    struct rm_names keys = { 0 };
    size_t count = 0;

    for (size_t i = 0; i < copies->route_count; i++) {
        const struct rm_route *route = &copies->routes[i];

        if (!route->to_gpu || route->from_gpu != from_gpu || isnan(route->large_bytes_per_s))
            continue;

        int at =
            rm_names_addf(&keys, "%s\n%s\n%s", route->host, from_gpu ? route->from : "", route->to);

        if (!best[at] || route->large_bytes_per_s > best[at]->large_bytes_per_s)
            best[at] = route;
        count = keys.count;
    }
    rm_names_clear(&keys);
    return count;
}

/* `route` is NULL when the usual rate of all hosts is below the mark. */
static void report_mark(struct rm_copies *copies, const struct rm_route *route, bool from_gpu,
                        double bytes_per_s, double mark)
{
    struct rm_finding finding = rm_finding_of(!route     ? RM_ID_COPY_BELOW_MARK
                                              : from_gpu ? RM_ID_SLOW_GPU_TO_GPU
                                                         : RM_ID_SLOW_HOST_TO_GPU);
    const char *what =
        route      ? rm_names_keepf(&copies->findings.strings, "On %s, a copy from %s to %s",
                                    route->host, route->from, route->to)
        : from_gpu ? "A copy between GPUs usually"
                   : "A copy from the host to a GPU usually";

    finding.host = route ? route->host : NULL;
    finding.bytes_per_s = bytes_per_s;
    finding.expected_bytes_per_s = mark;
    rm_findings_addf(&copies->findings, finding, "%s reaches %s, below the pass mark of %s.", what,
                     rm_show_bandwidth(bytes_per_s).text, rm_show_bandwidth(mark).text);
}

static void check_mark(struct rm_copies *copies, bool from_gpu, double mark)
{
    const struct rm_route **routes = rm_alloc(copies->route_count, sizeof(*routes));
    size_t count = isnan(mark) ? 0 : marked_routes(copies, from_gpu, routes);
    struct rm_values rates = { 0 };
    struct rm_names reported = { 0 };

    for (size_t i = 0; i < count; i++) {
        rm_values_add(&rates, routes[i]->large_bytes_per_s);
        if (routes[i]->fault == RM_ID_PEER_SLOW)
            rm_names_add(&reported, routes[i]->host);
    }

    struct rm_spread spread = rm_spread_of(&rates);
    bool all_below = spread.usual < rm_surely_below(mark, &spread, count);

    if (all_below)
        report_mark(copies, NULL, from_gpu, spread.usual, mark);
    for (size_t i = 0; !all_below && i < count; i++) {
        const struct rm_route *route = routes[i];

        /* A route that the comparison has blamed is not reported again. */
        if (route->large_bytes_per_s >= rm_surely_below(mark, &spread, 1) ||
            rm_finding_kinds[route->fault].severity == RM_SEVERITY_FAIL ||
            rm_names_find(&reported, route->host) >= 0)
            continue;
        rm_names_add(&reported, route->host);
        report_mark(copies, route, from_gpu, route->large_bytes_per_s, mark);
    }
    rm_values_clear(&rates);
    rm_names_clear(&reported);
    free((void *)routes);
}

struct rm_copies rm_copies_judge(const struct rm_run *run, bool compare,
                                 const struct rm_marks *marks)
{
    struct rm_copies copies = { 0 };

    gather(&copies, run);
    find_twins(&copies);
    if (compare)
        compare_routes(&copies);
    report_fault(&copies, RM_ID_PEER_ACCESS_MISSING,
                 "GPUs lack peer access, so copies go through host memory");
    report_fault(&copies, RM_ID_PEER_ACCESS_ACROSS_SOCKETS,
                 "GPUs on different sockets lack peer access, so copies go through host memory");
    report_fault(&copies, RM_ID_PEER_ASYMMETRIC, "a GPU pair is slower in one direction");
    report_fault(&copies, RM_ID_PEER_SLOW, "a GPU pair is slow for its link class");
    report_fault(&copies, RM_ID_HOST_GPU_SLOW, "a GPU's link to host memory is slow");
    report_fault(&copies, RM_ID_HOST_MEMORY_SLOW,
                 "a GPU's copies are slow with one NUMA node only");
    report_fault(&copies, RM_ID_WRONG_TOPOLOGY,
                 "a GPU is far from the NUMA node that the topology gives it");
    if (marks) {
        if (far_memory_is_faster(&copies))
            rm_findings_addf(&copies.findings, rm_finding_of(RM_ID_WRONG_TOPOLOGY),
                             "Most GPUs copy faster from the far NUMA node than from the one that "
                             "the topology gives them.");
        else
            check_mark(&copies, false, marks->host_to_gpu_gb_per_s * 1e9);
        check_mark(&copies, true, marks->gpu_to_gpu_gb_per_s * 1e9);
    }
    return copies;
}

void rm_copies_clear(struct rm_copies *copies)
{
    free(copies->routes);
    rm_findings_clear(&copies->findings);
    rm_names_clear(&copies->keys);
}
