/*
 * Copies inside each host: GPU to GPU, and between a GPU and near or far host memory, timed with
 * CUDA events. Every host makes the near copies; the far ones, the repeats and the latencies are
 * shared among the hosts. A latency is the time for each of a queue of 8-byte copies, so it
 * includes the runtime's cost of launching one.
 *
 * diagnosis/copies.c compares routes of the same GPU model, path class, NVLink count and direction.
 * A route that it doubts is measured twice more, and its best rate counts. The last 1 MiB of
 * each copy is compared. In the quick preset, hosts past the 256th record one copy for each GPU,
 * and those below 95%.
 */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/copies.h"
#include "probes/probe.h"
#include "results/bins.h"

enum { LATENCY_BYTES = 8, RETESTS = 2 };

/*
 * A run cannot hold every copy of thousands of hosts. In the quick preset, the hosts past this many
 * record one copy of each GPU, and any that is below a share of the same route on other hosts.
 */
enum { MOST_FULL_RECORDS = 256 };
static const double recorded_below = 0.95;

struct options {
    int64_t size_bytes;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("size", SIZE, struct options, size_bytes), .value = "BYTES", .preset = "64MiB",
      .min = 64, .max = 1 << 30, .help = "The size of each copy." },
    { 0 },
};

/* One direction between two memories of a host. At least one of them is a GPU's. */
struct route {
    size_t host;
    struct rm_place from, to;
    enum rm_path path;
    size_t rank, number; /* its host's place among those with GPUs, and its own on that host */
    bool far_memory;
    bool failed, doubtful;
};

struct survey {
    struct rm_session *session;
    struct route *routes;
    size_t route_count, most_gpus, host_count;
    bool resumed;
    struct rm_error first_error; /* the first copy that could not be done, while others went on */
};

/* One measurement of each of some routes. */
struct pass {
    enum { NEAR, DETAILED, DOUBTFUL } routes;
    const char *variant;
    int64_t size_bytes;
    double duration_s;
    int round, repeat;
};

static void add_route(struct survey *survey, struct route *route, struct rm_place from,
                      struct rm_place to, enum rm_path path)
{
    route->from = from;
    route->to = to;
    route->path = path;
    route->far_memory = from.kind != to.kind && path == RM_PATH_SYS;
    *RM_APPEND(survey->routes, survey->route_count) = *route;
    route->number++;
}

static void add_gpu(struct survey *survey, struct route *route, size_t gpu)
{
    const struct rm_host *machine = survey->session->testbed->hosts[route->host].topology;
    const struct rm_numa *near = rm_host_numa(machine, machine->gpus[gpu].slot.numa);
    bool known = near && !hwloc_bitmap_iszero(near->cpus);
    struct rm_place device = { RM_MEMORY_GPU, (int)gpu };
    struct rm_place memory = { RM_MEMORY_HOST, known ? near->id : -1 };
    struct rm_place far = { RM_MEMORY_HOST, known ? rm_far_node(machine, near->id) : -1 };

    for (size_t other = 0; other < machine->gpu_count; other++)
        if (other != gpu)
            add_route(survey, route, device, (struct rm_place){ RM_MEMORY_GPU, (int)other },
                      rm_host_gpu_path(machine, gpu, other));
    add_route(survey, route, memory, device, known ? RM_PATH_NODE : RM_PATH_UNKNOWN);
    add_route(survey, route, device, memory, known ? RM_PATH_NODE : RM_PATH_UNKNOWN);
    if (far.index >= 0) {
        add_route(survey, route, far, device, RM_PATH_SYS);
        add_route(survey, route, device, far, RM_PATH_SYS);
    }
}

/* Where other hosts can use their GPUs, one that cannot leaves the verdict incomplete. */
static bool note_unchecked(struct survey *survey, struct rm_error *err)
{
    struct rm_session *session = survey->session;
    const struct rm_testbed_host *first = NULL;
    size_t without = 0;

    for (size_t host = 0; host < session->testbed->host_count; host++) {
        const struct rm_testbed_host *member = &session->testbed->hosts[host];
        const char *reason = member->silent ? NULL : rm_session_no_gpu(session, host);
        struct rm_note gap = rm_note_blank(RM_NOTE_GAP, "gpus-unchecked");

        gap.finding.host = member->name;
        if (reason && (!survey->host_count || !member->topology->gpu_count))
            first = without++ ? first : member;
        else if (reason &&
                 !rm_session_note(session, gap, err, "The GPUs of %s were not checked: %s%s",
                                  member->name, reason, rm_full_stop(reason)))
            return false;
    }
    if (!first)
        return survey->host_count || rm_fail(err, "no host answers");

    const char *reason = rm_session_no_gpu(session, (size_t)(first - session->testbed->hosts));
    const char *where = !survey->host_count
                            ? ""
                            : rm_names_keepf(&session->strings, " on %zu host%s, such as %s",
                                             without, rm_plural(without), first->name);

    return rm_session_note(session, rm_note_blank(RM_NOTE_SKIP, "gpu"), err, "GPU copies%s: %s%s",
                           where, reason, rm_full_stop(reason));
}

/* Adds the routes of every host, faulty ones too. Hosts copy in parallel, in the time of one. */
static void add_hosts(struct survey *survey)
{
    const struct rm_testbed *testbed = survey->session->testbed;

    for (size_t host = 0; host < testbed->host_count; host++) {
        const struct rm_testbed_host *member = &testbed->hosts[host];
        struct route route = { .host = host, .rank = survey->host_count };

        if (member->silent || rm_session_no_gpu(survey->session, host))
            continue;
        for (size_t gpu = 0; gpu < member->topology->gpu_count; gpu++)
            add_gpu(survey, &route, gpu);
        survey->most_gpus = RM_MAX(survey->most_gpus, member->topology->gpu_count);
        survey->host_count++;
    }
}

static struct rm_sample describe(struct rm_session *session, const struct route *route,
                                 const struct pass *pass)
{
    struct rm_sample sample = rm_sample_blank();

    sample.probe = session->probe;
    sample.origin = session->testbed->origin;
    sample.variant = pass->variant;
    sample.host = session->testbed->hosts[route->host].name;
    sample.op = "copy";
    sample.direction = "one-way";
    sample.memory = rm_session_place_name(session, route->from);
    sample.peer_memory = rm_session_place_name(session, route->to);
    sample.path = route->path == RM_PATH_UNKNOWN ? NULL : rm_path_name(route->path);
    sample.size_bytes = pass->size_bytes;
    sample.round = pass->round;
    sample.repeat = pass->repeat;
    return sample;
}

static bool record(struct survey *survey, struct route *route, const struct pass *pass,
                   const struct rm_copy *copy, struct rm_error *err)
{
    struct rm_sample sample = describe(survey->session, route, pass);

    if (copy->status != RM_FLOW_OK)
        sample.error = copy->message;
    else if (pass->size_bytes == LATENCY_BYTES)
        sample.latency_ns = copy->latency_ns;
    else
        sample.bytes_per_s = copy->bytes_per_s;
    sample.access = copy->peer_access == RM_NO ? RM_ACCESS_THROUGH_HOST : NULL;
    if (copy->status == RM_FLOW_BROKEN || copy->status == RM_FLOW_UNAVAILABLE)
        rm_error_set(&survey->first_error, RM_UNFINISHED, "%s", copy->message);
    route->failed = sample.error != NULL;
    return rm_session_record(survey->session, &sample, copy->status, err);
}

/* Each site takes every route in each repeat, and shares them out among its hosts. */
static bool is_in_detail(const struct survey *survey, const struct route *route, int repeat)
{
    size_t sites = RM_MIN(RM_MAX(survey->session->pair_limit, 1), survey->host_count);
    size_t hosts = RM_MAX(RM_MIN(survey->host_count, MOST_FULL_RECORDS) / sites, 1);

    return route->rank / sites == (route->number + (size_t)repeat) % hosts;
}

static bool is_in_pass(const struct survey *survey, const struct route *route,
                       const struct pass *pass, int gpu)
{
    if (route->failed ||
        (gpu >= 0 && (route->from.kind == RM_MEMORY_GPU ? route->from : route->to).index != gpu))
        return false;
    if (pass->routes == DETAILED)
        return is_in_detail(survey, route, pass->repeat);
    return pass->routes == NEAR ? !route->far_memory : route->doubtful;
}

static bool is_brief(const struct survey *survey, const struct route *route,
                     const struct pass *pass)
{
    return pass->routes == NEAR && route->rank >= MOST_FULL_RECORDS &&
           survey->session->preset == RM_PRESET_QUICK;
}

/* The copy that marks a GPU as tested on a brief host: to the next GPU, else to host memory. */
static const struct route *marker_of(const struct survey *survey, const struct route *route,
                                     int gpu)
{
    const struct rm_host *machine = survey->session->testbed->hosts[route->host].topology;
    int next = (gpu + 1) % (int)machine->gpu_count;

    route -= route->number;
    while (route->from.kind != RM_MEMORY_GPU || route->from.index != gpu ||
           (next != gpu && (route->to.kind != RM_MEMORY_GPU || route->to.index != next)))
        route++;
    return route;
}

/* Which copies are slow beside the same route on the hosts with the same GPUs. Caller frees. */
static bool *find_slow(const struct survey *survey, struct route *const *routes,
                       const struct rm_copy *copies, size_t count, int gpu)
{
    size_t *kinds = rm_alloc(count, sizeof(*kinds));
    bool *slow = rm_alloc(count, sizeof(*slow));
    struct rm_bins rates = { 0 };

    for (size_t i = 0; i < count; i++) {
        const struct rm_host *machine = survey->session->testbed->hosts[copies[i].host].topology;

        kinds[i] = rm_bins_add(&rates, NULL, copies[i].bytes_per_s, "%zu %d %s", routes[i]->number,
                               routes[i]->path, rm_or_empty(machine->gpus[gpu].model));
    }
    for (size_t kind = 0; kind < rates.count; kind++) {
        double least = recorded_below * rm_bin_median(&rates.items[kind]);

        for (size_t i = 0; i < count; i++)
            slow[i] |= kinds[i] == kind && !(copies[i].bytes_per_s >= least);
    }
    rm_bins_clear(&rates);
    free(kinds);
    return slow;
}

/* The marker is recorded last, so a run that has it has all of that GPU's other records. */
static bool record_step(struct survey *survey, const struct pass *pass, int gpu,
                        struct route *const *routes, const struct rm_copy *copies, size_t count,
                        struct rm_error *err)
{
    bool *slow = pass->routes == NEAR ? find_slow(survey, routes, copies, count, gpu) : NULL;
    bool ok = true;

    for (int markers = 0; markers <= 1; markers++) {
        for (size_t i = 0; ok && i < count; i++) {
            bool brief = slow && is_brief(survey, routes[i], pass);
            bool marker = brief && marker_of(survey, routes[i], gpu) == routes[i];

            if (marker == markers &&
                (!brief || marker || slow[i] || copies[i].peer_access == RM_NO))
                ok = record(survey, routes[i], pass, &copies[i], err);
        }
    }
    free(slow);
    return ok;
}

static bool is_recorded(struct survey *survey, struct route *route, const struct pass *pass,
                        int gpu)
{
    if (pass->routes == NEAR && !survey->resumed)
        return false;

    struct rm_sample step = describe(survey->session, route, pass);
    const struct rm_sample *earlier = rm_session_find_sample(survey->session, &step);

    route->failed = earlier && earlier->error;
    if (earlier || !is_brief(survey, route, pass))
        return earlier;
    step = describe(survey->session, marker_of(survey, route, gpu), pass);
    return rm_session_find_sample(survey->session, &step);
}

/* The routes that start at one GPU, or that join it to the host, on every host. -1 is every GPU. */
static bool take_step(struct survey *survey, const struct pass *pass, int gpu, struct rm_error *err)
{
    struct rm_session *session = survey->session;
    struct rm_copy *copies = NULL;
    struct route **owners = rm_alloc(survey->route_count, sizeof(*owners));
    size_t count = 0;

    for (struct route *route = survey->routes;
         route && route < survey->routes + survey->route_count; route++) {
        if (!is_in_pass(survey, route, pass, gpu) || is_recorded(survey, route, pass, gpu))
            continue;
        owners[count] = route;
        *RM_APPEND(copies, count) = (struct rm_copy){ route->host, route->from, route->to,
                                                      pass->size_bytes, pass->duration_s };
    }

    bool ok = !count || (rm_session_proceed(session) &&
                         session->testbed->ops->copy(session->testbed, copies, count, err) &&
                         record_step(survey, pass, gpu, owners, copies, count, err));

    free(copies);
    free(owners);
    return ok;
}

/* Where each host has few of the pass's routes, they all go into one step. */
static bool make_passes(struct survey *survey, struct pass pass, int repeats, struct rm_error *err)
{
    bool whole = pass.routes == DOUBTFUL ||
                 (pass.routes == DETAILED &&
                  survey->host_count >= survey->most_gpus * survey->session->pair_limit);

    for (pass.repeat = 0; pass.repeat < repeats; pass.repeat++)
        for (size_t gpu = 0; gpu < (whole ? 1 : survey->most_gpus); gpu++)
            if (!take_step(survey, &pass, whole ? -1 : (int)gpu, err))
                return false;
    return true;
}

enum figure { PAIR_RATE, PAIR_LATENCY, NEAR_RATE, FAR_RATE, FIGURE_COUNT };

static void find_medians(const struct rm_copies *copies, double *medians)
{
    struct rm_values values[FIGURE_COUNT] = { 0 };

    for (size_t i = 0; i < copies->route_count; i++) {
        const struct rm_route *route = &copies->routes[i];

        if (route->from_gpu && route->to_gpu) {
            rm_values_add(&values[PAIR_RATE], route->bytes_per_s);
            rm_values_add(&values[PAIR_LATENCY], route->latency_ns);
        } else if (!route->from_gpu && !(route->twin && route->twin->fault)) {
            rm_values_add(&values[route->far ? FAR_RATE : NEAR_RATE], route->bytes_per_s);
        }
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        medians[figure] = rm_values_take_median(&values[figure]);
}

static bool summarise(struct rm_session *session, const struct rm_copies *copies,
                      const struct rm_names *faulty, struct rm_error *err)
{
    struct rm_note note = rm_note_blank(RM_NOTE_SUMMARY, "peer");
    struct rm_buffer text = { 0 };
    double medians[FIGURE_COUNT];

    find_medians(copies, medians);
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
    if (faulty->count)
        rm_buffer_printf(&text, "Keep GPU jobs off %s%s.", faulty->items[0],
                         faulty->count > 1 ? " and the other hosts with faults" : "");
    else if (medians[FAR_RATE] < 0.9 * medians[NEAR_RATE])
        rm_buffer_add(&text, "Keep each rank's memory beside its GPU with `railmap exec`.");
    else
        rm_buffer_add(&text, "No measured route is slower than similar links.");
    note.value = medians[PAIR_RATE];

    bool ok = rm_session_note(session, note, err, "%s", text.text);

    rm_buffer_clear(&text);
    return ok;
}

static void mark_doubtful_routes(struct survey *survey)
{
    struct rm_session *session = survey->session;
    struct rm_copies copies = rm_copies_judge(session->run, true, NULL);

    for (size_t i = 0; i < survey->route_count; i++) {
        struct route *route = &survey->routes[i];
        const struct rm_route *judged = rm_copies_route(
            &copies, session->testbed->hosts[route->host].name,
            rm_session_place_name(session, route->from), rm_session_place_name(session, route->to));

        route->doubtful = judged && judged->doubtful;
        /* A GPU that is slow with its own node (two routes back) is tried with the far one. */
        if (route->far_memory)
            route->doubtful |= route[-2].doubtful;
    }
    rm_copies_clear(&copies);
}

static bool conclude(struct rm_session *session, struct rm_error *err)
{
    struct rm_copies copies = rm_copies_judge(session->run, true, NULL);
    struct rm_names faulty = { 0 };
    bool ok = true;

    for (size_t i = 0; ok && i < copies.findings.count; i++) {
        const struct rm_finding *finding = &copies.findings.items[i];
        struct rm_note note = rm_note_finding(finding->kind);

        note.finding.host = finding->host;
        if (note.kind == RM_NOTE_FINDING)
            rm_names_add(&faulty, finding->host);
        ok = rm_session_note(session, note, err, "%s", finding->message);
    }
    ok = ok && summarise(session, &copies, &faulty, err);
    rm_names_clear(&faulty);
    rm_copies_clear(&copies);
    return ok;
}

static bool measure(struct survey *survey, int64_t size_bytes, struct rm_error *err)
{
    double duration_s = rm_session_duration_s(survey->session, 0.005, 0.05);
    int repeats = rm_session_repeats(survey->session, 1, 3);
    struct pass first = { NEAR, NULL, size_bytes, duration_s, .round = -1 };
    struct pass latency = { DETAILED, RM_VARIANT_LATENCY, LATENCY_BYTES, duration_s, .round = -1 };
    struct pass again = { DOUBTFUL, NULL, size_bytes,
                          rm_session_duration_s(survey->session, 0.02, 0.05), .round = 1 };

    if (!make_passes(survey, first, 1, err))
        return false;
    first.routes = DETAILED;
    if (!make_passes(survey, first, repeats, err) || !make_passes(survey, latency, repeats, err))
        return false;
    mark_doubtful_routes(survey);
    return make_passes(survey, again, RETESTS, err) && conclude(survey->session, err);
}

static bool run(struct rm_session *session, const void *values, struct rm_error *err)
{
    const struct options *options = values;
    struct survey survey = { .session = session, .resumed = session->earlier_notes > 0 };

    add_hosts(&survey);

    bool done = note_unchecked(&survey, err) &&
                (!survey.route_count || measure(&survey, options->size_bytes, err));

    free(survey.routes);
    return done &&
           (survey.first_error.status == RM_OK || rm_fail(err, "%s", survey.first_error.text));
}

const struct rm_probe rm_peer_probe = {
    .name = RM_PROBE_PEER,
    .summary = "bandwidth and latency between a host's GPUs, and between them and host memory",
    .description = "Copies between every two GPUs in each direction, and to and from near and far "
                   "host memory, timed with CUDA events. It flags missing peer access, a pair that "
                   "is slower one way, and a route that is slow for its link class.",
    .example = "railmap-probe peer -o runs/gpus",
    .options = option_table,
    .options_size = sizeof(struct options),
    .run = run,
};
