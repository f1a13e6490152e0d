#include "base/file.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/report.h"

struct options {
    const char *output;
    double threshold_percent;
    bool all, json;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("output", TEXT, struct options, output), .letter = 'o', .value = "DIR",
      .help = "Also write a report with plots there, as report.html and report.md." },
    { RM_OPTION("threshold", REAL, struct options, threshold_percent), .value = "PERCENT",
      .preset = "5", .max = 90,
      .help = "The smallest change that counts, even if a smaller one is significant." },
    { RM_OPTION("all", FLAG, struct options, all), .help = "Print every list in full." },
    { 0 },
};

static int run_compare(const struct rm_command *command, void *values,
                       const struct rm_words *operands, struct rm_error *err)
{
    const struct options *options = values;
    const char *folder = options->output;
    struct rm_document doc = { .brief = true };
    struct rm_trends *trends = NULL;

    (void)command;
    if (folder && rm_file_exists(rm_say(&doc, "%s/" RM_RUN_FILE, folder)))
        rm_reject(err,
                  "%s holds a run, whose own report would be replaced: name another folder with -o",
                  folder);
    else
        trends = rm_trends_of((const char *const *)operands->items, operands->count,
                              options->threshold_percent / 100, err);
    if (!trends ||
        (folder && !rm_report_write_trends(trends, folder, &trends->comparison->warnings, err))) {
        rm_trends_destroy(trends);
        rm_doc_clear(&doc);
        return (int)err->status;
    }

    const struct rm_comparison *comparison = trends->comparison;
    enum rm_status status = rm_comparison_status(comparison);

    if (options->json)
        rm_json_print_new(rm_trends_to_json(trends));
    else
        rm_add_comparison(&doc, trends, options->all);
    if (folder && !options->json)
        RM_DOC(&doc, FIELD, "Report:", .code = rm_say(&doc, "%s/" RM_REPORT_HTML, folder));
    rm_doc_print(&doc, stdout);
    rm_warnings_print(&comparison->warnings, stderr);
    if (comparison->verdict == RM_COMPARE_INCOMPARABLE)
        rm_error_set(err, status, "%s", comparison->headline);
    rm_trends_destroy(trends);
    return (int)status;
}

const struct rm_command rm_compare_command = {
    .name = "compare",
    .summary = "say what got slower or changed between runs, and what drifts over many",
    .description =
        "Compares every figure that the first and the last run have, on each port and over all of "
        "them, and lists "
        "new faults and changes of cards, firmware, driver, topology and settings. With three runs "
        "or more, oldest first, it also names "
        "ports that drift, counters that keep rising and faults that return. The threshold for "
        "significance rises with the "
        "number of figures, so that a large cluster gives no more false alarms than a small one. "
        "Any run may be a file that `import` reads.\n\n"
        "The exit status can gate a maintenance window: 0 for no regression, 1 for one, 2 if the "
        "runs cannot be compared, and 3 if they leave something untested.",
    .example = "railmap compare runs/before runs/after\n"
               "railmap compare runs/2026-* -o trends",
    .operands = "RUN RUN...",
    .min_operands = 2,
    .max_operands = RM_ANY_NUMBER,
    .groups = RM_GROUPS_WITH_JSON(option_table, struct options),
    .options_size = sizeof(struct options),
    .run = run_compare,
};
