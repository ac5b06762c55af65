"""Shrinks a crash input: it removes steps, then simplifies fields, and never leaves the bucket.

The result is binary, or text if FILE ends in .txtpb or .hex. Ctrl-C keeps the smallest so far.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from rocefuzz.commands import options
from rocefuzz.corpus import inputs, target_choice
from rocefuzz.findings import crash_minimizer
from rocefuzz.reports import title
from rocefuzz.running import replay
from rocefuzz.running.processes import Deadline
from rocefuzz.running.targets import Target
from rocefuzz.support import console, files, programs
from rocefuzz.support.errors import NOTHING_FOUND, UserError
from rocefuzz.support.programs import Schema


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=options.path, metavar="INPUT")
    options.add_output(parser, "FILE", "where the smallest input goes")
    parser.add_argument(
        "--time", type=options.seconds, metavar="SECONDS", help="settle for the smallest by then"
    )
    options.add_timeout(parser, replay.TIMEOUT_SECONDS)
    options.add_allowances(parser)
    options.add_target_flags(parser)


def _in_form_of(output: Path, data: bytes, schema: Schema | None, target: Target) -> bytes:
    if output.suffix.lower() == inputs.HEX_SUFFIX:
        return programs.to_hex(data).encode()
    if output.suffix.lower() not in inputs.TEXT_SUFFIXES:
        return data
    program = schema.parse(data) if schema else None
    if program is None or any(programs.hidden_parts(program)):
        raise UserError(f"{output}: the result has no text form; choose a name without that suffix")
    return programs.to_text(program, target.operations).encode()


def run(args: argparse.Namespace) -> int:
    end = Deadline(args.time)
    catalog = options.catalog(args)
    item = inputs.load_one(args.input, catalog, args.output)
    verdict = target_choice.judge([item], catalog, Deadline(), args.timeout)[0]
    if not verdict.outcome.findings:
        why = f"it gives no finding ({verdict.target.identity()}), so there is nothing to keep"
        raise UserError(f"{item.path}: {target_choice.why_untested(verdict, catalog) or why}")
    bucket, report = next(iter(verdict.outcome.findings.items()))
    schema = catalog.schema if verdict.target.takes_programs else None
    console.note(f"Minimizing within bucket {bucket}: {title(report)}")
    runner = replay.Runner(verdict.target, end, args.timeout)
    result = crash_minimizer.minimize(item.data, report, runner, schema)
    files.write_atomically(
        args.output, _in_form_of(args.output, result.data, schema, verdict.target)
    )
    before, after = (
        crash_minimizer.size_in_words(data, schema) for data in (item.data, result.data)
    )
    early = "" if result.finished else "; stopped early, so it may shrink further"
    print(console.safe(f"{args.output}: {after}, from {before}, bucket {bucket}{early}"))
    return NOTHING_FOUND
