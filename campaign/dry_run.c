#include "campaign/dry_run.h"

#include <math.h>
#include <stdlib.h>

#include "campaign/progress.h"
#include "campaign/schedule.h"
#include "reports/document/document.h"

/* Returns the time that the stage adds, when it starts at `at_s`. */
static double add_stage_row(struct rm_sheet *table, const struct rm_stage *stage, double at_s,
                            double cutoff_s, bool first)
{
    const struct rm_probe *probe = stage->entry->probe;
    bool fits = at_s + stage->expected_s <= cutoff_s;
    double takes_s = fits ? stage->expected_s : first ? fmax(cutoff_s - at_s, 0) : 0;
    char *time = rm_format("%s%s", stage->open_ended ? "over " : "",
                           rm_show_time(fits ? takes_s : stage->expected_s).text);
    const char *cut = first ? "cut short by the time limit" : "left out by the time limit";

    if (stage->done)
        rm_sheet_add(table, probe->name, "done", probe->summary);
    else if (stage->skip)
        rm_sheet_add(table, probe->name, "skipped", stage->skip);
    else if (stage->entry->starts_early && !stage->starts_s.count && fits)
        rm_sheet_add(table, probe->name, "in parallel", probe->summary);
    else
        rm_sheet_add(table, probe->name, time, fits ? probe->summary : cut);
    free(time);
    return takes_s;
}

void rm_dry_run_print(const struct rm_campaign *campaign)
{
    size_t hosts = campaign->testbed->host_count;
    double started_s = rm_campaign_clock_s(campaign), total_s = started_s;
    double cutoff_s = rm_schedule_cutoff_s(campaign, hosts);
    struct rm_sheet table = rm_sheet_make("Step|Time|What");
    bool open_ended = false;

    rm_sheet_add(&table, "start", rm_show_time(total_s).text,
                 "launch, topology and doctor of each host");
    for (size_t i = 0; i < campaign->stage_count; i++) {
        total_s +=
            add_stage_row(&table, &campaign->stages[i], total_s, cutoff_s, total_s == started_s);
        open_ended |= campaign->stages[i].open_ended;
    }
    if (!campaign->command->alone) {
        rm_sheet_add(&table, "report", rm_show_time(rm_schedule_report_s(campaign, hosts)).text,
                     "the model, the diagnosis and the report");
        total_s += rm_schedule_report_s(campaign, hosts);
    }

    char *total = rm_schedule_cost_text(campaign, total_s);

    printf("%sThis would take %s %s.\n\n", rm_progress_label(campaign->testbed->origin),
           open_ended ? "over" : "about", total);
    rm_sheet_print(&table, stdout);
    printf("\nThese are estimates, from simulated healthy hosts with the same topology. Nothing "
           "was measured or written.\n");
    free(total);
}
