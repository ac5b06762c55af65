/* Which flow answers which. A wrong pair would give false findings, so doubt leaves a flow single.
 */
#include "flows.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_ANSWER_NS 2000000000U

enum {
    NEAR_PSNS = 4096,  /* two ranges of PSNs this close may be of one stream */
    CLEAR_MARGIN = 16, /* by which the best match must beat the next */
    OTHER_PORT = 1 << 28,
    ROUNDS = 4, /* each pair that is found leaves fewer rivals for the next round */
    UNRELATED = -1,
};

void rf_flows_join(struct rf_flow *one, struct rf_flow *other)
{
    if (one->partner)
        one->partner->partner = NULL;
    if (other->partner)
        other->partner->partner = NULL;
    one->partner = other;
    other->partner = one;
}

/* How far the ends of a range of responses are from those of a range of requests, in PSNs. */
static int64_t distance(const struct rf_extent *requests, const struct rf_extent *responses,
                        bool same_port)
{
    if (!requests->seen || !responses->seen || responses->last_time < requests->first_time)
        return UNRELATED;
    int64_t low = rf_position(requests->low, rf_psn(responses->low));
    int64_t high = low + (responses->high - responses->low);
    bool near = low <= requests->high + NEAR_PSNS && high >= requests->low - NEAR_PSNS &&
                responses->first_time <= requests->last_time + LONGEST_ANSWER_NS;
    if (!near && !same_port)
        return UNRELATED;
    return llabs(low - requests->low) + llabs(high - requests->high);
}

/* Linux and most NICs give both directions of a connection the same UDP source port. */
static int64_t mismatch(const struct rf_flow *one, const struct rf_flow *other)
{
    bool same_port = one->source_port == other->source_port;
    int64_t forth = distance(&one->requests, &other->responses, same_port);
    int64_t back = distance(&other->requests, &one->responses, same_port);
    if ((forth == UNRELATED && back == UNRELATED) ||
        memcmp(one->key.source, other->key.destination, RF_ADDRESS_BYTES) != 0 ||
        memcmp(one->key.destination, other->key.source, RF_ADDRESS_BYTES) != 0)
        return UNRELATED;
    int64_t worst = forth > back ? forth : back;
    return (worst < OTHER_PORT ? worst : OTHER_PORT - 1) + (same_port ? 0 : OTHER_PORT);
}

static struct rf_flow *clear_best(const struct rf_flows *flows, const struct rf_flow *flow)
{
    struct rf_flow *best = NULL;
    int64_t least = INT64_MAX;
    int64_t next = INT64_MAX;
    for (struct rf_flow *other = flows->first; other; other = other->next) {
        int64_t value = other->partner ? UNRELATED : mismatch(flow, other);
        /* On loopback a flow has its own addresses and port, and is rarely its own partner. */
        if (value == UNRELATED || other == flow)
            continue;
        if (value < least) {
            next = least;
            least = value;
            best = other;
        } else if (value < next) {
            next = value;
        }
    }
    return best && next - least >= least % OTHER_PORT + CLEAR_MARGIN ? best : NULL;
}

static bool pair_round(struct rf_flows *flows)
{
    bool found = false;
    for (struct rf_flow *flow = flows->first; flow; flow = flow->next) {
        struct rf_flow *best =
            flow->partner || !flow->responses.seen ? NULL : clear_best(flows, flow);
        if (best && clear_best(flows, best) == flow) {
            rf_flows_join(flow, best);
            found = true;
        }
    }
    return found;
}

void rf_flows_pair(struct rf_flows *flows)
{
    for (unsigned round = 0; round < ROUNDS && pair_round(flows);)
        round++;
}
