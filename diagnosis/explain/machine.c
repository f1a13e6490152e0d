/*
 * Works out a job's machine from the inputs.
 *
 * What they leave open comes from the commonest host with that GPU, in topologies/gpu_kinds.c.
 * Beside that likely machine it keeps the least one: the known ports, or a single port, at
 * LEAST_GBPS, and trays that share no NVLink. No host is usual for a PCIe card, so across nodes its
 * result cannot pass until an input gives the network.
 */
#include "diagnosis/explain/explain_internal.h"
#include "topologies/builder.h"
#include "topologies/description.h"
#include "topologies/gpu_kinds.h"

/* The slowest port that hosts with NVLink are built with. Those with PCIe cards may have any. */
enum { LEAST_GBPS = 100 };

/* A host's working rails. Unknown is 0, NaN or NULL. */
struct rails {
    int count;
    double gbps; /* of the slowest */
    const char *network;
    bool uneven;
};

/* Where a network's usual host differs from the GPU's: AWS's p4d and p5, and Google's A3 Mega. */
static const struct {
    const char *gpu;
    struct rails rails;
} usual_by_network[] = {
    { "A100", { 4, 100, "efa" } },
    { "H100", { 32, 100, "efa" } },
    { "H100", { 8, 200, "tcpx" } },
};

static struct rails usual_rails(const struct rm_gpu_kind *kind, const char *network)
{
    for (size_t i = 0; kind && i < RM_COUNT(usual_by_network); i++)
        if (rm_text_equal(kind->name, usual_by_network[i].gpu) &&
            rm_text_equal(network, usual_by_network[i].rails.network))
            return usual_by_network[i].rails;
    return (struct rails){ kind ? kind->usual_nics : 0, kind ? kind->usual_gbps : 0 };
}

bool rm_explain_keeps_apart(const struct rm_host *stated)
{
    return stated && stated->nic_count && !stated->nics->named && stated->nics->gbps > 0;
}

static struct rails rails_of(const struct rm_host *host)
{
    struct rails rails = { .gbps = NAN };

    for (size_t i = 0; host && i < host->nic_count; i++) {
        if (rm_nic_is_usable(&host->nics[i])) {
            rails.count++;
            rails.uneven |= fabs(rails.gbps - host->nics[i].gbps) > 0;
            rails.gbps = fmin(rails.gbps, host->nics[i].gbps);
            rails.network = rm_network_names[rm_nic_network(&host->nics[i])];
        }
    }
    return rails;
}

static bool is_described(const struct rm_explanation *why)
{
    return why->options.host && rm_text_starts(why->options.host->source, RM_DESCRIPTION_SOURCE);
}

const struct rm_host *rm_explained_host(const struct rm_explanation *why)
{
    return rm_explain_keeps_apart(why->options.host) ? why->options.host : why->host;
}

/* The ports that carry the first host's traffic. With a list of NICs, the host may have more. */
static struct rails rails_in_logs(const struct rm_audit *audit)
{
    struct rails rails = { 0, NAN, audit->network };

    for (size_t i = 0; i < audit->port_count; i++) {
        if (audit->ports[i].gpus && rm_text_equal(audit->ports[i].host, audit->ports->host)) {
            rails.count++;
            rails.gbps = fmin(rails.gbps, audit->ports[i].gbps);
        }
    }
    return rails;
}

const char *rm_describe_machine(struct rm_explanation *why, const struct rm_host *host)
{
    const struct rm_gpu_kind *kind = host->gpu_count ? rm_gpu_kind_of(host->gpus->model) : NULL;
    struct rails rails = rails_of(host);
    struct rm_buffer text = { 0 };

    if (host->gpu_count)
        rm_buffer_printf(&text, "%zu %s%sGPU%s and ", host->gpu_count, kind ? kind->name : "",
                         kind ? " " : "", rm_plural(host->gpu_count));
    rm_buffer_printf(&text, "%d rail%s", rails.count, rm_plural((size_t)rails.count));
    if (rails.gbps > 0)
        rm_buffer_printf(&text, " of %g Gb/s%s", rails.gbps, rails.uneven ? " or more" : "");

    const char *kept = rm_names_keep(&why->strings, text.text);

    rm_buffer_clear(&text);
    return kept;
}

static struct rm_host *described(struct rm_explanation *why, const struct rm_gpu_kind *kind,
                                 int gpus, struct rails rails, struct rm_error *err)
{
    return rm_host_described(rm_phrase(why, "gpus=%dx%s,nics=%dx%g,network=%s", gpus, kind->name,
                                       rails.count, rails.gbps,
                                       rails.network ? rails.network : "ib"),
                             err);
}

static struct rm_host *filled_in(const struct rm_host *known, const char *model, double gbps)
{
    struct rm_host *host = rm_host_copy(known);

    for (size_t i = 0; i < host->gpu_count; i++)
        if (!rm_gpu_kind_of(host->gpus[i].model))
            host->gpus[i].model = rm_names_keep(&host->strings, model);
    for (size_t i = 0; i < host->nic_count; i++)
        if (isnan(host->nics[i].gbps))
            host->nics[i].gbps = gbps;
    return host;
}

/* Sets the rails that the job probably has, and the least that it may have. */
static void guess_rails(const struct rm_explanation *why, const struct rm_gpu_kind *kind, int gpus,
                        struct rails *likely, struct rails *least)
{
    struct rails logged = rails_in_logs(&why->audit), usual = usual_rails(kind, logged.network);

    *least = rails_of(rm_explained_host(why));
    least->network = logged.network ? logged.network : least->network;
    if (isnan(least->gbps))
        least->gbps = why->options.link_gbps > 0 ? why->options.link_gbps : logged.gbps;
    *likely = *least;
    if (!least->count) {
        least->count = RM_MAX(logged.count, 1);
        likely->count = usual.count ? RM_MAX(usual.count * gpus / kind->usual_gpus, 1) : 1;
        if (logged.count &&
            (logged.count >= likely->count || !rm_variables_find(&why->settings, "NCCL_IB_HCA")))
            likely->count = logged.count;
    }
    if (isnan(least->gbps)) {
        least->gbps = usual.count ? LEAST_GBPS : 1;
        likely->gbps = usual.count ? usual.gbps : LEAST_GBPS;
        if (likely->count == 2 * usual.count) /* the usual cards, with two ports each */
            likely->gbps = fmax(likely->gbps / 2, LEAST_GBPS);
    }
}

/* Reports missing NVLinks or another GPU model. The expectation would follow either silently. */
static void check_gpus(struct rm_explanation *why, const struct rm_host *host, const char *printed)
{
    const struct rm_gpu_kind *kind = rm_gpu_kind_of(host->gpus->model),
                             *other = rm_gpu_kind_of(printed);
    struct rm_finding finding = rm_finding_of(RM_ID_NVLINK);
    int links = 0;

    for (size_t i = 1; i < host->gpu_count; i++)
        links = RM_MAX(links, rm_host_nvlinks(host, 0, i));
    /* Boards of four GPUs or fewer divide the links among them. A description is not checked. */
    if (kind && kind->usual_nvlink > 0 && host->nvlinks_known && !is_described(why) &&
        host->gpu_count > 1 && links < (host->gpu_count > 4 ? kind->links : 1) &&
        !rm_findings_have(&why->findings, RM_ID_NVLINK)) {
        finding.evidence = host->source;
        rm_findings_addf(&why->findings, finding,
                         "The topology has %d NVLinks between GPUs, where the %s has %d.", links,
                         kind->name, kind->links);
    }
    if (kind && other && (kind->generation != other->generation || kind->links != other->links)) {
        finding = rm_finding_of(RM_ID_TOPOLOGY_INCONSISTENT);
        finding.severity = RM_SEVERITY_UNKNOWN;
        finding.message = rm_phrase(why, "The benchmark ran on the %s, but %s has the %s.",
                                    other->name, host->source, kind->name);
        rm_findings_add_once(&why->findings, &finding);
    }
}

/* Where NVLink may span trays and no input says whether it does, it is taken to join the rack. */
static void span_trays(struct rm_job_machine *machine, const struct rm_explanation *why,
                       const struct rm_gpu_kind *kind, int gpus)
{
    const struct rm_host *known = rm_explained_host(why);
    int stated = why->options.nvlink_domain_gpus        ? why->options.nvlink_domain_gpus
                 : why->audit.nvlink_domain_gpus > gpus ? why->audit.nvlink_domain_gpus
                                                        : 0;

    machine->job.nvlink_domain_gpus = machine->least.nvlink_domain_gpus = stated;
    if (stated || (known && known->nvlink_domain_gpus > 0) || machine->job.nodes == 1 || !kind ||
        kind->usual_nvlink <= kind->usual_gpus)
        return;
    machine->rack_assumed = true;
    machine->job.nvlink_domain_gpus = kind->usual_nvlink / kind->usual_gpus * gpus;
    machine->least.nvlink_domain_gpus = gpus;
}

bool rm_job_machine_find(struct rm_job_machine *machine, struct rm_explanation *why,
                         const char *gpu_model, int ranks, int nodes, struct rm_error *err)
{
    const struct rm_host *known = rm_explained_host(why);
    int gpus = known ? (int)known->gpu_count : 0;
    const char *model =
        gpus && (!gpu_model || rm_gpu_kind_of(known->gpus->model)) ? known->gpus->model : gpu_model;
    const struct rm_gpu_kind *kind = rm_gpu_kind_of(model);
    bool laid_out = gpus > 0;
    struct rails likely, least;

    *machine = (struct rm_job_machine){ 0 };
    if (!kind && gpus > 1)
        kind = rm_gpu_kind_with_links(rm_host_nvlinks(known, 0, 1));
    if (!gpus && !kind) {
        rm_explain_wants(why, RM_COLLECT_MATRIX);
        return model ? rm_reject(err, "the GPU model %.60s is not known", model)
                     : rm_reject(err, "no input names the GPUs");
    }
    gpus = gpus ? gpus : ranks > 0 && nodes > 0 ? (ranks - 1) / nodes + 1 : kind->usual_gpus;
    if (ranks > 0 && nodes <= 0 && gpus) {
        nodes = (ranks - 1) / gpus + 1;
        rm_warn_with(&why->warnings, RM_ID_MACHINE_ASSUMED, "If not, give --nodes.",
                     "%d ranks are assumed to be on %d node%s.", ranks, nodes,
                     rm_plural((size_t)nodes));
    }
    if (nodes <= 0 || !gpus) {
        rm_explain_wants(why, "the job's size, as --nodes N");
        return rm_reject(err, "no input gives the job's size");
    }
    guess_rails(why, kind, gpus, &likely, &least);
    if (laid_out && (nodes == 1 || known->nic_count || !kind)) {
        machine->host = filled_in(known, model, likely.gbps);
        machine->weakest = filled_in(known, model, least.gbps);
    } else if ((machine->host = described(why, kind, gpus, likely, err))) {
        machine->weakest = described(why, kind, gpus, least, err);
    }
    if (!machine->host || !machine->weakest)
        return false;
    machine->host_gbps = likely.count * likely.gbps;
    machine->network_assumed = nodes > 1 && machine->host_gbps > least.count * least.gbps;
    machine->network_unknown = machine->network_assumed && !(kind && kind->usual_nics);
    machine->job = (struct rm_collective_job){
        .host = machine->host,
        .nodes = nodes,
        .ranks_per_node = ranks > 0 ? (ranks - 1) / nodes + 1 : 0,
        .settings = &why->settings,
    };
    machine->least = machine->job;
    machine->least.host = machine->weakest;
    span_trays(machine, why, kind, gpus);
    check_gpus(why, machine->host, gpu_model);
    machine->text =
        nodes == 1 && kind
            ? rm_phrase(why, "%d %s GPU%s", gpus, kind->name, rm_plural((size_t)gpus))
            : rm_phrase(why, "%s%s%s", rm_describe_machine(why, machine->host),
                        machine->network_assumed ? " (the network is assumed)" : "",
                        machine->rack_assumed ? ", with NVLink across the rack (assumed)" : "");
    return true;
}

void rm_job_machine_clear(struct rm_job_machine *machine)
{
    rm_host_destroy(machine->host);
    rm_host_destroy(machine->weakest);
}
