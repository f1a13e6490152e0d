#include "campaign/progress.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/printable.h"
#include "base/text.h"
#include "base/units.h"
#include "campaign/schedule.h"

enum { MOST_NOTES_SHOWN = 12 };

/* The time between progress updates: on a terminal, and in a log or a launcher's pipe. */
static const double terminal_interval_s = 0.25, log_interval_s = 15;

/* Added to both the spent and the expected time, so that one transfer cannot skew the pace. */
static const double prior_s = 5;

static const char *const note_headings[] = {
    [RM_NOTE_SUMMARY] = "",       [RM_NOTE_FINDING] = "FAULT: ", [RM_NOTE_WARNING] = "warning: ",
    [RM_NOTE_SKIP] = "skipped: ", [RM_NOTE_LIMIT] = "limit: ",   [RM_NOTE_DONE] = NULL,
};

const char *rm_progress_label(enum rm_origin origin)
{
    return origin == RM_ORIGIN_SIMULATED ? "[simulated] " : "";
}

static void erase_line(struct rm_progress *progress)
{
    if (progress->line_open)
        fputs("\r\033[K", stderr);
    progress->line_open = false;
}

void rm_progress_log(struct rm_campaign *campaign, const char *format, ...)
{
    char text[1200];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    erase_line(&campaign->progress);
    rm_print_line(stderr, "%s%s", rm_progress_label(campaign->testbed->origin), text);
}

double rm_progress_adjust_s(const struct rm_progress *progress, double expected_s)
{
    return expected_s * (progress->spent_s + prior_s) / (progress->expected_s + prior_s);
}

/* The time that the rest of the current stage and all later ones should take. */
static double time_left_s(const struct rm_campaign *campaign)
{
    const struct rm_progress *progress = &campaign->progress;
    const struct rm_values *starts_s = &campaign->stages[progress->stage].starts_s;
    size_t reached = RM_MIN(progress->transfers, starts_s->count);
    double left_s = reached ? -starts_s->items[reached - 1] : 0;
    double cutoff_s = rm_schedule_cutoff_s(campaign, campaign->testbed->host_count);

    for (size_t i = progress->stage; i < campaign->stage_count; i++)
        left_s += campaign->stages[i].expected_s;
    return fmax(
        0, fmin(rm_progress_adjust_s(progress, left_s), cutoff_s - rm_campaign_clock_s(campaign)));
}

/* The estimate is too rough for fractions of a second. */
static struct rm_shown show_left(double seconds)
{
    struct rm_shown shown = rm_show_time(seconds);

    if (seconds < 60)
        snprintf(shown.text, sizeof(shown.text), "%d s", (int)seconds + 1);
    return shown;
}

static void show(struct rm_campaign *campaign)
{
    struct rm_progress *progress = &campaign->progress;
    const struct rm_stage *stage = &campaign->stages[progress->stage];
    char place[48] = "";

    if (campaign->stage_count > 1)
        snprintf(place, sizeof(place), " (%zu of %zu)", progress->stage + 1, campaign->stage_count);
    erase_line(progress);
    progress->shown_s = rm_now_s();
    progress->line_open = isatty(STDERR_FILENO);
    fprintf(stderr, "%s%s%s: %s samples so far, %s %s left%s",
            rm_progress_label(campaign->testbed->origin), stage->entry->probe->name, place,
            rm_show_count((int64_t)campaign->run->sample_count).text,
            stage->open_ended ? "over" : "about", show_left(time_left_s(campaign)).text,
            progress->line_open ? "" : "\n");
}

void rm_progress_begin_stage(struct rm_campaign *campaign, size_t stage)
{
    campaign->progress.stage = stage;
    campaign->progress.transfers = 0;
    campaign->progress.stage_started_s = rm_campaign_clock_s(campaign);
}

/* A transfer that waited for a dead port or host is left out: it does not predict the others. */
static void update_pace(struct rm_campaign *campaign)
{
    struct rm_progress *progress = &campaign->progress;
    const struct rm_values *starts_s = &campaign->stages[progress->stage].starts_s;
    size_t next = progress->transfers,
           failures = campaign->run->failure_count + campaign->silent.count;
    double now_s = rm_campaign_clock_s(campaign);

    if (next > 0 && next < starts_s->count && failures == progress->failures) {
        progress->spent_s += now_s - progress->transfer_started_s;
        progress->expected_s += starts_s->items[next] - starts_s->items[next - 1];
    }
    progress->transfer_started_s = now_s;
    progress->failures = failures;
}

void rm_progress_count_transfer(struct rm_campaign *campaign)
{
    struct rm_progress *progress = &campaign->progress;
    double interval_s = isatty(STDERR_FILENO) ? terminal_interval_s : log_interval_s;

    update_pace(campaign);
    if (progress->transfers++ == 0 || rm_now_s() - progress->shown_s > interval_s)
        show(campaign);
}

double rm_progress_end_stage(struct rm_campaign *campaign)
{
    erase_line(&campaign->progress);
    return rm_campaign_clock_s(campaign) - campaign->progress.stage_started_s;
}

void rm_progress_print_notes(const struct rm_campaign *campaign)
{
    const char *probe = campaign->stages[campaign->progress.stage].entry->probe->name;
    const char *label = rm_progress_label(campaign->run->origin);
    size_t count = 0, most = MOST_NOTES_SHOWN * (campaign->command->alone ? 5 : 1);
    bool verdict_follows = !campaign->command->alone || campaign->command->alone->finds_faults;

    for (size_t i = 0; i < campaign->run->note_count; i++) {
        const struct rm_note *note = &campaign->run->notes[i];

        if (verdict_follows && (note->kind == RM_NOTE_FINDING || note->kind == RM_NOTE_WARNING))
            continue;
        if (!note_headings[note->kind] || !rm_text_equal(note->probe, probe) || ++count > most)
            continue;
        rm_print_line(stdout, "%s%s: %s%s%s%s", label, probe, note_headings[note->kind],
                      note->finding.message, note->finding.remedy ? " " : "",
                      rm_or_empty(note->finding.remedy));
    }
    if (count > most)
        printf("%s%s: the run has %zu more notes.\n", label, probe, count - most);
    fflush(stdout);
}
