/* Reads a snapshot. Only `gpus` and `nics` are required, so one can be written by hand. */
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/cpu_list.h"
#include "topologies/host_fields.h"
#include "topologies/pci.h"
#include "topologies/readers/readers.h"
#include "topologies/snapshot.h"

static bool read_cpus(const json_t *item, hwloc_bitmap_t cpus, struct rm_error *err)
{
    const char *text = rm_json_get_string(item, "cpus");

    return (text && rm_cpu_list_parse(text, cpus)) ||
           rm_reject(err, "\"cpus\" must be a list such as \"0-11,24-35\", below %d", RM_MAX_CPUS);
}

static bool read_numa(struct rm_host *host, const json_t *item, struct rm_error *err)
{
    static const struct rm_field fields[] = { RM_FIELD(struct rm_numa, id, INT),
                                              RM_FIELD(struct rm_numa, socket, INT),
                                              { 0 } };
    struct rm_numa read;

    if (!rm_fields_read(item, &read, fields, &host->strings, err))
        return false;
    if (read.id < 0 || read.id >= RM_MAX_NUMA_NODES)
        return rm_reject(err, "\"id\" must be a number below %d", RM_MAX_NUMA_NODES);

    struct rm_numa *numa = rm_host_add_numa(host, read.id);

    numa->socket = read.socket;
    return read_cpus(item, numa->cpus, err);
}

static bool read_core(struct rm_host *host, const json_t *item, struct rm_error *err)
{
    hwloc_bitmap_t cpus = rm_allocated(hwloc_bitmap_alloc());
    int64_t logical = rm_json_get_count(item, "logical");
    bool read = read_cpus(item, cpus, err);

    if (read && !hwloc_bitmap_iszero(cpus))
        rm_host_add_core(host, logical < RM_MAX_CPUS ? (int)logical : -1, cpus);
    hwloc_bitmap_free(cpus);
    return read;
}

/* The slot's parent must be one of the first `bridges`. */
static bool read_slot(struct rm_host *host, const json_t *item, struct rm_slot *slot,
                      size_t bridges, struct rm_error *err)
{
    struct rm_pci_address address;
    int depth = 0;

    if (!rm_fields_read(item, slot, rm_slot_fields, &host->strings, err))
        return false;
    if (slot->bridge >= (int)bridges)
        return rm_reject(err, "\"bridge\" must be the index of an earlier bridge");
    for (int at = slot->bridge; at >= 0; at = host->bridges[at].slot.bridge)
        if (++depth > RM_MAX_NESTING)
            return rm_reject(err, "bridges nest more than %d deep", RM_MAX_NESTING);
    if (slot->numa >= RM_MAX_NUMA_NODES)
        return rm_reject(err, "\"numa\" must be below %d", RM_MAX_NUMA_NODES);
    if (slot->numa >= 0)
        rm_host_add_numa(host, slot->numa);
    if (!slot->pci)
        return true;
    if (!rm_pci_parse(slot->pci, &address))
        return rm_reject(err, "\"pci\" must be an address such as 0000:1b:00.0");
    slot->pci = rm_names_keep(&host->strings, address.text);
    return true;
}

static bool read_bridge(struct rm_host *host, const json_t *item, struct rm_error *err)
{
    struct rm_bridge *bridge =
        rm_host_add_bridge(host, NULL, json_is_true(json_object_get(item, "is_switch")));

    return read_slot(host, item, &bridge->slot, host->bridge_count - 1, err);
}

static bool read_gpu(struct rm_host *host, const json_t *item, struct rm_error *err)
{
    struct rm_gpu *gpu = rm_host_add_gpu(host, NULL);

    return read_slot(host, item, &gpu->slot, host->bridge_count, err) &&
           rm_fields_read(item, gpu, rm_gpu_fields, &host->strings, err);
}

static bool read_nic(struct rm_host *host, const json_t *item, struct rm_error *err)
{
    struct rm_nic *nic = rm_host_add_nic(host, NULL, 1);
    const json_t *dma = json_object_get(item, "dma");

    if (!read_slot(host, item, &nic->slot, host->bridge_count, err) ||
        (json_is_object(dma) && !read_slot(host, dma, &nic->dma, host->bridge_count, err)) ||
        !rm_fields_read(item, nic, rm_nic_fields, &host->strings, err))
        return false;
    if (!nic->name || !*nic->name)
        return rm_reject(err, "it has no \"name\"");
    if (!json_object_get(item, "named"))
        nic->named = !rm_text_equal(nic->name, nic->slot.pci);
    nic->port = RM_MAX(nic->port, 1);
    return true;
}

static const struct list {
    const char *key;
    size_t limit;
    bool needed;
    bool (*read)(struct rm_host *host, const json_t *item, struct rm_error *err);
} lists[] = {
    { "numa_nodes", RM_MAX_NUMA_NODES, false, read_numa },
    { "cores", RM_MAX_CPUS, false, read_core },
    { "bridges", RM_MAX_BRIDGES, false, read_bridge },
    { "gpus", RM_MAX_GPUS, true, read_gpu },
    { "nics", RM_MAX_NICS, true, read_nic },
};

static bool read_list(struct rm_host *host, const json_t *snapshot, const struct list *list,
                      struct rm_error *err)
{
    const json_t *items = json_object_get(snapshot, list->key);

    if (!json_is_array(items) && (items || list->needed))
        return rm_reject(err, "\"%s\" must be a list", list->key);
    if (json_array_size(items) > list->limit)
        return rm_reject(err, "\"%s\" has more than %zu entries, the limit", list->key,
                         list->limit);
    for (size_t i = 0; i < json_array_size(items); i++) {
        if (!list->read(host, json_array_get(items, i), err)) {
            rm_error_prefix(err, "%s[%zu]", list->key, i);
            return false;
        }
    }
    return true;
}

static bool read_nvlinks(struct rm_host *host, size_t gpu, size_t other, const json_t *cell)
{
    json_int_t links = json_integer_value(cell);

    if (!json_is_integer(cell) || links < 0 || links > UINT8_MAX)
        return false;
    if (links)
        rm_host_set_nvlinks(host, gpu, other, (int)links);
    return true;
}

/* Stores a path only if it differs from the PCI tree's, as when the source was a matrix. */
static bool read_path(const json_t *cell, enum rm_path by_tree, uint8_t *stated)
{
    int path = json_is_string(cell) ? rm_text_choice(json_string_value(cell), rm_path_names) : -1;

    if (path > 0 && path != (int)by_tree)
        *stated = (uint8_t)path;
    return path > 0 || json_is_null(cell);
}

static bool read_nic_path(struct rm_host *host, size_t gpu, size_t nic, const json_t *cell)
{
    return read_path(cell, rm_host_path(host, gpu, nic), &host->nics[nic].stated_paths[gpu]);
}

static bool read_gpu_path(struct rm_host *host, size_t gpu, size_t other, const json_t *cell)
{
    return read_path(cell, rm_host_gpu_path(host, gpu, other),
                     &host->gpus[gpu].stated_paths[other]);
}

static bool read_matrix(struct rm_host *host, const json_t *snapshot, const char *key,
                        size_t columns,
                        bool (*read_cell)(struct rm_host *, size_t, size_t, const json_t *),
                        struct rm_error *err)
{
    const json_t *rows = json_object_get(snapshot, key);

    if (!rows)
        return true;
    if (json_array_size(rows) != host->gpu_count)
        return rm_reject(err, "\"%s\" must have a row for each of the %zu GPUs", key,
                         host->gpu_count);
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        const json_t *row = json_array_get(rows, gpu);

        if (json_array_size(row) != columns)
            return rm_reject(err, "%s[%zu] must have %zu cells", key, gpu, columns);
        for (size_t i = 0; i < columns; i++)
            if (!read_cell(host, gpu, i, json_array_get(row, i)))
                return rm_reject(err, "%s[%zu][%zu] is not a valid value", key, gpu, i);
    }
    return true;
}

struct rm_host *rm_host_from_json(const json_t *snapshot, struct rm_error *err)
{
    struct rm_host *host = rm_host_create(NULL);
    bool read = rm_json_check_format(snapshot, RM_SNAPSHOT_FORMAT, RM_SNAPSHOT_VERSION, err) &&
                rm_fields_read(snapshot, host, rm_host_fields, &host->strings, err);

    for (size_t i = 0; read && i < RM_COUNT(lists); i++)
        read = read_list(host, snapshot, &lists[i], err);
    if (!read || !read_matrix(host, snapshot, "nvlinks", host->gpu_count, read_nvlinks, err) ||
        !read_matrix(host, snapshot, "gpu_paths", host->gpu_count, read_gpu_path, err) ||
        !read_matrix(host, snapshot, "paths", host->nic_count, read_nic_path, err)) {
        rm_host_destroy(host);
        return NULL;
    }
    if (!host->source)
        host->source = "a snapshot";
    rm_host_fill_cores(host);
    rm_warnings_add_json(&host->warnings, json_object_get(snapshot, "warnings"));
    return host;
}
