/* Building a fabric, and asking it where a host is. */
#include "topologies/fabric.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/fabric/fabric_internal.h"

enum { LONGEST_NAME = 255 };

struct rm_fabric *rm_fabric_create(const char *source, const char *kind)
{
    struct rm_fabric *fabric = rm_alloc(1, sizeof(*fabric));

    fabric->source = rm_names_keep(&fabric->strings, source);
    fabric->kind = rm_names_keep(&fabric->strings, kind);
    return fabric;
}

void rm_fabric_destroy(struct rm_fabric *fabric)
{
    if (!fabric)
        return;
    for (size_t i = 0; i < fabric->host_count; i++)
        free(fabric->hosts[i].ports);
    free(fabric->hosts);
    free(fabric->switches);
    free(fabric->links);
    free(fabric->zones);
    rm_host_index_clear(&fabric->host_index);
    rm_findings_clear(&fabric->warnings);
    rm_names_clear(&fabric->strings);
    rm_names_clear(&fabric->host_names);
    rm_names_clear(&fabric->switch_names);
    free(fabric);
}

int rm_fabric_add_switch(struct rm_fabric *fabric, const char *name)
{
    int index = rm_names_add(&fabric->switch_names, name);

    if ((size_t)index == fabric->switch_count)
        *RM_APPEND(fabric->switches, fabric->switch_count) = (struct rm_switch){
            .name = fabric->switch_names.items[index], .level = -1, .zone = -1, .uplink_gbps = NAN
        };
    return index;
}

void rm_fabric_add_unique_switch(struct rm_fabric *fabric, const char *name)
{
    while (rm_names_find(&fabric->switch_names, name) >= 0)
        name = rm_names_keepf(&fabric->strings, "%s-%zu", name, fabric->switch_count);
    rm_fabric_add_switch(fabric, name);
}

int rm_fabric_add_host(struct rm_fabric *fabric, const char *name)
{
    int index = rm_names_add(&fabric->host_names, name);

    if ((size_t)index < fabric->host_count)
        return index;
    *RM_APPEND(fabric->hosts, fabric->host_count) =
        (struct rm_fabric_host){ .name = fabric->host_names.items[index], .group = -1 };
    rm_host_index_add(&fabric->host_index, name, index);
    return index;
}

void rm_fabric_attach(struct rm_fabric *fabric, const char *host, struct rm_fabric_port port)
{
    int known = rm_fabric_find_host(fabric, host);
    int index = known >= 0 ? known : rm_fabric_add_host(fabric, host);
    struct rm_fabric_host *owner = &fabric->hosts[index];

    /* A host's cards may describe themselves by its short name and by its full one. */
    if (strcmp(host, owner->name) != 0)
        rm_host_index_add(&fabric->host_index, host, index);
    port.nic = rm_names_keep(&fabric->strings, port.nic);
    for (size_t i = 0; i < owner->port_count; i++)
        if (owner->ports[i].nic == port.nic && owner->ports[i].leaf == port.leaf)
            return;
    /* One port past the limit is enough for rm_fabric_finish to refuse the host. */
    if (owner->port_count <= RM_FABRIC_MAX_PORTS)
        *RM_APPEND(owner->ports, owner->port_count) = port;
}

void rm_fabric_link(struct rm_fabric *fabric, int one, int other, double gbps)
{
    *RM_APPEND(fabric->links, fabric->link_count) = (struct rm_fabric_link){ one, other, gbps };
}

bool rm_fabric_name_is_plain(const char *name)
{
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) || name[length] == '_' ||
           (length && name[length] && strchr(".-", name[length])))
        length++;
    return length && length <= LONGEST_NAME && !name[length];
}

int rm_fabric_find_host(const struct rm_fabric *fabric, const char *name)
{
    int index = rm_names_find(&fabric->host_names, name);

    return index >= 0 ? index : rm_host_index_find(&fabric->host_index, name);
}

const struct rm_fabric_port *rm_fabric_port(const struct rm_fabric *fabric, const char *host,
                                            const char *nic)
{
    int index = rm_fabric_find_host(fabric, host);
    char numbered[32] = "";

    if (index < 0)
        return NULL;
    /* Older start-up scripts call the devices HCA-1, HCA-2, ... in name order. */
    if (nic && rm_text_starts(nic, "mlx5_") && isdigit((unsigned char)nic[5]))
        snprintf(numbered, sizeof(numbered), "HCA-%lu", strtoul(nic + 5, NULL, 10) + 1);

    const struct rm_fabric_host *found = &fabric->hosts[index];

    for (size_t i = 0; i < found->port_count; i++) {
        const char *name = found->ports[i].nic;

        if (name ? rm_text_equal(name, nic) || rm_text_equal(name, numbered)
                 : found->port_count == 1)
            return &found->ports[i];
    }
    return NULL;
}

int rm_fabric_leaf(const struct rm_fabric *fabric, const char *host, const char *nic)
{
    const struct rm_fabric_port *port = rm_fabric_port(fabric, host, nic);

    return port ? port->leaf : -1;
}

int rm_fabric_pod(const struct rm_fabric *fabric, int leaf)
{
    int zone = fabric->switches[leaf].zone;

    return zone < 0 ? -1 : fabric->zones[zone].parent;
}

int rm_fabric_zone(const struct rm_fabric *fabric, int host, int level)
{
    int zone = fabric->hosts[host].group;

    while (fabric->zones[zone].level < level && fabric->zones[zone].parent >= 0)
        zone = fabric->zones[zone].parent;
    return zone;
}
