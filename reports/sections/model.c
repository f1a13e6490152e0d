/* A fitted model, and the parts of it that a run's report shows too. */
#include "reports/sections/sections.h"

const struct rm_curve *rm_main_curve(const struct rm_model *model)
{
    return model && model->curve_count > 0 ? model->curves : NULL;
}

static const char *bracket_text(struct rm_document *doc, const struct rm_fit *fit)
{
    if (fit->knee.qps < 0)
        return rm_say(doc, "up to %s", rm_show_count(fit->points[fit->point_count - 1].qps).text);
    if (fit->knee.high < 0)
        return rm_say(doc, "%s or more", rm_show_count(fit->knee.low).text);
    return rm_say(doc, "between %s and %s", rm_show_count(fit->knee.low).text,
                  rm_show_count(fit->knee.high).text);
}

void rm_add_knee_tile(struct rm_document *doc, const struct rm_curve *curve)
{
    if (curve)
        rm_doc_tile(doc, "Knee (active QPs)",
                    curve->fit.knee.qps < 0 ? "none" : rm_show_count(curve->fit.knee.qps).text,
                    "%s%s",
                    rm_join(doc, ", ", bracket_text(doc, &curve->fit), rm_experimental_mark(curve)),
                    curve->origin == RM_ORIGIN_PUBLISHED ? ", published"
                    : curve->sets_budget                 ? ""
                                                         : "; sets no budget");
}

void rm_add_curve_facts(struct rm_document *doc, const struct rm_curve *curve)
{
    const struct rm_fit *fit = &curve->fit;

    RM_DOC(doc, TEXT, .text = rm_own(doc, rm_curve_finding(curve)));
    rm_doc_field(doc, "Curve:", "%s (%s)", rm_own(doc, rm_conditions_text(&curve->conditions)),
                 rm_origin_names[curve->origin]);
    rm_doc_field(doc, "Peak:", "%s%s; 90%% of it takes %s",
                 rm_curve_show_rate(curve, fit->peak_rate).text,
                 curve->unit == RM_RATE_RELATIVE ? " (relative)" : "",
                 rm_counted(doc, fit->saturate_qps, "QP"));
    rm_doc_field(doc, "Fit:", "%zu counts, %.1f%% from a smooth curve (shape: %s); %s",
                 fit->point_count, 100 * fit->misfit, fit->shape,
                 isnan(fit->noise) ? "no repeats"
                                   : rm_say(doc, "repeats differ by %.1f%%", 100 * fit->noise));
    RM_DOC(doc, FIELD, "Note:", .text = curve->caveat);
}

static const char *if_changed(const char *own, const char *usual)
{
    return rm_text_equal(own, usual) ? NULL : own;
}

const char *rm_curve_changes(struct rm_document *doc, const struct rm_conditions *own,
                             const struct rm_conditions *usual)
{
    const char *variant = rm_text_equal(own->variant, RM_VARIANT_IDLE)    ? "idle QPs"
                          : rm_text_equal(own->variant, RM_VARIANT_PEERS) ? "several peers"
                                                                          : own->variant;
    const char *place = own->loopback ? "loopback" : "between hosts";

    return rm_join(
        doc, ", ", if_changed(variant, usual->variant), if_changed(own->nic, usual->nic),
        if_changed(own->firmware, usual->firmware), if_changed(own->direction, usual->direction),
        if_changed(own->op, usual->op), if_changed(own->tool, usual->tool),
        if_changed(own->poster, usual->poster) ? rm_say(doc, "%s posts", own->poster) : NULL,
        if_changed(own->memory, usual->memory) ? rm_say(doc, "%s memory", own->memory) : NULL,
        own->size_bytes != usual->size_bytes && own->size_bytes > 0
            ? rm_show_size(own->size_bytes).text
            : NULL,
        own->burst != usual->burst && own->burst > 0 ? rm_say(doc, "burst %d", own->burst) : NULL,
        own->loopback != usual->loopback ? place : NULL);
}

const char *rm_curve_name(struct rm_document *doc, const struct rm_model *model,
                          const struct rm_curve *curve)
{
    const char *name = rm_curve_changes(doc, &curve->conditions, &model->curves->conditions);

    return name ? name : "main sweep";
}

struct rm_sheet rm_curve_table(struct rm_document *doc, const struct rm_model *model)
{
    struct rm_sheet table =
        rm_sheet_make("Sweep|Peak|Knee (QPs)|Bracket|Kept at the last count|Note");

    for (size_t i = 0; model->curve_count > 1 && i < model->curve_count; i++) {
        const struct rm_curve *curve = &model->curves[i];
        const struct rm_fit *fit = &curve->fit;
        int last = fit->points[fit->point_count - 1].qps;

        rm_sheet_add(
            &table, rm_curve_name(doc, model, curve),
            rm_curve_show_rate(curve, fit->peak_rate).text,
            fit->knee.qps < 0 ? "none" : rm_show_count(fit->knee.qps).text, bracket_text(doc, fit),
            rm_say(doc, "%s at %s", rm_show_share(rm_fit_rate(fit, last) / fit->peak_rate).text,
                   rm_show_count(last).text),
            rm_join(doc, ", ", rm_experimental_mark(curve),
                    curve->sets_budget ? NULL : "sets no budget"));
    }
    return table;
}

const char *rm_ratio_text(struct rm_document *doc, struct rm_interval ratio)
{
    if (isnan(ratio.value))
        return NULL;
    return rm_say(doc, ratio.low < ratio.high ? "%s (%s to %s)" : "%s",
                  rm_show_share(ratio.value).text, rm_show_share(ratio.low).text,
                  rm_show_share(ratio.high).text);
}

struct rm_sheet rm_path_table(struct rm_document *doc, const struct rm_model *model)
{
    struct rm_sheet table =
        rm_sheet_make("Transfer|Path|Bandwidth|Latency|Half speed at|Of the nearest");

    for (size_t i = 0; i < model->path_count; i++) {
        const struct rm_path_fit *fit = &model->paths[i];
        const char *memory = rm_text_equal(fit->memory, "gpu")    ? "GPU memory"
                             : rm_text_equal(fit->memory, "host") ? "host memory"
                                                                  : NULL;
        double half = fit->half_size_bytes;

        rm_sheet_add(&table, rm_join(doc, ", ", fit->op ? fit->op : "unnamed", memory,
                                     rm_text_equal(fit->memory, "peer") ? "GPU to GPU" : NULL,
                                     fit->ranks > 0 ? rm_counted(doc, fit->ranks, "rank") : NULL,
                                     fit->qps > 1 ? rm_counted(doc, fit->qps, "QP") : NULL,
                                     fit->both_ways_summed ? "both ways summed" : NULL, fit->tool,
                                     fit->label));
        /* A NIC's rate is in bits, as links are rated. Copies and collectives are in bytes. */
        rm_sheet_add(&table, fit->path ? rm_path_name(fit->path) : NULL,
                     RM_IF_KNOWN((memory ? rm_show_gbps : rm_show_bandwidth), fit->bytes_per_s),
                     RM_IF_KNOWN(rm_show_time, fit->latency_ns * 1e-9),
                     half >= 1 && half < 1e15 ? rm_show_size((int64_t)half).text : NULL,
                     rm_ratio_text(doc, fit->penalty));
    }
    return table;
}

struct rm_sheet rm_shard_table(const struct rm_model *model)
{
    struct rm_sheet table =
        rm_sheet_make("Case|Senders|NICs|QPs each|Message size|Message rate|Bandwidth|Fairness");

    for (size_t i = 0; model && i < model->shard_count; i++) {
        const struct rm_shard_point *point = &model->shards[i];

        rm_sheet_add(&table, point->variant);
        rm_sheet_numbers(&table, point->ranks, point->nics, point->qps_each);
        rm_sheet_add(&table, rm_show_size(point->size_bytes).text,
                     rm_show_rate(point->msgs_per_s).text, rm_show_gbps(point->bytes_per_s).text);
        rm_sheet_numbers(&table, round(point->fairness * 100) / 100);
    }
    return table;
}

static const char *number_list(struct rm_document *doc, const int *numbers, size_t count)
{
    struct rm_buffer list = { 0 };

    for (size_t i = 0; i < count; i++)
        rm_buffer_printf(&list, "%s%d", i ? ", " : "", numbers[i]);
    return rm_own(doc, list.text);
}

static void add_groups(struct rm_document *doc, const struct rm_groups *groups)
{
    struct rm_sheet table = rm_sheet_make("NUMA nodes|GPUs|NICs");
    struct rm_buffer closest = { 0 };

    rm_doc_text(doc, "Between groups, a transfer keeps %s of its rate inside one.",
                rm_show_share(groups->far_ratio).text);
    for (size_t i = 0; i < groups->count; i++) {
        const struct rm_group *group = &groups->items[i];

        rm_sheet_add(&table, number_list(doc, group->numas, group->numa_count),
                     number_list(doc, group->gpus, group->gpu_count),
                     rm_join_all(doc, ", ", group->nics, group->nic_count));
    }
    rm_doc_table(doc, NULL, table);
    for (size_t i = 0; i < groups->closest_count; i++)
        rm_buffer_printf(&closest, "%sGPU %d and %s", i ? ", " : "", groups->closest[i].gpu,
                         groups->closest[i].nic);
    RM_DOC(doc, FIELD, "Closest pairs:", .text = rm_own(doc, closest.text));
}

void rm_section_groups(struct rm_report *report)
{
    const struct rm_groups *groups = report->model ? &report->model->groups : NULL;
    const struct rm_finding_kind *wrong = &rm_finding_kinds[RM_ID_WRONG_TOPOLOGY];
    struct rm_document *doc = report->doc;

    if (!groups || report->run->origin == RM_ORIGIN_IMPORTED ||
        (groups->count == 0 &&
         (!groups->declined || !rm_next_sample(report, RM_PROBE_BANDWIDTH, NULL))))
        return;
    rm_doc_section(doc, "Inferred groups (experimental)");
    rm_doc_text(doc, "Which devices belong together, judged by the samples alone and compared with "
                     "the declared topology. None of it is passed to NCCL.");
    if (groups->count == 0)
        rm_doc_item(doc, NULL, "%s", groups->declined);
    else if (report->analysis->contradiction)
        rm_doc_item(
            doc, "The topology is wrong:", "%s",
            rm_join(doc, " ", report->analysis->contradiction, wrong->cause, wrong->remedy));
    else if (groups->unsteady)
        rm_doc_item(doc, NULL, "The repeats differ too much to check the declared topology.");
    else if (report->plan)
        rm_doc_item(doc, NULL, "Nothing in the declared topology contradicts them.");
    if (groups->count > 0)
        add_groups(doc, groups);
}

void rm_add_model(struct rm_document *doc, const struct rm_model *model)
{
    if (model->curve_count > 0)
        rm_add_curve_facts(doc, model->curves);
    else
        rm_doc_text(doc,
                    "No connection curve: that takes a sweep over %d or more QP counts, as "
                    "`railmap-probe msgrate` makes.",
                    RM_KNEE_MIN_COUNTS);
    if (model->max_qps >= 0)
        rm_doc_field(doc, "Limit:", "creating QPs failed at %s",
                     rm_show_count(model->max_qps).text);
    rm_doc_table(doc, "All curves, by how they differ from the main one",
                 rm_curve_table(doc, model));
    rm_doc_table(doc, rm_say(doc, "Paths (%s)", rm_origin_names[model->origin]),
                 rm_path_table(doc, model));
    rm_add_penalties(doc, model);
    rm_doc_table(doc, "The best sharding", rm_shard_table(model));
    if (model->groups.count > 0) {
        rm_doc_subsection(doc, "Groups by measured bandwidth (experimental)");
        add_groups(doc, &model->groups);
    }
}
