/* The stages of an explanation, which explain.c runs in order. */
#pragma once

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "base/text.h"
#include "diagnosis/explain.h"
#include "results/bins.h"

#define rm_phrase(why, ...) rm_names_keepf(&(why)->strings, __VA_ARGS__)

/* Below this size latency hides a slow collective. nccl-tests rounds 128M down for some jobs. */
#define RM_LARGE_BYTES (120 << 20)

#define RM_PORT_USUAL 0.95 /* the share of a port's rate that large transfers reach */

#define RM_COLLECT_PORTS "the output of `ibstat` from one of the job's hosts"
#define RM_COLLECT_MATRIX                                                                          \
    "the output of `nvidia-smi topo -m; nvidia-smi -L` from one host, or --topo"
#define RM_COLLECT_LOG "the same test's output with NCCL_DEBUG=INFO, from every rank"
#define RM_COLLECT_RESULT "the output of `all_reduce_perf -b 8 -e 8G -f 2` on the job's hosts"

/* Names the thing to collect, unless an earlier stage has named one. */
void rm_explain_wants(struct rm_explanation *why, const char *thing);

/* Whether a stated host has rails with rates and no names, which no input can add to. */
bool rm_explain_keeps_apart(const struct rm_host *stated);

/* That host, else the one that the inputs and the options describe together; or NULL. */
const struct rm_host *rm_explained_host(const struct rm_explanation *why);

/* The machine of one job, with its unknowns filled in. */
struct rm_job_machine {
    struct rm_host *host, *weakest;
    struct rm_collective_job job, least; /* `least` has the least network that it may have */
    double host_gbps;                    /* of all its rails */
    bool network_assumed, rack_assumed;
    bool network_unknown; /* no host with this GPU is usual, so it may also be faster */
    const char *text;
};

/*
 * Works out the machine for a job of `ranks` on `nodes`; either may be unknown. Returns false with
 * the reason in err. The caller clears the machine either way.
 */
bool rm_job_machine_find(struct rm_job_machine *machine, struct rm_explanation *why,
                         const char *gpu_model, int ranks, int nodes, struct rm_error *err);
void rm_job_machine_clear(struct rm_job_machine *machine);

/* "8 H100, 8 rails of 400 Gb/s" */
const char *rm_describe_machine(struct rm_explanation *why, const struct rm_host *host);

/*
 * Adds the faults of the host itself, and of the job's use of its NICs. It then resets the ports
 * that it blames, so that results are judged by the host as it should be.
 */
void rm_explain_host(struct rm_explanation *why);

/* Adds a judged result for each benchmark, or else what the machine should give. */
void rm_explain_results(struct rm_explanation *why);

/* Both judge an execution by `row`, which is of its largest size. */
void rm_explain_collective(struct rm_explanation *why, const struct rm_sample *row,
                           const struct rm_sample_list *rows, struct rm_judged_result *result);
void rm_explain_transfer(struct rm_explanation *why, const struct rm_sample *row,
                         struct rm_judged_result *result);

void rm_explain_unjudged(struct rm_explanation *why, const struct rm_judged_result *result,
                         const char *reason);

/* A finding that says how far a result is below its expectation. */
struct rm_finding rm_shortfall_finding(struct rm_explanation *why, enum rm_finding_id kind,
                                       const struct rm_judged_result *result);

/* Sets the cause and remedy of a finding on a collective that reached too little. */
void rm_explain_shortfall(struct rm_explanation *why, const struct rm_job_machine *machine,
                          enum rm_collective_op op, int64_t size_bytes, struct rm_finding *finding);

/* Both may worsen the result's verdict. The first reports each setting that by itself lowers what
 * the machine should give; the second, a rate that falls as the size grows. */
void rm_explain_settings(struct rm_explanation *why, const struct rm_job_machine *machine,
                         enum rm_collective_op op, struct rm_judged_result *result);
void rm_explain_sweep(struct rm_explanation *why, struct rm_judged_result *result);
