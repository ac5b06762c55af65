/* Which flows form a connection. A wrong pair would give false findings, so doubt leaves a flow
 * single.
 */
#include "extents.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_ANSWER_NS 2000000000U

enum {
    NEAR_PSNS = 4096,  /* two ranges of PSNs this close may be of one stream */
    CLEAR_MARGIN = 16, /* by which the best match must beat the next */
    OTHER_PORT = 1 << 28,
    ROUNDS = 4,       /* each pair that is found leaves fewer rivals for the next round */
    MAX_STEPS = 1024, /* of one search; more mean so many rivals that the flow stays single */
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
    if (forth == UNRELATED && back == UNRELATED)
        return UNRELATED;
    int64_t worst = forth > back ? forth : back;
    return (worst < OTHER_PORT ? worst : OTHER_PORT - 1) + (same_port ? 0 : OTHER_PORT);
}

/* For the two flows that match one best, among those of the opposite addresses. */
struct search {
    const struct rf_flow *flow;
    struct rf_extent_group group; /* that is being searched */
    struct rf_flow *best;
    int64_t least; /* its mismatch */
    int64_t next;
    unsigned steps;
};

/* The least mismatch that leaves the best match clear. */
static int64_t clear_from(const struct search *search)
{
    return search->best ? search->least + search->least % OTHER_PORT + CLEAR_MARGIN : INT64_MAX;
}

static void consider(struct search *search, struct rf_flow *other)
{
    /* On loopback a flow has its own addresses and port, and is rarely its own partner. */
    if (other->partner || other == search->flow || other == search->best)
        return;
    int64_t value = mismatch(search->flow, other);
    if (value == UNRELATED)
        return;
    if (value < search->least) {
        search->next = search->least;
        search->least = value;
        search->best = other;
    } else if (value < search->next) {
        search->next = value;
    }
}

static int64_t psns_outside(int64_t position, struct rf_range range)
{
    uint32_t psn = rf_psn(position);
    uint32_t below = (range.least - psn) & RF_SERIAL_MASK;
    uint32_t above = (psn - range.most) & RF_SERIAL_MASK;
    return psn >= range.least && psn <= range.most ? 0 : below < above ? below : above;
}

static bool starts_after(uint64_t first_time, uint64_t last_time, uint64_t pause)
{
    return first_time > last_time && first_time - last_time > pause;
}

/* What `distance` gives at least for the extents within some bounds, as a mismatch; INT64_MAX if
 * all are unrelated. */
static int64_t least_mismatch(const struct search *search, const struct rf_extent_bounds *bounds)
{
    bool of_responses = search->group.of_responses;
    bool same_port = search->group.source_port != RF_ANY_PORT;
    const struct rf_extent *own = of_responses ? &search->flow->requests : &search->flow->responses;
    uint64_t longest = same_port ? UINT64_MAX : LONGEST_ANSWER_NS;
    if (starts_after(bounds->first_time.least, own->last_time, of_responses ? longest : 0) ||
        starts_after(own->first_time, bounds->last_time.most, of_responses ? 0 : longest))
        return INT64_MAX;
    int64_t low = psns_outside(own->low, bounds->low);
    if (!same_port && low > NEAR_PSNS + (own->high - own->low) + (int64_t)bounds->length.most)
        return INT64_MAX;
    return low + psns_outside(own->high, bounds->high) + (same_port ? 0 : OTHER_PORT);
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static void search_tree(struct search *search, const struct rf_extent_node *node, int64_t bound)
{
    if (bound >= search->next || bound >= clear_from(search) || ++search->steps > MAX_STEPS)
        return;
    consider(search, node->flow);

    int64_t bounds[2];
    for (unsigned side = 0; side < 2; side++)
        bounds[side] =
            node->below[side] ? least_mismatch(search, &node->below[side]->all) : INT64_MAX;
    unsigned nearer = bounds[1] < bounds[0];
    search_tree(search, node->below[nearer], bounds[nearer]);
    search_tree(search, node->below[!nearer], bounds[!nearer]);
}

static void search_group(struct search *search, struct rf_memory *index, int32_t port,
                         bool of_responses)
{
    search->group.source_port = port;
    search->group.of_responses = of_responses;
    if (!(of_responses ? search->flow->requests.seen : search->flow->responses.seen))
        return;
    const struct rf_extent_node *root = rf_extents_of(index, &search->group);
    if (root)
        search_tree(search, root, least_mismatch(search, &root->all));
}

static struct rf_flow *clear_best(struct rf_memory *index, const struct rf_flow *flow)
{
    struct search search = {.flow = flow, .least = INT64_MAX, .next = INT64_MAX};
    memcpy(search.group.source, flow->key.destination, RF_ADDRESS_BYTES);
    memcpy(search.group.destination, flow->key.source, RF_ADDRESS_BYTES);
    search_group(&search, index, flow->source_port, false);
    search_group(&search, index, flow->source_port, true);
    search_group(&search, index, RF_ANY_PORT, false);
    search_group(&search, index, RF_ANY_PORT, true);
    return search.steps <= MAX_STEPS && search.next >= clear_from(&search) ? search.best : NULL;
}

static bool pair_round(struct rf_flows *flows)
{
    struct rf_memory index = {0};
    bool found = false;
    rf_extents_index(&index, flows);
    for (struct rf_flow *flow = flows->first; flow; flow = flow->next) {
        struct rf_flow *best =
            flow->partner || !flow->responses.seen ? NULL : clear_best(&index, flow);
        if (best && clear_best(&index, best) == flow) {
            rf_flows_join(flow, best);
            found = true;
        }
    }
    rf_memory_free(&index);
    return found;
}

void rf_flows_pair(struct rf_flows *flows)
{
    for (unsigned round = 0; round < ROUNDS && pair_round(flows);)
        round++;
}
