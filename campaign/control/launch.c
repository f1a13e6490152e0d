#include "campaign/control/launch.h"

#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/host_index.h"
#include "base/text.h"
#include "base/units.h"
#include "topologies/live/sysfs.h"

enum { MOST_WRAPPERS = 4 };

/* The innermost launcher comes first. srun needs its size: a batch script has SLURM_PROCID too. */
static const struct {
    const char *launcher, *rank, *size;
} launchers[] = {
    { "mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE" },
    { "the launcher", "PMI_RANK", "PMI_SIZE" },
    { "the launcher", "PMI_ID", NULL },
    { "flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE" },
    { "srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS" },
    { "the launcher", "PALS_RANKID", NULL },
    { "the launcher", "PMIX_RANK", NULL },
};

static const struct {
    const char *name, *value;
} open_mpi_settings[] = {
    { "OMPI_MCA_pml", "ob1" },           { "OMPI_MCA_btl", "^openib,uct,ofi,usnic,smcuda" },
    { "OMPI_MCA_osc", "^ucx" },          { "OMPI_MCA_coll_hcoll_enable", "0" },
    { "OMPI_MCA_coll_ucc_enable", "0" }, { "OMPI_MCA_accelerator", "null" },
};

/* Bridges for containers and guests, which have the same address on every host. */
static const char *const private_interfaces[] = { "docker", "virbr", "br-", "cni", "podman" };

static int number_in(const char *variable)
{
    const char *text = variable ? getenv(variable) : NULL;
    int64_t value;

    return text && rm_parse_int(text, &value) && value >= 0 && value <= INT_MAX ? (int)value : -1;
}

struct rm_launch rm_launch_detect(void)
{
    for (size_t i = 0; i < RM_COUNT(launchers); i++) {
        int rank = number_in(launchers[i].rank), size = number_in(launchers[i].size);

        if (rank >= 0 && (size > 0 || !launchers[i].size))
            return (struct rm_launch){ size == 1 ? NULL : launchers[i].launcher, rank, size };
    }
    return (struct rm_launch){ NULL, 0, 1 };
}

pid_t rm_launch_find_ancestor(bool or_daemon)
{
    static const char *const daemons[] = { "orted", "prted", "prte", NULL };
    static const char *const mpiruns[] = { "mpirun",  "mpiexec",        "orterun",
                                           "prterun", "mpirun.openmpi", "mpiexec.openmpi",
                                           NULL };
    pid_t process = getppid();

    for (int depth = 0; depth <= MOST_WRAPPERS && process > 1; depth++) {
        struct rm_sysfs_text stat =
            rm_sysfs_read(rm_sysfs_path("/proc/%ld", (long)process).text, "stat");
        char *name = strchr(stat.text, '('), *rest = strrchr(stat.text, ')');

        if (!name || !rest)
            return 0;
        *rest = '\0';
        if (rm_text_choice(name + 1, mpiruns) >= 0 ||
            (or_daemon && rm_text_choice(name + 1, daemons) >= 0))
            return process;
        process = (pid_t)strtol(rest + strlen(") S "), NULL, 10);
    }
    return 0;
}

bool rm_launch_check_size(const struct rm_launch *launch, int mpi_size, struct rm_error *err)
{
    if (launch->size < 0 ? launch->rank < mpi_size : launch->size == mpi_size)
        return true;
    return rm_reject(
        err,
        "%s started %s%d processes, but MPI sees %d, so each would measure alone. Use "
        "srun --mpi=pmix, or the mpirun of the MPI that this program uses. " RM_FOR_ANOTHER_MPI,
        launch->launcher, launch->size < 0 ? "at least " : "",
        RM_MAX(launch->size, launch->rank + 1), mpi_size);
}

static bool has_default_route(const char *interface)
{
    FILE *routes = fopen("/proc/net/route", "re");
    char line[256], *words[8];
    bool found = false;

    while (routes && !found && fgets(line, sizeof(line), routes))
        found = rm_text_words(line, words, RM_COUNT(words)) >= RM_COUNT(words) &&
                strcmp(words[0], interface) == 0 && strcmp(words[7], "00000000") == 0;
    if (routes)
        fclose(routes);
    return found;
}

static bool is_ipoib(const struct ifaddrs *all, const char *name)
{
    for (; all; all = all->ifa_next)
        if (all->ifa_addr && all->ifa_addr->sa_family == AF_PACKET &&
            strcmp(all->ifa_name, name) == 0)
            return ((const struct sockaddr_ll *)all->ifa_addr)->sll_hatype == ARPHRD_INFINIBAND;
    return false;
}

/* How well an address suits MPI's messages; 0 if not at all. */
static int suitability(const struct ifaddrs *all, const struct ifaddrs *address)
{
    if (!address->ifa_addr || address->ifa_addr->sa_family != AF_INET ||
        !(address->ifa_flags & IFF_RUNNING) || address->ifa_flags & IFF_LOOPBACK)
        return 0;
    if (has_default_route(address->ifa_name))
        return 3;
    for (size_t i = 0; i < RM_COUNT(private_interfaces); i++)
        if (rm_text_starts(address->ifa_name, private_interfaces[i]))
            return 0;
    return is_ipoib(all, address->ifa_name) ? 1 : 2;
}

static void choose_interface(void)
{
    static const char variable[] = "OMPI_MCA_btl_tcp_if_include";
    const char *best = getenv("OMPI_MCA_oob_tcp_if_include"); /* what mpirun was told to use */
    struct ifaddrs *all = NULL;
    int most = 0;

    if (getenv(variable) || getenv("OMPI_MCA_btl_tcp_if_exclude"))
        return;
    if (!best && getifaddrs(&all) == 0) {
        for (const struct ifaddrs *address = all; address; address = address->ifa_next) {
            int score = suitability(all, address);

            if (score > most) {
                most = score;
                best = address->ifa_name;
            }
        }
    }
    if (best)
        setenv(variable, best, 0);
    if (all)
        freeifaddrs(all);
}

void rm_launch_tune_mpi(bool interfaces_configured)
{
    struct rlimit files;

    for (size_t i = 0; i < RM_COUNT(open_mpi_settings); i++)
        setenv(open_mpi_settings[i].name, open_mpi_settings[i].value, 0);
    if (!interfaces_configured)
        choose_interface();

    /* The coordinator holds a socket for each host. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = RM_MAX(files.rlim_cur, RM_MIN(files.rlim_max, 65536));
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

char *rm_launch_host_name(bool full)
{
    char name[RM_HOST_NAME_BYTES] = "";
    const char *given = getenv("RAILMAP_HOST_NAME");

    if (given && *given)
        return rm_strndup(given, RM_MIN(strlen(given), RM_HOST_NAME_BYTES - 1));
    gethostname(name, sizeof(name) - 1);
    if (!full)
        name[rm_host_short_length(name)] = '\0';
    return rm_strdup(*name ? name : "localhost");
}
