/* The bandwidth between each memory and each NIC of a host, and its split into near and far. */
#pragma once

#include "results/bins.h"

/* Past this many memories or NICs in one host, the rest are left out. */
enum { RM_AFFINITY_MOST = 64 };

/* A row for each memory of one kind, and a column for each NIC. */
struct rm_affinity {
    int rows[RM_AFFINITY_MOST]; /* the GPU's index or the NUMA node's number */
    size_t row_count, column_count;
    double loss[RM_AFFINITY_MOST][RM_AFFINITY_MOST]; /* log(the NIC's best / this rate); or NaN */
    double error;                                    /* the standard error of a cell */
    size_t disputed; /* columns that were left out, because their hosts do not agree */
};

/* Blocks of rows and columns that are near each other and far from all the rest. */
struct rm_split {
    int block_count; /* 0 if the cells do not separate */
    int row_block[RM_AFFINITY_MOST], column_block[RM_AFFINITY_MOST]; /* -1: in none */
    double far_ratio;
};

/*
 * `kind` is "gpu" or "numa". The columns are `nics`, to which it adds. The samples may come from
 * several hosts that name their NICs alike: only those of one host are compared. The caller frees
 * it.
 */
struct rm_affinity *rm_affinity_measure(const struct rm_sample_list *samples, const char *kind,
                                        struct rm_names *nics);

/* The split into the fewest blocks that the cells support, or with `finest` into the most. */
struct rm_split rm_affinity_split(const struct rm_affinity *affinity, bool finest);
