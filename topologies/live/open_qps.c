/* The kernel's list of QPs, over RDMA netlink. */
#include <errno.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "topologies/activity.h"

enum { RECEIVE_BYTES = 64 << 10, ANSWER_WITHIN_S = 2 };

/* A run of attributes, or the payload of one. */
struct span {
    const char *bytes;
    size_t length;
};

struct device {
    uint32_t index;
    char name[64];
};

struct listing {
    const struct rm_host *host;
    struct rm_open_qps *qps;
    struct device *devices;
    size_t device_count;
    const struct device *device; /* whose QPs are arriving */
};

/* Takes the next attribute off `rest`, and returns its type; or -1. */
static int next_attribute(struct span *rest, struct span *payload)
{
    struct nlattr header;

    if (rest->length < sizeof(header))
        return -1;
    memcpy(&header, rest->bytes, sizeof(header));
    if (header.nla_len < sizeof(header) || header.nla_len > rest->length)
        return -1;

    size_t step = RM_MIN((size_t)NLA_ALIGN(header.nla_len), rest->length);

    *payload = (struct span){ rest->bytes + sizeof(header), header.nla_len - sizeof(header) };
    *rest = (struct span){ rest->bytes + step, rest->length - step };
    return header.nla_type & NLA_TYPE_MASK;
}

/* Returns the payload of the attribute of type `wanted`, or an empty span. */
static struct span attribute(struct span rest, int wanted)
{
    struct span payload;

    for (int type; (type = next_attribute(&rest, &payload)) >= 0;)
        if (type == wanted)
            return payload;
    return (struct span){ "", 0 };
}

static uint32_t number(struct span attributes, int wanted)
{
    struct span payload = attribute(attributes, wanted);
    uint32_t value = payload.length == 1 ? (uint8_t)*payload.bytes : 0;

    if (payload.length == sizeof(value))
        memcpy(&value, payload.bytes, sizeof(value));
    return value;
}

static void take_device(struct listing *listing, struct span message)
{
    struct device *device = RM_APPEND(listing->devices, listing->device_count);
    struct span name = attribute(message, RDMA_NLDEV_ATTR_DEV_NAME);

    device->index = number(message, RDMA_NLDEV_ATTR_DEV_INDEX);
    memcpy(device->name, name.bytes, RM_MIN(name.length, sizeof(device->name) - 1));
}

/* The kernel's enum ib_qp_type. mlx5's DC queues are of the driver's own type. */
static const char *type_name(uint32_t type)
{
    static const char *const names[] = {
        [2] = "RC", [3] = "UC", [4] = "UD", [9] = "XRC", [10] = "XRC"
    };

    return type < RM_COUNT(names) && names[type] ? names[type] : "other";
}

/* A QP has no port until it leaves its reset state, and is then counted on the first. */
static int find_port(const struct listing *listing, uint32_t port)
{
    for (size_t i = 0; i < listing->host->nic_count; i++) {
        const struct rm_nic *nic = &listing->host->nics[i];

        if (strcmp(nic->name, listing->device->name) == 0 && (!port || nic->port == (int)port))
            return (int)i;
    }
    return -1;
}

static void take_qps(struct listing *listing, struct span message)
{
    struct span table = attribute(message, RDMA_NLDEV_ATTR_RES_QP), entry;

    while (next_attribute(&table, &entry) >= 0) {
        struct rm_open_qp qp = { find_port(listing, number(entry, RDMA_NLDEV_ATTR_PORT_INDEX)),
                                 (pid_t)number(entry, RDMA_NLDEV_ATTR_RES_PID),
                                 type_name(number(entry, RDMA_NLDEV_ATTR_RES_TYPE)) };

        if (qp.nic >= 0 && qp.thread > 0)
            *RM_APPEND(listing->qps->items, listing->qps->count) = qp;
    }
}

/* Returns 0 at the end of the dump, and else an errno. */
static int receive(int descriptor, char *buffer, struct listing *listing,
                   void (*take)(struct listing *, struct span))
{
    for (;;) {
        ssize_t left = recv(descriptor, buffer, RECEIVE_BYTES, 0);
        struct nlmsghdr header;
        int code = 0;

        if (left < 0 && errno != EINTR)
            return errno;
        for (const char *at = buffer; left >= (ssize_t)sizeof(header);) {
            memcpy(&header, at, sizeof(header));
            if (header.nlmsg_len < sizeof(header) || header.nlmsg_len > left)
                return EPROTO;

            struct span payload = { at + sizeof(header), header.nlmsg_len - sizeof(header) };

            if (header.nlmsg_type == NLMSG_DONE || header.nlmsg_type == NLMSG_ERROR) {
                memcpy(&code, payload.bytes, RM_MIN(payload.length, sizeof(code)));
                return -code;
            }
            take(listing, payload);
            at += NLMSG_ALIGN(header.nlmsg_len);
            left -= NLMSG_ALIGN(header.nlmsg_len);
        }
    }
}

/* Dumps every device, or only the listing's current one. Returns 0 or an errno. */
static int dump(int descriptor, int command, struct listing *listing,
                void (*take)(struct listing *, struct span))
{
    struct {
        struct nlmsghdr header;
        struct nlattr attribute;
        uint32_t device;
    } request = {
        { .nlmsg_len = listing->device ? sizeof(request) : sizeof(request.header),
          .nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command),
          .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP },
        { sizeof(struct nlattr) + sizeof(uint32_t), RDMA_NLDEV_ATTR_DEV_INDEX },
        listing->device ? listing->device->index : 0,
    };

    if (send(descriptor, &request, request.header.nlmsg_len, 0) < 0)
        return errno;

    char *buffer = rm_alloc(RECEIVE_BYTES, 1);
    int code = receive(descriptor, buffer, listing, take);

    free(buffer);
    return code;
}

bool rm_open_qps_list(const struct rm_host *host, struct rm_open_qps *qps, struct rm_error *err)
{
    int descriptor = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
    struct timeval timeout = { .tv_sec = ANSWER_WITHIN_S };
    struct listing listing = { host, qps };

    if (descriptor < 0)
        return rm_fail(err, "RDMA netlink cannot be opened: %s", strerror(errno));
    setsockopt(descriptor, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));

    int code = dump(descriptor, RDMA_NLDEV_CMD_GET, &listing, take_device);

    for (size_t i = 0; !code && i < listing.device_count; i++) {
        listing.device = &listing.devices[i];
        code = dump(descriptor, RDMA_NLDEV_CMD_RES_QP_GET, &listing, take_qps);
    }
    free(listing.devices);
    close(descriptor);
    return !code || rm_fail(err, "the kernel does not list its QPs: %s", strerror(code));
}
