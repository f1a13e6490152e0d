#include "reports/report.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "reports/sections/sections.h"

static void add_run(struct rm_document *doc, const struct rm_analysis *analysis,
                    struct rm_report_style style)
{
    static void (*const sections[])(struct rm_report *) = {
        rm_section_summary,      rm_section_findings, rm_section_next_steps, rm_section_ports,
        rm_section_connections,  rm_section_host,     rm_section_bandwidth,  rm_section_sockets,
        rm_section_rails,        rm_section_shards,   rm_section_peers,      rm_section_collectives,
        rm_section_other_probes, rm_section_groups,   rm_section_omissions,  rm_section_method,
    };
    struct rm_report report = {
        doc, analysis, analysis->run, analysis->diagnosis, analysis->model, analysis->plan, style
    };

    for (size_t i = 0; i < RM_COUNT(sections); i++)
        sections[i](&report);
    rm_names_clear(&report.concluded);
}

/*
 * The command that writes the report again in a copy of the latest run's folder, wherever that is.
 * The copies of the earlier runs lie beside it, under their own names.
 */
static const char *redraw_command(struct rm_document *doc, const struct rm_diagnosis *diagnosis,
                                  const char *flags)
{
    const char *command = "railmap report";

    for (size_t i = 0; i + 1 < diagnosis->run_count; i++) {
        const char *given = diagnosis->runs[i].folder ? diagnosis->runs[i].folder : "RUN";
        const char *path = rm_own(doc, realpath(given, NULL));

        command = rm_join(doc, " ", command,
                          rm_shell_word(doc, rm_say(doc, "../%s", basename(path ? path : given))));
    }
    return rm_say(doc, "%s .%s", command, rm_or_empty(flags));
}

/* Frees `text`. */
static bool write_new(const char *folder, const char *name, char *text, struct rm_error *err)
{
    bool written = rm_file_write_in(folder, name, text, err);

    free(text);
    return written;
}

/* Clears the document. The page is written first, because it is complete without the others. */
static bool write_files(struct rm_document *doc, const char *redraw, const char *folder,
                        struct rm_findings *notices, struct rm_error *err)
{
    rm_doc_finish(doc, redraw, notices);

    bool written = write_new(folder, RM_REPORT_HTML, rm_doc_html(doc), err);

    for (size_t i = 0; written && i < doc->count; i++) {
        const struct rm_block *block = &doc->blocks[i];

        if (block->svg)
            written = write_new(folder, rm_say(doc, "%s.svg", block->name),
                                rm_picture_file(block->svg), err);
        if (written && block->csv)
            written = rm_file_write_in(folder, rm_say(doc, "%s.csv", block->name), block->csv, err);
    }
    written = written && write_new(folder, RM_REPORT_MARKDOWN, rm_doc_markdown(doc), err);
    rm_doc_clear(doc);
    return written;
}

bool rm_report_write_run(const struct rm_analysis *analysis, struct rm_report_style style,
                         const char *folder, struct rm_findings *notices, struct rm_error *err)
{
    struct rm_document doc = { 0 };

    add_run(&doc, analysis, style);
    return write_files(&doc, redraw_command(&doc, analysis->diagnosis, style.flags), folder,
                       notices, err);
}

char *rm_report_run_page(const struct rm_analysis *analysis)
{
    struct rm_document doc = { 0 };
    char *page;

    add_run(&doc, analysis, (struct rm_report_style){ 0 });
    rm_doc_finish(&doc, redraw_command(&doc, analysis->diagnosis, NULL), NULL);
    page = rm_doc_html(&doc);
    rm_doc_clear(&doc);
    return page;
}

bool rm_report_write_plan(const struct rm_plan *plan, const char *command, const char *folder,
                          struct rm_findings *notices, struct rm_error *err)
{
    struct rm_document doc = { 0 };

    rm_add_plan(&doc, plan, true);
    rm_add_plan_sources(&doc, plan, command);
    return write_files(&doc, NULL, folder, notices, err);
}

bool rm_report_write_explanation(const struct rm_explanation *why, const char *folder,
                                 struct rm_findings *notices, struct rm_error *err)
{
    struct rm_document doc = { 0 };

    RM_DOC(&doc, TITLE, .text = "railmap explain");
    rm_add_explanation(&doc, why);
    return write_files(&doc, NULL, folder, notices, err);
}

bool rm_report_write_trends(const struct rm_trends *trends, const char *folder,
                            struct rm_findings *notices, struct rm_error *err)
{
    struct rm_document doc = { 0 };

    rm_add_trends_report(&doc, trends);
    return write_files(&doc, NULL, folder, notices, err);
}
