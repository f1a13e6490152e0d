#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/commands.h"
#include "reports/document/document.h"
#include "reports/report.h"
#include "results/anonymize.h"

struct options {
    const char *folder;
};

static const struct rm_option option_table[] = {
    { RM_OPTION("output", TEXT, struct options, folder), .letter = 'o', .value = "DIR",
      .help = "The folder to write to. Without it: RUN/bundle." },
    { 0 },
};

/* Works line by line, because the order of the records matters. */
static bool write_anonymized(const char *path, struct rm_run *run, const char *folder,
                             struct rm_error *err)
{
    char *file = rm_file_is_folder(path) ? rm_format("%s/" RM_RUN_FILE, path) : rm_strdup(path);
    struct rm_anonymizer *anonymizer = rm_anonymizer_create(run);
    struct rm_buffer text = { 0 };
    struct rm_input input;
    bool read = rm_input_load(&input, file, RM_RUN_LIMIT_BYTES, err);

    for (const char *line; read && (line = rm_run_line(&input));) {
        json_t *record = json_loads(line, 0, NULL),
               *anonymized = rm_anonymize_record(anonymizer, record);

        if (rm_text_equal(rm_json_get_string(anonymized, "record"), "run"))
            json_object_set_new(anonymized, "bundle", json_true());

        char *anonymized_line = anonymized ? rm_json_line(anonymized) : rm_strdup("");

        rm_buffer_add(&text, anonymized_line);
        free(anonymized_line);
        json_decref(anonymized);
        json_decref(record);
    }

    bool written = read && rm_file_write_in(folder, RM_RUN_FILE, rm_buffer_text(&text), err);

    rm_buffer_clear(&text);
    rm_input_clear(&input);
    rm_anonymizer_destroy(anonymizer);
    free(file);
    return written;
}

/* Reads only the anonymized run, so that no real name can reach the model or the report. */
static bool write_findings(const char *folder, struct rm_error *err)
{
    struct rm_run *run = rm_run_load(folder, err);

    /* The report's commands would name the folder. */
    if (run) {
        free(run->folder);
        run->folder = rm_strdup("RUN");
    }

    struct rm_analysis *analysis = run ? rm_analyze(RM_ONE_RUN(run), NULL) : NULL;
    char *model_path = rm_format("%s/" RM_MODEL_FILE, folder);
    struct rm_findings notices = { 0 };

    if (analysis && !analysis->model)
        *err = analysis->unfitted;
    else if (analysis && rm_model_save(analysis->model, model_path, err))
        rm_report_write_run(analysis, (struct rm_report_style){ 0 }, folder, &notices, err);
    rm_warnings_print(&notices, stderr);
    rm_findings_clear(&notices);
    free(model_path);
    rm_analysis_destroy(analysis);
    rm_run_destroy(run);
    return err->status == RM_OK;
}

static int run_bundle(const struct rm_command *command, void *values,
                      const struct rm_words *operands, struct rm_error *err)
{
    const struct options *options = values;
    struct rm_run *run = rm_run_load(operands->items[0], err);

    (void)command;
    if (!run)
        return RM_BAD_INPUT;

    struct rm_document doc = { .brief = true };
    char *folder =
        options->folder ? rm_strdup(options->folder) : rm_format("%s/bundle", run->folder);
    char *samples = rm_format("%s/" RM_RUN_FILE, folder);

    if (rm_file_exists(samples))
        rm_reject(
            err,
            "%s already holds a run, and a run is never overwritten: name another folder with -o",
            folder);
    else if (write_anonymized(operands->items[0], run, folder, err) && write_findings(folder, err))
        rm_doc_text(&doc,
                    "Wrote %s, with names and addresses replaced. Read its report.md before you "
                    "share it.",
                    folder);
    rm_doc_print(&doc, stdout);
    free(samples);
    free(folder);
    rm_run_destroy(run);
    return err->status;
}

const struct rm_command rm_bundle_command = {
    .name = "bundle",
    .summary = "copy a run for sharing, with host names and GUIDs replaced",
    .description =
        "Writes the samples, the model and the report again. Numbers, hardware models, versions "
        "and railmap's own words stay. Hosts become host001, host002 and so on, and every other "
        "name, identity, address or path gets a placeholder too.",
    .example = "railmap bundle runs/accept -o shared",
    .operands = "RUN",
    .min_operands = 1,
    .max_operands = 1,
    .groups = (const struct rm_option_group[]){ { NULL, option_table }, { 0 } },
    .options_size = sizeof(struct options),
    .run = run_bundle,
};
