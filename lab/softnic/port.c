#include "lab/softnic/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH_4X = 2, SPEED_NDR = 128, LINK_UP = 5 };

struct line {
    char text[128];
};

/* A file's first line, or nothing. */
__attribute__((format(printf, 1, 2))) static struct line read_line(const char *format, ...)
{
    struct line line = { 0 };
    char path[PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);

    int file = open(path, O_RDONLY | O_CLOEXEC);

    if (file < 0)
        return line;
    if (read(file, line.text, sizeof(line.text) - 1) > 0)
        line.text[strcspn(line.text, "\n")] = '\0';
    close(file);
    return line;
}

/* With an index of -1, `name` is a file. Otherwise it is a table's folder. */
static struct line read_port(int device, int port, const char *name, int index)
{
    const char *root = getenv("SYSFS_PATH");
    struct line owner = read_line("%s/class/infiniband_verbs/uverbs%d/ibdev", root, device);

    if (index < 0)
        return read_line("%s/class/infiniband/%s/ports/%d/%s", root, owner.text, port, name);
    return read_line("%s/class/infiniband/%s/ports/%d/%s/%d", root, owner.text, port, name, index);
}

static int read_number(int device, int port, const char *name)
{
    return (int)strtol(read_port(device, port, name, -1).text, NULL, 0);
}

static int table_length(int device, int port, const char *name)
{
    int length = 0;

    while (read_port(device, port, name, length).text[0])
        length++;
    return length;
}

int softnic_port_count(int device)
{
    int count = 0;

    while (read_number(device, count + 1, "state"))
        count++;
    return count;
}

int softnic_port_query(int device, int port, struct ib_uverbs_query_port_resp *answer)
{
    bool ethernet = strcmp(read_port(device, port, "link_layer", -1).text, "Ethernet") == 0;
    int mtu_bytes = read_number(device, port, "mtu");

    *answer = (struct ib_uverbs_query_port_resp){
        .max_msg_sz = 1 << 30,
        .gid_tbl_len = table_length(device, port, "gids"),
        .pkey_tbl_len = table_length(device, port, "pkeys"),
        .lid = read_number(device, port, "lid"),
        .sm_lid = read_number(device, port, "sm_lid"),
        .state = read_number(device, port, "state"),
        .max_mtu = IBV_MTU_4096,
        .active_mtu = mtu_bytes ? ffs(mtu_bytes / 256) : IBV_MTU_4096,
        .active_width = WIDTH_4X,
        .active_speed = SPEED_NDR,
        .phys_state = LINK_UP,
        .link_layer = ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = ethernet || read_number(device, port, "grh_required") ? IBV_QPF_GRH_REQUIRED : 0,
    };
    return answer->state ? 0 : EINVAL;
}

uint16_t softnic_port_pkey(int device, int port, int index)
{
    return strtol(read_port(device, port, "pkeys", index).text, NULL, 0);
}

union ibv_gid softnic_port_gid(int device, int port, int index)
{
    union ibv_gid gid = { 0 };

    inet_pton(AF_INET6, read_port(device, port, "gids", index).text, gid.raw);
    return gid;
}
