/*
 * Connects QPs through librdmacm. The engine still creates the QPs, with its own doorbells and
 * depths; the connection manager finds the path and carries their numbers.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/units.h"
#include "probes/engine/verbs/endpoint.h"

enum { BACKLOG = 128, POLL_MS = 50 };

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct rm_cm {
    struct rdma_event_channel *channel;
    struct rdma_cm_id *bound; /* holds the port's IP address, and listens at one end */
    struct rdma_cm_id **ids;
    size_t id_count;
};

/* One call of rm_cm_connect. */
struct handshake {
    struct rm_endpoint *endpoint;
    const struct rm_peer *peer;
    const struct rm_deadlines *deadlines;
    struct rm_failure *failure;
};

static bool listens(const struct rm_endpoint *endpoint)
{
    return endpoint->request.end & 1;
}

static void *ip_bytes(union ip_address *address)
{
    return address->any.sa_family == AF_INET ? (void *)&address->v4.sin_addr
                                             : (void *)&address->v6.sin6_addr;
}

static union ip_address bound_address(const struct rm_cm *cm)
{
    union ip_address address;

    memcpy(&address, &cm->bound->route.addr.src_storage, sizeof(address));
    address.v4.sin_port = 0;
    return address;
}

/* Binding tells which port an address belongs to, for IPoIB and RoCE alike. */
static bool try_address(struct rm_cm *cm, const struct rm_verbs_port *port,
                        struct sockaddr *address)
{
    struct rdma_cm_id *id;

    if (rdma_create_id(cm->channel, &id, NULL, RDMA_PS_TCP) != 0)
        return false;
    if (rdma_bind_addr(id, address) == 0 && id->verbs && id->port_num == port->number &&
        strcmp(ibv_get_device_name(id->verbs->device), port->device->name) == 0) {
        cm->bound = id;
        return true;
    }
    rdma_destroy_id(id);
    return false;
}

/* A RoCE GID is an IP address, so try to bind the chosen GID before any interface's address. */
static bool try_gid(struct rm_cm *cm, const struct rm_verbs_port *port)
{
    union ip_address address = { .v6.sin6_family = AF_INET6 };
    const uint8_t *gid = port->address.gid.raw;

    memcpy(&address.v6.sin6_addr, gid, sizeof(address.v6.sin6_addr));
    if (IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr)) {
        address.v4 = (struct sockaddr_in){ .sin_family = AF_INET };
        memcpy(&address.v4.sin_addr, gid + 12, sizeof(address.v4.sin_addr));
    }
    return !port->address.infiniband && try_address(cm, port, &address.any);
}

static bool try_interfaces(struct rm_cm *cm, const struct rm_verbs_port *port, int family)
{
    struct ifaddrs *all;

    if (getifaddrs(&all) != 0)
        return false;
    for (struct ifaddrs *one = all; one && !cm->bound; one = one->ifa_next) {
        if (one->ifa_addr && one->ifa_addr->sa_family == family && one->ifa_flags & IFF_UP &&
            !(one->ifa_flags & IFF_LOOPBACK))
            try_address(cm, port, one->ifa_addr);
    }
    freeifaddrs(all);
    return cm->bound;
}

static bool open_cm(struct rm_cm *cm, const struct rm_endpoint *endpoint,
                    struct rm_failure *failure)
{
    const struct rm_verbs_port *port = &endpoint->port;

    /* librdmacm asks the kernel about every device, which fails badly for a user-space device. */
    errno = ENODEV;
    if (port->device->context->cmd_fd < 0 || !(cm->channel = rdma_create_event_channel()) ||
        fcntl(cm->channel->fd, F_SETFL, O_NONBLOCK) != 0)
        return rm_flow_fail(failure, UNAVAILABLE,
                            "open the RDMA connection manager: %s. Install librdmacm, run modprobe "
                            "rdma_ucm, give a container /dev/infiniband/rdma_cm, or use --connect "
                            "mpi.",
                            strerror(errno));
    if (!try_gid(cm, port) && !try_interfaces(cm, port, AF_INET) &&
        !try_interfaces(cm, port, AF_INET6))
        return rm_flow_fail(failure, UNAVAILABLE,
                            "the port has no IP address, which rdmacm needs. Give its interface "
                            "one (IPoIB on InfiniBand), or use --connect mpi.");
    return !listens(endpoint) || rdma_listen(cm->bound, BACKLOG) == 0 ||
           rm_flow_fail(failure, UNAVAILABLE, "listen through rdmacm: %s. Use --connect mpi.",
                        strerror(errno));
}

struct rm_cm *rm_cm_create(const struct rm_endpoint *endpoint, struct rm_failure *failure)
{
    struct rm_cm *cm = rm_alloc(1, sizeof(*cm));

    if (open_cm(cm, endpoint, failure))
        return cm;
    rm_cm_destroy(cm);
    return NULL;
}

void rm_cm_destroy(struct rm_cm *cm)
{
    if (!cm)
        return;
    for (size_t i = 0; i < cm->id_count; i++)
        rdma_destroy_id(cm->ids[i]);
    if (cm->bound)
        rdma_destroy_id(cm->bound);
    if (cm->channel)
        rdma_destroy_event_channel(cm->channel);
    free(cm->ids);
    free(cm);
}

json_t *rm_cm_to_json(const struct rm_cm *cm)
{
    union ip_address address = bound_address(cm);
    char text[INET6_ADDRSTRLEN];

    return json_pack("{s:s, s:i}", "ip",
                     inet_ntop(address.any.sa_family, ip_bytes(&address), text, sizeof(text)),
                     "port", ntohs(rdma_get_src_port(cm->bound)));
}

/* No InfiniBand port is blamed: rdmacm needs IPoIB and the subnet administrator, unlike jobs. */
static bool failed(const struct handshake *handshake, const char *step, const char *cause)
{
    bool infiniband = handshake->endpoint->port.address.infiniband;

    rm_failure_set(handshake->failure, infiniband ? RM_FLOW_UNAVAILABLE : RM_FLOW_BROKEN,
                   "rdmacm could not %s: %s. Ping the peer's rail address from this one, or use "
                   "--connect mpi.",
                   step, cause);
    return false;
}

/* A failure that says nothing of the path. */
static bool refused(const struct handshake *handshake, const char *step, const char *cause)
{
    return rm_flow_fail(handshake->failure, UNAVAILABLE,
                        "rdmacm could not %s: %s. Use --connect mpi.", step, cause);
}

/* Every identifier reports to one channel, so events of older connections arrive there too. */
static bool take_event(struct rdma_event_channel *channel, struct rdma_cm_event *event)
{
    struct rdma_cm_event *pending;

    do {
        if (rdma_get_cm_event(channel, &pending) != 0)
            return false;
        *event = *pending;
        rdma_ack_cm_event(pending);
    } while (event->event == RDMA_CM_EVENT_ADDR_CHANGE ||
             event->event == RDMA_CM_EVENT_TIMEWAIT_EXIT);
    return true;
}

static bool next_event(const struct handshake *handshake, const char *step,
                       struct rdma_cm_event *event)
{
    struct rdma_event_channel *channel = handshake->endpoint->cm->channel;
    double give_up_s = rm_now_s() + rm_engine_patience_s(handshake->endpoint->port.options);

    while (!take_event(channel, event)) {
        if (errno != EAGAIN && errno != EINTR)
            return refused(handshake, step, strerror(errno));
        if (!rm_deadlines_check(handshake->deadlines, rm_now_s(), handshake->failure))
            return false;
        if (rm_now_s() > give_up_s)
            return failed(handshake, step, "the peer did not answer");
        poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, POLL_MS);
    }
    return true;
}

/* `status` is that of the call that asked for the event. A peer that rejects has been reached. */
static bool await(const struct handshake *handshake, int status, enum rdma_cm_event_type wanted,
                  const char *step)
{
    struct rdma_cm_event event;

    if (status != 0)
        return (errno == EADDRNOTAVAIL || errno == ENOMEM ? refused : failed)(handshake, step,
                                                                              strerror(errno));
    return next_event(handshake, step, &event) &&
           (event.event == wanted || (event.event == RDMA_CM_EVENT_REJECTED ? refused : failed)(
                                         handshake, step, rdma_event_str(event.event)));
}

/* Where rails share an IPoIB subnet, any of the peer's ports may answer ARP for the address. */
static bool check_port_reached(const struct handshake *handshake, const struct rdma_cm_id *id)
{
    const struct rm_address *peer = &handshake->peer->address;

    return !peer->infiniband ||
           id->route.addr.addr.ibaddr.dgid.global.interface_id == peer->gid.global.interface_id ||
           rm_flow_fail(handshake->failure, UNAVAILABLE,
                        "another of the peer's ports answered for its IPoIB address. Set "
                        "net.ipv4.conf.all.arp_ignore=1 on every host, or use --connect mpi.");
}

/* Applies the user's flags to the path that the connection manager chose. */
static void override_path(const struct rm_verbs_port *port, struct ibv_qp_attr *attr)
{
    const struct rm_engine_options *options = port->options;

    if (options->pkey)
        attr->pkey_index = port->pkey_index;
    if (options->service_level)
        attr->ah_attr.sl = options->service_level;
    if (options->traffic_class)
        attr->ah_attr.grh.traffic_class = options->traffic_class;
}

static bool ready_qp(const struct handshake *handshake, struct rdma_cm_id *id, struct ibv_qp *qp)
{
    static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS };

    for (size_t i = 0; i < RM_COUNT(states); i++) {
        struct ibv_qp_attr attr = { .qp_state = states[i] };
        int mask;

        if (rdma_init_qp_attr(id, &attr, &mask) != 0)
            return failed(handshake, "describe the path", strerror(errno));
        override_path(&handshake->endpoint->port, &attr);
        rm_connect_tune(handshake->endpoint, handshake->peer, &attr);
        if (!rm_connect_move(qp, &attr, mask, handshake->failure))
            return false;
    }
    return true;
}

/* ready_qp sets the real read depths. These only ask the manager to allow reads both ways. */
static struct rdma_conn_param connect_parameters(const struct ibv_qp *qp)
{
    return (struct rdma_conn_param){
        .qp_num = qp->qp_num, .responder_resources = 1, .initiator_depth = 1, .retry_count = 7
    };
}

static bool connect_qp(const struct handshake *handshake, union ip_address *from,
                       union ip_address *to, struct ibv_qp *qp)
{
    struct rm_cm *cm = handshake->endpoint->cm;
    struct rdma_conn_param parameters = connect_parameters(qp);
    int wait_ms = (int)(handshake->deadlines->stall_s * 1e3);
    struct rdma_cm_id *id;

    if (rdma_create_id(cm->channel, &id, NULL, RDMA_PS_TCP) != 0)
        return refused(handshake, "create an identifier", strerror(errno));
    *RM_APPEND(cm->ids, cm->id_count) = id;
    return await(handshake, rdma_resolve_addr(id, &from->any, &to->any, wait_ms),
                 RDMA_CM_EVENT_ADDR_RESOLVED, "resolve the peer's address") &&
           check_port_reached(handshake, id) &&
           await(handshake, rdma_resolve_route(id, wait_ms), RDMA_CM_EVENT_ROUTE_RESOLVED,
                 "find a route") &&
           await(handshake, rdma_connect(id, &parameters), RDMA_CM_EVENT_CONNECT_RESPONSE,
                 "connect") &&
           ready_qp(handshake, id, qp) &&
           (rdma_establish(id) == 0 || failed(handshake, "confirm a connection", strerror(errno)));
}

static bool connect_all(const struct handshake *handshake)
{
    const struct rm_endpoint *endpoint = handshake->endpoint;
    const char *ip = rm_json_get_string(handshake->peer->listener, "ip");

    /* The copy keeps the family, and the interface that a link-local address needs. */
    union ip_address from = bound_address(endpoint->cm), to = from;

    if (!ip || inet_pton(to.any.sa_family, ip, ip_bytes(&to)) != 1)
        return refused(handshake, "connect", "one port has an IPv4 address and the other has none");
    to.v4.sin_port = htons(rm_json_get_count(handshake->peer->listener, "port"));
    for (int i = endpoint->request.connected_qps; i < endpoint->queues.count; i++) {
        if (!rm_deadlines_check(handshake->deadlines, rm_now_s(), handshake->failure) ||
            !connect_qp(handshake, &from, &to, endpoint->queues.qps[i]))
            return false;
    }
    return true;
}

/* The peer connects its QPs in order, so a request from any but the next one is rejected. */
static bool accept_qp(const struct handshake *handshake, struct rdma_cm_id *id, uint32_t peer_qp,
                      int *next)
{
    struct rm_endpoint *endpoint = handshake->endpoint;
    const json_t *expected =
        json_array_get(handshake->peer->qp_numbers, *next - endpoint->request.connected_qps);

    *RM_APPEND(endpoint->cm->ids, endpoint->cm->id_count) = id;
    if (!expected || json_integer_value(expected) != peer_qp) {
        rdma_reject(id, NULL, 0);
        return true;
    }

    struct ibv_qp *qp = endpoint->queues.qps[(*next)++];
    struct rdma_conn_param parameters = connect_parameters(qp);

    return ready_qp(handshake, id, qp) &&
           (rdma_accept(id, &parameters) == 0 ||
            failed(handshake, "accept a connection", strerror(errno)));
}

static bool accept_all(const struct handshake *handshake)
{
    const char *step = "accept a connection";
    int next = handshake->endpoint->request.connected_qps;

    for (int established = next; established < handshake->endpoint->queues.count;) {
        struct rdma_cm_event event;

        if (!next_event(handshake, step, &event))
            return false;
        if (event.event == RDMA_CM_EVENT_ESTABLISHED)
            established++;
        else if (event.event != RDMA_CM_EVENT_CONNECT_REQUEST)
            return failed(handshake, step, rdma_event_str(event.event));
        else if (!accept_qp(handshake, event.id, event.param.conn.qp_num, &next))
            return false;
    }
    return true;
}

bool rm_cm_connect(struct rm_endpoint *endpoint, const struct rm_peer *peer, struct rm_task *task)
{
    struct handshake handshake = { endpoint, peer, task->deadlines, &task->failure };

    return listens(endpoint) ? accept_all(&handshake) : connect_all(&handshake);
}
