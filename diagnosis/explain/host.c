/*
 * The faults of the host that the inputs describe, and of the job's use of its NICs.
 *
 * A rail that is down or slower is a fault if at most a quarter of the rails are so. If more are,
 * the host may be built that way, and the verdict is left open.
 */
#include "diagnosis/explain/explain_internal.h"
#include "planner/nic_use.h"

static void add_port(struct rm_explanation *why, size_t nic, enum rm_finding_id kind, bool sure,
                     const char *what)
{
    const char *place = why->host->nics[nic].place;
    struct rm_finding finding = rm_finding_of(kind);

    finding.severity = sure ? RM_SEVERITY_FAIL : RM_SEVERITY_UNKNOWN;
    finding.host = why->host->name;
    finding.nic = rm_host_nic_label(why->host, nic);
    finding.evidence = place ? place : why->host->source;
    if (why->host->nics[nic].state == RM_PORT_INIT) {
        finding.cause = "Its link is up, but no subnet manager has configured it.";
        finding.remedy = "Start the subnet manager, and check it with `sminfo`.";
    }
    rm_findings_addf(&why->findings, finding, "%s %s.%s", finding.nic, what,
                     sure ? "" : " That is a fault if the job should use it.");
}

static bool is_power_of_two(size_t count)
{
    return __builtin_popcountll(count) == 1;
}

/* With no GPUs to go by, a few slower or down ports beside 2, 4 or 8 fast rails are spares. */
static void set_spares_aside(struct rm_host *host, double fastest)
{
    size_t rails = 0, fast = 0;

    for (size_t i = 0; i < host->nic_count; i++) {
        rails += host->nics[i].role == RM_ROLE_FABRIC;
        fast += rm_nic_is_usable(&host->nics[i]) && host->nics[i].gbps >= fastest;
    }
    for (size_t i = 0; is_power_of_two(fast) && rails < 2 * fast && i < host->nic_count; i++) {
        struct rm_nic *nic = &host->nics[i];

        if (nic->role == RM_ROLE_FABRIC && !(rm_nic_is_usable(nic) && nic->gbps >= fastest)) {
            nic->role = RM_ROLE_OTHER;
            nic->role_reason = "down or slower";
        }
    }
}

static void judge_ports(struct rm_explanation *why, double fastest)
{
    const struct rm_host *host = why->host;
    size_t rails = 0, down = 0, slower = 0;
    struct rm_buffer spares = { 0 };

    for (size_t i = 0; i < host->nic_count; i++) {
        rails += host->nics[i].role == RM_ROLE_FABRIC;
        down += host->nics[i].role == RM_ROLE_FABRIC && !rm_nic_is_usable(&host->nics[i]);
        slower += rm_nic_is_usable(&host->nics[i]) && host->nics[i].gbps < fastest;
    }
    for (size_t i = 0; i < host->nic_count; i++) {
        const struct rm_nic *nic = &host->nics[i];

        if (nic->role != RM_ROLE_FABRIC && nic->place)
            rm_buffer_join(&spares, "; ",
                           rm_phrase(why, "%s (%s)", rm_host_nic_label(host, i), nic->role_reason));
        else if (nic->role == RM_ROLE_FABRIC && !rm_nic_is_usable(nic))
            add_port(why, i, RM_ID_PORT_DOWN,
                     down == rails || 4 * down <= rails || nic->state == RM_PORT_INIT,
                     "is not active");
        else if (nic->role == RM_ROLE_FABRIC && nic->gbps < fastest)
            add_port(why, i, RM_ID_ODD_PORT_RATE, 4 * slower <= rails,
                     rm_phrase(why, "runs at %g Gb/s, and other rails at %g", nic->gbps, fastest));
    }
    if (spares.text)
        rm_warn(&why->warnings, RM_ID_MACHINE_ASSUMED, "These ports are not counted as rails: %s.",
                spares.text);
    rm_buffer_clear(&spares);
}

/* The model follows a damaged host, so its expectation cannot show the damage. */
static void add_warnings(struct rm_explanation *why, const struct rm_findings *warnings)
{
    for (size_t i = 0; i < warnings->count; i++) {
        struct rm_finding finding = warnings->items[i];
        enum rm_finding_id kind = finding.kind;

        if (kind == RM_ID_NVLINK || kind == RM_ID_PORT_DOWN || kind == RM_ID_PORT_RATE ||
            kind == RM_ID_MISSING_NIC)
            finding.severity = RM_SEVERITY_FAIL;
        else if (kind == RM_ID_PCIE_SPEED || kind == RM_ID_PCIE_WIDTH ||
                 kind == RM_ID_TOPOLOGY_INCONSISTENT)
            finding.severity =
                RM_SEVERITY_UNKNOWN; /* the source may be wrong, as a VM's often is */
        rm_findings_add_once(finding.severity == RM_SEVERITY_WARN ? &why->warnings : &why->findings,
                             &finding);
    }
}

/* Such a host cannot use the topology's NICs, and has its own finding. */
static bool lacks_a_port(const struct rm_explanation *why, const char *host)
{
    for (size_t i = 0; i < why->findings.count; i++) {
        const struct rm_finding *finding = &why->findings.items[i];

        if ((finding->kind == RM_ID_MISSING_NIC || finding->kind == RM_ID_PORT_DOWN) &&
            rm_text_equal(finding->host, host))
            return true;
    }
    return false;
}

/* Judges the logged ports from `first` to the end of their host's, and returns that end. */
static size_t judge_logged_host(struct rm_explanation *why, size_t first, struct rm_findings *found)
{
    const struct rm_audit_port *ports = why->audit.ports;
    uint64_t *gpus = rm_alloc(why->host->nic_count, sizeof(*gpus));
    size_t end = first, before = found->count;
    bool named = true;

    for (; end < why->audit.port_count && rm_text_equal(ports[end].host, ports[first].host);
         end++) {
        int nic = rm_host_find_nic(why->host, ports[end].nic);

        named &= nic >= 0 || !ports[end].gpus;
        if (nic >= 0)
            gpus[nic] = ports[end].gpus;
    }
    if (named && !lacks_a_port(why, ports[first].host))
        rm_judge_nic_use(why->host, gpus, found);
    for (size_t i = before; i < found->count; i++) {
        found->items[i].host = ports[first].host;
        for (size_t port = end; port-- > first;)
            if (ports[port].gpus &&
                (!found->items[i].evidence || rm_text_equal(ports[port].nic, found->items[i].nic)))
                found->items[i].evidence = ports[port].place;
    }
    free(gpus);
    return end;
}

/* Hosts that use their NICs alike share one finding. */
static void judge_logged_use(struct rm_explanation *why)
{
    struct rm_names messages = { 0 };
    size_t base = why->findings.count;

    for (size_t port = 0; port < why->audit.port_count;) {
        struct rm_findings found = { 0 };

        port = judge_logged_host(why, port, &found);
        for (size_t i = 0; i < found.count; i++) {
            size_t at = base + (size_t)rm_names_add(&messages, found.items[i].message);
            struct rm_finding *same = at < why->findings.count
                                          ? &why->findings.items[at]
                                          : rm_findings_add(&why->findings, &found.items[i]);

            same->severity = RM_SEVERITY_FAIL;
            *RM_APPEND(same->suspects, same->suspect_count) =
                (struct rm_port_name){ found.items[i].host, same->nic };
        }
        rm_findings_clear(&found);
    }
    rm_names_clear(&messages);
}

/* Where no log shows the NICs in use, the settings say which would be. */
static void judge_placement(struct rm_explanation *why)
{
    struct rm_placement *placement = rm_place(why->host, &(struct rm_placement_input){ 0 }, NULL);
    struct rm_job job = { .nodes = why->options.nodes, .variables = why->settings };

    for (size_t i = 0; placement && i < placement->warnings.count; i++) {
        const struct rm_finding *warning = &placement->warnings.items[i];

        if ((warning->kind == RM_ID_CROSS_SOCKET || warning->kind == RM_ID_NARROW_UPLINK ||
             warning->kind == RM_ID_SHARED_UPLINK) &&
            !rm_findings_have(&why->warnings, warning->kind))
            rm_findings_add_once(&why->warnings, warning);
    }
    if (placement && !why->audit.rdma_connections && !why->audit.tcp_connections) {
        rm_follow_settings(why->host, placement, &job);
        rm_warn_of_defeats(placement, &why->warnings);
    }
    rm_placement_destroy(placement);
}

static void mend_ports(struct rm_explanation *why, double fastest)
{
    for (size_t i = 0; fastest > 0 && i < why->findings.count; i++) {
        const struct rm_finding *finding = &why->findings.items[i];
        int nic = finding->nic ? rm_host_find_nic(why->host, finding->nic) : -1;

        if (nic >= 0 && finding->severity == RM_SEVERITY_FAIL &&
            (finding->kind == RM_ID_PORT_DOWN || finding->kind == RM_ID_ODD_PORT_RATE)) {
            why->host->nics[nic].state = RM_PORT_ACTIVE;
            why->host->nics[nic].gbps = fastest;
        }
    }
}

void rm_explain_host(struct rm_explanation *why)
{
    struct rm_host *host = why->host;
    double fastest = 0;

    if (!host)
        return;
    for (size_t i = 0; i < host->nic_count; i++)
        fastest = fmax(fastest, rm_nic_is_usable(&host->nics[i]) ? host->nics[i].gbps : 0);
    if (!host->gpu_count)
        set_spares_aside(host, fastest);
    add_warnings(why, &host->warnings);
    judge_ports(why, fastest);
    if (host->gpu_count) {
        judge_logged_use(why);
        judge_placement(why);
    }
    mend_ports(why, fastest);
    why->machine = rm_describe_machine(why, host);
}
