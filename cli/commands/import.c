#include <unistd.h>

#include "base/json.h"
#include "cli/commands.h"
#include "cli/json_option.h"
#include "reports/wording.h"
#include "results/import.h"

struct options {
    const char *output;
    bool append, json;
    struct rm_import_hints hints;
};

#define OPTION(name, kind, member) RM_OPTION(name, kind, struct options, member)

static const struct rm_option option_table[] = {
    { OPTION("output", TEXT, output), .letter = 'o', .value = "RUN",
      .help = "The folder for the new run. Required." },
    { OPTION("append", FLAG, append), .help = "Add to a run that was imported before." },
    { OPTION("host", TEXT, hints.host), .value = "NAME",
      .help = "The host that was measured, where a file does not say." },
    { OPTION("nic", TEXT, hints.nic), .value = "NAME",
      .help = "The NIC, where a file does not say." },
    { OPTION("op", TEXT, hints.op), .value = "NAME",
      .help = "The operation, such as alltoall, where a file does not say." },
    { OPTION("link-gbps", REAL, hints.link_gbps), .value = "GBPS", .min = 0.001, .max = 100000,
      .help =
          "The link rate of the benchmarks' ports. Ports of different rates are not compared." },
    { 0 },
};

static bool read_file(struct rm_run *run, const char *path, const struct options *options,
                      json_t *files, struct rm_error *err)
{
    struct rm_input input = { 0 };
    size_t before = run->sample_count + run->failure_count;
    const char *format = rm_input_load(&input, path, RM_IMPORT_LIMIT_BYTES, err)
                             ? rm_import_file(run, &input, &options->hints, err)
                             : NULL;
    size_t count = run->sample_count + run->failure_count;

    if (format) {
        json_array_append_new(files,
                              json_pack("{sosssI}", "file", rm_json_string(input.name), "kind",
                                        format, "samples", (json_int_t)(count - before)));
    }
    rm_input_clear(&input);
    return format;
}

static bool save(const struct rm_run *read, const struct options *options, struct rm_error *err)
{
    struct rm_run *run = options->append ? rm_run_reopen(options->output, err)
                                         : rm_run_create(options->output, read->origin, NULL, err);
    bool saved = run;

    if (run && run->origin != RM_ORIGIN_IMPORTED) {
        saved =
            rm_reject(err,
                      "%s holds %s numbers, which cannot be mixed with imported ones. Name a new "
                      "folder",
                      options->output, rm_origin_names[run->origin]);
    }

    size_t earlier = saved ? run->sample_count : 0;
    off_t length = saved ? lseek(run->descriptor, 0, SEEK_END) : 0;

    for (size_t i = 0; i < read->sample_count && saved; i++) {
        struct rm_sample sample = read->samples[i];

        sample.table += sample.table < 0 ? 0 : (int)earlier;
        saved = rm_run_add_sample(run, &sample, err);
    }
    for (size_t i = 0; i < read->failure_count && saved; i++)
        saved = rm_run_add_sample(run, &read->failures[i], err);
    for (size_t i = 0; i < read->note_count && saved; i++)
        saved = rm_run_add_note(run, &read->notes[i], err);
    /* Part of an import would pass for all of it. */
    if (!saved && length > 0 && ftruncate(run->descriptor, length) == 0)
        rm_error_prefix(err, "nothing was imported");
    rm_run_destroy(run);
    return saved;
}

static void print_text(const struct rm_run *run, const char *folder, const json_t *files)
{
    struct rm_document doc = { .brief = true };

    rm_doc_section(&doc, rm_say(&doc, "Imported %s into %s.",
                                rm_counted(&doc, run->sample_count + run->failure_count, "sample"),
                                folder));
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);

        rm_doc_item(&doc, NULL, "%s: %s, %s", rm_json_get_string(file, "file"),
                    rm_json_get_string(file, "kind"),
                    rm_counted(&doc, rm_json_get_count(file, "samples"), "sample"));
    }
    RM_DOC(&doc, FIELD,
           "Next:", .code = rm_say(&doc, "railmap report %s", rm_shell_word(&doc, folder)));
    rm_doc_print(&doc, stdout);
}

static void print_result(const struct rm_run *run, const struct options *options, json_t *files)
{
    struct rm_findings warnings = { 0 };

    for (size_t i = 0; i < run->note_count; i++) {
        const struct rm_note *note = &run->notes[i];

        if (note->finding.message)
            rm_findings_add_once(&warnings, &note->finding);
    }
    if (options->json) {
        json_t *document = rm_json_document("railmap-import", 1);

        json_object_set_new(document, "origin", json_string(rm_origin_names[run->origin]));
        json_object_set_new(document, "run", rm_json_string(options->output));
        json_object_set(document, "files", files);
        json_object_set_new(document, "warnings", rm_warnings_to_json(&warnings));
        rm_json_print_new(document);
    } else {
        print_text(run, options->output, files);
    }
    rm_warnings_print(&warnings, stderr);
    rm_findings_clear(&warnings);
}

static int run_import(const struct rm_command *command, void *values,
                      const struct rm_words *operands, struct rm_error *err)
{
    const struct options *options = values;

    (void)command;
    if (!options->output) {
        rm_reject(err, "name the folder for the run with -o RUN");
        return RM_BAD_INPUT;
    }

    /* Every file is read before anything is written, so that a bad one leaves no partial run. */
    struct rm_run *run = rm_run_create(NULL, RM_ORIGIN_IMPORTED, NULL, err);
    json_t *files = json_array();
    bool done = true;

    for (size_t i = 0; i < operands->count && done; i++)
        done = read_file(run, operands->items[i], options, files, err);
    if (done && save(run, options, err))
        print_result(run, options, files);
    json_decref(files);
    rm_run_destroy(run);
    return (int)err->status;
}

const struct rm_command rm_import_command = {
    .name = "import",
    .summary = "turn other tools' output into a run",
    .description =
        "Reads what perftest and nccl-tests (text or JSON) and the OSU benchmarks print, with or "
        "without a launcher's prefixes, and tables with the columns qps,rate or "
        "src_host,src_nic,dst_host,dst_nic,gbps. The format is found by content; - is standard "
        "input.\n\n"
        "Give the run to fit, diagnose, report or compare. Its "
        "numbers stay marked as imported. A benchmark's own failure, and results of one test that "
        "disagree, are faults in diagnose.",
    .example = "railmap import ib_write_bw.log all_reduce.log -o runs/imported",
    .operands = "FILE...",
    .min_operands = 1,
    .max_operands = RM_ANY_NUMBER,
    .groups = RM_GROUPS_WITH_JSON(option_table, struct options),
    .options_size = sizeof(struct options),
    .run = run_import,
};
