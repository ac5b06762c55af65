"""Keeps a server and its clients as a fuzz target, on which every other command works.

The target is a libFuzzer binary. It holds the commands and the current folder, but not the
programs, so it need not be made again when they are rebuilt.
"""

from __future__ import annotations

import argparse

from rocefuzz.commands import options
from rocefuzz.support import devices
from rocefuzz.support.errors import NOTHING_FOUND, UserError


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_output(parser, "FILE", "where the target goes, such as fuzz_app")
    options.add_commands(parser)
    devices.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    commands = options.commands(args)
    if commands is None:
        raise UserError("name the programs with --server and --client")
    commands.write(args.output)
    return NOTHING_FOUND
