/* Creating and running an endpoint, and the connection info that two endpoints exchange. */
#include "probes/engine/verbs/endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

static bool open_endpoint(struct rm_endpoint *endpoint, int threads, struct rm_failure *failure)
{
    const struct rm_device *device = endpoint->port.device;

    if (endpoint->request.burst > device->limits.max_qp_wr)
        return rm_flow_fail(failure, UNAVAILABLE,
                            "a QP holds at most %d requests, not a burst of %d. Use a smaller "
                            "--burst.",
                            device->limits.max_qp_wr, endpoint->request.burst);
    endpoint->domain = ibv_alloc_pd(device->context);
    if (!endpoint->domain)
        return rm_flow_fail(failure, UNAVAILABLE,
                            "allocate a protection domain: %s. Check dmesg for driver errors.",
                            strerror(errno));
    rm_queues_plan(endpoint, threads);
    if (endpoint->request.poster == RM_POSTER_GPU && endpoint->queues.poster != RM_POSTER_GPU)
        return rm_flow_fail(failure, UNAVAILABLE,
                            "a GPU can post only to an mlx5 device, on x86-64 or aarch64.");

    /* rdmacm connects two QPs, so a QP that connects to itself cannot use it. */
    if (endpoint->port.options->connect != RM_CONNECT_RDMACM || endpoint->request.own_peer)
        return true;
    endpoint->cm = rm_cm_create(endpoint, failure);
    return endpoint->cm;
}

struct rm_endpoint *rm_endpoint_create(const struct rm_engine *engine, const struct rm_nic *nic,
                                       const struct rm_end_request *request, int threads,
                                       struct rm_failure *failure)
{
    struct rm_endpoint *endpoint = rm_alloc(1, sizeof(*endpoint));

    endpoint->request = *request;
    endpoint->software = nic->software;
    if (rm_port_choose(engine, nic, &endpoint->port, failure) &&
        open_endpoint(endpoint, threads, failure))
        return endpoint;
    rm_endpoint_destroy(endpoint);
    return NULL;
}

void rm_endpoint_destroy(struct rm_endpoint *endpoint)
{
    if (!endpoint)
        return;
    rm_queues_clear(&endpoint->queues);
    rm_cm_destroy(endpoint->cm);
    rm_buffers_clear(&endpoint->buffers);
    if (endpoint->domain)
        ibv_dealloc_pd(endpoint->domain);
    free(endpoint);
}

bool rm_endpoint_is_direct(const struct rm_endpoint *endpoint)
{
    return endpoint->queues.poster == RM_POSTER_DIRECT;
}

static json_t *write_connection_info(const struct rm_endpoint *endpoint)
{
    const struct rm_buffers *buffers = &endpoint->buffers;
    json_int_t source = (json_int_t)(uintptr_t)rm_buffers_base(buffers);
    json_t *numbers = json_array();

    for (int i = endpoint->request.connected_qps; i < endpoint->queues.count; i++)
        json_array_append_new(numbers, json_integer(endpoint->queues.qps[i]->qp_num));
    return json_pack("{s:o, s:I, s:I, s:I, s:o, s:o?}", "address",
                     rm_address_to_json(&endpoint->port.address), "source", source, "sink",
                     source + (json_int_t)buffers->sink_offset, "key",
                     (json_int_t)buffers->region->rkey, "qp_numbers", numbers, "listener",
                     endpoint->cm ? rm_cm_to_json(endpoint->cm) : NULL);
}

static bool read_connection_info(const json_t *info, struct rm_peer *peer,
                                 struct rm_failure *failure)
{
    *peer = (struct rm_peer){ .source = json_integer_value(json_object_get(info, "source")),
                              .sink = json_integer_value(json_object_get(info, "sink")),
                              .key = json_integer_value(json_object_get(info, "key")),
                              .qp_numbers = json_object_get(info, "qp_numbers"),
                              .listener = json_object_get(info, "listener") };
    return rm_address_from_json(json_object_get(info, "address"), &peer->address) ||
           rm_flow_fail(failure, UNAVAILABLE,
                        "its peer's address is malformed. Run the same railmap build on every "
                        "host.");
}

json_t *rm_endpoint_prepare(struct rm_endpoint *endpoint, const struct rm_end_request *request,
                            const struct rm_memory_location *location, const char *poster_pci,
                            struct rm_task *task)
{
    struct rm_queues *queues = &endpoint->queues;

    endpoint->request = *request;
    endpoint->poster_pci = poster_pci;
    if (request->size_bytes > endpoint->port.max_message_bytes) {
        rm_failure_set(&task->failure, RM_FLOW_UNAVAILABLE,
                       "the port's largest message is %s. Use a smaller --size.",
                       rm_show_size(endpoint->port.max_message_bytes).text);
        return NULL;
    }

    bool ok = rm_port_check(&endpoint->port, &task->failure) &&
              rm_buffers_prepare(endpoint, location, &task->failure) &&
              rm_queues_grow(endpoint, task) &&
              (queues->poster != RM_POSTER_GPU || !request->posts ||
               rm_gpu_map_queues(endpoint, &task->failure.err));

    task->result.open_qps = queues->count;
    task->result.threads = RM_MIN(queues->thread_count, request->qps);
    task->result.window = queues->chains * queues->burst;
    task->result.access = endpoint->buffers.access;
    task->result.message = endpoint->buffers.no_data_direct.err.text;
    return ok ? write_connection_info(endpoint) : NULL;
}

/* Replaces a timeout by a more specific cause, if one can be found. Returns false. */
static bool explain(const struct rm_endpoint *endpoint, const struct rm_peer *peer,
                    struct rm_failure *failure)
{
    struct rm_failure cause = { 0 };

    if (failure->status != RM_FLOW_BROKEN)
        return false;
    if (rm_port_check(&endpoint->port, &cause) &&
        rm_address_subnets_differ(&endpoint->port.address, &peer->address))
        rm_failure_set(&cause, RM_FLOW_BROKEN,
                       "nothing arrived, and its peer is on another InfiniBand subnet. Compare "
                       "sminfo on both; if they are one rail, check the cabling.");
    if (rm_connect_sets_level(endpoint))
        rm_failure_set(&cause, RM_FLOW_BROKEN,
                       "nothing arrived on service level %d. The fabric may not carry that level: "
                       "check its map with smpquery sl2vl.",
                       endpoint->request.service_level);
    if (cause.status != RM_FLOW_OK)
        *failure = cause;
    return false;
}

bool rm_endpoint_connect(struct rm_endpoint *endpoint, const json_t *peer_info,
                         struct rm_task *task)
{
    struct rm_peer peer;

    if (!read_connection_info(peer_info, &peer, &task->failure) ||
        !rm_address_matches(&endpoint->port.address, &peer.address, &task->failure))
        return false;
    return (endpoint->cm ? rm_cm_connect : rm_connect_directly)(endpoint, &peer, task) ||
           explain(endpoint, &peer, &task->failure);
}

bool rm_endpoint_run(struct rm_endpoint *endpoint, const json_t *peer_info,
                     const hwloc_const_bitmap_t *cores, double margin_s, struct rm_task *task)
{
    struct rm_peer peer;

    return read_connection_info(peer_info, &peer, &task->failure) &&
           (rm_traffic_run(endpoint, &peer, cores, margin_s, task) ||
            explain(endpoint, &peer, &task->failure));
}
