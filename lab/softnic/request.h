/* Requests and completions in mlx5's layout, and what a request does. */
#pragma once

#include "lab/softnic/queues.h"

struct softnic_request {
    uint32_t opcode, bytes, local_key, remote_key, blocks;
    uint64_t local, remote;
    bool is_inline, signalled, malformed;
};

/* The next request in a QP's send queue. */
struct softnic_request softnic_request_read(const struct softnic_qp *qp);

/* Moves its bytes. Returns 0 or an MLX5_CQE_SYNDROME. A NULL responder never answers. */
int softnic_request_execute(const struct softnic_qp *qp, const struct softnic_request *request,
                            struct softnic_end *responder);

/* Moves on to the next, with a completion if this one is signalled or has failed. */
void softnic_request_retire(struct softnic_qp *qp, const struct softnic_request *request,
                            int syndrome);
