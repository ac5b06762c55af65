/* What becomes of each system call that traps. One that is not listed stops the run. */
#include "verbs/hosts.h"
#include "verbs/spawned/preload/preload.h"

#include <fcntl.h>
#include <linux/audit.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/times.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Older headers lack these. */
enum {
    CALL_CLONE3 = 435,
    CALL_CLOSE_RANGE = 436,
    CALL_OPENAT2 = 437,
    CALL_FACCESSAT2 = 439,
    CALL_EPOLL_PWAIT2 = 441,
    CALL_IO_URING_SETUP = 425,
    CALLS = 512,
};

static cpu_set_t cpus;

long rf_pl_to_kernel(long number, long *args)
{
    return rf_pl_syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

/* A call that waits goes on after a signal, if its handler asks for that. */
long rf_pl_to_target(long number, long *args)
{
    long result;

    do
        result = rf_pl_ask(number, args[0], args[1], args[2], args[3], args[4], args[5]);
    while (result == -EINTR && rf_pl_self.may_restart);
    return result;
}

long rf_pl_refuse(long number, long *args)
{
    static const char *const names[CALLS] = {
#include "call_names.inc"
    };
    char name[PATH_MAX] = "the system call number ";

    (void)args;
    rf_pl_unserved(number >= 0 && number < CALLS && names[number]
                       ? names[number]
                       : rf_pl_append_number(name, number));
}

static long on_any_fd(long number, long *args)
{
    return rf_pl_is_served(args[0]) ? rf_pl_to_target(number, args) : rf_pl_to_kernel(number, args);
}

static long on_real_fd(long number, long *args)
{
    if (rf_pl_is_served(args[0]) || (number == SYS_sendfile && rf_pl_is_served(args[1])))
        return rf_pl_refuse(number, args);
    return rf_pl_to_kernel(number, args);
}

static long only_on_files(long number, long *args)
{
    return rf_pl_is_served(args[0]) ? -EINVAL : rf_pl_to_kernel(number, args);
}

static long in_newer_form(long number, long *args)
{
    if (number == SYS_accept) {
        args[3] = 0;
        return on_any_fd(SYS_accept4, args);
    }
    if (number == SYS_signalfd || number == SYS_signalfd4)
        return RF_PL_ASK(SYS_signalfd4, args[0], *RF_PL_AS(long, args[1]), 0,
                         number == SYS_signalfd ? 0 : args[3]);
    return RF_PL_ASK(number == SYS_pipe      ? SYS_pipe2
                     : number == SYS_eventfd ? SYS_eventfd2
                                             : SYS_epoll_create1,
                     args[0]);
}

static long without_effect(long number, long *args)
{
    (void)number, (void)args;
    return 0;
}

/* Programs do without these, as on an older kernel. */
static long missing(long number, long *args)
{
    (void)number, (void)args;
    return -ENOSYS;
}

static long give_id(long number, long *args)
{
    (void)args;
    return number == SYS_getppid
               ? 1
               : rf_pl.shared->settings.pid + (number == SYS_gettid ? rf_pl_self.index : 0);
}

/* The process that is asked about is the caller's. */
static long about_itself(long number, long *args)
{
    args[0] = 0;
    return rf_pl_to_kernel(number, args);
}

void rf_pl_note_cpus(void)
{
    RF_PL_KERNEL(SYS_sched_getaffinity, 0, sizeof(cpus), &cpus);
}

static long give_cpus(long number, long *args)
{
    long length = about_itself(number, args);

    if (length > 0)
        memcpy(RF_PL_AS(void, args[2]), &cpus,
               (size_t)length < sizeof(cpus) ? (size_t)length : sizeof(cpus));
    return length;
}

static long give_usage(long number, long *args)
{
    if (number == SYS_getrusage)
        *RF_PL_AS(struct rusage, args[1]) = (struct rusage){0};
    else if (args[0])
        *RF_PL_AS(struct tms, args[0]) = (struct tms){0};
    return number == SYS_times ? (long)(rf_pl_read_clock() / (10 * RF_MILLISECOND)) : 0;
}

static long give_name(long number, long *args)
{
    const char *name = rf_vb_host_name(rf_pl.shared->settings.node);
    long error = rf_pl_to_kernel(number, args);

    if (!error)
        memcpy(RF_PL_AS(struct utsname, args[0])->nodename, name, strlen(name) + 1);
    return error;
}

/* Other settings could cut the process off from the target. */
static long control_process(long number, long *args)
{
    bool is_safe = args[0] == PR_SET_NAME || args[0] == PR_GET_NAME || args[0] == PR_GET_DUMPABLE;

    return is_safe ? rf_pl_to_kernel(number, args) : 0;
}

static long have_no_children(long number, long *args)
{
    (void)number, (void)args;
    return -ECHILD;
}

static long end_process(long number, long *args)
{
    (void)number;
    rf_pl_end(0, args[0]);
}

/* clang-format off */
static rf_pl_handler *const handlers[CALLS] = {
    [SYS_read] = rf_pl_read, [SYS_recvfrom] = rf_pl_read,
    [SYS_write] = rf_pl_write, [SYS_sendto] = rf_pl_write,
    [SYS_readv] = rf_pl_transfer_parts, [SYS_writev] = rf_pl_transfer_parts,
    [SYS_recvmsg] = rf_pl_transfer_parts, [SYS_sendmsg] = rf_pl_transfer_parts,
    [SYS_close] = rf_pl_close, [CALL_CLOSE_RANGE] = rf_pl_close_range,
    [SYS_dup] = rf_pl_dup, [SYS_dup2] = rf_pl_dup, [SYS_dup3] = rf_pl_dup,
    [SYS_fcntl] = rf_pl_fcntl, [SYS_ioctl] = rf_pl_ioctl,
    [SYS_mmap] = rf_pl_mmap, [SYS_munmap] = rf_pl_munmap,
    [SYS_memfd_create] = rf_pl_make_real_fd,
    [SYS_lseek] = on_any_fd, [SYS_getdents64] = on_any_fd,
    [SYS_pread64] = on_real_fd, [SYS_pwrite64] = on_real_fd, [SYS_preadv] = on_real_fd,
    [SYS_pwritev] = on_real_fd, [SYS_sendfile] = on_real_fd, [SYS_fchdir] = on_real_fd,
    [SYS_ftruncate] = only_on_files, [SYS_fallocate] = only_on_files, [SYS_flock] = only_on_files,
    [SYS_fchmod] = only_on_files, [SYS_fchown] = only_on_files, [SYS_fstatfs] = only_on_files,
    [SYS_fsync] = without_effect, [SYS_fdatasync] = without_effect,
    [SYS_sync_file_range] = without_effect, [SYS_fadvise64] = without_effect,

    [SYS_open] = rf_pl_open, [SYS_openat] = rf_pl_open, [SYS_creat] = rf_pl_open,
    [SYS_stat] = rf_pl_stat, [SYS_lstat] = rf_pl_stat, [SYS_fstat] = rf_pl_stat,
    [SYS_newfstatat] = rf_pl_stat,
    [SYS_access] = rf_pl_use_path, [SYS_faccessat] = rf_pl_use_path, [SYS_statfs] = rf_pl_use_path,
    [SYS_readlink] = rf_pl_use_path, [SYS_readlinkat] = rf_pl_use_path, [SYS_chdir] = rf_pl_use_path,
    [SYS_mkdir] = rf_pl_use_path, [SYS_mkdirat] = rf_pl_use_path, [SYS_rmdir] = rf_pl_use_path,
    [SYS_unlink] = rf_pl_use_path, [SYS_unlinkat] = rf_pl_use_path, [SYS_rename] = rf_pl_use_path,
    [SYS_renameat] = rf_pl_use_path, [SYS_renameat2] = rf_pl_use_path, [SYS_link] = rf_pl_use_path,
    [SYS_symlink] = rf_pl_use_path, [SYS_chmod] = rf_pl_use_path, [SYS_fchmodat] = rf_pl_use_path,
    [SYS_truncate] = rf_pl_use_path, [SYS_utimensat] = without_effect,

    [SYS_socket] = rf_pl_to_target, [SYS_socketpair] = rf_pl_to_target,
    [SYS_bind] = on_any_fd, [SYS_listen] = on_any_fd, [SYS_connect] = on_any_fd,
    [SYS_accept] = in_newer_form, [SYS_accept4] = on_any_fd, [SYS_shutdown] = on_any_fd,
    [SYS_getsockname] = on_any_fd, [SYS_getpeername] = on_any_fd,
    [SYS_setsockopt] = on_any_fd, [SYS_getsockopt] = on_any_fd,
    [SYS_pipe] = in_newer_form, [SYS_pipe2] = rf_pl_to_target,
    [SYS_eventfd] = in_newer_form, [SYS_eventfd2] = rf_pl_to_target,

    [SYS_poll] = rf_pl_poll, [SYS_ppoll] = rf_pl_poll,
    [SYS_select] = rf_pl_select, [SYS_pselect6] = rf_pl_select,
    [SYS_epoll_create] = in_newer_form, [SYS_epoll_create1] = rf_pl_to_target,
    [SYS_epoll_ctl] = rf_pl_epoll_ctl, [SYS_epoll_wait] = rf_pl_epoll_wait,
    [SYS_epoll_pwait] = rf_pl_epoll_wait, [CALL_EPOLL_PWAIT2] = rf_pl_epoll_wait,
    [SYS_nanosleep] = rf_pl_sleep, [SYS_clock_nanosleep] = rf_pl_sleep,
    [SYS_sched_yield] = rf_pl_to_target,

    [SYS_clock_gettime] = rf_pl_clock, [SYS_gettimeofday] = rf_pl_clock, [SYS_time] = rf_pl_clock,
    [SYS_alarm] = rf_pl_timer, [SYS_setitimer] = rf_pl_timer, [SYS_getitimer] = rf_pl_timer,
    [SYS_timer_create] = rf_pl_timer, [SYS_timer_settime] = rf_pl_timer,
    [SYS_timer_gettime] = rf_pl_timer, [SYS_timer_delete] = rf_pl_timer,
    [SYS_timer_getoverrun] = without_effect, [SYS_timerfd_create] = rf_pl_to_target,
    [SYS_timerfd_settime] = on_any_fd, [SYS_timerfd_gettime] = on_any_fd,

    [SYS_clone] = rf_pl_start_thread, [SYS_exit] = rf_pl_end_thread, [SYS_futex] = rf_pl_futex,
    [SYS_exit_group] = end_process, [SYS_wait4] = have_no_children, [SYS_waitid] = have_no_children,

    [SYS_rt_sigaction] = rf_pl_sigaction, [SYS_rt_sigprocmask] = rf_pl_sigprocmask,
    [SYS_kill] = rf_pl_kill, [SYS_tkill] = rf_pl_kill, [SYS_tgkill] = rf_pl_kill,
    [SYS_rt_sigqueueinfo] = rf_pl_kill, [SYS_pause] = rf_pl_await_signal,
    [SYS_rt_sigsuspend] = rf_pl_await_signal, [SYS_rt_sigtimedwait] = rf_pl_await_signal,
    [SYS_rt_sigpending] = rf_pl_await_signal,
    [SYS_signalfd] = in_newer_form, [SYS_signalfd4] = in_newer_form,

    [SYS_getpid] = give_id, [SYS_gettid] = give_id, [SYS_getppid] = give_id,
    [SYS_getpgrp] = give_id, [SYS_getpgid] = give_id, [SYS_getsid] = give_id, [SYS_setsid] = give_id,
    [SYS_uname] = give_name, [SYS_getrandom] = rf_pl_to_target, [SYS_prctl] = control_process,
    [SYS_getrusage] = give_usage, [SYS_times] = give_usage, [SYS_prlimit64] = about_itself,
    [SYS_sched_getaffinity] = give_cpus, [SYS_sched_getparam] = about_itself,
    [SYS_sched_getscheduler] = about_itself, [SYS_getcpu] = rf_pl_to_kernel,
    [SYS_sched_setaffinity] = without_effect, [SYS_sched_setscheduler] = without_effect,
    [SYS_sched_setparam] = without_effect, [SYS_setpriority] = without_effect,
    [SYS_setpgid] = without_effect, [SYS_mlockall] = without_effect,
    [SYS_munlockall] = without_effect,

    [CALL_CLONE3] = missing, [CALL_OPENAT2] = missing, [CALL_FACCESSAT2] = missing,
    [SYS_statx] = missing, [SYS_userfaultfd] = missing, [CALL_IO_URING_SETUP] = missing,
    [SYS_copy_file_range] = missing, [SYS_perf_event_open] = missing,
};
/* clang-format on */

/* LeakSanitizer's tracer shares all memory with a thread, and must leave the traps as they are. */
static long pass_on(long number, long *args)
{
    if (number == SYS_write && args[0] == STDERR_FILENO)
        return rf_pl_collect_report(RF_PL_AS(char, args[1]), args[2]);
    if (number == SYS_rt_sigprocmask || number == SYS_rt_sigaction)
        return 0;
    return number == SYS_clone || number == SYS_fork ? -ENOSYS : rf_pl_to_kernel(number, args);
}

void rf_pl_on_call(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    long args[] = {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
                   registers[REG_R10], registers[REG_R8],  registers[REG_R9]};
    long number = info->si_syscall;

    (void)signal;
    if (rf_pl.passes_calls) {
        registers[REG_RAX] = pass_on(number, args);
        return;
    }

    ucontext_t *outer = rf_pl_self.context;
    bool is_known =
        info->si_arch == AUDIT_ARCH_X86_64 && number >= 0 && number < CALLS && handlers[number];

    rf_pl_self.context = context;
    rf_pl_self.depth++;
    registers[REG_RAX] = (is_known ? handlers[number] : rf_pl_refuse)(number, args);
    rf_pl_self.depth--;
    rf_pl_self.context = outer;
}
