"""Generates post_send programs for each feature and each error that libibverbs can reach."""

from __future__ import annotations

import itertools
import random
from typing import Callable, Iterator

from measure.conformance.writer import ATOMICS, SENDS, WRITES, Writer

Scenario = Callable[[Writer], None]

#: Each with its transports. One that is named twice gets twice the turns.
_SCENARIOS: list[tuple[Scenario, str]] = []

_REMOTE = (*WRITES, "READ", *ATOMICS)
_RIGHTS = {"READ": "remote_read", **dict.fromkeys(ATOMICS, "remote_atomic")}
_READ_ONLY = "access { local_write: false remote_write: false remote_atomic: false }"
_ROOMY = "length { bytes: 16384 }"


def on(kinds: str) -> Callable[[Scenario], None]:
    return lambda scenario: _SCENARIOS.append((scenario, kinds))


def programs(seed: int) -> Iterator[tuple[str, str]]:
    """Names and texts, without end. Each scenario has its turn on each of its transports."""
    turns = [(scenario, kind) for scenario, kinds in _SCENARIOS for kind in kinds.split()]
    for number, (scenario, kind) in enumerate(itertools.cycle(turns)):
        writer = Writer(random.Random(f"{seed} {number}"), kind)
        scenario(writer)
        yield f"{number:04}-{kind.lower()}-{scenario.__name__.replace('_', '-')}", writer.text()


def _without_right(operation: str) -> str:
    return f"access {{ {_RIGHTS.get(operation, 'remote_write')}: false }}"


def _bad_key(w: Writer, own: str, other: str) -> str:
    """The inside of a Range whose key the node `own` must refuse."""
    way = w.pick(("tag", "unknown", "other node", "other PD", "deregistered"))
    if way == "other PD":
        w.step(f"alloc_pd {{ name: PD_C device: DEVICE_{own} }}")
        w.step(f"register_mr {{ name: MR_C pd: PD_C {_ROOMY} }}")
    if way == "deregistered":
        w.step(f"register_mr {{ name: MR_C pd: PD_{own} {_ROOMY} }}")
        w.step("deregister_mr { mr: MR_C }")
    return {
        "tag": f"key {{ delta: {w.pick((1, -1, 128))} }}",
        "unknown": f"key {{ raw: {w.pick((0, 0x123456, 0xFFFFFFFF))} }}",
        "other node": f"mr: MR_{other}",
    }.get(way, "mr: MR_C")


def _bad_offset(w: Writer) -> str:
    places = ("from: LAST_FIT bytes: 8", "from: END", "bytes: -8", "from: ADDRESS_WRAP bytes: -8")
    return f"offset {{ {w.pick(places)} }}"


def _bind(w: Writer, window_type: int, rest: str = "") -> None:
    """Node b opens the window MW_A on a part of its region."""
    w.step(f"alloc_mw {{ name: MW_A pd: PD_B type: {window_type} }}")
    place = f"offset {{ bytes: {8 * w.rng.randrange(20000, 21000)} }} {_ROOMY}"
    w.post(f"operation: BIND_MW remote {{ mw: MW_A {place} }} {rest}", qp="QP_B")


# What works


@on("RC RC RC RC RC RC RC RC RC RC UC UC UC UC UD UD UD")
def traffic(w: Writer) -> None:
    w.traffic(2, 5)


@on("RC UC")
def long_message(w: Writer) -> None:
    packets = w.pick((17, 33) if w.kind == "UC" else (17, 65, 129, 200))
    size = min(packets * w.mtu + w.pick((-1, 0, 1)), 200000)
    w.post(w.request(w.operation(*SENDS, *WRITES, "READ"), size=size))


@on("RC RC UC")
def edge_of_region(w: Writer) -> None:
    edge = w.pick(("offset { from: LAST_FIT }", "offset { bytes: 0 }"))
    w.post(w.request(w.operation(*_REMOTE), f"local {{ {edge} }} remote {{ {edge} }}"))


@on("RC UC")
def empty_with_bad_key(w: Writer) -> None:
    w.traffic()
    rest = f"remote {{ {_bad_key(w, 'B', 'A')} }} no_scatter_list: true"
    w.post(w.request(w.operation(*WRITES, "READ"), rest, size=0))


@on("RC UC UD")
def scattered_receive(w: Writer) -> None:
    size = w.size(3)
    first = w.rng.randrange(1, size)
    parts = (first, 0, size - first + 40 * (w.kind == "UD") + w.pick((0, 1, 100)))
    entries = " ".join(f"local {{ length {{ bytes: {part} }} }}" for part in parts)
    w.step(f"post_recv {{ requests {{ {entries} }} }}")
    w.post(w.request(w.operation(*SENDS), size=size))


@on("RC")
def atomics_on_one_word(w: Writer) -> None:
    word = "remote { offset { bytes: 4096 } }"
    place = "range { mr: MR_B offset { bytes: 4096 } }"
    w.step(f'write_memory {{ {place} data: "\\{w.pick((0, 377))}" }}')
    for _ in range(w.rng.randint(2, 4)):
        operands = f"operands {{ swap_add: {w.pick((1, 2**63, 2**64 - 1))} }}"
        w.post(w.request(w.operation(*ATOMICS, "ATOMIC_WRITE"), f"{word} {operands}"))


@on("RC")
def more_reads_than_depth(w: Writer) -> None:
    depth = w.pick((1, 2, 3))
    w.attributes = {"a": f"max_rd_atomic: {depth}", "b": f"max_dest_rd_atomic: {depth}"}
    w.post(*(w.request(w.operation("READ", *ATOMICS)) for _ in range(w.rng.randint(4, 7))))


@on("RC")
def fenced_behind_read(w: Writer) -> None:
    size, place = w.size(1), "local { offset { bytes: 100000 } }"
    fenced = w.request(w.operation(*SENDS, *WRITES), f"{place} fence: true", size)
    w.post(w.request("READ", place, size), fenced)


@on("RC UC")
def region_with_io_address(w: Writer) -> None:
    iova = w.pick(("iova { raw: 0 }", "iova { raw: 0x7000 }", "iova { delta: 65536 }"))
    iova = "access { zero_based: true }" if w.chance(0.15) else iova
    w.traffic(1, 1)
    w.step(f"register_mr {{ name: MR_C pd: PD_B {_ROOMY} {iova} }}")
    w.post(w.request(w.operation(*_REMOTE), "remote { mr: MR_C offset { bytes: 64 } }"))


@on("RC RC UC")
def window(w: Writer) -> None:
    window_type = w.pick((1, 2))
    _bind(w, window_type, "access { zero_based: true }" * (window_type == 2 and w.chance(0.4)))
    for _ in range(w.pick((1, 2))):
        w.post(w.request(w.operation(*_REMOTE), "remote { mw: MW_A }"))
    w.traffic()


@on("RC RC")
def invalidated_window(w: Writer) -> None:
    _bind(w, 2)
    if w.chance(0.5):
        w.post(w.request("SEND_WITH_INV", "operands { invalidate { mw: MW_A } }"))
    else:
        w.post("operation: LOCAL_INV operands { invalidate { mw: MW_A } }", qp="QP_B")
    if w.chance(0.5):
        w.post(f"operation: BIND_MW remote {{ mw: MW_A {_ROOMY} }}", qp="QP_B")
    w.post(w.request(w.operation("WRITE", "READ"), "remote { mw: MW_A }"))


@on("RC RC")
def flush(w: Writer) -> None:
    """Passed over where libibverbs cannot post it."""
    operands = f"operands {{ flush_level: {w.pick((0, 1))} }}"
    target = w.pick(("", "", "", "key { delta: 1 }", "offset { from: END }"))
    w.post(w.request("WRITE"))
    w.post(w.request("FLUSH", f"{operands} remote {{ {target} }}"))


@on("RC UC UD")
def notification(w: Writer) -> None:
    for _ in range(w.pick((1, 2, 3))):
        w.step(f"arm_cq {{ cq: CQ_B solicited_only: {w.pick(('true', 'false'))} }}")
        solicited = f"solicited: {w.pick(('true', 'false'))}"
        w.post(w.request(w.operation(*SENDS, "WRITE_WITH_IMM"), solicited))


@on("RC")
def notification_of_error(w: Writer) -> None:
    w.traffic()
    w.step(f"arm_cq {{ cq: CQ_A solicited_only: {w.pick(('true', 'true', 'false'))} }}")
    w.post(w.request(w.operation("WRITE", "READ"), "remote { key { delta: 1 } }"))


@on("RC UD")
def shared_receive_limit(w: Writer) -> None:
    w.ends["b"], w.may_share_receives = "srq: true", False
    w.step(f"post_recv {{ {f'requests {{ {_ROOMY} }} ' * 4} }}")
    w.step(f"modify_srq {{ limit: {w.pick((1, 2, 3, 4))} }}")
    for _ in range(w.pick((1, 2, 4))):
        w.post(w.request(w.operation(*SENDS)))


@on("RC UD")
def resized_cq(w: Writer) -> None:
    w.setup += " consumer: MANUAL"
    w.traffic(1, 2)
    w.step(f"resize_cq {{ cq: {w.pick(('CQ_A', 'CQ_B'))} size: {w.pick((16, 100))} }}")
    w.traffic(1, 2)


@on("RC")
def late_receive(w: Writer) -> None:
    w.attributes["a"] = "rnr_retry: 7"
    w.post(w.request(w.operation(*SENDS, "WRITE_WITH_IMM"), "with_receive: false"))
    w.step("wait {}")
    w.step(f"post_recv {{ requests {{ {_ROOMY} }} }}")


@on("RC UC UD")
def drained_send_queue(w: Writer) -> None:
    w.traffic()
    w.step(f"modify_qp {{ qp: QP_A state: SQD {w.pick(('notify_drained: true', ''))} }}")
    w.post(w.valid_request())
    w.step("query {}")
    w.step("modify_qp { qp: QP_A state: RTS }")


@on("UD")
def queue_key(w: Writer) -> None:
    key = w.pick(("delta: 1", "raw: 0x80000000", "raw: 0xffffffff"))
    w.post(w.request(w.operation(), f"to {{ qkey {{ {key} }} }}"))
    w.post(w.request(w.operation(), size=1))


# What a call refuses


@on("RC UC UD")
def refused_request(w: Writer) -> None:
    w.traffic(1, 2)
    bad = w.pick(("local {} " * 4, "local {} " * 5, "inline_data: true length { bytes: 2000 }"))
    w.post(*[w.valid_request()] * w.pick((0, 1)), f"{bad} with_receive: false")


@on("RC UD")
def refused_call(w: Writer) -> None:
    w.traffic(1, 1)
    calls = (
        "destroy_cq { cq: CQ_A }",
        "dealloc_pd { pd: PD_B }",
        "modify_qp { qp: QP_A state: RTR }",
        "modify_qp { qp: QP_A state: INIT }",
        "modify_qp { qp: QP_A state: RTS attributes { retry_cnt: 1 } }",
        "register_mr { access { local_write: false } }",
        "create_cq { size: 0 }",
        "create_qp { sizes { max_send_sge: 1000 } }",
        "alloc_mw { type: 3 }",
    )
    for call in w.rng.sample(calls, 3):
        w.step(call)
    w.traffic(1, 1)


@on("RC")
def bad_atomic(w: Writer) -> None:
    w.traffic(1, 1)
    wrong = w.pick(
        ("remote { offset { bytes: 4 } }", "length { bytes: 4 }", "length { bytes: 16 }")
    )
    w.fail(w.request(w.operation(*ATOMICS), wrong))


# What fails at the requester


@on("RC RC UC UD")
def bad_local_key(w: Writer) -> None:
    w.traffic()
    operation = w.operation(*SENDS, *_REMOTE)
    wrong = _bad_key(w, "A", "B") if w.chance(0.6) else _bad_offset(w)
    w.fail(w.request(operation, f"local {{ {wrong} }}", w.size(9)))


@on("RC")
def read_into_read_only(w: Writer) -> None:
    w.traffic()
    w.step(f"register_mr {{ name: MR_C pd: PD_A {_ROOMY} {_READ_ONLY} }}")
    w.fail(w.request(w.operation("READ", *ATOMICS), "local { mr: MR_C }"))


@on("RC")
def error_inside_chain(w: Writer) -> None:
    bad = w.request(w.operation(*WRITES), f"{w.pick(('local', 'remote'))} {{ key {{ delta: 1 }} }}")
    w.post(w.request("WRITE"), bad, w.request("WRITE", "signaled: false"), w.request("READ"))


@on("UC")
def operation_of_another_transport(w: Writer) -> None:
    w.traffic()
    w.fail(w.request(w.pick(("READ", *ATOMICS))))


@on("UC UD")
def return_from_send_error(w: Writer) -> None:
    w.post(w.request("SEND", "local { key { delta: 1 } } with_receive: false"))
    w.post(w.request("SEND"), qp="QP_B")
    w.step("modify_qp { qp: QP_A state: RTS }")
    w.traffic(1, 2)


@on("RC")
def no_read_depth(w: Writer) -> None:
    w.attributes[w.pick(("a", "b"))] = "max_rd_atomic: 0 max_dest_rd_atomic: 0"
    w.post(w.request("WRITE"))
    w.post(w.request(w.operation("READ", *ATOMICS)))


@on("UD")
def datagram_beyond_mtu(w: Writer) -> None:
    w.post(w.request(w.operation(), size=4096 + w.pick((1, 4, 4096))))
    w.traffic(1, 1)


@on("RC UC")
def bad_bind(w: Writer) -> None:
    w.traffic()
    w.step(f"alloc_mw {{ name: MW_A pd: PD_A type: {w.pick((1, 2))} }}")
    rights = w.pick(("access { mw_bind: false }", _READ_ONLY, ""))
    w.step(f"register_mr {{ name: MR_C pd: PD_A {_ROOMY} {rights} }}")
    place = "" if rights else _bad_offset(w)
    w.fail(f"operation: BIND_MW remote {{ mw: MW_A mr: MR_C {place} length {{ bytes: 64 }} }}")


@on("RC")
def bound_twice(w: Writer) -> None:
    _bind(w, w.pick((1, 2)))
    w.post(f"operation: BIND_MW remote {{ mw: MW_A {_ROOMY} }}", qp="QP_B")


@on("RC")
def bad_local_invalidate(w: Writer) -> None:
    w.traffic()
    w.step("alloc_mw { name: MW_A pd: PD_A type: 1 }")
    key = w.pick(("raw: 0x123456", "mw: MW_A", "mr: MR_A"))
    w.fail(f"operation: LOCAL_INV operands {{ invalidate {{ {key} }} }}")


@on("RC")
def no_answer(w: Writer) -> None:
    w.attributes["a"] = f"retry_cnt: {w.pick((0, 1, 3))}"
    w.traffic()
    w.step(w.pick(("destroy_qp { qp: QP_B }", "modify_qp { qp: QP_B state: RESET }")))
    w.post(w.request(w.operation(), "with_receive: false"), w.request("WRITE"))


@on("RC RC UC UD")
def flushed(w: Writer) -> None:
    w.traffic()
    w.may_share_receives = False
    w.step(f"post_recv {{ qp: QP_A {'requests {} ' * w.pick((1, 3))} }}")
    w.step(w.pick(("modify_qp { qp: QP_A state: ERR }", "drain_qp { qp: QP_A }")))
    w.post(w.request(w.operation(), "with_receive: false signaled: false"))


@on("RC")
def shared_receives_after_error(w: Writer) -> None:
    w.ends["b"], w.may_share_receives = "srq: true", False
    w.traffic(1, 2)
    w.step("post_recv { qp: QP_B }")
    w.step("modify_qp { qp: QP_B state: ERR }")


@on("RC")
def cq_overrun(w: Writer) -> None:
    w.setup += " cq_size: 3 consumer: MANUAL"
    w.post(*(w.request("WRITE") for _ in range(w.pick((3, 4, 6)))))


# What fails at the responder


@on("RC RC RC UC")
def bad_remote_key(w: Writer) -> None:
    w.traffic()
    operation = w.operation(*_REMOTE, "ATOMIC_WRITE")
    wrong = _bad_key(w, "B", "A") if w.chance(0.6) else _bad_offset(w)
    w.fail(w.request(operation, f"remote {{ {wrong} }}", w.size(9)))


@on("RC")
def short_write_with_bad_key(w: Writer) -> None:
    w.traffic()
    wrong = f"remote {{ {_bad_key(w, 'B', 'A')} }}"
    w.fail(w.request("WRITE_WITH_IMM", wrong, w.rng.randint(1, w.mtu)))


@on("RC UC")
def region_without_right(w: Writer) -> None:
    w.traffic()
    operation = w.operation(*_REMOTE, "ATOMIC_WRITE")
    w.step(f"register_mr {{ name: MR_C pd: PD_B {_ROOMY} {_without_right(operation)} }}")
    w.fail(w.request(operation, "remote { mr: MR_C }"))


@on("RC UC")
def qp_without_right(w: Writer) -> None:
    operation = w.operation(*_REMOTE)
    w.attributes["b"] = _without_right(operation)
    w.post(w.request("SEND"))
    w.post(w.request(operation))


@on("RC")
def outside_window(w: Writer) -> None:
    operation = w.operation("WRITE", "READ", *ATOMICS)
    way = w.pick(("right", "offset { from: LAST_FIT bytes: 8 }", "key { delta: -1 }"))
    _bind(w, w.pick((1, 2)), _without_right(operation) * (way == "right"))
    w.fail(w.request(operation, f"remote {{ mw: MW_A {way.replace('right', '')} }}"))


@on("RC")
def bad_remote_invalidate(w: Writer) -> None:
    w.traffic()
    _bind(w, 1)
    key = w.pick(("raw: 0x123456", "mw: MW_A", "mr: MR_B"))
    w.fail(w.request("SEND_WITH_INV", f"operands {{ invalidate {{ {key} }} }}"))


@on("RC RC UC UD")
def receive_too_short(w: Writer) -> None:
    w.traffic()
    size = w.size(2)
    room = size + 40 * (w.kind == "UD") - w.pick((1, size // 2))
    w.step(f"post_recv {{ qp: QP_B requests {{ length {{ bytes: {room} }} }} }}")
    w.fail(w.request(w.operation(*SENDS), size=size))


@on("RC RC UC UD")
def receive_with_bad_key(w: Writer) -> None:
    w.traffic()
    if w.chance(0.3):
        w.step(f"register_mr {{ name: MR_C pd: PD_B {_ROOMY} {_READ_ONLY} }}")
        wrong = "mr: MR_C"
    else:
        wrong = _bad_key(w, "B", "A")
    w.step(f"post_recv {{ qp: QP_B requests {{ local {{ {wrong} {_ROOMY} }} }} }}")
    w.fail(w.request(w.operation(*SENDS)))


@on("RC UC UD")
def no_receive(w: Writer) -> None:
    w.attributes["a"] = f"rnr_retry: {w.pick((0, 1, 2))}"
    w.traffic()
    w.fail(w.request(w.operation(*SENDS, "WRITE_WITH_IMM"), "with_receive: false"))
