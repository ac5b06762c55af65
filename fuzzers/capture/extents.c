#include "extents.h"

#include <stdlib.h>
#include <string.h>

enum {
    NODES_PER_FLOW = 4, /* its requests and its responses, in two groups each */
};

struct tree {
    struct rf_extent_group group;
    const struct rf_extent_node *root;
};

static const struct rf_map trees = {sizeof(struct rf_extent_group), sizeof(struct tree)};

static struct rf_range only(uint64_t value)
{
    return (struct rf_range){value, value};
}

static size_t add_nodes(struct rf_extent_node *nodes, struct rf_flow *flow, bool of_responses)
{
    const struct rf_extent *extent = of_responses ? &flow->responses : &flow->requests;
    if (flow->partner || !extent->seen)
        return 0;
    nodes[0] = (struct rf_extent_node){
        .group = {.source_port = flow->source_port, .of_responses = of_responses},
        .flow = flow,
        .own = {only(rf_psn(extent->low)), only(rf_psn(extent->high)),
                only(extent->high - extent->low), only(extent->first_time),
                only(extent->last_time)},
    };
    memcpy(nodes[0].group.source, flow->key.source, RF_ADDRESS_BYTES);
    memcpy(nodes[0].group.destination, flow->key.destination, RF_ADDRESS_BYTES);
    nodes[1] = nodes[0];
    nodes[1].group.source_port = RF_ANY_PORT;
    return 2;
}

static int compare_ranges(struct rf_range one, struct rf_range other)
{
    return (one.least > other.least) - (one.least < other.least);
}

static int compare_groups(const struct rf_extent_node *one, const struct rf_extent_node *other)
{
    return memcmp(&one->group, &other->group, sizeof one->group);
}

static int compare_nodes(const void *a, const void *b)
{
    const struct rf_extent_node *one = a;
    const struct rf_extent_node *other = b;
    int order = compare_groups(one, other);
    if (!order)
        order = compare_ranges(one->own.low, other->own.low);
    if (!order)
        order = compare_ranges(one->own.high, other->own.high);
    return order ? order : compare_ranges(one->own.first_time, other->own.first_time);
}

static void widen(struct rf_range *range, struct rf_range other)
{
    range->least = other.least < range->least ? other.least : range->least;
    range->most = other.most > range->most ? other.most : range->most;
}

/* NOLINTNEXTLINE(misc-no-recursion): the tree is balanced */
static const struct rf_extent_node *make_tree(struct rf_extent_node *sorted, size_t count)
{
    if (!count)
        return NULL;
    struct rf_extent_node *root = &sorted[count / 2];
    root->below[0] = make_tree(sorted, count / 2);
    root->below[1] = make_tree(root + 1, count - count / 2 - 1);
    root->all = root->own;
    for (unsigned side = 0; side < 2; side++) {
        if (!root->below[side])
            continue;
        const struct rf_extent_bounds *below = &root->below[side]->all;
        widen(&root->all.low, below->low);
        widen(&root->all.high, below->high);
        widen(&root->all.length, below->length);
        widen(&root->all.first_time, below->first_time);
        widen(&root->all.last_time, below->last_time);
    }
    return root;
}

void rf_extents_index(struct rf_memory *index, const struct rf_flows *flows)
{
    struct rf_extent_node *nodes =
        rf_memory_allocate(index, (size_t)flows->count * NODES_PER_FLOW * sizeof *nodes);
    size_t count = 0;
    for (struct rf_flow *flow = flows->first; flow; flow = flow->next) {
        count += add_nodes(nodes + count, flow, false);
        count += add_nodes(nodes + count, flow, true);
    }
    qsort(nodes, count, sizeof *nodes, compare_nodes);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && !compare_groups(&nodes[start], &nodes[end]))
            end++;
        struct tree *tree = rf_map_entry(index, &trees, &nodes[start].group);
        tree->root = make_tree(nodes + start, end - start);
    }
}

const struct rf_extent_node *rf_extents_of(struct rf_memory *index,
                                           const struct rf_extent_group *group)
{
    return ((const struct tree *)rf_map_entry(index, &trees, group))->root;
}
