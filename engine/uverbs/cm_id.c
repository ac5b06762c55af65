/* CM ids: their life, their multicast groups, and their events. */
#include "uverbs/objects.h"

#include <string.h>

/* The events that an application may write. */
enum {
    EVENT_USER = 18,
    EVENT_INTERNAL,
};

/* The engine itself never gives these. */
enum {
    EVENT_MULTICAST_ERROR = 13,
    EVENT_ADDR_CHANGE = 14,
};

struct id {
    struct roce_uv_object object; /* its user_handle is 0 until a request is accepted */
    enum roce_cm_port_space port_space;
    bool has_resolved_route;
    struct roce_list joins;
};

struct join {
    struct roce_entry entry;
    struct roce_list link;
    struct id *id;
    struct roce_gid group;
    uint64_t user_handle;
    uint32_t events_read;
};

static void free_join(struct join *join)
{
    struct roce_uverbs *uverbs = join->id->object.file->uverbs;

    roce_table_remove(uverbs->engine, &uverbs->joins, &join->entry);
    roce_list_remove(&join->link);
    roce_free(uverbs->engine, join);
}

static int release_id(struct roce_uv_object *object, bool force)
{
    struct id *id = (struct id *)object;

    (void)force;
    roce_cm_destroy_id(object->core);
    roce_uv_events_drop(object->file, object, NULL);
    for (struct roce_list *link = id->joins.next; link != &id->joins;) {
        struct join *join = ROCE_CONTAINER_OF(link, struct join, link);

        link = link->next;
        free_join(join);
    }
    return 0;
}

const struct roce_uv_type roce_uv_id_type = {ROCE_OBJECT_CM_ID, sizeof(struct id), release_id,
                                             true};

static struct id *new_id(struct roce_uv_file *file, enum roce_cm_port_space port_space)
{
    struct id *id = roce_uv_object_new(file, &roce_uv_id_type);

    if (id) {
        id->port_space = port_space;
        roce_list_init(&id->joins);
    }
    return id;
}

static uint8_t copy_private_data(uint8_t *to, const struct roce_cm_param *param)
{
    if (param->private_data_len)
        memcpy(to, param->private_data, param->private_data_len);
    return param->private_data_len;
}

static void describe(const struct id *id, const struct roce_cm_event *event,
                     struct rdma_ucm_event_resp *out)
{
    const struct roce_cm_param *param = &event->param;

    memset(out, 0, sizeof(*out));
    out->uid = id->object.user_handle;
    out->id = id->object.entry.number;
    out->event = event->type;
    out->status = event->status;
    if (id->port_space == ROCE_CM_PS_UDP) {
        struct rdma_ucm_ud_param *ud = &out->param.ud;

        ud->qp_num = param->qp_num;
        ud->qkey = param->qkey;
        ud->ah_attr = roce_uv_address_out(id->object.file->uverbs, &event->ah_attr);
        ud->private_data_len = copy_private_data(ud->private_data, param);
    } else {
        struct rdma_ucm_conn_param *conn = &out->param.conn;

        conn->qp_num = param->qp_num;
        conn->srq = param->srq;
        conn->responder_resources = param->responder_resources;
        conn->initiator_depth = param->initiator_depth;
        conn->flow_control = param->flow_control;
        conn->retry_count = param->retry_count;
        conn->rnr_retry_count = param->rnr_retry_count;
        conn->private_data_len = copy_private_data(conn->private_data, param);
    }
}

static void on_request(struct roce_cm_id *core, const struct roce_cm_event *event)
{
    struct id *listener = roce_cm_context(event->listener);
    struct roce_uv_file *file = listener->object.file;
    struct id *child = new_id(file, listener->port_space);
    struct rdma_ucm_event_resp out;

    if (!child) {
        roce_cm_destroy_id(core);
        return;
    }
    roce_cm_set_context(core, child);
    describe(listener, event, &out);
    out.id = roce_uv_object_add(&child->object, core);
    roce_list_remove(&child->object.link);

    struct roce_uv_event *queued =
        roce_uv_event_add(file, &listener->object, NULL, &out, sizeof(out));

    if (queued)
        queued->child = &child->object;
    else
        roce_uv_object_discard(&child->object);
}

static void on_event(struct roce_cm_id *core, const struct roce_cm_event *event)
{
    if (event->type == ROCE_CM_EVENT_CONNECT_REQUEST) {
        on_request(core, event);
        return;
    }

    struct id *id = roce_cm_context(core);
    struct join *join = event->type == ROCE_CM_EVENT_MULTICAST_JOIN ? event->join_context : NULL;
    struct rdma_ucm_event_resp out;

    /* The library could not tell whose it is. Accepting the request will fail instead. */
    if (!id->object.user_handle) {
        if (event->type == ROCE_CM_EVENT_DEVICE_REMOVAL)
            roce_uv_request_drop(&id->object);
        return;
    }
    id->has_resolved_route |= event->type == ROCE_CM_EVENT_ROUTE_RESOLVED;
    describe(id, event, &out);
    if (join) {
        out.uid = join->user_handle;
        out.id = join->entry.number;
    }
    roce_uv_event_add(id->object.file, &id->object, join ? &join->events_read : NULL, &out,
                      sizeof(out));
}

struct notice {
    enum roce_network_event event;
    bool told;
};

static void tell(struct notice *notice, struct id *id, struct join *join, uint32_t type, int status)
{
    struct rdma_ucm_event_resp out = {.uid = join ? join->user_handle : id->object.user_handle,
                                      .id = join ? join->entry.number : id->object.entry.number,
                                      .event = type,
                                      .status = status};

    notice->told = true;
    roce_uv_event_add(id->object.file, &id->object, join ? &join->events_read : NULL, &out,
                      sizeof(out));
}

/* These events pass the CM's state machine by, and change no state. */
static void tell_of_network(void *context, struct roce_uv_object *object)
{
    struct notice *notice = context;
    struct id *id = (struct id *)object;
    struct roce_cm_info info;

    roce_cm_query(object->core, &info);
    if (!object->user_handle || !info.device || info.state == ROCE_CM_ID_DEVICE_REMOVAL)
        return;
    if (notice->event == ROCE_ADDRESS_CHANGES)
        tell(notice, id, NULL, EVENT_ADDR_CHANGE, 0);
    if (notice->event == ROCE_NEIGHBOUR_CHANGES && id->has_resolved_route &&
        !object->file->uverbs->profile->infiniband)
        tell(notice, id, NULL, ROCE_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
    ROCE_LIST_EACH (link, &id->joins) {
        struct join *join = ROCE_CONTAINER_OF(link, struct join, link);

        if (notice->event == ROCE_GROUPS_FAIL && join->events_read)
            tell(notice, id, join, EVENT_MULTICAST_ERROR, -ENETRESET);
    }
}

bool roce_uverbs_network_event(struct roce_uverbs *uverbs, enum roce_network_event event)
{
    struct notice notice = {event, false};

    roce_uv_each(uverbs, ROCE_OBJECT_CM_ID, tell_of_network, &notice);
    return notice.told;
}

int roce_uv_cm_get_event(const struct roce_uv_call *call)
{
    struct roce_uv_event *event = roce_uv_event_first(call->file);
    int error = event ? roce_uv_admit(call->uverbs, "rdma_get_cm_event") : -EAGAIN;

    if (error)
        return error;
    memcpy(call->out, event->bytes, event->size);
    event->owner->events_read++;
    if (event->child)
        roce_cm_leave_backlog(event->child->core);
    roce_uv_event_consume(call->file, event);
    return 0;
}

int roce_uv_cm_write_event(const struct roce_uv_call *call)
{
    const struct roce_uv_write_event *in = call->in;
    struct roce_uv_object *id = roce_uv_find(call->file, &roce_uv_id_type, in->id);
    struct rdma_ucm_event_resp out;

    /* Until its request is accepted, the library could not tell whose the event is. */
    if (!id || !id->user_handle || (in->event != EVENT_USER && in->event != EVENT_INTERNAL))
        return -EINVAL;
    memset(&out, 0, sizeof(out));
    out.uid = id->user_handle;
    out.id = in->id;
    out.event = in->event;
    out.status = in->status;
    memcpy(&out.param, &in->argument, sizeof(in->argument));
    return roce_uv_event_add(call->file, id, NULL, &out, sizeof(out)) ? 0 : -ENOMEM;
}

int roce_uv_cm_create_id(const struct roce_uv_call *call)
{
    const struct rdma_ucm_create_id *in = call->in;
    struct rdma_ucm_create_id_resp *out = call->out;
    bool known = in->ps == ROCE_CM_PS_TCP || in->ps == ROCE_CM_PS_UDP;
    int error = known ? roce_uv_admit(call->uverbs, "rdma_create_id") : -EINVAL;

    if (error)
        return error;

    struct id *id = new_id(call->file, in->ps);
    struct roce_cm_id *core;

    error = id ? roce_cm_create_id(call->uverbs->engine, in->ps, on_event, id, &core) : -ENOMEM;
    if (error) {
        roce_free(call->uverbs->engine, id);
        return error;
    }
    id->object.user_handle = in->uid;
    out->id = roce_uv_object_add(&id->object, core);
    roce_uv_object_announce(&id->object);
    return 0;
}

int roce_uv_cm_destroy_id(const struct roce_uv_call *call)
{
    const struct rdma_ucm_destroy_id *in = call->in;
    struct rdma_ucm_destroy_id_resp *out = call->out;

    return roce_uv_destroy(call->file, &roce_uv_id_type, in->id, &out->events_reported);
}

int roce_uv_cm_migrate_id(const struct roce_uv_call *call)
{
    const struct rdma_ucm_migrate_id *in = call->in;
    struct rdma_ucm_migrate_resp *out = call->out;
    const struct roce_uv_file *from = roce_uv_file_find(call->uverbs, (int)in->fd);
    struct roce_uv_object *id = from ? roce_uv_find(from, &roce_uv_id_type, in->id) : NULL;

    if (!id)
        return -EINVAL;
    roce_uv_object_move(id, call->file);
    out->events_reported = id->events_read;
    return 0;
}

int roce_uv_cm_join(const struct roce_uv_call *call)
{
    const struct rdma_ucm_join_ip_mcast *in = call->in;
    struct rdma_ucm_create_id_resp *out = call->out;
    struct roce_uverbs *uverbs = call->uverbs;
    struct id *id = roce_uv_find(call->file, &roce_uv_id_type, in->id);
    struct roce_cm_address address;

    if (!id || roce_uv_sockaddr_in(&in->addr, &address))
        return -EINVAL;

    struct join *join = roce_alloc(uverbs->engine, sizeof(*join));

    if (!join)
        return -ENOMEM;
    *join = (struct join){.id = id, .group = address.ip, .user_handle = in->uid};
    do
        out->id = ++uverbs->last_join;
    while (roce_table_has(&uverbs->joins, out->id));
    roce_table_insert(uverbs->engine, &uverbs->joins, &join->entry, out->id);
    roce_list_append(&id->joins, &join->link);

    int error = roce_cm_join(id->object.core, &join->group, false, join);

    if (error)
        free_join(join);
    return error;
}

int roce_uv_cm_leave(const struct roce_uv_call *call)
{
    const struct rdma_ucm_destroy_id *in = call->in;
    struct rdma_ucm_destroy_id_resp *out = call->out;
    struct roce_entry *entry = roce_table_find(&call->uverbs->joins, in->id);
    struct join *join = entry ? ROCE_CONTAINER_OF(entry, struct join, entry) : NULL;

    if (!join || join->id->object.file != call->file)
        return -EINVAL;

    int error = roce_cm_leave(join->id->object.core, &join->group);

    if (error)
        return error;
    roce_uv_events_drop(call->file, &join->id->object, &join->events_read);
    out->events_reported = join->events_read;
    free_join(join);
    return 0;
}
