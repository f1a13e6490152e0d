/*
 * Builds hosts from the files in machines/, and recognises a host as one of them. What no source
 * gives is left out of a file, and stays unknown.
 *
 * A host matches if it has the machine's GPU addresses and one of its NICs', and no other GPU's PCI
 * ID. With "known_by": "addresses", a source with no PCI IDs or no NICs matches too, so Azure's
 * ndv5-topo.xml is the H100 size. A DGX has no `known_by`, because its addresses show neither who
 * built a host nor how it is cabled.
 */
#include "topologies/machines.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/asset.h"
#include "base/buffer.h"
#include "base/fields.h"
#include "base/json.h"
#include "base/text.h"
#include "topologies/builder.h"
#include "topologies/consistency.h"
#include "topologies/cpu_list.h"
#include "topologies/gpu_kinds.h"
#include "topologies/pci.h"

extern const struct rm_asset rm_machine_files[];

enum { LANES = 16 };

/* The properties in a machine's file that apply to all of its devices. */
struct machine {
    const char *title, *socket_interface, *gpu_model, *nic_model, *driver;
    int switches; /* on the path between a group's GPUs and NICs: 0, 1, 2 or unknown */
    int nvlinks;  /* between any two GPUs */
    int nvlink_domain_gpus;
    int sibling_offset; /* from a core's first hardware thread to its second */
    double gt_per_s, gbps;
    double nic_link_gb_per_s; /* where it differs from a GPU's */
    enum rm_link_layer layer;
};

static const struct rm_field machine_fields[] = {
    RM_FIELD(struct machine, title, TEXT),
    RM_FIELD(struct machine, socket_interface, TEXT),
    RM_FIELD(struct machine, gpu_model, TEXT),
    RM_FIELD(struct machine, nic_model, TEXT),
    RM_FIELD(struct machine, driver, TEXT),
    RM_FIELD(struct machine, switches, INT),
    RM_FIELD(struct machine, nvlink_domain_gpus, INT),
    RM_FIELD(struct machine, nic_link_gb_per_s, REAL),
    RM_FIELD(struct machine, nvlinks, INT),
    RM_FIELD(struct machine, sibling_offset, INT),
    RM_FIELD(struct machine, gt_per_s, REAL),
    RM_FIELD(struct machine, gbps, REAL),
    RM_ENUM_FIELD(struct machine, layer, rm_link_layer_names),
    { 0 },
};

/* Moves `slot` down, under a new bridge. */
static void descend(struct rm_host *host, struct rm_slot *slot, bool is_switch)
{
    rm_host_add_bridge(host, NULL, is_switch)->slot = *slot;
    slot->bridge = (int)host->bridge_count - 1;
}

/* A GPU is its address or null. A NIC's key is its address or a label; its value, its name. */
static void add_group(struct rm_host *host, const struct machine *machine, int numa, json_t *group)
{
    const struct rm_gpu_kind *kind = rm_gpu_kind_of(machine->gpu_model);
    struct rm_slot slot = rm_slot_unknown();
    const char *key;
    json_t *item;
    size_t i;

    slot.numa = numa;
    slot.lanes = slot.max_lanes = machine->gt_per_s > 0 ? LANES : -1;
    slot.gt_per_s = slot.max_gt_per_s = machine->gt_per_s;
    if (machine->switches > 0)
        descend(host, &slot, true);
    json_array_foreach (json_object_get(group, "gpus"), i, item) {
        struct rm_gpu *gpu = rm_host_add_gpu(host, NULL);

        gpu->slot = slot;
        gpu->slot.pci = rm_names_keep(&host->strings, json_string_value(item));
        gpu->model = machine->gpu_model;
        gpu->c2c = rm_gpu_has_c2c(gpu);
    }
    /* A Grace CPU has its GPUs and its NICs under different host bridges. */
    if (machine->switches > 1 || host->gpus->c2c)
        descend(host, &slot, machine->switches > 1);
    if (machine->nic_link_gb_per_s > 0) {
        slot.lanes = slot.max_lanes = -1;
        slot.gt_per_s = slot.max_gt_per_s = NAN;
        slot.stated_bytes_per_s = machine->nic_link_gb_per_s * 1e9;
    }
    json_object_foreach (json_object_get(group, "nics"), key, item) {
        const char *name = json_string_value(item);
        struct rm_nic *nic = rm_host_add_nic(host, name ? name : key, 1);

        nic->slot = slot;
        nic->slot.pci = strchr(key, ':') ? rm_names_keep(&host->strings, key) : NULL;
        nic->named = name != NULL;
        nic->model = machine->nic_model;
        nic->driver = machine->driver;
        nic->layer = machine->layer;
        nic->gbps = machine->gbps;
        nic->data_direct = kind->data_direct;
    }
}

static void add_numa(struct rm_host *host, const struct machine *machine, int id, json_t *node)
{
    struct rm_numa *numa = rm_host_add_numa(host, id);
    hwloc_bitmap_t core = rm_allocated(hwloc_bitmap_alloc());
    int offset = RM_MAX(machine->sibling_offset, 0);
    json_t *group;
    size_t i;

    numa->socket = (int)rm_json_get_count(node, "socket");
    rm_cpu_list_parse(rm_or_empty(rm_json_get_string(node, "cpus")), numa->cpus);
    for (int cpu = -1; (cpu = hwloc_bitmap_next(numa->cpus, cpu)) >= 0;) {
        if (offset && cpu >= offset)
            break;
        hwloc_bitmap_only(core, (unsigned)cpu);
        hwloc_bitmap_set(core, (unsigned)(cpu + offset));
        rm_host_add_core(host, (int)host->core_count, core);
    }
    hwloc_bitmap_free(core);
    json_array_foreach (json_object_get(node, "groups"), i, group)
        add_group(host, machine, id, group);
}

/* Sets the NVLinks from `mesh`, which has a row of digits per GPU, or else from `nvlinks`. */
static void add_nvlinks(struct rm_host *host, const struct machine *machine, const json_t *mesh)
{
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        const char *row = json_string_value(json_array_get(mesh, gpu));

        for (size_t other = 0; other < gpu; other++)
            rm_host_set_nvlinks(host, gpu, other, row ? row[other] - '0' : machine->nvlinks);
    }
}

/* The length of a machine's name, which is its file's name without the extension. */
static int name_length(const struct rm_asset *file)
{
    return (int)strcspn(file->name, ".");
}

static struct rm_host *build(const struct rm_asset *file)
{
    json_t *data = rm_allocated(json_loads(file->text, 0, NULL)), *node;
    struct rm_host *host = rm_host_create(NULL);
    struct machine machine;
    size_t id;

    rm_fields_read(data, &machine, machine_fields, &host->strings, NULL);
    host->machine = rm_names_keepf(&host->strings, "%.*s", name_length(file), file->name);
    host->source =
        rm_names_keepf(&host->strings, "the built-in %s (%s)", host->machine, machine.title);
    host->socket_interface = machine.socket_interface;
    host->nvlink_domain_gpus = machine.nvlink_domain_gpus;
    host->paths_hidden = machine.switches < 0;
    json_array_foreach (json_object_get(data, "numa"), id, node)
        add_numa(host, &machine, (int)id, node);
    json_array_foreach (json_object_get(data, "groups"), id, node)
        add_group(host, &machine, -1, node);
    rm_host_sort(host);
    add_nvlinks(host, &machine, json_object_get(data, "nvlink_mesh"));
    json_decref(data);
    return host;
}

void rm_host_builtin_names(struct rm_names *names)
{
    for (const struct rm_asset *file = rm_machine_files; file->name; file++)
        rm_names_keepf(names, "%.*s", name_length(file), file->name);
}

/* NULL for an unknown name. Accepts NULL. */
static const struct rm_asset *find_file(const char *name)
{
    for (const struct rm_asset *file = rm_machine_files; name && file->name; file++)
        if (strlen(name) == (size_t)name_length(file) &&
            !strncasecmp(name, file->name, strlen(name)))
            return file;
    return NULL;
}

struct rm_host *rm_host_builtin(const char *name, struct rm_error *err)
{
    const struct rm_asset *file = find_file(name);
    struct rm_buffer list = { 0 };

    if (file)
        return build(file);
    for (file = rm_machine_files; file->name; file++)
        rm_buffer_printf(&list, "%s%.*s", list.length ? ", " : "", name_length(file), file->name);
    rm_reject(err,
              "%.200s: it is neither a file nor a built-in machine; those are %s. A "
              "description is written as in gpus=8xH100,nics=8x400",
              name, list.text);
    rm_buffer_clear(&list);
    return NULL;
}

json_t *rm_machine_document(const char *name)
{
    const struct rm_asset *file = find_file(name);

    return file ? rm_allocated(json_loads(file->text, 0, NULL)) : NULL;
}

/* Searches the raw text, so that files for other machines need not be parsed. */
static bool mentions_gpus(const struct rm_asset *file, const struct rm_host *host)
{
    for (size_t i = 0; i < host->gpu_count; i++) {
        const struct rm_slot *slot = &host->gpus[i].slot;

        if (!slot->pci || !strstr(file->text, slot->pci) ||
            (slot->pci_id && !strstr(file->text, slot->pci_id)))
            return false;
    }
    return host->gpu_count > 0 && strstr(file->text, "\"known_by\"");
}

/*
 * A host with missing GPUs still matches if it has over half of them, and they have PCI IDs. A
 * machine whose addresses others have too is `strict`: the host must show its GPU model and a NIC.
 */
static bool is_machine(const struct rm_host *host, const struct rm_host *machine, bool strict)
{
    bool shares_nic = host->nic_count == 0 && !strict;

    if (strict && !host->gpus->slot.pci_id &&
        rm_gpu_kind_of(host->gpus->model) != rm_gpu_kind_of(machine->gpus->model))
        return false;
    for (size_t i = 0; i < host->gpu_count; i++)
        if (rm_host_find_gpu(machine, host->gpus[i].slot.pci) < 0)
            return false;
    for (size_t i = 0; i < host->nic_count; i++)
        shares_nic |= rm_host_nic_at(machine, host->nics[i].slot.pci) != NULL;
    return shares_nic && (host->gpu_count == machine->gpu_count ||
                          (host->gpus[0].slot.pci_id && 2 * host->gpu_count > machine->gpu_count));
}

struct rm_host *rm_machine_matching(const struct rm_host *host)
{
    for (const struct rm_asset *file = rm_machine_files; file->name; file++) {
        struct rm_host *machine = mentions_gpus(file, host) ? build(file) : NULL;

        if (machine && is_machine(host, machine, strstr(file->text, "\"addresses and model\"")))
            return machine;
        rm_host_destroy(machine);
    }
    return NULL;
}

void rm_host_adopt_machine(struct rm_host *host, const struct rm_host *machine)
{
    bool nvlinks_known = host->nvlinks_known;

    host->machine = rm_names_keep(&host->strings, machine->machine);
    for (size_t i = 0; i < host->gpu_count; i++) {
        size_t gpu = (size_t)rm_host_find_gpu(machine, host->gpus[i].slot.pci);

        if (!host->gpus[i].model)
            host->gpus[i].model = rm_names_keep(&host->strings, machine->gpus[gpu].model);
        for (size_t j = 0; j < i && !nvlinks_known; j++) {
            size_t other = (size_t)rm_host_find_gpu(machine, host->gpus[j].slot.pci);

            rm_host_set_nvlinks(host, i, j, rm_host_nvlinks(machine, gpu, other));
        }
    }

    /* Recent ConnectX virtual functions share one PCI ID, so take the model from the machine. */
    for (size_t i = 0; i < host->nic_count; i++) {
        struct rm_nic *nic = &host->nics[i];
        const struct rm_nic *known = rm_host_nic_at(machine, nic->slot.pci);

        if (known && !nic->software && !rm_pci_model(nic->slot.pci_id))
            nic->model = rm_names_keep(&host->strings, known->model);
    }
}
