/* The job's flags, which the commands share with librailmap. */
#pragma once

#include "library/job_options.h"
