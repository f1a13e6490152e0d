/* A host: a summary, the tree of NUMA nodes, bridges and devices, and the path matrices. */
#include <string.h>

#include "reports/sections/sections.h"
#include "topologies/cpu_list.h"
#include "topologies/published.h"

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
        rm_buffer_printf(line, "  %s", rm_show_gbps(slot->stated_bytes_per_s).text);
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
    if (nic->data_direct)
        rm_buffer_printf(line, "  data-direct through %s",
                         nic->dma.pci ? nic->dma.pci : "an unidentified function");
    if (nic->role != RM_ROLE_FABRIC)
        rm_buffer_printf(line, "  (not a rail%s%s)", nic->role_reason ? ": " : "",
                         rm_or_empty(nic->role_reason));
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

/* The first item from `item` on whose parent is `bridge`, or the NUMA node for TOP. */
static size_t next_child(const struct rm_host *host, int numa, int bridge, size_t item)
{
    for (; item < item_count(host); item++) {
        const struct rm_slot *slot = item_slot(host, item);

        if (slot->bridge == bridge && (bridge != TOP || slot->numa == numa))
            break;
    }
    return item;
}

static void add_children(struct rm_document *doc, const struct rm_host *host, int numa, int bridge,
                         const char *indent)
{
    size_t devices = host->gpu_count + host->nic_count;

    for (size_t item = next_child(host, numa, bridge, 0), next; item < item_count(host);
         item = next) {
        struct rm_buffer line = { 0 };

        next = next_child(host, numa, bridge, item + 1);
        rm_buffer_printf(&line, "%s%s ", indent, next < item_count(host) ? "|-" : "`-");
        if (item < host->gpu_count)
            describe_gpu(&line, host, item);
        else if (item < devices)
            describe_nic(&line, host, item - host->gpu_count);
        else
            describe_bridge(&line, host, item - devices);
        if (item_slot(host, item)->numa != numa && item_slot(host, item)->numa >= 0)
            rm_buffer_printf(&line, "  (on NUMA node %d)", item_slot(host, item)->numa);
        RM_DOC(doc, CODE, .code = rm_own(doc, line.text));
        if (item >= devices)
            add_children(doc, host, numa, (int)(item - devices),
                         rm_say(doc, "%s%s  ", indent, next < item_count(host) ? "|" : " "));
    }
}

static void add_tree(struct rm_document *doc, const struct rm_host *host)
{
    size_t bare_nodes = 0;

    for (size_t i = 0; i < host->numa_count; i++) {
        const struct rm_numa *numa = &host->numas[i];
        const char *cpus = rm_own(doc, rm_cpu_list_text(numa->cpus));

        if (!*cpus && next_child(host, numa->id, TOP, 0) == item_count(host)) {
            bare_nodes++;
            continue;
        }
        RM_DOC(doc, CODE,
               .code = rm_say(doc, "NUMA node %d%s  %s%s", numa->id,
                              numa->socket < 0 ? "" : rm_say(doc, "  socket %d", numa->socket),
                              *cpus ? "CPUs " : "CPUs unknown or not usable", cpus));
        add_children(doc, host, numa->id, TOP, "");
    }
    if (next_child(host, UNKNOWN_NUMA, TOP, 0) < item_count(host))
        RM_DOC(doc, CODE, .code = "NUMA node unknown");
    add_children(doc, host, UNKNOWN_NUMA, TOP, "");
    if (bare_nodes)
        rm_doc_aside(doc, "and %s with no device and no usable CPU",
                     rm_counted(doc, bare_nodes, "NUMA node"));
}

static const char *cell_text(enum rm_path path)
{
    return path ? rm_path_name(path) : "?";
}

static struct rm_sheet gpu_table(struct rm_document *doc, const struct rm_host *host)
{
    struct rm_sheet table = rm_sheet_make("");

    for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
        rm_sheet_column(&table, rm_say(doc, "GPU%zu", gpu));
    return table;
}

/* NICs are the rows, because their names are long and a host can have 32. */
static void add_nic_paths(struct rm_document *doc, const struct rm_host *host)
{
    struct rm_sheet table = gpu_table(doc, host);

    rm_sheet_column(&table, "");
    for (size_t nic = 0; nic < host->nic_count; nic++) {
        const char *unusable = host->nics[nic].role == RM_ROLE_FABRIC ? "(down)" : "(not a rail)";

        rm_sheet_add(&table, rm_host_nic_label(host, nic));
        for (size_t gpu = 0; gpu < host->gpu_count; gpu++)
            rm_sheet_add(&table, cell_text(rm_host_path(host, gpu, nic)));
        rm_sheet_add(&table, rm_nic_is_usable(&host->nics[nic]) ? NULL : unusable);
    }
    rm_doc_table(doc, "Paths from NICs to GPUs", table);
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

static void add_gpu_paths(struct rm_document *doc, const struct rm_host *host)
{
    int links = uniform_nvlinks(host);

    rm_doc_subsection(doc,
                      host->nvlinks_known || links
                          ? "Paths between GPUs"
                          : "Paths between GPUs (over PCIe: this source does not describe NVLink)");
    if (links) {
        rm_doc_text(doc, "Any two GPUs are joined by %s of NVLink or XGMI.",
                    rm_counted(doc, links, "link"));
        if (host->nvlink_domain_gpus > (int)host->gpu_count)
            rm_doc_aside(doc, "NVLink spans hosts, in a domain assumed to have %d GPUs.",
                         host->nvlink_domain_gpus);
        return;
    }

    struct rm_sheet table = gpu_table(doc, host);

    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        rm_sheet_add(&table, rm_say(doc, "GPU%zu", gpu));
        for (size_t other = 0; other < host->gpu_count; other++) {
            if ((links = rm_host_nvlinks(host, gpu, other)))
                rm_sheet_add(&table, rm_say(doc, "NV%d", links));
            else
                rm_sheet_add(&table,
                             gpu == other ? "X" : cell_text(rm_host_gpu_path(host, gpu, other)));
        }
    }
    rm_doc_table(doc, NULL, table);
}

static void add_summary(struct rm_document *doc, const struct rm_host *host)
{
    size_t rails = 0, down = 0, hidden = 0;

    for (size_t i = 0; i < host->nic_count; i++) {
        rails += host->nics[i].role == RM_ROLE_FABRIC;
        down += host->nics[i].role == RM_ROLE_FABRIC && !rm_nic_is_usable(&host->nics[i]);
    }
    for (size_t i = 0; i < host->gpu_count; i++)
        hidden += host->gpus[i].hidden;

    size_t others = host->nic_count - rails;

    rm_doc_text(doc, "%s%s, %s%s, %s", rm_counted(doc, host->gpu_count, "GPU"),
                hidden ? rm_say(doc, " (%zu hidden)", hidden) : "", rm_counted(doc, rails, "rail"),
                down ? rm_say(doc, " (%zu down)", down) : "",
                rm_join(doc, ", ", others ? rm_counted(doc, others, "other port") : NULL,
                        host->numa_count ? rm_counted(doc, host->numa_count, "NUMA node")
                                         : "NUMA nodes unknown"));
    rm_doc_aside(doc, "From %s", host->source);
}

static void add_pass_marks(struct rm_document *doc, const struct rm_host *host)
{
    struct rm_published published = rm_published_of(host);

    for (size_t i = 0; i < published.mark_count; i++) {
        rm_doc_text(doc, "Published pass mark of %s: %s.", host->machine, published.marks[i].text);
        rm_doc_aside(doc, "From %s", published.marks[i].source);
    }
    rm_published_clear(&published);
}

void rm_add_host(struct rm_document *doc, const struct rm_host *host)
{
    add_summary(doc, host);
    add_tree(doc, host);
    if (host->gpu_count && host->nic_count)
        add_nic_paths(doc, host);
    if (host->gpu_count > 1)
        add_gpu_paths(doc, host);
    if (host->gpu_count && host->gpu_count + host->nic_count > 1)
        rm_doc_text(doc, "PIX: one switch. PXB: several switches. PHB: one host bridge. NODE: one "
                         "NUMA node. SYS: between NUMA nodes. ?: unknown.");
    add_pass_marks(doc, host);
}
