/* What an ordinary application does with a CM id, and at its events. */
#include "program/cm.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_REACTIONS = 4, /* of one id: a reaction may cause its own event again */
    MAX_PRIVATE_DATA = 256,
};

static bool has_style(const struct rf_cm_id *id, Rocefuzz__CmApplication__Style style)
{
    return id->application->style == style;
}

static bool is_tcp(const struct rf_cm_id *id)
{
    return rf_cm_info(id).port_space == ROCE_CM_PS_TCP;
}

static struct roce_qp *live_qp(const struct rf_cm_id *id)
{
    return id->qp ? id->qp->object.live : NULL;
}

static void set_qp_state(const struct rf_cm_id *id, enum roce_qp_state state)
{
    if (live_qp(id))
        rf_ignore(
            roce_qp_modify(live_qp(id), &(struct roce_qp_attr){.qp_state = state}, ROCE_QP_STATE));
}

struct rf_qp *rf_cm_own_qp(struct rf_cm_id *id)
{
    struct rf_app *app = id->app;
    struct roce_cm_info info = rf_cm_info(id);
    Rocefuzz__CreateQp plain = ROCEFUZZ__CREATE_QP__INIT;

    if (live_qp(id))
        return id->qp;
    if (!info.device)
        return NULL;
    plain.type = is_tcp(id) ? ROCEFUZZ__QP_TYPE__RC : ROCEFUZZ__QP_TYPE__UD;
    /* The application does not reset a QP under a call of its own. */
    id->qp = app->calls ? NULL
                        : rf_find_on_node(app, RF_QP, RF_REF(id->application, reuse_qp),
                                          id->object.device);
    if (id->qp) {
        id->qp->spare_receives = 0;
        set_qp_state(id, ROCE_QPS_RESET);
    } else {
        id->qp = rf_make_qp(app, rf_usual_pd(app, rf_host_of(&info.source.ip)), NULL, &plain);
    }
    if (id->qp)
        id->qp->ipv6 = !roce_gid_is_ipv4(&info.source.ip);
    rf_set_newest(app, id->qp);
    return id->qp;
}

void rf_cm_move_qp(struct rf_cm_id *id, unsigned first, unsigned last)
{
    for (uint64_t state = first; state <= last; state++) {
        struct roce_qp_attr attr;
        unsigned mask;

        if (roce_cm_init_qp_attr(id->object.live, state, &attr, &mask) || !rf_cm_own_qp(id) ||
            roce_qp_modify(live_qp(id), &attr, mask))
            return;
    }
}

void rf_cm_prepare_qp(struct rf_cm_id *id)
{
    if (live_qp(id) || has_style(id, ROCEFUZZ__CM_APPLICATION__STYLE__NO_QP) || !rf_cm_own_qp(id))
        return;
    if (has_style(id, ROCEFUZZ__CM_APPLICATION__STYLE__OWN_QP))
        rf_cm_move_qp(id, ROCE_QPS_INIT, ROCE_QPS_RTS);
    else
        rf_ignore(roce_cm_attach_qp(id->object.live, live_qp(id)));
}

const Rocefuzz__CmOffer *rf_cm_offer(const Rocefuzz__CmOffer *offer)
{
    static const Rocefuzz__CmOffer plain = ROCEFUZZ__CM_OFFER__INIT;

    return offer ? offer : &plain;
}

uint8_t *rf_cm_private_data(const ProtobufCBinaryData *data, const int32_t *beyond, size_t limit,
                            size_t *length)
{
    int64_t wanted = beyond ? (int64_t)limit + *beyond : (int64_t)data->len;

    *length = wanted < 0 ? 0 : rf_min(wanted, MAX_PRIVATE_DATA);

    uint8_t *copy = *length ? calloc(1, *length) : NULL;

    if (copy && data->len)
        memcpy(copy, data->data, rf_min(data->len, *length));
    return copy;
}

static int make_offer(struct rf_cm_id *id, const Rocefuzz__CmOffer *given, size_t limit,
                      int (*call)(struct roce_cm_id *id, const struct roce_cm_param *param))
{
    const Rocefuzz__CmOffer *offer = rf_cm_offer(given ? given : id->application->offer);
    struct roce_cm_param param = {
        .responder_resources = rf_min(offer->responder_resources, UINT8_MAX),
        .initiator_depth = rf_min(offer->initiator_depth, UINT8_MAX),
        .retry_count = rf_min(offer->retry_count, UINT8_MAX),
        .rnr_retry_count = rf_min(offer->rnr_retry_count, UINT8_MAX),
        .flow_control = offer->flow_control,
        .srq = offer->srq,
        .qp_num = rf_qp_number(id->app, offer->qp_number, id->qp ? id->qp->number : 0),
        .qkey = rf_value(offer->qkey, 0),
    };
    uint8_t *data =
        rf_cm_private_data(&offer->data, offer->has_beyond_limit ? &offer->beyond_limit : NULL,
                           limit, &param.private_data_len);

    param.private_data = data;

    int error = call(id->object.live, &param);

    free(data);
    return error;
}

void rf_cm_connect(struct rf_cm_id *id, const Rocefuzz__CmOffer *offer)
{
    rf_cm_prepare_qp(id);
    make_offer(id, offer, is_tcp(id) ? ROCE_CM_CONNECT_DATA : ROCE_CM_UDP_CONNECT_DATA,
               roce_cm_connect);
}

int rf_cm_accept(struct rf_cm_id *id, const Rocefuzz__CmOffer *offer, bool as_offered)
{
    struct rf_run *run = id->app->run;
    unsigned node = rf_node_of(&id->object);
    uint32_t process = rf_sim_owner(run, node);
    size_t limit = is_tcp(id) ? ROCE_CM_ACCEPT_DATA : ROCE_CM_UDP_ANSWER_DATA;

    rf_cm_prepare_qp(id);
    rf_sim_set_owner(run, node, process + id->application->worker_accepts);

    int error = as_offered ? roce_cm_accept(id->object.live, NULL)
                           : make_offer(id, offer, limit, roce_cm_accept);

    rf_sim_set_owner(run, node, process);
    return error;
}

void rf_cm_disconnect(struct rf_cm_id *id)
{
    if (has_style(id, ROCEFUZZ__CM_APPLICATION__STYLE__OWN_QP) && is_tcp(id))
        set_qp_state(id, ROCE_QPS_ERR);
    rf_ignore(roce_cm_disconnect(id->object.live));
}

/* Makes the QP that the CM has found the partner of the id's own, for its datagrams. */
static void aim_datagrams(const struct rf_cm_id *id, const struct roce_cm_event *event)
{
    if (!id->qp || is_tcp(id))
        return;
    id->qp->partner = rf_qp_at(id->app, &event->ah_attr.dgid, event->param.qp_num);
    rf_set_newest(id->app, id->qp);
}

static void react_as_usual(struct rf_cm_id *id, const struct roce_cm_event *event)
{
    switch (event->type) {
    case ROCE_CM_EVENT_ADDR_RESOLVED:
        rf_ignore(roce_cm_resolve_route(id->object.live));
        break;
    case ROCE_CM_EVENT_ROUTE_RESOLVED:
        rf_cm_connect(id, NULL);
        break;
    case ROCE_CM_EVENT_CONNECT_REQUEST:
        if (rf_cm_accept(id, NULL, false))
            rf_ignore(roce_cm_reject(id->object.live, 0, NULL, 0));
        break;
    case ROCE_CM_EVENT_CONNECT_RESPONSE:
        if (live_qp(id))
            rf_cm_move_qp(id, ROCE_QPS_INIT, ROCE_QPS_RTS);
        rf_ignore(roce_cm_establish(id->object.live));
        break;
    case ROCE_CM_EVENT_ESTABLISHED:
        aim_datagrams(id, event);
        break;
    case ROCE_CM_EVENT_DISCONNECTED:
        rf_cm_disconnect(id);
        break;
    case ROCE_CM_EVENT_DEVICE_REMOVAL:
        rf_destroy(id->app, id);
        break;
    default:
        break;
    }
}

static void react(struct rf_cm_id *id, struct rf_cm_id *listener,
                  Rocefuzz__CmReaction__Action action)
{
    struct roce_cm_info info = rf_cm_info(id);

    switch (action) {
    case ROCEFUZZ__CM_REACTION__ACTION__DESTROY_ID:
        rf_destroy(id->app, id);
        break;
    case ROCEFUZZ__CM_REACTION__ACTION__DESTROY_LISTENER:
        rf_destroy(id->app, listener ? listener : rf_cm_newest(id->app, RF_ID_IS(LISTEN)));
        break;
    case ROCEFUZZ__CM_REACTION__ACTION__REJECT:
        rf_ignore(roce_cm_reject(id->object.live, 0, NULL, 0));
        break;
    case ROCEFUZZ__CM_REACTION__ACTION__DISCONNECT:
        rf_cm_disconnect(id);
        break;
    case ROCEFUZZ__CM_REACTION__ACTION__RESOLVE_AGAIN:
        rf_ignore(roce_cm_resolve_addr(id->object.live, NULL, &info.destination, 1));
        break;
    case ROCEFUZZ__CM_REACTION__ACTION__REMOVE_DEVICE:
        if (info.device && !id->app->calls)
            rf_sim_remove_device(id->app->run, rf_host_of(&info.source.ip));
        break;
    default:
        break;
    }
}

static bool fits(const Rocefuzz__CmReaction *reaction, enum roce_cm_event_type type)
{
    /* In the order of CmReaction.Event. */
    static const enum roce_cm_event_type types[] = {
        ROCE_CM_EVENT_CONNECT_REQUEST, ROCE_CM_EVENT_ADDR_RESOLVED,    ROCE_CM_EVENT_ADDR_ERROR,
        ROCE_CM_EVENT_ROUTE_RESOLVED,  ROCE_CM_EVENT_CONNECT_RESPONSE, ROCE_CM_EVENT_CONNECT_ERROR,
        ROCE_CM_EVENT_UNREACHABLE,     ROCE_CM_EVENT_REJECTED,         ROCE_CM_EVENT_ESTABLISHED,
        ROCE_CM_EVENT_DISCONNECTED,    ROCE_CM_EVENT_DEVICE_REMOVAL,   ROCE_CM_EVENT_MULTICAST_JOIN,
        ROCE_CM_EVENT_TIMEWAIT_EXIT,
    };

    return !reaction->has_on || RF_PICK(types, reaction->on) == type;
}

static void run_reactions(struct rf_cm_id *id, struct rf_cm_id *listener,
                          const struct roce_cm_event *event)
{
    const Rocefuzz__CmApplication *application = id->application;
    bool usual_is_due = !application->manual;
    Rocefuzz__CmReaction__Action previous = ROCEFUZZ__CM_REACTION__ACTION__NOTHING;

    for (size_t i = 0; i < application->n_reactions && id->reactions < MAX_REACTIONS; i++) {
        const Rocefuzz__CmReaction *reaction = application->reactions[i];

        if (!fits(reaction, event->type))
            continue;
        if (usual_is_due && reaction->after_usual)
            react_as_usual(id, event);
        usual_is_due = false;
        id->reactions++;
        if (!id->object.live)
            continue;
        rf_sim_reaction(id->app->run, event->type, previous, reaction->action);
        previous = reaction->action;
        react(id, listener, reaction->action);
    }
    if (usual_is_due)
        react_as_usual(id, event);
}

/* Records the new id of a connect request, or destroys it if there is no room. */
static struct rf_cm_id *adopt(struct roce_cm_id *live, const struct rf_cm_id *listener)
{
    if (!rf_room_for_object(listener->app)) {
        roce_cm_destroy_id(live);
        return NULL;
    }

    struct rf_cm_id *id =
        rf_add_object(listener->app, RF_CM, RF_ABSENT, live, listener->object.device, NULL);

    id->app = listener->app;
    id->application = listener->application;
    roce_cm_set_context(live, id);
    return id;
}

void rf_cm_handle_event(struct roce_cm_id *live, const struct roce_cm_event *event)
{
    struct rf_cm_id *listener = event->listener ? roce_cm_context(event->listener) : NULL;
    struct rf_cm_id *id = listener ? adopt(live, listener) : roce_cm_context(live);

    if (!id)
        return;
    /* Reading all of it lets the sanitizers judge the length. */
    if (event->param.private_data_len)
        memcpy(id->private_data, event->param.private_data, event->param.private_data_len);
    run_reactions(id, listener, event);
}
