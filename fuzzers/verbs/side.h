/* A side is a process of the workload: the server or a client. It has a node, descriptors, memory
 * and tasks. */
#ifndef RF_VERBS_SIDE_H
#define RF_VERBS_SIDE_H

#include "shim/calls.h"
#include "shim/profiles.h"
#include "verbs/task.h"

/* The nodes of the sides. Further clients follow the server. */
enum {
    RF_VB_CLIENT,
    RF_VB_SERVER,
};

enum {
    RF_VB_MAX_FILES = 384,
    RF_VB_MAX_USES = 4, /* a QP holds a PD, two CQs and an SRQ */
};

/* What all clocks show as a run begins, since code may take a time of 0 for none. */
#define RF_VB_START_TIME (1000000000 * RF_SECOND)
#define RF_VB_CLOCK_READ_TAKES 20 /* ns */

/* How many calls a side has made, at which a fault could have come. */
struct rf_vb_calls {
    uint32_t fault_points;
    uint32_t failable[ROCE_SHIM_FUZZED_CALLS];
};

struct rf_vb_side {
    struct rf_vb_world *world;
    unsigned node;
    const char *name;
    bool ended;
    bool skips_leak_check; /* it has failed or was killed, or may leave all: no block of its is a
                              leak */
    bool exits_in_place;   /* it has called exit, and so its callers still have their locals */
    uint64_t activity;
    struct rf_vb_calls calls;
    uint64_t paused_until;
    uint64_t awaits_cm_until; /* the last messages of a side that has exited */
    uint64_t clock_skew;
    uint64_t *random; /* the state of its generator, which may be the world's */
    struct rf_vb_record *records;
    struct rf_vb_record **records_end;

    struct roce_uverbs *uverbs;
    struct roce_profile profile; /* the target's, as the program has changed it */
    struct rf_vb_choices *choices;
    struct roce_pd *device_pd; /* keeps a removed device alive */
    struct rf_vb_object *objects;
    struct rf_vb_stack *new_stack;     /* of what the command under way has made */
    uint32_t new_uses[RF_VB_MAX_USES]; /* the handles of what that holds on to */
    uint32_t starved_qp; /* has refused the peer's latest message for want of a receive; or 0 */
    struct rf_vb_ring *rings;
    uint64_t ring_count;
    uint64_t held_until[2]; /* its send and its receive completions */
    uint64_t hold_for[2];
    bool fail_next_cm_event;
    bool fails_resolution; /* until an id has given up */

    struct rf_vb_file *files[RF_VB_MAX_FILES];
    bool fds_changed;
    const uint64_t *real_fds; /* optional: a bit for each descriptor that is not ours to give */

    struct rf_sp_process *process; /* of a spawned side; the rest is of a linked one */
    int channel;
    unsigned key_count;
    void (*key_destructors[RF_VB_MAX_KEYS])(void *value);
    struct rf_vb_handler *exit_handlers;
    struct rf_vb_task *main_task;
    struct rf_vb_resource *resources;
};

/* Is called once, before any run. */
void rf_vb_set_side_count(unsigned count);
void rf_vb_sides_create(struct rf_vb_world *world);
/* The first call starts all: the server and then the clients, or the reverse, `delay` ns apart. */
void rf_vb_sides_start(struct rf_vb_world *world, bool clients_first, uint64_t delay);
void rf_vb_add_input(struct rf_vb_side *side, const uint8_t *bytes, size_t length);
__attribute__((noreturn)) void rf_vb_exit(struct rf_vb_task *task, int status);
/* Closes all that the side has, and ends its tasks, the running one too. */
void rf_vb_side_end(struct rf_vb_side *side);

/* "server", "client", or with several clients "client1" and so on; in static storage. */
const char *rf_vb_side_name(unsigned node);
bool rf_vb_clients_have_ended(const struct rf_vb_world *world);
/* Takes from the first record, which must be there. */
ssize_t rf_vb_take_record(struct rf_vb_side *side, void *bytes, size_t room, bool keeps_rest);
/* Waits for the program's next record for the side, as rf_verbs_input does. */
ssize_t rf_vb_take_input(struct rf_vb_task *task, void *bytes, size_t room);

#endif
