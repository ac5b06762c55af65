/* The daemon of one address and port does what a kernel would do for all its processes: it owns
 * the port, routes connect requests, and says goodbye for those who die. No data passes through it.
 * It lives as long as a program of `rocefuzz exec` has that address. */
#ifndef ROCE_EXEC_DAEMON_H
#define ROCE_EXEC_DAEMON_H

#include "base/list.h"
#include "exec/link/settings.h"
#include "exec/link/shm.h"

#include <net/if.h>

enum {
    ROCE_FOLDER_BYTES = 64,
    ROCE_EARLY_REQUESTS = 1024,
};

/* A connect request for a port on which nobody listens yet. */
struct roce_early_request {
    struct roce_packet *packet;
    uint64_t until;
};

struct roce_daemon {
    struct roce_settings settings;
    char interface[IF_NAMESIZE];
    char folder[ROCE_FOLDER_BYTES]; /* stands in for /sys and /dev */
    int listener;
    int shm_file;
    struct roce_shm *shm;

    /* The kernel knows a socket by its place in the port's group, so none is closed early. */
    int sockets[ROCE_SLOTS];
    size_t socket_count;
    int members[ROCE_SLOTS]; /* the connection of each slot's process, or -1 */
    size_t last_slot;

    /* A CM with no ids, which gives the answers that are due for an unknown port or connection. */
    struct roce_engine *engine;
    struct roce_device *device;
    struct roce_packet *answer; /* what its last step sent */

    struct roce_early_request early[ROCE_EARLY_REQUESTS];
    size_t early_count;
    struct roce_list connections;
};

/* Takes the port and makes the shared memory and the folder for /sys. Says why it fails. */
ROCE_MUST_USE int roce_daemon_set_up(struct roce_daemon *daemon);
/* Adds the next slot's socket; fails with the errno of the system call. */
ROCE_MUST_USE int roce_daemon_add_socket(struct roce_daemon *daemon);
/* Returns when nobody needs it any more, with the port free and the folder gone. */
void roce_daemon_serve(struct roce_daemon *daemon);

/* Fails with the errno of the system call. */
ROCE_MUST_USE int roce_sysfs_create(struct roce_daemon *daemon);
void roce_sysfs_remove(const struct roce_daemon *daemon);

/* Takes what waits in the socket of slot 0 or of a vacant slot. */
void roce_routing_receive(struct roce_daemon *daemon, size_t slot);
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
