#include "campaign/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "campaign/control/stop.h"
#include "probes/engine/host_pairs.h"

/* Bounds the memory that an estimate takes. */
enum { MOST_ESTIMATE_SAMPLES = 150000 };

static const double report_s = 8, report_per_host_s = 0.01, report_share = 0.25;

/* A prolog's report has no model and no curves. */
static const double prolog_report_s = 0.2, prolog_report_per_host_s = 0.0005;

/* These allow for 25 lost heartbeats, and for the NIC's retransmissions. */
static const double prolog_deadline_s = 5, prolog_stall_s = 0.75;

static bool is_offered(const struct rm_campaign *campaign, const struct rm_catalog_entry *entry)
{
    return !entry->rehearsal_only || campaign->options->simulation.machine;
}

static bool read_list(const struct rm_campaign *campaign, bool *wanted, struct rm_error *err)
{
    char *copy = rm_strdup(campaign->options->probes), *rest = copy;
    const char *names[RM_CATALOG_SIZE + 1] = { 0 };
    struct rm_buffer offered = { 0 };
    bool valid = true;

    for (size_t i = 0; i < RM_CATALOG_SIZE; i++) {
        names[i] = rm_catalog[i].probe->name;
        if (is_offered(campaign, &rm_catalog[i]))
            rm_buffer_join(&offered, ", ", names[i]);
    }
    for (char *name; valid && (name = strsep(&rest, ","));) {
        int i = rm_text_choice(name = rm_text_trim(name), names);

        if (i < 0)
            valid =
                rm_reject(err, "--probes: there is no '%s'; choose from %s", name, offered.text);
        else if (!is_offered(campaign, &rm_catalog[i]))
            valid = rm_reject(err, "--probes: %s needs a launch of its own: railmap-probe %s", name,
                              name);
        else
            wanted[i] = true;
    }
    rm_buffer_clear(&offered);
    free(copy);
    return valid;
}

/* A value that is not the default was taken over from an earlier run. */
static void shorten(const struct rm_option *table, void *values, const char *name, double seconds)
{
    double default_s = NAN;

    while (strcmp(table->name, name) != 0)
        table++;

    double *value = (void *)((char *)values + table->offset);

    if (!rm_command_has_flag(name) && rm_parse_time(table->preset, &default_s) &&
        *value == default_s)
        *value = seconds;
}

bool rm_schedule_choose(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_measure_options *options = campaign->options;
    const struct rm_catalog_entry *alone = campaign->command->alone;
    bool wanted[RM_CATALOG_SIZE] = { 0 };

    if (options->probes && !read_list(campaign, wanted, err))
        return false;
    if (options->preset == RM_PRESET_PROLOG) {
        shorten(campaign->command->groups->options, options, "deadline", prolog_deadline_s);
        shorten(rm_engine_option_table, &options->agent, "stall-timeout", prolog_stall_s);
    }
    options->simulation.stall_timeout_s = options->agent.stall_timeout_s;
    for (size_t i = 0; i < RM_CATALOG_SIZE; i++) {
        const struct rm_catalog_entry *entry = &rm_catalog[i];

        if (alone)
            wanted[i] = entry == alone || (alone->rehearsal_only && entry->finds_faults);
        else if (!options->probes && options->preset == RM_PRESET_PROLOG)
            wanted[i] = entry->finds_faults;
        else if (!options->probes)
            wanted[i] = is_offered(campaign, entry) && entry->preset <= options->preset;
        if (wanted[i])
            campaign->stages[campaign->stage_count++] =
                (struct rm_stage){ entry,
                                   rm_probe_options(campaign->command, campaign->options, entry) };
    }
    return true;
}

bool rm_schedule_is_long(const struct rm_stage *stage)
{
    return !stage->entry->finds_faults && !stage->entry->needs_no_nic;
}

void rm_schedule_list_later(const struct rm_campaign *campaign, struct rm_session *session,
                            size_t stage)
{
    const char *probe = session->probe;

    if (campaign->one_by_one || session->later_count ||
        !rm_schedule_is_long(&campaign->stages[stage]))
        return;
    session->listing = true;
    for (size_t i = stage + 1; i < campaign->stage_count; i++) {
        const struct rm_stage *later = &campaign->stages[i];
        struct rm_error fault = { 0 }; /* the probe meets it again in its own stage */

        session->probe = later->entry->probe->name;
        if (later->entry->starts_early && !later->done)
            later->entry->probe->run(session, later->options, &fault);
    }
    session->listing = false;
    session->probe = probe;
}

struct timing {
    struct rm_stage *stage;
    double started_s;
    size_t first_sample;
};

static bool time_transfer(struct rm_session *session)
{
    const struct timing *timing = session->driver;
    const struct rm_testbed *simulated = session->testbed;

    rm_values_add(&timing->stage->starts_s, simulated->ops->clock_s(simulated) - timing->started_s);
    timing->stage->open_ended =
        session->run->sample_count - timing->first_sample > MOST_ESTIMATE_SAMPLES;
    return !timing->stage->open_ended && !rm_stop_requested();
}

static bool has_sample(const struct rm_run *run, const char *probe)
{
    for (size_t i = 0; i < run->sample_count; i++)
        if (rm_text_equal(run->samples[i].probe, probe))
            return true;
    return false;
}

static bool estimate_stage(struct rm_campaign *campaign, size_t index, struct rm_session *session,
                           struct rm_error *err)
{
    struct rm_stage *stage = &campaign->stages[index];
    struct rm_testbed *simulated = session->testbed;
    const struct rm_run *run = session->run;
    struct timing timing = { stage, simulated->ops->clock_s(simulated), run->sample_count };
    struct rm_error fault = { 0 }; /* only bad usage is reported from an estimate */

    rm_values_clear(&stage->starts_s);
    session->probe = stage->entry->probe->name;
    session->proceed = time_transfer;
    session->driver = &timing;
    session->stopped = false;
    rm_schedule_list_later(campaign, session, index);
    stage->entry->probe->run(session, stage->options, &fault);
    simulated->ops->release(simulated, &fault);
    session->driver = NULL;
    stage->expected_s = simulated->ops->clock_s(simulated) - timing.started_s;
    for (size_t i = 0; i < run->note_count && !stage->skip; i++)
        if (run->notes[i].kind == RM_NOTE_SKIP &&
            rm_text_equal(run->notes[i].probe, session->probe) && !has_sample(run, session->probe))
            stage->skip = rm_strdup(run->notes[i].finding.message);
    return fault.status != RM_BAD_INPUT || rm_reject(err, "%s", fault.text);
}

/* Stages from `first` to before `end` share a run, in which one may begin another's steps. */
static bool estimate_stages(struct rm_campaign *campaign, size_t first, size_t end,
                            struct rm_testbed *simulated, struct rm_error *err)
{
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_SIMULATED, NULL, NULL);
    struct rm_session session = rm_campaign_session(campaign, simulated, run);
    bool valid = true;

    for (size_t i = first; valid && i < end; i++)
        valid = campaign->stages[i].done || estimate_stage(campaign, i, &session, err);
    rm_host_pairs_drop_later(&session, NULL);
    rm_session_clear(&session);
    rm_run_destroy(run);
    return valid;
}

bool rm_schedule_estimate(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_testbed *simulated = rm_simulator_clone(campaign->testbed, campaign->fabric);
    double left_s =
        rm_schedule_cutoff_s(campaign, simulated->host_count) - rm_campaign_clock_s(campaign);
    size_t first = 0, end = campaign->stage_count;
    bool valid = true;

    for (; valid && first < end && !rm_schedule_is_long(&campaign->stages[first]); first++)
        valid = estimate_stages(campaign, first, first + 1, simulated, err);
    valid = valid && estimate_stages(campaign, first, end, simulated, err);
    campaign->one_by_one = simulated->ops->clock_s(simulated) >= left_s;
    if (valid && campaign->one_by_one)
        valid = estimate_stages(campaign, first, end, simulated, err);
    simulated->ops->destroy(simulated);
    return valid;
}

double rm_schedule_report_s(const struct rm_campaign *campaign, size_t host_count)
{
    if (campaign->options->preset == RM_PRESET_PROLOG && !campaign->options->probes)
        return prolog_report_s + prolog_report_per_host_s * (double)host_count;
    return report_s + report_per_host_s * (double)host_count;
}

double rm_schedule_cutoff_s(const struct rm_campaign *campaign, size_t host_count)
{
    double limit_s = campaign->options->time_limit_s;

    if (limit_s == 0)
        return INFINITY;
    return limit_s - fmin(rm_schedule_report_s(campaign, host_count), report_share * limit_s);
}

char *rm_schedule_cost_text(const struct rm_campaign *campaign, double seconds)
{
    size_t hosts = campaign->testbed->host_count;
    double price = campaign->options->price, cost = price * (double)hosts * seconds / 3600;
    struct rm_buffer text = { 0 };

    rm_buffer_printf(&text, "%s on %s host%s", rm_show_time(seconds).text,
                     rm_show_count((int64_t)hosts).text, rm_plural(hosts));
    if (price > 0 && cost < 100)
        rm_buffer_printf(&text, ", or $%.2f at $%g a node-hour", cost, price);
    else if (price > 0)
        rm_buffer_printf(&text, ", or $%s at $%g a node-hour", rm_show_count(llround(cost)).text,
                         price);
    return rm_buffer_take(&text);
}
