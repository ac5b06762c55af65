"""A capture's packets as streams of messages, with what the network did to each packet."""

from __future__ import annotations

import enum
import re
from collections import defaultdict
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Iterator

from rocefuzz.captures.reader import Reading, Record

PSN_SPACE = 1 << 24
MTUS = (256, 512, 1024, 2048, 4096)
_GSI_QP = 1
# A seed is for mutating, so the middle of a longer message is left out.
MAX_MESSAGE_PACKETS = 32

_SERVICES = {0: "RC", 1: "UC", 3: "UD", 5: "RC"}  # XRC is replayed as RC.
_SERVICE_SHIFT = 5
_RESPONSE = re.compile(r"READ_RESPONSE_.*|ACK|ATOMIC_ACK")
_ATOMIC_BYTES = 8


class Reply(enum.Enum):
    """What a response says. The names are those of the schema's PeerResponse.Kind."""

    ACK = enum.auto()
    READ_RESPONSE = enum.auto()
    ATOMIC_ACK = enum.auto()
    RNR_NAK = enum.auto()
    SEQUENCE_NAK = 0x60
    INVALID_REQUEST_NAK = 0x61
    ACCESS_NAK = 0x62
    OPERATION_NAK = 0x63


FATAL = (Reply.INVALID_REQUEST_NAK, Reply.ACCESS_NAK, Reply.OPERATION_NAK)
FETCHED = (Reply.READ_RESPONSE, Reply.ATOMIC_ACK)
_ACK_KIND_MASK, _RNR, _NAK = 0x60, 0x20, 0x60


def reply_of(packet: Record) -> Reply:
    if packet["name"] != "ACK":
        return Reply.ATOMIC_ACK if packet["name"] == "ATOMIC_ACK" else Reply.READ_RESPONSE
    kind = packet["syndrome"] & _ACK_KIND_MASK
    if kind == _NAK:
        return Reply(min(packet["syndrome"], Reply.OPERATION_NAK.value))
    return Reply.RNR_NAK if kind == _RNR else Reply.ACK


def place_of(packet: Record) -> str:
    """FIRST, MIDDLE, LAST or ONLY."""
    return next((word for word in ("FIRST", "MIDDLE", "LAST") if word in packet["name"]), "ONLY")


def _family(packet: Record) -> str:
    return re.sub(r"_(FIRST|MIDDLE|LAST|ONLY|REQUEST).*", "", packet["name"])


@dataclass(eq=False)
class Message:
    packets: list[Record]
    mtu: int
    start: int = 0  # Of its PSNs, counted from the stream's first.
    refusal: Reply | None = None

    @property
    def operation(self) -> str:
        """As the schema's Operation names it."""
        suffix = self.packets[-1]["name"][-4:]
        return _family(self.packets[0]) + (f"_WITH{suffix}" if suffix in ("_IMM", "_INV") else "")

    @property
    def length(self) -> int:
        first = self.packets[0]
        if self.operation in ("READ", "FLUSH"):
            return min(int(first["dma_length"]), MAX_MESSAGE_PACKETS * self.mtu)
        if self.operation in ("COMPARE_SWAP", "FETCH_ADD"):
            return _ATOMIC_BYTES
        return (len(self.packets) - 1) * self.mtu + int(self.packets[-1]["payload_length"])

    @property
    def span(self) -> int:
        return (
            max(1, -(-self.length // self.mtu)) if self.operation == "READ" else len(self.packets)
        )

    @property
    def takes_receive(self) -> bool:
        return self.operation.startswith("SEND") or self.operation == "WRITE_WITH_IMM"


@dataclass(eq=False)
class Event:
    """One packet of a stream: a request, or a response to one."""

    packet: Record
    message: Message
    index: int  # Of its PSN in the message.
    reply: Reply | None
    repeats: bool = False  # The requester has gone back.
    lost: bool = False

    @property
    def position(self) -> int:
        return self.message.start + self.index


@dataclass
class Stream:
    """One QP's requests to another, and their responses."""

    first: Record
    mtu: int
    messages: list[Message] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)

    @property
    def service(self) -> str:
        return _SERVICES[self.first["opcode"] >> _SERVICE_SHIFT]

    @property
    def is_regular(self) -> bool:
        """Whether each request was sent once, in order, and none was refused."""
        return not any(
            event.repeats or event.reply not in (None, Reply.ACK, *FETCHED) for event in self.events
        )


def _unwrapped(packet: Record, first: Record) -> int:
    return int((packet["psn"] - first["psn"] + PSN_SPACE // 2) % PSN_SPACE - PSN_SPACE // 2)


def _join_messages(stream: Stream, requests: list[Record]) -> dict[int, tuple[Message, int]]:
    """Fills in the messages, closing up what the capture lacks. Returns each PSN's place."""
    originals: dict[int, Record] = {}
    for packet in requests:
        originals.setdefault(_unwrapped(packet, stream.first), packet)
    places: dict[int, tuple[Message, int]] = {}
    current: Message | None = None
    read_end = None
    for psn, packet in sorted(originals.items()):
        if read_end is not None and psn < read_end:
            continue
        place = place_of(packet)
        continues = place in ("MIDDLE", "LAST")
        if not (current and continues and _family(current.packets[0]) == _family(packet)):
            current = Message([], stream.mtu)
            stream.messages.append(current)
        if place != "MIDDLE" or len(current.packets) < MAX_MESSAGE_PACKETS - 1:
            places[psn] = current, len(current.packets)
            current.packets.append(packet)
        if current.operation == "READ":
            read_end = psn + -(-packet["dma_length"] // stream.mtu)
            places.update({psn + index: (current, index) for index in range(current.span)})
        if place in ("LAST", "ONLY"):
            current = None
    for before, message in zip(stream.messages, stream.messages[1:]):
        message.start = before.start + before.span
    return places


def _blame_for_retry(earlier: list[Event], retry: Event) -> None:
    """Marks the loss that explains why a requester goes back, if no NAK has."""
    tries = [n for n, e in enumerate(earlier) if e.reply is None and e.message is retry.message]
    last_try = max((n for n in tries if earlier[n].index <= retry.index), default=None)
    if last_try is None:
        return
    responses = [event for event in earlier[last_try:] if event.reply]
    if not responses:
        earlier[last_try].lost = True
    for response in responses:
        response.lost |= (response.reply == Reply.ACK and response.position >= retry.position) or (
            response.reply in FETCHED and response.position == retry.position
        )


def _mark_repeats(events: list[Event]) -> None:
    cursor = 0
    for event in events:
        if event.reply is None:
            event.repeats = event.position < cursor
            is_read = event.message.operation == "READ"
            cursor = event.message.start + (event.message.span if is_read else event.index + 1)


def _infer_losses(events: list[Event]) -> None:
    latest: dict[int, Event] = {}
    for number, event in enumerate(events):
        if event.reply is None:
            if event.repeats:
                _blame_for_retry(events[:number], event)
            latest[event.position] = event
        elif event.reply == Reply.SEQUENCE_NAK and event.position in latest:
            latest[event.position].lost = True
        elif event.reply in FATAL:
            event.message.refusal = event.reply


def _mtu_for(packets: list[Record], known: int) -> int:
    longest = max(packet["payload_length"] for packet in packets)
    return known or next((mtu for mtu in MTUS if mtu >= max(longest, 1024)), MTUS[-1])


def _connection(requests: list[Record], responses: list[Record], mtu: int) -> Stream:
    stream = Stream(requests[0], _mtu_for(requests + responses, mtu))
    places = _join_messages(stream, requests)
    for packet in sorted(requests + responses, key=itemgetter("frame")):
        if place := places.get(_unwrapped(packet, stream.first)):
            reply = reply_of(packet) if _RESPONSE.fullmatch(packet["name"]) else None
            stream.events.append(Event(packet, *place, reply))
    _mark_repeats(stream.events)
    if stream.service == "RC":
        _infer_losses(stream.events)
    return stream


def _datagrams(packets: list[Record]) -> Stream:
    stream = Stream(packets[0], _mtu_for(packets, 0))
    stream.messages = [Message([packet], stream.mtu, n) for n, packet in enumerate(packets)]
    stream.events = [Event(message.packets[0], message, 0, None) for message in stream.messages]
    return stream


def streams(reading: Reading) -> Iterator[Stream]:
    """The streams of a listing, apart from the CM's."""
    requests: dict[int, list[Record]] = defaultdict(list)
    responses: dict[int, list[Record]] = defaultdict(list)
    datagrams: dict[tuple[str, str, int], list[Record]] = defaultdict(list)
    for packet in reading.records["packet"]:
        if "flow" in packet:
            kind = responses if _RESPONSE.fullmatch(packet["name"]) else requests
            kind[packet["flow"]].append(packet)
        elif packet["name"] != "CNP" and packet["dest_qp"] != _GSI_QP:
            datagrams[packet["source"], packet["destination"], packet["dest_qp"]].append(packet)
    for flow in reading.records["flow"]:
        if sent := requests[flow["number"]]:
            yield _connection(sent, responses[flow.get("partner", -1)], flow["mtu"])
    yield from map(_datagrams, datagrams.values())
