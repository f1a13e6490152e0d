/* Stubs for a build without libibverbs. */
#include "probes/engine/verbs/engine.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static const char reason[] = "railmap-probe was built without libibverbs. Install the development "
                             "files of libibverbs and librdmacm, and build it again.";

struct rm_engine *rm_engine_create(const struct rm_engine_options *options, int pkey)
{
    return NULL;
}

void rm_engine_destroy(struct rm_engine *engine)
{
}

bool rm_engine_add_ports(const struct rm_engine *engine, struct rm_host *host, struct rm_error *err)
{
    return rm_fail(err, "%s", reason);
}

json_t *rm_engine_describe_port(const struct rm_engine *engine, const struct rm_nic *nic)
{
    return json_pack("{s:s}", "unusable", reason);
}

void rm_engine_add_versions(json_t *versions)
{
}

struct rm_endpoint *rm_endpoint_create(const struct rm_engine *engine, const struct rm_nic *nic,
                                       const struct rm_end_request *request, int threads,
                                       struct rm_failure *failure)
{
    rm_failure_set(failure, RM_FLOW_UNAVAILABLE, "%s", reason);
    return NULL;
}

void rm_endpoint_destroy(struct rm_endpoint *endpoint)
{
}

bool rm_endpoint_is_direct(const struct rm_endpoint *endpoint)
{
    return false;
}

json_t *rm_endpoint_prepare(struct rm_endpoint *endpoint, const struct rm_end_request *request,
                            const struct rm_memory_location *location, const char *poster_pci,
                            struct rm_task *task)
{
    rm_failure_set(&task->failure, RM_FLOW_UNAVAILABLE, "%s", reason);
    return NULL;
}

bool rm_endpoint_connect(struct rm_endpoint *endpoint, const json_t *peer_info,
                         struct rm_task *task)
{
    return rm_flow_fail(&task->failure, UNAVAILABLE, "%s", reason);
}

bool rm_endpoint_run(struct rm_endpoint *endpoint, const json_t *peer_info,
                     const hwloc_const_bitmap_t *cores, double margin_s, struct rm_task *task)
{
    return rm_flow_fail(&task->failure, UNAVAILABLE, "%s", reason);
}

bool rm_endpoint_verify(struct rm_endpoint *endpoint, struct rm_failure *failure)
{
    return rm_flow_fail(failure, UNAVAILABLE, "%s", reason);
}
