/*
 * NCCL parses this file with a reader of its own (src/graph/xml.cc), which takes no prolog, no
 * tabs and no line breaks inside a tag. Detection still runs, so the file need only give parentage,
 * links and CPUs; <gpu> and <nic> are left for NCCL to fill in.
 */
#include "topologies/nccl_xml.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"

/* A mask of more than MAX_CPUS would exceed NCCL's limit of 253 characters for a value. */
enum { MAX_CPUS = 896, NVSWITCHES = 6 };

struct writer {
    const struct rm_host *host;
    struct rm_buffer text;
    bool *used; /* by bridge: whether a device in the file lies below it */
    size_t elements;
};

/* Spells a speed as NCCL expects. NCCL treats any other spelling as PCIe 3. */
static const char *speed_name(double gt_per_s)
{
    static const struct {
        double gt_per_s;
        const char *name;
    } speeds[] = {
        { 64, "64.0 GT/s PCIe" }, { 32, "32.0 GT/s PCIe" }, { 16, "16.0 GT/s PCIe" },
        { 8, "8.0 GT/s PCIe" },   { 5, "5.0 GT/s PCIe" },   { 2.5, "2.5 GT/s PCIe" },
    };

    for (size_t i = 0; i < RM_COUNT(speeds); i++)
        if (gt_per_s >= speeds[i].gt_per_s)
            return speeds[i].name;
    return NULL;
}

static void open_pci(struct writer *w, const struct rm_slot *slot, const char *busid,
                     const char *class, int depth)
{
    const char *speed = speed_name(slot->gt_per_s > 0 ? slot->gt_per_s : slot->max_gt_per_s);
    int lanes = slot->lanes > 0 ? slot->lanes : slot->max_lanes;
    const char *id = slot->pci_id;

    rm_buffer_printf(&w->text, "%*s<pci busid=\"%s\" class=\"%s\"", 2 * depth, "", busid, class);
    if (id && strlen(id) == 9 && id[4] == ':' && strspn(id, "0123456789abcdef:") == 9)
        rm_buffer_printf(&w->text, " vendor=\"0x%.4s\" device=\"0x%s\"", id, id + 5);
    if (speed)
        rm_buffer_printf(&w->text, " link_speed=\"%s\"", speed);
    if (lanes > 0)
        rm_buffer_printf(&w->text, " link_width=\"%d\"", lanes);
    w->elements++;
}

/* The switch above a slot, or -1. Host bridges are skipped, because NCCL's format has none. */
static int parent_switch(const struct rm_host *host, const struct rm_slot *slot)
{
    return slot->bridge >= 0 && host->bridges[slot->bridge].is_switch ? slot->bridge : -1;
}

static bool is_child(const struct rm_host *host, const struct rm_slot *slot, int numa, int bridge)
{
    return parent_switch(host, slot) == bridge && (bridge >= 0 || slot->numa == numa);
}

/* Whether the file lists this port. Of a PCI function's rails, only the first is listed. */
static bool is_written(const struct rm_host *host, size_t nic)
{
    const struct rm_nic *port = &host->nics[nic];

    return port->role == RM_ROLE_FABRIC && port->slot.pci &&
           !(nic > 0 && port[-1].role == RM_ROLE_FABRIC &&
             rm_text_equal(port[-1].slot.pci, port->slot.pci));
}

static void write_devices(struct writer *w, int numa, int bridge, int depth)
{
    const struct rm_host *host = w->host;

    for (size_t i = 0; i < host->gpu_count; i++) {
        if (is_child(host, &host->gpus[i].slot, numa, bridge)) {
            open_pci(w, &host->gpus[i].slot, host->gpus[i].slot.pci, "0x030200", depth);
            rm_buffer_add(&w->text, "/>\n");
        }
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];

        if (is_written(host, i) && is_child(host, &nic->slot, numa, bridge)) {
            open_pci(w, &nic->slot, nic->slot.pci,
                     nic->layer == RM_LAYER_INFINIBAND ? "0x020700" : "0x020000", depth);
            rm_buffer_add(&w->text, "/>\n");
        }
    }
}

/* Writes a subtree. A switch with no PCI address gets one in the unused domain ffff. */
static void write_children(struct writer *w, int numa, int bridge, int depth)
{
    write_devices(w, numa, bridge, depth);
    for (size_t i = 0; i < w->host->bridge_count; i++) {
        const struct rm_slot *slot = &w->host->bridges[i].slot;

        if (!w->used[i] || !is_child(w->host, slot, numa, bridge))
            continue;

        char *invented = rm_format("ffff:%02zx:%02zx.0", 0xff - (i + 1) / 32, (i + 1) % 32);

        open_pci(w, slot, slot->pci ? slot->pci : invented, "0x060400", depth);
        free(invented);
        rm_buffer_add(&w->text, ">\n");
        write_children(w, numa, (int)i, depth + 1);
        rm_buffer_printf(&w->text, "%*s</pci>\n", 2 * depth, "");
    }
}

static void write_mask(struct rm_buffer *text, hwloc_const_bitmap_t cpus)
{
    for (int word = hwloc_bitmap_last(cpus) / 32; word >= 0; word--) {
        unsigned bits = 0;

        for (int bit = 0; bit < 32; bit++)
            bits |= (unsigned)hwloc_bitmap_isset(cpus, (unsigned)(32 * word + bit)) << bit;
        rm_buffer_printf(text, "%08x%s", bits, word ? "," : "");
    }
}

static bool has_devices(const struct rm_host *host, int numa)
{
    for (size_t i = 0; i < host->gpu_count; i++)
        if (host->gpus[i].slot.numa == numa)
            return true;
    for (size_t i = 0; i < host->nic_count; i++)
        if (is_written(host, i) && host->nics[i].slot.numa == numa)
            return true;
    return false;
}

/* NCCL detects the processor's architecture and vendor, and also the mask if it is omitted. */
static void write_cpu(struct writer *w, const struct rm_numa *numa)
{
    int last = hwloc_bitmap_last(numa->cpus);

    rm_buffer_printf(&w->text, "  <cpu numaid=\"%d\"", numa->id);
    if (last >= 0 && last < MAX_CPUS) {
        rm_buffer_add(&w->text, " affinity=\"");
        write_mask(&w->text, numa->cpus);
        rm_buffer_add(&w->text, "\"");
    }
    rm_buffer_add(&w->text, ">\n");
    w->elements++;
    write_children(w, numa->id, -1, 2);
    rm_buffer_add(&w->text, "  </cpu>\n");
}

static bool mark_switches(struct writer *w, const struct rm_slot *slot, struct rm_error *err)
{
    const struct rm_slot *top = slot;

    for (int at; (at = parent_switch(w->host, top)) >= 0; top = &w->host->bridges[at].slot)
        w->used[at] = true;
    if (!slot->pci)
        return rm_reject(err, "its source gives no PCI addresses, by which NCCL finds devices");
    if (!rm_host_numa(w->host, slot->numa) || top->numa != slot->numa)
        return rm_reject(err, "the NUMA node of %s is unknown", slot->pci);
    return true;
}

/* Counts the elements that NCCL adds: each <gpu> and its NVLinks, and each <nic> and <net>. */
static size_t detected_elements(const struct rm_host *host)
{
    size_t elements = 0;

    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        size_t peers = 0;

        for (size_t other = 0; other < host->gpu_count; other++)
            peers += rm_host_nvlinks(host, gpu, other) > 0;
        elements += 1 + RM_MIN(peers, NVSWITCHES + 1);
    }
    for (size_t i = 0; i < host->nic_count; i++)
        elements += is_written(host, i) + (host->nics[i].role == RM_ROLE_FABRIC);
    return elements;
}

static bool write_system(struct writer *w, struct rm_error *err)
{
    const struct rm_host *host = w->host;

    if (host->paths_hidden)
        return rm_reject(err, "the paths are unknown, and NCCL must not be given a guess");
    for (size_t i = 0; i < host->gpu_count; i++)
        if (!mark_switches(w, &host->gpus[i].slot, err))
            return false;
    for (size_t i = 0; i < host->nic_count; i++)
        if (is_written(host, i) && !mark_switches(w, &host->nics[i].slot, err))
            return false;
    rm_buffer_add(&w->text, "<system version=\"1\">\n");
    for (size_t i = 0; i < host->numa_count; i++)
        if (has_devices(host, host->numas[i].id))
            write_cpu(w, &host->numas[i]);
    rm_buffer_add(&w->text, "</system>\n");
    if (!w->elements)
        return rm_reject(err, "the host has no GPU and no rail");
    w->elements += 1 + detected_elements(host);
    return w->elements <= RM_NCCL_MAX_ELEMENTS ||
           rm_reject(err, "with what NCCL detects it would have %zu elements, and NCCL reads %d",
                     w->elements, RM_NCCL_MAX_ELEMENTS);
}

char *rm_host_to_nccl_xml(const struct rm_host *host, struct rm_error *err)
{
    struct writer writer = { .host = host, .used = rm_alloc(host->bridge_count, sizeof(bool)) };

    if (!write_system(&writer, err))
        rm_buffer_clear(&writer.text);
    free(writer.used);
    return writer.text.text;
}
