/* What a host has, what it lacks and why, and its ports' counters. */
#include <math.h>

#include "base/json.h"
#include "probes/engine/agent/agent_internal.h"
#include "probes/engine/cores.h"
#include "probes/engine/memory/gpu.h"
#include "topologies/activity.h"
#include "topologies/builder.h"
#include "topologies/live/identities.h"
#include "topologies/port_counters.h"
#include "topologies/snapshot.h"

static json_t *member_object(json_t *object, const char *key)
{
    if (!json_is_object(json_object_get(object, key)))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

/* A sandbox may hide from sysfs a GPU that CUDA sees, and a job step may hide one from CUDA. */
static void match_gpus(struct rm_host *host, struct rm_error *err)
{
    struct rm_names usable = { 0 };
    bool any = rm_cuda_list(&usable, err);
    bool seen[RM_MAX_GPUS] = { false };

    for (size_t i = 0; any && i < usable.count; i++) {
        if (rm_host_find_gpu(host, usable.items[i]) < 0)
            rm_host_add_gpu(host, usable.items[i]);

        int gpu = rm_host_find_gpu(host, usable.items[i]);

        if (gpu >= 0)
            seen[gpu] = true;
    }
    for (size_t gpu = 0; any && gpu < host->gpu_count; gpu++)
        host->gpus[gpu].hidden = !seen[gpu];
    rm_names_clear(&usable);
}

static void drop_hidden_gpus(struct rm_host *host)
{
    for (size_t gpu = host->gpu_count; gpu-- > 0;) {
        const char *pci = host->gpus[gpu].slot.pci;

        if (!host->gpus[gpu].hidden)
            continue;
        rm_warn(&host->warnings, RM_ID_GPU_MISSING,
                "This job step cannot use the GPU at %s, so it is not measured.",
                pci ? pci : "an unknown address");
        rm_host_remove_gpu(host, gpu);
    }
}

static void warn_of_missing_cores(struct rm_host *host)
{
    for (size_t i = 0; i < host->nic_count; i++) {
        int numa = host->nics[i].slot.numa;

        if (host->nics[i].role == RM_ROLE_FABRIC && numa >= 0 && !rm_cores_count(host, numa))
            rm_warn(&host->warnings, RM_ID_CORES_MISSING,
                    "This job step has no core on NUMA node %d, where its NICs are.", numa);
    }
}

static void keep_one_port(struct rm_host *host, int port)
{
    for (size_t i = 0; port && i < host->nic_count; i++) {
        if (host->nics[i].port != port && host->nics[i].role == RM_ROLE_FABRIC) {
            host->nics[i].role = RM_ROLE_OTHER;
            host->nics[i].role_reason = "left out by --port";
        }
    }
}

/* Moves the settings chosen for each port into `chosen`, which is stored in the run. */
static json_t *describe_ports(const struct rm_agent *agent, json_t *chosen)
{
    json_t *ports = json_array();

    for (size_t i = 0; i < agent->host->nic_count; i++) {
        json_t *port = rm_engine_describe_port(agent->engine, &agent->host->nics[i]);
        json_t *settings = json_object_get(port, "settings");

        agent->host->nics[i].max_qps = (int)rm_json_get_count(port, "max_qps");
        if (settings)
            json_object_set(chosen, rm_host_nic_label(agent->host, i), settings);
        json_object_del(port, "settings");
        json_array_append_new(ports, port);
    }
    return ports;
}

static void record_options(const struct rm_engine_options *options, json_t *settings)
{
    json_object_set_new(settings, "connect",
                        json_string(options->connect == RM_CONNECT_RDMACM ? "rdmacm" : "mpi"));
    json_object_set_new(settings, "service_level", json_integer(options->service_level));
    json_object_set_new(settings, "traffic_class", json_integer(options->traffic_class));
}

json_t *rm_agent_describe(struct rm_agent *agent, const json_t *request,
                          const struct rm_deadlines *deadlines)
{
    struct rm_host *host = agent->host;
    struct rm_error no_nic = { 0 }, no_gpu = { 0 };
    json_t *details = json_deep_copy(agent->details);

    (void)request, (void)deadlines;
    rm_engine_add_ports(agent->engine, host, &no_nic);
    keep_one_port(host, agent->options.port);
    match_gpus(host, &no_gpu);
    drop_hidden_gpus(host);
    warn_of_missing_cores(host);
    rm_engine_add_versions(member_object(details, "versions"));
    rm_cuda_add_versions(member_object(details, "versions"));
    record_options(&agent->options, member_object(details, "settings"));
    json_object_set_new(details, "identities", rm_identities_read(host, true));

    json_t *ports = describe_ports(agent, member_object(details, "ports"));

    return json_pack("[{s:o, s:o, s:o, s:s?, s:s?, s:b, s:f}]", "topology", rm_host_to_json(host),
                     "ports", ports, "details", details, "no_nic",
                     no_nic.status ? no_nic.text : NULL, "no_gpu",
                     no_gpu.status ? no_gpu.text : NULL, "verifies", !agent->options.no_verify,
                     "stall_s", rm_engine_patience_s(&agent->options));
}

json_t *rm_agent_count(struct rm_agent *agent, const json_t *request,
                       const struct rm_deadlines *deadlines)
{
    json_t *ports = json_array();

    (void)request, (void)deadlines;
    for (size_t i = 0; i < agent->host->nic_count; i++) {
        const struct rm_nic *nic = &agent->host->nics[i];
        struct rm_port_traffic traffic = rm_port_traffic_read(nic);
        double sent = isnan(traffic.sent_bytes) ? traffic.sent_packets : traffic.sent_bytes;

        json_array_append_new(ports, json_pack("{s:o, s:o}", "sent", rm_json_real(sent), "errors",
                                               rm_port_counters_read(nic)));
    }
    return ports;
}
