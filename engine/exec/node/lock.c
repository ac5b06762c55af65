/* The node's lock. A newer TSan ignores the mutexes that are taken during a read or a write, which
 * is where commands run. It still sees what they allocate, so we tell it of the lock ourselves. */
#include "exec/node/node.h"

extern void __tsan_acquire(void *address) __attribute__((weak));
extern void __tsan_release(void *address) __attribute__((weak));

static void announce(struct roce_node *node)
{
    if (__tsan_acquire)
        __tsan_acquire(node);
}

bool roce_node_try_lock(struct roce_node *node)
{
    if (pthread_mutex_trylock(&node->lock))
        return false;
    announce(node);
    return true;
}

void roce_node_lock_last(struct roce_node *node)
{
    pthread_mutex_lock(&node->lock);
    announce(node);
}

void roce_node_lock(struct roce_node *node)
{
    if (roce_node_try_lock(node))
        return;
    node->lock_waiters++;
    roce_node_lock_last(node);
    node->lock_waiters--;
}

void roce_node_unlock(struct roce_node *node)
{
    if (__tsan_release)
        __tsan_release(node);
    pthread_mutex_unlock(&node->lock);
}
