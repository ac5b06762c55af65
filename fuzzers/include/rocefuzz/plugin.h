/* The plugin API. A plugin is one struct rf_plugin of optional hooks: a workload, an oracle, a link
 * filter, a mutator. It drives the engines through <roce/...> and the simulator through this file.
 *
 * A plugin must be deterministic: no clock, no I/O, no state that outlives a run. */
#ifndef ROCEFUZZ_PLUGIN_H
#define ROCEFUZZ_PLUGIN_H

#include <roce/event.h>

#include <stdarg.h>

#define RF_PLUGIN_VERSION 1

/* One run of one program: some nodes, each with an engine, on one link, in virtual time. */
struct rf_run;

enum {
    RF_NODES = 2,     /* a and b, which every run has, and which a program's steps can name */
    RF_MAX_NODES = 9, /* a verbs workload has a node for each process */
    /* As a sender: the program itself, playing a remote peer. It has the number after the last
     * node's, so in a run with further nodes use rf_node_count. */
    RF_PEER = RF_NODES,
    RF_MAX_ARGUMENTS = 8,
};

/* Events */

/* Beside each type stands the member that it fills. Pass over types that you do not know. */
enum rf_event_type {
    RF_EVENT_ENGINE,         /* engine */
    RF_EVENT_BUFFER_CREATED, /* memory, with its first content */
    RF_EVENT_BUFFER_FREED,   /* memory, without bytes */
    RF_EVENT_APP_WRITE,      /* memory: the application has changed it */
    RF_EVENT_ENGINE_READ,    /* memory, with its access */
    RF_EVENT_ENGINE_WRITE,   /* memory, with its access */
    RF_EVENT_LINK,           /* link: what became of a packet */
    RF_EVENT_FAULT,          /* fault: a host hook was made to fail, or the hosts stall */
    RF_EVENT_PHASE,          /* phase */
    RF_EVENT_STEP,           /* step: one of the program's begins */
    RF_EVENT_NOTE,           /* note: a plugin's named trace event */
    RF_EVENT_PEER_RECEIVE,   /* link, without a fate: a packet has reached the scripted peer */
};

enum rf_fate {
    RF_FATE_DELIVER, /* intact and in order */
    RF_FATE_DROP,    /* also when nobody has the address */
    RF_FATE_DUPLICATE,
    RF_FATE_DELAY, /* later packets may overtake it */
    RF_FATE_CORRUPT,
    RF_FATE_REFUSE,
    RF_FATE_MARK, /* in order, and intact but for an ECN congestion mark */
};

enum rf_fault {
    RF_FAULT_ALLOCATION,
    RF_FAULT_NUMBER,
    RF_FAULT_PIN,
    RF_FAULT_RESOLVE,
    RF_FAULT_STALL, /* the clock jumps while work may be waiting, so a timeout can be spurious */
};

enum rf_phase {
    RF_PHASE_PROGRAM,  /* set-up is over, and the steps begin */
    RF_PHASE_HEAL,     /* the steps are over, and all faults stop */
    RF_PHASE_SETTLED,  /* the engines are idle, or the bound on time after healing has passed */
    RF_PHASE_CUT,      /* in place of either: the run has hit a limit, and work may be left */
    RF_PHASE_TEARDOWN, /* the application destroys what it has */
    RF_PHASE_END,      /* the devices are removed and the engines idle: nothing should live */
};

/* An event, and all that it points to, is valid only during the hook. */
struct rf_event {
    enum rf_event_type type;
    unsigned node;
    uint64_t time; /* virtual nanoseconds */
    union {
        const struct roce_event *engine;
        struct {
            uint64_t address;
            size_t length;
            const uint8_t *bytes; /* NULL if the access failed, because nothing is mapped there */
            const struct roce_memory_access *access;
        } memory;
        struct {
            const uint8_t *data; /* as it was sent; node is its sender, or RF_PEER */
            size_t length;
            enum rf_fate fate;
        } link;
        enum rf_fault fault;
        enum rf_phase phase;
        struct {
            size_t index;
            const char *name;
        } step;
        struct {
            const char *name;
            const uint64_t *values;
            size_t count;
        } note;
    };
    unsigned depth; /* how many hand-offs deep it is, in work that has interrupted other work */
};

/* Workloads */

/* What an argument means, which tells the mutator where its edges are. */
enum rf_argument_kind {
    RF_ARGUMENT_NUMBER,
    RF_ARGUMENT_INDEX,  /* which one of a few things */
    RF_ARGUMENT_LENGTH, /* of data, in bytes */
    RF_ARGUMENT_FLAG,
};

struct rf_argument {
    const char *name; /* NULL ends the list */
    enum rf_argument_kind kind;
    uint64_t max; /* the plugin gets 0 to max; 0 means no limit, and 1 for a flag */
};

/* One of a plugin's steps in a program. Arguments that the program leaves out are 0. */
struct rf_step {
    uint64_t arguments[RF_MAX_ARGUMENTS];
    const uint8_t *data;
    size_t length;
};

struct rf_operation {
    const char *name; /* programs store it, and the order of the arguments */
    void (*run)(struct rf_run *run, void *state, const struct rf_step *step);
    struct rf_argument arguments[RF_MAX_ARGUMENTS];
    bool takes_data;
};

/* A step that the mutator is working on. data has room for capacity bytes. */
struct rf_draft {
    const struct rf_operation *operation;
    uint64_t arguments[RF_MAX_ARGUMENTS];
    uint8_t *data;
    size_t length;
    size_t capacity;
};

/* A packet on its way into the link. A filter that changes its bytes returns RF_FATE_CORRUPT. */
struct rf_frame {
    unsigned node; /* its sender, or RF_PEER */
    uint8_t *data;
    size_t length;
};

struct rf_plugin {
    uint32_t version;  /* RF_PLUGIN_VERSION */
    const char *name;  /* lower-case letters, digits, - and _ */
    size_t state_size; /* each run gives the hooks this many zeroed bytes as `state` */

    /* Called after the program's set-up; then when teardown begins, to destroy all that the plugin
     * has made. Between the two, `settled` may check that its work is done: it is called unless the
     * run was cut short. */
    void (*start)(struct rf_run *run, void *state);
    void (*settled)(struct rf_run *run, void *state);
    void (*stop)(struct rf_run *run, void *state);

    const struct rf_operation *operations;
    size_t operation_count;

    /* The oracle: it sees every event from the first, and may only look. */
    void (*observe)(struct rf_run *run, void *state, const struct rf_event *event);

    /* The link filter, until the link heals. RF_FATE_DELIVER leaves the choice to others. */
    enum rf_fate (*filter)(struct rf_run *run, void *state, struct rf_frame *frame);

    /* Changes one of this plugin's steps, as a pure function of it and the seed; or returns false
     * to leave that to the built-in mutator. */
    bool (*mutate)(struct rf_draft *draft, uint64_t seed);
};

/* Announces a plugin when its file is loaded or linked. Use RF_PLUGIN. The struct must be static.
 */
void rf_plugin_register(const struct rf_plugin *plugin);

#define RF_PLUGIN(plugin)                                                                          \
    __attribute__((constructor)) static void rf_register_##plugin(void)                            \
    {                                                                                              \
        rf_plugin_register(&(plugin));                                                             \
    }

/* The simulator. The run owns all that these return. */

unsigned rf_node_count(const struct rf_run *run);

struct roce_engine *rf_engine(struct rf_run *run, unsigned node);

/* A node's first device, or NULL once it is removed. GID 0 is IPv4, and GID 1 is IPv6. */
struct roce_device *rf_device(struct rf_run *run, unsigned node);

uint64_t rf_now(const struct rf_run *run);

/* Another plugin's state in this run, or NULL if it is not there. */
void *rf_state_of(struct rf_run *run, const struct rf_plugin *plugin);

/* Zeroed memory that lasts until the run ends. It is fast, and cannot fail. */
void *rf_scratch(struct rf_run *run, size_t size);

/* Zeroed heap memory for code under test. It returns NULL where the program makes an allocation
 * fail. The caller owns it, and calls free. */
ROCE_MUST_USE void *rf_allocate(struct rf_run *run, size_t size);

/* Makes `length` bytes of application memory on a node, aligned to a page, and filled with a
 * pattern that depends on the address. Fails with -ENOMEM past the run's limit. */
ROCE_MUST_USE int rf_buffer_create(struct rf_run *run, unsigned node, size_t length,
                                   uint64_t *address);
void rf_buffer_free(struct rf_run *run, unsigned node, uint64_t address);

/* The application's own access to its memory. A range outside its buffers is a finding. */
void rf_memory_read(struct rf_run *run, unsigned node, uint64_t address, void *bytes,
                    size_t length);
void rf_memory_write(struct rf_run *run, unsigned node, uint64_t address, const void *bytes,
                     size_t length);

/* A timer of the application. Start from zeroes, set `fire`, and stop it before it is freed. */
struct rf_timer {
    void (*fire)(struct rf_run *run, struct rf_timer *timer);
    struct rf_timer *next; /* these three are the simulator's */
    uint64_t deadline;
    bool running;
};

/* Starting a running timer moves it. Stopping one that is not running does nothing. */
void rf_timer_start(struct rf_run *run, struct rf_timer *timer, uint64_t delay_ns);
void rf_timer_stop(struct rf_run *run, struct rf_timer *timer);

/* The engines' tasks may run inside any of a plugin's calls to an engine, but its handlers and
 * timers do not interrupt it: they wait until its hook or handler has returned. Between these two
 * calls they may, as another thread would where no lock is held. Enabling is itself such a moment,
 * like the release of a lock. The calls nest. */
void rf_preempt_enable(struct rf_run *run);
void rf_preempt_disable(struct rf_run *run);

/* Adds a named event with `count` values to the trace. */
void rf_note(struct rf_run *run, unsigned node, const char *name, const uint64_t *values,
             size_t count);

/* Tells the fuzzer that this run has reached a state which no branch of code shows. */
void rf_feature(struct rf_run *run, uint32_t feature);

/* Findings */

/* Prints a finding's two lines, and completes the trace. Use RF_CHECK. */
void rf_report(struct rf_run *run, const char *name, const char *format, va_list values);

/* Defines rf_check_ID(run, format, ...), which reports the finding `name` and does not return.
 * Each check traps in a function of its own, so that crash triage tells them apart. The name is
 * stable, and holds no digits; values go in the format. */
#define RF_CHECK(id, name)                                                                         \
    __attribute__((noinline, noreturn, cold, format(printf, 2, 3))) static void rf_check_##id(     \
        struct rf_run *run, const char *format, ...)                                               \
    {                                                                                              \
        va_list values;                                                                            \
        va_start(values, format);                                                                  \
        rf_report(run, name, format, values);                                                      \
        va_end(values);                                                                            \
        __builtin_trap();                                                                          \
    }

#endif
