/* Whether each port opens, and its GIDs, partitions and ways to GPU memory. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "topologies/facts.h"
#include "topologies/live/discovery.h"
#include "topologies/live/verbs.h"

/* NCCL's test: register descriptor -1. Any error but "not supported" means dma-buf works. */
static enum rm_tristate try_dmabuf(const struct rm_verbs *verbs, void *context)
{
    if (!verbs->register_dmabuf)
        return RM_NO;

    void *pd = verbs->alloc_pd(context);

    if (!pd)
        return RM_UNSEEN;
    errno = 0;
    verbs->register_dmabuf(pd, 0, 0, 0, -1, 0);

    bool known = errno != EOPNOTSUPP && errno != EPROTONOSUPPORT;

    verbs->free_pd(pd);
    return known ? RM_YES : RM_NO;
}

static void try_open(const struct rm_verbs *verbs, void **devices, const struct rm_nic *nic,
                     struct rm_port_facts *port, struct rm_names *strings)
{
    while (devices && *devices && !rm_text_equal(verbs->name(*devices), nic->name))
        devices++;
    port->opens = RM_NO;
    if (!devices || !*devices) {
        port->open_fault = "libibverbs has no provider for it";
        return;
    }

    void *context = verbs->open(*devices);

    if (!context) {
        port->open_fault = rm_names_keep(strings, strerror(errno));
        return;
    }
    port->opens = RM_YES;
    port->dmabuf = try_dmabuf(verbs, context);
    if (nic->data_direct && verbs->direct_path) {
        struct rm_sysfs_text path;

        port->data_direct =
            verbs->direct_path(context, path.text, sizeof(path.text)) ? RM_NO : RM_YES;
    }
    verbs->close(context);
}

static void read_gids(const struct rm_facts *facts, const struct rm_nic *nic,
                      struct rm_port_facts *port)
{
    const char *chosen = rm_variables_get(&facts->settings, "NCCL_IB_GID_INDEX");
    struct rm_gid best = rm_gid_choose(nic);
    int64_t index;

    port->gid = best.kind;
    port->gid_index = best.index;
    if (chosen && rm_parse_int(chosen, &index) && index >= 0)
        port->chosen_gid = rm_gid_at(nic, index).kind;
}

static int read_pkey(const struct rm_nic *nic, long index)
{
    struct rm_sysfs_text folder = rm_sysfs_path("%s/sys/class/infiniband/%s/ports/%d/pkeys",
                                                rm_sysfs_root(), nic->name, nic->port);

    return rm_sysfs_int(folder.text, rm_sysfs_path("%ld", index).text);
}

static bool is_full_member(int pkey)
{
    return pkey > RM_PKEY_PARTITION_BITS && pkey & RM_PKEY_PARTITION_BITS;
}

/* Reading an entry is a command to the firmware, so the table is searched only if need be. */
static void read_pkeys(long chosen, const struct rm_nic *nic, struct rm_port_facts *port)
{
    port->pkey = read_pkey(nic, chosen);
    port->pkeys_seen = port->pkey >= 0;
    port->full_pkey_index = is_full_member(port->pkey) ? (int)chosen : -1;
    for (int i = 0, pkey; port->full_pkey_index < 0 && (pkey = read_pkey(nic, i)) >= 0; i++) {
        port->pkeys_seen = true;
        if (is_full_member(pkey))
            port->full_pkey_index = i;
    }
}

void rm_gather_verbs_facts(struct rm_facts *facts, const struct rm_host *host)
{
    struct rm_verbs verbs = { 0 };
    void **devices = NULL;

    facts->pkey_index =
        strtol(rm_or_empty(rm_variables_get(&facts->settings, "NCCL_IB_PKEY")), NULL, 0);
    facts->verbs_library = rm_verbs_load(&verbs);
    if (!facts->verbs_library)
        facts->verbs_fault = rm_names_keep(&facts->strings, dlerror());
    else if (host->nic_count)
        devices = verbs.list(NULL);
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];
        struct rm_port_facts *port = &facts->ports[i];

        read_gids(facts, nic, port);
        if (nic->layer == RM_LAYER_INFINIBAND && !nic->hidden)
            read_pkeys(facts->pkey_index, nic, port);
        if (nic->data_direct && !facts->data_direct_library)
            facts->data_direct_library = rm_verbs_load_data_direct(&verbs);
        if (nic->hidden) {
            port->opens = RM_NO;
            port->open_fault = "its file in /dev/infiniband is missing or forbidden";
        } else if (facts->verbs_library && nic->named) {
            try_open(&verbs, devices, nic, port, &facts->strings);
        }
    }
    if (devices)
        verbs.free_list(devices);
}
