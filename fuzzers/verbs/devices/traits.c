/* The steps that shape the devices. They count only before the sides have started. */
#include "verbs/devices/devices.h"
#include "verbs/failures.h"
#include "verbs/story.h"

#include <rocefuzz/verbs.h>

#pragma weak rf_verbs_without

enum {
    LKEY_MASK = 1 << 30,
    LARGE_QP_NUMBER = 0xfd0011,
    LARGE_KEY = 0xfd0a01,
    NUMBERS_APART = 0x1000, /* from node to node */
    FEWEST_OBJECTS = 8,
    FIRST_FEATURE = 0x7a170000,
};

#define LINK_LOCAL_GIDS ROCE_GID_LINK_LOCAL | ROCE_GID_V1, ROCE_GID_LINK_LOCAL
#define IPV4_GIDS ROCE_GID_FIRST | ROCE_GID_V1, ROCE_GID_FIRST
#define IPV6_GIDS ROCE_GID_SECOND | ROCE_GID_V1, ROCE_GID_SECOND

/* clang-format off */
const char *const rf_vb_trait_names[RF_VB_TRAITS + 1] = {
    "undefined-fields", "exact-sizes", "sizes-as-mlx5", "sizes-as-rxe", "early-slots",
    "distinct-keys", "large-numbers", "unordered-data", "late-reads", "extra-events", "cleaned-cqs",
    "gids-as-linux-rxe", "gids-as-mlx5", "gids-ipv6-first", "gids-with-gap",
    "no-srq", "no-windows", "no-atomics", "no-uc",
};

static const char *const effects[RF_VB_TRAITS] = {
    [RF_VB_UNDEFINED_FIELDS] = ("leaves garbage in a completion's undefined fields, such as a "
                                "failed one's opcode or a send's byte_len"),
    [RF_VB_EXACT_SIZES] = "gives a QP no more receives, scatter entries or inline data than asked",
    [RF_VB_SIZES_AS_MLX5] = "rounds the queues of a QP up to a power of two",
    [RF_VB_SIZES_AS_RXE] = "rounds all queues up to one less than a power of two",
    [RF_VB_EARLY_SLOTS] = "frees a slot of a send queue before its completion is polled",
    [RF_VB_DISTINCT_KEYS] = "gives a region an lkey that is not its rkey",
    [RF_VB_LARGE_NUMBERS] = "uses all 24 bits of a QP number, and all 32 of a key",
    [RF_VB_UNORDERED_DATA] = "places the last bytes of a message before the others",
    [RF_VB_LATE_READS] = "fetches a READ's data after later requests have been executed",
    [RF_VB_EXTRA_EVENTS] = "gives an event for a CQ that is armed while it is not empty",
    [RF_VB_CLEANED_CQS] = "takes a destroyed QP's completions out of its CQs",
    [RF_VB_GIDS_AS_LINUX_RXE] = "has a link-local GID 0, and its IPv4 address as GID 1",
    [RF_VB_GIDS_AS_MLX5] = "has link-local GIDs 0 and 1, and its IPv4 address as GIDs 2 and 3",
    [RF_VB_GIDS_IPV6_FIRST] = "has its IPv6 address as GIDs 2 and 3, and its IPv4 address after that",
    [RF_VB_GIDS_WITH_GAP] = "has empty GIDs 2 and 3, and its addresses after those",
    [RF_VB_NO_SRQ] = "has no SRQs",
    [RF_VB_NO_WINDOWS] = "has no memory windows",
    [RF_VB_NO_ATOMICS] = "has no atomics",
    [RF_VB_NO_UC] = "has no UC QPs",
};

/* From RF_VB_GIDS_AS_LINUX_RXE on. */
static const struct roce_gid_table gid_tables[] = {
    {{ROCE_GID_LINK_LOCAL, ROCE_GID_FIRST, ROCE_GID_SECOND}},
    {{LINK_LOCAL_GIDS, IPV4_GIDS, IPV6_GIDS}},
    {{LINK_LOCAL_GIDS, IPV6_GIDS, IPV4_GIDS}},
    {{LINK_LOCAL_GIDS, ROCE_GID_EMPTY, ROCE_GID_EMPTY, IPV4_GIDS, IPV6_GIDS}},
};

const char *const rf_vb_limit_names[RF_VB_LIMITS + 1] = {
    "mtu", "max_qp_wr", "max_srq_wr", "max_cqe", "max_sge", "max_sge_rd", "max_inline_data",
    "max_qp_rd_atom", "max_qp", "max_cq", "max_mr", "max_pd", "max_ah", "max_srq", "max_mw",
};
/* clang-format on */

const char *const rf_vb_whose_names[] = {"all", "clients", "server", NULL};

bool rf_vb_does_without(unsigned kinds)
{
    return &rf_verbs_without && (rf_verbs_without & kinds);
}

static void give_trait(struct rf_vb_side *side, enum rf_vb_trait trait, uint64_t seed)
{
    struct roce_profile *profile = &side->profile;
    struct rf_run *run = side->world->run;

    switch (trait) {
    case RF_VB_UNDEFINED_FIELDS:
        profile->garbage = 1 + seed;
        break;
    case RF_VB_EXACT_SIZES:
        profile->rounding = ROCE_ROUND_NOTHING;
        break;
    case RF_VB_SIZES_AS_MLX5:
        profile->rounding = ROCE_ROUND_AS_MLX5;
        break;
    case RF_VB_SIZES_AS_RXE:
        profile->rounding = ROCE_ROUND_AS_RXE;
        break;
    case RF_VB_DISTINCT_KEYS:
        profile->lkey_mask = LKEY_MASK;
        break;
    case RF_VB_LARGE_NUMBERS:
        rf_sim_next_number(run, side->node, ROCE_NUMBER_QP,
                           LARGE_QP_NUMBER + side->node * NUMBERS_APART);
        rf_sim_next_number(run, side->node, ROCE_NUMBER_KEY,
                           LARGE_KEY + side->node * NUMBERS_APART);
        break;
    case RF_VB_UNORDERED_DATA:
        rf_vb_place_out_of_order(side);
        break;
    case RF_VB_GIDS_AS_LINUX_RXE:
    case RF_VB_GIDS_AS_MLX5:
    case RF_VB_GIDS_IPV6_FIRST:
    case RF_VB_GIDS_WITH_GAP:
        profile->gids = gid_tables[trait - RF_VB_GIDS_AS_LINUX_RXE];
        break;
    case RF_VB_NO_SRQ:
    case RF_VB_NO_WINDOWS:
        profile->limits[trait == RF_VB_NO_SRQ ? ROCE_LIMIT_SRQ : ROCE_LIMIT_MW] = 0;
        break;
    default:
        profile->frees_slots_early |= trait == RF_VB_EARLY_SLOTS;
        profile->reads_late |= trait == RF_VB_LATE_READS;
        profile->notifies_on_arming |= trait == RF_VB_EXTRA_EVENTS;
        profile->cleans_cqs |= trait == RF_VB_CLEANED_CQS;
        profile->lacks_atomics |= trait == RF_VB_NO_ATOMICS;
        profile->lacks_uc |= trait == RF_VB_NO_UC;
    }
}

void rf_vb_choose_trait(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_world *world = state;
    enum rf_vb_trait trait = step->arguments[0];
    bool lacks = trait >= RF_VB_NO_SRQ && trait <= RF_VB_NO_UC;
    bool moves_gids = trait >= RF_VB_GIDS_AS_LINUX_RXE && trait <= RF_VB_GIDS_WITH_GAP;

    if (world->started || (lacks && rf_vb_does_without(RF_VERBS_FAILED_CALLS)) ||
        (moves_gids && world->sides->profile.infiniband))
        return;
    RF_VB_EACH_SIDE (side, world)
        give_trait(side, trait, step->arguments[1]);
    rf_vb_tell_fault(&world->sides[RF_VB_SERVER], "its device, like all others, %s",
                     effects[trait]);
    rf_feature(run, FIRST_FEATURE + trait);
    /* Code may refuse to run on such a device. It has no right to fail on one of the others. */
    if (lacks || moves_gids)
        rf_vb_note_fault(world);
}

uint32_t rf_vb_least(unsigned limit)
{
    static const uint32_t least[RF_VB_LIMITS] = {
        [RF_VB_MTU] = 1024,           [1 + ROCE_LIMIT_QP_WR] = 512, [1 + ROCE_LIMIT_SRQ_WR] = 512,
        [1 + ROCE_LIMIT_CQE] = 1024,  [1 + ROCE_LIMIT_SGE] = 2,     [1 + ROCE_LIMIT_SGE_RD] = 1,
        [1 + ROCE_LIMIT_RD_ATOM] = 1,
    };

    return limit >= 1 + ROCE_LIMIT_QP ? FEWEST_OBJECTS : least[limit];
}

/* Returns whether the limit was higher. An MTU is rounded down. */
static bool lower(struct rf_vb_side *side, unsigned limit, uint32_t *value)
{
    struct roce_profile *profile = &side->profile;
    enum roce_mtu before = profile->mtu ? profile->mtu : ROCE_MTU_4096;

    if (limit != RF_VB_MTU) {
        if (*value >= profile->limits[limit - 1])
            return false;
        profile->limits[limit - 1] = *value;
        return true;
    }
    for (profile->mtu = before; roce_mtu_bytes(profile->mtu) > *value;)
        profile->mtu--;
    roce_uverbs_set_profile(side->uverbs, profile);
    *value = roce_mtu_bytes(profile->mtu);
    return profile->mtu != before;
}

void rf_vb_choose_limit(struct rf_run *run, void *state, const struct rf_step *step)
{
    struct rf_vb_world *world = state;
    unsigned limit = step->arguments[0];
    uint32_t least = rf_vb_least(limit);
    enum rf_vb_whose whose = step->arguments[2];

    /* The CM rejects a client whose MTU is larger than the server's. */
    if (limit == RF_VB_MTU && whose == RF_VB_OF_SERVER && rf_vb_does_without(RF_VERBS_CM_ERRORS))
        whose = RF_VB_OF_ALL;
    RF_VB_EACH_SIDE (side, world) {
        uint32_t value = step->arguments[1] > least ? step->arguments[1] : least;
        bool spared = whose == (side->node == RF_VB_SERVER ? RF_VB_OF_CLIENTS : RF_VB_OF_SERVER);

        if (world->started || side->ended || spared || !lower(side, limit, &value))
            continue;
        rf_vb_tell_fault(side, "its device's %s is %u", rf_vb_limit_names[limit], value);
        rf_feature(run, FIRST_FEATURE + RF_VB_TRAITS + limit);
        rf_vb_note_fault(world);
    }
}
