/* The host's side of the engine. The engine has no I/O, threads, clock or randomness: its host
 * gives it packets and time, runs its tasks, and supplies the rest through hooks. */
#ifndef ROCE_ENGINE_H
#define ROCE_ENGINE_H

#include <roce/limits.h>
#include <roce/types.h>

#define ROCE_HOST_VERSION 1
#define ROCE_UDP_PORT 4791
#define ROCE_NEVER UINT64_MAX

struct roce_event;

enum roce_number_kind {
    ROCE_NUMBER_QP,       /* 2 to 2^24 - 2 */
    ROCE_NUMBER_KEY,      /* the upper 24 bits of a memory key, not 0 */
    ROCE_NUMBER_CM_ID,    /* a communication id, not 0 */
    ROCE_NUMBER_TCP_PORT, /* the CM's two port spaces, 1 to 65535 */
    ROCE_NUMBER_UDP_PORT,
};

/* One access to application memory, and on whose behalf it happens. */
struct roce_memory_access {
    uint64_t address;
    uint32_t length; /* never 0 */
    uint32_t region; /* the handle of the MR; 0 for inline data, which needs none */
    uint32_t key;
    uint32_t qp;     /* the handle of the QP */
    uint32_t qp_num; /* and its number */
    bool remote;     /* the peer asked for it by an rkey, so there is no wr_id */
    uint64_t wr_id;
};

/* The outer headers of a packet that is about to be built. The ICRC covers them. */
struct roce_route {
    struct roce_gid source;
    struct roce_gid destination;
    uint32_t dest_qp_num;
    uint32_t length; /* of the whole IP packet */
    /* The host may change these three. */
    uint16_t source_port;
    uint16_t dest_port;
    uint16_t ip_id;
    /* If the host sets this, the ICRC is left for it to compute with roce_wire_seal, as with a
     * NIC's checksum offload. */
    bool host_seals;
};

/* Each hook gets the context that was given to roce_engine_create. Only yield and refill may call
 * into the engine; the others may use accessors and query calls, and transmit roce_packet_*. */
struct roce_host {
    uint32_t version; /* ROCE_HOST_VERSION */

    /* Uninitialized memory, or NULL. */
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *memory);

    /* Returns 0 and owns the packet, until it releases it or hands it to a device; or refuses it
     * with a negative errno, and the engine tries again after ROCE_STALL_NS. The host routes: a
     * packet for one of its own devices comes back through roce_packet_loop_back or
     * roce_device_receive, after this hook has returned. It takes and drops a packet that it can
     * never send, so that the QP's retries run out. */
    int (*transmit)(void *context, struct roce_packet *packet);

    /* Copy access->length bytes from or to application memory; 0, or -EFAULT. */
    int (*read_memory)(void *context, const struct roce_memory_access *access, void *bytes);
    int (*write_memory)(void *context, const struct roce_memory_access *access, const void *bytes);

    /* All that follows is optional. */

    /* Accepts a range for registration, or refuses it. unpin is called once for each success. */
    int (*pin)(void *context, uint64_t address, uint64_t length, bool writable);
    void (*unpin)(void *context, uint64_t address, uint64_t length);

    /* Claims *number, or any free number if it is 0; fails with -EADDRINUSE or -ENOSPC. Without
     * these two the engine counts upwards, so a peer takes its connections after a restart for
     * duplicates of the old ones. */
    int (*claim_number)(void *context, enum roce_number_kind kind, uint32_t *number);
    void (*release_number)(void *context, enum roce_number_kind kind, uint32_t number);

    void (*route)(void *context, struct roce_route *route);

    /* Finds the local address from which destination is reached, or fails with -EHOSTUNREACH.
     * Without it, the first address of the same family is used. */
    int (*resolve)(void *context, const struct roce_gid *destination, struct roce_gid *source);

    /* The PID of the process that is making the current call. */
    uint32_t (*owner)(void *context);

    /* Called before a receive queue is used or flushed, with the QP or else the SRQ that has it.
     * It may post receives to that queue. */
    void (*refill)(void *context, struct roce_qp *qp, struct roce_srq *srq);

    /* Called after each hand-off, where another thread could run in a kernel. The host may run
     * tasks and timers, deliver packets, and act as another thread of the application. */
    void (*yield)(void *context);

    /* The event stream of <roce/event.h>. */
    void (*event)(void *context, const struct roce_event *event);

    /* A check of the engine's own state has failed. The engine traps when this returns. */
    void (*check_failed)(void *context, const char *name, uint64_t value);
};

/* Creates an engine at time 0, with no device. The hooks are copied. Fails with -EINVAL for an
 * unknown version or a missing hook, or -ENOMEM. */
ROCE_MUST_USE int roce_engine_create(const struct roce_host *host, void *context,
                                     struct roce_engine **engine);

/* Frees the engine. Fails with -EBUSY while any object lives: remove the devices, destroy what was
 * made on them, release the packets, and run the remaining tasks first. */
ROCE_MUST_USE int roce_engine_destroy(struct roce_engine *engine);

/* The objects of a kind that are not yet freed, the engine's own (such as QP1) included. */
size_t roce_engine_live_objects(const struct roce_engine *engine, enum roce_object_kind kind);

/* Sets the clock, in nanoseconds; an earlier time is ignored. Due timers become pending work. */
void roce_engine_set_time(struct roce_engine *engine, uint64_t now);

/* When the next timer is due, or ROCE_NEVER. */
uint64_t roce_engine_next_deadline(const struct roce_engine *engine);

/* The kinds of pending work, as a mask. */
enum roce_work {
    ROCE_WORK_TASKS = 1 << 0,     /* requesters, responders, completers and the CM */
    ROCE_WORK_TIMERS = 1 << 1,    /* the earliest timer, if it is due */
    ROCE_WORK_CALLBACKS = 1 << 2, /* the application's handlers, which run nowhere else */
    ROCE_WORK_ALL = 7,
};

/* How many pieces of work of these kinds could run now. */
size_t roce_engine_pending(const struct roce_engine *engine, unsigned kinds);

/* Runs one piece (about one packet's or one completion's worth): number `choice`, modulo those
 * pending. Always choosing 0 is fair. Returns false if nothing was pending. */
bool roce_engine_step(struct roce_engine *engine, unsigned kinds, size_t choice);

struct roce_device_attr {
    uint64_t guid; /* by which peers tell it from others; 0 derives it from the first GID */
    struct roce_gid gids[ROCE_MAX_GIDS];
    uint32_t gid_count; /* at least 1 */
    uint16_t pkeys[ROCE_MAX_PKEYS];
    uint32_t pkey_count; /* 0 gives the default partition, 0xffff */
    enum roce_mtu mtu;   /* the port's; 0 gives 4096 */
    uint16_t udp_port;   /* 0 gives ROCE_UDP_PORT */
};

/* Adds a device with one port, its QP1 and its CM. Fails with -EINVAL or -ENOMEM. */
ROCE_MUST_USE int roce_device_add(struct roce_engine *engine, const struct roce_device_attr *attr,
                                  struct roce_device **device);

/* Unplugs the device. Its QPs enter the error state and get ROCE_ASYNC_DEVICE_FATAL, its CM ids get
 * the removal event, and making an object on it fails with -ENODEV. Its objects must still be
 * destroyed. The pointer is valid only as long as one of them lives. */
void roce_device_remove(struct roce_device *device);

/* The device's attributes, with the defaults filled in. The device owns them. */
const struct roce_device_attr *roce_device_attr(const struct roce_device *device);

enum roce_counter {
    ROCE_COUNTER_SENT_PACKETS,
    ROCE_COUNTER_RECEIVED_PACKETS,
    ROCE_COUNTER_SENT_BYTES,
    ROCE_COUNTER_RECEIVED_BYTES,
    ROCE_COUNTER_DUPLICATE_REQUESTS,
    ROCE_COUNTER_OUT_OF_SEQUENCE_REQUESTS,
    ROCE_COUNTER_RNR_NAKS_RECEIVED,
    ROCE_COUNTER_RNR_NAKS_SENT,
    ROCE_COUNTER_SEQUENCE_NAKS_RECEIVED,
    ROCE_COUNTER_ACKS_COALESCED,
    ROCE_COUNTER_RETRIES,
    ROCE_COUNTER_RETRIES_EXCEEDED,
    ROCE_COUNTER_RNR_RETRIES_EXCEEDED,
    ROCE_COUNTER_TRANSMITS_REFUSED,
    ROCE_COUNTER_MESSAGES_SENT,
    ROCE_COUNTER_MESSAGES_RECEIVED,
    ROCE_COUNTER_MALFORMED_PACKETS,
    ROCE_COUNTER_BAD_ICRC,
    ROCE_COUNTER_BAD_PKEY,
    ROCE_COUNTER_BAD_QKEY,
    ROCE_COUNTER_UNDELIVERABLE_PACKETS,
    ROCE_COUNTER_CNPS_RECEIVED,
    ROCE_COUNTER_ECN_MARKS_RECEIVED,
};

/* A counter's value, and its name. An unknown counter gives 0 and NULL. */
uint64_t roce_device_counter(const struct roce_device *device, enum roce_counter counter);
const char *roce_counter_name(enum roce_counter counter);

/* Makes a packet of exactly `length` uninitialized bytes, for the host to fill with a whole IP
 * packet. The caller owns it. Fails with -ENOMEM, or -EINVAL beyond what IP can carry. */
ROCE_MUST_USE int roce_packet_create(struct roce_engine *engine, size_t length,
                                     struct roce_packet **packet);
uint8_t *roce_packet_data(struct roce_packet *packet);
size_t roce_packet_length(const struct roce_packet *packet);
/* The device that sent it, or NULL for a packet of roce_packet_create. */
struct roce_device *roce_packet_sender(const struct roce_packet *packet);
void roce_packet_release(struct roce_packet *packet);

enum roce_receive_flags {
    ROCE_RECEIVE_ICRC_CHECKED = 1 << 0,
};

/* Hands a packet to a device, which owns it from here on. It may be one that any engine of this
 * thread created or transmitted. A bad packet is counted and dropped. */
void roce_device_receive(struct roce_device *device, struct roce_packet *packet, unsigned flags);

/* Hands a transmitted packet, unchanged, back to the device that sent it. */
void roce_packet_loop_back(struct roce_packet *packet);

#endif
