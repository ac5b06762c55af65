/* The daemon of one address and port does what a kernel would do for all its processes: it routes
 * connect requests, answers netlink, says goodbye for those who die, and owns the UDP port if there
 * is one. No data passes through it. It lives as long as a program of `rocefuzz exec` has that
 * address. */
#ifndef ROCE_EXEC_DAEMON_H
#define ROCE_EXEC_DAEMON_H

#include "base/table.h"
#include "exec/link/messages.h"
#include "exec/link/shm.h"

#include <net/if.h>

enum {
    ROCE_FOLDER_BYTES = 64,
    ROCE_EARLY_REQUESTS = 1024,
    ROCE_MAX_CLIENTS = 4096,
};

/* A connect request for a port on which nobody listens yet. */
struct roce_early_request {
    struct roce_packet *packet;
    uint64_t until;
};

enum roce_client_role {
    ROCE_CLIENT_NEW,
    ROCE_CLIENT_LESSEE,
    ROCE_CLIENT_MEMBER,
    ROCE_CLIENT_GUEST,
    ROCE_CLIENT_SETTLER,
    ROCE_CLIENT_NETLINK,
    ROCE_CLIENT_NEIGHBOUR, /* we have connected to it: a daemon, which may be this one */
};

struct roce_client {
    int fd; /* -1 once it has gone */
    enum roce_client_role role;
    size_t sender;           /* of a member or a guest */
    int listing;             /* of a member */
    struct roce_gid address; /* of a neighbour */
    struct roce_list outbox; /* what its socket had no room for */
    size_t outbox_count;
};

struct roce_daemon {
    struct roce_settings settings;
    char interface[IF_NAMESIZE];
    char folder[ROCE_FOLDER_BYTES]; /* stands in for /sys and /dev */
    int listener;
    int netlink_listener;
    int shm_file;
    struct roce_shm *shm;

    /* Only with UDP. The kernel knows a socket by its place in the port's group, so none is closed
     * early. */
    int sockets[ROCE_SLOTS];
    size_t socket_count;

    struct roce_client *clients[ROCE_MAX_CLIENTS]; /* oldest first */
    size_t client_count;
    struct roce_client *senders[ROCE_SENDERS]; /* the members, and then the guests */
    size_t last_slot;

    /* A CM with no ids, which gives the answers that are due for an unknown port or connection. */
    struct roce_engine *engine;
    struct roce_device *device;

    struct roce_early_request early[ROCE_EARLY_REQUESTS];
    size_t early_count;

    struct roce_list connections[ROCE_SLOTS]; /* those of slot 0 have lost their process */
    struct roce_table by_local_id;
    struct roce_table by_remote_id;
};

/* Takes the port and makes the shared memory and the folder for /sys. Says why it fails. */
ROCE_MUST_USE int roce_daemon_set_up(struct roce_daemon *daemon);
/* Adds the next slot's socket; fails with the errno of the system call. */
ROCE_MUST_USE int roce_daemon_add_socket(struct roce_daemon *daemon);
/* Returns when nobody needs it any more, with the port free and the folder gone. */
void roce_daemon_serve(struct roce_daemon *daemon);

/* clients.c. Adding takes a socket that does not block, or closes it and gives NULL. */
struct roce_client *roce_client_add(struct roce_daemon *daemon, int fd, enum roce_client_role role);
/* Sends a copy, now or when there is room. One that has long read nothing loses it. */
void roce_client_send(struct roce_client *client, const void *bytes, size_t size);
void roce_client_flush(struct roce_client *client);
/* The client stays in the daemon's list, as one that has gone. */
void roce_client_close(struct roce_client *client);
/* The connection to the daemon of an address, or NULL if this user has none there. */
struct roce_client *roce_client_neighbour(struct roce_daemon *daemon,
                                          const struct roce_gid *address);

/* Fails with the errno of the system call. */
ROCE_MUST_USE int roce_sysfs_create(struct roce_daemon *daemon);
/* One address has one device. Fails with -EBUSY, and says why, if a daemon's folder shows another.
 */
ROCE_MUST_USE int roce_sysfs_check(const struct roce_settings *settings, const char *folder);
void roce_sysfs_remove(const struct roce_daemon *daemon);

/* Listens in the folder; fails with the errno of the system call. */
ROCE_MUST_USE int roce_netlink_listen(struct roce_daemon *daemon);
/* Answers the requests that wait, and returns false if the client has gone. */
bool roce_netlink_hear(struct roce_daemon *daemon, struct roce_client *client);

/* Takes a packet for slot 0 or for a vacant slot, and owns it. NULL is ignored. */
void roce_routing_take(struct roce_daemon *daemon, struct roce_packet *packet);
/* Does so with what waits in the socket of such a slot. */
void roce_routing_receive(struct roce_daemon *daemon, size_t slot);
/* Sends a packet of the daemon's own, and releases it. */
void roce_routing_send(struct roce_daemon *daemon, struct roce_packet *packet);
/* Passes on or answers what is due, and returns when to do so again, or ROCE_NEVER. */
uint64_t roce_routing_run(struct roce_daemon *daemon);

/* Follows the connections of a slot, through a CM message that it got or sent. */
void roce_connections_note(struct roce_daemon *daemon, size_t slot, bool sent,
                           const struct roce_headers *headers, const struct roce_mad *mad);
/* Starts to end those of a slot whose process has gone. */
void roce_connections_orphan(struct roce_daemon *daemon, size_t slot);
/* Sends the goodbyes that are due, and returns when the next is, or ROCE_NEVER. */
uint64_t roce_connections_say_goodbye(struct roce_daemon *daemon);

#endif
