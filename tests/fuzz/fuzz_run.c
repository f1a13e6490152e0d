#include "results/run.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rm_error err = { 0 };
    struct rm_input input;

    if (rm_input_from_bytes(&input, "fuzz", (const char *)data, size, &err))
        rm_run_destroy(rm_run_parse(&input, &err));
    rm_input_clear(&input);
    return 0;
}
