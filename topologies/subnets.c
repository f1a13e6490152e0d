/*
 * A subnet is a GID prefix and a subnet manager's LID. A port is on a second fabric if its subnet
 * is smaller than the largest, even with the inactive ports that could belong to it, if most ports
 * are in larger subnets, and if the rails are complete without it. So equal planes, rails with a
 * subnet each, and a miscabled rail all stay rails.
 */
#include "topologies/subnets.h"

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"

/* A host that shows no GPU is assumed to be built for this many. */
enum { USUAL_GPUS = 8 };

const char rm_second_fabric_reason[] = "on a different InfiniBand subnet from the rails";

/* A port that is down or has no subnet manager may belong to any subnet. */
enum kind { NOT_COUNTED, UNKNOWN_SUBNET, MAJOR, MINOR, KIND_COUNT };

struct census {
    enum kind kinds[RM_MAX_NICS];
    size_t counts[KIND_COUNT], largest;
};

static bool is_counted(const struct rm_nic *nic)
{
    return nic->role == RM_ROLE_FABRIC && nic->layer == RM_LAYER_INFINIBAND;
}

static size_t ports_in(const struct rm_host *host, const char *subnet)
{
    size_t count = 0;

    for (size_t i = 0; i < host->nic_count; i++)
        count +=
            (is_counted(&host->nics[i]) || host->nics[i].role_reason == rm_second_fabric_reason) &&
            rm_text_equal(host->nics[i].subnet, subnet);
    return count;
}

static size_t close_ports(const struct rm_host *host, const struct census *census, size_t gpu,
                          enum kind kind)
{
    size_t count = 0;

    for (size_t i = 0; i < host->nic_count; i++)
        count += census->kinds[i] == kind && rm_host_is_close(host, gpu, i);
    return count;
}

/* A subnet is minor if it stays smaller than the largest when given `spare` more ports. */
static void classify(const struct rm_host *host, struct census *census, size_t largest,
                     size_t spare)
{
    census->counts[UNKNOWN_SUBNET] = census->counts[MAJOR] = census->counts[MINOR] = 0;
    for (size_t i = 0; i < host->nic_count; i++) {
        if (!is_counted(&host->nics[i]))
            continue;

        size_t size = ports_in(host, host->nics[i].subnet);
        bool minor = size < census->largest && size + spare < largest;

        census->kinds[i] = !host->nics[i].subnet ? UNKNOWN_SUBNET : minor ? MINOR : MAJOR;
        census->counts[census->kinds[i]]++;
    }
}

/* An inactive port counts for the largest subnet if its GPU has none there, and else for any. */
static void take_census(const struct rm_host *host, struct census *census)
{
    size_t owed = 0;

    for (size_t i = 0; i < host->nic_count; i++)
        if (is_counted(&host->nics[i]) && host->nics[i].subnet)
            census->largest = RM_MAX(census->largest, ports_in(host, host->nics[i].subnet));
    classify(host, census, census->largest, 0);
    for (size_t gpu = 0; gpu < host->gpu_count && owed < census->counts[UNKNOWN_SUBNET]; gpu++)
        owed += !close_ports(host, census, gpu, MAJOR) &&
                close_ports(host, census, gpu, UNKNOWN_SUBNET);
    classify(host, census, census->largest + owed, census->counts[UNKNOWN_SUBNET] - owed);
}

/*
 * A rail that is cabled to the storage fabric is in a minor subnet too, but it leaves a gap: its
 * GPU has fewer rails than others or, where no switch shows its GPU, the rails do not divide
 * evenly.
 */
bool rm_is_on_second_fabric(const struct rm_host *host, size_t nic)
{
    struct census census = { 0 };
    size_t most = 0, fewest = SIZE_MAX, gpus = host->gpu_count ? host->gpu_count : USUAL_GPUS;

    if (!host->nics[nic].subnet)
        return false;
    take_census(host, &census);

    size_t rails = census.counts[MAJOR] + census.counts[UNKNOWN_SUBNET];

    /* Where each rail has a subnet of its own, the largest subnet is not the rails'. */
    if (census.kinds[nic] != MINOR || rails <= census.counts[MINOR])
        return false;
    for (size_t gpu = 0; gpu < host->gpu_count; gpu++) {
        size_t major = close_ports(host, &census, gpu, MAJOR);

        most = RM_MAX(most, major);
        if (rm_host_is_close(host, gpu, nic))
            fewest = RM_MIN(fewest, major + close_ports(host, &census, gpu, UNKNOWN_SUBNET));
    }
    if (fewest != SIZE_MAX)
        return fewest && fewest >= most;
    return rails % gpus == 0 || gpus % rails == 0 || census.counts[MAJOR] % gpus == 0;
}

/* A second fabric with over half the ports of the first may be a plane that has lost a NIC. */
static bool may_be_a_rail(const struct rm_host *host, const struct census *census,
                          const struct rm_nic *nic)
{
    size_t largest = census->largest + census->counts[UNKNOWN_SUBNET];

    return nic->subnet && (is_counted(nic) || (nic->role_reason == rm_second_fabric_reason &&
                                               2 * ports_in(host, nic->subnet) > largest));
}

/*
 * Whether each rail has its own subnet, or the subnets are planes: equal but for inactive ports.
 * A subnet with a card for every GPU leaves the other cards free to be for storage.
 */
static bool is_regular(const struct rm_host *host, const struct census *census, size_t subnets)
{
    size_t gpus = host->gpu_count, ports = subnets * census->largest, cards = 0;
    const struct rm_nic *last = NULL;

    for (const struct rm_nic *nic = host->nics; nic < host->nics + host->nic_count; nic++) {
        if (is_counted(nic) && nic->subnet) {
            cards += !last || !rm_nic_same_card(last, nic);
            last = nic;
        }
    }
    if (ports > census->counts[MAJOR] + census->counts[MINOR] + census->counts[UNKNOWN_SUBNET])
        return false;
    return census->largest == 1 || !gpus || cards <= RM_MAX(gpus, census->largest) ||
           (census->largest < gpus && ports % gpus == 0);
}

void rm_warn_of_subnets(struct rm_host *host)
{
    struct census census = { 0 };
    struct rm_names subnets = { 0 };
    struct rm_buffer text = { 0 };
    size_t visible = 0;

    take_census(host, &census);
    for (size_t i = 0; i < host->nic_count; i++)
        if (may_be_a_rail(host, &census, &host->nics[i]))
            rm_names_add(&subnets, host->nics[i].subnet);
    for (size_t at = 0; at < subnets.count; at++) {
        size_t listed = 0;

        for (size_t i = 0; i < host->nic_count; i++) {
            const struct rm_nic *nic = &host->nics[i];

            if (nic->hidden || !may_be_a_rail(host, &census, nic) ||
                !rm_text_equal(nic->subnet, subnets.items[at]))
                continue;
            if (!listed++)
                rm_buffer_printf(&text, "%s%s has", visible++ ? "; " : "", nic->subnet);
            rm_buffer_printf(&text, "%s %s%s", listed > 1 ? "," : "", rm_host_nic_label(host, i),
                             is_counted(nic) ? "" : " (left out)");
        }
    }
    if (visible > 1 && !is_regular(host, &census, subnets.count))
        rm_warn(&host->warnings, RM_ID_RAIL_SUBNETS,
                "The ports that may be rails are on different InfiniBand subnets: %s.", text.text);
    rm_buffer_clear(&text);
    rm_names_clear(&subnets);
}
