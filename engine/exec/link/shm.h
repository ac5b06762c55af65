/* What the processes that share an address have in common, and how they talk to its daemon.
 *
 * Each process has a slot, which is the top byte of its QP numbers and CM ids, and a UDP socket of
 * the address's port. The kernel steers each packet to the socket of its slot. Slot 0 is the
 * daemon's, and gets the requests that name a CM port, not an id. */
#ifndef ROCE_EXEC_SHM_H
#define ROCE_EXEC_SHM_H

#include "exec/link/sockets.h"

#include <stdatomic.h>
#include <sys/un.h>

enum {
    ROCE_SLOTS = 255, /* the next would hold the multicast QP number */
    ROCE_QP_SLOT_SHIFT = 16,
    ROCE_CM_SLOT_SHIFT = 24,
    ROCE_PORTS = 1 << 16,
    ROCE_CACHE_LINE = 64,
    ROCE_MAX_PASSED_FILES = 2,
};

struct roce_slot {
    /* Senders on this host keep what waits in the slot's socket within its room, which is 0 while
     * the slot is vacant. Both are in bytes, as the kernel counts them. */
    _Alignas(ROCE_CACHE_LINE) _Atomic uint32_t room;
    _Atomic uint32_t waiting;
    /* The port that the process sends from, and the capture that has what it sends. */
    _Atomic uint16_t source_port;
    _Atomic uint64_t capture;
};

/* Lives in memory that only the daemon hands out, and only to its own user. */
struct roce_shm {
    _Atomic bool closed;
    uint64_t guid;
    enum roce_mtu mtu;
    uint32_t interface_index;
    struct roce_slot slots[ROCE_SLOTS];
    _Atomic uint8_t ports[2][ROCE_PORTS]; /* the slot that has each TCP and UDP port of the CM */
    _Atomic bool listening[2][ROCE_PORTS];
};

/* The first four start a connection, and the daemon answers each with a message of the same kind.
 */
enum roce_message_kind {
    ROCE_MESSAGE_LEASE, /* keeps the daemon alive; the answer holds its folder's path */
    ROCE_MESSAGE_JOIN,  /* the answer has a slot, and passes the shared memory and the slot's socket
                         */
    ROCE_MESSAGE_LOOK,  /* the answer passes the shared memory */
    ROCE_MESSAGE_SETTLE, /* the answer comes once the daemon has seen to all who have gone */
    ROCE_MESSAGE_GIVEN,  /* a CM packet for a member, or from one, a packet that it got */
    ROCE_MESSAGE_SENT,   /* a CM packet that a member sends */
};

struct roce_message {
    uint16_t kind;
    uint16_t slot;
    uint32_t length;
    uint8_t bytes[ROCE_CM_PACKET_ROOM];
};

/* The daemon's name. It is abstract: as wide as the network, and gone with the daemon. */
socklen_t roce_daemon_name(const struct roce_gid *address, uint16_t port, struct sockaddr_un *name);

/* Returns a socket for talking to a daemon, or a negative errno. */
int roce_daemon_socket(void);
bool roce_is_own_user(int fd);

/* Connects the socket, sends message->kind, and waits for the answer and for the `count` files
 * that it passes, which the caller owns. Fails with -ECONNREFUSED if there is no daemon,
 * -ECONNRESET if it is leaving, -EACCES if it is another user's, -EUSERS if it is full, or another
 * errno. */
ROCE_MUST_USE int roce_daemon_ask(int fd, const struct roce_gid *address, uint16_t port,
                                  struct roce_message *message, int *files, size_t count);
/* The same on a connection of its own, for ROCE_MESSAGE_LOOK or, with no file, SETTLE. */
ROCE_MUST_USE int roce_daemon_ask_once(const struct roce_gid *address, uint16_t port,
                                       enum roce_message_kind kind, int *file);

/* Fails with the errno of sendmsg, which gets the flags. The files stay the caller's. */
int roce_message_send(int fd, const struct roce_message *message, const int *files, size_t count,
                      int flags);
int roce_message_send_packet(int fd, enum roce_message_kind kind, struct roce_packet *packet,
                             int flags);
/* Does not wait. Fails with -EAGAIN, or with -ECONNRESET if the other end has gone. */
ROCE_MUST_USE int roce_message_receive(int fd, struct roce_message *message);

/* Maps the shared memory that a file holds, or gives NULL. The file stays the caller's. */
struct roce_shm *roce_shm_map(int file);
void roce_shm_unmap(struct roce_shm *shm);

#endif
