#include "campaign/campaign.h"

#include <stdlib.h>

#include "base/units.h"

struct rm_session rm_campaign_session(const struct rm_campaign *campaign,
                                      struct rm_testbed *testbed, struct rm_run *run)
{
    const struct rm_measure_options *options = campaign->options;

    return (struct rm_session){
        .testbed = testbed,
        .run = run,
        .fabric = campaign->fabric,
        .preset = options->preset,
        .in_campaign = !campaign->command->alone,
        .duration_s = options->duration_s,
        .repeats = options->repeats,
        .seed = (uint64_t)options->seed,
        .nics = options->nics,
        .excluded_nics = options->excluded_nics,
        .pair_limit = (size_t)options->host_pairs,
        .avoided = campaign->avoided,
    };
}

double rm_campaign_clock_s(const struct rm_campaign *campaign)
{
    if (campaign->testbed->origin != RM_ORIGIN_SIMULATED)
        return rm_now_s() - rm_control_started_s(campaign->command->control);
    return campaign->testbed->ops->clock_s(campaign->testbed);
}

void rm_campaign_clear(struct rm_campaign *campaign)
{
    for (size_t i = 0; i < campaign->stage_count; i++) {
        struct rm_stage *stage = &campaign->stages[i];

        rm_options_clear(stage->entry->probe->options, stage->options);
        rm_options_clear(stage->entry->probe->campaign_options, stage->options);
        rm_values_clear(&stage->starts_s);
        free(stage->skip);
    }
    if (campaign->testbed)
        campaign->testbed->ops->destroy(campaign->testbed);
    rm_run_destroy(campaign->run);
    rm_fabric_destroy(campaign->own_fabric);
    rm_runs_clear(&campaign->earlier);
    json_decref(campaign->inherited);
    json_decref(campaign->fleet);
    json_decref(campaign->marks);
    rm_names_clear(&campaign->host_names);
    rm_names_clear(&campaign->silent);
    free(campaign->avoided);
}
