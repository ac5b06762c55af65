"""The flags that several commands share."""

from __future__ import annotations

import argparse
import math
import os
from pathlib import Path

from rocefuzz.running import excuses, whole_programs
from rocefuzz.running.processes import interrupt_on_termination, usable_cores
from rocefuzz.running.targets import Catalog
from rocefuzz.running.whole_programs import Command, Commands
from rocefuzz.support import allowances, devices
from rocefuzz.support.errors import UserError
from rocefuzz.support.layout import Build

DEFAULT_OUT = Path("rocefuzz-out")


def path(word: str) -> Path:
    """An empty word, as from an unset shell variable, must not mean the current folder."""
    if not word:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(word)


def corpus(word: str) -> Path:
    """A path that exists, leads into an archive, or is `-`."""
    named = path(word)
    if word != "-" and not named.exists() and not any(map(Path.is_file, named.parents)):
        raise argparse.ArgumentTypeError(f"{word}: no such folder")
    return named


def positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number of 1 or more")
    return int(word)


def seconds(word: str) -> float:
    try:
        if 0 < float(word) < math.inf:
            return float(word)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{word!r} is not a number of seconds above 0")


def add_target_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `catalog` reads."""
    group = parser.add_argument_group("choosing the target")
    group.add_argument("--target", help="a built-in target's name, or the path of your own")
    group.add_argument(
        "--plugin",
        type=path,
        action="append",
        default=[],
        metavar="FILE",
        help="load this plugin (may be repeated)",
    )
    group.add_argument(
        "--build", type=path, metavar="DIR", help="use another build, or OSS-Fuzz's $OUT"
    )
    devices.add_flags(parser)


def add_allowances(parser: argparse.ArgumentParser) -> None:
    """`catalog` reads these too."""
    allowances.add_flags(
        parser,
        "report this check's findings, or a bucket's, but go on and do not fail; with FUNCTION, "
        "only where the stack has it (may be repeated)",
    )


def add_commands(parser: argparse.ArgumentParser) -> None:
    """The flags that `commands` reads."""
    group = parser.add_argument_group("programs that run as they are")
    group.add_argument(
        "--server",
        action="append",
        default=[],
        metavar="COMMAND",
        help="the server's command, which may have VAR=value in front; its host is `server`",
    )
    group.add_argument(
        "--client",
        action="append",
        default=[],
        metavar="COMMAND",
        help=f"a client's command (up to {whole_programs.MAX_CLIENTS}); "
        "their hosts are `client1` and so on",
    )
    group.add_argument(
        "--without",
        action="append",
        default=[],
        choices=whole_programs.FAULTS,
        metavar="FAULTS",
        help=f"leave out one of {', '.join(whole_programs.FAULTS)} (may be repeated)",
    )
    group.add_argument(
        "--allow-leftovers", action="store_true", help="look for no object or memory that is left"
    )
    group.add_argument(
        "--max-calls", type=positive, metavar="N", help="cut a run short after so many calls"
    )
    group.add_argument(
        "--max-bytes", type=positive, metavar="N", help="or after so many bytes have moved"
    )


def commands(args: argparse.Namespace) -> Commands | None:
    """The programs that the flags of add_commands name, if any."""
    settings = (args.without, args.max_calls, args.max_bytes, args.allow_leftovers)
    if not any((args.server, args.client, *settings)):
        return None
    if len(args.server) != 1 or not 1 <= len(args.client) <= whole_programs.MAX_CLIENTS:
        raise UserError(
            f"give --server once, and --client 1 to {whole_programs.MAX_CLIENTS} times, "
            "each with its command in quotes"
        )
    clients = [Command.parse("--client", text) for text in args.client]
    server = Command.parse("--server", args.server[0])
    return Commands(server, clients, Path.cwd(), *settings, device=devices.given(args))


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        "-j",
        type=positive,
        default=usable_cores(),
        metavar="N",
        help="how many cores to use (default: all %(default)s)",
    )


def add_slurm(parser: argparse.ArgumentParser) -> None:
    """The flags that slurm.scheduler.sbatch_options reads."""
    group = parser.add_argument_group("many machines")
    group.add_argument(
        "--slurm",
        action="store_true",
        help="run as a Slurm job array of --jobs tasks; all nodes must see the output's folder",
    )
    group.add_argument(
        "--sbatch-arg",
        action="append",
        default=[],
        metavar="OPTION",
        help="pass this to sbatch, as in --sbatch-arg=--partition=long (may be repeated)",
    )


def add_timeout(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument(
        "--timeout",
        type=positive,
        default=default,
        metavar="SECONDS",
        help="an input that runs longer is a finding (default: %(default)s)",
    )


def add_output(parser: argparse.ArgumentParser, metavar: str, what: str) -> None:
    parser.add_argument("-o", "--output", type=path, required=True, metavar=metavar, help=what)


def add_store_flags(parser: argparse.ArgumentParser, what: str, default: Path | None) -> None:
    parser.add_argument("--out", type=path, default=default, metavar="DIR", help=what)
    parser.add_argument(
        "--mutes", type=path, metavar="FILE", help="the muted buckets (default: OUT/mutes.txt)"
    )


def catalog(args: argparse.Namespace, build: Build | None = None) -> Catalog:
    """The targets that the flags of add_target_flags select."""
    interrupt_on_termination()
    inherited = [Path(word) for word in os.environ.get("ROCEFUZZ_PLUGINS", "").split(":") if word]
    allowed = excuses.validated(allowances.given(args) if "allow" in args else ())
    plugins = [*args.plugin, *inherited]
    found = Catalog(build or Build.at(args.build), plugins, args.target, devices.given(args))
    found.excuses.allowances = allowed
    return found
