"""The CM's exchanges in a capture as programs, with the engine as server and as client."""

from __future__ import annotations

import itertools
from typing import Iterator

from rocefuzz.captures.reader import Reading, Record
from rocefuzz.captures.seeds import MAX_STEPS, Fields, data_of
from rocefuzz.captures.traffic import MTUS

#: A CM message as rocefuzz-capture decodes it, with its packet's addresses.
Mad = Record

_NO_LISTENER = {"REJ": 8, "SIDR_REP": 1}
_LIMITS = ("responder_resources", "initiator_depth", "rnr_retry_count")
#: The messages that carry an application's offer, and what it has beside private data.
_OFFERS = {
    "REQ": (*_LIMITS, "retry_count"),
    "REP": _LIMITS,
    "REJ": (),
    "SIDR_REQ": (),
    "SIDR_REP": (),
}


def _refusal(mad: Mad) -> int:
    """Why a REJ or a SIDR_REP refuses; 0 for all else."""
    return int(mad["status"]) if mad["kind"] in _NO_LISTENER else 0


def _exchanges(reading: Reading) -> list[list[Mad]]:
    """Each starts with its request, and is known by the client's address and id."""
    exchanges: dict[tuple[str, int], list[Mad]] = {}
    for packet in (packet for packet in reading.records["packet"] if "cm" in packet):
        mad = {**packet["cm"], "source": packet["source"], "ipv6": packet["ip_version"] == 6}
        clients_id = mad["local_comm_id" if mad["kind"] == "SIDR_REP" else "remote_comm_id"]
        from_client = packet["source"], mad["local_comm_id"]
        if mad["kind"] in ("REQ", "SIDR_REQ"):
            exchanges.setdefault(from_client, []).append(mad)
        elif known := exchanges.get(
            (packet["destination"], clients_id), exchanges.get(from_client)
        ):
            known.append(mad)
    return list(exchanges.values())


def _offer(mad: Mad) -> Fields:
    offer = {name: mad[name] for name in _OFFERS.get(mad["kind"], ())}
    if mad["kind"] in _OFFERS and mad["data"]:
        offer["data"] = data_of(mad["data"], limit=None)
    return offer


def _peer_step(mad: Mad, id: str) -> Fields:
    step: Fields = {"id": id, "kind": mad["kind"]}
    if offer := _offer(mad):
        step["offer"] = offer
    if mad["kind"] in ("REQ", "REP"):
        step["proposal"] = {"starting_psn": {"raw": mad["starting_psn"]}}
    if mad["kind"] == "REQ":
        step["proposal"].update(
            mtu=f"MTU_{MTUS[(mad['mtu'] - 1) % len(MTUS)]}",
            response_timeout=mad["remote_response_timeout"],
            max_retries=mad["max_retries"],
        )
    elif mad["kind"] == "MRA":
        step["service_timeout"] = mad["service_timeout"]
    elif _refusal(mad):
        step["raw_status"] = _refusal(mad)
    return {"peer_cm": step}


def _application(own: list[Mad]) -> Fields:
    """An application that offers, or refuses, as the engine's side of the capture did."""
    application: Fields = {}
    for mad in own:
        if _refusal(mad) and _refusal(mad) != _NO_LISTENER[mad["kind"]]:
            application["reactions"] = [{"on": "CONNECT_REQUEST", "action": "REJECT"}]
        elif not _refusal(mad) and (offer := _offer(mad)):
            application["offer"] = offer
    return application


def _rest(exchange: list[Mad], own: list[Mad], id: str) -> Iterator[Fields]:
    """The engine answers by itself, so of its side only a disconnect and a retry need a step."""
    for number, mad in enumerate(exchange[1:], 1):
        if mad not in own:
            yield _peer_step(mad, id)
        elif mad == exchange[number - 1]:
            yield {"wait": {}}
        elif mad["kind"] == "DREQ":
            yield {"cm_disconnect": {"id": id}}


def _as_server(exchange: list[Mad], own: list[Mad]) -> Iterator[Fields]:
    request = exchange[0]
    udp = request["kind"] == "SIDR_REQ"
    yield {"cm_create_id": {"name": "CM_A", "udp": udp, "application": _application(own)}}
    yield {"cm_listen": {"id": "CM_A"}}
    step = _peer_step(request, "CM_A")
    step["peer_cm"]["to"] = {"host": "A", "ipv6": request["ipv6"]}
    if any(_refusal(mad) == _NO_LISTENER.get(mad["kind"]) for mad in own):
        step["peer_cm"]["service_id"] = {"delta": 1}
    yield step
    yield from _rest(exchange, own, "CM_B")


def _as_client(exchange: list[Mad], own: list[Mad]) -> Iterator[Fields]:
    request = exchange[0]
    server = {"host": "PEER", "ipv6": request["ipv6"]}
    udp = request["kind"] == "SIDR_REQ"
    yield {"cm_open": {"to": server, "udp": udp, "client": _application(own)}}
    yield from _rest(exchange, own, "CM_A")


def _is_clients(mad: Mad, request: Mad) -> bool:
    same_sender = all(mad[name] == request[name] for name in ("source", "local_comm_id"))
    return same_sender and mad["kind"] != "SIDR_REP"


def programs(reading: Reading) -> Iterator[Fields]:
    for exchange in _exchanges(reading):
        for is_client, steps in ((False, _as_server), (True, _as_client)):
            own = [mad for mad in exchange if _is_clients(mad, exchange[0]) == is_client]
            yield {
                "target": "cm",
                "setup": {"pair": {"partner": "NONE"}},
                "steps": list(itertools.islice(steps(exchange, own), MAX_STEPS)),
            }
