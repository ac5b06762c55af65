/* The only way from a key to application memory. Nothing here yields. */
#ifndef ROCE_OBJECTS_ACCESS_H
#define ROCE_OBJECTS_ACCESS_H

#include "objects/mr.h"

/* A range that a key has been found to grant. It holds a reference to its region. */
struct roce_span {
    struct roce_mr *mr;
    uint64_t iova;
    struct roce_memory_access who;
};

/* Checks a peer's access through a QP: the key, its state, PD and QP, the rights and the range. The
 * caller closes a span that was opened. */
ROCE_MUST_USE bool roce_span_open_remote(struct roce_span *span, const struct roce_qp *qp,
                                         uint32_t rkey, uint64_t iova, uint64_t length,
                                         uint32_t access);
void roce_span_close(struct roce_span *span);

/* Copy the first `length` bytes of the span. They return false if the host has no memory there. */
ROCE_MUST_USE bool roce_span_read(const struct roce_span *span, void *bytes, uint32_t length);
ROCE_MUST_USE bool roce_span_write(const struct roce_span *span, const void *bytes,
                                   uint32_t length);

/* The same checks without a range, for an access to a whole region. */
bool roce_rkey_grants(const struct roce_qp *qp, uint32_t rkey, uint32_t access);

/* The scatter list of a request, and whose it is. */
struct roce_sg_list {
    const struct roce_qp *qp;
    const struct roce_pd *pd; /* NULL if the addresses are the engine's own pointers, as on QP1 */
    uint64_t wr_id;
    const struct roce_sge *entries;
    uint32_t count;
};

uint64_t roce_sg_length(const struct roce_sge *entries, uint32_t count);

/* Copy bytes from or to an offset in the list, which must be long enough. They return false at the
 * first entry whose key does not grant that part, or where the host has no memory. */
ROCE_MUST_USE bool roce_gather(const struct roce_sg_list *list, uint64_t offset, void *bytes,
                               uint32_t length);
ROCE_MUST_USE bool roce_scatter(const struct roce_sg_list *list, uint64_t offset, const void *bytes,
                                uint32_t length);

/* Frees a fast-registered region or a type 2 window, for a request of the QP or of its peer.
 * Returns false, having changed nothing, for any other key. */
ROCE_MUST_USE bool roce_invalidate(const struct roce_qp *qp, uint32_t key, bool remote);

#endif
