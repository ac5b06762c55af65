/* Finds the calls of a hung program that never return.
 *
 * A timeout's stack ends in whichever of a loop's helpers the alarm came. This library samples the
 * main thread once a millisecond, prints what the samples share, and ends the program. The
 * outermost frame in which they differ is the loop's. It prints a stack for each address seen
 * there, since only a symbolizer can tell inlined helpers.
 *
 * It waits for ROCEFUZZ_SAMPLE_MS, drops as many samples, and then takes as many. Signals do not
 * pile up while a process waits for a core, so a busy machine gives it no less time to start. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>
#include <unwind.h>

enum {
    MAX_FRAMES = 256,
    MAX_PLACES = 64,
    MS_A_SECOND = 1000,
    NS_A_MS = 1000000,
    DECIMAL = 10,
};

/* Innermost first. */
struct stack {
    bool interrupted; /* the walk has got past the signal's handler */
    unsigned depth;
    uintptr_t frames[MAX_FRAMES];
};

static struct stack first;
static unsigned shared;              /* how many of its outer frames every sample has had */
static uintptr_t places[MAX_PLACES]; /* where samples stood in the next frame */
static unsigned place_count;
static long samples_wanted;
static long signals;
static char program[PATH_MAX];

/* A verbs workload has its own of these, which act on a simulated process. */
static int (*print)(int fd, const char *format, ...);
static void (*end_process)(int status);

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument)
{
    struct stack *stack = argument;
    int is_exact = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_exact);

    /* Only the interrupted frame has an exact address. The others' follow their calls. */
    stack->interrupted |= is_exact;
    if (stack->interrupted && address)
        stack->frames[stack->depth++] = is_exact ? address : address - 1;
    return stack->depth < MAX_FRAMES ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static uintptr_t from_outside(const struct stack *stack, unsigned index)
{
    return stack->frames[stack->depth - 1 - index];
}

static void add_place(uintptr_t address)
{
    for (unsigned i = 0; i < place_count; i++) {
        if (places[i] == address)
            return;
    }
    if (place_count < MAX_PLACES)
        places[place_count++] = address;
}

static void compare(const struct stack *sample)
{
    unsigned same = 0;

    if (!first.depth) {
        first = *sample;
        shared = first.depth - 1;
    }
    while (same < shared && same + 1 < sample->depth &&
           from_outside(sample, same) == from_outside(&first, same))
        same++;
    if (same < shared) {
        shared = same;
        place_count = 0;
        add_place(from_outside(&first, same));
    }
    add_place(from_outside(sample, same));
}

static void print_frame(unsigned number, uintptr_t address)
{
    struct link_map *module;
    Dl_info symbol;

    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (dladdr1((void *)address, &symbol, (void **)&module, RTLD_DL_LINKMAP))
        print(STDERR_FILENO, "    #%u %#zx  (%s+%#zx)\n", number, address,
              module->l_name[0] ? module->l_name : program, address - module->l_addr);
}

static void print_stacks(void)
{
    print(STDERR_FILENO, "rocefuzz: samples:\n");
    for (unsigned place = 0; place < place_count; place++) {
        print_frame(0, places[place]);
        for (unsigned i = 1; i <= shared; i++)
            print_frame(i, from_outside(&first, shared - i));
    }
}

static void take_sample(int signal)
{
    static struct stack sample;

    (void)signal;
    if (++signals <= samples_wanted)
        return;
    sample.interrupted = false;
    sample.depth = 0;
    _Unwind_Backtrace(add_frame, &sample);
    /* A stack that is too deep lacks its outer frames, and one without unwind tables all of them.
     */
    if (sample.depth > 1 && sample.depth < MAX_FRAMES)
        compare(&sample);
    if (signals < 2 * samples_wanted)
        return;
    print_stacks();
    end_process(0);
}

__attribute__((constructor)) static void start_sampling(void)
{
    const char *setting = getenv("ROCEFUZZ_SAMPLE_MS");
    struct sigaction action = {.sa_handler = take_sample, .sa_flags = SA_RESTART};
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMAX};
    struct stack warm_up = {0};
    timer_t timer;

    /* The target leads its session, and its children are left alone. */
    samples_wanted = setting && getsid(0) == getpid() ? strtol(setting, NULL, DECIMAL) : 0;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (samples_wanted <= 0 || !realpath((const char *)getauxval(AT_EXECFN), program))
        return;
    print = dlsym(RTLD_NEXT, "dprintf");
    end_process = dlsym(RTLD_NEXT, "_exit");
    _Unwind_Backtrace(add_frame, &warm_up); /* Its first call is not safe in a handler. */

    struct itimerspec times = {
        .it_value = {samples_wanted / MS_A_SECOND, samples_wanted % MS_A_SECOND * NS_A_MS},
        .it_interval = {0, NS_A_MS},
    };

    event._sigev_un._tid = getpid();
    if (!sigaction(SIGRTMAX, &action, NULL) && !timer_create(CLOCK_MONOTONIC, &event, &timer))
        timer_settime(timer, 0, &times, NULL);
}
