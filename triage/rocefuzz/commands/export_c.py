"""Writes a program as a stand-alone C file that needs only libibverbs.

    rocefuzz export-c crash-1234 -o report.c
    cc report.c -o report -libverbs && ./report mlx5_0

The file prints its return codes, completions and a digest of memory. What a real device cannot do,
such as forged packets and injected faults, is named in the file and on standard error.
"""

from __future__ import annotations

import argparse

from rocefuzz.commands import options
from rocefuzz.corpus import inputs
from rocefuzz.export import source
from rocefuzz.support import console, files
from rocefuzz.support.errors import NOTHING_FOUND


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=options.path, metavar="INPUT")
    options.add_output(parser, "FILE.c", "the file to write")
    options.add_target_flags(parser)


def run(args: argparse.Namespace) -> int:
    catalog = options.catalog(args)
    item = inputs.load_one(args.input, catalog, args.output)
    export = source.export(item, catalog)
    files.write_atomically(args.output, export.source.encode())
    for what in export.left_out:
        console.note(f"{item.path}: left out: {what}")
    return NOTHING_FOUND
