/* How processes, and the daemons of other addresses, talk to the daemon of an address. Both ends of
 * each connection make sure that the other is the same user's. */
#ifndef ROCE_EXEC_MESSAGES_H
#define ROCE_EXEC_MESSAGES_H

#include "exec/link/settings.h"
#include "exec/link/sockets.h"

#include <sys/un.h>

/* The first four start a connection, and the daemon answers each with a message of the same kind.
 */
enum roce_message_kind {
    ROCE_MESSAGE_LEASE, /* keeps the daemon alive; the answer holds its folder's path */
    /* Passes the process's listing. The answer has a slot, and passes the shared memory and, if the
     * device is on the network, the slot's socket. */
    ROCE_MESSAGE_JOIN,
    ROCE_MESSAGE_VISIT,  /* the answer has a guest's number, and passes the shared memory */
    ROCE_MESSAGE_SETTLE, /* the answer comes once the daemon has seen to all who have gone */
    ROCE_MESSAGE_HELLO,  /* the daemon of another address has started */
    ROCE_MESSAGE_PACKET, /* a CM packet, for the daemon to route or from it to a member */
    ROCE_MESSAGE_GOT,    /* a copy of a CM packet that a member has got, */
    ROCE_MESSAGE_SENT,   /* or that it sends */
};

struct roce_message {
    uint16_t kind;
    uint16_t sender; /* 0 if the daemon has no room for another */
    uint32_t length;
    uint8_t bytes[ROCE_CM_PACKET_ROOM];
};

enum {
    ROCE_MAX_PASSED_FILES = 2,
};

struct roce_passed_files {
    size_t count;
    int fds[ROCE_MAX_PASSED_FILES];
};

/* The daemon's name. It is abstract: as wide as the network, and gone with the daemon. */
socklen_t roce_daemon_name(const struct roce_settings *settings, const struct roce_gid *address,
                           struct sockaddr_un *name);

/* Calls visit with the address of each daemon that has these settings' user, network and port. */
void roce_each_daemon(const struct roce_settings *settings,
                      void (*visit)(void *context, const struct roce_gid *address), void *context);

/* Returns a socket for talking to a daemon, or a negative errno. */
int roce_daemon_socket(int flags);
bool roce_is_own_user(int fd);

/* Fails with -ECONNREFUSED if there is no daemon, -EACCES if it is another user's, or another
 * errno. */
ROCE_MUST_USE int roce_daemon_connect(int fd, const struct roce_settings *settings,
                                      const struct roce_gid *address);

/* Connects, sends the message with the files, and replaces both with the answer's; the caller owns
 * all the files. Fails as connecting does, or with -ECONNRESET if the daemon is leaving. */
ROCE_MUST_USE int roce_daemon_ask(int fd, const struct roce_settings *settings,
                                  const struct roce_gid *address, struct roce_message *message,
                                  struct roce_passed_files *files);
/* Asks our own daemon for ROCE_MESSAGE_SETTLE, on a connection of its own. */
ROCE_MUST_USE int roce_daemon_settle(const struct roce_settings *settings);

/* A message with a copy of a CM packet. */
struct roce_message roce_message_with(enum roce_message_kind kind, struct roce_packet *packet);

/* In these two, `files` may be NULL. Sending fails with the errno of sendmsg. Receiving does not
 * wait, and fails with -EAGAIN, -EMFILE, or -ECONNRESET if the other end has gone. */
int roce_message_send(int fd, const struct roce_message *message,
                      const struct roce_passed_files *files);
ROCE_MUST_USE int roce_message_receive(int fd, struct roce_message *message,
                                       struct roce_passed_files *files);
void roce_passed_files_close(struct roce_passed_files *files);

#endif
