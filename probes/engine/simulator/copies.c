/* Copies between a host's GPUs, and between a GPU and host memory. */
#include <math.h>

#include "probes/engine/simulator/simulator_internal.h"

static const double nvlink_bytes_per_s = 20.5e9, unstated_bytes_per_s = 25e9;
static const double far_share = 0.75, through_host_share = 0.45, device_bytes_per_s = 1.3e12;
static const double nvlink_ns = 2200, pcie_ns = 3500, far_ns = 400, through_host_ns = 14000;

struct way {
    double bytes_per_s, latency_ns;
};

static struct way over_pcie(const struct rm_world *world, const struct rm_slot *gpu, int numa)
{
    double bytes_per_s = rm_sim_pcie_bytes_per_s(gpu);
    struct way way = { isfinite(bytes_per_s) ? bytes_per_s : unstated_bytes_per_s, pcie_ns };

    if (!world->uniform_paths && numa >= 0 && gpu->numa >= 0 && numa != gpu->numa) {
        way.bytes_per_s *= far_share;
        way.latency_ns += far_ns;
    }
    return way;
}

static struct way between_gpus(const struct rm_world *world, struct rm_copy *copy)
{
    const struct rm_sim_host *host = &world->hosts[copy->host];
    const struct rm_gpu *gpus = host->truth->gpus;
    int from = copy->from.index, to = copy->to.index;
    int links = rm_host_nvlinks(host->truth, (size_t)from, (size_t)to);
    struct way pcie = over_pcie(world, &gpus[from].slot, gpus[to].slot.numa), way = pcie;

    copy->peer_access = RM_YES;
    if (from == to)
        return (struct way){ device_bytes_per_s, nvlink_ns };
    if (links > 0)
        way = (struct way){ links * nvlink_bytes_per_s, nvlink_ns };
    for (size_t i = 0; i < host->gpu_pair_count; i++) {
        const struct rm_sim_gpu_pair *pair = &host->gpu_pairs[i];

        if ((pair->one != from || pair->other != to) && (pair->one != to || pair->other != from))
            continue;
        if (pair->no_peer_access) {
            copy->peer_access = RM_NO;
            way = (struct way){ pcie.bytes_per_s * through_host_share, through_host_ns };
        }
        way.bytes_per_s *= pair->factor;
    }
    return way;
}

void rm_sim_copy(struct rm_world *world, struct rm_copy *copy)
{
    const struct rm_gpu *gpus = world->hosts[copy->host].truth->gpus;
    double size = (double)copy->size_bytes;
    struct way way;

    if (copy->from.kind == copy->to.kind)
        way = between_gpus(world, copy);
    else if (copy->from.kind == RM_MEMORY_GPU)
        way = over_pcie(world, &gpus[copy->from.index].slot, copy->to.index);
    else
        way = over_pcie(world, &gpus[copy->to.index].slot, copy->from.index);
    copy->latency_ns = rm_sim_noisy(world, way.latency_ns + 1e9 * size / way.bytes_per_s);
    copy->bytes_per_s = 1e9 * size / copy->latency_ns;
}
