/* The verbs oracle: a call succeeds or fails as its header says, a failed one changes nothing, and
 * no object is freed too soon or left at the end. */
#include "oracles/model/model.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

RF_CHECK(invalid_call_accepted, "verbs-invalid-call-accepted")
RF_CHECK(valid_call_refused, "verbs-valid-call-refused")
RF_CHECK(wrong_error, "verbs-wrong-error")
RF_CHECK(failed_call_changed_state, "verbs-failed-call-changed-state")
RF_CHECK(wrong_attribute, "verbs-wrong-attribute")
RF_CHECK(number_in_use, "verbs-number-in-use")
RF_CHECK(freed_too_soon, "verbs-object-freed-too-soon")
RF_CHECK(object_left, "verbs-object-left")

static uint32_t error_bit(int result)
{
    return result > -32 ? MODEL_BIT(-result) : 0;
}

static void check_result(const struct rf_model *model, const char *verb, int result,
                         uint32_t errors)
{
    uint32_t handle = model->object ? model->object->handle : 0;

    if (result >= 0 && errors)
        rf_check_invalid_call_accepted(model->run, "`%s` on object %u", verb, handle);
    if (result < 0 && !errors)
        rf_check_valid_call_refused(model->run, "`%s` on object %u: error %d", verb, handle,
                                    -result);
    if (result < 0 && !(errors & error_bit(result)))
        rf_check_wrong_error(model->run, "`%s` on object %u: error %d", verb, handle, -result);
}

static struct roce_qp_attr query(const struct model_qp *qp)
{
    struct roce_qp_attr attr;

    roce_qp_query(qp->object.real, &attr, NULL);
    return attr;
}

/* Whether a failure has a cause that the arguments do not show. */
static bool is_excused(const struct rf_model *model, const struct roce_call *call)
{
    uint32_t faults = model->node->faults[model->depth];

    if (call->result >= 0)
        return false;
    if (faults & (MODEL_BIT(RF_FAULT_NUMBER) | MODEL_BIT(RF_FAULT_PIN)))
        return true;             /* the host chooses the error */
    if (call->result == -ENOMEM) /* an absurd size is refused before it is asked for */
        return faults & MODEL_BIT(RF_FAULT_ALLOCATION) &&
               (call->verb == ROCE_VERB_DEVICE_ADD ||
                !(rf_model_call_errors(model, call) & MODEL_BIT(EINVAL)));
    /* The send queue has drained only once its last completion is handed over. */
    return call->result == -EINVAL && call->verb == ROCE_VERB_QP_MODIFY &&
           query(model->qp).sq_draining && !model->qp->attr.sq_draining;
}

static void expect_value(const struct rf_model *model, const struct model_object *object,
                         const char *name, uint64_t actual, uint64_t expected)
{
    if (actual != expected)
        rf_check_wrong_attribute(model->run, "%s %u has `%s` 0x%" PRIx64 ", not 0x%" PRIx64,
                                 roce_object_name(object->kind), object->handle, name, actual,
                                 expected);
}

#define EXPECT_FIELD(field) expect_value(model, object, #field, actual->field, expected->field)

static void compare_addresses(const struct rf_model *model, const struct model_object *object,
                              const struct roce_ah_attr *actual,
                              const struct roce_ah_attr *expected)
{
    expect_value(model, object, "dgid match",
                 memcmp(&actual->dgid, &expected->dgid, sizeof(actual->dgid)) == 0, true);
    EXPECT_FIELD(flow_label);
    EXPECT_FIELD(sgid_index);
    EXPECT_FIELD(traffic_class);
    if (expected->hop_limit != 0)
        EXPECT_FIELD(hop_limit);
}

static void compare_attributes(const struct rf_model *model, const struct model_object *object,
                               const struct roce_qp_attr *actual,
                               const struct roce_qp_attr *expected)
{
    EXPECT_FIELD(qp_state);
    EXPECT_FIELD(path_mtu);
    EXPECT_FIELD(qkey);
    EXPECT_FIELD(dest_qp_num);
    EXPECT_FIELD(qp_access_flags);
    EXPECT_FIELD(pkey_index);
    EXPECT_FIELD(port_num);
    EXPECT_FIELD(max_rd_atomic);
    EXPECT_FIELD(max_dest_rd_atomic);
    EXPECT_FIELD(min_rnr_timer);
    EXPECT_FIELD(timeout);
    EXPECT_FIELD(retry_cnt);
    EXPECT_FIELD(rnr_retry);
    compare_addresses(model, object, &actual->ah_attr, &expected->ah_attr);
}

static void compare_sizes(const struct rf_model *model, const struct model_qp *qp,
                          const struct roce_qp_cap *actual)
{
    const struct model_object *object = &qp->object;
    const struct roce_qp_cap *expected = &qp->cap;

    EXPECT_FIELD(max_send_wr);
    EXPECT_FIELD(max_send_sge);
    EXPECT_FIELD(max_inline_data);
    expect_value(model, object, "max_recv_wr", actual->max_recv_wr,
                 qp->srq ? 0 : expected->max_recv_wr);
    expect_value(model, object, "max_recv_sge", actual->max_recv_sge,
                 qp->srq ? 0 : expected->max_recv_sge);
}

static void check_qp(const struct rf_model *model, const struct model_qp *qp,
                     const struct roce_qp_attr *expected)
{
    struct roce_qp_attr attr;
    struct roce_qp_init_attr init;

    roce_qp_query(qp->object.real, &attr, &init);
    compare_attributes(model, &qp->object, &attr, expected);
    compare_sizes(model, qp, &init.cap);
}

static void check_modify(const struct rf_model *model, const struct roce_call *call)
{
    const struct model_qp *qp = model->qp;
    struct roce_qp_attr expected = qp->attr;

    if (call->result < 0 && model->node->unexplained == qp)
        rf_check_failed_call_changed_state(model->run, "QP %u is now in %s", qp->object.handle,
                                           roce_qp_state_name(qp->attr.qp_state));
    if (call->result == 0) {
        rf_model_merge_attributes(&expected, call->qp, call->value);
        if (call->value & ROCE_QP_STATE)
            expected.qp_state = call->qp->qp_state;
    }
    check_qp(model, qp, &expected);
}

static void check_srq(const struct rf_model *model, const struct model_srq *srq,
                      const struct roce_srq_attr *changes, unsigned mask)
{
    struct roce_srq_attr attr;

    roce_srq_query(srq->object.real, &attr);
    expect_value(model, &srq->object, "max_wr", attr.max_wr,
                 mask & ROCE_SRQ_MAX_WR ? changes->max_wr : srq->queue.capacity);
    expect_value(model, &srq->object, "limit", attr.limit,
                 mask & ROCE_SRQ_LIMIT ? changes->limit : srq->limit);
    expect_value(model, &srq->object, "max_sge", attr.max_sge, srq->queue.max_sge);
}

static void check_key_is_new(const struct rf_model *model, uint32_t key)
{
    const struct model_region *other = rf_model_find_key(model->object->device, key);

    if (other)
        rf_check_number_in_use(model->run, "key 0x%x belongs to object %u", key,
                               other->object.handle);
}

static void check_qp_number_is_new(const struct rf_model *model, uint32_t number)
{
    for (const struct model_object *qp = model->node->live[ROCE_OBJECT_QP]; qp; qp = qp->next)
        if (qp->device == model->object->device && ((const struct model_qp *)qp)->number == number)
            rf_check_number_in_use(model->run, "number 0x%x belongs to QP %u", number, qp->handle);
}

static void check_created(const struct rf_model *model, const struct roce_call *call)
{
    struct roce_ah_attr address;

    switch (call->verb) {
    case ROCE_VERB_MR_REGISTER:
    case ROCE_VERB_MR_REGISTER_DMA:
    case ROCE_VERB_MR_ALLOC:
        check_key_is_new(model, roce_mr_key(call->created));
        break;
    case ROCE_VERB_MW_ALLOC:
        check_key_is_new(model, roce_mw_key(call->created));
        break;
    case ROCE_VERB_QP_CREATE:
        check_qp_number_is_new(model, roce_qp_num(call->created));
        break;
    case ROCE_VERB_AH_CREATE:
        roce_ah_query(call->created, &address);
        compare_addresses(model, model->object, &address, call->ah);
        break;
    default:
        break;
    }
}

static void check_call(const struct rf_model *model, const struct roce_call *call)
{
    if (call->verb == ROCE_VERB_QP_MODIFY && call->result < 0)
        check_modify(model, call);
    if (!is_excused(model, call))
        check_result(model, roce_verb_name(call->verb), call->result,
                     rf_model_call_errors(model, call));
    if (call->verb == ROCE_VERB_QP_MODIFY && call->result == 0)
        check_modify(model, call);
    else if (call->verb == ROCE_VERB_SRQ_MODIFY)
        check_srq(model, (const struct model_srq *)model->object, call->srq,
                  call->result == 0 ? call->value : 0);
    else if (call->result == 0)
        check_created(model, call);
}

static void check_device_added(const struct rf_model *model, const struct roce_call *call)
{
    if (!is_excused(model, call))
        check_result(model, roce_verb_name(call->verb), call->result,
                     rf_model_device_is_valid(call->device) ? 0 : MODEL_BIT(EINVAL));
    if (call->result < 0)
        return;

    const struct model_object *object =
        &(struct model_object){.kind = ROCE_OBJECT_DEVICE, .handle = roce_handle(call->created)};
    const struct roce_device_attr due = rf_model_device_attr(call->device);
    const struct roce_device_attr *actual = roce_device_attr(call->created);
    const struct roce_device_attr *expected = &due;

    EXPECT_FIELD(guid);
    EXPECT_FIELD(gid_count);
    EXPECT_FIELD(pkey_count);
    EXPECT_FIELD(pkeys[0]);
    EXPECT_FIELD(mtu);
    EXPECT_FIELD(udp_port);
}

static bool adds_device(const struct rf_event *event)
{
    return event->type == RF_EVENT_ENGINE && event->engine->type == ROCE_EVENT_CALL &&
           event->engine->call.verb == ROCE_VERB_DEVICE_ADD;
}

static void check_engine_event(const struct rf_model *model, const struct roce_event *event)
{
    switch (event->type) {
    case ROCE_EVENT_CALL:
        check_call(model, &event->call);
        break;
    case ROCE_EVENT_POST_SEND:
        check_result(model, "post_send", event->post_send.result,
                     rf_model_send_errors(model, event->post_send.wr));
        break;
    case ROCE_EVENT_POST_RECV:
        check_result(model, "post_recv", event->post_recv.result,
                     rf_model_receive_errors(model, event->post_recv.wr));
        break;
    case ROCE_EVENT_FREE:
        if (!model->object->destroyed)
            rf_check_freed_too_soon(model->run, "the application still has `%s` %u",
                                    roce_object_name(model->object->kind), event->object);
        break;
    default:
        break;
    }
}

static void check_settled_qp(const struct rf_model *model, const struct model_object *object)
{
    const struct model_qp *qp = (const struct model_qp *)object;
    struct roce_qp_attr attr = query(qp);

    check_qp(model, qp, &qp->attr);
    expect_value(model, object, "sq_draining", attr.sq_draining, qp->attr.sq_draining);
    if (qp->type != ROCE_QPT_UD)
        expect_value(model, object, "rq_psn", attr.rq_psn, qp->responder.psn);
    if (qp->type == ROCE_QPT_RC)
        expect_value(model, object, "sq_psn", attr.sq_psn, rf_psn(qp->requester.sent));
}

static void check_settled_srq(const struct rf_model *model, const struct model_object *object)
{
    static const struct roce_srq_attr unchanged;

    check_srq(model, (const struct model_srq *)object, &unchanged, 0);
}

static void check_settled_window(const struct rf_model *model, const struct model_object *object)
{
    expect_value(model, object, "key", roce_mw_key(object->real),
                 ((const struct model_region *)object)->key);
}

static void check_nothing_lives(struct rf_run *run)
{
    for (unsigned node = 0; node < rf_node_count(run); node++) {
        /* Backwards, since what is left keeps its PD and its device alive too. */
        for (int kind = ROCE_OBJECT_PACKET; kind >= ROCE_OBJECT_DEVICE; kind--) {
            size_t count = roce_engine_live_objects(rf_engine(run, node), kind);

            if (count > 0)
                rf_check_object_left(run, "%zu of kind `%s` on node %u", count,
                                     roce_object_name(kind), node);
        }
    }
}

static void judge(const struct rf_model *model, const struct rf_event *event)
{
    if (model->object) {
        check_engine_event(model, event->engine);
    } else if (adds_device(event)) {
        check_device_added(model, &event->engine->call);
    } else if (rf_model_settled(event)) {
        rf_model_each(model, ROCE_OBJECT_QP, check_settled_qp);
        rf_model_each(model, ROCE_OBJECT_SRQ, check_settled_srq);
        rf_model_each(model, ROCE_OBJECT_MW, check_settled_window);
    } else if (event->type == RF_EVENT_PHASE && event->phase == RF_PHASE_END) {
        check_nothing_lives(model->run);
    }
}

RF_MODEL_ORACLE(verbs_oracle, "verbs", judge)
