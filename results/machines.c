#include "results/machines.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "topologies/snapshot.h"

const struct rm_host *rm_run_machine(struct rm_run_machines *machines, const struct rm_run *run,
                                     const char *host, struct rm_error *err)
{
    const struct rm_run_host *record = host ? rm_run_host(run, host) : NULL;

    if (!record || !record->topology)
        return NULL;

    size_t number = (size_t)rm_names_addf(&machines->addresses, "%p", (void *)record->topology);

    if (number == machines->count)
        *RM_APPEND(machines->items, machines->count) = rm_host_from_json(record->topology, err);
    return machines->items[number];
}

void rm_run_machines_clear(struct rm_run_machines *machines)
{
    for (size_t i = 0; i < machines->count; i++)
        rm_host_destroy(machines->items[i]);
    free(machines->items);
    rm_names_clear(&machines->addresses);
}
