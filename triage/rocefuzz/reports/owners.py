"""Knows which frames are rocefuzz's own or rdma-core's, and so not those of the code under test."""

from __future__ import annotations

import functools
import posixpath
import re
from dataclasses import replace
from typing import Sequence

from .model import Frame

#: The functions through which the simulator, the interpreter and the targets run other code.
_HARNESS = re.compile(
    r"rf_(?:sim_\w+|run_until|hook_\w+|link_deliver|program_run|do_\w+|harness_\w+|uverbs_\w+)"
)
#: Those that stand in for the C library, the device and the kernel under a user's program.
_SHIM = "roce_shim_"
_VERBS_RUNTIME = re.compile(rf"(?:rf_vb_|{_SHIM})\w+")
_IN_OUR_TREE = re.compile(r"(.*/|)(?:fuzzers/verbs|engine/shim)(?:/|$)")

_RDMA_CORE_CALL = re.compile(
    r"_*(?:rdmacore\w+?_)?(?P<call>"
    r"ibv_(?:(?:de)?alloc|create|destroy|modify|query|(?:re|de)?reg|post|poll|get|ack|req|open"
    r"|close|free|(?:at|de)tach|bind|resize|fork|(?:un)?import|wr|start|next|end|advise|init_ah"
    r"|resolve|qp_to)_\w+?"
    r"|rdma_(?:(?:create|destroy)_(?:id|ep|qp|qp_ex|srq|srq_ex|event_channel)|bind_addr|listen"
    r"|resolve_(?:addr|route)|connect|accept|reject|disconnect|establish|notify|migrate_id"
    r"|(?:get|ack)_cm_event|get_(?:request|devices|send_comp|recv_comp)|(?:get|free)addrinfo"
    r"|(?:join|leave)_multicast(?:_ex)?|set_option|init_qp_attr|reg_msgs|dereg_mr)"
    r"|(?:mlx[45]|efa|mana|hns)dv_\w+?)(?:_1_\d)?"
)
#: verbs.h inlines these calls, so a stack without debug information starts in the provider.
_PROVIDER_CALL = re.compile(
    r"_*(?:mlx[45]|rxe|siw|efa|irdma_u|bnxt_re|hns_roce_u_v2|qelr|c4iw|erdma|mana)_?"
    r"(?P<call>post_(?:send|recv|srq_recv)|poll_cq)(?:_v1)?"
)
_RDMA_CORE_MODULE = re.compile(
    r"(?:^|/)(lib(?:ibverbs|rdmacm|ibumad|mlx[45]|efa|mana|hns|\w+(?=-rdmav\d)))(?:-rdmav\d+)?\.so"
)
_RDMA_CORE_SOURCE = re.compile(
    r"(?:^|/)(?:libibverbs/\w+\.[ch]|librdmacm/\w+\.[ch]|infiniband/(?:verbs|\w+dv)\.h"
    r"|providers/(?:mlx[45]|rxe|siw|efa|irdma|bnxt_re|hns|qedr|cxgb4|erdma|mana|mthca)/\w+\.[ch])$"
)
#: rdma-core calls no code of the program's, so as many frames within its own are its helpers.
_UNKNOWN_HELPERS = 5
_FRAMES_REMEMBERED = 4096


def _beside(frames: Sequence[Frame], known: re.Pattern[str]) -> set[str]:
    """The folders of the functions that are `known` to be ours, wherever they were built.

    Static functions have ordinary names, and are known by the company that they keep.
    """
    files = (f.file for f in frames if f.function.startswith("r") and known.fullmatch(f.function))
    return {posixpath.dirname(file) or file for file in files if file}


def harness_frames(frames: Sequence[Frame]) -> set[Frame]:
    """Those of the simulator, the interpreter and the targets."""
    folders = _beside(frames, _HARNESS)
    return {
        frame
        for frame in (frames if folders else ())
        if (posixpath.dirname(frame.file) or frame.file) in folders
    }


def without_the_verbs_runtime(frames: Sequence[Frame]) -> Sequence[Frame]:
    """The stack without the frames that stand in for the C library and the device."""
    folders = _beside(frames, _VERBS_RUNTIME)
    # A stack may pass through only the static functions of one of these two folders.
    roots = {found[1] for folder in folders if (found := _IN_OUR_TREE.match(folder))}
    folders |= {root + part for root in roots for part in ("fuzzers/verbs", "engine/shim")}
    ours = tuple(f"{folder}/" for folder in folders)
    return [
        f for f in frames if not (f"{f.file}/".startswith(ours) or f.function.startswith(_SHIM))
    ]


@functools.lru_cache(_FRAMES_REMEMBERED)
def _library_call(function: str, file: str, module: str) -> str:
    """The name under which rdma-core's frame counts; empty for any other frame."""
    if call := _RDMA_CORE_CALL.fullmatch(function):
        return call["call"]
    if call := _PROVIDER_CALL.fullmatch(function):
        return f"ibv_{call['call']}"
    if library := _RDMA_CORE_MODULE.search(module):
        return library[1] if "+0x" in function else function
    return function if _RDMA_CORE_SOURCE.search(file) else ""


def split_at_rdma_core(frames: Sequence[Frame]) -> tuple[Sequence[Frame], Sequence[Frame]]:
    """The call that the program made into rdma-core, if it is in one, and the program's frames.

    A fault of our engine, which rdma-core calls in place of the kernel, is not the program's.
    """
    last, outermost = -1, ""
    for index, frame in enumerate(frames):
        if index > last + _UNKNOWN_HELPERS or frame.function.startswith("roce_"):
            break
        if call := _library_call(frame.function, frame.file, frame.module):
            last, outermost = index, call
    if last < 0:
        return (), frames
    return (replace(frames[last], function=outermost),), frames[last + 1 :]
