#include "campaign/control/mpi/mca_params.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"

enum { NAMED = 42, TIMEOUT_S = 60 };

static bool is_changed(const char *variable, const char *preset)
{
    MPI_T_cvar_handle handle;
    int index, length;

    if (MPI_T_cvar_get_index(variable, &index) != MPI_SUCCESS ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &length) != MPI_SUCCESS)
        return false;

    char *value = rm_alloc((size_t)length + 1, 1);
    bool changed = MPI_T_cvar_read(handle, value) == MPI_SUCCESS && strcmp(value, preset) != 0;

    free(value);
    return changed;
}

/* The query runs in a child, because MPI reads its environment once, and ours changes later. */
bool rm_mpi_names_interfaces(void)
{
    pid_t child = fork();
    int status = 0, provided;

    if (child == 0) {
        close(STDERR_FILENO); /* it opens every plug-in, and some complain */
        alarm(TIMEOUT_S);
        _exit(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided) == MPI_SUCCESS &&
                      (is_changed("btl_tcp_if_include", "") ||
                       is_changed("btl_tcp_if_exclude", "127.0.0.1/8,sppp"))
                  ? NAMED
                  : 0);
    }
    return child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) &&
           WEXITSTATUS(status) == NAMED;
}
