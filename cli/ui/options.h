/* The flags of `railmap ui`, which it passes on to railmap-ui. */
#pragma once

#include "cli/plan_request.h"
#include "library/job_options.h"

struct rm_ui_options {
    int port;
    struct rm_source_options sources;
    struct rm_job_options job;
};
