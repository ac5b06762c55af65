/* The log that `rocefuzz export-c` reads: each call of the application with all its arguments, and
 * what the engines made of it, as one JSON object a line. Objects appear as their handles. */
#include "targets/harness.h"

#include <internal/json.h>
#include <internal/opcodes.h>
#include <string.h>

enum {
    CALL_LOG_VERSION = 2,
    MAX_LOGGED_SGES = 2 * ROCE_MAX_SGE,
};

/* A SEND is embedded in a larger struct only on these. */
struct datagram_qp {
    struct datagram_qp *next;
    unsigned node;
    uint32_t handle;
};

struct state {
    struct datagram_qp *datagram_qps;
};

static struct json out;

#define AS(type, request) ROCE_CONTAINER_OF(request, const struct type, wr)
#define FIELD(from, name) JSON_FIELD(&out, from, name)

static void begin(const char *kind, const struct rf_event *event)
{
    json_open(&out, NULL, '{');
    json_string(&out, "kind", kind);
    json_number(&out, "node", event->node);
    if (event->type == RF_EVENT_ENGINE)
        json_number(&out, "object", event->engine->object);
}

/* A run that ends in a finding must leave all that came before it. */
static void end(void)
{
    json_close(&out, '}');
    rf_flush(out.file, "the log of calls");
}

static void log_gid(const struct roce_gid *gid)
{
    unsigned host = roce_gid_is_any(gid) ? RF_HOST_ANY : rf_host_of(gid);

    json_number(&out, "host", host);
    json_number(&out, "unspecified", host == RF_HOST_ANY);
    json_number(&out, "multicast", host == RF_HOST_GROUP_1);
    json_number(&out, "ipv4", roce_gid_is_ipv4(gid));
}

/* The names of the rights, and then any other bits as one number in hex. */
static void log_access(const char *key, uint32_t access)
{
#define RIGHT(name)                                                                                \
    {                                                                                              \
        ROCE_ACCESS_##name, #name                                                                  \
    }
    static const struct {
        uint32_t bit;
        const char *name;
    } rights[] = {RIGHT(LOCAL_WRITE),   RIGHT(REMOTE_WRITE),    RIGHT(REMOTE_READ),
                  RIGHT(REMOTE_ATOMIC), RIGHT(MW_BIND),         RIGHT(ZERO_BASED),
                  RIGHT(FLUSH_GLOBAL),  RIGHT(FLUSH_PERSISTENT)};
#undef RIGHT
    char rest[sizeof("0xffffffff")];

    json_open(&out, key, '[');
    for (size_t i = 0; i < sizeof(rights) / sizeof(*rights); i++) {
        if (access & rights[i].bit)
            json_string(&out, NULL, rights[i].name);
        access &= ~rights[i].bit;
    }
    snprintf(rest, sizeof(rest), "%#x", access);
    if (access)
        json_string(&out, NULL, rest);
    json_close(&out, ']');
}

static void log_route(const struct roce_ah_attr *route)
{
    log_gid(&route->dgid);
    FIELD(route, flow_label);
    FIELD(route, sgid_index);
    FIELD(route, hop_limit);
    FIELD(route, traffic_class);
}

static void log_qp_creation(const struct roce_qp_init_attr *init)
{
    FIELD(init, qp_type);
    FIELD(init, sq_sig_all);
    json_number(&out, "send_cq", roce_handle(init->send_cq));
    json_number(&out, "recv_cq", roce_handle(init->recv_cq));
    json_number(&out, "srq", roce_handle(init->srq));
    FIELD(&init->cap, max_send_wr);
    FIELD(&init->cap, max_recv_wr);
    FIELD(&init->cap, max_send_sge);
    FIELD(&init->cap, max_recv_sge);
    FIELD(&init->cap, max_inline_data);
}

/* The caller need not have set an attribute that the mask leaves out. */
static void log_qp_attributes(const struct roce_qp_attr *attr, uint32_t mask)
{
#define IF_SET(bit, name) (mask & ROCE_QP_##bit ? FIELD(attr, name) : (void)0)
    IF_SET(STATE, qp_state);
    IF_SET(CUR_STATE, cur_qp_state);
    IF_SET(EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify);
    IF_SET(PKEY_INDEX, pkey_index);
    IF_SET(PORT, port_num);
    IF_SET(QKEY, qkey);
    IF_SET(PATH_MTU, path_mtu);
    IF_SET(TIMEOUT, timeout);
    IF_SET(RETRY_CNT, retry_cnt);
    IF_SET(RNR_RETRY, rnr_retry);
    IF_SET(RQ_PSN, rq_psn);
    IF_SET(MAX_QP_RD_ATOMIC, max_rd_atomic);
    IF_SET(MIN_RNR_TIMER, min_rnr_timer);
    IF_SET(SQ_PSN, sq_psn);
    IF_SET(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    IF_SET(DEST_QPN, dest_qp_num);
#undef IF_SET
    if (mask & ROCE_QP_ACCESS_FLAGS)
        log_access("qp_access_flags", attr->qp_access_flags);
    if (mask & ROCE_QP_AV)
        log_route(&attr->ah_attr);
}

static void log_arguments(const struct roce_call *call)
{
    switch (call->verb) {
    case ROCE_VERB_DEVICE_ADD:
        log_gid(&call->device->gids[0]);
        break;
    case ROCE_VERB_MR_REGISTER:
    case ROCE_VERB_MR_REREGISTER:
        json_number(&out, "pd", roce_handle(call->pd));
        if (!call->mr)
            break;
        FIELD(call->mr, addr);
        FIELD(call->mr, length);
        FIELD(call->mr, iova);
        log_access("access", call->mr->access);
        break;
    case ROCE_VERB_CQ_CREATE:
        FIELD(call->cq, cqe);
        break;
    case ROCE_VERB_SRQ_CREATE:
    case ROCE_VERB_SRQ_MODIFY:
        FIELD(call->srq, max_wr);
        FIELD(call->srq, max_sge);
        FIELD(call->srq, limit);
        break;
    case ROCE_VERB_AH_CREATE:
        log_route(call->ah);
        break;
    case ROCE_VERB_QP_CREATE:
        log_qp_creation(call->qp_init);
        break;
    case ROCE_VERB_QP_MODIFY:
        log_qp_attributes(call->qp, call->value);
        break;
    default:
        break;
    }
}

static void log_call(const struct roce_call *call)
{
    json_string(&out, "verb", roce_verb_name(call->verb));
    json_number(&out, "error", -call->result);
    FIELD(call, value);
    json_number(&out, "created", roce_handle(call->created));
    log_arguments(call);
    if (!call->created)
        return;
    if (call->verb == ROCE_VERB_QP_CREATE)
        json_number(&out, "number", roce_qp_num(call->created));
    else if (call->verb == ROCE_VERB_MW_ALLOC)
        json_number(&out, "key", roce_mw_key(call->created));
    else if (call->verb >= ROCE_VERB_MR_REGISTER && call->verb <= ROCE_VERB_MR_ALLOC)
        json_number(&out, "key", roce_mr_key(call->created));
}

static void log_list(const struct roce_sge *list, uint32_t count)
{
    json_open(&out, "list", '[');
    for (uint32_t i = 0; list && i < count && i < MAX_LOGGED_SGES; i++) {
        json_open(&out, NULL, '[');
        json_number(&out, NULL, list[i].addr);
        json_number(&out, NULL, list[i].length);
        json_number(&out, NULL, list[i].lkey);
        json_close(&out, ']');
    }
    json_close(&out, ']');
}

static void log_typed_part(const struct roce_send_wr *wr, bool datagram)
{
    switch (roce_wr_struct(wr->opcode, datagram)) {
    case ROCE_RDMA_WR:
        FIELD(AS(roce_rdma_wr, wr), remote_addr);
        FIELD(AS(roce_rdma_wr, wr), rkey);
        break;
    case ROCE_ATOMIC_WR:
        FIELD(AS(roce_atomic_wr, wr), remote_addr);
        FIELD(AS(roce_atomic_wr, wr), rkey);
        FIELD(AS(roce_atomic_wr, wr), compare_add);
        FIELD(AS(roce_atomic_wr, wr), swap);
        break;
    case ROCE_FLUSH_WR:
        FIELD(AS(roce_flush_wr, wr), remote_addr);
        FIELD(AS(roce_flush_wr, wr), rkey);
        FIELD(AS(roce_flush_wr, wr), length);
        FIELD(AS(roce_flush_wr, wr), type);
        FIELD(AS(roce_flush_wr, wr), level);
        break;
    case ROCE_BIND_WR:
        json_number(&out, "mw", roce_handle(AS(roce_bind_wr, wr)->mw));
        json_number(&out, "mr", roce_handle(AS(roce_bind_wr, wr)->mr));
        FIELD(AS(roce_bind_wr, wr), addr);
        FIELD(AS(roce_bind_wr, wr), length);
        log_access("access", AS(roce_bind_wr, wr)->access);
        FIELD(AS(roce_bind_wr, wr), rkey);
        break;
    case ROCE_UD_WR:
        json_number(&out, "ah", roce_handle(AS(roce_ud_wr, wr)->ah));
        FIELD(AS(roce_ud_wr, wr), remote_qpn);
        FIELD(AS(roce_ud_wr, wr), remote_qkey);
        break;
    default:
        break;
    }
}

static bool is_datagram_qp(const struct state *state, unsigned node, uint32_t handle)
{
    for (const struct datagram_qp *qp = state->datagram_qps; qp; qp = qp->next) {
        if (qp->node == node && qp->handle == handle)
            return true;
    }
    return false;
}

static void note_qp(struct rf_run *run, struct state *state, unsigned node,
                    const struct roce_call *call)
{
    if (call->verb != ROCE_VERB_QP_CREATE || !call->created ||
        call->qp_init->qp_type != ROCE_QPT_UD)
        return;

    struct datagram_qp *qp = rf_scratch(run, sizeof(*qp));

    *qp = (struct datagram_qp){state->datagram_qps, node, roce_handle(call->created)};
    state->datagram_qps = qp;
}

#define LOG_REQUEST(post)                                                                          \
    (FIELD((post).wr, wr_id), json_number(&out, "error", -(post).result),                          \
     json_number(&out, "more", !!(post).wr->next),                                                 \
     log_list((post).wr->sg_list, (post).wr->num_sge))

static void log_send(const struct roce_event *event, bool datagram)
{
    const struct roce_send_wr *wr = event->post_send.wr;
    const char *opcode = roce_wr_opcode_name(wr->opcode);

    LOG_REQUEST(event->post_send);
    if (strcmp(opcode, "unknown") == 0)
        FIELD(wr, opcode);
    else
        json_string(&out, "opcode", opcode);
    FIELD(wr, send_flags);
    FIELD(wr, imm_data);
    log_typed_part(wr, datagram);
}

static void log_completion(const struct roce_event *event)
{
    const struct roce_wc *wc = event->completion.wc;

    FIELD(wc, wr_id);
    json_number(&out, "qp", roce_handle(wc->qp));
    json_number(&out, "receive", !!(wc->opcode & ROCE_WC_RECV));
    json_string(&out, "status", roce_wc_status_name(wc->status));
    json_number(&out, "lost", event->completion.lost);
}

static void log_engine_event(struct rf_run *run, struct state *state, const struct rf_event *outer)
{
    const struct roce_event *event = outer->engine;

    switch (event->type) {
    case ROCE_EVENT_CALL:
        begin("call", outer);
        log_call(&event->call);
        note_qp(run, state, outer->node, &event->call);
        break;
    case ROCE_EVENT_POST_SEND:
        begin("send", outer);
        log_send(event, is_datagram_qp(state, outer->node, event->object));
        break;
    case ROCE_EVENT_POST_RECV:
        begin("receive", outer);
        LOG_REQUEST(event->post_recv);
        break;
    case ROCE_EVENT_COMPLETION:
    case ROCE_EVENT_POLL:
        begin(event->type == ROCE_EVENT_POLL ? "poll" : "completion", outer);
        log_completion(event);
        break;
    case ROCE_EVENT_STEP:
        begin("work", outer);
        json_string(&out, "role", roce_role_name(event->step.role));
        json_string(&out, "outcome", roce_outcome_name(event->step.outcome));
        break;
    case ROCE_EVENT_TIMER:
        begin("timer", outer);
        json_string(&out, "timer", roce_timer_name(event->timer));
        break;
    case ROCE_EVENT_QP_STATE:
        begin("state", outer);
        json_string(&out, "state", roce_qp_state_name(event->state.to));
        break;
    case ROCE_EVENT_ASYNC:
        begin("async", outer);
        break;
    default:
        return;
    }
    end();
}

static void log_memory(const char *kind, const struct rf_event *event)
{
    begin(kind, event);
    FIELD(&event->memory, address);
    json_hex(&out, "bytes", event->memory.bytes, event->memory.length);
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    static const char *const phases[] = {
        [RF_PHASE_PROGRAM] = "program",   [RF_PHASE_HEAL] = "heal",
        [RF_PHASE_SETTLED] = "settled",   [RF_PHASE_CUT] = "cut",
        [RF_PHASE_TEARDOWN] = "teardown", [RF_PHASE_END] = "end",
    };

    switch (event->type) {
    case RF_EVENT_ENGINE:
        log_engine_event(run, state, event);
        return;
    case RF_EVENT_BUFFER_CREATED:
        log_memory("buffer", event);
        break;
    case RF_EVENT_APP_WRITE:
        log_memory("write", event);
        break;
    case RF_EVENT_ENGINE_WRITE:
        log_memory("placed", event);
        break;
    case RF_EVENT_BUFFER_FREED:
        begin("freed", event);
        FIELD(&event->memory, address);
        break;
    case RF_EVENT_LINK:
        begin("packet", event);
        json_number(&out, "from_peer", event->node == RF_PEER);
        json_number(&out, "tampered",
                    event->link.fate != RF_FATE_DELIVER && event->link.fate != RF_FATE_DROP);
        break;
    case RF_EVENT_FAULT:
        begin("fault", event);
        json_number(&out, "stall", event->fault == RF_FAULT_STALL);
        break;
    case RF_EVENT_PHASE:
        begin("phase", event);
        json_string(&out, "phase", phases[event->phase]);
        break;
    case RF_EVENT_STEP:
        begin("step", event);
        FIELD(&event->step, index);
        json_number(&out, "idle", !event->depth && rf_sim_idle(run));
        break;
    default:
        return;
    }
    end();
}

void rf_log_calls(FILE *file)
{
    static const struct rf_plugin logger = {RF_PLUGIN_VERSION, "call-log", sizeof(struct state),
                                            .observe = observe};

    out.file = file;
    json_open(&out, NULL, '{');
    json_string(&out, "kind", "log");
    json_number(&out, "version", CALL_LOG_VERSION);
    end();
    rf_plugin_register(&logger);
}
