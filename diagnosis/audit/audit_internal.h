/* What the readers of a job's logs gather, and the steps that judge it. */
#pragma once

#include <stdint.h>

#include "base/host_index.h"
#include "diagnosis/audit.h"
#include "diagnosis/audit/records.h"

#define RM_UNNAMED_HOST "an unnamed host" /* for a line that has lost its host prefix */
#define RM_LOG_DIGITS "0123456789"

/* Beyond the limit on items, a list or a map takes no more, so memory stays bounded. */
enum { RM_LOG_MOST_ITEMS = 1 << 17, RM_LOG_MOST_PORTS = 64, RM_LOG_LONGEST_NAME = 64 };

enum rm_symptom {
    RM_SYMPTOM_NCCL_TCP,
    RM_SYMPTOM_UCX_TCP,
    RM_SYMPTOM_STAGED,
    RM_SYMPTOM_EMULATED,
    RM_SYMPTOM_DETOUR, /* peers in one node talk over the network */
    RM_SYMPTOM_UNUSED_NICS,
    RM_SYMPTOM_FUNNEL, /* ranks that see different NICs all send through a few */
    RM_SYMPTOM_MIXED_LAYERS,
    RM_SYMPTOM_NO_P2P,
    RM_SYMPTOM_SHM,
    RM_SYMPTOM_PRIVATE_INTERFACE,
    RM_SYMPTOM_COUNT,
};

struct rm_log_line {
    const char *file, *quote; /* the quote may be NULL */
    size_t number;
};

struct rm_occurrences {
    size_t count;
    struct rm_log_line first;
    int host;                 /* of the first */
    const char *nic, *detail; /* the same, or NULL */
};

/* A map from hashes to numbers. Starts zeroed; free `slots`. */
struct rm_log_map {
    struct rm_log_slot *slots;
    size_t count, capacity;
};

struct rm_log_port {
    struct rm_audit_port seen;
    struct rm_log_line line, rate_line; /* the first is for its place */
    size_t connections;
};

struct rm_log_host {
    const char *name;
    const char *interface, *address; /* that NCCL's bootstrap uses */
    const char *why_tcp;             /* a reason that its log gives */
    struct rm_log_port *ports;
    size_t port_count;
    struct rm_log_line listing, bootstrap, sockets;
    uint64_t gpus; /* a bit for each GPU that logged a line */
    int ranks,
        leads_ranks; /* of its largest communicator, and of the largest whose rank 0 it has */
    int lister;      /* the first process that listed its devices, plus one */
    unsigned symptoms, values; /* a bit for each that it has */
    bool lists_differ;         /* its processes see different devices */
    bool use_unknown;          /* a connection uses a device that the log does not name */
    bool list_cut, chose_rdma, tcp_provider, connected, gpudirect, shm;
};

struct rm_log_process {
    int host, gpu;     /* CUDA's number in its latest record, or -1 */
    int rank, ranks;   /* in its largest communicator */
    int nvml_offset;   /* what NVML's number of its GPU has above CUDA's */
    int ucx_table;     /* the peers and memory of the table that UCX is printing */
    uint64_t *devices; /* by NCCL's number: a bit for each of its host's ports */
    size_t device_count;
};

/* The lines that have one signature and the same ends. What is unknown is NULL or -1. */
struct rm_log_error {
    const struct rm_signature *signature;
    const char *host, *nic, *gid, *peer, *peer_nic, *peer_gid;
    const char *prefix;       /* the launcher's, where the line names no host */
    const char *peer_address; /* as it was logged, once `peer` is a host */
    uint64_t words;           /* a hash of an unexplained error's letters */
    uint64_t gpu;             /* the bit of the GPU that logged it, or 0 */
    int rank, peer_rank;
    size_t count;
    struct rm_log_line line; /* the first */
    bool follows;            /* it is a consequence of another error */
};

struct rm_log_errors {
    struct rm_log_error *items; /* in the order of their first lines */
    size_t count, headers, lines[RM_MOST_SIGNATURES];
    size_t counts[RM_MOST_SIGNATURES], latest[RM_MOST_SIGNATURES]; /* of each signature's items */
    struct rm_log_map index;
    const char *perftest_nic, *torchrun_host;
    size_t ignored_line; /* that says "Exception ignored", as Python may when it exits */
    bool in_traceback, in_ignored;
};

/* What the keys of rm_log_facts.index stand for. Each value is one more than the number. */
enum rm_log_key {
    RM_KEY_PROCESS = 1, /* "host:pid": the process */
    RM_KEY_ADDRESS,     /* an IP address, a launcher's prefix or pid: the host, or -1 if several */
    RM_KEY_RANK,        /* a communicator's size and a rank: the host */
};

struct rm_log_facts {
    struct rm_audit *audit;
    const char *file;
    const struct rm_log_record *record; /* that is being read */
    struct rm_names host_names; /* each host as it was first named; its other names are aliases */
    struct rm_host_index host_index;
    struct rm_log_host *hosts; /* as many as there are names */
    struct rm_log_process *processes;
    size_t host_count, process_count, kept_processes, device_count, port_count, quote_count;
    struct rm_log_map index;

    struct rm_occurrences symptoms[RM_SYMPTOM_COUNT];
    size_t gpudirect_connections;
    struct rm_log_line shm; /* the first connection through shared memory */
    bool nvlink, mnnvl, many_communicators;
    bool explained; /* a finding says why the job died */
    bool died;      /* the logs show that the job ended in an error */

    struct rm_log_connections *connections;
    struct rm_log_value *values; /* that hosts must agree on */
    size_t value_count;
    struct rm_log_errors errors;
    struct rm_log_ranks *ranks;
};

/* facts.c */

uint64_t rm_log_hash(uint64_t seed, const char *text, size_t length);
uint64_t rm_log_key(uint64_t seed, int64_t first, int64_t second);

/* A missing key reads as 0. rm_log_at adds it, or returns NULL if the map is full. */
int rm_log_get(const struct rm_log_map *map, uint64_t key);
int *rm_log_at(struct rm_log_map *map, uint64_t key);

/* The host's number, and the process of "host:pid". Both are added if they are new. */
int rm_log_host(struct rm_log_facts *facts, const char *name, size_t length);
struct rm_log_process *rm_log_process(struct rm_log_facts *facts, const char *name, size_t length);

/* Notes that an address or a launcher's prefix is this host's. */
void rm_log_set_address(struct rm_log_facts *facts, const char *text, size_t length, int host);

/* Both give a host's name, or NULL. `address` may also be a prefix, a host's name or NULL. */
const char *rm_log_host_at(const struct rm_log_facts *facts, const char *address);
const char *rm_log_host_of_rank(const struct rm_log_facts *facts, long rank);

/* The line that is being read, and a line as "FILE:LINE". */
struct rm_log_line rm_log_keep_line(struct rm_log_facts *facts);
const char *rm_log_place(struct rm_log_facts *facts, struct rm_log_line line);

/* Counts a symptom, at the current line if `line` is NULL. Returns NULL unless it is the first. */
struct rm_occurrences *rm_log_symptom(struct rm_log_facts *facts, enum rm_symptom symptom, int host,
                                      const struct rm_log_line *line);

/* The names in order and in short form, as "n[1-4]". */
const char *rm_log_fold(struct rm_log_facts *facts, const struct rm_names *names);

/* Adds a finding, or a warning if its severity is that. `hosts`, or NULL, are all that show it. */
RM_PRINTF(5)
void rm_log_report(struct rm_log_facts *facts, struct rm_finding finding, struct rm_log_line line,
                   const struct rm_names *hosts, const char *format, ...);

/* The readers take facts->record. Each of the last two returns the process, or NULL. */
void rm_nccl_read_info(struct rm_log_facts *facts, struct rm_log_process *process);
void rm_nccl_read_connection(struct rm_log_facts *facts, struct rm_log_process *process);
void rm_log_read_error(struct rm_log_facts *facts, const struct rm_log_process *process);
void rm_log_read_ranks(struct rm_log_facts *facts);
struct rm_log_process *rm_nccl_read_origin(struct rm_log_facts *facts);
struct rm_log_process *rm_ucx_read(struct rm_log_facts *facts);

/* Both note where a rank is. `device` is its GPU's number or bus id, as connections give it. */
void rm_nccl_set_rank(struct rm_log_facts *facts, struct rm_log_process *process, long rank);
void rm_nccl_place_rank(struct rm_log_facts *facts, const struct rm_log_process *process, long rank,
                        long device);

/* The bit of a GPU's NVML number, from CUDA's; 0 if it is unknown. */
uint64_t rm_log_gpu_bit(const struct rm_log_process *process, int gpu);

/* The host's port of this name, which is added if it is new. NULL if it cannot be. */
struct rm_log_port *rm_log_port(struct rm_log_facts *facts, int host, const char *name,
                                size_t length);

/* Notes a host's value of a variable, if hosts must agree on it. */
void rm_log_note_value(struct rm_log_facts *facts, int host, const char *name, const char *value);

/* Whether an interface or an address is of a kind that other hosts cannot reach. */
bool rm_log_is_private(const char *interface, const char *address);

/* The steps of the conclusion, in their order. */
void rm_nccl_judge_connections(struct rm_log_facts *facts);
void rm_log_report_causes(struct rm_log_facts *facts);
void rm_log_list_ports(struct rm_log_facts *facts);
void rm_log_compare_hosts(struct rm_log_facts *facts);
void rm_log_report_unknown(struct rm_log_facts *facts);
void rm_log_report_ranks(struct rm_log_facts *facts);
void rm_log_report_consequences(struct rm_log_facts *facts);

/* Each accepts NULL. */
void rm_log_connections_destroy(struct rm_log_connections *connections);
void rm_log_ranks_destroy(struct rm_log_ranks *ranks);
