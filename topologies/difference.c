#include "topologies/difference.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "topologies/cpu_list.h"

enum { CHANGES_IN_A_PHRASE = 3 };

struct comparison {
    const struct rm_host *before, *after;
    unsigned aspects;
    struct rm_host_changes *changes;
    const char *subject;
};

static void compare_text(struct comparison *c, enum rm_host_aspect aspect, const char *what,
                         const char *before, const char *after)
{
    struct rm_names *strings = &c->changes->strings;

    if (!(c->aspects & aspect) || !before || !after || !*before || !*after ||
        rm_text_equal(before, after))
        return;
    *RM_APPEND(c->changes->items, c->changes->count) =
        (struct rm_host_change){ aspect, rm_names_keep(strings, c->subject),
                                 rm_names_keep(strings, what), rm_names_keep(strings, before),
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

static bool share_address(const struct rm_nic *one, const struct rm_nic *other)
{
    return one->role == RM_ROLE_FABRIC && other->role == RM_ROLE_FABRIC &&
           one->port == other->port && rm_text_equal(one->slot.pci, other->slot.pci);
}

/*
 * A file may give all the devices of a card one address. Those match in order if both hosts have
 * as many there, and else by name.
 */
static int rail_at(const struct rm_host *host, const struct rm_host *own, size_t index)
{
    const struct rm_nic *nic = &own->nics[index];
    size_t position = 0, ours = 0, theirs = 0;
    int in_order = -1, by_name = -1;

    if (nic->software || !nic->slot.pci)
        return -1;
    for (size_t i = 0; i < own->nic_count; i++) {
        position = i == index ? ours : position;
        ours += share_address(&own->nics[i], nic);
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        if (!share_address(&host->nics[i], nic))
            continue;
        in_order = theirs++ == position ? (int)i : in_order;
        by_name = rm_text_equal(host->nics[i].name, nic->name) ? (int)i : by_name;
    }
    return ours == theirs ? in_order : by_name;
}

static bool has_every_rail_of(const struct rm_host *host, const struct rm_host *other)
{
    for (size_t i = 0; i < other->nic_count; i++)
        if (other->nics[i].role == RM_ROLE_FABRIC && rail_at(host, other, i) < 0)
            return false;
    return true;
}

int rm_host_matching_rail(const struct rm_host *host, size_t nic, const struct rm_host *other)
{
    int match = rail_at(other, host, nic);

    if (match < 0 || rm_text_equal(host->nics[nic].name, other->nics[match].name))
        return match;
    return has_every_rail_of(host, other) || has_every_rail_of(other, host) ? match : -1;
}

/* Finds the matching NIC in `host`: by rail address, else by name, or by address if unnamed. */
static int counterpart(const struct rm_host *own, size_t index, const struct rm_host *host)
{
    const struct rm_nic *nic = &own->nics[index];
    int match = rm_host_matching_rail(own, index, host);

    if (match >= 0)
        return match;
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *other = &host->nics[i];
        bool same = nic->named && other->named
                        ? rm_text_equal(nic->name, other->name) && nic->port == other->port
                        : nic->slot.pci && rm_text_equal(nic->slot.pci, other->slot.pci);

        /* Skip a NIC that matches another rail by address, or a missing NIC would be hidden. */
        if (same && rm_host_matching_rail(host, i, own) < 0)
            return (int)i;
    }
    return -1;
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
    compare_text(c, RM_ASPECT_LAYOUT, "link layer", rm_link_layer_names[before->layer],
                 rm_link_layer_names[after->layer]);
    compare_text(c, RM_ASPECT_LINKS, "port state", rm_port_state_names[before->state],
                 rm_port_state_names[after->state]);
    compare_number(c, RM_ASPECT_LINKS, "port rate", before->gbps, after->gbps, " Gb/s");
    compare_text(c, RM_ASPECT_FIRMWARE, "firmware", before->firmware, after->firmware);
    compare_text(c, RM_ASPECT_FIRMWARE, "driver", before->driver, after->driver);
}

static void compare_nics(struct comparison *c)
{
    for (size_t i = 0; i < c->before->nic_count; i++) {
        const struct rm_nic *nic = &c->before->nics[i];
        int other = counterpart(c->before, i, c->after);

        if (nic->role != RM_ROLE_FABRIC)
            continue;
        c->subject = rm_host_nic_label(c->before, i);
        if (other < 0) {
            compare_text(c, RM_ASPECT_LAYOUT, "rail", "present", "missing");
            continue;
        }
        compare_ports(c, nic, &c->after->nics[other]);
        compare_paths(c, i, (size_t)other);
    }
    for (size_t i = 0; i < c->after->nic_count; i++) {
        const struct rm_nic *nic = &c->after->nics[i];

        c->subject = rm_host_nic_label(c->after, i);
        if (nic->role == RM_ROLE_FABRIC && counterpart(c->after, i, c->before) < 0)
            compare_text(c, RM_ASPECT_LAYOUT, "rail", "missing", "present");
    }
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
    struct comparison comparison = { before, after, aspects, changes };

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
