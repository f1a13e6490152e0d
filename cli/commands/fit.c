#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/results.h"
#include "reports/wording.h"
#include "results/import.h"

struct options {
    const char *output;
    bool json;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("output", TEXT, struct options, output), .letter = 'o', .value = "FILE",
      .help = "Write the model there, or as " RM_MODEL_FILE " if that is a folder." },
    { 0 },
};

/* Refuses an imported sweep with too few points, unless the model has something else to use. */
static bool check_useful(const struct rm_model *model, const char *input, struct rm_error *err)
{
    if (model->curve_count || model->path_count || model->penalty_count || model->shard_count ||
        model->topology)
        return true;
    for (size_t i = 0; i < model->warnings.count; i++) {
        const struct rm_finding *warning = &model->warnings.items[i];

        if (model->origin == RM_ORIGIN_IMPORTED && warning->kind == RM_ID_TOO_FEW_POINTS)
            return rm_reject(err, "%s: %s %s", input, warning->message, warning->remedy);
    }
    return true;
}

static struct rm_model *fit_inputs(const struct rm_words *inputs, struct rm_error *err)
{
    struct rm_run **runs = rm_alloc(inputs->count, sizeof(struct rm_run *));
    struct rm_model *model = NULL;
    size_t count = 0;

    while (count < inputs->count &&
           (runs[count] = rm_run_load_or_import(inputs->items[count], err)))
        count++;
    if (count == inputs->count)
        model = rm_model_fit((const struct rm_run *const *)runs, count, err);
    while (count)
        rm_run_destroy(runs[--count]);
    free(runs);
    return model;
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat p, q;

    return !stat(a, &p) && !stat(b, &q) && S_ISREG(p.st_mode) && p.st_dev == q.st_dev &&
           p.st_ino == q.st_ino;
}

static bool save(const struct rm_model *model, const char *path, const struct rm_words *inputs,
                 struct rm_error *err)
{
    for (size_t i = 0; i < inputs->count; i++) {
        char *samples = rm_format("%s/" RM_RUN_FILE, inputs->items[i]);
        bool clash = is_same_file(path, inputs->items[i]) || is_same_file(path, samples);

        free(samples);
        if (clash)
            return rm_reject(err, "%s holds the measurements: give -o another file", path);
    }
    return rm_model_save(model, path, err);
}

static int run_fit(const struct rm_command *command, void *values, const struct rm_words *operands,
                   struct rm_error *err)
{
    const struct options *options = values;
    struct rm_model *model = fit_inputs(operands, err);
    struct rm_document doc = { .brief = true };
    char *path = NULL;

    (void)command;
    if (options->output)
        path = rm_format(rm_file_is_folder(options->output) ? "%s/" RM_MODEL_FILE : "%s",
                         options->output);
    if (model && check_useful(model, operands->items[0], err) &&
        (!path || save(model, path, operands, err))) {
        if (options->json)
            rm_json_print_new(rm_model_to_json(model));
        else
            rm_add_model(&doc, model);
        if (path && !options->json) {
            rm_doc_section(&doc, rm_say(&doc, "Wrote %s", path));
            RM_DOC(&doc, FIELD, "Next:",
                   .code = rm_say(&doc, "railmap plan --model %s", rm_shell_word(&doc, path)));
        }
        rm_doc_print(&doc, stdout);
        rm_warnings_print(&model->warnings, stderr);
    }
    free(path);
    rm_model_destroy(model);
    return (int)err->status;
}

const struct rm_command rm_fit_command = {
    .name = "fit",
    .summary = "fit a model to measurements: the knee, and what each path costs",
    .description =
        "Fits a NIC's message rate against its active QP count, and gives the knee (the most QPs "
        "that keep 90% of the peak rate) with a bracket, or says that there is none. It also "
        "gives the latency and bandwidth of each path class, and the cost of crossing sockets.\n\n"
        "An input is a run's folder, a samples file, anything that `import` reads, or a table "
        "with the columns qps,rate and a row for each repeat. Such a rate is relative, unless its "
        "column is named msgs_per_s, mpps or gbps.",
    .example = "railmap fit runs/today -o fitted.json\nrailmap fit sweep.csv",
    .operands = "INPUT...",
    .min_operands = 1,
    .max_operands = RM_ANY_NUMBER,
    .groups = RM_GROUPS_WITH_JSON(option_table, struct options),
    .options_size = sizeof(struct options),
    .run = run_fit,
};
