#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/results.h"
#include "results/import.h"

struct options {
    double threshold_percent;
    bool all, json;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("threshold", REAL, struct options, threshold_percent), .value = "PERCENT",
      .preset = "5", .max = 90,
      .help = "The smallest change that counts, even if a smaller one is significant." },
    { RM_OPTION("all", FLAG, struct options, all), .help = "Shorten no list." },
    { 0 },
};

static int compare_runs(const struct rm_run *before, const struct rm_run *after,
                        const struct options *options, struct rm_error *err)
{
    struct rm_comparison *comparison = rm_compare(before, after, options->threshold_percent / 100);
    enum rm_status status = rm_comparison_status(comparison);
    struct rm_document doc = { .brief = true };

    if (options->json)
        rm_json_print_new(rm_comparison_to_json(comparison));
    else
        rm_add_comparison(&doc, comparison, options->all);
    rm_doc_print(&doc, stdout);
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

const struct rm_command rm_compare_command = {
    .name = "compare",
    .summary = "say what got faster or slower between two runs, and what changed",
    .description =
        "Compares every figure that both runs have, on each port and over all of them, and lists "
        "new faults and changes of firmware, driver, topology and settings. The threshold for "
        "significance rises with the "
        "number of figures, so that a large cluster gives no more false alarms than a small one. "
        "Either run may be a file that `import` reads.\n\n"
        "The exit status can gate a maintenance window: 0 for no regression, 1 for one, 2 if the "
        "runs cannot be compared, and 3 if the second left something untested.",
    .example = "railmap compare runs/before runs/after",
    .operands = "BEFORE AFTER",
    .min_operands = 2,
    .max_operands = 2,
    .groups = RM_GROUPS_WITH_JSON(option_table, struct options),
    .options_size = sizeof(struct options),
    .run = run_compare,
};
