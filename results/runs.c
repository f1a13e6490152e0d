#include "results/runs.h"

#include <math.h>
#include <time.h>

#include "base/json.h"

double rm_run_started_s(const struct rm_run *run)
{
    const char *text = rm_json_get_string(run->header, "started");
    struct tm parts = { 0 };
    const char *end = text ? strptime(text, "%Y-%m-%dT%H:%M:%SZ", &parts) : NULL;

    return end && !*end && run->origin != RM_ORIGIN_IMPORTED ? (double)timegm(&parts) : NAN;
}

const char *rm_run_started(const struct rm_run *run)
{
    return isnan(rm_run_started_s(run)) ? NULL : rm_json_get_string(run->header, "started");
}
