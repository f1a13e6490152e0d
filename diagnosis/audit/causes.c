/*
 * Tells the errors that ended a job from their consequences, and finds whom to blame.
 *
 * - Each signature gives one finding, however many ranks log it.
 * - Errors between two ports blame the host that is an end of three in four of them. Errors of many
 *   hosts with no common end blame a rail, or nothing. A single error blames the host that logged
 *   it.
 * - Errors toward a host that has its own fatal error or crash are consequences of that.
 * - Time-outs, lost peers and exits are findings only if no known error explains them.
 * - An unrecognised error beside a known cause is a warning.
 *
 * The order of lines in a file stands for time.
 */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "diagnosis/audit/audit_internal.h"

enum { MOST_UNKNOWN = 3, SHORT_IB_TIMEOUT = 18 };

#define RM_EACH_ERROR(facts)                                                                       \
    for (struct rm_log_error *error = (facts)->errors.items;                                       \
         error && error < (facts)->errors.items + (facts)->errors.count; error++)

static bool has_role(const struct rm_log_error *error, unsigned roles)
{
    return roles & 1U << error->signature->role;
}

static const struct rm_log_host *host_named(const struct rm_log_facts *facts, const char *name)
{
    int number = name ? rm_names_find(&facts->host_names, name) : -1;

    return number < 0 ? NULL : &facts->hosts[number];
}

static bool is_about_a_port(const struct rm_log_error *error)
{
    enum rm_finding_id kind = error->signature->kind;

    return kind == RM_ID_COMPLETION_ERROR || kind == RM_ID_QP_CONNECT_FAILED ||
           kind == RM_ID_QUEUE_FAILED || kind == RM_ID_REGISTRATION_FAILED;
}

/* The host's only NIC, or the only one that this GPU uses; else NULL. */
static const char *only_nic(const struct rm_log_host *host, uint64_t gpu)
{
    const char *nic = NULL;
    size_t count = 0;

    for (size_t i = 0; i < host->port_count; i++) {
        if (host->port_count == 1 || (host->ports[i].seen.gpus & gpu && !host->use_unknown)) {
            nic = host->ports[i].seen.nic;
            count++;
        }
    }
    return count == 1 ? nic : NULL;
}

/* Turns ranks, prefixes, addresses and GIDs into hosts and NICs, by what other lines say. */
static void name_ends(struct rm_log_facts *facts)
{
    struct rm_log_map gids = { 0 };

    RM_EACH_ERROR (facts) {
        error->host = error->host ? error->host : rm_log_host_at(facts, error->prefix);
        error->host = error->host ? error->host : rm_log_host_of_rank(facts, error->rank);

        const struct rm_log_host *host = host_named(facts, error->host);

        if (!error->nic && host && is_about_a_port(error))
            error->nic = only_nic(host, error->gpu);
        if (error->gid && error->host)
            *rm_log_at(&gids, rm_log_hash(1, error->gid, strlen(error->gid))) =
                (int)(error - facts->errors.items) + 1;
    }
    RM_EACH_ERROR (facts) {
        const char *gid = error->peer_gid, *peer = rm_log_host_at(facts, error->peer);
        int other = gid ? rm_log_get(&gids, rm_log_hash(1, gid, strlen(gid))) : 0;

        if (!peer && other)
            peer = facts->errors.items[other - 1].host;
        if (gid && rm_text_starts(gid, "::ffff:"))
            gid += strlen("::ffff:");
        if (!peer)
            peer = rm_log_host_at(facts, gid);
        if (!peer && error->peer_rank >= 0 &&
            !(peer = rm_log_host_of_rank(facts, error->peer_rank)))
            peer = rm_names_keepf(&facts->audit->strings, "rank %d", error->peer_rank);
        error->peer_nic = other ? facts->errors.items[other - 1].nic : NULL;
        error->peer_address = error->peer;
        error->peer = peer ? peer : error->peer ? error->peer : gid;
    }
    free(gids.slots);
}

static void find_consequences(struct rm_log_facts *facts)
{
    struct rm_names failing = { 0 }, dead = { 0 };
    const char *fatal_file = NULL, *ending_file = NULL;
    bool named[RM_MOST_SIGNATURES] = { 0 };

    /* A process crashes after its own fatal error, and a launcher kills a job that has failed. */
    RM_EACH_ERROR (facts) {
        bool after_own = error->host ? rm_names_find(&failing, error->host) >= 0
                                     : fatal_file == error->line.file;

        if (has_role(error, RM_ROLE(CRASH) | RM_ROLE(KILLED)))
            error->follows =
                after_own || (has_role(error, RM_ROLE(KILLED)) && ending_file == error->line.file);
        if (has_role(error, RM_ROLE(LOCAL) | RM_ROLE(PATH) | RM_ROLE(TIMEOUT)) && error->host)
            rm_names_add(&failing, error->host);
        if (has_role(error, RM_FATAL_ROLES & ~RM_ROLE(PATH)) && !error->follows && error->host)
            rm_names_add(&dead, error->host);
        fatal_file =
            has_role(error, RM_FATAL_ROLES | RM_ROLE(TIMEOUT)) ? error->line.file : fatal_file;
        ending_file = has_role(error, RM_FATAL_ROLES | RM_ROLE(TIMEOUT) | RM_ROLE(EXCEPTION))
                          ? error->line.file
                          : ending_file;
        named[error->signature - rm_signatures] |= error->host != NULL;
    }
    /* PyTorch repeats NCCL's last error without its host. */
    RM_EACH_ERROR (facts)
        error->follows |= (has_role(error, RM_ROLE(PATH)) && error->peer &&
                           rm_names_find(&dead, error->peer) >= 0) ||
                          (has_role(error, RM_FATAL_ROLES) && !error->host &&
                           named[error->signature - rm_signatures]);
    rm_names_clear(&failing);
    rm_names_clear(&dead);
}

/* The errors of one signature. */
struct group {
    const struct rm_log_error *first;
    struct rm_names hosts, peers;
    size_t count, lines;
};

static bool belongs(const struct rm_log_error *error, const struct rm_signature *row)
{
    return error->signature == row && !error->follows;
}

static struct group gather(const struct rm_log_facts *facts, const struct rm_signature *row)
{
    struct group group = { 0 };

    RM_EACH_ERROR (facts) {
        if (!belongs(error, row))
            continue;
        /* The line to quote is the first that names a host, and if there is one, a NIC. */
        if (!group.first ||
            2 * !!error->host + !!error->nic > 2 * !!group.first->host + !!group.first->nic)
            group.first = error;
        if (error->host)
            rm_names_add(&group.hosts, error->host);
        if (error->peer)
            rm_names_add(&group.peers, error->peer);
        group.count++;
        group.lines += error->count;
    }
    return group;
}

/* The one host that is an end of three errors in four, or NULL if there is none or several. */
static const char *common_end(const struct rm_log_facts *facts, const struct rm_signature *row)
{
    struct rm_log_map counts = { 0 };
    const char *best = NULL;
    int most = 0, second = 0, total = 0;

    RM_EACH_ERROR (facts) {
        const char *ends[] = { error->host, error->peer };

        if (!belongs(error, row) || !error->peer || rm_text_equal(error->host, error->peer))
            continue;
        total++;
        for (size_t i = !error->host; i < 2; i++) {
            int count = ++*rm_log_at(&counts, rm_log_hash(1, ends[i], strlen(ends[i])));

            if (count > most && !rm_text_equal(best, ends[i]))
                second = most;
            else if (count <= most)
                second = RM_MAX(second, count);
            best = count > most ? ends[i] : best;
            most = RM_MAX(most, count);
        }
    }
    free(counts.slots);
    return second && most > second && 4 * most >= 3 * total ? best : NULL;
}

/* The one NIC that the errors name at `host`'s end, or at their own if it is NULL. */
static const char *common_nic(const struct rm_log_facts *facts, const struct rm_signature *row,
                              const char *host)
{
    const char *common = NULL;

    RM_EACH_ERROR (facts) {
        const char *nic = !host || rm_text_equal(error->host, host) ? error->nic
                          : rm_text_equal(error->peer, host)        ? error->peer_nic
                                                                    : NULL;

        if (belongs(error, row) && nic && common && nic != common)
            return NULL;
        common = belongs(error, row) && nic ? nic : common;
    }
    return common;
}

/* A peer that others lost, and that reports no loss of its own, if there is exactly one. */
static const char *silent_peer(const struct group *group)
{
    const char *silent = NULL;

    for (size_t i = 0; i < group->peers.count; i++) {
        if (rm_names_find(&group->hosts, group->peers.items[i]) >= 0)
            continue;
        if (silent)
            return NULL;
        silent = group->peers.items[i];
    }
    return silent;
}

static void explain_by_gids(struct rm_log_facts *facts, const struct rm_log_error *error,
                            struct rm_finding *finding)
{
    const struct rm_log_host *host = host_named(facts, error->host);
    const char *timeout = rm_variables_get(&facts->audit->settings, "NCCL_IB_TIMEOUT");
    struct rm_names *strings = &facts->audit->strings;
    struct in6_addr near, far;
    bool infiniband = false, retries = strstr(error->signature->what, "status 12");

    for (size_t i = 0; host && i < host->port_count; i++)
        infiniband |= host->ports[i].seen.layer == RM_LAYER_INFINIBAND &&
                      rm_text_equal(host->ports[i].seen.nic, error->nic);
    if (!retries && finding->kind != RM_ID_QP_CONNECT_FAILED)
        return;
    if (retries && timeout && rm_log_number(timeout) > 0 &&
        rm_log_number(timeout) < SHORT_IB_TIMEOUT)
        finding->cause =
            rm_names_keepf(strings, "NCCL_IB_TIMEOUT is only %s. %s", timeout, finding->cause);
    if (infiniband || !error->gid || !error->peer_gid ||
        inet_pton(AF_INET6, error->gid, &near) != 1 ||
        inet_pton(AF_INET6, error->peer_gid, &far) != 1)
        return;
    if (IN6_IS_ADDR_LINKLOCAL(&near) || IN6_IS_ADDR_LINKLOCAL(&far) ||
        IN6_IS_ADDR_V4MAPPED(&near) != IN6_IS_ADDR_V4MAPPED(&far)) {
        finding->cause =
            rm_names_keepf(strings, "The GIDs are %s and %s. %s", error->gid, error->peer_gid,
                           IN6_IS_ADDR_LINKLOCAL(&near) || IN6_IS_ADDR_LINKLOCAL(&far)
                               ? "A link-local GID is not routed on RoCE."
                               : "One is IPv4 and the other IPv6.");
        finding->remedy =
            "Unset NCCL_IB_GID_INDEX on NCCL 2.21 or later. Else set it to the RoCE v2 "
            "GID that has the port's IP address, which `show_gids` lists.";
    } else if (memcmp(&near, &far, IN6_IS_ADDR_V4MAPPED(&near) ? 15 : 8) != 0 ||
               (error->nic && error->peer_nic && error->nic != error->peer_nic)) {
        finding->cause = rm_names_keepf(
            strings,
            "The ends, %s and %s, are on different subnets or rails, which may have no "
            "route between them. If they have one: %s",
            error->gid, error->peer_gid, finding->cause);
        finding->remedy =
            "Ping the peer's address from this port. If that fails, add the route, or "
            "keep each connection on one rail with NCCL_CROSS_NIC=0.";
    }
}

bool rm_log_is_private(const char *interface, const char *address)
{
    return rm_text_starts(address, "127.") || rm_text_starts(address, "172.17.") ||
           rm_text_starts(address, "169.254.") || rm_text_starts(interface, "docker") ||
           rm_text_starts(interface, "virbr") || rm_text_starts(interface, "br-");
}

static void explain_by_interfaces(struct rm_log_facts *facts, const struct rm_log_error *error,
                                  struct rm_finding *finding)
{
    const struct rm_log_host *near = host_named(facts, error->host),
                             *far = host_named(facts, error->peer);
    const char *near_name = near ? near->interface : NULL, *far_name = far ? far->interface : NULL;
    struct rm_names *strings = &facts->audit->strings;

    if (error->peer_address && near != far &&
        rm_log_is_private(rm_or_empty(far_name), error->peer_address))
        finding->cause = rm_names_keepf(
            strings,
            "The peer's address, %s, looks like that of a container's bridge or a loopback, "
            "which other hosts cannot reach.",
            error->peer_address);
    else if (near_name && far_name && near_name != far_name)
        finding->cause =
            rm_names_keepf(strings, "The hosts chose different interfaces: %s on %s, and %s on %s.",
                           near_name, near->name, far_name, far->name);
}

/* A peer that has raised an exception no longer answers. The exception is reported by itself. */
static void explain_by_exception(struct rm_log_facts *facts, const struct rm_log_error *lost,
                                 struct rm_finding *finding)
{
    RM_EACH_ERROR (facts) {
        if (!has_role(error, RM_ROLE(EXCEPTION)) || !error->host || error->host != lost->peer ||
            (error > lost && error->line.file == lost->line.file))
            continue;
        finding->host = error->host;
        finding->nic = NULL;
        finding->peer = lost->host;
        finding->cause = rm_names_keepf(
            &facts->audit->strings, "A process of %s had raised an exception, at %s: %s",
            error->host, rm_log_place(facts, error->line), error->line.quote);
        finding->remedy = "Fix that first. If that process went on running, test the two ports.";
        return;
    }
}

/* Sets whom the finding blames, and returns a sentence that says so. */
static const char *blame(struct rm_log_facts *facts, const struct group *group,
                         struct rm_finding *finding)
{
    const struct rm_log_error *first = group->first;
    struct rm_names *strings = &facts->audit->strings;
    bool victim = has_role(first, RM_ROLE(VICTIM) | RM_ROLE(TIMEOUT));
    const char *common = victim                           ? silent_peer(group)
                         : has_role(first, RM_ROLE(PATH)) ? common_end(facts, first->signature)
                                                          : NULL;

    if (common) {
        finding->host = rm_names_keep(strings, common);
        finding->nic = victim ? NULL : common_nic(facts, first->signature, common);
        finding->peer = rm_text_equal(common, first->host) ? first->peer : first->host;

        const char *rail =
            victim || finding->nic ? NULL : common_nic(facts, first->signature, NULL);

        /* A connection mostly stays on one rail, so the others' NIC points to the same one there.
         */
        finding->nic = rail && host_named(facts, common) ? rail : finding->nic;
        return rm_names_keepf(strings,
                              victim ? " They lost %s%s%s, which reports no such error."
                                     : " Most or all have one end in common: %s%s%s.",
                              common, finding->nic ? " " : "", rm_or_empty(finding->nic));
    }
    if (victim) {
        finding->host = finding->nic = NULL;
    } else if (has_role(first, RM_ROLE(PATH)) && group->hosts.count > 2 && group->peers.count) {
        finding->host = finding->peer = NULL;
        finding->nic = common_nic(facts, first->signature, NULL);
        return finding->nic ? rm_names_keepf(strings, " All are on the rail of %s.", finding->nic)
                            : " No host or port is common to them.";
    }
    return "";
}

/* Reports a signature's errors as one finding. Returns false if it has none. */
static bool report(struct rm_log_facts *facts, const struct rm_signature *row,
                   enum rm_severity severity)
{
    struct group group = gather(facts, row);
    const struct rm_log_error *first = group.first;
    struct rm_names *strings = &facts->audit->strings;

    if (!first)
        return false;

    struct rm_finding finding = rm_finding_of(row->kind);
    const char *where = "", *peers = "", *times = "";

    finding.severity = severity;
    finding.host = first->host;
    finding.nic = first->nic;
    finding.peer = first->peer;
    finding.cause = row->cause;
    finding.remedy = row->remedy ? row->remedy : finding.remedy;
    explain_by_gids(facts, first, &finding);
    if (row->kind == RM_ID_BOOTSTRAP_FAILED)
        explain_by_interfaces(facts, first, &finding);

    const char *nic = common_nic(facts, row, NULL), *blamed = blame(facts, &group, &finding);

    if (row->role == RM_ERROR_PATH)
        explain_by_exception(facts, first, &finding);
    if (group.hosts.count || nic)
        where = rm_names_keepf(strings, " on %s%s%s", rm_log_fold(facts, &group.hosts),
                               group.hosts.count && nic ? " " : "", rm_or_empty(nic));
    else if (first->rank >= 0 && group.count == 1)
        where = rm_names_keepf(strings, " on rank %d", first->rank);
    if (group.peers.count)
        peers = rm_names_keepf(strings, ", with peer%s %s", rm_plural(group.peers.count),
                               rm_log_fold(facts, &group.peers));
    if (group.lines > 1)
        times = rm_names_keepf(strings, " (%s lines)", rm_show_count((int64_t)group.lines).text);
    rm_log_report(facts, finding, first->line, &group.hosts, "%s%s%s%s.%s", row->what, where, peers,
                  times, blamed);
    rm_names_clear(&group.hosts);
    rm_names_clear(&group.peers);
    return true;
}

/* Reports at most `most` signatures that have one of these roles, and returns how many. */
static size_t report_roles(struct rm_log_facts *facts, unsigned roles, enum rm_severity severity,
                           size_t most)
{
    size_t count = 0;

    for (enum rm_error_role role = 0; role <= RM_ERROR_HARMLESS; role++)
        for (size_t i = 0; roles & 1U << role && i < rm_signature_count && count < most; i++)
            if (rm_signatures[i].role == role && facts->errors.counts[i])
                count += report(facts, &rm_signatures[i], severity);
    return count;
}

void rm_log_report_causes(struct rm_log_facts *facts)
{
    name_ends(facts);
    find_consequences(facts);
    facts->explained = report_roles(facts, RM_FATAL_ROLES, RM_SEVERITY_FAIL, SIZE_MAX);
    report_roles(facts, RM_ROLE(DEGRADED), RM_SEVERITY_FAIL, SIZE_MAX);
    report_roles(facts, RM_ROLE(HARMLESS), RM_SEVERITY_WARN, SIZE_MAX);
}

/* An unexplained error fails a job that died, and leaves the verdict on any other open. */
void rm_log_report_unknown(struct rm_log_facts *facts)
{
    bool aside = facts->explained || (!facts->died && facts->audit->findings.count);
    enum rm_severity severity = aside         ? RM_SEVERITY_WARN
                                : facts->died ? RM_SEVERITY_FAIL
                                              : RM_SEVERITY_UNKNOWN;
    const struct rm_log_error *quoted[MOST_UNKNOWN];
    size_t count = 0;

    RM_EACH_ERROR (facts) {
        bool fresh = has_role(error, RM_ROLE(UNKNOWN) | RM_ROLE(EXCEPTION)) && count < MOST_UNKNOWN;

        for (size_t i = 0; fresh && i < count; i++)
            fresh = quoted[i]->words != error->words;
        if (fresh)
            quoted[count++] = error;
    }
    for (size_t i = 0; i < count; i++) {
        /* A signature's group is then the errors that have the same words. */
        RM_EACH_ERROR (facts)
            if (error->signature == quoted[i]->signature)
                error->follows = error->words != quoted[i]->words;
        report(facts, quoted[i]->signature, severity);
    }
    if (!count && !facts->died)
        report_roles(facts, RM_ROLE(TRACEBACK) | RM_ROLE(STOPPED), severity, 1);
}

void rm_log_report_consequences(struct rm_log_facts *facts)
{
    struct rm_findings *findings = &facts->audit->findings;
    struct rm_names hosts = { 0 };
    size_t lines = 0;
    /* A time-out and a peer that was lost say something of the cause. An exit says least. */
    unsigned first = RM_ROLE(TIMEOUT);

    RM_EACH_ERROR (facts) {
        if (has_role(error, RM_CONSEQUENCES) ||
            (has_role(error, RM_FATAL_ROLES) && error->follows)) {
            lines += error->count;
            if (error->host)
                rm_names_add(&hosts, error->host);
        }
        first |= has_role(error, RM_ROLE(VICTIM)) && error->peer ? RM_ROLE(VICTIM) : 0;
    }
    if (facts->explained && lines)
        findings->items[0].message = rm_names_keepf(
            &findings->strings, "%s %s other error line%s%s%s likely follow%s from it.",
            findings->items[0].message, rm_show_count((int64_t)lines).text, rm_plural(lines),
            hosts.count ? ", on " : "",
            hosts.count ? rm_names_keepf(&findings->strings, "%s,", rm_log_fold(facts, &hosts))
                        : "",
            lines == 1 ? "s" : "");
    else if (!facts->explained && !report_roles(facts, first, RM_SEVERITY_FAIL, 2) &&
             !rm_findings_have(findings, RM_ID_UNRECOGNISED_ERROR))
        report_roles(facts, RM_CONSEQUENCES, RM_SEVERITY_FAIL, 1);
    rm_names_clear(&hosts);
}
