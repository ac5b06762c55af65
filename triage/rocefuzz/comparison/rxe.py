"""Where Linux's rxe is known to differ from the engine. docs/conformance.md gives the reasons.

A quirk explains one difference, by changing rxe's fields into what the engine would give. A
divergence is a request after which the two sides rightly go on in different states.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable, Optional

from rocefuzz.comparison.differences import Difference
from rocefuzz.comparison.output import Fields
from rocefuzz.export.objects import Resource
from rocefuzz.export.requests import RECEIVE, Request

VENDOR = "0xffffff"

_GRH, _KERNELS_WITH_INV, _WITH_INV = 0x1, 0x4, 0x8
_CONTROLLED_QKEY = 1 << 31
_LOCAL_ERRORS = ("LOC_PROT_ERR", "LOC_QP_OP_ERR", "LOC_LEN_ERR", "MW_BIND_ERR")
_ATOMICS = ("ATOMIC_CMP_AND_SWP", "ATOMIC_FETCH_AND_ADD")


@dataclass(frozen=True)
class Completion:
    """How a request completed on each side: a status, or "" if it did not."""

    request: Request
    qp: Resource
    ours: str
    theirs: str

    def is_receive(self, ours: str, *theirs: str) -> bool:
        return self.request.opcode == RECEIVE and self.ours == ours and self.theirs in theirs

    def is_send(self, ours: str, *theirs: str) -> bool:
        return self.request.opcode != RECEIVE and self.ours == ours and self.theirs in theirs

    def partner_found(self, error: str) -> bool:
        return self.qp.partner is not None and error in self.qp.partner.request_errors


@dataclass(frozen=True)
class Mismatch:
    """A difference, with its object and its request's completion, if it has them."""

    difference: Difference
    resource: Optional[Resource]
    completion: Optional[Completion]
    #: The QPs that rxe has refused to destroy.
    kept: list[Resource]

    def is_event(self, *types: str) -> bool:
        return self.difference.subject.kind == "event" and self.difference.subject.detail in types


Quirk = Callable[[Mismatch, Optional[Fields]], Optional[Fields]]


def _grh_flag(mismatch: Mismatch, theirs: Fields | None) -> Fields | None:
    if theirs and "flags" in theirs and mismatch.resource and mismatch.resource.qp_type != "UD":
        return {**theirs, "flags": hex(int(theirs["flags"], 0) & ~_GRH)}
    return theirs


def _invalidate_flag(mismatch: Mismatch, theirs: Fields | None) -> Fields | None:
    key = (mismatch.difference.ours or {}).get("invalidated")
    flags = int((theirs or {}).get("flags", "0"), 0)
    if theirs and key and flags & _KERNELS_WITH_INV:
        return {**theirs, "flags": hex(flags & ~_KERNELS_WITH_INV | _WITH_INV), "invalidated": key}
    return theirs


def _whenever(condition: Callable[[Mismatch], object]) -> Quirk:
    return lambda mismatch, theirs: mismatch.difference.ours if condition(mismatch) else theirs


def _when_completion(condition: Callable[[Completion], bool]) -> Quirk:
    return _whenever(lambda mismatch: mismatch.completion and condition(mismatch.completion))


def _long_send(completion: Completion) -> bool:
    at_sender = completion.is_send("REM_INV_REQ_ERR", "REM_OP_ERR") and completion.partner_found(
        "too_long"
    )
    return at_sender or completion.is_receive("LOC_LEN_ERR", "LOC_QP_OP_ERR")


def _no_responder_event(mismatch: Mismatch) -> object:
    missing = mismatch.is_event("QP_ACCESS_ERR", "QP_REQ_ERR") and not mismatch.difference.theirs
    return missing and mismatch.resource and mismatch.resource.request_errors


def _repeated_event(mismatch: Mismatch) -> object:
    ours, theirs = mismatch.difference.ours, mismatch.difference.theirs
    repeats = mismatch.is_event("QP_LAST_WQE_REACHED", "CQ_ERR")
    return repeats and ours and theirs and int(theirs["times"]) > int(ours["times"])


def _unasked_drained_event(mismatch: Mismatch) -> object:
    extra = mismatch.is_event("SQ_DRAINED") and not mismatch.difference.ours
    return extra and mismatch.resource and not mismatch.resource.asks_when_drained


def _window_holds_qp(mismatch: Mismatch) -> bool:
    subject, ours, theirs = (
        mismatch.difference.subject,
        mismatch.difference.ours,
        mismatch.difference.theirs,
    )
    held = [resource for qp in mismatch.kept if qp.binds_type_2 for resource in (qp, *qp.uses)]
    destroys = subject.kind == "call" and subject.detail.startswith(("ibv_destroy", "ibv_dealloc"))
    stays = theirs == {"result": "refused"} if destroys else subject.kind == "state" and not ours
    return stays and mismatch.resource in held


def _error_does_not_notify(mismatch: Mismatch) -> object:
    if not mismatch.is_event("COMPLETION") or not mismatch.resource:
        return False
    sides = mismatch.difference.ours, mismatch.difference.theirs
    ours, theirs = (int(side["times"]) if side else 0 for side in sides)
    return 0 < ours - theirs <= mismatch.resource.woken_by_errors


def _no_zero_based_region(mismatch: Mismatch) -> object:
    subject, theirs = mismatch.difference.subject, mismatch.difference.theirs
    refused = subject.detail.startswith("ibv_reg_mr") and theirs == {"result": "refused"}
    return refused and mismatch.resource and "ZERO_BASED" in mismatch.resource.access


QUIRKS: dict[str, Quirk] = {
    "grh-flag": _grh_flag,
    "invalidate-flag": _invalidate_flag,
    "long-send-status": _when_completion(_long_send),
    "long-datagram": _when_completion(
        lambda f: f.is_receive("LOC_LEN_ERR", "REM_INV_REQ_ERR") and f.qp.qp_type == "UD"
    ),
    "receive-key-status": _when_completion(lambda f: f.is_receive("LOC_PROT_ERR", "LOC_QP_OP_ERR")),
    "write-key-status": _when_completion(
        lambda f: f.is_receive("LOC_ACCESS_ERR", "REM_ACCESS_ERR")
    ),
    "late-receive-stays": _when_completion(
        lambda f: f.is_receive("WR_FLUSH_ERR", "") and f.request.posted_in == "ERR"
    ),
    "no-responder-event": _whenever(_no_responder_event),
    "repeated-event": _whenever(_repeated_event),
    "unasked-drained-event": _whenever(_unasked_drained_event),
    "error-does-not-notify": _whenever(_error_does_not_notify),
    "window-holds-qp": _whenever(_window_holds_qp),
    "no-zero-based-region": _whenever(_no_zero_based_region),
}


@dataclass(frozen=True)
class Divergence:
    begins_with: Callable[[Completion], bool]
    #: Whether it reaches beyond the request's own step, until its QP is reset.
    lasts: bool = True


def _local_error(completion: Completion) -> bool:
    return completion.ours in _LOCAL_ERRORS and completion.is_send(completion.ours, "WR_FLUSH_ERR")


def _beyond_window(completion: Completion) -> bool:
    refused = completion.is_send("REM_ACCESS_ERR", "SUCCESS", "") or completion.qp.qp_type == "UC"
    return completion.request.beyond_window and refused


def _bind_wraps(completion: Completion) -> bool:
    entry = completion.request.entry
    wraps = completion.request.opcode == "BIND_MW" and entry["addr"] + entry["length"] >= 1 << 64
    return bool(wraps) and completion.is_send("MW_BIND_ERR", "SUCCESS", "")


def _long_atomic(completion: Completion) -> bool:
    long = completion.request.opcode in _ATOMICS and completion.request.length > 8
    return long and completion.is_send("LOC_LEN_ERR", "SUCCESS", "")


def _no_read_depth(completion: Completion) -> bool:
    answered = completion.request.opcode in ("RDMA_READ", "ATOMIC_WRITE", "FLUSH", *_ATOMICS)
    return answered and completion.qp.qp_type == "RC" and completion.is_send("LOC_QP_OP_ERR", "")


def _controlled_qkey(completion: Completion) -> bool:
    return bool(completion.request.entry.get("remote_qkey", 0) & _CONTROLLED_QKEY)


def _long_uc_send(completion: Completion) -> bool:
    failed = completion.request.opcode == RECEIVE and completion.theirs == "LOC_QP_OP_ERR"
    return failed and completion.qp.qp_type == "UC" and "too_long" in completion.qp.request_errors


def _no_uc_invalidate(completion: Completion) -> bool:
    on_uc = completion.request.opcode == "LOCAL_INV" and completion.qp.qp_type == "UC"
    return on_uc and completion.is_send("SUCCESS", "WR_FLUSH_ERR")


def _retry_repeats_bind(completion: Completion) -> bool:
    return (
        completion.request.retried_with_local
        and completion.ours != completion.theirs == "WR_FLUSH_ERR"
    )


DIVERGENCES: dict[str, Divergence] = {
    "local-error-flushed": Divergence(_local_error, lasts=False),
    "no-sqe": Divergence(lambda f: _local_error(f) and f.qp.qp_type != "RC"),
    "long-uc-send": Divergence(_long_uc_send),
    "beyond-window": Divergence(_beyond_window),
    "bind-wraps": Divergence(_bind_wraps),
    "foreign-invalidate": Divergence(
        lambda f: f.is_receive("REM_INV_REQ_ERR", "SUCCESS") and f.qp.gets_foreign_key
    ),
    "no-uc-invalidate": Divergence(_no_uc_invalidate),
    "retry-repeats-bind": Divergence(_retry_repeats_bind),
    "long-atomic": Divergence(_long_atomic),
    "no-read-depth": Divergence(_no_read_depth),
    "controlled-qkey": Divergence(_controlled_qkey),
    "sqd-does-not-resume": Divergence(
        lambda f: f.request.posted_in == "SQD" and f.is_send("SUCCESS", "")
    ),
    "sqd-does-not-retry": Divergence(lambda f: f.request.drains and bool(f.ours) and not f.theirs),
    "overflow-spares-qp": Divergence(lambda f: f.request.lost),
}
