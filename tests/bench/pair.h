/* Two engines back to back on the plainest host there can be: malloc, memcpy and a queue. Any
 * failure ends the process with status 2. */
#ifndef TESTS_BENCH_PAIR_H
#define TESTS_BENCH_PAIR_H

#include <roce/event.h>

enum {
    PAIR_REGION_BYTES = 64 * 1024
};

struct endpoint {
    struct roce_engine *engine;
    struct roce_device *device;
    struct roce_pd *pd;
    struct roce_cq *cq;
    struct roce_sge region; /* all of `memory` */
    uint8_t *memory;
    struct roce_packet *sent; /* by the latest step */
};

void require(bool condition, const char *what);

void pair_open(struct endpoint pair[2]);

/* Connects a new RC QP on each side, at MTU 4096. */
void pair_connect(struct endpoint pair[2], struct roce_qp *qps[2]);

/* Runs both engines until they are idle; each packet's ICRC is made and checked. */
void pair_run(struct endpoint pair[2]);

/* Polls one completion, which must be a success. */
void endpoint_complete(struct endpoint *endpoint);

#endif
