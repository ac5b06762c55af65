/* What befalls the port, a QP or the device, through no call of the application. */
#include "uverbs/objects.h"

#include "cm/manager.h"

void roce_uverbs_port_event(struct roce_uverbs *uverbs, enum roce_port_event event)
{
    if (event == ROCE_PORT_ERR || event == ROCE_PORT_ACTIVE)
        uverbs->port_is_down = event == ROCE_PORT_ERR;
    roce_uv_device_event(uverbs, event, ROCE_UV_PORT);
}

struct choice {
    uint32_t wanted;
    uint32_t count;
    struct roce_uv_qp *qp;
};

static void consider(void *context, struct roce_uv_object *object)
{
    struct roce_uv_qp *qp = (struct roce_uv_qp *)object;
    struct choice *choice = context;

    if (qp->state >= ROCE_QPS_RTR && qp->state != ROCE_QPS_ERR && choice->count++ == choice->wanted)
        choice->qp = qp;
}

void roce_uv_qp_break(struct roce_uv_qp *qp)
{
    const struct roce_qp_attr failed = {.qp_state = ROCE_QPS_ERR};

    if (qp->state != ROCE_QPS_ERR && roce_qp_modify(qp->object.core, &failed, ROCE_QP_STATE) == 0)
        roce_uv_async_event(&qp->object, ROCE_ASYNC_QP_FATAL);
}

uint32_t roce_uverbs_break_qp(struct roce_uverbs *uverbs, uint32_t index)
{
    struct choice choice = {0};

    roce_uv_each(uverbs, ROCE_OBJECT_QP, consider, &choice);
    if (!choice.count)
        return 0;
    choice = (struct choice){.wanted = index % choice.count};
    roce_uv_each(uverbs, ROCE_OBJECT_QP, consider, &choice);
    roce_uv_qp_break(choice.qp);
    return roce_qp_num(choice.qp->object.core);
}

bool roce_uverbs_prepare_removal(struct roce_uverbs *uverbs)
{
    return roce_cm_close_ids(uverbs->device);
}
