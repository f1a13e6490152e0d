/*
 * Runs flows in steps: prepare, connect, run, finish. Every host answers or times out before the
 * next step begins, and no agent waits for another without a deadline of its own.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"
#include "probes/engine/coordinator/coordinator_internal.h"
#include "probes/engine/options.h"

enum { FROM, TO };

/* Creating a QP takes one firmware command, and connecting it one for each state. */
enum { COMMANDS_TO_CONNECT = 3 };

/* The lowest speed assumed for a healthy device. Deadlines are computed from it. */
struct speed {
    double qp_s, message_s, bytes_per_s;
};

static const struct speed slowest_hardware = { 0.01, 1e-4, 100e6 },
                          slowest_software = { 0.04, 1e-2, 2e5 };
static const double FILL_BYTES_PER_S = 5e6;
static const double MIN_MARGIN_S = 0.002, MAX_MARGIN_S = 1;

/* The state of one flow between steps. */
struct job {
    struct rm_flow *flow;
    struct rm_connection connection;
    int side_count; /* 1 if each QP is its own peer */
    int open_qps;
    const struct speed *slowest;
    bool prepared[2], paused[2];
    bool direct; /* at either end */
    bool has_run;
    json_t *connection_info[2];
    size_t indexes[2]; /* of its items in the current round */
    bool asked[2];
};

struct call {
    struct rm_coordinator *coordinator;
    struct job *jobs;
    size_t count;
    struct rm_round round;
};

static const struct rm_end *end_of(const struct job *job, int side)
{
    return side == FROM ? &job->flow->from : &job->flow->to;
}

static bool is_ok(const struct job *job)
{
    return job->flow->outcome.status == RM_FLOW_OK;
}

static bool posts(const struct job *job, int side)
{
    return side == FROM || (job->flow->load.two_way && job->side_count == 2);
}

static int other_side(const struct job *job, int side)
{
    return job->side_count == 1 ? side : !side;
}

/* Keeps the first failure, but a silent host replaces it, since that explains its peer's errors. */
static void fail(struct call *call, struct job *job, int side, enum rm_flow_status status,
                 const char *message)
{
    const struct rm_end *end = end_of(job, side);
    const struct rm_testbed_host *member = &call->coordinator->testbed.hosts[end->host];
    struct rm_outcome *outcome = &job->flow->outcome;

    if (!is_ok(job) && (status != RM_FLOW_SILENT || outcome->status == RM_FLOW_SILENT))
        return;

    /* The kernel may be at fault, so no port is blamed. */
    if (job->connection.poster == RM_POSTER_GPU && status != RM_FLOW_QP_LIMIT &&
        status != RM_FLOW_SILENT) {
        status = RM_FLOW_UNAVAILABLE;
        outcome->kernel_failed = job->has_run;
    }
    outcome->status = status;
    outcome->msgs_per_s = outcome->bytes_per_s = outcome->latency_ns = NAN;
    outcome->verified = false;
    if (status == RM_FLOW_SILENT)
        snprintf(outcome->message, sizeof(outcome->message), "%s " RM_SILENT_MESSAGE, member->name);
    else
        snprintf(outcome->message, sizeof(outcome->message), "%s %s: %s", member->name,
                 rm_host_nic_label(member->topology, end->nic), message);
}

static void check_silence(struct call *call, struct job *job)
{
    for (int side = 0; side < job->side_count; side++) {
        if (call->coordinator->testbed.hosts[end_of(job, side)->host].silent)
            fail(call, job, side, RM_FLOW_SILENT, NULL);
    }
}

/* Reuses the QPs of an earlier flow between the same ends, if they were made for the same load. */
static void reuse_connection(struct rm_coordinator *coordinator, struct rm_connection *wanted)
{
    for (size_t at = coordinator->host_states[wanted->from.host].first_connection; at;) {
        struct rm_connection *kept = &coordinator->connections[at - 1];

        if (!kept->claimed && rm_end_equal(&kept->from, &wanted->from) &&
            rm_end_equal(&kept->to, &wanted->to) && kept->burst == wanted->burst &&
            kept->threads == wanted->threads && kept->window == wanted->window &&
            kept->service_level == wanted->service_level && kept->poster == wanted->poster) {
            kept->claimed = true;
            wanted->id = kept->id;
            wanted->connected_qps = kept->connected_qps;
            return;
        }
        at = kept->next;
    }
    wanted->id = coordinator->next_id++;
}

static bool check_flow(const struct rm_testbed *testbed, const struct rm_flow *flow,
                       struct rm_error *err)
{
    const struct rm_end *ends[] = { &flow->from, &flow->to };

    for (size_t i = 0; i < RM_COUNT(ends); i++) {
        size_t host = ends[i]->host;

        if (host >= testbed->host_count ||
            (!testbed->hosts[host].silent &&
             ends[i]->nic >= testbed->hosts[host].topology->nic_count))
            return rm_fail(err, "a transfer names NIC %zu of host %zu, which does not exist",
                           ends[i]->nic, host);
    }
    if (flow->load.sets_service_level &&
        (flow->load.service_level < 0 || flow->load.service_level > RM_MAX_SERVICE_LEVEL))
        return rm_reject(err, "a transfer names service level %d; they go from 0 to %d",
                         flow->load.service_level, RM_MAX_SERVICE_LEVEL);
    return (flow->load.size_bytes > 0 && flow->load.qps > 0) ||
           rm_reject(err, "a transfer needs at least one byte and one QP");
}

static void start_job(struct call *call, struct job *job, struct rm_flow *flow)
{
    const struct rm_load *load = &flow->load;
    const struct rm_host_state *hosts = call->coordinator->host_states;
    bool no_direct = hosts[flow->from.host].no_direct || hosts[flow->to.host].no_direct;

    flow->outcome = (struct rm_outcome){
        .msgs_per_s = NAN, .bytes_per_s = NAN, .latency_ns = NAN, .posting = RM_POSTING_GPU
    };
    *job = (struct job){
        .flow = flow,
        .connection = { .from = flow->from,
                        .to = flow->to,
                        .burst = load->latency ? 1 : RM_MAX(load->burst, 1),
                        .threads = load->latency ? 1 : RM_MAX(load->threads, 1),
                        .window = load->latency ? 1 : RM_MAX(load->window, 1),
                        .poster = load->poster == RM_POSTER_DIRECT && no_direct ? RM_POSTER_VERBS
                                                                                : load->poster,
                        .service_level = load->sets_service_level ? load->service_level : -1 },
        .side_count =
            rm_end_same_port(&flow->from, &flow->to) && rm_end_same_memory(&flow->from, &flow->to)
                ? 1
                : 2,
        .slowest = &slowest_hardware,
    };
    check_silence(call, job);
    if (!is_ok(job))
        return;
    reuse_connection(call->coordinator, &job->connection);
    job->open_qps = RM_MAX(load->qps + RM_MAX(load->idle_qps, 0), job->connection.connected_qps);
    for (int side = 0; side < job->side_count; side++) {
        const struct rm_end *end = end_of(job, side);

        if (call->coordinator->testbed.hosts[end->host].topology->nics[end->nic].software)
            job->slowest = &slowest_software;
    }
}

static int end_id(const struct job *job, int side)
{
    return 2 * job->connection.id + side;
}

static void ask(struct call *call, struct job *job, int side, json_t *item, double work_s)
{
    job->indexes[side] = rm_round_add(&call->round, end_of(job, side)->host, item, work_s);
    job->asked[side] = true;
}

typedef void answer_reader(struct job *job, int side, const struct rm_result *result, json_t *item);

/* Ends the round: fails the flows whose ends failed, and hands every answer to `read`, if any. */
static void exchange(struct call *call, double base_s, answer_reader *read)
{
    rm_round_exchange(&call->round, base_s);
    for (struct job *job = call->jobs; job < call->jobs + call->count; job++) {
        for (int side = 0; side < job->side_count; side++) {
            size_t host = end_of(job, side)->host;

            if (!job->asked[side] || call->coordinator->testbed.hosts[host].silent)
                continue;

            json_t *item = rm_round_item(&call->round, host, job->indexes[side]);
            struct rm_result result = rm_result_from_json(item, &call->coordinator->strings);

            job->direct |= result.posting == RM_POSTING_DIRECT;
            if (read)
                read(job, side, &result, item);
            if (result.status != RM_FLOW_OK)
                fail(call, job, side, result.status, result.message);
        }
        job->asked[FROM] = job->asked[TO] = false;
        check_silence(call, job);
    }
    rm_round_end(&call->round);
}

static json_t *write_request(const struct call *call, const struct job *job, int side)
{
    const struct rm_load *load = &job->flow->load;
    const struct rm_end *end = end_of(job, side);
    struct rm_end_request request = {
        .end = end_id(job, side),
        .nic = (int)end->nic,
        .memory = end->memory,
        .cpu_numa = end->cpu_numa,
        .own_peer = job->side_count == 1,
        .posts = posts(job, side),
        .peer_posts = posts(job, other_side(job, side)),
        .poster = job->connection.poster,
        .poster_gpu = end->poster_gpu,
        .op = load->op,
        .latency = load->latency,
        .size_bytes = load->size_bytes,
        .qps = load->qps,
        .open_qps = job->open_qps,
        .connected_qps = job->connection.connected_qps,
        .burst = job->connection.burst,
        .threads = job->connection.threads,
        .window = job->connection.window,
        .service_level = job->connection.service_level,
        .duration_s = load->duration_s,
        .warmup_s = load->warmup_s,
        .seed = call->coordinator->calls,
    };

    return rm_fields_write_known(json_object(), &request, rm_end_request_fields);
}

static double new_qps_s(const struct job *job)
{
    return (job->open_qps - job->connection.connected_qps) * job->slowest->qp_s;
}

static double fill_s(const struct job *job)
{
    return job->flow->load.size_bytes / FILL_BYTES_PER_S;
}

static void read_prepared(struct job *job, int side, const struct rm_result *result, json_t *item)
{
    struct rm_outcome *outcome = &job->flow->outcome;
    bool first_limit = outcome->status != RM_FLOW_QP_LIMIT;

    job->connection_info[side] = json_incref(json_object_get(item, "connection_info"));
    job->prepared[side] = result->status == RM_FLOW_OK || result->status == RM_FLOW_QP_LIMIT;
    if (side == FROM) {
        outcome->threads = result->threads;
        outcome->window = result->window;
    }
    if (side == FROM || (result->status == RM_FLOW_QP_LIMIT &&
                         (first_limit || result->open_qps < outcome->open_qps)))
        outcome->open_qps = RM_MAX(result->open_qps, 0);
    outcome->access = RM_MAX(outcome->access, result->access);
    if (is_ok(job) && result->message && *result->message)
        snprintf(outcome->message, sizeof(outcome->message), "%s", result->message);
}

static void prepare(struct call *call)
{
    struct rm_coordinator *coordinator = call->coordinator;
    double base_s = coordinator->stall_s;

    /* A host with no flow in this call still gets a request if it has QPs to close. */
    rm_round_begin(&call->round, coordinator, "prepare");
    for (size_t host = 0; host < coordinator->testbed.host_count; host++) {
        if (coordinator->host_states[host].teardown_s > 0)
            rm_round_add(&call->round, host, NULL, coordinator->host_states[host].teardown_s);
        coordinator->host_states[host].teardown_s = 0;
    }
    for (struct job *job = call->jobs; job < call->jobs + call->count; job++) {
        for (int side = 0; is_ok(job) && side < job->side_count; side++) {
            const struct rm_end *end = end_of(job, side);

            ask(call, job, side, write_request(call, job, side), new_qps_s(job) + fill_s(job));
            coordinator->host_states[end->host].teardown_s += job->open_qps * job->slowest->qp_s;
            if (end->memory.kind == RM_MEMORY_GPU || job->connection.poster == RM_POSTER_GPU)
                base_s = coordinator->stall_s + 2 * RM_GPU_START_S;
        }
    }
    exchange(call, base_s, read_prepared);
}

static json_t *with_peer(const struct job *job, int side)
{
    return json_pack("{s:i, s:O?}", "end", end_id(job, side), "peer",
                     job->connection_info[other_side(job, side)]);
}

static void connect_new(struct call *call)
{
    rm_round_begin(&call->round, call->coordinator, "connect");
    for (struct job *job = call->jobs; job < call->jobs + call->count; job++) {
        if (!is_ok(job) || job->open_qps == job->connection.connected_qps)
            continue;
        for (int side = 0; side < job->side_count; side++)
            ask(call, job, side, with_peer(job, side), COMMANDS_TO_CONNECT * new_qps_s(job));
        job->connection.connected_qps = job->open_qps;
    }
    exchange(call, 2 * call->coordinator->stall_s, NULL);
}

/*
 * The start skew to allow between ends; 0 if only one posts. Hosts receive a request within one
 * round trip of each other, so the margin is twice the round trip of an empty request.
 */
static double find_margin_s(struct call *call)
{
    int posting = 0;

    rm_round_begin(&call->round, call->coordinator, "ready");
    for (struct job *job = call->jobs; job < call->jobs + call->count; job++) {
        for (int side = 0; is_ok(job) && side < job->side_count; side++) {
            if (posts(job, side)) {
                rm_round_add(&call->round, end_of(job, side)->host, NULL, 0);
                posting++;
            }
        }
    }
    if (call->round.asked < 2) {
        rm_round_end(&call->round);
        return posting < 2 ? 0 : MIN_MARGIN_S;
    }

    double start_s = rm_now_s();

    exchange(call, call->coordinator->stall_s, NULL);
    return fmin(MIN_MARGIN_S + 2 * (rm_now_s() - start_s), MAX_MARGIN_S);
}

static void read_traffic(struct job *job, int side, const struct rm_result *result, json_t *item)
{
    struct rm_outcome *outcome = &job->flow->outcome;

    (void)item;
    job->has_run = true;
    job->paused[side] = result->paused;
    outcome->posting = RM_MIN(outcome->posting, result->posting);
    if (side != FROM || result->status != RM_FLOW_OK)
        return;
    outcome->elapsed_s = result->elapsed_s;
    outcome->msgs_per_s = result->messages / result->elapsed_s;
    outcome->bytes_per_s = outcome->msgs_per_s * job->flow->load.size_bytes;
    if (job->flow->load.latency)
        outcome->latency_ns = 1e9 / outcome->msgs_per_s;
    outcome->latency_p50_ns = result->latency_p50_ns;
    outcome->latency_p99_ns = result->latency_p99_ns;
    outcome->latency_p999_ns = result->latency_p999_ns;
}

/* The warm-up and the timed part each post to every QP, however long that takes. */
static double two_passes_s(const struct job *job)
{
    const struct rm_load *load = &job->flow->load;
    double message_s = job->slowest->message_s + load->size_bytes / job->slowest->bytes_per_s;

    return 2.0 * load->qps * job->connection.burst * message_s;
}

static void run(struct call *call)
{
    double margin_s = find_margin_s(call), longest_s = 0;

    rm_round_begin(&call->round, call->coordinator, "run");
    for (struct job *job = call->jobs; job < call->jobs + call->count; job++) {
        for (int side = 0; is_ok(job) && side < job->side_count; side++) {
            if (!posts(job, side))
                continue;

            json_t *item = with_peer(job, side);

            json_object_set_new(item, "margin_s", json_real(margin_s));
            ask(call, job, side, item, two_passes_s(job));
            longest_s = fmax(longest_s, job->flow->load.warmup_s + job->flow->load.duration_s);
        }
    }

    /* Warm-up, timed part and tail each drain, on a slow device for as long as they posted. */
    double traffic_s = longest_s + 2 * margin_s;

    exchange(call, 2 * call->coordinator->stall_s + 2 * traffic_s + fmin(6 * traffic_s, 30),
             read_traffic);
}

static bool verifies(const struct call *call, const struct job *job)
{
    return call->coordinator->host_states[job->flow->from.host].verifies &&
           call->coordinator->host_states[job->flow->to.host].verifies;
}

/* Both hosts are always asked, which shows whether one has died or paused in the meantime. */
static void finish(struct call *call)
{
    rm_round_begin(&call->round, call->coordinator, "finish");
    for (struct job *job = call->jobs; job < call->jobs + call->count; job++) {
        bool close = !is_ok(job);

        job->flow->outcome.verified = is_ok(job) && verifies(call, job);
        for (int side = 0; side < job->side_count; side++) {
            if (job->prepared[side] && (close || job->flow->outcome.verified))
                ask(call, job, side,
                    json_pack("{s:i, s:b}", "end", end_id(job, side), "close", close),
                    close ? job->open_qps * job->slowest->qp_s : fill_s(job));
            else if (job->prepared[side])
                rm_round_add(&call->round, end_of(job, side)->host, NULL, 0);
        }
    }
    exchange(call, call->coordinator->stall_s, NULL);
}

static void keep_connections(struct call *call)
{
    struct rm_coordinator *coordinator = call->coordinator;

    coordinator->connections =
        rm_resize(coordinator->connections, call->count, sizeof(*coordinator->connections));
    coordinator->connection_count = 0;
    for (size_t host = 0; host < coordinator->testbed.host_count; host++)
        coordinator->host_states[host].first_connection = 0;
    for (size_t i = call->count; i-- > 0;) {
        struct job *job = &call->jobs[i];
        size_t *first = &coordinator->host_states[job->connection.from.host].first_connection;

        if (is_ok(job)) {
            job->connection.next = *first;
            coordinator->connections[coordinator->connection_count++] = job->connection;
            *first = coordinator->connection_count;
        }
        json_decref(job->connection_info[FROM]);
        json_decref(job->connection_info[TO]);
    }
}

bool rm_coordinator_check_flows(const struct rm_testbed *testbed, const struct rm_flow *flows,
                                size_t count, struct rm_error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (!check_flow(testbed, &flows[i], err))
            return false;
    }
    return true;
}

void rm_coordinator_run_once(struct rm_coordinator *coordinator, struct rm_flow *flows,
                             struct rm_paused_ends *paused, size_t count)
{
    struct call call = { .coordinator = coordinator,
                         .jobs = rm_alloc(count, sizeof(struct job)),
                         .count = count };

    coordinator->calls++;
    for (size_t i = 0; i < count; i++)
        start_job(&call, &call.jobs[i], &flows[i]);
    prepare(&call);
    connect_new(&call);
    run(&call);
    finish(&call);
    keep_connections(&call);
    for (size_t i = 0; i < count; i++) {
        paused[i] = (struct rm_paused_ends){ call.jobs[i].paused[FROM], call.jobs[i].paused[TO] };
        if (!is_ok(&call.jobs[i]) && call.jobs[i].direct)
            flows[i].outcome.posting = RM_POSTING_DIRECT;
    }
    free(call.jobs);
}
