#include "topologies/snapshot.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "topologies/cpu_list.h"
#include "topologies/host_fields.h"

static void add_cpus(json_t *snapshot, const struct rm_host *host)
{
    json_t *numas = json_array(), *cores = json_array();

    for (size_t i = 0; i < host->numa_count; i++) {
        const struct rm_numa *numa = &host->numas[i];

        json_array_append_new(numas, json_pack("{s:i, s:o, s:o}", "id", numa->id, "socket",
                                               rm_json_count(numa->socket), "cpus",
                                               rm_cpu_list_json(numa->cpus)));
    }
    for (size_t i = 0; i < host->core_count; i++) {
        const struct rm_core *core = &host->cores[i];

        json_array_append_new(cores,
                              json_pack("{s:o, s:o}", "logical", rm_json_count(core->logical),
                                        "cpus", rm_cpu_list_json(core->cpus)));
    }
    json_object_set_new(snapshot, "numa_nodes", numas);
    json_object_set_new(snapshot, "cores", cores);
}

static void add_devices(json_t *snapshot, const struct rm_host *host)
{
    json_t *gpus = json_array(), *nics = json_array(), *bridges = json_array();

    for (size_t i = 0; i < host->gpu_count; i++) {
        json_t *gpu = json_pack("{s:i}", "index", (int)i);

        rm_fields_write(gpu, &host->gpus[i].slot, rm_slot_fields);
        json_array_append_new(gpus, rm_fields_write(gpu, &host->gpus[i], rm_gpu_fields));
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        json_t *nic = rm_fields_write(json_object(), &host->nics[i], rm_nic_fields);

        json_object_set_new(nic, "dma",
                            host->nics[i].dma.pci
                                ? rm_fields_write(json_object(), &host->nics[i].dma, rm_slot_fields)
                                : json_null());
        json_array_append_new(nics, rm_fields_write(nic, &host->nics[i].slot, rm_slot_fields));
    }
    for (size_t i = 0; i < host->bridge_count; i++) {
        json_t *bridge = json_pack("{s:b}", "is_switch", host->bridges[i].is_switch);

        json_array_append_new(bridges,
                              rm_fields_write(bridge, &host->bridges[i].slot, rm_slot_fields));
    }
    json_object_set_new(snapshot, "gpus", gpus);
    json_object_set_new(snapshot, "nics", nics);
    json_object_set_new(snapshot, "bridges", bridges);
}

static json_t *path_to_json(enum rm_path path)
{
    return path ? json_string(rm_path_name(path)) : json_null();
}

static void add_matrices(json_t *snapshot, const struct rm_host *host)
{
    json_t *paths = json_array(), *gpu_paths = json_array(), *nvlinks = json_array();

    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        json_t *to_nics = json_array(), *to_gpus = json_array(), *links = json_array();

        for (size_t nic = 0; nic < host->nic_count; nic++)
            json_array_append_new(to_nics, path_to_json(rm_host_path(host, gpu, nic)));
        for (size_t other = 0; other < host->gpu_count; other++) {
            enum rm_path path = other == gpu ? RM_PATH_UNKNOWN : rm_host_gpu_path(host, gpu, other);

            json_array_append_new(to_gpus, path_to_json(path));
            json_array_append_new(links, json_integer(rm_host_nvlinks(host, gpu, other)));
        }
        json_array_append_new(paths, to_nics);
        json_array_append_new(gpu_paths, to_gpus);
        json_array_append_new(nvlinks, links);
    }
    json_object_set_new(snapshot, "paths", paths);
    json_object_set_new(snapshot, "gpu_paths", gpu_paths);
    json_object_set_new(snapshot, "nvlinks", nvlinks);
}

json_t *rm_host_to_json(const struct rm_host *host)
{
    json_t *snapshot = rm_json_document(RM_SNAPSHOT_FORMAT, RM_SNAPSHOT_VERSION);

    rm_fields_write(snapshot, host, rm_host_fields);
    add_devices(snapshot, host);
    add_matrices(snapshot, host);
    add_cpus(snapshot, host);
    json_object_set_new(snapshot, "warnings", rm_warnings_to_json(&host->warnings));
    return snapshot;
}

json_t *rm_host_to_anonymous_json(const struct rm_host *host)
{
    json_t *snapshot = rm_host_to_json(host), *gpu;
    size_t i;

    json_object_set_new(snapshot, "name", json_null());
    if (host->source && rm_text_starts(host->source, RM_LIVE_SOURCE))
        json_object_set_new(
            snapshot, "source",
            json_sprintf("a measured host%s", host->source + strlen(RM_LIVE_SOURCE)));
    json_array_foreach (json_object_get(snapshot, "gpus"), i, gpu)
        json_object_set_new(gpu, "uuid", json_null());
    return snapshot;
}
