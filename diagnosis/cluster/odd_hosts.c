/*
 * Hosts whose hardware, software or doctor's results differ from the others'.
 *
 * A trait is a fault if at most a third of the hosts have it; of two hosts, the one with less is
 * blamed. A missing rail is also a fault if the rest cannot be shared evenly among the GPUs.
 * Otherwise, and if every host lacks it, it is rails-differ, which is no fault and no pass.
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "diagnosis/cluster/cluster_internal.h"
#include "model/groups.h"
#include "topologies/difference.h"
#include "topologies/matching.h"

/* The CPUs that a job may use say nothing about the host. */
#define ASPECTS (RM_ASPECT_ALL & ~RM_ASPECT_CPUS)

enum { REFERENCES_TRIED = 9 };

static const struct {
    const char *what;
    enum rm_finding_id id; /* any other change is only a warning */
    bool only_lower;
} change_kinds[] = {
    { "rail", RM_ID_MISSING_NIC, true },         { "PCIe width", RM_ID_ODD_PCIE_LINK, true },
    { "PCIe speed", RM_ID_ODD_PCIE_LINK, true }, { "port rate", RM_ID_ODD_PORT_RATE, true },
    { "firmware", RM_ID_ODD_FIRMWARE },          { "GPU count", RM_ID_ODD_HARDWARE, true },
    { "link layer", RM_ID_ODD_HARDWARE },        { "subnet", RM_ID_WRONG_SUBNET, true },
};

/* How many hosts have each trait. Starts zeroed. */
struct traits {
    struct rm_names keys;
    struct trait {
        size_t hosts, in_question;
        bool reported;
    } * counts;
};

static struct trait *trait(struct traits *traits, const char *a, const char *b, const char *c)
{
    size_t known = traits->keys.count;
    size_t number = (size_t)rm_names_addf(&traits->keys, "%s\n%s\n%s", rm_or_empty(a),
                                          rm_or_empty(b), rm_or_empty(c));

    if (number == known)
        RM_APPEND(traits->counts, known)->hosts = 0;
    return &traits->counts[number];
}

static void traits_clear(struct traits *traits)
{
    rm_names_clear(&traits->keys);
    free(traits->counts);
}

/* Rare means at most a third of the hosts, so that an even split blames nobody. */
static bool is_rare(size_t hosts, size_t all)
{
    return hosts * 3 <= all;
}

static bool may_warn(const struct rm_cluster_context *context, struct trait *seen)
{
    bool first = !seen->reported;

    seen->reported = true;
    return first && context->diagnosis->warnings.count < RM_MOST_WARNINGS;
}

static size_t distance_to_all(const struct rm_cluster_context *context,
                              const struct rm_host *reference)
{
    struct rm_host_changes changes = { 0 };

    for (size_t host = 0; host < context->fleet_count; host++)
        if (context->topologies[host] && context->topologies[host] != reference &&
            !context->in_question[host])
            rm_host_compare(reference, context->topologies[host], ASPECTS, &changes);

    size_t distance = changes.count;

    rm_host_changes_clear(&changes);
    return distance;
}

/* Samples a few hosts across the cluster, and returns the one that differs least from the rest. */
static const struct rm_host *typical_host(const struct rm_cluster_context *context)
{
    const struct rm_host *best = NULL;
    size_t least = SIZE_MAX, hosts = context->fleet_count;

    for (size_t i = 0; i < RM_MIN(hosts, REFERENCES_TRIED); i++) {
        size_t at = i * hosts / RM_MIN(hosts, REFERENCES_TRIED);

        while (context->in_question[at])
            at = (at + 1) % hosts;

        const struct rm_host *host = context->topologies[at];
        size_t distance = host && host != best ? distance_to_all(context, host) : SIZE_MAX;

        if (distance < least) {
            least = distance;
            best = host;
        }
    }
    return best;
}

/* Many hosts may have lost a rail. Those with more show the design, unless they are a few extras.
 */
static const struct rm_host *fuller_host(const struct rm_cluster_context *context,
                                         const struct rm_host *typical, size_t all)
{
    const struct rm_host *fullest = typical;
    size_t fuller = 0;

    for (size_t i = 0; i < context->fleet_count; i++) {
        const struct rm_host *host = context->topologies[i];

        if (!host || host->gpu_count != typical->gpu_count ||
            rm_host_rail_count(host) <= rm_host_rail_count(typical) || rm_host_lacks_a_rail(host))
            continue;
        fullest = fuller++ ? fullest : host;
    }
    return is_rare(fuller, all) && !rm_host_lacks_a_rail(typical) ? typical : fullest;
}

/* Whether the device is missing, has left the rails' subnet, or has a lower value than usual. */
static bool is_lower(const struct rm_host_change *change)
{
    return strcmp(change->after, "missing") == 0 || strcmp(change->what, "subnet") == 0 ||
           strtod(change->after, NULL) < strtod(change->before, NULL);
}

static enum rm_finding_id finding_for(const struct rm_host_change *change, bool rare, size_t hosts)
{
    for (size_t i = 0; i < RM_COUNT(change_kinds); i++) {
        if (rm_text_ends(change->what, change_kinds[i].what) &&
            (change_kinds[i].only_lower ? is_lower(change) && (rare || hosts == 2) : rare))
            return change_kinds[i].id;
    }
    return RM_ID_NONE;
}

/* Reports a firmware or driver change once for a host, however many of its NICs have it. */
static void merge_firmware(struct rm_host_changes *changes)
{
    size_t kept = 0;

    for (size_t i = 0; i < changes->count; i++) {
        const struct rm_host_change *change = &changes->items[i];
        size_t like = change->aspect == RM_ASPECT_FIRMWARE ? 0 : kept;

        while (like < kept && (changes->items[like].what != change->what ||
                               changes->items[like].after != change->after))
            like++;
        if (like < kept)
            changes->items[like].subject = NULL;
        else
            changes->items[kept++] = *change;
    }
    changes->count = kept;
}

static bool is_tested(const struct rm_cluster_context *context, const struct rm_host *machine,
                      const char *nic)
{
    size_t host = 0;

    while (context->topologies[host] != machine)
        host++;
    return host < context->hosts.count
               ? rm_context_port(context, context->hosts.items[host], nic) >= 0
               : rm_names_find(&context->rails, nic) >= 0;
}

/* A rail that a host with as many GPUs has is never passed over, however many hosts lack it. */
static enum rm_finding_id judge_missing_rail(const struct rm_host *own,
                                             const struct rm_host *reference,
                                             enum rm_finding_id if_rare)
{
    if (own->gpu_count != reference->gpu_count)
        return if_rare;
    if (rm_host_rail_count(own) >= rm_host_rail_count(reference))
        return RM_ID_RAILS_DIFFER;
    return if_rare || rm_host_lacks_a_rail(own) ? RM_ID_MISSING_NIC : RM_ID_RAILS_DIFFER;
}

static void report_change(struct rm_cluster_context *context, size_t host,
                          const struct rm_host *reference, const struct rm_host_change *change,
                          struct traits *traits, size_t all)
{
    const struct trait shared = *trait(traits, change->subject, change->what, change->after);
    size_t alike = shared.hosts;
    const struct rm_host *own = context->topologies[host];
    const char *name = context->hosts.items[host];
    const char *subject = change->subject && change->nic >= 0
                              ? rm_host_nic_label(own, (size_t)change->nic)
                              : change->subject;
    enum rm_finding_id id =
        finding_for(change, is_rare(alike, all) || alike == shared.in_question, all);
    const char *nic = subject && rm_host_find_nic(reference, change->subject) >= 0 ? subject : NULL;
    int port = rm_context_port(context, name, nic);
    const char *sentence = strcmp(change->after, "missing") == 0
                               ? RM_TEXT(context, "%s has no %s, unlike the others.", name, subject)
                               : RM_TEXT(context, "%s%s%s has %s %s, where the others have %s.",
                                         name, subject ? " " : "", rm_or_empty(subject),
                                         change->what, change->after, change->before);

    /* The pairs probe reports ports that are down; an unselected rail is not a fault. */
    if (strcmp(change->what, "port state") == 0)
        return;
    /* A pod gets whichever virtual function is free. */
    if (strcmp(change->what, "name") == 0 && own->nics[change->nic].physfn)
        return;
    /* links.c judges the rates of rails. Hosts of another design share its other traits too. */
    if (strcmp(change->what, "port rate") == 0 && port >= 0) {
        if (context->ports[port].known_fault)
            return;
        id = RM_ID_NONE;
    }
    if (strcmp(change->what, "rail") == 0 && is_lower(change))
        id = judge_missing_rail(own, reference, id);
    if (strcmp(change->what, "subnet") == 0)
        id = RM_ID_WRONG_SUBNET;
    if (context->slower_by_design[host] && alike > 1 && id != RM_ID_MISSING_NIC)
        id = RM_ID_NONE;
    if (nic && context->rails.count && !is_tested(context, reference, change->subject))
        id = RM_ID_NONE;

    if (id == RM_ID_RAILS_DIFFER) {
        if (port >= 0)
            rm_health_worsen(context, port, RM_HEALTH_SUSPECT);
        if (!rm_findings_have(&context->diagnosis->findings, id))
            rm_cluster_report(context, id, NULL, NULL, "%s This holds for %zu of %zu hosts.",
                              sentence, alike, all);
    } else if (id) {
        struct rm_finding *finding = rm_cluster_report(context, id, name, nic, "%s", sentence);

        finding->evidence = RM_TEXT(
            context, "This holds for %zu of %zu hosts%s.", alike, all,
            context->fleet_count > context->hosts.count ? ", some as an earlier run saw them" : "");
        if (id == RM_ID_MISSING_NIC &&
            reference->nics[rm_host_find_nic(reference, change->subject)].physfn)
            finding->remedy = "Check the pod's requests, and the device plug-in.";
    } else if (may_warn(context, trait(traits, NULL, change->what, NULL))) {
        rm_warn(&context->diagnosis->warnings, RM_ID_HOSTS_DIFFER,
                "%s This holds for %zu of %zu hosts.", sentence, alike, all);
    }
}

/* With only two hosts, the one with the better hardware is the reference. */
static const struct rm_host *better_of_two(const struct rm_cluster_context *context,
                                           const struct rm_host *reference)
{
    const struct rm_host *other = context->machines.items[context->machines.items[0] == reference];
    struct rm_host_changes changes = { 0 };
    bool worse = false;

    if (other)
        rm_host_compare(other, reference, ASPECTS, &changes);
    for (size_t i = 0; i < changes.count; i++)
        worse |= finding_for(&changes.items[i], false, 2) != RM_ID_NONE;
    rm_host_changes_clear(&changes);
    return worse ? other : reference;
}

static void compare_hardware(struct rm_cluster_context *context)
{
    const struct rm_host *reference = context->machines.count > 1 ? typical_host(context) : NULL;
    struct rm_host_changes *changes = rm_alloc(context->fleet_count, sizeof(*changes));
    struct traits traits = { 0 };
    size_t all = 0;

    for (size_t host = 0; host < context->fleet_count; host++)
        all += context->topologies[host] != NULL;
    if (reference)
        reference =
            all == 2 ? better_of_two(context, reference) : fuller_host(context, reference, all);
    for (size_t host = 0; reference && host < context->fleet_count; host++) {
        if (context->topologies[host] && context->topologies[host] != reference)
            rm_host_compare(reference, context->topologies[host], ASPECTS, &changes[host]);
        merge_firmware(&changes[host]);
        for (size_t i = 0; i < changes[host].count; i++) {
            const struct rm_host_change *change = &changes[host].items[i];
            struct trait *seen = trait(&traits, change->subject, change->what, change->after);

            seen->hosts++;
            seen->in_question += context->in_question[host];
        }
    }
    for (size_t host = 0; reference && host < context->fleet_count; host++) {
        for (size_t i = 0;
             host < context->hosts.count && context->topologies[host] && i < changes[host].count;
             i++)
            report_change(context, host, reference, &changes[host].items[i], &traits, all);
        rm_host_changes_clear(&changes[host]);
    }
    traits_clear(&traits);
    free(changes);
}

/* Where no host has more rails, only the count of GPUs shows that all of them lack one. */
static void check_rail_counts(struct rm_cluster_context *context)
{
    const struct rm_host *lacking = NULL;

    for (size_t host = 0; host < context->hosts.count; host++) {
        const struct rm_host *own = context->topologies[host];
        size_t rails = own ? rm_host_rail_count(own) : 0;

        /* A few rails more than GPUs are storage NICs, and fewer tested ones are the user's choice.
         */
        if (own && (!rails || !rm_host_lacks_a_rail(own) || context->rails.count < rails ||
                    (rails > own->gpu_count && (rails + 1) % own->gpu_count)))
            return;
        lacking = own ? own : lacking;
    }
    if (!lacking || rm_findings_have(&context->diagnosis->findings, RM_ID_RAILS_DIFFER))
        return;

    struct rm_finding *finding = rm_cluster_report(
        context, RM_ID_RAILS_DIFFER, NULL, NULL,
        "Every host seems to lack a NIC: %zu rails cannot be shared evenly among %zu GPUs.",
        rm_host_rail_count(lacking), lacking->gpu_count);

    finding->cause = "A NIC that no host finds, or a job that was given only some of the NICs.";
    finding->remedy = "Find the NIC, or choose the rails with --exclude-nics.";
}

/* survey_hosts runs twice. The first pass has `all` at 0 and counts traits; the second reports. */
struct survey {
    struct rm_cluster_context *context;
    struct traits traits;
    size_t all;
};

static void survey_value(struct survey *survey, const char *host, const char *key, json_t *value)
{
    const char *text = json_string_value(value);
    struct trait *seen = text ? trait(&survey->traits, "", key, text) : NULL;

    if (seen && !survey->all)
        seen->hosts++;
    else if (seen && seen->hosts * 2 <= survey->all && may_warn(survey->context, seen))
        rm_warn(&survey->context->diagnosis->warnings, RM_ID_HOSTS_DIFFER,
                "%s has %s %s. This holds for %zu of %zu hosts.", host, key, text, seen->hosts,
                survey->all);
}

static void survey_check(struct survey *survey, const char *host, const json_t *check)
{
    struct rm_cluster_context *context = survey->context;
    const char *id = rm_json_get_string(check, "id"), *status = rm_json_get_string(check, "status");
    const char *subject = rm_json_get_string(check, "subject");
    const char *message = rm_json_get_string(check, "message");
    const char *remedy = rm_json_get_string(check, "remedy");
    bool failed = rm_text_equal(status, "fail");

    if (!id || !message || !(failed || rm_text_equal(status, "warn")))
        return;

    int port = rm_context_port(context, host, subject);
    bool on_rail = port >= 0;
    struct trait *seen =
        trait(&survey->traits, id,
              on_rail ? context->rails.items[rm_rail_of(context, port)] : subject, status);
    enum rm_finding_id kind = rm_finding_id_named(id);
    bool of_gpu = rm_finding_kinds[kind].command; /* a fault, however many hosts share it */
    bool rare = is_rare(seen->hosts, survey->all) || seen->hosts == seen->in_question;
    int known = host ? rm_names_find(&context->hosts, host) : -1;
    bool on_other_nic = known >= 0 && subject && !on_rail && context->topologies[known] &&
                        rm_host_find_nic(context->topologies[known], subject) >= 0;

    if (!survey->all) {
        seen->hosts++;
        seen->in_question += known >= 0 && context->in_question[known];
    } else if (failed && of_gpu) {
        rm_cluster_report(context, kind, host, NULL, "%s %s: %s", host, rm_or_empty(subject),
                          message);
    } else if (failed && rare && !on_other_nic) {
        rm_cluster_report(context, RM_ID_ODD_DOCTOR, host, on_rail ? subject : NULL,
                          "Doctor's check %s fails on %s, unlike on the others: %s%s%s", id, host,
                          rm_or_empty(subject), subject ? ": " : "", message)
            ->remedy = rm_names_keep(&context->diagnosis->strings, remedy);
    } else if ((failed || rare || of_gpu) && may_warn(context, seen)) {
        rm_warn_with(&context->diagnosis->warnings, RM_ID_DOCTOR, remedy,
                     "On %s (%zu of %zu hosts): %s%s%s", host, seen->hosts, survey->all,
                     rm_or_empty(subject), subject ? ": " : "", message);
    }
}

static size_t survey_hosts(struct survey *survey)
{
    static const char *const tables[] = { "versions", "settings" };
    const struct rm_run *run = survey->context->run;
    const json_t *absent = survey->all ? NULL : json_object_get(survey->context->fleet, "hosts");
    size_t described = 0, i;
    const char *key;
    json_t *value;

    for (size_t host = 0; host < run->host_count + json_array_size(absent); host++) {
        const char *name = host < run->host_count ? run->hosts[host].name : NULL;
        json_t *details =
            name ? run->hosts[host].details
                 : json_object_get(json_array_get(absent, host - run->host_count), "details");

        described += details != NULL;
        survey_value(survey, name, "kernel", json_object_get(details, "kernel"));
        for (size_t table = 0; table < RM_COUNT(tables); table++)
            json_object_foreach (json_object_get(details, tables[table]), key, value)
                survey_value(survey, name, key, value);
        json_array_foreach (json_object_get(details, "doctor"), i, value)
            survey_check(survey, name, value);
    }
    return described;
}

static bool is_noted_wrong(const struct rm_findings *findings, const char *host)
{
    for (size_t i = 0; i < findings->count; i++)
        if (findings->items[i].kind == RM_ID_WRONG_TOPOLOGY &&
            rm_text_equal(findings->items[i].host, host))
            return true;
    return false;
}

/* If most hosts share a wrong topology, the finding does not blame the few that were measured. */
static void check_topologies(struct rm_cluster_context *context)
{
    const struct rm_run *run = context->run;
    const json_t *usual = rm_run_usual_topology(run);
    struct rm_names measured = { 0 };
    bool reported = false;

    for (size_t i = 0; i < run->sample_count; i++)
        if (run->samples[i].host && rm_text_equal(run->samples[i].probe, RM_PROBE_BANDWIDTH) &&
            rm_run_host(run, run->samples[i].host))
            rm_names_add(&measured, run->samples[i].host);
    for (size_t i = 0; i < measured.count; i++) {
        const char *host = measured.items[i];
        const json_t *topology = rm_run_host(run, host)->topology;
        size_t alike = 0;

        for (size_t other = 0; other < run->host_count; other++)
            alike += run->hosts[other].topology == topology;

        bool shared = topology == usual && alike > 1;
        char *wrong = (shared ? reported : is_noted_wrong(&context->diagnosis->findings, host))
                          ? NULL
                          : rm_groups_check_host(run, host);

        if (wrong)
            rm_cluster_report(context, RM_ID_WRONG_TOPOLOGY, shared ? NULL : host, NULL, "%s",
                              wrong)
                ->evidence = RM_TEXT(context, "Measured on %s; %zu host%s this topology.", host,
                                     alike, alike == 1 ? " has" : "s have");
        reported |= wrong && shared;
        free(wrong);
    }
    rm_names_clear(&measured);
}

void rm_find_odd_hosts(struct rm_cluster_context *context)
{
    struct survey survey = { context };

    compare_hardware(context);
    check_rail_counts(context);
    if ((survey.all = survey_hosts(&survey)))
        survey_hosts(&survey);
    traits_clear(&survey.traits);
    check_topologies(context);
}
