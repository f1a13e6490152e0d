/* The formats of a fabric. Each reader fills an empty fabric, which its caller then finishes. */
#pragma once

#include "topologies/fabric.h"

typedef bool rm_fabric_reader(struct rm_input *input, struct rm_fabric *fabric,
                              struct rm_error *err);

rm_fabric_reader rm_fabric_read_conf, rm_fabric_read_yaml, rm_fabric_read_ibnetdiscover,
    rm_fabric_read_kubernetes, rm_fabric_read_json;

/* What Slurm's two formats share. Starts zeroed but for the fabric. */
struct rm_slurm_reader {
    struct rm_fabric *fabric;
    struct rm_names defined; /* switches and blocks, in the file's order */
    size_t expanded;         /* names that its lists have given */
    size_t blocks;
};

/* `nodes` and `children` are host lists, and either may be NULL. */
bool rm_slurm_add_switch(struct rm_slurm_reader *reader, const char *name, const char *nodes,
                         const char *children, struct rm_error *err);
bool rm_slurm_add_block(struct rm_slurm_reader *reader, const char *name, const char *nodes,
                        struct rm_error *err);

/* Checks the tree, or joins the blocks by their sizes. Both are followed by rm_slurm_clear. */
bool rm_slurm_finish(struct rm_slurm_reader *reader, struct rm_error *err);
void rm_slurm_clear(struct rm_slurm_reader *reader);
