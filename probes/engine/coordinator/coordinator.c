#include "probes/engine/coordinator.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/units.h"
#include "probes/engine/coordinator/coordinator_internal.h"
#include "topologies/snapshot.h"

/* Starting CUDA on eight GPUs without the persistence daemon takes most of a minute. */
static const double DESCRIBE_S = 90;
static const double COPY_SETUP_S = 0.5, SLOWEST_COPY_BYTES_PER_S = 50e6;

static struct rm_coordinator *coordinator_of(const struct rm_testbed *testbed)
{
    return (struct rm_coordinator *)testbed;
}

static bool release(struct rm_testbed *testbed, struct rm_error *err)
{
    return rm_coordinator_run(testbed, NULL, 0, err);
}

static void read_copy(struct rm_coordinator *coordinator, const json_t *item, struct rm_copy *copy,
                      bool *paused)
{
    const struct rm_testbed_host *member = &coordinator->testbed.hosts[copy->host];
    struct rm_result result = rm_result_from_json(item, &coordinator->strings);

    *paused = result.paused;
    copy->status = member->silent ? RM_FLOW_SILENT : result.status;
    copy->peer_access = result.peer_access;
    copy->bytes_per_s = copy->latency_ns = NAN;
    copy->message[0] = '\0';
    if (copy->status != RM_FLOW_OK) {
        snprintf(copy->message, sizeof(copy->message), "%s: %s", member->name,
                 member->silent ? RM_SILENT_MESSAGE : result.message);
        return;
    }
    copy->bytes_per_s = (double)result.messages * copy->size_bytes / result.elapsed_s;
    copy->latency_ns = result.elapsed_s / result.messages * 1e9;
}

void rm_coordinator_copy_once(struct rm_coordinator *coordinator, struct rm_copy *const *copies,
                              bool *paused, size_t count)
{
    size_t *indexes = rm_alloc(count, sizeof(*indexes));
    struct rm_round round;

    rm_round_begin(&round, coordinator, "copy");
    for (size_t i = 0; i < count; i++) {
        double work_s = COPY_SETUP_S + 2 * copies[i]->duration_s +
                        copies[i]->size_bytes / SLOWEST_COPY_BYTES_PER_S;
        json_t *item = rm_fields_write_known(json_object(), copies[i], rm_copy_request_fields);

        indexes[i] = rm_round_add(&round, copies[i]->host, item, work_s);
    }
    rm_round_exchange(&round, coordinator->stall_s + 2 * RM_GPU_START_S);
    for (size_t i = 0; i < count; i++)
        read_copy(coordinator, rm_round_item(&round, copies[i]->host, indexes[i]), copies[i],
                  &paused[i]);
    rm_round_end(&round);
    free(indexes);
}

static bool count(struct rm_testbed *testbed, struct rm_counters **by_host, struct rm_error *err)
{
    struct rm_round round;

    rm_round_begin(&round, coordinator_of(testbed), "count");
    for (size_t host = 0; host < testbed->host_count; host++) {
        if (by_host[host])
            rm_round_add(&round, host, NULL, 0);
    }
    rm_round_exchange(&round, round.coordinator->stall_s);
    for (size_t host = 0; host < testbed->host_count; host++) {
        const struct rm_host *topology = testbed->hosts[host].topology;

        for (size_t nic = 0; by_host[host] && topology && nic < topology->nic_count; nic++) {
            json_t *item = rm_round_item(&round, host, nic);
            json_t *errors = json_object_get(item, "errors");

            by_host[host][nic] =
                (struct rm_counters){ .sent = rm_json_get_real(item, "sent"),
                                      .errors =
                                          json_is_object(errors) ? json_incref(errors) : NULL };
        }
    }
    rm_round_end(&round);
    return rm_coordinator_completed(round.coordinator, err);
}

static double clock_s(const struct rm_testbed *testbed)
{
    const struct rm_coordinator *coordinator = coordinator_of(testbed);

    return rm_now_s() - coordinator->start_s - coordinator->transport->own_paused_s;
}

static void destroy(struct rm_testbed *testbed)
{
    struct rm_coordinator *coordinator = coordinator_of(testbed);

    for (size_t host = 0; host < testbed->host_count; host++) {
        rm_host_destroy(testbed->hosts[host].topology);
        json_decref(testbed->hosts[host].details);
        free(testbed->hosts[host].ports);
    }
    free(testbed->hosts);
    free(coordinator->host_states);
    free(coordinator->connections);
    rm_names_clear(&coordinator->strings);
    free(coordinator);
}

static const char *keep_text(struct rm_coordinator *coordinator, const json_t *object,
                             const char *key)
{
    return rm_names_keep(&coordinator->strings, rm_json_get_string(object, key));
}

static bool read_host(struct rm_coordinator *coordinator, size_t host, const struct rm_round *round,
                      struct rm_error *err)
{
    struct rm_testbed_host *member = &coordinator->testbed.hosts[host];
    const char *error = rm_json_get_string(round->answers[host], "error");
    json_t *item = rm_round_item(round, host, 0);

    if (error)
        return rm_fail(err, "%s: %s", member->name, error);
    member->topology = rm_host_from_json(json_object_get(item, "topology"), err);
    if (!member->topology) {
        rm_error_prefix(err, "%s", member->name);
        return false;
    }
    member->ports = rm_alloc(member->topology->nic_count, sizeof(*member->ports));
    for (size_t nic = 0; nic < member->topology->nic_count; nic++) {
        const json_t *port = json_array_get(json_object_get(item, "ports"), nic);

        member->ports[nic] = (struct rm_port){ .unusable = keep_text(coordinator, port, "unusable"),
                                               .pkey = (int)rm_json_get_count(port, "pkey"),
                                               .subnet = keep_text(coordinator, port, "subnet") };
    }
    member->no_nic = keep_text(coordinator, item, "no_nic");
    member->no_gpu = keep_text(coordinator, item, "no_gpu");
    member->details = json_incref(json_object_get(item, "details"));
    coordinator->host_states[host].verifies = json_is_true(json_object_get(item, "verifies"));
    coordinator->stall_s = fmax(coordinator->stall_s, rm_json_get_real(item, "stall_s"));
    return true;
}

static bool describe(struct rm_coordinator *coordinator, struct rm_error *err)
{
    struct rm_round round;
    bool ok = true;

    rm_round_begin(&round, coordinator, "describe");
    for (size_t host = 0; host < coordinator->testbed.host_count; host++) {
        coordinator->testbed.hosts[host].name = coordinator->transport->host_names[host];
        rm_round_add(&round, host, NULL, 0);
    }
    rm_round_exchange(&round, DESCRIBE_S);
    for (size_t host = 0; ok && host < coordinator->testbed.host_count; host++)
        ok = !round.answers[host] || read_host(coordinator, host, &round, err);
    rm_round_end(&round);
    return ok;
}

struct rm_testbed *rm_coordinator_create(struct rm_transport *transport, struct rm_error *err)
{
    static const struct rm_testbed_ops ops = { .run = rm_coordinator_run,
                                               .release = release,
                                               .copy = rm_coordinator_copy,
                                               .count = count,
                                               .clock_s = clock_s,
                                               .destroy = destroy };
    struct rm_coordinator *coordinator = rm_alloc(1, sizeof(*coordinator));

    *coordinator = (struct rm_coordinator){
        .testbed = { .ops = &ops,
                     .origin = RM_ORIGIN_MEASURED,
                     .hosts = rm_alloc(transport->host_count, sizeof(struct rm_testbed_host)),
                     .host_count = transport->host_count },
        .transport = transport,
        .host_states = rm_alloc(transport->host_count, sizeof(*coordinator->host_states)),
        .start_s = rm_now_s(),
    };
    if (describe(coordinator, err))
        return &coordinator->testbed;
    destroy(&coordinator->testbed);
    return NULL;
}
