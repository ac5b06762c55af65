/* Running timers form a pairing heap: starting is O(1), and stopping O(log n) amortized. */
#include "base/timer.h"

static void attach(struct roce_timer **link, struct roce_timer *timer)
{
    *link = timer;
    if (timer)
        timer->link = link;
}

static bool earlier(const struct roce_timer *a, const struct roce_timer *b)
{
    return a->deadline != b->deadline ? a->deadline < b->deadline : a->order < b->order;
}

/* Joins two heaps. The caller attaches the result. */
static struct roce_timer *meld(struct roce_timer *a, struct roce_timer *b)
{
    if (!a || !b)
        return a ? a : b;

    struct roce_timer *root = earlier(a, b) ? a : b;
    struct roce_timer *other = root == a ? b : a;

    attach(&other->sibling, root->child);
    attach(&root->child, other);
    return root;
}

static struct roce_timer *pop_sibling(struct roce_timer **list)
{
    struct roce_timer *first = *list;

    if (first) {
        *list = first->sibling;
        first->sibling = NULL;
    }
    return first;
}

/* Joins a list of siblings: in pairs from the left, and then those from the right. */
static struct roce_timer *meld_siblings(struct roce_timer *list)
{
    struct roce_timer *pairs = NULL;
    struct roce_timer *root = NULL;

    while (list) {
        struct roce_timer *first = pop_sibling(&list);
        struct roce_timer *pair = meld(first, pop_sibling(&list));

        pair->sibling = pairs;
        pairs = pair;
    }
    while (pairs)
        root = meld(root, pop_sibling(&pairs));
    return root;
}

void roce_timer_init(struct roce_timer *timer, struct roce_object *owner, enum roce_timer_kind kind,
                     void (*fire)(struct roce_object *owner))
{
    *timer = (struct roce_timer){.owner = owner, .fire = fire, .kind = kind};
}

void roce_timer_stop(struct roce_timer *timer)
{
    if (!timer->link)
        return;

    struct roce_engine *engine = timer->owner->engine;

    attach(timer->link, timer->sibling);
    attach(&engine->timers, meld(engine->timers, meld_siblings(timer->child)));
    timer->link = NULL;
    timer->child = NULL;
    timer->sibling = NULL;
}

void roce_timer_start(struct roce_timer *timer, uint64_t delay_ns)
{
    struct roce_engine *engine = timer->owner->engine;

    roce_timer_stop(timer);
    timer->deadline = delay_ns < ROCE_NEVER - engine->now ? engine->now + delay_ns : ROCE_NEVER;
    timer->order = engine->timers_started++;
    attach(&engine->timers, meld(engine->timers, timer));
}

void roce_timer_fire_earliest(struct roce_engine *engine)
{
    struct roce_timer *timer = engine->timers;
    struct roce_object *owner = timer->owner;

    roce_timer_stop(timer);
    if (!roce_try_get(owner))
        return;
    roce_emit(engine, &(struct roce_event){ROCE_EVENT_TIMER, owner->handle, .timer = timer->kind});
    timer->fire(owner);
    roce_put(owner);
}

void roce_engine_set_time(struct roce_engine *engine, uint64_t now)
{
    if (now > engine->now)
        engine->now = now;
}

uint64_t roce_engine_next_deadline(const struct roce_engine *engine)
{
    return engine->timers ? engine->timers->deadline : ROCE_NEVER;
}
