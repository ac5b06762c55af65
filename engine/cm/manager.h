/* What the rest of the engine tells the CM. */
#ifndef ROCE_CM_MANAGER_H
#define ROCE_CM_MANAGER_H

#include "objects/device.h"

/* Fails with -ENOMEM. */
ROCE_MUST_USE int roce_cm_engine_init(struct roce_engine *engine);
void roce_cm_engine_free(struct roce_engine *engine);

/* Both are called under roce_lock: once the device is on the engine's list, and once it is marked
 * as removed. Adding fails with -ENOMEM. */
ROCE_MUST_USE int roce_cm_device_add(struct roce_device *device);
void roce_cm_device_remove(struct roce_device *device);

/* As Linux does just before a device goes: tells its ids of the removal, and rejects or disconnects
 * their peers. Returns whether any had a connection, whose last message is then yet to be sent. */
bool roce_cm_close_ids(struct roce_device *device);

#endif
