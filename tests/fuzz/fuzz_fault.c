#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "probes/engine/simulator.h"
#include "tests/fuzz/fuzz.h"

/* Plants the faults, one a word, and then sends over every rail that is left. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = rm_strndup((const char *)data, size), *faults[4];
    struct rm_simulation simulation = { "azure-ndv4", 3, 2, .faults.items = faults };

    simulation.faults.count = rm_text_words(text, faults, RM_COUNT(faults));
    simulation.faults.count = RM_MIN(simulation.faults.count, RM_COUNT(faults));

    struct rm_testbed *testbed = rm_simulator_create(&simulation, NULL, 1, 20, NULL);

    for (size_t nic = 0; testbed && nic < 4; nic++) {
        struct rm_load load = { .size_bytes = 4096, .qps = 2, .window = 8, .duration_s = 1 };
        struct rm_place gpu = { RM_MEMORY_GPU, (int)nic };
        struct rm_flow flows[] = { { { 0, nic, gpu, -1 }, { 1, nic, gpu, -1 }, load },
                                   { { 2, nic, gpu, -1 }, { 1, nic, gpu, -1 }, load } };

        testbed->ops->run(testbed, flows, RM_COUNT(flows), NULL);
    }
    if (testbed)
        testbed->ops->destroy(testbed);
    free(text);
    return 0;
}
