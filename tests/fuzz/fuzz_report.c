/* Whatever a run holds, it must give a report. */
#include <stdlib.h>

#include "reports/report.h"
#include "results/run.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct rm_error err = { 0 };
    struct rm_run *run = NULL;
    struct rm_input input;

    /* Every chart is still laid out, but no gnuplot is found to draw it. */
    setenv("PATH", "/nonexistent", 1);
    if (rm_input_from_bytes(&input, "fuzz", (const char *)data, size, &err))
        run = rm_run_parse(&input, &err);
    if (run) {
        struct rm_analysis *analysis = rm_analyze(RM_ONE_RUN(run), NULL);

        free(rm_report_run_page(analysis));
        rm_analysis_destroy(analysis);
    }
    rm_run_destroy(run);
    rm_input_clear(&input);
    return 0;
}
