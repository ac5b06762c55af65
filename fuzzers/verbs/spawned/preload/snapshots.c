/* A snapshot is a copy of the process that only waits, and forks again for each run that it suits.
 * The C library is not told: to the program, each of these is the process that it started as. */
#include "verbs/spawned/preload/preload.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

static void die_with_target(void)
{
    RF_PL_KERNEL(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (RF_PL_KERNEL(SYS_getppid) != rf_pl.shared->settings.target)
        RF_PL_KERNEL(SYS_exit_group, 1);
}

static void follow_target(void)
{
    static int current = -1;
    cpu_set_t one = {0};

    if (current == rf_pl.shared->cpu || rf_pl.shared->cpu < 0)
        return;
    current = rf_pl.shared->cpu;
    CPU_SET(current, &one);
    RF_PL_KERNEL(SYS_sched_setaffinity, 0, sizeof(one), &one);
}

void rf_pl_settle_in(void)
{
    static const struct itimerval ticks = {{0, RF_SP_TICK_MICROSECONDS},
                                           {0, RF_SP_TICK_MICROSECONDS}};

    die_with_target();
    follow_target();
    RF_PL_KERNEL(SYS_setitimer, ITIMER_PROF, &ticks);
    if (!rf_pl.shared->settings.may_be_debugged)
        return;
    RF_PL_KERNEL(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    rf_pl.shared->thread_ids[0] = (pid_t)RF_PL_KERNEL(SYS_gettid);
}

static long fork_sibling(void)
{
    return RF_PL_KERNEL(SYS_clone, CLONE_PARENT | SIGCHLD);
}

long rf_pl_take_snapshot(unsigned number)
{
    static long offsets[RF_VB_MAX_FILES]; /* which forks share */

    for (long fd = 0; fd < RF_VB_MAX_FILES; fd++) {
        if (rf_sp_has_fd(rf_pl.real_fds, fd))
            offsets[fd] = RF_PL_KERNEL(SYS_lseek, fd, 0, SEEK_CUR);
    }

    long pid = fork_sibling();

    if (pid)
        return pid;
    die_with_target();
    for (;;) {
        rf_pl_wait(&rf_pl.shared->snapshots_turn[number]);
        /* To trap the cycle counter doubles the cost of a switch, so the first run shows the need.
         */
        if (!rf_pl.shared->reads_cycles)
            RF_PL_KERNEL(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
        follow_target();
        pid = fork_sibling();
        if (!pid)
            break;
        rf_pl.shared->errand_result = pid;
        rf_pl_wake_target();
    }
    rf_pl_settle_in();
    for (long fd = 0; fd < RF_VB_MAX_FILES; fd++) {
        if (rf_sp_has_fd(rf_pl.real_fds, fd))
            RF_PL_KERNEL(SYS_lseek, fd, offsets[fd], SEEK_SET);
    }
    return 0;
}
