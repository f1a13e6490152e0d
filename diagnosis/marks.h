/* Pass marks: what a healthy machine reaches. They ship as data, and a site can override each. */
#pragma once

#include "base/input.h"
#include "base/names.h"

/* NaN where there is no such mark. */
struct rm_marks {
    double link_gbps;     /* the rate of every port, in place of what the hosts report */
    double link_fraction; /* of that rate, which a pair must reach */
    double least_drop;    /* the smallest loss against similar links that makes a port slow */
    double pair_gbps;     /* between two hosts, one way */
    double loopback_gbps; /* a NIC to itself, one way, in GPU memory, at 8 MiB */
    double host_to_gpu_gb_per_s; /* from the GPU's own NUMA node */
    double gpu_to_gpu_gb_per_s;
};

/* A site's marks file as a record for rm_run_add_other, or NULL. The caller releases it. */
json_t *rm_marks_load(const char *path, struct rm_error *err);
json_t *rm_marks_parse(const struct rm_input *input, struct rm_error *err);

/* The general marks, overridden by those of a built-in machine if it has any. Accepts NULL. */
struct rm_marks rm_marks_builtin(const char *machine);

/* Applies a record from rm_marks_load, in which a null removes a mark. Accepts NULL. */
void rm_marks_override(struct rm_marks *marks, const json_t *record);

/* The caller releases it. */
json_t *rm_marks_to_json(const struct rm_marks *marks);
