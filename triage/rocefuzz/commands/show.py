"""Prints a program as protobuf text, or raw input for a target such as fuzz_packet in hex.

What the text cannot show, such as a field that the schema lacks, is named in a comment. So is a
limit that the program passes. `rocefuzz encode` turns the text back into bytes.
"""

from __future__ import annotations

import argparse
import sys

from rocefuzz.commands import options
from rocefuzz.corpus import dry_run, inputs
from rocefuzz.corpus.inputs import Input
from rocefuzz.running.targets import Catalog
from rocefuzz.support import console, programs
from rocefuzz.support.errors import BAD_CALL, NOTHING_FOUND, UserError

_MAX_REMARKS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=options.path, metavar="INPUT")
    options.add_target_flags(parser)


def _is_raw(item: Input, catalog: Catalog) -> bool:
    hint = inputs.hinted_target(item.path, catalog)
    target = catalog.chosen or (catalog.find(hint) if hint else None)
    return item.is_hex or (target is not None and not target.takes_programs)


def _remarks(program: programs.Message, opinion: dry_run.Opinion) -> list[str]:
    hidden = [f"not shown: {part}" for part in programs.hidden_parts(program)]
    if len(hidden) > _MAX_REMARKS:
        hidden[_MAX_REMARKS:] = [f"not shown: {len(hidden) - _MAX_REMARKS} more of the kind"]
    refused = [f"its target refuses it: {opinion.refused}"] if opinion.refused else []
    cut_short = [f"its run is cut short: {opinion.cut_short}"] if opinion.cut_short else []
    return hidden + refused + cut_short


def _text(item: Input, catalog: Catalog) -> str:
    program = inputs.program_of(item, catalog)
    if program is None:
        if _is_raw(item, catalog):
            return programs.to_hex(item.data)
        why = inputs.why_no_program(item, catalog)
        raise UserError(f"{item.path}: {why} (for raw input, such as a packet, name its --target)")
    opinion = dry_run.opinion(item, catalog)
    remarks = _remarks(program, opinion)
    if not sys.stdout.isatty():
        for remark in remarks:
            console.note(f"{item.path}: {remark}")
    comments = "".join(f"# {remark}\n" for remark in remarks)
    return comments + programs.to_text(program, opinion.operations)


def run(args: argparse.Namespace) -> int:
    catalog = options.catalog(args)
    listing = inputs.find(args.inputs, catalog)
    for path, text in inputs.load_each(listing, catalog, lambda i: (i.path, _text(i, catalog))):
        name = str(path).replace("\n", " ")
        sys.stdout.write(console.safe(f"# {name}\n{text}\n" if len(listing.sources) > 1 else text))
    return BAD_CALL if listing.unreadable() else NOTHING_FOUND
