/* Taking turns with a real process. All of them are the target's children. */
#include "verbs/spawned/spawned.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GIVEN = 1, /* what a process writes */
    CHILD_ENDED = 2,
};

static void wake(_Atomic uint32_t *turn, uint32_t reason)
{
    atomic_fetch_or(turn, reason);
    syscall(SYS_futex, turn, FUTEX_WAKE, 1);
}

static void note_child(int number)
{
    int saved_errno = errno;

    (void)number;
    for (unsigned node = 0; node < rf_sp_target.program_count; node++)
        wake(&rf_sp_target.programs[node].shared->targets_turn, CHILD_ENDED);
    errno = saved_errno;
}

void rf_sp_watch_children(void)
{
    sigaction(SIGCHLD,
              &(struct sigaction){.sa_handler = note_child,
                                  .sa_flags = SA_RESTART | SA_NOCLDSTOP | SA_ONSTACK},
              NULL);
}

bool rf_sp_hand_over(struct rf_sp_shared *shared, _Atomic uint32_t *turn, pid_t pid, int *status)
{
    if (turn)
        wake(turn, GIVEN);
    for (;;) {
        uint32_t reasons = atomic_exchange(&shared->targets_turn, 0);

        if (reasons & GIVEN) {
            /* Its end may follow at once, and must be seen by the next wait. */
            atomic_fetch_or(&shared->targets_turn, reasons & CHILD_ENDED);
            return true;
        }
        if (reasons && waitpid(pid, status, WNOHANG) == pid)
            return false;
        syscall(SYS_futex, &shared->targets_turn, FUTEX_WAIT, 0, NULL);
    }
}

void rf_sp_kill(pid_t pid)
{
    kill(pid, SIGKILL);
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        continue;
}

size_t rf_sp_copy(pid_t pid, uint64_t address, void *bytes, size_t length, bool writing)
{
    const struct iovec here = {bytes, length};
    const struct iovec there = {rf_sp_pointer(address), length};
    ssize_t done =
        length ? (writing ? process_vm_writev : process_vm_readv)(pid, &here, 1, &there, 1, 0) : 0;

    if (done < 0 && (errno == EPERM || errno == ENOSYS))
        rf_fatal("the programs' memory cannot be reached: allow process_vm_readv, as `--cap-add "
                 "SYS_PTRACE` does in a container");
    return done < 0 ? 0 : done;
}
