/* When requests run: in the order of their doorbells, at the pace that the knobs set. */
#pragma once

#include "lab/softnic/queues.h"

/* Notes how far the QP's doorbell record has advanced. */
void softnic_ring(struct softnic_qp *qp);
void softnic_ring_until(struct softnic_qp *qp, uint16_t until);

/* Executes the requests that are due. */
void softnic_serve(struct softnic_cq *cq);

/* Puts a QP in the error state, in which its requests complete as flushed. */
void softnic_flush(struct softnic_qp *qp);
