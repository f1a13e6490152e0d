/*
 * The names under which samples are stored, for the probes that write them and the code that reads
 * them. A name that only its own probe uses can stay in that probe's file.
 */
#pragma once

#define RM_PROBE_PAIRS "pairs"
#define RM_PROBE_MSGRATE "msgrate"
#define RM_PROBE_GPURATE "gpurate" /* msgrate's sweep, posted by a GPU */
#define RM_PROBE_BANDWIDTH "bandwidth"
#define RM_PROBE_NUMA "numa"
#define RM_PROBE_RAILS "rails"
#define RM_PROBE_SHARD "shard"
#define RM_PROBE_PEER "peer"
#define RM_PROBE_COLLECTIVE "collective"

/* Notes on the whole campaign use this name in place of a probe's. */
#define RM_PROBE_CAMPAIGN "campaign"

/* Variants of bandwidth and peer. */
#define RM_VARIANT_LATENCY "latency"

/* Variants of pairs. */
#define RM_VARIANT_LOOPBACK "loopback"
#define RM_VARIANT_COVER "cover"
#define RM_VARIANT_LEAF "leaf"
#define RM_VARIANT_SPINE "spine"
#define RM_VARIANT_RETEST "retest"
#define RM_VARIANT_CROSS "cross"
#define RM_VARIANT_BISECTION "bisection"
#define RM_VARIANT_SOAK "soak"
#define RM_VARIANT_RECOUNT "recount"
#define RM_VARIANT_SERVICE_LEVEL "service-level"

/* Variants of msgrate. */
#define RM_VARIANT_IDLE "idle"
#define RM_VARIANT_PAPER "paper"
#define RM_VARIANT_PEERS "peers"
#define RM_VARIANT_FEW_QPS "few-qps"
#define RM_VARIANT_KNEE_CHECK "knee-check"

/* Variants of numa. */
#define RM_VARIANT_NEAR "near"
#define RM_VARIANT_NEAR_GPU "near-gpu"
#define RM_VARIANT_FAR_THREAD "far-thread"
#define RM_VARIANT_FAR_MEMORY "far-memory"
#define RM_VARIANT_FAR_BOTH "far-both"
#define RM_VARIANT_FAR_GPU "far-gpu"
#define RM_VARIANT_FAR_ENDS "far-ends"

/* Variants of rails. */
#define RM_VARIANT_ALONE "alone"
#define RM_VARIANT_PAIR "pair"
#define RM_VARIANT_TOGETHER "together"
#define RM_VARIANT_STRIPED "striped"
#define RM_VARIANT_RAIL_PER_RANK "rail-per-rank"

/* Variants of shard. */
#define RM_VARIANT_SHARED_NIC "shared-nic"
#define RM_VARIANT_SPREAD "spread"

/* Variants of collective, which `gain` sets. */
#define RM_VARIANT_UNPLANNED "unplanned"
#define RM_VARIANT_PLANNED "planned"
#define RM_VARIANT_NO_TCP "no-tcp"

/* The `access` of a sample that reached the GPU through the port's DMA function. */
#define RM_DATA_DIRECT "data-direct"

/* A sample's `posting`, in the order of the engine's enum rm_posting. */
#define RM_POSTING_NAMES "list", "calls", "direct", "gpu-cpu-doorbell", "gpu"

/* The ids of notes whose values other code reads. The last is followed by an operation. */
#define RM_FIGURE_CEILING "ceiling"
#define RM_FIGURE_SUM_OF_RAILS "sum-of-rails"
#define RM_FIGURE_DURATION "duration"
#define RM_FIGURE_MAX_QPS "max-qps"
#define RM_FIGURE_PREDICTED "predicted-"
