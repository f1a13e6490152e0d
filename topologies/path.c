#include <math.h>

#include "topologies/host.h"

const char *const rm_path_names[] = { "", "NVL", "PIX", "PXB", "PHB", "NODE", "SYS", NULL };

const char *rm_path_name(enum rm_path path)
{
    return path == RM_PATH_UNKNOWN ? "unknown" : rm_path_names[path];
}

/* A bridge's index is above its parent's, so climb from the higher index until the two meet. */
int rm_host_common_bridge(const struct rm_host *host, const struct rm_slot *a,
                          const struct rm_slot *b)
{
    int left = a->bridge, right = b->bridge;

    while (left != right && left >= 0 && right >= 0) {
        if (left > right)
            left = host->bridges[left].slot.bridge;
        else
            right = host->bridges[right].slot.bridge;
    }
    return left == right ? left : -1;
}

static bool has_host_bridge(const struct rm_host *host, const struct rm_slot *slot)
{
    for (int at = slot->bridge; at >= 0; at = host->bridges[at].slot.bridge)
        if (!host->bridges[at].is_switch)
            return true;
    return false;
}

enum rm_path rm_host_slot_path(const struct rm_host *host, const struct rm_slot *a,
                               const struct rm_slot *b)
{
    int common = rm_host_common_bridge(host, a, b);
    bool placed = a->numa >= 0 && b->numa >= 0;

    if (common >= 0 && host->bridges[common].is_switch)
        return a->bridge == common && b->bridge == common ? RM_PATH_PIX : RM_PATH_PXB;
    if (placed && a->numa != b->numa)
        return RM_PATH_SYS;
    if (host->paths_hidden)
        return RM_PATH_UNKNOWN;
    if (common >= 0)
        return RM_PATH_PHB;
    if (!placed)
        return RM_PATH_UNKNOWN;

    /* NCCL's files omit host bridges, and call any path within one NUMA node PHB. */
    bool by_nccl = a->pci && b->pci && !has_host_bridge(host, a) && !has_host_bridge(host, b);

    return by_nccl ? RM_PATH_PHB : RM_PATH_NODE;
}

const struct rm_slot *rm_nic_gpu_slot(const struct rm_nic *nic)
{
    return nic->dma.pci ? &nic->dma : &nic->slot;
}

enum rm_path rm_host_path(const struct rm_host *host, size_t gpu, size_t nic)
{
    enum rm_path stated = host->nics[nic].stated_paths[gpu];

    return stated
               ? stated
               : rm_host_slot_path(host, &host->gpus[gpu].slot, rm_nic_gpu_slot(&host->nics[nic]));
}

bool rm_host_is_close(const struct rm_host *host, size_t gpu, size_t nic)
{
    enum rm_path path = rm_host_path(host, gpu, nic);

    /* A DMA function is on a GPU's switch, even where it is not known on which. */
    if (host->nics[nic].data_direct && !host->nics[nic].dma.pci)
        return path != RM_PATH_SYS;
    return path == RM_PATH_PIX || path == RM_PATH_PXB;
}

int rm_host_nvlinks(const struct rm_host *host, size_t gpu, size_t other_gpu)
{
    return host->gpus[gpu].nvlinks[other_gpu];
}

enum rm_path rm_host_gpu_path(const struct rm_host *host, size_t gpu, size_t other_gpu)
{
    enum rm_path stated = host->gpus[gpu].stated_paths[other_gpu];

    if (rm_host_nvlinks(host, gpu, other_gpu))
        return RM_PATH_NVL;
    if (stated)
        return stated;
    return rm_host_slot_path(host, &host->gpus[gpu].slot, &host->gpus[other_gpu].slot);
}

double rm_slot_bytes_per_s(const struct rm_slot *slot)
{
    int lanes = slot->lanes > 0 ? slot->lanes : slot->max_lanes;
    double gt_per_s = slot->gt_per_s > 0 ? slot->gt_per_s : slot->max_gt_per_s;

    if (lanes <= 0 || !(gt_per_s > 0))
        return slot->stated_bytes_per_s;

    /* The line codes: 8b/10b, then 128b/130b from PCIe 3, and flits from PCIe 6. */
    double payload = gt_per_s < 8 ? 0.8 : gt_per_s < 64 ? 128.0 / 130 : 242.0 / 256;

    return lanes * gt_per_s * 1e9 * payload / 8;
}

/* The narrowest known link on the way up to the bridge `top`. */
static double narrowest_below(const struct rm_host *host, const struct rm_slot *slot, int top)
{
    double narrowest = rm_slot_bytes_per_s(slot);

    for (int at = slot->bridge; at >= 0 && at != top; at = host->bridges[at].slot.bridge)
        narrowest = fmin(narrowest, rm_slot_bytes_per_s(&host->bridges[at].slot));
    return narrowest;
}

double rm_host_path_bytes_per_s(const struct rm_host *host, size_t gpu, size_t nic)
{
    const struct rm_slot *a = &host->gpus[gpu].slot, *b = rm_nic_gpu_slot(&host->nics[nic]);
    int common = rm_host_common_bridge(host, a, b);
    bool by_switch = common >= 0 && host->bridges[common].is_switch;

    /* A DMA function and its switch are inside the NIC, so no link lies between them. */
    if (host->nics[nic].data_direct && (by_switch || !host->nics[nic].dma.pci))
        return by_switch ? narrowest_below(host, a, common) : NAN;
    if (rm_gpu_has_c2c(&host->gpus[gpu]) && !by_switch)
        return narrowest_below(host, b, common);
    return fmin(narrowest_below(host, a, common), narrowest_below(host, b, common));
}
