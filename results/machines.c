#include "results/machines.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "topologies/snapshot.h"

const struct rm_host *rm_run_snapshot(struct rm_run_machines *machines, const json_t *snapshot,
                                      struct rm_error *err)
{
    if (!snapshot)
        return NULL;

    size_t number = (size_t)rm_names_addf(&machines->addresses, "%p", (const void *)snapshot);

    if (number == machines->count)
        *RM_APPEND(machines->items, machines->count) = rm_host_from_json(snapshot, err);
    return machines->items[number];
}

const struct rm_host *rm_run_machine(struct rm_run_machines *machines, const struct rm_run *run,
                                     const char *host, struct rm_error *err)
{
    const struct rm_run_host *record = rm_run_host(run, host);

    return rm_run_snapshot(machines, record ? record->topology : NULL, err);
}

void rm_run_machines_clear(struct rm_run_machines *machines)
{
    for (size_t i = 0; i < machines->count; i++)
        rm_host_destroy(machines->items[i]);
    free(machines->items);
    rm_names_clear(&machines->addresses);
}
