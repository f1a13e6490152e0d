#include "campaign/collective/launch.h"

int rm_collective_launch(const struct rm_collective_options *options, struct rm_error *err)
{
    (void)options;
    rm_fail(err, "this build has no MPI; install the cluster's MPI headers, and build again");
    return RM_UNFINISHED;
}
