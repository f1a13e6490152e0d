#pragma once

#include <rdma/ib_user_verbs.h>

/* Takes a QP through INIT, RTR and RTS in turn, or to the error state. Returns 0 or an errno. */
int softnic_modify_qp(const struct ib_uverbs_modify_qp *request);
