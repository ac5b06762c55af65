"""Failed assertions, glibc's heap checks, uncaught exceptions, and rocefuzz's own checks.

Their stack, if any, is in the report of the signal that follows: see `sequels`.
"""

from __future__ import annotations

import re
from typing import Callable

from .. import limits
from ..model import Frame, Report
from ..runtime import own_frames
from ..sections import Format, Piece, Section
from ..stacks import attached_stack
from ..symbols import function_name

_FILE = r"(?P<file>[^\s:]{1,256})"
_LINE = r"(?P<line>\d{1,9})"
_EXPRESSION = r"(?P<expression>(?:(?!Assertion ).){1,1024}?)"
#: "program: file:line: function: ", where clang gives the function's whole prototype.
_GLIBC_PLACE = rf"(?=.*: $)(?:.*[ :])?{_FILE}:{_LINE}: (?:(?P<function>.+): )?$"
_GLIB_PLACE = rf"(?=.*: $).*:{_FILE}:{_LINE}:(?P<function>[^:]+): $"
#: gdb shows a message again, in quotes, among a frame's arguments.
_NO_ARGUMENT = r'(?!.*0x\w+ "\w*$)'
_DAMAGE = r"(?:invalid (?:next |old )?size|corrupted \w|memory corruption|unaligned )"
_TYPE = r"(\w{1,64}(?:::\w{1,64}){0,8})(?=\W)"
#: A broken reference count is the fault of whoever took or dropped the reference.
_CHECKING = re.compile(r"(?:roce|rf)_check_\w+|roce_(?:get|try_get|put|object_kill)")


def past_check_functions(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """The stack of a failed check, from the function that made the check."""
    while frames and _CHECKING.fullmatch(frames[0].function):
        frames = frames[1:]
    return frames


def _assertion(section: Section) -> Piece:
    found = {**section.lead.groupdict(""), **section.headline.groupdict("")}
    site = Frame(function_name(found["function"]), found["file"], int(found["line"]))
    frames = own_frames(attached_stack(section.body))
    report = Report(
        "assert",
        "assertion",
        frames if frames and frames[0].function == site.function else (site,),
        detail=found["expression"][: limits.NAME_LENGTH],
        text=section.excerpt,
    )
    return Piece("assertion", report)


def _check(section: Section) -> Piece:
    frames = past_check_functions(own_frames(attached_stack(section.body)))
    report = Report("check", "assertion", frames, detail=section.headline[1], text=section.excerpt)
    return Piece("assertion", report)


def _exception(section: Section) -> Piece:
    report = Report("C++", "uncaught-exception", detail=section.headline[1], text=section.excerpt)
    return Piece("assertion", report)


def _glibc(kind: str) -> Callable[[Section], Piece]:
    return lambda section: Piece("assertion", Report("glibc", kind, text=section.excerpt))


FORMATS = (
    Format(
        "Assertion failed",
        rf"Assertion [`'\u2018](?!%s){_EXPRESSION}['\u2019] failed",
        _assertion,
        _GLIBC_PLACE,
    ),
    Format(
        "Assertion failed",
        rf"Assertion failed: \({_EXPRESSION}\), function (?P<function>\S{{1,256}}), "
        rf"file {_FILE}, line {_LINE}",
        _assertion,
    ),
    Format(
        "Assertion failed",
        rf"Assertion failed: {_EXPRESSION} \({_FILE}: (?P<function>\w{{1,256}}): {_LINE}\)",
        _assertion,
    ),
    Format(
        "assertion failed",
        r"assertion failed:? \((?P<expression>(?:[^()]|\([^()]{0,20}\)){1,80})\)",
        _assertion,
        _GLIB_PLACE,
    ),
    Format(
        "ASSERTION",
        r"ASSERTION FAILED: ([\w!(<]\S{0,127}(?: (?:[=!<>]=|&&) \S{1,40}){0,3})(?= )",
        _check,
    ),
    Format("free():", r"free\(\): double free detected", _glibc("double-free"), _NO_ARGUMENT),
    Format(
        "double corruption", r"double free or corruption \(", _glibc("double-free"), _NO_ARGUMENT
    ),
    Format("(): invalid", r"\(\): invalid pointer", _glibc("bad-free"), _NO_ARGUMENT),
    Format("free():", rf"free\(\): {_DAMAGE}", _glibc("heap-corruption"), _NO_ARGUMENT),
    Format("alloc():", rf"alloc\(\): {_DAMAGE}", _glibc("heap-corruption"), _NO_ARGUMENT),
    Format("prev_size", r"corrupted size vs\. prev_size", _glibc("heap-corruption"), _NO_ARGUMENT),
    Format("terminate throwing", rf"after throwing an instance of '{_TYPE}", _exception),
    Format(
        "uncaught exception", rf"(?:with|due to) uncaught exception of type {_TYPE}", _exception
    ),
    Format("smashing", r"\*\*\* stack smashing detected \*\*\*", _glibc("stack-corruption")),
    Format(
        "*** overflow detected",
        r"\*\*\* buffer overflow detected \*\*\*",
        _glibc("buffer-overflow"),
    ),
)
