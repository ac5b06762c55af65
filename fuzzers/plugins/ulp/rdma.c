/* Granting memory to the peer for one exchange, and using what the peer has granted. */
#include "ulp/ulp.h"

struct roce_rdma_wr rf_ulp_rdma(enum roce_wr_opcode opcode, const struct roce_sge *sge,
                                const struct rf_ulp_remote *remote, struct roce_cqe *done)
{
    /* A WRITE is followed by a SEND, whose completion stands for both. */
    uint32_t flags = opcode == ROCE_WR_RDMA_READ ? ROCE_SEND_SIGNALED : 0;
    return (struct roce_rdma_wr){
        .wr = {.cqe = done, .sg_list = sge, .num_sge = 1, .opcode = opcode, .send_flags = flags},
        .remote_addr = remote->address,
        .rkey = remote->key};
}

static int map_pages(struct roce_mr *mr, const struct rf_ulp_remote *remote)
{
    uint64_t pages[RF_ULP_MAX_PAGES];
    struct roce_page_list list = {pages, 0, ROCE_MIN_PAGE_SIZE, remote->address, remote->length};
    uint64_t page = remote->address - remote->address % ROCE_MIN_PAGE_SIZE;
    for (; page < remote->address + remote->length && list.count < RF_ULP_MAX_PAGES;
         page += ROCE_MIN_PAGE_SIZE)
        pages[list.count++] = page;
    return roce_mr_map_pages(mr, &list);
}

void rf_ulp_region_register(struct rf_ulp_connection *connection, struct rf_ulp_region *region,
                            uint32_t access, struct rf_ulp_remote *remote)
{
    if (!rf_ulp_is_open(connection))
        return;
    if ((!region->mr && roce_mr_alloc(connection->host->pd, RF_ULP_MAX_PAGES, &region->mr)) ||
        map_pages(region->mr, remote)) {
        rf_ulp_fail(connection, RF_ULP_LOST, "a failed registration");
        return;
    }
    remote->key = roce_mr_advance_key(region->mr);
    region->valid = true;
    struct roce_reg_wr request = {.wr = {.cqe = &connection->sent, .opcode = ROCE_WR_REG_MR},
                                  .mr = region->mr,
                                  .key = remote->key,
                                  .access = access};
    rf_ulp_post(connection, &request.wr);
}

void rf_ulp_region_invalidate(struct rf_ulp_connection *connection, struct rf_ulp_region *region,
                              struct roce_cqe *done)
{
    struct roce_send_wr request = {.cqe = done,
                                   .opcode = ROCE_WR_LOCAL_INV,
                                   .send_flags = ROCE_SEND_SIGNALED,
                                   .invalidate_rkey = roce_mr_key(region->mr)};
    rf_ulp_post(connection, &request);
}

void rf_ulp_region_free(struct rf_ulp_host *host, struct rf_ulp_region *region)
{
    rf_ulp_expect_destroyed(host, region->mr ? roce_mr_deregister(region->mr) : 0);
    *region = (struct rf_ulp_region){0};
}
