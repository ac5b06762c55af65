/* What a target and one of its processes say to each other, through memory that they share.
 *
 * Only one thread of them all runs at a time. A process's thread writes a request, and waits for
 * its turn. The target serves the request, reads and writes the process's memory as it needs to,
 * and then gives that thread, or another, a turn with a reply. */
#ifndef RF_SPAWNED_PROTOCOL_H
#define RF_SPAWNED_PROTOCOL_H

#include "shim/provider.h"
#include "verbs/peer/comparisons.h"
#include "verbs/side.h"

#include <limits.h>
#include <net/if.h>
#include <signal.h>
#include <stdatomic.h>

/* The descriptors that a process starts with. */
enum {
    RF_SP_SHARED_FD = 3,
    RF_SP_COUNTERS_FD,
};

enum {
    RF_SP_COUNTERS = 1 << 17,
    RF_SP_MAX_SNAPSHOTS = 24,
    RF_SP_MAX_MODULES = 255,
    RF_SP_MAX_REGIONS = 64,
    RF_SP_FD_WORDS = RF_VB_MAX_FILES / 64,
    RF_SP_MAX_TRANSFER = 64 << 10, /* of one read or write */
    RF_SP_LEAK_REPORT_BYTES = 4 << 20,
    RF_SP_STACK_CACHE_BYTES = 2 << 20,
    RF_SP_CYCLES_A_NANOSECOND = 2,
    RF_SP_TICK_MICROSECONDS = 1000,
    /* A round of a waiting loop costs a real process so many times more than a linked side. */
    RF_SP_ROUND_COST = 16,
};

#define RF_SP_RINGS_AT (UINT64_C(16) << 20) /* in the shared memory, which is sparse */
#define RF_SP_RINGS_BYTES (UINT64_C(4) << 30)

/* A request is a system call, by its number and with its arguments, or one of these. */
enum rf_sp_request_kind {
    RF_SP_PATH_KIND = 1024, /* at, path, length: gives the type bits of st_mode */
    RF_SP_OPEN,             /* at, path, length, flags */
    RF_SP_SHIM_CALL,        /* call */
    RF_SP_SHIM_POLL,        /* has `poll` */
    RF_SP_SHIM_HAS_NEXT,    /* cq */
    RF_SP_SHIM_POST,        /* has `post` */
    RF_SP_CHANNEL_IN_USE,   /* descriptor */
    RF_SP_CLOCK,            /* it has only read the clock for a while */
    RF_SP_SPIN,             /* it waits in a loop that makes no call */
    RF_SP_LOCK,             /* another thread may come in here */
    RF_SP_WAKE,             /* futex, mask, most */
    RF_SP_SIGNAL,           /* number, thread or -1 for any; 0 only asks for a pending one */
    RF_SP_UNMAPPED,         /* address, length: of registered memory */
    RF_SP_LAST_SNAPSHOT,    /* it is about to do what a fork could not repeat */
    RF_SP_WROTE_FILE,       /* which another process may be waiting for */
    RF_SP_UNSERVED,         /* name, length */
    RF_SP_KILLED,           /* signal, 0, heap bytes; exit_group has these too */
    RF_SP_SANITIZER_DIED,   /* its report is in the output */
    RF_SP_ENDLESS_LOOP,
    RF_SP_OUT_OF_MEMORY,
};

struct rf_sp_request {
    uint32_t kind;
    uint16_t clock_reads; /* since the last request */
    uint16_t after_call;  /* a poll or a receive has begun, which no fault could meet */
    union {
        long args[6];
        struct roce_shim_poll poll;
        struct roce_shim_post post;
    };
    uint64_t blocked_signals; /* a bit for each, from SIGHUP on */
    uint64_t ignored_signals;
    uint64_t real_fds[RF_SP_FD_WORDS]; /* that are open, and so not the target's to give */
    struct rf_vb_stack stack;
};

/* The target may have a waiting thread do one of these, after which that waits on. */
enum rf_sp_errand {
    RF_SP_NO_ERRAND,
    RF_SP_TAKE_SNAPSHOT, /* forks a copy, which waits as this number */
    RF_SP_FIND_FREE,     /* where this address was freed */
    RF_SP_FIND_LEAKS,    /* this many bytes of the rings are in use */
    RF_SP_WRITE_PROFILE,
};

/* It has no padding, since replies are compared. */
struct rf_sp_reply {
    int64_t result; /* or a negative errno */
    uint64_t served_fds[RF_SP_FD_WORDS];
    struct rf_sp_signal {
        int32_t number; /* 0 for none */
        int32_t code;
        uint64_t value;
    } signal;             /* that the thread is to take now */
    uint32_t has_pending; /* whether to ask for a signal after unblocking one */
    uint16_t thread_count;
    uint16_t has_no_faults;  /* none can come before the next request, so polls need not ask */
    uint32_t offers_locks;   /* whether to send RF_SP_LOCK */
    uint32_t is_in_no_hurry; /* nothing will happen soon, so empty polls need not all be sent */
    uint64_t now;            /* the process's clock */
};

/* A frame of a stack is an offset in a module, which means the same in every run. */
enum {
    RF_SP_MODULE_SHIFT = 48,
};

enum rf_sp_owner {
    RF_SP_OF_PROGRAM,
    RF_SP_OF_LIBIBVERBS, /* or of a provider */
    RF_SP_OF_LIBRDMACM,
    RF_SP_OF_SYSTEM, /* the C library, a sanitizer, or ours */
};

struct rf_sp_shared {
    /* Futexes, each of which is set to give its waiter the turn. */
    _Atomic uint32_t targets_turn;
    _Atomic uint32_t threads_turn[RF_VB_MAX_TASKS];
    _Atomic uint32_t snapshots_turn[RF_SP_MAX_SNAPSHOTS];

    struct rf_sp_request request;
    struct rf_sp_reply reply;
    uint32_t errand;
    uint64_t errand_argument;
    int64_t errand_result; /* also a new process's id, or a negative errno */
    struct rf_vb_stack errand_stack;

    /* The target writes these. */
    int cpu;               /* that all run on, or -1 */
    unsigned region_count; /* may be more than there is room for */
    struct rf_sp_region {
        uint64_t start;
        uint64_t end;
    } regions[RF_SP_MAX_REGIONS];

    /* The process writes these. */
    bool used_folder;
    bool reads_cycles;      /* it has read the cycle counter, in any run */
    uint64_t shadow_offset; /* AddressSanitizer's, or 0 */
    pid_t thread_ids[RF_VB_MAX_TASKS];

    struct rf_sp_settings {
        unsigned node;
        pid_t target;
        pid_t pid;             /* that it is to believe that it has */
        unsigned longest_loop; /* in ms of CPU time */
        unsigned most_memory;  /* in MiB, or 0 */
        bool may_be_debugged;
        char interface[IF_NAMESIZE];
        char origin[PATH_MAX];       /* the folder in which the command was given */
        char folder[PATH_MAX];       /* the scratch folder that it works in */
        char modules_file[PATH_MAX]; /* lists those that have written a profile */
    } settings;

    _Alignas(64) char stack_cache[RF_SP_STACK_CACHE_BYTES];
    char leak_report[RF_SP_LEAK_REPORT_BYTES];
};

/* All the processes share this, and it lasts from run to run. */
struct rf_sp_common {
    uint8_t counters[RF_SP_COUNTERS];
    unsigned module_count;
    struct rf_sp_module {
        enum rf_sp_owner owner;
        char path[PATH_MAX];
    } modules[RF_SP_MAX_MODULES];
    struct rf_vb_comparisons comparisons;
};

static inline bool rf_sp_has_fd(const uint64_t *set, long fd)
{
    return fd >= 0 && fd < RF_VB_MAX_FILES && (set[fd / 64] >> fd % 64 & 1);
}

static inline uint64_t rf_sp_signal_bit(long number)
{
    return UINT64_C(1) << (number - 1);
}

#endif
