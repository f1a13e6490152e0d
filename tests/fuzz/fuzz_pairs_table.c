#include <stdlib.h>

#include "diagnosis/cluster.h"
#include "results/pairs_table.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rm_error err = { 0 };
    struct rm_input input;
    struct rm_run *run = rm_input_from_bytes(&input, "fuzz", (const char *)data, size, &err)
                             ? rm_pairs_table_parse(&input, &err)
                             : NULL;
    struct rm_diagnosis *diagnosis = run ? rm_diagnose(run, NULL) : NULL;

    if (diagnosis) {
        json_decref(rm_diagnosis_to_json(diagnosis));
        free(rm_diagnosis_to_junit(diagnosis));
    }
    rm_diagnosis_destroy(diagnosis);
    rm_run_destroy(run);
    rm_input_clear(&input);
    return 0;
}
