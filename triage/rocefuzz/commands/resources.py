"""Lists the CM ids and QPs of your programs that run under `rocefuzz exec`.

The lines and the JSON fields are those of `rdma resource show cm_id` and `rdma resource show qp`.
"""

from __future__ import annotations

import argparse
import ipaddress
import json
import os
from pathlib import Path
from typing import Any, Dict, Iterator

from rocefuzz.exec import listing, network
from rocefuzz.support.errors import NOTHING_FOUND, UserError

Row = Dict[str, Any]

_VERSION = 1
#: It holds the listings of its processes too.
_DAEMON = "rocefuzz-daemon"
_QP_TYPES = {2: "RC", 3: "UC", 4: "UD"}
_LINK = ("ifname", "port")
_QP_STATES = "RESET INIT RTR RTS SQD SQE ERR".split()
_PORT_SPACES = {0x106: ("TCP", "RC"), 0x111: ("UDP", "UD")}
_ID_STATES = """IDLE ADDR_QUERY ADDR_RESOLVED ROUTE_QUERY ROUTE_RESOLVED CONNECT DISCONNECT
    ADDR_BOUND LISTEN DEVICE_REMOVAL DESTROYING""".split()


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _objects(unreadable: list[int]) -> Iterator[tuple[listing.Row, Row, Row]]:
    """Each object, with its link and its owner. Under `exec`, only those of our network."""
    namespace = os.readlink("/proc/self/ns/net") if "ROCEFUZZ_EXEC_FOLDER" in os.environ else None
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        process = Path("/proc", str(pid))
        try:
            if namespace and os.readlink(process / "ns" / "net") != namespace:
                continue
            name = (process / "comm").read_bytes()[:-1].decode(errors="backslashreplace")
            found = listing.of_process(process) if name != _DAEMON else None
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            continue  # It has ended, or is another user's.
        except ValueError:
            unreadable.append(pid)
            continue
        if found and (not namespace or found.network == os.environ.get(network.VARIABLE, "")):
            link = {"ifname": found.device, "port": 1}
            yield from ((row, link, {"pid": pid, "comm": name}) for row in found.rows)


def _endpoint(gid: bytes, port: int) -> str:
    address = ipaddress.IPv6Address(gid)
    return f"{address.ipv4_mapped}:{port}" if address.ipv4_mapped else f"[{address}]:{port}"


def _cm_id(found: listing.Row, link: Row, owner: Row) -> Row:
    space, qp_type = _PORT_SPACES[found.type]
    row: Row = {**link, "cm-idn": found.number}
    if found.qp_num:
        row.update({"lqpn": found.qp_num, "qp-type": qp_type})
    row.update({"state": _ID_STATES[found.state], "ps": space, **owner})
    row["src-addr"] = _endpoint(found.source, found.source_port)
    row["dst-addr"] = _endpoint(found.destination, found.destination_port)
    return row


def _qp(found: listing.Row, link: Row, owner: Row) -> Row:
    row: Row = {**link, "lqpn": found.qp_num, "rqpn": found.remote_qp_num}
    row.update({"type": _QP_TYPES[found.type], "state": _QP_STATES[found.state]})
    row.update({"rq-psn": found.rq_psn, "sq-psn": found.sq_psn, "pdn": found.pd, **owner})
    if row["type"] == "UD":
        del row["rqpn"], row["rq-psn"]
    return row


def _line(row: Row) -> str:
    fields = " ".join(f"{name} {value}" for name, value in row.items() if name not in _LINK)
    shown = "".join(c if c.isprintable() else "?" for c in fields)
    return f"link {row['ifname']}/{row['port']} {shown}"


def run(args: argparse.Namespace) -> int:
    unreadable: list[int] = []
    objects = list(_objects(unreadable))
    cm_ids = [_cm_id(*one) for one in objects if one[0].kind == listing.CM_ID]
    qps = [_qp(*one) for one in objects if one[0].kind == listing.QP]
    if args.json:
        print(json.dumps({"version": _VERSION, "cm_ids": cm_ids, "qps": qps}, indent=2))
    else:
        for row in cm_ids + qps:
            print(_line(row))
    if unreadable:
        raise UserError(
            f"the ids and QPs of process {', '.join(map(str, unreadable))} are missing: it could"
            " not write its listing, or runs under another release of rocefuzz"
        )
    return NOTHING_FOUND
