#include "check.h"

#include "oracles/wire/mad.h"

#include <errno.h>

enum {
    COPY_WITHIN_NS = 1000000, /* no CM retries this fast */
};

struct checker {
    struct rf_frame_judge at; /* first, so that the judge's hooks find the checker */
    struct rf_verdict *verdict;
    struct rf_flows flows;
    struct rf_cm_log cm;
    struct rf_flow_key blamed; /* the flow that a finding is about */
    unsigned remarks;          /* on the present packet, as a mask */
};

static void breach(struct rf_judge *judge, const struct rf_breach *what)
{
    struct checker *checker = (struct checker *)judge;
    rf_findings_add(&checker->verdict->findings, &checker->blamed, checker->at.frame, what);
}

static void remark(struct rf_judge *judge, enum rf_remark kind)
{
    struct checker *checker = (struct checker *)judge;
    struct rf_tally *tally = &checker->verdict->remarks[kind];
    if (checker->remarks & 1U << kind)
        return;
    checker->remarks |= 1U << kind;
    if (!tally->packets++)
        tally->first_frame = checker->at.frame;
}

static void *allocate(struct rf_judge *judge, size_t size)
{
    return rf_memory_allocate(((struct checker *)judge)->flows.memory, size);
}

static struct rf_cm_message **find_chain(struct rf_judge *judge, const struct rf_cm_key *key)
{
    struct chain {
        struct rf_cm_key key;
        struct rf_cm_message *newest;
    };
    static const struct rf_map chains = {sizeof(struct rf_cm_key), sizeof(struct chain)};
    struct chain *chain = rf_map_entry(((struct checker *)judge)->flows.memory, &chains, key);
    return &chain->newest;
}

static void end_connection(struct checker *checker, struct rf_flow *flow)
{
    checker->blamed = flow->key;
    rf_connection_end(&checker->at, &flow->connection);
}

/* A REQ or REP names the QP of its sender, and the PSN at which that expects the first request. */
static struct rf_flow *open_flow(struct checker *checker, const struct rf_cm_message *message,
                                 uint8_t mtu_code)
{
    struct rf_flow *flow =
        rf_flow_of(&checker->flows, message->destination, message->source, message->qp_num);
    end_connection(checker, flow);
    rf_stream_begin(&flow->connection.stream, message->psn, true);
    uint32_t mtu = RF_MIN_MTU / 2 << mtu_code;
    if (mtu >= RF_MIN_MTU && mtu <= RF_MAX_MTU)
        flow->mtu = mtu;
    return flow;
}

static bool is_copy(const struct checker *checker, const struct rf_cm_message *message)
{
    const struct rf_cm_message *last = checker->cm.newest;
    return last && last->digest == message->digest &&
           checker->at.judge.now - last->last_sent < COPY_WITHIN_NS;
}

static void check_management(struct checker *checker, const struct rf_packet *packet)
{
    struct rf_cm_message message;
    rf_cm_judge_form(&checker->at.judge, packet);
    if (!rf_cm_parse(packet, &message) || is_copy(checker, &message))
        return;
    const struct rf_cm_message *request = rf_cm_judge(&checker->at.judge, &checker->cm, &message);
    if (request && message.kind == RF_CM_REP)
        rf_flows_join(open_flow(checker, request, request->mtu_code),
                      open_flow(checker, &message, request->mtu_code));
}

static void check_connected(struct checker *checker, const struct rf_captured *captured)
{
    const struct rf_packet *packet = &captured->packet;
    struct rf_flow *flow =
        rf_flow_of(&checker->flows, packet->source, packet->destination, packet->dest_qp);
    struct rf_view view = {.both_directions = flow->partner, .ip_ids_vary = flow->ip_ids_vary};
    rf_judge_lengths(&checker->at.judge, packet, flow->mtu);
    if (packet->traits & RF_IS_REQUEST) {
        flow->connection.stream.mtu = flow->mtu;
        rf_connection_request(&checker->at, &flow->connection, captured, view);
    } else if (flow->partner) {
        rf_connection_response(&checker->at, &flow->partner->connection, captured, view);
    } else {
        remark(&checker->at.judge, RF_UNJUDGED_NO_REQUEST);
    }
}

static void apply_rules(struct checker *checker, const struct rf_captured *captured)
{
    const struct rf_packet *packet = &captured->packet;
    if (rf_is_connected(packet)) {
        check_connected(checker, captured);
        return;
    }
    rf_judge_lengths(&checker->at.judge, packet, 0);
    if (packet->service == RF_SERVICE_UD && packet->dest_qp == RF_GSI_QP)
        check_management(checker, packet);
}

static void check_packet(void *context, const struct rf_captured *captured)
{
    struct checker *checker = context;
    const struct rf_packet *packet = &captured->packet;
    checker->blamed = rf_flow_key(packet->source, packet->destination, packet->dest_qp);
    checker->at.frame = captured->frame;
    checker->at.judge.now = captured->time;
    checker->remarks = 0;
    bool placed = rf_judge_form(&checker->at.judge, packet);
    if (placed)
        apply_rules(checker, captured);
    bool doubtful = checker->remarks >> RF_FIRST_UNJUDGED;
    checker->verdict->judged += placed || !doubtful;
    checker->verdict->partly_judged += placed && doubtful;
}

int rf_capture_check(struct rf_capture *capture, struct rf_memory *memory,
                     struct rf_verdict *verdict)
{
    *verdict = (struct rf_verdict){.findings.memory = memory};
    struct checker checker = {
        .at.judge = {.breach = breach, .remark = remark, .allocate = allocate},
        .verdict = verdict,
        .flows.memory = memory,
        .cm.find_chain = find_chain,
    };
    int result = rf_flows_survey(&checker.flows, capture);
    if (result != -EINVAL)
        result = rf_capture_read(capture, check_packet, &checker);
    for (struct rf_flow *flow = checker.flows.first; flow; flow = flow->next)
        end_connection(&checker, flow);
    return result;
}
