#include "diagnosis/cluster.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rm_error err = { 0 };
    struct rm_input input;
    struct rm_run *run = NULL;

    if (rm_input_from_bytes(&input, "fuzz", (const char *)data, size, &err) &&
        (run = rm_run_parse(&input, &err)))
        rm_diagnosis_destroy(rm_diagnose(run, NULL));
    rm_run_destroy(run);
    rm_input_clear(&input);
    return 0;
}
