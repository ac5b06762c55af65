/* Builds typed work requests, and posts them. */
#include "program/requests.h"
#include "program/steps.h"

#include <string.h>

RF_CHECK(wrong_next_key, "verbs-wrong-next-key")

enum {
    WINDOW_ACCESS = ROCE_ACCESS_REMOTE_WRITE | ROCE_ACCESS_REMOTE_READ | ROCE_ACCESS_REMOTE_ATOMIC,
};

/* A request of any type, before it is copied to memory of its own size. */
struct draft {
    union {
        struct roce_send_wr wr;
        struct roce_rdma_wr rdma;
        struct roce_atomic_wr atomic;
        struct roce_ud_wr ud;
        struct roce_flush_wr flush;
        struct roce_reg_wr reg;
        struct roce_bind_wr bind;
    };
    size_t size;
    unsigned traits; /* 0 for an unknown opcode */
    struct rf_scatter scatter;

    struct rf_app *app;
    const struct rf_connection *connection;
    const Rocefuzz__SendRequest *request;
    const Rocefuzz__Operands *operands;
};

static uint32_t flags_of(const Rocefuzz__SendRequest *request)
{
    if (request->has_raw_flags)
        return request->raw_flags;
    return (request->signaled ? ROCE_SEND_SIGNALED : 0) | (request->fence ? ROCE_SEND_FENCE : 0) |
           (request->solicited ? ROCE_SEND_SOLICITED : 0) |
           (request->inline_data ? ROCE_SEND_INLINE : 0);
}

static struct rf_object *own_pd(const struct draft *draft)
{
    return draft->connection->qp->object.pd;
}

/* NULL for the scripted peer. */
static struct rf_object *remote_pd(const struct draft *draft)
{
    return draft->connection->partner ? draft->connection->partner->object.pd : NULL;
}

static struct rf_scale scale_of(const struct draft *draft, uint64_t usual)
{
    return (struct rf_scale){rf_min(usual, UINT32_MAX), draft->connection->mtu,
                             draft->connection->qp->max_inline, 0};
}

static void build_scatter(struct draft *draft)
{
    const Rocefuzz__SendRequest *request = draft->request;
    bool atomic = draft->traits & ROCE_WR_EIGHT_BYTES;
    bool no_data = draft->traits && !(draft->traits & (ROCE_WR_GATHERS | ROCE_WR_SCATTERS));
    struct rf_scatter_plan plan = {request->local, request->n_local, request->length,
                                   request->no_scatter_list || (no_data && !request->n_local),
                                   draft->wr.send_flags & ROCE_SEND_INLINE};

    rf_build_scatter(draft->app, own_pd(draft), &plan,
                     scale_of(draft, atomic ? ROCE_ATOMIC_BYTES : RF_USUAL_LENGTH),
                     &draft->scatter);
}

static struct rf_place target_of(struct draft *draft, const Rocefuzz__Length *length,
                                 uint64_t usual)
{
    const Rocefuzz__Range *range = draft->request->remote;

    return rf_place_in(draft->app, rf_region_of(draft->app, range, remote_pd(draft)), range, length,
                       scale_of(draft, usual));
}

static void build_rdma(struct draft *draft)
{
    struct rf_place target = target_of(draft, NULL, draft->scatter.total);

    draft->size = sizeof(draft->rdma);
    draft->rdma.remote_addr = target.address;
    draft->rdma.rkey = target.key;
}

static void build_atomic(struct draft *draft)
{
    struct rf_place target = target_of(draft, NULL, ROCE_ATOMIC_BYTES);
    bool add = draft->wr.opcode == ROCE_WR_ATOMIC_FETCH_AND_ADD;
    uint64_t operand = draft->operands->has_swap_add ? draft->operands->swap_add : 1;

    draft->size = sizeof(draft->atomic);
    draft->atomic.remote_addr = target.address;
    draft->atomic.rkey = target.key;
    draft->atomic.compare_add =
        add ? operand : rf_compare_value(draft->app, draft->operands, &target);
    draft->atomic.swap = add ? 0 : operand;
}

static void build_flush(struct draft *draft)
{
    struct rf_place target = target_of(draft, draft->request->length, RF_USUAL_LENGTH);

    draft->size = sizeof(draft->flush);
    draft->flush.remote_addr = target.address;
    draft->flush.rkey = target.key;
    draft->flush.length = target.length;
    draft->flush.type = draft->operands->flush_type;
    draft->flush.level = draft->operands->flush_level;
}

/* The region or window that a local request works on, if the request names one on this node. */
static struct rf_region *named(const struct draft *draft, enum rf_kind kind)
{
    const Rocefuzz__Range *range = draft->request->remote;

    if (!range)
        return NULL;
    return rf_find_on_node(draft->app, kind, kind == RF_MW ? RF_REF(range, mw) : RF_REF(range, mr),
                           rf_node_of(own_pd(draft)));
}

static const Rocefuzz__Key *new_key(const struct draft *draft)
{
    return draft->request->remote ? draft->request->remote->key : NULL;
}

static uint32_t advance_key(const struct rf_app *app, struct roce_mr *mr)
{
    uint32_t old = roce_mr_key(mr);
    uint32_t key = roce_mr_advance_key(mr);

    if (key != ((old & ~(uint32_t)UINT8_MAX) | (uint8_t)(old + 1)) || roce_mr_key(mr) != key)
        rf_check_wrong_next_key(app->run, "0x%x is followed by 0x%x", old, key);
    return key;
}

static void build_registration(struct draft *draft)
{
    struct rf_region *region = named(draft, RF_MR);

    region = region ? region : rf_newest_fast_mr(draft->app, own_pd(draft), true);
    draft->size = sizeof(draft->reg);
    draft->reg.mr = region ? region->object.live : NULL;
    draft->reg.access = rf_access(draft->request->access, RF_REGION_ACCESS);
    draft->reg.key = 0;
    if (!region || region->kind != ROCEFUZZ__REGISTER_MR__KIND__FAST)
        return;
    region->key = rf_key(draft->app, new_key(draft), advance_key(draft->app, draft->reg.mr));
    region->iova = draft->reg.access & ROCE_ACCESS_ZERO_BASED ? 0 : region->memory;
    draft->reg.key = region->key;
}

static void build_bind(struct draft *draft)
{
    static const Rocefuzz__Key next = {.delta = 1};
    struct rf_app *app = draft->app;
    struct rf_region *window = named(draft, RF_MW);
    struct rf_region *region = named(draft, RF_MR);

    window = window ? window : rf_newest_mw(app, own_pd(draft), true);
    region = region ? region : rf_region_of(app, NULL, own_pd(draft));

    struct rf_place place = rf_place_in(app, region, draft->request->remote, draft->request->length,
                                        scale_of(draft, region->length));

    draft->size = sizeof(draft->bind);
    draft->bind = (struct roce_bind_wr){
        draft->wr,     NULL,         region->object.live,
        place.address, place.length, .access = rf_access(draft->request->access, WINDOW_ACCESS)};
    if (!window)
        return;
    draft->bind.mw = window->object.live;
    draft->bind.rkey = rf_key(app, new_key(draft), rf_key(app, &next, window->key));
    window->key = (window->key & ~UINT8_MAX) | (draft->bind.rkey & UINT8_MAX);
    window->buffer = region->buffer;
    window->memory = place.memory;
    window->iova = draft->bind.access & ROCE_ACCESS_ZERO_BASED ? 0 : place.address;
    window->length = place.length;
}

static uint32_t qkey_of(const struct rf_qp *qp)
{
    struct roce_qp_attr attr;

    roce_qp_query(qp->object.live, &attr, NULL);
    return attr.qkey;
}

static void build_datagram(struct draft *draft)
{
    static const Rocefuzz__Destination plain = ROCEFUZZ__DESTINATION__INIT;
    const Rocefuzz__Destination *to = draft->request->to ? draft->request->to : &plain;
    const struct rf_connection *connection = draft->connection;
    struct rf_app *app = draft->app;
    struct rf_qp *receiver = connection->partner;
    struct roce_gid address = connection->remote;

    if (to->qp && to->qp->has_qp && (receiver = rf_find_any(app, RF_QP, RF_REF(to->qp, qp), NULL)))
        address = rf_host_gid(receiver->object.device, connection->qp->ipv6);
    address = rf_address(to->address, address);

    struct rf_ah *ah = rf_find_on_node(app, RF_AH, RF_REF(to, ah), rf_node_of(own_pd(draft)));

    ah = ah ? ah : rf_usual_ah(app, own_pd(draft), &address);

    bool group = ah && roce_gid_is_multicast(&ah->destination);

    draft->size = sizeof(draft->ud);
    draft->ud.ah = ah ? ah->object.live : NULL;
    draft->ud.remote_qpn =
        rf_qp_number(app, to->qp, group ? ROCE_MULTICAST_QPN : connection->remote_number);
    draft->ud.remote_qkey =
        rf_value(to->qkey, qkey_of(receiver && receiver->object.live ? receiver : connection->qp));
    if (draft->request->with_receive && group)
        rf_expect_multicast(app, &ah->destination, draft->scatter.total);
    else if (draft->request->with_receive)
        rf_expect_message(app, receiver, draft->scatter.total);
}

static void build_typed_part(struct draft *draft)
{
    static void (*const builders[])(struct draft *) = {
        [ROCE_UD_WR] = build_datagram,      [ROCE_RDMA_WR] = build_rdma,
        [ROCE_ATOMIC_WR] = build_atomic,    [ROCE_FLUSH_WR] = build_flush,
        [ROCE_REG_WR] = build_registration, [ROCE_BIND_WR] = build_bind,
    };
    enum roce_wr_opcode opcode = draft->wr.opcode;
    enum roce_wr_struct type = roce_wr_struct(opcode, draft->connection->qp->type == ROCE_QPT_UD);

    if (opcode == ROCE_WR_SEND_WITH_INV || opcode == ROCE_WR_LOCAL_INV)
        draft->wr.invalidate_rkey =
            rf_key_to_invalidate(draft->app, draft->operands,
                                 opcode == ROCE_WR_LOCAL_INV ? own_pd(draft) : remote_pd(draft));
    if (draft->request->with_receive && draft->traits & ROCE_WR_MAY_SOLICIT && type != ROCE_UD_WR)
        rf_expect_message(draft->app, draft->connection->partner,
                          type == ROCE_RDMA_WR ? 0 : draft->scatter.total);
    if (builders[type])
        builders[type](draft);
}

static void build(struct draft *draft, const Rocefuzz__SendRequest *request)
{
    uint64_t id = ++draft->app->last_wr_id;

    draft->request = request;
    draft->operands = rf_operands(request->operands);
    draft->size = sizeof(draft->wr);
    draft->wr = (struct roce_send_wr){
        .wr_id = id,
        .opcode = request->has_raw_opcode ? request->raw_opcode : rf_wr_opcode(request->operation),
        .send_flags = flags_of(request),
        .imm_data = draft->operands->has_immediate ? draft->operands->immediate : id,
    };
    draft->traits = roce_wr_kind(draft->wr.opcode) ? roce_wr_kind(draft->wr.opcode)->traits : 0;
    build_scatter(draft);
    build_typed_part(draft);
}

static struct roce_send_wr *place_request(const struct draft *draft,
                                          struct rf_request_memory memory)
{
    struct roce_send_wr *wr = memcpy(memory.request, &draft->wr, draft->size);

    wr->cqe = memory.cqe;
    wr->sg_list = memory.entries;
    wr->num_sge = draft->scatter.count;
    if (wr->num_sge)
        memcpy(memory.entries, draft->scatter.entries, wr->num_sge * sizeof(*memory.entries));
    return wr;
}

static void post_chain(struct draft *draft, const Rocefuzz__PostSend *step)
{
    static const Rocefuzz__SendRequest plain = ROCEFUZZ__SEND_REQUEST__INIT;
    size_t count = rf_min(step->n_requests ? step->n_requests : 1, RF_MAX_CHAIN);
    const struct roce_send_wr *first = NULL;
    const struct roce_send_wr **link = &first;
    const struct roce_send_wr *bad = NULL;

    for (size_t i = 0; i < count; i++) {
        build(draft, step->n_requests ? step->requests[i] : &plain);

        struct roce_send_wr *wr = place_request(
            draft, RF_REQUEST_MEMORY(draft->app, step->storage, draft->size, draft->scatter.count));

        *link = wr;
        link = &wr->next;
    }

    int error = roce_post_send(draft->connection->qp->object.live, first, &bad);

    rf_check_post(draft->app, error, bad);
}

void rf_do_post_send(struct rf_app *app, const Rocefuzz__PostSend *step)
{
    struct rf_connection connection;
    struct draft draft;

    if (!rf_find_connection(app, RF_REF(step, qp), &connection))
        return;
    draft.app = app;
    draft.connection = &connection;
    rf_begin_call(app);
    post_chain(&draft, step);
    rf_end_call(app);
}
