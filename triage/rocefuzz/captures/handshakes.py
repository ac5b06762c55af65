"""The CM's exchanges in a capture as programs, with the engine as server and as client."""

from __future__ import annotations

import base64
import itertools
from dataclasses import dataclass
from typing import Iterator

from rocefuzz.captures.reader import Reading
from rocefuzz.captures.seeds import MAX_STEPS, Fields
from rocefuzz.captures.traffic import GSI_QP, MTUS

_MAD_BYTES = 256
_MAD_HEADER_BYTES = 24
_CM_CLASS = 7
_FIRST_ATTRIBUTE = 0x10
_KINDS = ("REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ", "SIDR_REP", "LAP", "APR")
_OPENERS = ("REQ", "SIDR_REQ")
_NO_LISTENER = {"REJ": 8, "SIDR_REP": 1}

# Where the application's private data starts; in a request, after the IP addresses.
_PRIVATE_DATA_AT = {"REQ": 176, "REP": 36, "REJ": 84, "SIDR_REQ": 52, "SIDR_REP": 96}


@dataclass(frozen=True)
class Mad:
    source: str
    destination: str
    ipv6: bool
    kind: str
    body: bytes

    def number(self, at: int, size: int = 1) -> int:
        return int.from_bytes(self.body[at : at + size], "big")

    @property
    def status(self) -> int:
        """Why a REJ or a SIDR_REP refuses; 0 for all else."""
        return {"REJ": self.number(10, 2), "SIDR_REP": self.number(4)}.get(self.kind, 0)


def _mads(reading: Reading) -> Iterator[Mad]:
    for packet in reading.records["packet"]:
        mad = bytes.fromhex(packet["payload"]) if packet["dest_qp"] == GSI_QP else b""
        index = int.from_bytes(mad[16:18], "big") - _FIRST_ATTRIBUTE
        if len(mad) == _MAD_BYTES and mad[1] == _CM_CLASS and 0 <= index < len(_KINDS):
            hosts = packet["source"], packet["destination"]
            yield Mad(*hosts, packet["ip_version"] == 6, _KINDS[index], mad[_MAD_HEADER_BYTES:])


def _exchanges(reading: Reading) -> list[list[Mad]]:
    """Each starts with its request, and is known by the client's address and id."""
    exchanges: dict[tuple[str, int], list[Mad]] = {}
    for mad in _mads(reading):
        from_client = mad.source, mad.number(0, 4)
        to_client = mad.destination, mad.number(0 if mad.kind == "SIDR_REP" else 4, 4)
        if mad.kind in _OPENERS:
            exchanges.setdefault(from_client, []).append(mad)
        elif exchange := exchanges.get(to_client) or exchanges.get(from_client):
            exchange.append(mad)
    return list(exchanges.values())


def _offer(mad: Mad) -> Fields:
    offer: Fields = {}
    if mad.kind == "REQ":
        offer.update(responder_resources=mad.number(35), initiator_depth=mad.number(39))
        offer.update(retry_count=mad.number(47) & 7, rnr_retry_count=mad.number(50) & 7)
    elif mad.kind == "REP":
        offer.update(responder_resources=mad.number(24), initiator_depth=mad.number(25))
        offer.update(rnr_retry_count=mad.number(27) >> 5)
    if data := mad.body[_PRIVATE_DATA_AT.get(mad.kind, _MAD_BYTES) :].rstrip(b"\0"):
        offer["data"] = base64.b64encode(data).decode()
    return offer


def _peer_step(mad: Mad, id: str) -> Fields:
    step: Fields = {"id": id, "kind": mad.kind}
    if offer := _offer(mad):
        step["offer"] = offer
    if mad.kind == "REQ":
        step["proposal"] = {
            "starting_psn": {"raw": mad.number(44, 3)},
            "mtu": f"MTU_{MTUS[((mad.number(50) >> 4) - 1) % len(MTUS)]}",
            "response_timeout": mad.number(43) >> 3,
            "max_retries": mad.number(51) >> 4,
        }
    elif mad.kind == "REP":
        step["proposal"] = {"starting_psn": {"raw": mad.number(20, 3)}}
    elif mad.kind == "MRA":
        step["service_timeout"] = mad.number(9) >> 3
    elif mad.status:
        step["raw_status"] = mad.status
    return {"peer_cm": step}


def _application(own: list[Mad]) -> Fields:
    """An application that offers, or refuses, as the engine's side of the capture did."""
    application: Fields = {}
    for mad in own:
        if mad.status and mad.status != _NO_LISTENER[mad.kind]:
            application["reactions"] = [{"on": "CONNECT_REQUEST", "action": "REJECT"}]
        elif not mad.status and (offer := _offer(mad)):
            application["offer"] = offer
    return application


def _rest(exchange: list[Mad], own: list[Mad], id: str) -> Iterator[Fields]:
    """The engine answers by itself, so of its side only a disconnect and a retry need a step."""
    for number, mad in enumerate(exchange[1:], 1):
        if mad not in own:
            yield _peer_step(mad, id)
        elif mad == exchange[number - 1]:
            yield {"wait": {}}
        elif mad.kind == "DREQ":
            yield {"cm_disconnect": {"id": id}}


def _as_server(exchange: list[Mad], own: list[Mad]) -> Iterator[Fields]:
    request = exchange[0]
    udp = request.kind == "SIDR_REQ"
    yield {"cm_create_id": {"name": "CM_A", "udp": udp, "application": _application(own)}}
    yield {"cm_listen": {"id": "CM_A"}}
    step = _peer_step(request, "CM_A")
    step["peer_cm"]["to"] = {"host": "A", "ipv6": request.ipv6}
    if any(mad.status == _NO_LISTENER.get(mad.kind) for mad in own):
        step["peer_cm"]["service_id"] = {"delta": 1}
    yield step
    yield from _rest(exchange, own, "CM_B")


def _as_client(exchange: list[Mad], own: list[Mad]) -> Iterator[Fields]:
    request = exchange[0]
    server = {"host": "PEER", "ipv6": request.ipv6}
    udp = request.kind == "SIDR_REQ"
    yield {"cm_open": {"to": server, "udp": udp, "client": _application(own)}}
    yield from _rest(exchange, own, "CM_A")


def _is_clients(mad: Mad, request: Mad) -> bool:
    same_sender = mad.source == request.source and mad.number(0, 4) == request.number(0, 4)
    return same_sender and mad.kind != "SIDR_REP"


def programs(reading: Reading) -> Iterator[Fields]:
    for exchange in _exchanges(reading):
        for is_client, steps in ((False, _as_server), (True, _as_client)):
            own = [mad for mad in exchange if _is_clients(mad, exchange[0]) == is_client]
            yield {
                "target": "cm",
                "setup": {"pair": {"partner": "NONE"}},
                "steps": list(itertools.islice(steps(exchange, own), MAX_STEPS)),
            }
