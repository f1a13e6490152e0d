/* What the files of this folder share. */
#pragma once

#include "topologies/fabric.h"

/* Merges parallel cables, orients each link, and sets each switch's level and uplink rate. */
bool rm_fabric_set_levels(struct rm_fabric *fabric, struct rm_error *err);

/* Adds a new switch, with a suffix on its name if that name is taken. */
void rm_fabric_add_unique_switch(struct rm_fabric *fabric, const char *name);

/* Each reader fills an empty fabric, which its caller then finishes. */
typedef bool rm_fabric_reader(struct rm_input *input, struct rm_fabric *fabric,
                              struct rm_error *err);

rm_fabric_reader rm_fabric_read_conf, rm_fabric_read_yaml, rm_fabric_read_ibnetdiscover,
    rm_fabric_read_kubernetes, rm_fabric_read_json;

/* What Slurm's two formats share. Starts zeroed except for `fabric`. Clear `defined` afterwards. */
struct rm_slurm_reader {
    struct rm_fabric *fabric;
    struct rm_names defined; /* switches and blocks, in the file's order */
    size_t expanded;         /* the total number of names expanded from host lists */
    size_t blocks;
};

/* `nodes` and `children` are host lists, and either may be NULL. */
bool rm_slurm_add_switch(struct rm_slurm_reader *reader, const char *name, const char *nodes,
                         const char *children, struct rm_error *err);
bool rm_slurm_add_block(struct rm_slurm_reader *reader, const char *name, const char *nodes,
                        struct rm_error *err);

/* Checks the tree, or joins the blocks by their sizes. */
bool rm_slurm_finish(struct rm_slurm_reader *reader, struct rm_error *err);
