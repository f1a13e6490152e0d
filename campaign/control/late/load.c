/*
 * The site's Open MPI, for a portable build. Versions 4 and 5 have one binary interface and one
 * file name, but neither is made for the other's launcher. So the library beside the launcher goes
 * before whichever the loader would find.
 */
#include <dlfcn.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/late.h"
#include "campaign/control/launch.h"
#include "topologies/live/sysfs.h"

#define LIBRARY "libmpi.so.40"

/* clang-format off */
#define FUNCTIONS(X) \
    X(MPI_Abort) X(MPI_Allgather) X(MPI_Allreduce) X(MPI_Alltoall) X(MPI_Barrier) X(MPI_Bcast) \
    X(MPI_Comm_free) X(MPI_Comm_rank) X(MPI_Comm_set_errhandler) X(MPI_Comm_size) \
    X(MPI_Comm_split) X(MPI_Comm_split_type) X(MPI_Finalize) X(MPI_Gather) X(MPI_Get_count) \
    X(MPI_Get_processor_name) X(MPI_Ibarrier) X(MPI_Improbe) X(MPI_Imrecv) X(MPI_Init) \
    X(MPI_Init_thread) X(MPI_Iprobe) X(MPI_Isend) X(MPI_Recv) X(MPI_Request_free) \
    X(MPI_T_cvar_get_index) X(MPI_T_cvar_handle_alloc) X(MPI_T_cvar_read) X(MPI_T_init_thread) \
    X(MPI_Test)
#define HANDLES(X) \
    X(ompi_mpi_byte) X(ompi_mpi_char) X(ompi_mpi_comm_world) X(ompi_mpi_double) \
    X(ompi_mpi_errors_return) X(ompi_mpi_float) X(ompi_mpi_info_null) X(ompi_mpi_int) \
    X(ompi_mpi_op_max) X(ompi_mpi_op_min) X(ompi_mpi_op_sum) X(ompi_request_null)

FUNCTIONS(RM_LATE_FUNCTION) HANDLES(RM_LATE_POINTER)

static const struct rm_late_symbol symbols[] = {
    FUNCTIONS(RM_LATE_SYMBOL) HANDLES(RM_LATE_SYMBOL) { 0 }
};
/* clang-format on */

/* The real path of the daemon that started this process or, under srun, of the PATH's mpirun. */
static char *find_launcher(void)
{
    pid_t daemon = rm_launch_find_ancestor(true);
    char *program = realpath(rm_sysfs_path("/proc/%ld/exe", (long)daemon).text, NULL);
    char *path = rm_strdup(getenv("PATH") ? getenv("PATH") : "");

    for (char *rest = path; !program && rest;)
        program = realpath(rm_sysfs_path("%s/mpirun", strsep(&rest, ":")).text, NULL);
    free(path);
    return program;
}

static char *find_library(void)
{
    static const char *const folders[] = { "lib", "lib64", ("lib/" RM_MULTIARCH) };
    const char *named = getenv("OMPI_LIBDIR_LOC"); /* by version 5, whose daemon may lie apart */
    char *launcher = find_launcher(), *bin = launcher ? dirname(launcher) : NULL;
    char *file = named ? realpath(rm_sysfs_path("%s/" LIBRARY, named).text, NULL) : NULL;

    for (size_t i = 0; bin && !file && i < RM_COUNT(folders); i++)
        file = realpath(rm_sysfs_path("%s/../%s/" LIBRARY, bin, folders[i]).text, NULL);
    free(launcher);
    return file;
}

bool rm_launch_load_mpi(struct rm_error *err)
{
    char *file = find_library(), *host = rm_launch_host_name(false);
    bool ok = rm_late_load(file ? file : LIBRARY, symbols) ||
              rm_fail(err,
                      "%s cannot load Open MPI: %s. Load the module of Open MPI 4 or 5 (or HPC-X), "
                      "and launch with mpirun -x LD_LIBRARY_PATH. " RM_FOR_ANOTHER_MPI,
                      host, dlerror());

    free(file);
    free(host);
    return ok;
}
