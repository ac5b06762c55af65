#include "uverbs/file.h"

#include <rdma/ib_user_verbs.h>
#include <string.h>

ROCE_CHECK(uverbs_object_busy, "uverbs-object-busy-at-close")

/* Each kind may depend only on later ones. */
static const enum roce_object_kind teardown_order[] = {
    ROCE_OBJECT_CM_ID, ROCE_OBJECT_MW, ROCE_OBJECT_QP, ROCE_OBJECT_SRQ,
    ROCE_OBJECT_AH,    ROCE_OBJECT_MR, ROCE_OBJECT_CQ, ROCE_OBJECT_PD,
};

struct roce_uv_file *roce_uv_file_find(const struct roce_uverbs *uverbs, int fd)
{
    struct roce_entry *entry = roce_table_find(&uverbs->files, (uint32_t)fd);

    return entry ? ROCE_CONTAINER_OF(entry, struct roce_uv_file, entry) : NULL;
}

static struct roce_uv_file *new_file(struct roce_uverbs *uverbs, enum roce_file_kind kind)
{
    struct roce_uv_file *file = roce_alloc(uverbs->engine, sizeof(*file));

    if (!file)
        return NULL;
    *file = (struct roce_uv_file){.uverbs = uverbs, .kind = kind, .references = 1};
    roce_list_init(&file->objects);
    roce_list_init(&file->events);
    return file;
}

static void install(struct roce_uv_file *file, int fd)
{
    file->fd = fd;
    roce_table_insert(file->uverbs->engine, &file->uverbs->files, &file->entry, (uint32_t)fd);
    roce_list_append(&file->uverbs->file_list, &file->link);
}

int roce_uverbs_open(struct roce_uverbs *uverbs, enum roce_file_kind kind, int fd)
{
    if (roce_uv_file_find(uverbs, fd))
        return -EEXIST;

    struct roce_uv_file *file = new_file(uverbs, kind);

    if (!file)
        return -ENOMEM;
    install(file, fd);
    return 0;
}

int roce_uv_channel_open(struct roce_uverbs *uverbs, enum roce_file_kind kind,
                         struct roce_uv_file **channel)
{
    struct roce_uv_file *file = new_file(uverbs, kind);
    int fd;
    int error = file ? uverbs->host.open_channel(uverbs->context, kind, &fd) : -ENOMEM;

    if (error) {
        roce_free(uverbs->engine, file);
        return error;
    }
    /* The number is in use only if the application closed it by a way that the host missed. */
    roce_uverbs_close(uverbs, fd);
    install(file, fd);
    *channel = file;
    return 0;
}

void roce_uv_file_put(struct roce_uv_file *file)
{
    if (file && --file->references == 0)
        roce_free(file->uverbs->engine, file);
}

static bool has_room_for(const struct roce_uverbs *uverbs, enum roce_object_kind kind)
{
    static const enum roce_limit limits[] = {
        [ROCE_OBJECT_PD] = ROCE_LIMIT_PD, [ROCE_OBJECT_MR] = ROCE_LIMIT_MR,
        [ROCE_OBJECT_MW] = ROCE_LIMIT_MW, [ROCE_OBJECT_AH] = ROCE_LIMIT_AH,
        [ROCE_OBJECT_CQ] = ROCE_LIMIT_CQ, [ROCE_OBJECT_SRQ] = ROCE_LIMIT_SRQ,
        [ROCE_OBJECT_QP] = ROCE_LIMIT_QP};

    return kind == ROCE_OBJECT_CM_ID ||
           uverbs->counts[kind] < uverbs->profile->limits[limits[kind]];
}

void *roce_uv_object_new(struct roce_uv_file *file, const struct roce_uv_type *type)
{
    struct roce_uv_object *object = has_room_for(file->uverbs, type->kind)
                                        ? roce_alloc_zeroed(file->uverbs->engine, type->size)
                                        : NULL;

    if (object) {
        object->type = type;
        object->file = file;
    }
    return object;
}

uint32_t roce_uv_object_add(struct roce_uv_object *object, void *core)
{
    struct roce_uverbs *uverbs = object->file->uverbs;

    object->core = core;
    uverbs->counts[object->type->kind]++;
    roce_table_insert(uverbs->engine, &uverbs->objects, &object->entry, roce_handle(core));
    roce_list_append(&object->file->objects, &object->link);
    /* An id may be a connect request's, which the application has yet to hear of. */
    if (object->type->kind != ROCE_OBJECT_CM_ID)
        roce_uv_object_announce(object);
    return object->entry.number;
}

void roce_uv_object_announce(const struct roce_uv_object *object)
{
    const struct roce_uverbs *uverbs = object->file->uverbs;
    const struct roce_uverbs_object made = {object->type->kind, object->entry.number, 0};

    if (uverbs->host.created)
        uverbs->host.created(uverbs->context, &made);
}

void *roce_uv_find_any(const struct roce_uv_file *file, const struct roce_uv_type *type,
                       uint32_t handle)
{
    struct roce_entry *entry = roce_table_find(&file->uverbs->objects, handle);

    if (!entry)
        return NULL;

    struct roce_uv_object *object = ROCE_CONTAINER_OF(entry, struct roce_uv_object, entry);
    /* A connect request's id is in no file's list until the application has read the request. */
    bool owned = object->file == file && !roce_list_empty(&object->link);

    return owned && object->type == type ? object : NULL;
}

void *roce_uv_find(const struct roce_uv_file *file, const struct roce_uv_type *type,
                   uint32_t handle)
{
    struct roce_uv_object *object = roce_uv_find_any(file, type, handle);

    return object && object->core ? object : NULL;
}

void *roce_uv_find_core(const struct roce_uv_file *file, const struct roce_uv_type *type,
                        uint32_t handle)
{
    struct roce_uv_object *object = roce_uv_find_any(file, type, handle);

    return object ? object->core : NULL;
}

/* NOLINTNEXTLINE(misc-no-recursion): a listener takes its unread requests along, and they none */
static int release(struct roce_uv_object *object, bool force)
{
    int error = object->core ? object->type->release(object, force) : 0;

    if (error && force)
        roce_check_uverbs_object_busy(object->file->uverbs->engine, object->type->kind);
    if (error)
        return error;
    object->core = NULL;
    roce_uv_events_drop(object->file->async, object, NULL);
    return 0;
}

static void free_object(struct roce_uv_object *object)
{
    struct roce_uverbs *uverbs = object->file->uverbs;

    uverbs->counts[object->type->kind]--;
    roce_table_remove(uverbs->engine, &uverbs->objects, &object->entry);
    roce_list_remove(&object->link);
    roce_free(uverbs->engine, object);
}

int roce_uv_destroy(struct roce_uv_file *file, const struct roce_uv_type *type, uint32_t handle,
                    uint32_t *events_read)
{
    struct roce_uv_object *object = roce_uv_find_any(file, type, handle);
    int error = object ? release(object, false) : -ENOENT;

    if (error)
        return error;
    if (events_read)
        *events_read = object->events_read;

    const struct roce_uverbs *uverbs = file->uverbs;
    const struct roce_uverbs_object gone = {type->kind, handle,
                                            object->events_read + object->notifications_read};

    free_object(object);
    if (uverbs->host.destroyed)
        uverbs->host.destroyed(uverbs->context, &gone);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void roce_uv_object_discard(struct roce_uv_object *object)
{
    (void)release(object, true);
    free_object(object);
}

static void disown_object(struct roce_uv_object *object)
{
    if (object->type->stays_with_parent)
        (void)release(object, true);
}

static void tear_down(struct roce_uv_file *file, void (*end)(struct roce_uv_object *object))
{
    for (size_t i = 0; i < ROCE_COUNT_OF(teardown_order); i++) {
        for (struct roce_list *link = file->objects.next; link != &file->objects;) {
            struct roce_uv_object *object = ROCE_CONTAINER_OF(link, struct roce_uv_object, link);

            link = link->next;
            if (object->type->kind == teardown_order[i])
                end(object);
        }
    }
}

void roce_uverbs_disown(struct roce_uverbs *uverbs)
{
    uverbs->disowning = true;
    ROCE_LIST_EACH (link, &uverbs->file_list)
        tear_down(ROCE_CONTAINER_OF(link, struct roce_uv_file, link), disown_object);
    uverbs->disowning = false;
}

void roce_uverbs_close(struct roce_uverbs *uverbs, int fd)
{
    struct roce_uv_file *file = roce_uv_file_find(uverbs, fd);

    if (!file)
        return;
    tear_down(file, roce_uv_object_discard);
    file->fd = -1;
    for (struct roce_uv_event *event; (event = roce_uv_event_first(file));) {
        roce_list_remove(&event->link);
        roce_free(uverbs->engine, event);
    }
    roce_table_remove(uverbs->engine, &uverbs->files, &file->entry);
    roce_list_remove(&file->link);
    roce_uv_file_put(file->async);
    roce_uv_file_put(file);
}

static void tell_readiness(const struct roce_uv_file *file)
{
    const struct roce_uverbs *uverbs = file->uverbs;

    if (file->fd >= 0)
        uverbs->host.set_ready(uverbs->context, file->fd, !roce_list_empty(&file->events));
}

struct roce_uv_event *roce_uv_event_add(struct roce_uv_file *file, struct roce_uv_object *owner,
                                        uint32_t *counter, const void *bytes, size_t size)
{
    if (!file || file->fd < 0)
        return NULL;

    struct roce_uv_event *event = roce_alloc(file->uverbs->engine, sizeof(*event) + size);

    if (!event)
        return NULL;
    *event = (struct roce_uv_event){.owner = owner, .counter = counter, .size = size};
    memcpy(event->bytes, bytes, size);
    roce_list_append(&file->events, &event->link);
    tell_readiness(file);
    return event;
}

struct roce_uv_event *roce_uv_event_first(const struct roce_uv_file *file)
{
    if (roce_list_empty(&file->events))
        return NULL;
    return ROCE_CONTAINER_OF(file->events.next, struct roce_uv_event, link);
}

void roce_uv_event_consume(struct roce_uv_file *file, struct roce_uv_event *event)
{
    if (event->counter)
        ++*event->counter;
    if (event->child) {
        roce_list_append(&file->objects, &event->child->link);
        roce_uv_object_announce(event->child);
    }
    roce_list_remove(&event->link);
    roce_free(file->uverbs->engine, event);
    tell_readiness(file);
}

/* Moves the matching events to the end of `taken`, and returns whether there were any. */
static bool take_events(struct roce_uv_file *file, const struct roce_uv_object *owner,
                        const uint32_t *counter, struct roce_list *taken)
{
    bool found = false;

    for (struct roce_list *link = file->events.next; link != &file->events;) {
        struct roce_uv_event *event = ROCE_CONTAINER_OF(link, struct roce_uv_event, link);

        link = link->next;
        if (event->owner == owner && (!counter || event->counter == counter)) {
            roce_list_remove(&event->link);
            roce_list_append(taken, &event->link);
            found = true;
        }
    }
    if (found)
        tell_readiness(file);
    return found;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
void roce_uv_events_drop(struct roce_uv_file *file, const struct roce_uv_object *owner,
                         const uint32_t *counter)
{
    struct roce_list dropped;

    roce_list_init(&dropped);
    if (!file || !take_events(file, owner, counter, &dropped))
        return;
    for (struct roce_list *link = dropped.next; link != &dropped;) {
        struct roce_uv_event *event = ROCE_CONTAINER_OF(link, struct roce_uv_event, link);

        link = link->next;
        if (event->child)
            roce_uv_object_discard(event->child);
        roce_free(file->uverbs->engine, event);
    }
}

void roce_uv_request_drop(struct roce_uv_object *child)
{
    struct roce_uv_file *file = child->file;

    ROCE_LIST_EACH (link, &file->events) {
        struct roce_uv_event *event = ROCE_CONTAINER_OF(link, struct roce_uv_event, link);

        if (event->child != child)
            continue;
        roce_list_remove(&event->link);
        roce_free(file->uverbs->engine, event);
        tell_readiness(file);
        roce_uv_object_discard(child);
        return;
    }
}

void roce_uv_object_move(struct roce_uv_object *object, struct roce_uv_file *to)
{
    if (object->file == to)
        return;
    if (take_events(object->file, object, NULL, &to->events))
        tell_readiness(to);
    ROCE_LIST_EACH (link, &to->events) {
        const struct roce_uv_event *event = ROCE_CONTAINER_OF(link, struct roce_uv_event, link);

        if (event->child)
            event->child->file = to;
    }
    roce_list_remove(&object->link);
    roce_list_append(&to->objects, &object->link);
    object->file = to;
}

void roce_uv_async_event(void *context, enum roce_async_type type)
{
    struct roce_uv_object *object = context;
    struct ib_uverbs_async_event_desc event = {.element = object->user_handle, .event_type = type};

    /* The engine tells each QP, and Linux each context. */
    if (type != ROCE_ASYNC_DEVICE_FATAL)
        roce_uv_event_add(object->file->async, object, &object->events_read, &event, sizeof(event));
}

void roce_uv_device_event(const struct roce_uverbs *uverbs, uint32_t type, uint32_t port)
{
    const struct ib_uverbs_async_event_desc event = {.element = port, .event_type = type};

    ROCE_LIST_EACH (link, &uverbs->file_list)
        roce_uv_event_add(ROCE_CONTAINER_OF(link, struct roce_uv_file, link)->async, NULL, NULL,
                          &event, sizeof(event));
}

int roce_uverbs_read(struct roce_uverbs *uverbs, int fd, void *bytes, size_t *length)
{
    struct roce_uv_file *file = roce_uv_file_find(uverbs, fd);

    if (!file)
        return -EBADF;
    if (file->kind != ROCE_FILE_COMPLETIONS && file->kind != ROCE_FILE_ASYNC)
        return -EINVAL;

    struct roce_uv_event *event = roce_uv_event_first(file);

    if (!event)
        return -EAGAIN;
    if (*length < event->size)
        return -EINVAL;
    *length = event->size;
    memcpy(bytes, event->bytes, event->size);
    roce_uv_event_consume(file, event);
    return 0;
}
