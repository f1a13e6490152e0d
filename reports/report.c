#include "reports/report.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/file.h"
#include "planner/job.h"
#include "reports/sections/sections.h"
#include "topologies/snapshot.h"

/* What the caller did not supply. Starts zeroed. */
struct derived {
    struct rm_diagnosis *diagnosis;
    struct rm_model *model, *published;
    struct rm_host *host;
    struct rm_job job;
    struct rm_plan *plan;
};

/* The default job over the run's good hosts; NULL if the run records no usable topology. */
static struct rm_plan *default_plan(const struct rm_report *report, struct derived *derived)
{
    json_t *snapshot = rm_run_usual_topology(report->run);
    size_t hosts = report->diagnosis->good.count;

    derived->host = snapshot && report->model ? rm_host_from_json(snapshot, NULL) : NULL;
    if (!derived->host)
        return NULL;
    derived->job.nodes = hosts > 1 ? (int)RM_MIN(hosts, RM_JOB_MAX_NODES) : 0;
    return rm_plan_make(&(struct rm_plan_input){ .host = derived->host,
                                                 .model = report->model,
                                                 .model_source = RM_MODEL_FILE,
                                                 .job = &derived->job },
                        NULL);
}

static void clear(struct rm_report *report, struct derived *derived)
{
    rm_doc_clear(&report->doc);
    rm_names_clear(&report->strings);
    rm_plan_destroy(derived->plan);
    rm_job_clear(&derived->job);
    rm_host_destroy(derived->host);
    rm_model_destroy(derived->model);
    rm_model_destroy(derived->published);
    rm_diagnosis_destroy(derived->diagnosis);
}

static void compose_run(struct rm_report *report, struct derived *derived,
                        const struct rm_run_results *results, struct rm_findings *notices)
{
    static void (*const sections[])(struct rm_report *) = {
        rm_section_findings,  rm_section_ports,       rm_section_connections, rm_section_placement,
        rm_section_bandwidth, rm_section_sockets,     rm_section_rails,       rm_section_shards,
        rm_section_peers,     rm_section_collectives, rm_section_groups,      rm_section_omissions,
        rm_section_method,
    };
    struct rm_error unfitted = { 0 };

    *report = (struct rm_report){ .run = results->run,
                                  .diagnosis = results->diagnosis,
                                  .model = results->model,
                                  .plan = results->plan };
    report->published = derived->published = rm_model_published();
    if (!report->diagnosis)
        report->diagnosis = derived->diagnosis = rm_diagnose(report->run, NULL);
    if (!report->model)
        report->model = derived->model = rm_model_fit(&report->run, 1, &unfitted);
    if (!report->plan)
        report->plan = derived->plan = default_plan(report, derived);

    rm_section_summary(report);
    if (!report->model)
        rm_doc_notice(&report->doc, "No model could be fitted:", unfitted.text);
    for (size_t i = 0; i < RM_COUNT(sections); i++)
        sections[i](report);
    rm_doc_finish(&report->doc, notices);
}

/* Takes over `text`. */
static bool write_new(const char *folder, const char *name, const char *ending, char *text,
                      struct rm_error *err)
{
    char *file = rm_format("%s%s", name, ending);
    bool written = rm_file_write_in(folder, file, text, err);

    free(file);
    free(text);
    return written;
}

/* The page comes first: on a nearly full disk, it is the one file that stands alone. */
static bool write_files(const struct rm_document *doc, const char *folder, struct rm_error *err)
{
    bool written = write_new(folder, RM_REPORT_HTML, "", rm_doc_html(doc), err);

    for (size_t i = 0; written && i < doc->count; i++) {
        const struct rm_block *block = &doc->blocks[i];

        if (block->svg)
            written = write_new(folder, block->name, ".svg", rm_picture_file(block->svg), err);
        if (written && block->csv)
            written = write_new(folder, block->name, ".csv", rm_strdup(block->csv), err);
    }
    return written && write_new(folder, RM_REPORT_MARKDOWN, "", rm_doc_markdown(doc), err);
}

bool rm_report_write_run(const struct rm_run_results *results, const char *folder,
                         struct rm_findings *notices, struct rm_error *err)
{
    struct derived derived = { 0 };
    struct rm_report report;
    bool written;

    compose_run(&report, &derived, results, notices);
    written = write_files(&report.doc, folder, err);
    clear(&report, &derived);
    return written;
}

char *rm_report_run_page(const struct rm_run_results *results)
{
    struct derived derived = { 0 };
    struct rm_report report;
    char *page;

    compose_run(&report, &derived, results, NULL);
    page = rm_doc_html(&report.doc);
    clear(&report, &derived);
    return page;
}

bool rm_report_write_plan(const struct rm_plan *plan, const char *command, const char *folder,
                          struct rm_findings *notices, struct rm_error *err)
{
    struct derived derived = { .published = rm_model_published() };
    struct rm_report report = { .model = plan->model,
                                .published = derived.published,
                                .plan = plan };
    bool written;

    rm_section_plan_summary(&report);
    rm_section_budget(&report);
    rm_section_placement(&report);
    rm_section_layout(&report);
    rm_section_plan_method(&report, command);
    rm_doc_finish(&report.doc, notices);
    written = write_files(&report.doc, folder, err);
    clear(&report, &derived);
    return written;
}
