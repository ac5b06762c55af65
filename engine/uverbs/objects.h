/* The kinds of object, as far as the files of this layer share them. */
#ifndef ROCE_UVERBS_OBJECTS_H
#define ROCE_UVERBS_OBJECTS_H

#include "uverbs/command.h"

/* The access flags that say how to map a region, and grant nothing. */
enum {
    ROCE_UV_ON_DEMAND = 1 << 6,
    /* Huge pages, and the range of flags (such as relaxed ordering) that a device may ignore. */
    ROCE_UV_ACCESS_HINTS = 1 << 7 | 0x3ff << 20,
};

extern const struct roce_uv_type roce_uv_pd_type, roce_uv_mr_type, roce_uv_mw_type, roce_uv_ah_type,
    roce_uv_cq_type, roce_uv_srq_type, roce_uv_qp_type, roce_uv_id_type;

struct roce_uv_cq {
    struct roce_uv_object object;
    struct roce_uv_ring ring;
    struct roce_uv_file *channel;
    struct roce_list changed;
    uint32_t size;
    bool notify; /* once the ring has the completion */
    bool overrun;

    /* Only on a strict device: the completions before and in the ring, and the arming. */
    struct roce_list held;
    struct roce_list shown;
    bool armed;
    bool solicited_only;
};

/* What a request's buffers held when it was posted, or when its message had arrived. */
struct roce_uv_checksum {
    uint64_t write_count;
    uint32_t digest;
    bool valid;
};

/* The first scatter entries of a receive. */
struct roce_uv_message {
    uint64_t wr_id;
    struct roce_sge list[ROCE_UV_CHECKED_ENTRIES];
    struct roce_uv_checksum checksum;
};

/* A request that found the send queue full, since when none was posted. */
struct roce_uv_refusal {
    const char *call; /* NULL if there is none */
    uint64_t wr_id;
    uint64_t waits;
    bool retries; /* the application has once posted such a request again */
};

struct roce_uv_receives {
    struct roce_uv_ring ring;
    uint32_t size;
    uint32_t max_sge;
    bool refilling;
};

struct roce_uv_srq {
    struct roce_uv_object object;
    struct roce_uv_receives queue;
};

struct roce_uv_qp {
    struct roce_uv_object object;
    enum roce_qp_type type;
    enum roce_qp_state state;
    uint8_t path_mig_state;
    struct roce_qp_cap cap;
    struct ib_uverbs_qp_dest destination; /* as the application gave it */
    uint32_t peer;                        /* its number */
    struct roce_uv_ring sends;
    struct roce_uv_receives receives; /* unused with an SRQ */
    struct roce_uv_srq *srq;
    struct roce_list groups;
    struct roce_list changed;
    uint32_t retired; /* counts of send requests since the last reset */
    uint32_t released;
    uint32_t resets;
    uint64_t write_count; /* the layer's, after the last write for this QP */
    struct roce_uv_checksum
        *checksums; /* one for each slot of the send ring; NULL without the checks */
    struct roce_uv_message arriving; /* only on a strict device */
    struct roce_uv_refusal refusal;
};

static inline bool roce_uv_is_strict(const struct roce_uverbs *uverbs)
{
    return uverbs->host.hold != NULL;
}

/* Whether a request keeps its slot until its completion, or a later one, is polled. */
static inline bool roce_uv_sends_await_poll(const struct roce_uverbs *uverbs)
{
    return roce_uv_is_strict(uverbs) && !uverbs->profile->frees_slots_early;
}

static inline bool roce_uv_receives_await_poll(const struct roce_uv_qp *qp)
{
    const struct roce_uverbs *uverbs = qp->object.file->uverbs;

    return !qp->srq && roce_uv_sends_await_poll(uverbs) &&
           uverbs->profile->rounding == ROCE_ROUND_NOTHING;
}

static inline uint32_t roce_uv_limit(const struct roce_uverbs *uverbs, enum roce_limit limit)
{
    return uverbs->profile->limits[limit];
}

/* The room in a slot of the send ring, for scatter entries or inline data. */
static inline uint32_t roce_uv_list_bytes(const struct roce_qp_cap *cap)
{
    uint32_t list = cap->max_send_sge * sizeof(struct rxe_sge);

    return list > cap->max_inline_data ? list : cap->max_inline_data;
}

/* From an lkey of the application's to the engine's key, or back. */
static inline uint32_t roce_uv_lkey(const struct roce_uverbs *uverbs, uint32_t key)
{
    return key ^ uverbs->profile->lkey_mask;
}

enum roce_uv_queue {
    ROCE_UV_SEND_QUEUE,
    ROCE_UV_RECEIVE_QUEUE,
    ROCE_UV_SHARED_QUEUE,
    ROCE_UV_COMPLETION_QUEUE,
};

/* How many entries a queue gets for which `wanted` were asked. Fails with -EINVAL beyond the limit.
 */
ROCE_MUST_USE int roce_uv_queue_size(const struct roce_uverbs *uverbs, enum roce_uv_queue queue,
                                     uint32_t wanted, uint32_t *size);

/* Fills in the region and the address of a scatter entry; false unless its key covers it. */
bool roce_uv_translate(const struct roce_uv_file *file, const struct roce_sge *entry,
                       struct roce_memory_access *access);

/* The engine's region or window that has this key's index, if it is the file's; or NULL. */
void *roce_uv_find_key(const struct roce_uv_file *file, const struct roce_uv_type *type,
                       uint32_t key);

/* addresses.c: between the addresses that the profile shows, and the engine's. The first fails with
 * -EINVAL for another port, an empty GID, or a RoCE address that is not global. */
ROCE_MUST_USE int roce_uv_address_in(const struct roce_uverbs *uverbs,
                                     const struct ib_uverbs_ah_attr *in, struct roce_ah_attr *attr);
struct ib_uverbs_ah_attr roce_uv_address_out(const struct roce_uverbs *uverbs,
                                             const struct roce_ah_attr *attr);
struct roce_gid roce_uv_gid_out(const struct roce_uverbs *uverbs, const struct roce_gid *address);
uint16_t roce_uv_lid_out(const struct roce_uverbs *uverbs, const struct roce_gid *address);

/* completion.c */
struct ib_uverbs_wc roce_uv_cq_entry(const struct roce_wc *wc);

void roce_uv_cq_changed(struct roce_uv_cq *cq);
void roce_uv_cq_publish(struct roce_uv_cq *cq);
/* Puts a completion in the ring, or loses it and returns false. */
bool roce_uv_cq_show(struct roce_uv_cq *cq, struct roce_uv_qp *qp,
                     const struct ib_uverbs_wc *entry);

/* strict.c: takes a copy of the engine's completion; shows those that are not held; frees all. */
void roce_uv_strict_collect(struct roce_uv_cq *cq, const struct roce_event *event);
void roce_uv_strict_publish(struct roce_uv_cq *cq);
void roce_uv_strict_clear(struct roce_uv_cq *cq);
/* Takes the completions of QPs that are gone out of the ring. */
void roce_uv_strict_clean(struct roce_uv_cq *cq);

/* checksums.c. The first is for the request that the send ring gives next. */
void roce_uv_watch_post(struct roce_uv_qp *qp);
void roce_uv_verify_source(const struct roce_uv_qp *qp, uint32_t sequence);
/* The QP takes the oldest receive that its ring holds; that completes; the completion is polled. */
void roce_uv_watch_receive(struct roce_uv_qp *qp);
struct roce_uv_message roce_uv_checksum_message(const struct roce_uv_qp *qp,
                                                const struct roce_wc *wc);
void roce_uv_check_message(const struct roce_uv_qp *qp, const struct roce_uv_message *message);

/* rewrite.c: posts a request as the host wants it. `ah` is that of a datagram. */
ROCE_MUST_USE int roce_uv_post(struct roce_uv_qp *qp, struct roce_send_wr *wr,
                               const struct roce_ah *ah);
/* Lets the host replace the private data. */
void roce_uv_rewrite_private_data(const struct roce_uverbs *uverbs, const struct roce_cm_id *id,
                                  enum roce_uverbs_carrier carrier, struct roce_cm_param *param);

/* misuse.c */
__attribute__((format(printf, 3, 4))) void roce_uv_report(const struct roce_uv_object *object,
                                                          enum roce_misuse misuse,
                                                          const char *format, ...);
/* The application gives the QP up, by the named call. */
void roce_uv_check_refusal(struct roce_uv_qp *qp, const char *call);
void roce_uv_report_overrun(const struct roce_uv_cq *cq);

/* Fails with the host's error. */
ROCE_MUST_USE int roce_uv_receives_create(const struct roce_uv_file *file, uint32_t size,
                                          uint32_t max_sge, struct roce_uv_receives *queue);

/* Moves it to the error state, and tells the application, unless it is there already. */
void roce_uv_qp_break(struct roce_uv_qp *qp);
/* Frees the slots of the send requests that have retired. */
void roce_uv_qp_publish(struct roce_uv_qp *qp);
/* Frees those of the first `count` requests since the last reset. */
void roce_uv_qp_release(struct roce_uv_qp *qp, uint32_t count);

/* Fails with -EINVAL unless the family is IPv4 or IPv6. */
ROCE_MUST_USE int roce_uv_sockaddr_in(const struct sockaddr_in6 *in,
                                      struct roce_cm_address *address);

#endif
