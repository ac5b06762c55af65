/* Clocks, the cycle counter and timers, in the run's time. All clocks show the same. */
#include "verbs/spawned/preload/preload.h"
#include "verbs/text.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/time.h>

enum {
    MAX_READS = 64, /* in a row; more make a loop that waits for the time to pass */
    ALARM = -1,     /* the target's id of the timer that alarm and setitimer share */
    JUMP_BYTES = 12,
};

uint64_t rf_pl_read_clock(void)
{
    if (rf_pl.clock_reads >= MAX_READS && !rf_pl.passes_calls)
        RF_PL_ASK(RF_SP_CLOCK);
    return rf_pl.latest.now + (uint64_t)++rf_pl.clock_reads * RF_VB_CLOCK_READ_TAKES;
}

static long give_timespec(long clock, struct timespec *time)
{
    uint64_t now = rf_pl_read_clock();

    (void)clock;
    *time = (struct timespec){(time_t)(now / RF_SECOND), (long)(now % RF_SECOND)};
    return 0;
}

static long give_timeval(struct timeval *time, struct timezone *zone)
{
    struct timespec exact;

    give_timespec(0, &exact);
    if (time)
        TIMESPEC_TO_TIMEVAL(time, &exact);
    if (zone)
        *zone = (struct timezone){0};
    return 0;
}

static long give_seconds(time_t *copy)
{
    time_t now = (time_t)(rf_pl_read_clock() / RF_SECOND);

    return copy ? (*copy = now) : now;
}

/* The C library then makes the system call. */
static long give_nothing(void)
{
    return -ENOSYS;
}

long rf_pl_clock(long number, long *args)
{
    if (number == SYS_clock_gettime)
        return give_timespec(args[0], RF_PL_AS(struct timespec, args[1]));
    if (number == SYS_gettimeofday)
        return give_timeval(RF_PL_AS(struct timeval, args[0]), RF_PL_AS(struct timezone, args[1]));
    return give_seconds(RF_PL_AS(time_t, args[0]));
}

static void redirect(long memory, const char *name, const void *entry)
{
    static const struct {
        const char *name;
        const void *ours;
    } functions[] = {{"__vdso_clock_gettime", give_timespec},
                     {"__vdso_gettimeofday", give_timeval},
                     {"__vdso_time", give_seconds},
                     {"__vdso_getrandom", give_nothing}};
    uint8_t jump[JUMP_BYTES] = {0x48, 0xb8, [10] = 0xff, 0xe0}; /* movabs $ours, %rax; jmp *%rax */

    for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++) {
        if (!rf_vb_same(name, functions[i].name))
            continue;
        memcpy(jump + 2, (const void *)&functions[i].ours, sizeof(void *));
        rf_pl_require(RF_PL_KERNEL(SYS_pwrite64, memory, jump, sizeof(jump), entry),
                      "take over its clock through /proc/self/mem");
    }
}

/* The C library reads the clock in the vDSO, without a system call. */
void rf_pl_take_over_clocks(const void *vdso)
{
    const char *image = vdso;
    const Elf64_Ehdr *header = vdso;
    long memory = RF_PL_KERNEL(SYS_open, "/proc/self/mem", O_WRONLY);

    for (unsigned i = 0; header && i < header->e_shnum; i++) {
        const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);
        const Elf64_Sym *symbols = (const void *)(image + sections[i].sh_offset);

        for (size_t j = 0;
             sections[i].sh_type == SHT_DYNSYM && j < sections[i].sh_size / sizeof(*symbols); j++)
            redirect(memory, image + sections[sections[i].sh_link].sh_offset + symbols[j].st_name,
                     image + symbols[j].st_value);
    }
    RF_PL_KERNEL(SYS_close, memory);
    RF_PL_KERNEL(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
}

bool rf_pl_emulate_rdtsc(ucontext_t *context)
{
    static const uint8_t rdtsc[] = {0x0f, 0x31};
    static const uint8_t rdtscp[] = {0x0f, 0x01, 0xf9};
    greg_t *registers = context->uc_mcontext.gregs;
    const void *code = RF_PL_AS(void, registers[REG_RIP]);
    bool with_core = !memcmp(code, rdtscp, sizeof(rdtscp));

    if (!with_core && memcmp(code, rdtsc, sizeof(rdtsc)) != 0)
        return false;

    rf_pl.shared->reads_cycles = true;

    uint64_t cycles = (rf_pl_read_clock() - RF_VB_START_TIME) * RF_SP_CYCLES_A_NANOSECOND;

    registers[REG_RAX] = (uint32_t)cycles;
    registers[REG_RDX] = (greg_t)(cycles >> 32);
    registers[REG_RCX] = with_core ? 0 : registers[REG_RCX];
    registers[REG_RIP] += with_core ? sizeof(rdtscp) : sizeof(rdtsc);
    return true;
}

/* The timers of CPU time never fire, since computing takes none of the run's time. */
static long set_interval_timer(long which, const struct itimerval *wanted, struct itimerval *old)
{
    struct itimerspec setting = {0};
    struct itimerspec before = {0};

    if (wanted) {
        TIMEVAL_TO_TIMESPEC(&wanted->it_interval, &setting.it_interval);
        TIMEVAL_TO_TIMESPEC(&wanted->it_value, &setting.it_value);
    }
    if (which == ITIMER_REAL)
        RF_PL_ASK(SYS_timer_settime, ALARM, 0, wanted ? &setting : NULL, &before);
    if (old) {
        TIMESPEC_TO_TIMEVAL(&old->it_interval, &before.it_interval);
        TIMESPEC_TO_TIMEVAL(&old->it_value, &before.it_value);
    }
    return 0;
}

static long create_timer(const struct sigevent *event, int *id)
{
    long signal = !event ? SIGALRM : event->sigev_notify == SIGEV_NONE ? 0 : event->sigev_signo;
    long thread = event && event->sigev_notify == SIGEV_THREAD_ID
                      ? rf_pl_thread_index(event->_sigev_un._tid)
                      : -1;

    if (signal < 0 || signal >= NSIG)
        return -EINVAL;
    *id = (int)RF_PL_ASK(SYS_timer_create, signal, thread,
                         event ? event->sigev_value.sival_ptr : NULL);
    return 0;
}

long rf_pl_timer(long number, long *args)
{
    static const struct itimerspec stopped;
    struct itimerval old;

    switch (number) {
    case SYS_alarm:
        set_interval_timer(ITIMER_REAL, &(struct itimerval){{0}, {(unsigned)args[0], 0}}, &old);
        return old.it_value.tv_sec + (old.it_value.tv_usec > 0);
    case SYS_setitimer:
        return set_interval_timer(args[0], RF_PL_AS(struct itimerval, args[1]),
                                  RF_PL_AS(struct itimerval, args[2]));
    case SYS_getitimer:
        return set_interval_timer(args[0], NULL, RF_PL_AS(struct itimerval, args[1]));
    case SYS_timer_create:
        return create_timer(RF_PL_AS(struct sigevent, args[1]), RF_PL_AS(int, args[2]));
    case SYS_timer_gettime:
        return RF_PL_ASK(SYS_timer_settime, args[0], 0, NULL, args[1]);
    case SYS_timer_delete:
        return RF_PL_ASK(SYS_timer_settime, args[0], 0, &stopped, NULL);
    default:
        return rf_pl_to_target(number, args);
    }
}
