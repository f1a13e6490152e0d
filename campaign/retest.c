#include "campaign/retest.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/printable.h"
#include "base/text.h"
#include "campaign/hosts.h"
#include "campaign/progress.h"
#include "campaign/resume.h"
#include "diagnosis/join.h"
#include "topologies/snapshot.h"

/* An intermittent fault needs more tests to be ruled out than to be found. */
enum { REPEATS = 3 };

/* Keeps the more thorough of two runs' settings, so that no run's fault gets a weaker test. */
static void merge_settings(json_t *merged, json_t *next)
{
    static const char *const amounts[] = { "soak", "duration", "repeats", "nodes" };
    json_t *before = json_copy(merged);
    const char *nics[] = { rm_json_get_string(before, "nics"), rm_json_get_string(next, "nics") };

    json_object_update(merged, next);
    for (size_t i = 0; i < RM_COUNT(amounts); i++)
        if (rm_json_get_real(before, amounts[i]) > rm_json_get_real(next, amounts[i]))
            json_object_set(merged, amounts[i], json_object_get(before, amounts[i]));
    if (json_object_size(before) && !rm_text_equal(nics[0], nics[1]))
        json_object_set_new(merged, "nics",
                            nics[0] && nics[1] ? json_sprintf("%s,%s", nics[0], nics[1])
                                               : json_null());
    if (json_object_size(before) &&
        !json_equal(json_object_get(before, "exclude-nics"), json_object_get(next, "exclude-nics")))
        json_object_del(merged, "exclude-nics");
    json_decref(before);
}

/* A rehearsal's planted faults are not inherited. A sweep runs again only if it found a fault. */
static bool inherit_settings(struct rm_campaign *campaign, bool all_pairs, struct rm_error *err)
{
    const struct rm_runs *earlier = &campaign->earlier;
    json_t *settings = campaign->inherited = json_object();
    struct rm_buffer list = { 0 };
    struct rm_names probes = { 0 };

    rm_names_add(&probes, RM_PROBE_PAIRS);
    for (size_t i = 0; i < earlier->count; i++) {
        const struct rm_run *run = earlier->items[i];

        merge_settings(settings, json_object_get(run->header, "settings"));
        for (const struct rm_note *note = run->notes; note && note < run->notes + run->note_count;
             note++)
            if (note->kind == RM_NOTE_FINDING || rm_probe_tests_every_host(note->probe))
                rm_names_keep(&probes, note->probe);
    }
    for (size_t i = 0; i < RM_CATALOG_SIZE; i++)
        if (!rm_catalog[i].rehearsal_only && rm_names_find(&probes, rm_catalog[i].probe->name) >= 0)
            rm_buffer_join(&list, ",", rm_catalog[i].probe->name);
    json_object_set_new(settings, "probes", json_string(list.text));
    rm_buffer_clear(&list);
    rm_names_clear(&probes);
    json_object_del(settings, "fault");
    /* A prolog is too brief to clear a host. */
    if (rm_text_equal(rm_json_get_string(settings, "preset"), "prolog")) {
        json_object_del(settings, "preset");
        json_object_del(settings, "stall-timeout");
    }
    json_object_set_new(settings, "repeats",
                        json_integer(RM_MAX(rm_json_get_count(settings, "repeats"), REPEATS)));
    if (all_pairs)
        json_object_set_new(settings, "all-pairs", json_true());
    if (!campaign->marks)
        campaign->marks = json_incref(rm_run_other(earlier->items[0], "marks"));
    return rm_resume_adopt(campaign, settings, NULL, err);
}

static bool inherit_fabric(struct rm_campaign *campaign, struct rm_error *err)
{
    const json_t *record = rm_runs_other(&campaign->earlier, "fabric");

    return campaign->own_fabric || !record ||
           (campaign->fabric = campaign->own_fabric = rm_fabric_from_json(record, err));
}

static char *folded(const struct rm_names *hosts)
{
    return rm_hostlist_fold((const char *const *)hosts->items, hosts->count);
}

static void announce(const struct rm_retest_plan *plan, enum rm_origin origin)
{
    char *hosts = folded(&plan->hosts), *missing = folded(&plan->missing);
    const char *label = rm_progress_label(origin);

    rm_print_line(stdout,
                  "%sThe retest takes %zu bad or unproven host%s, and %zu known to be good.", label,
                  plan->hosts.count - plan->partners, rm_plural(plan->hosts.count - plan->partners),
                  plan->partners);
    rm_print_line(stdout, "%sHosts to allocate: %s", label, hosts);
    if (plan->missing.count)
        rm_print_line(stdout, "%sNot in this launch, so not retested: %s", label, missing);
    fflush(stdout);
    free(hosts);
    free(missing);
}

/* It also names the earlier runs, for a retest of this one. */
static json_t *fleet_record(const struct rm_runs *earlier, const struct rm_diagnosis *diagnosis,
                            const struct rm_names *hosts)
{
    struct rm_names trusted = { 0 };
    json_t *folders = json_array(), *starts = json_array();

    rm_names_add_each(&trusted, diagnosis->good.names, diagnosis->good.count);
    rm_names_add_each(&trusted, diagnosis->unproven.names, diagnosis->unproven.count);
    for (size_t i = 0; i < earlier->count; i++) {
        char *path = realpath(earlier->items[i]->folder, NULL);

        json_array_append_new(folders, rm_json_string(path));
        json_array_append_new(starts, rm_json_string(rm_run_started(earlier->items[i])));
        free(path);
    }

    json_t *record = rm_fleet_record(earlier, hosts, &trusted, &diagnosis->basis);

    json_object_set_new(record, "folders", folders);
    json_object_set_new(record, "started", starts);
    rm_names_clear(&trusted);
    return record;
}

static bool choose_hosts(struct rm_campaign *campaign, const struct rm_diagnosis *diagnosis,
                         struct rm_error *err)
{
    const struct rm_names *launched = rm_control_hosts(campaign->command->control);
    bool simulated = diagnosis->origin == RM_ORIGIN_SIMULATED;
    bool elsewhere = !simulated && launched->count == 1 && diagnosis->host_count > 1;
    struct rm_retest_plan plan =
        rm_retest_plan_of(diagnosis, campaign->fabric, simulated || elsewhere ? NULL : launched);
    char *missing = folded(&plan.missing);

    if (plan.hosts.count)
        announce(&plan, diagnosis->origin);
    if (!plan.hosts.count && plan.missing.count)
        rm_reject(err, "this launch has none of the hosts to retest: %.400s", missing);
    else if (!plan.hosts.count && diagnosis->findings.count)
        rm_reject(err,
                  "no host is bad or unproven, and a retest of a few would not settle this: %s "
                  "Use --resume, or run the whole campaign again",
                  diagnosis->findings.items[0].message);
    else if (!plan.hosts.count)
        rm_reject(err, "every host has passed, so there is nothing to retest");
    else if (elsewhere && !campaign->options->dry_run)
        rm_reject(err, "start the retest on those hosts, with mpirun or srun");
    else if (!plan.partners && diagnosis->good.count)
        rm_print_line(stderr,
                      "This launch has no host that is known to be good, so it can find faults "
                      "and clear no host. Add one, such as %s.",
                      diagnosis->good.names[0]);
    for (size_t i = 0; !elsewhere && i < plan.hosts.count; i++)
        rm_names_add(&campaign->host_names, plan.hosts.items[i]);
    campaign->fleet = fleet_record(&campaign->earlier, diagnosis, &plan.hosts);

    bool chosen = !err->status && inherit_settings(campaign, plan.all_pairs, err);

    free(missing);
    rm_retest_plan_clear(&plan);
    return chosen;
}

bool rm_retest_open(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_names *launched = rm_control_hosts(campaign->command->control);
    const struct rm_catalog_entry *alone = campaign->command->alone;
    struct rm_runs *earlier = &campaign->earlier;

    if (campaign->options->resume)
        return rm_reject(err, "--resume alone continues a retest: leave --retest out");
    if (alone && !alone->finds_faults)
        return rm_reject(err, "--retest is for the campaign, and for pairs");
    for (size_t i = 0; i < launched->count; i++)
        rm_names_add(&earlier->hosts, launched->items[i]);
    if (!rm_runs_load(earlier, &campaign->options->retest, rm_run_load, err))
        return false;
    if (rm_runs_orphan(earlier))
        return rm_reject(err,
                         "%s is itself a retest, and a run before it has moved: give each with "
                         "--retest",
                         rm_runs_orphan(earlier)->folder);
    if (earlier->items[0]->origin != RM_ORIGIN_SIMULATED &&
        (earlier->items[0]->origin != RM_ORIGIN_MEASURED || campaign->options->simulation.machine))
        return rm_reject(err, "--retest: %s is %s, and could not be joined to this run",
                         campaign->options->retest.items[0],
                         rm_origin_names[earlier->items[0]->origin]);

    struct rm_diagnosis *diagnosis = rm_diagnose_runs(earlier, NULL);
    bool opened = inherit_fabric(campaign, err) && choose_hosts(campaign, diagnosis, err);

    rm_diagnosis_destroy(diagnosis);
    return opened;
}

bool rm_retest_check(const struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_testbed_host *host = rm_hosts_first_with_nic(campaign->testbed);
    json_t *settings = rm_resume_settings(campaign);
    json_t *snapshot = host ? rm_host_to_anonymous_json(host->topology) : NULL;
    struct rm_run *run = rm_run_create(NULL, campaign->testbed->origin, settings, NULL);

    if (host)
        rm_run_add_host(run, host->name, snapshot, NULL, NULL);

    bool joins = rm_runs_check(campaign->earlier.items[0], run, err);

    rm_run_destroy(run);
    json_decref(snapshot);
    json_decref(settings);
    return joins;
}
