/* ibv_wr_flush for rdma-core 44, which lacks it: it builds an ATOMIC WRITE, and rewrites that entry
 * of the send ring as the rxe provider of later releases writes a FLUSH. */
#include <netinet/in.h> /* before the kernel's headers */

#include <infiniband/verbs.h>
#include <rdma/rdma_user_rxe.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define IBV_ACCESS_FLUSH_GLOBAL 0x100
#define IBV_QP_EX_WITH_FLUSH IBV_QP_EX_WITH_ATOMIC_WRITE
#define IBV_FLUSH_GLOBAL 1
#define IBV_FLUSH_RANGE 0
#define IBV_FLUSH_MR 1

static inline struct rxe_send_wqe *entry_with(uint64_t data)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned char *at, *end;
    char rights[5];

    while (maps && fscanf(maps, "%p-%p %4s%*[^\n]", (void **)&at, (void **)&end, rights) == 3) {
        for (; !strcmp(rights, "rw-s") && at < end; at += sizeof(data)) {
            if (memcmp(at, &data, sizeof(data)) != 0)
                continue;
            fclose(maps);
            memset(at, 0, sizeof(data));
            return (void *)(at - offsetof(struct rxe_send_wqe, dma.inline_data));
        }
    }
    abort();
}

static inline void ibv_wr_flush(struct ibv_qp_ex *qp, uint32_t rkey, uint64_t address,
                                size_t length, uint8_t type, uint8_t level)
{
    const uint64_t mark = 0x4853554c46212121;
    const struct {
        uint64_t address;
        uint32_t unused, rkey;
        uint8_t type, level;
    } fields = {address, 0, rkey, type, level};

    ibv_wr_atomic_write(qp, rkey, address, &mark);

    struct rxe_send_wqe *entry = entry_with(mark);

    entry->wr.opcode = 14;
    memcpy(&entry->wr.wr, &fields, sizeof(fields));
    entry->dma.length = entry->dma.resid = length;
}
