/* Calls that would block the one thread, leave virtual time, or reach outside the run. */
#include "verbs/checks.h"
#include "verbs/files.h"
#include "verbs/libc/real.h"

#include <unistd.h>

/* Refuses a task's call of `name` if the condition holds, and passes every other call on. The
 * report calls it `shown`. What the C library allocates meanwhile is the side's, unless a sanitizer
 * is the caller. */
#define REFUSE(name, shown, condition)                                                             \
    RF_VB_DEFINE_UNTYPED(name)                                                                     \
    {                                                                                              \
        rf_vb_untyped *real = RF_VB_REAL_UNTYPED(name);                                            \
        struct rf_vb_task *task = rf_vb_enter();                                                   \
                                                                                                   \
        if (task && rf_vb_in_sanitizer(__builtin_return_address(0))) {                             \
            long result = real(a, b, c, d, e, f);                                                  \
                                                                                                   \
            rf_vb_leave(&task);                                                                    \
            return result;                                                                         \
        }                                                                                          \
        if (task && (condition))                                                                   \
            rf_vb_unserved(task, shown);                                                           \
        rf_vb_leave(&task);                                                                        \
        RF_VB_JUMP(real);                                                                          \
    }

#define ALWAYS(name) REFUSE(name, #name, true)
#define REPLACEABLY(name) RF_VB_REPLACEABLE ALWAYS(name)

/* Processes and their ends */

ALWAYS(fork)
ALWAYS(_Fork)
ALWAYS(vfork)
ALWAYS(forkpty)
ALWAYS(daemon)
ALWAYS(system)
ALWAYS(popen)
ALWAYS(posix_spawn)
ALWAYS(posix_spawnp)
ALWAYS(pidfd_spawn)
ALWAYS(pidfd_spawnp)
ALWAYS(execl)
ALWAYS(execle)
ALWAYS(execlp)
ALWAYS(execv)
ALWAYS(execve)
ALWAYS(execveat)
ALWAYS(execvp)
ALWAYS(execvpe)
ALWAYS(fexecve)
ALWAYS(quick_exit)
REFUSE(__cxa_at_quick_exit, "at_quick_exit", true)

/* Signals */

ALWAYS(kill)
ALWAYS(killpg)
ALWAYS(sigqueue)
ALWAYS(pthread_kill)
ALWAYS(pthread_sigqueue)
ALWAYS(sigwait)
ALWAYS(sigwaitinfo)
ALWAYS(sigtimedwait)
ALWAYS(sigsuspend)
ALWAYS(sigpause)
REFUSE(__sigpause, "sigpause", true)
REFUSE(__xpg_sigpause, "sigpause", true)
ALWAYS(signalfd)
ALWAYS(alarm)
ALWAYS(ualarm)
ALWAYS(setitimer)
ALWAYS(timer_create)

/* Threads and clocks */

ALWAYS(thrd_create)
REPLACEABLY(thrd_detach)
REPLACEABLY(thrd_exit)
REPLACEABLY(thrd_join)
ALWAYS(pthread_tryjoin_np)
ALWAYS(pthread_timedjoin_np)
ALWAYS(pthread_clockjoin_np)
ALWAYS(pthread_getattr_np)
ALWAYS(pthread_getcpuclockid)
ALWAYS(pthread_setschedprio)
REFUSE(__pthread_register_cancel_defer, "pthread_cleanup_push_defer_np", true)
REFUSE(__pthread_unregister_cancel_restore, "pthread_cleanup_pop_restore_np", true)
ALWAYS(sem_open)
ALWAYS(ftime)

/* Name servers */

ALWAYS(getaddrinfo_a)
ALWAYS(gethostbyaddr)
ALWAYS(gethostbyaddr_r)
ALWAYS(gethostbyname2)
ALWAYS(gethostbyname2_r)
ALWAYS(gethostbyname_r)

/* Descriptors. The kernel knows nothing of a side's, and would fail with EBADF. */

#define SERVED(fd) rf_vb_serves(task, (int)(fd))
#define ON_OUR_DESCRIPTORS(name) REFUSE(name, #name, SERVED(a))
/* A build with 64-bit file offsets calls the second. */
#define WITH_OFFSET(name, name64, condition)                                                       \
    REFUSE(name, #name, condition) REFUSE(name64, #name, condition)

REFUSE(dup2, "dup2", SERVED(a) || SERVED(b))
REFUSE(dup3, "dup3", SERVED(a) || SERVED(b))
ON_OUR_DESCRIPTORS(fdopen)
ON_OUR_DESCRIPTORS(epoll_pwait2)
ON_OUR_DESCRIPTORS(recvmmsg)
ON_OUR_DESCRIPTORS(sendmmsg)
WITH_OFFSET(pread, pread64, SERVED(a))
WITH_OFFSET(pwrite, pwrite64, SERVED(a))
WITH_OFFSET(preadv, preadv64, SERVED(a))
WITH_OFFSET(pwritev, pwritev64, SERVED(a))
WITH_OFFSET(preadv2, preadv64v2, SERVED(a) || (int)a == STDIN_FILENO)
WITH_OFFSET(pwritev2, pwritev64v2, SERVED(a))
ALWAYS(fcloseall)
RF_VB_REPLACEABLE WITH_OFFSET(sendfile, sendfile64, SERVED(a) || SERVED(b));

/* NOLINTBEGIN(performance-no-int-to-ptr) */
#define SERVED_PATH(path)                                                                          \
    ((path) &&                                                                                     \
     (rf_vb_is_device_path((const char *)(path)) || rf_vb_is_random_path((const char *)(path))))

WITH_OFFSET(freopen, freopen64, SERVED_PATH(a))
/* NOLINTEND(performance-no-int-to-ptr) */

/* The standard input. The C library's streams go round our read. */

#define READING(name, shown, stream)                                                               \
    REFUSE(name, shown " on its standard input", (stream) == (long)stdin)
#define ON_STDIN(name, stream) READING(name, #name, stream)
#define LOCKED_OR_NOT(name, stream) ON_STDIN(name, stream) READING(name##_unlocked, #name, stream)
#define FORTIFIED(name, stream)                                                                    \
    READING(__##name##_chk, #name, stream) READING(__##name##_unlocked_chk, #name, stream)
#define SCANNING(name, stream)                                                                     \
    ON_STDIN(name, stream)                                                                         \
    READING(__isoc99_##name, #name, stream) READING(__isoc23_##name, #name, stream)
#define IMPLIED ((long)stdin)

LOCKED_OR_NOT(getchar, IMPLIED)
LOCKED_OR_NOT(getwchar, IMPLIED)
LOCKED_OR_NOT(getc, a)
LOCKED_OR_NOT(getwc, a)
LOCKED_OR_NOT(fgetc, a)
LOCKED_OR_NOT(fgetwc, a)
LOCKED_OR_NOT(fgets, c)
LOCKED_OR_NOT(fgetws, c)
LOCKED_OR_NOT(fread, d)
FORTIFIED(fgets, d)
FORTIFIED(fgetws, d)
FORTIFIED(fread, e)
ON_STDIN(gets, IMPLIED)
READING(__gets_chk, "gets", IMPLIED)
ON_STDIN(getline, c)
ON_STDIN(getdelim, d)
SCANNING(scanf, IMPLIED)
SCANNING(vscanf, IMPLIED)
SCANNING(wscanf, IMPLIED)
SCANNING(vwscanf, IMPLIED)
SCANNING(fscanf, a)
SCANNING(vfscanf, a)
SCANNING(fwscanf, a)
SCANNING(vfwscanf, a)
/* The inline functions of <stdio.h> call these. */
READING(__getdelim, "getline", d)
READING(__uflow, "getc", a)
