/* The decoder: checks a command's framing, runs its handler, and copies the response out. */
#include "uverbs/command.h"

#include "base/bytes.h"

#include <stdalign.h>

enum {
    MAX_BODY = 512,
    MAX_DRIVER_BODY = 32,
    WORD = 4,
    EXTENDED_WORD = 8,
};

struct command {
    roce_uv_handler *handler;
    const char *call; /* the library call that makes it, if only one does */
    uint16_t in;      /* the least sizes that a library may give */
    uint16_t out;
    uint16_t full_out; /* where a response has grown, the size of its newest form */
    uint16_t driver_out;
    uint16_t response_at; /* where in a CM command the response's address is */
};

#define IN(name) .in = sizeof(struct ib_uverbs_##name)
#define OUT(name) .out = sizeof(struct ib_uverbs_##name##_resp)
#define IN_OUT(name) IN(name), OUT(name)
#define DRIVER(name) .driver_out = sizeof(struct rxe_##name##_resp)
#define VERB(name) [IB_USER_VERBS_CMD_##name]

static const struct command verbs[] = {
    VERB(GET_CONTEXT) = {roce_uv_get_context, "ibv_open_device", IN_OUT(get_context)},
    VERB(QUERY_DEVICE) = {roce_uv_query_device, "ibv_query_device", IN_OUT(query_device)},
    VERB(QUERY_PORT) = {roce_uv_query_port, "ibv_query_port", IN_OUT(query_port)},
    VERB(ALLOC_PD) = {roce_uv_alloc_pd, "ibv_alloc_pd", IN_OUT(alloc_pd)},
    VERB(DEALLOC_PD) = {roce_uv_dealloc_pd, "ibv_dealloc_pd", IN(dealloc_pd)},
    VERB(CREATE_AH) = {roce_uv_create_ah, "ibv_create_ah", IN_OUT(create_ah),
                       .driver_out = sizeof(struct roce_uv_create_ah_resp)},
    VERB(DESTROY_AH) = {roce_uv_destroy_ah, "ibv_destroy_ah", IN(destroy_ah)},
    VERB(REG_MR) = {roce_uv_reg_mr, "ibv_reg_mr", IN_OUT(reg_mr)},
    VERB(REREG_MR) = {roce_uv_rereg_mr, "ibv_rereg_mr", IN_OUT(rereg_mr)},
    VERB(DEREG_MR) = {roce_uv_dereg_mr, "ibv_dereg_mr", IN(dereg_mr)},
    VERB(ALLOC_MW) = {roce_uv_alloc_mw, "ibv_alloc_mw", IN_OUT(alloc_mw)},
    VERB(DEALLOC_MW) = {roce_uv_dealloc_mw, "ibv_dealloc_mw", IN(dealloc_mw)},
    VERB(CREATE_COMP_CHANNEL) = {roce_uv_create_channel, "ibv_create_comp_channel",
                                 IN_OUT(create_comp_channel)},
    VERB(CREATE_CQ) = {roce_uv_create_cq, "ibv_create_cq", IN_OUT(create_cq), DRIVER(create_cq)},
    VERB(RESIZE_CQ) = {roce_uv_resize_cq, "ibv_resize_cq", IN_OUT(resize_cq), DRIVER(resize_cq)},
    VERB(DESTROY_CQ) = {roce_uv_destroy_cq, "ibv_destroy_cq", IN_OUT(destroy_cq)},
    VERB(REQ_NOTIFY_CQ) = {roce_uv_arm_cq, "ibv_req_notify_cq", IN(req_notify_cq)},
    VERB(CREATE_QP) = {roce_uv_create_qp, "ibv_create_qp", IN_OUT(create_qp), DRIVER(create_qp)},
    VERB(QUERY_QP) = {roce_uv_query_qp, "ibv_query_qp", IN_OUT(query_qp)},
    VERB(MODIFY_QP) = {roce_uv_modify_qp, "ibv_modify_qp", IN(modify_qp)},
    VERB(DESTROY_QP) = {roce_uv_destroy_qp, "ibv_destroy_qp", IN_OUT(destroy_qp)},
    VERB(POST_SEND) = {roce_uv_doorbell, NULL, IN(post_send)},
    VERB(ATTACH_MCAST) = {roce_uv_attach_mcast, "ibv_attach_mcast", IN(attach_mcast)},
    VERB(DETACH_MCAST) = {roce_uv_detach_mcast, "ibv_detach_mcast", IN(detach_mcast)},
    VERB(CREATE_SRQ) = {roce_uv_create_srq, "ibv_create_srq", IN_OUT(create_srq),
                        DRIVER(create_srq)},
    VERB(MODIFY_SRQ) = {roce_uv_modify_srq, "ibv_modify_srq", IN(modify_srq)},
    VERB(QUERY_SRQ) = {roce_uv_query_srq, "ibv_query_srq", IN_OUT(query_srq)},
    VERB(DESTROY_SRQ) = {roce_uv_destroy_srq, "ibv_destroy_srq", IN_OUT(destroy_srq)},
    VERB(CREATE_XSRQ) = {roce_uv_create_srq_ex, "ibv_create_srq", IN(create_xsrq), OUT(create_srq),
                         DRIVER(create_srq)},
};

static const struct command extended_verbs[] = {
    VERB(QUERY_DEVICE) = {roce_uv_query_device_ex, "ibv_query_device", IN(ex_query_device),
                          .out = offsetof(struct ib_uverbs_ex_query_device_resp, odp_caps),
                          .full_out = sizeof(struct ib_uverbs_ex_query_device_resp)},
    VERB(CREATE_CQ) = {roce_uv_create_cq_ex, "ibv_create_cq",
                       .in = offsetof(struct ib_uverbs_ex_create_cq, flags), OUT(ex_create_cq),
                       DRIVER(create_cq)},
    VERB(CREATE_QP) = {roce_uv_create_qp_ex, "ibv_create_qp",
                       .in = offsetof(struct ib_uverbs_ex_create_qp, rwq_ind_tbl_handle),
                       OUT(ex_create_qp), DRIVER(create_qp)},
    VERB(MODIFY_QP) = {roce_uv_modify_qp_ex, "ibv_modify_qp", IN(modify_qp), OUT(ex_modify_qp)},
};

#define CM(name) [RDMA_USER_CM_CMD_##name]
#define CM_IN(name) .in = sizeof(struct rdma_ucm_##name)
#define CM_OUT(name) .out = sizeof(struct rdma_ucm_##name##_resp)
#define CM_OUT_UP_TO(name, field)                                                                  \
    .out = offsetof(struct rdma_ucm_##name##_resp, field),                                         \
    .full_out = sizeof(struct rdma_ucm_##name##_resp)

/* Without the commands that take an AF_IB address, librdmacm keeps to those for IP. */
static const struct command cm_commands[] = {
    CM(CREATE_ID) = {roce_uv_cm_create_id, NULL, CM_IN(create_id), CM_OUT(create_id),
                     .response_at = offsetof(struct rdma_ucm_create_id, response)},
    CM(DESTROY_ID) = {roce_uv_cm_destroy_id, NULL, CM_IN(destroy_id), CM_OUT(destroy_id)},
    CM(BIND_IP) = {roce_uv_cm_bind, "rdma_bind_addr", CM_IN(bind_ip)},
    CM(RESOLVE_IP) = {roce_uv_cm_resolve_addr, "rdma_resolve_addr", CM_IN(resolve_ip)},
    CM(RESOLVE_ROUTE) = {roce_uv_cm_resolve_route, "rdma_resolve_route", CM_IN(resolve_route)},
    CM(QUERY_ROUTE) = {roce_uv_cm_query_route, NULL, CM_IN(query),
                       CM_OUT_UP_TO(query_route, ibdev_index)},
    CM(CONNECT) = {roce_uv_cm_connect, "rdma_connect",
                   .in = offsetof(struct rdma_ucm_connect, ece)},
    CM(LISTEN) = {roce_uv_cm_listen, "rdma_listen", CM_IN(listen)},
    CM(ACCEPT) = {roce_uv_cm_accept, NULL, .in = offsetof(struct rdma_ucm_accept, ece)},
    CM(REJECT) = {roce_uv_cm_reject, "rdma_reject", CM_IN(reject)},
    CM(DISCONNECT) = {roce_uv_cm_disconnect, "rdma_disconnect", CM_IN(disconnect)},
    CM(INIT_QP_ATTR) = {roce_uv_cm_init_qp_attr, NULL, CM_IN(init_qp_attr),
                        .out = sizeof(struct ib_uverbs_qp_attr)},
    CM(GET_EVENT) = {roce_uv_cm_get_event, NULL, CM_IN(get_event), CM_OUT_UP_TO(event, reserved)},
    CM(SET_OPTION) = {roce_uv_cm_set_option, "rdma_set_option", CM_IN(set_option)},
    CM(NOTIFY) = {roce_uv_cm_notify, "rdma_notify", CM_IN(notify)},
    CM(JOIN_IP_MCAST) = {roce_uv_cm_join, "rdma_join_multicast", CM_IN(join_ip_mcast),
                         CM_OUT(create_id)},
    CM(LEAVE_MCAST) = {roce_uv_cm_leave, NULL, CM_IN(destroy_id), CM_OUT(destroy_id)},
    CM(MIGRATE_ID) = {roce_uv_cm_migrate_id, "rdma_migrate_id", CM_IN(migrate_id), CM_OUT(migrate)},
    [ROCE_UV_CM_WRITE_EVENT] = {roce_uv_cm_write_event, .in = sizeof(struct roce_uv_write_event)},
};

/* A command, taken apart. */
struct frame {
    const struct command *command;
    struct roce_cursor in;
    struct roce_cursor driver_in;
    uint64_t response;
    size_t out_room;
    size_t driver_out_room; /* it follows the other directly */
};

static const struct command *look_up(const struct command *table, size_t count, uint32_t number)
{
    return number < count && table[number].handler ? &table[number] : NULL;
}

static bool take(struct roce_cursor *cursor, void *value, size_t size)
{
    const uint8_t *bytes = roce_cursor_take(cursor, size);

    if (bytes)
        memcpy(value, bytes, size);
    return bytes != NULL;
}

static void find_response(struct frame *frame)
{
    if (frame->command->out)
        memcpy(&frame->response, frame->in.at + frame->command->response_at,
               sizeof(frame->response));
}

/* Here the driver's parts start where the core's structs end. */
static int frame_plain(const struct ib_uverbs_cmd_hdr *header, struct roce_cursor rest,
                       struct frame *frame)
{
    const struct command *command = look_up(verbs, ROCE_COUNT_OF(verbs), header->command);
    size_t room = (size_t)header->out_words * WORD;

    if (!command)
        return -EOPNOTSUPP;
    if ((size_t)header->in_words * WORD != sizeof(*header) + rest.left)
        return -EINVAL;
    if (rest.left < command->in || room < command->out)
        return -ENOSPC;
    *frame = (struct frame){
        .command = command,
        .in = {rest.at, command->in},
        .driver_in = {rest.at + command->in, rest.left - command->in},
        .out_room = command->out,
        .driver_out_room = room - command->out,
    };
    find_response(frame);
    return 0;
}

static int frame_extended(const struct ib_uverbs_cmd_hdr *header, struct roce_cursor rest,
                          struct frame *frame)
{
    const struct command *command = look_up(extended_verbs, ROCE_COUNT_OF(extended_verbs),
                                            header->command & IB_USER_VERBS_CMD_COMMAND_MASK);
    size_t in = (size_t)header->in_words * EXTENDED_WORD;
    struct ib_uverbs_ex_cmd_hdr more;

    if (!command)
        return -EOPNOTSUPP;
    if (!take(&rest, &more, sizeof(more)) || more.cmd_hdr_reserved ||
        rest.left != in + (size_t)more.provider_in_words * EXTENDED_WORD)
        return -EINVAL;
    *frame = (struct frame){
        .command = command,
        .in = {rest.at, in},
        .driver_in = {rest.at + in, rest.left - in},
        .response = more.response,
        .out_room = (size_t)header->out_words * EXTENDED_WORD,
        .driver_out_room = (size_t)more.provider_out_words * EXTENDED_WORD,
    };
    return in < command->in ? -ENOSPC : 0;
}

static int frame_verb(struct roce_cursor rest, struct frame *frame)
{
    struct ib_uverbs_cmd_hdr header;

    if (!take(&rest, &header, sizeof(header)) ||
        (header.command & ~(IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_CMD_COMMAND_MASK)))
        return -EINVAL;
    if (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED)
        return frame_extended(&header, rest, frame);
    return frame_plain(&header, rest, frame);
}

static int frame_cm(struct roce_cursor rest, struct frame *frame)
{
    struct rdma_ucm_cmd_hdr header;

    if (!take(&rest, &header, sizeof(header)) || header.in > rest.left)
        return -EINVAL;

    const struct command *command = look_up(cm_commands, ROCE_COUNT_OF(cm_commands), header.cmd);

    if (!command)
        return -ENOSYS;
    if (header.in < command->in)
        return -EINVAL;
    *frame = (struct frame){
        .command = command,
        .in = {rest.at, header.in},
        .driver_in = {rest.at, 0},
        .out_room = header.out,
    };
    find_response(frame);
    return 0;
}

static void copy_padded(uint8_t *to, size_t size, struct roce_cursor from)
{
    size_t length = from.left < size ? from.left : size;

    memcpy(to, from.at, length);
    memset(to + length, 0, size - length);
}

static int respond(const struct frame *frame, const struct roce_uv_call *call)
{
    const struct roce_uverbs *uverbs = call->uverbs;
    int error = 0;

    if (call->out_size)
        error =
            uverbs->host.write_user(uverbs->context, frame->response, call->out, call->out_size);
    if (!error && frame->command->driver_out)
        error = uverbs->host.write_user(uverbs->context, frame->response + frame->out_room,
                                        call->driver_out, frame->command->driver_out);
    return error;
}

int roce_uv_admit(const struct roce_uverbs *uverbs, const char *name)
{
    return name && uverbs->host.admit ? uverbs->host.admit(uverbs->context, name) : 0;
}

static int run(struct roce_uv_file *file, const struct frame *frame)
{
    const struct command *command = frame->command;
    alignas(uint64_t) uint8_t in[MAX_BODY];
    alignas(uint64_t) uint8_t driver_in[MAX_DRIVER_BODY];
    alignas(uint64_t) uint8_t out[MAX_BODY] = {0};
    alignas(uint64_t) uint8_t driver_out[MAX_DRIVER_BODY] = {0};
    struct roce_uv_call call = {file->uverbs, file, in, driver_in, out, driver_out, command->out};

    if (frame->out_room < command->out || frame->driver_out_room < command->driver_out)
        return -ENOSPC;
    if (command->full_out)
        call.out_size = roce_min(frame->out_room, command->full_out);
    copy_padded(in, sizeof(in), frame->in);
    copy_padded(driver_in, sizeof(driver_in), frame->driver_in);

    /* A response of zeroes finds a bad address while there is nothing to undo. */
    int error = respond(frame, &call);

    if (!error)
        error = roce_uv_admit(file->uverbs, command->call);
    if (!error)
        error = command->handler(&call);
    return error ? error : respond(frame, &call);
}

int roce_uverbs_write(struct roce_uverbs *uverbs, int fd, const void *bytes, size_t length)
{
    struct roce_uv_file *file = roce_uv_file_find(uverbs, fd);
    struct roce_cursor cursor = {bytes, length};
    struct frame frame;

    if (!file)
        return -EBADF;
    if (file->kind != ROCE_FILE_VERBS && file->kind != ROCE_FILE_CM)
        return -EINVAL;

    int error = file->kind == ROCE_FILE_CM ? frame_cm(cursor, &frame) : frame_verb(cursor, &frame);

    if (error)
        return error;
    /* A verbs file takes that command once, and before any other. */
    if (file->kind == ROCE_FILE_VERBS &&
        (frame.command->handler == roce_uv_get_context) == (file->async != NULL))
        return -EINVAL;
    roce_uverbs_publish(uverbs);
    return run(file, &frame);
}
