/* The simulator, as the interpreter and the tests drive it. <rocefuzz/plugin.h> has the rest: the
 * engines, devices, application memory and timers of a run.
 *
 * A run's life: rf_sim_create, (make objects), rf_sim_start, (act), rf_sim_settle,
 * rf_sim_begin_teardown, (destroy the objects), rf_sim_finish. The three in the middle are
 * optional. A run belongs to one thread. */
#ifndef RF_SIM_SIM_H
#define RF_SIM_SIM_H

#include "sim/limits.h"

#include <rocefuzz/plugin.h>

#include <stdio.h>

#define RF_ALL_WORK UINT64_MAX

enum {
    RF_DEVICES = 2 * RF_NODES, /* that a program can name: a and b have up to two each */
    RF_ANY_SENDER = RF_MAX_NODES + 1,
    RF_PERCENT = 100,
    RF_GID_IPV4 = 0,
    RF_GID_IPV6 = 1,
    RF_PAGE_SIZE = 4096,
};

/* The holders of addresses. A device is known by its host. */
enum rf_host {
    RF_HOST_A,
    RF_HOST_B,
    RF_HOST_A2,
    RF_HOST_B2,
    RF_HOST_PEER,
    RF_HOST_NOWHERE,
    RF_HOST_GROUP_1,
    RF_HOST_GROUP_2,
    RF_HOST_ANY,
    RF_HOST_THIRD_NODE, /* the further nodes follow, with one device each */
    RF_HOSTS = RF_HOST_THIRD_NODE + RF_MAX_NODES - RF_NODES,
};

/* The host of a node's first device. */
static inline enum rf_host rf_host_of_node(unsigned node)
{
    return node < RF_NODES ? node : RF_HOST_THIRD_NODE + node - RF_NODES;
}

/* The node of a host that is a device. */
static inline unsigned rf_node_of_host(enum rf_host host)
{
    return host < RF_HOST_THIRD_NODE ? host % RF_NODES : host - RF_HOST_THIRD_NODE + RF_NODES;
}

struct roce_gid rf_host_gid(enum rf_host host, bool ipv6);

/* The host that has an address, of those that a program can name, or RF_HOST_NOWHERE. Every group
 * is RF_HOST_GROUP_1. */
enum rf_host rf_host_of(const struct roce_gid *gid);

/* The least mask with which roce_qp_modify makes a transition. */
unsigned rf_required_attributes(enum roce_qp_type type, enum roce_qp_state from,
                                enum roce_qp_state to);

/* What the code that plays the application wants to hear of. All are optional. */
struct rf_driver {
    void *context;
    /* A packet has arrived at the scripted peer. The hook may inject packets. */
    void (*peer_receive)(void *context, const uint8_t *packet, size_t length);
    /* Called at a hand-off where other work has run, and another thread of the application may
     * act. `steps` is that of struct rf_preemption. If `in_call`, a call of the application is
     * under way, so the hook must destroy nothing that it may use. */
    void (*preempted)(void *context, unsigned steps, bool in_call);
    /* An engine's event, after the plugins have seen it. The hook may only look. */
    void (*event)(void *context, unsigned node, const struct roce_event *event);
};

/* An application that has memory of its own, and reaches the engines through the kernel's ABI. All
 * hooks are needed. With a guest, no other work runs at a hand-off. */
struct rf_guest {
    void *context;
    /* An access outside the simulator's buffers. They return false if nothing is mapped there. */
    bool (*read)(void *context, unsigned node, const struct roce_memory_access *access,
                 void *bytes);
    bool (*write)(void *context, unsigned node, const struct roce_memory_access *access,
                  const void *bytes);
    /* Whether such a range may be registered. */
    bool (*pin)(void *context, unsigned node, uint64_t address, uint64_t length);
    /* Whether the node can resolve an address. */
    bool (*resolves)(void *context, unsigned node);
    /* The engine's hooks of these names. */
    void (*refill)(void *context, unsigned node, struct roce_qp *qp, struct roce_srq *srq);
    void (*event)(void *context, unsigned node, const struct roce_event *event);
    /* When a node's packet arrives: 0 for as usual, ROCE_NEVER for not at all, or a later time.
     * That is no fault of the link, so the guest must keep the order of each QP's packets. The
     * receiver is a node, or else RF_MAX_NODES. */
    uint64_t (*arrival)(void *context, unsigned sender, unsigned receiver, const uint8_t *packet,
                        size_t length);
};

struct rf_sim_options {
    const struct rf_plugin *const *plugins; /* they must outlive the run */
    size_t plugin_count;
    FILE *trace; /* optional; the caller's */
    FILE *pcap;  /* optional; the caller's, after rf_pcap_begin */
    struct rf_limits limits;
    bool recoverable;    /* keeps a list of allocations, which rf_sim_abandon needs */
    unsigned node_count; /* from RF_NODES, which 0 gives too, to RF_MAX_NODES */
    bool traces_calls;   /* the trace also has those of code on libibverbs */
};

/* Writes the header of a pcap file, once before the first run. */
void rf_pcap_begin(FILE *file);

/* Makes a run at time 0, with a device on each node. Each device has the P_Keys 0xffff, 0x8001 and
 * 0x0001. The caller ends it with rf_sim_finish or rf_sim_abandon. It cannot fail. */
struct rf_run *rf_sim_create(const struct rf_sim_options *options);

/* The struct is copied. */
void rf_sim_set_driver(struct rf_run *run, const struct rf_driver *driver);

/* The struct must last until it is replaced by NULL, or the run ends. */
void rf_sim_set_guest(struct rf_run *run, const struct rf_guest *guest);

/* Replaces the limits that are not 0. */
void rf_sim_set_limits(struct rf_run *run, const struct rf_limits *limits);

/* Starts the plugins, and begins RF_PHASE_PROGRAM. */
void rf_sim_start(struct rf_run *run);

/* Stops all faults and preemption, and begins RF_PHASE_HEAL. */
void rf_sim_heal(struct rf_run *run);

/* Heals, if that is not yet done, runs until no work or timer is left or RF_SETTLE_TIME has passed,
 * and begins RF_PHASE_SETTLED, or RF_PHASE_CUT. */
void rf_sim_settle(struct rf_run *run);

/* Stops all faults, begins RF_PHASE_TEARDOWN, and stops the plugins. A run that has not settled
 * gets RF_PHASE_CUT first. */
void rf_sim_begin_teardown(struct rf_run *run);

/* Removes the devices, lets the engines finish, and frees the run and its buffers. An object that
 * still lives is a finding. */
void rf_sim_finish(struct rf_run *run);

/* Devices */

/* Device `index`, or NULL while it is not plugged in. */
struct roce_device *rf_sim_device(struct rf_run *run, unsigned index);

/* Fails with -EEXIST if it is plugged in, or as roce_device_add does. An mtu of 0 gives 4096. */
ROCE_MUST_USE int rf_sim_add_device(struct rf_run *run, unsigned index, enum roce_mtu mtu);

/* Does nothing if it is not plugged in. */
void rf_sim_remove_device(struct rf_run *run, unsigned index);

/* The number that the node's host hands out next, if it is free then. */
void rf_sim_next_number(struct rf_run *run, unsigned node, enum roce_number_kind kind,
                        uint32_t number);

/* The PID that the node's host reports from now on. */
void rf_sim_set_owner(struct rf_run *run, unsigned node, uint32_t pid);
uint32_t rf_sim_owner(const struct rf_run *run, unsigned node);

/* Makes `count` calls of a host hook fail, on any node, after `skip` have succeeded. */
void rf_sim_fail(struct rf_run *run, enum rf_fault what, uint32_t skip, uint32_t count);

/* The bytes at an address of application memory, or NULL unless the range is within one buffer. */
const uint8_t *rf_sim_peek(struct rf_run *run, unsigned node, uint64_t address, size_t length);

/* Fills bytes with the pattern that a new buffer has at this address. */
void rf_pattern(uint64_t address, uint8_t *bytes, size_t length);

/* Time and work. A packet takes RF_LINK_LATENCY; the clock moves only when nothing else can run. */

/* Runs up to `pieces` of work, or RF_ALL_WORK, and returns how many it ran. It delivers packets
 * that are under way, but does not wait for a timer or a delayed packet. */
uint64_t rf_sim_run(struct rf_run *run, uint64_t pieces);

/* Whether rf_sim_run would find nothing to do. */
bool rf_sim_idle(struct rf_run *run);

/* Whether an engine has work to do now, or a packet is in the link and not held. */
bool rf_sim_in_flight(struct rf_run *run);

/* When the next timer or delayed packet is due, or ROCE_NEVER. */
uint64_t rf_sim_next_deadline(struct rf_run *run);

/* Runs all that is due in the next `ns`, and moves the clock by that much. */
void rf_sim_advance(struct rf_run *run, uint64_t ns);

/* Runs all that is due up to a time, and leaves the clock at the last of it. */
void rf_run_until(struct rf_run *run, uint64_t end);

/* Moves the clock forward, and nothing else. */
void rf_set_clock(struct rf_run *run, uint64_t now);

/* Moves the clock while nothing runs, as on a host that is busy: RF_FAULT_STALL. */
void rf_sim_stall(struct rf_run *run, uint64_t ns);

/* Counts a piece of the driver's own work against the limit. Returns false once the run is cut. */
bool rf_sim_spend(struct rf_run *run);
uint64_t rf_sim_work_done(const struct rf_run *run);

/* Counts bytes that have moved against the limit. */
void rf_count_bytes(struct rf_run *run, size_t bytes);

/* Why the run was cut short, in static storage, or NULL. No work runs after that until teardown. */
const char *rf_sim_cut_reason(const struct rf_run *run);
extern const char rf_cut_by_work[], rf_cut_by_bytes[]; /* two of its results */

struct rf_schedule {
    const uint32_t *choices; /* each picks a piece of work, modulo those ready; they are copied */
    size_t choice_count;
    bool random; /* after the choices; otherwise the order is fair */
    uint64_t seed;
    unsigned preempt_percent; /* of the hand-offs */
    unsigned timer_percent;   /* of those: the clock first jumps to the next timer */
};

void rf_sim_schedule(struct rf_run *run, const struct rf_schedule *schedule);

struct rf_preemption {
    uint32_t skip;  /* hand-offs that pass first */
    uint32_t count; /* hand-offs at which work runs */
    uint32_t work;  /* pieces at each, up to RF_MAX_YIELD_WORK */
    bool fire_timer;
    unsigned steps; /* for the driver */
};

/* Replaces any preemption that is still waiting. Handlers and the application's timers run at a
 * hand-off only inside a task, or between rf_preempt_enable and rf_preempt_disable. */
void rf_sim_preempt(struct rf_run *run, const struct rf_preemption *preemption);

/* As rf_preempt_enable, but it is not itself a hand-off. */
void rf_sim_allow_preemption(struct rf_run *run);

/* Tells the fuzzer what a handler of the application does about an event, and did just before. */
void rf_sim_reaction(struct rf_run *run, uint8_t event, uint8_t previous, uint8_t action);

/* Tells it that the CM has met a cause, with an id in some situation, and what came of that. */
void rf_sim_cm_cause(uint8_t cause, uint16_t situation, uint8_t result);

/* The things that have a bound, or that wrap. */
enum rf_bound {
    RF_BOUND_SEND_QUEUE,
    RF_BOUND_RECEIVE_QUEUE,
    RF_BOUND_SEND_CQ,
    RF_BOUND_RECEIVE_CQ,
    RF_BOUND_SRQ_LIMIT,
    RF_BOUND_SEND_WINDOW,
    RF_BOUND_READS,
    RF_BOUND_RETRIES,
    RF_BOUND_RNR_RETRIES,
    RF_BOUND_REQUESTER_PSN,
    RF_BOUND_RESPONDER_PSN,
    RF_BOUND_WAITING_PACKETS,
    RF_BOUND_BACKLOG,
    RF_BOUND_CM_RETRIES,
};

/* Tells the fuzzer how much room is left before a bound, and which bounds are reached together on
 * some occasion. The second takes a mask. */
void rf_sim_nearness(enum rf_bound bound, uint64_t room);
void rf_sim_bounds_reached(uint32_t bounds, uint8_t occasion);

/* The link. A sender is a node, RF_PEER or RF_ANY_SENDER. */

struct rf_link_fault {
    enum rf_fate fate;
    unsigned sender;
    uint32_t skip;  /* the sender's packets that pass first */
    uint32_t count; /* 0 gives 1 */
    uint64_t delay; /* of RF_FATE_DELAY, where 0 gives RF_REORDER_DELAY, or of a duplicate's copy */
    uint32_t bit;   /* RF_FATE_CORRUPT inverts it, counting back from the packet's end */
};

void rf_link_add_fault(struct rf_run *run, const struct rf_link_fault *fault);

struct rf_link_rates {
    uint64_t seed;
    unsigned percent[RF_FATE_MARK + 1]; /* by fate; that of RF_FATE_DELIVER is ignored */
};

void rf_link_set_rates(struct rf_run *run, const struct rf_link_rates *rates);

enum rf_link_state {
    RF_LINK_UP,
    RF_LINK_CUT,
    RF_LINK_HOLD, /* new packets stay in the link until it is up again: RF_FATE_DELAY */
};

void rf_link_set_state(struct rf_run *run, unsigned sender, enum rf_link_state state);

/* Whether a plugin's filter decides on the packets' fates. */
bool rf_link_is_filtered(const struct rf_run *run);

/* Sends a copy of an IP packet as RF_PEER, through the link and its faults, to its address. */
void rf_link_inject(struct rf_run *run, const uint8_t *packet, size_t length);

/* The same, but to one device, whatever the packet holds. */
void rf_link_inject_at(struct rf_run *run, unsigned device, const uint8_t *packet, size_t length);

/* Plugins and events */

/* Hands an event to the trace and the plugins. The simulator sets its time and depth. */
void rf_sim_emit(struct rf_run *run, struct rf_event *event);

/* Runs an operation of one of the run's plugins. Arguments beyond their max wrap round. */
void rf_sim_operate(struct rf_run *run, const struct rf_plugin *plugin,
                    const struct rf_operation *operation, const struct rf_step *step);

/* Findings */

/* Reports a broken set-up, such as a process without memory, and exits with status 2. */
__attribute__((noreturn)) void rf_fatal(const char *why);

/* Flushes an output. If any of it could not be written, that is a broken set-up. */
void rf_flush(FILE *file, const char *what);

/* A target may define this, to have it called before a finding is printed. */
void rf_before_finding(void);

/* Whether the trace is to show the calls of code on libibverbs. */
bool rf_sim_traces_calls(const struct rf_run *run);
/* Adds a line to the trace, which must be there. */
void rf_sim_trace_line(const struct rf_run *run, unsigned node, const char *text);
/* Ends the trace, if there is one, with a finding's name and the CM's ids. */
void rf_sim_trace_finding(struct rf_run *run, const char *name);

/* Calls action(context). Returns NULL if it returns, or else the name of its finding, which is not
 * printed. After a finding, the run that had it is fit only for rf_sim_abandon. */
const char *rf_sim_catch(void (*action)(void *context), void *context);

/* Frees a recoverable run in any state, with all that its engines hold, and calls no plugin. */
void rf_sim_abandon(struct rf_run *run);

#endif
