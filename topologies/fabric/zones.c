/* Finishing a fabric: leaf groups, pods and the zones above them. */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/hostlist.h"
#include "base/sets.h"
#include "base/text.h"
#include "topologies/fabric/fabric_internal.h"

static int compare_ports(const void *left, const void *right)
{
    const struct rm_fabric_port *a = left, *b = right;
    int order = rm_text_natural_order(rm_or_empty(a->nic), rm_or_empty(b->nic));

    return order ? order : a->leaf - b->leaf;
}

static bool check_limits(const struct rm_fabric *fabric, struct rm_error *err)
{
    if (!fabric->host_count)
        return rm_reject(err, "it names no host");
    if (fabric->host_count > RM_MAX_HOSTS || fabric->switch_count > RM_FABRIC_MAX_SWITCHES ||
        fabric->link_count > RM_FABRIC_MAX_LINKS)
        return rm_reject(err, RM_FABRIC_PAST_LIMITS);
    for (size_t i = 0; i < fabric->host_count; i++) {
        const struct rm_fabric_host *host = &fabric->hosts[i];

        if (!rm_fabric_name_is_plain(host->name))
            return rm_reject(
                err,
                "'%.80s' is not a valid host name: it may hold letters, digits, '.', '-' and '_'",
                host->name);
        if (!host->port_count || host->port_count > RM_FABRIC_MAX_PORTS)
            return rm_reject(err, "host %s must have from 1 to %d ports", host->name,
                             RM_FABRIC_MAX_PORTS);
    }
    return true;
}

/* Gives hosts with the same leaves the same number. With `as_set`, rail order is ignored. */
static int number_leaves(const struct rm_fabric_host *host, bool as_set, struct rm_names *seen)
{
    int leaves[RM_FABRIC_MAX_PORTS];
    struct rm_buffer text = { 0 };

    for (size_t i = 0; i < host->port_count; i++)
        leaves[i] = host->ports[i].leaf;
    if (as_set)
        rm_sort(leaves, host->port_count, sizeof(*leaves), rm_compare_ints);
    for (size_t i = 0; i < host->port_count; i++)
        rm_buffer_printf(&text, "%x,", (unsigned)leaves[i]);

    int number = rm_names_add(seen, rm_buffer_text(&text));

    rm_buffer_clear(&text);
    return number;
}

static int add_zone(struct rm_fabric *fabric, const char *name, int level)
{
    *RM_APPEND(fabric->zones, fabric->zone_count) = (struct rm_zone){ name, level, -1 };
    return (int)fabric->zone_count - 1;
}

static void find_groups(struct rm_fabric *fabric)
{
    struct rm_names seen = { 0 };

    for (size_t i = 0; i < fabric->host_count; i++) {
        struct rm_fabric_host *host = &fabric->hosts[i];

        rm_sort(host->ports, host->port_count, sizeof(*host->ports), compare_ports);
        host->group = number_leaves(host, false, &seen);
        if ((size_t)host->group == fabric->zone_count)
            add_zone(fabric, fabric->switches[host->ports[0].leaf].name, 0);
        fabric->zones[host->group].host_count++;
        for (size_t port = 0; port < host->port_count; port++) {
            int *zone = &fabric->switches[host->ports[port].leaf].zone;

            if (*zone < 0 ||
                fabric->zones[*zone].host_count < fabric->zones[host->group].host_count)
                *zone = host->group;
        }
    }
    rm_names_clear(&seen);
}

/* Warns of hosts that use the same leaves as a larger group, but on different rails. */
static void warn_of_swapped_rails(struct rm_fabric *fabric)
{
    struct rm_names sets = { 0 };
    int *set_of = rm_alloc(2 * fabric->host_count, sizeof(int)),
        *largest = set_of + fabric->host_count;
    const char *first = NULL;
    size_t count = 0;

    for (size_t i = 0; i < fabric->host_count; i++) {
        set_of[i] = number_leaves(&fabric->hosts[i], true, &sets);
        largest[set_of[i]] =
            RM_MAX(largest[set_of[i]], fabric->zones[fabric->hosts[i].group].host_count);
    }
    for (size_t i = 0; i < fabric->host_count; i++)
        if (fabric->zones[fabric->hosts[i].group].host_count < largest[set_of[i]] && !count++)
            first = fabric->hosts[i].name;
    if (first)
        rm_warn(
            &fabric->warnings, RM_ID_FABRIC_SWAPPED_RAILS,
            "Rails look swapped on %zu host%s, starting with %s. Such a host uses the same leaves "
            "as its neighbours but on other rails, so it counts as a separate leaf group.",
            count, rm_plural(count), first);
    rm_names_clear(&sets);
    free(set_of);
}

static void measure_domains(struct rm_fabric *fabric)
{
    int *sizes = rm_alloc(fabric->host_count, sizeof(*sizes));
    struct rm_names domains = { 0 };

    for (size_t i = 0; i < fabric->host_count; i++) {
        if (fabric->hosts[i].domain) {
            int size = ++sizes[rm_names_add(&domains, fabric->hosts[i].domain)];

            fabric->domain_hosts = RM_MAX(fabric->domain_hosts, size);
        }
    }
    rm_names_clear(&domains);
    free(sizes);
}

/* Adds one level's zones: the sets of switches connected by links at or below that level. */
static void add_level(struct rm_fabric *fabric, int level, int *parents, int *zone_of)
{
    for (size_t i = 0; i < fabric->link_count; i++) {
        const struct rm_fabric_link *link = &fabric->links[i];

        if (fabric->switches[link->lower].level >= 0 &&
            fabric->switches[link->upper].level <= level)
            rm_sets_join(parents, link->lower, link->upper);
    }
    memset(zone_of, -1, fabric->switch_count * sizeof(*zone_of));
    for (size_t i = 0; i < fabric->host_count; i++) {
        int below = rm_fabric_zone(fabric, (int)i, level - 1);
        int *zone = &zone_of[rm_sets_root(parents, fabric->hosts[i].ports[0].leaf)];

        if (*zone < 0)
            *zone = add_zone(fabric, NULL, level);
        fabric->zones[below].parent = *zone;
        fabric->zones[*zone].host_count++;
    }
    for (size_t i = 0; i < fabric->switch_count; i++) {
        struct rm_switch *one = &fabric->switches[i];
        int zone = zone_of[rm_sets_root(parents, (int)i)];

        if (one->level != level || zone < 0)
            continue;
        one->zone = zone;
        if (!fabric->zones[zone].name)
            fabric->zones[zone].name = one->name;
    }
    /* A zone with no switch at this level takes the name of its child zone. */
    for (size_t i = 0; i < fabric->zone_count; i++)
        if (fabric->zones[i].level == level - 1 && !fabric->zones[fabric->zones[i].parent].name)
            fabric->zones[fabric->zones[i].parent].name = fabric->zones[i].name;
}

static void find_upper_zones(struct rm_fabric *fabric)
{
    int *parents = rm_sets_make(fabric->switch_count);
    int *zone_of = rm_alloc(fabric->switch_count, sizeof(*zone_of));

    fabric->levels = fabric->zone_count > 1 ? 2 : 1;
    for (size_t i = 0; i < fabric->switch_count; i++)
        fabric->levels = RM_MAX(fabric->levels, fabric->switches[i].level + 1);
    for (size_t i = 0; i < fabric->host_count; i++)
        for (size_t port = 1; port < fabric->hosts[i].port_count; port++)
            rm_sets_join(parents, fabric->hosts[i].ports[0].leaf,
                         fabric->hosts[i].ports[port].leaf);
    for (int level = 1; level < fabric->levels; level++)
        add_level(fabric, level, parents, zone_of);
    free(parents);
    free(zone_of);
}

bool rm_fabric_finish(struct rm_fabric *fabric, struct rm_error *err)
{
    if (!check_limits(fabric, err) || !rm_fabric_set_levels(fabric, err)) {
        rm_error_prefix(err, "%s", fabric->source ? fabric->source : "the fabric");
        return false;
    }
    find_groups(fabric);
    warn_of_swapped_rails(fabric);
    find_upper_zones(fabric);
    measure_domains(fabric);
    return true;
}
