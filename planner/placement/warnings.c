/* Warnings about problems that even the best placement on this host cannot avoid. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "planner/placement/placement_internal.h"

/* A link that carries this share of its demand is not reported as a bottleneck. */
static const double ENOUGH = 0.9;

static const struct rm_nic *main_nic(const struct rm_placing *placing, const struct rm_rank *rank)
{
    return rank->nic_count ? &placing->host->nics[rank->nics[0]] : NULL;
}

static bool stays_on_socket(const struct rm_placing *placing, const struct rm_rank *rank)
{
    return rm_host_same_socket(placing->host, rank->numa, main_nic(placing, rank)->slot.numa);
}

static bool crosses_sockets(const struct rm_placing *placing, const struct rm_rank *rank)
{
    return rank->path == RM_PATH_SYS && !stays_on_socket(placing, rank);
}

static bool crosses_nodes(const struct rm_placing *placing, const struct rm_rank *rank)
{
    return rank->gpu >= 0 && rank->path == RM_PATH_SYS && stays_on_socket(placing, rank);
}

static bool is_past_gpudirect(const struct rm_placing *placing, const struct rm_rank *rank)
{
    if (rank->gpu < 0)
        return false;

    enum rm_path farthest =
        rm_gpu_has_c2c(&placing->host->gpus[rank->gpu]) ? RM_PATH_NODE : RM_PATH_PXB;

    return rank->path > farthest && main_nic(placing, rank)->gpudirect != RM_NO;
}

static bool lacks_gpudirect(const struct rm_placing *placing, const struct rm_rank *rank)
{
    return rank->gpu >= 0 && rank->nic_count && main_nic(placing, rank)->gpudirect == RM_NO;
}

static bool has_unknown_path(const struct rm_placing *placing, const struct rm_rank *rank)
{
    return rank->nic_count && rank->path == RM_PATH_UNKNOWN && !placing->groups &&
           placing->placement->rail_count > 1;
}

static bool has_unknown_function(const struct rm_placing *placing, const struct rm_rank *rank)
{
    const struct rm_nic *nic = main_nic(placing, rank);

    return rank->gpu >= 0 && nic && nic->data_direct && !nic->dma.pci;
}

static bool has_far_cores(const struct rm_placing *placing, const struct rm_rank *rank)
{
    (void)placing;
    return rank->numa >= 0 && rank->memory_numa >= 0 && rank->numa != rank->memory_numa;
}

static bool has_unknown_node(const struct rm_placing *placing, const struct rm_rank *rank)
{
    return rank->gpu >= 0 && rank->numa < 0 && placing->host->numa_count > 1;
}

static const struct rank_check {
    enum rm_finding_id id;
    bool (*applies)(const struct rm_placing *placing, const struct rm_rank *rank);
    const char *message, *remedy; /* a NULL remedy means the finding's usual one */
} rank_checks[] = {
    { RM_ID_CROSS_SOCKET, crosses_sockets, "traffic to the NIC crosses between sockets (SYS)." },
    { RM_ID_CROSS_NUMA, crosses_nodes,
      "traffic to the NIC crosses NUMA nodes within a socket (SYS)." },
    { RM_ID_NO_GPUDIRECT, is_past_gpudirect,
      "the path from GPU to NIC passes through a CPU, so by default NCCL stages data in host "
      "memory.",
      "Measure that path with `railmap-probe bandwidth`; if it is fast, raise "
      "NCCL_NET_GDR_LEVEL." },
    { RM_ID_NO_GPUDIRECT, lacks_gpudirect, "the NIC cannot reach GPU memory, so data is staged.",
      "Load nvidia-peermem, or use a kernel and driver with dma-buf; see `railmap doctor`." },
    { RM_ID_PATHS_UNKNOWN, has_unknown_path,
      "the path to the NIC is unknown, so the NICs were simply divided evenly." },
    { RM_ID_PATHS_UNKNOWN, has_unknown_function,
      "the NIC's data-direct function is unidentified, so it may be on another GPU's switch.",
      "Use a libmlx5 and a kernel with data-direct, or plan from a snapshot that root took." },
    { RM_ID_CPUS_FAR, has_far_cores,
      "the GPU's NUMA node has no free core, so a farther one is used." },
    { RM_ID_NUMA_UNKNOWN, has_unknown_node,
      "the GPU's NUMA node is unknown, so cores were assigned in bus order." },
};

static void check_ranks(const struct rm_placing *placing, const struct rank_check *check)
{
    struct rm_placement *placement = placing->placement;
    hwloc_bitmap_t ranks = rm_allocated(hwloc_bitmap_alloc());
    char *list = NULL;

    for (unsigned i = 0; i < placement->rank_count; i++)
        if (check->applies(placing, &placement->ranks[i]))
            hwloc_bitmap_set(ranks, i);
    if (hwloc_bitmap_list_asprintf(&list, ranks) > 0)
        rm_warn_with(&placement->warnings, check->id, check->remedy, "Rank%s %s: %s",
                     rm_plural((size_t)hwloc_bitmap_weight(ranks)), list, check->message);
    free(list);
    hwloc_bitmap_free(ranks);
}

static void check_ports(const struct rm_placing *placing)
{
    const struct rm_host *host = placing->host;
    struct rm_findings *warnings = &placing->placement->warnings;

    for (size_t i = 0; i < host->nic_count; i++)
        if (host->nics[i].role == RM_ROLE_FABRIC && !rm_nic_is_usable(&host->nics[i]))
            rm_warn_with(
                warnings, RM_ID_PORT_DOWN,
                host->nics[i].state == RM_PORT_INIT
                    ? "Check that a subnet manager runs. Until then, rails may not line up "
                      "with other hosts'."
                    : "Check its cable and switch port. Until then, rails may not line up with "
                      "other hosts'.",
                "%s is %s, so no rank uses it.", rm_host_nic_label(host, i),
                host->nics[i].state == RM_PORT_INIT ? "not active yet" : "down");
    if (placing->placement->rail_count == 0)
        rm_warn(warnings, RM_ID_NO_NIC,
                "The topology has no usable RDMA NIC, so only cores and memory are placed.");
}

static void check_rates(const struct rm_placing *placing)
{
    struct rm_placement *placement = placing->placement;
    const struct rm_nic *nics = placing->host->nics;
    double fastest = 0;

    for (size_t i = 0; i < placement->rail_count; i++)
        fastest = fmax(fastest, nics[placement->rails[i]].gbps);
    for (size_t i = 0; i < placement->rail_count; i++)
        if (nics[placement->rails[i]].gbps < fastest)
            rm_warn(&placement->warnings, RM_ID_PORT_RATE,
                    "%s runs at %g Gb/s, but another rail runs at %g.",
                    rm_host_nic_label(placing->host, placement->rails[i]),
                    nics[placement->rails[i]].gbps, fastest);
}

static bool is_below(const struct rm_host *host, const struct rm_slot *slot, int bridge)
{
    for (int above = slot->bridge; above >= 0; above = host->bridges[above].slot.bridge)
        if (above == bridge)
            return true;
    return false;
}

/* The link above a switch carries every route that has exactly one end below it. */
static void check_switch(const struct rm_placing *placing, int bridge)
{
    const struct rm_host *host = placing->host;
    struct rm_placement *placement = placing->placement;
    const struct rm_slot *uplink = &host->bridges[bridge].slot;
    double capacity = rm_slot_bytes_per_s(uplink), demand = 0;
    size_t routes = 0;

    for (size_t i = 0; i < placement->rank_count; i++) {
        const struct rm_rank *rank = &placement->ranks[i];
        bool gpu_below = rank->gpu >= 0 && is_below(host, &host->gpus[rank->gpu].slot, bridge);
        const struct rm_nic *nic = main_nic(placing, rank);

        if (!nic || isnan(rank->bytes_per_s) || has_unknown_function(placing, rank))
            continue;
        if (gpu_below !=
            is_below(host, rank->gpu >= 0 ? rm_nic_gpu_slot(nic) : &nic->slot, bridge)) {
            demand += rank->bytes_per_s / rank->nic_sharers;
            routes++;
        }
    }
    if (routes > 1 && capacity < ENOUGH * demand)
        rm_warn_with(
            &placement->warnings, RM_ID_SHARED_UPLINK,
            "Expect less from those ranks together than apart; `railmap-probe rails` measures "
            "how much.",
            "%zu ranks share the link above PCIe switch %s, which carries %s of the %s that "
            "they could send.",
            routes, uplink->pci ? uplink->pci : "(no address)", rm_show_gbps(capacity).text,
            rm_show_gbps(demand).text);
}

/* Warns once for each card, at its first rail. */
static void check_card(const struct rm_placing *placing, size_t rail)
{
    struct rm_placement *placement = placing->placement;
    const struct rm_nic *nic = &placing->host->nics[placement->rails[rail]];
    double capacity = rm_slot_bytes_per_s(&nic->slot), demand = 0;
    size_t ports = 0;

    for (size_t i = 0; i < placement->rail_count; i++) {
        const struct rm_nic *other = &placing->host->nics[placement->rails[i]];

        if (!rm_nic_same_card(nic, other))
            continue;
        if (i < rail)
            return;
        demand += other->gbps * 1e9 / 8;
        ports++;
    }
    if (ports > 1 && !nic->data_direct && capacity < ENOUGH * demand)
        rm_warn_with(
            &placement->warnings, RM_ID_SHARED_UPLINK,
            "Count the card as one rail of its PCIe link's rate.",
            "The %zu ports on the card of %s share one PCIe link, which carries %s of their %s.",
            ports, nic->name, rm_show_gbps(capacity).text, rm_show_gbps(demand).text);
}

static void check_route_width(const struct rm_placing *placing, const struct rm_rank *rank)
{
    const struct rm_nic *nic = main_nic(placing, rank);

    if (nic && rank->bytes_per_s < ENOUGH * nic->gbps * 1e9 / 8)
        rm_warn(&placing->placement->warnings, RM_ID_NARROW_UPLINK,
                "A PCIe link on the path to %s carries %s, and the port %.0f Gb/s.",
                rm_host_nic_label(placing->host, rank->nics[0]),
                rm_show_gbps(rank->bytes_per_s).text, nic->gbps);
}

void rm_place_warnings(struct rm_placing *placing)
{
    const struct rm_host *host = placing->host;
    struct rm_placement *placement = placing->placement;

    check_ports(placing);
    check_rates(placing);
    for (size_t i = 0; i < RM_COUNT(rank_checks); i++)
        check_ranks(placing, &rank_checks[i]);
    for (size_t i = 0; i < placement->rank_count; i++)
        check_route_width(placing, &placement->ranks[i]);
    for (size_t i = 0; i < placement->rail_count; i++)
        check_card(placing, i);
    for (size_t i = 0; i < host->bridge_count; i++)
        if (host->bridges[i].is_switch)
            check_switch(placing, (int)i);
    if (placing->groups)
        rm_warn(&placement->warnings, RM_ID_GROUPS_INFERRED,
                "The host hides its PCI tree, so NICs and cores follow groups inferred from "
                "measurements. NCCL is not told about these groups.");
}
