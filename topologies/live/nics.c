#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "topologies/builder.h"
#include "topologies/live/discovery.h"
#include "topologies/pci.h"

bool rm_has_peermem(const char *root)
{
    return rm_sysfs_has(root, "sys/module/nvidia_peermem/version") ||
           rm_sysfs_has(root, "sys/kernel/mm/memory_peers/nv_mem/version") ||
           rm_sysfs_has(root, "sys/kernel/mm/memory_peers/amdkfd/version");
}

static const char *keep_text(struct rm_host *host, const char *text)
{
    return *text ? rm_names_keep(&host->strings, text) : NULL;
}

/* Adds the devices that have a uverbs node, and those whose node this process may open. */
static void list_uverbs(const char *root, struct rm_names *listed, struct rm_names *openable)
{
    struct rm_sysfs_text class = rm_sysfs_path("%s/sys/class/infiniband_verbs", root);
    struct rm_names nodes = { 0 };

    rm_sysfs_list(class.text, "", &nodes);
    for (size_t i = 0; i < nodes.count; i++) {
        const char *node = nodes.items[i];
        struct rm_sysfs_text name = rm_sysfs_read(class.text, rm_sysfs_path("%s/ibdev", node).text);

        rm_names_add(listed, name.text);
        if (access(rm_sysfs_path("%s/dev/infiniband/%s", root, node).text, R_OK | W_OK) == 0)
            rm_names_add(openable, name.text);
    }
    rm_names_clear(&nodes);
}

/* mlx5 gives "MT" and the PCI device ID in decimal. */
static const char *model_by_type(struct rm_host *host, const char *folder)
{
    struct rm_sysfs_text type = rm_sysfs_read(folder, "hca_type");
    const char *model = NULL;
    int64_t device;

    if (rm_text_starts(type.text, "MT") && rm_parse_int(type.text + strlen("MT"), &device))
        model = rm_pci_model(rm_sysfs_path("15b3:%04x", (unsigned)device).text);
    return model ? model : keep_text(host, type.text);
}

/* Reads what all ports of a device share. A software device takes the slot of its netdev. */
static void read_device(struct rm_host *host, const char *root, const char *folder,
                        struct rm_nic *nic)
{
    nic->netdev = keep_text(host, rm_sysfs_read(folder, "parent").text);
    nic->software = nic->netdev || rm_text_starts(nic->name, "siw");

    struct rm_sysfs_text device = nic->netdev
                                      ? rm_sysfs_path("%s/sys/class/net/%s", root, nic->netdev)
                                      : rm_sysfs_path("%s", folder);

    rm_discover_slot(host, rm_sysfs_resolve(device.text, "device").text, false, &nic->slot);
    if (nic->software) {
        bool iwarp = rm_text_ends(rm_sysfs_read(folder, "node_type").text, "RNIC");

        nic->model = iwarp ? "Soft-iWARP" : "Soft-RoCE";
        nic->driver = iwarp ? "siw" : "rxe";
        nic->gpudirect = RM_NO;
        return;
    }
    nic->physfn = keep_text(host, basename(rm_sysfs_resolve(folder, "device/physfn").text));
    nic->virtual_function = nic->physfn != NULL;
    nic->firmware = keep_text(host, rm_sysfs_read(folder, "fw_ver").text);
    nic->driver = keep_text(host, basename(rm_sysfs_resolve(folder, "device/driver").text));
    nic->model = rm_pci_model(nic->slot.pci_id);
    if (!nic->model)
        nic->model = model_by_type(host, folder);
    nic->gpudirect = rm_has_peermem(root) ? RM_YES : RM_UNSEEN;
}

/* RoCE names its interface in the GID table; an InfiniBand card lists one for each port. */
static const char *find_netdev(struct rm_host *host, const char *port_folder, int port)
{
    const char *netdev = keep_text(host, rm_sysfs_read(port_folder, "gid_attrs/ndevs/0").text);
    struct rm_names interfaces = { 0 };

    if (!netdev && rm_sysfs_list(port_folder, "../../device/net", &interfaces) &&
        (size_t)port <= interfaces.count)
        netdev = keep_text(host, interfaces.items[port - 1]);
    rm_names_clear(&interfaces);
    return netdev;
}

/* Subnets often share the default prefix. Its third group is a leaf's routed LID. */
static const char *read_subnet(struct rm_host *host, const char *folder)
{
    struct rm_sysfs_text gid = rm_sysfs_read(folder, "gids/0");
    int manager = rm_sysfs_int(folder, "sm_lid");

    if (manager <= 0 || strlen(gid.text) < strlen("fe80:0000:0000:0000"))
        return NULL;

    size_t head = rm_text_starts(gid.text + strlen("fe80:"), "0000") ? 4 : 9;

    return rm_names_keepf(&host->strings, "%.*s::%.4s/%d", (int)head, gid.text,
                          gid.text + strlen("fe80:0000:0000:"), manager);
}

static void read_port(struct rm_host *host, const char *folder, struct rm_nic *nic)
{
    int layer = rm_text_choice(rm_sysfs_read(folder, "link_layer").text, rm_link_layer_names);

    nic->layer = layer > 0 ? (enum rm_link_layer)layer : RM_LAYER_UNKNOWN;
    nic->state = rm_port_state_of(rm_sysfs_int(folder, "state"));

    /* A port with no link, and a software one, report a rate that means nothing. */
    if (nic->state != RM_PORT_DOWN && !nic->software)
        nic->gbps = rm_sysfs_number(folder, "rate");
    if (nic->state == RM_PORT_ACTIVE && nic->layer == RM_LAYER_INFINIBAND)
        nic->subnet = read_subnet(host, folder);
    if (!nic->netdev)
        nic->netdev = find_netdev(host, folder, nic->port);
}

static void add_device(struct rm_host *host, const char *root, const char *name, bool hidden)
{
    struct rm_sysfs_text folder = rm_sysfs_path("%s/sys/class/infiniband/%s", root, name);
    struct rm_nic device = { .slot = rm_slot_unknown(),
                             .dma = rm_slot_unknown(),
                             .name = rm_names_keep(&host->strings, name),
                             .named = true,
                             .gbps = NAN,
                             .hidden = hidden };
    struct rm_names ports = { 0 };
    struct rm_nic *nic;
    int64_t port;

    read_device(host, root, folder.text, &device);
    rm_sysfs_list(folder.text, "ports", &ports);
    for (size_t i = 0; i < ports.count; i++) {
        if (!rm_parse_int(ports.items[i], &port) || port < 1 || port > UINT8_MAX ||
            !(nic = rm_host_add_nic(host, name, 1)))
            continue;
        *nic = device;
        nic->port = (int)port;
        read_port(host, rm_sysfs_path("%s/ports/%d", folder.text, nic->port).text, nic);
    }
    rm_names_clear(&ports);
}

static double fastest_on_card(const struct rm_host *host, const struct rm_nic *nic)
{
    double gbps = 0;

    for (size_t i = 0; i < host->nic_count; i++)
        if (rm_nic_same_card(nic, &host->nics[i]))
            gbps = fmax(gbps, host->nics[i].gbps);
    return gbps;
}

/*
 * An HGX B200 or B300 manages its NVSwitches through a ConnectX-7 with four InfiniBand functions of
 * 100 Gb/s, some of which have SMDL=SW_MNG in their VPD. That is slow to read, and needs root,
 * so the board ID comes first, and without root the card's fourth function identifies it.
 */
static bool manages_nvswitches(const struct rm_host *host, const char *root,
                               const struct rm_nic *nic)
{
    if (nic->layer != RM_LAYER_INFINIBAND || nic->gbps > 100 || nic->physfn || !nic->slot.pci)
        return false;

    struct rm_sysfs_text folder = rm_sysfs_path("%s/sys/class/infiniband/%s", root, nic->name);
    struct rm_sysfs_text board = rm_sysfs_read(folder.text, "board_id");
    struct rm_sysfs_text device = rm_sysfs_path("%s/device", folder.text);

    if (rm_text_equal(board.text, "MT_0000001121") || rm_text_equal(board.text, "NVD0000000079"))
        return true;
    if (!rm_text_equal(nic->slot.pci_id, "15b3:1021"))
        return false;
    if (access(rm_sysfs_path("%s/vpd", device.text).text, R_OK) != 0 && errno == EACCES)
        return rm_text_ends(nic->slot.pci, ".3") && fastest_on_card(host, nic) <= 100;
    return strstr(rm_sysfs_vpd(device.text, "VA").text, "SMDL=SW_MNG") != NULL;
}

static void mark_management_cards(struct rm_host *host, const char *root)
{
    for (size_t i = 0; i < host->nic_count; i++) {
        if (host->nics[i].nvswitch_management || !manages_nvswitches(host, root, &host->nics[i]))
            continue;
        for (size_t other = 0; other < host->nic_count; other++)
            host->nics[other].nvswitch_management |=
                rm_nic_same_card(&host->nics[i], &host->nics[other]);
    }
}

/* The kernel lists default routes first, the best of them at the top. */
static const char *default_route(struct rm_host *host, const char *root)
{
    struct rm_sysfs_text routes = rm_sysfs_read(root, "proc/net/route");
    char *rest = routes.text, *words[8];

    for (char *line; (line = strsep(&rest, "\n"));)
        if (rm_text_words(line, words, 8) == 8 && strcmp(words[1], "00000000") == 0 &&
            strcmp(words[7], "00000000") == 0)
            return keep_text(host, words[0]);
    return NULL;
}

static bool is_rdma_interface(const struct rm_host *host, const char *name)
{
    for (size_t i = 0; i < host->nic_count; i++)
        if (rm_text_equal(host->nics[i].netdev, name))
            return true;
    return false;
}

static const char *first_plain_interface(struct rm_host *host, const char *root)
{
    struct rm_names interfaces = { 0 };
    const char *found = NULL;

    rm_sysfs_list(root, "sys/class/net", &interfaces);
    for (size_t i = 0; i < interfaces.count && !found; i++) {
        struct rm_sysfs_text folder =
            rm_sysfs_path("%s/sys/class/net/%s", root, interfaces.items[i]);

        if (rm_sysfs_has(folder.text, "device") && !rm_sysfs_has(folder.text, "master") &&
            !is_rdma_interface(host, interfaces.items[i]) &&
            strcmp(rm_sysfs_read(folder.text, "operstate").text, "up") == 0)
            found = keep_text(host, interfaces.items[i]);
    }
    rm_names_clear(&interfaces);
    return found;
}

/* An SMI device manages the planes of its card's port. It has no uverbs node, and the card has. */
static bool is_smi(const char *root, const char *name, const struct rm_names *with_uverbs)
{
    return rm_names_find(with_uverbs, name) < 0 &&
           (rm_text_starts(name, "smi") ||
            (with_uverbs->count &&
             rm_sysfs_has(
                 root,
                 rm_sysfs_path("sys/class/infiniband/%s/device/infiniband_verbs", name).text)));
}

void rm_discover_nics(struct rm_host *host, const char *root)
{
    struct rm_names devices = { 0 }, with_uverbs = { 0 }, openable = { 0 };

    if (rm_sysfs_list(root, "sys/class/infiniband", &devices))
        list_uverbs(root, &with_uverbs, &openable);
    for (size_t i = 0; i < devices.count; i++)
        if (!is_smi(root, devices.items[i], &with_uverbs))
            add_device(host, root, devices.items[i],
                       rm_names_find(&openable, devices.items[i]) < 0);
    rm_names_clear(&devices);
    rm_names_clear(&with_uverbs);
    rm_names_clear(&openable);
    mark_management_cards(host, root);
    host->socket_interface = default_route(host, root);
    if (!host->socket_interface)
        host->socket_interface = first_plain_interface(host, root);
}
