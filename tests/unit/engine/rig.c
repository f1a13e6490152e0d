#include "tests/unit/engine/rig.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "lab/softnic/direct.h"

struct rig_jump rig_jump;

static _Thread_local double thread_clock_s;
static _Thread_local bool is_main_thread;

/* Replaces the C library's function in the whole test program. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_MONOTONIC)
        return (int)syscall(SYS_clock_gettime, clock, now);
    softnic_serve_direct();
    if (!is_main_thread && thread_clock_s < rig_jump.at_s &&
        thread_clock_s + RIG_TICK_S >= rig_jump.at_s && rig_jump.count-- > 0)
        thread_clock_s += rig_jump.seconds;
    thread_clock_s += RIG_TICK_S;
    now->tv_sec = (time_t)thread_clock_s;
    now->tv_nsec = (long)((thread_clock_s - (double)now->tv_sec) * 1e9);
    return 0;
}

struct delivery {
    struct rm_agent *agent;
    json_t *request, *answer;
    pthread_t thread;
};

static void *deliver(void *argument)
{
    struct delivery *delivery = argument;

    delivery->answer = rm_agent_handle(delivery->agent, delivery->request);
    return NULL;
}

static void falsify(json_t *request, const char *false_info)
{
    json_t *changes = json_loads(false_info, 0, NULL), *end;
    size_t i;

    json_array_foreach (json_object_get(request, "items"), i, end)
        json_object_update_recursive(json_object_get(end, "peer"), changes);
    json_decref(changes);
}

static void exchange(struct rm_transport *transport, json_t *const *requests, json_t **answers,
                     double timeout_s)
{
    struct rig *rig = (struct rig *)transport;
    struct delivery deliveries[RIG_MOST_HOSTS] = { 0 };
    bool late = false;

    for (size_t host = 0; host < transport->host_count; host++) {
        const char *step = rm_json_get_string(requests[host], "do");

        late |= step && rm_text_equal(step, rig->late.step);
        rig->requests[host] += requests[host] != NULL;
        if (!requests[host] || rm_text_equal(step, rig->dies_at[host]))
            continue;

        /* An agent that uses its whole budget still has time to answer. */
        assert_true(rm_json_get_real(requests[host], "budget_s") < timeout_s);
        deliveries[host] = (struct delivery){ rig->agents[host], json_deep_copy(requests[host]) };
        if (rig->run_budget_s && rm_text_equal(step, "run"))
            json_object_set_new(deliveries[host].request, "budget_s", json_real(rig->run_budget_s));
        if (rig->false_info)
            falsify(deliveries[host].request, rig->false_info);
        pthread_create(&deliveries[host].thread, NULL, deliver, &deliveries[host]);
    }
    for (size_t host = 0; host < transport->host_count; host++) {
        if (deliveries[host].request)
            pthread_join(deliveries[host].thread, NULL);
        json_decref(deliveries[host].request);
        answers[host] = deliveries[host].answer;
    }
    if (late && rig->late.count-- > 0)
        *(rig->late.host == RIG_COORDINATOR ? &transport->own_paused_s
                                            : &rig->paused_s[rig->late.host]) += rig->late.seconds;
    rig->longest_wait_s = fmax(rig->longest_wait_s, timeout_s);
    thread_clock_s += rig->round_trip_s;
}

int rig_setup(void **state)
{
    static const char *const names[RIG_MOST_HOSTS] = { "ant", "bee", "cat", "dog" };
    struct rig *rig = *state = rm_alloc(1, sizeof(*rig));

    devices_reset();
    rig->transport = (struct rm_transport){ .host_names = names,
                                            .exchange = exchange,
                                            .paused_s = rig->paused_s };
    is_main_thread = true;
    rig_jump.count = 0;
    rm_options_preset(rm_engine_option_table, &rig->options);
    return 0;
}

void rig_start(struct rig *rig, size_t host_count)
{
    struct rm_error err = { 0 };

    rig->transport.host_count = host_count;
    for (size_t host = 0; host < host_count; host++)
        rig->agents[host] = rm_agent_create(&rig->options, NULL, &err);
    assert_string_equal(err.text, "");
    rig->testbed = rm_coordinator_create(&rig->transport, &err);
    assert_string_equal(err.text, "");
}

void rig_stop(struct rig *rig)
{
    if (rig->testbed)
        rig->testbed->ops->destroy(rig->testbed);
    rig->testbed = NULL;
    for (size_t host = 0; host < RIG_MOST_HOSTS; host++) {
        rm_agent_destroy(rig->agents[host]);
        rig->agents[host] = NULL;
    }
}

int rig_teardown(void **state)
{
    rig_stop(*state);
    free(*state);
    return softnic_counts.open_qps ? -1 : 0;
}

size_t rig_nic(const struct rig *rig, const char *name)
{
    int nic = rm_host_find_nic(rig->testbed->hosts[0].topology, name);

    assert_true(nic >= 0);
    return (size_t)nic;
}

struct rm_flow rig_flow(const struct rig *rig, size_t from, size_t to)
{
    size_t nic = rig_nic(rig, "soft0");

    return (struct rm_flow){
        .from = { from, nic, { RM_MEMORY_HOST, -1 }, -1 },
        .to = { to, nic, { RM_MEMORY_HOST, -1 }, -1 },
        .load = { .size_bytes = 8,
                  .qps = 1,
                  .burst = 1,
                  .threads = 1,
                  .window = 64,
                  .duration_s = 0.001 },
    };
}

void rig_run_all(struct rig *rig, struct rm_flow *flows, size_t count)
{
    assert_true(rig->testbed->ops->run(rig->testbed, flows, count, NULL));
}

struct rm_outcome rig_run(struct rig *rig, struct rm_flow flow, enum rm_flow_status wanted)
{
    rig_run_all(rig, &flow, 1);
    if (flow.outcome.status != wanted)
        fail_msg("status %d, not %d: %s", flow.outcome.status, wanted, flow.outcome.message);
    return flow.outcome;
}

void rig_release(struct rig *rig)
{
    assert_true(rig->testbed->ops->release(rig->testbed, NULL));
}
