/* The objects that a process exits without destroying. The kernel would destroy them, so they are
 * only a note, unless the user has asked for a finding. */
#include "exec/node/node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    TEXT_BYTES = 512,
};

struct origin {
    struct roce_entry entry; /* its number is the object's handle */
    struct roce_list link;
    enum roce_object_kind kind;
    struct roce_stack call;
};

void roce_leftovers_add(struct roce_node *node, const struct roce_uverbs_object *object)
{
    if (!node->settings.fail_on_leftovers)
        return;

    struct origin *origin = calloc(1, sizeof(*origin));

    if (!origin) {
        node->services->report(ROCE_CHECK_OBJECT_LEFT, "no memory is left to follow objects", NULL);
        return;
    }
    origin->kind = object->kind;
    node->services->trace_call(&origin->call);
    roce_table_insert(node->engine, &node->origins_by_handle, &origin->entry, object->handle);
    roce_list_append(&node->origins, &origin->link);
}

static void forget(struct roce_node *node, struct origin *origin)
{
    roce_table_remove(node->engine, &node->origins_by_handle, &origin->entry);
    roce_list_remove(&origin->link);
    free(origin);
}

void roce_leftovers_remove(struct roce_node *node, uint32_t handle)
{
    struct roce_entry *entry = roce_table_find(&node->origins_by_handle, handle);

    if (entry)
        forget(node, ROCE_CONTAINER_OF(entry, struct origin, entry));
}

/* Forgets those that are like this one, or all for NULL, and returns how many. */
static size_t forget_alike(struct roce_node *node, const struct origin *model)
{
    size_t count = 0;

    for (struct roce_list *link = node->origins.next; link != &node->origins;) {
        struct origin *origin = ROCE_CONTAINER_OF(link, struct origin, link);

        link = link->next;
        if (!model ||
            (origin->kind == model->kind &&
             !memcmp(origin->call.frames, model->call.frames, sizeof(model->call.frames)))) {
            forget(node, origin);
            count++;
        }
    }
    return count;
}

void roce_leftovers_disown(struct roce_node *node)
{
    forget_alike(node, NULL);
}

static int describe(char *text, size_t room, const char *before, enum roce_object_kind kind,
                    size_t count)
{
    return snprintf(text, room, "%s%s for %zu %s%s", before, roce_uverbs_destructor(kind), count,
                    roce_uverbs_noun(kind), count > 1 ? "s" : "");
}

static void report_each_origin(struct roce_node *node)
{
    while (!roce_list_empty(&node->origins)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): what is freed has left the list */
        struct origin newest = *ROCE_CONTAINER_OF(node->origins.prev, struct origin, link);
        char text[TEXT_BYTES];
        int used = describe(text, sizeof(text), "the exit comes without ", newest.kind,
                            forget_alike(node, &newest));

        snprintf(text + used, sizeof(text) - used, ", made here:");
        node->services->report(ROCE_CHECK_OBJECT_LEFT, text, &newest.call);
    }
}

static void note_all(const struct roce_uverbs *uverbs)
{
    char list[TEXT_BYTES] = "";
    int used = 0;

    for (enum roce_object_kind kind = ROCE_OBJECT_CM_ID; kind >= ROCE_OBJECT_PD; kind--) {
        size_t count = roce_uverbs_count(uverbs, kind);

        if (count)
            used += describe(list + used, sizeof(list) - used, used ? ", " : "", kind, count);
    }
    if (used)
        roce_complain(0, "note: process %d exits without %s", getpid(), list);
}

void roce_leftovers_report(struct roce_node *node)
{
    if (node->settings.fail_on_leftovers)
        report_each_origin(node);
    else if (!node->is_child) /* whose PDs and regions may be its parent's */
        note_all(node->uverbs);
}
