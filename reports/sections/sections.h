/* The parts that reports are made of. Each adds nothing if it has nothing to show. */
#pragma once

#include "diagnosis/cluster.h"
#include "model/model.h"
#include "planner/plan.h"
#include "reports/figures/figures.h"

/* What is being written, and from what. A plan's report has no run and no diagnosis. */
struct rm_report {
    struct rm_document doc;
    const struct rm_run *run;
    const struct rm_diagnosis *diagnosis;
    const struct rm_model *model; /* may be NULL */
    const struct rm_model *published;
    const struct rm_plan *plan; /* may be NULL */
    struct rm_names strings;    /* for text that is needed until the end */
};

/* Of a run. */
void rm_section_summary(struct rm_report *report);
void rm_section_findings(struct rm_report *report);
void rm_section_ports(struct rm_report *report);
void rm_section_connections(struct rm_report *report);
void rm_section_bandwidth(struct rm_report *report);
void rm_section_sockets(struct rm_report *report);
void rm_section_rails(struct rm_report *report);
void rm_section_shards(struct rm_report *report);
void rm_section_peers(struct rm_report *report);
void rm_section_collectives(struct rm_report *report);
void rm_section_groups(struct rm_report *report);
void rm_section_omissions(struct rm_report *report);
void rm_section_method(struct rm_report *report);

/* Of a plan. */
void rm_section_plan_summary(struct rm_report *report);
void rm_section_placement(struct rm_report *report);
void rm_section_budget(struct rm_report *report);
void rm_section_layout(struct rm_report *report);
void rm_section_plan_method(struct rm_report *report, const char *command);

/* What the sections share. */

/* Text that lives as long as the report. */
#define rm_say(report, ...) rm_names_keepf(&(report)->strings, __VA_ARGS__)

/* "1 host", "1,280 hosts". */
const char *rm_counted(struct rm_report *report, size_t count, const char *noun);

/* "two-way" as "Two-way". */
const char *rm_capitalised(struct rm_report *report, const char *text);

/* A figure of the run's numbers. */
struct rm_figure rm_run_figure(struct rm_report *report, const char *name, const char *title,
                               const char *measure, enum rm_quantity quantity);

/* The probe's next sample after `after`, or its first for NULL; NULL at the end. */
const struct rm_sample *rm_next_sample(const struct rm_report *report, const char *probe,
                                       const struct rm_sample *after);

/* Starts the probe's section with its conclusions. False, with nothing added, if it has none. */
bool rm_begin_probe(struct rm_report *report, const char *probe, const char *title);

/* Lists the probe's concluding sentences and the limits that it met. */
void rm_add_conclusions(struct rm_report *report, const char *probe);

/* The last conclusion with that id, or NULL. */
const struct rm_note *rm_conclusion(const struct rm_report *report, const char *probe,
                                    const char *id);

void rm_add_warnings(struct rm_report *report, const struct rm_findings *warnings);

/* The curve that the summary and the main plot are of, or NULL. */
const struct rm_curve *rm_main_curve(const struct rm_report *report);

void rm_add_knee_tile(struct rm_report *report, const struct rm_curve *curve);

/* Plots the curve over the published one, with the plan's job. */
void rm_add_curve_plot(struct rm_report *report, const struct rm_curve *curve);

/* The run's folder, quoted for a shell. */
const char *rm_run_folder_word(struct rm_report *report);

/* Whether some probe was stopped or left out. */
bool rm_is_unfinished(const struct rm_report *report);
