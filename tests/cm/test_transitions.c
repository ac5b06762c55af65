/* Every input in every state of a connection, against the scripted peer. */
#include "cm/scene.h"

enum input {
    REQ = ROCE_MAD_REQ,
    MRA,
    REJ,
    REP,
    RTU,
    DREQ,
    DREP,
    SIDR_REQ,
    SIDR_REP,
    LAP,
    APR,
    TIMEOUT,
    DESTROY,
    ACCEPT,
    REJECT,
    ESTABLISH,
    NOTIFY,
    DISCONNECT,
    INPUT_END,
};

enum {
    STATES = ROCE_CM_SIDR_REQ_RCVD + 1,
    NOTHING = 0,
    SILENT = -1,
};

struct cell {
    enum roce_cm_state state;
    enum input input;
    enum roce_cm_state next;
    int sent;
    int event;
};

#define CELL(state, input, next, sent)                                                             \
    {                                                                                              \
        ROCE_CM_##state, input, ROCE_CM_##next, sent, SILENT                                       \
    }
#define TELL(state, input, next, sent, event)                                                      \
    {                                                                                              \
        ROCE_CM_##state, input, ROCE_CM_##next, sent, ROCE_CM_EVENT_##event                        \
    }

/* In all other cells the state stays, no event comes, and a call fails. */
static const struct cell cells[] = {
    CELL(LISTEN, DESTROY, IDLE, NOTHING),
    TELL(LISTEN, REQ, LISTEN, NOTHING, CONNECT_REQUEST),

    CELL(REQ_SENT, MRA, MRA_REQ_RCVD, NOTHING),
    TELL(REQ_SENT, REJ, IDLE, NOTHING, REJECTED),
    TELL(REQ_SENT, REP, REP_RCVD, NOTHING, CONNECT_RESPONSE),
    TELL(REQ_SENT, TIMEOUT, IDLE, REJ, UNREACHABLE),
    CELL(REQ_SENT, DESTROY, IDLE, REJ),
    CELL(REQ_SENT, REJECT, IDLE, REJ),

    TELL(MRA_REQ_RCVD, REJ, IDLE, NOTHING, REJECTED),
    TELL(MRA_REQ_RCVD, REP, REP_RCVD, NOTHING, CONNECT_RESPONSE),
    TELL(MRA_REQ_RCVD, TIMEOUT, IDLE, REJ, UNREACHABLE),
    CELL(MRA_REQ_RCVD, DESTROY, IDLE, REJ),
    CELL(MRA_REQ_RCVD, REJECT, IDLE, REJ),

    CELL(REQ_RCVD, REQ, MRA_REQ_SENT, MRA),
    TELL(REQ_RCVD, REJ, IDLE, NOTHING, REJECTED),
    CELL(REQ_RCVD, DESTROY, IDLE, REJ),
    CELL(REQ_RCVD, ACCEPT, REP_SENT, REP),
    CELL(REQ_RCVD, REJECT, IDLE, REJ),

    CELL(MRA_REQ_SENT, REQ, MRA_REQ_SENT, MRA),
    TELL(MRA_REQ_SENT, REJ, IDLE, NOTHING, REJECTED),
    CELL(MRA_REQ_SENT, DESTROY, IDLE, REJ),
    CELL(MRA_REQ_SENT, ACCEPT, REP_SENT, REP),
    CELL(MRA_REQ_SENT, REJECT, IDLE, REJ),

    CELL(REP_SENT, REQ, REP_SENT, REP),
    CELL(REP_SENT, MRA, MRA_REP_RCVD, NOTHING),
    TELL(REP_SENT, REJ, IDLE, NOTHING, REJECTED),
    TELL(REP_SENT, RTU, ESTABLISHED, NOTHING, ESTABLISHED),
    TELL(REP_SENT, DREQ, DREQ_RCVD, NOTHING, DISCONNECTED),
    TELL(REP_SENT, TIMEOUT, TIMEWAIT, REJ, UNREACHABLE),
    CELL(REP_SENT, DESTROY, TIMEWAIT, REJ),
    CELL(REP_SENT, REJECT, TIMEWAIT, REJ),
    TELL(REP_SENT, NOTIFY, ESTABLISHED, NOTHING, ESTABLISHED),

    TELL(MRA_REP_RCVD, REJ, IDLE, NOTHING, REJECTED),
    TELL(MRA_REP_RCVD, RTU, ESTABLISHED, NOTHING, ESTABLISHED),
    TELL(MRA_REP_RCVD, DREQ, DREQ_RCVD, NOTHING, DISCONNECTED),
    TELL(MRA_REP_RCVD, TIMEOUT, TIMEWAIT, REJ, UNREACHABLE),
    CELL(MRA_REP_RCVD, DESTROY, TIMEWAIT, REJ),
    CELL(MRA_REP_RCVD, REJECT, TIMEWAIT, REJ),
    TELL(MRA_REP_RCVD, NOTIFY, ESTABLISHED, NOTHING, ESTABLISHED),

    TELL(REP_RCVD, REJ, TIMEWAIT, NOTHING, REJECTED),
    CELL(REP_RCVD, REP, MRA_REP_SENT, MRA),
    CELL(REP_RCVD, DESTROY, IDLE, REJ),
    CELL(REP_RCVD, REJECT, IDLE, REJ),
    CELL(REP_RCVD, ESTABLISH, ESTABLISHED, RTU),

    TELL(MRA_REP_SENT, REJ, TIMEWAIT, NOTHING, REJECTED),
    CELL(MRA_REP_SENT, REP, MRA_REP_SENT, MRA),
    CELL(MRA_REP_SENT, DESTROY, IDLE, REJ),
    CELL(MRA_REP_SENT, REJECT, IDLE, REJ),
    CELL(MRA_REP_SENT, ESTABLISH, ESTABLISHED, RTU),

    TELL(ESTABLISHED, REJ, TIMEWAIT, NOTHING, REJECTED),
    CELL(ESTABLISHED, REP, ESTABLISHED, RTU),
    TELL(ESTABLISHED, DREQ, DREQ_RCVD, NOTHING, DISCONNECTED),
    CELL(ESTABLISHED, LAP, ESTABLISHED, APR),
    CELL(ESTABLISHED, DESTROY, DREQ_SENT, DREQ),
    CELL(ESTABLISHED, DISCONNECT, DREQ_SENT, DREQ),

    TELL(DREQ_SENT, REJ, TIMEWAIT, NOTHING, REJECTED),
    TELL(DREQ_SENT, DREQ, TIMEWAIT, DREP, DISCONNECTED),
    TELL(DREQ_SENT, DREP, TIMEWAIT, NOTHING, DISCONNECTED),
    TELL(DREQ_SENT, TIMEOUT, TIMEWAIT, NOTHING, DISCONNECTED),

    CELL(DREQ_RCVD, DESTROY, TIMEWAIT, DREP),
    CELL(DREQ_RCVD, DISCONNECT, TIMEWAIT, DREP),

    CELL(TIMEWAIT, REQ, TIMEWAIT, REJ),
    CELL(TIMEWAIT, REP, TIMEWAIT, REJ),
    CELL(TIMEWAIT, DREQ, TIMEWAIT, DREP),
    TELL(TIMEWAIT, TIMEOUT, IDLE, NOTHING, TIMEWAIT_EXIT),

    TELL(SIDR_REQ_SENT, SIDR_REP, IDLE, NOTHING, ESTABLISHED),
    TELL(SIDR_REQ_SENT, TIMEOUT, IDLE, NOTHING, UNREACHABLE),
    CELL(SIDR_REQ_SENT, DESTROY, IDLE, NOTHING),

    CELL(SIDR_REQ_RCVD, SIDR_REQ, SIDR_REQ_RCVD, NOTHING),
    CELL(SIDR_REQ_RCVD, DESTROY, IDLE, SIDR_REP),
    CELL(SIDR_REQ_RCVD, ACCEPT, IDLE, SIDR_REP),
    CELL(SIDR_REQ_RCVD, REJECT, IDLE, SIDR_REP),
};

/* The way to each state: from which other, and by what. The rest are where an id starts. */
static const struct {
    enum roce_cm_state from;
    enum input input;
} ways[STATES] = {
    [ROCE_CM_IDLE] = {ROCE_CM_REQ_SENT, REJ},
    [ROCE_CM_MRA_REQ_SENT] = {ROCE_CM_REQ_RCVD, REQ},
    [ROCE_CM_MRA_REQ_RCVD] = {ROCE_CM_REQ_SENT, MRA},
    [ROCE_CM_REP_SENT] = {ROCE_CM_REQ_RCVD, ACCEPT},
    [ROCE_CM_REP_RCVD] = {ROCE_CM_REQ_SENT, REP},
    [ROCE_CM_MRA_REP_SENT] = {ROCE_CM_REP_RCVD, REP},
    [ROCE_CM_MRA_REP_RCVD] = {ROCE_CM_REP_SENT, MRA},
    [ROCE_CM_ESTABLISHED] = {ROCE_CM_REP_RCVD, ESTABLISH},
    [ROCE_CM_DREQ_SENT] = {ROCE_CM_ESTABLISHED, DISCONNECT},
    [ROCE_CM_DREQ_RCVD] = {ROCE_CM_ESTABLISHED, DREQ},
    [ROCE_CM_TIMEWAIT] = {ROCE_CM_DREQ_SENT, DREP},
};

static bool is_sidr(enum roce_cm_state state)
{
    return state == ROCE_CM_SIDR_REQ_SENT || state == ROCE_CM_SIDR_REQ_RCVD;
}

/* A message that names no connection is answered as from a stranger. */
static int answer_to_stranger(enum roce_cm_state state, enum input input)
{
    bool knows_peer = state >= ROCE_CM_REQ_RCVD && state != ROCE_CM_MRA_REQ_RCVD && !is_sidr(state);

    if (input == SIDR_REQ)
        return SIDR_REP;
    if (knows_peer)
        return NOTHING;
    if (input == REQ || input == REP)
        return REJ;
    if (input == DREQ)
        return DREP;
    return input == LAP ? APR : NOTHING;
}

static struct cell expected(enum roce_cm_state state, enum input input, int *result)
{
    *result = 0;
    for (size_t i = 0; i < COUNT_OF(cells); i++)
        if (cells[i].state == state && cells[i].input == input)
            return cells[i];

    bool harmless = input == DISCONNECT && state != ROCE_CM_LISTEN && !is_sidr(state);
    if (input >= ACCEPT && !harmless)
        *result = input == NOTIFY && state == ROCE_CM_ESTABLISHED ? -EISCONN : -EINVAL;
    return (struct cell){state, input, state, answer_to_stranger(state, input), SILENT};
}

static int apply(struct scene *s, struct roce_cm_id *id, enum input input)
{
    uint64_t deadline = rf_sim_next_deadline(s->run);

    switch (input) {
    case TIMEOUT:
        fixture_advance(s->f, deadline == ROCE_NEVER ? RF_DAY : deadline - rf_now(s->run));
        return 0;
    case DESTROY:
        roce_cm_destroy_id(id);
        return 0;
    case ACCEPT:
        return roce_cm_accept(id, &(struct roce_cm_param){.qp_num = 0x42});
    case REJECT:
        return roce_cm_reject(id, 0, NULL, 0);
    case ESTABLISH:
        return roce_cm_establish(id);
    case NOTIFY:
        return roce_cm_notify(id);
    case DISCONNECT:
        return roce_cm_disconnect(id);
    default:
        peer_says(s, (enum roce_mad_kind)input, id);
        return 0;
    }
}

static struct roce_cm_id *start_in(struct scene *s, enum roce_cm_state state)
{
    if (state == ROCE_CM_REQ_SENT || state == ROCE_CM_SIDR_REQ_SENT) {
        struct roce_cm_id *client = new_client(s, RF_HOST_PEER);

        assert_ok(roce_cm_set_option(client, ROCE_CM_OPTION_MAX_RETRIES, 0));
        assert_ok(roce_cm_connect(client, &(struct roce_cm_param){.qp_num = 0x42}));
        return client;
    }
    struct roce_cm_id *listener = new_listener(s, NODE_A, 0);
    if (state == ROCE_CM_LISTEN)
        return listener;
    peer_says(s, is_sidr(state) ? ROCE_MAD_SIDR_REQ : ROCE_MAD_REQ, NULL);
    struct roce_cm_id *server = expect_request(s, listener);
    roce_cm_destroy_id(listener);
    return server;
}

static struct roce_cm_id *reach(struct scene *s, enum roce_cm_state state)
{
    enum input inputs[STATES];
    size_t count = 0;

    for (; ways[state].input; state = ways[state].from)
        inputs[count++] = ways[state].input;
    struct roce_cm_id *id = start_in(s, state);
    while (count)
        assert_ok(apply(s, id, inputs[--count]));
    while (take_event(s, id) || take_mad(s, NODE_A).kind)
        continue;
    return id;
}

/* Follows the first connection that enters the state under test, also beyond its id's life. */
struct watch {
    enum roce_cm_state wanted;
    uint32_t handle;
    enum roce_cm_state state;
};

static void watch_states(void *context, unsigned node, const struct roce_event *event)
{
    struct watch *watch = context;

    if (node != NODE_A || event->type != ROCE_EVENT_CM_STATE ||
        event->state.kind != ROCE_OBJECT_CM_CONNECTION)
        return;
    if (!watch->handle && event->state.to == watch->wanted)
        watch->handle = event->object;
    if (event->object == watch->handle)
        watch->state = event->state.to;
}

static void check_cell(enum roce_cm_state state, enum input input)
{
    struct scene *s =
        scene_open(&(struct fixture_options){.type = is_sidr(state) ? ROCE_QPT_UD : ROCE_QPT_RC});
    struct watch watch = {.wanted = state};
    int wanted_result;
    struct cell want = expected(state, input, &wanted_result);

    rf_sim_set_driver(s->run, &(struct rf_driver){&watch, .event = watch_states});
    struct roce_cm_id *id = reach(s, state);
    assert_true(watch.handle && watch.state == state);

    int result = apply(s, id, input);
    int sent = take_mad(s, NODE_A).kind;
    const struct kept_event *kept = take_event(s, id);
    int event = kept ? (int)kept->event.type : SILENT;

    if (result != wanted_result || watch.state != want.next || sent != want.sent ||
        event != want.event)
        fail_msg("input %#x in %s: result %d, state %s, sent %#x, event %d", input,
                 roce_cm_state_name(state), result, roce_cm_state_name(watch.state), sent, event);
    expect_mad(s, NODE_A, NOTHING);
    expect_no_event(s, id);
    scene_close(s);
}

static void every_cell_does_what_the_table_says(void **unused)
{
    (void)unused;
    for (enum roce_cm_state state = ROCE_CM_IDLE; (int)state < STATES; state++)
        for (enum input input = REQ; input < INPUT_END; input++)
            check_cell(state, input);
}

static void removal_ends_every_state_in_silence(void **unused)
{
    (void)unused;
    for (enum roce_cm_state state = ROCE_CM_REQ_SENT; (int)state < STATES; state++) {
        struct scene *s = scene_open(
            &(struct fixture_options){.type = is_sidr(state) ? ROCE_QPT_UD : ROCE_QPT_RC});
        struct roce_cm_id *id = reach(s, state);

        rf_sim_remove_device(s->run, NODE_A);
        expect_event(s, id, ROCE_CM_EVENT_DEVICE_REMOVAL, 0);
        for (enum input call = ACCEPT; call < INPUT_END; call++)
            assert_int_equal(apply(s, id, call), -ENODEV);
        fixture_advance(s->f, RF_DAY);
        expect_no_event(s, id);
        expect_mad(s, NODE_A, NOTHING);
        scene_close(s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cell_does_what_the_table_says),
        cmocka_unit_test(removal_ends_every_state_in_silence),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
