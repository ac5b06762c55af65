/* A fixture with CM ids whose handler only keeps their events, so that a test acts on each. */
#ifndef TESTS_CM_SCENE_H
#define TESTS_CM_SCENE_H

#include "support/fixture.h"

#include <roce/mad.h>

#define assert_ok(call) assert_int_equal((call), 0)

enum {
    NODE_A,
    NODE_B,
    SERVICE = 7174,
    SCENE_MAX_EVENTS = 256,
    PEER_COMM_ID = 0xc001,
    PEER_GUID = 0x0c0c,
    PEER_PSN = 0x777,
    PEER_TRANSACTION = 0x7171,
};

/* Linux's wait for the answer to a CM message, and the timewait, rounded up. */
#define RETRY_TIME (4300 * RF_MILLISECOND)
#define TIMEWAIT_TIME (540 * RF_MILLISECOND)

struct kept_event {
    struct roce_cm_id *id;
    struct roce_cm_event event;
    uint8_t data[ROCE_MAD_MAX_PRIVATE_DATA];
    bool taken;
};

struct scene {
    struct fixture *f; /* its QPs start in the reset state */
    struct rf_run *run;
    struct kept_event events[SCENE_MAX_EVENTS];
    size_t event_count;
    uint16_t peer_pkey;    /* of the scripted peer's packets */
    roce_cm_handler *also; /* optional: called after an event is kept */

    /* Of scene_connect. */
    struct roce_cm_id *listener;
    struct roce_cm_id *client;
    struct roce_cm_id *server;
};

/* NULL gives RC QPs on two nodes. */
struct scene *scene_open(const struct fixture_options *options);
/* Destroys every id, and closes the fixture. */
void scene_close(struct scene *s);

struct roce_cm_address address_of(enum rf_host host, uint16_t port);
struct roce_cm_info info_of(const struct roce_cm_id *id);

/* Ids are of the UDP port space if the fixture's QPs are UD. Addresses are of its family. */
struct roce_cm_id *new_id(struct scene *s, unsigned node);
struct roce_cm_id *new_listener(struct scene *s, unsigned node, uint32_t backlog);
/* Takes an id on node a to a resolved route. */
void resolve(struct scene *s, struct roce_cm_id *id, enum rf_host to);
struct roce_cm_id *new_client(struct scene *s, enum rf_host to);

/* Connects the fixture's QPs through attached ids, as far as the request, or all the way. */
void scene_request(struct scene *s);
void scene_connect(struct scene *s);

/* These run what is ready. The first gives the id's oldest event that was not yet taken, or NULL. A
 * connect request counts as its listener's. */
const struct kept_event *take_event(struct scene *s, const struct roce_cm_id *id);
const struct roce_cm_event *expect_event(struct scene *s, const struct roce_cm_id *id,
                                         enum roce_cm_event_type type, int status);
struct roce_cm_id *expect_request(struct scene *s, const struct roce_cm_id *listener);
void expect_no_event(struct scene *s, const struct roce_cm_id *id);

/* The same for a node's CM messages; other packets are passed over. Kind 0 means none. */
struct roce_mad take_mad(struct scene *s, unsigned node);
struct roce_mad expect_mad(struct scene *s, unsigned node, unsigned kind);

/* What a correct scripted peer would send to an id on node a, or with NULL to start a connection.
 */
struct roce_mad peer_message(enum roce_mad_kind kind, const struct roce_cm_id *id);
void peer_send(struct scene *s, const struct roce_mad *mad);
/* This one lets nothing run. */
void peer_send_bytes(struct scene *s, const uint8_t *bytes, uint32_t length);
void peer_says(struct scene *s, enum roce_mad_kind kind, const struct roce_cm_id *id);

/* A SEND from one side's QP must arrive at the other's. */
void expect_traffic(struct side *from, struct side *to);

#endif
