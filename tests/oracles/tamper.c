#include "oracles/tamper.h"

#include "sim/registry.h"

#include <roce/mad.h>
#include <string.h>

static const char *const oracle_names[] = {"cm-oracle", "completions", "counter-oracle",
                                           "data",      "progress",    "verbs"};

enum {
    ORACLES = COUNT_OF(oracle_names)
};

struct tamperer {
    const struct mistake *mistake; /* NULL during set-up */
    void *oracle;
};

static const struct rf_plugin *oracle_under_test;

void hide(struct forgery *forgery)
{
    forgery->deliveries = 0;
}

void repeat(struct forgery *forgery)
{
    forgery->deliveries = 2;
}

static const uint8_t *copy_bytes(struct forgery *forgery, const uint8_t *bytes, size_t length)
{
    assert_in_range(length, 1, sizeof(forgery->bytes));
    return memcpy(forgery->bytes, bytes, length);
}

/* The scenarios post each request with one scatter entry. */
static void copy_request(struct forgery *forgery, const struct roce_send_wr *wr)
{
    if (wr->opcode != ROCE_WR_RDMA_WRITE)
        return;
    forgery->request = *(const struct roce_rdma_wr *)wr;
    forgery->sge = wr->sg_list[0];
    forgery->request.wr.sg_list = &forgery->sge;
    forgery->engine.post_send.wr = &forgery->request.wr;
}

static void copy_engine_event(struct forgery *forgery)
{
    struct roce_event *engine = &forgery->engine;

    *engine = *forgery->event.engine;
    forgery->event.engine = engine;
    if (engine->type == ROCE_EVENT_COMPLETION || engine->type == ROCE_EVENT_POLL) {
        forgery->wc = *engine->completion.wc;
        engine->completion.wc = &forgery->wc;
    } else if (engine->type == ROCE_EVENT_PACKET_OUT || engine->type == ROCE_EVENT_PACKET_IN) {
        engine->packet.data = copy_bytes(forgery, engine->packet.data, engine->packet.length);
    } else if (engine->type == ROCE_EVENT_POST_SEND) {
        copy_request(forgery, engine->post_send.wr);
    } else if (engine->type == ROCE_EVENT_CALL && engine->call.verb == ROCE_VERB_QP_MODIFY) {
        forgery->attr = *engine->call.qp;
        engine->call.qp = &forgery->attr;
    } else if (engine->type == ROCE_EVENT_CM_BEGIN || engine->type == ROCE_EVENT_CM_END) {
        forgery->cause = *engine->cm_work.cause;
        engine->cm_work.cause = &forgery->cause;
    } else if (engine->type == ROCE_EVENT_CM_SEND) {
        engine->cm_send.mad = copy_bytes(forgery, engine->cm_send.mad, ROCE_MAD_BYTES);
    } else if (engine->type == ROCE_EVENT_CM_HANDLER) {
        forgery->cm_event = *engine->cm.event;
        engine->cm.event = &forgery->cm_event;
    }
}

static void copy_memory_event(struct forgery *forgery)
{
    struct rf_event *event = &forgery->event;

    forgery->access = *event->memory.access;
    event->memory.access = &forgery->access;
    event->memory.bytes = copy_bytes(forgery, event->memory.bytes, event->memory.length);
}

static bool is_chosen(const struct mistake *mistake, const struct rf_event *event)
{
    unsigned bit = event->type == RF_EVENT_ENGINE ? event->engine->type : 32 + event->type;

    return mistake && event->node == mistake->node && mistake->events >> bit & 1;
}

static void observe(struct rf_run *run, void *state, const struct rf_event *event)
{
    struct tamperer *tamperer = state;
    struct forgery forgery = {.event = *event, .deliveries = 1};

    if (!tamperer->oracle)
        tamperer->oracle = rf_scratch(run, oracle_under_test->state_size);
    if (is_chosen(tamperer->mistake, event)) {
        (event->type == RF_EVENT_ENGINE ? copy_engine_event : copy_memory_event)(&forgery);
        tamperer->mistake->forge(&forgery);
    }
    for (unsigned i = 0; i < forgery.deliveries; i++)
        oracle_under_test->observe(run, tamperer->oracle, &forgery.event);
}

static const struct rf_plugin tamperer_plugin = {
    .version = RF_PLUGIN_VERSION,
    .name = "tamperer",
    .state_size = sizeof(struct tamperer),
    .observe = observe,
};

struct fixture *open_watched(struct fixture_options options)
{
    static const struct rf_plugin *plugins[1 + ORACLES];

    plugins[0] = rf_plugin_find("model");
    for (size_t i = 0; i < ORACLES; i++)
        plugins[1 + i] = rf_plugin_find(oracle_names[i]);
    options.plugins = plugins;
    options.plugin_count = 1 + ORACLES;
    return fixture_open(&options);
}

/* A check's name starts as its oracle's does. */
static const struct rf_plugin *oracle_of(const char *check)
{
    for (size_t i = 0; i < ORACLES; i++)
        if (strncmp(check, oracle_names[i], strcspn(check, "-")) == 0)
            return rf_plugin_find(oracle_names[i]);
    return NULL;
}

static void play_and_close(struct fixture *fixture)
{
    const struct tamperer *tamperer = rf_state_of(fixture->run, &tamperer_plugin);

    tamperer->mistake->scenario(fixture);
    fixture_close(fixture);
}

static void test_mistake_is_caught(void **state)
{
    const struct mistake *mistake = *state;
    const struct rf_plugin *plugins[] = {rf_plugin_find("model"), &tamperer_plugin};
    struct fixture *fixture = open_watched((struct fixture_options){0});

    mistake->scenario(fixture);
    fixture_close(fixture);

    oracle_under_test = oracle_of(mistake->check);
    assert_non_null(oracle_under_test);
    fixture = fixture_open(&(struct fixture_options){.plugins = plugins, .plugin_count = 2});
    ((struct tamperer *)rf_state_of(fixture->run, &tamperer_plugin))->mistake = mistake;
    expect_finding(fixture, mistake->check, play_and_close);
}

struct CMUnitTest test_of_mistake(const struct mistake *mistake)
{
    return (struct CMUnitTest){.name = mistake->description,
                               .test_func = test_mistake_is_caught,
                               .initial_state = (void *)mistake};
}
