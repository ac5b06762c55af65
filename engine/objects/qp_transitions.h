/* The QP state table: which transitions exist, and the attributes that each needs and allows. */
#ifndef ROCE_OBJECTS_QP_TRANSITIONS_H
#define ROCE_OBJECTS_QP_TRANSITIONS_H

#include <roce/queues.h>

bool roce_qp_transition_valid(enum roce_qp_type type, enum roce_qp_state from,
                              enum roce_qp_state to, unsigned mask);

#endif
