"""Turns a program's protobuf text, or raw input in commented hex, into the bytes that targets read.

A mistake in the text is reported with its line, and a program that its target would refuse is an
error.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from rocefuzz.commands import options
from rocefuzz.corpus import dry_run, inputs
from rocefuzz.corpus.inputs import Input
from rocefuzz.support import console, files, programs
from rocefuzz.support.errors import NOTHING_FOUND, UserError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("text", type=options.path, metavar="TEXT")
    options.add_output(parser, "FILE", "where the bytes go")
    options.add_target_flags(parser)


def run(args: argparse.Namespace) -> int:
    catalog = options.catalog(args)
    listing = inputs.find_one([args.text], catalog, args.output)
    (source,) = listing.sources
    text = programs.decode_text(source.read())
    if text is None:
        raise UserError(
            f"{args.text}: not text; if it is a binary program, `rocefuzz show` reads it"
        )
    item = inputs.from_text(source.path, text, catalog)
    program = inputs.program_of(item, catalog)
    if program is not None:
        if catalog.chosen and not program.target:
            program.target = catalog.chosen.name
            item = Input(item.path, program.SerializeToString())
        opinion = dry_run.opinion(item, catalog)
        if opinion.refused:
            raise UserError(f"{item.path}: its target would refuse it: {opinion.refused}")
        if opinion.cut_short:
            console.note(f"{item.path}: its run will be cut short: {opinion.cut_short}")
    if args.output == Path("-"):
        sys.stdout.buffer.write(item.data)
    else:
        files.write_atomically(args.output, item.data)
    return NOTHING_FOUND
