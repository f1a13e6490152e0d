/* Opens the host's verbs devices, and says what each port offers. */
#include "probes/engine/verbs/engine.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "probes/engine/verbs/port.h"
#include "topologies/builder.h"

static void open_device(struct rm_device *device, struct ibv_device *listed)
{
    device->name = rm_strdup(ibv_get_device_name(listed));
    device->context = ibv_open_device(listed);
    device->open_error =
        device->context ? ibv_query_device(device->context, &device->limits) : errno;
    if (device->context && device->open_error) {
        ibv_close_device(device->context);
        device->context = NULL;
    }
}

struct rm_engine *rm_engine_create(const struct rm_engine_options *options, int pkey)
{
    struct rm_engine *engine = rm_alloc(1, sizeof(*engine));
    int count = 0;
    struct ibv_device **list = ibv_get_device_list(&count);

    *engine =
        (struct rm_engine){ .options = options, .pkey = pkey, .list_error = list ? 0 : errno };
    if (engine->list_error == ELIBACC)
        rm_fail(&engine->unloaded,
                "libibverbs does not load: %s. Install rdma-core 28 or later, or name its folder "
                "in LD_LIBRARY_PATH.",
                dlerror());
    if (!list)
        return engine;
    for (int i = 0; i < count; i++)
        open_device(RM_APPEND(engine->devices, engine->device_count), list[i]);
    ibv_free_device_list(list);
    return engine;
}

void rm_engine_destroy(struct rm_engine *engine)
{
    if (!engine)
        return;
    for (size_t i = 0; i < engine->device_count; i++) {
        if (engine->devices[i].context)
            ibv_close_device(engine->devices[i].context);
        free(engine->devices[i].name);
    }
    free(engine->devices);
    free(engine);
}

static bool has_device(const struct rm_host *host, const char *name)
{
    for (size_t i = 0; i < host->nic_count; i++) {
        if (strcmp(host->nics[i].name, name) == 0)
            return true;
    }
    return false;
}

static void add_port(const struct rm_device *device, int number, struct rm_host *host)
{
    struct ibv_port_attr attr = { 0 };
    struct rm_nic *nic = rm_host_add_nic(host, device->name, number);

    if (!nic)
        return;

    /* A device with no kernel command channel is emulated in user space. */
    nic->software = device->context->cmd_fd < 0;
    if (ibv_query_port(device->context, number, &attr) != 0)
        return;
    nic->state = attr.state == IBV_PORT_ACTIVE ? RM_PORT_ACTIVE
                 : attr.state == IBV_PORT_DOWN ? RM_PORT_DOWN
                                               : RM_PORT_INIT;
    nic->layer =
        attr.link_layer == IBV_LINK_LAYER_ETHERNET ? RM_LAYER_ETHERNET : RM_LAYER_INFINIBAND;
}

bool rm_engine_add_ports(const struct rm_engine *engine, struct rm_host *host, struct rm_error *err)
{
    for (size_t i = 0; i < engine->device_count; i++) {
        const struct rm_device *device = &engine->devices[i];

        if (!device->context || has_device(host, device->name))
            continue;
        for (int number = 1; number <= device->limits.phys_port_cnt; number++)
            add_port(device, number, host);
    }
    if (engine->device_count)
        return true;
    if (engine->unloaded.status)
        return rm_fail(err, "%s", engine->unloaded.text);
    if (engine->list_error == ENOSYS)
        return rm_fail(err, "there is no RDMA device: the kernel offers no verbs. Load the NIC's "
                            "driver and ib_uverbs, and check with railmap doctor.");
    return rm_fail(err, "there is no RDMA device that libibverbs can use. Load the NIC's driver, "
                        "install ibverbs-providers, and give a container --device "
                        "/dev/infiniband.");
}

json_t *rm_engine_describe_port(const struct rm_engine *engine, const struct rm_nic *nic)
{
    struct rm_failure failure = { 0 };
    struct rm_verbs_port port;

    if (rm_port_choose(engine, nic, &port, &failure))
        return rm_port_to_json(&port);
    return json_pack("{s:o}", "unusable", rm_json_string(failure.err.text));
}

void rm_engine_add_versions(json_t *versions)
{
    json_object_set_new(versions, "libibverbs_built_with", json_string(RM_VERBS_VERSION));
}
