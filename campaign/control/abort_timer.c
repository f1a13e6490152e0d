/* Keeps mpirun from waiting for a host that has vanished. See rm_launch_bound_abort. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "campaign/control/launch.h"
#include "campaign/control/stop.h"
#include "topologies/live/sysfs.h"

enum { TIMEOUT_S = 15, POLLS_PER_S = 10, MOST_DESCRIPTORS = 65536 };

/* `folder` is its entry in /proc, so a later process with the same id is not mistaken for it. */
static bool is_running(int folder)
{
    char target;

    return readlinkat(folder, "exe", &target, 1) > 0;
}

/* Runs after a fork of a threaded process, so it makes only system calls. */
static _Noreturn void watch(pid_t mpirun, int folder)
{
    setpgid(0, 0);
    for (int descriptor = 0; descriptor < MOST_DESCRIPTORS; descriptor++)
        if (descriptor != folder)
            close(descriptor);
    for (int attempt = 0; attempt < TIMEOUT_S * POLLS_PER_S && is_running(folder); attempt++)
        rm_sleep_s(1.0 / POLLS_PER_S);

    /* Other signals crash Open MPI 4.1 at this point. Its daemons end when they lose it. */
    if (is_running(folder))
        kill(mpirun, SIGKILL);
    _exit(0);
}

void rm_launch_bound_abort(void)
{
    pid_t mpirun = getenv("OMPI_COMM_WORLD_SIZE") ? rm_launch_find_ancestor(false) : 0;
    struct rm_sysfs_text path = rm_sysfs_path("/proc/%ld", (long)mpirun);
    int folder = mpirun ? open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

    if (folder < 0)
        return;

    pid_t child = fork();

    if (child == 0)
        watch(mpirun, folder);
    if (child > 0)
        setpgid(child, child); /* before the abort kills this process's group */
    close(folder);
}
