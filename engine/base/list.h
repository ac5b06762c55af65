/* An intrusive, circular, doubly linked list. */
#ifndef ROCE_BASE_LIST_H
#define ROCE_BASE_LIST_H

#include <roce/types.h>

/* Both the head and the link in each member. One that is in no list points at itself. */
struct roce_list {
    struct roce_list *next;
    struct roce_list *prev;
};

/* The body must not remove any member, and must not yield. */
#define ROCE_LIST_EACH(link, head)                                                                 \
    for (struct roce_list * (link) = (head)->next; (link) != (head); (link) = (link)->next)

static inline void roce_list_init(struct roce_list *list)
{
    list->next = list;
    list->prev = list;
}

static inline bool roce_list_empty(const struct roce_list *list)
{
    return list->next == list;
}

static inline void roce_list_append(struct roce_list *head, struct roce_list *link)
{
    link->next = head;
    link->prev = head->prev;
    head->prev->next = link;
    head->prev = link;
}

/* Removing a link that is in no list does nothing. */
static inline void roce_list_remove(struct roce_list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    roce_list_init(link);
}

#endif
