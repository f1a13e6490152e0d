#include "reports/sections/model.h"

#include <math.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/columns.h"
#include "base/text.h"

static void print_main_curve(const struct rm_curve *curve)
{
    const struct rm_fit *fit = &curve->fit;
    char *finding = rm_curve_finding(curve), *conditions = rm_conditions_text(&curve->conditions);

    printf("%s\n  Curve   %s (%s)\n", finding, conditions, rm_origin_names[curve->origin]);
    printf("  Peak    %s%s; %s QP%s reach%s 90%% of it\n",
           rm_curve_show_rate(curve, fit->peak_rate).text,
           curve->unit == RM_RATE_RELATIVE ? " (relative)" : "",
           rm_show_count(fit->saturate_qps).text, rm_plural((size_t)fit->saturate_qps),
           fit->saturate_qps == 1 ? "es" : "");
    printf("  Fit     %zu counts, %.1f%% from a smooth curve (shape: %s); ", fit->point_count,
           100 * fit->misfit, fit->shape);
    if (isnan(fit->noise))
        printf("no repeats\n");
    else
        printf("repeats differ by %.1f%%\n", 100 * fit->noise);
    if (curve->caveat)
        printf("  Note    %s\n", curve->caveat);
    free(finding);
    free(conditions);
}

static void print_other_curves(const struct rm_model *model)
{
    printf("\nOther curves\n");
    for (size_t i = 1; i < model->curve_count; i++) {
        const struct rm_curve *curve = &model->curves[i];
        char *finding = rm_curve_finding(curve),
             *conditions = rm_conditions_text(&curve->conditions);

        printf("  %s%s\n    %s\n", conditions, curve->sets_budget ? "" : " (sets no budget)",
               finding);
        free(finding);
        free(conditions);
    }
}

static void add_ratio(struct rm_columns *table, struct rm_interval ratio)
{
    if (isnan(ratio.value))
        rm_columns_cell(table, "-");
    else if (ratio.low < ratio.high)
        rm_columns_cell(table, "%.2f (%.2f to %.2f)", ratio.value, ratio.low, ratio.high);
    else
        rm_columns_cell(table, "%.2f", ratio.value);
}

static void add_transfer(struct rm_columns *table, const struct rm_path_fit *fit)
{
    struct rm_buffer text = { 0 };

    rm_buffer_add(&text, fit->op ? fit->op : "unnamed");
    if (rm_text_equal(fit->memory, "gpu") || rm_text_equal(fit->memory, "host"))
        rm_buffer_printf(&text, ", %s memory", *fit->memory == 'g' ? "GPU" : "host");
    if (rm_text_equal(fit->memory, "peer"))
        rm_buffer_add(&text, ", GPU to GPU");
    if (fit->ranks > 0)
        rm_buffer_printf(&text, ", %d ranks", fit->ranks);
    if (fit->qps > 1)
        rm_buffer_printf(&text, ", %s QPs", rm_show_count(fit->qps).text);
    if (fit->both_ways_summed)
        rm_buffer_add(&text, ", both ways summed");
    if (fit->tool)
        rm_buffer_printf(&text, " (%s)", fit->tool);
    rm_columns_cell(table, "%s", text.text);
    rm_buffer_clear(&text);
}

static void print_paths(const struct rm_model *model)
{
    struct rm_columns table = { 0 };

    printf("\nPaths (%s)\n", rm_origin_names[model->origin]);
    rm_columns_row(&table, (const char *[]){ "Transfer", "Path", "Bandwidth", "Latency",
                                             "Of the nearest", NULL });
    for (size_t i = 0; i < model->path_count; i++) {
        const struct rm_path_fit *fit = &model->paths[i];

        add_transfer(&table, fit);
        rm_columns_cell(&table, "%s", fit->path ? rm_path_name(fit->path) : "-");
        rm_columns_cell(&table, "%s",
                        isnan(fit->bytes_per_s) ? "-" : rm_show_bandwidth(fit->bytes_per_s).text);
        rm_columns_cell(&table, "%s",
                        isnan(fit->latency_ns) ? "-" : rm_show_time(fit->latency_ns / 1e9).text);
        add_ratio(&table, fit->penalty);
        rm_columns_end_row(&table);
    }
    rm_columns_print(&table, 2, stdout);
}

static void print_penalties(const struct rm_model *model)
{
    struct rm_columns table = { 0 };

    printf("\nAcross sockets, as a share of the near rate\n");
    for (size_t i = 0; i < model->penalty_count; i++) {
        rm_columns_cell(&table, "%s", model->penalties[i].id);
        add_ratio(&table, model->penalties[i].ratio);
        rm_columns_end_row(&table);
    }
    rm_columns_print(&table, 2, stdout);
}

static void print_shards(const struct rm_model *model)
{
    struct rm_columns table = { 0 };

    printf("\nThe best sharding\n");
    rm_columns_row(
        &table, (const char *[]){ "Way", "Ranks", "NICs", "Size", "QPs each", "Total rate", NULL });
    for (size_t i = 0; i < model->shard_count; i++) {
        const struct rm_shard_point *point = &model->shards[i];

        rm_columns_cell(&table, "%s", point->variant);
        rm_columns_cell(&table, "%d", point->ranks);
        rm_columns_cell(&table, "%d", point->nics);
        rm_columns_cell(&table, "%s", rm_show_size(point->size_bytes).text);
        rm_columns_cell(&table, "%d", point->qps_each);
        rm_columns_cell(&table, "%s", rm_show_rate(point->msgs_per_s).text);
        rm_columns_end_row(&table);
    }
    rm_columns_print(&table, 2, stdout);
}

static void print_numbers(const char *label, const int *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        printf("%s%d%s", i ? "," : label, numbers[i], i + 1 == count ? "; " : "");
}

static void print_groups(const struct rm_groups *groups)
{
    printf(
        "\nGroups by measured bandwidth (experimental); between them %.0f%% of the rate remains\n",
        100 * groups->far_ratio);
    for (size_t at = 0; at < groups->count; at++) {
        const struct rm_group *group = &groups->items[at];

        printf("  ");
        print_numbers("NUMA ", group->numas, group->numa_count);
        print_numbers("GPU ", group->gpus, group->gpu_count);
        for (size_t i = 0; i < group->nic_count; i++)
            printf("%s%c", group->nics[i], i + 1 == group->nic_count ? '\n' : ' ');
    }
}

void rm_model_print(const struct rm_model *model)
{
    if (model->curve_count)
        print_main_curve(model->curves);
    else
        printf("No connection curve: that takes a sweep over %d or more QP counts, as "
               "`railmap-probe msgrate` makes.\n",
               RM_KNEE_MIN_COUNTS);
    if (model->max_qps >= 0)
        printf("  Limit   creating QPs failed at %s\n", rm_show_count(model->max_qps).text);
    if (model->curve_count > 1)
        print_other_curves(model);
    if (model->path_count)
        print_paths(model);
    if (model->penalty_count)
        print_penalties(model);
    if (model->shard_count)
        print_shards(model);
    if (model->groups.count)
        print_groups(&model->groups);
}
