"""Tells a stack that waits from one that has crashed, and the thread to blame from the idle."""

from __future__ import annotations

import enum
import re
from typing import Sequence

from .model import Frame
from .owners import split_at_rdma_core
from .runtime import is_dying, is_runtime, own_frames

KINDS = frozenset({"hang", "timeout", "soft-lockup", "rcu-stall"})


class Activity(enum.IntEnum):
    """What a thread does. The first are the likeliest cause of a hang."""

    DYING = enum.auto()
    DESTROYING = enum.auto()
    RUNNING = enum.auto()
    LOCKING = enum.auto()
    #: The program's first thread waits for something other than a thread.
    MAIN_WAITING = enum.auto()
    POLLING = enum.auto()
    WAITING = enum.auto()
    #: It waits for work, as a healthy program's threads do too.
    IDLE = enum.auto()
    JOINING = enum.auto()


_CALLS = {
    Activity.JOINING: r"pthread_(?:timed|clock)?join\w*|std::thread::join|wait(?:pid|4)",
    Activity.LOCKING: r"pthread_(?:mutex|spin|rwlock)_\w*lock\w*|lll_lock_wait\w*",
    Activity.POLLING: r"sched_yield|ibv_(?:poll_cq|start_poll)",
    Activity.IDLE: r"ibv_get_async_event|rdma_get_cm_event|accept4?|p?select(?:64)?|p?poll"
    r"|epoll_p?wait\d?|(?:clock_)?nanosleep\w*|u?sleep|pause|sig(?:timed)?wait\w*|sigsuspend",
    Activity.WAITING: r"pthread_(?:cond|barrier)_\w*wait\w*|(?:new_)?sem_\w*wait\w*"
    r"|futex_\w*wait\w*|read|recv(?:from|msg)?|syscall"
    r"|ibv_get_cq_event|rdma_get_(?:send_comp|recv_comp|request)",
}
_IN_A_CALL = {
    activity: re.compile(rf"_*(?:GI_+)?(?:libc_)?(?:{calls})(?:_nocancel)?")
    for activity, calls in _CALLS.items()
}
_DESTROYING = re.compile(r"(?:ibv|rdma)_destroy_\w+")


def activity(stack: Sequence[Frame]) -> Activity:
    """What a thread is doing, by the calls above its own code."""
    if is_dying(stack):
        return Activity.DYING
    own = own_frames(stack)
    call, callers = split_at_rdma_core(own)
    depth = next((i for i, frame in enumerate(stack) if frame in callers[:1]), len(stack))
    names = [
        frame.function for frame in (*stack[:depth], *call) if frame in call or is_runtime(frame)
    ]
    doing = next((a for a, calls in _IN_A_CALL.items() if any(map(calls.fullmatch, names))), None)
    if doing is None:
        return Activity.RUNNING if callers else Activity.IDLE
    if call and _DESTROYING.fullmatch(call[0].function):
        return Activity.DESTROYING
    is_main = any(frame.function == "main" for frame in own)
    return (
        Activity.MAIN_WAITING if is_main and Activity.POLLING <= doing <= Activity.IDLE else doing
    )


def is_blocked(stack: Sequence[Frame]) -> bool:
    """Whether the thread is in a call that waits. Taking a lock and polling can also crash."""
    if activity(stack) in (Activity.DYING, Activity.RUNNING):
        return False
    names = [frame.function for frame in stack[:3] if is_runtime(frame)]
    waits = (calls for doing, calls in _IN_A_CALL.items() if doing is not Activity.LOCKING)
    return any(calls.fullmatch(name) for calls in waits for name in names) or any(
        "lock_wait" in name for name in names
    )


def blame(stack: Sequence[Frame]) -> tuple[bool, Activity, list[str]]:
    """A sort key that puts first the thread to blame, whatever the threads' order."""
    names = [frame.function for frame in own_frames(stack)]
    doing = activity(stack)
    return not names and doing is not Activity.DYING, doing, names[::-1]
