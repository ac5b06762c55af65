/* Our engine in the place of one party of a capture: with its address, QP number, key and buffer
 * address, so that the other party's packets can be played in unchanged. */
#ifndef TESTS_CONFORMANCE_STAGE_H
#define TESTS_CONFORMANCE_STAGE_H

#include "capture.h"

enum {
    MESSAGE_BYTES = 4096,
    RECEIVE_OFFSET = 2 * MESSAGE_BYTES, /* the remote region comes before it */
    SETUP_WR_ID = 1000,
};

/* What a capture's two files do not say, and where we differ from Linux on purpose. */
struct script {
    const char *name;
    uint32_t lost;          /* bit n: frame n, counted from 1, did not arrive */
    unsigned receive_at;    /* the receive was posted only before this frame */
    uint32_t receive_bytes; /* if it was too short */
    bool denies_writes;     /* the responder's QP did */
    bool resumes_read;      /* see docs/conformance.md for these two */
    bool send_too_long;
    bool after_cm;            /* it is the data that follows a handshake, */
    unsigned requesting_node; /* from this node */
};

struct stage {
    const struct script *script;
    enum role role;
    struct capture capture;
    struct fixture *fixture;
    struct side *side;
    struct roce_mr *remote[MAX_REGIONS]; /* what the peer's keys open: all the same first page */
    struct roce_mw *windows[MAX_COMPLETIONS];
    size_t window_count;
};

/* The caller ends it with stage_close. The wire oracle watches. */
struct stage *stage_open(const struct script *script, enum role role);
void stage_close(struct stage *stage);

/* Binds a new window, with exactly this key. */
void stage_bind_window(struct stage *stage, uint32_t key, uint64_t wr_id);

/* Plays the capture, and expects the stage's own party's packets and completions from the engine.
 */
void replay(const struct script *script, enum role role);

#endif
