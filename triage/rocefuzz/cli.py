"""Picks the command, parses its arguments and turns errors into exit statuses."""

from __future__ import annotations

import argparse
import importlib
import io
import os
import signal
import sys
from types import ModuleType
from typing import NoReturn, Sequence

from rocefuzz import __version__
from rocefuzz.commands import COMMANDS
from rocefuzz.support import console
from rocefuzz.support.errors import BAD_CALL, INTERRUPTED, UserError, describe


class _Parser(argparse.ArgumentParser):
    """Gives a bad call two lines, not a page of usage."""

    failure_status = BAD_CALL

    def error(self, message: str) -> NoReturn:
        self.exit(self.failure_status, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def _overview() -> str:
    width = max(map(len, COMMANDS), default=0)
    rows = "".join(f"  {name:{width}}  {summary}\n" for name, summary in COMMANDS.items())
    return (
        "usage: rocefuzz COMMAND [ARG...]\n\n"
        "Fuzzes a software RoCEv2 engine, and RDMA code that runs on it, under sanitizers.\n\n"
        f"{rows}\n`rocefuzz COMMAND --help` describes a command.\n"
    )


def _unknown_command(name: str) -> str:
    import difflib

    close = difflib.get_close_matches(name, COMMANDS, n=1)
    hint = f"did you mean `{close[0]}`?" if close else "`rocefuzz --help` lists them"
    return f"rocefuzz: there is no command {name!r}; {hint}\n"


def _parse(name: str, module: ModuleType, words: list[str]) -> argparse.Namespace:
    parser = _Parser(
        prog=f"rocefuzz {name}",
        description=module.__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # A flag added later would break an abbreviation.
    )
    parser.failure_status = getattr(module, "FAILURE_STATUS", BAD_CALL)
    module.configure(parser)
    rest: list[str] = []
    if getattr(module, "TAKES_REST", False) and "--" in words:
        split = words.index("--")
        words, rest = words[:split], words[split + 1 :]
    # Its value is an option too, which argparse would take for one of ours.
    while "--sbatch-arg" in words[:-1] and "--sbatch-arg" in parser._option_string_actions:
        at = words.index("--sbatch-arg")
        words = [*words[:at], "=".join(words[at : at + 2]), *words[at + 2 :]]
    # Files may stand on both sides of a flag, where argparse can tell them apart.
    mixed = "--" not in words and all(a.nargs not in ("...", "A...") for a in parser._actions)
    args = parser.parse_intermixed_args(words) if mixed else parser.parse_args(words)
    args.rest = rest
    return args


def _run(name: str, words: list[str]) -> int:
    module = importlib.import_module(f"rocefuzz.commands.{name.replace('-', '_')}")
    args = _parse(name, module, words)
    try:
        status: int = module.run(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        raise
    except (UserError, OSError) as error:
        console.note(f"rocefuzz {name}: {describe(error)}")
    return getattr(module, "FAILURE_STATUS", BAD_CALL)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command line and returns its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["help"]:
        words = words[1:2] + ["--help"]
    if not words or words[0] in ("-h", "--help"):
        (sys.stdout if words else sys.stderr).write(_overview())
        return 0 if words else BAD_CALL
    if words[0] == "--version":
        print(f"rocefuzz {__version__}")
        return 0
    if words[0] not in COMMANDS:
        sys.stderr.write(_unknown_command(words[0]))
        return BAD_CALL
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names need not be UTF-8.
    try:
        return _run(words[0], words[1:])
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output again at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
