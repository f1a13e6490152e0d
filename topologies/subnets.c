#include "topologies/subnets.h"

#include "base/alloc.h"
#include "base/text.h"

/* A port that is down or has no subnet manager may belong to any subnet. */
enum kind { NOT_COUNTED, UNKNOWN_SUBNET, MAJOR, MINOR, KIND_COUNT };

struct census {
    enum kind kinds[RM_MAX_NICS];
    size_t counts[KIND_COUNT];
};

static bool is_counted(const struct rm_nic *nic)
{
    return nic->role == RM_ROLE_FABRIC && nic->layer == RM_LAYER_INFINIBAND;
}

static size_t ports_in(const struct rm_host *host, const char *subnet)
{
    size_t count = 0;

    for (size_t i = 0; i < host->nic_count; i++)
        count += is_counted(&host->nics[i]) && rm_text_equal(host->nics[i].subnet, subnet);
    return count;
}

/* A minor subnet has at most half the ports of the largest, and is no plane with ports down. */
static void take_census(const struct rm_host *host, struct census *census)
{
    size_t largest = 0, unknown = 0;

    for (size_t i = 0; i < host->nic_count; i++) {
        if (is_counted(&host->nics[i]) && host->nics[i].subnet)
            largest = RM_MAX(largest, ports_in(host, host->nics[i].subnet));
        else
            unknown += is_counted(&host->nics[i]);
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        if (!is_counted(&host->nics[i]))
            continue;

        size_t size = ports_in(host, host->nics[i].subnet);
        bool minor = 2 * size <= largest + unknown && size + unknown < largest;

        census->kinds[i] = !host->nics[i].subnet ? UNKNOWN_SUBNET : minor ? MINOR : MAJOR;
        census->counts[census->kinds[i]]++;
    }
}

static size_t close_ports(const struct rm_host *host, const struct census *census, size_t gpu,
                          enum kind kind)
{
    size_t count = 0;

    for (size_t i = 0; i < host->nic_count; i++)
        count += census->kinds[i] == kind && rm_host_is_close(host, gpu, i);
    return count;
}

/*
 * A rail that is cabled to the storage fabric is in a minor subnet too, but it leaves a gap: its
 * GPU has fewer rails than others or, where no switch shows its GPU, the rails do not divide
 * evenly.
 */
bool rm_is_on_second_fabric(const struct rm_host *host, size_t nic)
{
    struct census census = { 0 };
    size_t most = 0, fewest = SIZE_MAX, gpus = host->gpu_count;

    if (!host->nics[nic].subnet || !gpus)
        return false;
    take_census(host, &census);

    size_t rails = census.counts[MAJOR] + census.counts[UNKNOWN_SUBNET];

    /* Where each rail has a subnet of its own, the largest subnet is not the rails'. */
    if (census.kinds[nic] != MINOR || rails <= census.counts[MINOR])
        return false;
    for (size_t gpu = 0; gpu < gpus; gpu++) {
        size_t major = close_ports(host, &census, gpu, MAJOR);

        most = RM_MAX(most, major);
        if (rm_host_is_close(host, gpu, nic))
            fewest = RM_MIN(fewest, major + close_ports(host, &census, gpu, UNKNOWN_SUBNET));
    }
    if (fewest != SIZE_MAX)
        return fewest && fewest >= most;
    return rails % gpus == 0 || gpus % rails == 0;
}
