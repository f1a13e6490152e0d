#include "probes/engine/verbs/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "topologies/live/gids.h"

enum { PKEY_FULL_MEMBER = 0x8000, PKEY_PARTITION = 0x7fff, HOP_LIMIT = 255 };

static const struct rm_field address_fields[] = {
    RM_FIELD(struct rm_address, infiniband, BOOL), RM_FIELD(struct rm_address, needs_grh, BOOL),
    RM_FIELD(struct rm_address, lid, INT),         RM_FIELD(struct rm_address, sm_lid, INT),
    RM_FIELD(struct rm_address, pkey, INT),        RM_FIELD(struct rm_address, mtu, INT),
    RM_FIELD(struct rm_address, max_reads, INT),   { NULL },
};

static int mtu_bytes(int mtu)
{
    return 128 << mtu;
}

static bool is_ipv4(const union ibv_gid *gid)
{
    static const uint8_t prefix[12] = { [10] = 0xff, 0xff };

    return memcmp(gid->raw, prefix, sizeof(prefix)) == 0;
}

/* An InfiniBand prefix ends with 16 bits of LID for routers to forward to, then the subnet's 16. */
static int routed_lid(const union ibv_gid *gid)
{
    return gid->raw[4] << 8 | gid->raw[5];
}

static int subnet_number(const union ibv_gid *gid)
{
    return gid->raw[6] << 8 | gid->raw[7];
}

static const struct rm_device *find_device(const struct rm_engine *engine, const char *name,
                                           struct rm_failure *failure)
{
    for (size_t i = 0; i < engine->device_count; i++) {
        const struct rm_device *device = &engine->devices[i];

        if (strcmp(device->name, name) != 0)
            continue;
        if (device->context)
            return device;
        rm_failure_set(failure, RM_FLOW_UNAVAILABLE,
                       "open the device: %s. Check the permissions of /dev/infiniband, and give a "
                       "container --device /dev/infiniband.",
                       strerror(device->open_error));
        return NULL;
    }
    rm_failure_set(
        failure, RM_FLOW_UNAVAILABLE, "%s",
        engine->unloaded.status
            ? engine->unloaded.text
            : "libibverbs does not list the device. Install its provider (ibverbs-providers), "
              "and give a container --device /dev/infiniband.");
    return NULL;
}

static bool query_active(const struct rm_verbs_port *port, struct ibv_port_attr *attr,
                         struct rm_failure *failure)
{
    int cause = ibv_query_port(port->device->context, port->number, attr);

    if (cause)
        return rm_flow_fail(failure, BROKEN, "query port %d: %s. Check dmesg for driver errors.",
                            port->number, strerror(cause));
    if (attr->state == IBV_PORT_INIT || attr->state == IBV_PORT_ARMED)
        return rm_flow_fail(failure, BROKEN,
                            "the link is up, but no subnet manager has activated the port. Check "
                            "the subnet manager with sminfo.");
    if (attr->state != IBV_PORT_ACTIVE && attr->state != IBV_PORT_ACTIVE_DEFER)
        return rm_flow_fail(
            failure, BROKEN, "the port is down. Check the cable and the switch port%s.",
            attr->link_layer == IBV_LINK_LAYER_ETHERNET ? ", and that its network interface is up"
                                                        : "");
    return true;
}

bool rm_port_check(const struct rm_verbs_port *port, struct rm_failure *failure)
{
    struct ibv_port_attr attr = { 0 };

    return query_active(port, &attr, failure);
}

static bool choose_gid(struct rm_verbs_port *port, const struct rm_nic *nic,
                       struct rm_failure *failure)
{
    int wanted = port->options->gid_index;
    struct rm_gid gid = wanted < 0 ? rm_gid_choose(nic) : rm_gid_at(nic, wanted);

    if (gid.kind == RM_GID_UNSEEN && !port->address.infiniband)
        return rm_flow_fail(
            failure, UNAVAILABLE,
            "its GID table is not in /sys/class/infiniband. Give the container /sys.");
    port->roce_v2 = gid.roce_v2;
    port->gid_index = gid.kind == RM_GID_UNSEEN ? RM_MAX(wanted, 0) : gid.index;
    if (port->gid_index >= 0 && ibv_query_gid(port->device->context, port->number, port->gid_index,
                                              &port->address.gid) == 0)
        return true;
    if (wanted >= 0)
        return rm_flow_fail(failure, UNAVAILABLE,
                            "the port has no GID at index %d in this network namespace. Leave out "
                            "--gid-index: the index differs between pods and between rails.",
                            wanted);
    return rm_flow_fail(failure, BROKEN,
                        "the port has no GID. Give its network interface an IP address; a pod "
                        "needs an interface of its own on this rail.");
}

/* Takes the first full member: two limited members of a partition cannot talk to each other. */
static bool choose_pkey(struct rm_verbs_port *port, int table_length, int wanted,
                        struct rm_failure *failure)
{
    for (int index = 0; index < table_length; index++) {
        __be16 entry;

        if (ibv_query_pkey(port->device->context, port->number, index, &entry) != 0)
            continue;

        int pkey = ntohs(entry), partition = pkey & PKEY_PARTITION;

        if (!partition || (wanted >= 0 && partition != (wanted & PKEY_PARTITION)))
            continue;
        if (wanted >= 0 || pkey & PKEY_FULL_MEMBER) {
            port->pkey_index = index;
            port->address.pkey = pkey;
        }
        if (pkey & PKEY_FULL_MEMBER)
            break;
    }
    if (port->address.pkey >= 0)
        return true;
    if (wanted >= 0)
        return rm_flow_fail(
            failure, UNAVAILABLE,
            "the port is not in the partition 0x%04x. Leave out --pkey, or take one "
            "from /sys/class/infiniband/%s/ports/%d/pkeys.",
            wanted, port->device->name, port->number);
    return rm_flow_fail(failure, BROKEN,
                        "the port is a full member of no partition. Have it added in the subnet "
                        "manager, or name a partition with --pkey.");
}

bool rm_port_choose(const struct rm_engine *engine, const struct rm_nic *nic,
                    struct rm_verbs_port *port, struct rm_failure *failure)
{
    const struct rm_engine_options *options = engine->options;
    struct ibv_port_attr attr = { 0 };

    *port = (struct rm_verbs_port){ .device = find_device(engine, nic->name, failure),
                                    .options = options,
                                    .number = nic->port > 0 ? nic->port : 1 };
    if (!port->device || !query_active(port, &attr, failure))
        return false;
    if (port->device->context->device->transport_type != IBV_TRANSPORT_IB)
        return rm_flow_fail(failure, UNAVAILABLE,
                            "it is neither InfiniBand nor RoCE, and railmap measures only their "
                            "reliable connections. Leave it out with --exclude-nics.");
    if (options->mtu > (int)attr.active_mtu)
        return rm_flow_fail(failure, UNAVAILABLE,
                            "--mtu %d is above the port's active MTU of %d. Leave the flag out.",
                            mtu_bytes(options->mtu), mtu_bytes(attr.active_mtu));

    bool infiniband = attr.link_layer != IBV_LINK_LAYER_ETHERNET;

    port->max_message_bytes = attr.max_msg_sz;
    port->address = (struct rm_address){
        .infiniband = infiniband,
        .needs_grh = !infiniband || attr.flags & IBV_QPF_GRH_REQUIRED || options->gid_index >= 0,
        .lid = attr.lid,
        .sm_lid = attr.sm_lid,
        .pkey = -1,
        .mtu = options->mtu ? options->mtu : (int)attr.active_mtu,
        .max_reads = port->device->limits.max_qp_rd_atom,
    };
    return choose_gid(port, nic, failure) &&
           (!infiniband || choose_pkey(port, attr.pkey_tbl_len, engine->pkey, failure));
}

bool rm_address_matches(const struct rm_address *own, const struct rm_address *peer,
                        struct rm_failure *failure)
{
    if (own->infiniband != peer->infiniband)
        return rm_flow_fail(failure, BROKEN,
                            "one port is InfiniBand and the other Ethernet. Choose the rails with "
                            "--nics, or set the port's LINK_TYPE with mlxconfig.");
    if (own->infiniband && (own->pkey ^ peer->pkey) & PKEY_PARTITION)
        return rm_flow_fail(failure, BROKEN,
                            "its P_Key is 0x%04x and its peer's 0x%04x. Name a partition that both "
                            "are in with --pkey, or correct the subnet manager's partitions.",
                            own->pkey, peer->pkey);
    if (own->infiniband && !((own->pkey | peer->pkey) & PKEY_FULL_MEMBER))
        return rm_flow_fail(failure, UNAVAILABLE,
                            "both ends are limited members of the partition 0x%04x, and so cannot "
                            "talk. Leave out --pkey.",
                            own->pkey);
    if (!own->infiniband && is_ipv4(&own->gid) != is_ipv4(&peer->gid))
        return rm_flow_fail(failure, BROKEN,
                            "%s has no IPv4 address, and the other port has. Give its network "
                            "interface one, or choose an IPv6 GID with --gid-index.",
                            is_ipv4(&own->gid) ? "its peer" : "this port");
    return true;
}

/* Separate subnets often share the default prefix, so their SM LIDs are compared too. */
bool rm_address_subnets_differ(const struct rm_address *a, const struct rm_address *b)
{
    return a->infiniband && b->infiniband &&
           (a->sm_lid != b->sm_lid || subnet_number(&a->gid) != subnet_number(&b->gid));
}

struct ibv_ah_attr rm_port_route(const struct rm_verbs_port *port, const struct rm_address *peer)
{
    const struct rm_address *own = &port->address;
    bool routed = own->infiniband && subnet_number(&own->gid) != subnet_number(&peer->gid);
    struct ibv_ah_attr route = {
        .dlid = routed && routed_lid(&peer->gid) ? routed_lid(&peer->gid) : peer->lid,
        .sl = port->options->service_level,
        .port_num = port->number,
        .is_global = own->needs_grh || peer->needs_grh ||
                     own->gid.global.subnet_prefix != peer->gid.global.subnet_prefix,
    };

    if (route.is_global)
        route.grh = (struct ibv_global_route){ .dgid = peer->gid,
                                               .sgid_index = port->gid_index,
                                               .hop_limit = HOP_LIMIT,
                                               .traffic_class = port->options->traffic_class };
    return route;
}

static json_t *gid_to_json(const union ibv_gid *gid)
{
    char text[INET6_ADDRSTRLEN];

    return json_string(inet_ntop(AF_INET6, gid->raw, text, sizeof(text)));
}

json_t *rm_port_to_json(const struct rm_verbs_port *port)
{
    const struct rm_address *address = &port->address;
    json_t *settings = json_pack("{s:o, s:i, s:s, s:i}", "gid", gid_to_json(&address->gid),
                                 "gid_index", port->gid_index, "gid_type",
                                 address->infiniband ? "InfiniBand"
                                 : port->roce_v2     ? "RoCE v2"
                                                     : "RoCE v1",
                                 "mtu_bytes", mtu_bytes(address->mtu));
    json_t *object =
        json_pack("{s:i, s:o}", "max_qps", port->device->limits.max_qp, "settings", settings);

    if (!address->infiniband)
        return object;
    json_object_set_new(settings, "lid", json_integer(address->lid));
    json_object_set_new(settings, "pkey", json_sprintf("0x%04x", address->pkey));
    json_object_set_new(object, "pkey", json_integer(address->pkey));
    json_object_set_new(object, "subnet",
                        json_sprintf("subnet %04x with its manager at LID %d",
                                     subnet_number(&address->gid), address->sm_lid));
    return object;
}

json_t *rm_address_to_json(const struct rm_address *address)
{
    return rm_fields_write_known(json_pack("{s:o}", "gid", gid_to_json(&address->gid)), address,
                                 address_fields);
}

bool rm_address_from_json(const json_t *object, struct rm_address *address)
{
    const char *gid = rm_json_get_string(object, "gid");

    return gid && rm_fields_read(object, address, address_fields, NULL, NULL) &&
           inet_pton(AF_INET6, gid, address->gid.raw) == 1;
}
