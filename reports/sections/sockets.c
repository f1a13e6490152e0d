/* The model's cross-socket penalties, as a table and as the numa probe's section. */
#include "reports/sections/sections.h"

static const struct {
    const char *id, *name, *small_name; /* small_name labels a second bar, or is NULL */
} cases[] = {
    { RM_VARIANT_FAR_MEMORY, "Memory far" },
    { RM_VARIANT_FAR_THREAD, "Thread far", "Thread far, small messages" },
    { RM_VARIANT_FAR_BOTH, "Thread and memory far" },
    { RM_VARIANT_FAR_GPU, "GPU far" },
};

static const struct rm_penalty *find_penalty(const struct rm_model *model, const char *id)
{
    for (size_t i = 0; model && i < model->penalty_count; i++)
        if (rm_text_equal(model->penalties[i].id, id))
            return &model->penalties[i];
    return NULL;
}

void rm_add_penalties(struct rm_document *doc, const struct rm_model *model)
{
    struct rm_sheet table = rm_sheet_make(
        rm_say(doc, "Case|Large messages|At %s", rm_show_size(RM_PENALTY_SMALL_BYTES).text));

    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        const struct rm_penalty *penalty = find_penalty(model, cases[i].id);

        if (penalty)
            rm_sheet_add(&table, cases[i].name, rm_ratio_text(doc, penalty->ratio),
                         rm_ratio_text(doc, penalty->small_ratio));
    }
    rm_doc_table(doc, "Across sockets, as a share of the near rate", table);
}

void rm_section_sockets(struct rm_report *report)
{
    const struct rm_legend_entry far = { NULL, { RM_SHADE + 4 } };
    struct rm_figure figure = rm_run_figure(report, "sockets", "The cost of crossing sockets",
                                            "Rate, as a share of the near case", RM_SHARE);
    struct rm_bar bars[2 * RM_COUNT(cases) + 1] = {
        { "All near the NIC", { 1, NAN, NAN }, { NULL, { RM_SHADE + 2 } } },
    };
    size_t count = 1;

    if (!rm_begin_probe(report, RM_PROBE_NUMA, "Crossing sockets"))
        return;
    for (size_t i = 0; i < RM_COUNT(cases); i++) {
        const struct rm_penalty *penalty = find_penalty(report->model, cases[i].id);

        if (penalty && isfinite(penalty->ratio.value))
            bars[count++] = (struct rm_bar){ cases[i].name, penalty->ratio, far };
        if (penalty && cases[i].small_name && isfinite(penalty->small_ratio.value))
            bars[count++] = (struct rm_bar){ cases[i].small_name, penalty->small_ratio, far };
    }
    rm_add_bars(report->doc, &figure, bars, count > 1 ? count : 0);
}
