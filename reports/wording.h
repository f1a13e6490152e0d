/* Words that the documents and the UI share. */
#pragma once

#include "model/model.h"
#include "planner/plan.h"
#include "reports/document/document.h"

/* These strings live as long as `doc`. */
const char *rm_counted(struct rm_document *doc, size_t count, const char *noun); /* "1,280 hosts" */
const char *rm_count_text(struct rm_document *doc, int64_t count); /* "unknown" below 0 */
const char *rm_capitalised(struct rm_document *doc, const char *text);
const char *rm_shell_word(struct rm_document *doc, const char *word);
const char *rm_folded(struct rm_document *doc, const char *const *names, size_t count); /* n[1-4] */

/* For a table's cell: NULL for NaN, else `show(value)`. */
#define RM_IF_KNOWN(show, value) (isnan(value) ? NULL : show(value).text)

/* Where numbers come from, as a line under a plot's title. */
const char *rm_origin_line(enum rm_origin origin, bool software);

/* What a reader must know before trusting such numbers; NULL for a measurement of real NICs. */
const char *rm_origin_caveat(enum rm_origin origin, bool software);

/* What a transfer of the pairs probe was for: "Across the spine". */
const char *rm_round_name(const struct rm_sample *sample);

/* "experimental" for a curve that railmap's GPU kernel posted, also in a rehearsal; or NULL. */
const char *rm_experimental_mark(const struct rm_curve *curve);

const char *rm_curve_title(const struct rm_curve *curve);

/* The curve that judged the plan's job, in its own model or in `published`; or NULL. */
const struct rm_curve *rm_plan_curve(const struct rm_plan *plan, const struct rm_model *published);

/* "Of the usual 393 Gb/s": the heading over the ports' shares. */
struct rm_baseline;
const char *rm_share_heading(struct rm_document *doc, const struct rm_baseline *basis);
