/* The wire oracle. It applies the rules of ../wire/ to each packet that an engine sends, and checks
 * against the model where each packet goes and which QP takes it. */
#include "oracles/transport/transport.h"
#include "oracles/wire/mad.h"

#include <string.h>

enum {
    DEFAULT_HOP_LIMIT = 64,

    /* All that this oracle and the model need to follow the transport. */
    TRANSPORT_EVENTS = MODEL_BIT(ROCE_EVENT_POST_SEND) | MODEL_BIT(ROCE_EVENT_SEND_BEGUN) |
                       MODEL_BIT(ROCE_EVENT_SEND_RETIRED) | MODEL_BIT(ROCE_EVENT_PACKET_OUT) |
                       MODEL_BIT(ROCE_EVENT_PACKET_TAKEN) | MODEL_BIT(ROCE_EVENT_QP_STATE) |
                       MODEL_BIT(ROCE_EVENT_TIMER),
    TRANSPORT_VERBS = MODEL_BIT(ROCE_VERB_DEVICE_ADD) | MODEL_BIT(ROCE_VERB_DEVICE_REMOVE) |
                      MODEL_BIT(ROCE_VERB_PD_ALLOC) | MODEL_BIT(ROCE_VERB_QP_CREATE) |
                      MODEL_BIT(ROCE_VERB_QP_MODIFY) | MODEL_BIT(ROCE_VERB_QP_DESTROY),
};

struct oracle {
    struct rf_judge judge; /* first, so that its hooks find the oracle */
    struct rf_model_reader reader;
    struct rf_run *run;
    struct rf_cm_log *cm; /* one for each node */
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

/* In a run nothing is unknown, and what is only a note in a capture has a rule of its own. */
static void remark(struct rf_judge *judge, enum rf_remark kind)
{
    (void)judge;
    (void)kind;
}

static void *allocate(struct rf_judge *judge, size_t size)
{
    return rf_scratch(((struct oracle *)judge)->run, size);
}

void rf_judge_route(struct rf_judge *judge, const struct model_qp *qp,
                    const struct rf_packet *packet, const struct roce_ah_attr *path,
                    uint32_t dest_qp)
{
    const struct roce_device_attr *device = &qp->object.device->attr;
    const enum rf_rule rule = RF_RULE_addressing;
    if (memcmp(packet->source, device->gids[path->sgid_index].raw, RF_ADDRESS_BYTES) != 0 ||
        memcmp(packet->destination, path->dgid.raw, RF_ADDRESS_BYTES) != 0)
        rf_breach(judge, rule, packet, "its IP addresses are not those of its path");
    rf_expect_field(judge, rule, packet, "the service", packet->service, rf_model_service(qp));
    rf_expect_field(judge, rule, packet, "the QP", packet->dest_qp, dest_qp);
    rf_expect_field(judge, rule, packet, "the UDP port", packet->dest_port, device->udp_port);
    rf_expect_field(judge, rule, packet, "the P_Key", packet->pkey,
                    device->pkeys[qp->attr.pkey_index]);
    rf_expect_field(judge, rule, packet, "the traffic class", packet->traffic_class,
                    path->traffic_class);
    rf_expect_field(judge, rule, packet, "the hop limit", packet->hop_limit,
                    path->hop_limit ? path->hop_limit : DEFAULT_HOP_LIMIT);
    if (packet->ip_version == 6)
        rf_expect_field(judge, rule, packet, "the flow label", packet->flow_label,
                        path->flow_label);
}

static const char *why_inadmissible(const struct model_qp *qp, const struct rf_packet *packet)
{
    bool multicast = qp->type == ROCE_QPT_UD && packet->dest_qp == RF_MULTICAST_QP;
    if (packet->parsed != RF_PARSED_WHOLE && packet->parsed != RF_PARSED_UNKNOWN_OPCODE)
        return "it is malformed";
    if (rf_packet_icrc(packet) != rf_packet_stored_icrc(packet))
        return "its ICRC is wrong";
    if (packet->version || packet->service != rf_model_service(qp))
        return "it is of another transport or version";
    if (packet->dest_qp != qp->number && !multicast)
        return "it is for another QP";
    if (!model_receives(qp))
        return "the QP's state takes no packets";
    return qp->keys_changed ? NULL : rf_model_key_mismatch(qp, packet);
}

static void rf_judge_admission(struct rf_judge *judge, const struct model_qp *qp,
                               const struct rf_packet *packet)
{
    const char *why = why_inadmissible(qp, packet);
    if (why)
        rf_breach(judge, RF_RULE_bad_packet_taken, packet, "QP %#x takes it, but %s", qp->number,
                  why);
}

static void see_management_sent(struct rf_judge *judge, struct rf_cm_log *log,
                                const struct rf_packet *packet)
{
    struct rf_cm_message message;
    if (!(packet->traits & RF_HAS_DETH) || packet->source_qp != RF_GSI_QP) {
        rf_breach(judge, RF_RULE_qp_state, packet, "its QP does not exist");
        return;
    }
    rf_cm_judge_form(judge, packet);
    if (rf_cm_parse(packet, &message))
        rf_cm_judge(judge, log, &message);
}

/* A refused packet is built again later, so only its form is judged. */
static void see_sent(struct oracle *oracle, struct model_qp *qp, const struct rf_event *event)
{
    struct rf_judge *judge = &oracle->judge;
    const struct rf_packet *packet = &oracle->reader.model->packet;
    rf_judge_form(judge, packet);
    rf_judge_lengths(judge, packet, qp ? rf_model_mtu(qp) : 0);
    if (event->engine->packet.refused)
        return;
    if (!qp) {
        see_management_sent(judge, &oracle->cm[event->node], packet);
        return;
    }
    if (qp->type != ROCE_QPT_UD)
        rf_judge_route(judge, qp, packet, &qp->attr.ah_attr, qp->attr.dest_qp_num);
    if (packet->traits & RF_IS_RESPONSE)
        rf_responder_sends(judge, qp, packet);
    else
        rf_requester_sends(judge, qp, packet);
    rf_judge_choices(judge, qp, packet);
}

static void see_taken(struct oracle *oracle, const struct model_qp *qp, unsigned node)
{
    const struct rf_model *model = oracle->reader.model;
    struct rf_cm_message message;
    if (qp) {
        rf_judge_admission(&oracle->judge, qp, &model->packet);
    } else if (rf_cm_parse(&model->packet, &message)) {
        message.may_be_forged = model->forged || model->packet.source_qp != RF_GSI_QP;
        rf_cm_log_received(&oracle->judge, &oracle->cm[node], &message);
    }
}

static void see_engine(struct oracle *oracle, struct model_qp *qp, const struct rf_event *outer)
{
    const struct roce_event *event = outer->engine;
    struct rf_judge *judge = &oracle->judge;
    if (event->type == ROCE_EVENT_PACKET_OUT)
        see_sent(oracle, qp, outer);
    else if (event->type == ROCE_EVENT_PACKET_TAKEN)
        see_taken(oracle, qp, outer->node);
    else if (event->type == ROCE_EVENT_CALL && event->call.verb == ROCE_VERB_DEVICE_REMOVE)
        oracle->cm[outer->node].hindered |= !event->call.result;
    else if (qp && event->type == ROCE_EVENT_SEND_BEGUN)
        rf_posted_begin(judge, qp);
    else if (qp && event->type == ROCE_EVENT_SEND_RETIRED)
        rf_posted_retire(judge, qp, event->send.sequence, event->send.status);
    else if (qp && event->type == ROCE_EVENT_STEP)
        rf_responder_decides(judge, oracle->reader.model, event->step.outcome);
    else if (qp && event->type == ROCE_EVENT_TIMER)
        rf_requester_timer(judge, qp, event->timer, !oracle->stalled);
}

static void see_settled(struct oracle *oracle, const struct rf_model *model)
{
    for (unsigned node = 0; node < model->node_count; node++) {
        for (const struct model_object *qp = model->nodes[node].live[ROCE_OBJECT_QP]; qp;
             qp = qp->next)
            rf_responder_settled(&oracle->judge, (const struct model_qp *)qp);
        rf_cm_judge_stale(&oracle->judge, &oracle->cm[node]);
    }
}

static bool hinders_sending(const struct rf_event *event)
{
    return event->type == RF_EVENT_FAULT ||
           (event->type == RF_EVENT_LINK &&
            (event->link.fate == RF_FATE_REFUSE || event->link.fate == RF_FATE_DELAY));
}

static void judge_event(struct oracle *oracle, const struct rf_model *model,
                        const struct rf_event *event)
{
    oracle->judge.now = event->time;
    if (event->type == RF_EVENT_ENGINE) {
        see_engine(oracle, model->qp && !model->object->destroyed ? model->qp : NULL, event);
    } else if (rf_model_settled(event)) {
        see_settled(oracle, model);
    } else if (hinders_sending(event)) {
        oracle->stalled |= event->type == RF_EVENT_FAULT && event->fault == RF_FAULT_STALL;
        for (unsigned node = 0; node < model->node_count; node++)
            oracle->cm[node].hindered = true;
    }
}

static bool concerns_transport(const struct rf_model *model, const struct rf_event *event)
{
    if (event->type == RF_EVENT_LINK)
        return event->link.fate != RF_FATE_DELIVER || event->node >= model->node_count;
    if (event->type != RF_EVENT_ENGINE)
        return event->type == RF_EVENT_FAULT || event->type == RF_EVENT_PHASE;
    if (event->engine->type == ROCE_EVENT_STEP)
        return event->engine->step.role == ROCE_ROLE_RESPONDER;
    if (event->engine->type == ROCE_EVENT_CALL)
        return TRANSPORT_VERBS & MODEL_BIT(event->engine->call.verb);
    return TRANSPORT_EVENTS & MODEL_BIT(event->engine->type);
}

__attribute__((noinline)) static void see(struct oracle *oracle, const struct rf_event *event)
{
    struct rf_model *model = oracle->reader.model;
    if (!model->prepared)
        rf_model_prepare(model, event);
    judge_event(oracle, model, event);
    rf_model_apply(model, event);
}

__attribute__((noinline)) static void start(struct rf_run *run, struct oracle *oracle,
                                            const struct rf_event *event)
{
    oracle->run = run;
    oracle->judge = (struct rf_judge){
        .exact = true, .breach = report_wire_finding, .remark = remark, .allocate = allocate};
    oracle->cm = rf_scratch(run, rf_node_count(run) * sizeof *oracle->cm);
    rf_model_attach(run, &oracle->reader, event, false);
}

/* Most events concern only the other oracles, if any, so this is kept small. */
static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    struct oracle *oracle = state;
    if (!oracle->run)
        start(run, oracle, event);
    else if (concerns_transport(oracle->reader.model, event))
        see(oracle, event);
    else if (oracle->reader.model->prepared)
        rf_model_apply(oracle->reader.model, event);
}

static const struct rf_plugin wire_oracle = {
    .version = RF_PLUGIN_VERSION,
    .name = "wire",
    .state_size = sizeof(struct oracle),
    .observe = observe,
};
RF_PLUGIN(wire_oracle)
