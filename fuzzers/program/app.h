/* The application that a program plays: its objects, and the slots that references name. */
#ifndef RF_PROGRAM_APP_H
#define RF_PROGRAM_APP_H

#include "program/program.h"

enum {
    RF_SLOTS = 8,
    RF_ABSENT = -1,
    RF_USUAL_LENGTH = 61, /* fits inline, and needs padding */
    RF_USUAL_QKEY = 0x1234,
    RF_RECENT_RECEIVES = 16,
};

/* A reference field as a slot, or RF_ABSENT. */
#define RF_REF(message, field)                                                                     \
    ((message)->has_##field ? (int)((unsigned)(message)->field % RF_SLOTS) : RF_ABSENT)

/* In the order of their destruction. */
enum rf_kind {
    RF_CM,
    RF_QP,
    RF_AH,
    RF_MW,
    RF_SRQ,
    RF_MR,
    RF_CQ,
    RF_PD,
    RF_KINDS,
};

/* The record of an object, which the structs below begin with. It lasts until the run ends, so
 * records may point at each other freely. */
struct rf_object {
    struct rf_object *next; /* of its kind, newest first */
    enum rf_kind kind;
    void *live; /* the engine's object, or NULL once it is destroyed */
    unsigned device;
    struct rf_object *pd;
};

struct rf_cq {
    struct rf_object object;
    Rocefuzz__Consumer consumer;
    const struct roce_device *device;
};

struct rf_srq {
    struct rf_object object;
    unsigned spare_receives; /* posted, with no message meant for them yet */
};

struct rf_ah {
    struct rf_object object;
    struct roce_gid destination;
};

struct rf_app_buffer {
    uint64_t address;
    uint64_t length;
    unsigned node;
};

/* An MR or an MW, as it will be once all posted requests have run. */
struct rf_region {
    struct rf_object object;
    Rocefuzz__RegisterMr__Kind kind;
    struct rf_app_buffer buffer;
    uint64_t memory; /* where its first byte is in application memory */
    uint64_t iova;
    uint64_t length;
    uint32_t key;
    uint64_t unused; /* the offset of the part that an absent Offset takes next */
    uint64_t previous;
};

struct rf_qp {
    struct rf_object object;
    enum roce_qp_type type;
    uint32_t number;
    uint32_t handle;
    uint32_t max_inline;
    uint32_t first_psn;
    struct rf_srq *srq;
    unsigned spare_receives;
    bool lacks_receive;    /* it sends RNR NAKs after the last step */
    struct rf_qp *partner; /* as planned, where the QP's attributes do not say; NULL is the peer */
    bool ipv6;
    struct rf_membership *groups;
    struct rf_peer_requester *requester; /* the peer's two roles towards it */
    struct rf_peer_responder *responder;
};

struct rf_app {
    struct rf_run *run;
    const Rocefuzz__Program *program;
    const Rocefuzz__Setup *setup;
    Rocefuzz__Pair__Partner usual_partner;
    uint32_t setup_mtu; /* in bytes */
    size_t next_step;
    bool healed;    /* the steps are over */
    unsigned calls; /* of the application, that are under way and may be preempted */

    struct rf_object *all[RF_KINDS];
    struct rf_object *slots[RF_KINDS][RF_SLOTS];
    struct rf_object *newest[RF_KINDS]; /* that a step asked for */
    unsigned object_count;
    unsigned qp_count;

    bool completions_added; /* since the last rf_poll_cqs */
    uint64_t last_wr_id;
    const void *refused_wr; /* by the engine's latest event for a post, with its error */
    int post_error;
    struct rf_heap_request *heap_requests;
    uint64_t receive_memory[RF_RECENT_RECEIVES]; /* by wr_id */
    uint64_t latest_datagram[RF_NODES];          /* the address of its receive buffer */
    struct rf_timer receive_timer;               /* of starved QPs */

    struct rf_region peer_region; /* what requests to the scripted peer aim at */
    uint8_t *peer_packet;
    uint32_t peer_cm_requests;
};

static inline unsigned rf_node_of(const struct rf_object *object)
{
    return object->device % RF_NODES;
}

/* For a call whose failure changes nothing for the program. The oracles judge it. */
static inline void rf_ignore(int result)
{
    (void)result;
}

/* objects.c. The functions that give `void *` give the record of the kind, or NULL. */

/* Whether the run may have one more object. Ask before making one. */
bool rf_room_for_object(const struct rf_app *app);

/* Records a new object of the engine, in slot `name` or else a free one. The application then owns
 * it. `pd` is NULL for a PD or a CQ. */
void *rf_add_object(struct rf_app *app, enum rf_kind kind, int name, void *live, unsigned device,
                    struct rf_object *pd);

/* Makes a record, if there is one, what an absent reference means. */
void rf_set_newest(struct rf_app *app, void *record);

/* The live object that a reference means. */
void *rf_find(struct rf_app *app, enum rf_kind kind, int ref);

/* The same, but a destroyed object counts too. An empty slot means an object of `pd`, if given. */
void *rf_find_any(struct rf_app *app, enum rf_kind kind, int ref, const struct rf_object *pd);

/* As rf_find, for an argument of a call on `node`, whose engine knows only its own objects. An
 * absent reference gives NULL. */
void *rf_find_on_node(struct rf_app *app, enum rf_kind kind, int ref, unsigned node);

struct rf_qp *rf_qp_by_handle(struct rf_app *app, unsigned node, uint32_t handle);

/* Destroys a record's object, if there is one. Fails as the engine does, and with -EBUSY while a
 * call of the application is under way. */
int rf_destroy(struct rf_app *app, void *record);
void rf_destroy_all(struct rf_app *app);

/* A device, also a removed one while an object keeps it alive; or NULL. */
struct roce_device *rf_app_device(struct rf_app *app, unsigned device);

/* The first object of a device or PD, which is made if there is none; NULL if that fails. */
struct rf_object *rf_usual_pd(struct rf_app *app, unsigned device);
struct rf_cq *rf_usual_cq(struct rf_app *app, const struct rf_object *pd);
struct rf_srq *rf_usual_srq(struct rf_app *app, struct rf_object *pd);
struct rf_region *rf_usual_mr(struct rf_app *app, struct rf_object *pd);
struct rf_ah *rf_usual_ah(struct rf_app *app, struct rf_object *pd, const struct roce_gid *to);

/* The PD that a reference means, or else device a's usual one. */
struct rf_object *rf_find_pd(struct rf_app *app, int ref);

/* The newest live FAST region, or window, of a PD; or NULL, unless `make`. */
struct rf_region *rf_newest_fast_mr(struct rf_app *app, struct rf_object *pd, bool make);
struct rf_region *rf_newest_mw(struct rf_app *app, struct rf_object *pd, bool make);

void rf_ignore_async_event(void *context, enum roce_async_type type);

/* Polls every CQ whose consumer is AFTER_EACH_STEP, or with `all` every CQ. */
void rf_poll_cqs(struct rf_app *app, bool all);

/* Brackets a call during which the application's other threads may run. */
static inline void rf_begin_call(struct rf_app *app)
{
    app->calls++;
    rf_sim_allow_preemption(app->run);
}

static inline void rf_end_call(struct rf_app *app)
{
    rf_preempt_disable(app->run);
    app->calls--;
}

/* qp.c */

/* Makes a QP as the step would, in this PD and with this SRQ or none. Returns NULL if that fails.
 */
struct rf_qp *rf_make_qp(struct rf_app *app, struct rf_object *pd, struct rf_srq *srq,
                         const Rocefuzz__CreateQp *step);
struct rf_qp *rf_make_pair(struct rf_app *app, const Rocefuzz__Pair *pair,
                           Rocefuzz__Pair__Partner usual_partner);

/* The QP with this address and number, destroyed or not; or NULL. */
struct rf_qp *rf_qp_at(struct rf_app *app, const struct roce_gid *gid, uint32_t number);

bool rf_is_member(struct rf_qp *qp, const struct roce_gid *group);
void rf_leave_groups(struct rf_qp *qp);

/* A live QP as it is now, whoever has connected it. */
struct rf_connection {
    struct rf_qp *qp;
    struct roce_qp_attr attr;
    uint32_t mtu;          /* in bytes */
    struct rf_qp *partner; /* NULL for the scripted peer; it may be destroyed */
    struct roce_gid local;
    struct roce_gid remote;
    uint32_t remote_number;
};

void rf_query_connection(struct rf_app *app, struct rf_qp *qp, struct rf_connection *connection);

/* Fills in only the partner and its address and number, as they are planned. */
void rf_planned_connection(const struct rf_qp *qp, struct rf_connection *connection);

/* Finds a QP as rf_find does, and views it. Returns false if there is none. */
bool rf_find_connection(struct rf_app *app, int ref, struct rf_connection *connection);

/* post_recv.c */

/* Sees to it that a message of this length finds a receive. The QP may be NULL or destroyed. */
void rf_expect_message(struct rf_app *app, struct rf_qp *qp, uint64_t length);
void rf_expect_multicast(struct rf_app *app, const struct roce_gid *group, uint64_t length);

/* Follows an engine's events: notes datagrams, and ends endless RNR retries after the last step. */
void rf_watch_receives(struct rf_app *app, unsigned node, const struct roce_event *event);

#endif
