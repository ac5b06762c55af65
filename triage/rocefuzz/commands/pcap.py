"""Checks a packet capture by the wire oracle's rules, or turns it into seed programs.

A capture is pcap or pcapng: Ethernet with or without VLAN tags, Linux cooked, or raw IP. Traffic
other than RoCEv2 is passed over. FILE may be `-` for standard input.
"""

from __future__ import annotations

import argparse
import json

from rocefuzz.captures import importer, reader, verdict
from rocefuzz.commands import options
from rocefuzz.support import console, files, layout, programs
from rocefuzz.support.errors import FOUND, NOTHING_FOUND, UserError

_LAST_PORT = 65535


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 1 <= int(text) <= _LAST_PORT):
        raise argparse.ArgumentTypeError(f"{text!r} is not a UDP port, 1 to {_LAST_PORT}")
    return int(text)


def _add_action(
    actions: argparse._SubParsersAction[argparse.ArgumentParser], name: str, summary: str
) -> argparse.ArgumentParser:
    parser = actions.add_parser(name, help=summary, description=summary)
    parser.add_argument("file", type=options.path, metavar="FILE", help="a pcap or pcapng file")
    parser.add_argument(
        "--port",
        type=_port,
        default=reader.ROCE_PORT,
        metavar="N",
        help="the UDP port of RoCEv2 (default: %(default)s)",
    )
    return parser


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True)
    check = _add_action(
        actions, "check", "judge a capture; exit 1 for a finding, and 2 if nothing could be judged"
    )
    check.add_argument("--json", action="store_true", help="print the verdict as JSON")
    convert = _add_action(actions, "import", "turn a capture into seed programs")
    options.add_output(convert, "DIR", "the folder that the programs are added to")
    convert.add_argument("--text", action="store_true", help="write protobuf text, not bytes")


def _check(args: argparse.Namespace) -> int:
    reading = reader.read("check", args.file, args.port)
    summary = verdict.summarize(reading)
    if not summary["packets"]:
        reading.raise_if_damaged()
    print(json.dumps(summary, indent=2) if args.json else "\n".join(verdict.lines(summary)))
    reading.raise_if_damaged()
    if not summary["judged"]:
        raise UserError(f"{args.file}: nothing was judged: {reading.why_nothing()}")
    return FOUND if summary["finding_count"] else NOTHING_FOUND


def _import(args: argparse.Namespace) -> int:
    if args.output.exists() and not args.output.is_dir():
        raise UserError(f"{args.output}: it is not a folder")
    schema = programs.Schema(layout.Build.at(None).schema())
    reading = reader.read("list", args.file, args.port)
    reading.raise_if_damaged()
    written = importer.write_programs(reading, schema, args.output, args.text)
    if not written:
        why = "it holds no whole request" if reading.records["packet"] else reading.why_nothing()
        raise UserError(f"{args.file}: nothing to import: {why}")
    print("\n".join(map(files.shown, written)))
    for line in importer.left_out(reading):
        console.note(line)
    console.note(
        f"{console.counted(len(written), 'program')} from "
        f"{console.counted(reading.counts['packets'], 'RoCEv2 packet')} in "
        f"{console.counted(reading.counts['frames'], 'frame')}"
    )
    return NOTHING_FOUND


def run(args: argparse.Namespace) -> int:
    return _check(args) if args.action == "check" else _import(args)
