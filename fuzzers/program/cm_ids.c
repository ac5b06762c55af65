/* The records of CM ids, and the steps that call them. */
#include "program/cm.h"
#include "program/steps.h"

#include <stdlib.h>

#define UNCONNECTED (RF_ID_IS(IDLE) | RF_ID_IS(ADDR_BOUND))
#define REQUESTED                                                                                  \
    (RF_CONNECTION_IS(REQ_RCVD) | RF_CONNECTION_IS(MRA_REQ_SENT) | RF_CONNECTION_IS(SIDR_REQ_RCVD))
#define REPLIED (RF_CONNECTION_IS(REP_RCVD) | RF_CONNECTION_IS(MRA_REP_SENT))
#define ACCEPTED (RF_CONNECTION_IS(REP_SENT) | RF_CONNECTION_IS(MRA_REP_RCVD))
#define ON_DEVICE (RF_ID_IS(ADDR_RESOLVED) | RF_ID_IS(ROUTE_RESOLVED) | RF_ID_IS(CONNECT))

enum {
    NODE_A
};

struct rf_cm_id *rf_cm_make(struct rf_app *app, int name, unsigned node,
                            enum roce_cm_port_space port_space,
                            const Rocefuzz__CmApplication *application)
{
    static const Rocefuzz__CmApplication plain = ROCEFUZZ__CM_APPLICATION__INIT;
    struct roce_cm_id *live;

    if (!rf_room_for_object(app) ||
        roce_cm_create_id(rf_engine(app->run, node), port_space, rf_cm_handle_event, NULL, &live))
        return NULL;

    struct rf_cm_id *id = rf_add_object(app, RF_CM, name, live, node, NULL);

    id->app = app;
    id->application = application ? application : &plain;
    roce_cm_set_context(live, id);
    return id;
}

struct roce_cm_info rf_cm_info(const struct rf_cm_id *id)
{
    struct roce_cm_info info = id->last_info;

    if (id->object.live)
        roce_cm_query(id->object.live, &info);
    return info;
}

void rf_cm_destroy(struct roce_cm_id *live)
{
    struct rf_cm_id *id = roce_cm_context(live);

    roce_cm_query(live, &id->last_info);
    id->last_info.device = NULL;
    id->last_info.qp = NULL;
    roce_cm_destroy_id(live);
}

struct rf_cm_id *rf_cm_newest(struct rf_app *app, uint32_t states)
{
    for (struct rf_object *object = app->all[RF_CM]; object; object = object->next) {
        struct roce_cm_info info = rf_cm_info((struct rf_cm_id *)object);

        if (object->live && (states & (RF_ID_IS(IDLE) << info.state |
                                       RF_CONNECTION_IS(IDLE) << info.connection_state)))
            return (struct rf_cm_id *)object;
    }
    return NULL;
}

/* The id that a reference means, for a call that suits these states; or NULL. */
static struct rf_cm_id *find_id(struct rf_app *app, int ref, uint32_t states)
{
    if (ref != RF_ABSENT)
        return rf_find(app, RF_CM, ref);

    struct rf_cm_id *id = rf_cm_newest(app, states);

    return id ? id : rf_cm_newest(app, RF_ANY_STATE);
}

/* The same for a call that a new id suits, which is made on this node if need be. */
static struct rf_cm_id *find_or_make_id(struct rf_app *app, int ref, uint32_t states, unsigned node,
                                        const Rocefuzz__CmApplication *application)
{
    struct rf_cm_id *id = ref == RF_ABSENT ? rf_cm_newest(app, states) : rf_find(app, RF_CM, ref);

    return id ? id : rf_cm_make(app, RF_ABSENT, node, ROCE_CM_PS_TCP, application);
}

uint16_t rf_cm_port(const Rocefuzz__CmPort *port, uint16_t usual)
{
    if (!port)
        return usual;
    if (port->has_raw)
        return port->raw;
    if (port->port == ROCEFUZZ__CM_PORT__BASE__ANY)
        return 0;
    return RF_FIRST_SERVICE + (port->port == ROCEFUZZ__CM_PORT__BASE__SERVICE_2);
}

static struct roce_cm_address address_of(const Rocefuzz__Address *address, struct roce_gid usual,
                                         const Rocefuzz__CmPort *port)
{
    return (struct roce_cm_address){rf_address(address, usual), rf_cm_port(port, RF_FIRST_SERVICE)};
}

static enum roce_cm_port_space port_space_of(bool udp)
{
    return udp ? ROCE_CM_PS_UDP : ROCE_CM_PS_TCP;
}

static struct roce_gid other_node(unsigned node)
{
    return rf_host_gid((node + 1) % RF_NODES, false);
}

struct rf_cm_id *rf_cm_usual_listener(struct rf_app *app, unsigned node,
                                      enum roce_cm_port_space port_space, uint16_t port,
                                      const Rocefuzz__CmApplication *application)
{
    for (struct rf_object *object = app->all[RF_CM]; object; object = object->next) {
        struct roce_cm_info info = rf_cm_info((struct rf_cm_id *)object);

        if (object->live && object->device == node && info.state == ROCE_CM_ID_LISTEN &&
            info.port_space == port_space && info.source.port == port)
            return (struct rf_cm_id *)object;
    }

    struct rf_cm_id *id = rf_cm_make(app, RF_ABSENT, node, port_space, application);

    if (id && !roce_cm_bind(id->object.live, &(struct roce_cm_address){.port = port}))
        rf_ignore(roce_cm_listen(id->object.live, 0));
    return id;
}

void rf_do_cm_open(struct rf_app *app, const Rocefuzz__CmOpen *step)
{
    unsigned from = (unsigned)step->from % RF_DEVICES;
    struct roce_cm_address to = address_of(step->to, other_node(from), step->port);
    struct roce_cm_address source = {rf_host_gid(from, !roce_gid_is_ipv4(&to.ip)), 0};
    unsigned server = rf_host_of(&to.ip);

    if (server < RF_DEVICES)
        rf_cm_usual_listener(app, server % RF_NODES, port_space_of(step->udp), to.port,
                             step->server);

    struct rf_cm_id *id =
        rf_cm_make(app, RF_ABSENT, from % RF_NODES, port_space_of(step->udp), step->client);

    if (id)
        rf_ignore(roce_cm_resolve_addr(id->object.live, step->has_from ? &source : NULL, &to, 0));
}

void rf_do_cm_create_id(struct rf_app *app, const Rocefuzz__CmCreateId *step)
{
    rf_cm_make(app, RF_REF(step, name), (unsigned)step->device % RF_NODES,
               step->has_raw_port_space ? step->raw_port_space : port_space_of(step->udp),
               step->application);
}

void rf_do_cm_destroy_id(struct rf_app *app, const Rocefuzz__CmCall *step)
{
    rf_destroy(app, find_id(app, RF_REF(step, id), RF_ANY_STATE));
}

void rf_do_cm_set_option(struct rf_app *app, const Rocefuzz__CmSetOption *step)
{
    struct rf_cm_id *id = find_or_make_id(app, RF_REF(step, id), RF_ANY_STATE, NODE_A, NULL);
    unsigned option = step->has_raw_option ? step->raw_option : (unsigned)step->option;

    if (id)
        rf_ignore(roce_cm_set_option(id->object.live, option, step->value));
}

void rf_do_cm_bind(struct rf_app *app, const Rocefuzz__CmBind *step)
{
    struct rf_cm_id *id = find_or_make_id(app, RF_REF(step, id), RF_ID_IS(IDLE), NODE_A, NULL);

    if (!id)
        return;

    struct roce_cm_address address =
        address_of(step->address, rf_host_gid(id->object.device, false), step->port);

    rf_ignore(roce_cm_bind(id->object.live, &address));
}

void rf_do_cm_listen(struct rf_app *app, const Rocefuzz__CmListen *step)
{
    struct rf_cm_id *id = find_or_make_id(app, RF_REF(step, id), UNCONNECTED,
                                          (unsigned)step->device % RF_NODES, step->application);
    struct roce_cm_address address =
        address_of(step->address, rf_host_gid(RF_HOST_ANY, !step->address), step->port);

    if (!id)
        return;
    if (!step->unbound && rf_cm_info(id).state == ROCE_CM_ID_IDLE)
        rf_ignore(roce_cm_bind(id->object.live, &address));
    rf_ignore(roce_cm_listen(id->object.live, step->backlog));
}

void rf_do_cm_resolve_addr(struct rf_app *app, const Rocefuzz__CmResolveAddr *step)
{
    struct rf_cm_id *id =
        find_or_make_id(app, RF_REF(step, id), UNCONNECTED, NODE_A, step->application);

    if (!id)
        return;

    struct roce_cm_address to = address_of(step->to, other_node(id->object.device), step->port);
    struct roce_cm_address source = {
        rf_address(step->source, rf_host_gid(id->object.device, !roce_gid_is_ipv4(&to.ip))),
        rf_cm_port(step->source_port, 0)};
    bool has_source = step->source || step->source_port;

    rf_ignore(
        roce_cm_resolve_addr(id->object.live, has_source ? &source : NULL, &to, step->timeout_ms));
}

static void call(struct rf_app *app, const Rocefuzz__CmCall *step, uint32_t states,
                 int (*function)(struct roce_cm_id *id))
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), states);

    if (id)
        rf_ignore(function(id->object.live));
}

void rf_do_cm_resolve_route(struct rf_app *app, const Rocefuzz__CmCall *step)
{
    call(app, step, RF_ID_IS(ADDR_RESOLVED), roce_cm_resolve_route);
}

void rf_do_cm_establish(struct rf_app *app, const Rocefuzz__CmCall *step)
{
    call(app, step, REPLIED, roce_cm_establish);
}

void rf_do_cm_notify(struct rf_app *app, const Rocefuzz__CmCall *step)
{
    call(app, step, ACCEPTED, roce_cm_notify);
}

void rf_do_cm_connect(struct rf_app *app, const Rocefuzz__CmOffering *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), RF_ID_IS(ROUTE_RESOLVED));

    if (id)
        rf_cm_connect(id, step->offer);
}

void rf_do_cm_accept(struct rf_app *app, const Rocefuzz__CmOffering *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), REQUESTED);

    if (id)
        rf_ignore(rf_cm_accept(id, step->offer, step->as_offered));
}

void rf_do_cm_reject(struct rf_app *app, const Rocefuzz__CmReject *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), REQUESTED | REPLIED);

    if (!id)
        return;

    bool tcp = rf_cm_info(id).port_space == ROCE_CM_PS_TCP;
    size_t length;
    uint8_t *data =
        rf_cm_private_data(&step->data, step->has_beyond_limit ? &step->beyond_limit : NULL,
                           tcp ? ROCE_CM_REJECT_DATA : ROCE_CM_UDP_ANSWER_DATA, &length);

    rf_ignore(roce_cm_reject(id->object.live, step->reason, data, length));
    free(data);
}

void rf_do_cm_disconnect(struct rf_app *app, const Rocefuzz__CmCall *step)
{
    struct rf_cm_id *id =
        find_id(app, RF_REF(step, id), RF_CONNECTION_IS(ESTABLISHED) | RF_CONNECTION_IS(DREQ_RCVD));

    if (id)
        rf_cm_disconnect(id);
}

void rf_do_cm_leave_backlog(struct rf_app *app, const Rocefuzz__CmCall *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), REQUESTED);

    if (id)
        roce_cm_leave_backlog(id->object.live);
}

void rf_do_cm_attach_qp(struct rf_app *app, const Rocefuzz__CmAttachQp *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), ON_DEVICE);

    if (!id)
        return;

    struct rf_qp *qp = step->has_qp
                           ? rf_find_on_node(app, RF_QP, RF_REF(step, qp), id->object.device)
                           : rf_cm_own_qp(id);

    if (qp && !roce_cm_attach_qp(id->object.live, qp->object.live))
        id->qp = qp;
}

void rf_do_cm_detach_qp(struct rf_app *app, const Rocefuzz__CmCall *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), ON_DEVICE);

    if (id)
        roce_cm_detach_qp(id->object.live);
}

void rf_do_cm_move_qp(struct rf_app *app, const Rocefuzz__CmMoveQp *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), REQUESTED | REPLIED);

    if (id)
        rf_cm_move_qp(id, step->has_state ? step->state : ROCE_QPS_INIT,
                      step->has_state ? step->state : ROCE_QPS_RTS);
}

/* The newest id of the UDP port space that may join; or a new one on node a. */
static struct rf_cm_id *usual_member(struct rf_app *app, const Rocefuzz__CmGroup *step)
{
    struct rf_cm_id *id = rf_cm_newest(app, UNCONNECTED | RF_ID_IS(ADDR_RESOLVED));

    if (!id || rf_cm_info(id).port_space != ROCE_CM_PS_UDP)
        id = rf_cm_make(app, RF_ABSENT, NODE_A, ROCE_CM_PS_UDP, NULL);
    if (id && rf_cm_info(id).state == ROCE_CM_ID_IDLE) {
        struct roce_gid ip = rf_host_gid(id->object.device, step->group && step->group->ipv6);

        rf_ignore(roce_cm_bind(id->object.live, &(struct roce_cm_address){ip, 0}));
    }
    return id;
}

static struct roce_gid group_of(const struct rf_cm_id *id, const Rocefuzz__CmGroup *step)
{
    struct roce_gid source = rf_cm_info(id).source.ip;

    return rf_address(step->group, rf_host_gid(RF_HOST_GROUP_1, !roce_gid_is_ipv4(&source)));
}

void rf_do_cm_join(struct rf_app *app, const Rocefuzz__CmGroup *step)
{
    struct rf_cm_id *id =
        step->has_id ? rf_find(app, RF_CM, RF_REF(step, id)) : usual_member(app, step);

    if (!id)
        return;

    struct roce_gid group = group_of(id, step);

    rf_cm_prepare_qp(id);
    rf_ignore(roce_cm_join(id->object.live, &group, step->send_only, id));
}

void rf_do_cm_leave(struct rf_app *app, const Rocefuzz__CmGroup *step)
{
    struct rf_cm_id *id = find_id(app, RF_REF(step, id), RF_ID_IS(ADDR_BOUND));

    if (!id)
        return;

    struct roce_gid group = group_of(id, step);

    rf_ignore(roce_cm_leave(id->object.live, &group));
}

void rf_do_cm_list(struct rf_app *app, const Rocefuzz__CmList *step)
{
    const struct roce_engine *engine = rf_engine(app->run, (unsigned)step->device % RF_NODES);
    struct roce_cm_info info;

    for (struct roce_cm_id *id = NULL; (id = roce_cm_next_id(engine, id));)
        roce_cm_query(id, &info);
}
