/* The application's CM ids. */
#ifndef RF_PROGRAM_CM_H
#define RF_PROGRAM_CM_H

#include "program/values.h"

#include <roce/mad.h>
#include <roce/wire.h>

/* Sets of states, of an id and of its connection, in one mask. */
#define RF_ID_IS(state) (UINT32_C(1) << ROCE_CM_ID_##state)
#define RF_CONNECTION_IS(state) (UINT32_C(0x10000) << ROCE_CM_##state)
#define RF_ANY_STATE UINT32_MAX

enum {
    RF_FIRST_SERVICE = 7174
};

/* Its object's device is the first of its node. */
struct rf_cm_id {
    struct rf_object object;
    struct rf_app *app;
    const Rocefuzz__CmApplication *application; /* never NULL */
    struct rf_qp *qp;                           /* it may be destroyed */
    unsigned reactions;                         /* that have run */
    struct roce_cm_info last_info;              /* once it is destroyed; without pointers */
    uint64_t transaction_id;                    /* of its latest message to the scripted peer */
    uint8_t private_data[ROCE_MAD_MAX_PRIVATE_DATA]; /* of its latest event */
};

/* cm_ids.c */

/* Makes an id, which becomes the newest. `application` may be NULL. Returns NULL if that fails. */
struct rf_cm_id *rf_cm_make(struct rf_app *app, int name, unsigned node,
                            enum roce_cm_port_space port_space,
                            const Rocefuzz__CmApplication *application);

/* Makes one that listens on a port of every address, unless the node has one there. */
struct rf_cm_id *rf_cm_usual_listener(struct rf_app *app, unsigned node,
                                      enum roce_cm_port_space port_space, uint16_t port,
                                      const Rocefuzz__CmApplication *application);

/* The newest live id in one of these states, or NULL. */
struct rf_cm_id *rf_cm_newest(struct rf_app *app, uint32_t states);

/* What the id is, or what it was when it was destroyed. */
struct roce_cm_info rf_cm_info(const struct rf_cm_id *id);

/* For rf_destroy. */
void rf_cm_destroy(struct roce_cm_id *live);

uint16_t rf_cm_port(const Rocefuzz__CmPort *port, uint16_t usual);

/* cm_application.c. The ids are live. */

void rf_cm_handle_event(struct roce_cm_id *live, const struct roce_cm_event *event);

/* The id's own QP, which is made if there is none; NULL if that fails. */
struct rf_qp *rf_cm_own_qp(struct rf_cm_id *id);

/* Gives the id a QP in the way of its style. */
void rf_cm_prepare_qp(struct rf_cm_id *id);

/* Moves the id's QP through these states by hand. */
void rf_cm_move_qp(struct rf_cm_id *id, unsigned first, unsigned last);

/* NULL takes the application's offer. */
void rf_cm_connect(struct rf_cm_id *id, const Rocefuzz__CmOffer *offer);
int rf_cm_accept(struct rf_cm_id *id, const Rocefuzz__CmOffer *offer, bool as_offered);

void rf_cm_disconnect(struct rf_cm_id *id);

/* `offer`, or one with no fields. */
const Rocefuzz__CmOffer *rf_cm_offer(const Rocefuzz__CmOffer *offer);

/* A heap copy of private data, of exactly *length bytes, for the caller to free. With `beyond`,
 * that is `limit` plus *beyond. */
uint8_t *rf_cm_private_data(const ProtobufCBinaryData *data, const int32_t *beyond, size_t limit,
                            size_t *length);

/* cm_peer.c */

/* Takes in a well-formed packet that has reached the peer. */
void rf_cm_peer_receive(struct rf_app *app, const struct roce_headers *headers,
                        const uint8_t *payload);

#endif
