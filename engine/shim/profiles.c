#include "shim/profiles.h"

#include <limits.h>
#include <net/if.h>
#include <string.h>

enum {
    MANY = 1 << 19, /* memory is the real limit */
    /* A ring has one slot more than it holds, so these are below the engine's limits. */
    LONGEST_QUEUE = (1 << 16) - 1,
    LONGEST_CQ = (1 << 20) - 1,

    WIDTH_1X = 1,
    WIDTH_4X = 2,
    SPEED_10_GBPS = 8,
    SPEED_25_GBPS = 32,

    LAST_WORD_AT = 12, /* in a GID */
    LID_AT = 14,
    LID_MASK = 0x7fff,
};

/* A ConnectX-5. It has more room for inline data, and longer CQs, than the engine. */
#define CONNECTX_5                                                                                 \
    .device_name = "mlx5_0", .firmware = "16.35.2000", .vendor_id = 0x02c9, .part_id = 4119,       \
    .completion_vectors = 8,                                                                       \
    .limits = {[ROCE_LIMIT_QP_WR] = 32768,    [ROCE_LIMIT_SRQ_WR] = 32767,                         \
               [ROCE_LIMIT_CQE] = LONGEST_CQ, [ROCE_LIMIT_SGE] = 30,                               \
               [ROCE_LIMIT_SGE_RD] = 30,      [ROCE_LIMIT_INLINE_DATA] = ROCE_MAX_INLINE,          \
               [ROCE_LIMIT_RD_ATOM] = 16,     [ROCE_LIMIT_QP] = LONGEST_QUEUE,                     \
               [ROCE_LIMIT_CQ] = MANY,        [ROCE_LIMIT_MR] = MANY,                              \
               [ROCE_LIMIT_PD] = MANY,        [ROCE_LIMIT_AH] = MANY,                              \
               [ROCE_LIMIT_SRQ] = MANY,       [ROCE_LIMIT_MW] = MANY},                             \
    .rounding = ROCE_ROUND_AS_MLX5, .fills_as_mlx5 = true, .width = WIDTH_4X,                      \
    .speed = SPEED_25_GBPS, .rate = "100 Gb/sec (4X EDR)"

/* clang-format off */
const struct roce_profile roce_profiles[ROCE_PROFILES] = {
    [ROCE_PROFILE_RXE] = {
        .name = "rxe", .device_name = "rxe0", .firmware = "0.0.0", .vendor_id = 0xffffff,
        .completion_vectors = 1,
        .limits = {[ROCE_LIMIT_QP_WR] = LONGEST_QUEUE,  [ROCE_LIMIT_SRQ_WR] = LONGEST_QUEUE,
                   [ROCE_LIMIT_CQE] = LONGEST_CQ,       [ROCE_LIMIT_SGE] = ROCE_MAX_SGE,
                   [ROCE_LIMIT_SGE_RD] = ROCE_MAX_SGE,  [ROCE_LIMIT_INLINE_DATA] = ROCE_MAX_INLINE,
                   [ROCE_LIMIT_RD_ATOM] = ROCE_MAX_RD_ATOMIC, [ROCE_LIMIT_QP] = LONGEST_QUEUE,
                   [ROCE_LIMIT_CQ] = MANY,              [ROCE_LIMIT_MR] = MANY,
                   [ROCE_LIMIT_PD] = MANY,              [ROCE_LIMIT_AH] = MANY,
                   [ROCE_LIMIT_SRQ] = MANY,             [ROCE_LIMIT_MW] = MANY},
        .gids = {{ROCE_GID_FIRST, ROCE_GID_SECOND}},
        .width = WIDTH_1X, .speed = SPEED_10_GBPS, .rate = "10 Gb/sec (1X FDR10)",
    },
    [ROCE_PROFILE_MLX5] = {
        .name = "mlx5", CONNECTX_5,
        .gids = {{ROCE_GID_LINK_LOCAL | ROCE_GID_V1, ROCE_GID_LINK_LOCAL,
                  ROCE_GID_FIRST | ROCE_GID_V1,      ROCE_GID_FIRST,
                  ROCE_GID_SECOND | ROCE_GID_V1,     ROCE_GID_SECOND}},
    },
    [ROCE_PROFILE_IB] = {
        .name = "ib", CONNECTX_5, .interface = "ib0", .infiniband = true,
        .gids = {{ROCE_GID_LINK_LOCAL | ROCE_GID_V1}},
    },
};
/* clang-format on */

static const struct roce_gid link_local = {{0xfe, 0x80, [8] = 0x02, 0x00, 0x5e, 0xfe}};

const struct roce_profile *roce_profile_find(const char *name)
{
    for (size_t i = 0; i < ROCE_PROFILES; i++) {
        if (!name || !*name || strcmp(name, roce_profiles[i].name) == 0)
            return &roce_profiles[i];
    }
    return NULL;
}

bool roce_is_interface_name(const char *name)
{
    return *name && strlen(name) < IF_NAMESIZE && !strpbrk(name, "/: \t\n\v\f\r") &&
           strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

struct roce_gid roce_profile_gid(const struct roce_profile *profile,
                                 const struct roce_device_attr *device, unsigned index)
{
    const struct roce_gid *addresses = device->gids;
    unsigned address = index < ROCE_MAX_GIDS ? profile->gids.entries[index] & ~ROCE_GID_V1 : 0;

    if (address == ROCE_GID_LINK_LOCAL)
        return roce_link_local_gid_of(&addresses[0]);
    if (address == ROCE_GID_FIRST)
        return addresses[0];
    /* Programs for Linux's rxe expect the address at index 1, so only there may it come again. */
    if (address == ROCE_GID_SECOND && (index == 1 || !roce_gid_equal(&addresses[0], &addresses[1])))
        return addresses[1];
    return (struct roce_gid){0};
}

uint16_t roce_lid_of(const struct roce_gid *address)
{
    uint16_t lid = (address->raw[LID_AT] << CHAR_BIT | address->raw[LID_AT + 1]) & LID_MASK;

    return lid ? lid : LID_MASK + 1;
}

struct roce_gid roce_address_of_lid(const struct roce_gid *own, uint16_t lid)
{
    struct roce_gid address = *own;

    address.raw[LID_AT] &= ~(LID_MASK >> CHAR_BIT);
    address.raw[LID_AT] |= (lid & LID_MASK) >> CHAR_BIT;
    address.raw[LID_AT + 1] = (uint8_t)lid;
    return address;
}

static struct roce_gid with_last_word(struct roce_gid start, const struct roce_gid *end)
{
    memcpy(start.raw + LAST_WORD_AT, end->raw + LAST_WORD_AT, sizeof(start.raw) - LAST_WORD_AT);
    return start;
}

struct roce_gid roce_link_local_gid_of(const struct roce_gid *address)
{
    return with_last_word(link_local, address);
}

bool roce_is_link_local(const struct roce_gid *gid)
{
    return gid->raw[0] == link_local.raw[0] && gid->raw[1] == link_local.raw[1];
}

struct roce_gid roce_address_of_link_local(const struct roce_gid *own, const struct roce_gid *gid)
{
    return with_last_word(*own, gid);
}
