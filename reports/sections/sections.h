/* The sections of a run's report, and what the layouts share. An empty section adds nothing. */
#pragma once

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "planner/budget.h"
#include "reports/figures/figures.h"
#include "reports/results.h"
#include "reports/wording.h"

struct rm_report {
    struct rm_document *doc;
    const struct rm_analysis *analysis;
    const struct rm_run *run; /* this and the next three are borrowed from `analysis` */
    const struct rm_diagnosis *diagnosis;
    const struct rm_model *model;
    const struct rm_plan *plan;
    struct rm_report_style style;
    struct rm_names concluded; /* the probes whose conclusions a section has listed */
};

void rm_section_summary(struct rm_report *report);
void rm_section_findings(struct rm_report *report);
void rm_section_next_steps(struct rm_report *report);
void rm_section_ports(struct rm_report *report);
void rm_section_connections(struct rm_report *report);
void rm_section_host(struct rm_report *report);
void rm_section_bandwidth(struct rm_report *report);
void rm_section_sockets(struct rm_report *report);
void rm_section_rails(struct rm_report *report);
void rm_section_shards(struct rm_report *report);
void rm_section_peers(struct rm_report *report);
void rm_section_collectives(struct rm_report *report);
void rm_section_other_probes(struct rm_report *report); /* the probes that have no section above */
void rm_section_groups(struct rm_report *report);
void rm_section_omissions(struct rm_report *report);
void rm_section_method(struct rm_report *report);

/* A run's probes. */

/* The name of every probe that has a sample, a failure or a note. The caller clears the set. */
struct rm_names rm_probes_of(const struct rm_run *run);

/* The probe's next sample after `after`, or its first for NULL; NULL at the end. */
const struct rm_sample *rm_next_sample(const struct rm_report *report, const char *probe,
                                       const struct rm_sample *after);
#define RM_EACH_SAMPLE(s, report, probe)                                                           \
    for (const struct rm_sample *(s) = NULL; ((s) = rm_next_sample(report, probe, s));)

/* Starts the probe's section with its conclusions. With no samples, adds nothing and is false. */
bool rm_begin_probe(struct rm_report *report, const char *probe, const char *title);

/* Lists the probe's conclusions, limits and warnings, under a section `title` unless it is NULL. */
void rm_add_conclusions(struct rm_report *report, const char *probe, const char *title);

/* The last conclusion with that id, or NULL. */
const struct rm_note *rm_conclusion(const struct rm_report *report, const char *probe,
                                    const char *id);

/* A figure of the run's numbers. */
struct rm_figure rm_run_figure(struct rm_report *report, const char *name, const char *title,
                               const char *measure, enum rm_quantity quantity);

/* Parts of a model. */

/* The model's first curve, or NULL. Accepts NULL. */
const struct rm_curve *rm_main_curve(const struct rm_model *model);

void rm_add_curve_facts(struct rm_document *doc, const struct rm_curve *curve);
void rm_add_knee_tile(struct rm_document *doc, const struct rm_curve *curve); /* accepts NULL */
void rm_add_penalties(struct rm_document *doc, const struct rm_model *model);

/* Plots the curve over the nearest published one, with the job of `budget`, which may be NULL. */
void rm_add_curve_plot(struct rm_document *doc, const char *name, const struct rm_curve *curve,
                       const struct rm_budget *budget, bool absolute);

/* The known conditions that differ from `usual`, or NULL. */
const char *rm_curve_changes(struct rm_document *doc, const struct rm_conditions *own,
                             const struct rm_conditions *usual);

/* How the curve's conditions differ from those of the model's main curve. */
const char *rm_curve_name(struct rm_document *doc, const struct rm_model *model,
                          const struct rm_curve *curve);

/* "78% (77% to 79%)", or NULL if unknown. */
const char *rm_ratio_text(struct rm_document *doc, struct rm_interval ratio);

/* The caller hands each table to a document. */
struct rm_sheet rm_curve_table(struct rm_document *doc, const struct rm_model *model);
struct rm_sheet rm_path_table(struct rm_document *doc, const struct rm_model *model);
struct rm_sheet rm_shard_table(const struct rm_model *model);

/* Parts of a plan and of a diagnosis. */

extern const enum rm_tone rm_budget_tones[];

/* Rounded by rm_percent_kept. */
struct rm_shown rm_show_kept(double share);

const char *rm_step_headline(struct rm_document *doc, const struct rm_training_step *step);
void rm_add_step(struct rm_document *doc, const struct rm_plan *plan);
void rm_add_provenance(struct rm_document *doc, const struct rm_plan *plan);
void rm_add_placement(struct rm_document *doc, const struct rm_plan *plan);
void rm_add_variables(struct rm_document *doc, const struct rm_placement *placement);
void rm_add_plan_sources(struct rm_document *doc, const struct rm_plan *plan, const char *command);
void rm_add_fault_table(struct rm_document *doc, const struct rm_findings *findings);
void rm_add_findings(struct rm_document *doc, const struct rm_findings *findings); /* a card each */
void rm_add_host_lists(struct rm_document *doc, const struct rm_diagnosis *diagnosis);
