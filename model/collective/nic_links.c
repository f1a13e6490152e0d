/* The NICs that a job's ranks use, and what their paths through the host leave of their rates. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/collective/collective_internal.h"
#include "topologies/description.h"
#include "topologies/nccl_conf.h"

/* These constants were fitted to public results: see docs/reference/predictions.md. */
static const struct rm_network_kind networks[] = {
    [RM_NET_IB] = { "InfiniBand", 0.965, 4e-6, 10, true },
    [RM_NET_ROCE] = { "RoCE", 0.935, 7e-6, 4, true },
    [RM_NET_EFA] = { "EFA", 0.92, 22e-6, 2, false },
    [RM_NET_SLINGSHOT] = { "Slingshot", 0.93, 4e-6, 512, false },
    [RM_NET_TCPX] = { "GPUDirect-TCPX", 0.93, 45e-6, 2, false },
};
static const struct rm_network_kind sockets = { "TCP", 0.9, 20e-6, 128, false };

/* The shares of a PCIe link that are payload: through a switch, and through host memory. */
static const double DIRECT_SHARE = 0.87, STAGED_SHARE = 0.4;

/*
 * Through a CPU, from NCCL's src/graph/topo.h: PCI_BW of a Gen3 x16 link, over INTEL_P2P_OVERHEAD.
 * NCCL charges that overhead on Intel's CPUs only, and this model on all.
 */
static const double CPU_SHARE = 12 / 15.75 / 1.2;

/* The most that one host moves: over TCP, between its sockets, and through its memory. */
static const double TCP_BYTES_PER_S = 4.5e9, FAR_BYTES_PER_S = 25e9, STAGED_BYTES_PER_S = 100e9;

/* A NIC's usual PCIe link, as a multiple of its port's rate; and the Gen5 x16 link to a Grace. */
static const double USUAL_LINK = 1.26, GRACE_BYTES_PER_S = 63e9;

/* What NCCL's proxy adds to the wire's latency. */
static const double PROXY_S = 2.5e-6;

/* A rank's traffic through one port. */
struct route {
    size_t gpu, nic;
    enum rm_supposed_fault detour;
    double bytes_per_s;
    const char *limit;
};

struct routes {
    struct route *items;
    size_t count;
};

/* The ports that a list names one by one, as "mlx5_0,mlx5_1" does; 0 if it may mean any number. */
static size_t count_named(const char *list)
{
    size_t count = 0;

    for (bool more = *list != '^'; more; count++) {
        size_t length = strcspn(list, ":,");

        if (!memchr(list, '_', length) || !strchr("0123456789", list[length - 1]))
            return 0;
        list += strcspn(list, ",");
        more = *list && *++list;
    }
    return count;
}

/* Marks the ports that NCCL may use. */
static void select_ports(const struct rm_job_links *links, bool *selected)
{
    const struct rm_host *host = links->job->host;
    const char *list = rm_variables_get(links->settings, "NCCL_IB_HCA");
    bool named = host->nic_count && host->nics[0].named, any = false;
    size_t rails = 0, kept = list && !named ? count_named(list) : 0;

    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];

        rails += rm_nic_is_usable(nic);
        selected[i] = list && nic->named && !nic->hidden && nic->state != RM_PORT_DOWN &&
                      nic->state != RM_PORT_INIT &&
                      rm_nccl_list_selects(list, nic->name, nic->port);
        any |= selected[i];
    }
    if (any)
        return;
    if (list && named)
        rm_warn_with(links->warnings, RM_ID_SETTING_IGNORED, "Correct the list, or unset it.",
                     "NCCL_IB_HCA=%.80s names no working NIC of this topology, so all of its rails "
                     "are counted. NCCL would fall back to TCP.",
                     list);
    else if (list)
        rm_warn_with(links->warnings, RM_ID_MACHINE_ASSUMED, "Give a topology that names its NICs.",
                     "NCCL_IB_HCA=%.80s is assumed to select %zu of the %zu rails.", list,
                     kept ? RM_MIN(kept, rails) : rails, rails);
    for (size_t i = 0, rail = 0; i < host->nic_count; i++)
        selected[i] = rm_nic_is_usable(&host->nics[i]) && (!kept || rail++ * kept % rails < kept);
}

/* NCCL knows no host bridges. To it a NIC on a GPU's own Grace CPU is as near as any can be. */
static enum rm_path distance(const struct rm_job_links *links, size_t gpu, size_t nic)
{
    const struct rm_host *host = links->job->host;
    const struct rm_slot *a = &host->gpus[gpu].slot, *b = &host->nics[nic].slot;
    enum rm_path path = rm_host_path(host, gpu, nic);

    if (links->c2c && rm_links_setting(links, "NCCL_NET_GDR_C2C", 1) && path != RM_PATH_PIX &&
        (path != RM_PATH_SYS || (a->numa >= 0 && a->numa == b->numa)))
        return RM_PATH_PXB;
    if (!path || (path > RM_PATH_PXB && path < RM_PATH_SYS &&
                  rm_findings_have(&host->warnings, RM_ID_TOPOLOGY_FLAT))) {
        rm_warn(
            links->warnings, RM_ID_PATHS_UNKNOWN,
            "The topology hides the paths between GPUs and NICs, so they are assumed to be near.");
        return RM_PATH_PXB;
    }
    if (path > RM_PATH_PXB && rm_host_is_close(host, gpu, nic))
        return RM_PATH_PXB;
    return path == RM_PATH_PHB ? RM_PATH_NODE : path;
}

static enum rm_supposed_fault detour_of(const struct rm_job_links *links, size_t gpu, size_t nic)
{
    const struct rm_host *host = links->job->host;

    /* Slingshot's blades have no PCIe switches, and their sites allow GPUDirect through the CPU. */
    enum rm_path usual =
        rm_nic_network(&host->nics[nic]) == RM_NET_SLINGSHOT ? RM_PATH_NODE : RM_PATH_PXB;
    enum rm_path path = distance(links, gpu, nic);
    const char *level = rm_variables_get(links->settings, "NCCL_NET_GDR_LEVEL");

    if ((path == RM_PATH_SYS &&
         !rm_host_same_socket(host, host->gpus[gpu].slot.numa, host->nics[nic].slot.numa)) ||
        links->job->fault == RM_SUPPOSE_FAR_NIC)
        return RM_SUPPOSE_FAR_NIC;
    return path > rm_nccl_path_level(level, usual) || host->nics[nic].gpudirect == RM_NO ||
                   links->gpu->no_peer_access || links->job->fault == RM_SUPPOSE_NO_GPUDIRECT
               ? RM_SUPPOSE_NO_GPUDIRECT
               : RM_SUPPOSE_NOTHING;
}

/* Adds a rank's routes to its nearest ports. Among equals the ranks take turns, as NCCL's do. */
static void add_routes(const struct rm_job_links *links, const bool *selected, size_t gpu,
                       struct routes *routes)
{
    const struct rm_host *host = links->job->host;
    size_t ports[RM_MAX_NICS], count = 0, turn = 0, equals = 0;
    enum rm_path nearest = RM_PATH_COUNT;

    for (size_t nic = 0; nic < host->nic_count; nic++) {
        enum rm_path path = selected[nic] ? distance(links, gpu, nic) : RM_PATH_COUNT;

        if (path < nearest)
            count = 0;
        if (selected[nic] && path <= nearest) {
            nearest = path;
            ports[count++] = nic;
        }
    }
    for (size_t other = 0; count && other < (size_t)links->per_node; other++) {
        equals += distance(links, other, ports[0]) == nearest;
        turn += distance(links, other, ports[0]) == nearest && other < gpu;
    }
    for (size_t i = 0; i < count; i++)
        if (count >= equals ? i * equals / count == turn : i == turn * count / equals)
            *RM_APPEND(routes->items, routes->count) = (struct route){
                .gpu = gpu, .nic = ports[i], .detour = detour_of(links, gpu, ports[i])
            };
}

/* The model's fit of one-way writes over a path class, else over the nearest class that it has. */
static const struct rm_path_fit *measured_path(const struct rm_job_links *links, enum rm_path path)
{
    const struct rm_model *model = links->job->model;
    const struct rm_path_fit *best = NULL;
    int best_score = -1;

    for (size_t i = 0; model && !model->software && i < model->path_count; i++) {
        const struct rm_path_fit *fit = &model->paths[i];
        bool gpu = rm_text_equal(fit->memory, "gpu");
        int score = (gpu != links->job->host_memory) * 2 * RM_PATH_COUNT +
                    (fit->path == path) * RM_PATH_COUNT + RM_PATH_COUNT - 1 - (int)fit->path;

        if ((gpu || rm_text_equal(fit->memory, "host")) && rm_text_equal(fit->op, "write") &&
            !fit->both_ways_summed && fit->bytes_per_s > 0 && score > best_score) {
            best = fit;
            best_score = score;
        }
    }
    return best;
}

static void cap(struct route *route, double bytes_per_s, const char *limit)
{
    if (bytes_per_s < route->bytes_per_s) {
        route->bytes_per_s = bytes_per_s;
        route->limit = limit;
    }
}

static bool is_below(const struct rm_host *host, const struct rm_slot *slot, int bridge)
{
    return rm_host_common_bridge(host, slot, &(struct rm_slot){ .bridge = bridge }) == bridge;
}

/* Whether the route uses a bridge's uplink. One that is staged in host memory uses all above it. */
static bool crosses(const struct rm_host *host, const struct route *route, int bridge)
{
    bool gpu = is_below(host, &host->gpus[route->gpu].slot, bridge);
    bool nic = is_below(host, rm_nic_gpu_slot(&host->nics[route->nic]), bridge);

    return route->detour ? gpu || nic : gpu != nic;
}

/* Caps a route at its equal part of each link that it shares with other routes. */
static void share_links(const struct rm_job_links *links, const struct routes *routes,
                        struct route *route, double port_bytes_per_s)
{
    static const char *const limits[RM_SUPPOSE_COUNT] = {
        [RM_SUPPOSE_NOTHING] = "PCIe to the NICs",
        [RM_SUPPOSE_NO_GPUDIRECT] = "host memory, without GPUDirect",
        [RM_SUPPOSE_FAR_NIC] = "the link between the sockets",
    };
    const struct rm_host *host = links->job->host;
    const struct rm_nic *nic = &host->nics[route->nic];
    const char *limit = limits[route->detour];
    bool by_cpu = distance(links, route->gpu, route->nic) > RM_PATH_PXB;
    double share = route->detour ? STAGED_SHARE : by_cpu ? CPU_SHARE : DIRECT_SHARE;
    double card = rm_slot_bytes_per_s(&nic->slot), of_port = 0, of_card = 0, of_gpu = 0, alike = 0;
    bool by_dma =
        nic->data_direct && !route->detour && rm_links_setting(links, "NCCL_IB_DATA_DIRECT", 1);

    for (const struct route *r = routes->items; r < routes->items + routes->count; r++) {
        of_port += r->nic == route->nic;
        of_card += rm_nic_same_card(&host->nics[r->nic], nic);
        of_gpu += r->gpu == route->gpu;
        alike += r->detour == route->detour;
    }
    route->bytes_per_s /= of_port;
    if (isnan(card))
        card = fmin(USUAL_LINK * port_bytes_per_s * of_card / of_port,
                    nic->data_direct ? GRACE_BYTES_PER_S : INFINITY);
    if (!by_dma)
        cap(route, share * card / of_card,
            nic->data_direct && !route->detour ? "PCIe, without data-direct" : limit);
    if (!links->c2c)
        cap(route, share * rm_links_gpu_pcie(links, route->gpu) / of_gpu, limit);
    if (route->detour)
        cap(route,
            (route->detour == RM_SUPPOSE_FAR_NIC ? FAR_BYTES_PER_S : STAGED_BYTES_PER_S) / alike,
            limit);
    for (int bridge = 0; !by_dma && bridge < (int)host->bridge_count; bridge++) {
        const struct rm_slot *uplink = &host->bridges[bridge].slot;
        double users = 0;

        if (!crosses(host, route, bridge) || (links->c2c && !is_below(host, &nic->slot, bridge)))
            continue;
        for (size_t i = 0; i < routes->count; i++)
            users += crosses(host, &routes->items[i], bridge);
        cap(route, share * rm_slot_bytes_per_s(uplink) / users,
            route->detour ? limit : "a PCIe switch's uplink");
    }
}

static bool rate_routes(struct rm_job_links *links, struct routes *routes, struct rm_error *err)
{
    const struct rm_collective_job *job = links->job;

    for (struct route *route = routes->items; route < routes->items + routes->count; route++) {
        const struct rm_nic *nic = &job->host->nics[route->nic];
        const struct rm_path_fit *fit = measured_path(
            links,
            job->host_memory ? RM_PATH_COUNT : rm_host_path(job->host, route->gpu, route->nic));
        double port = (nic->gbps > 0 ? nic->gbps : job->link_gbps) * 1e9 / 8;

        if (nic->software)
            return rm_reject(err, "%s is software RDMA, whose rate is unknown", nic->name);
        if (!(port > 0) && !fit)
            return rm_reject(err,
                             "%s gives no rate for %s; add the output of `ibstat`, or give "
                             "--link-gbps",
                             job->host->source, nic->name);
        port = port > 0 ? port : fit->bytes_per_s;
        route->bytes_per_s =
            fit ? fmin(port, fit->bytes_per_s) : links->network->payload_share * port;
        route->limit = "the NICs";
        if (job->slowest_nic_bytes_per_s > 0)
            cap(route, job->slowest_nic_bytes_per_s, "the slowest NIC");
        if (job->fault == RM_SUPPOSE_SLOW_RAIL)
            cap(route, route->bytes_per_s / 2, "the slowest NIC");
        links->nic_bytes_per_s = fmax(links->nic_bytes_per_s, port);
        links->measured |= fit != NULL;
        if (fit && fit->latency_ns > 0)
            links->hop_s = PROXY_S + fit->latency_ns / 2e9;
        if (!job->host_memory)
            share_links(links, routes, route, port);
        else
            cap(route, DIRECT_SHARE * rm_slot_bytes_per_s(&nic->slot), "PCIe to the NICs");
    }
    return true;
}

/* Keeps one route for each port: a ring enters a host by the GPU that is nearest to its NIC. */
static struct routes entrances(const struct rm_job_links *links, const struct routes *all)
{
    struct routes kept = { 0 };

    for (const struct route *route = all->items; route < all->items + all->count; route++) {
        size_t i = 0;

        while (i < kept.count && kept.items[i].nic != route->nic)
            i++;
        if (i == kept.count)
            *RM_APPEND(kept.items, kept.count) = *route;
        else if (distance(links, route->gpu, route->nic) <
                 distance(links, kept.items[i].gpu, route->nic))
            kept.items[i] = *route;
    }
    return kept;
}

/* Every channel carries an equal part, so NCCL leaves out ports that would slow the others. */
static double host_rate(struct rm_job_links *links, const struct routes *routes)
{
    double best = 0;

    for (const struct route *route = routes->items; route < routes->items + routes->count;
         route++) {
        int as_fast = 0;

        for (size_t i = 0; i < routes->count; i++)
            as_fast += routes->items[i].bytes_per_s >= route->bytes_per_s;
        if (as_fast * route->bytes_per_s > best) {
            best = as_fast * route->bytes_per_s;
            links->nics = as_fast;
            links->detour = route->detour;
            links->network_limit = route->limit;
        }
    }
    return best;
}

/* Sets the slowest rank's rate when no GPU relays for another. */
static void find_slowest_rank(struct rm_job_links *links, const struct routes *routes)
{
    for (size_t i = 0; i < routes->count; i++) {
        double sum = 0;

        for (size_t j = 0; j < routes->count; j++)
            sum += routes->items[j].gpu == routes->items[i].gpu ? routes->items[j].bytes_per_s : 0;
        links->rank_bytes_per_s = fmin(links->rank_bytes_per_s, sum);
    }
}

static struct routes find_routes(const struct rm_job_links *links)
{
    const struct rm_collective_job *job = links->job;
    bool selected[RM_MAX_NICS], taken = false;
    struct routes routes = { 0 };

    select_ports(links, selected);
    for (size_t nic = 0; job->fault == RM_SUPPOSE_ONE_NIC && nic < job->host->nic_count; nic++) {
        selected[nic] &= !taken;
        taken |= selected[nic];
    }

    /* An MPI rank has one NIC. */
    for (size_t nic = 0; job->host_memory && nic < job->host->nic_count; nic++)
        if (selected[nic] && routes.count < (size_t)links->per_node)
            RM_APPEND(routes.items, routes.count)->nic = nic;
    for (size_t gpu = 0; !job->host_memory && gpu < (size_t)links->per_node; gpu++)
        add_routes(links, selected, gpu, &routes);
    return routes;
}

static bool uses_sockets(const struct rm_job_links *links)
{
    const char *net = rm_variables_get(links->settings, "NCCL_NET");

    return links->job->fault == RM_SUPPOSE_TCP || (net && strcasecmp(net, "Socket") == 0) ||
           (links->network->verbs && rm_links_setting(links, "NCCL_IB_DISABLE", 0));
}

static bool use_routes(struct rm_job_links *links, struct routes *all, bool in_group,
                       struct rm_error *err)
{
    struct routes rings = entrances(links, all);
    bool rated = rate_routes(links, &rings, err) && rate_routes(links, all, err);

    if (rated) {
        links->network_bytes_per_s = host_rate(links, &rings);
        links->rank_bytes_per_s = links->network_bytes_per_s / links->per_node;
        links->relays = links->nvlink && !links->detour && !in_group && !links->job->routing &&
                        !rm_links_setting(links, "NCCL_PXN_DISABLE", links->gpu->generation->xgmi);
        if (!links->relays && !links->job->host_memory)
            find_slowest_rank(links, all);

        /* A group cannot enter a host through the GPUs of another. */
        if (in_group)
            links->network_bytes_per_s = links->rank_bytes_per_s * links->per_node;
    }
    free(rings.items);
    return rated;
}

static void fill_rails(struct rm_job_links *links)
{
    const struct rm_host *host = links->job->host;
    double rails = 0, port = links->nic_bytes_per_s;

    for (size_t i = 0; i < host->nic_count; i++)
        rails += host->nics[i].role == RM_ROLE_FABRIC;
    rails = fmin(rails, ceil(rails / (double)host->gpu_count) * links->per_node);
    links->network_bytes_per_s =
        fmax(links->network_bytes_per_s, links->network->payload_share * port * rails);
    links->rank_bytes_per_s = links->network_bytes_per_s / links->per_node;
    links->nics = (int)rails;
    links->detour = RM_SUPPOSE_NOTHING;
}

bool rm_find_nic_links(struct rm_job_links *links, struct rm_error *err)
{
    const struct rm_host *host = links->job->host;
    int own = links->per_node;
    bool found = true;

    links->per_node = RM_MAX(own, RM_MIN(links->job->host_ranks, (int)host->gpu_count));

    struct routes routes = find_routes(links);

    links->network = &networks[routes.count ? rm_nic_network(&host->nics[routes.items[0].nic]) : 0];
    if (uses_sockets(links))
        links->network = &sockets;
    links->hop_s = links->network->hop_s;
    links->infiniband = links->network == &networks[RM_NET_IB];
    if (links->network == &sockets) {
        double port = routes.count ? host->nics[routes.items[0].nic].gbps * 1e9 / 8 : NAN;

        links->network_bytes_per_s = fmin(TCP_BYTES_PER_S, sockets.payload_share * port);
        links->rank_bytes_per_s = links->network_bytes_per_s / links->per_node;
        links->nics = 1;
        links->detour = RM_SUPPOSE_TCP;
        links->network_limit = "TCP";
    } else {
        found =
            routes.count
                ? use_routes(links, &routes, own < links->per_node, err)
                : rm_reject(err, "%s has no working rail; in a description, add them as nics=8x400",
                            host->source);
    }
    if (found && links->job->full_rails)
        fill_rails(links);
    if (links->job->fabric_share > 0 && links->job->fabric_share < 1) {
        links->network_bytes_per_s *= links->job->fabric_share;
        links->rank_bytes_per_s *= links->job->fabric_share;
        links->network_limit = "the fabric's uplinks";
    }
    links->network_bytes_per_s *= links->domain_ranks / links->per_node;
    links->nics = (links->nics * own + links->per_node - 1) / links->per_node;
    links->per_node = own;
    free(routes.items);
    return found;
}
