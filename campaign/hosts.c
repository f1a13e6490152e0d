#include "campaign/hosts.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/host_index.h"
#include "base/text.h"
#include "campaign/control/stop.h"
#include "campaign/progress.h"
#include "campaign/schedule.h"
#include "probes/engine/coordinator.h"
#include "results/counters.h"
#include "results/probe_names.h"
#include "topologies/snapshot.h"

static bool open_simulated(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_measure_options *options = campaign->options;
    struct rm_simulation simulation = options->simulation;

    simulation.service_level = options->agent.service_level;

    struct rm_testbed *testbed = rm_simulator_create(
        &simulation, campaign->fabric, (uint64_t)options->seed, options->deadline_s, err);

    if (!testbed)
        return false;
    campaign->testbed = testbed;
    if ((campaign->fleet || (campaign->run && rm_run_retests(campaign->run))) &&
        !rm_simulator_keep(testbed, &campaign->host_names, err))
        return false;
    campaign->fabric = simulation.hide_fabric ? NULL : rm_simulator_fabric(testbed);

    /* A host that was planted to hang does not recover, though the simulated clock starts again. */
    for (size_t i = 0; i < testbed->host_count; i++)
        testbed->hosts[i].silent = rm_names_find(&campaign->silent, testbed->hosts[i].name) >= 0;
    return true;
}

static bool open_real(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_control *control = campaign->command->control;
    const struct rm_names *launched = rm_control_hosts(control);
    int *recorded = rm_hosts_match(launched, &campaign->host_names);

    for (size_t i = 0; !campaign->fleet && i < launched->count; i++)
        if (recorded[i] < 0)
            rm_names_add(&campaign->host_names, launched->items[i]);
    free(recorded);

    struct rm_control_config config = {
        .agent = &campaign->options->agent,
        .hosts = &campaign->host_names,
        .deadline_s = campaign->options->deadline_s,
        .end_s = rm_control_started_s(control) +
                 rm_schedule_cutoff_s(campaign, campaign->host_names.count),
    };
    struct rm_transport *transport = rm_control_transport(control, &config, err);
    struct rm_error fault = { 0 };

    if (!transport)
        return false;
    campaign->testbed = rm_coordinator_create(transport, &fault);
    if (transport->interrupted)
        return rm_fail(err, "stopped by %s during start-up; nothing was measured",
                       rm_stop_requested() ? rm_stop_cause() : "the time limit");
    if (!campaign->testbed)
        rm_error_set(err, fault.status, "%s", fault.text);
    return campaign->testbed;
}

bool rm_hosts_open(struct rm_campaign *campaign, struct rm_error *err)
{
    return campaign->options->simulation.machine ? open_simulated(campaign, err)
                                                 : open_real(campaign, err);
}

static size_t nic_count(const struct rm_testbed_host *member)
{
    return member->topology ? member->topology->nic_count : 0;
}

const struct rm_testbed_host *rm_hosts_first_with_nic(const struct rm_testbed *testbed)
{
    for (size_t i = 0; i < testbed->host_count; i++)
        if (nic_count(&testbed->hosts[i]))
            return &testbed->hosts[i];
    return NULL;
}

static bool any_host_has(const struct rm_testbed *testbed, const char *nic)
{
    for (size_t i = 0; i < testbed->host_count; i++)
        if (testbed->hosts[i].topology && rm_host_find_nic(testbed->hosts[i].topology, nic) >= 0)
            return true;
    return false;
}

static bool check_names(const struct rm_testbed *testbed, const char *flag, const char *list,
                        const char *present, struct rm_error *err)
{
    char *copy = list ? rm_strdup(list) : NULL, *rest = copy;
    bool known = true;

    for (char *name; known && (name = strsep(&rest, ","));)
        known = any_host_has(testbed, name = rm_text_trim(name)) ||
                rm_reject(err, "%s: no host has a NIC named '%s'; %s", flag, name, present);
    free(copy);
    return known;
}

static bool check_ports(const struct rm_campaign *campaign, const char *present,
                        struct rm_error *err)
{
    struct rm_session session = rm_campaign_session(campaign, campaign->testbed, NULL);
    struct rm_error first = { 0 };

    for (size_t host = 0; host < campaign->testbed->host_count; host++) {
        const struct rm_testbed_host *member = &campaign->testbed->hosts[host];

        for (size_t nic = 0; !member->silent && nic < nic_count(member); nic++) {
            if (rm_session_can_use(&session, host, nic))
                return true;
            if (rm_session_wants(&session, host, nic))
                rm_fail(&first, "%s %s: %s", member->name, rm_host_nic_label(member->topology, nic),
                        member->ports[nic].unusable);
        }
    }
    if (first.status != RM_OK)
        return rm_fail(err, "no port can carry traffic. %s", first.text);
    if (session.excluded_nics)
        return rm_reject(err, "--exclude-nics leaves no rail to measure; %s", present);
    return rm_fail(
        err,
        "no NIC here is known to be on the compute fabric. Name those to measure with --nics; %s",
        present);
}

static bool needs_nic(const struct rm_campaign *campaign)
{
    for (size_t i = 0; i < campaign->stage_count; i++)
        if (!campaign->stages[i].entry->needs_no_nic)
            return true;
    return false;
}

static const struct rm_testbed_host *first_answering(const struct rm_testbed *testbed)
{
    for (size_t i = 0; i < testbed->host_count; i++)
        if (!testbed->hosts[i].silent)
            return &testbed->hosts[i];
    return NULL;
}

bool rm_hosts_check(const struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_testbed *testbed = campaign->testbed;
    const struct rm_testbed_host *first = first_answering(testbed);
    const struct rm_testbed_host *example = rm_hosts_first_with_nic(testbed);
    struct rm_buffer present = { 0 };

    if (!first)
        return rm_fail(err, "no host is answering; `railmap doctor` may show what hangs there");
    if (!needs_nic(campaign))
        return true;
    if (!example)
        return rm_fail(err, "%s%s: %s To try railmap without hardware, add --simulate azure-ndv5.",
                       first->name, testbed->host_count > 1 ? " and every other host" : "",
                       first->no_nic ? first->no_nic : "no RDMA device; run `railmap doctor`.");
    rm_buffer_printf(&present, "%s has ", example->name);
    for (size_t i = 0; i < nic_count(example); i++)
        rm_buffer_printf(&present, "%s%s", i ? ", " : "", rm_host_nic_label(example->topology, i));

    bool usable = check_names(testbed, "--nics", campaign->options->nics, present.text, err) &&
                  check_names(testbed, "--exclude-nics", campaign->options->excluded_nics,
                              present.text, err) &&
                  check_ports(campaign, present.text, err);

    rm_buffer_clear(&present);
    return usable;
}

static bool record_fabric(struct rm_campaign *campaign, struct rm_error *err)
{
    if (!campaign->fabric || rm_run_other(campaign->run, "fabric"))
        return true;

    json_t *record = json_pack("{s:s}", "record", "fabric");
    json_t *fabric = rm_fabric_to_json(campaign->fabric);

    json_object_update(record, fabric);
    json_decref(fabric);

    bool added = rm_run_add_other(campaign->run, record, err);

    json_decref(record);
    return added;
}

bool rm_hosts_record(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_host *described = NULL; /* simulated hosts share one topology */
    json_t *snapshot = NULL;
    bool added = true;

    for (size_t i = 0; added && i < campaign->testbed->host_count; i++) {
        const struct rm_testbed_host *member = &campaign->testbed->hosts[i];
        const struct rm_run_host *recorded = rm_run_host(campaign->run, member->name);

        if (recorded && (recorded->topology || member->silent))
            continue;
        if (member->topology != described) {
            json_decref(snapshot);
            described = member->topology;
            snapshot = described ? rm_host_to_anonymous_json(described) : NULL;
        }
        added = rm_run_add_host(campaign->run, member->name, snapshot, member->details, err);
    }
    json_decref(snapshot);
    return added && record_fabric(campaign, err) &&
           (!campaign->fleet || rm_run_add_other(campaign->run, campaign->fleet, err)) &&
           (!campaign->marks || rm_run_add_other(campaign->run, campaign->marks, err));
}

static bool has_returned(const struct rm_campaign *campaign, size_t host)
{
    const struct rm_testbed_host *member = &campaign->testbed->hosts[host];

    return !member->silent && rm_names_find(&campaign->silent, member->name) >= 0;
}

bool rm_hosts_any_returned(const struct rm_campaign *campaign)
{
    for (size_t i = 0; i < campaign->testbed->host_count; i++)
        if (has_returned(campaign, i))
            return true;
    return false;
}

/* Their counters were not read as they fell silent, so the pair tests must run over them again. */
static bool take_back(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_note note = rm_note_warning(RM_ID_HOST_RETURNED);
    struct rm_names silent = { 0 };
    bool added = rm_counters_mark(campaign->run, false, err);

    note.probe = RM_PROBE_CAMPAIGN;
    for (size_t i = 0; added && i < campaign->testbed->host_count; i++) {
        const char *name = note.finding.host = campaign->testbed->hosts[i].name;

        if (has_returned(campaign, i)) {
            char *message =
                rm_format("%s was silent in an earlier launch, and answers again.", name);

            note.finding.message = message;
            added = rm_run_add_note(campaign->run, &note, err);
            rm_progress_log(campaign, "%s It is tested again.", message);
            free(message);
        } else if (rm_names_find(&campaign->silent, name) >= 0) {
            rm_names_add(&silent, name);
        }
    }
    rm_names_clear(&campaign->silent);
    campaign->silent = silent;
    return added;
}

bool rm_hosts_note_silent(struct rm_campaign *campaign, const char *probe, struct rm_error *err)
{
    struct rm_note note = rm_note_blank(RM_NOTE_SILENT, "silent-host");
    bool added = probe || !rm_hosts_any_returned(campaign) || take_back(campaign, err);

    note.probe = probe;
    note.finding.remedy =
        "Look at the host's console and kernel log. --resume takes it back if it answers.";
    for (size_t i = 0; added && i < campaign->testbed->host_count; i++) {
        const struct rm_testbed_host *member = &campaign->testbed->hosts[i];

        if (!member->silent || rm_names_find(&campaign->silent, member->name) >= 0)
            continue;

        char *message =
            probe ? rm_format("%s stopped answering during the %s probe.", member->name, probe)
                  : rm_format("%s did not answer at the start.", member->name);

        note.finding.host = member->name;
        note.finding.message = message;
        rm_names_add(&campaign->silent, member->name);
        added = rm_run_add_note(campaign->run, &note, err);
        rm_progress_log(campaign, "%s It is left out from here on.", message);
        free(message);
    }
    return added;
}

bool rm_hosts_poll(struct rm_campaign *campaign, const char *probe, struct rm_error *err)
{
    struct rm_testbed *testbed = campaign->testbed;
    bool *missing = rm_alloc(testbed->host_count, sizeof(*missing));

    if (testbed->origin != RM_ORIGIN_SIMULATED)
        rm_control_poll(campaign->command->control, missing);
    for (size_t i = 0; i < testbed->host_count; i++)
        testbed->hosts[i].silent |= missing[i];
    free(missing);
    if (testbed->repeats)
        rm_progress_log(
            campaign,
            "%s: %zu transfer%s repeated, because a process was paused or starved of CPU.", probe,
            testbed->repeats, testbed->repeats == 1 ? " was" : "s were");
    testbed->repeats = 0;
    return rm_hosts_note_silent(campaign, probe, err);
}
