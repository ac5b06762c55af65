/* The events that an id is owed, and what its handler must find in each (rdma_get_cm_event(3)). */
#include "oracles/cm/cm.h"

#include <inttypes.h>
#include <string.h>

RF_CHECK(event_missing, "cm-event-missing")
RF_CHECK(wrong_event, "cm-wrong-event")
RF_CHECK(wrong_event_field, "cm-wrong-event-field")
RF_CHECK(handler_unexpected, "cm-handler-unexpected")

struct cm_event *rf_cm_queue_event(struct cm_node *node, struct cm_id *id,
                                   const struct cm_effect *raised, enum roce_cm_event_type type,
                                   int status)
{
    if (!raised)
        rf_check_event_missing(node->run, "`%s` on id %u, after %s", roce_cm_event_name(type),
                               id->handle, rf_cm_cause_text(node));
    if (raised->raised.type != type || raised->raised.status != status)
        rf_check_wrong_event(node->run, "`%s` with status %d, not %s with %d, after %s",
                             roce_cm_event_name(raised->raised.type), raised->raised.status,
                             roce_cm_event_name(type), status, rf_cm_cause_text(node));

    struct cm_event **link = &id->events;

    while (*link)
        link = &(*link)->next;
    *link = rf_scratch(node->run, sizeof(**link));
    (*link)->expected.type = type;
    (*link)->expected.status = status;
    return *link;
}

struct cm_event *rf_cm_expect_event(struct cm_node *node, struct cm_id *id,
                                    enum roce_cm_event_type type, int status)
{
    return rf_cm_queue_event(node, id, rf_cm_claim(node, CM_RAISED, id->handle), type, status);
}

/* The depths are seen from the recipient's side, and so are swapped. */
static struct roce_cm_param param_of(const uint8_t *mad, enum rf_cm_kind kind)
{
    if (kind == RF_CM_REQ)
        return (struct roce_cm_param){
            .responder_resources = cm_at_most(cm_read(mad, CM_REQ_INITIATOR_DEPTH), CM_MAX_DEPTH),
            .initiator_depth = cm_at_most(cm_read(mad, CM_REQ_RESPONDER_RESOURCES), CM_MAX_DEPTH),
            .retry_count = cm_read(mad, CM_REQ_RETRY_COUNT),
            .rnr_retry_count = cm_read(mad, CM_REQ_RNR_RETRY_COUNT),
            .flow_control = cm_read(mad, CM_REQ_FLOW_CONTROL),
            .srq = cm_read(mad, CM_REQ_SRQ),
            .qp_num = cm_read(mad, CM_REQ_QPN),
            .qkey = cm_read(mad, CM_REQ_QKEY),
        };
    if (kind == RF_CM_REP)
        return (struct roce_cm_param){
            .responder_resources = cm_at_most(cm_read(mad, CM_REP_INITIATOR_DEPTH), CM_MAX_DEPTH),
            .initiator_depth = cm_at_most(cm_read(mad, CM_REP_RESPONDER_RESOURCES), CM_MAX_DEPTH),
            .rnr_retry_count = cm_read(mad, CM_REP_RNR_RETRY_COUNT),
            .flow_control = cm_read(mad, CM_REP_FLOW_CONTROL),
            .srq = cm_read(mad, CM_REP_SRQ),
            .qp_num = cm_read(mad, CM_REP_QPN),
            .qkey = cm_read(mad, CM_REP_QKEY),
        };
    if (kind == RF_CM_SIDR_REP)
        return (struct roce_cm_param){.qp_num = cm_read(mad, CM_SIDR_REP_QPN),
                                      .qkey = cm_read(mad, CM_SIDR_REP_QKEY)};
    return (struct roce_cm_param){0};
}

void rf_cm_fill_event(struct cm_node *node, struct cm_event *event, const uint8_t *mad)
{
    enum rf_cm_kind kind = cm_read(mad, CM_ATTRIBUTE);
    struct roce_cm_param *param = &event->expected.param;
    size_t at = cm_application_data_at(kind);

    *param = param_of(mad, kind);
    param->private_data_len = CM_MAD_BYTES - at;
    param->private_data =
        memcpy(rf_scratch(node->run, CM_MAD_BYTES - at), mad + at, CM_MAD_BYTES - at);
}

static void expect_value(const struct cm_node *node, const struct roce_cm_event *event,
                         const char *name, uint64_t actual, uint64_t expected)
{
    if (actual != expected)
        rf_check_wrong_event_field(node->run, "%s has `%s` %#" PRIx64 ", not %#" PRIx64,
                                   roce_cm_event_name(event->type), name, actual, expected);
}

#define EXPECT_FIELD(field) expect_value(node, actual, #field, actual->field, expected->field)
/* A report holds no pointer, so that it is the same on each replay. */
#define EXPECT_THAT(name, condition) expect_value(node, actual, name, condition, true)

static void compare_parameters(const struct cm_node *node, const struct roce_cm_event *actual,
                               const struct roce_cm_event *expected)
{
    EXPECT_FIELD(param.responder_resources);
    EXPECT_FIELD(param.initiator_depth);
    EXPECT_FIELD(param.retry_count);
    EXPECT_FIELD(param.rnr_retry_count);
    EXPECT_FIELD(param.flow_control);
    EXPECT_FIELD(param.srq);
    EXPECT_FIELD(param.qp_num);
    EXPECT_FIELD(param.qkey);
    EXPECT_THAT("the right dgid", rf_cm_same_ip(&actual->ah_attr.dgid, &expected->ah_attr.dgid));
    EXPECT_FIELD(ah_attr.flow_label);
    EXPECT_FIELD(ah_attr.sgid_index);
    EXPECT_FIELD(ah_attr.hop_limit);
    EXPECT_FIELD(ah_attr.traffic_class);
    EXPECT_THAT("the join's context", actual->join_context == expected->join_context);
}

static void compare_data(const struct cm_node *node, const struct roce_cm_event *actual,
                         const struct roce_cm_event *expected)
{
    const struct roce_cm_param *param = &expected->param;

    EXPECT_FIELD(param.private_data_len);
    EXPECT_THAT("the right private data",
                param->private_data_len ? !memcmp(actual->param.private_data, param->private_data,
                                                  param->private_data_len)
                                        : !actual->param.private_data);
}

void rf_cm_check_delivery(struct cm_node *node, uint32_t handle, const struct roce_cm_event *actual)
{
    struct cm_id *id = rf_cm_id_find(node, handle);
    const struct cm_event *oldest = id ? id->events : NULL;

    if (!oldest || oldest->expected.type != actual->type)
        rf_check_handler_unexpected(node->run, "`%s` on id %u", roce_cm_event_name(actual->type),
                                    handle);

    const struct roce_cm_event *expected = &oldest->expected;
    const struct roce_cm_id *listener = id->unseen ? id->listener->real : NULL;

    EXPECT_FIELD(status);
    EXPECT_THAT("the right listener", actual->listener == listener);
    if (listener)
        EXPECT_THAT("its listener's context",
                    roce_cm_context(id->real) == roce_cm_context(listener));
    compare_data(node, actual, expected);
    if (!oldest->data_only)
        compare_parameters(node, actual, expected);
    id->events = oldest->next;
    if (id->unseen) {
        id->unseen = false;
        rf_cm_check_listing(node);
    }
}
