/* The calls of libibverbs that never reach the kernel. They go through tables, in which the shim
 * puts its functions in front of the provider's. */
#ifndef ROCE_SHIM_PROVIDER_H
#define ROCE_SHIM_PROVIDER_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum roce_shim_call {
    ROCE_SHIM_POLL_CQ,
    ROCE_SHIM_START_POLL,
    ROCE_SHIM_NEXT_POLL,
    ROCE_SHIM_POST_SEND,
    ROCE_SHIM_WR_COMPLETE,
    ROCE_SHIM_POST_RECV,
    ROCE_SHIM_POST_SRQ_RECV,
    ROCE_SHIM_CALLS,
};

/* A call's own name, and the one of <shim/calls.h> under which it can be made to fail. */
extern const struct roce_shim_names {
    const char *own;
    const char *failable;
} roce_shim_names[ROCE_SHIM_CALLS];

struct roce_shim_poll {
    enum roce_shim_call call;
    uint32_t cq; /* its handle */
    uint32_t count;
    uint32_t statuses; /* a bit for each status among the completions */
};

struct roce_shim_post {
    enum roce_shim_call call;
    int fd;      /* of the context */
    uint32_t qp; /* its handle; 0 for an SRQ */
    int error;
    bool no_room;      /* the send queue was full */
    uint64_t wr_id;    /* of the request for which it was; or of the first receive */
    uint32_t receives; /* how many the call was given */
};

/* Takes over a context that has just been opened on our device. */
void roce_shim_attach(struct ibv_context *context);

/* The shim's host defines the rest. `frame` is that of the function which the program has called.
 */

/* Comes before each call but ibv_next_poll. Returns 0, or the positive errno to fail it with. */
int roce_shim_on_call(enum roce_shim_call call, const void *frame);
/* Returns whether to look once more, after a poll that has found nothing. */
bool roce_shim_on_poll(const struct roce_shim_poll *poll, const void *frame);
/* Whether the batch that is being polled has a further completion. */
bool roce_shim_has_next(uint32_t cq);
void roce_shim_on_post(const struct roce_shim_post *post);

#endif
