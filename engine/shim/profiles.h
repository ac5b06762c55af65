/* What sets one kind of device apart from another, as far as a program can tell. */
#ifndef ROCE_SHIM_PROFILES_H
#define ROCE_SHIM_PROFILES_H

#include <roce/engine.h>

/* The variables that choose a profile, and the name of the network interface. */
#define ROCE_PROFILE_VARIABLE "ROCEFUZZ_DEVICE_PROFILE"
#define ROCE_INTERFACE_VARIABLE "ROCEFUZZ_INTERFACE"

/* An entry of the GID table. The engine's device has two addresses, which may be the same. */
enum {
    ROCE_GID_EMPTY,
    ROCE_GID_LINK_LOCAL, /* stands for the first address */
    ROCE_GID_FIRST,
    ROCE_GID_SECOND,
    /* Added to one of those: its type is "IB/RoCE v1". The packets are RoCE v2 all the same. */
    ROCE_GID_V1 = 4,
};

struct roce_gid_table {
    uint8_t entries[ROCE_MAX_GIDS];
};

/* The names are those of ibv_query_device. */
enum roce_limit {
    ROCE_LIMIT_QP_WR,
    ROCE_LIMIT_SRQ_WR,
    ROCE_LIMIT_CQE,
    ROCE_LIMIT_SGE,
    ROCE_LIMIT_SGE_RD,
    ROCE_LIMIT_INLINE_DATA,
    ROCE_LIMIT_RD_ATOM,
    ROCE_LIMIT_QP,
    ROCE_LIMIT_CQ,
    ROCE_LIMIT_MR,
    ROCE_LIMIT_PD,
    ROCE_LIMIT_AH,
    ROCE_LIMIT_SRQ,
    ROCE_LIMIT_MW,
    ROCE_LIMITS,
};

/* How the size of a queue is rounded up. */
enum roce_rounding {
    ROCE_ROUND_USUAL, /* as rxe does; but on a strict device, send queues and CQs are exact */
    ROCE_ROUND_NOTHING,
    ROCE_ROUND_AS_RXE,  /* to one less than a power of two */
    ROCE_ROUND_AS_MLX5, /* CQs and SRQs so too, and the queues of a QP to a power of two */
};

struct roce_profile {
    const char *name;
    const char *device_name;
    const char *interface; /* NULL leaves its name to the host */
    const char *firmware;
    uint32_t vendor_id;
    uint32_t part_id;
    uint32_t completion_vectors;
    uint32_t limits[ROCE_LIMITS];
    enum roce_rounding rounding;
    bool fills_as_mlx5; /* the fields of a completion */

    bool infiniband; /* the port has a LID, by which alone a peer can be addressed */
    struct roce_gid_table gids;
    uint8_t width; /* as ibv_query_port gives them */
    uint8_t speed;
    const char *rate;

    /* No profile of the table has what follows. A fuzzer's program may choose it. */
    enum roce_mtu mtu;  /* if it is not 0, and below the link's */
    uint32_t lkey_mask; /* by which a region's lkey differs from its rkey */
    uint64_t garbage;   /* if it is not 0: the seed of what a completion's undefined fields hold */
    bool lacks_atomics;
    bool lacks_uc;
    bool reads_late;         /* see <internal/late_reads.h> */
    bool notifies_on_arming; /* a CQ that is not empty */
    bool frees_slots_early;  /* of a send queue, before their completions are polled */
    bool cleans_cqs;         /* of the completions of a QP that is destroyed */
};

enum {
    ROCE_PROFILE_RXE, /* the default */
    ROCE_PROFILE_MLX5,
    ROCE_PROFILE_IB,
    ROCE_PROFILES,
};

extern const struct roce_profile roce_profiles[ROCE_PROFILES];

/* The profile of this name, or the default for NULL and ""; or NULL. */
const struct roce_profile *roce_profile_find(const char *name);
/* Whether Linux would take it as the name of a network interface. */
bool roce_is_interface_name(const char *name);

/* An entry of the GID table, which is all zeroes if it is empty. */
struct roce_gid roce_profile_gid(const struct roce_profile *profile,
                                 const struct roce_device_attr *device, unsigned index);

/* Nothing hands out LIDs and link-local GIDs, so each is made from the end of an IP address: a LID
 * from its last 15 bits, and a GID from its last 32. The rest of a peer's address is as our own. */
uint16_t roce_lid_of(const struct roce_gid *address);
struct roce_gid roce_link_local_gid_of(const struct roce_gid *address);
bool roce_is_link_local(const struct roce_gid *gid);
struct roce_gid roce_address_of_lid(const struct roce_gid *own, uint16_t lid);
struct roce_gid roce_address_of_link_local(const struct roce_gid *own, const struct roce_gid *gid);

#endif
