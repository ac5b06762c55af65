"""The flag --bad-peer, which lets the search change the messages that a side sends."""

from __future__ import annotations

import argparse
import re
from typing import Sequence

from rocefuzz.running.targets import Catalog, Target
from rocefuzz.support.errors import UserError

VARIABLE = "ROCEFUZZ_BAD_PEER"
_ANY = "any"
_SIDE = re.compile(r"any|server|client[1-8]?")


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bad-peer",
        nargs="?",
        const=_ANY,
        metavar="SIDE",
        help="also change what a side sends, and judge only its receiver; SIDE is any (the "
        "default), server, client, or client1 and so on",
    )


def settle(args: argparse.Namespace, catalog: Catalog) -> None:
    """The flag's side is optional, so the word after it may be a target."""
    if args.bad_peer is None or _SIDE.fullmatch(args.bad_peer):
        return
    try:
        catalog.find(args.bad_peer)
    except UserError as error:
        raise UserError(
            "--bad-peer takes any, server, client, or client1 to client8, and as a target "
            f"{args.bad_peer!r} will not do either: {error}"
        ) from error
    args.targets.append(args.bad_peer)
    args.bad_peer = _ANY


def check(side: str | None, targets: Sequence[Target]) -> None:
    if side and not any(("workload", "change_bytes") in target.operations for target in targets):
        raise UserError(
            "--bad-peer needs a verbs workload that is built with this release, or --server and "
            "--client"
        )
