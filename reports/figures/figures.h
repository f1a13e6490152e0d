/*
 * The kinds of figure. Each adds a plot, its CSV data and a table of the same numbers, and adds
 * nothing if it has nothing to show.
 */
#pragma once

#include "reports/document/document.h"
#include "reports/figures/scale.h"
#include "results/bins.h"

struct rm_curve;
struct rm_diagnosis;
struct rm_host_result;

struct rm_figure {
    const char *name; /* as for a chart */
    const char *title;
    const char *origin; /* a line for the reader: see rm_origin_line */
    const char *origin_name;
    const char *measure; /* "Bandwidth" */
    enum rm_quantity quantity;
};

/* Ends the name of a column that holds predictions for the column before it. */
#define RM_EXPECTED_SERIES ", expected"

/* Plots a line for each column of bins. `counted` labels x; NULL means bytes. Clears the bins. */
void rm_add_lines(struct rm_document *doc, const struct rm_figure *figure, const char *counted,
                  struct rm_bins *bins);

/* Shaded cells, each with the path class of its first sample, if any. Clears the bins. */
void rm_add_matrix(struct rm_document *doc, const struct rm_figure *figure, const char *corner,
                   struct rm_bins *bins);

struct rm_bar {
    const char *label;
    struct rm_interval size;
    struct rm_legend_entry kind; /* its name may be NULL */
};

void rm_add_bars(struct rm_document *doc, const struct rm_figure *figure, const struct rm_bar *bars,
                 size_t count);

/* Every host's state and ports. `hosts` is from rm_host_results. */
void rm_add_heat_map(struct rm_document *doc, const struct rm_figure *figure,
                     const struct rm_diagnosis *diagnosis, const struct rm_host_result *hosts);

/* The class that the heat map gives a port, by its index in the diagnosis. */
const struct rm_legend_entry *rm_port_class(const struct rm_diagnosis *diagnosis, size_t port);

struct rm_budget;
struct rm_model;

enum { RM_MOST_CURVES = 8 };

struct rm_named_curve {
    const struct rm_curve *curve;
    const char *name;
    bool marks_loss; /* at its last point */
};

/* Connection curves in one figure. All is borrowed. */
struct rm_curve_plot {
    struct rm_named_curve items[3 * RM_MOST_CURVES]; /* each may bring two published ones */
    size_t count;
    bool absolute;   /* rates, and not shares of each curve's peak */
    bool falls_only; /* cuts off the rising part, and shows neither knee nor ranges */
    const struct rm_budget *budget; /* of the job to mark on the first curve, or NULL */
};

/*
 * Takes one curve or more. If the others are all published, the first gets its knee and a table.
 * With `absolute`, an aside names each curve that has an obstacle.
 */
void rm_add_curves(struct rm_document *doc, const char *name, const char *title,
                   struct rm_curve_plot plot);

/* Why the curve cannot go on an axis of absolute rates that is made for `first`; or NULL. */
const char *rm_absolute_obstacle(const struct rm_curve *curve, const struct rm_curve *first);

/* The published curve of the most similar traffic, whatever the NIC. */
const struct rm_curve *rm_nearest_published(const struct rm_model *published,
                                            const struct rm_curve *curve);

/* Adds that curve to the plot, once, with the other published points of its experiment. */
void rm_plot_published(struct rm_document *doc, struct rm_curve_plot *plot,
                       const struct rm_model *published, const struct rm_curve *curve);
