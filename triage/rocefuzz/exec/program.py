"""Running the user's program as if the shell had started it."""

from __future__ import annotations

import ctypes
import os
import resource
import shutil
import signal
from typing import Mapping, NoReturn, Sequence

from rocefuzz.running import processes
from rocefuzz.support import console

NOT_RUNNABLE = 126
NOT_FOUND = 127
_PR_SET_PDEATHSIG = 1
_FORWARDED = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}


def _become(command: Sequence[str], env: Mapping[str, str], parent: int) -> NoReturn:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    status = NOT_RUNNABLE
    try:
        if os.getppid() == parent:
            os.execvpe(command[0], list(command), env)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        # A folder of PATH that we may not enter gives an error of its own.
        if isinstance(error, FileNotFoundError) or not (
            os.path.exists(command[0]) or shutil.which(command[0], os.F_OK)
        ):
            status, reason = NOT_FOUND, "no such program"
        console.note(f"rocefuzz exec: {command[0]}: {reason}")
    os._exit(status)


def run(command: Sequence[str], env: Mapping[str, str]) -> int:
    """Returns the exit status, or minus the signal that ended it. It dies if we are killed."""
    awaited = _FORWARDED | {signal.SIGCHLD}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    parent = os.getpid()
    processes.fix_addresses()
    child = os.fork()
    if child == 0:
        # Python has changed these for itself.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _become(command, env, parent)
    while True:
        received = signal.sigwaitinfo(awaited)
        # What the terminal sends has reached the program too.
        if received.si_signo != signal.SIGCHLD and received.si_code <= 0:
            os.kill(child, received.si_signo)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)


def die_of(number: int) -> int:
    """Ends this process as the program ended, so that our caller sees the same."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    return 128 + number
