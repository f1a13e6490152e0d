#include "planner/budget/nccl_host.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "topologies/nccl_conf.h"

enum { MAX_LOCAL_RANKS = 256 };

/* NCCL's own figures, in GB/s: a Gen5 x16 link, and a typical hop between sockets. */
static const double gen5_gb_per_s = 48, socket_gb_per_s = 16;

static bool contains_any(const char *text, const char *const *words)
{
    for (; text && *words; words++)
        if (strcasestr(text, *words))
            return true;
    return false;
}

static bool gpu_is(const struct rm_host *host, const char *const *models)
{
    return host->gpu_count && contains_any(host->gpus[0].model, models);
}

static bool is_hopper_or_later(const struct rm_gpu *gpu)
{
    static const char *const later[] = { "H100", "H200", "H800",  "H20",   "B100", "B200",
                                         "B300", "sm_9", "sm_10", "sm_12", NULL };
    static const char *const earlier[] = { "P100", "V100", "T4",   "A10",  "A30",  "A40", "A800",
                                           "L4",   "RTX",  "sm_6", "sm_7", "sm_8", NULL };

    if (rm_gpu_has_c2c(gpu) || contains_any(gpu->model, later))
        return true;
    /* For an unlisted model, assume Hopper or later unless its link is slower than PCIe Gen5. */
    return !contains_any(gpu->model, earlier) && !(gpu->slot.max_gt_per_s < 32);
}

/* Whether the CPU is a Grace. Its GPU is on C2C, so every NIC of that CPU counts as near. */
static bool is_grace(const struct rm_tally *tally)
{
    return tally->grid.domain_nodes > 1 ||
           (tally->host->gpu_count && rm_gpu_has_c2c(&tally->host->gpus[0]));
}

/* NCCL_NET_GDR_C2C came with 2.26, and is on by default from 2.27. */
static bool sends_over_c2c(struct rm_tally *tally)
{
    return is_grace(tally) && tally->nccl_release >= RM_RELEASE(2, 26) &&
           rm_setting_int(tally, "NCCL_NET_GDR_C2C", tally->nccl_release >= RM_RELEASE(2, 27), 0,
                          1);
}

/* Which of NCCL_NET_FORCE_MERGE's semicolon-separated lists names a port; or -1. */
static int forced_device(const char *lists, const struct rm_nic *nic)
{
    for (int number = 0; lists && *lists; number++) {
        size_t length = strcspn(lists, ";");
        char *list = rm_format("=%.*s", (int)length, lists);
        bool named = length && rm_nccl_list_selects(list, nic->name, nic->port);

        free(list);
        if (named)
            return number;
        lists += length + (lists[length] == ';');
    }
    return -1;
}

static bool merges(struct rm_tally *tally, const struct rm_nic *a, const struct rm_nic *b)
{
    if (tally->nccl_release < RM_RELEASE(2, 20) ||
        !rm_setting_int(tally, "NCCL_IB_MERGE_NICS", 1, 0, 1) || a->layer != b->layer)
        return false;
    if (tally->nccl_release < RM_RELEASE(2, 24))
        return rm_nic_same_card(a, b);

    const char *forced = rm_setting(tally, "NCCL_NET_FORCE_MERGE");
    enum rm_path level = rm_nccl_path_level(rm_setting(tally, "NCCL_NET_MERGE_LEVEL"), RM_PATH_NVL);
    enum rm_path path = rm_host_slot_path(tally->host, &a->slot, &b->slot);

    if (forced_device(forced, a) >= 0 || forced_device(forced, b) >= 0)
        return forced_device(forced, a) == forced_device(forced, b);
    return level != RM_PATH_UNKNOWN &&
           (rm_nic_same_card(a, b) || (path != RM_PATH_UNKNOWN && path <= level));
}

static void add_port(struct rm_tally *tally, struct rm_nccl_host *view, size_t port)
{
    const struct rm_nic *nics = tally->host->nics;
    struct rm_nccl_device *device = view->devices, *end = device + view->device_count;

    while (device < end && (device->port_count == RM_NCCL_MAX_MERGED ||
                            !merges(tally, &nics[device->ports[0]], &nics[port])))
        device++;
    if (device < end)
        rm_tally_note(tally, "NCCL merges NICs here (the ports of one card, by default), and each "
                             "port carries the merged NIC's whole count.");
    else if (view->device_count < RM_NCCL_MAX_DEVICES)
        view->device_count++;
    else
        return;
    device->ports[device->port_count++] = port;
}

static void find_devices(struct rm_tally *tally, struct rm_nccl_host *view)
{
    const char *list = rm_setting(tally, "NCCL_IB_HCA");

    for (size_t i = 0; list && i < tally->host->nic_count; i++) {
        const struct rm_nic *nic = &tally->host->nics[i];

        if (nic->named && !nic->hidden && nic->state != RM_PORT_DOWN &&
            nic->state != RM_PORT_INIT && rm_nccl_list_selects(list, nic->name, nic->port))
            add_port(tally, view, i);
    }
    if (view->device_count)
        return;
    if (list && !tally->host->nics[tally->placement->rails[0]].named)
        rm_tally_note(tally, "The topology does not name its NICs, so NCCL_IB_HCA is taken to "
                             "select all of the rails.");
    else if (list)
        rm_warn_with(
            tally->warnings, RM_ID_SETTING_IGNORED, "Correct the list, or unset it.",
            "NCCL_IB_HCA=%.80s names no working NIC of this topology, so the budget counts the "
            "plan's NICs.",
            list);
    for (size_t i = 0; i < tally->placement->rail_count; i++)
        add_port(tally, view, tally->placement->rails[i]);
}

/* A PCIe rate as NCCL rounds it, in GB/s. */
static double pcie_gb_per_s(double bytes_per_s)
{
    const struct rm_slot gen5 = {
        .lanes = 16, .max_lanes = 16, .gt_per_s = 32, .max_gt_per_s = 32
    };

    return round(10 * bytes_per_s * gen5_gb_per_s / rm_slot_bytes_per_s(&gen5)) / 10;
}

/* On such a machine NCCL sees the paths. In a VM that hides them, it does not either. */
static bool paths_are_unpublished(const struct rm_host *host)
{
    return host->machine && !host->name && !host->overlay;
}

/* GPUs and NICs are taken to pair up in order, as on an HGX board. */
static enum rm_path assumed_path(const struct rm_host *host, size_t gpu, size_t nic)
{
    size_t pairs = RM_MIN(host->gpu_count, host->nic_count);

    return gpu * pairs / host->gpu_count == nic * pairs / host->nic_count ? RM_PATH_PIX
                                                                          : RM_PATH_NODE;
}

static struct rm_nccl_route route_to(struct rm_tally *tally, int gpu,
                                     const struct rm_nccl_device *device)
{
    const struct rm_host *host = tally->host;
    struct rm_nccl_route route = { 0 };
    double pcie = 0;

    for (int i = 0; i < device->port_count; i++) {
        const struct rm_nic *nic = &host->nics[device->ports[i]];
        double link = gpu < 0 ? NAN : rm_host_path_bytes_per_s(host, (size_t)gpu, device->ports[i]);

        link = pcie_gb_per_s(link);
        pcie = i ? fmax(pcie, link) : link;
        route.gb_per_s += nic->gbps > 0 ? nic->gbps / 8 : link > 0 ? link : gen5_gb_per_s;
        if (!(nic->gbps > 0))
            rm_tally_note(
                tally,
                "The topology gives no port rate: the PCIe link's rate is used, or else 400 Gb/s.");
    }
    route.path = gpu < 0 ? RM_PATH_UNKNOWN : rm_host_path(host, (size_t)gpu, device->ports[0]);
    if (gpu >= 0 && !route.path && paths_are_unpublished(host))
        route.path = assumed_path(host, (size_t)gpu, device->ports[0]);
    /* NCCL does not model host bridges, so PHB and NODE are the same to it. */
    if (route.path == RM_PATH_PHB)
        route.path = RM_PATH_NODE;
    route.gb_per_s = fmin(route.gb_per_s, pcie);
    if (route.path == RM_PATH_SYS)
        route.gb_per_s = fmin(route.gb_per_s, socket_gb_per_s);
    return route;
}

static void find_routes(struct rm_tally *tally, struct rm_nccl_host *view)
{
    enum rm_path nearness = sends_over_c2c(tally) ? RM_PATH_NODE : RM_PATH_PXB;
    enum rm_path gpudirect_level =
        rm_nccl_path_level(rm_setting(tally, "NCCL_NET_GDR_LEVEL"), nearness);

    for (int rank = 0; rank < tally->grid.per_node; rank++) {
        for (int i = 0; i < view->device_count; i++) {
            struct rm_nccl_route *route = &view->ranks[rank].routes[i];
            bool has_gpudirect = tally->host->nics[view->devices[i].ports[0]].gpudirect != RM_NO;

            *route = route_to(tally, tally->placement->ranks[rank].gpu, &view->devices[i]);
            route->gpudirect = has_gpudirect && route->path && route->path <= gpudirect_level;
            route->near = route->path && route->path <= nearness;
            view->flush_opens |= has_gpudirect;
            /* Data crosses a PCIe switch but its flag takes C2C and could arrive first. */
            view->flush_is_used |= is_grace(tally) && route->path && route->path <= RM_PATH_PXB;
        }
    }
    if (rm_setting_int(tally, "NCCL_GDR_FLUSH_DISABLE", 0, 0, 1))
        view->flush_opens = false;
    view->flush_is_used |=
        !view->hopper || tally->rccl || rm_setting_int(tally, "NCCL_NET_FORCE_FLUSH", 0, 0, 1);
}

static void check_transport(struct rm_tally *tally, const struct rm_nic *nic)
{
    static const char *const plugin_folders[] = { "sharp", "aws-ofi", "ofi-nccl", "/gib/", NULL };
    const char *plugin = rm_setting(tally, "NCCL_NET_PLUGIN"), *net = rm_setting(tally, "NCCL_NET");
    const char *machine = rm_or_empty(tally->host->machine);
    const char *non_verbs = rm_non_verbs_fabric(tally->host, nic);

    if (non_verbs) {
        tally->uncertain = true;
        rm_warn(tally->warnings, RM_ID_NCCL_PLUGIN,
                "On %s, NCCL needs an external network plug-in and opens no RC QPs. The counts "
                "are those of NCCL's own verbs transport on a machine of this shape.",
                non_verbs);
    } else if ((plugin && strcasecmp(plugin, "none") != 0) || (net && strcasecmp(net, "IB") != 0) ||
               (!plugin && !net &&
                contains_any(rm_variables_get(&tally->job->variables, "LD_LIBRARY_PATH"),
                             plugin_folders))) {
        rm_warn(tally->warnings, RM_ID_NCCL_PLUGIN,
                "%s points to an external NCCL network plug-in. The counts are those of NCCL's "
                "own verbs transport, and the plug-in's may differ.",
                plugin ? "NCCL_NET_PLUGIN"
                : net  ? "NCCL_NET"
                       : "LD_LIBRARY_PATH");
    } else if (!plugin && !net && !tally->rccl && rm_text_starts(machine, "azure-")) {
        rm_tally_note(tally, "Azure's images install an external NCCL network plug-in, whose "
                             "counts may differ; NCCL_NET_PLUGIN=none turns it off.");
    }
}

static bool uses_verbs(struct rm_tally *tally)
{
    const char *net = rm_setting(tally, "NCCL_NET");
    const struct rm_nic *rail = &tally->host->nics[tally->placement->rails[0]];

    if ((rm_non_verbs_fabric(tally->host, rail) ||
         !rm_setting_int(tally, "NCCL_IB_DISABLE", 0, 0, 1)) &&
        !(net && strcasecmp(net, "Socket") == 0))
        return true;
    rm_warn_with(tally->warnings, RM_ID_NO_RDMA, "Unset NCCL_IB_DISABLE and NCCL_NET.",
                 "These settings put NCCL on TCP: it opens no QPs, and is far slower.");
    return false;
}

static void note_assumptions(struct rm_tally *tally)
{
    const struct rm_rank *first = &tally->placement->ranks[0];

    if (first->gpu < 0)
        rm_tally_note(tally, "These ranks have no GPU, which NCCL needs: each counts as a GPU "
                             "without NVLink. For an MPI job, use --stack ucx.");
    else if (first->path == RM_PATH_UNKNOWN && first->nic_count &&
             paths_are_unpublished(tally->host))
        rm_tally_note(
            tally,
            "This machine's paths are not published, so each GPU is assumed to have a near NIC.");
    else if (first->path == RM_PATH_UNKNOWN && first->nic_count)
        rm_tally_note(tally, "The paths from GPUs to NICs are unknown, so no GPU relays for "
                             "another (PXN). A topology file gives NCCL and railmap the paths.");
    else if (rm_is_rack_tray(tally->host) && tally->grid.domain_nodes == 1 &&
             !tally->job->nvlink_domain_gpus)
        rm_tally_note(tally,
                      "This host looks like a tray of an NVLink rack, and is counted as if NVLink "
                      "ended there. If it spans the rack, add --nvlink-domain 72.");
    else if (rm_nvlink_assumed(tally->host))
        rm_tally_note(tally,
                      "The topology says nothing of NVLink, and all GPUs are assumed to have "
                      "it. If they do not, add --env NCCL_PXN_DISABLE=1.");
}

static struct rm_nccl_host *create(struct rm_tally *tally)
{
    static const char *const blackwell[] = { "B100", "B200", "B300", "sm_10", NULL };
    const struct rm_host *host = tally->host;
    size_t ranks = (size_t)RM_MIN(tally->grid.per_node, MAX_LOCAL_RANKS);
    struct rm_nccl_host *view = rm_alloc(1, sizeof(*view) + ranks * sizeof(*view->ranks));

    if (tally->grid.per_node > MAX_LOCAL_RANKS) {
        tally->uncounted = true;
        rm_warn_with(tally->warnings, RM_ID_NO_RULES, "For an MPI job, use --stack ucx.",
                     "NCCL takes one rank for each GPU, and not %d on a host.",
                     tally->grid.per_node);
        return view;
    }
    if (!uses_verbs(tally))
        return view;
    view->hopper = !host->gpu_count || is_hopper_or_later(&host->gpus[0]);
    view->blackwell = gpu_is(host, blackwell);
    view->grace = is_grace(tally);
    view->qps_per_connection = rm_setting_int(tally, "NCCL_IB_QPS_PER_CONNECTION", 1, 1, 128);
    view->peer_to_peer =
        !rm_setting_int(tally, "NCCL_P2P_DISABLE", 0, 0, 1) &&
        rm_nccl_path_level(rm_setting(tally, "NCCL_P2P_LEVEL"), RM_PATH_NVL) != RM_PATH_UNKNOWN;
    find_devices(tally, view);
    find_routes(tally, view);
    if (view->device_count)
        check_transport(tally, &host->nics[view->devices[0].ports[0]]);
    note_assumptions(tally);
    return view;
}

/* Compares by bandwidth, then by path class. Positive if `a` is better. */
static int compare_routes(const struct rm_nccl_route *a, const struct rm_nccl_route *b)
{
    if (a->gb_per_s != b->gb_per_s)
        return a->gb_per_s > b->gb_per_s ? 1 : -1;
    return (int)b->path - (int)a->path;
}

/* Counts the group's local ranks that tie for the best route to a device, and sets `best`. */
static int nearest_ranks(const struct rm_nccl_host *view, const struct rm_comm *comm, int device,
                         const struct rm_nccl_route **best)
{
    int count = 0;

    *best = &view->ranks[comm->local[0]].routes[device];
    for (int i = 0; i < comm->local_count; i++) {
        const struct rm_nccl_route *route = &view->ranks[comm->local[i]].routes[device];
        int order = compare_routes(route, *best);

        count = order > 0 ? 1 : count + (order == 0);
        if (order > 0)
            *best = route;
    }
    return RM_MAX(count, 1);
}

int rm_mirror_bits(int value, int power_of_two)
{
    int mirror = 0;

    for (int low = 1, high = power_of_two / 2; high; low *= 2, high /= 2)
        mirror |= value & low ? high : 0;
    return mirror;
}

static int devices_per_gpu(struct rm_tally *tally, int devices, int gpus)
{
    const char *policy =
        tally->nccl_release >= RM_RELEASE(2, 28) ? rm_setting(tally, "NCCL_NETDEVS_POLICY") : NULL;
    long most = policy && strncasecmp(policy, "MAX:", 4) == 0 ? strtol(policy + 4, NULL, 10) : 0;

    if (policy && strcasecmp(policy, "ALL") == 0)
        return devices;
    return (int)(most > 0 ? RM_MIN(most, devices) : rm_divide_up(devices, gpus));
}

/* The rank's route to a device. A GPU far from the device may use that of a near one (PXN). */
static struct rm_nccl_route usable_route(const struct rm_tally *tally, const struct rm_comm *comm,
                                         int local, int device)
{
    const struct rm_nccl_host *view = tally->nccl;
    struct rm_nccl_route route = view->ranks[local].routes[device];

    for (int i = 0; view->pxn && !route.near && i < comm->local_count; i++) {
        const struct rm_nccl_route *other = &view->ranks[comm->local[i]].routes[device];

        /* Routes never have the class PHB otherwise, and it sorts as NCCL's PXN does. */
        if (other->near && other->gpudirect && rm_nccl_nvlinks(tally, local, comm->local[i]))
            return (struct rm_nccl_route){ RM_PATH_PHB, other->gb_per_s };
    }
    return route;
}

/* Lists the devices that tie for the rank's best route, and sets the rank's rate. */
static int best_devices(struct rm_tally *tally, const struct rm_comm *comm, int local, int *tied)
{
    struct rm_nccl_rank *rank = &tally->nccl->ranks[local];
    struct rm_nccl_route fastest = { 0 };
    bool has_near = false;
    int count = 0;

    for (int device = 0; device < tally->nccl->device_count; device++)
        has_near |= rank->routes[device].near;
    for (int device = 0; device < tally->nccl->device_count; device++) {
        struct rm_nccl_route route =
            has_near ? rank->routes[device] : usable_route(tally, comm, local, device);
        int order = device ? compare_routes(&route, &fastest) : 1;

        if (order > 0) {
            fastest = route;
            count = 0;
        }
        if (order >= 0)
            tied[count++] = device;
    }
    rank->gb_per_s = fastest.gb_per_s;
    return RM_MAX(count, 1);
}

static void choose_devices(struct rm_tally *tally, const struct rm_comm *comm, int local)
{
    struct rm_nccl_rank *rank = &tally->nccl->ranks[local];
    int tied[RM_NCCL_MAX_DEVICES] = { 0 }, gpu = tally->placement->ranks[local].gpu;
    int count = best_devices(tally, comm, local, tied);
    const struct rm_nccl_route *best;
    int sharers = nearest_ranks(tally->nccl, comm, tied[0], &best);

    /* Where the paths are unknown, all of the host's GPUs are taken to divide the NICs evenly. */
    if (best->path == RM_PATH_UNKNOWN)
        sharers = RM_MAX(tally->grid.per_node, 1);

    int start = (gpu < 0 ? local : gpu) % sharers;

    if ((count & (count - 1)) == 0)
        start = rm_mirror_bits(start, count);
    rank->device_count = devices_per_gpu(tally, count, sharers);
    for (int i = 0; i < rank->device_count; i++)
        rank->devices[i] = tied[(start + i) % count];

    double link = gpu < 0 || tally->nccl->grace
                      ? NAN
                      : pcie_gb_per_s(rm_slot_bytes_per_s(&tally->host->gpus[gpu].slot));

    rank->needed_devices = (int)fmax(fmin(rank->device_count, ceil(link / rank->gb_per_s)), 1);
}

/* Of the ranks nearest to a device, returns the one that uses it on the lowest channel; or -1. */
static int find_owner(const struct rm_nccl_host *view, const struct rm_comm *comm, int device)
{
    const struct rm_nccl_route *best;

    nearest_ranks(view, comm, device, &best);
    for (int nic_index = 0; nic_index < view->device_count; nic_index++) {
        for (int i = 0; i < comm->local_count; i++) {
            const struct rm_nccl_rank *rank = &view->ranks[comm->local[i]];

            if (nic_index < rank->device_count && rank->devices[nic_index] == device &&
                compare_routes(&rank->routes[device], best) == 0)
                return comm->local[i];
        }
    }
    return -1;
}

/* RCCL turns PXN on only for large communicators of recent GPUs (rccl_wrap.cc). */
static bool has_pxn(struct rm_tally *tally, const struct rm_comm *comm)
{
    static const char *const gfx942[] = { "MI30", "MI32", "gfx942", NULL };
    static const char *const gfx950[] = { "MI35", "gfx950", NULL };
    bool preset = !tally->rccl || (tally->nccl_release >= RM_RELEASE(2, 27) &&
                                   ((comm->size >= 64 && gpu_is(tally->host, gfx942)) ||
                                    (comm->size >= 32 && gpu_is(tally->host, gfx950))));

    return !rm_setting_int(tally, "NCCL_PXN_DISABLE", !preset, 0, 1);
}

const struct rm_nccl_host *rm_nccl_host_for(struct rm_tally *tally, const struct rm_comm *comm)
{
    if (!comm->remote)
        return NULL;
    if (!tally->nccl)
        tally->nccl = create(tally);
    if (!tally->nccl->device_count)
        return NULL;
    tally->nccl->pxn = has_pxn(tally, comm);
    for (int i = 0; i < comm->local_count; i++)
        choose_devices(tally, comm, comm->local[i]);
    for (int device = 0; device < tally->nccl->device_count; device++)
        tally->nccl->owners[device] = find_owner(tally->nccl, comm, device);
    return tally->nccl;
}

int rm_nccl_nvlinks(const struct rm_tally *tally, int rank, int other_rank)
{
    const struct rm_rank *ranks = tally->placement->ranks;

    return tally->nccl->peer_to_peer
               ? rm_rank_nvlinks(tally->host, &ranks[rank], &ranks[other_rank])
               : 0;
}
