#include "tests/unit/jobs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "tests/unit/unit.h"
#include "topologies/builder.h"

static void plug_in(struct rm_host *host, struct rm_slot *slot, int bridge, int device,
                    int function)
{
    const char *pci =
        rm_names_keepf(&host->strings, "0000:%02x:%02x.%d", bridge + 1, device, function);

    *slot = (struct rm_slot){ pci, 0, bridge, 16, 16, 32, 32 };
}

static void fill_switch(struct rm_host *host, struct unit_machine shape, int bridge)
{
    for (int i = 0; i < shape.gpus; i++) {
        struct rm_gpu *gpu = rm_host_add_gpu(host, NULL);

        plug_in(host, &gpu->slot, bridge, i + 1, 0);
        gpu->model = "H100";
    }
    for (int i = 0; i < shape.cards * shape.ports; i++) {
        const char *name = rm_names_keepf(&host->strings, "%s%zu", shape.software ? "rxe" : "mlx5_",
                                          host->nic_count);
        struct rm_nic *nic = rm_host_add_nic(host, name, 1);

        plug_in(host, &nic->slot, bridge, 16 + i / shape.ports, i % shape.ports);
        nic->gbps = shape.gbps;
        nic->software = shape.software;
    }
}

struct rm_host *unit_machine(struct unit_machine shape)
{
    struct rm_host *host = rm_host_create("a test");

    hwloc_bitmap_set_range(rm_host_add_numa(host, 0)->cpus, 0, 63);
    rm_host_fill_cores(host);
    rm_host_add_bridge(host, NULL, false)->slot.numa = 0;
    for (int bridge = 1; bridge <= shape.switches; bridge++) {
        plug_in(host, &rm_host_add_bridge(host, NULL, true)->slot, 0, bridge, 0);
        fill_switch(host, shape, bridge);
    }
    for (size_t gpu = 0; shape.nvlink && gpu < host->gpu_count; gpu++)
        for (size_t other = 0; other < gpu; other++)
            rm_host_set_nvlinks(host, gpu, other, 18);
    host->nvlinks_known = true;
    return host;
}

struct rm_placement *unit_place(const struct rm_host *host, int ranks)
{
    struct rm_placement *placement = rm_place(host, &(struct rm_placement_input){ ranks }, NULL);

    assert_non_null(placement);
    return placement;
}

void unit_set_variables(struct rm_job *job, const char *settings)
{
    char *text = rm_strdup(settings ? settings : ""), *rest = text;

    for (char *word; (word = strsep(&rest, " "));)
        rm_variables_assign(&job->variables, word, "--env");
    free(text);
}

struct rm_fabric *unit_fabric(const char *text)
{
    struct rm_input input = unit_input(text);
    struct rm_error err = { 0 };
    struct rm_fabric *fabric = rm_fabric_parse(&input, &err);

    rm_input_clear(&input);
    assert_string_equal(err.text, "");
    return fabric;
}
