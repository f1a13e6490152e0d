/*
 * Names follow the kernel's probe order, a device plug-in hands out any free virtual function, and
 * a hypervisor may give each guest other addresses. So the evidence is tried from the strongest to
 * the weakest, each on the ports that are still unmatched:
 *
 * 1. The same name at the same PCI address.
 * 2. The same physical port, if every rail of one host has such a match.
 * 3. The same name, unless the hosts have equally many rails and only some names agree.
 * 4. The same physical port, whatever its role; then the same PCI bus; then any virtual functions
 *    on one subnet, if both hosts' rails divide evenly among their GPUs.
 * 5. If no rail matched by address: the same NUMA node, then any rails.
 * 6. The same name, whatever its role.
 */
#include "topologies/matching.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/builder.h"

enum { UNMATCHED = -1, LEFT_OUT = -2 };

struct side {
    const struct rm_host *host;
    int *matches; /* by NIC */
    size_t *group, group_size;
};

typedef bool likeness(const struct rm_nic *a, const struct rm_nic *b);

static bool are_rails(const struct rm_nic *a, const struct rm_nic *b)
{
    return a->role == RM_ROLE_FABRIC && b->role == RM_ROLE_FABRIC;
}

/* A virtual function's name says nothing about its card. */
static bool same_name(const struct rm_nic *a, const struct rm_nic *b)
{
    return a->port == b->port && !a->physfn && !b->physfn && rm_text_equal(a->name, b->name);
}

static bool same_function(const struct rm_nic *a, const struct rm_nic *b)
{
    return rm_nic_same_port(a, b) && rm_text_equal(a->slot.pci, b->slot.pci);
}

static bool same_device(const struct rm_nic *a, const struct rm_nic *b)
{
    return same_name(a, b) && rm_text_equal(a->slot.pci, b->slot.pci);
}

static bool rails_of_one_port(const struct rm_nic *a, const struct rm_nic *b)
{
    return are_rails(a, b) && rm_nic_same_port(a, b);
}

static bool rails_of_one_name(const struct rm_nic *a, const struct rm_nic *b)
{
    return are_rails(a, b) && same_name(a, b);
}

static bool rails_on_one_bus(const struct rm_nic *a, const struct rm_nic *b)
{
    return are_rails(a, b) && a->slot.pci && b->slot.pci &&
           strncmp(a->slot.pci, b->slot.pci, strlen(a->slot.pci) - strlen("00.0")) == 0;
}

/* Pods may get functions of different cards, which are one rail only if they reach each other. */
static bool any_rails(const struct rm_nic *a, const struct rm_nic *b)
{
    return are_rails(a, b) &&
           !(a->physfn && b->physfn && a->subnet && b->subnet && strcmp(a->subnet, b->subnet) != 0);
}

static bool rails_on_one_node(const struct rm_nic *a, const struct rm_nic *b)
{
    return any_rails(a, b) && a->slot.numa == b->slot.numa;
}

static bool virtual_rails(const struct rm_nic *a, const struct rm_nic *b)
{
    return any_rails(a, b) && a->physfn && b->physfn;
}

/* The PCI domain is left out, since Hyper-V makes one up for each device. */
static int in_order(const void *a, const void *b, void *nics)
{
    const struct rm_nic *one = (struct rm_nic *)nics + *(const size_t *)a;
    const struct rm_nic *other = (struct rm_nic *)nics + *(const size_t *)b;
    int order = strcmp(strchrnul(rm_or_empty(one->slot.pci), ':'),
                       strchrnul(rm_or_empty(other->slot.pci), ':'));

    if (!order)
        order = rm_text_natural_order(one->name, other->name);
    return order ? order : one->port - other->port;
}

/* Collects the side's unmatched ports that are like `nic`, and returns their number. */
static size_t gather(struct side *side, const struct rm_nic *nic, likeness *like)
{
    side->group_size = 0;
    for (size_t i = 0; i < side->host->nic_count; i++)
        if (side->matches[i] == UNMATCHED && like(nic, &side->host->nics[i]))
            side->group[side->group_size++] = i;
    if (side->group_size > 1)
        qsort_r(side->group, side->group_size, sizeof(size_t), in_order, side->host->nics);
    return side->group_size;
}

/* Several like ports match in order, but only if both hosts have as many: else one is missing. */
static void match(struct side *a, struct side *b, likeness *like)
{
    for (size_t i = 0; i < a->host->nic_count; i++) {
        const struct rm_nic *nic = &a->host->nics[i];

        if (a->matches[i] != UNMATCHED || !gather(b, nic, like) ||
            gather(a, nic, like) != b->group_size)
            continue;
        for (size_t at = 0; at < a->group_size; at++) {
            a->matches[a->group[at]] = (int)b->group[at];
            b->matches[b->group[at]] = (int)a->group[at];
        }
    }
}

/* How many of the first side's rails are unmatched; with `like`, and like none of the second's. */
static size_t rails_left(const struct side *a, struct side *b, likeness *like)
{
    size_t count = 0;

    for (size_t i = 0; i < a->host->nic_count; i++)
        count += a->matches[i] == UNMATCHED && a->host->nics[i].role == RM_ROLE_FABRIC &&
                 !(like && gather(b, &a->host->nics[i], like));
    return count;
}

static bool shares_an_address(const struct side *a, const struct side *b)
{
    for (size_t i = 0; i < a->host->nic_count; i++)
        if (a->matches[i] >= 0 &&
            rails_of_one_port(&a->host->nics[i], &b->host->nics[a->matches[i]]))
            return true;
    return false;
}

size_t rm_host_rail_count(const struct rm_host *host)
{
    size_t rails = 0;

    for (size_t nic = 0; nic < host->nic_count; nic++)
        rails += host->nics[nic].role == RM_ROLE_FABRIC;
    return rails;
}

bool rm_host_lacks_a_rail(const struct rm_host *host)
{
    size_t rails = rm_host_rail_count(host), gpus = host->gpu_count;

    return gpus && (!rails || (rails % gpus && gpus % rails));
}

static void match_all(struct side *a, struct side *b)
{
    match(a, b, same_device);

    /* Where only some addresses or names agree, they may have shifted, and agree by chance. */
    if (!rails_left(a, b, rails_of_one_port) || !rails_left(b, a, rails_of_one_port))
        match(a, b, rails_of_one_port);
    if (!rails_left(a, b, rails_of_one_name) || rails_left(a, b, NULL) != rails_left(b, a, NULL))
        match(a, b, rails_of_one_name);
    match(a, b, same_function);
    match(a, b, rm_nic_same_port);
    match(a, b, rails_on_one_bus);
    if (!rm_host_lacks_a_rail(a->host) && !rm_host_lacks_a_rail(b->host))
        match(a, b, virtual_rails);

    /* On hosts that have the same addresses, two cards at different ones are different rails. */
    if (!shares_an_address(a, b)) {
        match(a, b, rails_on_one_node);
        match(a, b, any_rails);
    }
    match(a, b, same_name);
}

/* Other pods' virtual functions match nothing, or they would hide a rail that this pod lacks. */
static struct side side_of(const struct rm_host *host)
{
    struct side side = { host, rm_alloc(host->nic_count, sizeof(int)),
                         rm_alloc(host->nic_count, sizeof(size_t)) };

    for (size_t i = 0; i < host->nic_count; i++)
        side.matches[i] = host->nics[i].hidden && host->nics[i].physfn ? LEFT_OUT : UNMATCHED;
    return side;
}

/* By NIC, and negative where there is none. The caller frees it. */
static int *find_matches(const struct rm_host *host, const struct rm_host *other)
{
    struct side a = side_of(host), b = side_of(other);

    match_all(&a, &b);
    free(a.group);
    free(b.group);
    free(b.matches);
    return a.matches;
}

int rm_host_matching_nic(const struct rm_host *host, size_t nic, const struct rm_host *other)
{
    if (host == other ||
        (nic < other->nic_count && same_device(&host->nics[nic], &other->nics[nic])))
        return (int)nic;

    int *matches = find_matches(host, other), found = RM_MAX(matches[nic], UNMATCHED);

    free(matches);
    return found;
}

struct rm_host *rm_host_named_like(const struct rm_host *host, const struct rm_host *other)
{
    int *matches = find_matches(host, other);
    struct rm_host *copy = NULL;
    struct rm_names taken = { 0 };

    for (size_t i = 0; i < host->nic_count; i++) {
        const char *label = matches[i] < 0 ? NULL : rm_host_nic_label(other, (size_t)matches[i]);

        if (!label || !other->nics[matches[i]].named ||
            rm_text_equal(label, rm_host_nic_label(host, i)))
            continue;
        copy = copy ? copy : rm_host_copy(host);
        copy->nics[i].name = rm_names_keep(&copy->strings, other->nics[matches[i]].name);
        copy->nics[i].port = other->nics[matches[i]].port;
        rm_names_add(&taken, label);
    }
    for (size_t i = 0; copy && i < host->nic_count; i++)
        if (matches[i] < 0 && rm_names_find(&taken, rm_host_nic_label(host, i)) >= 0)
            copy->nics[i].name = rm_names_keepf(&copy->strings, "%s@%s", host->nics[i].name,
                                                rm_or_empty(host->nics[i].slot.pci));
    rm_names_clear(&taken);
    free(matches);
    return copy;
}
