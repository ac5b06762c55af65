/* Timers. They need no allocation, so starting one cannot fail. */
#ifndef ROCE_BASE_TIMER_H
#define ROCE_BASE_TIMER_H

#include "base/object.h"

/* A running timer holds no reference: its owner's finalizer stops it, at the latest. */
struct roce_timer {
    struct roce_timer *child;
    struct roce_timer *sibling;
    struct roce_timer **link; /* the pointer that leads here; NULL unless it is running */
    uint64_t deadline;
    uint64_t order; /* equal deadlines fire in the order of their starts */
    struct roce_object *owner;
    void (*fire)(struct roce_object *owner); /* called with a reference, unless the owner is dead */
    enum roce_timer_kind kind;
};

void roce_timer_init(struct roce_timer *timer, struct roce_object *owner, enum roce_timer_kind kind,
                     void (*fire)(struct roce_object *owner));

/* Starting a running timer moves it. Stopping one that is not running does nothing. */
void roce_timer_start(struct roce_timer *timer, uint64_t delay_ns);
void roce_timer_stop(struct roce_timer *timer);

static inline bool roce_timer_running(const struct roce_timer *timer)
{
    return timer->link != NULL;
}

/* For the scheduler. A timer must be running. */
void roce_timer_fire_earliest(struct roce_engine *engine);

/* The specification's usual encoding of a time: 4.096 us * 2^exponent. */
static inline uint64_t roce_exponent_ns(unsigned exponent)
{
    return UINT64_C(4096) << exponent;
}

#endif
