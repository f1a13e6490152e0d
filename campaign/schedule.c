#include "campaign/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "campaign/control/stop.h"

/* Bounds the memory that an estimate takes. */
enum { MOST_ESTIMATE_SAMPLES = 150000 };

static const double report_s = 8, report_per_host_s = 0.01, report_share = 0.25;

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

bool rm_schedule_choose(struct rm_campaign *campaign, struct rm_error *err)
{
    const struct rm_measure_options *options = campaign->options;
    const struct rm_catalog_entry *alone = campaign->command->alone;
    bool wanted[RM_CATALOG_SIZE] = { 0 };

    if (options->probes && !read_list(campaign, wanted, err))
        return false;
    for (size_t i = 0; i < RM_CATALOG_SIZE; i++) {
        const struct rm_catalog_entry *entry = &rm_catalog[i];

        if (alone)
            wanted[i] = entry == alone || (alone->rehearsal_only && entry->finds_faults);
        else if (!options->probes)
            wanted[i] = is_offered(campaign, entry) && entry->preset <= options->preset;
        if (wanted[i])
            campaign->stages[campaign->stage_count++] =
                (struct rm_stage){ entry,
                                   rm_probe_options(campaign->command, campaign->options, entry) };
    }
    return true;
}

struct timing {
    struct rm_stage *stage;
    double started_s;
};

static bool time_transfer(struct rm_session *session)
{
    const struct timing *timing = session->driver;
    const struct rm_testbed *simulated = session->testbed;

    rm_values_add(&timing->stage->starts_s, simulated->ops->clock_s(simulated) - timing->started_s);
    timing->stage->open_ended = session->run->sample_count > MOST_ESTIMATE_SAMPLES;
    return !timing->stage->open_ended && !rm_stop_requested();
}

static bool estimate_stage(const struct rm_campaign *campaign, struct rm_stage *stage,
                           struct rm_testbed *simulated, struct rm_error *err)
{
    struct rm_error fault = { 0 }; /* only bad usage is reported from an estimate */
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_SIMULATED, NULL, &fault);
    struct rm_session session = rm_campaign_session(campaign, simulated, run);
    struct timing timing = { stage, simulated->ops->clock_s(simulated) };

    session.probe = stage->entry->probe->name;
    session.proceed = time_transfer;
    session.driver = &timing;
    stage->entry->probe->run(&session, stage->options, &fault);
    simulated->ops->release(simulated, &fault);
    stage->expected_s = simulated->ops->clock_s(simulated) - timing.started_s;
    for (size_t i = 0; i < run->note_count && !run->sample_count && !stage->skip; i++)
        if (run->notes[i].kind == RM_NOTE_SKIP)
            stage->skip = rm_strdup(run->notes[i].finding.message);
    rm_session_clear(&session);
    rm_run_destroy(run);
    return fault.status != RM_BAD_INPUT || rm_reject(err, "%s", fault.text);
}

bool rm_schedule_estimate(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_testbed *simulated = rm_simulator_clone(campaign->testbed, campaign->fabric);
    bool valid = true;

    for (size_t i = 0; valid && i < campaign->stage_count; i++)
        valid = campaign->stages[i].done ||
                estimate_stage(campaign, &campaign->stages[i], simulated, err);
    simulated->ops->destroy(simulated);
    return valid;
}

double rm_schedule_report_s(size_t host_count)
{
    return report_s + report_per_host_s * (double)host_count;
}

double rm_schedule_cutoff_s(const struct rm_campaign *campaign, size_t host_count)
{
    double limit_s = campaign->options->time_limit_s;

    if (limit_s == 0)
        return INFINITY;
    return limit_s - fmin(rm_schedule_report_s(host_count), report_share * limit_s);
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
