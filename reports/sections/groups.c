/* The groups that the samples show, against the declared topology. */
#include <stdlib.h>

#include "reports/sections/sections.h"

static void add_numbers(struct rm_sheet *table, const int *numbers, size_t count)
{
    struct rm_buffer list = { 0 };

    for (size_t i = 0; i < count; i++)
        rm_buffer_printf(&list, "%s%d", i ? ", " : "", numbers[i]);
    rm_sheet_text(table, list.text);
    rm_buffer_clear(&list);
}

static void add_groups(struct rm_report *report, const struct rm_groups *groups)
{
    struct rm_sheet table = rm_sheet_make("Group|GPUs|NICs|NUMA nodes");
    struct rm_buffer list = { 0 };

    for (size_t i = 0; i < groups->count; i++) {
        const struct rm_group *group = &groups->items[i];

        rm_sheet_number(&table, (double)i + 1);
        add_numbers(&table, group->gpus, group->gpu_count);
        for (size_t nic = 0; nic < group->nic_count; nic++)
            rm_buffer_join(&list, ", ", group->nics[nic]);
        rm_sheet_text(&table, list.text);
        rm_buffer_clear(&list);
        add_numbers(&table, group->numas, group->numa_count);
    }
    rm_doc_table(&report->doc, &table);
    for (size_t i = 0; i < groups->closest_count; i++)
        rm_buffer_printf(&list, "%sGPU %d and %s", i ? ", " : "", groups->closest[i].gpu,
                         groups->closest[i].nic);
    if (list.text)
        rm_doc_text(&report->doc, "Closest of all: %s.", list.text);
    rm_buffer_clear(&list);
}

void rm_section_groups(struct rm_report *report)
{
    const struct rm_groups *groups = report->model ? &report->model->groups : NULL;
    char *contradiction;

    if (!groups || report->run->origin == RM_ORIGIN_IMPORTED ||
        (groups->count == 0 &&
         (!groups->declined || !rm_next_sample(report, RM_PROBE_BANDWIDTH, NULL))))
        return;
    rm_doc_section(&report->doc, "Inferred groups (experimental)");
    rm_doc_text(&report->doc, "Which devices belong together, judged by the samples alone and held "
                              "against the declared topology. None of it is handed to NCCL.");
    if (groups->count == 0) {
        rm_doc_item(&report->doc, NULL, "%s", groups->declined);
        return;
    }
    rm_doc_item(&report->doc, NULL, "Between groups, a transfer keeps %s of its rate inside one.",
                rm_show_share(groups->far_ratio).text);
    contradiction = report->plan ? rm_groups_contradiction(groups, report->plan->host) : NULL;
    if (contradiction)
        rm_doc_item(&report->doc, "The topology is wrong:", "%s %s", contradiction,
                    rm_finding_kinds[RM_ID_WRONG_TOPOLOGY].cause);
    else if (report->plan)
        rm_doc_item(&report->doc, NULL, "Nothing in the declared topology contradicts them.");
    add_groups(report, groups);
    free(contradiction);
}
