#include "topologies/difference.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "topologies/cpu_list.h"
#include "topologies/matching.h"

enum { CHANGES_IN_A_PHRASE = 3 };

struct comparison {
    const struct rm_host *before, *after;
    unsigned aspects;
    struct rm_host_changes *changes;
    const char *subject;
    int nic;
};

static void compare_text(struct comparison *c, enum rm_host_aspect aspect, const char *what,
                         const char *before, const char *after)
{
    struct rm_names *strings = &c->changes->strings;

    if (!(c->aspects & aspect) || !before || !after || !*before || !*after ||
        rm_text_equal(before, after))
        return;
    *RM_APPEND(c->changes->items, c->changes->count) =
        (struct rm_host_change){ aspect,
                                 rm_names_keep(strings, c->subject),
                                 c->nic,
                                 rm_names_keep(strings, what),
                                 rm_names_keep(strings, before),
                                 rm_names_keep(strings, after) };
}

static void compare_number(struct comparison *c, enum rm_host_aspect aspect, const char *what,
                           double before, double after, const char *unit)
{
    struct rm_names *strings = &c->changes->strings;

    if (before >= 0 && after >= 0 && before != after)
        compare_text(c, aspect, what, rm_names_keepf(strings, "%g%s", before, unit),
                     rm_names_keepf(strings, "%g%s", after, unit));
}

static void compare_slots(struct comparison *c, const struct rm_slot *before,
                          const struct rm_slot *after)
{
    compare_number(c, RM_ASPECT_LAYOUT, "NUMA node", before->numa, after->numa, "");
    compare_text(c, RM_ASPECT_LAYOUT, "PCI ID", before->pci_id, after->pci_id);
    compare_number(c, RM_ASPECT_LINKS, "PCIe width", before->lanes, after->lanes, " lanes");
    compare_number(c, RM_ASPECT_LINKS, "PCIe speed", before->gt_per_s, after->gt_per_s, " GT/s");
}

static void compare_gpus(struct comparison *c)
{
    c->subject = NULL;
    compare_number(c, RM_ASPECT_LAYOUT, "GPU count", (double)c->before->gpu_count,
                   (double)c->after->gpu_count, "");
    if (c->before->gpu_count != c->after->gpu_count)
        return;
    for (size_t i = 0; i < c->before->gpu_count; i++) {
        const struct rm_gpu *before = &c->before->gpus[i], *after = &c->after->gpus[i];

        c->subject = rm_names_keepf(&c->changes->strings, "GPU %zu", i);
        compare_text(c, RM_ASPECT_LAYOUT, "PCI address", before->slot.pci, after->slot.pci);
        compare_slots(c, &before->slot, &after->slot);
        if (before->mig_known && after->mig_known)
            compare_text(c, RM_ASPECT_LINKS, "MIG", before->mig ? "on" : "off",
                         after->mig ? "on" : "off");
    }
}

/* Sources count switches and host bridges differently, so paths are compared in three bands. */
static int path_band(enum rm_path path)
{
    return (path > RM_PATH_PXB) + (path > RM_PATH_NODE);
}

static void compare_paths(struct comparison *c, size_t nic_before, size_t nic_after)
{
    if (c->before->gpu_count != c->after->gpu_count)
        return;
    for (size_t gpu = 0; gpu < c->before->gpu_count; gpu++) {
        enum rm_path before = rm_host_path(c->before, gpu, nic_before);
        enum rm_path after = rm_host_path(c->after, gpu, nic_after);

        if (before && after && path_band(before) != path_band(after)) {
            compare_text(c, RM_ASPECT_LAYOUT,
                         rm_names_keepf(&c->changes->strings, "path to GPU %zu", gpu),
                         rm_path_name(before), rm_path_name(after));
            return;
        }
    }
}

static void compare_ports(struct comparison *c, const struct rm_nic *before,
                          const struct rm_nic *after)
{
    if (before->named && after->named)
        compare_text(c, RM_ASPECT_LAYOUT, "name", before->name, after->name);
    compare_slots(c, &before->slot, &after->slot);
    compare_number(c, RM_ASPECT_LINKS, "data-direct PCIe width", before->dma.lanes,
                   after->dma.lanes, " lanes");
    compare_number(c, RM_ASPECT_LINKS, "data-direct PCIe speed", before->dma.gt_per_s,
                   after->dma.gt_per_s, " GT/s");
    compare_text(c, RM_ASPECT_LAYOUT, "link layer", rm_link_layer_names[before->layer],
                 rm_link_layer_names[after->layer]);
    compare_text(c, RM_ASPECT_LINKS, "port state", rm_port_state_names[before->state],
                 rm_port_state_names[after->state]);
    /* A subnet manager may move. That matters only where it has made a rail look like storage. */
    if (after->role != RM_ROLE_FABRIC && !after->hidden)
        compare_text(c, RM_ASPECT_LINKS, "subnet", before->subnet, after->subnet);
    compare_number(c, RM_ASPECT_LINKS, "port rate", before->gbps, after->gbps, " Gb/s");
    compare_text(c, RM_ASPECT_FIRMWARE, "firmware", before->firmware, after->firmware);
    compare_text(c, RM_ASPECT_FIRMWARE, "driver", before->driver, after->driver);
}

static void compare_nics(struct comparison *c)
{
    for (size_t i = 0; i < c->before->nic_count; i++) {
        const struct rm_nic *nic = &c->before->nics[i];

        if (nic->role != RM_ROLE_FABRIC)
            continue;
        c->subject = rm_host_nic_label(c->before, i);
        c->nic = rm_host_matching_nic(c->before, i, c->after);
        if (c->nic < 0) {
            compare_text(c, RM_ASPECT_LAYOUT, "rail", "present", "missing");
            continue;
        }
        compare_ports(c, nic, &c->after->nics[c->nic]);
        compare_paths(c, i, (size_t)c->nic);
    }
    for (size_t i = 0; i < c->after->nic_count; i++) {
        c->subject = rm_host_nic_label(c->after, i);
        c->nic = (int)i;
        if (c->after->nics[i].role == RM_ROLE_FABRIC &&
            rm_host_matching_nic(c->after, i, c->before) < 0)
            compare_text(c, RM_ASPECT_LAYOUT, "rail", "missing", "present");
    }
    c->nic = -1;
}

static void compare_cpus(struct comparison *c)
{
    for (size_t i = 0; i < c->before->numa_count; i++) {
        const struct rm_numa *before = &c->before->numas[i];
        const struct rm_numa *after = rm_host_numa(c->after, before->id);
        char *was = rm_cpu_list_text(before->cpus);
        char *is = after ? rm_cpu_list_text(after->cpus) : NULL;

        c->subject = rm_names_keepf(&c->changes->strings, "NUMA node %d", before->id);
        compare_text(c, RM_ASPECT_CPUS, "CPU list", was, is && *is ? is : "empty");
        free(was);
        free(is);
    }
}

void rm_host_compare(const struct rm_host *before, const struct rm_host *after, unsigned aspects,
                     struct rm_host_changes *changes)
{
    struct comparison comparison = { before, after, aspects, changes, .nic = -1 };

    compare_gpus(&comparison);
    compare_nics(&comparison);
    compare_cpus(&comparison);
}

bool rm_host_alike(const struct rm_host *one, const struct rm_host *other, unsigned aspects)
{
    struct rm_host_changes changes = { 0 };
    bool alike = true;

    if (one != other)
        rm_host_compare(one, other, aspects, &changes);
    for (size_t i = 0; i < changes.count; i++)
        alike &= rm_text_equal(changes.items[i].what, "name");
    rm_host_changes_clear(&changes);
    return alike;
}

void rm_host_changes_clear(struct rm_host_changes *changes)
{
    free(changes->items);
    rm_names_clear(&changes->strings);
    *changes = (struct rm_host_changes){ 0 };
}

char *rm_host_difference(const struct rm_host *before, const struct rm_host *after,
                         unsigned aspects)
{
    struct rm_host_changes changes = { 0 };
    struct rm_buffer phrase = { 0 };

    rm_host_compare(before, after, aspects, &changes);
    for (size_t i = 0; i < RM_MIN(changes.count, CHANGES_IN_A_PHRASE); i++) {
        const struct rm_host_change *change = &changes.items[i];

        rm_buffer_printf(&phrase, "%s%s%s%s was %s, is %s", i ? "; " : "",
                         rm_or_empty(change->subject), change->subject ? " " : "", change->what,
                         change->before, change->after);
    }
    if (changes.count > CHANGES_IN_A_PHRASE)
        rm_buffer_printf(&phrase, "; and %zu more", changes.count - CHANGES_IN_A_PHRASE);
    rm_host_changes_clear(&changes);
    return phrase.text;
}
