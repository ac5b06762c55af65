/* usage: limits KIND. Exits 0 if just as many of these can be made as the device says. */
#include "support.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_cq *cq;

static bool make_pd(int index)
{
    return !index || ibv_alloc_pd(context);
}

static bool make_cq(int index)
{
    return !index || ibv_create_cq(context, 1, NULL, NULL, 0);
}

static bool make_mr(int index)
{
    static char bytes[64];

    return ibv_reg_mr(pd, &bytes[index % 64], 1, 0);
}

static bool make_mw(int index)
{
    return ibv_alloc_mw(pd, index % 2 ? IBV_MW_TYPE_1 : IBV_MW_TYPE_2);
}

static bool make_ah(int index)
{
    struct ibv_ah_attr attr = {.grh.flow_label = index, .is_global = 1, .port_num = 1};

    attr.grh.dgid = (union ibv_gid){.raw = {[10] = 0xff, 0xff, 127, 0, 0, 1}};
    return ibv_create_ah(pd, &attr);
}

static bool make_srq(int index)
{
    return ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {1 + index % 2, 1, 0}});
}

static bool make_any_qp(int index)
{
    struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}};

    init.qp_type = index % 2 ? IBV_QPT_RC : IBV_QPT_UD;
    return ibv_create_qp(pd, &init);
}

static bool make_group(int index)
{
    static struct loop loop;
    union ibv_gid gid = {.raw = {[10] = 0xff, 0xff, 239, 1, index >> 8, index}};

    if (!index)
        loop = open_datagram_qp(&(struct loop){.context = context, .pd = pd});
    return !(errno = ibv_attach_mcast(loop.qp, &gid, 0));
}

int main(int argc, char **argv)
{
    struct ibv_device_attr device;

    context = open_device();
    pd = ibv_alloc_pd(context);
    cq = ibv_create_cq(context, 1, NULL, NULL, 0);
    EXPECT(argc == 2 && pd && cq && !ibv_query_device(context, &device));

    const struct {
        const char *name;
        bool (*make)(int index);
        int limit;
    } kinds[] = {
        {"pd", make_pd, device.max_pd},     {"cq", make_cq, device.max_cq},
        {"mr", make_mr, device.max_mr},     {"mw", make_mw, device.max_mw},
        {"ah", make_ah, device.max_ah},     {"srq", make_srq, device.max_srq},
        {"qp", make_any_qp, device.max_qp}, {"group", make_group, device.max_mcast_grp},
    };

    for (size_t kind = 0; kind < sizeof(kinds) / sizeof(*kinds); kind++) {
        if (strcmp(argv[1], kinds[kind].name) != 0)
            continue;
        for (int i = 0; i < kinds[kind].limit; i++)
            EXPECT(kinds[kind].make(i));
        EXPECT(!kinds[kind].make(kinds[kind].limit) && errno == ENOMEM);
        _exit(0);
    }
    return 2;
}
