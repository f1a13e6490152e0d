#include "topologies/port_counters.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/live/gids.h"
#include "topologies/live/sysfs.h"

/* Only InfiniBand's own counters, the standard ones, stop at a maximum. */
static const char standard[] = "counters", driver[] = "hw_counters";

static const struct rm_port_counter counters[] = {
    { "link_downed", standard, RM_COUNTS_LINK_DOWNS, 1, 0xff, true },
    { "symbol_error", standard, RM_COUNTS_LINK_ERRORS, 10, 0xffff, true },
    { "port_rcv_errors", standard, RM_COUNTS_LINK_ERRORS, 10, 0xffff, true },
    { "link_error_recovery", standard, RM_COUNTS_LINK_ERRORS, 1, 0xff },
    { "local_link_integrity_errors", standard, RM_COUNTS_LINK_ERRORS, 1, 0xf },
    { "excessive_buffer_overrun_errors", standard, RM_COUNTS_LINK_ERRORS, 1, 0xf },
    { "port_rcv_remote_physical_errors", standard, RM_COUNTS_LOSSES },
    { "port_rcv_constraint_errors", standard, RM_COUNTS_LOSSES },
    { "port_xmit_constraint_errors", standard, RM_COUNTS_LOSSES },
    { "port_xmit_discards", standard, RM_COUNTS_LOSSES },
    { "port_xmit_wait", standard, RM_COUNTS_CONGESTION },

    /* Ethernet */
    { "carrier_down_count", NULL, RM_COUNTS_LINK_DOWNS, 1, 0, true },
    { "rx_crc_errors", NULL, RM_COUNTS_LINK_ERRORS, 10, 0, true },

    /* mlx5, and Broadcom's newer drivers. A good frame with a bad ICRC was damaged elsewhere. */
    { "rx_icrc_encapsulated", driver, RM_COUNTS_LOSSES },
    { "local_ack_timeout_err", driver, RM_COUNTS_LOSSES },
    { "packet_seq_err", driver, RM_COUNTS_LOSSES },
    { "np_cnp_sent", driver, RM_COUNTS_CONGESTION },
    { "rp_cnp_handled", driver, RM_COUNTS_CONGESTION },
    { "np_ecn_marked_roce_packets", driver, RM_COUNTS_CONGESTION },

    /* bnxt_re */
    { "rx_roce_errors", driver, RM_COUNTS_LINK_ERRORS, 10 },
    { "rx_roce_discards", driver, RM_COUNTS_LOSSES },
    { "to_retransmits", driver, RM_COUNTS_LOSSES },
    { "seq_err_naks_rcvd", driver, RM_COUNTS_LOSSES },
    { "tx_cnp_pkts", driver, RM_COUNTS_CONGESTION },
    { "np_cnp_pkts", driver, RM_COUNTS_CONGESTION },
    { "rx_cnp_pkts", driver, RM_COUNTS_CONGESTION },
    { "rx_ecn_marked_pkts", driver, RM_COUNTS_CONGESTION },

    /* Soft-RoCE */
    { "link_downed", driver, RM_COUNTS_LINK_DOWNS, 1 },
    { "retry_exceeded_err", driver, RM_COUNTS_LOSSES },
};

const struct rm_port_counter *rm_port_counter_named(const char *name)
{
    for (size_t i = 0; name && i < RM_COUNT(counters); i++)
        if (strcmp(basename(name), counters[i].name) == 0)
            return &counters[i];
    return NULL;
}

static struct rm_sysfs_text interface_folder(const char *name)
{
    return rm_sysfs_path("%s/sys/class/net/%s", rm_sysfs_root(), name);
}

/* A bond may span cards that each have a verbs device, and so each answer for their own link. */
static bool belongs_elsewhere(const char *interface, const char *card)
{
    struct rm_names devices = { 0 };

    rm_sysfs_list(interface, "device/infiniband", &devices);

    bool elsewhere =
        *card && devices.count && strcmp(rm_sysfs_resolve(interface, "device").text, card) != 0;

    rm_names_clear(&devices);
    return elsewhere;
}

/* Adds the lowest interfaces that can be seen under a VLAN, a macvlan or a bond. */
static void add_lowest(struct rm_names *found, const char *name, const char *card, int depth)
{
    enum { MAX_NESTING = 8 };
    static const char prefix[] = "lower_";
    struct rm_sysfs_text folder = interface_folder(name);
    struct rm_names entries = { 0 };
    bool lowest = *name && depth <= MAX_NESTING && rm_sysfs_list(folder.text, "", &entries);

    for (size_t i = 0; i < entries.count; i++) {
        if (rm_text_starts(entries.items[i], prefix)) {
            add_lowest(found, entries.items[i] + strlen(prefix), card, depth + 1);
            lowest = false;
        }
    }
    if (lowest && !belongs_elsewhere(folder.text, card))
        rm_names_add(found, name);
    rm_names_clear(&entries);
}

/* Adds a PCI function's interfaces for a port, and the rest of their bonds. */
static void add_interfaces_of(struct rm_names *found, const char *card, int port)
{
    struct rm_names names = { 0 };

    if (*card)
        rm_sysfs_list(card, "net", &names);
    for (size_t i = 0; i < names.count; i++) {
        struct rm_sysfs_text folder = interface_folder(names.items[i]);
        struct rm_sysfs_text label = rm_sysfs_read(folder.text, "phys_port_name");

        /* A representor, such as pf0vf3, loses its carrier whenever that function's pod ends. */
        if (strstr(label.text, "pf") ||
            (names.count > 1 && rm_sysfs_number(folder.text, "dev_port") != port - 1 &&
             rm_sysfs_has(folder.text, "dev_port")))
            continue;
        if (rm_sysfs_has(folder.text, "master/bonding"))
            add_lowest(found, basename(rm_sysfs_resolve(folder.text, "master").text), card, 0);
        add_lowest(found, names.items[i], card, 0);
    }
    rm_names_clear(&names);
}

static void find_interfaces(struct rm_names *found, const struct rm_nic *nic, const char *port)
{
    struct rm_sysfs_text card = rm_sysfs_resolve(port, "../../device");

    add_interfaces_of(found, card.text, nic->port);
    if (!found->count)
        add_lowest(found, rm_or_empty(nic->netdev), card.text, 0);
    if (!found->count) {
        struct rm_sysfs_text file = rm_sysfs_path("gid_attrs/ndevs/%d", rm_gid_choose(nic).index);

        add_lowest(found, rm_sysfs_read(port, file.text).text, card.text, 0);
    }
    add_interfaces_of(found, rm_sysfs_resolve(port, "../../device/physfn").text, nic->port);
}

/* A macvlan's or a virtual function's rx_crc_errors is there, and can stay 0 on a bad link. */
static bool sees_the_link(const char *interface)
{
    return !strstr(rm_sysfs_resolve(interface, "").text, "/devices/virtual/") &&
           !rm_sysfs_has(interface, "device/physfn");
}

static void set_gap(json_t *reading, const char *phrase, const char *name)
{
    json_object_set_new(reading, RM_COUNTERS_GAP, json_sprintf("%s%s", phrase, name));
}

static void add_count(json_t *reading, const char *key, double count, bool required)
{
    if (count < 0x1p53)
        json_object_set_new(reading, key, json_integer((json_int_t)count));
    else if (required)
        set_gap(reading, "sysfs does not give ", basename(key));
}

static void read_interfaces(json_t *reading, const struct rm_nic *nic, const char *port)
{
    struct rm_names names = { 0 };
    bool seen = false;

    find_interfaces(&names, nic, port);
    for (size_t i = 0; i < names.count; i++) {
        struct rm_sysfs_text folder = interface_folder(names.items[i]);

        seen |= sees_the_link(folder.text);
        for (const struct rm_port_counter *c = counters; c < counters + RM_COUNT(counters); c++) {
            if (c->folder)
                continue;

            const char *place = c->meaning == RM_COUNTS_LINK_ERRORS ? "statistics" : ".";

            add_count(reading,
                      names.count > 1 ? rm_sysfs_path("%s/%s", names.items[i], c->name).text
                                      : c->name,
                      rm_sysfs_number(rm_sysfs_path("%s/%s", folder.text, place).text, c->name),
                      c->required);
        }
    }
    if (!seen)
        set_gap(reading, "the physical interface is not in this network namespace", "");
    rm_names_clear(&names);
}

char *rm_boot_id(void)
{
    return rm_strdup(
        rm_sysfs_read(rm_sysfs_path("%s/proc", rm_sysfs_root()).text, "sys/kernel/random/boot_id")
            .text);
}

json_t *rm_port_counters_read(const struct rm_nic *nic)
{
    struct rm_sysfs_text port =
        rm_sysfs_path("%s/sys/class/infiniband/%s/ports/%d", rm_sysfs_root(), nic->name, nic->port);
    bool ethernet = nic->layer == RM_LAYER_ETHERNET;
    json_t *reading = rm_allocated(json_object());

    for (const struct rm_port_counter *c = counters; c < counters + RM_COUNT(counters); c++) {
        if (!c->folder)
            continue;

        double count = rm_sysfs_number(port.text, rm_sysfs_path("%s/%s", c->folder, c->name).text);

        /* RoCE does not depend on InfiniBand's counters, so one that has stopped hides nothing. */
        if (!(ethernet && c->most && count == c->most))
            add_count(reading, c->name, count, c->required && !ethernet);
    }
    if (ethernet)
        read_interfaces(reading, nic, port.text);
    return reading;
}
