/* The host of the provider's shim. The linker sends two calls of libibverbs here. */
#include "verbs/device.h"
#include "verbs/fiber.h"
#include "verbs/leftovers.h"
#include "verbs/linked/linked.h"

int roce_shim_on_call(enum roce_shim_call call, const void *frame)
{
    RF_VB_CALL(task);

    if (call == ROCE_SHIM_POST_SEND || call == ROCE_SHIM_WR_COMPLETE)
        rf_vb_stack_walk(&task->site, frame, rf_vb_fiber_top(task->fiber));
    return rf_vb_on_call(task, call);
}

bool roce_shim_on_poll(const struct roce_shim_poll *poll, const void *frame)
{
    RF_VB_CALL(task);

    if (poll->count)
        rf_vb_stack_walk(&task->site, frame, rf_vb_fiber_top(task->fiber));
    rf_vb_on_poll(task, poll);
    return false;
}

bool roce_shim_has_next(uint32_t cq)
{
    return roce_uverbs_can_poll(rf_vb_caller->side->uverbs, cq);
}

void roce_shim_on_post(const struct roce_shim_post *post)
{
    RF_VB_CALL(task);

    rf_vb_on_post(task, post);
}

int __real_ibv_destroy_comp_channel(struct ibv_comp_channel *channel);
int __wrap_ibv_destroy_comp_channel(struct ibv_comp_channel *channel);

int __wrap_ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
    int error = __real_ibv_destroy_comp_channel(channel);
    RF_VB_CALL(task);

    if (error && task)
        rf_vb_note_channel_in_use(task, channel->fd);
    return error;
}

struct ibv_context *__real_ibv_open_device(struct ibv_device *device);
struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device);

struct ibv_context *__wrap_ibv_open_device(struct ibv_device *device)
{
    if (!rf_vb_caller)
        rf_fatal("only rf_verbs_client, rf_verbs_server and their threads can open the device");

    struct ibv_context *context = __real_ibv_open_device(device);

    if (context)
        roce_shim_attach(context);
    return context;
}
