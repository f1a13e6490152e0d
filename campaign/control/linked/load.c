/* For a build that links its MPI, or has none. */
#include "campaign/control/launch.h"

bool rm_launch_load_mpi(struct rm_error *err)
{
    (void)err;
    return true;
}
