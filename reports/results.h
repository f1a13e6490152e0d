/* Each result, laid out once for every back end. Each call adds blocks to the end of `doc`. */
#pragma once

#include "diagnosis/analysis.h"
#include "diagnosis/audit.h"
#include "diagnosis/doctor.h"
#include "diagnosis/explain.h"
#include "diagnosis/observation.h"
#include "diagnosis/trends.h"
#include "model/collective.h"
#include "reports/document/document.h"

/* How a run's report draws its connection curves. */
struct rm_report_style {
    bool absolute;     /* rates, and not shares of each curve's peak */
    bool no_job;       /* without the job's marker */
    const char *flags; /* of the `railmap report` that asks for it, each after a space; or NULL */
};

/* A brief document gets no warnings from these: the command prints them on standard error. */
void rm_add_host(struct rm_document *doc, const struct rm_host *host);
void rm_add_model(struct rm_document *doc, const struct rm_model *model);
void rm_add_expectations(struct rm_document *doc, const struct rm_expectations *all);
void rm_add_audit(struct rm_document *doc, const struct rm_audit *audit);
void rm_add_explanation(struct rm_document *doc, const struct rm_explanation *why);
void rm_add_observation(struct rm_document *doc, const struct rm_observation *observation);

/* Without `all`, long lists are shortened. */
void rm_add_plan(struct rm_document *doc, const struct rm_plan *plan, bool all);
void rm_add_diagnosis_details(struct rm_document *doc, const struct rm_diagnosis *diagnosis,
                              bool all);
void rm_add_evidence(struct rm_document *doc, const struct rm_findings *findings, bool all);
void rm_add_comparison(struct rm_document *doc, const struct rm_trends *trends, bool all);

/* The whole report of a comparison, with its plots. */
void rm_add_trends_report(struct rm_document *doc, const struct rm_trends *trends);

/* Doctor's verdict and checks, or the checks alone. `quiet` omits passes. `host` may be NULL. */
void rm_add_doctor(struct rm_document *doc, const struct rm_doctor *doctor, const char *host,
                   bool quiet);
void rm_add_checks(struct rm_document *doc, const struct rm_findings *checks, bool quiet);

/* Parts of a plan, none with a figure. `curve` is from rm_plan_curve. */
void rm_add_plan_answer(struct rm_document *doc, const struct rm_plan *plan,
                        const struct rm_curve *curve);
void rm_add_step_caveats(struct rm_document *doc, const struct rm_plan *plan);
void rm_add_budget(struct rm_document *doc, const struct rm_plan *plan);
void rm_add_layout(struct rm_document *doc, const struct rm_layout *layout);

/* The verdict, the table of faults, and what was not tested. A brief document gets no warnings. */
void rm_add_first_screen(struct rm_document *doc, const struct rm_diagnosis *diagnosis);

/*
 * Prints the first screen, with its warnings on standard error. The other warnings are added to
 * `rest`, which may be NULL. `label` is as in struct rm_document.
 */
void rm_print_first_screen(const struct rm_diagnosis *diagnosis, const char *label,
                           struct rm_findings *rest);

/* One warning as a notice, also in a brief document. */
void rm_add_warning_line(struct rm_document *doc, const struct rm_finding *warning);

/* `title` may be NULL. */
void rm_add_warnings(struct rm_document *doc, const char *title,
                     const struct rm_findings *warnings);

/* The conclusions of every probe that the run has notes of. */
void rm_add_run_conclusions(struct rm_document *doc, const struct rm_run *run);

/* The command line with the folder of each of the verdict's runs, each after `before_each`. */
const char *rm_on_runs(struct rm_document *doc, const char *command, const char *before_each,
                       const struct rm_diagnosis *diagnosis);
