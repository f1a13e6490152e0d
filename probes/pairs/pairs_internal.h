/* What the files of the pairs probe share. */
#pragma once

#include "probes/engine/session.h"
#include "probes/pairs/schedule.h"

/* A port's highest rates in this launch, in bytes per second. */
struct rm_best_rates {
    double sent, received, looped;
};

/* The ports that are tested against one another: one on each host, at most. */
struct rm_rail {
    const char *name;
    struct rm_end *ends; /* by host */
    bool *present;       /* by host: it has such a port, usable or not */
    int *failures; /* by host: its failed transfers over the cable, or -1 once one has worked */
    struct rm_best_rates *best; /* by host */
    int *leaves;                /* by host; -1 if unknown */
    struct rm_host_order order;
    bool uneven;  /* by the last diagnosis */
    size_t batch; /* rails that would slow each other inside a host are in different batches */
};

struct rm_pairs {
    struct rm_session *session;
    struct rm_rail *rails;
    struct rm_counter_watch *watch;
    size_t rail_count, host_count, batch_count;
    size_t far_from_gpus; /* ports that share no PCIe switch with a GPU */
    bool prolog;          /* one test each way, and only the retests that the verdict needs */
    bool spares_gpus;     /* a prolog has no time to start them, or for the loopback tests */
    bool may_be_routes; /* the last diagnosis failed a port for rates that its routes could cause */
    double duration_s;
    int service_level;        /* of the transfers being made; -1 for the job's own */
    bool collides;            /* the last diagnosis found that transfers slow each other */
    double round_bytes_per_s; /* the sum over the last round's second direction */
    size_t carried, refused;  /* transfers that gave a result, and those that could not be set up */
    char refusal[256];        /* the message of the first refused one */
    char no_data_direct[256]; /* why a port went without it, or "" */
};

/* One transfer to be made. */
struct rm_transfer {
    size_t from_host, from_rail, to_host, to_rail;
    bool staged; /* filled in once it has run */
    double bytes_per_s;
};

/* Starts zeroed. */
struct rm_transfers {
    struct rm_transfer *items;
    size_t count;
};

/* rails.c */
void rm_pairs_find_rails(struct rm_pairs *pairs);
void rm_pairs_clear(struct rm_pairs *pairs);
bool rm_pairs_can_use(const struct rm_pairs *pairs, size_t host, size_t rail);

/* Whether both ports are usable, and in one partition and subnet. */
bool rm_pairs_can_connect(const struct rm_pairs *pairs, size_t host, size_t other, size_t rail);

/* Notes the ports that cannot be tested, and why. */
bool rm_pairs_note_untestable_ports(struct rm_pairs *pairs, struct rm_error *err);

/* counters.c: reads the error counters before the tests, and after a round if that is due. */
bool rm_pairs_start_counters(struct rm_pairs *pairs, struct rm_error *err);
bool rm_pairs_check_counters(struct rm_pairs *pairs, struct rm_error *err);

/* Tests every port again, if an earlier launch ended before it had read the counters. */
typedef bool rm_round_tester(struct rm_pairs *pairs, rm_pairer *pairer, struct rm_trial labels,
                             struct rm_error *err);
bool rm_pairs_recount(struct rm_pairs *pairs, rm_round_tester *test_round, struct rm_error *err);

/* The last reading. Call it however the tests end; it is false if they never began. */
bool rm_pairs_end_counters(struct rm_pairs *pairs, struct rm_error *err);

/* transfers.c: `send` runs them with those labels; `exchange` then reverses and runs them again. */
void rm_transfers_add(struct rm_transfers *transfers, size_t from_host, size_t from_rail,
                      size_t to_host, size_t to_rail);
bool rm_pairs_send(struct rm_pairs *pairs, struct rm_transfers *transfers, struct rm_trial labels,
                   struct rm_error *err);
bool rm_pairs_exchange(struct rm_pairs *pairs, struct rm_transfers *transfers,
                       struct rm_trial labels, struct rm_error *err);

/* retest.c */
bool rm_pairs_retest(struct rm_pairs *pairs, struct rm_error *err);
