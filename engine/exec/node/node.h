/* One process's engine, and its place on the network. All but the atomic members need the lock. */
#ifndef ROCE_EXEC_NODE_H
#define ROCE_EXEC_NODE_H

#include "base/table.h"
#include "exec/bridge.h"
#include "exec/link/messages.h"
#include "exec/link/shm.h"

#include <pthread.h>

enum roce_node_state {
    ROCE_NODE_APART,  /* it has no slot, and sends nothing */
    ROCE_NODE_FORKED, /* the same, and it still has copies of its parent's objects */
    ROCE_NODE_JOINED,
    ROCE_NODE_BROKEN, /* the daemon has gone, and the device with it */
};

/* The descriptors that a node has while it is joined; otherwise they are -1. */
enum roce_node_file {
    ROCE_NODE_DAEMON,
    ROCE_NODE_SHM,
    ROCE_NODE_RECEIVER, /* these two only with UDP */
    ROCE_NODE_SENDER,
    ROCE_NODE_ALARM,         /* by which this process wakes the progress thread, */
    ROCE_NODE_BELL,          /* and by which senders do */
    ROCE_NODE_OTHER_SOCKETS, /* an epoll set of the daemons and the multicast groups */
    ROCE_NODE_RESOURCES,
    ROCE_NODE_CAPTURE,
    ROCE_NODE_FILES,
};

/* An address that the node has sent to, which may be its own. */
struct roce_peer {
    struct roce_list link;
    struct roce_gid address;
    struct roce_shm *shm; /* NULL unless our user has a daemon there; the next three go with it */
    int file;
    int daemon;
    uint32_t sender;
    uint64_t next_lookup;
    struct roce_tx_queue *queues[ROCE_SLOTS];
};

/* The FIFOs that lead to the node's slot. */
struct roce_inbox {
    struct roce_fifo_end readers[ROCE_SENDERS];
    bool has_sender[ROCE_SENDERS];
    size_t count;
    size_t turn;
    uint32_t fifos_seen; /* of the slot's fifos_added */
    bool incomplete;     /* one could not be mapped */
};

struct roce_group {
    struct roce_list link;
    struct roce_gid address;
    int fd; /* -1 without UDP, or if the interface cannot join it */
    uint32_t members;
};

struct roce_node {
    pthread_mutex_t lock;
    _Atomic uint32_t lock_waiters;
    const struct roce_services *services;
    struct roce_settings settings;
    struct roce_profile profile; /* with the limits that this host allows */
    enum roce_node_state state;
    bool is_child;

    struct roce_engine *engine;
    struct roce_device *device;
    struct roce_uverbs *uverbs;
    void *spare_blocks[4 * ROCE_BATCH];
    size_t spare_count;
    uint64_t clock_offset; /* how far the engine's time is ahead */

    int files[ROCE_NODE_FILES];
    struct roce_shm *shm;
    uint32_t slot;
    uint32_t generation;
    uint32_t newcomers_met;
    uint16_t source_port;
    uint64_t capture; /* tells captures apart; 0 without one */

    uint8_t used_qps[(1 << ROCE_QP_SLOT_SHIFT) / 8];
    uint32_t next_number[ROCE_NUMBER_KINDS];
    struct roce_table counted; /* the keys and CM ids in use */

    struct roce_list channels; /* the program's descriptors */
    struct roce_table channels_by_fd;
    struct roce_list groups;
    struct roce_list peers;
    struct roce_list tx_queues;
    size_t unflushed;
    struct roce_inbox inbox;

    struct roce_list delayed;
    struct roce_packet *overtaken;
    uint64_t overtaken_until;
    uint64_t random;
    _Atomic uint64_t calls[ROCE_MAX_FAILURES];

    uint64_t alarm_at; /* when the progress thread will look again by itself */
    unsigned rounds_without_timers;
    uint32_t packets_since_sleep;
    _Atomic uint32_t activity; /* counts rounds that did something; pollers sleep on it */
    _Atomic uint32_t sleepers;
    _Atomic uint32_t vain_polls; /* since anything has happened */
    _Atomic uint64_t lease_end;
    uint64_t lease_ban_end;
    _Atomic bool leased; /* the progress thread leaves the engine to those who poll */
    _Atomic bool has_failed_qp;
    bool resources_changed;

    struct roce_list origins; /* of the objects that may become leftovers */
    struct roce_table origins_by_handle;
    uint64_t resources_due;
};

/* lock.c */
void roce_node_lock(struct roce_node *node);
/* For the progress thread, which does not count among the waiters that it makes way for. */
void roce_node_lock_last(struct roce_node *node);
ROCE_MUST_USE bool roce_node_try_lock(struct roce_node *node);
void roce_node_unlock(struct roce_node *node);

/* node.c */
/* Puts the node off the network for good, and tells the program that its device has gone. */
void roce_node_break(struct roce_node *node);

/* hooks.c: makes the engine, its device and the uverbs layer. Fails with -ENOMEM. */
ROCE_MUST_USE int roce_node_make_engine(struct roce_node *node);
/* The engine's hook, which needs no lock. */
int roce_node_pin(void *context, uint64_t address, uint64_t length, bool writable);

/* heap.c: the engine's hooks `allocate` and `release`. */
void *roce_node_allocate(void *context, size_t size);
void roce_node_free(void *context, void *memory);

/* numbers.c: the engine's hooks. */
int roce_node_claim(void *context, enum roce_number_kind kind, uint32_t *number);
void roce_node_release(void *context, enum roce_number_kind kind, uint32_t number);
/* Tells the daemon that this CM id has begun to listen. */
void roce_node_announce_listener(struct roce_node *node, uint32_t handle);

/* channels.c: the program's descriptors, and the hooks of the uverbs layer. */
int roce_channel_open(void *context, enum roce_file_kind kind, int *fd);
void roce_channel_forget(struct roce_node *node, int fd);
void roce_channel_set_ready(void *context, int fd, bool ready);
int roce_channel_map(void *context, int fd, struct roce_mapping *mapping);
void roce_channel_unmap(void *context, int fd, const struct roce_mapping *mapping);
/* Gives the child of a fork descriptors of its own, under the same numbers. */
void roce_channels_renew(struct roce_node *node);

/* progress.c */
ROCE_MUST_USE int roce_progress_start(struct roce_node *node);
/* Does a bounded amount of the engine's work, and returns whether there was any. */
bool roce_progress_round(struct roce_node *node, bool receive);
/* Unlocks, after making sure that the progress thread will do what is left. */
void roce_progress_unlock(struct roce_node *node);
/* These two take the lock themselves. */
void roce_progress_poll(struct roce_node *node);
void roce_progress_finish(struct roce_node *node);

/* tx_queues.c: the way out. It owns the packets that it is given; a node that is not joined drops
 * them. */
void roce_tx_queues_add(struct roce_node *node, struct roce_packet *packet);
/* Sends what there is room for, and wakes the receivers. */
void roce_tx_queues_flush(struct roce_node *node);
/* Whether the engine should pause, because a receiver that is at work cannot keep up. */
bool roce_tx_queues_congested(const struct roce_node *node, uint64_t now);
uint64_t roce_tx_queues_deadline(const struct roce_node *node, uint64_t now);
/* Frees a peer's queues, and drops their packets. */
void roce_tx_queues_drop(struct roce_peer *peer);

/* peers.c. The node owns a peer; without memory, there is none. */
struct roce_peer *roce_peer_at(struct roce_node *node, const struct roce_gid *address);
bool roce_peer_takes_udp(const struct roce_node *node, const struct roce_gid *address);
/* Makes each address on which our user has a daemon a peer. */
void roce_peers_meet_all(struct roce_node *node);
void roce_peers_drop_departed(struct roce_node *node);
/* A child of a fork closes the files at once, and frees the rest if it comes to use the device. */
void roce_peers_close_files(struct roce_node *node);
void roce_peers_detach(struct roce_node *node);

/* groups.c */
void roce_group_join(struct roce_node *node, const struct roce_gid *gid);
void roce_group_leave(struct roce_node *node, const struct roce_gid *gid);
void roce_groups_close(struct roce_node *node);

/* receive.c: the way in. The first returns how many packets it took. */
size_t roce_receive(struct roce_node *node);
void roce_receive_other_sockets(struct roce_node *node);
bool roce_inbox_is_empty(const struct roce_node *node);
void roce_inbox_close(struct roce_node *node);
/* Lets the daemon follow our connections, if this is a CM packet. */
void roce_tell_daemon(struct roce_node *node, enum roce_message_kind kind,
                      struct roce_packet *packet);

/* faults.c: stands between the engine and the transmit queues, and owns the packets that it is
 * given. */
void roce_faults_pass(struct roce_node *node, struct roce_packet *packet);
void roce_faults_release_due(struct roce_node *node, uint64_t now);
uint64_t roce_faults_deadline(const struct roce_node *node);
/* Needs no lock. */
int roce_faults_admit(void *context, const char *call);

/* capture.c. Opening says why it fails. */
ROCE_MUST_USE int roce_capture_open(struct roce_node *node);
void roce_capture_sent(struct roce_node *node, struct roce_packet *packet);
/* The flags are those of roce_device_receive. */
void roce_capture_received(struct roce_node *node, struct roce_packet *packet, unsigned flags);

/* leftovers.c. A child disowns its parent's. */
void roce_leftovers_add(struct roce_node *node, const struct roce_uverbs_object *object);
void roce_leftovers_remove(struct roce_node *node, uint32_t handle);
void roce_leftovers_disown(struct roce_node *node);
void roce_leftovers_report(struct roce_node *node);

/* resources.c: keeps the listing of <exec/link/listing.h> up to date. */
void roce_resources_update(struct roce_node *node, uint64_t now, bool traffic);

#endif
