"""Picks the command, parses its arguments and turns errors into exit statuses."""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
from types import ModuleType
from typing import NoReturn

from rocefuzz import __version__
from rocefuzz.commands import COMMANDS
from rocefuzz.support import console, streams
from rocefuzz.support.errors import BAD_CALL, INTERRUPTED, describe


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
        f"{rows}\n`rocefuzz COMMAND --help` describes a command."
    )


def _unknown_command(name: str) -> str:
    import difflib

    close = difflib.get_close_matches(name, COMMANDS, n=1)
    hint = f"did you mean `{close[0]}`?" if close else "`rocefuzz --help` lists them"
    return f"rocefuzz: there is no command {name!r}; {hint}"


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


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"rocefuzz.commands.{name.replace('-', '_')}")


def _answer(words: list[str]) -> int:
    """For a command line that names no command."""
    if words[:1] == ["--version"]:
        print(f"rocefuzz {__version__}")
    elif words[:1] in (["-h"], ["--help"]):
        print(_overview())
    else:
        console.note(_unknown_command(words[0]) if words else _overview())
        return BAD_CALL
    return 0


def main() -> int:
    """Runs the command line and returns its exit status, which is 1 only for a finding."""
    words = sys.argv[1:]
    if words[:1] == ["help"]:
        words = words[1:2] + ["--help"]
    name = words[0] if words and words[0] in COMMANDS else ""
    failure_status = BAD_CALL
    with streams.standard():
        try:
            if name:
                module = _module(name)
                failure_status = getattr(module, "FAILURE_STATUS", BAD_CALL)
            try:
                return int(module.run(_parse(name, module, words[1:]))) if name else _answer(words)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            return 128 + signal.SIGPIPE
        except Exception as error:
            console.note(f"rocefuzz {name}".strip() + f": {describe(error)}")
            return failure_status
