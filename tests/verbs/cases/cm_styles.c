/* Correct code on librdmacm's blocking calls. The example has the style with events. */
#include "cases.h"

enum {
    GRH_BYTES = 40,
};

static struct rdma_cm_id *make_endpoint(bool server, enum rdma_port_space space)
{
    const struct rdma_addrinfo hints = {.ai_flags = server ? RAI_PASSIVE : 0,
                                        .ai_port_space = space,
                                        .ai_qp_type =
                                            space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC};
    struct ibv_qp_init_attr attr = {.cap = {1, 1, 1, 1, 0}, .sq_sig_all = 1};
    struct rdma_addrinfo *found;
    struct rdma_cm_id *id;

    MUST(!rdma_getaddrinfo(RF_VERBS_SERVER_ADDRESS, "7471", &hints, &found));
    MUST(!rdma_create_ep(&id, found, NULL, &attr));
    rdma_freeaddrinfo(found);
    MUST(!server || !rdma_listen(id, 0));
    meet();
    return id;
}

static void endpoints(bool server)
{
    struct rdma_cm_id *first = make_endpoint(server, RDMA_PS_TCP);
    struct rdma_cm_id *id = first;
    char messages[2][8] = {"hello", ""};
    struct ibv_wc wc;

    MUST(!server || !rdma_get_request(first, &id));

    struct ibv_mr *mr = rdma_reg_msgs(id, messages, sizeof(messages));

    MUST(mr && !rdma_post_recv(id, NULL, messages[1], sizeof(messages[1]), mr));
    MUST(!(server ? rdma_accept(id, NULL) : rdma_connect(id, NULL)));
    MUST(!rdma_post_send(id, NULL, messages[0], sizeof(messages[0]), mr, 0));
    MUST(rdma_get_send_comp(id, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
    MUST(rdma_get_recv_comp(id, &wc) == 1 && strcmp(messages[1], "hello") == 0);
    meet();
    MUST(!rdma_disconnect(id) && !rdma_dereg_mr(mr));
    rdma_destroy_ep(id);
    if (server)
        rdma_destroy_ep(first);
}

static void datagrams(bool server)
{
    struct rdma_cm_id *first = make_endpoint(server, RDMA_PS_UDP);
    struct rdma_cm_id *id = first;
    char message[GRH_BYTES + 8] = "hello";
    struct ibv_wc wc;

    MUST(!server || !rdma_get_request(first, &id));

    struct ibv_mr *mr = rdma_reg_msgs(id, message, sizeof(message));

    if (server) {
        MUST(!rdma_post_recv(id, NULL, message, sizeof(message), mr) && !rdma_accept(id, NULL));
        MUST(rdma_get_recv_comp(id, &wc) == 1 && strcmp(message + GRH_BYTES, "hello") == 0);
    } else {
        MUST(!rdma_connect(id, NULL));

        struct ibv_ah *ah = ibv_create_ah(id->pd, &id->event->param.ud.ah_attr);

        MUST(!rdma_post_ud_send(id, NULL, message, 8, mr, 0, ah, id->event->param.ud.qp_num));
        MUST(rdma_get_send_comp(id, &wc) == 1 && !wc.status && !ibv_destroy_ah(ah));
    }
    MUST(!rdma_dereg_mr(mr));
    rdma_destroy_ep(id);
    if (server)
        rdma_destroy_ep(first);
}

const struct verbs_case cm_styles[] = {
    {"endpoints", endpoints},
    {"datagrams", datagrams},
    {NULL, NULL},
};
