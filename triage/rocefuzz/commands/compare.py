"""Runs programs on the engine and on a real device of this host, and shows where they differ.

    rocefuzz compare corpus/post_send/seeds --device mlx5_0

Each program is exported as by `rocefuzz export-c`, and built with $CC. The device talks only to
itself. The exit status is 1 if there is a difference other than the known ones of Linux's rxe, or
else 2 if an input was unreadable or refused.
"""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from rocefuzz.commands import options
from rocefuzz.comparison import running, verdict
from rocefuzz.comparison.output import Output
from rocefuzz.corpus import inputs
from rocefuzz.export import source, toolchain
from rocefuzz.running.processes import Deadline
from rocefuzz.support import console
from rocefuzz.support.errors import BAD_CALL, FOUND, NOTHING_FOUND


def _device(word: str) -> str:
    if not word or word.startswith("-"):
        raise argparse.ArgumentTypeError(f"{word!r} is not a device's name")
    return word


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="+", type=options.path, metavar="INPUT")
    parser.add_argument(
        "--device",
        type=_device,
        metavar="NAME",
        help="as ibv_devices lists it (default: the first)",
    )
    options.add_target_flags(parser)


def _compare(export: source.Export, device: str | None) -> verdict.Verdict:
    ours: list[Output] = []
    theirs: list[Output] = []
    with tempfile.TemporaryDirectory(prefix="rocefuzz-") as folder:
        binary = Path(folder, "program")
        toolchain.build(export.source, binary)
        while True:
            theirs.append(running.on_device(binary, device, Deadline()))
            ours.append(running.on_engine(binary, export.ipv6, Deadline()))
            result = verdict.judge(export, ours, theirs)
            if not result.new or result.runs == verdict.RUNS:
                return result


def run(args: argparse.Namespace) -> int:
    catalog = options.catalog(args)
    listing, differs = inputs.find(args.inputs, catalog), False
    toolchain.compiler()
    exports = inputs.load_each(listing, catalog, lambda i: (i.path, source.export(i, catalog)))
    for path, export in exports:
        result = _compare(export, args.device)
        for what in export.left_out:
            console.note(f"{path}: left out: {what}")
        gaps = f" ({console.counted(len(export.left_out), 'part')} left out)" * bool(
            export.left_out
        )
        lines = [f"{path}: {result.summary()}{gaps}", *(f"  {line}" for line in result.details())]
        print(console.safe("\n".join(lines)), flush=True)
        differs |= bool(result.new)
    return FOUND if differs else BAD_CALL if listing.unreadable() else NOTHING_FOUND
