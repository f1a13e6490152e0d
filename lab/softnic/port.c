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

#include "lab/softnic/softnic.h"

enum { WIDTH_4X = 2, SPEED_NDR = 128, LINK_UP = 5 };

static struct softnic_port ports[SOFTNIC_MAX_DEVICES][SOFTNIC_MAX_PORTS];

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

int softnic_port_count(int device)
{
    int count = 0;

    while (count < SOFTNIC_MAX_PORTS && read_number(device, count + 1, "state"))
        count++;
    return count;
}

static void read_tables(int device, int number, struct softnic_port *port)
{
    for (int i = 0; i < SOFTNIC_TABLE_LENGTH; i++, port->attr.gid_tbl_len++) {
        if (inet_pton(AF_INET6, read_port(device, number, "gids", i).text, &port->gids[i]) != 1)
            break;
    }
    for (int i = 0; i < SOFTNIC_TABLE_LENGTH; i++, port->attr.pkey_tbl_len++) {
        struct line line = read_port(device, number, "pkeys", i);

        if (!line.text[0])
            break;
        port->pkeys[i] = strtol(line.text, NULL, 0);
    }
}

int softnic_port_query(int device, int number, struct ib_uverbs_query_port_resp *answer)
{
    if (number < 1 || number > softnic_port_count(device))
        return EINVAL;

    struct softnic_port *port = &ports[device][number - 1];
    bool ethernet = strcmp(read_port(device, number, "link_layer", -1).text, "Ethernet") == 0;
    bool needs_grh = ethernet || read_number(device, number, "grh_required");
    int mtu_bytes = read_number(device, number, "mtu");

    memset(port, 0, sizeof(*port));
    port->attr = (struct ib_uverbs_query_port_resp){
        .max_msg_sz = 1 << 30,
        .lid = read_number(device, number, "lid"),
        .sm_lid = read_number(device, number, "sm_lid"),
        .state = read_number(device, number, "state"),
        .max_mtu = IBV_MTU_4096,
        .active_mtu = mtu_bytes ? ffs(mtu_bytes / 256) : IBV_MTU_4096,
        .active_width = WIDTH_4X,
        .active_speed = SPEED_NDR,
        .phys_state = LINK_UP,
        .link_layer = ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = needs_grh ? IBV_QPF_GRH_REQUIRED : 0,
    };
    read_tables(device, number, port);
    *answer = port->attr;
    return 0;
}

const struct softnic_port *softnic_port(int device, int number)
{
    if (number < 1 || number > SOFTNIC_MAX_PORTS)
        return NULL;

    struct softnic_port *port = &ports[device][number - 1];

    return port->attr.state || softnic_port_query(device, number, &port->attr) == 0 ? port : NULL;
}
