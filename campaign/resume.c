#include "campaign/resume.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/host_index.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/option_json.h"
#include "campaign/progress.h"
#include "topologies/difference.h"
#include "topologies/snapshot.h"

#define REMEDY "; start a new run instead"

json_t *rm_resume_settings(const struct rm_campaign *campaign)
{
    json_t *settings = json_pack("{s:s}", "command", campaign->command->command.name);

    for (const struct rm_option_group *group = campaign->command->settings; group->options; group++)
        rm_options_to_json(group->options, (const char *)campaign->options + group->offset,
                           settings);
    return settings;
}

/* An option with a default always has a value, so only the command line shows if it was given. */
static bool was_given(const struct rm_option *option, const json_t *value)
{
    return option->preset ? rm_command_has_flag(option->name) : !json_is_null(value);
}

static void add_value(struct rm_buffer *text, const json_t *value)
{
    if (!value || json_is_null(value) || json_is_true(value)) {
        rm_buffer_add(text, json_is_true(value) ? "given" : "not given");
        return;
    }

    char *shown =
        rm_allocated(json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(10)));

    rm_buffer_add(text, json_is_string(value) ? json_string_value(value) : shown);
    free(shown);
}

/* Compares reals as floats, because the run's file rounds them. */
static bool same_value(const json_t *one, const json_t *other)
{
    if (json_is_number(one) && json_is_number(other))
        return json_is_integer(one)
                   ? json_number_value(one) == json_number_value(other)
                   : (float)json_number_value(one) == (float)json_number_value(other);
    return json_equal(one, other);
}

static bool adopt_option(const struct rm_option *option, void *values, const json_t *settings,
                         struct rm_buffer *differences, struct rm_error *err)
{
    const json_t *earlier = json_object_get(settings, option->name);
    json_t *value = rm_option_to_json(option, values);
    bool valid = true;

    if (!was_given(option, value)) {
        valid = rm_option_from_json(option, values, earlier, err);
    } else if (differences && !same_value(value, earlier)) {
        rm_buffer_printf(differences, "%s--%s was ", differences->length ? "; " : "", option->name);
        add_value(differences, earlier);
        rm_buffer_add(differences, ", is ");
        add_value(differences, value);
    }
    json_decref(value);
    return valid;
}

bool rm_resume_adopt(struct rm_campaign *campaign, const json_t *settings,
                     struct rm_buffer *differences, struct rm_error *err)
{
    for (const struct rm_option_group *group = campaign->command->settings; group->options; group++)
        for (const struct rm_option *option = group->options; option->name; option++)
            if (!adopt_option(option, (char *)campaign->options + group->offset, settings,
                              differences, err))
                return false;
    return true;
}

static bool adopt_settings(struct rm_campaign *campaign, struct rm_error *err)
{
    const json_t *settings = json_object_get(campaign->run->header, "settings");
    const char *command = rm_json_get_string(settings, "command");
    struct rm_buffer differences = { 0 };

    if (!command)
        return rm_reject(err, "railmap-probe did not measure it" REMEDY);
    if (strcmp(command, campaign->command->command.name) != 0)
        return rm_reject(err, "it is a run of `railmap-probe %s`; resume it with that", command);

    bool valid = rm_resume_adopt(campaign, settings, &differences, err);

    if (valid && differences.length)
        valid = rm_reject(err, "its settings differ: %s. Leave those flags out, or start a new run",
                          differences.text);
    rm_buffer_clear(&differences);
    return valid;
}

static bool adopt_fabric(struct rm_campaign *campaign, struct rm_error *err)
{
    const json_t *record = rm_run_other(campaign->run, "fabric");
    struct rm_fabric *earlier = record ? rm_fabric_from_json(record, err) : NULL;

    if (record && !earlier)
        return false;
    if (!campaign->own_fabric) {
        campaign->fabric = campaign->own_fabric = earlier;
        return true;
    }
    if (!earlier)
        return rm_reject(err, "it was measured without --fabric" REMEDY);

    bool same = rm_fabric_same_cabling(earlier, campaign->own_fabric) ||
                rm_reject(err, "--fabric %s describes other switches or cables than %s did" REMEDY,
                          campaign->options->fabric, earlier->source);

    rm_fabric_destroy(earlier);
    return same;
}

/* The same hosts in the same order give the same schedule, so earlier samples are found again. */
static bool adopt_hosts(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_run *run = campaign->run;
    const struct rm_names *launched = rm_control_hosts(campaign->command->control);
    struct rm_names new_hosts = { 0 };

    for (size_t i = 0; i < run->host_count; i++)
        rm_names_add(&campaign->host_names, run->hosts[i].name);
    for (size_t i = 0; i < run->note_count; i++)
        if (run->notes[i].kind == RM_NOTE_SILENT && run->notes[i].finding.host)
            rm_names_add(&campaign->silent, run->notes[i].finding.host);
    if (campaign->options->simulation.machine || !(run->sample_count + run->note_count))
        return true;

    int *recorded = rm_hosts_match(launched, &campaign->host_names);

    for (size_t i = 0; i < launched->count; i++)
        if (recorded[i] < 0)
            rm_names_add(&new_hosts, launched->items[i]);
    free(recorded);
    if (!new_hosts.count)
        return true;

    char *new = rm_hostlist_fold((const char *const *)new_hosts.items, new_hosts.count);
    char *old = rm_hostlist_fold((const char *const *)campaign->host_names.items, run->host_count);

    rm_reject(err, "it was measured on %.400s, and not on %.400s" REMEDY, old, new);
    free(new);
    free(old);
    rm_names_clear(&new_hosts);
    return false;
}

bool rm_resume_open(struct rm_campaign *campaign, struct rm_error *err)
{
    const char *folder = campaign->options->output;

    if (!folder)
        return rm_reject(err, "--resume needs the run's folder: --resume RUN");
    campaign->run =
        campaign->options->dry_run ? rm_run_load(folder, err) : rm_run_reopen(folder, err);
    if (!campaign->run)
        return false;
    if (adopt_settings(campaign, err) && adopt_fabric(campaign, err) && adopt_hosts(campaign, err))
        return true;
    rm_error_prefix(err, "cannot resume %s", folder);
    return false;
}

/* A port that has gone down or come up is a result, not a change of hardware. */
static void ignore_port_states(struct rm_host *before, const struct rm_host *now)
{
    for (size_t i = 0; i < before->nic_count; i++) {
        int nic = rm_host_find_nic(now, rm_host_nic_label(before, i));

        if (nic >= 0 && before->nics[i].state != now->nics[nic].state) {
            before->nics[i].state = now->nics[nic].state;
            before->nics[i].gbps = now->nics[nic].gbps;
        }
    }
}

static bool check_host(const struct rm_run_host *recorded, const struct rm_testbed_host *member,
                       struct rm_error *err)
{
    struct rm_host *before = rm_host_from_json(recorded->topology, err);

    if (!before)
        return false;
    ignore_port_states(before, member->topology);

    char *change = rm_host_difference(before, member->topology, RM_ASPECT_ALL & ~RM_ASPECT_CPUS);
    const char *old_kernel = rm_json_get_string(recorded->details, "kernel");
    const char *kernel = rm_json_get_string(member->details, "kernel");

    if (!change && old_kernel && kernel && strcmp(old_kernel, kernel) != 0)
        change = rm_format("kernel was %s, is %s", old_kernel, kernel);

    bool same = !change || rm_reject(err, "%s has changed: %s" REMEDY, member->name, change);

    free(change);
    rm_host_destroy(before);
    return same;
}

bool rm_resume_check_hosts(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_testbed *testbed = campaign->testbed;
    size_t expected = 0, missing = 0;
    bool same = campaign->run->origin == testbed->origin ||
                rm_reject(err, "its samples are %s" REMEDY, rm_origin_names[campaign->run->origin]);

    for (size_t i = 0; same && i < testbed->host_count; i++) {
        struct rm_testbed_host *member = &testbed->hosts[i];
        const struct rm_run_host *recorded = rm_run_host(campaign->run, member->name);
        bool comparable = recorded && recorded->topology && member->topology;
        struct rm_error change = { 0 };

        if (rm_names_find(&campaign->silent, member->name) < 0) {
            expected++;
            missing += member->silent;
            same = !comparable || check_host(recorded, member, err);
        } else if (comparable && !member->silent && !check_host(recorded, member, &change)) {
            member->silent = true;
            rm_progress_log(campaign, "%s answers again, but stays out. %s.", member->name,
                            change.text);
        }
    }

    /* A missing host is recorded as silent. If most are missing, the user probably forgot mpirun.
     */
    if (same && 2 * missing > expected)
        same =
            rm_reject(err, "%zu of its %zu hosts are not in this launch; start it on all of them",
                      missing, expected);
    if (!same)
        rm_error_prefix(err, "cannot resume %s", campaign->run->folder);
    return same;
}
