/* An endpoint's life, and the card that two of them exchange. */
#include "probes/engine/verbs/endpoint.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/units.h"

static bool open_endpoint(struct rm_endpoint *endpoint, int threads, struct rm_trouble *trouble)
{
    const struct rm_device *device = endpoint->port.device;

    if (endpoint->order.burst > device->limits.max_qp_wr)
        return rm_trouble(trouble, UNAVAILABLE,
                          "a QP holds at most %d requests, not a burst of %d. Use a smaller "
                          "--burst.",
                          device->limits.max_qp_wr, endpoint->order.burst);
    endpoint->domain = ibv_alloc_pd(device->context);
    if (!endpoint->domain)
        return rm_trouble(trouble, UNAVAILABLE,
                          "allocate a protection domain: %s. Check dmesg for driver errors.",
                          strerror(errno));
    rm_queues_plan(endpoint, threads);

    /* The manager joins two QPs, so one that is its own peer does without it. */
    if (endpoint->port.options->connect != RM_CONNECT_RDMACM || endpoint->order.own_peer)
        return true;
    endpoint->cm = rm_cm_create(endpoint, trouble);
    return endpoint->cm;
}

struct rm_endpoint *rm_endpoint_create(const struct rm_engine *engine, const struct rm_nic *nic,
                                       const struct rm_end_request *order, int threads,
                                       struct rm_trouble *trouble)
{
    struct rm_endpoint *endpoint = rm_alloc(1, sizeof(*endpoint));

    endpoint->order = *order;
    endpoint->software = nic->software;
    if (rm_port_choose(engine, nic, &endpoint->port, trouble) &&
        open_endpoint(endpoint, threads, trouble))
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

static json_t *write_card(const struct rm_endpoint *endpoint)
{
    const struct rm_buffers *buffers = &endpoint->buffers;
    json_int_t source = (json_int_t)(uintptr_t)rm_buffers_base(buffers);
    json_t *numbers = json_array();

    for (int i = endpoint->order.connected_qps; i < endpoint->queues.count; i++)
        json_array_append_new(numbers, json_integer(endpoint->queues.qps[i]->qp_num));
    return json_pack("{s:o, s:I, s:I, s:I, s:o, s:o?}", "address",
                     rm_address_to_json(&endpoint->port.address), "source", source, "sink",
                     source + (json_int_t)buffers->sink_offset, "key",
                     (json_int_t)buffers->region->rkey, "qp_numbers", numbers, "listener",
                     endpoint->cm ? rm_cm_to_json(endpoint->cm) : NULL);
}

static bool read_card(const json_t *card, struct rm_peer *peer, struct rm_trouble *trouble)
{
    *peer = (struct rm_peer){ .source = json_integer_value(json_object_get(card, "source")),
                              .sink = json_integer_value(json_object_get(card, "sink")),
                              .key = json_integer_value(json_object_get(card, "key")),
                              .qp_numbers = json_object_get(card, "qp_numbers"),
                              .listener = json_object_get(card, "listener") };
    return rm_address_from_json(json_object_get(card, "address"), &peer->address) ||
           rm_trouble(trouble, UNAVAILABLE,
                      "its peer's address made no sense. Run the same railmap build on every "
                      "host.");
}

json_t *rm_endpoint_prepare(struct rm_endpoint *endpoint, const struct rm_end_request *order,
                            const struct rm_memory_location *location,
                            const struct rm_bounds *bounds, struct rm_result *result,
                            struct rm_trouble *trouble)
{
    struct rm_queues *queues = &endpoint->queues;

    endpoint->order = *order;
    if (order->size_bytes > endpoint->port.most_bytes) {
        rm_trouble_set(trouble, RM_FLOW_UNAVAILABLE,
                       "the port's largest message is %s. Use a smaller --size.",
                       rm_show_size(endpoint->port.most_bytes).text);
        return NULL;
    }

    bool ok = rm_port_check(&endpoint->port, trouble) &&
              rm_buffers_prepare(endpoint, location, trouble) &&
              rm_queues_grow(endpoint, bounds, trouble);

    result->open_qps = queues->count;
    result->threads = RM_MIN(queues->lane_count, order->qps);
    result->window = queues->visits * queues->burst;
    result->access = endpoint->buffers.access;
    return ok ? write_card(endpoint) : NULL;
}

/* Puts a plainer cause in the place of a timeout, where there is one. Yields false. */
static bool explain(const struct rm_endpoint *endpoint, const struct rm_peer *peer,
                    struct rm_trouble *trouble)
{
    struct rm_trouble plainer = { 0 };

    if (trouble->status != RM_FLOW_BROKEN)
        return false;
    if (rm_port_check(&endpoint->port, &plainer) &&
        rm_address_subnets_differ(&endpoint->port.address, &peer->address))
        rm_trouble_set(&plainer, RM_FLOW_BROKEN,
                       "nothing arrived, and its peer is on another InfiniBand subnet. Compare "
                       "sminfo on both; if they are one rail, check the cabling.");
    if (plainer.status != RM_FLOW_OK)
        *trouble = plainer;
    return false;
}

bool rm_endpoint_connect(struct rm_endpoint *endpoint, const json_t *peer_card,
                         const struct rm_bounds *bounds, struct rm_trouble *trouble)
{
    struct rm_peer peer;

    if (!read_card(peer_card, &peer, trouble) ||
        !rm_address_matches(&endpoint->port.address, &peer.address, trouble))
        return false;
    return (endpoint->cm ? rm_cm_connect : rm_connect_directly)(endpoint, &peer, bounds, trouble) ||
           explain(endpoint, &peer, trouble);
}

bool rm_endpoint_run(struct rm_endpoint *endpoint, const json_t *peer_card,
                     const hwloc_const_bitmap_t *cores, double margin_s,
                     const struct rm_bounds *bounds, struct rm_result *result,
                     struct rm_trouble *trouble)
{
    struct rm_peer peer;

    return read_card(peer_card, &peer, trouble) &&
           (rm_traffic_run(endpoint, &peer, cores, margin_s, bounds, result, trouble) ||
            explain(endpoint, &peer, trouble));
}
