/* Names that all of libroce's headers share.
 *
 * A call that can fail returns 0 or a negative errno, and a failed call changes nothing. An engine
 * and its objects are for one thread at a time.
 *
 * The layout of every struct that a caller allocates is fixed: later releases add calls, flags and
 * enum values instead. Only struct roce_host, which has a version, and what the engine merely shows
 * (events) may grow at their end. */
#ifndef ROCE_TYPES_H
#define ROCE_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define ROCE_MUST_USE __attribute__((warn_unused_result))

/* The struct that embeds *pointer as its member. */
#define ROCE_CONTAINER_OF(pointer, type, member)                                                   \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

struct roce_engine;
struct roce_device;
struct roce_packet;
struct roce_pd;
struct roce_mr;
struct roce_mw;
struct roce_ah;
struct roce_cq;
struct roce_srq;
struct roce_qp;
struct roce_cm_id;

/* An IPv6 address, or an IPv4 address as ::ffff:a.b.c.d. */
struct roce_gid {
    uint8_t raw[16];
};

enum roce_mtu {
    ROCE_MTU_256 = 1,
    ROCE_MTU_512,
    ROCE_MTU_1024,
    ROCE_MTU_2048,
    ROCE_MTU_4096,
};

enum roce_object_kind {
    ROCE_OBJECT_DEVICE,
    ROCE_OBJECT_PD,
    ROCE_OBJECT_MR,
    ROCE_OBJECT_MW,
    ROCE_OBJECT_AH,
    ROCE_OBJECT_CQ,
    ROCE_OBJECT_SRQ,
    ROCE_OBJECT_QP,
    ROCE_OBJECT_CM_ID,
    ROCE_OBJECT_CM_CONNECTION,
    ROCE_OBJECT_CM_RESOLUTION,
    ROCE_OBJECT_PACKET,
};

/* The serial number of a device, PD, MR, MW, AH, CQ, SRQ, QP or CM id: never 0, and not used
 * again until the engine has made 2^32 objects. Events name objects by it. NULL gives 0. */
uint32_t roce_handle(const void *object);

/* The GID of an IPv4 address, which is given in host byte order. */
struct roce_gid roce_gid_from_ipv4(uint32_t address);
bool roce_gid_is_ipv4(const struct roce_gid *gid);
bool roce_gid_is_multicast(const struct roce_gid *gid);
/* Whether it is :: or 0.0.0.0. */
bool roce_gid_is_any(const struct roce_gid *gid);
bool roce_gid_equal(const struct roce_gid *a, const struct roce_gid *b);

/* The payload bytes of a full packet. mtu must be one of the enum's values. */
static inline uint32_t roce_mtu_bytes(enum roce_mtu mtu)
{
    return 128U << mtu;
}

#endif
