/* What the provider's shim asks of its host. Without it, the device is slower and checks less. */
#include "exec/preload/preload.h"
#include "shim/provider.h"

#include <dlfcn.h>

/* The completions that this thread has begun to poll last. */
static __thread struct batch {
    uint32_t cq;
    uint32_t taken;
    uint32_t known; /* to be in the ring */
} batch __attribute__((tls_model("initial-exec")));

int roce_shim_on_call(enum roce_shim_call call, const void *frame)
{
    (void)frame;
    return -roce_engine_calls->admit(roce_shim_names[call].failable);
}

bool roce_shim_on_poll(const struct roce_shim_poll *poll, const void *frame)
{
    (void)frame;
    if (poll->count && poll->call == ROCE_SHIM_START_POLL)
        batch = (struct batch){poll->cq, 1, 1};
    if (poll->count)
        roce_engine_calls->polled(true);
    if (poll->count || roce_inside)
        return false;

    struct roce_visit visit = roce_visit_begin();

    roce_engine_calls->polled(false);
    roce_visit_end(visit);
    return true;
}

bool roce_shim_has_next(uint32_t cq)
{
    if (batch.cq != cq || roce_inside)
        return true;
    if (batch.taken == batch.known) {
        struct roce_visit visit = roce_visit_begin();

        batch.known = roce_engine_calls->completions(cq);
        roce_visit_end(visit);
    }
    if (batch.taken >= batch.known)
        return false;
    batch.taken++;
    return true;
}

void roce_shim_on_post(const struct roce_shim_post *post)
{
    if (roce_inside || (!post->no_room && post->call != ROCE_SHIM_POST_RECV))
        return;

    struct roce_visit visit = roce_visit_begin();

    if (post->no_room)
        roce_engine_calls->send_refused(post->qp, roce_shim_names[post->call].own, post->wr_id);
    else
        roce_engine_calls->posted_receive(post->fd, post->qp);
    roce_visit_end(visit);
}

/* The provider has no such call, and the kernel's would need ioctl. */
static int advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
                     struct ibv_sge *list, uint32_t count)
{
    bool writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
    bool fault = advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT;
    int error = 0;

    if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
        return ENOTSUP;
    if (flags & ~IBV_ADVISE_MR_FLAG_FLUSH)
        return EINVAL;

    struct roce_visit visit = roce_visit_begin();

    for (uint32_t i = 0; i < count && !error; i++) {
        const struct roce_sge entry = {list[i].addr, list[i].length, list[i].lkey};

        error = roce_engine_calls->prefetch(pd->handle, &entry, writing, fault);
    }
    roce_visit_end(visit);
    return -error;
}

/* A module that was loaded privately, as Python's are, hides libibverbs from RTLD_NEXT. */
static __typeof__(&ibv_open_device) find_original(void)
{
    void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(&ibv_open_device) original = library ? dlsym(library, "ibv_open_device") : NULL;

    if (library)
        dlclose(library);
    return original ? original : ROCE_NEXT(ibv_open_device);
}

ROCE_EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(&ibv_open_device) original = find_original();

    if (!original) {
        errno = ENOSYS;
        return NULL;
    }

    struct ibv_context *context = original(device);

    if (!context || !roce_is_device(context->cmd_fd))
        return context;
    roce_shim_attach(context);
    if (verbs_get_ctx_op(context, advise_mr))
        verbs_get_ctx(context)->advise_mr = advise_mr;
    return context;
}
