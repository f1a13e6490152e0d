/* An expectation, and how far to trust it. */
#include <math.h>

#include "base/alloc.h"
#include "base/text.h"
#include "model/collective/collective_internal.h"

const char *const rm_collective_op_names[] = { "allreduce",     "alltoall", "allgather",
                                               "reducescatter", "sendrecv", NULL };

/* Shares of the expected bandwidth. */
struct trust {
    double slow, low, high;
};

/*
 * The spread of public results about the model, by size. 92% of the healthy points lie between
 * `low` and `high`. docs/reference/predictions.md gives the errors.
 */
static const struct {
    int64_t from_bytes;
    struct trust one_domain, verbs, other;
} by_size[] = {
    { 512 << 20, { 0.6, 0.9, 1.08 }, { 0.6, 0.85, 1.1 }, { 0.55, 0.65, 1.15 } },
    { 128 << 20, { 0.5, 0.85, 1.2 }, { 0.35, 0.6, 1.25 }, { 0.25, 0.45, 1.3 } },
    { 16 << 20, { 0.3, 0.65, 1.4 }, { 0.15, 0.5, 1.5 }, { 0.1, 0.25, 1.6 } },
    { 0, { NAN, 0.4, 1.7 }, { NAN, 0.2, 1.7 }, { NAN, 0.15, 2 } },
};

/* Where few results or none were at hand, the spread is at least this wide. */
static const struct trust unproven = { 0.55, 0.7, 1.2 }, doubtful = { 0.35, 0.5, 2 },
                          rough = { 0.2, 0.4, 1.9 };
static const struct trust by_detour[RM_SUPPOSE_COUNT] = {
    [RM_SUPPOSE_TCP] = { 0.01, 0.02, 2.2 },
    [RM_SUPPOSE_NO_GPUDIRECT] = { 0.2, 0.4, 1.5 },
    [RM_SUPPOSE_FAR_NIC] = { 0.1, 0.2, 1.5 },
};

double rm_collective_bus_factor(enum rm_collective_op op, int ranks)
{
    return op == RM_SENDRECV ? 1 : (op == RM_ALLREDUCE ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

/* Says why the public results do not cover this job, and sets the least spread. Else NULL. */
static const char *beyond_evidence(const struct rm_job_links *links, enum rm_collective_op op,
                                   const struct rm_expectation *e, struct trust *spread)
{
    *spread = links->detour ? by_detour[links->detour] : rough;
    if (links->detour)
        return "The data takes a slow path through the host, whose rate differs widely by machine.";
    if (links->job->host_memory)
        return "The model is of NCCL. For MPI in host memory it counts only the NICs.";
    if (!links->nvlink && links->per_node > 1)
        return "The model was not fitted to GPUs that share only PCIe, whose rate depends on the "
               "CPU.";
    if (links->nvlink && !links->switched && links->gpu->links < links->per_node - 1 &&
        e->limit == links->local_limit)
        return "The model was not fitted to GPUs that a partial mesh limits.";
    if (op == RM_ALLTOALL && links->domains > 1 && links->domain_ranks > links->per_node)
        return "The two public results of an all-to-all between racks differ by a factor of two.";
    *spread = doubtful;
    if (op == RM_SENDRECV)
        return "The rate of sendrecv depends on NCCL's channels to a peer, which differ by "
               "release.";
    if (op == RM_ALLTOALL && links->network && !links->network->verbs)
        return "The model was not fitted to an all-to-all on this network. One site reaches half "
               "of the prediction.";
    if (op == RM_ALLTOALL && links->domains > 32)
        return "An all-to-all this large depends on the fabric's upper tiers, which are unknown.";
    *spread = unproven;
    if (rm_text_equal(e->algorithm, "SHARP"))
        return "The model was not fitted to SHARP, and the switches may not offer it.";
    if (links->network && links->domains > links->network->most_domains)
        return "The model was fitted to jobs of fewer nodes on this network, and assumes a "
               "non-blocking fabric.";
    return NULL;
}

static void add_trust(const struct rm_job_links *links, enum rm_collective_op op,
                      int64_t size_bytes, struct rm_expectation *e)
{
    struct rm_expectation plain;
    struct trust trust, least;
    size_t row = 0;

    /* With many ranks, even a large buffer is sent in small parts. */
    while (size_bytes < by_size[row].from_bytes || (row < 2 && e->latency_s > e->time_s / 3))
        row++;
    trust = !links->network         ? by_size[row].one_domain
            : links->network->verbs ? by_size[row].verbs
                                    : by_size[row].other;
    if ((e->beyond = beyond_evidence(links, op, e, &least)))
        trust = (struct trust){ least.slow < trust.slow ? least.slow : trust.slow,
                                fmin(trust.low, least.low), fmax(trust.high, least.high) };

    /* A healthy site may lack NVLS and SHARP, and NCCL may not choose a tree over two domains. */
    rm_fastest_algorithm(links, op, (double)size_bytes, true, &plain);

    double surely = e->bus_bytes_per_s * fmin(e->time_s / plain.time_s, 1);

    e->slow_bytes_per_s = trust.slow * surely;
    e->low_bytes_per_s = trust.low * (links->domains > 1 ? surely : e->bus_bytes_per_s);
    e->high_bytes_per_s = trust.high * e->bus_bytes_per_s;
}

bool rm_collective_expect(const struct rm_collective_job *job, enum rm_collective_op op,
                          int64_t size_bytes, struct rm_expectation *out,
                          struct rm_findings *warnings, struct rm_error *err)
{
    struct rm_job_links links = { job, job->host_memory ? NULL : job->settings, warnings };

    if (size_bytes < 1)
        return rm_reject(err, "a size must be 1 byte or more");
    if (!rm_find_gpu_links(&links, err) || (links.domains > 1 && !rm_find_nic_links(&links, err)))
        return false;
    if (!(links.local_bytes_per_s > 1) || (links.network && !(links.rank_bytes_per_s > 1)))
        return rm_reject(err, "%s gives a link a rate of zero", job->host->source);
    rm_fastest_algorithm(&links, op, (double)size_bytes, false, out);
    out->bus_bytes_per_s =
        (double)size_bytes / out->time_s * rm_collective_bus_factor(op, links.ranks);
    out->size_bytes = size_bytes;
    out->ranks = links.ranks;
    out->domains = links.domains;
    out->nics = links.nics;
    out->gpu = links.gpu->name;
    out->local_link = isfinite(links.local_bytes_per_s) ? links.local_link : NULL;
    out->local_bytes_per_s = out->local_link ? links.local_bytes_per_s : NAN;
    out->network = links.network ? links.network->name : NULL;
    out->network_bytes_per_s = links.network ? links.network_bytes_per_s : NAN;
    out->measured_rates = links.measured;
    add_trust(&links, op, size_bytes, out);
    return true;
}
