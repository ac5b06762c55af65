/* The kernel's side of Linux's uverbs and rdma_cm ABI, as rdma-core's rxe provider expects it.
 *
 * The host passes on the application's open, write, read and close, forwards the engine's event
 * and refill hooks, runs the engine, and then publishes. Nothing here blocks: where the kernel
 * would, a call fails with -EAGAIN, and set_ready tells when to try again. */
#ifndef ROCE_UVERBS_H
#define ROCE_UVERBS_H

#include "shim/profiles.h"

#include <roce/cm.h>
#include <roce/event.h>

struct roce_uverbs;

enum roce_file_kind {
    ROCE_FILE_VERBS,       /* /dev/infiniband/uverbs0 */
    ROCE_FILE_CM,          /* /dev/infiniband/rdma_cm */
    ROCE_FILE_COMPLETIONS, /* commands on a verbs file make these two */
    ROCE_FILE_ASYNC,
};

/* Zeroed memory that the application reaches by mmap on its verbs file, at this offset. */
struct roce_mapping {
    void *memory;
    uint64_t offset;
    uint32_t size;
};

enum roce_misuse {
    ROCE_MISUSE_CQ_OVERRUN,
    ROCE_MISUSE_SEND_QUEUE_OVERRUN,
    ROCE_MISUSE_BUFFER_CHANGED,
    ROCE_MISUSE_MESSAGE_CHANGED, /* only on a strict device, within roce_uverbs_polled */
};

/* The stable names of the checks, for every host. */
#define ROCE_CHECK_CQ_OVERRUN "misuse-cq-overrun"
#define ROCE_CHECK_SEND_QUEUE_OVERRUN "misuse-send-queue-overrun"
#define ROCE_CHECK_BUFFER_CHANGED "misuse-buffer-changed-while-posted"
#define ROCE_CHECK_OBJECT_LEFT "misuse-object-left"
#define ROCE_CHECK_UNACKNOWLEDGED "misuse-destroy-waits-for-acknowledgement"

/* One of the application's objects. */
struct roce_uverbs_object {
    enum roce_object_kind kind;
    uint32_t handle;
    uint32_t events; /* that it has read, and must acknowledge before the library's destroy ends */
};

/* What the application is about to send: a request's data, or the CM's private data. */
struct roce_uverbs_message {
    enum roce_uverbs_carrier {
        ROCE_CARRIER_SEND,
        ROCE_CARRIER_DATAGRAM,
        ROCE_CARRIER_WRITE,
        ROCE_CARRIER_CONNECT,
        ROCE_CARRIER_ACCEPT,
        ROCE_CARRIER_REJECT,
    } carrier;
    struct roce_gid destination;
    const struct roce_memory_access *parts; /* as read_registered takes them; none is empty */
    uint32_t part_count;
    uint32_t room; /* of private data: the peer gets so many bytes, padded with zeroes */
    bool has_immediate;

    /* The host may change these. A new length needs `bytes`, which are then sent in place of the
     * parts, and must last as long as the QP. Private data must stay within its room. */
    uint32_t immediate;
    uint32_t length;
    const void *bytes;
};

/* No hook may call into this layer or the engine. Those that can fail give a negative errno. */
struct roce_uverbs_host {
    /* Gives the application a new descriptor, which is not ready. */
    int (*open_channel)(void *context, enum roce_file_kind kind, int *fd);
    /* Says, after each change to a channel's queue, whether an event waits in it. */
    void (*set_ready)(void *context, int fd, bool ready);

    /* Fills in a mapping of at least mapping->size bytes. */
    int (*map)(void *context, int fd, struct roce_mapping *mapping);
    void (*unmap)(void *context, int fd, const struct roce_mapping *mapping);

    /* Follow the pointers in a command; -EFAULT for a bad one. */
    int (*read_user)(void *context, uint64_t address, void *bytes, size_t length);
    int (*write_user)(void *context, uint64_t address, const void *bytes, size_t length);

    /* Optional: refuses the command of a library call, by its name in <shim/calls.h>. */
    int (*admit)(void *context, const char *call);

    /* Optional: a command has given the application an object, or has destroyed one. */
    void (*created)(void *context, const struct roce_uverbs_object *object);
    void (*destroyed)(void *context, const struct roce_uverbs_object *object);

    /* Optional, and together: the checks for misuse. The text names the call and the object. Of
     * each buffer that is posted, only checked_bytes at either end are looked at. */
    void (*misuse)(void *context, enum roce_misuse misuse, uint32_t handle, const char *text);
    int (*read_registered)(void *context, const struct roce_memory_access *access, void *bytes);
    uint32_t checked_bytes;

    /* Whether the engine's memory hooks can fail cleanly for what is not mapped. The device then
     * offers on-demand paging. */
    bool pages_on_demand;

    /* Optional: makes the device as strict as hardware may be. Send queues and CQs then hold
     * exactly what was asked for, and a send slot is free only once roce_uverbs_polled has covered
     * it. The hook may keep a CQ's send or receive completions back, until roce_uverbs_resume. */
    bool (*hold)(void *context, bool receive);

    /* Optional: sees each message, and may have another sent in its place. */
    void (*rewrite)(void *context, struct roce_uverbs_message *message);
};

/* The hooks are copied; the engine and the device must outlive the result. The engine's
 * read_memory gets inline data, whose region is 0, by a pointer of this process. Fails with
 * -ENOMEM. */
ROCE_MUST_USE int roce_uverbs_create(struct roce_engine *engine, struct roce_device *device,
                                     const struct roce_uverbs_host *host, void *context,
                                     struct roce_uverbs **uverbs);
/* Makes the device another than the default. The profile must outlive the layer. Call this again
 * after a change to it, which may come only before the application has opened the device. */
void roce_uverbs_set_profile(struct roce_uverbs *uverbs, const struct roce_profile *profile);
/* Closes the files that are still open, and frees it. */
void roce_uverbs_destroy(struct roce_uverbs *uverbs);

/* Takes on a descriptor as a verbs or CM file. Fails with -EEXIST or -ENOMEM. */
ROCE_MUST_USE int roce_uverbs_open(struct roce_uverbs *uverbs, enum roce_file_kind kind, int fd);
/* Destroys all that was made through the file. An unknown descriptor is ignored. */
void roce_uverbs_close(struct roce_uverbs *uverbs, int fd);

/* Runs one command, which may hold anything. Fails with -EBADF, or as the kernel would. */
ROCE_MUST_USE int roce_uverbs_write(struct roce_uverbs *uverbs, int fd, const void *bytes,
                                    size_t length);
/* Takes one event from a completion or async channel. *length is the room, and then the event's
 * size. Fails with -EBADF, -EAGAIN, or -EINVAL for another kind of file or too little room. */
ROCE_MUST_USE int roce_uverbs_read(struct roce_uverbs *uverbs, int fd, void *bytes, size_t *length);

/* The engine's hooks of the same names. All of its QPs and SRQs must be this layer's. */
void roce_uverbs_event(struct roce_uverbs *uverbs, const struct roce_event *event);
void roce_uverbs_refill(struct roce_uverbs *uverbs, struct roce_qp *qp, struct roce_srq *srq);

/* Shows the application the completions and free slots that have come about since the last call.
 * A host that first sends its packets never lets a program see a message whose ACK is unsent. */
void roce_uverbs_publish(struct roce_uverbs *uverbs);

/* Posting a receive makes no command. A host that sees the library call says so here, and then a
 * receive on a QP in the error state is flushed at once. An unknown QP is ignored. */
void roce_uverbs_posted_receive(struct roce_uverbs *uverbs, int fd, uint32_t qp_handle);

/* Nor does polling. The application has taken `count` completions, which may be none, from a CQ. */
void roce_uverbs_polled(struct roce_uverbs *uverbs, uint32_t cq_handle, uint32_t count);
/* How many completions a CQ's ring holds, with those of a batch that is being polled. */
uint32_t roce_uverbs_completions(const struct roce_uverbs *uverbs, uint32_t cq_handle);
/* Whether a CQ of a strict device shows a completion that is not yet polled. */
bool roce_uverbs_can_poll(const struct roce_uverbs *uverbs, uint32_t cq_handle);

struct roce_uverbs_completion {
    uint64_t wr_id;
    enum roce_wc_status status;
    enum roce_wc_opcode opcode;
    uint32_t byte_len;
    uint32_t qp_num;
};

struct roce_uverbs_cq {
    int channel; /* its descriptor, or -1 */
    bool armed;
    bool solicited_only;
};

/* For reports on a strict device. The first gives those completions, the oldest at index 0. Each
 * returns false if there is no such thing. */
bool roce_uverbs_peek(const struct roce_uverbs *uverbs, uint32_t cq_handle, uint32_t index,
                      struct roce_uverbs_completion *completion);
bool roce_uverbs_query_cq(const struct roce_uverbs *uverbs, uint32_t cq_handle,
                          struct roce_uverbs_cq *state);

/* Lets the next publication offer the completions that were held once more. */
void roce_uverbs_resume(struct roce_uverbs *uverbs);

/* For the checks: the library has refused a request because the send queue is full; the engine has
 * written to application memory; the application will do no more. `call` must be static. */
void roce_uverbs_send_refused(struct roce_uverbs *uverbs, uint32_t qp_handle, const char *call,
                              uint64_t wr_id);
void roce_uverbs_written(struct roce_uverbs *uverbs, const struct roce_memory_access *access);
void roce_uverbs_check_end(struct roce_uverbs *uverbs);

/* What the kernel or the device does by itself. These queue events, and need no publication. */

enum roce_port_event {
    ROCE_PORT_ACTIVE = 9,
    ROCE_PORT_ERR = 10,
    ROCE_PORT_PKEY_CHANGE = 12,
    ROCE_PORT_SM_CHANGE = 13,
    ROCE_PORT_CLIENT_REREGISTER = 17,
    ROCE_PORT_GID_CHANGE = 18,
};

enum roce_network_event {
    ROCE_NEIGHBOUR_CHANGES, /* UNREACHABLE, for each id that has resolved a route over Ethernet */
    ROCE_ADDRESS_CHANGES,   /* ADDR_CHANGE, for each id that has a device */
    ROCE_GROUPS_FAIL,       /* MULTICAST_ERROR, for each group whose join was reported */
};

/* The first two port events also change what ibv_query_port says. */
void roce_uverbs_port_event(struct roce_uverbs *uverbs, enum roce_port_event event);
/* Returns whether any id has got an event. */
bool roce_uverbs_network_event(struct roce_uverbs *uverbs, enum roce_network_event event);
/* Breaks one of the QPs that are at work, counting round, and returns its number; or returns 0. */
uint32_t roce_uverbs_break_qp(struct roce_uverbs *uverbs, uint32_t index);
/* Call this before roce_device_remove, to reject or disconnect the peers as Linux does. If it
 * returns true, let the engine send its packets first. */
bool roce_uverbs_prepare_removal(struct roce_uverbs *uverbs);

/* For ibv_advise_mr: finds a scatter entry in a region of this PD that is paged on demand. Fails as
 * that call does, with -EINVAL, -EFAULT or -EPERM. */
ROCE_MUST_USE int roce_uverbs_find_on_demand(const struct roce_uverbs *uverbs, uint32_t pd_handle,
                                             const struct roce_sge *entry, bool writing,
                                             uint64_t *address);

/* How many objects of a kind the application has. */
size_t roce_uverbs_count(const struct roce_uverbs *uverbs, enum roce_object_kind kind);

/* What the libraries call a kind of object, such as "CQ", and the call that destroys it. */
const char *roce_uverbs_noun(enum roce_object_kind kind);
const char *roce_uverbs_destructor(enum roce_object_kind kind);

/* For the child of a fork: gives up the CQs, SRQs, QPs and CM ids, which stay the parent's, without
 * touching their rings. Destroying them is all that then works. The other objects stay. */
void roce_uverbs_disown(struct roce_uverbs *uverbs);

/* Calls visit with the engine's object behind each of the application's of a kind. It must not
 * change them. */
void roce_uverbs_each(const struct roce_uverbs *uverbs, enum roce_object_kind kind,
                      void (*visit)(void *context, const void *object), void *context);

#endif
