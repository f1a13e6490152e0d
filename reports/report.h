/*
 * Reports: report.md with SVG plots and their CSV data beside it, and one offline report.html.
 * The writers create the folder, and replace an earlier report in it. Without a working gnuplot
 * they write all but the plots, and add the notice "no-plots" to `notices`, which may be NULL.
 */
#pragma once

#include "reports/results.h"

#define RM_REPORT_MARKDOWN "report.md"
#define RM_REPORT_HTML "report.html"

/* Takes any run: whole or cut, measured, imported or simulated. It fails only if a write does. */
bool rm_report_write_run(const struct rm_analysis *analysis, struct rm_report_style style,
                         const char *folder, struct rm_findings *notices, struct rm_error *err);

/* The text of that report.html, which the caller frees. */
char *rm_report_run_page(const struct rm_analysis *analysis);

/* `command` is the line that repeats the plan, or NULL. */
bool rm_report_write_plan(const struct rm_plan *plan, const char *command, const char *folder,
                          struct rm_findings *notices, struct rm_error *err);

bool rm_report_write_explanation(const struct rm_explanation *why, const char *folder,
                                 struct rm_findings *notices, struct rm_error *err);

bool rm_report_write_trends(const struct rm_trends *trends, const char *folder,
                            struct rm_findings *notices, struct rm_error *err);
