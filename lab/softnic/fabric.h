/* The QPs and memory regions of every process on the fabric, and which QPs reach each other. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>
#include <sys/types.h>

enum { SOFTNIC_MAX_QPS = 1 << 17 };

/* A protection domain, among those of all processes. */
struct softnic_owner {
    pid_t process;
    uint32_t domain;
};

struct softnic_address {
    uint32_t psn;
    uint16_t lid;
    union ibv_gid gid;
};

/* What packets show of a QP. Its owner sets the other members before the state. */
struct softnic_end {
    _Atomic uint32_t number;
    _Atomic enum ibv_qp_state state;
    struct softnic_owner owner;
    uint32_t peer_number;
    struct softnic_address own, peer;
    unsigned access;
    uint16_t pkey, sm_lid;
    bool ethernet, has_grh, needs_grh;
    bool dead; /* its port does not carry its service level or its MTU, or is down */
    double gbps;
};

struct softnic_region {
    _Atomic uint32_t key;
    struct softnic_owner owner;
    unsigned access;
    uint64_t iova, bytes;
    char *start; /* in the owner's address space */
    bool is_alias;
};

/* A zeroed entry with a new number or key; zeroing that frees it. NULL if the table is full. */
struct softnic_end *softnic_fabric_add_end(void);
struct softnic_region *softnic_fabric_add_region(void);

/* NULL if there is none. */
struct softnic_region *softnic_fabric_region(uint32_t key);

/* The QP that this one's requests reach and whose answers come back, or NULL. */
struct softnic_end *softnic_fabric_responder(const struct softnic_end *requester);
