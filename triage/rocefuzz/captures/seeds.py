"""A stream of a capture as programs, one for each part that the engine can play in it.

Programs are built as dictionaries with the schema's field names. Keys, addresses and QP numbers
become references to the program's own objects; all else is as it was captured.
"""

from __future__ import annotations

import base64
import itertools
from typing import Any, Iterator

from rocefuzz.captures.reader import Record
from rocefuzz.captures.traffic import FATAL, PSN_SPACE, Event, Message, Reply, Stream, place_of

Fields = dict[str, Any]

MAX_STEPS = 256
_DATA_BYTES = 64  # Of each payload. The rest is a pattern.
_PAGE_BYTES = 4096
_GRH_BYTES = 40
_QUEUE_SIZE = 256
_MOST_RETRIES = 7
_MOST_READS = 128
_SYNDROME_VALUE = 0x1F
_ECN_MARKED = 3
_MULTICAST_QP = 0xFFFFFF


def data_of(payload: str, limit: int | None = _DATA_BYTES) -> str:
    """The start of a payload in hex, as a bytes field of a dictionary takes it."""
    return base64.b64encode(bytes.fromhex(payload)[:limit]).decode()


def _length(count: int, mtu: int) -> Fields:
    mtus, rest = divmod(count, mtu)
    return {name: value for name, value in (("mtus", mtus), ("bytes", rest)) if value}


def _psn(stream: Stream, position: int) -> Fields:
    first = stream.messages[0].packets[0]["psn"]
    return {"raw": (first + position) % PSN_SPACE}


def _setup(stream: Stream, partner: str) -> Fields:
    attributes: Fields = {"sq_psn": _psn(stream, 0)}
    if stream.service != "UD":
        attributes["rq_psn"] = _psn(stream, 0)
    if stream.service == "RC":
        attributes.update(retry_cnt=_MOST_RETRIES, rnr_retry=_MOST_RETRIES - 1)
        attributes.update(max_rd_atomic=_MOST_READS, max_dest_rd_atomic=_MOST_READS)
    for event in filter(_is_rnr, stream.events):
        attributes["min_rnr_timer"] = event.packet["syndrome"] & _SYNDROME_VALUE
    sizes = {"max_send_wr": _QUEUE_SIZE, "max_recv_wr": _QUEUE_SIZE}
    pair: Fields = {"partner": partner, "type": stream.service, "mtu": f"MTU_{stream.mtu}"}
    if stream.first["ip_version"] == 6:
        pair["ipv6"] = True
    longest = max(message.length for message in stream.messages)
    return {
        "pair": {**pair, "a": {"sizes": sizes, "attributes": attributes}},
        "region_length": _length(2 * longest + 2 * _PAGE_BYTES, stream.mtu),
        "cq_size": 2 * _QUEUE_SIZE,
    }


def _operation(message: Message, skipped: int = 0) -> Fields:
    """What a work request and a request of the peer share. A READ may skip some responses."""
    first, last, name = message.packets[0], message.packets[-1], message.operation
    fields: Fields = {"operation": name, "length": _length(message.length - skipped, message.mtu)}
    if not name.startswith("SEND"):
        fields["remote"] = {"offset": {"bytes": first["address"] % _PAGE_BYTES + skipped}}
        if message.refusal == Reply.ACCESS_NAK:
            fields["remote"]["key"] = {"delta": 1}
    if name.endswith("_IMM"):
        fields["operands"] = {"immediate": last["immediate"]}
    elif name in ("COMPARE_SWAP", "FETCH_ADD"):
        fields["operands"] = {"swap_add": first["swap_add"], "compare": first["compare"]}
    elif name == "FLUSH":
        fields["operands"] = {field: first[field] for field in ("flush_type", "flush_level")}
    return fields


def _is_multicast(stream: Stream) -> bool:
    return stream.service == "UD" and stream.first["dest_qp"] == _MULTICAST_QP


def _preparations(message: Message, qp: str) -> Iterator[Fields]:
    """What the responder's application must have done for a message to fare as it did."""
    if message.operation == "SEND_WITH_INV":
        yield {"post_send": {"qp": qp, "requests": [{"operation": "BIND_MW"}]}}
    if message.refusal == Reply.INVALID_REQUEST_NAK and not message.operation.startswith("SEND"):
        yield {"modify_qp": {"qp": qp, "state": "RTS", "attributes": {"access": {"raw": 0}}}}


def _receive(stream: Stream, message: Message, qp: str) -> Fields:
    length = message.length + (_GRH_BYTES if stream.service == "UD" else 0)
    fits = message.refusal not in FATAL
    request = {"length": _length(length if fits else length // 2, stream.mtu)}
    return {"post_recv": {"qp": qp, "requests": [request]}}


def _drop(sender: str, skip: int = 0) -> Fields:
    return {"link_fault": {"kind": "DROP", "sender": sender, **({"skip": skip} if skip else {})}}


def _runs(events: list[Event]) -> Iterator[list[Event]]:
    """The requests, in runs that go on from the start of a message, and otherwise one by one."""
    run: list[Event] = []
    for event in events:
        if event.reply:
            continue
        if run and not (event.message is run[0].message and event.index == len(run) > run[0].index):
            yield run
            run = []
        run.append(event)
        if run[0].index or event.message.operation == "READ":
            yield run
            run = []
    if run:
        yield run


def _peer_request(stream: Stream, run: list[Event], regular: bool) -> Fields:
    event, message = run[0], run[0].message
    is_read = message.operation == "READ"
    fields = _operation(message, event.index * stream.mtu if is_read else 0)
    header: Fields = {}
    if not is_read and event.index:
        last = event.index + 1 == message.span
        size = message.length - event.index * stream.mtu if last else stream.mtu
        header = {"position": "LAST" if last else "MIDDLE", "payload": _length(size, stream.mtu)}
        header["ack_request"] = bool(event.packet["ack_request"])
    if not is_read and len(run) < message.span:
        fields["packets"] = len(run)
    if run[-1].packet["solicited"]:
        header.update(packet=len(run) - 1, solicited=True)
    if any(each.packet["traffic_class"] & _ECN_MARKED == _ECN_MARKED for each in run):
        header["ecn_mark"] = True
    if not regular:
        fields.update(psn=_psn(stream, event.position), with_receive=False)
    extras = {"header": header, "data": data_of(event.packet["payload"])}
    return {"peer_request": {**fields, **{name: value for name, value in extras.items() if value}}}


def _peer_datagram(stream: Stream, message: Message) -> Fields:
    packet = message.packets[0]
    fields: Fields = {
        "length": _length(message.length, stream.mtu),
        "header": {"psn": {"raw": packet["psn"]}, "solicited": bool(packet["solicited"])},
        "data": data_of(packet["payload"]),
    }
    if message.operation == "SEND_WITH_IMM":
        fields["immediate"] = packet["immediate"]
    if _is_multicast(stream):
        fields["group"] = {"host": "GROUP_1"}
    return {"peer_datagram": fields}


def _as_receiver(stream: Stream) -> Iterator[Fields]:
    if _is_multicast(stream):
        yield {"attach_qp": {}}
    yield from (_peer_datagram(stream, message) for message in stream.messages)


def _as_responder(stream: Stream) -> Iterator[Fields]:
    regular = stream.is_regular
    not_ready_until = {e.message: e.packet["frame"] for e in stream.events if _is_rnr(e)}
    unprepared = list(stream.messages)
    for run in _runs(stream.events):
        while unprepared and unprepared[0].start <= run[0].position:
            if run[-1].packet["frame"] < not_ready_until.get(unprepared[0], 0):
                break
            message = unprepared.pop(0)
            yield from _preparations(message, "QP_A")
            if message.takes_receive and not regular:
                yield _receive(stream, message, "QP_A")
        yield from (_drop("FROM_PEER", skip) for skip, event in enumerate(run) if event.lost)
        yield _peer_request(stream, run, regular)


def _is_rnr(event: Event) -> bool:
    return event.reply == Reply.RNR_NAK


def _post(stream: Stream, message: Message, **extras: Any) -> Iterator[Fields]:
    request = {**_operation(message), **extras}
    if message.packets[-1]["solicited"]:
        request["solicited"] = True
    if _is_multicast(stream):
        request["to"] = {"address": {"host": "GROUP_1"}}
    if data := data_of(message.packets[0]["payload"]):
        place = {"mr": "MR_A", "offset": {}, "length": request.pop("length")}
        request["local"] = [place]
        yield {"write_memory": {"range": place, "data": data}}
    yield {"post_send": {"qp": "QP_A", "requests": [request]}}


def _peer_response(stream: Stream, event: Event, reply: Reply) -> Fields:
    packet: Record = event.packet
    fields: Fields = {"kind": reply.name, "packets": 1, "psn": _psn(stream, event.position)}
    if reply == Reply.READ_RESPONSE:
        starts = place_of(packet) in ("FIRST", "ONLY")
        left = event.message.length if event.message.operation == "READ" else 0
        left -= event.index * stream.mtu
        places = ("LAST", "ONLY") if left <= stream.mtu else ("MIDDLE", "FIRST")
        payload = _length(min(left, stream.mtu), stream.mtu)
        fields["header"] = {"position": places[starts], "payload": payload}
        fields["data"] = data_of(packet["payload"])
    elif reply == Reply.ATOMIC_ACK:
        fields["original"] = packet["original"]
    elif reply == Reply.RNR_NAK or (reply == Reply.ACK and packet["syndrome"] != _SYNDROME_VALUE):
        fields["code"] = packet["syndrome"] & _SYNDROME_VALUE
    return {"peer_response": fields}


def _as_requester(stream: Stream) -> Iterator[Fields]:
    unposted = list(stream.messages)
    heard: list[Event] = []
    for event in stream.events:
        while unposted and unposted[0].start <= event.position:
            yield from _post(stream, unposted.pop(0))
        if event.reply:
            yield from [_drop("FROM_PEER")] if event.lost else []
            yield _peer_response(stream, event, event.reply)
            heard += [] if event.lost else [event]
        elif event.repeats:
            # The engine goes back at once for a gap, and otherwise when a timer expires.
            if not any(e.reply == Reply.SEQUENCE_NAK or e.position > event.position for e in heard):
                yield {"wait": {}}
            heard = []


def _as_both(stream: Stream) -> Iterator[Fields]:
    if _is_multicast(stream):
        yield {"attach_qp": {"qp": "QP_B"}}
    for message in stream.messages:
        events = [event for event in stream.events if event.message is message]
        losses = [event for event in events if event.lost]
        waits = min(sum(map(_is_rnr, events)), _MOST_RETRIES - 1)
        yield from _preparations(message, "QP_B")
        if losses:
            loss = losses[0]
            skip = 0 if loss.reply == Reply.ACK else loss.index
            yield _drop("FROM_B" if loss.reply else "FROM_A", skip)
        if message.takes_receive and not waits:
            yield _receive(stream, message, "QP_B")
        yield from _post(stream, message, with_receive=False)
        if waits:
            yield from [{"wait": {}}] * (waits - 1)
            yield _receive(stream, message, "QP_B")
        if waits or losses:
            yield {"wait": {}}


def programs(stream: Stream) -> Iterator[Fields]:
    """The engine answers the captured requests; takes the captured responses; or plays both."""
    answer = _as_receiver if stream.service == "UD" else _as_responder
    parts = [("responder", "PEER", answer), ("post_send", "NODE_B", _as_both)]
    if any(event.reply for event in stream.events):
        parts.append(("completer", "PEER", _as_requester))
    for target, partner, steps in parts:
        yield {
            "target": target,
            "setup": _setup(stream, partner),
            "steps": list(itertools.islice(steps(stream), MAX_STEPS)),
        }
