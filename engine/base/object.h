/* Objects with checked reference counts.
 *
 * Destroying an object marks it dead, unhooks it from every table, and drops its creator's
 * reference. A running task or a packet at the host may hold it for longer. */
#ifndef ROCE_BASE_OBJECT_H
#define ROCE_BASE_OBJECT_H

#include "base/core.h"

/* The first member of every object. */
struct roce_object {
    struct roce_engine *engine;
    void (*finalize)(struct roce_object *object);
    enum roce_object_kind kind;
    uint32_t handle;
    uint32_t references;
    bool dead;
};

/* A zeroed object of `size` bytes with one reference, or NULL. finalize (optional) releases what
 * the object holds, after its last reference has gone and before it is freed. It must cope with an
 * object whose construction stopped at any point. */
ROCE_MUST_USE void *roce_object_create(struct roce_engine *engine, enum roce_object_kind kind,
                                       size_t size, void (*finalize)(struct roce_object *object));

/* Takes a further reference; the caller must be sure of one already. */
void roce_get(struct roce_object *object);

/* For those who know an object without holding it. Fails once it is dead or on its way out. */
ROCE_MUST_USE bool roce_try_get(struct roce_object *object);

/* Drops a reference. The last one is a hand-off, and then frees the object. */
void roce_put(struct roce_object *object);

/* Marks the object dead, and drops its creator's reference. */
void roce_object_kill(struct roce_object *object);

#endif
