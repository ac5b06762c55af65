/* Short, correct uses of a connected RC pair. Side a asks, and side b answers. */
#ifndef TESTS_ORACLES_SCENARIOS_H
#define TESTS_ORACLES_SCENARIOS_H

#include "support/fixture.h"

void a_send(struct fixture *f);
void a_polled_send(struct fixture *f);
void an_awaited_send(struct fixture *f);
void a_write(struct fixture *f);
void a_read(struct fixture *f);
void a_late_read(struct fixture *f);
void two_reads(struct fixture *f);
void a_fenced_write(struct fixture *f);
void an_atomic(struct fixture *f);
void a_forbidden_write(struct fixture *f);
void a_dead_link(struct fixture *f);
void a_new_connection_on_a_dead_link(struct fixture *f);
void a_flush(struct fixture *f);
void a_full_queue(struct fixture *f);
void a_new_rnr_delay(struct fixture *f);
void a_busy_pd(struct fixture *f);
void a_passing_window(struct fixture *f);

#endif
