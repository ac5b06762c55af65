/* Open files, the objects that were made through them, and their queues of events. */
#ifndef ROCE_UVERBS_FILE_H
#define ROCE_UVERBS_FILE_H

#include "base/table.h"
#include "uverbs/uverbs.h"

enum {
    ROCE_UV_PORT = 1,
    ROCE_UV_MAX_GROUPS = 8192,
    ROCE_UV_REMEMBERED_WRITES = 64,
    ROCE_UV_CHECKED_ENTRIES = 4,
};

struct roce_uverbs {
    struct roce_engine *engine;
    struct roce_device *device;
    struct roce_uverbs_host host;
    void *context;
    const struct roce_profile *profile;

    struct roce_list file_list;
    struct roce_table files;   /* by descriptor */
    struct roce_table objects; /* by the engine's handle, which is also the application's */
    struct roce_table keys;    /* regions and windows, by the upper 24 bits of their key */
    struct roce_table joins;   /* memberships of CM ids in multicast groups */
    uint32_t last_join;
    struct roce_table attachments; /* of QPs to groups, by the end of the GID */
    uint32_t group_count;
    uint32_t counts[ROCE_OBJECT_CM_ID + 1]; /* of objects, by kind */

    struct roce_list changed_qps; /* what the next publication covers */
    struct roce_list changed_cqs;
    bool disowning;
    bool port_is_down;

    uint64_t waits; /* how often the application has polled or armed a CQ */
    uint64_t write_count;
    struct roce_sge writes[ROCE_UV_REMEMBERED_WRITES]; /* the engine's latest */
};

struct roce_uv_file {
    struct roce_entry entry;
    struct roce_list link;
    struct roce_uverbs *uverbs;
    enum roce_file_kind kind;
    int fd;              /* -1 once it is closed */
    uint32_t references; /* the descriptor, and each CQ or verbs file that sends events here */
    struct roce_list objects;
    struct roce_list events;
    struct roce_uv_file *async; /* of a verbs file, once it has a context */
};

struct roce_uv_object;

struct roce_uv_type {
    enum roce_object_kind kind;
    size_t size; /* of the struct that starts with the roce_uv_object */
    /* Destroys the engine's object and what goes with it, or fails with -EBUSY. With `force` it
     * ends what the object itself is part of; those that depend on it must be gone. */
    int (*release)(struct roce_uv_object *object, bool force);
    bool stays_with_parent; /* after a fork */
};

struct roce_uv_object {
    struct roce_entry entry;
    struct roce_list link;
    const struct roce_uv_type *type;
    struct roce_uv_file *file;
    void *core; /* the engine's object; NULL once it is disowned */
    uint64_t user_handle;
    /* The library's destroying call waits until the application has acknowledged this many. */
    uint32_t events_read;
    uint32_t notifications_read; /* of a CQ */
};

struct roce_uv_event {
    struct roce_list link;
    struct roce_uv_object *owner;
    uint32_t *counter;            /* counts it once it is read; may be NULL */
    struct roce_uv_object *child; /* the id of a connect request, which is the event's till then */
    size_t size;
    uint8_t bytes[];
};

/* An open file, or NULL. */
struct roce_uv_file *roce_uv_file_find(const struct roce_uverbs *uverbs, int fd);
/* Makes a channel with a descriptor from the host. Fails with -ENOMEM or the host's error. */
ROCE_MUST_USE int roce_uv_channel_open(struct roce_uverbs *uverbs, enum roce_file_kind kind,
                                       struct roce_uv_file **channel);
/* Drops a reference; NULL is ignored. */
void roce_uv_file_put(struct roce_uv_file *file);

/* A zeroed object that is in no table yet, for roce_uv_object_add or roce_free; or NULL, also if
 * the device has as many of its kind as it can. */
void *roce_uv_object_new(struct roce_uv_file *file, const struct roce_uv_type *type);
/* Gives the object to its file, and returns its handle. */
uint32_t roce_uv_object_add(struct roce_uv_object *object, void *core);
/* Tells the host that the application has the object from now on. */
void roce_uv_object_announce(const struct roce_uv_object *object);
/* The usable object with this handle, of any file; or NULL. */
void *roce_uv_object_of(const struct roce_uverbs *uverbs, const struct roce_uv_type *type,
                        uint32_t handle);
/* Calls visit for each usable object of a kind. It must destroy none. */
void roce_uv_each(const struct roce_uverbs *uverbs, enum roce_object_kind kind,
                  void (*visit)(void *context, struct roce_uv_object *object), void *context);
/* The file's usable object with this handle, or the engine's object behind it; or NULL. */
void *roce_uv_find(const struct roce_uv_file *file, const struct roce_uv_type *type,
                   uint32_t handle);
void *roce_uv_find_core(const struct roce_uv_file *file, const struct roce_uv_type *type,
                        uint32_t handle);
/* The same, but a disowned object too. */
void *roce_uv_find_any(const struct roce_uv_file *file, const struct roce_uv_type *type,
                       uint32_t handle);
/* Releases and frees an object of the file, and gives its events_read if that is not NULL. Fails
 * with -EINVAL for an unknown one, or -EBUSY. */
ROCE_MUST_USE int roce_uv_destroy(struct roce_uv_file *file, const struct roce_uv_type *type,
                                  uint32_t handle, uint32_t *events_read);
/* Releases by force and frees. */
void roce_uv_object_discard(struct roce_uv_object *object);

/* Queues a copy of an event, and returns it; NULL if the file is closed or memory is short. */
struct roce_uv_event *roce_uv_event_add(struct roce_uv_file *file, struct roce_uv_object *owner,
                                        uint32_t *counter, const void *bytes, size_t size);
/* The oldest event, or NULL. Consuming counts and frees it. */
struct roce_uv_event *roce_uv_event_first(const struct roce_uv_file *file);
void roce_uv_event_consume(struct roce_uv_file *file, struct roce_uv_event *event);
/* Drops an object's unread events: all, or if counter is not NULL, those that it would count. */
void roce_uv_events_drop(struct roce_uv_file *file, const struct roce_uv_object *owner,
                         const uint32_t *counter);
/* Drops the unread connect request that has made this id, and the id with it. */
void roce_uv_request_drop(struct roce_uv_object *child);
/* Hands an object to another file, with its unread events. */
void roce_uv_object_move(struct roce_uv_object *object, struct roce_uv_file *to);

/* The roce_async_handler of CQs, SRQs and QPs, whose context is the roce_uv_object. */
void roce_uv_async_event(void *context, enum roce_async_type type);
/* An event of the port or the device, for each context. */
void roce_uv_device_event(const struct roce_uverbs *uverbs, uint32_t type, uint32_t port);

#endif
