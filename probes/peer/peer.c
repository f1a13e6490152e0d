/* Copies inside each host: GPU to GPU, and between a GPU and near or far host memory. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "probes/peer/routes.h"
#include "probes/probe.h"

enum { LATENCY_BYTES = 8, RETESTS = 2 };

#define THROUGH_HOST "through-host"

struct options {
    int64_t size_bytes;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("size", SIZE, struct options, size_bytes), .value = "BYTES", .preset = "64MiB",
      .min = 64, .max = 1 << 30, .help = "The size of each copy." },
    { 0 },
};

struct survey {
    struct rm_session *session;
    struct rm_routes routes;
    struct rm_names kinds;
    size_t most_gpus;
    struct rm_error trouble; /* the first copy that could not be done, while others went on */
};

/* One measurement of every route that it wants. */
struct pass {
    bool (*wants)(const struct rm_route *route);
    const char *variant;
    int64_t size_bytes;
    double duration_s;
    int round, repeat;
};

static void add_route(struct survey *survey, struct rm_route route, size_t gpu, int nvlinks)
{
    const char *model = survey->session->testbed->hosts[route.host].topology->gpus[gpu].model;
    char *kind = rm_format("%d %d %d %d %s", route.from.kind, route.to.kind, route.path, nvlinks,
                           model ? model : "");

    route.kind = rm_names_add(&survey->kinds, kind);
    route.bytes_per_s = route.latency_ns = NAN;
    *RM_APPEND(survey->routes.items, survey->routes.count) = route;
    survey->routes.kind_count = survey->kinds.count;
    free(kind);
}

static void add_both_ways(struct survey *survey, struct rm_route route, size_t gpu, int numa,
                          enum rm_path path)
{
    struct rm_place memory = { RM_MEMORY_HOST, numa }, device = { RM_MEMORY_GPU, (int)gpu };

    route.path = path;
    route.from = memory, route.to = device;
    add_route(survey, route, gpu, 0);
    route.from = device, route.to = memory;
    add_route(survey, route, gpu, 0);
}

static void add_gpu(struct survey *survey, size_t host, size_t gpu, bool detailed)
{
    const struct rm_host *machine = survey->session->testbed->hosts[host].topology;
    const struct rm_numa *near = rm_host_numa(machine, machine->gpus[gpu].slot.numa);
    struct rm_route route = { .host = host, .detailed = detailed };

    for (size_t other = 0; other < machine->gpu_count; other++) {
        route.from = (struct rm_place){ RM_MEMORY_GPU, (int)gpu };
        route.to = (struct rm_place){ RM_MEMORY_GPU, (int)other };
        route.path = rm_host_gpu_path(machine, gpu, other);
        if (other != gpu)
            add_route(survey, route, gpu, rm_host_nvlinks(machine, gpu, other));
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

static const char *why_no_gpu(const struct rm_member *member)
{
    if (member->no_gpu || member->topology->gpu_count)
        return member->no_gpu;
    return "the host has no GPU.";
}

/* Hosts copy side by side, so all of them are measured. */
static bool add_hosts(struct survey *survey, struct rm_error *err)
{
    struct rm_session *session = survey->session;
    const struct rm_member *first_without = NULL;
    size_t with = 0, without = 0;

    for (size_t host = 0; host < session->testbed->host_count; host++) {
        const struct rm_member *member = &session->testbed->hosts[host];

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
                           where, reason, rm_text_ends(reason, ".") ? "" : ".");
}

static struct rm_sample describe(struct rm_session *session, const struct rm_route *route,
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

static void learn(struct rm_route *route, const struct rm_sample *sample)
{
    route->failed |= sample->error != NULL;
    route->through_host |= rm_text_equal(sample->access, THROUGH_HOST);
    route->bytes_per_s = fmax(route->bytes_per_s, sample->bytes_per_s);
    route->latency_ns = fmin(route->latency_ns, sample->latency_ns);
}

static bool record(struct survey *survey, struct rm_route *route, const struct pass *pass,
                   const struct rm_copy *copy, struct rm_error *err)
{
    struct rm_sample sample = describe(survey->session, route, pass);

    if (copy->status != RM_FLOW_OK)
        sample.error = copy->message;
    else if (pass->size_bytes == LATENCY_BYTES)
        sample.latency_ns = copy->latency_ns;
    else
        sample.bytes_per_s = copy->bytes_per_s;
    sample.access = copy->peer_access == RM_NO ? THROUGH_HOST : NULL;
    if (copy->status == RM_FLOW_BROKEN || copy->status == RM_FLOW_UNAVAILABLE)
        rm_error_set(&survey->trouble, RM_UNFINISHED, "%s", copy->message);
    learn(route, &sample);
    return rm_session_record(survey->session, &sample, copy->status, err);
}

/* The routes that start at one GPU, or that join it to the host, on every host. */
static bool take_step(struct survey *survey, const struct pass *pass, int gpu, struct rm_error *err)
{
    struct rm_session *session = survey->session;
    struct rm_copy *copies = NULL;
    struct rm_route **owners = rm_alloc(survey->routes.count, sizeof(*owners));
    size_t count = 0;

    for (size_t i = 0; i < survey->routes.count; i++) {
        struct rm_route *route = &survey->routes.items[i];

        if ((route->from.kind == RM_MEMORY_GPU ? route->from : route->to).index != gpu ||
            route->failed || !pass->wants(route))
            continue;

        struct rm_sample step = describe(session, route, pass);
        const struct rm_sample *earlier = rm_session_recall(session, &step);

        if (earlier) {
            learn(route, earlier);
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

static bool is_any(const struct rm_route *route)
{
    (void)route;
    return true;
}

static bool is_detailed(const struct rm_route *route)
{
    return route->detailed;
}

static bool is_suspect(const struct rm_route *route)
{
    return route->judgement != RM_ROUTE_SOUND;
}

static bool measure(struct survey *survey, int64_t size_bytes, struct rm_error *err)
{
    double duration_s = rm_session_duration_s(survey->session, 0.02, 0.05);
    int repeats = rm_session_repeats(survey->session, 1, 3);
    struct pass first = { is_any, NULL, size_bytes, duration_s, .round = -1 };
    struct pass latency = { is_detailed, RM_VARIANT_LATENCY, LATENCY_BYTES, duration_s,
                            .round = -1 };
    struct pass again = { is_suspect, NULL, size_bytes, duration_s, .round = 1 };

    if (!make_passes(survey, first, 1, err))
        return false;
    first.wants = is_detailed;
    if (!make_passes(survey, first, repeats, err) || !make_passes(survey, latency, repeats, err))
        return false;

    /* A route is judged by its best, so one disturbed copy blames nobody. */
    rm_routes_judge(&survey->routes);
    if (!make_passes(survey, again, RETESTS, err))
        return false;
    rm_routes_judge(&survey->routes);
    return rm_routes_conclude(survey->session, &survey->routes, err);
}

static bool run(struct rm_session *session, const void *values, struct rm_error *err)
{
    const struct options *options = values;
    struct survey survey = { .session = session };
    bool done = add_hosts(&survey, err) &&
                (!survey.routes.count || measure(&survey, options->size_bytes, err));

    free(survey.routes.items);
    rm_names_clear(&survey.kinds);
    return done && (survey.trouble.status == RM_OK || rm_fail(err, "%s", survey.trouble.text));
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
