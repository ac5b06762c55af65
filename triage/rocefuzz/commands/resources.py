"""Lists the CM ids and QPs of your programs that run under `rocefuzz exec`.

The lines and the JSON fields are those of `rdma resource show cm_id` and `rdma resource show qp`.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
from pathlib import Path
from typing import Any, Dict, Iterator

from rocefuzz.exec import network
from rocefuzz.support.errors import NOTHING_FOUND, UserError

Row = Dict[str, Any]

_VERSION = 1
_LISTING = "/memfd:rocefuzz-resources"
_QP_TYPES = {2: "RC", 3: "UC", 4: "UD"}
_LINK: Row = {"ifname": "rxe0", "port": 1}
_TRIES = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _read_listing(path: Path) -> Row | None:
    """The process rewrites it in place, so it counts only when two readings agree.

    Gives None before the first is written, and raises ValueError if it is no listing.
    """
    earlier = None
    for _ in range(_TRIES):
        with path.open("rb") as file:
            line = file.readline()
        if not line:
            return None
        if line == earlier:
            with contextlib.suppress(ValueError):
                listing = json.loads(line)
                if isinstance(listing, dict) and listing.get("version") == _VERSION:
                    return listing
        earlier = line
    raise ValueError(path)


def _find_listing(process: Path) -> Row | None:
    for descriptor in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(descriptor).startswith(_LISTING):
                return _read_listing(descriptor)
    return None


def _private_port() -> int:
    """Without namespaces, that is what sets an isolated tree apart. It is 0 in any other."""
    port = os.environ.get("ROCEFUZZ_EXEC_PORT", "")
    return int(port) if port.isdigit() and port == os.environ.get(network.PRIVATE_PORT) else 0


def _listings(unreadable: list[int]) -> Iterator[tuple[Row, Row]]:
    """Each process's PID and name, and what it has. Under `exec`, only those of our network."""
    namespace = os.readlink("/proc/self/ns/net") if "ROCEFUZZ_EXEC_FOLDER" in os.environ else None
    for pid in sorted(int(name) for name in os.listdir("/proc") if name.isdigit()):
        process = Path("/proc", str(pid))
        try:
            if namespace and os.readlink(process / "ns" / "net") != namespace:
                continue
            listing = _find_listing(process)
            name = (process / "comm").read_bytes()[:-1].decode(errors="backslashreplace")
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            continue  # It has ended, or is another user's.
        except ValueError:
            unreadable.append(pid)
            continue
        if listing and (not namespace or listing.get("private_port", 0) == _private_port()):
            yield {"pid": pid, "comm": name}, listing


def _endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def _cm_id(found: Row, owner: Row) -> Row:
    row: Row = {**_LINK, "cm-idn": found["cm-idn"]}
    if found["lqpn"]:
        row.update({"lqpn": found["lqpn"], "qp-type": "RC" if found["ps"] == "TCP" else "UD"})
    source, destination = found["src"], found["dst"]
    if destination == ["::", 0] and ":" not in source[0]:
        destination = ["0.0.0.0", 0]
    ends = {"src-addr": _endpoint(*source), "dst-addr": _endpoint(*destination)}
    return {**row, "state": found["state"], "ps": found["ps"], **owner, **ends}


def _qp(found: Row, owner: Row) -> Row:
    row = {**_LINK, **found, "type": _QP_TYPES[found["type"]], **owner}
    if row["type"] == "UD":
        del row["rqpn"], row["rq-psn"]
    return row


def _line(row: Row) -> str:
    fields = " ".join(f"{name} {value}" for name, value in row.items() if name not in _LINK)
    shown = "".join(c if c.isprintable() else "?" for c in fields)
    return f"link {row['ifname']}/{row['port']} {shown}"


def run(args: argparse.Namespace) -> int:
    unreadable: list[int] = []
    listings = list(_listings(unreadable))
    cm_ids = [_cm_id(found, owner) for owner, listing in listings for found in listing["cm_ids"]]
    qps = [_qp(found, owner) for owner, listing in listings for found in listing["qps"]]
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
