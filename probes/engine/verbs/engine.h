/* The verbs engine as the agent sees it. In a build without libibverbs it returns errors. */
#pragma once

#include "probes/engine/memory/memory.h"
#include "probes/engine/options.h"

/* The host's open devices. */
struct rm_engine;

/* `pkey` is options->pkey as a number, or -1. Borrows the options. */
struct rm_engine *rm_engine_create(const struct rm_engine_options *options, int pkey);

/* Destroy its endpoints first. Accepts NULL. */
void rm_engine_destroy(struct rm_engine *engine);

/* Adds the ports that verbs offers and sysfs does not. Fails if verbs offers none. */
bool rm_engine_add_ports(const struct rm_engine *engine, struct rm_host *host,
                         struct rm_error *err);

/* A new object with the members of rm_port, and under "settings" what was chosen for the port. */
json_t *rm_engine_describe_port(const struct rm_engine *engine, const struct rm_nic *nic);

void rm_engine_add_versions(json_t *versions);

/* The QPs and buffers of one end of a flow. Different endpoints may run on different threads. */
struct rm_endpoint;

/*
 * The request's burst and window, and `threads`, size the queues and cannot change later.
 * Borrows the NIC. NULL on failure.
 */
struct rm_endpoint *rm_endpoint_create(const struct rm_engine *engine, const struct rm_nic *nic,
                                       const struct rm_end_request *request, int threads,
                                       struct rm_failure *failure);

/* Accepts NULL. */
void rm_endpoint_destroy(struct rm_endpoint *endpoint);

/* Whether its CPU threads write the NIC's queues themselves. */
bool rm_endpoint_is_direct(const struct rm_endpoint *endpoint);

/*
 * Opens the QPs and fills the buffers that the request needs, and sets the result's open_qps,
 * threads, window and access. Returns new connection info for the peer; NULL on failure. Borrows
 * `poster_pci`, the address of the GPU that posts, if one does.
 */
json_t *rm_endpoint_prepare(struct rm_endpoint *endpoint, const struct rm_end_request *request,
                            const struct rm_memory_location *location, const char *poster_pci,
                            struct rm_task *task);

/* Connects the new QPs. With rdmacm, the peer must do the same at the same time. */
bool rm_endpoint_connect(struct rm_endpoint *endpoint, const json_t *peer_info,
                         struct rm_task *task);

/*
 * Posts the request's traffic from one thread on each of `cores`, and sets the result's messages,
 * elapsed_s, paused, posting and percentiles. Traffic also flows for `margin_s` on both sides of
 * the timed part, so that other ends, which start up to that much earlier or later, are timed under
 * the full load.
 */
bool rm_endpoint_run(struct rm_endpoint *endpoint, const json_t *peer_info,
                     const hwloc_const_bitmap_t *cores, double margin_s, struct rm_task *task);

/* Compares what arrived here with what the peer held. Call it after both ends have run. */
bool rm_endpoint_verify(struct rm_endpoint *endpoint, struct rm_failure *failure);
