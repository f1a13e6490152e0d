/* Traffic counters from /sys, and a job's processes and sockets from /proc. */
#include "topologies/activity.h"

#include <errno.h>
#include <math.h>
#include <net/if_arp.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/live/sysfs.h"

enum { MAX_ANCESTORS = 64 };

struct rm_port_traffic rm_port_traffic_read(const struct rm_nic *nic)
{
    struct rm_sysfs_text port =
        rm_sysfs_path("%s/sys/class/infiniband/%s/ports/%d", rm_sysfs_root(), nic->name, nic->port);
    /* InfiniBand counts words of four bytes, EFA and bnxt_re bytes, and Soft-RoCE only packets. */
    double bytes = 4 * rm_sysfs_number(port.text, "counters/port_xmit_data");

    return (struct rm_port_traffic){
        isnan(bytes) ? rm_sysfs_number(port.text, "hw_counters/tx_bytes") : bytes,
        rm_sysfs_number(port.text, "hw_counters/sent_pkts"),
    };
}

struct rm_interface_traffic *rm_interface_traffic_read(size_t *count)
{
    struct rm_interface_traffic *interfaces = NULL;
    struct rm_names names = { 0 };

    *count = 0;
    rm_sysfs_list(rm_sysfs_path("%s/sys/class", rm_sysfs_root()).text, "net", &names);
    for (size_t i = 0; i < names.count; i++) {
        struct rm_sysfs_text folder =
            rm_sysfs_path("%s/sys/class/net/%s", rm_sysfs_root(), names.items[i]);
        double sent = rm_sysfs_number(folder.text, "statistics/tx_bytes");
        int type = rm_sysfs_int(folder.text, "type");

        if (type == ARPHRD_LOOPBACK || isnan(sent))
            continue;

        struct rm_interface_traffic *interface = RM_APPEND(interfaces, *count);

        snprintf(interface->name, sizeof(interface->name), "%s", names.items[i]);
        interface->ipoib = type == ARPHRD_INFINIBAND;
        interface->sent_bytes = sent;
    }
    rm_names_clear(&names);
    return interfaces;
}

/* /proc has an entry for every thread, although it lists only the processes. */
static pid_t status_number(pid_t thread, const char *label)
{
    struct rm_sysfs_text status = rm_sysfs_read(rm_sysfs_path("/proc/%d", thread).text, "status");
    const char *line = strstr(status.text, label);

    return line ? (pid_t)strtol(line + strlen(label), NULL, 10) : -1;
}

pid_t rm_thread_process(pid_t thread)
{
    return status_number(thread, "\nTgid:");
}

bool rm_process_runs(pid_t process)
{
    struct rm_sysfs_text status = rm_sysfs_read(rm_sysfs_path("/proc/%d", process).text, "status");

    return *status.text && !strstr(status.text, "\nState:\tZ");
}

bool rm_process_check(pid_t process, struct rm_error *err)
{
    char program[1];

    if (!rm_process_runs(process) || rm_thread_process(process) != process)
        return rm_reject(err, "no process %d runs on this host, or none that can be seen from here",
                         process);
    /* This link needs the same right as those to its open files. */
    return readlink(rm_sysfs_path("/proc/%d/exe", process).text, program, 1) >= 0 ||
           errno != EACCES ||
           rm_reject(err,
                     "process %d is another user's, or protected; watch it as its owner or as root",
                     process);
}

bool rm_thread_descends_from(pid_t thread, pid_t root)
{
    pid_t process = rm_thread_process(thread);

    for (int depth = 0; process > 0 && process != root && depth < MAX_ANCESTORS; depth++)
        process = status_number(process, "\nPPid:");
    return process == root;
}

/* /proc/net/tcp prints addresses in host byte order: on little-endian, 127.x.y.z ends in 7F. */
static bool is_remote(const char *local, const char *remote)
{
    size_t length = strcspn(remote, ":");
    bool ipv4 = length == 8 || rm_text_starts(remote, "0000000000000000FFFF0000");

    return strncmp(local, remote, length + 1) != 0 &&
           !(ipv4 && strncmp(remote + length - 2, "7F", 2) == 0);
}

/* Adds each established remote socket as "socket:[INODE]", the form used in /proc/PID/fd. */
static void list_remote_sockets(const char *path, struct rm_names *sockets)
{
    FILE *table = fopen(path, "re");
    char line[512], *words[10];

    while (table && fgets(line, sizeof(line), table))
        if (rm_text_words(line, words, RM_COUNT(words)) == RM_COUNT(words) &&
            strtol(words[3], NULL, 16) == TCP_ESTABLISHED && is_remote(words[1], words[2]))
            rm_names_keepf(sockets, "socket:[%s]", words[9]);
    if (table)
        fclose(table);
}

static bool holds_any(const char *process, const struct rm_names *sockets)
{
    struct rm_names files = { 0 };
    bool holds = false;

    rm_sysfs_list(rm_sysfs_path("/proc/%s", process).text, "fd", &files);
    for (size_t i = 0; !holds && i < files.count; i++) {
        char target[64] = "";

        holds = readlink(rm_sysfs_path("/proc/%s/fd/%s", process, files.items[i]).text, target,
                         sizeof(target) - 1) > 0 &&
                rm_names_find(sockets, target) >= 0;
    }
    rm_names_clear(&files);
    return holds;
}

static bool descendants_hold(pid_t root, bool with_root, const struct rm_names *files)
{
    struct rm_names processes = { 0 };
    bool found = false;

    if (files->count)
        rm_sysfs_list("/", "proc", &processes);
    for (size_t i = 0; !found && i < processes.count; i++) {
        pid_t process = (pid_t)strtol(processes.items[i], NULL, 10);

        found = process > 0 && (with_root || process != root) &&
                rm_thread_descends_from(process, root) && holds_any(processes.items[i], files);
    }
    rm_names_clear(&processes);
    return found;
}

bool rm_descendants_use_tcp(pid_t root, bool with_root)
{
    struct rm_names sockets = { 0 };

    /* A job in a container has the sockets of its own network namespace. */
    list_remote_sockets(rm_sysfs_path("/proc/%d/net/tcp", root).text, &sockets);
    list_remote_sockets(rm_sysfs_path("/proc/%d/net/tcp6", root).text, &sockets);

    bool found = descendants_hold(root, with_root, &sockets);

    rm_names_clear(&sockets);
    return found;
}

bool rm_descendants_use_verbs(pid_t root)
{
    struct rm_names devices = { 0 }, paths = { 0 };

    rm_sysfs_list(rm_sysfs_path("%s/sys/class", rm_sysfs_root()).text, "infiniband_verbs",
                  &devices);
    for (size_t i = 0; i < devices.count; i++)
        rm_names_addf(&paths, "/dev/infiniband/%s", devices.items[i]);

    bool found = descendants_hold(root, true, &paths);

    rm_names_clear(&devices);
    rm_names_clear(&paths);
    return found;
}
