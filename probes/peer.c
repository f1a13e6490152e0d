/* Copies inside each host: GPU to GPU, and between a GPU and near or far host memory. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/copies.h"
#include "probes/probe.h"

enum { LATENCY_BYTES = 8, RETESTS = 2 };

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
    bool detailed; /* its host is one of the few that also get latencies and far memory */
    bool failed, slow;
};

struct survey {
    struct rm_session *session;
    struct route *routes;
    size_t route_count, most_gpus;
    struct rm_error first_error; /* the first copy that could not be done, while others went on */
};

/* One measurement of each of some routes. */
struct pass {
    enum { ALL, DETAILED, SLOW } routes;
    const char *variant;
    int64_t size_bytes;
    double duration_s;
    int round, repeat;
};

static void add_both_ways(struct survey *survey, struct route route, size_t gpu, int numa,
                          enum rm_path path)
{
    struct rm_place memory = { RM_MEMORY_HOST, numa }, device = { RM_MEMORY_GPU, (int)gpu };

    route.path = path;
    route.from = memory, route.to = device;
    *RM_APPEND(survey->routes, survey->route_count) = route;
    route.from = device, route.to = memory;
    *RM_APPEND(survey->routes, survey->route_count) = route;
}

static void add_gpu(struct survey *survey, size_t host, size_t gpu, bool detailed)
{
    const struct rm_host *machine = survey->session->testbed->hosts[host].topology;
    const struct rm_numa *near = rm_host_numa(machine, machine->gpus[gpu].slot.numa);
    struct route route = { .host = host, .detailed = detailed };

    for (size_t other = 0; other < machine->gpu_count; other++) {
        route.from = (struct rm_place){ RM_MEMORY_GPU, (int)gpu };
        route.to = (struct rm_place){ RM_MEMORY_GPU, (int)other };
        route.path = rm_host_gpu_path(machine, gpu, other);
        if (other != gpu)
            *RM_APPEND(survey->routes, survey->route_count) = route;
    }
    if (!near || hwloc_bitmap_iszero(near->cpus)) {
        add_both_ways(survey, route, gpu, -1, RM_PATH_UNKNOWN);
        return;
    }

    int far = rm_far_node(machine, near->id);

    add_both_ways(survey, route, gpu, near->id, RM_PATH_NODE);
    if (detailed && far >= 0)
        add_both_ways(survey, route, gpu, far, RM_PATH_SYS);
}

static const char *why_no_gpu(const struct rm_testbed_host *member)
{
    if (member->no_gpu || member->topology->gpu_count)
        return member->no_gpu;
    return "the host has no GPU.";
}

/* Adds the routes of every host. Hosts copy in parallel, so this takes no longer than one host. */
static bool add_hosts(struct survey *survey, struct rm_error *err)
{
    struct rm_session *session = survey->session;
    const struct rm_testbed_host *first_without = NULL;
    size_t with = 0, without = 0;

    for (size_t host = 0; host < session->testbed->host_count; host++) {
        const struct rm_testbed_host *member = &session->testbed->hosts[host];

        if (member->silent)
            continue;
        if (why_no_gpu(member)) {
            first_without = without++ ? first_without : member;
            continue;
        }
        for (size_t gpu = 0; gpu < member->topology->gpu_count; gpu++)
            add_gpu(survey, host, gpu, with < RM_MAX(session->pair_limit, 1));
        survey->most_gpus = RM_MAX(survey->most_gpus, member->topology->gpu_count);
        with++;
    }
    if (!first_without)
        return with || rm_fail(err, "no host answers");

    const char *reason = why_no_gpu(first_without);
    const char *where = !with ? ""
                              : rm_names_keepf(&session->strings, " on %zu host%s, such as %s",
                                               without, rm_plural(without), first_without->name);

    return rm_session_note(session, rm_note_blank(RM_NOTE_SKIP, "gpu"), err, "GPU copies%s: %s%s",
                           where, reason, rm_full_stop(reason));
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

/* The routes that start at one GPU, or that join it to the host, on every host. */
static bool take_step(struct survey *survey, const struct pass *pass, int gpu, struct rm_error *err)
{
    struct rm_session *session = survey->session;
    struct rm_copy *copies = NULL;
    struct route **owners = rm_alloc(survey->route_count, sizeof(*owners));
    size_t count = 0;

    for (size_t i = 0; i < survey->route_count; i++) {
        struct route *route = &survey->routes[i];

        if ((route->from.kind == RM_MEMORY_GPU ? route->from : route->to).index != gpu ||
            route->failed || (pass->routes == DETAILED && !route->detailed) ||
            (pass->routes == SLOW && !route->slow))
            continue;

        struct rm_sample step = describe(session, route, pass);
        const struct rm_sample *earlier = rm_session_find_sample(session, &step);

        if (earlier) {
            route->failed = earlier->error != NULL;
            continue;
        }
        owners[count] = route;
        *RM_APPEND(copies, count) = (struct rm_copy){ route->host, route->from, route->to,
                                                      pass->size_bytes, pass->duration_s };
    }

    bool ok = !count || (rm_session_proceed(session) &&
                         session->testbed->ops->copy(session->testbed, copies, count, err));

    for (size_t i = 0; ok && i < count; i++)
        ok = record(survey, owners[i], pass, &copies[i], err);
    free(copies);
    free(owners);
    return ok;
}

static bool make_passes(struct survey *survey, struct pass pass, int repeats, struct rm_error *err)
{
    for (pass.repeat = 0; pass.repeat < repeats; pass.repeat++) {
        for (size_t gpu = 0; gpu < survey->most_gpus; gpu++) {
            if (!take_step(survey, &pass, (int)gpu, err))
                return false;
        }
    }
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
        } else if (!route->from_gpu) {
            rm_values_add(&values[route->far ? FAR_RATE : NEAR_RATE], route->bytes_per_s);
        }
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++)
        medians[figure] = rm_values_take_median(&values[figure]);
}

static bool summarise(struct rm_session *session, const struct rm_copies *copies,
                      size_t faulty_hosts, struct rm_error *err)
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
    if (faulty_hosts)
        rm_buffer_printf(&text, "Keep GPU jobs off the %zu host%s that the findings name.",
                         faulty_hosts, rm_plural(faulty_hosts));
    else if (medians[FAR_RATE] < 0.9 * medians[NEAR_RATE])
        rm_buffer_add(&text, "Keep each rank's memory beside its GPU with `railmap exec`.");
    else
        rm_buffer_add(&text, "No measured route is slower than similar links.");
    note.value = medians[PAIR_RATE];

    bool ok = rm_session_note(session, note, err, "%s", text.text);

    rm_buffer_clear(&text);
    return ok;
}

static void mark_slow_routes(struct survey *survey)
{
    struct rm_session *session = survey->session;
    struct rm_copies copies = rm_copies_judge(session->run, true, NULL);

    for (size_t i = 0; i < survey->route_count; i++) {
        struct route *route = &survey->routes[i];
        const struct rm_route *judged = rm_copies_route(
            &copies, session->testbed->hosts[route->host].name,
            rm_session_place_name(session, route->from), rm_session_place_name(session, route->to));

        route->slow = judged && !isnan(judged->expected_bytes_per_s);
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
    ok = ok && summarise(session, &copies, faulty.count, err);
    rm_names_clear(&faulty);
    rm_copies_clear(&copies);
    return ok;
}

static bool measure(struct survey *survey, int64_t size_bytes, struct rm_error *err)
{
    double duration_s = rm_session_duration_s(survey->session, 0.02, 0.05);
    int repeats = rm_session_repeats(survey->session, 1, 3);
    struct pass first = { ALL, NULL, size_bytes, duration_s, .round = -1 };
    struct pass latency = { DETAILED, RM_VARIANT_LATENCY, LATENCY_BYTES, duration_s, .round = -1 };
    struct pass again = { SLOW, NULL, size_bytes, duration_s, .round = 1 };

    if (!make_passes(survey, first, 1, err))
        return false;
    first.routes = DETAILED;
    if (!make_passes(survey, first, repeats, err) || !make_passes(survey, latency, repeats, err))
        return false;
    mark_slow_routes(survey);
    return make_passes(survey, again, RETESTS, err) && conclude(survey->session, err);
}

static bool run(struct rm_session *session, const void *values, struct rm_error *err)
{
    const struct options *options = values;
    struct survey survey = { .session = session };
    bool done = add_hosts(&survey, err) &&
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
