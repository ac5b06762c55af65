/* Hands each event of a run to the rules that it concerns. */
#include "plugin.h"

#include "../mad.h"
#include "endpoint.h"

struct oracle {
    struct rf_judge judge; /* first, so that its hooks find the oracle */
    struct rf_run *run;
    struct rf_endpoint *endpoints[RF_NODES];
    struct rf_cm_log cm[RF_NODES];
    bool stalled;
};

#define DEFINE_CHECK(id, name) RF_CHECK(wire_##id, name)
RF_WIRE_RULES(DEFINE_CHECK)

static void report_wire_finding(struct rf_judge *judge, const struct rf_breach *breach)
{
#define LIST_CHECK(id, name) rf_check_wire_##id,
    static void (*const checks[])(struct rf_run *, const char *, ...) = {RF_WIRE_RULES(LIST_CHECK)};
    checks[breach->rule](((struct oracle *)judge)->run, "%s", breach->details);
}

/* Here nothing is unknown, and each habit that a capture may show has a rule of its own. */
static void remark(struct rf_judge *judge, enum rf_remark kind)
{
    (void)judge;
    (void)kind;
}

static void *allocate(struct rf_judge *judge, size_t size)
{
    return rf_scratch(((struct oracle *)judge)->run, size);
}

/* The link that leads to the QP, or to NULL for QP1 and for objects of other kinds. */
static struct rf_endpoint **find_endpoint(struct oracle *oracle, unsigned node, uint32_t handle)
{
    struct rf_endpoint **link = &oracle->endpoints[node];
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

static void add_endpoint(struct oracle *oracle, unsigned node, const struct roce_call *call)
{
    static const enum rf_service services[] = {[ROCE_QPT_RC] = RF_SERVICE_RC,
                                               [ROCE_QPT_UC] = RF_SERVICE_UC,
                                               [ROCE_QPT_UD] = RF_SERVICE_UD};
    struct rf_endpoint *endpoint = rf_scratch(oracle->run, sizeof *endpoint);
    endpoint->handle = roce_handle(call->created);
    endpoint->number = roce_qp_num(call->created);
    endpoint->service = services[call->qp_init->qp_type];
    endpoint->device = roce_device_attr(roce_pd_device(roce_qp_pd(call->created)));
    endpoint->mtu = roce_mtu_bytes(endpoint->device->mtu);
    endpoint->next = oracle->endpoints[node];
    oracle->endpoints[node] = endpoint;
}

static void see_call(struct oracle *oracle, unsigned node, const struct roce_event *event)
{
    const struct roce_call *call = &event->call;
    if (call->result)
        return;
    struct rf_endpoint **link = find_endpoint(oracle, node, event->object);
    if (call->verb == ROCE_VERB_QP_CREATE)
        add_endpoint(oracle, node, call);
    else if (call->verb == ROCE_VERB_QP_MODIFY && *link)
        rf_endpoint_modify(*link, call->qp, call->value);
    else if (call->verb == ROCE_VERB_QP_DESTROY && *link)
        *link = (*link)->next;
    else if (call->verb == ROCE_VERB_DEVICE_REMOVE)
        oracle->cm[node].hindered = true;
}

static void see_management_sent(struct oracle *oracle, unsigned node,
                                const struct rf_packet *packet)
{
    struct rf_cm_message message;
    if (!(packet->traits & RF_HAS_DETH) || packet->source_qp != RF_GSI_QP) {
        rf_breach(&oracle->judge, RF_RULE_qp_state, packet, "its QP does not exist");
        return;
    }
    rf_cm_judge_form(&oracle->judge, packet);
    if (rf_cm_parse(packet, &message))
        rf_cm_judge(&oracle->judge, &oracle->cm[node], &message);
}

/* A refused packet is built again later, so only its form is judged. */
static void see_sent(struct oracle *oracle, unsigned node, struct rf_endpoint *endpoint,
                     const struct roce_event *event)
{
    struct rf_judge *judge = &oracle->judge;
    struct rf_packet packet;
    rf_packet_parse(event->packet.data, event->packet.length, &packet);
    rf_judge_form(judge, &packet);
    rf_judge_lengths(judge, &packet, endpoint ? endpoint->mtu : 0);
    if (event->packet.refused)
        return;
    if (!endpoint) {
        see_management_sent(oracle, node, &packet);
        return;
    }
    if (endpoint->service != RF_SERVICE_UD)
        rf_judge_route(judge, endpoint, &packet, &endpoint->attr.ah_attr,
                       endpoint->attr.dest_qp_num);
    if (packet.traits & RF_IS_RESPONSE)
        rf_responder_sends(judge, endpoint, &packet);
    else
        rf_requester_sends(judge, endpoint, &packet);
}

static void see_taken(struct oracle *oracle, unsigned node, struct rf_endpoint *endpoint,
                      const struct roce_event *event)
{
    struct rf_packet packet;
    struct rf_cm_message message;
    rf_packet_parse(event->packet.data, event->packet.length, &packet);
    if (!endpoint) {
        if (rf_cm_parse(&packet, &message))
            rf_cm_hear(&oracle->judge, &oracle->cm[node], &message);
        return;
    }
    rf_judge_admission(&oracle->judge, endpoint, &packet);
    if (packet.traits & RF_IS_RESPONSE) {
        rf_requester_takes(&oracle->judge, endpoint, &packet);
    } else {
        endpoint->receiving.taken = packet;
        endpoint->receiving.taking = true;
    }
}

static void see_qp_event(struct oracle *oracle, struct rf_endpoint *endpoint,
                         const struct roce_event *event)
{
    struct rf_judge *judge = &oracle->judge;
    switch (event->type) {
    case ROCE_EVENT_POST_SEND:
        if (!event->post_send.result)
            rf_posted_add(judge, endpoint, event->post_send.wr);
        break;
    case ROCE_EVENT_SEND_BEGUN:
        rf_posted_begin(judge, endpoint, event->send.sequence);
        break;
    case ROCE_EVENT_SEND_RETIRED:
        rf_posted_retire(judge, endpoint, event->send.sequence, event->send.status);
        break;
    case ROCE_EVENT_STEP:
        if (event->step.role == ROCE_ROLE_RESPONDER)
            rf_responder_decides(judge, endpoint, event->step.outcome);
        break;
    case ROCE_EVENT_QP_STATE:
        rf_endpoint_enter(endpoint, event->state.to);
        break;
    case ROCE_EVENT_TIMER:
        rf_requester_timer(judge, endpoint, event->timer, !oracle->stalled);
        break;
    default:
        break;
    }
}

static void see_engine(struct oracle *oracle, unsigned node, const struct roce_event *event)
{
    if (event->type == ROCE_EVENT_CALL) {
        see_call(oracle, node, event);
        return;
    }
    struct rf_endpoint *endpoint = *find_endpoint(oracle, node, event->object);
    if (event->type == ROCE_EVENT_PACKET_OUT)
        see_sent(oracle, node, endpoint, event);
    else if (event->type == ROCE_EVENT_PACKET_TAKEN)
        see_taken(oracle, node, endpoint, event);
    else if (endpoint)
        see_qp_event(oracle, endpoint, event);
}

static void see_settled(struct oracle *oracle)
{
    for (unsigned node = 0; node < RF_NODES; node++) {
        for (const struct rf_endpoint *qp = oracle->endpoints[node]; qp; qp = qp->next)
            rf_responder_settled(&oracle->judge, qp);
        rf_cm_judge_stale(&oracle->judge, &oracle->cm[node]);
    }
}

static bool hinders_sending(const struct rf_event *event)
{
    return event->type == RF_EVENT_FAULT ||
           (event->type == RF_EVENT_LINK &&
            (event->link.fate == RF_FATE_REFUSE || event->link.fate == RF_FATE_DELAY));
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    struct oracle *oracle = state;
    if (!oracle->run) {
        oracle->run = run;
        oracle->judge = (struct rf_judge){
            .exact = true, .breach = report_wire_finding, .remark = remark, .allocate = allocate};
    }
    oracle->judge.now = event->time;
    if (event->type == RF_EVENT_ENGINE) {
        see_engine(oracle, event->node, event->engine);
    } else if (event->type == RF_EVENT_PHASE && event->phase == RF_PHASE_SETTLED) {
        see_settled(oracle);
    } else if (hinders_sending(event)) {
        oracle->stalled |= event->type == RF_EVENT_FAULT && event->fault == RF_FAULT_STALL;
        for (unsigned node = 0; node < RF_NODES; node++)
            oracle->cm[node].hindered = true;
    }
}

const struct rf_plugin rf_wire_oracle = {
    .version = RF_PLUGIN_VERSION,
    .name = "wire",
    .state_size = sizeof(struct oracle),
    .observe = observe,
};
RF_PLUGIN(rf_wire_oracle)
