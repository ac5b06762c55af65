/* The numbers of QPs, keys, CM ids and ports. */
#include "base/core.h"

/* Where the engine counts when the host leaves the choice to it. */
static const struct {
    uint32_t first;
    uint32_t count;
} ranges[ROCE_NUMBER_KINDS] = {
    [ROCE_NUMBER_QP] = {0x11, ROCE_MULTICAST_QPN - 0x11},
    [ROCE_NUMBER_KEY] = {1, 0xffffff},
    [ROCE_NUMBER_CM_ID] = {1, UINT32_MAX},
    [ROCE_NUMBER_TCP_PORT] = {32768, 28232},
    [ROCE_NUMBER_UDP_PORT] = {32768, 28232},
};

int roce_number_claim(struct roce_engine *engine, enum roce_number_kind kind,
                      bool (*in_use)(const void *scope, uint32_t number), const void *scope,
                      uint32_t *number)
{
    if (*number && in_use(scope, *number))
        return -EADDRINUSE;
    if (engine->host.claim_number)
        return engine->host.claim_number(engine->context, kind, number);
    if (*number)
        return 0;

    for (uint32_t tries = 0; tries < ranges[kind].count; tries++) {
        uint32_t candidate = ranges[kind].first + engine->next_number[kind];

        engine->next_number[kind] = (engine->next_number[kind] + 1) % ranges[kind].count;
        if (!in_use(scope, candidate)) {
            *number = candidate;
            return 0;
        }
    }
    return -ENOSPC;
}

void roce_number_release(struct roce_engine *engine, enum roce_number_kind kind, uint32_t number)
{
    if (engine->host.release_number)
        engine->host.release_number(engine->context, kind, number);
}
