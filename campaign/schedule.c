#include "campaign/schedule.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/columns.h"
#include "base/text.h"
#include "base/units.h"
#include "campaign/control/stop.h"
#include "campaign/progress.h"

/* Bounds the memory that an estimate takes. */
enum { MOST_TWIN_SAMPLES = 150000 };

static const double report_s = 8, report_per_host_s = 0.01, report_share = 0.25;

/* The pace counts this much time as having gone to plan, so that a first transfer cannot set it. */
static const double steadying_s = 5;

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
            campaign->steps[campaign->step_count++] =
                (struct rm_stage){ entry,
                                   rm_probe_options(campaign->command, campaign->options, entry) };
    }
    return true;
}

struct timing {
    struct rm_stage *step;
    double started_s;
};

static bool mark_transfer(struct rm_session *session)
{
    const struct timing *timing = session->driver;
    const struct rm_testbed *twin = session->testbed;

    rm_values_add(&timing->step->marks_s, twin->ops->clock_s(twin) - timing->started_s);
    timing->step->open_ended = session->run->sample_count > MOST_TWIN_SAMPLES;
    return !timing->step->open_ended && !rm_stop_requested();
}

static bool estimate_step(const struct rm_campaign *campaign, struct rm_stage *step,
                          struct rm_testbed *twin, struct rm_error *err)
{
    struct rm_error fault = { 0 }; /* all but bad usage is left for the real step to report */
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_SIMULATED, NULL, &fault);
    struct rm_session session = rm_campaign_session(campaign, twin, run);
    struct timing timing = { step, twin->ops->clock_s(twin) };

    session.probe = step->entry->probe->name;
    session.proceed = mark_transfer;
    session.driver = &timing;
    step->entry->probe->run(&session, step->options, &fault);
    twin->ops->release(twin, &fault);
    step->expected_s = twin->ops->clock_s(twin) - timing.started_s;
    for (size_t i = 0; i < run->note_count && !run->sample_count && !step->skip; i++)
        if (run->notes[i].kind == RM_NOTE_SKIP)
            step->skip = rm_strdup(run->notes[i].finding.message);
    rm_session_clear(&session);
    rm_run_destroy(run);
    return fault.status != RM_BAD_INPUT || rm_reject(err, "%s", fault.text);
}

bool rm_schedule_estimate(struct rm_campaign *campaign, struct rm_error *err)
{
    struct rm_testbed *twin = rm_simulator_twin(campaign->testbed, campaign->fabric);
    bool valid = true;

    for (size_t i = 0; valid && i < campaign->step_count; i++)
        valid = campaign->steps[i].done || estimate_step(campaign, &campaign->steps[i], twin, err);
    twin->ops->destroy(twin);
    return valid;
}

static double concluding_s(size_t host_count)
{
    return report_s + report_per_host_s * (double)host_count;
}

double rm_schedule_cutoff_s(const struct rm_campaign *campaign, size_t host_count)
{
    double limit_s = campaign->options->time_limit_s;

    if (limit_s == 0)
        return INFINITY;
    return limit_s - fmin(concluding_s(host_count), report_share * limit_s);
}

/* How far into the current step the twin was at this transfer. */
static double expected_so_far_s(const struct rm_campaign *campaign)
{
    const struct rm_stage *step = &campaign->steps[campaign->progress.step];
    size_t reached = RM_MIN(campaign->progress.transfers, step->marks_s.count);

    return reached ? step->marks_s.items[reached - 1] : 0;
}

double rm_schedule_adjust_s(const struct rm_campaign *campaign, double expected_s)
{
    const struct rm_progress *progress = &campaign->progress;

    return expected_s * (progress->spent_s + steadying_s) / (progress->expected_s + steadying_s);
}

double rm_schedule_left_s(const struct rm_campaign *campaign)
{
    double left_s = -expected_so_far_s(campaign);
    double cutoff_s = rm_schedule_cutoff_s(campaign, campaign->testbed->host_count);

    for (size_t i = campaign->progress.step; i < campaign->step_count; i++)
        left_s += campaign->steps[i].expected_s;
    return fmax(
        0, fmin(rm_schedule_adjust_s(campaign, left_s), cutoff_s - rm_campaign_clock_s(campaign)));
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

static void add_row(struct rm_columns *table, const char *name, const char *time, const char *what)
{
    rm_columns_row(table, (const char *[]){ name, time, what, NULL });
}

/* Returns the time that the step adds, when it starts at `at_s`. */
static double add_step_row(struct rm_columns *table, const struct rm_stage *step, double at_s,
                           double cutoff_s, bool first)
{
    const struct rm_probe *probe = step->entry->probe;
    bool fits = at_s + step->expected_s <= cutoff_s;
    double takes_s = fits ? step->expected_s : first ? fmax(cutoff_s - at_s, 0) : 0;
    char *time = rm_format("%s%s", step->open_ended ? "over " : "",
                           rm_show_time(fits ? takes_s : step->expected_s).text);

    if (step->done)
        add_row(table, probe->name, "done", probe->summary);
    else if (step->skip)
        add_row(table, probe->name, "skipped", step->skip);
    else if (!fits)
        add_row(table, probe->name, time,
                first ? "cut short by the time limit" : "left out by the time limit");
    else
        add_row(table, probe->name, time, probe->summary);
    free(time);
    return takes_s;
}

void rm_schedule_print(const struct rm_campaign *campaign)
{
    size_t hosts = campaign->testbed->host_count;
    double started_s = rm_campaign_clock_s(campaign), total_s = started_s;
    double cutoff_s = rm_schedule_cutoff_s(campaign, hosts);
    struct rm_columns table = { 0 };
    bool open_ended = false;

    add_row(&table, "start", rm_show_time(total_s).text,
            "launch, topology and doctor of each host");
    for (size_t i = 0; i < campaign->step_count; i++) {
        total_s +=
            add_step_row(&table, &campaign->steps[i], total_s, cutoff_s, total_s == started_s);
        open_ended |= campaign->steps[i].open_ended;
    }
    if (!campaign->command->alone) {
        add_row(&table, "report", rm_show_time(concluding_s(hosts)).text,
                "the model, the diagnosis and the report");
        total_s += concluding_s(hosts);
    }

    char *total = rm_schedule_cost_text(campaign, total_s);

    printf("%sThis would take %s %s.\n\n", rm_progress_label(campaign->testbed->origin),
           open_ended ? "over" : "about", total);
    rm_columns_print(&table, 2, stdout);
    printf("\nThe times come from simulated hosts with the same topology, and no fault. Nothing "
           "was measured or written.\n");
    free(total);
}

void rm_schedule_clear(struct rm_campaign *campaign)
{
    for (size_t i = 0; i < campaign->step_count; i++) {
        struct rm_stage *step = &campaign->steps[i];

        rm_options_clear(step->entry->probe->options, step->options);
        rm_options_clear(step->entry->probe->campaign_options, step->options);
        rm_values_clear(&step->marks_s);
        free(step->skip);
    }
}
