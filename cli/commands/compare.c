#include "diagnosis/compare.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/columns.h"
#include "base/hostlist.h"
#include "base/json.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "results/import.h"

enum { MOST_SHOWN = 12, MOST_DEVICES_NAMED = 3 };

struct options {
    double threshold_percent;
    bool all, json;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("threshold", REAL, struct options, threshold_percent), .value = "PERCENT",
      .preset = "5", .max = 90, .help = "The smallest change that counts, however sure it is." },
    { RM_OPTION("all", FLAG, struct options, all), .help = "Shorten no list." },
    { 0 },
};

static struct rm_shown show_figure(const char *unit, double value)
{
    struct rm_shown shown = { "none" };

    if (rm_text_equal(unit, "bytes_per_s"))
        return rm_show_bandwidth(value);
    if (rm_text_equal(unit, "msgs_per_s"))
        return rm_show_rate(value);
    if (rm_text_equal(unit, "latency_ns"))
        return rm_show_time(value / 1e9);
    if (!isnan(value))
        snprintf(shown.text, sizeof(shown.text), rm_text_equal(unit, "qps") ? "%.0f QPs" : "%.4g",
                 value);
    return shown;
}

/* Prints a list's title, and returns how many of its entries to show. */
static size_t start_list(const char *title, size_t count, const struct options *options)
{
    size_t shown = options->all ? count : RM_MIN(count, MOST_SHOWN);

    if (shown < count)
        printf("\n%s (%zu of %zu; --all lists the rest)\n", title, shown, count);
    else if (count)
        printf("\n%s\n", title);
    return shown;
}

static void print_shifts(const char *title, const struct rm_shift *shifts, size_t count,
                         const struct options *options)
{
    struct rm_columns table = { 0 };

    count = start_list(title, count, options);
    if (count)
        rm_columns_row(&table,
                       (const char *[]){ "Speed", "Before", "After", "Where", "What", NULL });
    for (size_t i = 0; i < count; i++) {
        const struct rm_shift *shift = &shifts[i];
        const char *first = shift->host ? shift->host : shift->nic;

        rm_columns_cell(&table, "%+.0f%%", 100 * (shift->speed.value - 1));
        rm_columns_cell(&table, "%s", show_figure(shift->unit, shift->before).text);
        rm_columns_cell(&table, "%s", show_figure(shift->unit, shift->after).text);
        if (shift->host && shift->nic)
            rm_columns_cell(&table, "%s:%s", shift->host, shift->nic);
        else
            rm_columns_cell(&table, "%s", first ? first : "overall");
        rm_columns_cell(&table, "%s", shift->what);
        rm_columns_end_row(&table);
    }
    rm_columns_print(&table, 2, stdout);
}

static void print_faults(const char *title, const struct rm_finding *faults, size_t count,
                         const struct options *options)
{
    count = start_list(title, count, options);
    for (size_t i = 0; i < count; i++)
        printf("  %s [%s]\n", faults[i].message, faults[i].id);
}

static void print_change(const struct rm_change *change)
{
    printf("  %s: %s -> %s", change->what, change->before ? change->before : "(none)",
           change->after ? change->after : "(none)");
    if (change->devices.count > MOST_DEVICES_NAMED)
        printf(", %zu devices", change->devices.count);
    for (size_t i = 0; i < change->devices.count && change->devices.count <= MOST_DEVICES_NAMED;
         i++)
        printf(", %s", change->devices.items[i]);
    if (change->hosts.count) {
        char *hosts =
            rm_hostlist_fold((const char *const *)change->hosts.items, change->hosts.count);

        printf(", on %s", hosts);
        free(hosts);
    }
    printf("\n");
}

static void print_text(const struct rm_comparison *comparison, const struct options *options)
{
    if (comparison->verdict != RM_COMPARE_INCOMPARABLE) {
        printf("%s The numbers are %s.\n", comparison->headline,
               rm_origin_names[comparison->origin]);
        print_faults("New faults", comparison->new_faults.items, comparison->new_faults.count,
                     options);
        print_shifts("Slower", comparison->slower, comparison->slower_count, options);
        print_faults("Left untested", comparison->gaps.items, comparison->gaps.count, options);
        print_shifts("Faster", comparison->faster, comparison->faster_count, options);
        print_faults("Faults that are gone", comparison->mended_faults.items,
                     comparison->mended_faults.count, options);
    }

    size_t count = start_list("What changed", comparison->change_count, options);

    for (size_t i = 0; i < count; i++)
        print_change(&comparison->changes[i]);
}

static int compare_runs(const struct rm_run *before, const struct rm_run *after,
                        const struct options *options, struct rm_error *err)
{
    struct rm_comparison *comparison = rm_compare(before, after, options->threshold_percent / 100);
    enum rm_status status = rm_comparison_status(comparison);

    if (options->json)
        rm_json_print_new(rm_comparison_to_json(comparison));
    else
        print_text(comparison, options);
    fflush(stdout);
    rm_warnings_print(&comparison->warnings, stderr);
    if (comparison->verdict == RM_COMPARE_INCOMPARABLE)
        rm_error_set(err, status, "%s", comparison->headline);
    rm_comparison_destroy(comparison);
    return (int)status;
}

static int run_compare(const struct rm_command *command, void *values,
                       const struct rm_words *operands, struct rm_error *err)
{
    struct rm_run *before = rm_run_load_or_import(operands->items[0], err);
    struct rm_run *after = before ? rm_run_load_or_import(operands->items[1], err) : NULL;
    int status = after ? compare_runs(before, after, values, err) : (int)err->status;

    (void)command;
    rm_run_destroy(before);
    rm_run_destroy(after);
    return status;
}

static const struct rm_option_group groups[] = {
    { NULL, option_table, 0 },
    { NULL, rm_json_option, offsetof(struct options, json) },
    { 0 },
};

const struct rm_command rm_compare_command = {
    .name = "compare",
    .summary = "say what got faster or slower between two runs, and what changed",
    .description =
        "Compares every figure that both runs have, on each port and over all of them, and lists "
        "new faults and changes of firmware, driver, topology and settings. The bar rises with the "
        "number of figures, so that a large cluster gives no more false alarms than a small one. "
        "Either run may be a file that `import` reads.\n\n"
        "The exit status can gate a maintenance window: 0 for no regression, 1 for one, 2 if the "
        "runs cannot be compared, and 3 if the second left something untested.",
    .example = "railmap compare runs/before runs/after",
    .operands = "BEFORE AFTER",
    .min_operands = 2,
    .max_operands = 2,
    .groups = groups,
    .options_size = sizeof(struct options),
    .run = run_compare,
};
