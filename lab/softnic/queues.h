/* This process's protection domains, CQs and QPs. Each command returns 0 or an errno. */
#pragma once

#include <rdma/ib_user_verbs.h>
#include <sys/queue.h>

#include "lab/softnic/clock.h"
#include "lab/softnic/fabric.h"

/* The size of a send queue's block, and of a completion. */
enum { SOFTNIC_BLOCK_BYTES = 64, SOFTNIC_MAX_READS = 16 };

struct softnic_domain {
    int cq_count; /* those with its QPs. They get equal shares of the pace and of the cache. */
    struct softnic_meeting meeting;
};

struct softnic_qp {
    struct softnic_cq *cq;
    struct softnic_end *end;
    char *ring;
    const volatile uint32_t *doorbell;
    uint32_t handle, blocks, user_index;
    uint16_t done;  /* the index of the next request's first block */
    uint16_t taken; /* where it is posted to directly: the index up to which it has been rung */
    long executed, misses, last_visit;

    /* While it waits, its doorbells are ignored. */
    bool waits, has_waited;
    double resume_s;
    TAILQ_ENTRY(softnic_qp) waiting;

    bool lags;
    int device;
    struct ib_uverbs_modify_qp attr;
};

struct softnic_doorbell {
    uint32_t qp; /* a handle */
    uint16_t until;
    double rung_s;
};

struct softnic_cq {
    char *ring;
    const volatile uint32_t *doorbell;
    uint32_t entries, entry_bytes, produced;
    struct softnic_domain *domain; /* while it has QPs */
    int qp_count;
    bool own_doorbell;

    /* The doorbells that have not been served, oldest first, in a ring that grows. */
    struct softnic_doorbell *rung;
    uint32_t first, count, capacity;

    TAILQ_HEAD(, softnic_qp) waiting; /* they resume in this order */
    double free_s, due_s;             /* when the last request ended, and when the next one will */
    long visits;

    /* The QPs that its thread posts to directly, in their order. */
    struct softnic_qp **direct;
    int direct_count, direct_next;
    uint64_t *doorbell_register;
};

/* The domain, CQ or QP with this handle. NULL once it has been destroyed. */
void *softnic_object(uint32_t handle);

int softnic_alloc_pd(struct ib_uverbs_alloc_pd_resp *answer);
int softnic_dealloc_pd(uint32_t handle);
int softnic_create_cq(const struct ib_uverbs_create_cq *request,
                      struct ib_uverbs_create_cq_resp *answer);
int softnic_destroy_cq(uint32_t handle);
int softnic_create_qp(int device, const struct ib_uverbs_create_qp *request,
                      struct ib_uverbs_create_qp_resp *answer);
int softnic_destroy_qp(uint32_t handle);
