/*
 * Reads a job's logs, and gives their verdict.
 *
 * tcp-fallback needs a connection over NET/Socket or libfabric's TCP provider, a UCX endpoint to
 * another node with only TCP lanes, or sockets chosen in a job that needs the network. Sockets that
 * a job of one node chose and never used are no finding.
 */
#include "diagnosis/audit.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/audit/audit_internal.h"

enum { MOST_GPUS_IN_A_HOST = 16 };

static const struct {
    enum rm_finding_id id;
    const char *sentence, *cause;
    const char *remedy; /* in place of the kind's */
} symptom_texts[RM_SYMPTOM_COUNT] = {
    [RM_SYMPTOM_NCCL_TCP] = { RM_ID_TCP_FALLBACK, "NCCL uses TCP instead of RDMA", NULL,
                              "Run `railmap doctor` inside the job: it looks at the devices, the "
                              "verbs library, memlock and NCCL_IB_HCA." },
    [RM_SYMPTOM_UCX_TCP] = { RM_ID_TCP_FALLBACK, "UCX uses TCP instead of RDMA", NULL,
                             "Run `railmap doctor` inside the job, and look at UCX_TLS and "
                             "UCX_NET_DEVICES." },
    [RM_SYMPTOM_STAGED] = { RM_ID_NO_GPUDIRECT,
                            "GPU data is copied through host memory, without GPUDirect,", NULL,
                            "Load nvidia-peermem or use dma-buf, and give each GPU a NIC on its "
                            "own PCIe switch: `railmap doctor` checks both." },
    [RM_SYMPTOM_EMULATED] = { RM_ID_NO_GPUDIRECT,
                              "UCX emulates puts or gets of GPU memory in software, without "
                              "GPUDirect,",
                              "No lane can register or map this GPU memory.",
                              "Check GPUDirect with `railmap doctor`, and that UCX_TLS has "
                              "cuda_copy and cuda_ipc." },
    [RM_SYMPTOM_DETOUR] = { RM_ID_LOCAL_OVER_NETWORK, "Peers in one node talk over the network" },
    [RM_SYMPTOM_UNUSED_NICS] = { RM_ID_UNUSED_NICS, "GPUs share NICs while others carry nothing" },
    [RM_SYMPTOM_FUNNEL] = { RM_ID_UNUSED_NICS, "GPUs share NICs while others send nothing",
                            "Each rank sees other NICs under the same numbers, so PXN relays all "
                            "sends through the same GPU.",
                            "Give all the ranks of a host the same NCCL_IB_HCA, with every rail." },
    [RM_SYMPTOM_MIXED_LAYERS] = { RM_ID_MIXED_LINK_LAYERS,
                                  "InfiniBand and RoCE ports both carry traffic" },
    [RM_SYMPTOM_NO_P2P] = { RM_ID_NO_PEER_ACCESS,
                            "A setting turns off NVLink and P2P between GPUs" },
    [RM_SYMPTOM_SHM] = { RM_ID_NO_PEER_ACCESS, "GPUs that have NVLink talk through host memory" },
    [RM_SYMPTOM_PRIVATE_INTERFACE] = { RM_ID_PRIVATE_INTERFACE, "NCCL's bootstrap uses an address "
                                                                "that other hosts may not reach" },
};

static bool read_record(void *context, const struct rm_log_record *record)
{
    struct rm_log_facts *facts = context;
    struct rm_log_process *process;

    facts->record = record;
    process = record->level == RM_MARK_END ? rm_ucx_read(facts) : rm_nccl_read_origin(facts);
    if (record->level == RM_MARK_INFO && !RM_AFTER(record, NOTICE) && !RM_AFTER(record, RETRYING)) {
        facts->audit->library_lines++;
        rm_nccl_read_info(facts, process ? process : rm_log_process(facts, "", 0));
    } else {
        rm_log_read_error(facts, process);
    }
    if (record->marks >> RM_MARK_WATCHDOG)
        rm_log_read_ranks(facts);
    return facts->host_count <= RM_MAX_HOSTS;
}

bool rm_audit_read(struct rm_audit *audit, struct rm_input *input, struct rm_error *err)
{
    if (!audit->facts)
        audit->facts = rm_alloc(1, sizeof(*audit->facts));

    struct rm_log_facts *facts = audit->facts;
    size_t before = audit->library_lines;

    facts->audit = audit;
    facts->file = rm_names_keep(&audit->strings, input->name);
    facts->errors.perftest_nic = NULL;
    facts->errors.in_traceback = facts->errors.in_ignored = false;
    facts->errors.ignored_line = SIZE_MAX;
    if (!rm_log_scan(input, read_record, facts))
        return rm_input_reject(input, err, "the logs name more than %d hosts", RM_MAX_HOSTS);
    if (audit->library_lines == before && !rm_findings_have(&audit->warnings, RM_ID_NOT_A_LOG))
        rm_warn(&audit->warnings, RM_ID_NOT_A_LOG, "%s has no NCCL or UCX log lines.", input->name);
    return true;
}

/* Whether the largest communicator needs the network. It also counts the job's nodes. */
static bool needs_network(struct rm_log_facts *facts)
{
    struct rm_audit *audit = facts->audit;
    int domains = audit->nodes, members = 0, followers = 0, gpus = MOST_GPUS_IN_A_HOST;

    for (size_t i = 0; audit->ranks && i < facts->host_count; i++) {
        const struct rm_log_host *host = &facts->hosts[i];
        bool member = host->ranks == audit->ranks && !rm_text_equal(host->name, RM_UNNAMED_HOST);

        members += member;
        followers += member && host->leads_ranks < audit->ranks;
        gpus = RM_MAX(gpus, __builtin_popcountll(host->gpus));
    }
    /* With NVLink between hosts, NCCL counts each domain as one node. */
    if (facts->mnnvl && domains && !audit->nvlink_domain_gpus)
        audit->nvlink_domain_gpus = audit->ranks / domains;
    if (facts->mnnvl || !domains)
        audit->nodes = followers && members > 1 ? members : 0;
    return domains ? domains > 1 : !facts->mnnvl && (audit->nodes || audit->ranks > gpus);
}

/* The symptoms that can be judged only after every line is read. */
static void judge_hosts(struct rm_log_facts *facts, bool spans_nodes)
{
    bool some_chose_rdma = false;

    for (size_t i = 0; i < facts->host_count; i++)
        some_chose_rdma |= facts->hosts[i].chose_rdma && !facts->hosts[i].sockets.file;
    for (int i = 0; (size_t)i < facts->host_count; i++) {
        const struct rm_log_host *host = &facts->hosts[i];

        if (host->sockets.file && !host->connected &&
            (spans_nodes || (some_chose_rdma && !facts->audit->ranks)))
            rm_log_symptom(facts, RM_SYMPTOM_NCCL_TCP, i, &host->sockets);
        if (host->shm && facts->nvlink && !facts->symptoms[RM_SYMPTOM_NO_P2P].count)
            rm_log_symptom(facts, RM_SYMPTOM_SHM, i, &facts->shm);
        if (host->address && !host->connected && !facts->explained &&
            (spans_nodes || !facts->audit->ranks) && !facts->audit->local_connections &&
            rm_log_is_private(host->interface, host->address))
            rm_log_symptom(facts, RM_SYMPTOM_PRIVATE_INTERFACE, i, &host->bootstrap);
    }
}

static void report(struct rm_log_facts *facts, enum rm_symptom symptom)
{
    const struct rm_occurrences *seen = &facts->symptoms[symptom];
    struct rm_finding finding = rm_finding_of(symptom_texts[symptom].id);
    const struct rm_log_host *first = &facts->hosts[seen->host];
    struct rm_names hosts = { 0 };
    bool others_differ = false;

    finding.cause = symptom_texts[symptom].cause; /* the kind's is written for a probe's result */
    for (size_t i = 0; i < facts->host_count; i++) {
        const struct rm_log_host *host = &facts->hosts[i];

        if (!(host->symptoms & 1U << symptom)) {
            others_differ |= symptom == RM_SYMPTOM_STAGED
                                 ? host->gpudirect
                                 : symptom == RM_SYMPTOM_NCCL_TCP && host->chose_rdma;
            continue;
        }
        rm_names_add(&hosts, host->name);
        if (symptom == RM_SYMPTOM_NCCL_TCP && host->why_tcp && !finding.cause) {
            finding.cause = host->why_tcp;
            first = host;
        }
    }
    finding.host = first->name;
    finding.nic = seen->nic;
    if (symptom_texts[symptom].remedy)
        finding.remedy = symptom_texts[symptom].remedy;
    rm_log_report(
        facts, finding, seen->first, &hosts, "%s on %s%s%s.%s", symptom_texts[symptom].sentence,
        rm_log_fold(facts, &hosts), seen->detail ? ": " : "", rm_or_empty(seen->detail),
        !others_differ                 ? ""
        : symptom == RM_SYMPTOM_STAGED ? " Other hosts have GPUDirect."
                                       : " Other hosts chose RDMA, and cannot connect to it.");
    rm_names_clear(&hosts);
}

static const char *judge(struct rm_audit *audit, bool spans_nodes)
{
    const struct rm_log_facts *facts = audit->facts;
    size_t faults = 0;

    for (size_t i = 0; i < audit->findings.count; i++)
        faults += audit->findings.items[i].severity == RM_SEVERITY_FAIL;
    audit->status = faults ? RM_FAULT : RM_UNFINISHED;
    audit->job_failed = faults && facts->died;
    if (faults)
        return rm_names_keepf(&audit->strings, "%s%zu fault%s found.",
                              facts->died ? "The job failed. " : "", faults,
                              faults == 1 ? " was" : "s were");
    if (audit->findings.count || facts->died)
        return "The logs report a problem, and do not show whether the job survived it.";
    if (!audit->rdma_connections && (!audit->local_connections || spans_nodes))
        return rm_names_keepf(
            &audit->strings, "%s, so nothing is known of the job's traffic. %s",
            audit->local_connections
                ? "The job spans nodes, and the logs show no connection between them"
                : "The logs show no connection",
            rm_finding_kinds[RM_ID_NOT_A_LOG].remedy);
    audit->status = RM_OK;
    if (audit->rdma_connections)
        return facts->gpudirect_connections ? "The job uses RDMA, with GPUDirect."
                                            : "The job uses RDMA.";
    return facts->mnnvl
               ? "The job's hosts talk over NVLink, so the network was not used."
               : "Every connection in the logs stays inside a node, so the network was not used.";
}

bool rm_audit_conclude(struct rm_audit *audit, struct rm_error *err)
{
    struct rm_log_facts *facts = audit->facts;

    if (!audit->library_lines)
        return rm_reject(err, "%s: found no NCCL or UCX log lines. %s",
                         facts ? facts->file : "no log", rm_finding_kinds[RM_ID_NOT_A_LOG].remedy);

    bool spans_nodes = needs_network(facts);

    rm_nccl_judge_connections(facts);
    rm_log_report_causes(facts);
    rm_log_list_ports(facts);
    rm_log_compare_hosts(facts);
    /* What may have ended the job comes before what only slows it. */
    if (facts->died)
        rm_log_report_unknown(facts);
    rm_log_report_ranks(facts);
    rm_log_report_consequences(facts);
    judge_hosts(facts, spans_nodes);
    for (enum rm_symptom symptom = 0; symptom < RM_SYMPTOM_COUNT; symptom++)
        if (facts->symptoms[symptom].count)
            report(facts, symptom);
    if (!facts->died)
        rm_log_report_unknown(facts);
    audit->host_count =
        facts->host_count -
        (facts->host_count > 1 && rm_names_find(&facts->host_names, RM_UNNAMED_HOST) >= 0);
    audit->headline = judge(audit, spans_nodes);
    return true;
}

static json_t *findings_to_json(const struct rm_findings *findings)
{
    json_t *array = rm_warnings_to_json(findings);

    for (size_t i = 0; i < findings->count; i++) {
        const struct rm_finding *finding = &findings->items[i];
        json_t *hosts = json_array();

        for (size_t j = 0; j < finding->suspect_count; j++)
            json_array_append_new(hosts, rm_json_string(finding->suspects[j].host));

        json_t *more = json_pack(
            "{s:s, s:o, s:o, s:o, s:o, s:o, s:o}", "severity", rm_severity_names[finding->severity],
            "host", rm_json_string(finding->host), "nic", rm_json_string(finding->nic), "peer",
            rm_json_string(finding->peer), "hosts", hosts, "cause", rm_json_string(finding->cause),
            "evidence", rm_json_string(finding->evidence));

        json_object_update(json_array_get(array, i), more);
        json_decref(more);
    }
    return array;
}

json_t *rm_audit_to_json(const struct rm_audit *audit)
{
    static const char *const verdicts[] = {
        [RM_OK] = "pass", [RM_FAULT] = "fail", [RM_UNFINISHED] = "incomplete"
    };
    json_t *document = rm_json_document("railmap-audit", 1), *nics = json_array();

    for (size_t i = 0; i < audit->nic_count; i++)
        json_array_append_new(nics, json_pack("{s:o, s:I, s:I}", "name",
                                              rm_json_string(audit->nics[i].name), "hosts",
                                              (json_int_t)audit->nics[i].hosts, "connections",
                                              (json_int_t)audit->nics[i].connections));

    json_t *body = json_pack(
        "{s:s, s:s, s:s, s:o, s:o, s:I, s:{s:I, s:I, s:I, s:I}, s:o}", "origin", "imported",
        "verdict", verdicts[audit->status], "headline", audit->headline, "findings",
        findings_to_json(&audit->findings), "warnings", findings_to_json(&audit->warnings),
        "host_count", (json_int_t)audit->host_count, "connections", "rdma",
        (json_int_t)audit->rdma_connections, "gpudirect",
        (json_int_t)audit->facts->gpudirect_connections, "tcp", (json_int_t)audit->tcp_connections,
        "local", (json_int_t)audit->local_connections, "nics", nics);

    json_object_update(document, body);
    json_decref(body);
    return document;
}

void rm_audit_clear(struct rm_audit *audit)
{
    struct rm_log_facts *facts = audit->facts;

    if (facts) {
        for (size_t i = 0; i < facts->host_count; i++)
            free(facts->hosts[i].ports);
        for (size_t i = 0; i < facts->process_count; i++)
            free(facts->processes[i].devices);
        free(facts->hosts);
        free(facts->processes);
        free(facts->values);
        free(facts->errors.items);
        free(facts->errors.index.slots);
        free(facts->index.slots);
        rm_names_clear(&facts->host_names);
        rm_host_index_clear(&facts->host_index);
        rm_log_connections_destroy(facts->connections);
        rm_log_ranks_destroy(facts->ranks);
    }
    free(facts);
    free(audit->nics);
    free(audit->ports);
    rm_variables_clear(&audit->settings);
    rm_findings_clear(&audit->findings);
    rm_findings_clear(&audit->warnings);
    rm_names_clear(&audit->strings);
    *audit = (struct rm_audit){ 0 };
}
