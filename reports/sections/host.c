#include "reports/sections/host.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/columns.h"
#include "base/text.h"
#include "base/units.h"
#include "topologies/cpu_list.h"

enum { UNKNOWN_NUMA = -1, TOP = -1 };

static void add_link(struct rm_buffer *line, const struct rm_slot *slot)
{
    int lanes = slot->lanes > 0 ? slot->lanes : slot->max_lanes;
    double gt_per_s = slot->gt_per_s > 0 ? slot->gt_per_s : slot->max_gt_per_s;

    if (slot->pci)
        rm_buffer_printf(line, "  %s", slot->pci);
    if (lanes > 0 && gt_per_s > 0)
        rm_buffer_printf(line, "  %sx%d at %g GT/s", slot->lanes > 0 ? "" : "up to ", lanes,
                         gt_per_s);
    else if (slot->stated_bytes_per_s > 0)
        rm_buffer_printf(line, "  %s", rm_show_bandwidth(slot->stated_bytes_per_s).text);
    if (lanes > 0 && lanes < slot->max_lanes)
        rm_buffer_printf(line, " (can do x%d)", slot->max_lanes);
}

static void describe_gpu(struct rm_buffer *line, const struct rm_host *host, size_t i)
{
    const struct rm_gpu *gpu = &host->gpus[i];

    rm_buffer_printf(line, "GPU %zu", i);
    add_link(line, &gpu->slot);
    if (gpu->model)
        rm_buffer_printf(line, "  %s", gpu->model);
    if (rm_gpu_has_c2c(gpu))
        rm_buffer_add(line, "  C2C to its CPU");
    if (gpu->mig)
        rm_buffer_add(line, "  MIG");
    if (gpu->hidden)
        rm_buffer_add(line, "  (hidden from this process)");
    else if (gpu->cuda_index >= 0 && gpu->cuda_index != (int)i)
        rm_buffer_printf(line, "  (CUDA device %d)", gpu->cuda_index);
}

static void describe_nic(struct rm_buffer *line, const struct rm_host *host, size_t i)
{
    static const char *const layers[] = { "", "  InfiniBand", "  Ethernet" };
    static const char *const states[] = { "", "  DOWN", "  NOT ACTIVE", "" };
    const struct rm_nic *nic = &host->nics[i];

    rm_buffer_add(line, "NIC");
    if (!rm_text_equal(nic->name, nic->slot.pci))
        rm_buffer_printf(line, " %s", rm_host_nic_label(host, i));
    add_link(line, &nic->slot);
    if (nic->model)
        rm_buffer_printf(line, "  %s", nic->model);
    rm_buffer_add(line, layers[nic->layer]);
    if (nic->gbps > 0)
        rm_buffer_printf(line, "  %g Gb/s", nic->gbps);
    rm_buffer_add(line, states[nic->state]);
    if (nic->role != RM_ROLE_FABRIC)
        rm_buffer_printf(line, "  (no rail%s%s)", nic->role_reason ? ": " : "",
                         nic->role_reason ? nic->role_reason : "");
}

static void describe_bridge(struct rm_buffer *line, const struct rm_host *host, size_t i)
{
    const struct rm_slot *slot = &host->bridges[i].slot;

    rm_buffer_add(line, host->bridges[i].is_switch ? "switch" : "host bridge");
    if (host->bridges[i].is_switch)
        add_link(line, slot);
    else if (slot->pci)
        rm_buffer_printf(line, "  %.*s", (int)(strrchr(slot->pci, ':') - slot->pci), slot->pci);
}

/* The tree's items are numbered through the GPUs, then the NICs, then the bridges. */
static const struct rm_slot *item_slot(const struct rm_host *host, size_t item)
{
    if (item < host->gpu_count)
        return &host->gpus[item].slot;
    item -= host->gpu_count;
    return item < host->nic_count ? &host->nics[item].slot
                                  : &host->bridges[item - host->nic_count].slot;
}

static size_t item_count(const struct rm_host *host)
{
    return host->gpu_count + host->nic_count + host->bridge_count;
}

/* The first item from `item` on that hangs under the bridge, or at the top of the NUMA node. */
static size_t next_child(const struct rm_host *host, int numa, int bridge, size_t item)
{
    for (; item < item_count(host); item++) {
        const struct rm_slot *slot = item_slot(host, item);

        if (slot->bridge == bridge && (bridge != TOP || slot->numa == numa))
            break;
    }
    return item;
}

static void print_children(const struct rm_host *host, int numa, int bridge, const char *indent,
                           FILE *stream)
{
    size_t devices = host->gpu_count + host->nic_count;

    for (size_t item = next_child(host, numa, bridge, 0), next; item < item_count(host);
         item = next) {
        struct rm_buffer line = { 0 };

        next = next_child(host, numa, bridge, item + 1);
        if (item < host->gpu_count)
            describe_gpu(&line, host, item);
        else if (item < devices)
            describe_nic(&line, host, item - host->gpu_count);
        else
            describe_bridge(&line, host, item - devices);
        if (item_slot(host, item)->numa != numa && item_slot(host, item)->numa >= 0)
            rm_buffer_printf(&line, "  (on NUMA node %d)", item_slot(host, item)->numa);
        fprintf(stream, "%s%s %s\n", indent, next < item_count(host) ? "|-" : "`-", line.text);
        rm_buffer_clear(&line);
        if (item >= devices) {
            rm_buffer_printf(&line, "%s%s  ", indent, next < item_count(host) ? "|" : " ");
            print_children(host, numa, (int)(item - devices), line.text, stream);
            rm_buffer_clear(&line);
        }
    }
}

static void print_tree(const struct rm_host *host, FILE *stream)
{
    size_t bare_nodes = 0;

    for (size_t i = 0; i < host->numa_count; i++) {
        const struct rm_numa *numa = &host->numas[i];

        if (hwloc_bitmap_iszero(numa->cpus) &&
            next_child(host, numa->id, TOP, 0) == item_count(host)) {
            bare_nodes++;
            continue;
        }

        char *cpus = rm_cpu_list_text(numa->cpus);

        fprintf(stream, "NUMA node %d", numa->id);
        if (numa->socket >= 0)
            fprintf(stream, "  socket %d", numa->socket);
        fprintf(stream, "  %s%s\n", *cpus ? "CPUs " : "no CPU that is known to be usable", cpus);
        free(cpus);
        print_children(host, numa->id, TOP, "", stream);
    }
    if (next_child(host, UNKNOWN_NUMA, TOP, 0) < item_count(host)) {
        fputs("NUMA node unknown\n", stream);
        print_children(host, UNKNOWN_NUMA, TOP, "", stream);
    }
    if (bare_nodes)
        fprintf(stream, "and %zu NUMA node%s with no device and no usable CPU\n", bare_nodes,
                rm_plural(bare_nodes));
}

static const char *cell_text(enum rm_path path)
{
    return path ? rm_path_name(path) : "?";
}

static void add_gpu_header(struct rm_columns *table, const struct rm_host *host)
{
    rm_columns_cell(table, "%s", "");
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
        rm_columns_cell(table, "GPU%zu", gpu);
    rm_columns_end_row(table);
}

/* NICs are the rows, because their names are long and a host can have 32. */
static void print_nic_paths(const struct rm_host *host, FILE *stream)
{
    struct rm_columns table = { 0 };

    add_gpu_header(&table, host);
    for (size_t nic = 0; nic < host->nic_count; nic++) {
        rm_columns_cell(&table, "%s", rm_host_nic_label(host, nic));
        for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
            rm_columns_cell(&table, "%s", cell_text(rm_host_path(host, gpu, nic)));
        if (!rm_nic_is_usable(&host->nics[nic]))
            rm_columns_cell(&table,
                            host->nics[nic].role == RM_ROLE_FABRIC ? "(down)" : "(no rail)");
        rm_columns_end_row(&table);
    }
    fputs("\nPaths from NICs to GPUs\n", stream);
    rm_columns_print(&table, 2, stream);
}

/* The number of NVLinks between any two GPUs if that is always the same, else 0. */
static int uniform_nvlinks(const struct rm_host *host)
{
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
        for (size_t other = 0; other < gpu; other++)
            if (rm_host_nvlinks(host, gpu, other) != rm_host_nvlinks(host, 0, 1))
                return 0;
    return rm_host_nvlinks(host, 0, 1);
}

static void print_gpu_paths(const struct rm_host *host, FILE *stream)
{
    struct rm_columns table = { 0 };
    int links = uniform_nvlinks(host);

    if (links) {
        fprintf(stream, "\nAny two GPUs are joined by %d link%s of NVLink or XGMI.\n", links,
                rm_plural((size_t)links));
        if (host->nvlink_domain_gpus > (int)host->gpu_count)
            fprintf(stream, "NVLink spans hosts, in a domain taken to have %d GPUs.\n",
                    host->nvlink_domain_gpus);
        return;
    }
    add_gpu_header(&table, host);
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        rm_columns_cell(&table, "GPU%zu", gpu);
        for (size_t other = 0; other < host->gpu_count; other++) {
            if ((links = rm_host_nvlinks(host, gpu, other)))
                rm_columns_cell(&table, "NV%d", links);
            else
                rm_columns_cell(&table, "%s",
                                gpu == other ? "X" : cell_text(rm_host_gpu_path(host, gpu, other)));
        }
        rm_columns_end_row(&table);
    }
    fprintf(stream, "\nPaths between GPUs%s\n",
            host->nvlinks_known ? "" : " (over PCIe: this source says nothing of NVLink)");
    rm_columns_print(&table, 2, stream);
}

static void print_summary(const struct rm_host *host, FILE *stream)
{
    size_t rails = 0, down = 0, hidden = 0;

    for (size_t i = 0; i < host->nic_count; i++) {
        rails += host->nics[i].role == RM_ROLE_FABRIC;
        down += host->nics[i].role == RM_ROLE_FABRIC && !rm_nic_is_usable(&host->nics[i]);
    }
    for (size_t i = 0; i < host->gpu_count; i++)
        hidden += host->gpus[i].hidden;
    fprintf(stream, "%zu GPU%s", host->gpu_count, rm_plural(host->gpu_count));
    if (hidden)
        fprintf(stream, " (%zu hidden)", hidden);
    fprintf(stream, ", %zu rail%s", rails, rm_plural(rails));
    if (down)
        fprintf(stream, " (%zu down)", down);
    if (host->nic_count > rails)
        fprintf(stream, ", %zu other port%s", host->nic_count - rails,
                rm_plural(host->nic_count - rails));
    fprintf(stream, ", %zu NUMA node%s\nFrom %s\n\n", host->numa_count, rm_plural(host->numa_count),
            host->source);
}

void rm_host_print(const struct rm_host *host, FILE *stream)
{
    print_summary(host, stream);
    print_tree(host, stream);
    if (host->gpu_count && host->nic_count)
        print_nic_paths(host, stream);
    if (host->gpu_count > 1)
        print_gpu_paths(host, stream);
    if (host->gpu_count && host->gpu_count + host->nic_count > 1)
        fputs("\nPIX one switch, PXB several switches, PHB one host bridge, NODE one NUMA node,\n"
              "SYS between NUMA nodes, ? unknown.\n",
              stream);
}
