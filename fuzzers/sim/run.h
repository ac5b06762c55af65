/* The state of a run, and what the simulator's files ask of each other. */
#ifndef RF_SIM_RUN_H
#define RF_SIM_RUN_H

#include "sim/arena.h"
#include "sim/sim.h"

#include <internal/splitmix64.h>

enum {
    RF_NUMBER_KINDS = ROCE_NUMBER_UDP_PORT + 1,
    RF_FAILABLE_HOOKS = RF_FAULT_RESOLVE + 1,
    RF_SENDERS = RF_MAX_NODES + 1, /* with the scripted peer */
    RF_ROLES = ROCE_ROLE_CM + 1,
};

/* Lets `skip` occasions pass, and then applies to `count`. */
struct rf_countdown {
    uint32_t skip;
    uint32_t count;
};

struct rf_number {
    struct rf_number *next;
    uint32_t value;
};

/* What a role of a node has last met, for the fuzzer's feedback. */
struct rf_role_history {
    uint8_t outcome;
    uint8_t interrupter; /* the opcode of the latest packet that was not simply taken */
    bool in_message;
};

/* What is under way in a run, for the same. */
struct rf_context {
    uint8_t latest[RF_MAX_YIELD_DEPTH + 1]; /* the type of the engines' last event at each depth */
    uint8_t step;
    uint8_t hook_calls; /* that could have failed, since the step began */
};

struct rf_node {
    struct rf_run *run;
    unsigned index;
    struct roce_engine *engine;
    uint32_t owner;
    struct rf_buffer *buffers;
    uint64_t next_address;
    size_t pins;
    struct rf_number *numbers[RF_NUMBER_KINDS];
    uint32_t next_number[RF_NUMBER_KINDS];
    struct rf_role_history roles[RF_ROLES];
};

struct rf_parcel_queue {
    struct rf_parcel *first;
    struct rf_parcel *last;
};

struct rf_link {
    struct rf_parcel_queue moving;  /* in order; the first may arrive before it is due */
    struct rf_parcel_queue delayed; /* by when they are due */
    struct rf_parcel_queue held[RF_SENDERS];
    struct rf_parcel *spare;
    enum rf_link_state states[RF_SENDERS];
    struct rf_link_fault faults[RF_MAX_LINK_FAULTS];
    size_t fault_count;
    struct rf_link_rates rates;
    bool random_faults;
    bool filtered;
};

/* What is on the stack beneath the current code. */
struct rf_thread {
    bool in_task;         /* an engine's work alone, with no call of the application beneath it */
    unsigned preemptible; /* handlers and timers may run at a hand-off unless this is 0 */
};

struct rf_scheduler {
    uint32_t choices[RF_MAX_CHOICES];
    size_t choice_count;
    size_t next_choice;
    bool random;
    uint64_t seed;
    unsigned preempt_percent;
    unsigned timer_percent;
    struct rf_preemption preemption;
    unsigned yield_depth;
    bool hand_off_due;    /* an engine has handed work on, and not yet yielded */
    unsigned silent_work; /* pieces since an event, or since the clock moved */
    struct rf_thread thread;
    struct rf_timer *timers; /* by deadline */
};

struct rf_instance {
    const struct rf_plugin *plugin;
    void *state;
};

enum rf_stage {
    RF_STAGE_SETUP,
    RF_STAGE_PROGRAM,
    RF_STAGE_HEALED,
    RF_STAGE_SETTLED,
    RF_STAGE_TEARDOWN,
};

struct rf_run {
    struct rf_arena scratch;
    struct rf_sim_options options;
    struct rf_driver driver;
    const struct rf_guest *guest;
    enum rf_stage stage;
    bool started;
    uint64_t now;
    struct rf_limits used;
    const char *cut_reason;
    bool finding_traced;

    struct rf_instance *instances;
    struct rf_instance *observers;
    size_t observer_count;

    unsigned node_count;
    struct rf_node *nodes;
    struct roce_device *devices[RF_HOSTS]; /* NULL for a host that is none, or is not plugged in */
    struct rf_number *spare_numbers;
    struct rf_countdown failures[RF_FAILABLE_HOOKS];
    bool own_allocation; /* the simulator is making a packet, which must not fail */
    struct rf_link link;
    struct rf_scheduler scheduler;
    struct rf_context context;

    void **allocations; /* of a recoverable run */
    size_t allocation_count;
    size_t allocation_capacity;
};

static inline bool rf_countdown_hits(struct rf_countdown *countdown)
{
    if (!countdown->count)
        return false;
    if (countdown->skip) {
        countdown->skip--;
        return false;
    }
    countdown->count--;
    return true;
}

/* Brackets the application's code, which is not preempted unless it asks to be. */
static inline struct rf_thread rf_enter_application(struct rf_run *run)
{
    struct rf_thread outer = run->scheduler.thread;

    run->scheduler.thread = (struct rf_thread){0};
    return outer;
}

static inline void rf_leave_application(struct rf_run *run, struct rf_thread outer)
{
    run->scheduler.thread = outer;
}

/* run.c */
void rf_cut(struct rf_run *run, const char *reason);

/* heap.c: uninitialized memory of the exact size, which rf_sim_abandon can find. */
void *rf_heap_allocate(struct rf_run *run, size_t size);
void rf_heap_free(struct rf_run *run, void *memory);
void rf_heap_free_all(struct rf_run *run);

/* host.c */
void rf_node_create(struct rf_run *run, unsigned index);
void rf_node_destroy(struct rf_node *node);
/* Whether this call of a hook is to fail. Both announce the failure. */
bool rf_hook_fails(struct rf_node *node, enum rf_fault hook);
void rf_announce_fault(struct rf_node *node, enum rf_fault fault);

/* addresses.c: as rf_host_of, with the run's further nodes. */
enum rf_host rf_find_host(const struct rf_run *run, const struct roce_gid *gid);
enum rf_host rf_packet_destination(const struct rf_run *run, const uint8_t *packet, size_t length);

/* numbers.c and memory.c: host hooks, whose context is a node. */
void rf_numbers_init(struct rf_node *node);
int rf_hook_claim_number(void *context, enum roce_number_kind kind, uint32_t *number);
void rf_hook_release_number(void *context, enum roce_number_kind kind, uint32_t number);
void rf_memory_init(struct rf_node *node);
void rf_memory_free_all(struct rf_node *node);
int rf_hook_read_memory(void *context, const struct roce_memory_access *access, void *bytes);
int rf_hook_write_memory(void *context, const struct roce_memory_access *access, const void *bytes);
int rf_hook_pin(void *context, uint64_t address, uint64_t length, bool writable);
void rf_hook_unpin(void *context, uint64_t address, uint64_t length);

/* link.c */
int rf_hook_transmit(void *context, struct roce_packet *packet);
/* When the first packet that is under way, and the first delayed one, is due; or ROCE_NEVER. */
uint64_t rf_link_next_arrival(const struct rf_link *link);
uint64_t rf_link_next_delayed(const struct rf_link *link);
/* Delivers a delayed packet that is due, or else the first that is under way. */
void rf_link_deliver(struct rf_run *run);
void rf_link_heal(struct rf_run *run);

/* link_faults.c: what is to become of a packet. Only a filter changes the frame's bytes. */
struct rf_link_fault rf_link_judge(struct rf_run *run, struct rf_frame *frame, bool *by_filter);

/* scheduler.c */
void rf_hook_yield(void *context);

/* feedback.c, trace.c and pcap.c */
void rf_feedback(struct rf_node *node, const struct roce_event *event);
void rf_feedback_step(struct rf_run *run, const char *name);
void rf_feedback_hook(struct rf_run *run, enum rf_fault hook, bool fails);
void rf_trace_event(const struct rf_run *run, const struct rf_event *event);
void rf_pcap_write(FILE *file, uint64_t time, const uint8_t *packet, size_t length);

/* findings.c */
/* Has LeakSanitizer, if it is there, say where all that is lost was allocated. */
void rf_show_leaks(void);
void rf_hook_check_failed(void *context, const char *name, uint64_t value);

#endif
