/* The objects of one process, as it keeps them in a memfd. The daemon answers netlink from these
 * files, and `rocefuzz resources` finds them through /proc. So a stopped process is listed too, and
 * a dead one leaves nothing behind. */
#ifndef ROCE_EXEC_LISTING_H
#define ROCE_EXEC_LISTING_H

#include "exec/link/settings.h"

enum {
    ROCE_LISTING_VERSION = 2,
    ROCE_DEVICE_NAME_BYTES = 16,
};

/* A kind of object leaves at 0 what it lacks. */
struct roce_listed {
    uint32_t kind;   /* a roce_object_kind */
    uint32_t number; /* no other process of the address has it */
    uint32_t pd;
    uint32_t type;  /* of a QP; or the port space of an id */
    uint32_t state; /* of either */
    uint32_t qp_num;
    uint32_t remote_qp_num;
    uint32_t rq_psn;
    uint32_t sq_psn;
    uint16_t source_port;
    uint16_t destination_port;
    struct roce_gid source;
    struct roce_gid destination;
    uint32_t users;
    uint32_t key;
    uint64_t iova;
    uint64_t length; /* of a region or a CQ */
};

/* The process rewrites it in place, so a reader tries until the CRC is right. An older, longer
 * listing may follow it. The file is empty until the process has made an object. */
struct roce_listing {
    uint32_t crc; /* of all that follows */
    uint32_t version;
    uint32_t count;
    char network[ROCE_NETWORK_BYTES];
    char device[ROCE_DEVICE_NAME_BYTES];
    struct roce_listed rows[];
};

static inline size_t roce_listing_size(size_t count)
{
    return sizeof(struct roce_listing) + count * sizeof(struct roce_listed);
}

uint32_t roce_listing_crc(const struct roce_listing *listing);

/* Returns a copy that the caller frees, or NULL if the file holds no whole listing. */
struct roce_listing *roce_listing_read(int file);

#endif
