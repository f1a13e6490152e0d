/* Judges a result of perftest or OSU by the rate of its port. */
#include "diagnosis/explain/explain_internal.h"

/* Below this size latency hides a slow port. */
#define TRANSFER_PASSES_FROM_BYTES (64 << 10)

/* Shares of a port's rate: the least that is healthy, and a fault. */
static const double PORT_LOW = 0.85, PORT_SLOW = 0.7;

/* The rate of the test's port; of the fastest rail, if the test names none. */
static double port_bytes_per_s(const struct rm_explanation *why, const struct rm_sample *row)
{
    const struct rm_host *host = rm_explained_host(why);
    double gbps = row->link_gbps;

    for (size_t i = 0; host && isnan(row->link_gbps) && i < host->nic_count; i++)
        if (rm_nic_is_usable(&host->nics[i]) && (!row->nic || !host->nics[i].named))
            gbps = fmax(gbps, host->nics[i].gbps);
    return gbps * 1e9 / 8 * (row->both_ways_summed ? 2 : 1);
}

static bool is_blamed(const struct rm_explanation *why, const struct rm_sample *row)
{
    for (size_t i = 0; row->nic && i < why->findings.count; i++) {
        const struct rm_finding *finding = &why->findings.items[i];

        if (finding->kind == RM_ID_SLOW_PORT && rm_text_equal(finding->nic, row->nic) &&
            rm_text_equal(finding->host, row->host))
            return true;
    }
    return false;
}

void rm_explain_transfer(struct rm_explanation *why, const struct rm_sample *row,
                         struct rm_judged_result *result)
{
    bool gpu = rm_text_equal(rm_memory_kind(row->memory), "gpu");
    double port = port_bytes_per_s(why, row), got = row->bytes_per_s;

    result->test =
        rm_phrase(why, "%s%s%s%s%s%s%s", row->tool, row->op ? " " : "", rm_or_empty(row->op),
                  row->both_ways_summed ? ", both ways," : "", gpu ? " from a GPU" : "",
                  row->nic ? " on " : "", rm_or_empty(row->nic));
    if (isnan(got))
        return; /* a latency depends on the switches between the hosts */
    if (!(port > 0) || row->size_bytes < TRANSFER_PASSES_FROM_BYTES) {
        rm_explain_wants(why, port > 0 ? "the same test with messages of 1 MiB" : RM_COLLECT_PORTS);
        rm_explain_unjudged(why, result,
                            port > 0 ? "its messages are too small to fill a port"
                                     : "no input gives the port's rate");
        return;
    }
    result->expected_bytes_per_s = RM_PORT_USUAL * port;
    result->low_bytes_per_s = PORT_LOW * port;
    result->high_bytes_per_s = port;
    result->limit = "the port";
    if (got > port || row->loopback) {
        rm_explain_unjudged(why, result,
                            row->loopback ? "it ran in loopback"
                                          : "it is faster than the port's link rate");
    } else if (got >= PORT_LOW * port) {
        result->severity = RM_SEVERITY_PASS;
    } else {
        /* OSU does not say which path it took. */
        result->severity =
            got < PORT_SLOW * port && row->nic ? RM_SEVERITY_FAIL : RM_SEVERITY_UNKNOWN;

        struct rm_finding finding = rm_shortfall_finding(why, RM_ID_SLOW_PORT, result);

        finding.host = row->host;
        finding.nic = row->nic;
        finding.cause = gpu ? "ACS, a GPU that is far from this NIC, or a narrow PCIe link."
                            : "A narrow PCIe link, memory on the other socket, too few QPs, or a "
                              "slower port or switch on the path.";
        finding.remedy =
            gpu ? "Run it from host memory too, and run `railmap doctor` on both hosts."
                : "Run it with several QPs, and run `railmap doctor` on both hosts.";
        if (!is_blamed(why, row))
            rm_findings_add(&why->findings, &finding);
    }
}
