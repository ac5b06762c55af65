/* An id of <roce/cm.h>, and what its files offer each other.
 *
 * Each call of the API, each message and each timeout runs under the engine's lock, as a whole. The
 * functions here expect that lock. */
#ifndef ROCE_CM_ID_H
#define ROCE_CM_ID_H

#include "cm/connection.h"

enum {
    ROCE_CM_OPTIONS = ROCE_CM_OPTION_MAX_RETRIES + 1,
    ROCE_CM_PORT_SPACES = 2,
    ROCE_CM_NO_ACK_TIMEOUT = 0xff,
    ROCE_CM_HOP_LIMIT = 64,
};

/* An engine's part of the CM. */
struct roce_cm_ids {
    struct roce_list ids;
    struct roce_list resolutions;
    struct roce_table connections;
    struct roce_table remote_ids; /* the same connections, by what their peers call them */
    struct roce_table remote_qps;
    struct roce_table ports[ROCE_CM_PORT_SPACES];
    const struct roce_cm_cause *cause; /* the outermost of those that have begun */
    unsigned causes;
};

struct roce_cm_port;

struct roce_cm_id {
    struct roce_object object;
    struct roce_list link; /* in the engine's ids */
    enum roce_cm_id_state state;
    enum roce_cm_port_space port_space;
    roce_cm_handler *handler;
    void *context;
    uint32_t owner;
    uint8_t options[ROCE_CM_OPTIONS];

    struct roce_task delivery;
    struct roce_list notices;
    bool removal_untold; /* this event must not depend on an allocation */

    struct roce_cm_address source;
    struct roce_cm_address destination;
    struct roce_device *device; /* held */
    struct roce_cm_port *port;
    struct roce_list port_link;
    struct roce_cm_path *paths;
    uint32_t path_count;

    struct roce_cm_connection *connection;
    struct roce_qp *qp;
    struct roce_list groups;

    struct roce_list listeners; /* a connection in the listen state for each device */
    struct roce_list requests;  /* the ids in its backlog */
    uint32_t request_count;
    uint32_t backlog;

    struct roce_cm_id *listener; /* while it is in that id's backlog */
    struct roce_list request_link;
    bool unannounced; /* its connect request is not yet delivered, so it is still ours */
};

/* id.c */

/* An idle id with default options and no handler, or NULL. */
ROCE_MUST_USE struct roce_cm_id *roce_cm_id_create(struct roce_engine *engine,
                                                   enum roce_cm_port_space port_space);
void roce_cm_id_enter(struct roce_cm_id *id, enum roce_cm_id_state state);
void roce_cm_id_take_owner(struct roce_cm_id *id);
void roce_cm_id_set_device(struct roce_cm_id *id, struct roce_device *device);
void roce_cm_emit_state(const struct roce_object *object, unsigned from, unsigned to);

/* These two tell the event stream of a call, message or timer, unless it is part of another. No
 * hand-off may come between them, and the cause must last. The second returns `result`. */
void roce_cm_begin(struct roce_engine *engine, const struct roce_cm_cause *cause);
int roce_cm_end(struct roce_engine *engine, int result);

/* The cause that is a call on `id`, with further members. It lasts as long as its block. */
#define ROCE_CM_CALL(...) (&(struct roce_cm_cause){.type = ROCE_CM_CAUSE_##__VA_ARGS__, .id = id})

/* The same two for a call that needs the lock. The first takes it, and fails with -ENODEV; the
 * second drops it, after which the id may be gone. */
ROCE_MUST_USE int roce_cm_call_begin(struct roce_cm_id *id, const struct roce_cm_cause *cause);
int roce_cm_call_end(struct roce_cm_id *id, int result);

/* events.c */

/* An event on its way to the application. */
struct roce_cm_notice {
    struct roce_list link;
    struct roce_cm_event event;
    uint8_t private_data[];
};

/* One with the parameters and private data of a message, if that is not NULL; or NULL. */
ROCE_MUST_USE struct roce_cm_notice *roce_cm_notice_create(struct roce_engine *engine,
                                                           const struct roce_mad *mad);
/* Hands it to the id. */
void roce_cm_notice_post(struct roce_cm_id *id, struct roce_cm_notice *notice,
                         enum roce_cm_event_type type, int status);
void roce_cm_notice_free(struct roce_engine *engine, struct roce_cm_notice *notice);
void roce_cm_tell_removal(struct roce_cm_id *id);
void roce_cm_events_init(struct roce_cm_id *id);
void roce_cm_events_drop(struct roce_cm_id *id);

/* binding.c */

/* The device that has an address, or NULL. */
struct roce_device *roce_cm_device_with(const struct roce_engine *engine,
                                        const struct roce_gid *ip);
bool roce_cm_same_family(const struct roce_gid *a, const struct roce_gid *b);

ROCE_MUST_USE int roce_cm_id_bind(struct roce_cm_id *id, const struct roce_cm_address *address);
void roce_cm_id_unbind(struct roce_cm_id *id);
/* Whether another id is bound to the same port and an overlapping address. */
bool roce_cm_port_shared(const struct roce_cm_id *id);
struct roce_cm_id *roce_cm_find_listener(const struct roce_engine *engine,
                                         enum roce_cm_port_space port_space,
                                         const struct roce_cm_address *address);

/* resolve.c */

void roce_cm_resolve_cancel(struct roce_cm_id *id);
/* Gives the id a path for the caller to fill in, or fails with -ENOMEM. */
ROCE_MUST_USE int roce_cm_path_create(struct roce_cm_id *id);
void roce_cm_path_free(struct roce_cm_id *id);

/* listen.c */

ROCE_MUST_USE int roce_cm_listen_on(struct roce_cm_id *id, struct roce_device *device);
/* Also destroys the requests that the application has not seen. */
void roce_cm_listen_stop(struct roce_cm_id *id);

/* requests.c */

/* Takes a REQ or SIDR_REQ that belongs to no connection yet. */
enum roce_outcome roce_cm_take_request(const struct roce_cm_arrival *arrival);

/* qp.c; without an attached QP, these do nothing. */

/* Moves an RC QP to RTS, and to the error state. */
ROCE_MUST_USE int roce_cm_qp_start(struct roce_cm_id *id, uint8_t responder_resources,
                                   uint8_t initiator_depth);
void roce_cm_qp_stop(struct roce_cm_id *id);

/* multicast.c */

void roce_cm_groups_detach_qp(struct roce_cm_id *id);
void roce_cm_groups_leave(struct roce_cm_id *id);

#endif
